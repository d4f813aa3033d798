//! Files that no log needs any more, while they wait out `file.delete.delay.ms`.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::shrink::shrink;
use crate::dir::Dir;
use crate::error::LogError;
use crate::log::Replica;
use crate::shared::Shared;

/// Added to a file's name, as Kafka does. Its tools skip such files, and opening a log removes them.
pub(crate) const SUFFIX: &str = ".deleted";

/// How often free space is looked at while files wait.
const SPACE_POLL: Duration = Duration::from_secs(1);

/// A disk is short of space with less free than a segment of the default size, or than this share of it.
const SHORT_BYTES: u64 = 1 << 30;
const SHORT_SHARE: u64 = 20;

#[derive(Default)]
pub(crate) struct Trash {
    /// By when they are due, then by name.
    files: RefCell<BTreeMap<(Duration, PathBuf), Waiting>>,
    next_space_poll: Cell<Duration>,
}

struct Waiting {
    root: PathBuf,
    dir: Weak<Dir>,
    size_bytes: u64,
}

impl Trash {
    /// When [`empty_due`] next has something to do.
    fn next_look(&self) -> Duration {
        let files = self.files.borrow();
        files.first_key_value().map_or(Duration::MAX, |((due, _), _)| self.next_space_poll.get().min(*due))
    }

    pub fn size_bytes(&self) -> u64 {
        self.files.borrow().values().map(|file| file.size_bytes).sum()
    }

    fn roots(&self) -> Vec<PathBuf> {
        let files = self.files.borrow();
        files.values().map(|file| &file.root).collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }
}

/// Has a file of `log` removed after the log's delay. No durable checkpoint may name it.
pub(crate) async fn put(log: &Replica, path: &Path, size_bytes: u64) {
    let delay = Duration::from_millis(log.state.borrow().config.file_delete_delay_ms.max(0) as u64);
    put_for(log, path, size_bytes, delay).await;
}

pub(crate) async fn put_for(log: &Replica, path: &Path, size_bytes: u64, delay: Duration) {
    let shared = log.shared();
    let mut renamed = path.to_owned();
    renamed.as_mut_os_string().push(SUFFIX);
    // A new name can take space, which a full disk lacks.
    if shared.plain_files.rename(path, &renamed).await.is_err() {
        return remove(shared, path).await;
    }
    let due = shared.runtime().now().saturating_add(delay);
    let file = Waiting { root: log.dir.root.clone(), dir: Rc::downgrade(log.dir.current()), size_bytes };
    shared.trash.files.borrow_mut().insert((due, renamed), file);
    shared.retuned.notify();
}

pub(super) async fn keep_emptying(shared: &Shared) {
    while super::reach(shared, || shared.trash.next_look()).await {
        empty_due(shared).await;
    }
}

/// Unlinks the files whose time has come, and all on disks that are short of space. One at a time, since freeing
/// blocks competes with the syncs that producers wait for.
async fn empty_due(shared: &Shared) {
    let (trash, now) = (&shared.trash, shared.runtime().now());
    let mut short = Vec::new();
    if now >= trash.next_space_poll.get() {
        trash.next_space_poll.set(now + SPACE_POLL);
        for root in trash.roots() {
            let space = shared.files.0.disk.space(&root).await;
            let is_full = shared.patient_disk.room_of(&root).is_full();
            if is_full || space.is_ok_and(|space| space.free_bytes < SHORT_BYTES.max(space.total_bytes / SHORT_SHARE)) {
                short.push(root);
            }
        }
    }
    let is_due = |(due, _): &(Duration, PathBuf), file: &mut Waiting| *due <= now || short.contains(&file.root);
    // Thousands may wait, and be due one after another.
    let first_later = (now + Duration::from_nanos(1), PathBuf::new());
    let end = if short.is_empty() { Bound::Excluded(first_later) } else { Bound::Unbounded };
    let due: Vec<_> = trash.files.borrow_mut().extract_if((Bound::Unbounded, end), is_due).collect();
    for ((_, path), file) in due.iter().take_while(|_| !shared.closing.get()) {
        if let Some(dir) = file.dir.upgrade() {
            shrink(&dir, path, file.size_bytes).await;
        }
        remove(shared, path).await;
    }
}

pub(super) async fn remove(shared: &Shared, path: &Path) {
    let warn = |error: LogError| tracing::warn!("a file that is no longer needed stays until the next start: {error}");
    shared.files.remove(path).await.unwrap_or_else(warn);
}

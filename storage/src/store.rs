//! One shard's storage, from start to stop.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::PartitionId;
use futures_util::{StreamExt, stream};

use crate::cache::sweep;
use crate::config::{LogSpec, StoreConfig};
use crate::dir::Dir;
use crate::dirs::Dirs;
use crate::env::{Env, Priority, Signal, Space};
use crate::error::{LogError, StoreError};
use crate::log::writer::{self, Writer};
use crate::log::{Contents, Identity, Log, Replica, ReplicaKey, folder, load};
use crate::moving::Mover;
use crate::shared::Shared;
use crate::shelf::Shelf;
use crate::stats::StoreStats;
use crate::usage::{self, DirUsage};

/// Nothing announces that a write has begun to wait for space, so whoever must not wait with it looks this often.
const STALL_POLL: Duration = Duration::from_millis(100);

/// A handle to one shard's logs, journals and caches.
#[derive(Clone)]
pub struct Store(Rc<Inner>);

struct Inner {
    shared: Rc<Shared>,
    dirs: Dirs,
    mover: Rc<Mover>,
    /// Logs that were too damaged to open. Their folders may be known by nothing but their names.
    unopened: RefCell<BTreeMap<ReplicaKey, Identity>>,
    closed: Cell<bool>,
}

impl Drop for Inner {
    /// Logs refer to the lists that they are in.
    fn drop(&mut self) {
        self.shared.logs.take();
        self.shared.moved.take();
        self.shared.memory.warm.take();
        self.dirs.all().for_each(|dir| drop(dir.touched.take()));
    }
}

impl Store {
    /// Starts this shard's journals, after every shard has run [`crate::recover`]. It fails only if no data folder is
    /// usable.
    pub async fn open(env: Env, config: StoreConfig) -> Result<Store, StoreError> {
        let shared = Shared::new(env, config);
        let dirs = Dirs::open(&shared).await?;
        let mover = Mover::new(dirs.with_journals()).await;
        let inner = Rc::new(Inner { shared, dirs, mover, unopened: RefCell::default(), closed: Cell::new(false) });
        let kept = inner.clone();
        inner.shared.spawn(Priority::Foreground, async move { sweep::run(&kept.shared).await });
        // In the foreground, since it holds locks that producers' writes need.
        inner.shared.spawn(Priority::Foreground, crate::retention::run(inner.shared.clone()));
        inner.shared.spawn(Priority::Background, crate::cleaner::run(inner.shared.clone()));
        Ok(Store(inner))
    }

    /// Opens a log, or makes it in the data folder that has the fewest. In a node's only data folder, a new log
    /// touches no disk until it has data, so the next start [lacks](Store::lacks_log) it too.
    ///
    /// Another life of the topic or of the replica never gets in the way. Its folder goes with [`Log::delete`] or
    /// [`Store::remove_strays`].
    pub async fn open_log(&self, spec: LogSpec) -> Result<Log, LogError> {
        let identity = Identity::new(spec.key(), spec.topic_name.clone());
        let opened = self.open_or_create(spec, true).await;
        if let (Err(LogError::Damaged { .. }), Some(identity)) = (&opened, identity) {
            self.0.unopened.borrow_mut().insert(identity.key, identity);
        }
        opened
    }

    /// Whether [`Store::open_log`] would make this log afresh. If it cannot be told, that would fail instead.
    pub async fn lacks_log(&self, spec: LogSpec) -> bool {
        let Some(identity) = Identity::new(spec.key(), spec.topic_name) else { return false };
        let _permit = self.0.shared.writers.take().await;
        self.0.mover.before_open(&identity).await.is_ok() && matches!(self.0.dirs.find(&identity).await, Ok(None))
    }

    /// Makes a log that the caller knows to be new, and that therefore is in no offline data folder. It never
    /// waits for disk space, since the deletion that would free some may be next in line.
    pub async fn create_log(&self, spec: LogSpec) -> Result<Log, LogError> {
        self.open_or_create(spec, false).await
    }

    async fn open_or_create(&self, spec: LogSpec, may_exist: bool) -> Result<Log, LogError> {
        let (shared, key) = (&self.0.shared, spec.key());
        let identity = Identity::new(key, spec.topic_name).ok_or(LogError::Invalid("the topic's name is not legal"))?;
        let may_open = || match shared.logs.borrow().contains_key(&key) {
            _ if shared.closing.get() => Err(LogError::Closed),
            true => Err(LogError::Invalid("the log is already open")),
            false => Ok(()),
        };
        // A new log opens no file here, and writers that wait for space may hold every permit.
        let permit = if may_exist { Some(shared.writers.take().await) } else { None };
        may_open()?;
        self.0.mover.before_open(&identity).await?;
        let found = if may_exist { self.find_or_salvage(&identity).await? } else { None };
        let log = match found {
            Some((dir, found)) => load::open(dir, identity, spec.config, found).await?,
            None => {
                let contents = Contents::new(shared.runtime().random(), spec.config.index_interval_bytes);
                Replica::new(self.0.dirs.place(&identity).await?.clone(), identity, spec.config, contents, None)
            }
        };
        may_open()?;
        log.dir.log_count.update(|count| count + 1);
        shared.logs.borrow_mut().insert(key, log.clone());
        crate::cleaner::notice(&log);
        self.0.mover.after_open(&log);
        drop(permit);
        if log.is_new && !log.dir.room.is_full() {
            if self.0.dirs.all().len() > 1 {
                // A later start with another data folder offline has to find this log, or must assume that it is there.
                self.first_checkpoint(&log).await;
            } else if spec.config.is_replicated && !may_exist {
                // A later start has to tell a replica that is empty from one whose folder was lost.
                log.state.borrow_mut().disk.edited = true;
                let log = log.clone();
                shared.spawn(Priority::Foreground, async move { drop(writer::checkpoint(&log).await) });
            }
        }
        Ok(Log(log))
    }

    /// Gives a new log its folder. If that has to wait for space, it goes on after this returns.
    async fn first_checkpoint(&self, log: &Rc<Replica>) {
        let shared = &self.0.shared;
        log.state.borrow_mut().disk.edited = true;
        let (has_ended, ended) = (Rc::new(Cell::new(false)), Rc::new(Signal::default()));
        shared.spawn(Priority::Foreground, {
            let (log, has_ended, ended) = (log.clone(), has_ended.clone(), ended.clone());
            async move {
                // A failure shows as the log's own.
                let _ = writer::checkpoint(&log).await;
                has_ended.set(true);
                ended.notify();
            }
        });
        // Writers that wait in another data folder may hold every permit.
        let is_stalled = || {
            log.dir.room.is_stalled()
                || self.0.dirs.all().any(|dir| dir.room.is_stalled()) && shared.writers.try_take().is_none()
        };
        while !has_ended.get() && !is_stalled() {
            shared.wait(&ended, shared.runtime().now() + STALL_POLL, || has_ended.get()).await;
        }
    }

    /// Starts to move a log to `root`, one of [`StoreConfig::dirs`], and ends any move of it to another. The choice is
    /// durable when this returns; [`Store::usage`] shows the progress.
    pub async fn move_log(&self, log: &Log, root: PathBuf) -> Result<(), LogError> {
        self.0.shared.run_to_end(self.0.mover.clone().request(log.0.clone(), root)).await
    }

    /// A log that is nowhere may have been on its way out of a data folder that has since been given up.
    async fn find_or_salvage(&self, identity: &Identity) -> Result<Option<(&Rc<Dir>, folder::Found)>, LogError> {
        match self.0.dirs.find(identity).await? {
            None if self.0.mover.salvage(identity).await? => self.0.dirs.find(identity).await,
            found => Ok(found),
        }
    }

    /// Moves a damaged replica's folder to `damaged/`, so that a new incarnation can take its place. It is for the
    /// shard that has the log open, which closes it, or that failed to open it. A replica that is nowhere is no error.
    pub async fn set_aside(&self, id: PartitionId, incarnation: u64) -> Result<(), LogError> {
        let store = self.clone();
        self.0.shared.run_to_end(async move { store.shelve(ReplicaKey { id, incarnation }).await }).await
    }

    async fn shelve(&self, key: ReplicaKey) -> Result<(), LogError> {
        let mut identity = self.0.unopened.borrow_mut().remove(&key);
        let open = self.0.shared.logs.borrow().get(&key).cloned();
        if let Some(log) = open {
            identity = Some(log.identity.clone());
            Log(log).release().await?;
        }
        let shelf = Shelf::new(self.0.shared.files.clone());
        for dir in self.0.dirs.online() {
            shelf.take_log(&dir.root, key, identity.as_ref()).await?;
            shelf.take_kept_journals(&dir.root).await?;
        }
        Ok(())
    }

    /// Removes the folders of the replicas that `keep` refuses, given a partition and an incarnation. One shard runs
    /// this once, before any log is opened. What cannot be removed is logged and stays.
    pub async fn remove_strays(&self, keep: impl Fn(PartitionId, u64) -> bool) {
        let (shared, keep) = (&self.0.shared, |key: ReplicaKey| keep(key.id, key.incarnation));
        let warn = |error: LogError| tracing::warn!("a stray folder may stay until the next start: {error}");
        self.0.mover.remove_strays(&keep).await.unwrap_or_else(warn);
        let remove = async |root: &Path, name: String| {
            folder::remove_if_stray(&shared.files, root, &name, &keep).await.unwrap_or_else(warn);
        };
        for dir in self.0.dirs.online() {
            let entries = shared.files.list(&dir.root).await.map_err(warn).unwrap_or_default();
            stream::iter(entries.into_iter().filter(folder::may_be_log))
                .for_each_concurrent(shared.writers.total(), |entry| remove(&dir.root, entry.name))
                .await;
        }
    }

    /// Waits for logs whose durable offset has moved or that have failed, and makes `moved` the list of them. It is
    /// empty once the store has closed. For one consumer.
    pub async fn progress(&self, moved: &mut Vec<PartitionId>) {
        let shared = &self.0.shared;
        shared.moved_signal.until(|| (self.0.closed.get() || !shared.moved.borrow().is_empty()).then_some(())).await;
        moved.clear();
        moved.extend(shared.moved.borrow_mut().drain(..).map(|log| {
            log.reported.set(false);
            log.identity.key.id
        }));
    }

    /// Takes over the cleaner's settings, the check intervals and the producer expiry. The rest is fixed at the start.
    pub fn reconfigure(&self, config: &StoreConfig) {
        self.0.shared.tunables.set(config.tunables());
        self.0.shared.retuned.notify();
    }

    /// Whether producers may append. A slow disk or a full journal shows here too, since bytes then stay in memory.
    pub fn has_room(&self) -> bool {
        self.0.shared.memory.has_room()
    }

    /// Waits until [`Store::has_room`], or until the store closes.
    pub async fn room(&self) {
        let shared = &self.0.shared;
        shared.memory.swept.until(|| (self.has_room() || shared.closing.get()).then_some(())).await;
    }

    /// The same disk and runtime, on which a write that finds the disk full uses the ballast and then waits.
    pub fn patient_env(&self) -> &Env {
        &self.0.shared.files.0
    }

    /// Has writes that wait for space fail, so that the node can stop. The journals keep what was acknowledged.
    pub fn stop_waiting_for_space(&self) {
        self.0.shared.patient_disk.stop_waiting();
    }

    /// Makes everything durable, leaves nothing to replay, and ends the store's tasks. A failure is logged, and leaves
    /// that data folder's journal to the next start.
    pub async fn close(&self) {
        let shared = &self.0.shared;
        if shared.closing.replace(true) {
            return;
        }
        self.stop_waiting_for_space();
        shared.memory.sweep_wanted.notify();
        shared.memory.swept.notify();
        shared.retuned.notify();
        self.0.dirs.all().for_each(|dir| dir.wake_all());
        shared.tasks_ended().await;
        let logs: Vec<_> = shared.logs.borrow().values().cloned().collect();
        stream::iter(&logs).for_each_concurrent(shared.writers.total(), close_log).await;
        for (dir, journal) in self.0.dirs.with_journals() {
            if let Some(journal) = journal {
                journal.retire().await.unwrap_or_else(|error| dir.fail(&error));
            }
        }
        shared.segments.clear();
        self.0.closed.set(true);
        shared.moved_signal.notify();
    }

    /// What this shard keeps in each data folder, in the order of [`StoreConfig::dirs`].
    pub fn usage(&self) -> Vec<DirUsage> {
        self.0.dirs.all().map(|dir| usage::of(dir)).collect()
    }

    /// The disk of each data folder that is online, as it was last measured.
    pub fn disks(&self) -> Vec<(PathBuf, Space)> {
        self.0.dirs.online().filter_map(|dir| Some((dir.root.clone(), dir.room.space()?))).collect()
    }

    /// Takes the same short time however many logs there are.
    pub fn stats(&self) -> StoreStats {
        let (shared, logs) = (&self.0.shared, self.0.shared.logs.borrow());
        let journals =
            self.0.dirs.with_journals().iter().filter_map(|(_, journal)| Some(journal.as_ref()?.sizes_bytes()));
        StoreStats {
            logs: logs.len() as u64,
            offline_dirs: self.0.dirs.all().filter(|dir| dir.failure().is_some()).count() as u64,
            full_dirs: self.0.dirs.all().filter(|dir| dir.room.is_full()).count() as u64,
            open_files: shared.segments.len() as u64,
            memory_bytes: shared.memory.used_bytes() as u64,
            journal_size_bytes: journals.clone().map(|(size, _)| size).sum(),
            journal_live_bytes: journals.map(|(_, live)| live).sum(),
            trash_bytes: shared.trash.size_bytes(),
            ..*shared.stats.borrow()
        }
    }
}

async fn close_log(log: &Rc<Replica>) {
    let Ok(writer) = Writer::lock(log).await else { return };
    writer.finish().await.unwrap_or_else(|error| log.dir.fail(&error));
}

//! Gives a large file's blocks back a few at a time, before it is unlinked.
//!
//! A file system that discards what it frees keeps the disk busy for as long as that takes, which is about half a
//! millisecond for each MiB on a virtual disk. Every commit would wait behind the unlink of a whole segment.

use std::path::Path;
use std::time::Duration;

use crate::dir::Dir;
use crate::env::Open;
use crate::error::LogError;
use crate::pacer;

/// A disk frees this much more than it writes in the same time.
const STEP_PER_WINDOW_BYTE: u64 = 16;

/// Lets commits through between two steps.
const PAUSE: Duration = Duration::from_millis(1);

/// With less to spare, the space is needed more than the latency.
const SPARE_MIN_BYTES: u64 = 1 << 30;

/// How much to cut off a file of `len` bytes next. `None` if it may as well go at once.
fn step_bytes(dir: &Dir, len: u64) -> Option<u64> {
    let has_time = dir.room.spare_bytes() >= SPARE_MIN_BYTES && !dir.is_stopping();
    pacer::window_bytes(dir).map(|bytes| bytes * STEP_PER_WINDOW_BYTE).filter(|step| has_time && *step < len)
}

pub(crate) fn is_worthwhile(dir: &Dir, len: u64) -> bool {
    step_bytes(dir, len).is_some()
}

/// Shortens a file of about `len` bytes, under a name that says that it is deleted. The caller unlinks it in any case.
pub(crate) async fn shrink(dir: &Dir, path: &Path, len: u64) {
    if is_worthwhile(dir, len) {
        let _turn = dir.pacer.shrinking.take().await;
        cut_down(dir, path).await.unwrap_or_else(|error| tracing::debug!("{error}"));
    }
}

async fn cut_down(dir: &Dir, path: &Path) -> Result<(), LogError> {
    let file = dir.shared.plain_files.open(path, Open::Existing, dir.shared.segment_caching()).await?;
    // Somebody's backup may be a hard link to it.
    if file.names().await? > 1 {
        return Ok(());
    }
    let mut len = file.size().await?;
    while let Some(step) = step_bytes(dir, len) {
        len -= step;
        file.set_len(len).await?;
        dir.shared.runtime().sleep(PAUSE).await;
    }
    Ok(())
}

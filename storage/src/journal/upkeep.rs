//! The journal's background tasks.

use std::rc::Rc;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Journal, Pin};
use crate::error::LogError;
use crate::log::writer;
use crate::pacer;

/// Checkpoints start here, which leaves the other half to producers meanwhile.
const CHECKPOINT_FROM_FULLNESS: f64 = 0.5;

/// A journal that had no write for this long is idle.
const IDLE_AFTER: Duration = Duration::from_millis(50);

/// A quota can refuse what the disk seems to have.
const GROW_AGAIN_AFTER: Duration = Duration::from_secs(10);

/// Logs with less than this since their checkpoint add little to a restart.
const LARGE_BACKLOG_BYTES: u64 = 256 << 10;

/// Syncs in page-cache mode. Once the journal is idle, asks for a closing write: damage to the last write looks like a
/// torn one, so acknowledged records must not stay last.
pub(super) async fn keep_synced(journal: Rc<Journal>) -> Result<(), LogError> {
    let (dir, syncing, runtime) = (&journal.dir, &journal.syncing, journal.dir.shared.runtime());
    let due = || syncing.borrow().due;
    loop {
        dir.changed.until(|| (dir.is_stopping() || due().is_some()).then_some(())).await;
        while let Some(deadline) = due().filter(|&deadline| runtime.now() < deadline && !dir.is_stopping()) {
            dir.shared.wait(&dir.changed, deadline, || dir.is_stopping() || due() != Some(deadline)).await;
        }
        if dir.is_stopping() {
            return Ok(());
        }
        syncing.borrow_mut().due = None;
        journal.sync().await?;
        dir.shared.wait(&dir.changed, runtime.now() + IDLE_AFTER, || dir.is_stopping() || due().is_some()).await;
        if due().is_none() && syncing.borrow().unvouched.is_some() {
            syncing.borrow_mut().closing_write_wanted = true;
            dir.commit_wanted.notify();
        }
    }
}

pub(super) async fn keep_growing(journal: Rc<Journal>) -> Result<(), LogError> {
    let (dir, ring) = (&journal.dir, &journal.ring);
    loop {
        dir.changed.until(|| (dir.is_stopping() || ring.borrow().wants_to_grow()).then_some(())).await;
        if dir.is_stopping() {
            return Ok(());
        }
        let file = ring.borrow().next_file();
        let grown = async {
            if !dir.room.take_spare(file.len) {
                return Err(LogError::Full { dir: dir.root.clone() });
            }
            file.create(dir, &dir.shared.plain_files).await?;
            journal.write_control(journal.first_sequence.get(), Some(file)).await
        };
        match grown.await {
            Ok(()) => {}
            Err(error) if error.is_lack_of_space() => wait_for_space(&journal, file.len).await,
            Err(error) => {
                tracing::warn!("the journal stays at its present size, which may slow producers: {error}");
                ring.borrow_mut().stop_growing();
            }
        }
        dir.changed.notify();
    }
}

/// Meanwhile the journal makes do with its size, and checkpoints come sooner.
async fn wait_for_space(journal: &Journal, bytes: u64) {
    let dir = &journal.dir;
    let max_bytes = journal.ring.borrow_mut().stop_growing();
    dir.changed.notify();
    dir.shared.wait(&dir.changed, dir.shared.runtime().now() + GROW_AGAIN_AFTER, || dir.is_stopping()).await;
    dir.changed.until(|| (dir.is_stopping() || dir.room.has_spare(bytes)).then_some(())).await;
    journal.ring.borrow_mut().resume_growing(max_bytes);
}

/// Checkpoints the logs that have waited longest, and frees the files that no log needs any more.
pub(super) async fn keep_checkpointing(journal: Rc<Journal>) -> Result<(), LogError> {
    let (dir, shared) = (&journal.dir, &journal.dir.shared);
    let interval = shared.config.checkpoint_interval;
    let is_urgent = || dir.is_stopping() || crowded_before(&journal).is_some() || journal.has_many_extents();
    loop {
        dir.changed.until(|| (is_urgent() || !journal.pins.borrow().is_empty()).then_some(())).await;
        let oldest = journal.pins.borrow().front().map(|pin| pin.since);
        shared.wait(&dir.changed, oldest.unwrap_or_default() + interval, is_urgent).await;
        if dir.is_stopping() {
            return Ok(());
        }
        checkpoint_all(&journal, take_due(&journal)).await?;
        if !dir.is_stopping() {
            release(&journal).await?;
        }
    }
}

async fn checkpoint_all(journal: &Journal, due: Vec<Pin>) -> Result<(), LogError> {
    let (dir, mut running) = (&journal.dir, FuturesUnordered::new());
    // Half of the writers stay free for bulk traffic.
    let most = dir.shared.writers.total().div_ceil(2);
    for pin in due.into_iter().take_while(|_| !dir.is_stopping()) {
        running.push(checkpoint(journal, pin));
        while running.len() >= pacer::checkpoints_at_once(dir, most) {
            running.try_next().await?;
        }
    }
    running.try_collect().await
}

/// A log that has moved away no longer needs this journal, whatever becomes of it in its new data folder.
async fn checkpoint(journal: &Journal, pin: Pin) -> Result<(), LogError> {
    let outcome = writer::checkpoint(&pin.log).await;
    if pin.log.dir.is(&journal.dir) { outcome } else { Ok(()) }
}

/// If space is short, the sequence before which the writes fill the oldest file.
fn crowded_before(journal: &Journal) -> Option<u64> {
    let ring = journal.ring.borrow();
    let oldest_end = ring.full_file_ends(journal.syncing.borrow().written + 1).next();
    oldest_end.filter(|_| ring.fullness() > CHECKPOINT_FROM_FULLNESS)
}

/// Takes out the pins whose logs are to have a checkpoint now. A log's next entry pins it again.
fn take_due(journal: &Journal) -> Vec<Pin> {
    let shared = &journal.dir.shared;
    let (now, interval) = (shared.runtime().now(), shared.config.checkpoint_interval);
    let before = crowded_before(journal).unwrap_or(0);
    let many_extents = journal.has_many_extents();
    if many_extents {
        journal.extent_bytes.set(0);
    }
    let is_large = |pin: &Pin| {
        let state = pin.log.state.borrow();
        state.contents.end_position().saturating_sub(state.disk.checkpointed) >= LARGE_BACKLOG_BYTES
    };
    // Taking those that are nearly due along keeps the rounds few.
    let is_due = |pin: &Pin| {
        pin.sequence < before || pin.since + interval.mul_f32(0.9) <= now || (many_extents && is_large(pin))
    };
    let mut pins = journal.pins.borrow_mut();
    let (due, kept): (Vec<_>, Vec<_>) = pins.drain(..).partition(is_due);
    pins.extend(kept);
    due.iter().for_each(|pin| pin.log.state.borrow_mut().journal.pinned = false);
    due
}

/// Has the control file stop counting the writes that checkpoints cover. Only then may their files be written over, and
/// damage to them no longer matters.
async fn release(journal: &Journal) -> Result<(), LogError> {
    let next_sequence = journal.syncing.borrow().written + 1;
    let needed = journal.pins.borrow().front().map_or(next_sequence, |pin| pin.sequence);
    let unneeded_files = journal.ring.borrow().full_file_ends(next_sequence).take_while(|&end| end <= needed).count();
    if needed > journal.first_sequence.get() {
        journal.write_control(needed, None).await?;
    }
    if unneeded_files > 0 {
        journal.ring.borrow_mut().release_oldest(unneeded_files);
        journal.dir.changed.notify();
    }
    Ok(())
}

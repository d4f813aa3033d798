//! The task that measures a data folder's disk, and sets what its shard may add until the next time.

use std::rc::Rc;
use std::time::Duration;

use super::ballast::{BASE_BYTES, LAST_BYTES};
use super::{GRACE_BYTES, LOG_OVERHEAD_BYTES};
use crate::dir::Dir;
use crate::env::Priority;
use crate::error::{Doing, LogError};

/// While logs are appended to, or the disk is full.
const BUSY_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_INTERVAL: Duration = Duration::from_secs(30);

/// For checkpoints and metadata: one part in this many of the disk, within these bounds.
const UPKEEP_SHARE: u64 = 64;
const UPKEEP_BYTES: (u64, u64) = (1 << 20, 256 << 20);

/// A compaction writes one segment before it removes any. On a small disk it gets one part in this many.
const COMPACTION_BYTES: u64 = 1 << 30;
const COMPACTION_SHARE: u64 = 16;

/// All ballast together takes at most one part in this many of the disk.
const BALLAST_SHARE: u64 = 16;

/// With less than this to spend, a shard would do little but measure.
const SPARE_MIN_BYTES: i64 = 64 << 10;

/// Other shards spend meanwhile, so a shard measures again after this part of its share.
const STEPS: i64 = 4;

/// Measures once, and then keeps doing so in the background.
pub(crate) async fn start(dir: &Rc<Dir>) -> Result<(), LogError> {
    let mut watch = Watch { dir: dir.clone(), grace_limit_bytes: 0 };
    watch.measure().await?;
    dir.shared.spawn(Priority::Foreground, async move {
        while watch.wait().await {
            watch.measure().await.unwrap_or_else(|error| watch.dir.fail(&error));
        }
    });
    Ok(())
}

struct Watch {
    dir: Rc<Dir>,
    grace_limit_bytes: i64,
}

impl Watch {
    /// False when it is time to stop.
    async fn wait(&self) -> bool {
        let (dir, room) = (&self.dir, &self.dir.room);
        let (now, spent_bytes) = (dir.shared.runtime().now(), room.spent_bytes.get());
        let is_due = || dir.is_stopping() || room.wants_measuring();
        dir.shared.wait(&room.measure_wanted, now + BUSY_INTERVAL, is_due).await;
        if !is_due() && !room.is_full() && room.spent_bytes.get() == spent_bytes {
            room.measure_at_bytes.set(spent_bytes + 1);
            dir.shared.wait(&room.measure_wanted, now + IDLE_INTERVAL, is_due).await;
        }
        !dir.is_stopping()
    }

    async fn measure(&mut self) -> Result<(), LogError> {
        let (dir, room) = (self.dir.clone(), &self.dir.room.clone());
        // Taken first, so that what is written meanwhile counts twice rather than not at all.
        let (spent_bytes, owed_bytes) = (room.spent_bytes.get(), owed_bytes(&dir));
        let space = dir.shared.files.0.disk.space(&dir.root).await.doing("measure", &dir.root)?;
        room.space.set(Some(space));
        let shards = u64::from(dir.shared.config.shard_count.max(1));
        let reserve_bytes = reserve_bytes(space.total_bytes);
        let share_above = |bytes: u64| (signed(space.free_bytes) - signed(bytes)) / shards as i64 - signed(owed_bytes);
        let is_stalled = room.is_stalled();
        let mut spare_bytes = if is_stalled { 0 } else { share_above(reserve_bytes) };
        let ballast_len = (BASE_BYTES + owed_bytes).min(space.total_bytes / BALLAST_SHARE / shards).max(BASE_BYTES);
        let ballast_len = ballast_len - ballast_len % LAST_BYTES;
        spare_bytes -= signed(self.top_up_ballast(ballast_len, spare_bytes).await);

        // The gap keeps a disk at the edge from changing its state with every batch.
        let gap_bytes = if room.is_full() { signed(reserve_bytes / 8 / shards) } else { 0 };
        let is_full = spare_bytes < SPARE_MIN_BYTES + gap_bytes;
        if room.is_full.replace(is_full) != is_full {
            self.grace_limit_bytes = room.spent_bytes.get() + GRACE_BYTES;
            announce(&dir, space.free_bytes, reserve_bytes);
        }
        let own_bytes = if is_stalled { 0 } else { share_above(reserve_bytes / 2) };
        room.own_limit_bytes.set((spent_bytes + own_bytes).max(self.grace_limit_bytes));
        room.client_limit_bytes.set(if is_full { 0 } else { spent_bytes + spare_bytes });
        room.measure_at_bytes.set(if is_full { i64::MAX } else { spent_bytes + spare_bytes / STEPS });
        dir.changed.notify();
        Ok(())
    }

    /// Says how much space that took.
    async fn top_up_ballast(&self, wanted_len: u64, spare_bytes: i64) -> u64 {
        let ballast = &self.dir.room.ballast;
        if spare_bytes <= 0 || ballast.len() >= wanted_len {
            return 0;
        }
        let grown = ballast.grow(&self.dir.shared.plain_files, wanted_len, spare_bytes as u64).await;
        grown.inspect_err(|error| tracing::debug!("the ballast stays as it is: {error}")).unwrap_or(0)
    }
}

/// Leaves room to add and subtract, whatever size a file system claims.
fn signed(bytes: u64) -> i64 {
    bytes.min(1 << 60) as i64
}

pub(crate) fn reserve_bytes(total_bytes: u64) -> u64 {
    upkeep_bytes(total_bytes) + (total_bytes / COMPACTION_SHARE).min(COMPACTION_BYTES)
}

/// The part of the reserve that compaction leaves alone.
pub(crate) fn upkeep_bytes(total_bytes: u64) -> u64 {
    (total_bytes / UPKEEP_SHARE).clamp(UPKEEP_BYTES.0, UPKEEP_BYTES.1)
}

/// What a checkpoint of all this shard's logs in `dir` would add to the disk. So would a replay.
fn owed_bytes(dir: &Rc<Dir>) -> u64 {
    let warm = dir.shared.memory.warm.borrow();
    let owed = warm.iter().filter(|log| log.dir.is(dir)).map(|log| {
        let state = log.state.borrow();
        let end = state.contents.end_position();
        let is_settled = state.gone || state.disk.checkpointed == end;
        if is_settled { 0 } else { end.saturating_sub(state.disk.written) + LOG_OVERHEAD_BYTES }
    });
    owed.sum()
}

fn announce(dir: &Dir, free_bytes: u64, reserve_bytes: u64) {
    let (config, root, is_full) = (&dir.shared.config, &dir.root, dir.room.is_full());
    let index = config.dirs.iter().position(|listed| listed == root).unwrap_or(usize::MAX);
    match (config.full_folders.change(index, is_full), is_full) {
        (false, _) => {}
        (true, true) => tracing::warn!(
            "the data folder {root:?} is full, and refuses produces: {free_bytes} bytes are free, and it keeps \
             {reserve_bytes} beyond what its caches hold. Delete records or topics, or make the disk larger"
        ),
        (true, false) => tracing::info!("the data folder {root:?} has room again, and takes produces"),
    }
}

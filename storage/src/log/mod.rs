//! One partition's log.

mod contents;
mod edit;
pub(crate) mod folder;
pub(crate) mod index;
pub(crate) mod load;
mod read;
mod reader;
mod replica;
pub(crate) mod writer;

use std::rc::Rc;

use bobbin_protocol::batch::BatchHeader;
use bobbin_protocol::{LeaderEpoch, Offset, PartitionId};
use bytes::Bytes;
pub(crate) use contents::{Contents, Segment};
pub(crate) use folder::{Identity, ReplicaKey};
pub(crate) use index::{Slot, Slots};
pub use read::{ReadRequest, TimedOffset};
pub(crate) use reader::{SegmentReader, SegmentView, Window, check_epoch};
pub(crate) use replica::{Replica, State};

use crate::config::LogConfig;
use crate::error::LogError;
use crate::producers::{Producer, Verdict};

/// Where a batch is in its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    /// Exclusive. The batch may be acknowledged once [`Log::durable_offset`] has reached it.
    pub end_offset: Offset,
    pub max_timestamp: i64,
    /// The producer had sent it before, and this is where it went then.
    pub repeat: bool,
}

/// A handle to a log, from [`crate::Store::open_log`].
#[derive(Clone)]
pub struct Log(pub(crate) Rc<Replica>);

impl Log {
    pub fn id(&self) -> PartitionId {
        self.0.identity.key.id
    }

    /// A new index interval holds from the next segment; the rest at once.
    pub fn set_config(&self, config: LogConfig) {
        self.0.state.borrow_mut().config = config;
        crate::cleaner::notice(&self.0);
    }

    /// Adds one validated batch. Nothing is durable yet when this returns: [`crate::Store::progress`] says when.
    pub fn append(&self, batch: &[u8], epoch: LeaderEpoch) -> Result<Appended, LogError> {
        let (log, shared) = (&self.0, self.0.shared());
        let state = &mut *log.state.borrow_mut();
        log.check(state)?;
        let mut header = admit(state, batch, epoch)?;
        if let Verdict::Repeat { base_offset, end_offset, timestamp } = state.contents.producers.check(&header)? {
            return Ok(Appended { base_offset, end_offset, max_timestamp: timestamp, repeat: true });
        }
        log.dir.room.admit(batch.len(), state.disk.checkpointed != state.contents.end_position())?;
        (header.base_offset, header.leader_epoch) = (state.contents.end, epoch);
        let now_ms = shared.runtime().wall_clock_ms();
        if must_roll(state, &header, now_ms) {
            state.contents.roll(state.config.index_interval_bytes);
            state.jitter = shared.runtime().random();
        }
        state.push(&header, batch, now_ms, &shared.memory);
        log.touch(state);
        if !std::mem::replace(&mut state.warm, true) {
            shared.memory.warm.borrow_mut().push(log.clone());
        }
        if shared.memory.needs_sweep() {
            shared.memory.sweep_wanted.notify();
        }
        shared.count(|stats| {
            stats.appended_batches += 1;
            stats.appended_bytes += batch.len() as u64;
        });
        let (base_offset, max_timestamp) = (header.base_offset, header.max_timestamp);
        Ok(Appended { base_offset, end_offset: state.contents.end, max_timestamp, repeat: false })
    }

    /// Fails while the disk has no room for clients' batches. [`Log::append`] goes on for a while, for the broker's own.
    pub fn check_disk_room(&self) -> Result<(), LogError> {
        self.0.dir.room.check_for_clients()
    }

    pub fn start_offset(&self) -> Offset {
        self.0.state.borrow().contents.start
    }

    pub fn end_offset(&self) -> Offset {
        self.0.state.borrow().contents.end
    }

    /// Records below this are as safe as [`crate::Durability`] and the flush settings ask.
    pub fn durable_offset(&self) -> Offset {
        self.0.state.borrow().durable
    }

    pub fn size_bytes(&self) -> u64 {
        self.0.state.borrow().contents.segments.iter().map(|segment| segment.len).sum()
    }

    /// Why the log is offline, if it is.
    pub fn failure(&self) -> Option<LogError> {
        self.0.failure(&self.0.state.borrow())
    }

    /// What [`Log::read`] would give, unless that takes the disk or is an error.
    pub fn read_cached(&self, request: &ReadRequest) -> Option<Vec<Bytes>> {
        read::cached(&self.0, request).ok().flatten()
    }

    /// Whole batches, mostly by reference; one may span parts. It may give fewer than would fit, and without
    /// [`ReadRequest::at_least_one`] none while memory is short.
    pub async fn read(&self, request: &ReadRequest) -> Result<Vec<Bytes>, LogError> {
        let request = *request;
        self.in_own_task(async move |log| read::read(&log, &request).await).await
    }

    /// The first record under `below` whose timestamp is at least `timestamp`.
    pub async fn offset_for_time(&self, timestamp: i64, below: Offset) -> Result<Option<TimedOffset>, LogError> {
        self.in_own_task(async move |log| read::first_at(&log, timestamp, below).await).await
    }

    /// The first record under `below` with the largest timestamp.
    pub async fn max_timestamp(&self, below: Offset) -> Result<Option<TimedOffset>, LogError> {
        self.in_own_task(async move |log| read::latest(&log, below).await).await
    }

    /// Notes that this replica leads from the present end. That is stored with the next batch or checkpoint.
    pub fn begin_epoch(&self, epoch: LeaderEpoch) {
        let contents = &mut self.0.state.borrow_mut().contents;
        if contents.admits(epoch) {
            contents.epochs.assign(epoch, contents.end);
        }
    }

    /// The greatest epoch not above `epoch`, and where it ends (KIP-101).
    pub fn epoch_end(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let contents = &self.0.state.borrow().contents;
        contents.epochs.end_of(epoch, contents.end)
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0.state.borrow().contents.epochs.at(offset)
    }

    /// What `describe` makes of each idempotent producer that has not expired, by rising id.
    pub fn producers<T>(&self, describe: impl Fn(i64, &Producer) -> T) -> Vec<T> {
        self.0.state.borrow().contents.producers.iter().map(|(id, producer)| describe(id, producer)).collect()
    }

    /// Removes the batch that holds `to` and all later ones, for good. Appends are refused meanwhile.
    pub async fn truncate(&self, to: Offset) -> Result<(), LogError> {
        self.in_own_task(async move |log| edit::truncate(&log, to).await).await
    }

    /// Hides the records before `to`, for good, and removes the segments that hold no others.
    pub async fn advance_start(&self, to: Offset) -> Result<(), LogError> {
        self.in_own_task(async move |log| edit::advance_start(&log, to).await).await
    }

    /// Removes the log and its files. From the first poll on, all other calls give [`LogError::Closed`].
    pub async fn delete(&self) -> Result<(), LogError> {
        if std::mem::replace(&mut self.0.state.borrow_mut().deleting, true) || self.0.shared().closing.get() {
            return Err(LogError::Closed);
        }
        self.in_own_task(async move |log| edit::delete(&log).await).await
    }

    /// Others queue behind work on the disk, so it must go on even if its caller stops polling or goes away.
    async fn in_own_task<T: 'static>(&self, work: impl AsyncFnOnce(Rc<Replica>) -> T + 'static) -> T {
        let log = self.0.clone();
        self.0.shared().run_to_end(async move { work(log).await }).await
    }
}

fn admit(state: &State, batch: &[u8], epoch: LeaderEpoch) -> Result<BatchHeader, LogError> {
    let is_one = |header: &BatchHeader| header.size_bytes == batch.len() && header.last_offset_delta >= 0;
    let header = BatchHeader::parse(batch).ok().filter(is_one).ok_or(LogError::Invalid("an append takes one batch"))?;
    if state.truncating {
        return Err(LogError::Truncating);
    }
    if batch.len() as u64 > state.config.segment_bytes {
        return Err(LogError::BatchLargerThanSegment);
    }
    if epoch < LeaderEpoch::UNKNOWN || !state.contents.admits(epoch) {
        return Err(LogError::StaleLeaderEpoch(epoch));
    }
    Ok(header)
}

/// As in Kafka, a segment's age is measured between the timestamps of its batches.
fn must_roll(state: &State, batch: &BatchHeader, now_ms: i64) -> bool {
    let (active, config) = (state.contents.active(), &state.config);
    let timestamp = if batch.max_timestamp < 0 { now_ms } else { batch.max_timestamp };
    let jitter_max_ms = config.segment_jitter_ms.min(config.segment_ms).max(0);
    let jitter_ms = ((i128::from(jitter_max_ms) * i128::from(state.jitter)) >> 64) as i64;
    let max_age_ms = config.compaction.map_or(i64::MAX, |rules| rules.max_lag_ms).min(config.segment_ms - jitter_ms);
    let is_old = timestamp.saturating_sub(active.first_timestamp) > max_age_ms;
    let len = active.len + batch.size_bytes as u64;
    let is_full = len > config.segment_bytes || active.index.file_bytes_for(len) > config.segment_index_bytes;
    // Kafka's tools take offsets within a segment for 32-bit numbers.
    let is_too_wide = batch.last_offset() - active.base > i64::from(i32::MAX);
    active.len > 0 && (is_old || is_full || is_too_wide)
}

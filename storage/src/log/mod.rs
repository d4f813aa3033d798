//! One partition's log.

pub(crate) mod aborts;
mod append;
mod contents;
mod edit;
pub(crate) mod folder;
mod glance;
pub(crate) mod index;
mod leave;
pub(crate) mod load;
mod preface;
mod read;
mod reader;
pub(crate) mod records;
mod replica;
mod reread;
mod restart;
pub(crate) mod soundness;
pub(crate) mod writer;

use std::rc::Rc;

use bobbin_protocol::{LeaderEpoch, Offset, PartitionId};
use bytes::Bytes;
pub(crate) use contents::{Contents, Segment};
pub(crate) use folder::{Identity, ReplicaKey};
pub use glance::Glance;
pub(crate) use index::Slot;
use preface::Beginning;
pub use preface::Preface;
pub(crate) use read::undisturbed;
pub use read::{ReadRequest, TimedOffset};
pub(crate) use reader::{SegmentReader, SegmentView, Window, check_epoch};
pub(crate) use replica::{Replica, State};

use crate::config::LogConfig;
use crate::error::LogError;
use crate::producers::Producer;
use crate::transactions::Aborted;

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
        {
            let mut state = self.0.state.borrow_mut();
            // What was committed on a sole replica stays so when it gets company.
            if config.is_replicated {
                state.contents.committed = state.committed();
            }
            state.config = config;
        }
        crate::cleaner::notice(&self.0);
    }

    /// Adds one validated batch. Nothing is durable yet when this returns: [`crate::Store::progress`] says when.
    ///
    /// A marker, or a coordinator's batch within a transaction, has no sequence and is held only to the epochs.
    pub fn append(&self, batch: &[u8], epoch: LeaderEpoch) -> Result<Appended, LogError> {
        append::produced(&self.0, batch, epoch)
    }

    /// Adds a leader's batches under their own offsets and epochs: all of them, or on an error none. Their CRCs and
    /// their order are checked, but not their sequences or sizes, which the leader has judged.
    ///
    /// Offsets that compaction has left out go to batches of no records.
    pub fn append_copy(&self, batches: &[u8]) -> Result<(), LogError> {
        append::copied(&self.0, batches)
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

    /// The high watermark. Retention and compaction stay below it. After a crash it is that of the last checkpoint.
    pub fn committed_offset(&self) -> Offset {
        self.0.state.borrow().committed()
    }

    /// Raises the high watermark, but not beyond the end. It counts only with [`LogConfig::is_replicated`].
    pub fn set_committed(&self, offset: Offset) {
        let state = &mut *self.0.state.borrow_mut();
        if state.config.is_replicated {
            state.contents.committed = state.contents.committed.max(offset.min(state.contents.end));
        }
    }

    /// Where `read_committed` consumers stop: at the first transaction that has no committed marker, but not before the
    /// start, or else at the high watermark.
    #[inline]
    pub fn last_stable_offset(&self) -> Offset {
        let state = self.0.state.borrow();
        let committed = state.committed();
        state.contents.transactions.stable_below(committed).max(state.contents.start).min(committed)
    }

    /// The epoch and the first offset of the producer's transaction, until a marker for it is appended.
    pub fn open_transaction(&self, producer_id: i64) -> Option<(i16, Offset)> {
        self.0.state.borrow().contents.transactions.open(producer_id)
    }

    pub fn producer_epoch(&self, producer_id: i64) -> Option<i16> {
        self.0.state.borrow().contents.producers.get(producer_id).map(|producer| producer.epoch)
    }

    /// That of the producer's last marker.
    pub fn coordinator_epoch(&self, producer_id: i64) -> Option<i32> {
        let producers = &self.0.state.borrow().contents.producers;
        producers.get(producer_id).map(|producer| producer.coordinator_epoch).filter(|&epoch| epoch >= 0)
    }

    /// False if no aborted transaction overlaps these offsets. It reads only memory.
    pub fn may_have_aborted(&self, from: Offset, below: Offset) -> bool {
        aborts::may_overlap(&self.0.state.borrow().contents, from, below)
    }

    /// As [`Log::read`], with the aborted transactions that overlap the batches, by rising marker. `end_of` gives the
    /// offset after the last batch.
    ///
    /// Both are of one moment. Looked up later, a transaction might have left the index along with its records.
    pub async fn read_with_aborted(
        &self,
        request: &ReadRequest,
        end_of: fn(&[Bytes]) -> Option<Offset>,
    ) -> Result<(Vec<Bytes>, Vec<Aborted>), LogError> {
        let request = *request;
        self.in_own_task(async move |log| read::with_aborted(&log, &request, end_of).await).await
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
        let mut parts = Vec::new();
        self.read_cached_into(request, &mut parts).then_some(parts)
    }

    /// As [`Log::read_cached`], for a caller that gathers many reads. It adds to `parts`, or else gives false.
    #[inline]
    pub fn read_cached_into(&self, request: &ReadRequest, parts: &mut Vec<Bytes>) -> bool {
        read::cached(&self.0, request, parts).unwrap_or(false)
    }

    /// Whole batches, mostly by reference; one may span parts. It may give fewer than would fit, and without
    /// [`ReadRequest::at_least_one`] none while memory is short.
    pub async fn read(&self, request: &ReadRequest) -> Result<Vec<Bytes>, LogError> {
        let request = *request;
        self.in_own_task(async move |log| read::read(&log, &request).await).await
    }

    /// What [`Log::glance`] would give, unless that takes the disk or is an error.
    pub fn glance_cached(&self, from: Offset) -> Option<Glance> {
        glance::cached(&self.0, from)
    }

    /// Looks a short way on from `from` for records that every consumer is shown, once they are committed.
    pub async fn glance(&self, from: Offset) -> Result<Glance, LogError> {
        self.in_own_task(async move |log| glance::anywhere(&log, from).await).await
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
    ///
    /// One that is older than all that the log knows ends just before the start. A follower that is still in it cannot
    /// be vouched for, and so has to [`Log::restart`].
    pub fn epoch_end(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let contents = &self.0.state.borrow().contents;
        contents.epochs.end_of(epoch, contents.end)
    }

    /// That of the last batch, even if the start has passed it. An epoch that has no batch does not count.
    pub fn last_epoch(&self) -> Option<LeaderEpoch> {
        self.0.state.borrow().contents.last_epoch()
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0.state.borrow().contents.epochs.at(offset)
    }

    /// What `describe` makes of each idempotent producer that has not expired, by rising id.
    pub fn producers<T>(&self, describe: impl Fn(i64, &Producer) -> T) -> Vec<T> {
        self.0.state.borrow().contents.producers.iter().map(|(id, producer)| describe(id, producer)).collect()
    }

    /// Removes the batch that holds `to` and all later ones, for good, and any epoch that has no batch left. Appends
    /// are refused meanwhile.
    ///
    /// The log then ends where the batch before does, which after compaction may be well before `to`. If that is before
    /// the start, nothing is known of what led up to it, and the log begins again at offset 0.
    pub async fn truncate(&self, to: Offset) -> Result<(), LogError> {
        self.in_own_task(async move |log| edit::truncate(&log, to).await).await
    }

    /// What a follower needs whose log ends before this one starts.
    pub async fn preface(&self) -> Result<Preface, LogError> {
        self.in_own_task(async move |log| Ok(Beginning::of(&log).await?.encode())).await
    }

    /// Gives up all records, and goes on from a leader's start with its epochs and producers. A crash leaves the old
    /// log or the new. Appends are refused meanwhile.
    ///
    /// If no batch begins at that start, the next one is part of the preface. Copying may go on with it or after it.
    pub async fn restart(&self, preface: &Preface) -> Result<(), LogError> {
        let beginning = Beginning::decode(preface)?;
        self.in_own_task(async move |log| edit::restart(&log, beginning).await).await
    }

    /// Hides the records before `to`, for good, and removes the segments that hold no others. Calls that overlap
    /// share their checkpoints.
    pub async fn advance_start(&self, to: Offset) -> Result<(), LogError> {
        self.in_own_task(async move |log| edit::advance_start(&log, to).await).await
    }

    /// Removes the log and its files. From the first poll on, all other calls give [`LogError::Closed`].
    pub async fn delete(&self) -> Result<(), LogError> {
        self.stop_serving()?;
        self.in_own_task(async move |log| leave::delete(&log).await).await
    }

    /// Makes everything durable and closes the log, as [`Log::delete`] does. Any shard's store may open it once this
    /// has succeeded, and none if it fails. A move to another data folder is abandoned.
    pub async fn release(&self) -> Result<(), LogError> {
        self.stop_serving()?;
        self.in_own_task(async move |log| leave::release(&log).await).await
    }

    fn stop_serving(&self) -> Result<(), LogError> {
        let was_leaving = std::mem::replace(&mut self.0.state.borrow_mut().leaving, true);
        if was_leaving || self.0.shared().closing.get() { Err(LogError::Closed) } else { Ok(()) }
    }

    /// Others queue behind work on the disk, so it must go on even if its caller stops polling or goes away.
    async fn in_own_task<T: 'static>(&self, work: impl AsyncFnOnce(Rc<Replica>) -> T + 'static) -> T {
        let log = self.0.clone();
        self.0.shared().run_to_end(async move { work(log).await }).await
    }
}

//! A segment that is being written by the cleaner, under a name that no live file has.

use std::io::ErrorKind;
use std::rc::Rc;

use super::pace::Pace;
use super::pass::Source;
use super::sieve::Sifted;
use crate::env::{AlignedBuf, BLOCK_BYTES, Open};
use crate::error::{Doing, LogError};
use crate::files::Handle;
use crate::log::writer::Writer;
use crate::log::{Replica, Segment, Slot, folder};
use crate::pacer;
use crate::space::watch::upkeep_bytes;
use crate::transactions::Abort;

const WRITE_BYTES: usize = 256 << 10;

/// Two megabytes of them. A segment with more gets its index when a search first needs it.
const HELD_ABORTS_MAX: usize = 64 << 10;

pub(super) struct Draft<'a> {
    log: &'a Replica,
    pub file: Handle,
    pub segment: Segment,
    pub largest_batch_bytes: u64,
    /// Where the next batch goes.
    at: Slot,
    unwritten: AlignedBuf,
    written_bytes: u64,
    /// The latest batch, if nothing was left of it.
    skipped: Option<Sifted>,
}

impl<'a> Draft<'a> {
    pub async fn create(log: &'a Rc<Replica>, first: &Source) -> Result<Draft<'a>, LogError> {
        let (shared, view) = (log.shared(), &first.view);
        let edition = shared.runtime().random().max(1);
        let interval_bytes = log.state.borrow().config.index_interval_bytes;
        let segment = Segment::cleaned(view.key.base, view.origin, edition, first.first_timestamp, interval_bytes);
        let segment = Segment { open_from: first.open_from, ..segment };
        // Without the lock, the folder's name could pass to another life of the topic.
        let _lock = Writer::lock(log).await?;
        let path = log.folder().join(folder::draft_name(segment.base, edition));
        // A full disk ends the pass: waiting would hold on to the space that the draft has taken.
        let file = shared.plain_files.open(&path, Open::OrCreate, shared.segment_caching()).await?;
        let (at, unwritten) = (Slot::first(segment.base), AlignedBuf::with_capacity(WRITE_BYTES));
        Ok(Draft { log, file, segment, largest_batch_bytes: 0, at, unwritten, written_bytes: 0, skipped: None })
    }

    /// Whether it would still make a proper segment, within `usable_bytes`, if nothing of `source` were removed.
    pub fn has_room_for(&self, source: &Source, usable_bytes: u64) -> bool {
        let (len, config) = (self.segment.len + source.view.len, self.log.state.borrow().config);
        // A segment expires by its newest record, so merging without end would keep the oldest for ever.
        let span_ms = source.latest_ms.saturating_sub(self.segment.first_timestamp);
        len <= config.segment_bytes.min(usable_bytes)
            && self.segment.index.file_bytes_for(len) <= config.segment_index_bytes
            && config.retention.is_none_or(|retention| retention.ms < 0 || span_ms <= retention.ms)
            && source.end - self.segment.base <= i64::from(i32::MAX)
    }

    pub async fn add(&mut self, batch: Sifted, pace: &Pace<'_>) -> Result<(), LogError> {
        self.skipped = None;
        self.at = self.segment.add(self.at, &batch.header);
        self.segment.latest_horizon = self.segment.latest_horizon.max(batch.horizon);
        self.largest_batch_bytes = self.largest_batch_bytes.max(batch.bytes.len() as u64);
        let mut rest = &batch.bytes[..];
        while !rest.is_empty() {
            let (now, later) = rest.split_at(rest.len().min(WRITE_BYTES - self.unwritten.len()));
            self.unwritten.extend_from_slice(now);
            if self.unwritten.len() == WRITE_BYTES {
                self.write(pace).await?;
            }
            rest = later;
        }
        Ok(())
    }

    pub fn add_abort(&mut self, entry: Abort) {
        self.segment.add_abort(entry).hold_at_most(HELD_ABORTS_MAX);
    }

    pub fn skip(&mut self, empty: Sifted) {
        self.skipped = Some(empty);
    }

    /// Makes the file's bytes durable. Its last batch stays even if empty, so that a read of any offset in the segment
    /// finds a batch, and takes its reader on to the next.
    pub async fn finish(&mut self, pace: &Pace<'_>) -> Result<(), LogError> {
        if let Some(last) = self.skipped.take() {
            self.add(last, pace).await?;
        }
        if !self.unwritten.is_empty() {
            self.write(pace).await?;
        }
        self.file.set_len(self.segment.len).await?;
        self.segment.file_len = self.segment.len;
        self.file.sync().await
    }

    async fn write(&mut self, pace: &Pace<'_>) -> Result<(), LogError> {
        let mut blocks = std::mem::replace(&mut self.unwritten, AlignedBuf::with_capacity(WRITE_BYTES));
        let len = blocks.len();
        blocks.set_len(len.next_multiple_of(BLOCK_BYTES));
        if usable_bytes(self.log).await? < blocks.len() as u64 {
            return Err(ErrorKind::StorageFull.into()).doing("write", &self.file.path);
        }
        pacer::write(&self.log.dir, &self.file, self.written_bytes, vec![blocks.freeze()]).await?;
        self.written_bytes += len as u64;
        self.log.shared().count(|stats| stats.compaction_written_bytes += len as u64);
        pace.transfer(len).await
    }
}

/// The free space on the log's disk that a draft may take.
pub(super) async fn usable_bytes(log: &Replica) -> Result<u64, LogError> {
    let root = &log.dir.root;
    let space = log.shared().files.0.disk.space(root).await.doing("find the free space of", root)?;
    Ok(space.free_bytes.saturating_sub(upkeep_bytes(space.total_bytes)))
}

//! Moves a log's bytes from the cache to its segment files, and makes checkpoints.
//!
//! Writing a segment's last block again can destroy what it held. That is safe because the checkpoint, or the extent
//! entry after it, has a copy of that block, and the journal has all that was acknowledged since.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;

use super::replica::{Replica, State};
use super::{aborts, folder, index};
use crate::codec;
use crate::env::{AlignedBuf, BLOCK_BYTES, Open, Priority, Written};
use crate::error::LogError;
use crate::files::{BLOCK, Handle, SegmentKey, block_start, padded};
use crate::journal::{Bulk, EXTENT_PAYLOAD_MAX_BYTES, Extent};
use crate::pacer;
use crate::permits::Permit;

/// A log writes to its segment once about this much waits. Larger pieces gain little, and each busy log holds one in memory.
const WRITE_AFTER_BYTES: u64 = 512 << 10;

/// Keeps one write under the kernel's limit of 1,024 parts even with the smallest chunks.
const WRITE_MAX_BYTES: u64 = 2 << 20;

/// Writes that lengthen a file are slow, so a busy log reserves space ahead: half as much again, within these bounds.
const RESERVE_MIN_BYTES: u64 = 2 << 20;
const RESERVE_MAX_BYTES: u64 = 32 << 20;

/// Starts the log's writer if it has work and is not running.
pub(crate) fn wake(log: &Rc<Replica>, state: &mut State) {
    if !state.disk.writer_running && has_work(state) {
        state.disk.writer_running = true;
        log.shared().spawn(Priority::Foreground, run(log.clone()));
    }
}

/// Has all of the log written soon, so that its chunks can go.
pub(crate) fn flush_soon(log: &Rc<Replica>) {
    let mut state = log.state.borrow_mut();
    state.disk.flush_wanted |= state.disk.written < state.contents.end_position();
    wake(log, &mut state);
}

fn has_work(state: &State) -> bool {
    // Counting only what the journal has taken leaves the rest free to go as one extent.
    let waiting_bytes = state.journal.logged.saturating_sub(state.disk.written);
    let rolled = state.disk.open_origin < state.contents.active().origin;
    let enough_bytes = WRITE_AFTER_BYTES / 2 + u64::from(state.stagger) % WRITE_AFTER_BYTES;
    waiting_bytes >= enough_bytes || rolled || state.disk.flush_wanted || is_bulk(state)
}

/// Whether producers are waiting for the log's next segment write.
fn is_bulk(state: &State) -> bool {
    matches!(state.journal.bulk, Bulk::Wanted)
}

async fn run(log: Rc<Replica>) {
    while !log.dir.is_stopping() && has_work(&log.state.borrow()) {
        let Ok(writer) = Writer::lock(&log).await else { break };
        if let Err(error) = writer.step().await {
            log.dir.fail(&error);
        }
    }
    log.state.borrow_mut().disk.writer_running = false;
}

/// Checkpoints a log if it has changed. A failure takes its data folder offline.
pub(crate) async fn checkpoint(log: &Rc<Replica>) -> Result<(), LogError> {
    // A log that was never written is only getting its folder, like all the others of a new topic.
    if log.state.borrow().contents.end_position() == 0 {
        log.shared().turn_for_chore().await;
    }
    match Writer::lock(log).await {
        Ok(writer) => writer.checkpoint().await.inspect_err(|error| log.dir.fail(error)),
        Err(LogError::Closed) => Ok(()),
        Err(error) => Err(error),
    }
}

/// The end of a log at some moment.
#[derive(Clone, Copy)]
struct End {
    key: SegmentKey,
    origin: u64,
    position: u64,
}

impl End {
    fn of(state: &State) -> End {
        let active = state.contents.active();
        End { key: state.contents.key(active.base), origin: active.origin, position: active.end() }
    }
}

/// The right to change one log's files.
pub(crate) struct Writer<'a> {
    log: &'a Rc<Replica>,
    _permits: [Permit<'a>; 2],
}

impl<'a> Writer<'a> {
    pub async fn lock(log: &'a Rc<Replica>) -> Result<Writer<'a>, LogError> {
        let permits = [log.writing.take().await, log.shared().writers.take().await];
        log.dir.check()?;
        if log.state.borrow().gone {
            return Err(LogError::Closed);
        }
        Ok(Writer { log, _permits: permits })
    }

    async fn step(&self) -> Result<(), LogError> {
        if self.log.state.borrow().disk.folder.is_none() {
            self.checkpoint().await?;
        }
        let (end, is_bulk, flush) = {
            let mut state = self.log.state.borrow_mut();
            let flush = std::mem::take(&mut state.disk.flush_wanted);
            (End::of(&state), is_bulk(&state), flush)
        };
        match (is_bulk, flush) {
            (true, _) => self.write_extent(end).await,
            (false, true) => self.write_to(end, end.position).await,
            (false, false) => self.write_to(end, block_start(end.position)).await,
        }
    }

    /// Makes the whole blocks before `end` durable, and leaves the entry that says so for the journal.
    async fn write_extent(&self, end: End) -> Result<(), LogError> {
        let mut payload = Vec::new();
        {
            let state = self.log.state.borrow();
            let mut epochs = state.contents.epochs.clone();
            epochs.truncate_start(state.disk.checkpointed_offset);
            payload.extend(state.contents.largest_batch_bytes.to_le_bytes());
            codec::put_sized(&mut payload, |out| epochs.encode(out));
        }
        if payload.len() + BLOCK_BYTES > EXTENT_PAYLOAD_MAX_BYTES {
            self.log.state.borrow_mut().disk.edited = true;
            self.checkpoint().await?;
            let mut state = self.log.state.borrow_mut();
            state.journal.bulk = Bulk::Off;
            self.log.touch(&mut state);
            return Ok(());
        }
        payload.extend(self.block_part(end, end.position).await?);
        self.write_to(end, block_start(end.position)).await?;
        self.sync(end).await?;
        let mut state = self.log.state.borrow_mut();
        state.journal.bulk = Bulk::Synced(Extent { origin: end.origin, position: end.position, payload });
        self.log.touch(&mut state);
        Ok(())
    }

    /// Once this returns, the log's own files hold all that it held when this began.
    pub async fn checkpoint(&self) -> Result<(), LogError> {
        let (log, files) = (self.log, &self.log.shared().files);
        let (end, (end_offset, committed), snapshot, is_new) = {
            let mut state = log.state.borrow_mut();
            let edited = std::mem::take(&mut state.disk.edited);
            let (contents, disk) = (&state.contents, &state.disk);
            if !edited && (disk.checkpointed, disk.committed) == (contents.end_position(), contents.committed) {
                return Ok(());
            }
            (End::of(&state), (contents.end, contents.committed), contents.snapshot(), disk.folder.is_none())
        };
        if is_new {
            files.create_dir(&log.folder()).await?;
        }
        let checkpoint = snapshot.into_checkpoint(&self.block_part(end, end.position).await?);
        self.write_to(end, end.position).await?;
        self.sync(end).await?;
        files.replace(&log.folder(), &log.identity.checkpoint_name(), checkpoint).await?;
        if is_new {
            let settled = folder::settle(files, &log.dir.root, &log.identity).await?;
            // Open files go by their old names in errors.
            log.shared().segments.forget(end.key.life);
            log.state.borrow_mut().disk.folder = Some(settled);
        }
        {
            let mut state = log.state.borrow_mut();
            (state.disk.checkpointed, state.disk.checkpointed_offset) = (end.position, end_offset);
            state.disk.committed = committed;
            log.advance_durable(&mut state, end_offset);
        }
        log.shared().count(|stats| stats.checkpoints += 1);
        index::save(log, end.position).await;
        aborts::save(log, end_offset).await;
        Ok(())
    }

    /// Leaves the files of a log that takes no more appends complete, and with their exact lengths.
    pub async fn finish(&self) -> Result<(), LogError> {
        self.checkpoint().await?;
        self.trim().await
    }

    /// Cuts padding and reserved space off the active segment, which a checkpoint has just covered.
    pub async fn trim(&self) -> Result<(), LogError> {
        let (end, file_len) = {
            let state = self.log.state.borrow();
            (End::of(&state), state.contents.active().file_len)
        };
        let len = end.position - end.origin;
        if file_len > len {
            self.log.segment_file(end.key, Open::OrCreate).await?.set_len(len).await?;
            self.set_file_len(end.key, len);
        }
        Ok(())
    }

    /// Finishes the segments before that of `end`, and writes that one up to `position`.
    async fn write_to(&self, end: End, position: u64) -> Result<(), LogError> {
        while let Some(closed) = self.first_unfinished().filter(|closed| closed.origin < end.origin) {
            self.write_segment(closed, closed.position).await?;
            let file = self.log.segment_file(closed.key, Open::OrCreate).await?;
            file.set_len(closed.position - closed.origin).await?;
            file.sync().await?;
            self.set_file_len(closed.key, closed.position - closed.origin);
            self.log.state.borrow_mut().disk.open_origin = closed.position.next_multiple_of(BLOCK);
        }
        self.write_segment(end, position).await
    }

    fn first_unfinished(&self) -> Option<End> {
        let state = self.log.state.borrow();
        let segment = state.contents.segment_after(state.disk.open_origin)?;
        Some(End { key: state.contents.key(segment.base), origin: segment.origin, position: segment.end() })
    }

    async fn write_segment(&self, segment: End, to: u64) -> Result<(), LogError> {
        let mut from = self.log.state.borrow().disk.written.max(segment.origin);
        if from >= to {
            return Ok(());
        }
        let file = self.log.segment_file(segment.key, Open::OrCreate).await?;
        self.reserve(&file, segment.key, (to - segment.origin).next_multiple_of(BLOCK)).await;
        while from < to {
            let piece = block_start(from)..to.min(block_start(from) + WRITE_MAX_BYTES);
            let parts = self.parts(segment, piece.clone()).await?;
            let count: usize = parts.iter().map(Bytes::len).sum();
            assert_eq!(count as u64, piece.end.next_multiple_of(BLOCK) - piece.start, "unwritten bytes stay cached");
            let (position, is_awaited) = (piece.start - segment.origin, is_bulk(&self.log.state.borrow()));
            if is_awaited {
                file.write(position, parts, Written::ToKernel).await?;
            } else {
                pacer::write(&self.log.dir, &file, position, parts).await?;
            }
            self.log.shared().count(|stats| stats.segment_written_bytes += count as u64);
            let disk = &mut self.log.state.borrow_mut().disk;
            disk.written = piece.end;
            disk.unsynced_bytes = true;
            disk.unsynced_names |= from == segment.origin;
            from = piece.end;
        }
        Ok(())
    }

    async fn reserve(&self, file: &Handle, key: SegmentKey, needed_len: u64) {
        let (file_len, segment_bytes) = {
            let mut state = self.log.state.borrow_mut();
            (state.contents.segment_mut(key.base).map_or(0, |segment| segment.file_len), state.config.segment_bytes)
        };
        if needed_len <= file_len {
            return;
        }
        let ahead_bytes = if needed_len < WRITE_AFTER_BYTES / 4 {
            0
        } else {
            (needed_len / 2).clamp(RESERVE_MIN_BYTES, RESERVE_MAX_BYTES)
        };
        let room = &self.log.dir.room;
        let ahead_bytes = if room.is_measured() && room.take_spare(ahead_bytes) { ahead_bytes } else { 0 };
        let len = (needed_len + ahead_bytes).min(segment_bytes).max(needed_len).next_multiple_of(BLOCK);
        self.set_file_len(key, len);
        // Not every file system can, and the write that follows finds any real trouble.
        if len > needed_len
            && let Err(error) = file.allocate(len).await
        {
            tracing::debug!("{error}");
        }
    }

    fn set_file_len(&self, key: SegmentKey, len: u64) {
        if let Some(segment) = self.log.state.borrow_mut().contents.segment_mut(key.base) {
            segment.file_len = len;
        }
    }

    /// `range`, which starts on a block boundary, as whole blocks. Only the first and the last can need a copy.
    async fn parts(&self, segment: End, range: Range<u64>) -> Result<Vec<Bytes>, LogError> {
        let whole_end = block_start(range.end);
        let (mut parts, lacks_head) = {
            let tail = &self.log.state.borrow().tail;
            let lacks_head = range.start < whole_end && tail.start().is_some_and(|start| start > range.start);
            let whole_start = range.start + if lacks_head { BLOCK } else { 0 };
            (tail.share(whole_start..whole_end).collect::<Vec<_>>(), lacks_head)
        };
        if lacks_head {
            parts.insert(0, padded(&self.gather(segment, range.start..range.start + BLOCK).await?));
        }
        if whole_end < range.end {
            parts.push(padded(&self.block_part(segment, range.end).await?));
        }
        Ok(parts)
    }

    /// The bytes before `position` in its block.
    async fn block_part(&self, segment: End, position: u64) -> Result<Vec<u8>, LogError> {
        self.gather(segment, block_start(position)..position).await
    }

    /// The start of one block, from the cache as far as it is there.
    async fn gather(&self, segment: End, range: Range<u64>) -> Result<Vec<u8>, LogError> {
        let cached = self.log.state.borrow().tail.slices(range.clone()).collect::<Vec<_>>().concat();
        let missing_bytes = (range.end - range.start) as usize - cached.len();
        if missing_bytes == 0 {
            return Ok(cached);
        }
        let file = self.log.segment_file(segment.key, Open::Existing).await?;
        let position = range.start - segment.origin;
        let block = file.read(position, BLOCK_BYTES, AlignedBuf::with_capacity(BLOCK_BYTES)).await?;
        let stored =
            block.get(..missing_bytes).ok_or_else(|| LogError::damaged(&file.path, position, "it ends early"))?;
        Ok([stored, &cached].concat())
    }

    async fn sync(&self, end: End) -> Result<(), LogError> {
        let (bytes, names) = {
            let disk = &mut self.log.state.borrow_mut().disk;
            (std::mem::take(&mut disk.unsynced_bytes), std::mem::take(&mut disk.unsynced_names))
        };
        if bytes {
            self.log.segment_file(end.key, Open::OrCreate).await?.sync().await?;
        }
        if names {
            self.log.shared().files.sync_dir(&self.log.folder()).await?;
        }
        Ok(())
    }
}

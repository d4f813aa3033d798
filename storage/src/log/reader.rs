//! Walks the batches of one segment file, trusting none of its bytes.

use std::ops::Range;

use bobbin_protocol::batch::{self, BatchHeader, HEADER_BYTES};
use bobbin_protocol::{LeaderEpoch, Offset};
use bytes::Bytes;

use super::index::Slot;
use super::replica::Replica;
use crate::env::Open;
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::files::{BLOCK, SegmentKey, block_start};
use crate::pacer;

/// What a reader needs to know about a segment, as of one moment.
#[derive(Clone, Copy)]
pub(crate) struct SegmentView {
    pub key: SegmentKey,
    pub origin: u64,
    /// The file holds whole batches up to here.
    pub len: u64,
    /// The [`Slot::gaps`] at `len`.
    pub gaps: u32,
    pub largest_batch_bytes: u64,
    pub stride_bytes: u32,
    pub salt: u32,
}

/// Some bytes of a segment file.
#[derive(Clone, Default)]
pub(crate) struct Window {
    pub start: u64,
    pub bytes: Bytes,
}

impl Window {
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub fn covers(&self, position: u64, len: usize) -> bool {
        self.start <= position && position.saturating_add(len as u64) <= self.end()
    }

    fn within(&self, range: Range<u64>) -> Range<usize> {
        (range.start - self.start) as usize..(range.end - self.start) as usize
    }

    fn get(&self, position: u64, len: usize) -> &[u8] {
        &self.bytes[self.within(position..position + len as u64)]
    }

    pub fn share(&self, range: Range<u64>) -> Bytes {
        self.bytes.slice(self.within(range))
    }
}

#[derive(Clone)]
pub(crate) struct SegmentReader<'a> {
    log: &'a Replica,
    pub view: SegmentView,
    /// The batch that comes next.
    pub at: Slot,
    pub window: Window,
    pub read_bytes: usize,
}

impl<'a> SegmentReader<'a> {
    /// Reads `read_bytes` at a time, or a whole batch if that is more.
    pub fn new(log: &'a Replica, view: SegmentView, at: Slot, read_bytes: usize) -> SegmentReader<'a> {
        SegmentReader { log, view, at, window: Window::default(), read_bytes }
    }

    /// The header of the next batch, whose offset and length are in order. `None` at the end. In a segment with gaps,
    /// the offset is only plausible until [`super::index::confirm_gaps`].
    pub async fn header(&mut self) -> Result<Option<BatchHeader>, LogError> {
        if self.at.position >= self.view.len {
            return Ok(None);
        }
        self.fill(HEADER_BYTES).await?;
        let header = BatchHeader::parse(self.window.get(self.at.position, HEADER_BYTES));
        let header = header.map_err(|error| self.damaged(error))?;
        let latest = if self.view.gaps == 0 { self.at.offset } else { self.view.key.base + i64::from(i32::MAX) };
        if !(self.at.offset..=latest).contains(&header.base_offset) {
            return Err(self.damaged(format!("offset {} is due, not {}", self.at.offset, header.base_offset)));
        }
        if header.last_offset_delta < 0 {
            return Err(self.damaged("the batch ends before it begins"));
        }
        if header.size_bytes as u64 > self.view.largest_batch_bytes.min(self.view.len - self.at.position) {
            return Err(self.damaged("the batch's length is impossible"));
        }
        Ok(Some(header))
    }

    /// Brings the next batch into the window and checks its CRC.
    pub async fn verify(&mut self, header: &BatchHeader) -> Result<(), LogError> {
        self.fill(header.size_bytes).await?;
        batch::verify_crc(self.bytes(header)).map_err(|error| self.damaged(error))
    }

    /// The next batch, once [`SegmentReader::verify`] has passed it.
    pub fn bytes(&self, header: &BatchHeader) -> &[u8] {
        self.window.get(self.at.position, header.size_bytes)
    }

    pub fn advance(&mut self, header: &BatchHeader) {
        self.at = self.at.after(header);
    }

    /// Walks on to `position`, and checks that the gaps on the whole way there were the ones that give `gaps`.
    pub async fn confirm_gaps_at(&mut self, position: u64, gaps: u32) -> Result<(), LogError> {
        while self.at.position < position {
            let header = self.header().await?.ok_or_else(|| self.damaged("batches are missing"))?;
            self.advance(&header);
        }
        if (self.at.position, self.at.gaps) != (position, gaps) {
            return Err(self.damaged("a batch before here has the wrong offset"));
        }
        Ok(())
    }

    /// Moves to the first batch that `is_wanted`, which must exist, and checks it and those on the way.
    async fn find(&mut self, is_wanted: impl Fn(&Slot, &BatchHeader) -> bool) -> Result<Slot, LogError> {
        loop {
            let header = self.header().await?.ok_or_else(|| self.damaged("batches are missing"))?;
            self.verify(&header).await?;
            if is_wanted(&self.at, &header) {
                return Ok(self.at);
            }
            self.advance(&header);
        }
    }

    pub async fn batch_holding(&mut self, position: u64) -> Result<Slot, LogError> {
        self.find(|at, header| at.position + header.size_bytes as u64 > position).await
    }

    pub async fn batch_with(&mut self, offset: Offset) -> Result<Slot, LogError> {
        self.find(|_, header| header.last_offset() >= offset).await
    }

    pub fn damaged(&self, problem: impl ToString) -> LogError {
        LogError::damaged(&self.log.segment_path(self.view.key.base), self.at.position, problem)
    }

    async fn fill(&mut self, needed_bytes: usize) -> Result<(), LogError> {
        if self.window.covers(self.at.position, needed_bytes) {
            return Ok(());
        }
        self.window = Window::default();
        let start = block_start(self.at.position);
        let end = (self.at.position + needed_bytes.max(self.read_bytes) as u64).min(self.view.len).max(start);
        let len = (end.next_multiple_of(BLOCK) - start) as usize;
        let (buffer, charge) = self.log.shared().memory.cold.take(len);
        let file = match self.log.segment_file(self.view.key, Open::Existing).await {
            Err(error) if error.is_not_found() => return Err(self.damaged("the file is missing")),
            opened => opened?,
        };
        let mut bytes = charge.share(pacer::read(&self.log.dir, &file, start, len, buffer).await?);
        bytes.truncate((end - start) as usize);
        self.window = Window { start, bytes };
        if self.window.covers(self.at.position, needed_bytes) { Ok(()) } else { Err(self.damaged("it ends early")) }
    }
}

/// Checks a batch's leader epoch, which its CRC leaves out, against the log's history.
pub(crate) fn check_epoch(header: &BatchHeader, history: &Epochs) -> Result<(), String> {
    match history.at(header.last_offset()).unwrap_or(LeaderEpoch::UNKNOWN) {
        due if due == header.leader_epoch => Ok(()),
        due => Err(format!("leader epoch {due} is due, not {}", header.leader_epoch)),
    }
}

//! Goes through a log's batches, steps over damage, and plans the log that is left.
//!
//! Offsets that are given up go to batches of no records, such as compaction leaves. Clients step over those, and the
//! log keeps its end.

use std::collections::BTreeSet;
use std::ops::Range;

use bobbin_protocol::batch::{self, BatchHeader, Marker, ProducerRef};
use bobbin_protocol::{LeaderEpoch, Offset};

use super::search::{HEADER, Search};
use super::source::Source;
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::files::Files;
use crate::log::aborts::file::salvage;
use crate::log::{Contents, folder};
use crate::transactions::Aborted;

/// The part of a batch that holds its offset and epoch. The number of its format comes next.
pub(super) const STAMP_BYTES: u64 = 16;

/// One stretch of a repaired segment.
pub(super) enum Step {
    Copy(Range<u64>),
    /// The start of a batch whose offset or epoch, which its CRC leaves out, was wrong.
    Restamp {
        position: u64,
        offset: Offset,
        epoch: LeaderEpoch,
    },
    Filler(BatchHeader),
    /// A lost abort marker, made again from the index.
    Marker(Vec<u8>),
}

/// What the checkpoint and the journal say about a log's batches.
pub(super) struct Known<'a> {
    pub start: Offset,
    /// The checkpoint's, if it can be read.
    pub end: Option<Offset>,
    pub largest_batch_bytes: u64,
    pub checkpoint: Option<&'a Contents>,
    /// From the checkpoint's end to the last extent's.
    pub extent_epochs: Option<Epochs>,
}

/// What was found in one segment.
#[derive(Default)]
pub(super) struct Walked {
    pub steps: Vec<Step>,
    pub damage: Vec<(Range<u64>, String)>,
    pub lost: Vec<Range<Offset>>,
    /// It ends in damage, and nothing says at which offset.
    pub is_end_unknown: bool,
    /// Some batch is at a wrong offset, within a gap that compaction left.
    pub is_misplaced: bool,
    /// They had a transaction open where offsets were given up.
    pub doubtful_producers: BTreeSet<i64>,
    pub batch_count: u64,
}

/// Adds the batches of one segment to the active segment of `contents`.
pub(super) struct Walker<'a> {
    files: &'a Files,
    source: &'a Source,
    search: Search<'a>,
    known: &'a Known<'a>,
    contents: &'a mut Contents,
    /// The base offset of the next segment.
    next_base: Option<Offset>,
    now_ms: i64,
    position: u64,
    walked: Walked,
}

impl<'a> Walker<'a> {
    pub fn new(
        files: &'a Files,
        source: &'a Source,
        next_base: Option<Offset>,
        known: &'a Known<'a>,
        contents: &'a mut Contents,
    ) -> Walker<'a> {
        let search = Search::new(files, source, next_base, known.largest_batch_bytes);
        let now_ms = files.0.runtime.wall_clock_ms();
        Walker { files, source, search, known, contents, next_base, now_ms, position: 0, walked: Walked::default() }
    }

    pub async fn run(mut self) -> Result<Walked, LogError> {
        while self.position < self.source.searched_len() {
            match self.search.batch_at(self.position).await? {
                Ok(header) => self.take(header).await?,
                Err(_) if self.is_unfinished().await? => break,
                Err(problem) => self.skip(problem).await?,
            }
        }
        if let Some(end) = self.stated_end().filter(|&end| end > self.contents.end) {
            self.walked.damage.push((self.position..self.position, "batches are missing".to_owned()));
            self.give_up(end).await?;
        }
        Ok(self.walked)
    }

    /// The offset that the segment is known to reach.
    fn stated_end(&self) -> Option<Offset> {
        self.next_base.or(self.known.end)
    }

    /// Whether the journal ends within the batch here, which was then never acknowledged.
    async fn is_unfinished(&mut self) -> Result<bool, LogError> {
        let rest = self.position..self.source.len;
        if self.next_base.is_some() || rest.is_empty() || !self.source.is_journaled(rest.clone()) {
            return Ok(false);
        }
        let size_bytes = self.search.header_at(rest.start).await?.map_or(HEADER, |header| header.size_bytes as u64);
        Ok(size_bytes > rest.end - rest.start)
    }

    /// Takes a batch that passes its CRC, and checks what that leaves out.
    async fn take(&mut self, found: BatchHeader) -> Result<(), LogError> {
        let (mut header, due) = (found, self.contents.end);
        let end = self.position + found.size_bytes as u64;
        let next = self.search.header_at(end).await?.ok();
        let mut problem = None;
        let is_in_order = self.search.fits(&found, due)
            && (found.base_offset == due
                || (self.source.is_sparse && next.is_none_or(|next| self.leaves_room(&found, &next))));
        if !is_in_order {
            let wrong = format!("offset {due} is due, not {}", found.base_offset);
            header.base_offset = due;
            let is_last = end >= self.source.len;
            let is_dense = !self.source.is_sparse;
            let after = next.map(|next| next.base_offset).or(self.next_base.filter(|_| is_last && !is_dense));
            let is_confirmed = match after {
                Some(after) => after == header.last_offset() + 1,
                None => is_last && self.position < self.source.len && is_dense,
            };
            if !is_confirmed || !self.search.fits(&header, due) {
                return self.skip(wrong).await;
            }
            problem = Some(wrong);
        }
        let epoch = self.epoch_of(&header, end, next);
        if epoch != header.leader_epoch {
            problem = Some(format!("leader epoch {epoch} is due, not {}", header.leader_epoch));
            header.leader_epoch = epoch;
        }
        let mut start = self.position;
        if let Some(problem) = problem {
            self.walked.damage.push((start..start + STAMP_BYTES, problem));
            self.walked.steps.push(Step::Restamp { position: start, offset: header.base_offset, epoch });
            start += STAMP_BYTES;
        }
        match self.walked.steps.last_mut() {
            Some(Step::Copy(last)) if last.end == start => last.end = end,
            _ => self.walked.steps.push(Step::Copy(start..end)),
        }
        let marker = match header.is_control() {
            true => Marker::parse(&header, self.search.bytes(self.position..end).await?),
            false => None,
        };
        self.add(&header, marker);
        self.walked.batch_count += 1;
        self.position = end;
        Ok(())
    }

    fn add(&mut self, header: &BatchHeader, marker: Option<Marker>) {
        // The checkpoint's producers and epochs already reflect the batches that it covers.
        let is_covered = self.known.end.is_some_and(|end| header.base_offset < end);
        let plain = BatchHeader { attributes: 0, ..*header };
        let nobodys = BatchHeader { producer_id: -1, leader_epoch: LeaderEpoch::UNKNOWN, ..plain };
        self.contents.add(if is_covered { &nobodys } else { &plain }, &[], self.now_ms);
        self.contents.note_transactional(header, marker);
        // A marker is written only once its outcome is decided, so none need hold the log back.
        self.contents.transactions.forget_below(self.contents.end);
        self.contents.active_mut().aborts.iter_mut().for_each(|aborts| aborts.hold_at_most(0));
    }

    /// Where gaps are in order, an offset that is too high shows only in that the next batch does not come after it.
    fn leaves_room(&self, found: &BatchHeader, next: &BatchHeader) -> bool {
        let earliest_next = self.contents.end + i64::from(found.last_offset_delta) + 1;
        next.base_offset > found.last_offset() || next.base_offset < earliest_next
    }

    /// The leader epoch that the batch here should have.
    fn epoch_of(&self, header: &BatchHeader, end: u64, next: Option<BatchHeader>) -> LeaderEpoch {
        let history = match &self.known.extent_epochs {
            _ if header.last_offset() < self.known.start => None,
            _ if self.known.end.is_some_and(|end| header.last_offset() < end) => Some(&self.contents.epochs),
            Some(epochs) if self.position < self.source.synced_len && end <= self.source.len => Some(epochs),
            _ => None,
        };
        match history {
            Some(history) => history.at(header.last_offset()).unwrap_or(LeaderEpoch::UNKNOWN),
            None if self.source.is_suspect(self.position..self.position + STAMP_BYTES) => {
                // An epoch that is too high would stop all appends, and one that is too low does no harm.
                let earlier = self.contents.epochs.latest().unwrap_or(LeaderEpoch(0));
                let is_confirmed = next.is_some_and(|next| next.leader_epoch == header.leader_epoch);
                if is_confirmed { header.leader_epoch } else { earlier }
            }
            None => header.leader_epoch,
        }
    }

    /// Gives up the bytes from here to the next sound batch.
    async fn skip(&mut self, problem: String) -> Result<(), LogError> {
        let start = self.position;
        let claim = self.search.claim(start, self.contents.end).await?;
        let found = self.search.resume(start, self.contents.end, claim).await?;
        self.position = found.map_or(self.source.searched_len(), |(position, _)| position);
        // What follows the last batch that anything vouches for is padding, or was never acknowledged.
        if found.is_none() && start >= self.source.len && (self.known.end.is_some() || claim.is_none()) {
            return Ok(());
        }
        self.walked.damage.push((start..self.position, problem));
        let claimed = claim.filter(|&(position, _)| position == self.source.len).map(|(_, offset)| offset);
        let end = found.map(|(_, offset)| offset).or(self.next_base);
        let is_checkpointed = self.source.checkpointed_len == Some(self.source.len);
        match end.or(self.known.end.filter(|_| is_checkpointed)).or(claimed) {
            Some(end) => self.give_up(end).await?,
            None => {
                self.give_up(self.known.end.unwrap_or(self.contents.end)).await?;
                self.walked.is_end_unknown = true;
            }
        }
        Ok(())
    }

    /// Fills the offsets up to `end`. Abort markers that the index knows come back, or their records could show.
    async fn give_up(&mut self, end: Offset) -> Result<(), LogError> {
        /// Far more than any lost segments held. Each 2^31 of them take a batch to fill.
        const LOST_OFFSETS_MAX: i64 = 1 << 42;
        if end - self.contents.end > LOST_OFFSETS_MAX {
            let problem = format!("offset {end} cannot follow {}, so a file may be misplaced", self.contents.end);
            return Err(LogError::damaged(&self.source.path, self.position, problem));
        }
        let is_loss = self.contents.end < end;
        for aborted in self.lost_aborts(end).await {
            if let Some((epoch, _)) = self.contents.transactions.open(aborted.producer_id) {
                self.fill(aborted.marker);
                self.restore(ProducerRef { id: aborted.producer_id, epoch });
            }
        }
        self.fill(end);
        if is_loss {
            self.walked.doubtful_producers.extend(self.contents.transactions.open_producers());
        }
        Ok(())
    }

    async fn lost_aborts(&self, end: Offset) -> Vec<Aborted> {
        let (Some(checkpoint), base) = (self.known.checkpoint, self.source.base) else { return Vec::new() };
        let path = self.source.path.with_file_name(folder::file_name(base, folder::ABORTS));
        salvage(self.files, &path, (checkpoint.life, checkpoint.segment_of(base)), self.contents.end..end).await
    }

    fn restore(&mut self, producer: ProducerRef) {
        let (marker, offset) = (Marker { producer, coordinator_epoch: -1, is_commit: false }, self.contents.end);
        let mut bytes = marker.to_batch(self.contents.active().max_timestamp).to_vec();
        batch::stamp(&mut bytes, offset, self.contents.epochs.at(offset).unwrap_or(LeaderEpoch::UNKNOWN));
        self.add(&BatchHeader::parse(&bytes).expect("it is ours"), Some(marker));
        self.walked.steps.push(Step::Marker(bytes));
    }

    /// Gives the offsets up to `end` to batches of no records.
    fn fill(&mut self, end: Offset) {
        let lost = self.contents.end.max(self.known.start)..end;
        self.walked.lost.extend(Some(lost).filter(|lost| !lost.is_empty()));
        while self.contents.end < end {
            let last_offset_delta = i32::try_from(end.0 - self.contents.end.0 - 1).unwrap_or(i32::MAX);
            let filler = BatchHeader { base_offset: self.contents.end, last_offset_delta, ..BatchHeader::default() };
            let leader_epoch = self.contents.epochs.at(filler.last_offset()).unwrap_or(LeaderEpoch::UNKNOWN);
            self.contents.add(&filler, &[], self.now_ms);
            self.walked.steps.push(Step::Filler(BatchHeader { leader_epoch, ..filler }));
        }
    }
}

//! What a log holds, and the checkpoint that records it. No I/O.
//!
//! A *position* counts bytes from the start of the log's first segment ever. Each segment starts on the first block
//! boundary after the one before it, at its *origin*, so positions and file offsets agree on where blocks lie. A
//! segment that the cleaner wrote has left the cache and the journal behind, and takes up no positions.

use bobbin_protocol::batch::{BatchHeader, Marker};
use bobbin_protocol::{LeaderEpoch, Offset};
use bytes::BufMut;

use super::aborts::Aborts;
use super::index::{Index, Slot};
use crate::codec::{self, Fields, Magic};
use crate::epochs::Epochs;
use crate::files::{BLOCK, SegmentKey};
use crate::producers::Producers;
use crate::transactions::{Abort, Transactions};

const MAGIC: Magic = *b"BBCP";

/// Kafka's mark for a batch without a time.
pub(crate) const NO_TIMESTAMP: i64 = -1;

pub(crate) struct Segment {
    pub base: Offset,
    pub origin: u64,
    pub len: u64,
    pub max_timestamp: i64,
    /// The largest in the segments before it, so that a search by time can bisect them. Not part of a checkpoint.
    pub max_timestamp_before: i64,
    /// Of its first batch; or the time of that append, if the batch has none.
    pub first_timestamp: i64,
    /// The time of its last append, by which it expires if no record has a timestamp. After compaction, the
    /// [`Segment::latest_ms`] of what it replaced.
    pub appended_ms: i64,
    pub index: Index,
    /// With padding and reserved space. Not part of a checkpoint.
    pub file_len: u64,
    /// The [`Slot::gaps`] of its end.
    pub gaps: u32,
    /// Zero, or the random number of the cleaner's draft that became its file.
    pub edition: u64,
    /// The cleaner wrote it, and no truncation has made it the active one since.
    pub is_cleaned: bool,
    /// When the last of its tombstones and markers may go, of those that have a delete horizon.
    pub latest_horizon: Option<i64>,
    /// No transaction that is open at its base starts before this, which is the base at most.
    pub open_from: Offset,
    pub aborts: Option<Box<Aborts>>,
}

impl Segment {
    fn new(base: Offset, origin: u64, index: Index) -> Segment {
        Segment {
            base,
            origin,
            len: 0,
            max_timestamp: NO_TIMESTAMP,
            max_timestamp_before: NO_TIMESTAMP,
            first_timestamp: NO_TIMESTAMP,
            appended_ms: 0,
            index,
            file_len: 0,
            gaps: 0,
            edition: 0,
            is_cleaned: false,
            latest_horizon: None,
            open_from: base,
            aborts: None,
        }
    }

    /// An empty one for the cleaner to fill.
    pub fn cleaned(base: Offset, origin: u64, edition: u64, first_timestamp: i64, interval_bytes: u32) -> Segment {
        let index = Index::new(interval_bytes, edition as u32);
        Segment { edition, is_cleaned: true, first_timestamp, ..Segment::new(base, origin, index) }
    }

    /// Accounts for a batch at its end, which is `at`, and gives the new end.
    pub fn add(&mut self, at: Slot, batch: &BatchHeader) -> Slot {
        let end = at.after(batch);
        (self.len, self.max_timestamp, self.gaps) = (end.position, end.max_timestamp_before, end.gaps);
        self.index.cover(at, self.len);
        end
    }

    pub fn add_abort(&mut self, entry: Abort) -> &mut Aborts {
        let aborts = self.aborts.get_or_insert_with(|| Box::new(Aborts::new(self.index.salt)));
        aborts.push(entry);
        aborts
    }

    /// The time from which its age counts.
    pub fn latest_ms(&self) -> i64 {
        if self.max_timestamp >= 0 { self.max_timestamp } else { self.appended_ms }
    }

    /// The largest timestamp in the log up to its end.
    pub fn max_timestamp_so_far(&self) -> i64 {
        self.max_timestamp.max(self.max_timestamp_before)
    }

    pub fn end(&self) -> u64 {
        if self.is_cleaned { self.origin } else { self.origin + self.len }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64_le(self.base.0);
        out.put_u64_le(self.origin);
        out.put_u64_le(self.len);
        out.put_i64_le(self.max_timestamp);
        out.put_i64_le(self.first_timestamp);
        out.put_i64_le(self.appended_ms);
        out.put_u32_le(self.index.stride_bytes);
        out.put_u32_le(self.index.salt);
        out.put_u32_le(self.gaps);
        out.put_u64_le(self.edition);
        out.put_u32_le(self.is_cleaned.into());
        out.put_i64_le(self.latest_horizon.unwrap_or(i64::MIN));
        out.put_i64_le(self.open_from.0);
        codec::put_sized(out, |out| self.aborts.iter().for_each(|aborts| aborts.encode(out)));
    }

    fn decode(fields: &mut Fields) -> Option<Segment> {
        let (base, origin, len) = (Offset(fields.i64()?), fields.u64()?, fields.u64()?);
        let (max_timestamp, first_timestamp, appended_ms) = (fields.i64()?, fields.i64()?, fields.i64()?);
        let index = Index::new(fields.u32()?, fields.u32()?).saved_for(len);
        let (gaps, edition, is_cleaned) = (fields.u32()?, fields.u64()?, fields.u32()? != 0);
        let latest_horizon = Some(fields.i64()?).filter(|&horizon| horizon > i64::MIN);
        let open_from = Offset(fields.i64()?);
        let aborts = match fields.sized()? {
            [] => None,
            bytes => Some(Box::new(Aborts::decode(Fields(bytes), len)?)),
        };
        let sane = origin % BLOCK == 0 && origin.checked_add(len)? < 1 << 62;
        sane.then_some(Segment {
            base,
            origin,
            len,
            max_timestamp,
            max_timestamp_before: NO_TIMESTAMP,
            first_timestamp,
            appended_ms,
            index,
            file_len: len,
            gaps,
            edition,
            is_cleaned,
            latest_horizon,
            open_from,
            aborts,
        })
    }
}

pub(crate) struct Contents {
    /// Chosen at random when the log is made. The journal knows the log by it.
    pub life: u64,
    /// How often the log was truncated. Journal entries from before the last time do not count.
    pub cuts: u32,
    pub start: Offset,
    pub end: Offset,
    /// Compaction has left no key twice before this.
    pub cleaned: Offset,
    /// The highest high watermark that it was told of, or less.
    pub committed: Offset,
    /// Keeps a damaged length field from causing a huge read.
    pub largest_batch_bytes: u64,
    /// Oldest first, and never none. Only the last, the active one, may be empty.
    pub segments: Vec<Segment>,
    pub producers: Producers,
    pub transactions: Transactions,
    pub epochs: Epochs,
}

impl Contents {
    pub fn new(life: u64, index_interval_bytes: u32) -> Contents {
        Contents {
            life,
            cuts: 0,
            start: Offset(0),
            end: Offset(0),
            cleaned: Offset(0),
            committed: Offset(0),
            largest_batch_bytes: 0,
            segments: vec![Segment::new(Offset(0), 0, Index::new(index_interval_bytes, 0))],
            producers: Producers::default(),
            transactions: Transactions::default(),
            epochs: Epochs::default(),
        }
    }

    pub fn active(&self) -> &Segment {
        self.segments.last().expect("a log has a segment")
    }

    pub fn active_mut(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("a log has a segment")
    }

    pub fn end_position(&self) -> u64 {
        self.active().end()
    }

    /// The segment that holds `offset`, or else the nearest.
    pub fn segment_of(&self, offset: Offset) -> &Segment {
        &self.segments[self.segments.partition_point(|segment| segment.base <= offset).saturating_sub(1)]
    }

    /// The first segment with bytes at `position` or later.
    pub fn segment_after(&self, position: u64) -> Option<&Segment> {
        self.segments.get(self.segments.partition_point(|segment| segment.end() <= position))
    }

    pub fn segment_mut(&mut self, base: Offset) -> Option<&mut Segment> {
        let at = self.segments.binary_search_by_key(&base, |segment| segment.base).ok()?;
        Some(&mut self.segments[at])
    }

    pub fn key(&self, base: Offset) -> SegmentKey {
        SegmentKey { life: self.life, cuts: self.cuts, base, edition: self.segment_of(base).edition }
    }

    pub fn next_origin(&self) -> u64 {
        self.end_position().next_multiple_of(BLOCK)
    }

    pub fn roll(&mut self, index_interval_bytes: u32) {
        let segment = Segment::new(self.end, self.next_origin(), Index::new(index_interval_bytes, self.cuts));
        let (open_from, max_timestamp_before) =
            (self.transactions.stable_below(self.end), self.active().max_timestamp_so_far());
        self.segments.push(Segment { open_from, max_timestamp_before, ..segment });
    }

    /// Sets each [`Segment::max_timestamp_before`], after a change to segments other than the last.
    pub fn carry_timestamps(&mut self) {
        let mut largest = NO_TIMESTAMP;
        for segment in &mut self.segments {
            segment.max_timestamp_before = largest;
            largest = segment.max_timestamp_so_far();
        }
    }

    /// The history keeps the epoch of the offset before the start. Replicas compare logs by it even if they are empty.
    pub fn advance_start(&mut self, to: Offset) {
        self.start = self.start.max(to);
        self.epochs.truncate_start(self.start + -1);
    }

    pub fn last_epoch(&self) -> Option<LeaderEpoch> {
        self.epochs.at(self.end + -1)
    }

    /// Where the next batch goes.
    pub fn next_slot(&self) -> Slot {
        let active = self.active();
        Slot { offset: self.end, position: active.len, max_timestamp_before: active.max_timestamp, gaps: active.gaps }
    }

    /// Accounts for a stamped batch at the end of the active segment. `bytes` are looked at only for a marker.
    pub fn add(&mut self, batch: &BatchHeader, bytes: &[u8], now_ms: i64) {
        let (at, active) = (self.next_slot(), self.active_mut());
        if active.len == 0 {
            active.first_timestamp = if batch.max_timestamp < 0 { now_ms } else { batch.max_timestamp };
        }
        active.appended_ms = now_ms;
        self.end = active.add(at, batch).offset;
        self.largest_batch_bytes = self.largest_batch_bytes.max(batch.size_bytes as u64);
        self.epochs.assign(batch.leader_epoch, batch.base_offset);
        self.producers.record(batch, now_ms);
        if batch.is_transactional() {
            self.note_transactional(batch, Marker::parse(batch, bytes));
        }
    }

    /// The part of [`Contents::add`] that only a transaction's batches need.
    #[inline(never)]
    pub fn note_transactional(&mut self, batch: &BatchHeader, marker: Option<Marker>) {
        if let Some(marker) = &marker {
            self.producers.record_marker(marker);
        }
        if let Some(entry) = self.transactions.note(batch, marker) {
            self.active_mut().add_abort(entry);
        }
    }

    /// Whether history can have `epoch` from the present end without disowning a batch.
    #[inline]
    pub fn admits(&self, epoch: LeaderEpoch) -> bool {
        match self.epochs.latest() {
            None => epoch >= LeaderEpoch::UNKNOWN,
            Some(latest) => latest <= epoch || (epoch.0 >= 0 && self.last_epoch() <= Some(epoch)),
        }
    }

    /// All of a checkpoint but the bytes of the last block, which may have to come from the disk.
    pub fn snapshot(&self) -> Snapshot {
        let mut out = Vec::new();
        out.put_u64_le(self.life);
        out.put_u32_le(self.cuts);
        out.put_i64_le(self.start.0);
        out.put_i64_le(self.end.0);
        out.put_i64_le(self.cleaned.0);
        out.put_i64_le(self.committed.0);
        out.put_u64_le(self.largest_batch_bytes);
        codec::put_sized(&mut out, |out| self.segments.iter().for_each(|segment| segment.encode(out)));
        codec::put_sized(&mut out, |out| self.producers.encode(out));
        codec::put_sized(&mut out, |out| self.transactions.encode(out));
        codec::put_sized(&mut out, |out| self.epochs.encode(out));
        Snapshot(out)
    }

    /// Reads a checkpoint: the contents, and the bytes of the active segment's last block if that is not full.
    pub fn decode(file: &[u8]) -> Result<(Contents, &[u8]), &'static str> {
        codec::unseal(MAGIC, file, |fields| {
            let mut contents = Contents {
                life: fields.u64()?,
                cuts: fields.u32()?,
                start: Offset(fields.i64()?),
                end: Offset(fields.i64()?),
                cleaned: Offset(fields.i64()?),
                committed: Offset(fields.i64()?),
                largest_batch_bytes: fields.u64()?,
                segments: decode_segments(Fields(fields.sized()?))?,
                producers: Producers::decode(fields.sized()?)?,
                transactions: Transactions::decode(fields.sized()?)?,
                epochs: Epochs::decode(fields.sized()?)?,
            };
            contents.carry_timestamps();
            let last_block = fields.sized()?;
            let fits = last_block.len() as u64 == contents.end_position() % BLOCK;
            (fits && super::soundness::is_sound(&contents)).then_some((contents, last_block))
        })
    }
}

fn decode_segments(mut fields: Fields) -> Option<Vec<Segment>> {
    let mut segments = vec![Segment::decode(&mut fields)?];
    while !fields.0.is_empty() {
        segments.push(Segment::decode(&mut fields)?);
    }
    segments.is_sorted_by(|a, b| a.base < b.base && a.end() <= b.origin).then_some(segments)
}

pub(crate) struct Snapshot(Vec<u8>);

impl Snapshot {
    pub fn into_checkpoint(self, last_block: &[u8]) -> Vec<u8> {
        codec::seal(MAGIC, |out| {
            out.extend_from_slice(&self.0);
            codec::put_sized(out, |out| out.extend_from_slice(last_block));
        })
    }
}

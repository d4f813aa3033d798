//! The index of aborted transactions: an entry for each abort marker, kept with the segment that holds the marker.
//!
//! An entry is in memory until a checkpoint covers its marker, and then in the segment's [`file`]. What stays in memory,
//! and in the checkpoint, is a [`Summary`] by which most searches pass a segment by.

pub(crate) mod file;

use bobbin_protocol::Offset;
use bytes::BufMut;

use self::file::AbortFile;
use super::contents::{Contents, Segment};
use super::replica::Replica;
use crate::codec::Fields;
use crate::error::LogError;
use crate::transactions::{Abort, Aborted};

/// Of a segment that has at least one abort marker, or had before a truncation.
pub(crate) struct Aborts {
    saved: Summary,
    fresh: Vec<Abort>,
}

/// The entries that count as being in the file. Those that it lacks are made again from the segment.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    /// Changes when entries are taken back, which voids the file.
    salt: u32,
    count: u64,
    /// Their transactions with records lie within these offsets.
    first: Offset,
    last: Offset,
}

impl Summary {
    fn with(mut self, entries: &[Abort]) -> Summary {
        self.count += entries.len() as u64;
        for Abort { transaction, .. } in entries.iter().filter(|entry| entry.has_records()) {
            (self.first, self.last) = (self.first.min(transaction.first), transaction.marker);
        }
        self
    }

    fn may_overlap(&self, from: Offset, below: Offset) -> bool {
        self.count > 0 && self.last >= from && self.first < below
    }
}

impl Aborts {
    pub fn new(salt: u32) -> Aborts {
        Aborts { saved: Summary { salt, count: 0, first: Offset(i64::MAX), last: Offset(-1) }, fresh: Vec::new() }
    }

    pub fn push(&mut self, entry: Abort) {
        self.fresh.push(entry);
    }

    /// Keeps at most `count` entries in memory. Any others are left for the first search to make again, so their
    /// markers must be in the segment's file, and there to stay, by the time that the segment is in service.
    pub fn hold_at_most(&mut self, count: usize) {
        if self.fresh.len() > count {
            self.count_as_saved(self.fresh.len());
        }
    }

    fn count_as_saved(&mut self, count: usize) {
        self.saved = self.saved.with(&self.fresh[..count]);
        self.fresh = self.fresh.split_off(count);
    }

    /// Drops the entries of markers from `end` on. `saved_count` is from [`count_before`].
    pub fn cut(&mut self, end: Offset, saved_count: u64, salt: u32) {
        self.fresh.retain(|entry| entry.transaction.marker < end);
        if saved_count < self.saved.count {
            self.saved = Summary { salt, count: saved_count, last: self.saved.last.min(end + -1), ..self.saved };
        }
    }

    fn fresh_within(&self, from: Offset, below: Offset) -> impl Iterator<Item = Aborted> {
        let later = &self.fresh[self.fresh.partition_point(|entry| entry.transaction.marker < from)..];
        let near = &later[..later.len().min(later.partition_point(|entry| entry.stable < below) + 1)];
        near.iter().filter(move |entry| entry.overlaps(from, below)).map(|entry| entry.transaction)
    }

    /// As it will be once a checkpoint has saved all entries.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Summary { salt, count, first, last } = self.saved.with(&self.fresh);
        out.put_u32_le(salt);
        out.put_u64_le(count);
        out.put_i64_le(first.0);
        out.put_i64_le(last.0);
    }

    /// `segment_len` bounds the count.
    pub fn decode(mut fields: Fields, segment_len: u64) -> Option<Aborts> {
        let (salt, count) = (fields.u32()?, fields.u64()?);
        let saved = Summary { salt, count, first: Offset(fields.i64()?), last: Offset(fields.i64()?) };
        (fields.0.is_empty() && count <= segment_len).then_some(Aborts { saved, fresh: Vec::new() })
    }
}

/// The segments that may hold the marker of a transaction that overlaps these offsets.
fn near(contents: &Contents, from: Offset, below: Offset) -> impl Iterator<Item = (&Segment, &Aborts)> {
    let first = contents.segments.partition_point(|segment| segment.base <= from).saturating_sub(1);
    let segments = contents.segments[first..].iter().take_while(move |segment| segment.open_from < below);
    segments.filter_map(|segment| Some((segment, segment.aborts.as_deref()?)))
}

pub(super) fn may_overlap(contents: &Contents, from: Offset, below: Offset) -> bool {
    near(contents, from, below)
        .any(|(_, aborts)| aborts.saved.may_overlap(from, below) || aborts.fresh_within(from, below).next().is_some())
}

/// By rising marker. The outcome means nothing if the log loses offsets meanwhile.
pub(crate) async fn within(log: &Replica, from: Offset, below: Offset) -> Result<Vec<Aborted>, LogError> {
    // A checkpoint may move entries to the files, so both sides are taken at one moment.
    let parts: Vec<_> = {
        let state = log.state.borrow();
        let part = |(segment, aborts): (&Segment, &Aborts)| {
            let file = aborts.saved.may_overlap(from, below).then(|| AbortFile::new(&state, segment, aborts.saved));
            (file, aborts.fresh_within(from, below).collect::<Vec<_>>())
        };
        near(&state.contents, from, below).map(part).collect()
    };
    let mut found = Vec::new();
    for (file, fresh) in parts {
        if let Some(file) = file {
            file.gather(log, from, below, &mut found).await?;
        }
        found.extend(fresh);
    }
    Ok(found)
}

/// How many saved entries of the segment at `base` have their markers before `end`.
pub(super) async fn count_before(log: &Replica, base: Offset, end: Offset) -> Result<u64, LogError> {
    let file = {
        let state = log.state.borrow();
        let segment = state.contents.segment_of(base);
        let Some(aborts) = &segment.aborts else { return Ok(0) };
        AbortFile::new(&state, segment, aborts.saved)
    };
    file.count_before(log, end).await
}

/// Moves to their files the entries of markers before `end`, which a checkpoint must cover. The caller is the writer.
pub(super) async fn save(log: &Replica, end: Offset) {
    let due: Vec<_> = {
        let state = log.state.borrow();
        let part = |segment: &Segment| {
            let Aborts { saved, fresh } = segment.aborts.as_deref()?;
            let count = fresh.partition_point(|entry| entry.transaction.marker < end);
            (count > 0).then(|| (segment.base, AbortFile::new(&state, segment, *saved), fresh[..count].to_vec()))
        };
        state.contents.segments.iter().filter_map(part).collect()
    };
    for (base, file, entries) in due {
        file.append(log, &entries).await;
        if let Some(aborts) = log.state.borrow_mut().contents.segment_mut(base).and_then(|it| it.aborts.as_mut()) {
            aborts.count_as_saved(entries.len());
        }
    }
}

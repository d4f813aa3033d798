//! A segment's sparse index by offset and by time.
//!
//! Slot *k* describes the batch that holds byte *k* × stride. Slot 0 goes without saying. The rest are in memory until
//! a checkpoint covers their batches, and then in the segment's index [file](mod@file).

pub(crate) mod file;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchHeader, crc32c};

use super::contents::{NO_TIMESTAMP, Segment};
use super::reader::{SegmentReader, SegmentView};
use super::replica::Replica;
use crate::error::LogError;

/// A direct read of this much takes hardly longer than one of a block.
const STRIDE_MIN_BYTES: u32 = 32 << 10;
/// Every read from disk takes in, and checks, up to a stride before what it wants.
const STRIDE_MAX_BYTES: u32 = 1 << 20;

/// A place where a scan can start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    /// Where the batch before it ends. After compaction, this one may start later.
    pub offset: Offset,
    /// In the segment's file.
    pub position: u64,
    pub max_timestamp_before: i64,
    /// A checksum of the gaps in the segment's offsets so far, and zero only if there are none. With it, every base
    /// offset can be checked, though no batch's CRC covers that.
    pub gaps: u32,
}

impl Slot {
    pub fn first(base: Offset) -> Slot {
        Slot { offset: base, position: 0, max_timestamp_before: NO_TIMESTAMP, gaps: 0 }
    }

    /// The place that follows `batch`, which is at this one.
    pub fn after(self, batch: &BatchHeader) -> Slot {
        let gaps = match batch.base_offset - self.offset {
            0 => self.gaps,
            gap => crc32c([self.gaps.into(), self.offset.0, gap].map(i64::to_le_bytes).as_flattened()).max(1),
        };
        // An emptied batch still states the time of a record that is gone.
        let timestamp = if batch.record_count > 0 { batch.max_timestamp } else { NO_TIMESTAMP };
        Slot {
            offset: batch.last_offset() + 1,
            position: self.position + batch.size_bytes as u64,
            max_timestamp_before: self.max_timestamp_before.max(timestamp),
            gaps,
        }
    }
}

pub(crate) struct Index {
    pub stride_bytes: u32,
    /// Changes when the segment is truncated, which voids the slots in its file.
    pub salt: u32,
    /// How many slots have left memory for the file.
    saved: usize,
    fresh: Vec<Slot>,
}

impl Index {
    pub fn new(interval_bytes: u32, salt: u32) -> Index {
        Index {
            stride_bytes: interval_bytes.clamp(STRIDE_MIN_BYTES, STRIDE_MAX_BYTES),
            salt,
            saved: 0,
            fresh: Vec::new(),
        }
    }

    pub fn saved_for(self, segment_len: u64) -> Index {
        Index { saved: self.count_for(segment_len), ..self }
    }

    /// The index of this segment cut to `len`. `slots` are all that it had.
    pub fn cut(&self, mut slots: Vec<Slot>, len: u64, salt: u32) -> Index {
        slots.truncate(self.count_for(len));
        Index { stride_bytes: self.stride_bytes, salt, saved: 0, fresh: slots }
    }

    /// Notes the batch that has just brought the segment to `len`.
    pub fn cover(&mut self, batch: Slot, len: u64) {
        while (self.saved + self.fresh.len() + 1) as u64 * u64::from(self.stride_bytes) < len {
            self.fresh.push(batch);
        }
    }

    /// The size of the file that indexes a segment of this length.
    pub fn file_bytes_for(&self, len: u64) -> u64 {
        match self.count_for(len) {
            0 => 0,
            count => file::position_of(count),
        }
    }

    fn count_for(&self, len: u64) -> usize {
        (len.saturating_sub(1) / u64::from(self.stride_bytes)) as usize
    }
}

/// The last slot of a segment for which `is_before` holds. It must hold for a prefix of them.
pub(crate) async fn seek(
    log: &Replica,
    view: &SegmentView,
    is_before: impl Fn(&Slot) -> bool,
) -> Result<Slot, LogError> {
    let last = |slots: &[Slot]| slots[..slots.partition_point(&is_before)].last().copied();
    let (fresh, saved) = with_index(log, view, |index| (last(&index.fresh), index.saved)).unwrap_or_default();
    let found = match fresh {
        None => file::search(log, view, saved, &is_before).await?.before,
        found => found,
    };
    Ok(found.unwrap_or(Slot::first(view.key.base)))
}

/// Checks the base offsets of the batches that `reader` has passed. Where a segment has gaps, that takes the headers up
/// to the next slot.
pub(crate) async fn confirm_gaps(log: &Replica, reader: &SegmentReader<'_>) -> Result<(), LogError> {
    let (view, position) = (&reader.view, reader.at.position);
    if view.gaps == 0 {
        return Ok(());
    }
    let is_before = |slot: &Slot| slot.position < position;
    let first = |slots: &[Slot]| slots.get(slots.partition_point(is_before)).copied();
    let (fresh, saved) = with_index(log, view, |index| (first(&index.fresh), index.saved)).unwrap_or_default();
    let stored = if position < view.len { file::search(log, view, saved, is_before).await?.after } else { None };
    let next = stored.or(fresh).filter(|slot| slot.position < view.len);
    let (position, gaps) = next.map_or((view.len, view.gaps), |slot| (slot.position, slot.gaps));
    let mut ahead = reader.clone();
    ahead.read_bytes = view.stride_bytes as usize;
    ahead.confirm_gaps_at(position, gaps).await
}

pub(super) async fn all(log: &Replica, view: &SegmentView) -> Result<Vec<Slot>, LogError> {
    let (fresh, saved) = with_index(log, view, |index| (index.fresh.clone(), index.saved)).unwrap_or_default();
    Ok([file::load(log, view, saved).await?, fresh].concat())
}

fn with_index<T>(log: &Replica, view: &SegmentView, look: impl FnOnce(&mut Index) -> T) -> Option<T> {
    let contents = &mut log.state.borrow_mut().contents;
    let current = contents.key(view.key.base) == view.key;
    contents.segment_mut(view.key.base).filter(|_| current).map(|segment| look(&mut segment.index))
}

/// Moves to their files the slots of batches that end by `position`, which a checkpoint must cover.
pub(super) async fn save(log: &Replica, position: u64) {
    let views: Vec<_> = {
        let state = log.state.borrow();
        let unsaved = state.contents.segments.iter().filter(|segment| !segment.index.fresh.is_empty());
        let covered_len = |segment: &Segment| match segment.is_cleaned {
            true => segment.len,
            false => position.min(segment.end()).saturating_sub(segment.origin),
        };
        unsaved.map(|segment| (state.view(segment), covered_len(segment))).collect()
    };
    for (view, len) in views {
        let due =
            |index: &mut Index| (index.saved, index.fresh[..index.count_for(len).saturating_sub(index.saved)].to_vec());
        let Some((saved, slots)) = with_index(log, &view, due).filter(|(_, slots)| !slots.is_empty()) else { continue };
        file::write(log, &view, saved, &slots).await;
        with_index(log, &view, |index| {
            index.fresh = index.fresh.split_off(slots.len());
            index.saved += slots.len();
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_setting_makes_a_read_take_in_a_whole_segment() {
        assert_eq!([0, u32::MAX].map(|interval| Index::new(interval, 0).stride_bytes), [32 << 10, 1 << 20]);
    }
}

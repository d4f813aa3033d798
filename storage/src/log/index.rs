//! A segment's sparse index by offset and by time.
//!
//! Slot *k* describes the batch that holds byte *k* × stride. Slot 0 goes without saying; the rest are in
//! `<base offset>.seek`:
//!
//! ```text
//! magic [4] | version u32
//! for each slot: offset i64 | position u64 | max timestamp before it i64 | gaps u32 | CRC-32C u32
//! ```
//!
//! Slots are written only for checkpointed batches, and never synced. The checksum also covers which log, segment and
//! slot this is, so a slot is either true or recognisably bad, and bad ones are made again from the segment.

use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchHeader, crc32c};
use bytes::{BufMut, Bytes};

use super::contents::{NO_TIMESTAMP, Segment};
use super::reader::{SegmentReader, SegmentView};
use super::replica::Replica;
use crate::codec::{Fields, Magic, VERSION};
use crate::env::{Caching, Open, Written};
use crate::error::LogError;

const MAGIC: Magic = *b"BBIX";
const HEADER_BYTES: usize = 8;
const SLOT_BYTES: usize = 32;

/// A direct read of this much takes hardly longer than one of a block.
const STRIDE_MIN_BYTES: u32 = 32 << 10;
/// Every read from disk takes in, and checks, up to a stride before what it wants.
const STRIDE_MAX_BYTES: u32 = 1 << 20;

const REBUILD_READ_BYTES: usize = 1 << 20;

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

/// Slots from number 1 on.
pub(crate) type Slots = Rc<Vec<Slot>>;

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
            count => (HEADER_BYTES + count * SLOT_BYTES) as u64,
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
        None if saved > 0 => last(&load(log, view, saved).await?),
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
    let first = |slots: &[Slot]| slots.get(slots.partition_point(|slot| slot.position < position)).copied();
    let (fresh, saved) = with_index(log, view, |index| (first(&index.fresh), index.saved)).unwrap_or_default();
    let stored = if saved > 0 && position < view.len { first(&load(log, view, saved).await?) } else { None };
    let next = stored.or(fresh).filter(|slot| slot.position < view.len);
    let (position, gaps) = next.map_or((view.len, view.gaps), |slot| (slot.position, slot.gaps));
    let mut ahead = reader.clone();
    ahead.read_bytes = view.stride_bytes as usize;
    ahead.confirm_gaps_at(position, gaps).await
}

pub(super) async fn all(log: &Replica, view: &SegmentView) -> Result<Vec<Slot>, LogError> {
    let (fresh, saved) = with_index(log, view, |index| (index.fresh.clone(), index.saved)).unwrap_or_default();
    Ok([&load(log, view, saved).await?[..saved], &fresh].concat())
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
        write(log, &view, saved, &slots).await;
        with_index(log, &view, |index| {
            index.fresh = index.fresh.split_off(slots.len());
            index.saved += slots.len();
        });
    }
}

/// A failure costs only a scan later.
async fn write(log: &Replica, view: &SegmentView, first: usize, slots: &[Slot]) {
    let mut out = Vec::new();
    if first == 0 {
        out.put_slice(&MAGIC);
        out.put_u32_le(VERSION);
    }
    let position = (HEADER_BYTES + first * SLOT_BYTES - out.len()) as u64;
    (first..).zip(slots).for_each(|(number, slot)| out.put_slice(&encode(view, number, slot)));
    let written = async {
        let file =
            log.shared().plain_files.open(&log.index_path(view.key.base), Open::OrCreate, Caching::Buffered).await?;
        file.write(position, vec![Bytes::from(out)], Written::ToKernel).await
    };
    if let Err(error) = written.await {
        tracing::warn!("an index will be rebuilt when it is needed: {error}");
    }
}

/// At least the first `count` slots.
async fn load(log: &Replica, view: &SegmentView, count: usize) -> Result<Slots, LogError> {
    let loaded = &log.shared().memory.indexes;
    if let Some(slots) = loaded.get(&view.key).filter(|slots| slots.len() >= count) {
        return Ok(slots);
    }
    let path = log.index_path(view.key.base);
    let file = if count > 0 { log.shared().files.read_whole(&path).await.ok() } else { None };
    let (stored, _) = file.as_deref().and_then(|file| file.get(HEADER_BYTES..)).unwrap_or_default().as_chunks();
    let mut slots: Vec<Slot> = Vec::with_capacity(count);
    let mut reader = None;
    for number in 0..count {
        let slot = match stored.get(number).and_then(|bytes| decode(view, number, bytes)) {
            Some(slot) => slot,
            None => {
                let previous = slots.last().copied().unwrap_or(Slot::first(view.key.base));
                let reader = reader.get_or_insert_with(|| SegmentReader::new(log, *view, previous, REBUILD_READ_BYTES));
                reader.at = previous;
                reader.batch_holding((number as u64 + 1) * u64::from(view.stride_bytes)).await?
            }
        };
        slots.push(slot);
    }
    if let Some(mut reader) = reader {
        if view.gaps != 0 {
            reader.confirm_gaps_at(view.len, view.gaps).await?;
        }
        tracing::warn!("rebuilt the index {path:?} from its segment");
        write(log, view, 0, &slots).await;
    }
    let slots = Rc::new(slots);
    loaded.insert(view.key, slots.clone(), count * size_of::<Slot>());
    Ok(slots)
}

fn encode(view: &SegmentView, number: usize, slot: &Slot) -> [u8; SLOT_BYTES] {
    let mut checked = [0; 60];
    let mut out = &mut checked[..];
    out.put_i64_le(slot.offset.0);
    out.put_u64_le(slot.position);
    out.put_i64_le(slot.max_timestamp_before);
    out.put_u32_le(slot.gaps);
    out.put_u64_le(view.key.life);
    out.put_u64_le(view.origin);
    out.put_u32_le(view.salt);
    out.put_u32_le(view.stride_bytes);
    out.put_u64_le(number as u64);
    let mut stored = [0; SLOT_BYTES];
    let (fields, crc) = stored.split_at_mut(SLOT_BYTES - 4);
    fields.copy_from_slice(&checked[..fields.len()]);
    crc.copy_from_slice(&crc32c(&checked).to_le_bytes());
    stored
}

fn decode(view: &SegmentView, number: usize, stored: &[u8; SLOT_BYTES]) -> Option<Slot> {
    let mut fields = Fields(stored);
    let slot = Slot {
        offset: Offset(fields.i64()?),
        position: fields.u64()?,
        max_timestamp_before: fields.i64()?,
        gaps: fields.u32()?,
    };
    (encode(view, number, &slot) == *stored).then_some(slot)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_setting_makes_a_read_take_in_a_whole_segment() {
        assert_eq!([0, u32::MAX].map(|interval| Index::new(interval, 0).stride_bytes), [32 << 10, 1 << 20]);
    }
}

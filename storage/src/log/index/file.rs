//! `<base offset>.seek`, which holds a segment's slots from number 1 on:
//!
//! ```text
//! magic [4] | version u32
//! for each slot: offset i64 | position u64 | max timestamp before it i64 | gaps u32 | CRC-32C u32
//! ```
//!
//! Slots are written only for checkpointed batches, and never synced. The checksum also covers which log, segment and
//! slot this is, so a slot is either true or recognisably bad, and bad ones are made again from the segment.

use std::ops::Range;
use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::crc32c;
use bytes::{BufMut, Bytes};

use super::Slot;
use crate::codec::{Fields, Magic, VERSION};
use crate::env::{AlignedBuf, Caching, Open, Written};
use crate::error::LogError;
use crate::files::Handle;
use crate::log::{Replica, SegmentReader, SegmentView};

const MAGIC: Magic = *b"BBIX";
const HEADER_BYTES: usize = 8;
const SLOT_BYTES: usize = 32;

/// The unit of reading and caching. A search in a segment of 1 GiB looks at eight or nine of its 256 pages.
const PAGE_SLOTS: usize = 128;
/// About what the cache spends to keep a page, which for a small segment is more than its slots.
const PAGE_OVERHEAD_BYTES: usize = 128;

const REBUILD_READ_BYTES: usize = 1 << 20;

pub(crate) type Page = Rc<[Slot]>;

/// The slots on either side of a place.
#[derive(Default)]
pub(super) struct Around {
    pub before: Option<Slot>,
    pub after: Option<Slot>,
}

impl Around {
    /// Closes in on the place, and says how many of `slots` lie before it.
    fn narrow(&mut self, slots: &[Slot], is_before: impl Fn(&Slot) -> bool) -> usize {
        let at = slots.partition_point(is_before);
        self.before = slots[..at].last().copied().or(self.before);
        self.after = slots.get(at).copied().or(self.after);
        at
    }
}

/// Where a slot is in the file, or would be.
pub(super) fn position_of(number: usize) -> u64 {
    (HEADER_BYTES + number * SLOT_BYTES) as u64
}

/// Bisects the `count` saved slots for the place where `is_before` stops holding.
pub(super) async fn search(
    log: &Replica,
    view: &SegmentView,
    count: usize,
    is_before: impl Fn(&Slot) -> bool,
) -> Result<Around, LogError> {
    let (mut pages, mut around) = (Pages { log, view, count, file: None }, Around::default());
    let mut left = 0..count.div_ceil(PAGE_SLOTS);
    while !left.is_empty() {
        let middle = left.start.midpoint(left.end);
        let Some(page) = pages.get(middle).await else {
            around.narrow(&pages.mend().await?, &is_before);
            break;
        };
        left = match around.narrow(&page, &is_before) {
            0 => left.start..middle,
            at if at == page.len() => middle + 1..left.end,
            _ => break,
        };
    }
    Ok(around)
}

/// One search's way to a segment's saved slots.
struct Pages<'a> {
    log: &'a Replica,
    view: &'a SegmentView,
    count: usize,
    /// Opened for the first page that is not cached.
    file: Option<Handle>,
}

impl Pages<'_> {
    /// `None` if a slot of it is bad or missing.
    async fn get(&mut self, number: usize) -> Option<Page> {
        let slots = number * PAGE_SLOTS..self.count.min((number + 1) * PAGE_SLOTS);
        let cached = self.log.shared().memory.indexes.get(&(self.view.key, number));
        // The active segment's last page grows with each checkpoint.
        if let Some(page) = cached.filter(|page| page.len() >= slots.len()) {
            return Some(page);
        }
        let page = self.read(slots).await?;
        self.keep(number, page.clone());
        Some(page)
    }

    async fn read(&mut self, slots: Range<usize>) -> Option<Page> {
        if self.file.is_none() {
            let path = self.log.index_path(self.view.key.base);
            self.file = self.log.shared().files.open(&path, Open::Existing, Caching::Buffered).await.ok();
        }
        let len = slots.len() * SLOT_BYTES;
        let bytes =
            self.file.as_ref()?.read(position_of(slots.start), len, AlignedBuf::with_capacity(len)).await.ok()?;
        let (stored, _) = bytes.get(..len)?.as_chunks();
        slots.zip(stored).map(|(number, bytes)| decode(self.view, number, bytes)).collect()
    }

    /// All slots. They are cached too, since a full disk may keep them out of the file.
    async fn mend(&self) -> Result<Vec<Slot>, LogError> {
        let slots = load(self.log, self.view, self.count).await?;
        slots.chunks(PAGE_SLOTS).enumerate().for_each(|(number, page)| self.keep(number, page.into()));
        Ok(slots)
    }

    fn keep(&self, number: usize, page: Page) {
        let size_bytes = size_of_val(&*page) + PAGE_OVERHEAD_BYTES;
        self.log.shared().memory.indexes.insert((self.view.key, number), page, size_bytes);
    }
}

/// The first `count` slots. Bad ones are made again, and written back.
pub(super) async fn load(log: &Replica, view: &SegmentView, count: usize) -> Result<Vec<Slot>, LogError> {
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
    Ok(slots)
}

/// A failure costs only a scan later.
pub(super) async fn write(log: &Replica, view: &SegmentView, first: usize, slots: &[Slot]) {
    let mut out = Vec::new();
    if first == 0 {
        out.put_slice(&MAGIC);
        out.put_u32_le(VERSION);
    }
    let position = position_of(first) - out.len() as u64;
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
    let is_possible = slot.position <= (number as u64 + 1) * u64::from(view.stride_bytes);
    (is_possible && encode(view, number, &slot) == *stored).then_some(slot)
}

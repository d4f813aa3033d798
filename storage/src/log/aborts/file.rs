//! `<base offset>.aborts`: the entries of one segment's abort markers, in their order.
//!
//! ```text
//! magic [4] | version u32
//! for each: producer id i64 | first offset i64 | marker offset i64 | stable offset i64 | CRC-32C u32
//! ```
//!
//! Like the seek index, it is written only for checkpointed batches and never synced, and each checksum also covers
//! which log, segment and entry this is. The checkpoint says how many there are, so a missing one is noticed too. A
//! marker that ended no records has an entry all the same: then the count depends on no other segment, and entries that
//! are made again after retention or compaction fit in among the old.

use std::path::Path;
use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::crc32c;
use bytes::BufMut;

use super::Summary;
use crate::codec::{Fields, Magic, VERSION};
use crate::env::{AlignedBuf, Caching, Open, Written};
use crate::error::LogError;
use crate::files::{Files, SegmentKey};
use crate::log::reread::Reread;
use crate::log::{Replica, Segment, State};
use crate::transactions::{Abort, Aborted, Transactions};

const MAGIC: Magic = *b"BBAB";
const HEADER_BYTES: u64 = 8;
const ENTRY_BYTES: usize = 36;

/// A file is read and cached in pages of so many entries, however long it is.
const PAGE_ENTRIES: u64 = 128;

pub(crate) type Page = Rc<[Abort]>;

/// One segment's file, as of one moment.
pub(crate) struct AbortFile {
    key: SegmentKey,
    origin: u64,
    open_from: Offset,
    saved: Summary,
}

impl AbortFile {
    pub(super) fn new(state: &State, segment: &Segment, saved: Summary) -> AbortFile {
        AbortFile { key: state.contents.key(segment.base), origin: segment.origin, open_from: segment.open_from, saved }
    }

    /// Adds to `found` the transactions that overlap these offsets.
    pub(super) async fn gather(
        &self,
        log: &Replica,
        from: Offset,
        below: Offset,
        found: &mut Vec<Aborted>,
    ) -> Result<(), LogError> {
        for number in self.count_before(log, from).await? / PAGE_ENTRIES..self.page_count() {
            let page = self.page(log, number).await?;
            let entries = &page[..self.page_len(number)];
            found.extend(entries.iter().filter(|entry| entry.overlaps(from, below)).map(|entry| entry.transaction));
            if entries.last().is_some_and(|last| last.stable >= below) {
                break;
            }
        }
        Ok(())
    }

    /// How many entries have their markers before `offset`.
    pub(super) async fn count_before(&self, log: &Replica, offset: Offset) -> Result<u64, LogError> {
        let (mut low, mut high) = (0, if offset > self.key.base { self.saved.count } else { 0 });
        while low < high {
            let middle = low.midpoint(high);
            let entry = self.page(log, middle / PAGE_ENTRIES).await?[(middle % PAGE_ENTRIES) as usize];
            (low, high) = if entry.transaction.marker < offset { (middle + 1, high) } else { (low, middle) };
        }
        Ok(low)
    }

    pub(super) async fn append(&self, log: &Replica, entries: &[Abort]) {
        if self.saved.count == 0 {
            // A segment that this one has replaced may have left a longer file. If that stays, it only wastes space.
            _ = log.shared().plain_files.remove(&log.aborts_path(self.key.base)).await;
        }
        self.write(log, self.saved.count, entries).await;
    }

    fn page_count(&self) -> u64 {
        self.saved.count.div_ceil(PAGE_ENTRIES)
    }

    fn page_len(&self, number: u64) -> usize {
        (self.saved.count - number * PAGE_ENTRIES).min(PAGE_ENTRIES) as usize
    }

    /// It may hold entries that were saved after this moment.
    async fn page(&self, log: &Replica, number: u64) -> Result<Page, LogError> {
        let (shared, len) = (log.shared(), self.page_len(number));
        if let Some(page) = shared.memory.abort_pages.get(&(self.key, number)).filter(|page| page.len() >= len) {
            return Ok(page);
        }
        let stored = self.read(&shared.files, &log.aborts_path(self.key.base), number).await;
        let page: Page = match stored.into_iter().collect::<Option<Page>>().filter(|page| page.len() == len) {
            Some(page) => page,
            None => self.rebuild(log, number).await?.into(),
        };
        // The cache's own upkeep of a page is about that of four entries.
        shared.memory.abort_pages.insert((self.key, number), page.clone(), (len + 4) * size_of::<Abort>());
        Ok(page)
    }

    /// As much of a page as the file has, with `None` for a bad entry.
    async fn read(&self, files: &Files, path: &Path, number: u64) -> Vec<Option<Abort>> {
        let (first, len) = (number * PAGE_ENTRIES, self.page_len(number) * ENTRY_BYTES);
        let Ok(file) = files.open(path, Open::Existing, Caching::Buffered).await else { return Vec::new() };
        let bytes = file.read(position_of(first), len, AlignedBuf::with_capacity(len)).await;
        let (stored, _) = bytes.as_deref().unwrap_or_default().as_chunks();
        (first..).zip(stored).map(|(number, stored)| self.decode(number, stored)).collect()
    }

    /// Writes all pages again from the log's batches, and gives the one that is `wanted`.
    async fn rebuild(&self, log: &Replica, wanted: u64) -> Result<Vec<Abort>, LogError> {
        let (mut batches, mut transactions) = (Reread::new(log, self.open_from).await?, Transactions::default());
        let mut kept = Vec::new();
        for number in 0..self.page_count() {
            let mut page = Vec::new();
            while page.len() < self.page_len(number) {
                let (header, marker) = batches.next().await?.ok_or_else(|| batches.damaged("markers are missing"))?;
                page.extend(transactions.note(&header, marker).filter(|_| header.base_offset >= self.key.base));
                transactions.forget_below(header.base_offset);
            }
            batches.confirm().await?;
            self.write(log, number * PAGE_ENTRIES, &page).await;
            if number == wanted {
                kept = page;
            }
        }
        tracing::info!("rebuilt the index {:?} from its segment", log.aborts_path(self.key.base));
        Ok(kept)
    }

    /// A failure costs only a scan later.
    async fn write(&self, log: &Replica, first: u64, entries: &[Abort]) {
        if log.state.borrow().contents.key(self.key.base) != self.key {
            return;
        }
        let mut out = if first == 0 { [MAGIC, VERSION.to_le_bytes()].concat() } else { Vec::new() };
        let position = position_of(first) - out.len() as u64;
        (first..).zip(entries).for_each(|(number, entry)| out.put_slice(&self.encode(number, entry)));
        let path = log.aborts_path(self.key.base);
        let written = async {
            let file = log.shared().plain_files.open(&path, Open::OrCreate, Caching::Buffered).await?;
            file.write(position, vec![out.into()], Written::ToKernel).await
        };
        if let Err(error) = written.await {
            tracing::warn!("an index will be rebuilt when it is needed: {error}");
        }
    }

    fn encode(&self, number: u64, Abort { transaction, stable }: &Abort) -> [u8; ENTRY_BYTES] {
        let mut checked = [0; 68];
        let mut out = &mut checked[..];
        for field in [transaction.producer_id, transaction.first.0, transaction.marker.0, stable.0, self.key.base.0] {
            out.put_i64_le(field);
        }
        out.put_u64_le(self.key.life);
        out.put_u64_le(self.origin);
        out.put_u32_le(self.saved.salt);
        out.put_u64_le(number);
        let mut stored = [0; ENTRY_BYTES];
        let (fields, crc) = stored.split_at_mut(ENTRY_BYTES - 4);
        fields.copy_from_slice(&checked[..fields.len()]);
        crc.copy_from_slice(&crc32c(&checked).to_le_bytes());
        stored
    }

    fn decode(&self, number: u64, stored: &[u8; ENTRY_BYTES]) -> Option<Abort> {
        let mut fields = Fields(stored);
        let (producer_id, first, marker) = (fields.i64()?, Offset(fields.i64()?), Offset(fields.i64()?));
        let entry = Abort { transaction: Aborted { producer_id, first, marker }, stable: Offset(fields.i64()?) };
        (self.encode(number, &entry) == *stored).then_some(entry)
    }
}

fn position_of(number: u64) -> u64 {
    HEADER_BYTES + number * ENTRY_BYTES as u64
}

/// For a repair: the abort markers within `offsets` that the file at `path` still vouches for.
pub(crate) async fn salvage(
    files: &Files,
    path: &Path,
    (life, segment): (u64, &Segment),
    offsets: std::ops::Range<Offset>,
) -> Vec<Aborted> {
    let Some(aborts) = &segment.aborts else { return Vec::new() };
    let key = SegmentKey { life, cuts: 0, base: segment.base, edition: segment.edition };
    let file = AbortFile { key, origin: segment.origin, open_from: segment.open_from, saved: aborts.saved };
    let size = async { files.open(path, Open::Existing, Caching::Buffered).await?.size().await };
    let (len, mut found) = (size.await.unwrap_or(0), Vec::new());
    for number in (0..file.page_count()).take_while(|number| position_of(number * PAGE_ENTRIES) < len) {
        let entries = file.read(files, path, number).await.into_iter().flatten();
        found.extend(entries.map(|entry| entry.transaction).filter(|aborted| offsets.contains(&aborted.marker)));
    }
    found
}

//! The bytes of a journal. No I/O.
//!
//! A journal is a chain of writes. Each starts on a block boundary and lies within one file:
//!
//! ```text
//! header:  CRC-32C u32 of the rest of the header and the table | magic [4] | version u32 | the previous write's CRC u32
//!          | generation u64 | sequence u64 | highest synced sequence u64 | payload bytes u32 | entries u32
//! the entries' payloads, end to end
//! table, for each entry:  kind u32 | cuts u32 | life u64 | origin u64 | position u64 | payload bytes u32 | their CRC u32
//! zeros to the end of the block
//! ```
//!
//! Payloads have checksums of their own, so that damage in one is known to concern one log only.

use std::ops::Range;

use bobbin_protocol::batch::crc32c;
use bytes::BufMut;

use crate::codec::{Fields, Magic, VERSION};
use crate::env::{AlignedBuf, BLOCK_BYTES};
use crate::log::soundness::{COUNTER_MAX, CUTS_MAX};

const WRITE_MAGIC: Magic = *b"BBJW";
const HEADER_BYTES: usize = 48;
const ENTRY_BYTES: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Says which replica has this life. It comes before the first entry that the log's last checkpoint may not
    /// cover, so entries without one can be skipped.
    Name = 1,
    /// The log's bytes from `position`, in the segment that starts at `origin`. They need not be whole batches. A new
    /// origin means that the log has rolled.
    Data = 2,
    /// The segments are synced up to the block of `position`, where a batch ends. The payload has the size of the
    /// largest batch, the epoch history since the checkpoint, and then that block's bytes.
    Extent = 3,
    /// The log is deleted.
    Drop = 4,
    /// The log's checkpoint covers all earlier entries, and another journal may have later ones.
    Release = 5,
}

const KINDS: [Kind; 5] = [Kind::Name, Kind::Data, Kind::Extent, Kind::Drop, Kind::Release];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub kind: Kind,
    pub cuts: u32,
    pub life: u64,
    pub origin: u64,
    pub position: u64,
}

impl Entry {
    fn is_sound(&self) -> bool {
        let is_placed = self.origin.is_multiple_of(BLOCK_BYTES as u64) && self.origin <= self.position;
        is_placed && self.position < COUNTER_MAX && self.cuts < CUTS_MAX
    }
}

/// A write's place in the chain.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    /// Chosen at random at each start, so neither old writes nor a client's bytes can pass for a write.
    pub generation: u64,
    pub sequence: u64,
    /// Every write up to this one was durable before this one began.
    pub synced: u64,
    pub previous_crc: u32,
}

/// A write in the making.
pub(super) struct Draft<'a> {
    buffer: AlignedBuf,
    table: &'a mut Vec<u8>,
    limit_bytes: usize,
}

impl<'a> Draft<'a> {
    pub fn new(mut buffer: AlignedBuf, table: &'a mut Vec<u8>, limit_bytes: usize) -> Draft<'a> {
        buffer.set_len(HEADER_BYTES);
        table.clear();
        Draft { buffer, table, limit_bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// The largest payload that one more entry can have.
    pub fn room_bytes(&self) -> usize {
        self.limit_bytes.saturating_sub(self.buffer.len() + self.table.len() + ENTRY_BYTES)
    }

    pub fn add<'p>(&mut self, entry: Entry, payload: impl IntoIterator<Item = &'p [u8]>) {
        let start = self.buffer.len();
        payload.into_iter().for_each(|part| self.buffer.extend_from_slice(part));
        self.table.put_u32_le(entry.kind as u32);
        self.table.put_u32_le(entry.cuts);
        self.table.put_u64_le(entry.life);
        self.table.put_u64_le(entry.origin);
        self.table.put_u64_le(entry.position);
        self.table.put_u32_le((self.buffer.len() - start) as u32);
        self.table.put_u32_le(crc32c(&self.buffer[start..]));
    }

    /// The whole blocks to write, and the checksum that the next write chains to.
    pub fn finish(mut self, link: Link) -> (AlignedBuf, u32) {
        let payload_bytes = self.buffer.len() - HEADER_BYTES;
        self.buffer.extend_from_slice(self.table);
        let mut header = &mut self.buffer[4..HEADER_BYTES];
        header.put_slice(&WRITE_MAGIC);
        header.put_u32_le(VERSION);
        header.put_u32_le(link.previous_crc);
        header.put_u64_le(link.generation);
        header.put_u64_le(link.sequence);
        header.put_u64_le(link.synced);
        header.put_u32_le(payload_bytes as u32);
        header.put_u32_le((self.table.len() / ENTRY_BYTES) as u32);
        let crc = checksum(&self.buffer[4..HEADER_BYTES], self.table);
        self.buffer[..4].copy_from_slice(&crc.to_le_bytes());
        let len = self.buffer.len();
        self.buffer.set_len(len.next_multiple_of(BLOCK_BYTES));
        self.buffer[len..].fill(0);
        assert!(self.buffer.len() <= self.limit_bytes);
        (self.buffer, crc)
    }
}

fn checksum(header: &[u8], table: &[u8]) -> u32 {
    let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
    digest.update(header);
    digest.update(table);
    digest.finalize() as u32
}

/// A write whose header and table are sound.
pub(crate) struct Write {
    pub link: Link,
    pub crc: u32,
    /// With its padding.
    pub size_bytes: usize,
    pub entries: Vec<Stored>,
}

pub(crate) struct Stored {
    pub entry: Entry,
    /// Where the payload is, from the start of the write.
    pub payload: Range<usize>,
    pub is_intact: bool,
}

impl Write {
    /// The write at the start of `bytes`, if there is one that `is_wanted`.
    pub fn parse(bytes: &[u8], is_wanted: impl Fn(&Link) -> bool) -> Option<Write> {
        let mut header = Fields(bytes);
        let crc = header.u32()?;
        if header.array()? != WRITE_MAGIC || header.u32()? != VERSION {
            return None;
        }
        let previous_crc = header.u32()?;
        let link = Link { generation: header.u64()?, sequence: header.u64()?, synced: header.u64()?, previous_crc };
        let table_start = HEADER_BYTES + header.u32()? as usize;
        let table_end = table_start + header.u32()? as usize * ENTRY_BYTES;
        let mut table = Fields(bytes.get(table_start..table_end)?);
        if !is_wanted(&link) || checksum(&bytes[4..HEADER_BYTES], table.0) != crc {
            return None;
        }
        let (mut entries, mut start) = (Vec::new(), HEADER_BYTES);
        while !table.0.is_empty() {
            let number = table.u32()?;
            let kind = KINDS.into_iter().find(|&k| k as u32 == number)?;
            let entry =
                Entry { kind, cuts: table.u32()?, life: table.u64()?, origin: table.u64()?, position: table.u64()? };
            let payload = start..start + table.u32()? as usize;
            let is_intact = crc32c(bytes[..table_start].get(payload.clone())?) == table.u32()?;
            start = payload.end;
            entries.push(Stored { entry, payload, is_intact });
        }
        let is_sound = link.sequence.max(link.synced) < COUNTER_MAX && entries.iter().all(|it| it.entry.is_sound());
        is_sound.then_some(Write { link, crc, size_bytes: table_end.next_multiple_of(BLOCK_BYTES), entries })
    }
}

//! The fixed part of a batch, big-endian throughout:
//!
//! ```text
//!  0 base offset   i64     21 attributes         i16     43 producer id     i64
//!  8 length        i32     23 last offset delta  i32     51 producer epoch  i16
//! 12 leader epoch  i32     27 base timestamp     i64     53 base sequence   i32
//! 16 magic         i8      35 max timestamp      i64     57 record count    i32
//! 17 CRC-32C       u32                                   61 records
//! ```
//!
//! The length counts what follows it. The CRC covers the attributes onwards, so a leader sets the offset and the epoch
//! without computing it again.

use super::{BatchError, Compression, ProducerRef};
use crate::{LeaderEpoch, Offset};

/// The size of a batch with no records.
pub const HEADER_BYTES: usize = 61;

/// The base offset and the length, which the length leaves out.
pub(super) const PREFIX_BYTES: usize = 12;
/// Every format has its magic here, so that a reader can tell them apart.
pub(super) const MAGIC_AT: usize = 16;
pub(super) const MAGIC: i8 = 2;
const CRC_AT: usize = 17;
const CHECKED_FROM: usize = 21;

pub(super) const COMPRESSION_BITS: i16 = 0x07;
pub(super) const LOG_APPEND_TIME_BIT: i16 = 0x08;
pub(super) const TRANSACTIONAL_BIT: i16 = 0x10;
pub(super) const CONTROL_BIT: i16 = 0x20;
pub(super) const DELETE_HORIZON_BIT: i16 = 0x40;

/// What a batch says of itself. Nothing here is trustworthy before [`verify_crc`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: Offset,
    /// Of the whole batch, header included.
    pub size_bytes: usize,
    pub leader_epoch: LeaderEpoch,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    /// Negative unless the producer is idempotent.
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

/// A batch of no records, from no producer.
impl Default for BatchHeader {
    fn default() -> BatchHeader {
        BatchHeader {
            base_offset: Offset(0),
            size_bytes: HEADER_BYTES,
            leader_epoch: LeaderEpoch::UNKNOWN,
            crc: 0,
            attributes: 0,
            last_offset_delta: 0,
            base_timestamp: -1,
            max_timestamp: -1,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: 0,
        }
    }
}

impl BatchHeader {
    /// Reads the first [`HEADER_BYTES`]; the rest of the batch need not be there.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<BatchHeader, BatchError> {
        let Some(head) = bytes.first_chunk::<HEADER_BYTES>() else {
            return Err(BatchError::Truncated { needed_bytes: HEADER_BYTES, present_bytes: bytes.len() });
        };
        let magic = head[MAGIC_AT].cast_signed();
        if magic != MAGIC {
            return Err(BatchError::Magic(magic));
        }
        let length = i32::from_be_bytes(field(head, 8));
        if length < (HEADER_BYTES - PREFIX_BYTES) as i32 {
            return Err(BatchError::Length(length));
        }
        let attributes = i16::from_be_bytes(field(head, CHECKED_FROM));
        let codec = (attributes & COMPRESSION_BITS) as u8;
        Compression::from_id(codec).ok_or(BatchError::UnknownCompression(codec))?;
        Ok(BatchHeader {
            base_offset: Offset(i64::from_be_bytes(field(head, 0))),
            size_bytes: PREFIX_BYTES + length as usize,
            leader_epoch: LeaderEpoch(i32::from_be_bytes(field(head, 12))),
            crc: u32::from_be_bytes(field(head, CRC_AT)),
            attributes,
            last_offset_delta: i32::from_be_bytes(field(head, 23)),
            base_timestamp: i64::from_be_bytes(field(head, 27)),
            max_timestamp: i64::from_be_bytes(field(head, 35)),
            producer_id: i64::from_be_bytes(field(head, 43)),
            producer_epoch: i16::from_be_bytes(field(head, 51)),
            base_sequence: i32::from_be_bytes(field(head, 53)),
            record_count: i32::from_be_bytes(field(head, 57)),
        })
    }

    /// Writes this header over the start of `batch`, after setting its size and CRC to those of `batch`.
    ///
    /// # Panics
    /// If `batch` is shorter than a header, or too long for the length field.
    pub fn seal(&mut self, batch: &mut [u8]) {
        self.size_bytes = batch.len();
        let length = i32::try_from(batch.len() - PREFIX_BYTES).expect("a batch is under 2 GiB");
        stamp(batch, self.base_offset, self.leader_epoch);
        batch[8..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
        batch[MAGIC_AT] = MAGIC.cast_unsigned();
        batch[CHECKED_FROM..23].copy_from_slice(&self.attributes.to_be_bytes());
        batch[23..27].copy_from_slice(&self.last_offset_delta.to_be_bytes());
        batch[27..35].copy_from_slice(&self.base_timestamp.to_be_bytes());
        batch[35..43].copy_from_slice(&self.max_timestamp.to_be_bytes());
        batch[43..51].copy_from_slice(&self.producer_id.to_be_bytes());
        batch[51..53].copy_from_slice(&self.producer_epoch.to_be_bytes());
        batch[53..57].copy_from_slice(&self.base_sequence.to_be_bytes());
        batch[57..HEADER_BYTES].copy_from_slice(&self.record_count.to_be_bytes());
        self.crc = crc32c(&batch[CHECKED_FROM..]);
        batch[CRC_AT..CHECKED_FROM].copy_from_slice(&self.crc.to_be_bytes());
    }

    /// Inclusive. Compaction keeps it, even when it removes that record.
    pub fn last_offset(&self) -> Offset {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    /// Sequence numbers go on from 2^31 - 1 to 0. A batch without them gives -1.
    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 { -1 } else { self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX }
    }

    pub fn producer(&self) -> ProducerRef {
        ProducerRef { id: self.producer_id, epoch: self.producer_epoch }
    }

    pub fn compression(&self) -> Compression {
        Compression::from_id((self.attributes & COMPRESSION_BITS) as u8).unwrap_or_default()
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_BIT != 0
    }

    /// Whether it holds a broker's marker in place of a client's records.
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL_BIT != 0
    }

    /// Whether `max_timestamp` is the broker's, and stands for every record's own.
    pub fn is_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME_BIT != 0
    }

    /// When compaction may drop this batch's tombstones and markers (KIP-534).
    pub fn delete_horizon(&self) -> Option<i64> {
        (self.attributes & DELETE_HORIZON_BIT != 0).then_some(self.base_timestamp)
    }

    /// Checks the stated CRC against `batch`, which is exactly the batch that this header came from.
    pub(super) fn check_crc(&self, batch: &[u8]) -> Result<(), BatchError> {
        let computed = crc32c(&batch[CHECKED_FROM..]);
        if computed == self.crc { Ok(()) } else { Err(BatchError::Crc { stated: self.crc, computed }) }
    }
}

#[inline(always)]
fn field<const N: usize>(head: &[u8; HEADER_BYTES], at: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&head[at..at + N]);
    field
}

/// The batch that `bytes` starts with, which must be all there.
pub(super) fn first_batch(bytes: &[u8]) -> Result<(BatchHeader, &[u8]), BatchError> {
    let header = BatchHeader::parse(bytes)?;
    let truncated = BatchError::Truncated { needed_bytes: header.size_bytes, present_bytes: bytes.len() };
    Ok((header, bytes.get(..header.size_bytes).ok_or(truncated)?))
}

/// Splits consecutive batches, without checking their CRCs. An error is the last item.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Result<(BatchHeader, &[u8]), BatchError>> {
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        let next = first_batch(bytes);
        bytes = next.map_or(&[], |(header, _)| &bytes[header.size_bytes..]);
        Some(next)
    })
}

/// Checks the CRC of the batch that `bytes` starts with. It does not cover the base offset or the leader epoch.
pub fn verify_crc(bytes: &[u8]) -> Result<(), BatchError> {
    let (header, batch) = first_batch(bytes)?;
    header.check_crc(batch)
}

/// Gives a batch its place in a log. The CRC stays valid.
///
/// # Panics
/// If `batch` is shorter than 16 bytes.
#[inline]
pub fn stamp(batch: &mut [u8], base_offset: Offset, epoch: LeaderEpoch) {
    batch[..8].copy_from_slice(&base_offset.0.to_be_bytes());
    batch[PREFIX_BYTES..MAGIC_AT].copy_from_slice(&epoch.0.to_be_bytes());
}

/// CRC-32C (Castagnoli).
#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

//! Makes a stored batch again with fewer records, one record at a time so that the caller can pause between them.

use std::borrow::Cow;

use super::compression::{self, Levels};
use super::header::{COMPRESSION_BITS, DELETE_HORIZON_BIT, first_batch};
use super::record::{put_record, take_record};
use super::{BatchError, BatchHeader, Compression, HEADER_BYTES, Record};

/// A batch with its records decompressed.
pub struct OpenBatch<'a> {
    header: BatchHeader,
    records: Cow<'a, [u8]>,
}

impl<'a> OpenBatch<'a> {
    /// Opens the batch that `bytes` starts with. It does not check the CRC.
    pub fn new(bytes: &'a [u8], max_decompressed_bytes: usize) -> Result<OpenBatch<'a>, BatchError> {
        let (header, batch) = first_batch(bytes)?;
        let body = &batch[HEADER_BYTES..];
        let records = match header.compression() {
            Compression::None => Cow::Borrowed(body),
            codec => Cow::Owned(compression::with_decompressed(codec, body, max_decompressed_bytes, <[u8]>::to_vec)?),
        };
        Ok(OpenBatch { header, records })
    }

    /// Each has the timestamp that its producer gave it. Nothing after an error means anything.
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>, BatchError>> {
        let mut rest = &self.records[..];
        (0..self.header.record_count)
            .map(move |index| take_record(&self.header, &mut rest).ok_or(BatchError::Record { index }))
    }
}

/// Some of a batch's records. It keeps the batch's offsets, leader epoch, producer and sequences.
pub struct ThinnedBatch {
    header: BatchHeader,
    /// Room for the header, then the records, not yet compressed.
    bytes: Vec<u8>,
}

impl ThinnedBatch {
    /// The delete horizon takes the place of the base timestamp (KIP-534).
    pub fn new(original: &BatchHeader, delete_horizon: Option<i64>) -> ThinnedBatch {
        let horizon_bit = if delete_horizon.is_some() { DELETE_HORIZON_BIT } else { 0 };
        let header = BatchHeader {
            attributes: original.attributes & !DELETE_HORIZON_BIT | horizon_bit,
            base_timestamp: delete_horizon.unwrap_or(-1),
            record_count: 0,
            ..*original
        };
        ThinnedBatch { header, bytes: vec![0; HEADER_BYTES] }
    }

    /// Takes records of the original batch, in their order.
    pub fn push(&mut self, record: Record<'_>) {
        let header = &mut self.header;
        let is_first = header.record_count == 0;
        if is_first && header.delete_horizon().is_none() {
            header.base_timestamp = record.timestamp;
        }
        if !header.is_log_append_time() && (is_first || record.timestamp > header.max_timestamp) {
            header.max_timestamp = record.timestamp;
        }
        header.record_count += 1;
        let timestamp_delta = record.timestamp.wrapping_sub(header.base_timestamp);
        let offset_delta = (record.offset - header.base_offset) as i32;
        put_record(&mut self.bytes, timestamp_delta, offset_delta, record.key, record.value, record.headers);
    }

    /// A batch without records is a bare header, and names no codec.
    pub fn finish(self) -> (BatchHeader, Vec<u8>) {
        let ThinnedBatch { mut header, mut bytes } = self;
        if header.record_count == 0 {
            header.attributes &= !COMPRESSION_BITS;
        }
        if header.compression() != Compression::None {
            let records = std::mem::replace(&mut bytes, vec![0; HEADER_BYTES]);
            compression::compress(header.compression(), Levels::DEFAULT, &records[HEADER_BYTES..], &mut bytes);
        }
        header.seal(&mut bytes);
        (header, bytes)
    }
}

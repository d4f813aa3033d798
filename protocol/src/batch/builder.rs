//! Makes batches.

use bytes::Bytes;

use super::compression::{self, Levels};
use super::header::{CONTROL_BIT, TRANSACTIONAL_BIT};
use super::record::put_record;
use super::{BatchHeader, Compression, HEADER_BYTES, ProducerRef};

/// Gathers records into one batch as a producer would send it: base offset 0, no leader epoch, create times.
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    header: BatchHeader,
    /// Room for the header, then the records, not yet compressed.
    bytes: Vec<u8>,
}

impl BatchBuilder {
    pub fn new(compression: Compression) -> BatchBuilder {
        let header = BatchHeader { attributes: compression as i16, ..BatchHeader::default() };
        BatchBuilder { header, bytes: vec![0; HEADER_BYTES] }
    }

    /// Marks the batch as an idempotent producer's.
    pub fn producer(&mut self, id: i64, epoch: i16, base_sequence: i32) -> &mut BatchBuilder {
        self.header = BatchHeader { producer_id: id, producer_epoch: epoch, base_sequence, ..self.header };
        self
    }

    /// Makes the batch part of a producer's transaction, or of none. It has no sequence, as a coordinator's batches do,
    /// unless [`BatchBuilder::producer`] then gives it one.
    pub fn in_transaction(&mut self, producer: Option<ProducerRef>) -> &mut BatchBuilder {
        let bit = if producer.is_some() { TRANSACTIONAL_BIT } else { 0 };
        self.header.attributes = self.header.attributes & !TRANSACTIONAL_BIT | bit;
        let ProducerRef { id, epoch } = producer.unwrap_or(ProducerRef { id: -1, epoch: -1 });
        self.producer(id, epoch, -1)
    }

    pub(super) fn control(&mut self) -> &mut BatchBuilder {
        self.header.attributes |= CONTROL_BIT;
        self
    }

    pub fn push(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, Option<&[u8]>)],
    ) -> &mut BatchBuilder {
        let header = &mut self.header;
        if header.record_count == 0 {
            header.base_timestamp = timestamp;
        }
        header.max_timestamp = header.max_timestamp.max(timestamp);
        header.last_offset_delta = header.record_count;
        header.record_count += 1;
        let timestamp_delta = timestamp.wrapping_sub(header.base_timestamp);
        let headers = headers.iter().map(|&(key, value)| (key.as_bytes(), value));
        put_record(&mut self.bytes, timestamp_delta, header.last_offset_delta, key, value, headers);
        self
    }

    /// The batch's size so far in bytes, header included, before compression.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether it holds no record.
    pub fn is_empty(&self) -> bool {
        self.header.record_count == 0
    }

    /// Gives the batch, and leaves the builder as new.
    pub fn finish(&mut self) -> Bytes {
        let codec = self.header.compression();
        let BatchBuilder { mut header, mut bytes } = std::mem::replace(self, BatchBuilder::new(codec));
        if codec != Compression::None {
            let records = std::mem::replace(&mut bytes, vec![0; HEADER_BYTES]);
            compression::compress(codec, Levels::DEFAULT, &records[HEADER_BYTES..], &mut bytes);
        }
        header.seal(&mut bytes);
        bytes.into()
    }
}

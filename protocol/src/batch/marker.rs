//! The control batch that ends a transaction in one partition (KIP-98). It has one record, big-endian:
//!
//! ```text
//! key:    version i16, type i16 (0 aborts, 1 commits)
//! value:  version i16, coordinator epoch i32
//! ```
//!
//! Later versions may only add fields, so the version is not looked at.

use bytes::Bytes;
use rkyv::{Archive, Deserialize, Serialize};

use super::record::take_record;
use super::{BatchBuilder, BatchHeader, Compression, HEADER_BYTES};

const ABORT: i16 = 0;
const COMMIT: i16 = 1;

/// One incarnation of a producer. A higher epoch fences the lower ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct ProducerRef {
    pub id: i64,
    pub epoch: i16,
}

/// The outcome of whatever transaction its producer has open in the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Marker {
    pub producer: ProducerRef,
    pub coordinator_epoch: i32,
    pub is_commit: bool,
}

impl Marker {
    pub fn to_batch(&self, now_ms: i64) -> Bytes {
        let (mut key, mut value) = ([0; 4], [0; 6]);
        key[2..].copy_from_slice(&(if self.is_commit { COMMIT } else { ABORT }).to_be_bytes());
        value[2..].copy_from_slice(&self.coordinator_epoch.to_be_bytes());
        let mut builder = BatchBuilder::new(Compression::None);
        builder.in_transaction(Some(self.producer)).control().push(now_ms, Some(&key), Some(&value), &[]).finish()
    }

    /// `batch` is the whole batch of `header`. `None` for any other kind, and for a marker that compaction has emptied.
    pub fn parse(header: &BatchHeader, batch: &[u8]) -> Option<Marker> {
        if !header.is_control() || header.record_count < 1 || header.compression() != Compression::None {
            return None;
        }
        let record = take_record(header, &mut batch.get(HEADER_BYTES..)?)?;
        let (&[_, _, kind @ ..], &[_, _, epoch @ ..]) =
            (record.key?.first_chunk::<4>()?, record.value?.first_chunk::<6>()?);
        let is_commit = match i16::from_be_bytes(kind) {
            ABORT => false,
            COMMIT => true,
            _ => return None,
        };
        Some(Marker { producer: header.producer(), coordinator_epoch: i32::from_be_bytes(epoch), is_commit })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{ThinnedBatch, verify_crc};

    const MARKER: Marker = Marker { producer: ProducerRef { id: 7, epoch: 2 }, coordinator_epoch: 5, is_commit: true };

    fn parse(batch: &[u8]) -> Option<Marker> {
        Marker::parse(&BatchHeader::parse(batch).unwrap(), batch)
    }

    #[test]
    fn a_marker_has_kafkas_bytes() {
        let batch = MARKER.to_batch(1000);
        let header = BatchHeader::parse(&batch).unwrap();
        assert_eq!((header.attributes, header.base_sequence, header.max_timestamp), (0x30, -1, 1000));
        assert_eq!(batch[HEADER_BYTES..], [32, 0, 0, 0, 8, 0, 0, 0, 1, 12, 0, 0, 0, 0, 0, 5, 0]);
        assert_eq!(verify_crc(&batch), Ok(()));
        for marker in [MARKER, Marker { is_commit: false, ..MARKER }] {
            assert_eq!(parse(&marker.to_batch(0)), Some(marker));
        }
    }

    #[test]
    fn nothing_else_is_a_marker() {
        let batch = MARKER.to_batch(0);
        let header = BatchHeader::parse(&batch).unwrap();
        assert!((0..batch.len()).all(|len| Marker::parse(&header, &batch[..len]).is_none()));
        assert_eq!(parse(&ThinnedBatch::new(&header, None).finish().1), None);
        let mut builder = BatchBuilder::new(Compression::None);
        builder.in_transaction(Some(MARKER.producer)).push(0, Some(&[0; 4]), Some(&[0; 6]), &[]);
        assert_eq!(parse(&builder.finish()), None);
        assert_eq!(parse(&builder.control().push(0, Some(&[0, 0, 0, 2]), Some(&[0; 6]), &[]).finish()), None);
    }
}

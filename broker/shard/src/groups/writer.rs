//! Appends a coordinator's records to its partition.

use bobbin_coordinator::{Coordinator, Mark};
use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchBuilder, Compression, HEADER_BYTES};
use bobbin_settings::{BrokerSettings, keys};

use crate::{Partition, PartitionError};

/// The most that a batch adds to a record's key and value: five varints, its attributes and its count of headers.
const RECORD_OVERHEAD_BYTES: usize = 5 * 5 + 2;

pub(super) struct Writer {
    compression: Compression,
    /// The last record appended, and the offset after it.
    appended: (Mark, Offset),
}

/// The most that a record's key and value may hold together, for it to fit in a batch of `partition`.
pub(super) fn max_record_bytes(partition: &Partition) -> usize {
    max_batch_bytes(partition).saturating_sub(HEADER_BYTES + RECORD_OVERHEAD_BYTES)
}

fn max_batch_bytes(partition: &Partition) -> usize {
    let settings = partition.settings();
    (settings.max_message_bytes as usize).min(settings.segment_bytes as usize)
}

impl Writer {
    /// A writer for a coordinator that was loaded from everything below `end`.
    pub fn new(settings: &BrokerSettings, end: Offset) -> Writer {
        let compression = match settings.get(&keys::OFFSETS_TOPIC_COMPRESSION_CODEC) {
            1 => Compression::Gzip,
            2 => Compression::Snappy,
            3 => Compression::Lz4,
            4 => Compression::Zstd,
            _ => Compression::None,
        };
        Writer { compression, appended: (Mark::default(), end) }
    }

    /// Appends what the coordinator has written since the last call, in as few batches as will hold it.
    pub fn flush(&mut self, source: &mut Coordinator, target: &Partition, now_ms: i64) -> Result<(), PartitionError> {
        if source.written() == self.appended.0 {
            return Ok(());
        }
        let max_batch_bytes = max_batch_bytes(target);
        let mut batch = BatchBuilder::new(self.compression);
        let mut outcome = Ok(());
        source.drain_records(|key, value| {
            let record_bytes = key.len() + value.map_or(0, <[u8]>::len) + RECORD_OVERHEAD_BYTES;
            if outcome.is_ok() && !batch.is_empty() && batch.len() + record_bytes > max_batch_bytes {
                outcome = target.append(&batch.finish()).map(drop);
            }
            if outcome.is_ok() {
                batch.push(now_ms, Some(key), value, &[]);
            }
        });
        outcome?;
        self.appended = (source.written(), target.append(&batch.finish())?.end_offset);
        Ok(())
    }

    /// An offset below which the record at `mark` lies. It is exact unless somebody else writes to the partition.
    pub fn end_of(&self, mark: Mark) -> Offset {
        let (last, end) = self.appended;
        Offset(end.0 - (last.0 - mark.0) as i64)
    }
}

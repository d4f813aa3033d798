//! Appends a coordinator's records to its partition.

use bobbin_coordinator::{Mark, Outbox, Written};
use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchBuilder, Compression, HEADER_BYTES};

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
    pub fn new(compression: Compression, end: Offset) -> Writer {
        Writer { compression, appended: (Mark::default(), end) }
    }

    /// Appends what the coordinator has written since the last call, in as few batches as will hold it.
    pub fn flush<A>(&mut self, source: &mut Outbox<A>, target: &Partition, now_ms: i64) -> Result<(), PartitionError> {
        if source.written() == self.appended.0 {
            return Ok(());
        }
        let max_batch_bytes = max_batch_bytes(target);
        let mut batch = BatchBuilder::new(self.compression);
        let (mut outcome, mut batch_transaction) = (Ok(()), None);
        source.drain_records(|Written { key, value, transaction }| {
            let record_bytes = key.len() + value.map_or(0, <[u8]>::len) + RECORD_OVERHEAD_BYTES;
            let fits = transaction == batch_transaction && batch.len() + record_bytes <= max_batch_bytes;
            if outcome.is_ok() && !batch.is_empty() && !fits {
                outcome = target.append(&batch.finish()).map(drop);
            }
            if outcome.is_ok() {
                if batch.is_empty() {
                    batch_transaction = transaction;
                    batch.in_transaction(transaction);
                }
                batch.push(now_ms, Some(key), value, &[]);
            }
        });
        outcome?;
        // A marker is counted, and is in the log already.
        if !batch.is_empty() {
            target.append(&batch.finish())?;
        }
        self.appended = (source.written(), target.log().end_offset());
        Ok(())
    }

    /// An offset below which the record at `mark` lies. It is exact unless somebody else writes to the partition.
    pub fn end_of(&self, mark: Mark) -> Offset {
        let (last, end) = self.appended;
        Offset(end.0 - (last.0 - mark.0) as i64)
    }
}

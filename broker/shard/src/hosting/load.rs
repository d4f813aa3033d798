//! Reads a coordinator's partition back.

use std::ops::ControlFlow;

use bobbin_coordinator::RecordError;
use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchError, BatchHeader, Marker, batches, for_each_record};
use bobbin_storage::env::Runtime;
use bobbin_storage::{LogError, ReadRequest};

use super::Replay;
use crate::{Partition, PartitionError};

/// A few thousand records: the replay of one read holds the core for about a millisecond.
const READ_BYTES: usize = 128 << 10;
/// Far above any batch that a coordinator writes, and a bound on one that something else wrote.
const MAX_DECOMPRESSED_BYTES: usize = 128 << 20;
/// A tombstone that is kept this long outlasts any load that began before the cleaner came to it.
const LASTING_TOMBSTONE_MS: i64 = 3_600_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error(transparent)]
    Partition(#[from] PartitionError),
    #[error("the batch after offset {after} cannot be read: {source}")]
    Batch { after: Offset, source: BatchError },
}

/// Replays the whole log, and returns its end too. Stops early once `wanted` says no.
pub(crate) async fn replay<R: Replay>(
    runtime: &dyn Runtime,
    partition: &Partition,
    wanted: impl Fn() -> bool,
) -> Result<(R, Offset), LoadError> {
    loop {
        let size_bytes = partition.log().size_bytes();
        let replayed = replay_once(runtime, partition, &wanted).await?;
        // If the cleaner took a tombstone ahead of us, a record that we had read would come back to life. Nothing is
        // written meanwhile, so the cleaner runs out of work.
        let was_cleaned = partition.log().size_bytes() < size_bytes;
        if !was_cleaned || partition.settings().delete_retention_ms >= LASTING_TOMBSTONE_MS {
            return Ok(replayed);
        }
    }
}

async fn replay_once<R: Replay>(
    runtime: &dyn Runtime,
    partition: &Partition,
    wanted: impl Fn() -> bool,
) -> Result<(R, Offset), LoadError> {
    // An earlier coordinator may have acknowledged records above the high watermark that this node knows of, and may
    // have left others that are not committed. Nothing tells them apart, so all must be committed before any is shown.
    let end = partition.log().end_offset();
    partition.committed(end).await?;
    partition.health()?;
    let mut reader = Reader::<R>::default();
    while reader.next.max(partition.log().start_offset()) < end {
        if !wanted() {
            return Err(PartitionError::NotLeader.into());
        }
        let from = reader.next.max(partition.log().start_offset());
        let request = ReadRequest { from, below: end, max_bytes: READ_BYTES, at_least_one: true };
        let bytes = match partition.log().read(&request).await {
            Err(LogError::OutOfRange) if from < partition.log().start_offset() => continue,
            parts => parts.map_err(PartitionError::from)?.concat(),
        };
        reader.take(&bytes, from).map_err(|source| LoadError::Batch { after: reader.next, source })?;
        if reader.next <= from {
            // Compaction has removed the last batches.
            break;
        }
        runtime.yield_now().await;
    }
    if let Some((offset, error)) = reader.first_skipped {
        let count = reader.skipped;
        tracing::warn!("skipped {count} records of {partition}; the first, at offset {offset}, because {error}");
    }
    Ok((reader.replay, end))
}

#[derive(Default)]
struct Reader<R> {
    replay: R,
    next: Offset,
    skipped: u64,
    first_skipped: Option<(Offset, RecordError)>,
}

impl<R: Replay> Reader<R> {
    fn take(&mut self, bytes: &[u8], from: Offset) -> Result<(), BatchError> {
        for batch in batches(bytes) {
            let (header, batch) = batch?;
            self.take_batch(&header, batch, from)?;
            // A batch that compaction has thinned or emptied still states where it ended.
            self.next = header.last_offset() + 1;
        }
        Ok(())
    }

    fn take_batch(&mut self, header: &BatchHeader, batch: &[u8], from: Offset) -> Result<(), BatchError> {
        if let Some(marker) = Marker::parse(header, batch) {
            self.replay.marker(marker.producer.id, marker.is_commit);
        } else if header.is_control() && header.record_count == 0 {
            // Compaction empties a marker only once its records are gone, so any that were read before that are void.
            self.replay.marker(header.producer_id, false);
        }
        if header.record_count == 0 || header.is_control() {
            return Ok(());
        }
        let transaction = header.is_transactional().then_some(header.producer_id);
        for_each_record(batch, MAX_DECOMPRESSED_BYTES, |record| {
            // The checksum held, so an odd record is a foreign one. It must not take the whole coordinator offline.
            if record.offset >= from
                && let Err(error) = self.replay.record(transaction, record.key, record.value)
            {
                self.skipped += 1;
                self.first_skipped.get_or_insert((record.offset, error));
            }
            ControlFlow::Continue(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bobbin_coordinator::{Config, Now};
    use bobbin_protocol::LeaderEpoch;
    use bobbin_protocol::batch::{BatchBuilder, Compression, HEADER_BYTES, stamp};

    use super::*;

    /// A batch at `base_offset` whose one record says that the group of this one-letter name is empty.
    fn group_at(base_offset: i64, name: u8) -> Vec<u8> {
        let value = [&[0, 0, 0, 0, 0, 0, 0, 1][..], &[0xff; 4], &[0; 4]].concat();
        let mut batch = BatchBuilder::new(Compression::None);
        let mut batch = batch.push(0, Some(&[0, 2, 0, 1, name]), Some(&value), &[]).finish().to_vec();
        stamp(&mut batch, Offset(base_offset), LeaderEpoch(0));
        batch
    }

    fn emptied(base_offset: i64, last_offset_delta: i32) -> Vec<u8> {
        let mut batch = vec![0; HEADER_BYTES];
        BatchHeader { base_offset: Offset(base_offset), last_offset_delta, ..Default::default() }.seal(&mut batch);
        batch
    }

    fn group_names(reader: Reader<bobbin_coordinator::Replay>) -> Vec<String> {
        let coordinator = reader.replay.finish(Config::default(), Now { monotonic: Duration::ZERO, wall_clock_ms: 0 });
        coordinator.list().reply.iter().map(|group| group.group_id.to_string()).collect()
    }

    #[test]
    fn gaps_and_empty_batches_are_passed_over() {
        let mut reader = Reader::default();
        reader
            .take(&[group_at(7, b'a'), emptied(20, 4), group_at(90, b'b'), emptied(95, 4)].concat(), Offset(0))
            .unwrap();
        assert_eq!((reader.next, reader.skipped), (Offset(100), 0));
        assert_eq!(group_names(reader), ["a", "b"]);
    }

    #[test]
    fn a_foreign_record_is_counted_and_costs_no_other() {
        let foreign = BatchBuilder::new(Compression::None).push(0, None, Some(b"hello"), &[]).finish().to_vec();
        let mut reader = Reader::default();
        reader.take(&[foreign, group_at(1, b'a')].concat(), Offset(0)).unwrap();
        assert_eq!(reader.first_skipped, Some((Offset(0), RecordError::Malformed)));
        assert_eq!(group_names(reader), ["a"]);
    }
}

//! All that a log tells its readers.

use bobbin_protocol::batch::{self, crc32c};
use bobbin_protocol::{LeaderEpoch, Offset};
use bobbin_storage::{Aborted, Log, LogError, ReadRequest, TimedOffset};
use bytes::Bytes;

/// Less than the largest segments, so that reads also start within them.
const READ_BYTES: usize = 50_000;

/// The part of a batch that holds its offset and epoch.
const STAMP_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Served {
    pub start: Offset,
    pub end: Offset,
    pub stable: Offset,
    /// Those that have records.
    pub batches: Vec<Batch>,
    pub aborted: Vec<Aborted>,
    /// Each producer's id, epoch and last sequence.
    pub producers: Vec<(i64, i16, i32)>,
    pub latest: Option<TimedOffset>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub last_offset: Offset,
    pub epoch: LeaderEpoch,
    /// Of its records. A repair writes a lost marker again with another time and coordinator.
    pub crc: Option<u32>,
}

impl Served {
    /// Whatever it has is right.
    pub fn assert_within(&self, whole: &Served) {
        assert!(self.batches.iter().all(|batch| whole.batches.contains(batch)), "{self:?}");
        let due = whole.batches.iter().filter(|batch| (self.start..self.end).contains(&batch.last_offset));
        assert!(due.into_iter().all(|batch| self.batches.contains(batch)), "{self:?}");
    }
}

pub async fn everything(log: &Log) -> Result<Served, LogError> {
    let (start, end) = (log.start_offset(), log.end_offset());
    let (mut from, mut batches, mut aborted) = (start, Vec::new(), Vec::new());
    while from < end {
        let request = ReadRequest { from, below: Offset(i64::MAX), max_bytes: READ_BYTES, at_least_one: true };
        let (parts, overlapping) = log.read_with_aborted(&request, end_of).await?;
        for (header, bytes) in batch::batches(&parts.concat()).map(Result::unwrap).filter(|it| it.0.record_count > 0) {
            let crc = (!header.is_control()).then(|| crc32c(&bytes[STAMP_BYTES..]));
            batches.push(Batch { last_offset: header.last_offset(), epoch: header.leader_epoch, crc });
        }
        aborted.extend(overlapping);
        from = end_of(&parts).filter(|&next| next > from).expect("a consumer would ask for the same offset for ever");
    }
    aborted.sort_by_key(|it| it.marker);
    aborted.dedup();
    let producers = log.producers(|id, producer| (id, producer.epoch, producer.last_sequence()));
    let (stable, latest) = (log.last_stable_offset(), log.max_timestamp(end).await?);
    Ok(Served { start, end, stable, batches, aborted, producers, latest })
}

fn end_of(parts: &[Bytes]) -> Option<Offset> {
    batch::batches(&parts.concat()).last().map(|batch| batch.unwrap().0.last_offset() + 1)
}

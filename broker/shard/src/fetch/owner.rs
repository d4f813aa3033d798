//! The owning shard's side of a fetch: one pass over its partitions.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_protocol::{LeaderEpoch, Offset};
use bobbin_storage::{Log, LogError, ReadRequest};

use super::{Answer, Found, Limits, Want};
use crate::{Partition, PartitionError, Shard, batches};

pub(super) async fn read(shard: Rc<Shard>, wants: Arc<[Want]>, limits: Limits) -> Vec<Answer> {
    let mut answers = Vec::with_capacity(wants.len());
    let mut taken_bytes = 0;
    for want in wants.iter() {
        let left = Limits { max_bytes: limits.max_bytes.saturating_sub(taken_bytes), ..limits };
        let answer = read_one(&shard, want, left, taken_bytes == 0).await;
        taken_bytes += answer.as_ref().map_or(0, Found::size_bytes);
        answers.push(answer);
    }
    answers
}

async fn read_one(shard: &Shard, want: &Want, left: Limits, first: bool) -> Answer {
    let partition = shard.partitions.replica_at(want.route)?;
    partition.health()?;
    let log = partition.log();
    let mut found = Found {
        log_start: log.start_offset(),
        high_watermark: partition.high_watermark(),
        last_stable_offset: partition.last_stable_offset(),
        records: Vec::new(),
        aborted: Vec::new(),
        diverges_at: divergence(&partition, want)?,
        nearer_broker: None,
        disk_time: Duration::ZERO,
    };
    if want.offset < found.log_start || (found.diverges_at.is_none() && want.offset > log.end_offset()) {
        return Err(LogError::OutOfRange.into());
    }
    let (max_bytes, below) = (want.max_bytes.min(left.max_bytes), found.readable_end(left));
    if found.diverges_at.is_some() || want.offset >= below || (max_bytes == 0 && !first) {
        return Ok(found);
    }
    let request = ReadRequest { from: want.offset, below, max_bytes, at_least_one: first };
    let wants_aborted = left.is_read_committed && log.may_have_aborted(want.offset, below);
    if wants_aborted || !log.read_cached_into(&request, &mut found.records) {
        // Boxed, because its state is large and most fetches never come here.
        Box::pin(read_slowly(shard, log, &request, wants_aborted, &mut found)).await?;
    }
    partition.fetched.add(found.size_bytes());
    Ok(found)
}

async fn read_slowly(
    shard: &Shard,
    log: &Log,
    request: &ReadRequest,
    wants_aborted: bool,
    found: &mut Found,
) -> Result<(), LogError> {
    let began = shard.env.runtime.now();
    (found.records, found.aborted) = match wants_aborted {
        true => log.read_with_aborted(request, batches::end_offset).await?,
        false => (log.read(request).await?, Vec::new()),
    };
    found.disk_time = shard.env.runtime.now() - began;
    Ok(())
}

fn divergence(partition: &Partition, want: &Want) -> Result<Option<(LeaderEpoch, Offset)>, PartitionError> {
    if want.last_epoch < LeaderEpoch(0) {
        return Ok(None);
    }
    let (epoch, end) = partition.log().epoch_end(want.last_epoch).ok_or(LogError::OutOfRange)?;
    let end = end.max(partition.log().start_offset());
    Ok((epoch < want.last_epoch || end < want.offset).then_some((epoch, end)))
}

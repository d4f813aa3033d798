//! The owning shard's side of a fetch: one pass over its partitions.

use std::rc::Rc;
use std::sync::Arc;

use bobbin_protocol::{LeaderEpoch, Offset};
use bobbin_storage::{LogError, ReadRequest};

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
    };
    if want.offset < found.log_start || (found.diverges_at.is_none() && want.offset > log.end_offset()) {
        return Err(LogError::OutOfRange.into());
    }
    let (max_bytes, below) = (want.max_bytes.min(left.max_bytes), found.readable_end(left));
    if found.diverges_at.is_some() || want.offset >= below || (max_bytes == 0 && !first) {
        return Ok(found);
    }
    let request = ReadRequest { from: want.offset, below, max_bytes, at_least_one: first };
    if left.is_read_committed && log.may_have_aborted(want.offset, below) {
        (found.records, found.aborted) = Box::pin(log.read_with_aborted(&request, batches::end_offset)).await?;
        return Ok(found);
    }
    found.records = match log.read_cached(&request) {
        Some(records) => records,
        // Boxed, because its state is large and most fetches never come here.
        None => Box::pin(log.read(&request)).await?,
    };
    Ok(found)
}

fn divergence(partition: &Partition, want: &Want) -> Result<Option<(LeaderEpoch, Offset)>, PartitionError> {
    if want.last_epoch < LeaderEpoch(0) {
        return Ok(None);
    }
    let (epoch, end) = partition.log().epoch_end(want.last_epoch).ok_or(LogError::OutOfRange)?;
    let end = end.max(partition.log().start_offset());
    Ok((epoch < want.last_epoch || end < want.offset).then_some((epoch, end)))
}

//! DeleteRecords, versions 0 to 2: moves the start of a log forward (KIP-107).
//!
//! The answer waits, for at most the request's timeout, until the live followers have moved their starts too.
//!
//! Unlike Kafka, the new start is durable before it is answered, and the segments before it go at once rather than at
//! the next retention check. Topics and partitions are answered in sorted order.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::Operation;
use bobbin_protocol::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use bobbin_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Offset};
use bobbin_shard::waiting::within;
use bobbin_shard::{PartitionError, Route, Shard};
use futures_util::{StreamExt, stream};

use super::{Lookup, permitted, route};
use crate::api::{Call, timeout};

/// In a request, it stands for the high watermark.
const EVERYTHING: Offset = Offset(-1);
const NO_LOW_WATERMARK: i64 = -1;

/// Each takes a checkpoint, and file systems merge syncs that are in flight together.
const PARTITIONS_AT_ONCE: usize = 64;

pub(super) async fn handle(call: Call, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    // Of two offsets for one partition, the later counts.
    let mut wanted = BTreeMap::new();
    for topic in &request.topics {
        wanted.extend(topic.partitions.iter().map(|it| ((topic.name.clone(), it.partition_index), Offset(it.offset))));
    }
    let (call, shard, image) = (&call, &call.shard, &call.shard.metadata.image());
    let deadline = shard.env.runtime.now() + timeout(request.timeout_ms);
    let mut answers = stream::iter(wanted)
        .map(|((name, index), offset)| async move {
            let limit = deadline.saturating_sub(shard.env.runtime.now());
            let topic = permitted(call, Operation::Delete, image, &name);
            let outcome = ask_owner(shard, topic, index, offset, limit).await;
            (name, result(index, outcome))
        })
        .buffered(PARTITIONS_AT_ONCE);
    let mut topics: Vec<DeleteRecordsTopicResult> = Vec::new();
    while let Some((name, result)) = answers.next().await {
        match topics.last_mut().filter(|last| last.name == name) {
            Some(topic) => topic.partitions.push(result),
            None => topics.push(DeleteRecordsTopicResult { name, partitions: vec![result] }),
        }
    }
    DeleteRecordsResponse { topics, ..Default::default() }
}

fn result(partition_index: i32, outcome: Result<Offset, ErrorCode>) -> DeleteRecordsPartitionResult {
    DeleteRecordsPartitionResult {
        partition_index,
        low_watermark: outcome.map_or(NO_LOW_WATERMARK, |start| start.0),
        error_code: outcome.err().unwrap_or(ErrorCode::NONE),
    }
}

async fn ask_owner(
    shard: &Rc<Shard>,
    topic: Lookup<'_>,
    index: i32,
    offset: Offset,
    limit: Duration,
) -> Result<Offset, ErrorCode> {
    let route = route(shard, topic, index, LeaderEpoch::UNKNOWN.0)?;
    if topic?.is_internal() {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    shard.peers.call(route.shard, move |owner| delete_before(owner, route, offset, limit)).await
}

/// Gives the log's start afterwards. Only the wait for followers counts against `limit`.
async fn delete_before(shard: Rc<Shard>, route: Route, offset: Offset, limit: Duration) -> Result<Offset, ErrorCode> {
    let partition = shard.partitions.at(route).map_err(|error| error.code())?;
    partition.health().map_err(|error| error.code())?;
    let policy = partition.settings().cleanup_policy;
    if policy.compact && !policy.delete {
        return Err(ErrorCode::POLICY_VIOLATION);
    }
    let offset = if offset == EVERYTHING { partition.high_watermark() } else { offset };
    if offset < Offset(0) || offset > partition.high_watermark() {
        return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
    }
    partition.log().advance_start(offset).await.map_err(|error| PartitionError::from(error).code())?;
    let start = partition.log().start_offset();
    let trimmed = within(&shard.env, limit, partition.trimmed_everywhere(start)).await;
    trimmed.ok_or(ErrorCode::REQUEST_TIMED_OUT)?.map(|()| start).map_err(|error| error.code())
}

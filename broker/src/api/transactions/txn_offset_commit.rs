//! TxnOffsetCommit, versions 0 to 6: offsets that count once their transaction commits.
//!
//! From version 5 the request also adds the group's partition to the transaction (KIP-890).

use bobbin_cluster::{Image, Operation};
use bobbin_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestTopic;
use bobbin_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use bobbin_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use bobbin_protocol::{ErrorCode, TopicId};
use bobbin_shard::groups;

use super::admit_offsets;
use crate::api::Call;
use crate::api::rights::take_refused;

/// Java producers before 2.0 take COORDINATOR_LOAD_IN_PROGRESS for a fatal error here.
const FIRST_VERSION_WITH_LOAD_IN_PROGRESS: i16 = 2;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 6;

pub(super) async fn handle(call: Call, mut request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let admitted = admit_offsets(&call, &request.transactional_id, &request.group_id);
    let judge = |topic: &TxnOffsetCommitRequestTopic| {
        let id = (call.version >= FIRST_VERSION_WITH_TOPIC_IDS).then_some(topic.topic_id);
        admitted.and_then(|()| call.require_on_topic(Operation::Read, &topic.name, id))
    };
    let mut topics = take_refused(&mut request.topics, judge, |topic, code| refused(topic, |_| code));
    topics.extend(commit(&call, request).await.topics);
    TxnOffsetCommitResponse { topics, ..Default::default() }
}

async fn commit(call: &Call, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    if let Some(response) = refuse_at_once(call, &request) {
        return response;
    }
    let mut response = groups::commit_in_transaction(&call.shard, request, call.version).await;
    if call.version < FIRST_VERSION_WITH_LOAD_IN_PROGRESS {
        let partitions = response.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        for partition in partitions.filter(|it| it.error_code == ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) {
            partition.error_code = ErrorCode::COORDINATOR_NOT_AVAILABLE;
        }
    }
    response
}

/// Answers a request that can store nothing, having no group or no partition that exists. It must not begin a transaction.
fn refuse_at_once(call: &Call, request: &TxnOffsetCommitRequest) -> Option<TxnOffsetCommitResponse> {
    let image = call.shard.metadata.image();
    let absence = |topic: &_, index| absence(&image, call.version, topic, index);
    let has_partition = |topic: &TxnOffsetCommitRequestTopic| {
        topic.partitions.iter().any(|partition| absence(topic, partition.partition_index).is_none())
    };
    if !request.group_id.is_empty() && request.topics.iter().any(has_partition) {
        return None;
    }
    let refusal = |topic| refused(topic, |index| absence(topic, index).unwrap_or(ErrorCode::INVALID_GROUP_ID));
    Some(TxnOffsetCommitResponse { topics: request.topics.iter().map(refusal).collect(), ..Default::default() })
}

fn refused(topic: &TxnOffsetCommitRequestTopic, code: impl Fn(i32) -> ErrorCode) -> TxnOffsetCommitResponseTopic {
    let partitions = topic.partitions.iter().map(|partition| TxnOffsetCommitResponsePartition {
        partition_index: partition.partition_index,
        error_code: code(partition.partition_index),
    });
    TxnOffsetCommitResponseTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    }
}

/// The error for a partition that does not exist.
fn absence(image: &Image, version: i16, named: &TxnOffsetCommitRequestTopic, index: i32) -> Option<ErrorCode> {
    let by_id = version >= FIRST_VERSION_WITH_TOPIC_IDS;
    match if by_id { image.topic_by_id(TopicId(named.topic_id)) } else { image.topic(&named.name) } {
        None if by_id => Some(ErrorCode::UNKNOWN_TOPIC_ID),
        Some(topic) if topic.partition(index).is_some() => None,
        _ => Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    }
}

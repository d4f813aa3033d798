//! OffsetFetch, versions 1-10.
//!
//! Unlike Kafka, a group or a committed partition that is named twice is answered once, so that a small request cannot
//! ask for a huge response.

use std::collections::BTreeSet;

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use bobbin_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use bobbin_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};
use bobbin_shard::groups;

use crate::api::Call;
use crate::api::rights::take_refused;

/// Before this version, a response has no error of its own.
const TOP_LEVEL_ERROR_VERSION: i16 = 2;
/// From this version a request holds a list of groups (KIP-709).
const BATCHED_VERSION: i16 = 8;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

pub(super) async fn handle(call: Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if call.version < BATCHED_VERSION {
        return fetch_one(&call, request).await;
    }
    let mut seen = BTreeSet::new();
    let mut answers = Vec::new();
    for group in request.groups.into_iter().filter(|group| seen.insert(group.group_id.clone())) {
        let group_id = group.group_id.clone();
        answers.push(match fetch(&call, group, request.require_stable).await {
            Ok(topics) => OffsetFetchResponseGroup { group_id, topics, error_code: ErrorCode::NONE },
            Err(error_code) => OffsetFetchResponseGroup { group_id, topics: Vec::new(), error_code },
        });
    }
    OffsetFetchResponse { groups: answers, ..Default::default() }
}

async fn fetch_one(call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let topics = request.topics.as_ref().map(|topics| topics.iter().map(as_batched).collect());
    let group = OffsetFetchRequestGroup { group_id: request.group_id, topics, ..Default::default() };
    let (error_code, topics) = match fetch(call, group, request.require_stable).await {
        Ok(topics) => (ErrorCode::NONE, topics.into_iter().map(as_single).collect()),
        Err(code) if call.version >= TOP_LEVEL_ERROR_VERSION => (code, Vec::new()),
        Err(code) => {
            (code, request.topics.iter().flatten().map(|topic| as_single(refused(&as_batched(topic), code))).collect())
        }
    };
    OffsetFetchResponse { error_code, topics, ..Default::default() }
}

/// A client that asks for all of a group's offsets is shown only those of the topics that it may describe.
async fn fetch(
    call: &Call,
    mut group: OffsetFetchRequestGroup,
    require_stable: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
    call.require(Operation::Describe, ResourceType::Group, &group.group_id)?;
    let judge = |topic: &OffsetFetchRequestTopics| {
        let id = (call.version >= FIRST_VERSION_WITH_TOPIC_IDS).then_some(topic.topic_id);
        call.require_on_topic(Operation::Describe, &topic.name, id)
    };
    let denied = group.topics.as_mut().map(|named| take_refused(named, judge, refused));
    let mut topics = groups::fetch_offsets(&call.shard, group, call.version, require_stable).await?;
    match denied {
        Some(denied) => topics.extend(denied),
        None => topics.retain(|topic| call.may_quietly(Operation::Describe, ResourceType::Topic, &topic.name)),
    }
    Ok(topics)
}

fn as_batched(topic: &OffsetFetchRequestTopic) -> OffsetFetchRequestTopics {
    let partition_indexes = topic.partition_indexes.clone();
    OffsetFetchRequestTopics { name: topic.name.clone(), partition_indexes, ..Default::default() }
}

fn as_single(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| OffsetFetchResponsePartition {
        partition_index: partition.partition_index,
        committed_offset: partition.committed_offset,
        committed_leader_epoch: partition.committed_leader_epoch,
        metadata: partition.metadata,
        error_code: partition.error_code,
    });
    OffsetFetchResponseTopic { name: topic.name, partitions: partitions.collect() }
}

fn refused(topic: &OffsetFetchRequestTopics, error_code: ErrorCode) -> OffsetFetchResponseTopics {
    let partitions = topic.partition_indexes.iter().map(|&partition_index| OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: -1,
        error_code,
        ..Default::default()
    });
    OffsetFetchResponseTopics { name: topic.name.clone(), topic_id: topic.topic_id, partitions: partitions.collect() }
}

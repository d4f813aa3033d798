//! OffsetCommit, versions 2-10.
//!
//! Unlike Kafka, a commit too large for one batch is split over several rather than refused. A crash before its answer
//! may then keep some of its partitions and not others.

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use bobbin_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use bobbin_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use bobbin_shard::groups;

use crate::api::Call;
use crate::api::rights::take_refused;

const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

pub(super) async fn handle(call: Call, mut request: OffsetCommitRequest) -> OffsetCommitResponse {
    let on_group = call.require(Operation::Read, ResourceType::Group, &request.group_id);
    let judge = |topic: &OffsetCommitRequestTopic| {
        let id = (call.version >= FIRST_VERSION_WITH_TOPIC_IDS).then_some(topic.topic_id);
        on_group.and_then(|()| call.require_on_topic(Operation::Read, &topic.name, id))
    };
    let mut topics = take_refused(&mut request.topics, judge, refused);
    if !request.topics.is_empty() {
        topics.extend(groups::commit_offsets(&call.shard, request, call.version).await.topics);
    }
    OffsetCommitResponse { topics, ..Default::default() }
}

fn refused(topic: &OffsetCommitRequestTopic, error_code: ErrorCode) -> OffsetCommitResponseTopic {
    let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
    let partitions = indexes.map(|partition_index| OffsetCommitResponsePartition { partition_index, error_code });
    OffsetCommitResponseTopic { name: topic.name.clone(), topic_id: topic.topic_id, partitions: partitions.collect() }
}

//! OffsetDelete, version 0 (KIP-496).
//!
//! Unlike Kafka, a topic that is named twice is always answered twice. Kafka merges the two if any partition in the
//! request does not exist.

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::offset_delete_request::OffsetDeleteRequestTopic;
use bobbin_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use bobbin_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use bobbin_shard::groups;

use super::require_name;
use crate::api::Call;
use crate::api::rights::take_refused;

pub(super) async fn handle(call: Call, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    match delete(&call, request).await {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    }
}

async fn delete(call: &Call, mut request: OffsetDeleteRequest) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode> {
    call.require(Operation::Delete, ResourceType::Group, &request.group_id)?;
    require_name(&request.group_id)?;
    let judge = |topic: &OffsetDeleteRequestTopic| call.require(Operation::Read, ResourceType::Topic, &topic.name);
    let mut topics = take_refused(&mut request.topics, judge, refused);
    topics.extend(groups::delete_offsets(&call.shard, request).await?);
    Ok(topics)
}

fn refused(topic: &OffsetDeleteRequestTopic, error_code: ErrorCode) -> OffsetDeleteResponseTopic {
    let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
    let partitions = indexes.map(|partition_index| OffsetDeleteResponsePartition { partition_index, error_code });
    OffsetDeleteResponseTopic { name: topic.name.clone(), partitions: partitions.collect() }
}

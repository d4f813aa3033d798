//! ConsumerGroupHeartbeat, versions 0 and 1 (KIP-848).
//!
//! Unlike Kafka, a regular expression is matched before the answer, and again as soon as a topic comes or goes, or
//! the ACLs change. It matches, for each member, only the topics that this member may describe.

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use bobbin_shard::groups::consumer;

use crate::api::Call;

pub(super) async fn handle(call: Call, request: ConsumerGroupHeartbeatRequest) -> ConsumerGroupHeartbeatResponse {
    let refusal = |error_code| ConsumerGroupHeartbeatResponse { error_code, ..Default::default() };
    heartbeat(call, request).await.unwrap_or_else(refusal)
}

async fn heartbeat(
    call: Call,
    request: ConsumerGroupHeartbeatRequest,
) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
    call.require(Operation::Read, ResourceType::Group, &request.group_id)?;
    let mut names = request.subscribed_topic_names.iter().flatten();
    names.try_for_each(|name| call.require(Operation::Describe, ResourceType::Topic, name))?;
    let viewer = call.viewer();
    consumer::heartbeat(&call.shard, request, call.version, call.client_id, call.client.address.ip(), viewer).await
}

//! ConsumerGroupHeartbeat, versions 0 and 1 (KIP-848).
//!
//! Unlike Kafka, a regular expression is matched before the answer, and again as soon as a topic comes or goes.

use bobbin_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use bobbin_shard::groups::consumer;

use crate::api::Call;

pub(super) async fn handle(call: Call, request: ConsumerGroupHeartbeatRequest) -> ConsumerGroupHeartbeatResponse {
    let outcome = consumer::heartbeat(&call.shard, request, call.version, call.client_id, call.client.address.ip());
    outcome.await.unwrap_or_else(|error_code| ConsumerGroupHeartbeatResponse { error_code, ..Default::default() })
}

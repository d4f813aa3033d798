//! JoinGroup, versions 0-9.
//!
//! Unlike Kafka, a join that the same member's next one replaces is answered, with REBALANCE_IN_PROGRESS, and a
//! returning static member is let into a group that has reached `group.max.size`.

use bobbin_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use bobbin_shard::groups;

use super::admit_member;
use crate::api::Call;

pub(super) async fn handle(call: Call, request: JoinGroupRequest) -> JoinGroupResponse {
    let member_id = request.member_id.clone();
    let outcome = async {
        admit_member(&call, &request.group_id)?;
        groups::join(&call.shard, request, call.version, call.client_id, call.client.address.ip()).await
    };
    let refusal = |error_code| JoinGroupResponse { error_code, member_id, protocol_name: None, ..Default::default() };
    outcome.await.unwrap_or_else(refusal)
}

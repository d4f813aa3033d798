//! Heartbeat, versions 0-4.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{HeartbeatRequest, HeartbeatResponse};
use bobbin_shard::groups;

use super::admit_member;
use crate::api::Call;

pub(super) async fn handle(call: Call, request: HeartbeatRequest) -> HeartbeatResponse {
    let outcome = async {
        admit_member(&call, &request.group_id)?;
        groups::heartbeat(&call.shard, request).await
    };
    let error_code = match outcome.await {
        // Sessions start afresh when the load ends, so the member has nothing to do.
        Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => ErrorCode::NONE,
        Ok(code) | Err(code) => code,
    };
    HeartbeatResponse { error_code, ..Default::default() }
}

//! SyncGroup, versions 0-5.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use bobbin_shard::groups;

use super::admit_member;
use crate::api::Call;

/// From this version a member must say which protocol it believes the group to use (KIP-559).
const NAMED_PROTOCOL_VERSION: i16 = 5;

pub(super) async fn handle(call: Call, request: SyncGroupRequest) -> SyncGroupResponse {
    sync(call, request).await.unwrap_or_else(|error_code| SyncGroupResponse { error_code, ..Default::default() })
}

async fn sync(call: Call, request: SyncGroupRequest) -> Result<SyncGroupResponse, ErrorCode> {
    if call.version >= NAMED_PROTOCOL_VERSION && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    admit_member(&call, &request.group_id)?;
    groups::sync(&call.shard, request).await.map_err(|code| match code {
        // Clients do not expect this code from a sync. Joining again is what they would have to do.
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => ErrorCode::REBALANCE_IN_PROGRESS,
        other => other,
    })
}

//! LeaveGroup, versions 0-5.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::leave_group_response::MemberResponse;
use bobbin_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};
use bobbin_shard::groups;

use super::admit_member;
use crate::api::Call;

/// From this version a request holds a list of members, each with its own error (KIP-345).
const BATCHED_VERSION: i16 = 3;

pub(super) async fn handle(call: Call, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let (error_code, members) = match leave(&call, request).await {
        Ok(members) if call.version >= BATCHED_VERSION => (ErrorCode::NONE, members),
        Ok(members) => (members[0].error_code, Vec::new()),
        Err(code) => (code, Vec::new()),
    };
    LeaveGroupResponse { error_code, members, ..Default::default() }
}

async fn leave(call: &Call, request: LeaveGroupRequest) -> Result<Vec<MemberResponse>, ErrorCode> {
    admit_member(call, &request.group_id)?;
    let leavers = if call.version >= BATCHED_VERSION {
        request.members
    } else {
        vec![MemberIdentity { member_id: request.member_id, ..Default::default() }]
    };
    let codes = groups::leave(&call.shard, request.group_id, leavers.clone()).await?;
    let members = leavers.into_iter().zip(codes).map(|(leaver, error_code)| MemberResponse {
        member_id: leaver.member_id,
        group_instance_id: leaver.group_instance_id,
        error_code,
    });
    Ok(members.collect())
}

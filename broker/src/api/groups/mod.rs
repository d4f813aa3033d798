//! The APIs of consumer groups and their offsets.
//!
//! ConsumerGroupHeartbeat and ConsumerGroupDescribe (KIP-848) are not offered. Admin clients then use DescribeGroups,
//! and a consumer needs `group.protocol=classic`.

mod delete_groups;
mod describe_groups;
mod find_coordinator;
mod heartbeat;
mod join_group;
mod leave_group;
mod list_groups;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod sync_group;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{
    DeleteGroupsRequest, DescribeGroupsRequest, FindCoordinatorRequest, HeartbeatRequest, JoinGroupRequest,
    LeaveGroupRequest, ListGroupsRequest, OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest,
    SyncGroupRequest,
};

use super::{Api, api};

pub(super) const APIS: &[Api] = &[
    api!(OffsetCommitRequest, offset_commit::handle),
    api!(OffsetFetchRequest, offset_fetch::handle),
    api!(FindCoordinatorRequest, find_coordinator::handle),
    api!(JoinGroupRequest, join_group::handle),
    api!(HeartbeatRequest, heartbeat::handle),
    api!(LeaveGroupRequest, leave_group::handle),
    api!(SyncGroupRequest, sync_group::handle),
    api!(DescribeGroupsRequest, describe_groups::handle),
    api!(ListGroupsRequest, list_groups::handle),
    api!(DeleteGroupsRequest, delete_groups::handle),
    api!(OffsetDeleteRequest, offset_delete::handle),
];

/// A group with members needs a name. One that only keeps offsets does not, as old clients default to none.
fn require_name(group_id: &str) -> Result<(), ErrorCode> {
    if group_id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(()) }
}

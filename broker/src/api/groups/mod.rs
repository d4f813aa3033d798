//! The APIs of consumer groups and their offsets.

mod consumer_group_describe;
mod consumer_group_heartbeat;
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
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, DeleteGroupsRequest, DescribeGroupsRequest,
    FindCoordinatorRequest, HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, ListGroupsRequest,
    OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest, SyncGroupRequest,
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
    api!(ConsumerGroupHeartbeatRequest, consumer_group_heartbeat::handle),
    api!(ConsumerGroupDescribeRequest, consumer_group_describe::handle),
];

/// Without an authorizer, all that a group allows: Read, Delete, Describe, DescribeConfigs and AlterConfigs.
const GROUP_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;

/// A group with members needs a name. One that only keeps offsets does not, as old clients default to none.
fn require_name(group_id: &str) -> Result<(), ErrorCode> {
    if group_id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(()) }
}

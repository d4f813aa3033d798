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

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, DeleteGroupsRequest, DescribeGroupsRequest,
    FindCoordinatorRequest, HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, ListGroupsRequest,
    OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest, SyncGroupRequest,
};

use super::{Api, Call, api};

pub(super) const APIS: &[Api] = &[
    api!(OffsetCommitRequest, offset_commit::handle, needs: [Read on Group, Read on Topic]),
    api!(OffsetFetchRequest, offset_fetch::handle, needs: [Describe on Group, Describe on Topic]),
    api!(FindCoordinatorRequest, find_coordinator::handle, needs: [Describe on Group, Describe on TransactionalId, ClusterAction on Cluster]),
    api!(JoinGroupRequest, join_group::handle, needs: [Read on Group]),
    api!(HeartbeatRequest, heartbeat::handle, needs: [Read on Group]),
    api!(LeaveGroupRequest, leave_group::handle, needs: [Read on Group]),
    api!(SyncGroupRequest, sync_group::handle, needs: [Read on Group]),
    api!(DescribeGroupsRequest, describe_groups::handle, needs: [Describe on Group]),
    api!(ListGroupsRequest, list_groups::handle, needs: [Describe on Group, Describe on Cluster]),
    api!(DeleteGroupsRequest, delete_groups::handle, needs: [Delete on Group]),
    api!(OffsetDeleteRequest, offset_delete::handle, needs: [Delete on Group, Read on Topic]),
    api!(ConsumerGroupHeartbeatRequest, consumer_group_heartbeat::handle, needs: [Read on Group, Describe on Topic]),
    api!(ConsumerGroupDescribeRequest, consumer_group_describe::handle, needs: [Describe on Group, Describe on Topic]),
];

/// What every request of a classic group's member must pass.
fn admit_member(call: &Call, group_id: &str) -> Result<(), ErrorCode> {
    call.require(Operation::Read, ResourceType::Group, group_id)?;
    require_name(group_id)
}

/// A group with members needs a name. One that only keeps offsets does not, as old clients default to none.
fn require_name(group_id: &str) -> Result<(), ErrorCode> {
    if group_id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(()) }
}

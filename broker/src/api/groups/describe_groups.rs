//! DescribeGroups, versions 0-6. It knows only classic groups: the others are for ConsumerGroupDescribe.
//!
//! Unlike Kafka, a group that is named twice is described once, so that a small request cannot ask for a huge response.

use std::collections::BTreeSet;

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::messages::describe_groups_response::DescribedGroup;
use bobbin_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::groups;

use crate::api::Call;

/// From this version an unknown group is an error, and not only Dead (KIP-1043).
const NOT_FOUND_VERSION: i16 = 6;

pub(super) async fn handle(call: Call, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let mut seen = BTreeSet::new();
    let mut groups = Vec::new();
    for group_id in request.groups.into_iter().filter(|group_id| seen.insert(group_id.clone())) {
        let mut group = describe(&call, group_id).await;
        if request.include_authorized_operations && !group.error_code.is_error() {
            group.authorized_operations = call.operations(ResourceType::Group, &group.group_id);
        }
        groups.push(group);
    }
    DescribeGroupsResponse { groups, ..Default::default() }
}

async fn describe(call: &Call, group_id: Str) -> DescribedGroup {
    if let Err(error_code) = call.require(Operation::Describe, ResourceType::Group, &group_id) {
        return DescribedGroup { error_code, group_id, ..Default::default() };
    }
    let dead = |group_id| DescribedGroup { group_id, group_state: Str::from("Dead"), ..Default::default() };
    match groups::describe(&call.shard, group_id.clone()).await {
        Ok(Ok(group)) => group,
        Ok(Err(_)) if call.version < NOT_FOUND_VERSION => dead(group_id),
        Ok(Err(why)) => {
            DescribedGroup { error_code: ErrorCode::GROUP_ID_NOT_FOUND, error_message: Some(why), ..dead(group_id) }
        }
        Err(error_code) => DescribedGroup { error_code, group_id, ..Default::default() },
    }
}

//! ConsumerGroupDescribe, versions 0 and 1 (KIP-848).
//!
//! Unlike Kafka, a group that is named twice is described once, so that a small request cannot ask for a huge response.

use std::collections::BTreeSet;

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::messages::consumer_group_describe_response::DescribedGroup;
use bobbin_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::groups::consumer;

use super::require_name;
use crate::api::Call;

pub(super) async fn handle(call: Call, request: ConsumerGroupDescribeRequest) -> ConsumerGroupDescribeResponse {
    let is_enabled = consumer::is_enabled(&call.shard.settings.current());
    let mut seen = BTreeSet::new();
    let mut groups = Vec::new();
    for group_id in request.group_ids.into_iter().filter(|group_id| seen.insert(group_id.clone())) {
        let mut group = match is_enabled {
            true => describe(&call, group_id).await,
            false => refusal(group_id, ErrorCode::UNSUPPORTED_VERSION, None),
        };
        if request.include_authorized_operations && !group.error_code.is_error() {
            group.authorized_operations = call.operations(ResourceType::Group, &group.group_id);
        }
        groups.push(group);
    }
    ConsumerGroupDescribeResponse { groups, ..Default::default() }
}

async fn describe(call: &Call, group_id: Str) -> DescribedGroup {
    let outcome = async {
        call.require(Operation::Describe, ResourceType::Group, &group_id)?;
        require_name(&group_id)?;
        consumer::describe(&call.shard, group_id.clone()).await
    };
    match outcome.await {
        Ok(Ok(group)) if !may_see_assignments(call, &group) => {
            let why = "The group has described topic(s) that the client is not authorized to describe.";
            refusal(group_id, ErrorCode::TOPIC_AUTHORIZATION_FAILED, Some(why.into()))
        }
        Ok(Ok(group)) => group,
        // Admin clients go on to DescribeGroups after this code.
        Ok(Err(why)) => refusal(group_id, ErrorCode::GROUP_ID_NOT_FOUND, Some(why)),
        Err(error_code) => refusal(group_id, error_code, None),
    }
}

fn may_see_assignments(call: &Call, group: &DescribedGroup) -> bool {
    let assignments = group.members.iter().flat_map(|member| [&member.assignment, &member.target_assignment]);
    let mut topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
    topics.all(|topic| call.may(Operation::Describe, ResourceType::Topic, &topic.topic_name))
}

fn refusal(group_id: Str, error_code: ErrorCode, error_message: Option<Str>) -> DescribedGroup {
    DescribedGroup { group_id, error_code, error_message, ..Default::default() }
}

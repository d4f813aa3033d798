//! ListGroups, versions 0-5.
//!
//! Tools ask every broker, so on a shard-aware listener each shard lists only the groups that it coordinates.

use std::collections::BTreeSet;

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::Str;
use bobbin_protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use bobbin_shard::groups;

use crate::api::Call;

pub(super) async fn handle(call: Call, request: ListGroupsRequest) -> ListGroupsResponse {
    let listed = match call.client.listener.is_shard_aware {
        true => groups::list_here(call.shard.clone()).await,
        false => groups::list(&call.shard).await,
    };
    match listed {
        Ok(mut groups) => {
            let (states, types) = (Filter::new(&request.states_filter), Filter::new(&request.types_filter));
            groups.retain(|group| states.admits(&group.group_state) && types.admits(&group.group_type));
            if !call.may_everywhere(Operation::Describe) {
                groups.retain(|group| call.may_quietly(Operation::Describe, ResourceType::Group, &group.group_id));
            }
            ListGroupsResponse { groups, ..Default::default() }
        }
        Err(error_code) => ListGroupsResponse { error_code, ..Default::default() },
    }
}

/// Names in any case. An empty filter admits everything.
struct Filter(BTreeSet<String>);

impl Filter {
    fn new(names: &[Str]) -> Filter {
        Filter(names.iter().map(|name| name.trim().to_ascii_lowercase()).collect())
    }

    fn admits(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.contains(&name.to_ascii_lowercase())
    }
}

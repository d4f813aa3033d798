//! DeleteGroups, versions 0-3.
//!
//! Unlike Kafka, results come in the request's order, and a deletion too large for one batch is split over several. A
//! crash before its answer may then leave the group with some of its offsets.

use std::collections::BTreeSet;

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::messages::delete_groups_response::DeletableGroupResult;
use bobbin_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::groups;
use futures_util::{StreamExt, stream};

use crate::api::Call;

/// Enough for deletions to share disk writes, few enough not to flood the other shards' mailboxes.
const DELETIONS_AT_ONCE: usize = 64;

pub(super) async fn handle(call: Call, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let mut seen = BTreeSet::new();
    let distinct = request.groups_names.into_iter().filter(|group_id| seen.insert(group_id.clone()));
    let deletions = stream::iter(distinct).map(|group_id| delete(&call, group_id));
    DeleteGroupsResponse { results: deletions.buffered(DELETIONS_AT_ONCE).collect().await, ..Default::default() }
}

async fn delete(call: &Call, group_id: Str) -> DeletableGroupResult {
    let outcome = async {
        call.require(Operation::Delete, ResourceType::Group, &group_id)?;
        groups::delete(&call.shard, group_id.clone()).await
    };
    let error_code = outcome.await.err().unwrap_or(ErrorCode::NONE);
    DeletableGroupResult { group_id, error_code, error_message: None }
}

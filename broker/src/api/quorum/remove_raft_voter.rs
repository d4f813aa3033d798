//! RemoveRaftVoter, version 0.

use bobbin_cluster::{Operation, Refusal};
use bobbin_protocol::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};
use bobbin_shard::controller;

use super::voter;
use crate::api::Call;
use crate::api::controller::verdict;

pub(super) async fn handle(call: Call, request: RemoveRaftVoterRequest) -> RemoveRaftVoterResponse {
    let (error_code, error_message) = verdict(remove(&call, &request).await);
    RemoveRaftVoterResponse { throttle_time_ms: 0, error_code, error_message }
}

async fn remove(call: &Call, request: &RemoveRaftVoterRequest) -> Result<(), Refusal> {
    call.require_on_cluster(Operation::Alter)?;
    let voter = voter(call, request.cluster_id.as_deref(), request.voter_id, request.voter_directory_id)?;
    controller::remove_voter(&call.shard, voter).await
}

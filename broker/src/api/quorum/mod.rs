//! Requests about the controllers' quorum (KIP-853). Any node takes them to the active controller.

mod add_raft_voter;
mod describe_quorum;
mod remove_raft_voter;

use bobbin_cluster::{Refusal, Voter};
use bobbin_protocol::messages::{AddRaftVoterRequest, DescribeQuorumRequest, RemoveRaftVoterRequest};
use bobbin_protocol::{ErrorCode, NodeId, Str, Uuid};
use bobbin_settings::keys;

use super::{Api, Call, api};

pub(super) const APIS: &[Api] = &[
    api!(DescribeQuorumRequest, describe_quorum::handle, needs: [Describe on Cluster]),
    api!(AddRaftVoterRequest, add_raft_voter::handle, needs: [Alter on Cluster]),
    api!(RemoveRaftVoterRequest, remove_raft_voter::handle, needs: [Alter on Cluster]),
];

/// The listener by which controllers reach each other: the first of `controller.listener.names`.
fn listener_name(call: &Call) -> Str {
    let names = call.shard.settings.get(&keys::CONTROLLER_LISTENER_NAMES).unwrap_or_default();
    names.first().map_or_else(Str::default, |name| name.to_uppercase().into())
}

/// The voter that a request names. It need not name the cluster.
fn voter(call: &Call, cluster_id: Option<&str>, id: i32, folder_id: Uuid) -> Result<Voter, Refusal> {
    let ours = &call.shard.identity.cluster_id;
    if cluster_id.is_some_and(|named| named != ours) {
        let message = format!("The request is for another cluster. This one has the id {ours}.");
        return Err(Refusal::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
    }
    if id < 0 || folder_id == Uuid::ZERO {
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, "A voter needs a node id and a directory id."));
    }
    Ok(Voter { node: NodeId(id), folder_id })
}

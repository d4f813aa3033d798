//! AddRaftVoter, versions 0 and 1.
//!
//! Unlike Kafka, the answer waits until the change is committed even if the request asks for less.

use bobbin_cluster::{Operation, Refusal};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{AddRaftVoterRequest, AddRaftVoterResponse};
use bobbin_settings::Address;
use bobbin_shard::controller;
use bobbin_shard::waiting::within;

use super::{listener_name, voter};
use crate::api::Call;
use crate::api::controller::{patience, verdict};

/// No name in the DNS is longer.
const MAX_HOST_BYTES: usize = 255;

pub(super) async fn handle(call: Call, request: AddRaftVoterRequest) -> AddRaftVoterResponse {
    let (error_code, error_message) = verdict(add(&call, &request).await);
    AddRaftVoterResponse { throttle_time_ms: 0, error_code, error_message }
}

async fn add(call: &Call, request: &AddRaftVoterRequest) -> Result<(), Refusal> {
    call.require_on_cluster(Operation::Alter)?;
    let voter = voter(call, request.cluster_id.as_deref(), request.voter_id, request.voter_directory_id)?;
    let added = controller::add_voter(&call.shard, voter, address(call, request)?);
    within(&call.shard.env, patience(request.timeout_ms), added).await.unwrap_or_else(|| {
        let message = format!("{voter} is not a voter yet. It must be running, and catch up with the metadata log.");
        Err(Refusal::new(ErrorCode::REQUEST_TIMED_OUT, message))
    })
}

fn address(call: &Call, request: &AddRaftVoterRequest) -> Result<Address, Refusal> {
    let name = listener_name(call);
    let invalid = |why: &str| Refusal::new(ErrorCode::INVALID_REQUEST, format!("The voter's {name} listener {why}."));
    let listener = request.listeners.iter().find(|listener| listener.name.eq_ignore_ascii_case(&name));
    let listener = listener.ok_or_else(|| invalid("is missing from the request"))?;
    let is_usable = (1..=MAX_HOST_BYTES).contains(&listener.host.len()) && listener.port != 0;
    let address = Address::parse(&format!("{}:{}", listener.host, listener.port)).ok().filter(|_| is_usable);
    address.ok_or_else(|| invalid("needs a host name or an IP address, and a port"))
}

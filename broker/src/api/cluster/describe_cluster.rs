//! DescribeCluster, versions 0 to 2: the brokers, or on a controller's listener, the voters (KIP-919).

use std::time::Duration;

use bobbin_cluster::{Broker, MemberView, Operation};
use bobbin_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use bobbin_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};
use bobbin_protocol::{ErrorCode, NodeId, Str};
use bobbin_shard::controller;
use bobbin_shard::waiting::within;

use crate::api::{Call, view};

/// The kinds of endpoint that a client may believe it has reached.
const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

/// Longer than an election takes. After that the client is told that there is no active controller, and asks again.
const ELECTION_PATIENCE: Duration = Duration::from_secs(3);

pub(super) async fn handle(call: Call, request: DescribeClusterRequest) -> DescribeClusterResponse {
    if call.client.listener.is_controller
        && let Err(refusal) = call.require_on_cluster(Operation::Alter)
    {
        return refuse(refusal.code, refusal.message);
    }
    let (controller_id, brokers) = match (request.endpoint_type, call.client.listener.is_controller) {
        (BROKER_ENDPOINT, false) => brokers(&call, request.include_fenced_brokers),
        (CONTROLLER_ENDPOINT, true) => controllers(&call).await,
        (BROKER_ENDPOINT, true) => return mismatch(&call, "CONTROLLER", "BROKER"),
        (CONTROLLER_ENDPOINT, false) => return mismatch(&call, "BROKER", "CONTROLLER"),
        (other, _) => {
            return refuse(ErrorCode::UNSUPPORTED_ENDPOINT_TYPE, format!("Unsupported endpoint type {other}"));
        }
    };
    DescribeClusterResponse {
        endpoint_type: request.endpoint_type,
        cluster_id: Str::copy_from(&call.shard.identity.cluster_id),
        controller_id,
        brokers,
        cluster_authorized_operations: call.cluster_operations(request.include_cluster_authorized_operations),
        ..DescribeClusterResponse::default()
    }
}

fn mismatch(call: &Call, actual: &str, wanted: &str) -> DescribeClusterResponse {
    // Version 0 has no code for this.
    let code = if call.version == 0 { ErrorCode::INVALID_REQUEST } else { ErrorCode::MISMATCHED_ENDPOINT_TYPE };
    refuse(
        code,
        format!("The request was sent to an endpoint of type {actual}, but we wanted an endpoint of type {wanted}"),
    )
}

fn refuse(error_code: ErrorCode, message: String) -> DescribeClusterResponse {
    DescribeClusterResponse { error_code, error_message: Some(message.into()), ..DescribeClusterResponse::default() }
}

fn brokers(call: &Call, include_fenced: bool) -> (i32, Vec<DescribeClusterBroker>) {
    let image = call.shard.metadata.image();
    let describe = |Broker { id, host, port, rack }, is_fenced| DescribeClusterBroker {
        broker_id: id,
        host,
        port,
        rack,
        is_fenced,
    };
    let mut brokers: Vec<_> = call.brokers(&image).reachable().map(|broker| describe(broker, false)).collect();
    if include_fenced {
        brokers.extend(call.brokers(&image).fenced().map(|broker| describe(broker, true)));
    }
    (view::controller_id(call, &image), brokers)
}

async fn controllers(call: &Call) -> (i32, Vec<DescribeClusterBroker>) {
    let describe = |node: NodeId, host: String, port: u16| DescribeClusterBroker {
        broker_id: node.0,
        host: host.into(),
        port: port.into(),
        ..Default::default()
    };
    let shard = &call.shard;
    let Some(Ok(quorum)) = within(&shard.env, ELECTION_PATIENCE, controller::describe_quorum(shard)).await else {
        let own = shard.settings.current().controller_address();
        return (-1, own.map(|address| describe(shard.node, address.host, address.port)).into_iter().collect());
    };
    let voter = |member: MemberView| member.address.map(|(host, port)| describe(member.voter.node, host, port));
    (quorum.leader.0, quorum.voters.into_iter().filter_map(voter).collect())
}

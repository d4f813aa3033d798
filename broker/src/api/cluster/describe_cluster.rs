//! DescribeCluster, versions 0 to 2.

use bobbin_cluster::Broker;
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use bobbin_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use crate::api::{Call, view};

/// The kinds of endpoint that a client may believe it has reached (KIP-919).
const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub(super) async fn handle(call: Call, request: DescribeClusterRequest) -> DescribeClusterResponse {
    let (error_code, message) = match request.endpoint_type {
        BROKER_ENDPOINT => return describe(&call, &request),
        CONTROLLER_ENDPOINT => (
            ErrorCode::MISMATCHED_ENDPOINT_TYPE,
            "The request was sent to an endpoint of type BROKER, but we wanted an endpoint of type CONTROLLER".into(),
        ),
        other => (ErrorCode::UNSUPPORTED_ENDPOINT_TYPE, format!("Unsupported endpoint type {other}").into()),
    };
    DescribeClusterResponse { error_code, error_message: Some(message), ..DescribeClusterResponse::default() }
}

fn describe(call: &Call, request: &DescribeClusterRequest) -> DescribeClusterResponse {
    let image = call.shard.metadata.image();
    let broker =
        |Broker { id, host, port, rack }| DescribeClusterBroker { broker_id: id, host, port, rack, is_fenced: false };
    DescribeClusterResponse {
        cluster_id: image.cluster_id.clone(),
        controller_id: view::controller_id(call, &image),
        brokers: call.brokers(&image).reachable().map(broker).collect(),
        cluster_authorized_operations: view::cluster_operations(request.include_cluster_authorized_operations),
        ..DescribeClusterResponse::default()
    }
}

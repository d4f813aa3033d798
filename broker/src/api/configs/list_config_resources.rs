//! ListConfigResources, versions 0 and 1.
//!
//! Difference from Kafka: there are no client metrics subscriptions, so none is ever listed.

use bobbin_cluster::Operation;
use bobbin_protocol::messages::list_config_resources_response::ConfigResource;
use bobbin_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};
use bobbin_protocol::{ErrorCode, Str};

use super::resource::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use crate::api::Call;

const KINDS: &[i8] = &[GROUP, CLIENT_METRICS, BROKER_LOGGER, BROKER, TOPIC];

pub(super) async fn handle(call: Call, request: ListConfigResourcesRequest) -> ListConfigResourcesResponse {
    if let Err(refusal) = call.require_on_cluster(Operation::DescribeConfigs) {
        return ListConfigResourcesResponse { error_code: refusal.code, ..Default::default() };
    }
    let wanted = match &request.resource_types[..] {
        _ if call.version == 0 => &[CLIENT_METRICS],
        [] => KINDS,
        given => given,
    };
    if !wanted.iter().all(|kind| KINDS.contains(kind)) {
        return ListConfigResourcesResponse { error_code: ErrorCode::UNSUPPORTED_VERSION, ..Default::default() };
    }
    let image = call.shard.metadata.image();
    let mut config_resources = Vec::new();
    for &resource_type in KINDS.iter().filter(|kind| wanted.contains(kind)) {
        let named = |resource_name: Str| ConfigResource { resource_name, resource_type };
        match resource_type {
            BROKER | BROKER_LOGGER => {
                config_resources.extend(call.brokers(&image).places().map(|place| named(place.to_string().into())));
            }
            TOPIC => config_resources.extend(image.topics().map(|topic| named(topic.name.clone()))),
            GROUP => config_resources.extend(image.configured_groups().map(|(group, _)| named(group.clone()))),
            _ => {}
        }
    }
    ListConfigResourcesResponse { config_resources, ..Default::default() }
}

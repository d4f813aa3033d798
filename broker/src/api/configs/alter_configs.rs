//! AlterConfigs, versions 0 to 2, and IncrementalAlterConfigs, versions 0 and 1.
//!
//! Differences from Kafka: the answer waits until every shard of this node runs by the new settings; a broker setting that is
//! unknown, that would have no effect or that adds or removes listeners is refused; and so are the settings of share and
//! streams groups, and client metrics.

use std::collections::{HashMap, HashSet};

use bobbin_cluster::{Alteration, ConfigOwner, Operation, Refusal};
use bobbin_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
    alter_configs_response, incremental_alter_configs_response,
};
use bobbin_protocol::{ErrorCode, NodeId, Str};
use bobbin_settings::Edit;
use bobbin_shard::controller;

use super::loggers;
use super::resource::{
    BROKER, BROKER_LOGGER, GROUP, TOPIC, authorize, identity, invalid, is_this_node, node_id, unserved,
};
use crate::api::Call;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// One resource of either request.
struct Resource {
    kind: i8,
    name: Str,
    replaces_all: bool,
    /// Each is a key, an operation and a value.
    operations: Vec<(Str, i8, Option<Str>)>,
}

pub(super) async fn handle(call: Call, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let resources = request.resources.into_iter().map(|resource| Resource {
        kind: resource.resource_type,
        name: resource.resource_name,
        replaces_all: true,
        operations: resource.configs.into_iter().map(|config| (config.name, SET, config.value)).collect(),
    });
    let answer = |(Resource { kind, name, .. }, error_code, error_message)| {
        alter_configs_response::AlterConfigsResourceResponse {
            error_code,
            error_message,
            resource_type: kind,
            resource_name: name,
        }
    };
    let outcomes = alter(&call, resources.collect(), request.validate_only).await;
    AlterConfigsResponse { throttle_time_ms: 0, responses: outcomes.into_iter().map(answer).collect() }
}

pub(super) async fn handle_incremental(
    call: Call,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let resources = request.resources.into_iter().map(|resource| Resource {
        kind: resource.resource_type,
        name: resource.resource_name,
        replaces_all: false,
        operations: resource.configs.into_iter().map(|it| (it.name, it.config_operation, it.value)).collect(),
    });
    let answer = |(Resource { kind, name, .. }, error_code, error_message)| {
        incremental_alter_configs_response::AlterConfigsResourceResponse {
            error_code,
            error_message,
            resource_type: kind,
            resource_name: name,
        }
    };
    let outcomes = alter(&call, resources.collect(), request.validate_only).await;
    IncrementalAlterConfigsResponse { throttle_time_ms: 0, responses: outcomes.into_iter().map(answer).collect() }
}

/// Each resource succeeds or fails alone.
async fn alter(call: &Call, resources: Vec<Resource>, validate_only: bool) -> Vec<(Resource, ErrorCode, Option<Str>)> {
    let mut mentions = HashMap::<_, usize>::new();
    resources.iter().for_each(|it| *mentions.entry(identity(it.kind, &it.name)).or_default() += 1);
    let mut results = vec![Ok(()); resources.len()];
    let (mut places, mut alterations) = (Vec::new(), Vec::new());
    for (place, resource) in resources.iter().enumerate() {
        let routed = match mentions[&identity(resource.kind, &resource.name)] {
            1 => route(call, resource, validate_only),
            _ => Err(invalid("Each resource must appear at most once.")),
        };
        match routed {
            Ok(Some(alteration)) => {
                results[place] = call.client.security.vet(&call.shard, &alteration).await;
                if results[place].is_ok() {
                    places.push(place);
                    alterations.push(alteration);
                }
            }
            Ok(None) => {}
            Err(refusal) => results[place] = Err(refusal),
        }
    }
    let is_for_this_node = alterations.iter().any(|it| it.owner == ConfigOwner::Node(Some(call.shard.node)));
    let decided = controller::alter_configs(&call.shard, alterations, validate_only).await;
    for (place, result) in places.into_iter().zip(decided) {
        results[place] = result;
    }
    if is_for_this_node && !validate_only {
        call.client.security.reload(&call.shard).await;
    }
    let outcome = |(resource, result)| match result {
        Ok(()) => (resource, ErrorCode::NONE, None),
        Err(Refusal { code, message }) => (resource, code, Some(message.into())),
    };
    resources.into_iter().zip(results).map(outcome).collect()
}

/// What the controller must decide. Log levels are this node's own, so they change on the spot.
fn route(call: &Call, resource: &Resource, validate_only: bool) -> Result<Option<Alteration>, Refusal> {
    let edits = edits(&resource.operations)?;
    let is_controllers_log =
        resource.kind == BROKER_LOGGER && !resource.replaces_all && call.client.listener.is_controller;
    let operation = if is_controllers_log { Operation::ClusterAction } else { Operation::AlterConfigs };
    authorize(call, operation, resource.kind, &resource.name)?;
    let owner = match (resource.kind, &*resource.name) {
        (TOPIC, _) => ConfigOwner::Topic(resource.name.clone()),
        (BROKER, "") => ConfigOwner::Node(None),
        (BROKER, name) if is_this_node(call, node_id(name)?) => ConfigOwner::Node(Some(call.shard.node)),
        // A client of the controllers has no other way to a broker's settings.
        (BROKER, name) if call.client.listener.is_controller => ConfigOwner::Node(Some(registered(call, name)?)),
        (BROKER, name) => {
            return Err(invalid(format!("Unexpected broker id, expected {}, but received {name}", call.broker_id())));
        }
        (BROKER_LOGGER, name) if !resource.replaces_all => {
            return loggers::alter(call, name, &edits, validate_only).map(|()| None);
        }
        (GROUP, _) => ConfigOwner::Group(resource.name.clone()),
        (kind, _) => return Err(unserved(kind)),
    };
    Ok(Some(Alteration { owner, replaces_all: resource.replaces_all, edits }))
}

fn registered(call: &Call, name: &str) -> Result<NodeId, Refusal> {
    let id = NodeId(node_id(name)?);
    let unknown = || Refusal::new(ErrorCode::BROKER_ID_NOT_REGISTERED, format!("No broker has the id {id}."));
    call.shard.metadata.image().node(id).map(|_| id).ok_or_else(unknown)
}

fn edits(operations: &[(Str, i8, Option<Str>)]) -> Result<Vec<(Str, Edit)>, Refusal> {
    let mut seen = HashSet::new();
    if !operations.iter().all(|(key, ..)| seen.insert(key)) {
        return Err(invalid("Error due to duplicate config keys"));
    }
    let nulls = operations.iter().filter(|(_, operation, value)| *operation != DELETE && value.is_none());
    let nulls: Vec<&str> = nulls.map(|(key, ..)| &**key).collect();
    if !nulls.is_empty() {
        return Err(invalid(format!("Null value not supported for : {}", nulls.join(", "))));
    }
    let edit = |(key, operation, value): &(Str, i8, Option<Str>)| {
        let text = value.as_deref().unwrap_or_default().to_owned();
        let edit = match *operation {
            SET => Edit::Set(text),
            DELETE => Edit::Delete,
            APPEND => Edit::Append(text),
            SUBTRACT => Edit::Subtract(text),
            other => return Err(invalid(format!("Unknown operations type {other}"))),
        };
        Ok((key.clone(), edit))
    };
    operations.iter().map(edit).collect()
}

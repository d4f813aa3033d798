//! How requests name what has settings.

use bobbin_cluster::{Operation, Refusal, ResourceType};
use bobbin_protocol::ErrorCode;

use crate::api::Call;
use crate::api::rights::denial;

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const BROKER_LOGGER: i8 = 8;
pub(super) const CLIENT_METRICS: i8 = 16;
pub(super) const GROUP: i8 = 32;

/// Equal for two names of one resource: `1`, `01` and `+1` all name one broker.
pub(super) fn identity(kind: i8, name: &str) -> (i8, Result<i32, &str>) {
    let id = name.parse().ok().filter(|_| matches!(kind, BROKER | BROKER_LOGGER));
    (kind, id.ok_or(name))
}

/// A topic's or a group's settings need a right on it, and all others one on the cluster.
pub(super) fn authorize(call: &Call, operation: Operation, kind: i8, name: &str) -> Result<(), Refusal> {
    let on = |kind| if call.may(operation, kind, name) { Ok(()) } else { Err(denial(kind)) };
    match kind {
        TOPIC => on(ResourceType::Topic),
        GROUP => on(ResourceType::Group),
        BROKER | BROKER_LOGGER | CLIENT_METRICS => call.require_on_cluster(operation),
        _ => Err(unserved(kind)),
    }
}

/// The answer for a type of resource that has no settings here.
pub(super) fn unserved(kind: i8) -> Refusal {
    match kind {
        CLIENT_METRICS => {
            invalid("There are no client metrics subscriptions, because Bobbin collects no client metrics")
        }
        _ => invalid(format!("Unknown resource type {kind}")),
    }
}

pub(super) fn node_id(name: &str) -> Result<i32, Refusal> {
    name.parse().map_err(|_| invalid(format!("Node id must be an integer, but it is: {name}")))
}

/// Shards share their node's settings and log levels, so any of them answers to the id of any other.
pub(super) fn is_this_node(call: &Call, id: i32) -> bool {
    call.place(id).node == call.shard.node
}

pub(super) fn invalid(why: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, why)
}

//! How requests name what has settings.

use bobbin_cluster::Refusal;
use bobbin_protocol::ErrorCode;

use crate::api::Call;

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

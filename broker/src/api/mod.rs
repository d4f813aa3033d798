//! The requests that we serve: one table of them, and one handler file each.
//!
//! A handler is `async fn handle(Call, XRequest) -> XResponse`. It first runs when every earlier request on its
//! connection is answered, and no later one starts until it ends. Produce alone overlaps with its neighbours.
//! Its line in the table declares the [`rights`] that it may ask about. [`dispatch`] takes a request to it.

mod api_versions;
mod call;
mod client;
mod cluster;
mod configs;
mod controller;
mod dispatch;
mod groups;
mod log_dirs;
mod quorum;
mod records;
#[cfg(test)]
mod reference;
mod replicas;
mod rights;
mod security;
mod transactions;
mod view;

use std::ops::RangeInclusive;
use std::time::Duration;

use bobbin_protocol::{ApiKey, DecodeError, Reader};

use self::call::Call;
pub(crate) use self::client::{Client, Entrance};
use self::dispatch::{Answering, ReplyTo, start_in_turn};
pub(crate) use self::dispatch::{Refusal, Started, start};
pub(crate) use self::records::{SessionSlots, Sessions};

const FAMILIES: &[&[Api]] = &[
    records::APIS,
    groups::APIS,
    transactions::APIS,
    cluster::APIS,
    replicas::APIS,
    quorum::APIS,
    configs::APIS,
    log_dirs::APIS,
    security::APIS,
    &[api_versions::API],
];

/// All that a controller's listener offers (KIP-919). None of it needs a partition or a group on this node.
const ON_CONTROLLERS: &[ApiKey] = &[
    ApiKey::SASL_HANDSHAKE,
    ApiKey::API_VERSIONS,
    ApiKey::CREATE_TOPICS,
    ApiKey::DELETE_TOPICS,
    ApiKey::DESCRIBE_ACLS,
    ApiKey::CREATE_ACLS,
    ApiKey::DELETE_ACLS,
    ApiKey::DESCRIBE_CONFIGS,
    ApiKey::ALTER_CONFIGS,
    ApiKey::SASL_AUTHENTICATE,
    ApiKey::CREATE_PARTITIONS,
    ApiKey::ELECT_LEADERS,
    ApiKey::INCREMENTAL_ALTER_CONFIGS,
    ApiKey::ALTER_PARTITION_REASSIGNMENTS,
    ApiKey::LIST_PARTITION_REASSIGNMENTS,
    ApiKey::ALTER_CLIENT_QUOTAS,
    ApiKey::DESCRIBE_USER_SCRAM_CREDENTIALS,
    ApiKey::ALTER_USER_SCRAM_CREDENTIALS,
    ApiKey::DESCRIBE_QUORUM,
    ApiKey::DESCRIBE_CLUSTER,
    ApiKey::UNREGISTER_BROKER,
    ApiKey::ADD_RAFT_VOTER,
    ApiKey::REMOVE_RAFT_VOTER,
];

/// A request's timeout. A negative one has run out.
fn timeout(milliseconds: i32) -> Duration {
    Duration::from_millis(milliseconds.try_into().unwrap_or(0))
}

/// One line of the table.
struct Api {
    key: ApiKey,
    versions: RangeInclusive<i16>,
    /// Every right that the handler asks about. It is denied any other.
    needs: &'static [rights::Need],
    start: fn(Call, &mut Reader, ReplyTo) -> Result<Answering, DecodeError>,
}

/// The table's line for a request type, its handler and the rights that it needs, at every version that Kafka serves.
macro_rules! api {
    ($request:ty, $handle:path, needs: $needs:tt) => {
        $crate::api::Api {
            key: <$request as bobbin_protocol::Request>::KEY,
            versions: <$request as bobbin_protocol::Request>::VERSIONS,
            needs: $crate::api::needs!$needs,
            start: |call, body, reply_to| $crate::api::start_in_turn::<$request, _>(call, body, reply_to, $handle),
        }
    };
}
use api;

/// A list of rights, written as `[Read on Group, Describe on Topic]`.
macro_rules! needs {
    ($($operation:ident on $kind:ident),* $(,)?) => {
        &[$((bobbin_cluster::Operation::$operation, bobbin_cluster::ResourceType::$kind)),*]
    };
}
use needs;

fn served() -> impl Iterator<Item = &'static Api> {
    FAMILIES.iter().copied().flatten()
}

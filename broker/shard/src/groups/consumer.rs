//! The requests and the settings of the consumer group protocol (KIP-848).

use std::net::IpAddr;

use bobbin_cluster::Image;
use bobbin_coordinator::{Assignor, ConsumerConfig, GroupOverrides, Joiner, Viewer};
use bobbin_protocol::messages::consumer_group_describe_response::DescribedGroup;
use bobbin_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use bobbin_protocol::{ErrorCode, Str, Uuid};
use bobbin_settings::{BrokerSettings, GroupSettings, keys};

use super::catalog::Topics;
use super::requests::at_coordinator;
use crate::Shard;

/// Resolves when all that the answer shows is committed, so that no member acts on an epoch that could be taken back.
pub async fn heartbeat(
    shard: &Shard,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
    client_id: Str,
    address: IpAddr,
    viewer: Option<Viewer>,
) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
    let joiner = Joiner { version, client_id, address, viewer, unique: Uuid::random(|| shard.env.runtime.random()) };
    at_coordinator(shard, request.group_id.clone(), async move |owner, host| {
        // Joining and leaving always write. A write that cannot complete would hold up every other member's heartbeat.
        if request.member_epoch <= 0 {
            host.ready_to_write().await?;
        }
        let uncommitted = host.ask(|coordinator, now| {
            coordinator.consumer_heartbeat(now, &request, &joiner, &Topics(&owner.metadata.image()))
        });
        host.commit(uncommitted?).await
    })
    .await
}

/// The inner error says why there is no such consumer group.
pub async fn describe(shard: &Shard, group: Str) -> Result<Result<DescribedGroup, Str>, ErrorCode> {
    at_coordinator(shard, group.clone(), async move |owner, host| {
        let uncommitted =
            host.ask(|coordinator, _| coordinator.describe_consumers(&group, &Topics(&owner.metadata.image())));
        host.commit(uncommitted?).await
    })
    .await
}

/// Whether `group.coordinator.rebalance.protocols` has this protocol.
pub fn is_enabled(settings: &BrokerSettings) -> bool {
    settings.get(&keys::GROUP_COORDINATOR_REBALANCE_PROTOCOLS).iter().any(|protocol| protocol == "consumer")
}

pub(super) fn config(settings: &BrokerSettings) -> ConsumerConfig {
    let get = |key| settings.get::<i32>(key);
    let policy = settings.get(&keys::GROUP_CONSUMER_MIGRATION_POLICY).to_lowercase();
    ConsumerConfig {
        session_timeout_ms: get(&keys::GROUP_CONSUMER_SESSION_TIMEOUT_MS),
        heartbeat_interval_ms: get(&keys::GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS),
        assignment_interval_ms: get(&keys::GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS),
        session_timeout_bounds_ms: get(&keys::GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS)
            ..=get(&keys::GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS),
        heartbeat_interval_bounds_ms: get(&keys::GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS)
            ..=get(&keys::GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS),
        assignment_interval_bounds_ms: get(&keys::GROUP_CONSUMER_MIN_ASSIGNMENT_INTERVAL_MS)
            ..=get(&keys::GROUP_CONSUMER_MAX_ASSIGNMENT_INTERVAL_MS),
        max_members: usize::try_from(get(&keys::GROUP_CONSUMER_MAX_SIZE)).unwrap_or(0),
        assignors: settings.get(&keys::GROUP_CONSUMER_ASSIGNORS).iter().filter_map(|name| assignor(name)).collect(),
        may_upgrade: matches!(&*policy, "bidirectional" | "upgrade"),
        may_downgrade: matches!(&*policy, "bidirectional" | "downgrade"),
        is_enabled: is_enabled(settings),
        has_authorizer: settings.has_authorizer(),
    }
}

/// By its name, or by that of Kafka's class for it.
fn assignor(name: &str) -> Option<Assignor> {
    Assignor::named(&name.rsplit('.').next()?.trim_end_matches("Assignor").to_lowercase())
}

pub(super) fn overrides(image: &Image, group: &str) -> GroupOverrides {
    let GroupSettings { session_timeout_ms, heartbeat_interval_ms, assignment_interval_ms } =
        GroupSettings::parse(image.group_configs(group));
    GroupOverrides { session_timeout_ms, heartbeat_interval_ms, assignment_interval_ms }
}

//! The image as clients are shown it, whichever request they ask with.

use bobbin_cluster::{Brokers, Image, Partition, Refusal, Standing, check_topic_name};
use bobbin_protocol::{ErrorCode, NodeId, PartitionId, ShardId};

use super::Call;

/// Where clients send admin requests. Any broker takes those, so it is this one, unless it is on its way out.
pub(super) fn controller_id(call: &Call, image: &Image) -> i32 {
    let brokers = call.brokers(image);
    let nodes = [call.shard.node].into_iter().chain(image.nodes().map(|node| node.id));
    let staying = |node: &NodeId| image.standing(*node) == Standing::Active;
    let chosen = nodes.filter(|node| brokers.reaches(*node)).min_by_key(|node| !staying(node));
    chosen.map_or(-1, |node| brokers.id(node, ShardId::FIRST))
}

/// A refusal of a new topic. A client that sees several brokers may wonder why there are too few.
pub(super) fn explained(call: &Call, mut refusal: Refusal) -> Refusal {
    if refusal.code == ErrorCode::INVALID_REPLICATION_FACTOR && call.client.listener.is_shard_aware {
        refusal.message += " The shards of one node count as one broker.";
    }
    refusal
}

/// A partition in the terms of the wire.
pub(super) struct PartitionView {
    pub error_code: ErrorCode,
    pub leader: i32,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
    pub offline: Vec<i32>,
}

impl PartitionView {
    pub fn new(call: &Call, image: &Image, id: PartitionId, partition: &Partition) -> PartitionView {
        let brokers = call.brokers(image);
        let has_failed = |node: NodeId| {
            partition.replica_on(node).is_some_and(|replica| replica.has_failed)
                || (node == call.shard.node && call.shard.partitions.is_offline(id))
        };
        let is_online = |node: &NodeId| !has_failed(*node) && brokers.reaches(*node);
        let leader = partition.leader.filter(is_online);
        PartitionView {
            error_code: match (leader, partition.leader) {
                (Some(_), _) => ErrorCode::NONE,
                (None, Some(node)) if !has_failed(node) => ErrorCode::LISTENER_NOT_FOUND,
                (None, _) => ErrorCode::LEADER_NOT_AVAILABLE,
            },
            leader: leader.map_or(-1, |node| brokers.replica_id(partition, node)),
            replicas: broker_ids(brokers, partition, replica_nodes(partition)),
            in_sync: broker_ids(brokers, partition, partition.in_sync.iter().copied()),
            offline: broker_ids(brokers, partition, replica_nodes(partition).filter(|node| !is_online(node))),
        }
    }
}

pub(super) fn replica_nodes(partition: &Partition) -> impl Iterator<Item = NodeId> {
    partition.replicas.iter().map(|replica| replica.node)
}

/// The brokers that hold the replicas of `partition` on these nodes.
pub(super) fn broker_ids(brokers: Brokers, partition: &Partition, nodes: impl IntoIterator<Item = NodeId>) -> Vec<i32> {
    nodes.into_iter().map(|node| brokers.replica_id(partition, node)).collect()
}

/// The error for a name that no topic has.
pub(super) fn absence(name: &str) -> ErrorCode {
    match check_topic_name(name) {
        Ok(()) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
    }
}

//! The image as clients are shown it, whichever request they ask with.

use bobbin_cluster::{Image, Partition, check_topic_name};
use bobbin_protocol::{ErrorCode, NodeId, PartitionId, Str};
use bobbin_shard::Shard;

/// Kafka's numbers for the operations that an ACL can allow.
#[derive(Clone, Copy)]
enum Operation {
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    ClusterAction = 9,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
}

/// What a response holds in place of authorized operations that nobody asked for.
const NOT_ASKED: i32 = i32::MIN;

/// With no authorizer, a client may do all that can be done to a topic.
pub(super) fn topic_operations(asked: bool) -> i32 {
    use Operation::*;
    bits(asked, &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs])
}

pub(super) fn cluster_operations(asked: bool) -> i32 {
    use Operation::*;
    bits(asked, &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite])
}

fn bits(asked: bool, operations: &[Operation]) -> i32 {
    if asked { operations.iter().map(|operation| 1 << *operation as i32).sum() } else { NOT_ASKED }
}

/// A node at the address of one of its listeners.
pub(super) struct Broker {
    pub id: i32,
    pub host: Str,
    pub port: i32,
    pub rack: Option<Str>,
}

/// The nodes that have a listener of this name. A client that came in by it may have no route to any other.
pub(super) fn brokers(image: &Image, listener: &str) -> impl Iterator<Item = Broker> {
    image.nodes().filter_map(move |node| {
        let endpoint = node.endpoint(listener)?;
        let (host, rack) = (Str::copy_from(&endpoint.host), node.rack.as_deref().map(Str::copy_from));
        Some(Broker { id: node.id.0, host, port: endpoint.port.into(), rack })
    })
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
    pub fn new(shard: &Shard, image: &Image, listener: &str, id: PartitionId, partition: &Partition) -> PartitionView {
        let has_failed = |node: NodeId| node == shard.node && shard.partitions.is_offline(id);
        let is_reachable = |node: &NodeId| {
            !has_failed(*node) && image.node(*node).is_some_and(|node| node.endpoint(listener).is_some())
        };
        let replicas = partition.replicas.iter().map(|replica| replica.node);
        let leader = partition.leader.filter(is_reachable);
        PartitionView {
            error_code: if leader.is_some() { ErrorCode::NONE } else { ErrorCode::LEADER_NOT_AVAILABLE },
            leader: leader.map_or(-1, |node| node.0),
            replicas: replicas.clone().map(|node| node.0).collect(),
            in_sync: partition.in_sync.iter().map(|node| node.0).collect(),
            offline: replicas.filter(|node| !is_reachable(node)).map(|node| node.0).collect(),
        }
    }
}

/// The error for a name that no topic has.
pub(super) fn absence(name: &str) -> ErrorCode {
    match check_topic_name(name) {
        Ok(()) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
    }
}

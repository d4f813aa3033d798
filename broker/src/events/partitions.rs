//! Topics that come and go, and partitions whose leader, in-sync set or replicas change.

use std::fmt;

use bobbin_cluster::{Image, Partition, Topic};
use bobbin_protocol::NodeId;
use tracing::{info, warn};

pub(super) fn tell(here: NodeId, old: &Image, new: &Image) {
    for gone in new.topics_deleted_since(old) {
        info!(topic = &*gone.name, "topic deleted");
    }
    for topic in new.topics_changed_since(old) {
        match old.topic_by_id(topic.id) {
            Some(was) => tell_of_topic(here, was, topic),
            None => {
                let replication_factor = topic.partitions.first().map(Partition::replication_factor);
                info!(topic = &*topic.name, partitions = topic.partitions.len(), replication_factor, "topic created");
            }
        }
    }
}

fn tell_of_topic(here: NodeId, old: &Topic, new: &Topic) {
    let topic = &*new.name;
    if new.partitions.len() > old.partitions.len() {
        info!(topic, partitions = new.partitions.len(), was = old.partitions.len(), "topic grew");
    }
    for (partition, (old, new)) in old.partitions.iter().zip(&new.partitions).enumerate() {
        let change = Change { topic, partition, old, new };
        let is_held = old.replica_on(here).or(new.replica_on(here)).is_some();
        // Every node tells of a partition without a leader, since those that hold it may all be down.
        if is_held || old.leader.is_none() || new.leader.is_none() {
            change.tell_leader();
        }
        if is_held {
            change.tell_in_sync();
            change.tell_replicas();
        }
    }
}

struct Change<'a> {
    topic: &'a str,
    partition: usize,
    old: &'a Partition,
    new: &'a Partition,
}

impl Change<'_> {
    fn tell_leader(&self) {
        let Change { topic, partition, old, new } = *self;
        let (was, epoch) = (old.leader.map(|node| node.0), new.leader_epoch.0);
        match new.leader {
            leader if leader == old.leader => {}
            Some(NodeId(leader)) => info!(topic, partition, leader, was, epoch, "leader changed"),
            None => warn!(topic, partition, was, replicas = %Ids(&replicas(new)), "partition has no leader"),
        }
    }

    fn tell_in_sync(&self) {
        let Change { topic, partition, old, new } = *self;
        let (in_sync, was) = (Ids(&new.in_sync), Ids(&old.in_sync));
        // A replica that a reassignment has removed is no loss.
        let has_lost = |node: &NodeId| !new.in_sync.contains(node) && new.replica_on(*node).is_some();
        if old.in_sync.iter().any(has_lost) {
            warn!(topic, partition, %in_sync, %was, "in-sync set shrank");
        } else if new.in_sync.iter().any(|node| !old.in_sync.contains(node)) {
            info!(topic, partition, %in_sync, %was, "in-sync set grew");
        }
    }

    fn tell_replicas(&self) {
        let Change { topic, partition, old, new } = *self;
        if !old.replicas.iter().map(|it| it.node).eq(new.replicas.iter().map(|it| it.node)) {
            info!(topic, partition, replicas = %Ids(&replicas(new)), was = %Ids(&replicas(old)), "replicas changed");
        }
    }
}

fn replicas(partition: &Partition) -> Vec<NodeId> {
    partition.replicas.iter().map(|replica| replica.node).collect()
}

/// As Kafka's tools list nodes: `1,2,3`.
struct Ids<'a>(&'a [NodeId]);

impl fmt::Display for Ids<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, node)| write!(f, "{}{node}", if index > 0 { "," } else { "" }))
    }
}

//! A cluster's brokers and topics, as one broker saw them at one moment.

use std::fmt;

use bobbin_protocol::messages::MetadataResponse;
use bobbin_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use bobbin_protocol::{NodeId, Str, TopicId};

use crate::display::address;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub cluster_id: Option<String>,
    /// Where to send a controller's requests. It is any broker that will pass them on, not the active controller.
    pub controller: Option<NodeId>,
    /// The live ones, by id. A shard-aware listener shows each shard as one.
    pub brokers: Vec<Broker>,
    /// By name.
    pub topics: Vec<Topic>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub id: NodeId,
    /// `host:port`.
    pub address: String,
    pub rack: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    pub id: TopicId,
    pub is_internal: bool,
    /// By index.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub index: i32,
    pub leader: Option<NodeId>,
    pub replicas: Vec<NodeId>,
    pub in_sync: Vec<NodeId>,
    pub offline: Vec<NodeId>,
}

/// Names a partition, and prints as Kafka's tools print it: `orders-3`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub topic: String,
    pub index: i32,
}

impl TopicPartition {
    pub fn new(topic: &str, index: i32) -> TopicPartition {
        TopicPartition { topic: topic.to_owned(), index }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

impl Metadata {
    /// Topics that came with an error are left out.
    pub(super) fn new(response: &MetadataResponse) -> Metadata {
        let mut brokers: Vec<_> = response.brokers.iter().map(Broker::new).collect();
        brokers.sort_by_key(|broker| broker.id);
        let mut topics: Vec<_> =
            response.topics.iter().filter(|topic| !topic.error_code.is_error()).map(Topic::new).collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        let cluster_id = response.cluster_id.as_deref().map(str::to_owned);
        Metadata { cluster_id, controller: node(response.controller_id), brokers, topics }
    }

    pub fn topic(&self, name: &str) -> Option<&Topic> {
        self.topics.binary_search_by(|topic| topic.name.as_str().cmp(name)).ok().map(|at| &self.topics[at])
    }

    pub fn leader(&self, name: &TopicPartition) -> Option<NodeId> {
        self.topic(&name.topic)?.partition(name.index)?.leader
    }
}

impl Broker {
    fn new(broker: &MetadataResponseBroker) -> Broker {
        let rack = broker.rack.as_deref().map(str::to_owned);
        Broker { id: NodeId(broker.node_id), address: address(&broker.host, broker.port), rack }
    }
}

impl Topic {
    fn new(topic: &MetadataResponseTopic) -> Topic {
        let mut partitions: Vec<_> = topic.partitions.iter().map(Partition::new).collect();
        partitions.sort_by_key(|partition| partition.index);
        let name = topic.name.as_deref().unwrap_or_default().to_owned();
        Topic { name, id: TopicId(topic.topic_id), is_internal: topic.is_internal, partitions }
    }

    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.binary_search_by_key(&index, |partition| partition.index).ok().map(|at| &self.partitions[at])
    }

    pub fn partition_names(&self) -> impl Iterator<Item = TopicPartition> {
        self.partitions.iter().map(|partition| TopicPartition::new(&self.name, partition.index))
    }
}

impl Partition {
    fn new(partition: &MetadataResponsePartition) -> Partition {
        let nodes = |ids: &[i32]| ids.iter().copied().map(NodeId).collect();
        Partition {
            index: partition.partition_index,
            leader: node(partition.leader_id),
            replicas: nodes(&partition.replica_nodes),
            in_sync: nodes(&partition.isr_nodes),
            offline: nodes(&partition.offline_replicas),
        }
    }
}

fn node(id: i32) -> Option<NodeId> {
    (id >= 0).then_some(NodeId(id))
}

/// Gathers what is wanted of each partition under its topic, as requests do. One topic's partitions must be adjacent.
pub(crate) fn by_topic<'a, P>(partitions: impl IntoIterator<Item = (&'a TopicPartition, P)>) -> Vec<(Str, Vec<P>)> {
    let mut topics: Vec<(Str, Vec<P>)> = Vec::new();
    for (name, item) in partitions {
        match topics.last_mut() {
            Some((topic, items)) if topic.as_str() == name.topic => items.push(item),
            _ => topics.push((Str::copy_from(&name.topic), vec![item])),
        }
    }
    topics
}

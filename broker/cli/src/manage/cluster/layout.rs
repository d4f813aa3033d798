//! A cluster as nodes with shards, and the partitions on them.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_client::{TopicPartition, display};
use bobbin_protocol::NodeId;
use bobbin_settings::SHARD_ID_STRIDE;

/// Where a replica is. A Kafka broker is a node with one shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub node: NodeId,
    pub shard: usize,
}

impl Place {
    pub fn broker_id(self) -> i32 {
        self.shard as i32 * SHARD_ID_STRIDE + self.node.0
    }
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// `None` for a node that only the lists of replicas still name.
    pub address: Option<String>,
    pub rack: Option<String>,
    pub shards: usize,
    pub is_up: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    pub name: TopicPartition,
    /// The first is the preferred leader.
    pub replicas: Vec<Place>,
    pub leader: Option<NodeId>,
    pub in_sync: Vec<NodeId>,
    pub size_bytes: u64,
    pub bytes_per_second: u64,
}

impl Partition {
    pub fn place_on(&self, node: NodeId) -> Option<Place> {
        self.replicas.iter().copied().find(|place| place.node == node)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub nodes: BTreeMap<NodeId, Node>,
    pub partitions: Vec<Partition>,
}

impl Layout {
    /// What a broker id stands for.
    pub fn place(&self, id: i32) -> Place {
        let (node, shard) = (NodeId(id % SHARD_ID_STRIDE), (id / SHARD_ID_STRIDE) as usize);
        match self.nodes.get(&node) {
            Some(known) if shard < known.shards => Place { node, shard },
            _ => Place { node: NodeId(id), shard: 0 },
        }
    }

    /// Takes brokers in the order of their ids. Kafka's may be over a million too, so the address must also fit.
    pub fn add_broker(&mut self, id: i32, host: &str, port: i32, rack: Option<&str>, is_up: bool) {
        let address = |port: i32| Some(display::address(host, port));
        let shard = id / SHARD_ID_STRIDE;
        let is_next_shard = |node: &&mut Node| {
            node.shards == shard as usize
                && [address(port), address(port.saturating_sub(shard))].contains(&node.address)
        };
        if let Some(node) = self.nodes.get_mut(&NodeId(id % SHARD_ID_STRIDE)).filter(is_next_shard) {
            node.shards += 1;
        } else {
            self.nodes
                .insert(NodeId(id), Node { address: address(port), rack: rack.map(str::to_owned), shards: 1, is_up });
        }
    }

    pub fn live_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().filter(|(_, node)| node.is_up).map(|(id, _)| *id)
    }

    pub fn topics(&self) -> Vec<&str> {
        Vec::from_iter(self.partitions.iter().map(|partition| &*partition.name.topic).collect::<BTreeSet<_>>())
    }

    /// What each shard of each node carries.
    pub fn loads(&self) -> BTreeMap<NodeId, Vec<Load>> {
        let mut loads: BTreeMap<_, _> =
            self.nodes.iter().map(|(id, it)| (*id, vec![Load::default(); it.shards])).collect();
        for partition in &self.partitions {
            for place in &partition.replicas {
                let load = &mut loads.get_mut(&place.node).expect("every replica's node is listed")[place.shard];
                load.replicas += 1;
                load.leaders += u64::from(partition.leader == Some(place.node));
                load.size_bytes = load.size_bytes.saturating_add(partition.size_bytes);
                load.bytes_per_second = load.bytes_per_second.saturating_add(partition.bytes_per_second);
            }
        }
        loads
    }
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Load {
    pub replicas: u64,
    pub leaders: u64,
    pub size_bytes: u64,
    /// Written to leaders and followers alike.
    pub bytes_per_second: u64,
}

impl Load {
    pub fn total(shards: &[Load]) -> Load {
        let sum = |part: fn(&Load) -> u64| shards.iter().map(part).fold(0, u64::saturating_add);
        Load {
            replicas: sum(|load| load.replicas),
            leaders: sum(|load| load.leaders),
            size_bytes: sum(|load| load.size_bytes),
            bytes_per_second: sum(|load| load.bytes_per_second),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_high_id_is_a_shard_only_at_its_nodes_address() {
        let mut layout = Layout::default();
        let brokers =
            [(1, "a", 1), (2, "b", 1), (3, "c", 1), (1_000_001, "a", 1), (1_000_002, "b", 2), (1_000_003, "d", 1)];
        for (id, host, port) in brokers {
            layout.add_broker(id, host, port, None, true);
        }
        let places = [1_000_001, 1_000_002, 1_000_003].map(|id| layout.place(id));
        assert_eq!(places.map(|place| (place.node.0, place.shard)), [(1, 1), (2, 1), (1_000_003, 0)]);
        assert_eq!(places.map(Place::broker_id), [1_000_001, 1_000_002, 1_000_003]);
    }
}

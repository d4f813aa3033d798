//! Chooses the nodes and shards that replicas go to.

use std::collections::BTreeMap;

use bobbin_protocol::{NodeId, ShardId};

use crate::{Image, Partition, Place, Replica, Topic};

/// How many replicas each shard of each registered node holds.
#[derive(Default)]
pub(super) struct Load(BTreeMap<NodeId, Vec<usize>>);

impl Load {
    pub fn of(image: &Image) -> Load {
        let mut load = Load::default();
        image.nodes().for_each(|node| load.reset(node.id, node.shard_count));
        image.topics().for_each(|topic| load.add(topic, None));
        load
    }

    pub fn reset(&mut self, node: NodeId, shard_count: u16) {
        self.0.insert(node, vec![0; usize::from(shard_count)]);
    }

    /// Counts a topic's replicas: all of them, or those on the node `only`.
    pub fn add(&mut self, topic: &Topic, only: Option<NodeId>) {
        for replica in replicas(topic).filter(|replica| only.is_none_or(|node| node == replica.node)) {
            self.adjust(replica, 1);
        }
    }

    pub fn remove(&mut self, topic: &Topic) {
        replicas(topic).for_each(|replica| self.adjust(replica, -1));
    }

    fn adjust(&mut self, replica: &Replica, by: isize) {
        if let Some(count) = self.0.get_mut(&replica.node).and_then(|shards| shards.get_mut(replica.shard.index())) {
            *count = count.saturating_add_signed(by);
        }
    }

    /// The registered nodes, least loaded first.
    pub fn nodes(&self) -> Vec<NodeId> {
        let mut nodes: Vec<NodeId> = self.0.keys().copied().collect();
        nodes.sort_by_cached_key(|node| self.0[node].iter().sum::<usize>());
        nodes
    }

    /// Deals one topic's replicas on `node` out to its shards in turn, least loaded first.
    ///
    /// Taking turns keeps the topic even, which matters most, since one topic often carries all the traffic. The
    /// remainder falls to the least loaded shards, which keeps the node even too.
    pub fn spread(&self, node: NodeId, partitions: &mut [Partition]) {
        let Some(counts) = self.0.get(&node) else { return };
        let mut shards: Vec<ShardId> = (0..counts.len() as u16).map(ShardId).collect();
        shards.sort_by_key(|shard| counts[shard.index()]);
        let here = partitions.iter_mut().flat_map(|partition| &mut partition.replicas).filter(|r| r.node == node);
        here.zip(shards.iter().cycle()).for_each(|(replica, shard)| replica.shard = *shard);
    }

    /// Puts each of a topic's `added` replicas on `node` where the topic has fewest, and then on the least loaded shard.
    pub fn spread_beside(&self, node: NodeId, present: &[Partition], added: &mut [Partition]) {
        let Some(counts) = self.0.get(&node) else { return };
        let mut shards: Vec<(usize, usize)> = counts.iter().map(|&in_all| (0, in_all)).collect();
        for replica in present.iter().filter_map(|partition| partition.replica_on(node)) {
            shards.get_mut(replica.shard.index()).into_iter().for_each(|(in_topic, _)| *in_topic += 1);
        }
        for replica in added.iter_mut().flat_map(|partition| &mut partition.replicas).filter(|r| r.node == node) {
            let Some((index, counts)) = shards.iter_mut().enumerate().min_by_key(|(_, counts)| **counts) else {
                return;
            };
            *counts = (counts.0 + 1, counts.1 + 1);
            replica.shard = ShardId(index as u16);
        }
    }

    /// Moves each replica to the shard that its place names, if it names one.
    ///
    /// A node that has since come back with fewer shards keeps our choice, as it would have spread its replicas afresh.
    pub fn pin(&self, partition: &mut Partition, places: &[Place]) {
        for (replica, place) in partition.replicas.iter_mut().zip(places) {
            let count = self.0.get(&place.node).map_or(0, Vec::len);
            replica.shard = place.shard.filter(|shard| shard.index() < count).unwrap_or(replica.shard);
        }
    }
}

fn replicas(topic: &Topic) -> impl Iterator<Item = &Replica> {
    topic.partitions.iter().flat_map(|partition| &partition.replicas)
}

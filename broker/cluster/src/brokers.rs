//! The brokers that a listener's clients see. Every broker id passes through here, on its way in and on its way out.
//!
//! A node is one broker on a standard listener, and one for each shard on a shard-aware one:
//!
//! ```text
//! id   = shard * 1,000,000 + node.id
//! port = the listener's port + shard
//! ```
//!
//! Neither depends on a shard count or on another node, so both keep their meaning across restarts. The first shard has
//! the node's own id and port, so they also keep it when a listener changes kind, which nodes may do one at a time.

use std::fmt;

use bobbin_protocol::{NodeId, ShardId, Str};
use bobbin_settings::SHARD_ID_STRIDE;
use rkyv::{Archive, Deserialize, Serialize};

use crate::{Endpoint, Image, Node, Partition, Standing};

/// What a broker id stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Place {
    pub node: NodeId,
    /// `None` for the node as a whole.
    pub shard: Option<ShardId>,
}

impl Place {
    pub fn id(self) -> i32 {
        let shard = i32::from(self.shard.unwrap_or(ShardId::FIRST).0);
        shard.saturating_mul(SHARD_ID_STRIDE).saturating_add(self.node.0)
    }
}

impl From<NodeId> for Place {
    fn from(node: NodeId) -> Place {
        Place { node, shard: None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}

/// A broker and its address, in the terms of the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub id: i32,
    pub host: Str,
    pub port: i32,
    pub rack: Option<Str>,
}

/// An image as it looks through the listeners of one name. Every node gives the same answers.
#[derive(Clone, Copy)]
pub struct Brokers<'a> {
    image: &'a Image,
    listener: &'a str,
    shows_shards: bool,
}

impl<'a> Brokers<'a> {
    pub fn new(image: &'a Image, listener: &'a str) -> Brokers<'a> {
        Brokers { image, listener, shows_shards: false }
    }

    /// Makes a standard listener show shards too, all at the node's one port, unless their ids could be a node's.
    pub fn with_shards(self) -> Brokers<'a> {
        Brokers { shows_shards: self.image.nodes().all(|node| node.id.0 < SHARD_ID_STRIDE), ..self }
    }

    /// The id of the broker that `shard` of `node` is, or is part of.
    pub fn id(self, node: NodeId, shard: ShardId) -> i32 {
        self.place_of(node, shard).id()
    }

    /// The id of the broker that holds the replica of `partition` on `node`.
    pub fn replica_id(self, partition: &Partition, node: NodeId) -> i32 {
        self.id(node, shard_of(partition, node))
    }

    /// The reverse of [`Self::id`]. An id that is no shard's comes back as a node's, which may not exist.
    pub fn place(self, id: i32) -> Place {
        let node = NodeId(id % SHARD_ID_STRIDE);
        let shard = u16::try_from(id.div_euclid(SHARD_ID_STRIDE)).ok();
        match shard.filter(|shard| self.shown_shards(node).is_some_and(|count| *shard < count)) {
            Some(shard) => Place { node, shard: Some(ShardId(shard)) },
            None => NodeId(id).into(),
        }
    }

    /// Every registered broker, whether or not it is fenced or this listener reaches it.
    pub fn places(self) -> impl Iterator<Item = Place> {
        self.image.nodes().flat_map(move |node| {
            (0..self.shown_shards(node.id).unwrap_or(1)).map(move |shard| self.place_of(node.id, ShardId(shard)))
        })
    }

    /// The brokers that are not fenced and have this listener. A client that came in by it may have no route to others.
    pub fn reachable(self) -> impl Iterator<Item = Broker> {
        self.places().filter(move |place| self.reaches(place.node)).filter_map(move |place| self.at(place))
    }

    /// The brokers that have this listener but are fenced, for the tools that ask for them (KIP-1073).
    pub fn fenced(self) -> impl Iterator<Item = Broker> {
        self.places().filter(move |place| !self.reaches(place.node)).filter_map(move |place| self.at(place))
    }

    pub fn reaches(self, node: NodeId) -> bool {
        self.endpoint(node).is_some_and(|(node, _)| node.standing != Standing::Fenced)
    }

    /// `None` if there is no leader, or none on this listener.
    pub fn leader(self, partition: &Partition) -> Option<Broker> {
        self.replica(partition, partition.leader?)
    }

    /// The broker that holds the replica of `partition` on `node`, if this listener reaches it.
    pub fn replica(self, partition: &Partition, node: NodeId) -> Option<Broker> {
        self.at(self.place_of(node, shard_of(partition, node))).filter(|_| self.reaches(node))
    }

    fn at(self, place: Place) -> Option<Broker> {
        let (node, endpoint) = self.endpoint(place.node)?;
        Some(Broker {
            id: place.id(),
            host: Str::copy_from(&endpoint.host),
            port: i32::from(endpoint.port)
                + place.shard.filter(|_| endpoint.is_shard_aware).map_or(0, |it| i32::from(it.0)),
            rack: node.rack.as_deref().map(Str::copy_from),
        })
    }

    fn place_of(self, node: NodeId, shard: ShardId) -> Place {
        Place { node, shard: self.shown_shards(node).map(|_| shard) }
    }

    /// `None` if the node shows itself as a whole.
    fn shown_shards(self, node: NodeId) -> Option<u16> {
        let (node, endpoint) = self.endpoint(node)?;
        (endpoint.is_shard_aware || self.shows_shards).then_some(node.shard_count)
    }

    fn endpoint(self, node: NodeId) -> Option<(&'a Node, &'a Endpoint)> {
        let node = self.image.node(node)?;
        Some((node, node.endpoints.iter().find(|endpoint| endpoint.listener == self.listener)?))
    }
}

fn shard_of(partition: &Partition, node: NodeId) -> ShardId {
    partition.replica_on(node).map_or(ShardId::FIRST, |replica| replica.shard)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Replica;

    /// Nodes 0 and 1 show 3 and 2 shards, node 2 has the listener as a standard one, and node 3 lacks it.
    fn mixed_cluster() -> Image {
        let mut image = Image::default();
        for (id, shard_count, listener, is_shard_aware) in
            [(0, 3, "FAST", true), (1, 2, "FAST", true), (2, 4, "FAST", false), (3, 2, "OTHER", true)]
        {
            let endpoint = Endpoint { listener: listener.into(), host: format!("h{id}"), port: 9092, is_shard_aware };
            let node = Node { id: NodeId(id), endpoints: vec![endpoint], shard_count, ..Node::default() };
            image.put_node(Node { standing: Standing::Active, ..node });
        }
        image
    }

    #[test]
    fn each_node_shows_as_many_brokers_as_its_own_listener_has_ports() {
        let image = mixed_cluster();
        let shown: Vec<_> = Brokers::new(&image, "FAST").reachable().map(|it| (it.id, it.port)).collect();
        assert_eq!(shown, [(0, 9092), (1_000_000, 9093), (2_000_000, 9094), (1, 9092), (1_000_001, 9093), (2, 9092)]);
    }

    #[test]
    fn an_id_leads_back_to_its_place_and_a_stray_one_to_no_node() {
        let image = mixed_cluster();
        let brokers = Brokers::new(&image, "FAST");
        assert!(brokers.places().all(|place| brokers.place(place.id()) == place));
        for stray in [2_000_001, 1_000_002, 1_000_003, 4, -1, -1_000_000, i32::MIN, i32::MAX] {
            let place = brokers.place(stray);
            assert_eq!((place.id(), image.node(place.node)), (stray, None));
        }
    }

    #[test]
    fn a_fenced_node_is_hidden_but_its_ids_keep_their_meaning() {
        let mut image = mixed_cluster();
        image.put_node(Node { standing: Standing::Fenced, ..image.node(NodeId(1)).unwrap().clone() });
        let brokers = Brokers::new(&image, "FAST");
        assert_eq!(brokers.reachable().map(|it| it.id).collect::<Vec<_>>(), [0, 1_000_000, 2_000_000, 2]);
        assert_eq!(brokers.fenced().map(|it| it.id).collect::<Vec<_>>(), [1, 1_000_001]);
        assert_eq!(brokers.place(1_000_001), Place { node: NodeId(1), shard: Some(ShardId(1)) });
    }

    #[test]
    fn each_replica_is_named_by_its_own_shard() {
        let image = mixed_cluster();
        let brokers = Brokers::new(&image, "FAST");
        let replica = |(node, shard)| Replica { node: NodeId(node), shard: ShardId(shard), ..Replica::default() };
        let replicas = [(0, 2), (1, 1), (2, 3), (3, 1)].map(replica).into();
        let partition = Partition { leader: Some(NodeId(1)), replicas, ..Partition::default() };
        assert_eq!([0, 1, 2, 3].map(|node| brokers.replica_id(&partition, NodeId(node))), [2_000_000, 1_000_001, 2, 3]);
        assert_eq!(
            brokers.leader(&partition),
            Some(Broker { id: 1_000_001, host: "h1".into(), port: 9093, rack: None })
        );
        assert_eq!(brokers.leader(&Partition { leader: Some(NodeId(3)), ..partition }), None);
    }
}

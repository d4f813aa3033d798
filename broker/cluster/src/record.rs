//! The records of the metadata log, and what each does to an [`Image`].
//!
//! A record states a result, never a rule to compute it by, so every release replays a log to the same image. The
//! structs here are the stored layout: a change to one needs a new [`Tag`].

use std::sync::Arc;

use bobbin_protocol::{LeaderEpoch, NodeId, ShardId, Str, TopicId, Uuid};
use rkyv::{Archive, Deserialize, Serialize};

use crate::codec::{FormatError, Item, Tag, put};
use crate::image::{Configs, Endpoint, Image, Node, Partition, Replica, Topic};

#[derive(Archive, Serialize, Deserialize)]
struct FoundV1 {
    cluster_id: String,
}

#[derive(Archive, Serialize, Deserialize)]
struct NodeV1 {
    id: i32,
    epoch: u64,
    folder_id: [u8; 16],
    endpoints: Vec<EndpointV1>,
    rack: Option<String>,
    shard_count: u16,
}

#[derive(Archive, Serialize, Deserialize)]
struct EndpointV1 {
    listener: String,
    host: String,
    port: u16,
}

/// Follows the record of a node that has shard-aware listeners, and names them.
#[derive(Archive, Serialize, Deserialize)]
struct ShardAwareV1 {
    node: i32,
    listeners: Vec<String>,
}

#[derive(Archive, Serialize, Deserialize)]
struct TopicV1 {
    id: [u8; 16],
    name: String,
    partitions: Vec<PartitionV1>,
    configs: Vec<ConfigV1>,
}

#[derive(Archive, Serialize, Deserialize)]
struct ConfigV1 {
    key: String,
    value: String,
}

/// Replaces all of a topic's settings.
#[derive(Archive, Serialize, Deserialize)]
struct TopicConfigsV1 {
    topic: [u8; 16],
    configs: Vec<ConfigV1>,
}

/// Replaces all of a node's dynamic settings, or without a node, the defaults of all nodes.
#[derive(Archive, Serialize, Deserialize)]
struct NodeConfigsV1 {
    node: Option<i32>,
    configs: Vec<ConfigV1>,
}

/// Replaces some of a topic's partitions, or adds the next ones.
#[derive(Archive, Serialize, Deserialize)]
struct PartitionsV1 {
    topic: [u8; 16],
    partitions: Vec<PartitionV1>,
}

#[derive(Archive, Serialize, Deserialize)]
struct PartitionV1 {
    index: u32,
    leader: Option<i32>,
    leader_epoch: i32,
    replicas: Vec<ReplicaV1>,
    in_sync: Vec<i32>,
}

#[derive(Archive, Serialize, Deserialize)]
struct ReplicaV1 {
    node: i32,
    shard: u16,
    incarnation: u64,
}

/// How many partitions of the offsets topic hold groups.
#[derive(Archive, Serialize, Deserialize)]
struct GroupPartitionsV1 {
    topic: [u8; 16],
    count: u32,
}

#[derive(Archive, Serialize, Deserialize)]
struct RemoveTopicV1 {
    id: [u8; 16],
}

#[derive(Archive, Serialize, Deserialize)]
struct ProducerIdsV1 {
    next: i64,
}

/// Records that take effect together: the contents of one log entry, or of a snapshot.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Change(Vec<u8>);

impl Change {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// The records that build `image` from an empty one.
    pub(crate) fn rebuilding(image: &Image) -> Change {
        let mut change = Change::default();
        change.found(&image.cluster_id);
        change.producer_ids(image.next_producer_id);
        image.group_partitions.into_iter().for_each(|(topic, count)| change.group_partitions(topic, count));
        image.nodes().for_each(|node| change.node(node));
        image.node_configs.iter().for_each(|(node, configs)| change.node_configs(*node, configs));
        image.topics().for_each(|topic| change.topic(topic));
        change
    }

    pub(crate) fn found(&mut self, cluster_id: &str) {
        put(&mut self.0, Tag::FOUND, &FoundV1 { cluster_id: cluster_id.to_owned() });
    }

    pub(crate) fn node(&mut self, node: &Node) {
        let endpoints = node.endpoints.iter().cloned();
        let record = NodeV1 {
            id: node.id.0,
            epoch: node.epoch,
            folder_id: node.folder_id.0,
            endpoints: endpoints
                .map(|Endpoint { listener, host, port, .. }| EndpointV1 { listener, host, port })
                .collect(),
            rack: node.rack.clone(),
            shard_count: node.shard_count,
        };
        put(&mut self.0, Tag::NODE, &record);
        let aware = node.endpoints.iter().filter(|endpoint| endpoint.is_shard_aware);
        let listeners: Vec<_> = aware.map(|endpoint| endpoint.listener.clone()).collect();
        if !listeners.is_empty() {
            put(&mut self.0, Tag::SHARD_AWARE, &ShardAwareV1 { node: node.id.0, listeners });
        }
    }

    pub(crate) fn topic(&mut self, topic: &Topic) {
        let record = TopicV1 {
            id: topic.id.0.0,
            name: topic.name.to_string(),
            partitions: topic.partitions.iter().enumerate().map(PartitionV1::new).collect(),
            configs: ConfigV1::list(&topic.configs),
        };
        put(&mut self.0, Tag::TOPIC, &record);
    }

    pub(crate) fn partitions<'a>(&mut self, topic: TopicId, changed: impl Iterator<Item = (usize, &'a Partition)>) {
        let record = PartitionsV1 { topic: topic.0.0, partitions: changed.map(PartitionV1::new).collect() };
        put(&mut self.0, Tag::PARTITIONS, &record);
    }

    pub(crate) fn group_partitions(&mut self, topic: TopicId, count: u32) {
        put(&mut self.0, Tag::GROUP_PARTITIONS, &GroupPartitionsV1 { topic: topic.0.0, count });
    }

    pub(crate) fn topic_configs(&mut self, topic: TopicId, configs: &Configs) {
        put(&mut self.0, Tag::TOPIC_CONFIGS, &TopicConfigsV1 { topic: topic.0.0, configs: ConfigV1::list(configs) });
    }

    pub(crate) fn node_configs(&mut self, node: Option<NodeId>, configs: &Configs) {
        let record = NodeConfigsV1 { node: node.map(|node| node.0), configs: ConfigV1::list(configs) };
        put(&mut self.0, Tag::NODE_CONFIGS, &record);
    }

    pub(crate) fn remove_topic(&mut self, id: TopicId) {
        put(&mut self.0, Tag::REMOVE_TOPIC, &RemoveTopicV1 { id: id.0.0 });
    }

    pub(crate) fn producer_ids(&mut self, next: i64) {
        put(&mut self.0, Tag::PRODUCER_IDS, &ProducerIdsV1 { next });
    }
}

/// Applies each of `records` in turn. After an error, `image` holds only some of them.
pub(crate) fn replay(image: &mut Image, mut records: &[u8]) -> Result<(), FormatError> {
    while !records.is_empty() {
        let item = Item::take(&mut records)?;
        match item.tag {
            Tag::FOUND => image.cluster_id = Str::from(item.read::<FoundV1>()?.cluster_id),
            Tag::NODE => image.put_node(item.read::<NodeV1>()?.into_node()),
            Tag::SHARD_AWARE => item.read::<ShardAwareV1>()?.apply(image)?,
            Tag::TOPIC => image.put_topic(item.read::<TopicV1>()?.into_topic()?),
            Tag::PARTITIONS => item.read::<PartitionsV1>()?.apply(image)?,
            Tag::GROUP_PARTITIONS => {
                let GroupPartitionsV1 { topic, count } = item.read()?;
                image.group_partitions = Some((TopicId(Uuid(topic)), count));
            }
            Tag::REMOVE_TOPIC => drop(take_topic(image, item.read::<RemoveTopicV1>()?.id)?),
            Tag::PRODUCER_IDS => image.next_producer_id = item.read::<ProducerIdsV1>()?.next,
            Tag::TOPIC_CONFIGS => item.read::<TopicConfigsV1>()?.apply(image)?,
            Tag::NODE_CONFIGS => item.read::<NodeConfigsV1>()?.apply(image),
            other => return Err(other.unknown()),
        }
    }
    Ok(())
}

fn take_topic(image: &mut Image, id: [u8; 16]) -> Result<Arc<Topic>, FormatError> {
    image.remove_topic(TopicId(Uuid(id))).ok_or(FormatError::Inconsistent("a change to a topic that is not there"))
}

impl NodeV1 {
    fn into_node(self) -> Node {
        let endpoint = |EndpointV1 { listener, host, port }| Endpoint { listener, host, port, is_shard_aware: false };
        Node {
            id: NodeId(self.id),
            epoch: self.epoch,
            folder_id: Uuid(self.folder_id),
            endpoints: self.endpoints.into_iter().map(endpoint).collect(),
            rack: self.rack,
            shard_count: self.shard_count,
        }
    }
}

impl ShardAwareV1 {
    fn apply(self, image: &mut Image) -> Result<(), FormatError> {
        let node = image.node(NodeId(self.node)).cloned();
        let mut node = node.ok_or(FormatError::Inconsistent("a change to a node that is not there"))?;
        node.endpoints.iter_mut().for_each(|it| it.is_shard_aware = self.listeners.contains(&it.listener));
        image.put_node(node);
        Ok(())
    }
}

impl TopicV1 {
    fn into_topic(self) -> Result<Topic, FormatError> {
        // The name goes into paths.
        crate::check_topic_name(&self.name).map_err(|_| FormatError::Malformed)?;
        if self.partitions.iter().enumerate().any(|(at, partition)| partition.index as usize != at) {
            return Err(FormatError::Inconsistent("a topic's partitions are out of order"));
        }
        Ok(Topic {
            id: TopicId(Uuid(self.id)),
            name: Str::from(self.name),
            partitions: self.partitions.into_iter().map(PartitionV1::into_partition).collect(),
            configs: ConfigV1::into_map(self.configs),
        })
    }
}

impl ConfigV1 {
    fn list(configs: &Configs) -> Vec<ConfigV1> {
        configs.clone().into_iter().map(|(key, value)| ConfigV1 { key, value }).collect()
    }

    fn into_map(list: Vec<ConfigV1>) -> Configs {
        list.into_iter().map(|config| (config.key, config.value)).collect()
    }
}

impl TopicConfigsV1 {
    fn apply(self, image: &mut Image) -> Result<(), FormatError> {
        let topic = Arc::unwrap_or_clone(take_topic(image, self.topic)?);
        image.put_topic(Topic { configs: ConfigV1::into_map(self.configs), ..topic });
        Ok(())
    }
}

impl NodeConfigsV1 {
    fn apply(self, image: &mut Image) {
        image.put_node_configs(self.node.map(NodeId), ConfigV1::into_map(self.configs));
    }
}

impl PartitionsV1 {
    fn apply(self, image: &mut Image) -> Result<(), FormatError> {
        let mut topic = Arc::unwrap_or_clone(take_topic(image, self.topic)?);
        for changed in self.partitions {
            if changed.index as usize == topic.partitions.len() {
                topic.partitions.push(Partition::default());
            }
            let place = topic.partitions.get_mut(changed.index as usize);
            *place.ok_or(FormatError::Inconsistent("a change to a partition that is not there"))? =
                changed.into_partition();
        }
        image.put_topic(topic);
        Ok(())
    }
}

impl PartitionV1 {
    fn new((index, partition): (usize, &Partition)) -> PartitionV1 {
        let replica = |r: &Replica| ReplicaV1 { node: r.node.0, shard: r.shard.0, incarnation: r.incarnation };
        PartitionV1 {
            index: index as u32,
            leader: partition.leader.map(|node| node.0),
            leader_epoch: partition.leader_epoch.0,
            replicas: partition.replicas.iter().map(replica).collect(),
            in_sync: partition.in_sync.iter().map(|node| node.0).collect(),
        }
    }

    fn into_partition(self) -> Partition {
        let replica =
            |r: ReplicaV1| Replica { node: NodeId(r.node), shard: ShardId(r.shard), incarnation: r.incarnation };
        Partition {
            leader: self.leader.map(NodeId),
            leader_epoch: LeaderEpoch(self.leader_epoch),
            replicas: self.replicas.into_iter().map(replica).collect(),
            in_sync: self.in_sync.into_iter().map(NodeId).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What [`every_kind`] wrote when these layouts were fixed. Every later release must read it.
    const GOLDEN: &[u8] = include_bytes!("../golden/records-v1.bin");

    fn node() -> Node {
        let endpoint = Endpoint {
            listener: "PLAINTEXT".into(),
            host: "broker-7.example".into(),
            port: 9092,
            is_shard_aware: false,
        };
        let rack = Some("east".into());
        Node { id: NodeId(7), epoch: 3, folder_id: Uuid([9; 16]), endpoints: vec![endpoint], rack, shard_count: 4 }
    }

    fn topic(id: u8, name: &'static str, leader: Option<NodeId>) -> Topic {
        let replicas = vec![Replica { node: NodeId(7), shard: ShardId(2), incarnation: 11 }];
        let partition = Partition { leader, leader_epoch: LeaderEpoch(5), replicas, in_sync: vec![NodeId(7)] };
        let configs = [("retention.ms".to_owned(), "1000".to_owned())].into();
        Topic { id: TopicId(Uuid([id; 16])), name: name.into(), partitions: vec![partition], configs }
    }

    fn every_kind() -> Change {
        let (led, gone) = (topic(1, "orders", Some(NodeId(7))), topic(2, "gone", None));
        let mut change = Change::default();
        change.found("MkU3OEVBNTcwNTJENDM2Qg");
        change.node(&node());
        change.topic(&topic(1, "orders", None));
        change.topic(&gone);
        change.partitions(led.id, led.partitions.iter().enumerate());
        change.remove_topic(gone.id);
        change.producer_ids(2000);
        change
    }

    fn replayed(records: &[u8]) -> Result<Image, FormatError> {
        let mut image = Image::default();
        replay(&mut image, records).map(|()| image)
    }

    #[test]
    fn records_are_written_as_the_golden_bytes() {
        assert_eq!(every_kind().into_bytes(), GOLDEN);
    }

    #[test]
    fn golden_bytes_replay_to_the_image_that_they_were_written_from() {
        let image = replayed(GOLDEN).unwrap();
        assert_eq!(&*image.cluster_id, "MkU3OEVBNTcwNTJENDM2Qg");
        assert_eq!(image.next_producer_id, 2000);
        assert_eq!(image.nodes().collect::<Vec<_>>(), [&node()]);
        assert_eq!(image.topics().collect::<Vec<_>>(), [&Arc::new(topic(1, "orders", Some(NodeId(7))))]);
        assert_eq!(replayed(&Change::rebuilding(&image).into_bytes()), Ok(image));
    }

    #[test]
    fn settings_are_written_as_their_golden_bytes_and_outlive_a_snapshot() {
        const SETTINGS: &[u8] = include_bytes!("../golden/settings-v1.bin");
        let one = |key: &str| Configs::from([(key.to_owned(), "5".to_owned())]);
        let mut change = Change::default();
        change.topic_configs(TopicId(Uuid([1; 16])), &one("segment.ms"));
        change.node_configs(Some(NodeId(7)), &one("log.roll.ms"));
        change.node_configs(None, &one("log.retention.ms"));
        assert_eq!(change.into_bytes(), SETTINGS);

        let image = replayed(&[GOLDEN, SETTINGS].concat()).unwrap();
        assert_eq!(image.topic("orders").unwrap().configs, one("segment.ms"));
        assert_eq!(*image.node_configs(Some(NodeId(7))), one("log.roll.ms"));
        assert_eq!(*image.node_configs(None), one("log.retention.ms"));
        assert_eq!(replayed(&Change::rebuilding(&image).into_bytes()), Ok(image));
    }

    #[test]
    fn a_shard_aware_listener_is_written_as_its_golden_bytes_and_lasts_until_the_next_registration() {
        const SHARD_AWARE: &[u8] = include_bytes!("../golden/shard-aware-v1.bin");
        let mut aware = node();
        aware.endpoints[0].is_shard_aware = true;
        let mut change = Change::default();
        change.node(&aware);
        assert_eq!(change.into_bytes(), SHARD_AWARE);

        assert_eq!(replayed(SHARD_AWARE).unwrap().node(NodeId(7)), Some(&aware));
        assert_eq!(replayed(&[SHARD_AWARE, GOLDEN].concat()).unwrap().node(NodeId(7)), Some(&node()));
    }

    #[test]
    fn a_newer_record_is_refused_and_not_skipped() {
        let mut bytes = GOLDEN.to_vec();
        bytes[1] = 2;
        assert_eq!(replayed(&bytes), Err(FormatError::Unknown { kind: 1, version: 2 }));
    }

    #[test]
    fn mangled_records_never_panic() {
        let whole = replayed(GOLDEN);
        let mut refused = 0;
        for bit in 0..GOLDEN.len() * 8 {
            let mut bytes = GOLDEN.to_vec();
            bytes[bit / 8] ^= 1 << (bit % 8);
            refused += usize::from(replayed(&bytes).is_err());
        }
        assert!(refused > GOLDEN.len());
        assert!((0..GOLDEN.len()).all(|length| replayed(&GOLDEN[..length]) != whole));
    }
}

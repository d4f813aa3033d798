//! The records of the metadata log, and what each does to an [`Image`].
//!
//! A record states a result, never a rule to compute it by, so every release replays a log to the same image.

mod layout;
mod security;
#[cfg(test)]
mod tests;

use bobbin_protocol::{NodeId, Str, TopicId, Uuid};

use self::layout::{
    ConfigV1, FirstCountV1, FoundV1, GroupConfigsV1, NodeConfigsV1, NodeEpochV1, NodeV1, OriginV1, PartitionV1,
    PartitionsV1, ProducerIdsV1, RemoveNodeV1, RemoveTopicV1, TopicConfigsV1, TopicV1,
};
pub(crate) use self::security::SecurityRecord;
use crate::codec::{FormatError, Item, Tag, put};
use crate::image::{Configs, Image, Node, Partition, Topic};

const NO_SUCH_TOPIC: FormatError = FormatError::Inconsistent("a change to a topic that is not there");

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
        image.origin.into_iter().for_each(|origin| change.origin(origin));
        change.producer_ids(image.next_producer_id);
        change.node_epoch(image.last_node_epoch);
        image.first_counts.iter().for_each(|(topic, count)| change.first_count(*topic, *count));
        image.nodes().for_each(|node| change.node(node));
        image.node_configs.iter().for_each(|(node, configs)| change.node_configs(*node, configs));
        image.configured_groups().for_each(|(group, configs)| change.group_configs(group, configs));
        image.topics().for_each(|topic| change.topic(topic));
        SecurityRecord::rebuilding(image).for_each(|record| record.write(&mut change));
        change
    }

    pub(crate) fn found(&mut self, cluster_id: &str) {
        put(&mut self.0, Tag::FOUND, &FoundV1 { cluster_id: cluster_id.to_owned() });
    }

    pub(crate) fn origin(&mut self, origin: u64) {
        put(&mut self.0, Tag::ORIGIN, &OriginV1 { origin });
    }

    pub(crate) fn node(&mut self, node: &Node) {
        put(&mut self.0, Tag::NODE, &NodeV1::new(node));
    }

    pub(crate) fn node_epoch(&mut self, last: u64) {
        put(&mut self.0, Tag::NODE_EPOCH, &NodeEpochV1 { last });
    }

    pub(crate) fn remove_node(&mut self, id: NodeId) {
        put(&mut self.0, Tag::REMOVE_NODE, &RemoveNodeV1 { id: id.0 });
    }

    pub(crate) fn topic(&mut self, topic: &Topic) {
        put(&mut self.0, Tag::TOPIC, &TopicV1::new(topic));
    }

    pub(crate) fn partitions<'a>(&mut self, topic: TopicId, changed: impl Iterator<Item = (usize, &'a Partition)>) {
        let record = PartitionsV1 { topic: topic.0.0, partitions: changed.map(PartitionV1::new).collect() };
        put(&mut self.0, Tag::PARTITIONS, &record);
    }

    pub(crate) fn first_count(&mut self, topic: TopicId, count: u32) {
        put(&mut self.0, Tag::FIRST_COUNT, &FirstCountV1 { topic: topic.0.0, count });
    }

    pub(crate) fn topic_configs(&mut self, topic: TopicId, configs: &Configs) {
        put(&mut self.0, Tag::TOPIC_CONFIGS, &TopicConfigsV1 { topic: topic.0.0, configs: ConfigV1::list(configs) });
    }

    pub(crate) fn node_configs(&mut self, node: Option<NodeId>, configs: &Configs) {
        let record = NodeConfigsV1 { node: node.map(|node| node.0), configs: ConfigV1::list(configs) };
        put(&mut self.0, Tag::NODE_CONFIGS, &record);
    }

    pub(crate) fn group_configs(&mut self, group: &str, configs: &Configs) {
        let record = GroupConfigsV1 { group: group.to_owned(), configs: ConfigV1::list(configs) };
        put(&mut self.0, Tag::GROUP_CONFIGS, &record);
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
        apply(image, &Item::take(&mut records)?)?;
    }
    Ok(())
}

fn apply(image: &mut Image, item: &Item) -> Result<(), FormatError> {
    let topic_id = |bytes| TopicId(Uuid(bytes));
    match item.tag {
        Tag::FOUND => image.cluster_id = Str::from(item.read::<FoundV1>()?.cluster_id),
        Tag::ORIGIN => image.origin = Some(item.read::<OriginV1>()?.origin),
        Tag::PRODUCER_IDS => image.next_producer_id = item.read::<ProducerIdsV1>()?.next,
        Tag::NODE => image.put_node(item.read::<NodeV1>()?.into_node()),
        Tag::NODE_EPOCH => image.last_node_epoch = item.read::<NodeEpochV1>()?.last,
        Tag::REMOVE_NODE => image.remove_node(NodeId(item.read::<RemoveNodeV1>()?.id)),
        Tag::NODE_CONFIGS => {
            let NodeConfigsV1 { node, configs } = item.read()?;
            image.put_node_configs(node.map(NodeId), ConfigV1::into_map(configs));
        }
        Tag::TOPIC => image.put_topic(item.read::<TopicV1>()?.into_topic()?),
        Tag::REMOVE_TOPIC => drop(image.remove_topic(topic_id(item.read::<RemoveTopicV1>()?.id)).ok_or(NO_SUCH_TOPIC)?),
        Tag::TOPIC_CONFIGS => {
            let TopicConfigsV1 { topic, configs } = item.read()?;
            let configs = ConfigV1::into_map(configs);
            image.edit_topic(topic_id(topic), |topic| topic.configs = configs).ok_or(NO_SUCH_TOPIC)?;
        }
        Tag::PARTITIONS => {
            let record: PartitionsV1 = item.read()?;
            image.edit_topic(topic_id(record.topic), |topic| record.apply(topic)).ok_or(NO_SUCH_TOPIC)??;
        }
        Tag::FIRST_COUNT => {
            let FirstCountV1 { topic, count } = item.read()?;
            image.first_counts.insert(topic_id(topic), count);
        }
        Tag::GROUP_CONFIGS => {
            let GroupConfigsV1 { group, configs } = item.read()?;
            image.put_group_configs(&group, ConfigV1::into_map(configs));
        }
        _ => SecurityRecord::read(item)?.apply(image),
    }
    Ok(())
}

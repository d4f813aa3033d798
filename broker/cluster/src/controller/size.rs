//! Upper bounds on the bytes that things take in a snapshot, which must fit in one frame between nodes.

use crate::{Configs, Image, Partition, Topic};

/// Half a frame. The rest is for what is not counted, and for an entry that touches every partition.
pub(super) const MAX_METADATA_BYTES: usize = 128 << 20;

/// With its place in each set that it may be in.
pub(super) const REPLICA_BYTES: usize = 36;
const PARTITION_BYTES: usize = 72;
const SETTING_BYTES: usize = 16;
const RECORD_BYTES: usize = 64;

pub(super) fn of_image(image: &Image) -> usize {
    let groups = image.configured_groups().map(|(group, configs)| of_group(group, configs));
    image.topics().map(|topic| of_topic(topic)).chain(image.node_configs.values().map(of_configs)).chain(groups).sum()
}

pub(super) fn of_group(group: &str, configs: &Configs) -> usize {
    if configs.is_empty() { 0 } else { group.len() + of_configs(configs) }
}

pub(super) fn of_topic(topic: &Topic) -> usize {
    RECORD_BYTES + topic.name.len() + of_configs(&topic.configs) + of_partitions(&topic.partitions)
}

pub(super) fn of_partitions(partitions: &[Partition]) -> usize {
    partitions.iter().map(|partition| PARTITION_BYTES + REPLICA_BYTES * partition.replicas.len()).sum()
}

pub(super) fn of_configs(configs: &Configs) -> usize {
    let settings = configs.iter().map(|(name, value)| SETTING_BYTES + name.len() + value.len());
    if configs.is_empty() { 0 } else { RECORD_BYTES + settings.sum::<usize>() }
}

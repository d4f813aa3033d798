//! Turns requests into records.

mod configs;
mod create;
mod grow;
mod placement;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use bobbin_protocol::{ErrorCode, NodeId, Str, TopicId, Uuid};
use bobbin_settings::{BrokerSettings, MIN_INSYNC_REPLICAS};

pub use configs::{Alteration, ConfigOwner};
pub use create::{NewTopic, TopicDefaults};
pub use grow::Growth;
use placement::Load;

use crate::topic_name::collision_key;
use crate::{Change, Configs, Image, Node, OFFSETS_TOPIC, Partition, Topic};

/// Kafka's block size. One metadata write serves this many producers, and a restart wastes what is left.
const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

/// Why a request changed nothing, in the terms that a Kafka client expects.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: String,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Refusal {
        Refusal { code, message: message.into() }
    }
}

/// How a request names a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicRef {
    Name(Str),
    Id(TopicId),
}

/// What became of one topic in a request to delete some. It carries the name and the id as far as they are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion {
    pub name: Option<Str>,
    pub id: TopicId,
    pub result: Result<(), Refusal>,
}

/// What became of one topic in a request for more partitions.
type Grown = (Str, Result<(), Refusal>);

/// Decides every change to the cluster's metadata.
///
/// It runs ahead of the log: each decision sees the ones before it, committed or not. So no answer may be given until
/// the [`Change`] that [`Controller::take_change`] next returns is committed, and if that fails, the controller must be
/// dropped.
pub struct Controller {
    image: Image,
    change: Change,
    load: Load,
    /// Each topic's name, after its [`collision_key`].
    collisions: BTreeSet<(String, Str)>,
}

impl Controller {
    /// Takes over from `image`, which must reflect the whole log.
    pub fn new(image: Image) -> Controller {
        let collisions = image.topics().map(|topic| collision_entry(topic)).collect();
        Controller { load: Load::of(&image), image, change: Change::default(), collisions }
    }

    /// The records of all decisions since the last call.
    pub fn take_change(&mut self) -> Change {
        mem::take(&mut self.change)
    }

    /// The size of what [`Controller::take_change`] would return.
    pub fn pending_bytes(&self) -> usize {
        self.change.size_bytes()
    }

    /// Gives the cluster its id, or checks the id against the one that it has.
    pub fn found(&mut self, cluster_id: &str) -> Result<(), Refusal> {
        let known = &*self.image.cluster_id;
        if known.is_empty() {
            self.change.found(cluster_id);
            self.image.cluster_id = Str::copy_from(cluster_id);
        } else if known != cluster_id {
            let message = format!("the metadata is that of cluster {known:?}, not of {cluster_id:?}");
            return Err(Refusal::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
        }
        Ok(())
    }

    /// Records that a node has started, and gives it its next epoch in place of `node.epoch`.
    ///
    /// Whatever it led gets a new leader epoch, since it may have lost writes that it had made under the old one. If
    /// its shard count changed, its replicas are spread afresh.
    pub fn register(&mut self, mut node: Node) {
        assert!(node.shard_count > 0);
        let before = self.image.node(node.id);
        let respread = before.is_none_or(|before| before.shard_count != node.shard_count);
        node.epoch = before.map_or(1, |before| before.epoch.saturating_add(1));
        if respread {
            self.load.reset(node.id, node.shard_count);
        }
        self.change.node(&node);
        for topic in self.image.topics().cloned().collect::<Vec<_>>() {
            self.restart_replicas(&topic, node.id, respread);
        }
        self.image.put_node(node);
    }

    fn restart_replicas(&mut self, before: &Topic, node: NodeId, respread: bool) {
        let mut topic = before.clone();
        if respread {
            self.load.spread(node, &mut topic.partitions);
            self.load.add(&topic, Some(node));
        }
        for partition in topic.partitions.iter_mut().filter(|partition| partition.leader == Some(node)) {
            partition.leader_epoch.0 = partition.leader_epoch.0.saturating_add(1);
        }
        if topic.partitions != before.partitions {
            let changed = |(index, partition): &(usize, &Partition)| **partition != before.partitions[*index];
            self.change.partitions(topic.id, topic.partitions.iter().enumerate().filter(changed));
            self.image.put_topic(topic);
        }
    }

    /// Creates those of `topics` that pass every check, or with `validate_only`, says what that would do.
    ///
    /// There is one result for each distinct name. `random` supplies the bits of topic ids.
    pub fn create_topics(
        &mut self,
        topics: Vec<NewTopic>,
        defaults: TopicDefaults,
        validate_only: bool,
        mut random: impl FnMut() -> u64,
    ) -> Vec<(Str, Result<Topic, Refusal>)> {
        let checked = create::check_request(topics, defaults, |name| self.check_name_is_free(name));
        let mut results = Vec::with_capacity(checked.len());
        for (name, request) in checked {
            let result = request.and_then(|request| {
                let id = self.unused_topic_id(&mut random);
                create::build(request, id, defaults, &self.load)
            });
            if let (Ok(topic), false) = (&result, validate_only) {
                self.add_topic(topic.clone());
            }
            results.push((name, result));
        }
        results
    }

    fn check_name_is_free(&self, name: &str) -> Result<(), Refusal> {
        if self.image.topic(name).is_some() {
            return Err(Refusal::new(ErrorCode::TOPIC_ALREADY_EXISTS, format!("Topic '{name}' already exists.")));
        }
        let first = (collision_key(name), Str::default());
        match self.collisions.range(&first..).next() {
            Some((key, other)) if *key == first.0 => {
                let message = format!("Topic '{name}' collides with existing topic: {other}");
                Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message))
            }
            _ => Ok(()),
        }
    }

    fn unused_topic_id(&self, mut random: impl FnMut() -> u64) -> TopicId {
        loop {
            let id = TopicId(Uuid::random(&mut random));
            if self.image.topic_by_id(id).is_none() {
                return id;
            }
        }
    }

    fn add_topic(&mut self, topic: Topic) {
        self.change.topic(&topic);
        self.load.add(&topic, None);
        self.collisions.insert(collision_entry(&topic));
        self.image.put_topic(topic);
    }

    /// Adds partitions to those of `topics` that pass every check, or with `validate_only`, says whether it would.
    ///
    /// There is one result for each distinct name, unless the request is refused as a whole.
    pub fn create_partitions(&mut self, topics: Vec<Growth>, validate_only: bool) -> Result<Vec<Grown>, Refusal> {
        let (repeated, requests) = grow::check_request(topics, &self.image)?;
        let duplicate = |name| (name, Err(Refusal::new(ErrorCode::INVALID_REQUEST, "Duplicate topic name.")));
        let mut results: Vec<_> = repeated.into_iter().map(duplicate).collect();
        for request in requests {
            let result = grow::build(&request, &self.image, &self.load).map(|topic| {
                if !validate_only {
                    self.grow_topic(topic);
                }
            });
            results.push((request.name, result));
        }
        Ok(results)
    }

    fn grow_topic(&mut self, topic: Topic) {
        if topic.name == OFFSETS_TOPIC {
            let count = self.image.group_partition_count() as u32;
            self.change.group_partitions(topic.id, count);
            self.image.group_partitions = Some((topic.id, count));
        }
        let before = self.image.topic_by_id(topic.id).expect("only a topic that exists grows");
        self.change.partitions(topic.id, topic.partitions.iter().enumerate().skip(before.partitions.len()));
        self.load.remove(before);
        self.load.add(&topic, None);
        self.image.put_topic(topic);
    }

    /// Deletes each topic that the request names exactly once, whether by name or by id.
    pub fn delete_topics(&mut self, topics: Vec<TopicRef>) -> Vec<Deletion> {
        let mut mentions = BTreeMap::<TopicRef, usize>::new();
        topics.into_iter().for_each(|topic| *mentions.entry(topic).or_default() += 1);
        let deletions: Vec<_> = mentions.keys().filter_map(|topic| self.judge_deletion(topic, &mentions)).collect();
        for deletion in deletions.iter().filter(|deletion| deletion.result.is_ok()) {
            let topic = self.image.remove_topic(deletion.id).expect("each topic is deleted once");
            self.change.remove_topic(topic.id);
            self.load.remove(&topic);
            self.collisions.remove(&collision_entry(&topic));
        }
        deletions
    }

    /// Gives nothing for an id whose topic is also mentioned by name: the refusal of the name answers for both.
    fn judge_deletion(&self, wanted: &TopicRef, mentions: &BTreeMap<TopicRef, usize>) -> Option<Deletion> {
        let invalid = |message| Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
        let found = |topic: &Arc<Topic>, result| Deletion { name: Some(topic.name.clone()), id: topic.id, result };
        let repeated = mentions[wanted] > 1;
        Some(match wanted {
            TopicRef::Name(name) => {
                let refused = |result| Deletion { name: Some(name.clone()), id: TopicId::default(), result };
                match self.image.topic(name) {
                    _ if repeated => refused(invalid("Duplicate topic name.")),
                    None => refused(Err(Refusal::new(
                        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                        "This server does not host this topic-partition.",
                    ))),
                    Some(topic) if mentions.contains_key(&TopicRef::Id(topic.id)) => {
                        found(topic, invalid("The provided topic name maps to an ID that was already supplied."))
                    }
                    Some(topic) => found(topic, Ok(())),
                }
            }
            &TopicRef::Id(id) => {
                let refused = |result| Deletion { name: None, id, result };
                match self.image.topic_by_id(id) {
                    _ if repeated => refused(invalid("Duplicate topic id.")),
                    None => refused(Err(Refusal::new(
                        ErrorCode::UNKNOWN_TOPIC_ID,
                        "This server does not host this topic ID.",
                    ))),
                    Some(topic) if mentions.get(&TopicRef::Name(topic.name.clone())) == Some(&1) => return None,
                    Some(topic) => found(topic, Ok(())),
                }
            }
        })
    }

    /// Changes settings, or with `validate_only`, says whether it would. `broker` is what dynamic ones must fit with.
    pub fn alter_configs(
        &mut self,
        alteration: &Alteration,
        broker: &BrokerSettings,
        validate_only: bool,
    ) -> Result<(), Refusal> {
        match &alteration.owner {
            ConfigOwner::Topic(name) => {
                let (topic, configs) = alteration.of_topic(&self.image, name)?;
                if !validate_only && configs != topic.configs {
                    self.change.topic_configs(topic.id, &configs);
                    self.image.put_topic(Topic { configs, ..topic.clone() });
                }
            }
            &ConfigOwner::Node(node) => {
                let configs = alteration.of_node(&self.image, node, broker)?;
                if !validate_only {
                    self.put_node_configs(node, configs);
                }
            }
        }
        Ok(())
    }

    /// Makes `count` the cluster's `min.insync.replicas` unless it has one, as Kafka's first controller does.
    pub fn seed_min_insync_replicas(&mut self, count: i32) {
        let mut configs = self.image.node_configs(None).clone();
        configs.entry(MIN_INSYNC_REPLICAS.to_owned()).or_insert_with(|| count.to_string());
        self.put_node_configs(None, configs);
    }

    fn put_node_configs(&mut self, node: Option<NodeId>, configs: Configs) {
        if configs != *self.image.node_configs(node) {
            self.change.node_configs(node, &configs);
            self.image.put_node_configs(node, configs);
        }
    }

    /// Producer ids that nobody else will ever get. The range is empty once all 2^63 are gone.
    pub fn allocate_producer_ids(&mut self) -> Range<i64> {
        let first = self.image.next_producer_id;
        self.image.next_producer_id = first.saturating_add(PRODUCER_IDS_PER_BLOCK);
        self.change.producer_ids(self.image.next_producer_id);
        first..self.image.next_producer_id
    }
}

fn collision_entry(topic: &Topic) -> (String, Str) {
    (collision_key(&topic.name), topic.name.clone())
}

//! The controller's image, and the records that lead to it. Each write here changes both, so they cannot part.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::{mem, slice};

use bobbin_protocol::{ErrorCode, NodeId, PartitionId, Str, TopicId};
use bobbin_settings::{BrokerSettings, MIN_INSYNC_REPLICAS, keys};

use super::draft::{Draft, Policy};
use super::load::Load;
use super::size;
use crate::record::SecurityRecord;
use crate::topic_name::collision_key;
use crate::{Change, Configs, Image, Node, OFFSETS_TOPIC, Partition, Refusal, TRANSACTIONS_TOPIC, Topic};

const UNCLEAN_ELECTIONS: &str = "unclean.leader.election.enable";

/// One failure can touch every partition. Past this many, notices are only counted.
const MAX_NOTICES: usize = 1000;

/// A partition's index, what it has become, and how its leader was chosen if that was a risk.
type Revision = (usize, Partition, Option<&'static str>);

pub(super) struct Ledger {
    image: Image,
    change: Change,
    load: Load,
    /// What [`size::of_image`] would give.
    size_bytes: usize,
    pub max_bytes: usize,
    /// `max.partitions.per.node`.
    pub max_replicas: usize,
    /// Each topic's name, after its [`collision_key`].
    collisions: BTreeSet<(String, Str)>,
    /// The node that the controller runs on, and whether its settings file allows unclean elections.
    host: Option<(NodeId, bool)>,
    notices: Vec<String>,
    unlisted_notices: usize,
}

impl Ledger {
    pub fn new(image: Image) -> Ledger {
        Ledger {
            load: Load::of(&image),
            size_bytes: size::of_image(&image),
            max_bytes: size::MAX_METADATA_BYTES,
            max_replicas: usize::MAX,
            collisions: image.topics().map(|topic| collision_entry(topic)).collect(),
            image,
            change: Change::default(),
            host: None,
            notices: Vec::new(),
            unlisted_notices: 0,
        }
    }

    pub fn adopt(&mut self, settings: &BrokerSettings) {
        // Dynamic settings are read from the image, which is ahead of those in `settings`.
        let fixed = settings.with_dynamic(&Configs::new(), &Configs::new());
        self.host = Some((NodeId(settings.node_id()), fixed.get(&keys::UNCLEAN_LEADER_ELECTION_ENABLE)));
        self.max_replicas = settings.get(&keys::MAX_PARTITIONS_PER_NODE) as usize;
        self.revise_all(|partition| partition.leader.is_none(), |_| {});
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    pub fn load(&self) -> &Load {
        &self.load
    }

    pub fn take_change(&mut self) -> Change {
        mem::take(&mut self.change)
    }

    pub fn pending_bytes(&self) -> usize {
        self.change.size_bytes()
    }

    /// Refuses what would make a snapshot, or the next entry, too large to reach another node.
    pub fn check_room(&self, added_bytes: usize) -> Result<(), Refusal> {
        let message = if added_bytes > 0 && self.size_bytes + added_bytes > self.max_bytes {
            "The cluster's metadata is at its size limit. Delete topics, settings or ACLs to make room."
        } else if self.pending_bytes() > self.max_bytes {
            "Excessively large number of changes per request."
        } else {
            return Ok(());
        };
        Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message))
    }

    /// Refuses to give a node more replicas than it may have. `added` names a node once for each new replica.
    pub fn check_capacity(&self, added: impl Iterator<Item = NodeId>) -> Result<(), Refusal> {
        let mut counts = BTreeMap::new();
        added.for_each(|node| *counts.entry(node).or_insert_with(|| self.load.of_node(node).replicas) += 1);
        let Some((node, count)) = counts.into_iter().find(|(_, count)| *count > self.max_replicas) else {
            return Ok(());
        };
        let message = format!(
            "Broker {node} would have {count} partitions, and max.partitions.per.node is {}. Delete topics, add \
             brokers or raise the limit.",
            self.max_replicas
        );
        Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message))
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        if let more @ 1.. = mem::take(&mut self.unlisted_notices) {
            self.notices.push(format!("{more} more partitions have a new leader that may lack acknowledged records"));
        }
        mem::take(&mut self.notices)
    }

    pub fn found(&mut self, cluster_id: &str) {
        self.change.found(cluster_id);
        self.image.cluster_id = Str::copy_from(cluster_id);
    }

    pub fn set_origin(&mut self, origin: u64) {
        self.change.origin(origin);
        self.image.origin = Some(origin);
    }

    pub fn take_producer_ids(&mut self, count: i64) -> Range<i64> {
        let first = self.image.next_producer_id;
        self.image.next_producer_id = first.saturating_add(count);
        self.change.producer_ids(self.image.next_producer_id);
        first..self.image.next_producer_id
    }

    pub fn take_node_epoch(&mut self) -> u64 {
        self.image.last_node_epoch = self.image.last_node_epoch.saturating_add(1);
        self.change.node_epoch(self.image.last_node_epoch);
        self.image.last_node_epoch
    }

    pub fn put_node(&mut self, node: Node) {
        let has_same_shards = self.image.node(node.id).is_some_and(|before| before.shard_count == node.shard_count);
        self.change.node(&node);
        self.image.put_node(node);
        if !has_same_shards {
            self.recount();
        }
    }

    pub fn remove_node(&mut self, id: NodeId) {
        self.change.remove_node(id);
        self.image.remove_node(id);
        self.recount();
    }

    fn recount(&mut self) {
        self.load = Load::of(&self.image);
    }

    /// A topic whose name differs from `name` only in dots and underscores.
    pub fn topic_colliding_with(&self, name: &str) -> Option<&Str> {
        let first = (collision_key(name), Str::default());
        self.collisions.range(&first..).next().filter(|(key, _)| *key == first.0).map(|(_, other)| other)
    }

    pub fn add_topic(&mut self, topic: Topic) {
        self.change.topic(&topic);
        self.size_bytes += size::of_topic(&topic);
        topic.partitions.iter().for_each(|partition| self.load.add(partition));
        self.collisions.insert(collision_entry(&topic));
        self.image.put_topic(topic);
    }

    pub fn remove_topic(&mut self, id: TopicId) {
        let Some(topic) = self.image.remove_topic(id) else { return };
        self.change.remove_topic(id);
        self.size_bytes -= size::of_topic(&topic);
        topic.partitions.iter().for_each(|partition| self.load.remove(partition));
        self.collisions.remove(&collision_entry(&topic));
    }

    pub fn add_partitions(&mut self, id: TopicId, added: Vec<Partition>) {
        if let Some(name @ (OFFSETS_TOPIC | TRANSACTIONS_TOPIC)) = self.image.topic_by_id(id).map(|it| &*it.name) {
            let count = self.image.first_count(name) as u32;
            self.change.first_count(id, count);
            self.image.first_counts.insert(id, count);
        }
        self.image.edit_topic(id, |topic| {
            self.change.partitions(id, (topic.partitions.len()..).zip(&added));
            added.iter().for_each(|partition| self.load.add(partition));
            self.size_bytes += size::of_partitions(&added);
            topic.partitions.extend(added);
        });
    }

    pub fn put_topic_configs(&mut self, id: TopicId, configs: Configs) {
        let Some(topic) = self.image.topic_by_id(id).filter(|topic| topic.configs != configs) else { return };
        let changes_policy = differ_in_policy(&topic.configs, &configs);
        self.size_bytes = self.size_bytes + size::of_configs(&configs) - size::of_configs(&topic.configs);
        self.change.topic_configs(id, &configs);
        self.image.edit_topic(id, |topic| topic.configs = configs);
        if changes_policy {
            self.revise_topic(id, |_| true, |_, _| {});
        }
    }

    pub fn put_node_configs(&mut self, node: Option<NodeId>, configs: Configs) {
        if configs == *self.image.node_configs(node) {
            return;
        }
        let changes_policy = differ_in_policy(self.image.node_configs(node), &configs);
        self.size_bytes =
            self.size_bytes + size::of_configs(&configs) - size::of_configs(self.image.node_configs(node));
        self.change.node_configs(node, &configs);
        self.image.put_node_configs(node, configs);
        if changes_policy {
            self.revise_all(|_| true, |_| {});
        }
    }

    pub fn put_group_configs(&mut self, group: &str, configs: Configs) {
        let before = self.image.group_configs(group);
        if configs == *before {
            return;
        }
        self.size_bytes = self.size_bytes + size::of_group(group, &configs) - size::of_group(group, before);
        self.change.group_configs(group, &configs);
        self.image.put_group_configs(group, configs);
    }

    pub fn record(&mut self, record: SecurityRecord) {
        self.size_bytes = self.size_bytes + size::of_security(&record) - size::replaced_by(&record, &self.image);
        record.clone().write(&mut self.change);
        record.apply(&mut self.image);
    }

    /// Edits one partition and applies the rules to it. `None` if there is no such partition.
    pub fn revise<R>(&mut self, id: PartitionId, edit: impl FnOnce(&mut Draft, &Load) -> R) -> Option<R> {
        let topic = self.image.topic_by_id(id.topic)?;
        let mut draft = Draft::new(&self.image, self.policy(topic), topic.partition(id.index)?);
        let result = edit(&mut draft, &self.load);
        if let Some((partition, risk)) = draft.finish() {
            self.store(id.topic, vec![(id.index as usize, partition, risk)]);
        }
        Some(result)
    }

    /// Edits each partition that is `concerned`, and applies the rules to it.
    pub fn revise_all(&mut self, concerned: impl Fn(&Partition) -> bool, edit: impl Fn(&mut Draft)) {
        for id in self.topic_ids() {
            self.revise_topic(id, &concerned, |_, draft| edit(draft));
        }
    }

    pub fn topic_ids(&self) -> Vec<TopicId> {
        self.image.topics().map(|topic| topic.id).collect()
    }

    /// As [`Ledger::revise_all`] for one topic. `edit` is also given the partition's index.
    pub fn revise_topic(
        &mut self,
        id: TopicId,
        concerned: impl Fn(&Partition) -> bool,
        edit: impl Fn(usize, &mut Draft),
    ) {
        let Some(topic) = self.image.topic_by_id(id) else { return };
        let policy = self.policy(topic);
        let revise = |(index, before)| {
            let mut draft = Draft::new(&self.image, policy, before);
            edit(index, &mut draft);
            draft.finish().map(|(partition, risk)| (index, partition, risk))
        };
        let partitions = topic.partitions.iter().enumerate();
        let revisions: Vec<_> = partitions.filter(|(_, partition)| concerned(partition)).filter_map(revise).collect();
        if !revisions.is_empty() {
            self.store(id, revisions);
        }
    }

    fn store(&mut self, id: TopicId, revisions: Vec<Revision>) {
        self.change.partitions(id, revisions.iter().map(|(index, partition, _)| (*index, partition)));
        self.image.edit_topic(id, |topic| {
            for (index, partition, risk) in revisions {
                match risk.zip(partition.leader) {
                    Some(_) if self.notices.len() == MAX_NOTICES => self.unlisted_notices += 1,
                    Some((how, node)) => self.notices.push(format!(
                        "node {node} was made leader of {}-{index} {how}, and may lack acknowledged records",
                        topic.name
                    )),
                    None => {}
                }
                self.load.add(&partition);
                self.size_bytes += size::of_partitions(slice::from_ref(&partition));
                let before = mem::replace(&mut topic.partitions[index], partition);
                self.load.remove(&before);
                self.size_bytes -= size::of_partitions(&[before]);
            }
        });
    }

    fn policy(&self, topic: &Topic) -> Policy {
        let own = self.image.node_configs(self.host.map(|(node, _)| node));
        let levels = [&topic.configs, own, self.image.node_configs(None)];
        let allows_unclean = match levels.iter().find_map(|configs| configs.get(UNCLEAN_ELECTIONS)) {
            Some(text) => text.trim().eq_ignore_ascii_case("true"),
            None => self.host.is_some_and(|(_, allows)| allows),
        };
        Policy { minimum: self.image.asked_minimum(topic), allows_unclean }
    }
}

fn differ_in_policy(before: &Configs, after: &Configs) -> bool {
    [MIN_INSYNC_REPLICAS, UNCLEAN_ELECTIONS].into_iter().any(|name| before.get(name) != after.get(name))
}

fn collision_entry(topic: &Topic) -> (String, Str) {
    (collision_key(&topic.name), topic.name.clone())
}

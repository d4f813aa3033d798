//! What the cluster looks like after some prefix of the metadata log.

use std::collections::BTreeMap;
use std::sync::Arc;

use bobbin_protocol::{LeaderEpoch, NodeId, PartitionId, ShardId, Str, TopicId, Uuid};
use bobbin_settings::MIN_INSYNC_REPLICAS;
use bytes::Bytes;
use rkyv::{Archive, Deserialize, Serialize};

use crate::scram::ScramUsers;
use crate::topics::Topics;
use crate::{Acls, Change, FormatError, Quotas, ScramCredential, ScramMechanism, record};

/// Holds groups and their committed offsets.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
/// Holds the state of transactions.
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
/// Kafka reports this name as internal too, whether or not share groups are in use.
const SHARE_STATE_TOPIC: &str = "__share_group_state";

/// Whether Kafka keeps this topic name for the broker's own state.
pub fn is_internal_topic(name: &str) -> bool {
    matches!(name, OFFSETS_TOPIC | TRANSACTIONS_TOPIC | SHARE_STATE_TOPIC)
}

/// Settings by name, as clients wrote them.
pub type Configs = BTreeMap<String, String>;

static NO_CONFIGS: Configs = Configs::new();

/// Every node and topic. Shards share it as `Arc<Image>`; a change makes a new one.
///
/// A topic that did not change keeps its `Arc`, and [`Image::topics_changed_since`] finds the ones that did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    /// The index of the last metadata log entry that this image reflects.
    pub version: u64,
    /// Empty until the cluster is founded.
    pub cluster_id: Str,
    /// Drawn at random with the first entry. It tells apart two clusters that were founded under one id.
    pub origin: Option<u64>,
    /// The lowest producer id that no node has been given.
    pub(crate) next_producer_id: i64,
    /// The highest epoch that a node has had. It outlasts the node, so that no epoch is given twice.
    pub(crate) last_node_epoch: u64,
    /// For a coordinators' topic that has grown, how many partitions it was made with.
    pub(crate) first_counts: BTreeMap<TopicId, u32>,
    nodes: BTreeMap<NodeId, Node>,
    /// Dynamic broker settings, with the defaults of all nodes under `None`. No entry is empty.
    pub(crate) node_configs: BTreeMap<Option<NodeId>, Configs>,
    /// No entry is empty. A group need not exist to have settings, and they outlast it.
    group_configs: Arc<BTreeMap<Str, Configs>>,
    pub(crate) acls: Arc<Acls>,
    pub(crate) scram: Arc<ScramUsers>,
    pub(crate) quotas: Arc<Quotas>,
    topics: Topics,
}

/// An entry of the metadata log that a majority holds on disk, for [`Image::apply`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub index: u64,
    pub records: Bytes,
}

/// A broker, as it last registered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    /// Grows with each registration: Kafka's broker epoch.
    pub epoch: u64,
    pub folder_id: Uuid,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    pub shard_count: u16,
    /// Random for each start of the process.
    pub run_id: u64,
    pub standing: Standing,
}

/// How far a node may be relied on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Standing {
    /// Starting, silent or dead. It leads nothing, is in no in-sync set, and clients are not told of it.
    #[default]
    Fenced,
    Active,
    /// In a controlled shutdown. It keeps only the leaderships that no other node can take.
    Leaving,
}

/// Where clients reach one of a node's listeners.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
    /// If so, `port` is the first shard's, and the other shards' follow it.
    pub is_shard_aware: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub name: Str,
    pub partitions: Vec<Partition>,
    /// The settings that override the broker's.
    pub configs: Configs,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Partition {
    pub leader: Option<NodeId>,
    /// Rises whenever a leader is chosen, and under a leader, when a replica is removed, renewed or changes shard.
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change: Kafka's partition epoch.
    pub epoch: u32,
    /// The preferred leader comes first. During a reassignment, those that are on their way out come last.
    pub replicas: Vec<Replica>,
    /// Includes the leader, and is empty without one.
    pub in_sync: Vec<NodeId>,
    /// Out of sync, but sure to hold all that is committed, as the high watermark has not moved since (KIP-966).
    pub eligible: Vec<NodeId>,
    /// Were eligible until they lost records, or may have. An election by log ends waits for them.
    pub last_eligible: Vec<NodeId>,
    /// Those of `replicas` that a reassignment is adding.
    pub adding: Vec<NodeId>,
    /// Those of `replicas` that go once the reassignment is complete.
    pub removing: Vec<NodeId>,
}

/// One copy of a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Replica {
    pub node: NodeId,
    pub shard: ShardId,
    /// Tells this copy from an earlier one on the same node. A move between shards keeps it.
    pub incarnation: u64,
    /// Its node has reported it as damaged, or its disk as offline.
    pub has_failed: bool,
    /// It failed by damage, so it starts afresh as soon as there is a leader to copy from.
    pub is_damaged: bool,
    /// A repair has left holes in its log. It starts afresh as soon as another leads, but may itself be elected.
    pub is_repaired: bool,
}

impl Image {
    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.by_name(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.by_id(id)
    }

    /// Every topic, in order of name.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> + Clone {
        self.topics.iter()
    }

    /// The topics that are new or may have changed, in order of name. The others are not visited.
    pub fn topics_changed_since<'a>(&'a self, old: &'a Image) -> impl Iterator<Item = &'a Arc<Topic>> {
        self.topics.unlike(&old.topics)
    }

    /// Likewise, the topics of `old` that are gone.
    pub fn topics_deleted_since<'a>(&'a self, old: &'a Image) -> impl Iterator<Item = &'a Arc<Topic>> {
        old.topics.unlike(&self.topics).filter(|topic| self.topic_by_id(topic.id).is_none())
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    /// How many partitions of [`OFFSETS_TOPIC`] hold groups. Those added later hold none, as a group that hashed to
    /// another partition would not find its offsets there.
    pub fn group_partition_count(&self) -> usize {
        self.first_count(OFFSETS_TOPIC)
    }

    /// Likewise, how many partitions of [`TRANSACTIONS_TOPIC`] hold transactional ids.
    pub fn transaction_partition_count(&self) -> usize {
        self.first_count(TRANSACTIONS_TOPIC)
    }

    pub(crate) fn first_count(&self, name: &str) -> usize {
        let Some(topic) = self.topic(name) else { return 0 };
        self.first_counts.get(&topic.id).map_or(usize::MAX, |count| *count as usize).min(topic.partitions.len())
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    /// Every node, in order of id.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> + Clone {
        self.nodes.values()
    }

    /// A node that is not registered counts as fenced.
    pub fn standing(&self, id: NodeId) -> Standing {
        self.node(id).map_or(Standing::Fenced, |node| node.standing)
    }

    /// How many replicas must be in sync for the high watermark to move. At least one.
    ///
    /// Eligibility is sound only if the controller and the leader go by one number, so no node's own settings count.
    pub fn min_in_sync(&self, topic: &Topic, partition: &Partition) -> usize {
        partition.capped_minimum(self.asked_minimum(topic))
    }

    /// The topic's `min.insync.replicas`, or else the cluster's.
    pub(crate) fn asked_minimum(&self, topic: &Topic) -> usize {
        let parse = |configs: &Configs| configs.get(MIN_INSYNC_REPLICAS)?.trim().parse().ok();
        parse(&topic.configs).or_else(|| parse(self.node_configs(None))).unwrap_or(1)
    }

    /// A node's dynamic settings, or for `None`, the defaults of all nodes.
    pub fn node_configs(&self, node: Option<NodeId>) -> &Configs {
        self.node_configs.get(&node).unwrap_or(&NO_CONFIGS)
    }

    /// Whether the two hold the same dynamic broker settings.
    pub fn has_node_configs_of(&self, other: &Image) -> bool {
        self.node_configs == other.node_configs
    }

    pub(crate) fn put_node_configs(&mut self, node: Option<NodeId>, configs: Configs) {
        self.node_configs.insert(node, configs);
        self.node_configs.retain(|_, configs| !configs.is_empty());
    }

    /// The settings of a group that override the broker's.
    pub fn group_configs(&self, group: &str) -> &Configs {
        self.group_configs.get(group).unwrap_or(&NO_CONFIGS)
    }

    /// Every group that has settings of its own, in order of name.
    pub fn configured_groups(&self) -> impl Iterator<Item = (&Str, &Configs)> {
        self.group_configs.iter()
    }

    /// Whether the two hold the same group settings.
    pub fn has_group_configs_of(&self, other: &Image) -> bool {
        Arc::ptr_eq(&self.group_configs, &other.group_configs) || self.group_configs == other.group_configs
    }

    pub(crate) fn put_group_configs(&mut self, group: &str, configs: Configs) {
        let groups = Arc::make_mut(&mut self.group_configs);
        if configs.is_empty() {
            groups.remove(group);
        } else {
            groups.insert(Str::copy_from(group), configs);
        }
    }

    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    /// Whether the two share their ACLs. Equal ones that came by different snapshots do not count.
    pub fn has_acls_of(&self, other: &Image) -> bool {
        Arc::ptr_eq(&self.acls, &other.acls)
    }

    /// They keep their `Arc` until they change.
    pub fn quotas(&self) -> &Arc<Quotas> {
        &self.quotas
    }

    pub fn scram_credential(&self, user: &str, mechanism: ScramMechanism) -> Option<&ScramCredential> {
        self.scram.get(user, mechanism)
    }

    /// Every user who has a SCRAM credential, in order of name.
    pub fn scram_users(&self) -> impl Iterator<Item = &str> {
        self.scram.names()
    }

    /// Whether a node's settings have ever brought this [first user](crate::Command::SeedScram).
    pub fn was_scram_seeded(&self, user: &str, mechanism: ScramMechanism) -> bool {
        self.scram.seeded.contains(&(user.to_owned(), mechanism))
    }

    /// Moves on to the next entry of the metadata log. After an error the image is of no further use.
    pub fn apply(&mut self, entry: &Committed) -> Result<(), FormatError> {
        record::replay(self, &entry.records)?;
        self.version = entry.index;
        Ok(())
    }

    /// The records that rebuild this image, all but its version.
    pub fn to_snapshot(&self) -> Bytes {
        Change::rebuilding(self).into_bytes().into()
    }

    pub fn from_snapshot(version: u64, records: &[u8]) -> Result<Image, FormatError> {
        let mut image = Image { version, ..Image::default() };
        record::replay(&mut image, records).map(|()| image)
    }

    pub(crate) fn remove_node(&mut self, id: NodeId) {
        self.nodes.remove(&id);
    }

    /// Adds a node, or replaces the one with its id.
    pub(crate) fn put_node(&mut self, node: Node) {
        self.nodes.insert(node.id, node);
    }

    /// Adds a topic, replacing any that has its id or its name.
    pub fn put_topic(&mut self, topic: Topic) {
        self.topics.put(Arc::new(topic));
    }

    /// Copies the topic only if another image shares it, so a run of edits pays for one copy at most.
    pub(crate) fn edit_topic<R>(&mut self, id: TopicId, edit: impl FnOnce(&mut Topic) -> R) -> Option<R> {
        let mut topic = Arc::unwrap_or_clone(self.topics.take(id)?);
        let result = edit(&mut topic);
        self.put_topic(topic);
        Some(result)
    }

    pub(crate) fn remove_topic(&mut self, id: TopicId) -> Option<Arc<Topic>> {
        self.first_counts.remove(&id);
        self.topics.take(id)
    }
}

impl Topic {
    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }

    /// The partition at an index that a client gave.
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }
}

impl Partition {
    pub fn replica_on(&self, node: NodeId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.node == node)
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.iter().map(|replica| replica.node)
    }

    /// Whether no replica is sure to hold all that was committed, so that the one with the longest log must lead.
    pub fn awaits_log_ends(&self) -> bool {
        self.leader.is_none() && self.in_sync.is_empty() && self.eligible.is_empty()
    }

    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// Kafka's rule: a replica that a reassignment is still adding is not missed. A leader knows of a change to the
    /// in-sync set before the image does, so the caller gives its size.
    pub fn is_under_replicated(&self, in_sync_count: usize) -> bool {
        in_sync_count + self.adding.len() < self.replicas.len()
    }

    /// How many replicas there are once any reassignment is complete.
    pub fn replication_factor(&self) -> usize {
        self.replicas.len().saturating_sub(self.removing.len())
    }

    /// Replicas that are still being added do not raise the minimum, or a reassignment would stop all writes.
    pub(crate) fn capped_minimum(&self, asked: usize) -> usize {
        asked.min(self.replicas.len().saturating_sub(self.adding.len())).max(1)
    }
}

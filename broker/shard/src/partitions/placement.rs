//! Opens, closes and deletes a shard's replicas, and gives them their roles, as each image says.

use std::cell::LazyCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use bobbin_cluster::{Image, Replica, Topic};
use bobbin_protocol::{NodeId, PartitionId};
use bobbin_settings::TopicSettings;
use bobbin_storage::env::Priority;
use bobbin_storage::{LogConfig, LogError, LogSpec};
use futures_util::{StreamExt, stream};

use super::partition::{Term, log_config};
use super::{Held, Partition, offline, transit};
use crate::{Shard, hosting, replication};

/// Enough to keep a disk's queue full, few enough to stay within the limit on open files.
pub(super) const LOGS_AT_ONCE: usize = 64;

/// Whether the shards are to follow `image`. They start with the first that holds this run's registration: an earlier
/// one may name shards that no longer exist, and epochs in which the last run wrote.
pub(crate) async fn prepare(first: &Shard, image: &Arc<Image>) -> bool {
    if first.partitions.image().version > 0 {
        return true;
    }
    if !is_registered(first, image) {
        return false;
    }
    for (id, incarnation) in first.partitions.repaired.take() {
        set_aside_if_replaced(first, image, id, incarnation).await;
    }
    // These were deleted or reassigned while the node was away, or a crash interrupted their removal.
    let (image, node) = (image.clone(), first.node);
    first.partitions.started_store().remove_strays(move |id, incarnation| has(&image, node, id, incarnation)).await;
    true
}

/// Before the first image is applied: those of this shard's replicas that are `wanted` and in no data folder.
pub(crate) async fn missing(
    shard: &Shard,
    image: &Image,
    wanted: impl Fn(&bobbin_cluster::Partition) -> bool,
) -> Vec<PartitionId> {
    let if_missing = async |(topic, id): (&Topic, PartitionId)| {
        let state = topic.partition(id.index).filter(|state| wanted(state))?;
        let incarnation = state.replica_on(shard.node).filter(|replica| replica.shard == shard.id)?.incarnation;
        let spec = LogSpec { id, incarnation, topic_name: topic.name.to_string(), config: LogConfig::default() };
        shard.partitions.started_store().lacks_log(spec).await.then(|| {
            tracing::warn!("{}-{} is in no data folder, and will be copied afresh", topic.name, id.index);
            id
        })
    };
    let all = image.topics().flat_map(|topic| ids(topic).map(move |id| (&**topic, id)));
    stream::iter(all).map(if_missing).buffer_unordered(LOGS_AT_ONCE).filter_map(std::future::ready).collect().await
}

/// Before the first image is applied: has this copy set aside if that image replaces it.
pub(crate) fn note_repaired(first: &Shard, id: PartitionId, incarnation: u64) {
    first.partitions.repaired.borrow_mut().push((id, incarnation));
}

/// Before the first image is applied: keeps for an operator a copy that would else be removed as a stray.
pub(crate) async fn set_aside_if_replaced(first: &Shard, image: &Image, id: PartitionId, incarnation: u64) {
    if replica(image, first.node, id).is_some_and(|replica| replica.incarnation != incarnation)
        && let Err(error) = first.partitions.started_store().set_aside(id, incarnation).await
    {
        tracing::warn!("the replaced copy of partition {} of topic {} cannot be kept: {error}", id.index, id.topic);
    }
}

/// Changes the roles of the replicas that stay and lets go of those that leave, before it waits for anything. Then it
/// opens the new ones.
pub(crate) async fn apply(shard: &Rc<Shard>, new: Arc<Image>) {
    let old = shard.partitions.image.replace(new.clone());
    for gone in new.topics_deleted_since(&old) {
        ids(gone).for_each(|id| discard(shard, id, None));
    }
    let (mut leaving, mut gained) = (Vec::new(), Vec::new());
    for (topic, ids) in changed(&old, &new) {
        let settings = LazyCell::new(|| settings_of(shard, topic));
        for id in ids {
            match change(shard, &old, &new, id) {
                Change::None => {}
                Change::Stays => assume_role(shard, &new, topic, id, (*settings).clone()),
                Change::Leaves => leaving.extend(remove(shard, id).map(|held| (id, held))),
                Change::Comes { incarnation } => {
                    // The first image holds what earlier runs made.
                    let source = if old.version == 0 { Source::Disk } else { Source::Nothing };
                    gained.push(Gain { topic, id, incarnation, settings: (*settings).clone(), source });
                }
            }
        }
    }
    shard.partitions.offline.forget_replaced(&new, shard.node);
    replication::roles_changed(shard);
    transit::release(shard, leaving);
    open_all(shard, gained).await;
}

/// What is left to do for a partition on this shard.
enum Change {
    None,
    Stays,
    /// For another shard.
    Leaves,
    Comes {
        incarnation: u64,
    },
}

/// Discards a copy that the node is no longer to have, and notes one that changes shard.
fn change(shard: &Shard, old: &Image, new: &Image, id: PartitionId) -> Change {
    let (was, is) = (replica(old, shard.node, id), replica(new, shard.node, id));
    match (was, is) {
        (Some(was), Some(is)) if was.incarnation == is.incarnation => {
            if was.shard != is.shard {
                shard.partitions.transit.note(id, is.incarnation);
            }
            match shard.partitions.held.borrow().contains_key(&id) {
                true if is.shard == shard.id => Change::Stays,
                true => Change::Leaves,
                false => Change::None,
            }
        }
        _ => {
            discard(shard, id, was.filter(|_| is.is_some()));
            let here = is.filter(|is| is.shard == shard.id);
            here.map_or(Change::None, |is| Change::Comes { incarnation: is.incarnation })
        }
    }
}

pub(super) async fn open_all(shard: &Rc<Shard>, gained: Vec<Gain<'_>>) {
    if !gained.is_empty() {
        let opens = stream::iter(gained).map(|gain| open(shard, gain)).buffer_unordered(LOGS_AT_ONCE);
        let failed = opens.filter_map(std::future::ready).collect().await;
        replication::roles_changed(shard);
        offline::announce(shard.clone(), failed).await;
    }
}

/// Keeps one copy of a partition from leading or following. It has no hold on a copy that replaces that one.
pub(crate) struct Editing {
    id: PartitionId,
    token: Rc<()>,
}

impl Editing {
    pub fn begin(shard: &Rc<Shard>, id: PartitionId) -> Editing {
        let token = Rc::new(());
        shard.partitions.held.borrow_mut().entry(id).and_modify(|held| held.editing = Rc::downgrade(&token));
        review_role(shard, id);
        Editing { id, token }
    }

    /// Gives the replica the role that it has by now.
    pub fn end(self, shard: &Rc<Shard>) {
        drop(self.token);
        review_role(shard, self.id);
        if shard.partitions.get(self.id).is_some_and(|partition| partition.is_leader() && partition.is_internal()) {
            hosting::review(shard);
        }
    }
}

fn review_role(shard: &Rc<Shard>, id: PartitionId) {
    let image = shard.partitions.image();
    if let Some((partition, topic)) = shard.partitions.get(id).zip(image.topic_by_id(id.topic)) {
        assume_role(shard, &image, topic, id, partition.settings());
    }
}

/// Whether `image` gives `node` this incarnation of a partition.
pub(super) fn has(image: &Image, node: NodeId, id: PartitionId, incarnation: u64) -> bool {
    replica(image, node, id).is_some_and(|replica| replica.incarnation == incarnation)
}

pub(super) fn replica(image: &Image, node: NodeId, id: PartitionId) -> Option<&Replica> {
    image.partition(id)?.replica_on(node)
}

/// A replica for this shard to open.
pub(super) struct Gain<'a> {
    pub topic: &'a Topic,
    pub id: PartitionId,
    pub incarnation: u64,
    pub settings: Rc<TopicSettings>,
    pub source: Source,
}

pub(super) enum Source {
    /// The replica is known to be new.
    Nothing,
    Disk,
    /// Another shard could not let go of it. Its files may lack what only that shard's journal has.
    Stuck(LogError),
}

/// Gives the partition's id if its log is offline.
async fn open(shard: &Rc<Shard>, gain: Gain<'_>) -> Option<PartitionId> {
    let Gain { topic, id, incarnation, settings, source } = gain;
    let (store, state) = (shard.partitions.started_store(), &topic.partitions[id.index as usize]);
    let config = log_config(&settings, state.replicas.len() > 1);
    let spec = LogSpec { id, incarnation, topic_name: topic.name.to_string(), config };
    let opened = match source {
        Source::Nothing => store.create_log(spec).await,
        Source::Disk => store.open_log(spec).await,
        Source::Stuck(error) => Err(error),
    };
    if let Err(error) = &opened {
        tracing::error!("partition {}-{} is offline: {error}", topic.name, id.index);
    }
    let image = shard.partitions.image();
    let term = term_of(shard, &image, state, false);
    let partition = opened.map(|log| Partition::new(topic.name.clone(), term, log, settings.clone()));
    shard.partitions.roster.borrow_mut().insert(id);
    shard.partitions.held.borrow_mut().insert(id, Held { incarnation, partition, editing: Weak::new() });
    assume_role(shard, &image, topic, id, settings);
    shard.partitions.failure(id).map(|_| id)
}

fn assume_role(shard: &Rc<Shard>, image: &Image, topic: &Topic, id: PartitionId, settings: Rc<TopicSettings>) {
    let Some(mut partition) = shard.partitions.get(id) else { return };
    let state = &topic.partitions[id.index as usize];
    let term = term_of(shard, image, state, shard.partitions.is_editing(id));
    if partition.term() != term {
        partition.resign();
        partition = Partition::new(topic.name.clone(), term, partition.log().clone(), settings.clone());
        shard.partitions.held.borrow_mut().entry(id).and_modify(|held| held.partition = Ok(partition.clone()));
    }
    partition.update(shard, image, topic, settings);
    if state.awaits_log_ends() {
        shard.replication.troubles.note_leaderless(id);
    }
}

fn term_of(shard: &Shard, image: &Image, state: &bobbin_cluster::Partition, is_editing: bool) -> Term {
    let leader = state.leader.filter(|_| !is_editing && is_registered(shard, image));
    Term { epoch: state.leader_epoch, leader, is_leader: leader == Some(shard.node) }
}

fn is_registered(shard: &Shard, image: &Image) -> bool {
    image.node(shard.node).is_some_and(|node| node.run_id == shard.identity.run_id)
}

fn remove(shard: &Shard, id: PartitionId) -> Option<Held> {
    let held = shard.partitions.held.borrow_mut().remove(&id)?;
    shard.partitions.roster.borrow_mut().remove(&id);
    held.partition.iter().for_each(|partition| partition.resign());
    Some(held)
}

/// Deletes a replica's files in the background. A damaged or repaired copy that is `renewed` is kept for an operator.
fn discard(shard: &Shard, id: PartitionId, renewed: Option<&Replica>) {
    let Some(held) = remove(shard, id) else { return };
    let is_kept = renewed.is_some_and(|it| it.is_repaired || matches!(held.failure(), Some(LogError::Damaged { .. })));
    let store = shard.partitions.started_store().clone();
    let task = async move {
        let outcome = match &held.partition {
            _ if is_kept => store.set_aside(id, held.incarnation).await,
            Ok(partition) => partition.log().delete().await,
            Err(_) => Ok(()),
        };
        if let Err(error) = outcome {
            tracing::warn!(
                "the files of partition {} of topic {} stay until the next start: {error}",
                id.index,
                id.topic
            );
        }
    };
    shard.env.runtime.spawn(Priority::Background, Box::pin(task));
}

/// Each topic that has changed, with the partitions for whose replicas anything may differ.
fn changed<'a>(old: &'a Image, new: &'a Image) -> impl Iterator<Item = (&'a Topic, impl Iterator<Item = PartitionId>)> {
    let is_cluster_same = new.has_node_configs_of(old) && new.nodes().eq(old.nodes());
    let topics: Vec<_> = if is_cluster_same { new.topics_changed_since(old).collect() } else { new.topics().collect() };
    topics.into_iter().map(move |topic| {
        let was = old.topic_by_id(topic.id).filter(|was| is_cluster_same && was.configs == topic.configs);
        let differs = move |id: &PartitionId| was.and_then(|was| was.partition(id.index)) != topic.partition(id.index);
        (&**topic, ids(topic).filter(differs))
    })
}

pub(super) fn settings_of(shard: &Shard, topic: &Topic) -> Rc<TopicSettings> {
    Rc::new(TopicSettings::resolve(&shard.settings.current(), &topic.configs))
}

fn ids(topic: &Topic) -> impl Iterator<Item = PartitionId> {
    (0..).take(topic.partitions.len()).map(|index| PartitionId { topic: topic.id, index })
}

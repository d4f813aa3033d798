//! The partitions that one shard leads, kept in step with the metadata image and with the disk.

mod admission;
mod error;
mod offline;
mod partition;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bobbin_cluster::{Image, Topic};
use bobbin_protocol::PartitionId;
use bobbin_settings::TopicSettings;
use bobbin_storage::env::Priority;
use bobbin_storage::{LogError, LogSpec, Store};
use futures_util::{StreamExt, stream};
use rustc_hash::FxHashMap;

pub(crate) use admission::{Admission, Origin, admit};
pub use error::PartitionError;
pub use partition::Partition;
pub(crate) use partition::{Alarm, Watch};

use crate::fetch::Parked;
use crate::{Route, Shard};

/// Enough to keep a disk's queue full at start, few enough to stay within the limit on open files.
const LOGS_OPENING_AT_ONCE: usize = 64;

/// The partitions led by this shard.
#[derive(Default)]
pub struct Partitions {
    store: OnceCell<Store>,
    /// A log that would not open stays here with its error, so that requests for it say so.
    led: RefCell<FxHashMap<PartitionId, Result<Rc<Partition>, LogError>>>,
    offline: offline::Offline,
    pub(crate) parked: Parked,
}

impl Partitions {
    pub fn get(&self, id: PartitionId) -> Option<Rc<Partition>> {
        self.led.borrow().get(&id)?.as_ref().ok().cloned()
    }

    /// The partition that a request was routed to, if this shard still leads it in the same epoch.
    pub fn at(&self, route: Route) -> Result<Rc<Partition>, PartitionError> {
        match self.led.borrow().get(&route.partition) {
            Some(Ok(partition)) if partition.leader_epoch() == route.epoch => Ok(partition.clone()),
            Some(Err(error)) => Err(error.clone().into()),
            Some(Ok(_)) | None => Err(PartitionError::NotLeader),
        }
    }

    /// Whether this node's copy of a partition, on whichever shard, is damaged or on a failed disk.
    pub fn is_offline(&self, id: PartitionId) -> bool {
        self.offline.contains(id)
    }

    /// How many partitions are led here, offline ones included.
    pub fn count(&self) -> usize {
        self.led.borrow().len()
    }

    /// How many partitions cannot be served because of their disk.
    pub fn offline_count(&self) -> usize {
        let led = self.led.borrow();
        led.values()
            .filter(|entry| entry.as_ref().map_or(true, |partition| partition.log().failure().is_some()))
            .count()
    }

    /// This shard's storage, once it has started.
    pub fn store(&self) -> Option<&Store> {
        self.store.get()
    }

    fn started_store(&self) -> &Store {
        self.store().expect("images are published after storage has opened")
    }
}

/// Gives the shard its storage, and from then on turns finished disk writes into acknowledgements.
pub(crate) fn attach(shard: &Rc<Shard>, store: Store) {
    assert!(shard.partitions.store.set(store.clone()).is_ok(), "a shard starts once");
    let here = shard.clone();
    let acknowledge = async move {
        let mut moved = Vec::new();
        loop {
            store.progress(&mut moved).await;
            if moved.is_empty() {
                return;
            }
            let mut failed = Vec::new();
            for partition in moved.drain(..).filter_map(|id| here.partitions.get(id)) {
                partition.log_moved();
                failed.extend(partition.log().failure().map(|_| partition.id()));
            }
            if !failed.is_empty() {
                here.env.runtime.spawn(Priority::Foreground, Box::pin(offline::announce(here.clone(), failed)));
            }
        }
    };
    shard.env.runtime.spawn(Priority::Foreground, Box::pin(acknowledge));
}

/// Finishes the deletions that a crash interrupted.
pub(crate) async fn remove_strays(shard: &Shard, image: &Arc<Image>) {
    let image = image.clone();
    shard.partitions.started_store().remove_strays(move |id| image.topic_by_id(id.topic).is_some()).await;
}

/// Opens, updates and deletes this shard's partitions so that they match `new`.
pub(crate) async fn apply(shard: &Rc<Shard>, old: &Image, new: &Image) {
    for gone in old.topics().filter(|topic| new.topic_by_id(topic.id).is_none()) {
        delete(shard, gone);
    }
    shard.partitions.offline.forget_deleted(new);
    let inherits_the_same = new.has_node_configs_of(old);
    let is_same = |topic: &Arc<Topic>| old.topic_by_id(topic.id).is_some_and(|was| Arc::ptr_eq(was, topic));
    let changed = new.topics().filter(|topic| !(inherits_the_same && is_same(topic)));
    let updates = changed.flat_map(|topic| {
        let settings = Rc::new(TopicSettings::resolve(&shard.settings.current(), &topic.configs));
        let routes = indexes(topic).filter_map(|index| Route::to_leader(topic, index, shard.node).ok());
        routes.filter(|route| route.shard == shard.id).map(move |route| {
            // The first image holds what earlier runs made.
            let is_new = old.version > 0 && old.partition(route.partition).is_none();
            lead(shard, topic, route, settings.clone(), is_new)
        })
    });
    let failed = stream::iter(updates).buffer_unordered(LOGS_OPENING_AT_ONCE).filter_map(std::future::ready);
    offline::announce(shard.clone(), failed.collect().await).await;
}

/// Gives the partition's id if its log would not open.
async fn lead(
    shard: &Shard,
    topic: &Topic,
    route: Route,
    settings: Rc<TopicSettings>,
    is_new: bool,
) -> Option<PartitionId> {
    let partitions = &shard.partitions;
    if let Some(known) = partitions.led.borrow().get(&route.partition) {
        known.iter().for_each(|partition| partition.update(route.epoch, settings.clone()));
        return None;
    }
    let state = &topic.partitions[route.partition.index as usize];
    let spec = LogSpec {
        id: route.partition,
        incarnation: state.replica_on(shard.node).expect("a leader is a replica").incarnation,
        topic_name: topic.name.to_string(),
        config: partition::log_config(&settings),
    };
    let store = partitions.started_store();
    let opened = if is_new { store.create_log(spec).await } else { store.open_log(spec).await };
    let has_failed = opened.as_ref().map_or(true, |log| log.failure().is_some());
    if let Err(error) = &opened {
        tracing::error!("partition {}-{} is offline: {error}", topic.name, route.partition.index);
    }
    let partition = opened.map(|log| Partition::new(route.partition, route.epoch, log, settings));
    partitions.led.borrow_mut().insert(route.partition, partition);
    has_failed.then_some(route.partition)
}

fn delete(shard: &Shard, topic: &Topic) {
    for index in indexes(topic) {
        let removed = shard.partitions.led.borrow_mut().remove(&PartitionId { topic: topic.id, index });
        let Some(Ok(partition)) = removed else { continue };
        partition.resign();
        let name = topic.name.clone();
        let delete_log = async move {
            if let Err(error) = partition.log().delete().await {
                tracing::warn!("the files of deleted partition {name}-{index} stay until the next start: {error}");
            }
        };
        shard.env.runtime.spawn(Priority::Background, Box::pin(delete_log));
    }
}

fn indexes(topic: &Topic) -> impl Iterator<Item = i32> + use<> {
    (0..).take(topic.partitions.len())
}

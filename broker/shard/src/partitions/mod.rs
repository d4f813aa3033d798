//! The replicas that one shard holds, kept in step with the metadata image and with the disk.

mod admission;
mod census;
mod error;
mod load;
mod offline;
mod partition;
mod placement;
mod transit;
mod watch;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use bobbin_cluster::Image;
use bobbin_protocol::PartitionId;
use bobbin_storage::env::Priority;
use bobbin_storage::{LogError, Store};
use rustc_hash::FxHashMap;

pub(crate) use admission::{Admission, Origin, Outcome, admit};
pub use census::{Census, FollowerLag, Hottest};
pub use error::PartitionError;
pub use load::Flow;
pub use partition::Partition;
pub(crate) use placement::{Editing, apply, missing, note_repaired, prepare, set_aside_if_replaced};
pub(crate) use watch::{Alarm, Watch};

use crate::fetch::Parked;
use crate::{Route, Shard, replication};

/// The replicas on this shard, leaders and followers.
#[derive(Default)]
pub struct Partitions {
    store: OnceCell<Store>,
    held: RefCell<FxHashMap<PartitionId, Held>>,
    /// The keys of `held`, in an order in which a walk can pause and go on.
    roster: RefCell<BTreeSet<PartitionId>>,
    /// What `held` follows. It is ahead of the image that requests are routed by while that is being published.
    image: RefCell<Arc<Image>>,
    offline: offline::Offline,
    /// On the first shard, until the first image: the incarnations that have holes, and may yet be replaced.
    repaired: RefCell<Vec<(PartitionId, u64)>>,
    pub(crate) transit: transit::Transit,
    pub(crate) parked: Parked,
    flow: Cell<Flow>,
    window: load::Window,
}

struct Held {
    incarnation: u64,
    /// A log that would not open stays here with its error, so that requests for it say so.
    partition: Result<Rc<Partition>, LogError>,
    /// Alive while the log is being cut or emptied.
    editing: Weak<()>,
}

impl Held {
    fn failure(&self) -> Option<LogError> {
        self.partition.as_ref().map_or_else(|error| Some(error.clone()), |partition| partition.log().failure())
    }
}

impl Partitions {
    /// The replica as it is now, whatever its role.
    pub fn get(&self, id: PartitionId) -> Option<Rc<Partition>> {
        self.held.borrow().get(&id)?.partition.as_ref().ok().cloned()
    }

    /// The partition that a request was routed to, if this shard still leads it in the same epoch.
    pub fn at(&self, route: Route) -> Result<Rc<Partition>, PartitionError> {
        let partition = self.replica_at(route)?;
        if partition.is_leader() { Ok(partition) } else { Err(PartitionError::NotLeader) }
    }

    /// As [`Partitions::at`], for a request that a follower may serve too.
    pub fn replica_at(&self, route: Route) -> Result<Rc<Partition>, PartitionError> {
        match self.held.borrow().get(&route.partition).map(|held| &held.partition) {
            Some(Ok(partition)) if partition.leader_epoch() == route.epoch => Ok(partition.clone()),
            Some(Err(error)) => Err(error.clone().into()),
            Some(Ok(_)) | None => Err(PartitionError::NotLeader),
        }
    }

    /// Whether this node's copy of a partition, on whichever shard, is damaged or on a failed disk.
    pub fn is_offline(&self, id: PartitionId) -> bool {
        self.offline.contains(id)
    }

    /// How many replicas are here, offline ones included.
    pub fn count(&self) -> usize {
        self.held.borrow().len()
    }

    pub fn flow(&self) -> Flow {
        self.flow.get()
    }

    #[inline]
    pub(crate) fn note_fetched(&self, bytes: usize) {
        self.flow.update(|flow| Flow { fetched_bytes: flow.fetched_bytes + bytes as u64, ..flow });
    }

    #[inline]
    fn note_produced(&self, records: u64, bytes: usize) {
        let (produced_records, produced_bytes) =
            (self.flow().produced_records + records, self.flow().produced_bytes + bytes as u64);
        self.flow.update(|flow| Flow { produced_records, produced_bytes, ..flow });
    }

    /// This shard's storage, once it has started.
    pub fn store(&self) -> Option<&Store> {
        self.store.get()
    }

    pub(crate) fn all(&self) -> Vec<Rc<Partition>> {
        self.held.borrow().values().filter_map(|held| held.partition.as_ref().ok().cloned()).collect()
    }

    /// The image that the replicas here follow. One that has just resigned is fresher in this than in [`crate::Metadata`].
    pub fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    /// The incarnation that is here and why it is offline, if it is.
    pub(crate) fn failure(&self, id: PartitionId) -> Option<(u64, LogError)> {
        self.held.borrow().get(&id).and_then(|held| Some((held.incarnation, held.failure()?)))
    }

    pub(crate) fn is_editing(&self, id: PartitionId) -> bool {
        self.held.borrow().get(&id).is_some_and(|held| held.editing.strong_count() > 0)
    }

    fn started_store(&self) -> &Store {
        self.store().expect("images are published after storage has opened")
    }
}

/// Gives the shard its storage, and from then on turns finished disk writes into acknowledgements.
pub(crate) fn attach(shard: &Rc<Shard>, store: Store) {
    assert!(shard.partitions.store.set(store.clone()).is_ok(), "a shard starts once");
    shard.env.runtime.spawn(Priority::Foreground, Box::pin(acknowledge(shard.clone(), store)));
    replication::start(shard);
}

async fn acknowledge(shard: Rc<Shard>, store: Store) {
    let mut moved = Vec::new();
    loop {
        store.progress(&mut moved).await;
        if moved.is_empty() {
            return;
        }
        let (mut failed, now) = (Vec::new(), shard.env.runtime.now());
        for partition in moved.drain(..).filter_map(|id| shard.partitions.get(id)) {
            partition.log_moved(&shard, now);
            if partition.log().failure().is_some() {
                partition.wake();
                failed.push(partition.id());
            }
        }
        replication::send_reports(&shard);
        if !failed.is_empty() {
            shard.env.runtime.spawn(Priority::Foreground, Box::pin(offline::announce(shard.clone(), failed)));
        }
    }
}

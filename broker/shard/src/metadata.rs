//! Each shard's view of the cluster's metadata, and how a new view reaches all of them.
//!
//! An image is published in two rounds. First every shard takes up its settings, changes its replicas' roles and opens
//! its new ones; only then does any shard route requests by it. So a request never reaches an owner that has not heard of
//! its partition.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bobbin_cluster::{Image, Topic};
use bobbin_protocol::{ErrorCode, LeaderEpoch, NodeId, PartitionId, ShardId};
use bobbin_storage::env::Signal;
use futures_util::lock::Mutex;

use crate::{Shard, hosting, lifecycle, partitions};

/// The image that this shard routes by.
#[derive(Default)]
pub struct Metadata {
    image: RefCell<Arc<Image>>,
    between_rounds: Cell<bool>,
    changed: Signal,
    /// On the first shard: held while any shard's replicas are being opened or given new roles.
    pub(crate) turn: Mutex<()>,
}

impl Metadata {
    pub fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    /// Whether another shard may already show clients an image that this one lacks.
    pub fn may_be_behind(&self) -> bool {
        self.between_rounds.get()
    }

    /// Waits for an image that `is_wanted`.
    pub async fn until(&self, is_wanted: impl Fn(&Image) -> bool) {
        self.changed.until(|| is_wanted(&self.image.borrow()).then_some(())).await;
    }

    /// Waits for the image that is being published, if one is.
    pub async fn catch_up(&self) {
        let version = self.image.borrow().version;
        self.changed.until(|| (!self.may_be_behind() || self.image.borrow().version != version).then_some(())).await;
    }
}

/// Hands `image` from the first shard to every shard, and resolves when all of them serve it.
pub(crate) async fn publish(shard: &Rc<Shard>, image: Arc<Image>) {
    let turn = shard.metadata.turn.lock().await;
    let (staged, moving) = (image.clone(), shard.partitions.transit.count());
    let is_placing = partitions::prepare(shard, &image).await;
    let stage = move |shard: Rc<Shard>| async move {
        if !staged.has_node_configs_of(&shard.metadata.image()) {
            shard.settings.follow(&staged, shard.node);
            lifecycle::reconfigure(&shard);
        }
        if is_placing {
            partitions::apply(&shard, staged).await;
        }
        shard.metadata.between_rounds.set(true);
    };
    shard.peers.everywhere(stage).await;
    let reveal = move |shard: Rc<Shard>| async move {
        shard.metadata.image.replace(image);
        shard.metadata.between_rounds.set(false);
        shard.metadata.changed.notify();
        hosting::review(&shard);
    };
    shard.peers.everywhere(reveal).await;
    drop(turn);
    shard.partitions.transit.shrunk_to(shard, moving).await;
}

/// Where an operation on a partition goes. The owner checks the id and the epoch again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub shard: ShardId,
    pub partition: PartitionId,
    pub epoch: LeaderEpoch,
}

impl Route {
    /// Finds the shard of `node` that leads a partition.
    pub fn to_leader(topic: &Topic, index: i32, node: NodeId) -> Result<Route, ErrorCode> {
        let route = Route::to_replica(topic, index, node)?;
        let leads = topic.partition(index).is_some_and(|partition| partition.leader == Some(node));
        if leads { Ok(route) } else { Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) }
    }

    /// Finds the shard of `node` that leads or follows a partition.
    pub fn to_replica(topic: &Topic, index: i32, node: NodeId) -> Result<Route, ErrorCode> {
        let partition = topic.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let shard = partition.replica_on(node).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?.shard;
        Ok(Route { shard, partition: PartitionId { topic: topic.id, index }, epoch: partition.leader_epoch })
    }

    /// Refuses a client whose idea of the leader epoch differs from ours (KIP-320).
    pub fn fenced_by(self, claimed: LeaderEpoch) -> Result<Route, ErrorCode> {
        match claimed {
            LeaderEpoch::UNKNOWN => Ok(self),
            older if older < self.epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            newer if newer > self.epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(self),
        }
    }
}

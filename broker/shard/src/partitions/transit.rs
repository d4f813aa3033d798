//! Passes replicas from one shard to another, so that no log is ever open on two.
//!
//! Letting go takes a checkpoint, which on a full disk may wait for a deletion that a later image brings. So images go
//! on being published meanwhile, and the replica opens on whichever shard it belongs to by then.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::Image;
use bobbin_protocol::{PartitionId, ShardId};
use bobbin_storage::LogError;
use bobbin_storage::env::{Priority, Signal};
use futures_util::{StreamExt, stream};

use super::placement::{self, Gain, LOGS_AT_ONCE, Source};
use super::{Held, Partition};
use crate::waiting::within;
use crate::{Shard, hosting};

/// A move nearly always ends within this, and is then over when whoever asked for it is answered.
const PATIENCE: Duration = Duration::from_millis(250);

/// The node's replicas, with their incarnations, that no shard holds at present. Every shard knows them all.
#[derive(Default)]
pub(crate) struct Transit {
    moving: RefCell<BTreeSet<(PartitionId, u64)>>,
    arrived: Signal,
}

#[derive(Clone)]
struct Released {
    id: PartitionId,
    incarnation: u64,
    outcome: Result<(), LogError>,
}

impl Transit {
    pub(super) fn note(&self, id: PartitionId, incarnation: u64) {
        self.moving.borrow_mut().insert((id, incarnation));
    }

    pub fn count(&self) -> usize {
        self.moving.borrow().len()
    }

    /// Waits a moment for no more than `count` to be left.
    pub async fn shrunk_to(&self, shard: &Shard, count: usize) {
        within(&shard.env, PATIENCE, self.arrived.until(|| (self.count() <= count).then_some(()))).await;
    }
}

/// Lets go of replicas in the background, and then has them opened where they belong.
pub(super) fn release(shard: &Rc<Shard>, leaving: Vec<(PartitionId, Held)>) {
    if leaving.is_empty() {
        return;
    }
    shard.env.runtime.spawn(Priority::Foreground, Box::pin(pass_on(shard.clone(), leaving)));
}

async fn pass_on(shard: Rc<Shard>, leaving: Vec<(PartitionId, Held)>) {
    let release = |(id, held): &(PartitionId, Held)| {
        let (id, incarnation, partition) = (*id, held.incarnation, held.partition.clone());
        async move { Released { id, incarnation, outcome: let_go(partition).await } }
    };
    let releases: Vec<_> = leaving.iter().map(release).collect();
    let released = stream::iter(releases).buffer_unordered(LOGS_AT_ONCE).collect().await;
    let image = shard.peers.call(ShardId::FIRST, move |first| hand_on(first, released)).await;
    for (id, Held { incarnation, partition, .. }) in leaving {
        if let Some(partition) = partition.ok().filter(|_| !placement::has(&image, shard.node, id, incarnation)) {
            delete(&shard, &partition, incarnation).await.unwrap_or_else(|error| {
                tracing::warn!("the files of {partition} stay until the next start: {error}");
            });
        }
    }
}

/// A log that has failed is let go of too, or this shard would go on writing to a folder that another sets aside.
async fn let_go(partition: Result<Rc<Partition>, LogError>) -> Result<(), LogError> {
    let partition = partition?;
    let failure = partition.log().failure();
    let released = partition.log().release().await;
    failure.map_or(released, Err)
}

/// Removes a replica that the node lost while no shard held it.
async fn delete(shard: &Shard, partition: &Partition, incarnation: u64) -> Result<(), LogError> {
    shard.partitions.started_store().open_log(partition.spec(incarnation)).await?.delete().await
}

/// Gives the image by which the replicas were placed.
async fn hand_on(first: Rc<Shard>, released: Vec<Released>) -> Arc<Image> {
    let _turn = first.metadata.turn.lock().await;
    first.peers.everywhere(move |shard| take_over(shard, released)).await;
    first.partitions.transit.arrived.notify();
    first.partitions.image()
}

async fn take_over(shard: Rc<Shard>, released: Vec<Released>) {
    let (image, transit) = (shard.partitions.image(), &shard.partitions.transit);
    let mut gained = Vec::new();
    for Released { id, incarnation, outcome } in &released {
        let replica = placement::replica(&image, shard.node, *id).filter(|it| it.incarnation == *incarnation);
        let is_here = replica.is_some_and(|it| it.shard == shard.id) && *outcome != Err(LogError::Closed);
        if let Some(topic) = image.topic_by_id(id.topic).filter(|_| is_here) {
            let source = outcome.clone().map_or_else(Source::Stuck, |()| Source::Disk);
            let settings = placement::settings_of(&shard, topic);
            gained.push(Gain { topic, id: *id, incarnation: *incarnation, settings, source });
        }
    }
    placement::open_all(&shard, gained).await;
    released.iter().for_each(|it| _ = transit.moving.borrow_mut().remove(&(it.id, it.incarnation)));
    hosting::review(&shard);
}

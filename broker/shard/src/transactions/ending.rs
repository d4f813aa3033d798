//! Takes a coordinator's decision to every partition of the transaction, however long that takes.

use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::Image;
use bobbin_coordinator::transactions::Ending;
use bobbin_protocol::batch::Marker;
use bobbin_protocol::{ErrorCode, PartitionId};
use futures_util::future::join_all;

use super::Host;
use super::calls::{self, Call, Leader, Reply};
use crate::Shard;
use crate::hosting::Uncommitted;
use crate::waiting::either;

/// Most refusals come from a leader that is a moment away from its new image, or from the end of its load.
const RETRY_MIN: Duration = Duration::from_millis(2);
const RETRY_MAX: Duration = Duration::from_millis(250);
/// Longer than a failover takes.
const WARN_AFTER: Duration = Duration::from_secs(60);

pub(super) async fn finish(shard: Rc<Shard>, host: Rc<Host>, decision: Uncommitted<Ending>) {
    let Ok(ending) = host.committed(decision).await else { return };
    let Ending { id, producer, is_commit, is_timed_out, is_v2, partitions } = ending;
    let marker = Marker { producer, coordinator_epoch: host.route().epoch.0, is_commit };
    let delivery = Delivery { shard: &shard, id: &id, marker, is_v2 };
    join_all(partitions.iter().map(|(topic, index)| delivery.to_partition(topic, *index))).await;
    shard.transactions.count_ending(is_commit, is_timed_out);
    // A failure unloads the coordinator, and the next one writes the markers again.
    let _ = host.apply(|coordinator, now| coordinator.markers_written(now, &id));
}

struct Delivery<'a> {
    shard: &'a Rc<Shard>,
    id: &'a str,
    marker: Marker,
    is_v2: bool,
}

impl Delivery<'_> {
    /// Resolves when the marker is committed, or there is no such partition. It follows the leadership at once.
    async fn to_partition(&self, topic: &str, index: i32) {
        let find = |image: &Image| {
            let topic = image.topic(topic)?;
            Some((PartitionId { topic: topic.id, index }, Leader::of(topic.partition(index)?)))
        };
        loop {
            let Some(place @ (partition, leader)) = find(&self.shard.metadata.image()) else { return };
            let moved = async {
                self.shard.metadata.until(|image| find(image) != Some(place)).await;
                false
            };
            let written = async {
                match leader {
                    Some(leader) => self.to_leader(topic, partition, leader).await,
                    None => std::future::pending().await,
                }
                true
            };
            if either(moved, written).await {
                return;
            }
        }
    }

    async fn to_leader(&self, topic: &str, partition: PartitionId, leader: Leader) {
        let (runtime, epoch) = (&self.shard.env.runtime, leader.epoch);
        let (mut pause, mut appended_below, mut warn_at) = (RETRY_MIN, None, Some(runtime.now() + WARN_AFTER));
        loop {
            let call = match appended_below {
                None => Call::Mark { partition, epoch, marker: self.marker, is_v2: self.is_v2 },
                Some(end) => Call::Await { partition, epoch, end },
            };
            let code = match calls::call(self.shard, leader, call).await {
                // With a newer epoch of the producer in it, the partition has nothing of this transaction open.
                Reply::Committed | Reply::Refused(ErrorCode::INVALID_PRODUCER_EPOCH) => return,
                Reply::Uncommitted(end) => {
                    appended_below = Some(end);
                    ErrorCode::REQUEST_TIMED_OUT
                }
                Reply::Refused(code) => code,
                Reply::Included { .. } => ErrorCode::UNKNOWN_SERVER_ERROR,
            };
            if warn_at.take_if(|at| *at <= runtime.now()).is_some() {
                let (id, index, node) = (self.id, partition.index, leader.node);
                tracing::warn!(
                    "transaction {id:?} cannot end until node {node} commits its marker in {topic}-{index}: {code}"
                );
            }
            runtime.sleep(pause).await;
            pause = (pause * 2).min(RETRY_MAX);
        }
    }
}

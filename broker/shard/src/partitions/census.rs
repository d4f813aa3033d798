//! Looks at every replica of a shard for a scrape, a few at a time and in the background.
//!
//! So the data path keeps no gauge up to date, and no request waits behind a walk over thousands of partitions.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;

use bobbin_cluster::Image;
use bobbin_protocol::{NodeId, PartitionId, Str};
use bobbin_storage::env::Priority;
use futures_channel::oneshot;

use super::load::{Odometer, Reading};
use super::{Held, Partition};
use crate::Shard;
use crate::pace::{Pace, SLICE};

/// The state of one shard's replicas. Those that come or go while it is taken may or may not count.
#[derive(Clone, Debug, Default)]
pub struct Census {
    pub replicas: u64,
    pub offline: u64,
    pub log_bytes: u64,
    /// The busiest partitions, by what clients produce and by what they fetch.
    pub hottest_in: Hottest,
    pub hottest_out: Hottest,

    /// The rest concerns only these.
    pub leaders: u64,
    /// A replica that a reassignment is adding is not missed, here or in `lags`.
    pub under_replicated: u64,
    pub under_min_in_sync: u64,
    pub at_min_in_sync: u64,
    pub lags: BTreeMap<NodeId, FollowerLag>,
    pub reassigning: u64,
    /// What the replicas that are being added have yet to copy.
    pub uncopied_records: u64,
    /// The same, at the average size of each log's records.
    pub uncopied_bytes: u64,
}

/// The offsets that one node has yet to acknowledge.
#[derive(Clone, Copy, Debug, Default)]
pub struct FollowerLag {
    pub records: u64,
    /// Of one partition.
    pub max_records: u64,
}

impl FollowerLag {
    pub fn merge(&mut self, other: FollowerLag) {
        self.records = self.records.saturating_add(other.records);
        self.max_records = self.max_records.max(other.max_records);
    }
}

/// A few partitions, by falling rate.
#[derive(Clone, Debug, Default)]
pub struct Hottest(pub Vec<Hot>);

#[derive(Clone, Debug)]
pub struct Hot {
    pub topic: Str,
    pub index: i32,
    pub bytes_per_second: f64,
}

impl Hottest {
    const MAX: usize = 10;

    /// A partition is listed once, even if two shards have seen it while it moved.
    pub fn consider(&mut self, topic: &Str, index: i32, bytes_per_second: f64) {
        let least = self.0.get(Hottest::MAX - 1).map_or(0.0, |last| last.bytes_per_second);
        if bytes_per_second > least && !self.0.iter().any(|hot| hot.index == index && hot.topic == *topic) {
            let place = self.0.partition_point(|hot| hot.bytes_per_second >= bytes_per_second);
            self.0.insert(place, Hot { topic: topic.clone(), index, bytes_per_second });
            self.0.truncate(Hottest::MAX);
        }
    }
}

impl Census {
    pub async fn take(shard: &Rc<Shard>) -> Census {
        let (done, census) = oneshot::channel();
        let counted = shard.clone();
        shard.env.runtime.spawn(Priority::Background, Box::pin(async move { drop(done.send(walk(&counted).await)) }));
        census.await.unwrap_or_default()
    }

    fn count(&mut self, held: &Held, image: &Image, reading: Reading) {
        self.replicas += 1;
        self.offline += u64::from(held.failure().is_some());
        let Ok(partition) = &held.partition else { return };
        self.log_bytes += partition.log().size_bytes();
        let rank = |hottest: &mut Hottest, odometer: &Odometer| {
            hottest.consider(partition.topic_name(), partition.id().index, odometer.bytes_per_second(reading));
        };
        rank(&mut self.hottest_in, &partition.produced);
        rank(&mut self.hottest_out, &partition.fetched);
        if partition.is_leader() {
            self.leaders += 1;
            self.count_followers(partition, image);
        }
    }

    fn count_followers(&mut self, partition: &Partition, image: &Image) {
        let (Some(leading), Some(state)) = (partition.leading(), image.partition(partition.id())) else { return };
        let (rules, log) = (leading.rules(), partition.log());
        self.reassigning += u64::from(state.is_reassigning());
        self.under_replicated += u64::from(state.is_under_replicated(rules.in_sync_count()));
        self.under_min_in_sync += u64::from(!rules.has_min_in_sync());
        self.at_min_in_sync += u64::from(rules.in_sync_count() == rules.min_in_sync());
        let (start, end) = (log.start_offset(), log.end_offset());
        for (node, acked) in rules.acknowledgements() {
            let is_new = state.adding.contains(&node);
            // One that has not been heard in this epoch lacks at least what was appended in it.
            let reached = acked.unwrap_or(if is_new { start } else { partition.epoch_start }).max(start);
            let records = (end - reached).max(0) as u64;
            if is_new {
                self.uncopied_records = self.uncopied_records.saturating_add(records);
                self.uncopied_bytes += (log.size_bytes() as f64 * records as f64 / (end - start).max(1) as f64) as u64;
            } else {
                self.lags.entry(node).or_default().merge(FollowerLag { records, max_records: records });
            }
        }
    }
}

async fn walk(shard: &Shard) -> Census {
    let (mut census, mut from, mut pace) = (Census::default(), Bound::Unbounded, Pace::new(shard));
    let reading = shard.partitions.window.reading(shard.env.runtime.now());
    while let Some(last) = count_slice(&mut census, shard, from, reading) {
        from = Bound::Excluded(last);
        pace.spend(SLICE).await;
    }
    census
}

/// Gives the last that it counted, if there may be more.
fn count_slice(census: &mut Census, shard: &Shard, from: Bound<PartitionId>, reading: Reading) -> Option<PartitionId> {
    let (roster, held, image) =
        (shard.partitions.roster.borrow(), shard.partitions.held.borrow(), shard.partitions.image());
    for (counted, id) in (1..).zip(roster.range((from, Bound::Unbounded))) {
        census.count(&held[id], &image, reading);
        if counted == SLICE {
            return Some(*id);
        }
    }
    None
}

//! Metrics. Each shard counts in plain cells, with no lock or atomic; a scrape copies them out and merges the copies.
//!
//! `table` declares every metric, for the scrape and for the reference page.

mod allocations;
mod counters;
mod exposition;
mod table;

use bobbin_protocol::ShardId;
use bobbin_shard::Shard;
use bobbin_storage::StoreStats;

use crate::reactor;

pub use allocations::CountingAllocator;
pub use counters::Counters;
pub use exposition::render;

/// One shard's numbers at one moment. It may be sent to another thread.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    shard: ShardId,
    counters: Counters,
    crossed_bytes: u64,
    partitions: usize,
    offline_partitions: usize,
    store: StoreStats,
    reactor: reactor::Stats,
    allocations: u64,
}

impl Snapshot {
    /// Call it on the shard's own thread.
    pub fn take(counters: &Counters, shard: &Shard, reactor: reactor::Stats) -> Snapshot {
        Snapshot {
            shard: shard.id,
            counters: counters.clone(),
            crossed_bytes: shard.peers.crossed_bytes(),
            partitions: shard.partitions.count(),
            offline_partitions: shard.partitions.offline_count(),
            store: shard.partitions.store().map(|store| store.stats()).unwrap_or_default(),
            reactor,
            allocations: allocations::on_this_thread(),
        }
    }
}

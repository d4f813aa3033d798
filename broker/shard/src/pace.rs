//! Spreads out a scrape's walk over thousands of partitions or commits, so that no request waits for it.

use std::time::Duration;

use crate::Shard;

/// The items that are handled in one turn of a task. Each costs a few cache misses, so these take some tens of microseconds.
pub(crate) const SLICE: usize = 64;
const SLICES_BETWEEN_RESTS: usize = 4;
/// Timers round up to a whole millisecond, so rests come about that far apart.
const REST: Duration = Duration::from_micros(200);

/// Has a task give way after each [`SLICE`] of its work, and now and then sleep.
///
/// Giving way serves the shard's other tasks. But the kernel's workers for the disk need the same CPU, and while the shard
/// stays awake they may wait out its time slice, which is milliseconds.
pub(crate) struct Pace<'a> {
    shard: &'a Shard,
    done: usize,
    slices: usize,
}

impl Pace<'_> {
    pub fn new(shard: &Shard) -> Pace<'_> {
        Pace { shard, done: 0, slices: 0 }
    }

    pub async fn spend(&mut self, work: usize) {
        self.done += work;
        if self.done < SLICE {
            return;
        }
        (self.done, self.slices) = (0, self.slices + 1);
        let runtime = &self.shard.env.runtime;
        if self.slices.is_multiple_of(SLICES_BETWEEN_RESTS) {
            runtime.sleep(REST).await;
        } else {
            runtime.yield_now().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use bobbin_protocol::NodeId;
    use bobbin_storage::sim::Sim;

    use super::*;
    use crate::sim::{Layout, SimCluster};

    #[test]
    fn a_long_walk_sleeps_and_a_short_one_does_not() {
        let sim = Sim::new(0);
        let cluster = SimCluster::new(&sim, Layout { controllers: vec![1], brokers: vec![1] }, 1, &[]);
        cluster.start();
        let rests_in = |items: usize| {
            let shard = cluster.machine(NodeId(1)).serving().unwrap().shards[0].clone();
            sim.block_on(async move {
                let (start, mut pace) = (shard.env.runtime.now(), Pace::new(&shard));
                for _ in 0..items {
                    pace.spend(1).await;
                }
                (shard.env.runtime.now() - start).as_nanos() / REST.as_nanos()
            })
        };
        assert_eq!([255, 256].map(rests_in), [0, 1]);
        // Giving way takes up to 20 µs here too.
        assert!((39..=50).contains(&rests_in(10_000)));
    }
}

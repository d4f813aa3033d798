//! A histogram of durations that is cheap enough for the data path.

use std::time::Duration;

/// How many durations fell in each of a fixed set of ranges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Latencies {
    /// Each counts only its own range. The last is for all above the highest bound.
    pub buckets: [u64; Latencies::BOUNDS_US.len() + 1],
    pub sum_us: u64,
}

impl Latencies {
    /// Upper bounds: from an answer out of memory to a rebalance that waits for a session to expire.
    pub const BOUNDS_US: [u64; 18] = [
        50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
        2_500_000, 5_000_000, 15_000_000, 60_000_000,
    ];

    #[inline]
    pub fn add(&mut self, took: Duration) {
        let took_us = took.as_micros() as u64;
        // From the front, since most are short.
        let bucket = Latencies::BOUNDS_US.iter().take_while(|bound| **bound < took_us).count();
        self.buckets[bucket] += 1;
        self.sum_us = self.sum_us.wrapping_add(took_us);
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub fn merge(&mut self, other: &Latencies) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(own, other)| *own += other);
        self.sum_us = self.sum_us.wrapping_add(other.sum_us);
    }
}

//! What a shard counts as it serves connections.

use std::cell::Cell;
use std::time::Duration;

use bobbin_protocol::ApiKey;

/// Upper bounds: from an answer out of memory to a rebalance that waits for a session to expire.
pub(super) const LATENCY_BOUNDS_US: [u64; 18] = [
    50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 15_000_000, 60_000_000,
];

#[derive(Clone, Debug, Default)]
pub struct Counter(Cell<u64>);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.set(self.0.get().wrapping_add(amount));
    }

    pub fn get(&self) -> u64 {
        self.0.get()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub connections_opened: Counter,
    pub connections_closed: Counter,
    pub connections_moved_in: Counter,
    pub connections_moved_out: Counter,
    pub connections_refused: Counter,
    pub accept_paused_us: Counter,
    pub(super) throttles: Counter,
    pub(super) throttled_us: Counter,
    pub received_bytes: Counter,
    pub sent_bytes: Counter,
    pub(super) latencies: Latencies,
}

/// The same for connections with other nodes.
#[derive(Clone, Debug, Default)]
pub struct PeerCounters {
    pub connections_opened: Counter,
    pub connections_closed: Counter,
    pub received_bytes: Counter,
    pub sent_bytes: Counter,
}

/// One histogram for each API, by key.
#[derive(Clone, Debug)]
pub(super) struct Latencies(Box<[Histogram]>);

#[derive(Clone, Debug, Default)]
pub(super) struct Histogram {
    /// The last is for all above the highest bound.
    pub buckets: [Counter; LATENCY_BOUNDS_US.len() + 1],
    pub sum_us: Counter,
}

impl Counters {
    pub(super) fn connections(&self) -> u64 {
        let came = self.connections_opened.get() + self.connections_moved_in.get();
        came.saturating_sub(self.connections_closed.get() + self.connections_moved_out.get())
    }

    /// Counts a time for which a quota keeps a connection from being read.
    pub fn throttled(&self, pause: Duration) {
        self.throttles.add(1);
        self.throttled_us.add(pause.as_micros() as u64);
    }

    /// Counts one request, and how long it took to answer.
    pub fn request(&self, api: ApiKey, took: Duration) {
        if let Some(histogram) = self.latencies.of(api) {
            let took_us = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
            histogram.buckets[LATENCY_BOUNDS_US.partition_point(|bound| *bound < took_us)].add(1);
            histogram.sum_us.add(took_us);
        }
    }
}

impl Default for Latencies {
    fn default() -> Latencies {
        Latencies(vec![Histogram::default(); ApiKey::COUNT].into())
    }
}

impl Latencies {
    /// `None` for a key that Kafka does not have, so that a client cannot invent labels.
    pub fn of(&self, api: ApiKey) -> Option<&Histogram> {
        self.0.get(usize::try_from(api.0).ok()?)
    }
}

impl Histogram {
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(Counter::get).sum()
    }

    pub fn merge(&self, other: &Histogram) {
        self.buckets.iter().zip(&other.buckets).for_each(|(own, other)| own.add(other.get()));
        self.sum_us.add(other.sum_us.get());
    }
}

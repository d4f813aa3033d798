//! The buckets that a node's shards share. Its lock is taken to find a bucket, never to fill one.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Bucket;

/// Clients choose their ids, and under a default quota each id gets a bucket. This many take about 6 MB.
const MAX_BUCKETS: usize = 100_000;
/// A full ledger is searched for buckets to drop no more often than this.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Ledger {
    /// Names may be 32 KiB long, so only hashes are kept. The hash is keyed, so nobody can aim at another's bucket.
    hasher: RandomState,
    pages: Mutex<Pages>,
}

#[derive(Default)]
struct Pages {
    buckets: HashMap<u64, Arc<Bucket>>,
    next_sweep: Duration,
}

impl Ledger {
    pub fn new() -> Arc<Ledger> {
        Arc::new(Ledger { hasher: RandomState::new(), pages: Mutex::default() })
    }

    /// The bucket of `holder` under `quota`. While the ledger is full, all of a quota's new holders share one.
    pub fn bucket(&self, quota: impl Hash, holder: impl Hash, now: Duration) -> Arc<Bucket> {
        let (own, shared) = (self.hasher.hash_one((&quota, true, holder)), self.hasher.hash_one((&quota, false)));
        let mut pages = self.pages.lock().expect("a panic ends the process");
        if pages.buckets.len() >= MAX_BUCKETS && now >= pages.next_sweep {
            pages.buckets.retain(|_, bucket| Arc::strong_count(bucket) > 1 || !bucket.is_empty(now));
            pages.next_sweep = now + SWEEP_INTERVAL;
        }
        let fits = pages.buckets.len() < MAX_BUCKETS || pages.buckets.contains_key(&own);
        pages.buckets.entry(if fits { own } else { shared }).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quota::Rate;

    #[test]
    fn a_flood_of_names_is_bounded_and_frees_nobody_of_a_debt() {
        let (ledger, rate, start) = (Ledger::new(), Rate::new(1.0, Duration::ZERO), Duration::ZERO);
        let count = || ledger.pages.lock().unwrap().buckets.len();
        let in_use = ledger.bucket("quota", "connected", start);
        ledger.bucket("quota", "debtor", start).fill(rate, 100.0, start);
        (0..MAX_BUCKETS + 500).for_each(|name| _ = ledger.bucket("quota", name, start).fill(rate, 1.0, start));
        assert_eq!(count(), MAX_BUCKETS + 1);
        assert_eq!(ledger.bucket("quota", "late", start).debt(rate, start), Duration::from_secs(502));

        let later = Duration::from_secs(2);
        assert_eq!(ledger.bucket("quota", "debtor", later).debt(rate, later), Duration::from_secs(98));
        assert!(Arc::ptr_eq(&in_use, &ledger.bucket("quota", "connected", later)));
        assert_eq!(count(), 3);
    }
}

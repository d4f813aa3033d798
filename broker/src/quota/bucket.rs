//! A leaky bucket in one atomic number, so that all shards can fill it without a lock.
//!
//! It holds the time at which it will have drained. Each use adds the time that it is worth at the quota's rate.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The longest throttle that a response can tell of.
const MAX_DEBT: Duration = Duration::from_millis(i32::MAX as u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate {
    pub per_second: f64,
    /// How long a client may save up for.
    pub burst: Duration,
    /// Use beyond this is forgiven.
    pub max_debt: Duration,
}

impl Rate {
    pub fn new(per_second: f64, burst: Duration) -> Rate {
        Rate { per_second, burst, max_debt: MAX_DEBT }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Bucket {
    drained_at_ns: AtomicU64,
}

impl Bucket {
    /// Adds `amount` whether or not it fits, and gives the debt after that.
    pub fn fill(&self, rate: Rate, amount: f64, now: Duration) -> Duration {
        // The cast saturates, so a rate of zero costs the most.
        let (cost_ns, now_ns) = ((amount * 1e9 / rate.per_second) as u64, nanos(now));
        let latest_ns = nanos(now + rate.burst + rate.max_debt);
        let add = |drained_at_ns: u64| Some(drained_at_ns.max(now_ns).saturating_add(cost_ns).min(latest_ns));
        self.drained_at_ns.try_update(Relaxed, Relaxed, add).ok();
        self.debt(rate, now)
    }

    /// How long until it no longer overflows.
    pub fn debt(&self, rate: Rate, now: Duration) -> Duration {
        self.level(now).saturating_sub(rate.burst)
    }

    /// How long until there is room for `amount`.
    pub fn wait_for(&self, rate: Rate, amount: f64, now: Duration) -> Duration {
        let cost = Duration::from_nanos((amount * 1e9 / rate.per_second) as u64);
        (self.level(now) + cost).saturating_sub(rate.burst).min(rate.max_debt)
    }

    /// How much more it takes before it overflows.
    pub fn room(&self, rate: Rate, now: Duration) -> f64 {
        rate.burst.saturating_sub(self.level(now)).as_secs_f64() * rate.per_second
    }

    /// If so, it is as good as a new one.
    pub fn is_empty(&self, now: Duration) -> bool {
        self.level(now).is_zero()
    }

    fn level(&self, now: Duration) -> Duration {
        Duration::from_nanos(self.drained_at_ns.load(Relaxed)).saturating_sub(now)
    }
}

pub(super) fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    const RATE: Rate = Rate { per_second: 1000.0, burst: seconds(10), max_debt: MAX_DEBT };

    #[test]
    fn use_beyond_the_burst_is_owed_at_the_rate() {
        let bucket = Bucket::default();
        assert_eq!(bucket.fill(RATE, 9000.0, seconds(0)), Duration::ZERO);
        assert_eq!(bucket.room(RATE, seconds(0)), 1000.0);
        assert_eq!(bucket.wait_for(RATE, 3000.0, seconds(0)), seconds(2));
        assert_eq!(bucket.fill(RATE, 4000.0, seconds(0)), seconds(3));
        assert_eq!(bucket.debt(RATE, seconds(2)), seconds(1));
        assert!(!bucket.is_empty(seconds(12)) && bucket.is_empty(seconds(13)));
    }

    #[test]
    fn a_long_rest_earns_only_one_burst() {
        assert_eq!(Bucket::default().fill(RATE, 11_000.0, seconds(1_000_000)), seconds(1));
    }

    #[test]
    fn a_client_that_waits_as_told_gets_its_rate() {
        let (bucket, mut now) = (Bucket::default(), Duration::ZERO);
        (0..4000).for_each(|_| now += bucket.fill(RATE, 250.0, now));
        assert_eq!(now, seconds(1000) - RATE.burst);
    }

    #[test]
    fn threads_lose_none_of_each_others_use() {
        let bucket = Bucket::default();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..25_000).for_each(|_| _ = bucket.fill(RATE, 1.0, seconds(5))));
            }
        });
        assert_eq!(bucket.debt(RATE, seconds(5)), seconds(90));
    }

    #[test]
    fn no_rate_overflows_it() {
        for per_second in [0.0, f64::MIN_POSITIVE] {
            let (bucket, rate) = (Bucket::default(), Rate { per_second, ..RATE });
            assert_eq!([(); 2].map(|()| bucket.fill(rate, 1e9, seconds(1))), [MAX_DEBT; 2]);
            assert_eq!(bucket.wait_for(rate, 1.0, seconds(1)), MAX_DEBT);
        }
        assert_eq!(Bucket::default().fill(Rate { per_second: f64::MAX, ..RATE }, 1e9, seconds(1)), Duration::ZERO);
    }
}

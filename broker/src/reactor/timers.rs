//! The clock that drives a shard's timers.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub(super) use bobbin_storage::env::Timers;

/// The time on the clock that all shards share.
pub(super) fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

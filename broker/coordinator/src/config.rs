//! The settings that a coordinator obeys.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Limits on groups and offsets. The defaults are Kafka's.
#[derive(Clone, Debug)]
pub struct Config {
    /// `group.min.session.timeout.ms` to `group.max.session.timeout.ms`.
    pub session_timeout_ms: RangeInclusive<i32>,
    /// `group.initial.rebalance.delay.ms`.
    pub initial_rebalance_delay: Duration,
    /// `group.max.size`.
    pub max_members: usize,
    /// `offset.metadata.max.bytes`.
    pub max_offset_metadata_bytes: usize,
    /// `offsets.retention.minutes`.
    pub offsets_retention_ms: i64,
    /// `offsets.retention.check.interval.ms`.
    pub retention_check_interval: Duration,
    /// The most that a record's key and value may hold together and still fit in a batch.
    pub max_record_bytes: usize,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            session_timeout_ms: 6_000..=1_800_000,
            initial_rebalance_delay: Duration::from_secs(3),
            max_members: usize::MAX,
            max_offset_metadata_bytes: 4096,
            offsets_retention_ms: 7 * 24 * 3_600_000,
            retention_check_interval: Duration::from_secs(600),
            max_record_bytes: 1 << 20,
        }
    }
}

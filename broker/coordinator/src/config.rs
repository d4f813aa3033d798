//! The settings that a coordinator obeys.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::assignors::Assignor;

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
    pub consumer: ConsumerConfig,
}

/// Settings for groups of the consumer protocol (KIP-848).
#[derive(Clone, Debug)]
pub struct ConsumerConfig {
    /// `group.consumer.session.timeout.ms`.
    pub session_timeout_ms: i32,
    /// `group.consumer.heartbeat.interval.ms`.
    pub heartbeat_interval_ms: i32,
    /// `group.consumer.assignment.interval.ms`.
    pub assignment_interval_ms: i32,
    /// `group.consumer.min.session.timeout.ms` to `group.consumer.max.session.timeout.ms`.
    pub session_timeout_bounds_ms: RangeInclusive<i32>,
    /// Likewise for the heartbeat interval.
    pub heartbeat_interval_bounds_ms: RangeInclusive<i32>,
    /// Likewise for the assignment interval.
    pub assignment_interval_bounds_ms: RangeInclusive<i32>,
    /// `group.consumer.max.size`.
    pub max_members: usize,
    /// `group.consumer.assignors`. The first is the default.
    pub assignors: Vec<Assignor>,
    /// `group.consumer.migration.policy` lets a classic group that has members become a consumer group.
    pub may_upgrade: bool,
    /// It lets a consumer group that has only classic members become a classic group.
    pub may_downgrade: bool,
    /// `group.coordinator.rebalance.protocols` names `consumer`.
    pub is_enabled: bool,
    /// `authorizer.class.name` is set.
    pub has_authorizer: bool,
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
            consumer: ConsumerConfig::default(),
        }
    }
}

impl Default for ConsumerConfig {
    fn default() -> ConsumerConfig {
        ConsumerConfig {
            session_timeout_ms: 45_000,
            heartbeat_interval_ms: 5_000,
            assignment_interval_ms: 1_000,
            session_timeout_bounds_ms: 45_000..=60_000,
            heartbeat_interval_bounds_ms: 5_000..=15_000,
            assignment_interval_bounds_ms: 0..=15_000,
            max_members: usize::MAX,
            assignors: vec![Assignor::Uniform, Assignor::Range],
            may_upgrade: true,
            may_downgrade: true,
            is_enabled: true,
            has_authorizer: false,
        }
    }
}

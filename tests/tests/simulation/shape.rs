//! What a seed draws before anything runs: the cluster, its topics, and the faults that it may meet.

use std::fmt;
use std::time::Duration;

use bobbin_cluster::NewTopic;
use bobbin_protocol::Str;
use bobbin_shard::sim::Layout;
use fastrand::Rng;

use crate::faults::Fault;
use crate::groups::{HEARTBEAT_MS, SESSION_MS};

pub const MAX_SHARDS: u16 = 3;

/// How a topic lets go of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kept,
    Compacted,
    /// By DeleteRecords.
    Trimmed,
    /// By `retention.bytes`.
    Expiring,
    /// `__consumer_offsets`.
    Offsets,
    /// `__transaction_state`.
    Transactions,
}

impl Kind {
    pub fn is_compacted(self) -> bool {
        self == Kind::Compacted || self.is_internal()
    }

    pub fn is_internal(self) -> bool {
        matches!(self, Kind::Offsets | Kind::Transactions)
    }
}

pub struct Shape {
    pub layout: Layout,
    pub shard_count: u16,
    pub is_fsync: bool,
    pub replication: usize,
    pub min_in_sync: usize,
    /// Each has one or two partitions.
    pub topics: Vec<(Kind, i32)>,
    pub max_record_bytes: usize,
    segment_bytes: usize,
    lag_ms: u32,
    session_ms: u32,
    is_throttled: bool,
    lists_voters: bool,
    reads_from_nearest: bool,
    /// How long a compacted topic keeps a marker whose records are gone.
    delete_retention_ms: u32,
    pub transactor_count: usize,
    pub has_members: bool,
    /// How many in four members speak the classic protocol.
    pub classic_quarters: u8,
    assignment_interval_ms: u32,
    /// Only some, since a seed with few kinds meets each often enough to get far with it.
    pub faults: Vec<Fault>,
    /// The most time between two faults.
    pub lull: Duration,
}

impl Shape {
    pub fn draw(rng: &mut Rng) -> Shape {
        let layout = layout(rng);
        let replication = pick(rng, &[2, 3, 3, 3, 3, 4]).min(layout.brokers.len());
        let mut kinds = [Kind::Kept, Kind::Compacted, Kind::Trimmed, Kind::Expiring];
        rng.shuffle(&mut kinds);
        let mut faults = Fault::ALL.to_vec();
        rng.shuffle(&mut faults);
        faults.truncate(rng.usize(3..=faults.len()));
        let max_record_bytes = pick(rng, &[100, 100, 100, 1000, 1000, 20_000]);
        Shape {
            layout,
            shard_count: pick(rng, &[1, 1, 2, MAX_SHARDS]),
            is_fsync: rng.bool(),
            replication,
            min_in_sync: pick(rng, &[1, 2, 2, 2, 2, 2, 2, 3]).min(replication),
            topics: vec![(kinds[0], rng.i32(1..=2)), (kinds[1], 1)],
            max_record_bytes,
            segment_bytes: max_record_bytes * pick(rng, &[10, 30, 1000]),
            lag_ms: pick(rng, &[300, 800, 3000]),
            session_ms: pick(rng, &[1000, 2000]),
            lists_voters: rng.bool(),
            is_throttled: rng.u8(..4) == 0,
            reads_from_nearest: rng.bool(),
            delete_retention_ms: pick(rng, &[0, 86_400_000]),
            transactor_count: pick(rng, &[0, 2]),
            has_members: rng.u8(..3) == 0,
            classic_quarters: pick(rng, &[0, 1, 2, 2, 3, 3, 4]),
            assignment_interval_ms: pick(rng, &[0, 300]),
            faults,
            lull: Duration::from_millis(pick(rng, &[300, 700, 1400])),
        }
    }

    /// Timeouts are a few times shorter than the defaults, so that a short storm outlasts them again and again.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let mut settings = vec![
            ("log.durability", if self.is_fsync { "fsync" } else { "page-cache" }.to_owned()),
            ("default.replication.factor", self.replication.to_string()),
            ("min.insync.replicas", self.min_in_sync.to_string()),
            ("offsets.topic.replication.factor", self.replication.to_string()),
            ("transaction.state.log.replication.factor", self.replication.to_string()),
            ("transaction.state.log.min.isr", self.min_in_sync.to_string()),
            ("group.consumer.assignment.interval.ms", self.assignment_interval_ms.to_string()),
            ("replica.lag.time.max.ms", self.lag_ms.to_string()),
            ("broker.session.timeout.ms", self.session_ms.to_string()),
        ];
        let fixed = [
            ("broker.heartbeat.interval.ms", 300),
            ("controller.quorum.fetch.timeout.ms", 800),
            ("controller.quorum.election.timeout.ms", 400),
            ("controller.quorum.election.backoff.max.ms", 400),
            ("controller.quorum.request.timeout.ms", 800),
            ("leader.imbalance.check.interval.seconds", 4),
            ("offsets.topic.num.partitions", 1),
            ("offsets.commit.timeout.ms", 1000),
            ("transaction.state.log.num.partitions", 1),
            ("group.initial.rebalance.delay.ms", 100),
            ("group.min.session.timeout.ms", SESSION_MS.into()),
            ("group.consumer.min.session.timeout.ms", SESSION_MS.into()),
            ("group.consumer.session.timeout.ms", SESSION_MS.into()),
            ("group.consumer.min.heartbeat.interval.ms", HEARTBEAT_MS.into()),
            ("group.consumer.heartbeat.interval.ms", HEARTBEAT_MS.into()),
            ("log.retention.ms", -1),
            ("log.message.timestamp.after.max.ms", i64::MAX),
            ("log.retention.check.interval.ms", 1000),
            ("log.initial.task.delay.ms", 100),
            ("log.segment.delete.delay.ms", 500),
            ("log.cleaner.backoff.ms", 1000),
            ("log.cleaner.dedupe.buffer.size", 1 << 20),
        ];
        settings.extend(fixed.map(|(key, value)| (key, value.to_string())));
        if self.is_throttled {
            let keys = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
            settings.extend(keys.map(|key| (key, (self.max_record_bytes * 500).to_string())));
        }
        if !self.lists_voters {
            settings.push(("controller.quorum.voters", String::new()));
            settings.push(("controller.quorum.bootstrap.servers", self.layout.bootstrap_servers()));
        }
        if self.reads_from_nearest {
            settings
                .push(("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector".into()));
        }
        settings
    }

    pub fn topic(&self, kind: Kind, partitions: i32) -> NewTopic {
        let mut configs = vec![("internal.segment.bytes", self.segment_bytes.to_string())];
        match kind {
            Kind::Compacted => configs.extend([
                ("cleanup.policy", "compact".into()),
                ("min.cleanable.dirty.ratio", "0.1".into()),
                ("delete.retention.ms", self.delete_retention_ms.to_string()),
            ]),
            Kind::Expiring => configs.push(("retention.bytes", (2 * self.segment_bytes).to_string())),
            Kind::Kept | Kind::Trimmed | Kind::Offsets | Kind::Transactions => {}
        }
        if self.is_throttled {
            let keys = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
            configs.extend(keys.map(|key| (key, "*".into())));
        }
        NewTopic {
            name: format!("{kind:?}").to_lowercase().into(),
            partitions: Some(partitions),
            configs: configs.into_iter().map(|(key, value)| (Str::from(key), Some(Str::from(value)))).collect(),
            ..NewTopic::default()
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape { layout: Layout { controllers, brokers }, shard_count, replication, min_in_sync, .. } = self;
        let Shape { lag_ms, session_ms, segment_bytes, .. } = self;
        let durability = if self.is_fsync { "fsync" } else { "page-cache" };
        write!(f, "controllers {controllers:?}, brokers {brokers:?}, {shard_count} shards, {durability}, ")?;
        write!(f, "replication {replication}, minimum {min_in_sync}, ")?;
        write!(f, "lag {lag_ms} ms, sessions {session_ms} ms, segments of {segment_bytes} bytes, ")?;
        let members = if self.has_members { "a group with members" } else { "no members" };
        write!(f, "{} transactional producers, {members}", self.transactor_count)
    }
}

fn layout(rng: &mut Rng) -> Layout {
    let (controllers, brokers) = match rng.u8(..10) {
        0..=3 => (1..=3, 1..=3),
        4 => (1..=3, 1..=4),
        5 => (1..=5, 1..=5),
        6 => (1..=3, 3..=5),
        7 => (1..=1, 2..=5),
        _ => (1..=1, 2..=4),
    };
    Layout { controllers: controllers.collect(), brokers: brokers.collect() }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

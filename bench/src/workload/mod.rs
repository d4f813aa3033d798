//! What load to offer: the topics, the clients, the records and the rate.

pub mod flags;
mod limits;
mod openmessaging;
mod presets;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use presets::{PRESETS, preset};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub name: String,
    pub topics: u32,
    pub partitions_per_topic: u32,
    /// -1 leaves it to the cluster.
    pub replication_factor: i16,
    pub topic_configs: Vec<(String, String)>,
    /// For each topic. Each has its own connections.
    pub producers: u32,
    /// For each topic. Each subscription reads every record.
    pub subscriptions: u32,
    pub consumers_per_subscription: u32,
    /// The size of a record's value.
    pub record_bytes: usize,
    pub payload: Payload,
    pub keys: Keys,
    /// At full load every batch is this long. At a fixed rate it is the most that may pile up in one.
    pub records_per_batch: u32,
    /// Each is for a different partition. At a fixed rate this too is a limit.
    pub batches_per_request: u32,
    /// Requests awaiting a reply, on each connection.
    pub in_flight: u32,
    /// -1 (all) or 1. As in Kafka's clients, only -1 is idempotent.
    pub acks: i16,
    pub rate: Rate,
    /// At a fixed rate, the records of each such span are due together. Zero spaces them evenly.
    pub tick: Duration,
    /// After the warm-up, consumers pause until this much is unread. The measured window lasts until they have
    /// caught up, and then for `duration`.
    pub backlog_bytes: u64,
    /// The share of the backlog that must be gone for the consumers to count as caught up.
    pub backlog_drain_ratio: f64,
    pub warm_up: Duration,
    pub duration: Duration,
}

/// What a value holds after the stamp that the generator puts at its start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    /// Incompressible.
    Random,
    /// One of `pool` values, each random for this share of its length and zero for the rest.
    PartlyRandom {
        share: f64,
        pool: u32,
    },
    File(PathBuf),
}

/// Each variant holds the number of distinct keys. A key decides its record's partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keys {
    None,
    RoundRobin(u32),
    Random(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rate {
    /// Records a second, over all topics and producers.
    Fixed(u64),
    /// As fast as the cluster acknowledges records and the consumers read them.
    Full,
    /// The highest fixed rate whose end-to-end p99 stays within the limit, found by trials.
    Sustained { p99: Duration },
}

impl Workload {
    /// For comparing the workloads of different hosts.
    pub fn without_paths(mut self) -> Workload {
        if let Payload::File(path) = &mut self.payload {
            path.clear();
        }
        self
    }
}

impl Default for Workload {
    fn default() -> Workload {
        Workload {
            name: "custom".to_owned(),
            topics: 1,
            partitions_per_topic: 1,
            replication_factor: -1,
            topic_configs: Vec::new(),
            producers: 1,
            subscriptions: 1,
            consumers_per_subscription: 1,
            record_bytes: 1024,
            payload: Payload::Random,
            keys: Keys::None,
            records_per_batch: 1,
            batches_per_request: 1,
            in_flight: 5,
            acks: -1,
            rate: Rate::Full,
            tick: Duration::ZERO,
            backlog_bytes: 0,
            backlog_drain_ratio: 1.0,
            warm_up: Duration::from_secs(2),
            duration: Duration::from_secs(10),
        }
    }
}

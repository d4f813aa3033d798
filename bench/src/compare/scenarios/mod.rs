//! The rows that need more than a workload: latency under a disturbance, many partitions, an idle broker, two shards,
//! three nodes, transactions, TLS, scrapes.
//!
//! Each treats both brokers alike, and judges them only from outside: by Kafka's protocol, their files and /proc.

mod backlog;
mod compaction;
mod disturbance;
mod failover;
mod footprint;
mod old_topic;
mod partitions;
mod replication;
mod retention;
mod scrape;
mod segments;
mod shards;
mod tls;
mod transactions;
mod wire;

use std::time::Duration;

use anyhow::Result;

pub use backlog::backlog;
pub use compaction::compaction;
pub use disturbance::quiet;
pub use failover::failover;
pub use footprint::footprint;
pub use partitions::partitions;
pub use replication::replication;
pub use retention::retention;
pub use scrape::scrape;
pub use shards::shards;
pub use tls::tls;
pub use transactions::transactions;
pub use wire::Wire;

use super::bench::Bench;
use super::broker::Broker;
use crate::host::cpu::Ticks;
use crate::report::model::{Metric, Row, Run};

/// A shorter `--seconds` shrinks the scenarios' data and partition counts in proportion.
const FULL_SPAN: Duration = Duration::from_secs(5);

pub fn titled(id: &str, title: &str, description: &str) -> Row {
    Row { id: id.to_owned(), title: title.to_owned(), description: description.to_owned(), ..Row::default() }
}

fn scaled_count(bench: &Bench, full: u32) -> u32 {
    let share = bench.seconds(FULL_SPAN).div_duration_f64(FULL_SPAN).min(1.0);
    (f64::from(full) * share).ceil() as u32
}

/// A run that has no load, and so only the figures that `measure` gives.
fn run_without_load<const N: usize>(
    broker: &mut Broker,
    measure: impl FnOnce(&mut Broker) -> Result<[(Metric, f64); N]>,
) -> Result<Run> {
    let before = Ticks::now(broker.cpus())?;
    let figures = measure(broker)?.into();
    Ok(Run { figures, steal_share: Ticks::now(broker.cpus())?.steal_share_since(&before), ..Run::default() })
}

//! The one table of rows, in the order in which they run.

use anyhow::Result;

use super::bench::Bench;
use super::{perf_tools, scenarios, workloads};
use crate::report::model::Row;

pub struct Entry {
    /// What `--rows` calls it.
    pub id: &'static str,
    /// For `--list`.
    pub about: &'static str,
    pub run: fn(&mut Bench) -> Result<Vec<Row>>,
}

#[rustfmt::skip]
pub const ROWS: &[Entry] = &[
    Entry { id: "small", about: "Full load: one 100 B record a request", run: workloads::small },
    Entry { id: "batched", about: "Full load: 150 records of 100 B a batch", run: workloads::batched },
    Entry { id: "keyed", about: "Full load: 1 KiB records with keys, over 288 partitions", run: workloads::keyed },
    Entry { id: "bulk", about: "Full load: 128 KiB batches", run: workloads::bulk },
    Entry { id: "latency-1k", about: "End-to-end latency at 1,000 records/s", run: workloads::latency_1k },
    Entry { id: "latency-10k", about: "End-to-end latency at 10,000 records/s", run: workloads::latency_10k },
    Entry { id: "latency-50k", about: "End-to-end latency at 50,000 records/s", run: workloads::latency_50k },
    Entry { id: "ticks-10k", about: "latency-10k, with each millisecond's records due together", run: workloads::ticks_10k },
    Entry { id: "ticks-50k", about: "latency-50k, in the same way", run: workloads::ticks_50k },
    Entry { id: "quiet", about: "Latency at 10,000 records/s: the baseline for the next three", run: scenarios::quiet },
    Entry { id: "retention", about: "The same while retention deletes", run: scenarios::retention },
    Entry { id: "compaction", about: "The same while compaction runs", run: scenarios::compaction },
    Entry { id: "backlog", about: "The same while a consumer drains a backlog from disk", run: scenarios::backlog },
    Entry { id: "partitions", about: "3,000 partitions: creating them, and serving them after kill -9", run: scenarios::partitions },
    Entry { id: "footprint", about: "Time to start, and memory and CPU when idle", run: scenarios::footprint },
    Entry { id: "scrape", about: "Latency with 10,000 partitions, with and without a scrape every second", run: scenarios::scrape },
    Entry { id: "shards", about: "CPU per record with two shards against one", run: scenarios::shards },
    Entry { id: "replication", about: "Three nodes and three replicas: batched, keyed and latency-1k", run: scenarios::replication },
    Entry { id: "transactions", about: "One producer's back-to-back transactions, on one node and on three", run: scenarios::transactions },
    Entry { id: "failover", about: "How long records wait after kill -9 of one node in three", run: scenarios::failover },
    Entry { id: "tls", about: "keyed and bulk, with TLS on both brokers", run: scenarios::tls },
    Entry { id: "java-small", about: "small, by Kafka's own perf tools", run: perf_tools::small },
    Entry { id: "java-batched", about: "batched, by Kafka's own perf tools", run: perf_tools::batched },
    Entry { id: "java-keyed", about: "keyed, by Kafka's own perf tools", run: perf_tools::keyed },
    Entry { id: "java-bulk", about: "bulk, by Kafka's own perf tools", run: perf_tools::bulk },
    Entry { id: "java-latency-10k", about: "latency-10k, by Kafka's own perf tools", run: perf_tools::latency_10k },
];

//! The built-in workloads.

use super::{Keys, Rate, Workload};

pub const PRESETS: [&str; 7] = ["small", "batched", "keyed", "bulk", "latency-1k", "latency-10k", "latency-50k"];

/// What fits the Java client's default `batch.size` of 16 KiB.
const KIB_RECORDS_PER_DEFAULT_BATCH: u32 = 15;

pub fn preset(name: &str) -> Option<Workload> {
    let shape = |producers, partitions_per_topic, record_bytes, records_per_batch, batches_per_request| Workload {
        name: name.to_owned(),
        producers,
        partitions_per_topic,
        record_bytes,
        records_per_batch,
        batches_per_request,
        ..Workload::default()
    };
    let latency = |rate, partitions| Workload {
        rate: Rate::Fixed(rate),
        ..shape(4, partitions, 1024, KIB_RECORDS_PER_DEFAULT_BATCH, partitions)
    };
    Some(match name {
        "small" => shape(16, 16, 100, 1, 1),
        "batched" => shape(3, 6, 100, 150, 6),
        "keyed" => Workload { keys: Keys::Random(1_000_000), ..shape(50, 288, 1024, 1, 8) },
        "bulk" => shape(4, 4, 1024, 128, 1),
        "latency-1k" => latency(1_000, 6),
        "latency-10k" => latency(10_000, 6),
        "latency-50k" => latency(50_000, 100),
        _ => return None,
    })
}

//! Reads the workload files of the OpenMessaging Benchmark.
//!
//! They leave batching to a driver's file, so it follows the Java client's defaults here.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Keys, Payload, Rate, Workload};

const MAX_FILE_BYTES: u64 = 64 << 10;
/// How many keys OpenMessaging's distributors draw from.
const KEYS: u32 = 10_000;
/// `producerRate: 0` asks for the highest rate at which no queue builds up, and names no latency.
const SUSTAINED_P99: Duration = Duration::from_millis(100);
/// The Java client's `batch.size` and `max.request.size`.
const BATCH_BYTES: usize = 16 << 10;
const REQUEST_BYTES: usize = 1 << 20;
/// About what a batch adds to each value.
const RECORD_OVERHEAD_BYTES: usize = 9;

/// A field that is left out has OpenMessaging's default.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an OpenMessaging workload")]
struct WorkloadFile {
    name: Option<String>,
    topics: u32,
    partitions_per_topic: u32,
    key_distributor: KeyDistributor,
    message_size: u32,
    use_randomized_payloads: bool,
    random_bytes_ratio: f64,
    randomized_payload_pool_size: u32,
    payload_file: Option<PathBuf>,
    subscriptions_per_topic: u32,
    producers_per_topic: u32,
    consumer_per_subscription: u32,
    producer_rate: u64,
    #[serde(rename = "consumerBacklogSizeGB")]
    consumer_backlog_size_gb: u32,
    backlog_drain_ratio: Option<f64>,
    test_duration_minutes: u32,
    warmup_duration_minutes: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum KeyDistributor {
    #[default]
    NoKey,
    KeyRoundRobin,
    RandomNano,
}

/// The workload is not validated, as flags may yet change it.
pub fn read(path: &Path) -> Result<Workload> {
    let parsed = File::open(path).map_err(anyhow::Error::from).and_then(|file| {
        let mut text = String::new();
        file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)?;
        ensure!(text.len() as u64 <= MAX_FILE_BYTES, "it is over {} KiB", MAX_FILE_BYTES >> 10);
        parse(&text, path)
    });
    parsed.with_context(|| format!("cannot read workload file {}", path.display()))
}

fn parse(text: &str, path: &Path) -> Result<Workload> {
    let file: WorkloadFile = serde_norway::from_str(text)?;
    let record_bytes = file.message_size as usize;
    let records_per_batch = (BATCH_BYTES / (record_bytes + RECORD_OVERHEAD_BYTES)).max(1);
    let minutes = |count: u32| Duration::from_secs(60 * u64::from(count));
    Ok(Workload {
        name: file.name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned()),
        topics: file.topics,
        partitions_per_topic: file.partitions_per_topic,
        producers: file.producers_per_topic,
        subscriptions: file.subscriptions_per_topic,
        consumers_per_subscription: file.consumer_per_subscription,
        record_bytes,
        payload: match file.payload_file {
            _ if file.use_randomized_payloads => {
                Payload::PartlyRandom { share: file.random_bytes_ratio, pool: file.randomized_payload_pool_size }
            }
            Some(name) => Payload::File(locate(name, path)),
            None => Payload::Random,
        },
        keys: match file.key_distributor {
            KeyDistributor::NoKey => Keys::None,
            KeyDistributor::KeyRoundRobin => Keys::RoundRobin(KEYS),
            KeyDistributor::RandomNano => Keys::Random(KEYS),
        },
        records_per_batch: records_per_batch as u32,
        batches_per_request: (REQUEST_BYTES / record_bytes.max(BATCH_BYTES)).max(1) as u32,
        rate: if file.producer_rate == 0 {
            Rate::Sustained { p99: SUSTAINED_P99 }
        } else {
            Rate::Fixed(file.producer_rate)
        },
        backlog_bytes: u64::from(file.consumer_backlog_size_gb) << 30,
        backlog_drain_ratio: file.backlog_drain_ratio.unwrap_or(1.0),
        warm_up: minutes(file.warmup_duration_minutes.unwrap_or(1)),
        duration: minutes(file.test_duration_minutes),
        ..Workload::default()
    })
}

/// OpenMessaging looks in the working folder, which for it is the top of its checkout. We try that first, and then
/// each folder above the workload file.
fn locate(payload: PathBuf, workload: &Path) -> PathBuf {
    let workload = std::path::absolute(workload).unwrap_or_default();
    let nearby = workload.ancestors().skip(1).map(|folder| folder.join(&payload));
    std::iter::once(payload.clone()).chain(nearby).find(|candidate| candidate.is_file()).unwrap_or(payload)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORDERS: &str = "
        name: orders
        topics: 2
        partitionsPerTopic: 12
        messageSize: 200
        subscriptionsPerTopic: 3
        consumerPerSubscription: 4
        producersPerTopic: 5
        testDurationMinutes: 7";

    fn orders_with(lines: &[&str]) -> Result<Workload> {
        parse(&[&[ORDERS], lines].concat().join("\n        "), Path::new("orders.yaml"))
    }

    #[test]
    fn every_field_reaches_the_workload() {
        let workload = orders_with(&[
            "keyDistributor: KEY_ROUND_ROBIN",
            "useRandomizedPayloads: true",
            "randomBytesRatio: 0.3",
            "randomizedPayloadPoolSize: 40",
            "producerRate: 9000",
            "consumerBacklogSizeGB: 2",
            "backlogDrainRatio: 0.9",
            "warmupDurationMinutes: 0",
        ]);
        let expected = Workload {
            name: "orders".to_owned(),
            topics: 2,
            partitions_per_topic: 12,
            producers: 5,
            subscriptions: 3,
            consumers_per_subscription: 4,
            record_bytes: 200,
            payload: Payload::PartlyRandom { share: 0.3, pool: 40 },
            keys: Keys::RoundRobin(10_000),
            records_per_batch: 78,
            batches_per_request: 64,
            rate: Rate::Fixed(9_000),
            backlog_bytes: 2 << 30,
            backlog_drain_ratio: 0.9,
            warm_up: Duration::ZERO,
            duration: Duration::from_secs(420),
            ..Workload::default()
        };
        assert_eq!(workload.unwrap(), expected);
    }

    #[test]
    fn no_rate_means_a_search_after_a_minutes_warm_up() {
        let workload = orders_with(&["producerRate: 0"]).unwrap();
        assert_eq!((workload.rate, workload.warm_up.as_secs()), (Rate::Sustained { p99: SUSTAINED_P99 }, 60));
        assert!(orders_with(&["consumerBacklogSizeGB: 1"]).unwrap().validate().is_err());
    }

    #[test]
    fn what_is_not_understood_is_named() {
        for (line, named) in
            [("producerRat: 5", "producerRat"), ("keyDistributor: ZIPF", "ZIPF"), ("producerRate: -1", "producerRate")]
        {
            let error = orders_with(&[line]).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }

    #[test]
    fn a_payload_file_is_found_above_the_workload_file() {
        let top = tempfile::tempdir().unwrap();
        std::fs::write(top.path().join("value.data"), "x").unwrap();
        let workload = parse("payloadFile: value.data", &top.path().join("workloads/orders.yaml")).unwrap();
        assert_eq!(workload.payload, Payload::File(top.path().join("value.data")));
    }
}

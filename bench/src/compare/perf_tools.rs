//! The rows that Kafka's own ProducerPerformance and ConsumerPerformance drive, so that no result rests on our
//! generator alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bobbin_client::Connection;
use bobbin_protocol::messages::DescribeGroupsRequest;

use super::bench::Bench;
use super::broker::Broker;
use super::child::Child;
use super::measure::Reading;
use super::programs::Kafka;
use super::subject::Subject;
use super::wait::{PATIENCE, wait_until};
use super::workloads::Pairing::{self, BothSync, Defaults};
use super::workloads::timed_preset;
use crate::report::model::Metric::{self, AckMeanMs, AckP99Ms, AckP999Ms, RecordsPerCpuSecond, RecordsPerSecond};
use crate::report::model::Target::{self, AtLeast};
use crate::report::model::{Row, Run};
use crate::workload::{Keys, Rate, Workload};

/// Short, since every run also waits for two JVMs to start.
const SPAN: Duration = Duration::from_secs(3);
/// A Kafka that flushes is sent this many times fewer records. With fewer still, the producer's start would set its rate.
const FLUSH_DIVISOR: u64 = 10;
/// Both tools share one core, where the optimizing compiler's bursts and first touches of the heap show as latency.
const TOOL_JVM: &[&str] =
    &["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms192m", "-Xmx192m", "-Xmn32m", "-XX:+AlwaysPreTouch"];
const BATCH_HEADER_BYTES: usize = 61;
/// A record's lengths, timestamp and offset.
const RECORD_OVERHEAD_BYTES: usize = 10;
/// For a key and for the producer's cautious estimates, and less than any preset's record.
const BATCH_SLACK_BYTES: usize = 64;
const DISTINCT_PAYLOADS: usize = 1000;
const DESCRIBE_GROUPS_VERSION: i16 = 5;

pub fn small(bench: &mut Bench) -> Result<Vec<Row>> {
    let claims =
        [(Defaults, RecordsPerCpuSecond, Some(AtLeast(5.0))), (BothSync, RecordsPerSecond, Some(AtLeast(10.0)))];
    run(bench, "small", "Small records", 5_000, &claims)
}

pub fn batched(bench: &mut Bench) -> Result<Vec<Row>> {
    run(bench, "batched", "Batched records", 400_000, &[(Defaults, RecordsPerCpuSecond, Some(AtLeast(4.0)))])
}

pub fn keyed(bench: &mut Bench) -> Result<Vec<Row>> {
    run(bench, "keyed", "Keyed records", 15_000, &[(Defaults, RecordsPerCpuSecond, Some(AtLeast(5.0)))])
}

pub fn bulk(bench: &mut Bench) -> Result<Vec<Row>> {
    run(bench, "bulk", "Bulk", 100_000, &[(Defaults, RecordsPerCpuSecond, Some(AtLeast(2.0)))])
}

/// The tools give whole milliseconds to the acknowledgement, which cannot test a target for end-to-end latency.
pub fn latency_10k(bench: &mut Bench) -> Result<Vec<Row>> {
    let claims = [AckP99Ms, AckP999Ms, AckMeanMs].map(|metric| (Defaults, metric, None));
    run(bench, "latency-10k", "10,000 records/s", 10_000, &claims)
}

/// The tools count records and not seconds. `usual_rate` is about what they reach on one core.
fn run(
    bench: &mut Bench,
    preset: &str,
    title: &str,
    usual_rate: u32,
    claims: &[(Pairing, Metric, Option<Target>)],
) -> Result<Vec<Row>> {
    let flushes = claims.iter().any(|(pairing, ..)| *pairing == BothSync);
    let subjects = [&Subject::DEFAULTS[..], if flushes { &Subject::KAFKA_FLUSH } else { &[] }].concat();
    if !subjects.iter().any(|subject| bench.includes(*subject)) {
        return Ok(Vec::new());
    }
    let workload = Workload { duration: bench.seconds(SPAN), ..timed_preset(bench, preset)? };
    let job = Job::new(workload, usual_rate, bench.run_limit_bytes());
    let flush_job = job.shortened(FLUSH_DIVISOR);
    let (kafka, payloads) = (bench.kafka()?, job.write_payloads(bench.work_dir())?);
    let title = format!("{title}, by Kafka's tools");
    let claim = |&(pairing, metric, target): &(Pairing, _, _)| pairing.claim(&title, metric, target);
    let mut row = Row {
        id: format!("java-{preset}"),
        description: job.description(),
        claims: claims.iter().map(claim).collect(),
        notes: vec![
            "The two tools share the load's core, and that core sets the records a second. They time a record from its \
             send to its acknowledgement, and give percentiles in whole milliseconds."
                .to_owned(),
        ],
        title,
        ..Row::default()
    };
    if flushes {
        row.notes.push(format!(
            "The producer has one connection with five requests in flight, so few records can share a sync. A Kafka \
             that flushes is sent only {} records, so the producer's start weighs more in its rate.",
            flush_job.records
        ));
    }
    let mut turn = |broker: &mut Broker| {
        let job = if Subject::KAFKA_FLUSH.contains(&broker.subject()) { &flush_job } else { &job };
        job.run(&kafka, &payloads, broker)
    };
    // The subjects that flush run in the same two JVMs.
    bench.rehearse(&mut row, &Subject::KAFKA, &mut turn);
    Ok(vec![bench.interleave(row, &subjects, turn)])
}

/// A preset, as near as the tools come to it. They have one producer and one consumer.
struct Job {
    workload: Workload,
    records: u64,
    /// These come first, count in `records`, and are left out of the latencies.
    warm_up_records: u64,
}

impl Job {
    fn new(workload: Workload, usual_rate: u32, limit_bytes: u64) -> Self {
        let records = (f64::from(usual_rate) * workload.duration.as_secs_f64()) as u64;
        let records = records.min(limit_bytes / workload.record_bytes as u64).max(1);
        // The tools' own JVMs start cold, and their first seconds would be the whole tail.
        let warm_up_records = if workload.rate == Rate::Full { 0 } else { records * 2 / 3 };
        Self { workload, records: records + warm_up_records, warm_up_records }
    }

    fn shortened(&self, divisor: u64) -> Self {
        let (records, warm_up_records) = (self.records.div_ceil(divisor), self.warm_up_records / divisor);
        Self { workload: self.workload.clone(), records, warm_up_records }
    }

    fn description(&self) -> String {
        format!(
            "kafka-producer-perf-test {} sends records of {} B to {} partitions, and kafka-consumer-perf-test reads them.",
            self.producer_arguments().join(" "),
            self.workload.record_bytes,
            self.workload.partitions_per_topic
        )
    }

    /// Without a file, the producer spends most of its core on drawing each byte at random.
    fn write_payloads(&self, folder: &Path) -> Result<PathBuf> {
        let line = || (0..self.workload.record_bytes).map(|_| fastrand::alphanumeric()).chain(['\n']);
        let file = folder.join("payloads");
        fs::write(&file, (0..DISTINCT_PAYLOADS).flat_map(|_| line()).collect::<String>())?;
        Ok(file)
    }

    fn producer_arguments(&self) -> Vec<String> {
        let workload = &self.workload;
        let mut arguments = format!("--num-records {}", self.records);
        if let Keys::Random(keys) = workload.keys {
            arguments += &format!(" --key-distribution random --record-key-range {keys}");
        }
        arguments += &if let Rate::Fixed(rate) = workload.rate {
            format!(" --warmup-records {} --throughput {rate} --command-property linger.ms=0", self.warm_up_records)
        } else {
            let records = workload.records_per_batch as usize * (workload.record_bytes + RECORD_OVERHEAD_BYTES);
            let batch = BATCH_HEADER_BYTES + records + BATCH_SLACK_BYTES;
            let request = batch * workload.batches_per_request as usize;
            format!(" --throughput -1 --command-property batch.size={batch} max.request.size={request}")
        };
        arguments.split(' ').chain(["acks=all"]).map(str::to_owned).collect()
    }

    fn run(&self, kafka: &Kafka, payloads: &Path, broker: &Broker) -> Result<Run> {
        let topic = format!("java-{:08x}", fastrand::u32(..));
        broker.create_topic(&topic, self.workload.partitions_per_topic, &[])?;
        let start_tool = |name: &str, add_arguments: &dyn Fn(&mut Command) -> &mut Command| {
            let mut tool = kafka.command(TOOL_JVM, &format!("org.apache.kafka.tools.{name}"));
            add_arguments(tool.args(["--bootstrap-server", broker.bootstrap(), "--topic", &topic]));
            Child::spawn(name, tool, &[broker.placement().load], &broker.folder().join(format!("{name}.log")))
        };
        let mut consumer = start_tool("ConsumerPerformance", &|tool| {
            tool.args(["--group", &topic, "--timeout", "60000", "--num-records", &self.records.to_string()])
        })?;
        wait_until("the consumer to join", PATIENCE, || {
            consumer.expect_running().and_then(|()| is_stable(broker, &topic))
        })?;

        let start = Reading::take(broker, true)?;
        let producer = start_tool("ProducerPerformance", &|tool| {
            tool.arg("--payload-file").arg(payloads).args(self.producer_arguments())
        })?;
        let produced = producer.finish(PATIENCE + self.workload.duration * 20)?;
        let consumed = consumer.finish(PATIENCE)?;
        let bytes = self.records * self.workload.record_bytes as u64;
        let mut run = Reading::take(broker, true)?.since(&start, self.records, bytes);

        self.check(broker, &topic, &consumed)?;
        run.figures.extend(producer_figures(&produced).with_context(|| format!("no summary in:\n{produced}"))?);
        Ok(run)
    }

    /// The tools end well even when records fail, and can only count them.
    fn check(&self, broker: &Broker, topic: &str, consumer_output: &str) -> Result<()> {
        let logged: i64 = broker.admin()?.offsets(topic)?.iter().map(|offsets| offsets.end).sum();
        let read = consumed_records(consumer_output).with_context(|| format!("no summary in:\n{consumer_output}"))?;
        ensure!(
            logged.cast_unsigned() == self.records && read == self.records,
            "THE RECORD CHECK FAILED: of {} records, {logged} are in the log and {read} were read",
            self.records
        );
        Ok(())
    }
}

fn is_stable(broker: &Broker, group: &str) -> Result<bool> {
    let request = DescribeGroupsRequest { groups: vec![group.to_owned().into()], ..Default::default() };
    let groups = Connection::connect(broker.bootstrap())?.call(&request, DESCRIBE_GROUPS_VERSION)?.groups;
    Ok(groups.iter().any(|group| &*group.group_state == "Stable"))
}

/// From the last summary, which after a warm-up covers only the steady state.
fn producer_figures(output: &str) -> Option<Vec<(Metric, f64)>> {
    let summary = output.lines().rfind(|line| line.contains(" ms 99.9th"))?;
    let figure = |label: &str| summary.split_once(label)?.0.rsplit(' ').next()?.parse().ok();
    let labels = [
        (RecordsPerSecond, " records/sec"),
        (AckMeanMs, " ms avg latency"),
        (Metric::AckP50Ms, " ms 50th"),
        (AckP99Ms, " ms 99th"),
        (AckP999Ms, " ms 99.9th"),
    ];
    labels.into_iter().map(|(metric, label)| Some((metric, figure(label)?))).collect()
}

/// From a table with one row.
fn consumed_records(output: &str) -> Option<u64> {
    let mut lines = output.lines().skip_while(|line| !line.starts_with("start.time"));
    let column = lines.next()?.split(", ").position(|name| name == "data.consumed.in.nMsg")?;
    lines.find_map(|line| line.split(", ").nth(column)?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::preset;

    #[test]
    fn the_producers_last_summary_counts() {
        let output = "9 records sent, 1.0 records/sec (0.1 MB/sec), 9.00 ms avg latency, 99.00 ms max latency, \
                      9 ms 50th, 9 ms 95th, 9 ms 99th, 9 ms 99.9th.\n\
                      6 steady state records sent, 9998.5 records/sec (9.76 MB/sec), 1.25 ms avg latency, \
                      40.00 ms max latency, 1 ms 50th, 3 ms 95th, 7 ms 99th, 31 ms 99.9th.\n";
        let figures: Vec<_> = producer_figures(output).unwrap().into_iter().map(|(_, figure)| figure).collect();
        assert_eq!(figures, [9998.5, 1.25, 1.0, 7.0, 31.0]);
        assert_eq!(producer_figures("5 records sent, 1.0 records/sec (0.1 MB/sec), 2.0 ms avg latency"), None);
    }

    #[test]
    fn the_consumers_count_is_found_by_its_heading() {
        let output = "start.time, end.time, data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec\n\
                      WARNING: Exiting before consuming the expected number of records\n\
                      2026-01-02 03:04:05:006, 2026-01-02 03:04:07:006, 4.0, 2.0, 4096, 2048.0\n";
        assert_eq!(consumed_records(output), Some(4096));
        assert_eq!(consumed_records("Exception in thread main"), None);
    }

    #[test]
    fn a_small_request_has_room_for_one_record_only() {
        let job = Job::new(preset("small").unwrap(), 1000, 100_000).shortened(FLUSH_DIVISOR);
        let arguments = job.producer_arguments().join(" ");
        assert!(arguments.starts_with("--num-records 100 "), "{arguments}");
        assert!(arguments.contains("batch.size=235 max.request.size=235 "), "{arguments}");
    }

    #[test]
    fn a_keyed_batch_has_room_for_one_record_only() {
        let job = Job::new(preset("keyed").unwrap(), 1000, 100 << 10);
        let arguments = job.producer_arguments().join(" ");
        assert!(arguments.starts_with("--num-records 100 --key-distribution random"), "{arguments}");
        assert!(arguments.contains("batch.size=1159 "), "{arguments}");
    }
}

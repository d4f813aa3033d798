//! The flags that choose a workload and change it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use super::{Keys, PRESETS, Rate, Workload, openmessaging, preset};

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Workload")]
#[group(skip)]
pub struct WorkloadFlags {
    /// A built-in workload
    #[arg(long, value_parser = PossibleValuesParser::new(PRESETS), required_unless_present = "workload")]
    preset: Option<String>,
    /// An OpenMessaging Benchmark workload file
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    workload: Option<PathBuf>,
    /// Records a second in all, or `full`
    #[arg(long, value_parser = rate)]
    rate: Option<Rate>,
    /// Find the highest rate whose p99 stays within this many milliseconds
    #[arg(long, value_name = "MS", value_parser = milliseconds, conflicts_with = "rate")]
    sustain_p99: Option<Duration>,
    /// At a fixed rate, make the records of each such span due together [default: evenly spaced]
    #[arg(long, value_name = "MS", value_parser = milliseconds)]
    tick: Option<Duration>,
    /// How long to measure
    #[arg(long, value_parser = seconds)]
    seconds: Option<Duration>,
    /// How long to run before measuring
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    warm_up: Option<Duration>,
    /// How many topics to make
    #[arg(long, value_name = "N")]
    topics: Option<u32>,
    /// Partitions of each topic
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,
    /// Replicas of each partition [default: the cluster's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A setting for the new topics; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    topic_config: Vec<(String, String)>,
    /// Producers of each topic
    #[arg(long, value_name = "N")]
    producers: Option<u32>,
    /// How many times each record is read; 0 for no consumers
    #[arg(long, value_name = "N")]
    subscriptions: Option<u32>,
    /// Consumers that share each subscription
    #[arg(long, value_name = "N")]
    consumers: Option<u32>,
    /// The size of each value
    #[arg(long, value_name = "BYTES")]
    record_bytes: Option<usize>,
    /// Draw each key at random from this many; 0 for no keys
    #[arg(long, value_name = "N")]
    keys: Option<u32>,
    /// At a fixed rate, the most
    #[arg(long, value_name = "N")]
    records_per_batch: Option<u32>,
    /// Each is for another partition. At a fixed rate, the most
    #[arg(long, value_name = "N")]
    batches_per_request: Option<u32>,
    /// Unanswered requests on each producer's connection, up to 5
    #[arg(long, value_name = "N")]
    in_flight: Option<u32>,
    /// With 1, producers are not idempotent
    #[arg(long, value_parser = ["all", "1"])]
    acks: Option<String>,
    /// Pause the consumers until this much is unread, and then let them catch up
    #[arg(long, value_name = "MIB")]
    backlog_mib: Option<u32>,
}

impl WorkloadFlags {
    pub fn resolve(&self) -> Result<Workload> {
        let mut base = match &self.workload {
            Some(file) => openmessaging::read(file)?,
            None => self.preset.as_deref().and_then(preset).context("choose a workload with --preset or --workload")?,
        };
        base.topic_configs.extend_from_slice(&self.topic_config);
        let workload = Workload {
            topics: self.topics.unwrap_or(base.topics),
            partitions_per_topic: self.partitions.unwrap_or(base.partitions_per_topic),
            replication_factor: self.replication_factor.unwrap_or(base.replication_factor),
            producers: self.producers.unwrap_or(base.producers),
            subscriptions: self.subscriptions.unwrap_or(base.subscriptions),
            consumers_per_subscription: self.consumers.unwrap_or(base.consumers_per_subscription),
            record_bytes: self.record_bytes.unwrap_or(base.record_bytes),
            keys: self.keys.map_or(base.keys, |keys| if keys == 0 { Keys::None } else { Keys::Random(keys) }),
            records_per_batch: self.records_per_batch.unwrap_or(base.records_per_batch),
            batches_per_request: self.batches_per_request.unwrap_or(base.batches_per_request),
            in_flight: self.in_flight.unwrap_or(base.in_flight),
            acks: self.acks.as_ref().map_or(base.acks, |acks| if acks == "1" { 1 } else { -1 }),
            rate: self.sustain_p99.map(|p99| Rate::Sustained { p99 }).or(self.rate).unwrap_or(base.rate),
            tick: self.tick.unwrap_or(base.tick),
            backlog_bytes: self.backlog_mib.map_or(base.backlog_bytes, |mib| u64::from(mib) << 20),
            warm_up: self.warm_up.unwrap_or(base.warm_up),
            duration: self.seconds.unwrap_or(base.duration),
            ..base
        };
        workload.validate()?;
        ensure!(self.consumers.is_none() || workload.subscriptions > 0, "--consumers needs a subscription");
        Ok(workload)
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds")
}

fn milliseconds(text: &str) -> Result<Duration, &'static str> {
    let limit = seconds(text).ok().map(|thousandfold| thousandfold / 1_000).filter(|limit| !limit.is_zero());
    limit.ok_or("expected a number of milliseconds above zero")
}

fn rate(text: &str) -> Result<Rate, &'static str> {
    if text == "full" {
        Ok(Rate::Full)
    } else {
        text.parse().map(Rate::Fixed).or(Err("expected a whole number or `full`"))
    }
}

pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

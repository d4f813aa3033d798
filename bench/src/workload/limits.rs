//! Refuses a workload that makes no sense, or that would take memory without bound.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Keys, Payload, Rate, Workload};
use crate::load::STAMP_BYTES;

/// Kafka's default `socket.request.max.bytes`.
const MAX_REQUEST_BYTES: u64 = 100 << 20;
/// A broker remembers five batches of an idempotent producer, so clients allow no more in flight.
const MAX_IN_FLIGHT: u64 = 5;
/// OpenMessaging's largest workloads have a million topics, with four producers and four consumers each.
const MAX_PARTITIONS: u64 = 1_000_000;
const MAX_CLIENTS: u64 = 10_000_000;
/// The check keeps a number for each producer of each partition, in each subscription.
const MAX_STREAMS: u64 = 100_000_000;
const MAX_RATE: u64 = 1_000_000_000;
const MAX_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

impl Workload {
    pub fn validate(&self) -> Result<()> {
        self.validate_clients()?;
        self.validate_records()?;
        self.validate_pace()
    }

    fn validate_clients(&self) -> Result<()> {
        let [topics, partitions, producers, subscriptions, consumers] = [
            self.topics,
            self.partitions_per_topic,
            self.producers,
            self.subscriptions,
            self.consumers_per_subscription,
        ]
        .map(u64::from);
        within("the number of topics", topics, 1..=MAX_PARTITIONS)?;
        within("the number of partitions in all", topics * partitions, 1..=MAX_PARTITIONS)?;
        within("the number of producers in all", topics * producers, 1..=MAX_CLIENTS)?;
        within("the number of subscriptions in all", topics * subscriptions, 0..=MAX_CLIENTS)?;
        within(
            "the number of consumers in all",
            topics * subscriptions * consumers,
            subscriptions.min(1)..=MAX_CLIENTS,
        )?;
        let streams = (topics * partitions * producers).saturating_mul(subscriptions.max(1));
        within("partitions times producers times subscriptions", streams, 1..=MAX_STREAMS)?;
        within("the number of requests in flight", self.in_flight.into(), 1..=MAX_IN_FLIGHT)?;
        ensure!(matches!(self.acks, -1 | 1), "acks must be all or 1, since the check needs acknowledgements");
        Ok(())
    }

    fn validate_records(&self) -> Result<()> {
        within("the size of a record", self.record_bytes as u64, STAMP_BYTES as u64..=MAX_REQUEST_BYTES)?;
        within("the number of records in a batch", self.records_per_batch.into(), 1..=1_000_000)?;
        within("the number of batches in a request", self.batches_per_request.into(), 1..=100_000)?;
        let batches = self.batches_per_request.min(self.partitions_per_topic);
        let request_bytes = self.record_bytes as u64 * u64::from(self.records_per_batch) * u64::from(batches);
        within("the bytes of records in a request", request_bytes, 1..=MAX_REQUEST_BYTES)?;
        ensure!(!matches!(self.keys, Keys::Random(0) | Keys::RoundRobin(0)), "there must be at least one key");
        if let Payload::PartlyRandom { share, pool } = self.payload {
            ensure!((0.0..=1.0).contains(&share), "the random share of a payload is {share}, and must be from 0 to 1");
            ensure!(pool > 0, "the pool of randomised payloads must hold at least one");
        }
        Ok(())
    }

    fn validate_pace(&self) -> Result<()> {
        ensure!(self.tick.is_zero() || self.rate != Rate::Full, "a tick needs a fixed rate");
        ensure!(self.tick <= Duration::from_secs(1), "a tick may last a second at most");
        if let Rate::Fixed(rate) = self.rate {
            within("the rate", rate, 1..=MAX_RATE)?;
        }
        ensure!(self.warm_up.max(self.duration) <= MAX_TIME, "the warm-up and the duration may be a week at most");
        ensure!(
            (0.0..=1.0).contains(&self.backlog_drain_ratio),
            "the share of the backlog to drain must be from 0 to 1"
        );
        if self.backlog_bytes == 0 {
            ensure!(!self.duration.is_zero(), "the duration must be above zero");
        } else {
            ensure!(matches!(self.rate, Rate::Fixed(_)), "a backlog needs a fixed rate");
            ensure!(self.subscriptions > 0, "a backlog needs a subscription to read it");
        }
        Ok(())
    }
}

fn within(what: &str, value: u64, range: RangeInclusive<u64>) -> Result<()> {
    ensure!(range.contains(&value), "{what} is {value}, and must be from {} to {}", range.start(), range.end());
    Ok(())
}

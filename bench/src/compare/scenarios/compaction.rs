//! Latency while the cleaner compacts another topic.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::disturbance::{Disturbance, Size, disturbed};
use super::old_topic::{OldTopic, TOPIC, VALUE_BYTES};
use super::segments::Segment;
use super::titled;
use super::wire::Wire;
use crate::admin::Admin;
use crate::compare::bench::Bench;
use crate::compare::broker::Broker;
use crate::report::model::{Metric, Row};

const BACKOFF_KEY: &str = "log.cleaner.backoff.ms";
/// With the default of 15 s, most of the window would pass before the cleaner woke.
const BACKOFF: Duration = Duration::from_millis(50);

pub fn compaction(bench: &mut Bench) -> Result<Vec<Row>> {
    let about = format!(
        "10,000 records/s of 1 KiB while the cleaner compacts another topic at full speed: {} MiB of {VALUE_BYTES} B \
         records, of which less than half survive. The window closes when every closed segment has shrunk. For this \
         row both brokers have {BACKOFF_KEY}={}. Kafka finds the topic in its page cache; Bobbin reads it from the disk.",
        Size::of(bench).mib(),
        BACKOFF.as_millis()
    );
    disturbed::<Compaction>(bench, titled("compaction", "While compaction runs", &about))
}

struct Compaction(OldTopic);

impl Disturbance for Compaction {
    fn prepare(broker: &Broker, size: Size) -> Result<Self> {
        // Kafka starts a new cleaner at this, which is over by the time that the topic is full.
        Wire::connect(broker.bootstrap())?.set_broker_config(BACKOFF_KEY, Some(&BACKOFF.as_millis().to_string()))?;
        OldTopic::fill(broker, size.bytes, Duration::ZERO).map(Self)
    }

    /// The topic is due one backoff early, so that the cleaner is at work when the window opens.
    fn schedule(&self, begin: SystemTime) -> Result<()> {
        self.0.set_age_limit("min.compaction.lag.ms", begin - BACKOFF)?;
        Wire::connect(&self.0.bootstrap)?.set_topic_config(TOPIC, "cleanup.policy", "compact")
    }

    fn follow(&mut self) -> Result<()> {
        self.0.watch("compaction", has_shrunk)
    }

    fn conclude(self) -> Result<Option<(Metric, f64)>> {
        Wire::connect(&self.0.bootstrap)?.set_broker_config(BACKOFF_KEY, None)?;
        let offsets = Admin::connect(&self.0.bootstrap)?.offsets(TOPIC)?;
        let stayed = offsets.iter().all(|offsets| offsets.start == 0);
        ensure!(stayed, "the segments were deleted rather than compacted: the logs hold {offsets:?}");
        Ok(None)
    }
}

/// One that is gone has been merged into its neighbour.
fn has_shrunk(segment: &Segment) -> bool {
    segment.bytes_now().is_none_or(|bytes| bytes < segment.bytes / 10 * 9)
}

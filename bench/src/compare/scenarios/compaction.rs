//! Latency while the cleaner compacts another topic.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

use super::disturbance::{Disturbance, Size, disturbed};
use super::old_topic::{OldTopic, TOPIC, VALUE_BYTES};
use super::segments::Segment;
use super::titled;
use super::wire::Wire;
use crate::admin::Admin;
use crate::compare::bench::Bench;
use crate::compare::broker::Broker;
use crate::compare::claims::versus;
use crate::compare::subject::Subject;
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
    let mut row = titled("compaction", "While compaction runs", &about);
    // A slow cleaner disturbs less, so the p99 means little without this.
    row.claims.push(versus("Compacting", Metric::CleanSeconds, Subject::Bobbin, &Subject::KAFKA, None));
    disturbed::<Compaction>(bench, row)
}

struct Compaction {
    topic: OldTopic,
    took: Duration,
}

impl Disturbance for Compaction {
    fn prepare(broker: &Broker, size: Size) -> Result<Self> {
        // Kafka starts a new cleaner at this, which is over by the time that the topic is full.
        Wire::connect(broker.bootstrap())?.set_broker_config(BACKOFF_KEY, Some(&BACKOFF.as_millis().to_string()))?;
        Ok(Self { topic: OldTopic::fill(broker, size.bytes, Duration::ZERO)?, took: Duration::ZERO })
    }

    /// The topic is due one backoff early, so that the cleaner is at work when the window opens.
    fn schedule(&self, begin: SystemTime) -> Result<()> {
        self.topic.set_age_limit("min.compaction.lag.ms", begin - BACKOFF)?;
        Wire::connect(&self.topic.bootstrap)?.set_topic_config(TOPIC, "cleanup.policy", "compact")
    }

    fn follow(&mut self) -> Result<()> {
        let start = Instant::now();
        self.topic.watch("compaction", has_shrunk)?;
        self.took = start.elapsed();
        Ok(())
    }

    fn conclude(self) -> Result<Option<(Metric, f64)>> {
        Wire::connect(&self.topic.bootstrap)?.set_broker_config(BACKOFF_KEY, None)?;
        let offsets = Admin::connect(&self.topic.bootstrap)?.offsets(TOPIC)?;
        let stayed = offsets.iter().all(|offsets| offsets.start == 0);
        ensure!(stayed, "the segments were deleted rather than compacted: the logs hold {offsets:?}");
        Ok(Some((Metric::CleanSeconds, self.took.as_secs_f64())))
    }
}

/// One that is gone has been merged into its neighbour.
fn has_shrunk(segment: &Segment) -> bool {
    segment.bytes_now().is_none_or(|bytes| bytes < segment.bytes / 10 * 9)
}

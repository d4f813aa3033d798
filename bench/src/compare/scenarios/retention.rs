//! Latency while retention deletes another topic's segments.

use std::time::SystemTime;

use anyhow::{Result, ensure};

use super::disturbance::{Disturbance, Size, disturbed};
use super::old_topic::{OldTopic, TOPIC};
use super::segments::Segment;
use super::titled;
use crate::admin::Admin;
use crate::compare::bench::Bench;
use crate::compare::broker::Broker;
use crate::report::model::{Metric, Row};

pub fn retention(bench: &mut Bench) -> Result<Vec<Row>> {
    let size = Size::of(bench);
    let about = format!(
        "10,000 records/s of 1 KiB while the segments of another topic, {} MiB in all, expire one after another over \
         {:?}. The window closes when the last closed segment has been unlinked.",
        size.mib(),
        size.span
    );
    disturbed::<Retention>(bench, titled("retention", "While retention deletes", &about))
}

struct Retention(OldTopic);

impl Disturbance for Retention {
    /// Expired data has long left the page cache, so Kafka is spared freeing those pages.
    fn prepare(broker: &Broker, size: Size) -> Result<Self> {
        let topic = OldTopic::fill(broker, size.bytes, size.span)?;
        topic.closed.iter().try_for_each(Segment::evict)?;
        Ok(Self(topic))
    }

    fn schedule(&self, begin: SystemTime) -> Result<()> {
        self.0.set_age_limit("retention.ms", begin)
    }

    fn follow(&mut self) -> Result<()> {
        self.0.watch("retention", Segment::is_unlinked)
    }

    fn conclude(self) -> Result<Option<(Metric, f64)>> {
        let offsets = Admin::connect(&self.0.bootstrap)?.offsets(TOPIC)?;
        let moved = offsets.iter().all(|offsets| offsets.start > offsets.end / 2);
        ensure!(moved, "the segments are gone, but the logs' starts have not moved with them: {offsets:?}");
        Ok(None)
    }
}

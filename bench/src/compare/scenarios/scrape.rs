//! What it costs the p99 when /metrics is read every second, on a node with many partitions.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use bobbin_client::{Cluster, Options, TopicPartition, groups};
use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchBuilder, Compression};

use super::disturbance::{self, Disturbance, Quiet, Size};
use super::wire::{Wire, epoch_ms};
use super::{FULL_SPAN, scaled_count, titled};
use crate::compare::bench::Bench;
use crate::compare::broker::{Broker, settle};
use crate::compare::counters::Counters;
use crate::compare::subject::Subject;
use crate::compare::wait::{PATIENCE, wait_until};
use crate::compare::workloads::in_ticks;
use crate::report::model::{Against, Claim, Metric, Row, Run, Target};

const BASELINE: &str = "scrape-none";
const PARTITIONS: u32 = 10_000;
const PARTITIONS_PER_TOPIC: u32 = 1_000;
const LAG: &str = "bobbin_group_lag_records";
const INTERVAL: Duration = Duration::from_secs(1);

pub fn scrape(bench: &mut Bench) -> Result<Vec<Row>> {
    let (workload, count) = (in_ticks(bench, disturbance::WORKLOAD)?, scaled_count(bench, PARTITIONS));
    // Twice as long as other rows, to hold ten scrapes.
    let size = Size { bytes: 0, span: bench.seconds(FULL_SPAN) * 2 };
    let row = |id, title: &str, scraping| {
        let about = format!(
            "10,000 records/s of 1 KiB beside {count} other partitions, on each of which a group is behind. {scraping}"
        );
        Row { workload: Some(workload.clone()), ..titled(id, &format!("{count} partitions, {title}"), &about) }
    };
    let mut baseline = row(BASELINE, "not scraped", "Nothing reads /metrics.");
    let mut scraped = row("scrape", "scraped every second", "/metrics is read every second.");
    let (ours, title) = (Subject::Bobbin.id(), scraped.title.clone());
    let against = Against::Row { row: BASELINE.to_owned(), subject: ours.clone() };
    scraped.claims.push(Claim { title, metric: Metric::P99Ms, ours, against, target: Some(Target::AtMost(1.2)) });

    let scraped = bench.interleave_fresh(scraped, &[Subject::Bobbin], &[], |broker| {
        populate(broker, count)?;
        broker.create_topic(disturbance::MEASURED_TOPIC, workload.partitions_per_topic, &[])?;
        let quiet = || disturbance::measure::<Quiet>(broker, &workload, size);
        let busy = || disturbance::measure::<Scraper>(broker, &workload, size);
        // Both windows are on one broker, and each comes first in turn, so that a drift falls on both alike.
        let round = baseline.runs.len();
        let (quiet, busy) = if round.is_multiple_of(2) {
            (quiet()?, busy()?)
        } else {
            let busy = busy()?;
            (quiet()?, busy)
        };
        baseline.runs.push(Run { subject: Subject::Bobbin.id(), round, ..quiet });
        Ok(busy)
    });
    Ok(vec![baseline, scraped])
}

/// Gives each partition a record that a group has yet to read, which is the most work that a scrape can have.
fn populate(broker: &mut Broker, count: u32) -> Result<()> {
    broker.start()?;
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(epoch_ms(SystemTime::now()), None, Some(b"unread"), &[]);
    let batch = builder.finish();
    let (bootstrap, client_id) = (vec![broker.bootstrap().to_owned()], "bobbin-bench".to_owned());
    let mut cluster =
        Cluster::connect(Options { bootstrap, client_id, security: broker.security(), timeout: PATIENCE })?;
    for made in (0..count).step_by(PARTITIONS_PER_TOPIC as usize) {
        let (topic, partitions) = (format!("wide-{made}"), PARTITIONS_PER_TOPIC.min(count - made));
        broker.create_topic(&topic, partitions, &[])?;
        Wire::connect(broker.bootstrap())?.produce(&topic, std::iter::repeat_n(batch.clone(), partitions as usize))?;
        let starts = (0..partitions.cast_signed()).map(|index| (TopicPartition::new(&topic, index), Offset(0)));
        groups::commit(&mut cluster, "behind", &starts.collect())?;
    }
    // Recovery makes every partition's files. A checkpoint would otherwise do that inside one of the windows.
    broker.start()?;
    wait_until("a scrape to show the group's lag", PATIENCE, || Ok(broker.counters()?.sum(LAG) == Some(count.into())))?;
    settle(&broker.data_dir())
}

struct Scraper {
    address: String,
    span: Duration,
}

impl Disturbance for Scraper {
    fn prepare(broker: &Broker, size: Size) -> Result<Self> {
        Ok(Self { address: broker.admin_address().to_owned(), span: size.span })
    }

    fn follow(&mut self) -> Result<()> {
        let (start, mut lag) = (Instant::now(), None);
        let scrapes = self.span.div_duration_f64(INTERVAL).ceil() as u32;
        for done in 1..=scrapes {
            lag = Counters::fetch([self.address.as_str()].into_iter())?.sum(LAG);
            thread::sleep((INTERVAL * done).saturating_sub(start.elapsed()));
        }
        ensure!(start.elapsed() < INTERVAL * (scrapes + 1), "{scrapes} scrapes took {:?}", start.elapsed());
        ensure!(lag.is_some_and(|records| records > 0.0), "the last scrape did not show the group's lag");
        Ok(())
    }
}

//! Latency while a consumer reads another topic from the disk.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use super::disturbance::{Disturbance, Size, disturbed};
use super::segments::{self, Segment};
use super::titled;
use crate::compare::bench::Bench;
use crate::compare::broker::{Broker, settle};
use crate::compare::child;
use crate::compare::claims::versus;
use crate::compare::measure::NEVER_STOP;
use crate::compare::subject::Subject;
use crate::load;
use crate::outcome::Transfer;
use crate::report::model::{Metric, Row, Target};
use crate::workload::preset;

const TOPIC: &str = "backlog";
/// Bobbin keeps the last 32 MiB that it was sent in memory, where no eviction reaches.
const TAIL_BYTES: u64 = 32 << 20;

pub fn backlog(bench: &mut Bench) -> Result<Vec<Row>> {
    let size = Size::of(bench);
    let about = format!(
        "10,000 records/s of 1 KiB while a consumer reads another topic of {} MiB from the disk, again and again for \
         {:?}. Its files are evicted from the page cache before each pass. That consumer gets only what the generator \
         leaves of the load's CPU, which can limit its rate.",
        size.mib(),
        size.span
    );
    let mut row = titled("backlog", "While a backlog drains", &about);
    let as_fast = Some(Target::AtLeast(1.0));
    row.claims.push(versus(
        "Draining a backlog",
        Metric::DrainBytesPerSecond,
        Subject::Bobbin,
        &Subject::KAFKA,
        as_fast,
    ));
    disturbed::<Backlog>(bench, row)
}

struct Backlog {
    bootstrap: String,
    broker: Pid,
    segments: Vec<Segment>,
    span: Duration,
    drained: Transfer,
}

impl Disturbance for Backlog {
    const RESTARTS_BOBBIN: bool = true;

    fn prepare(broker: &Broker, size: Size) -> Result<Self> {
        let shape = preset("bulk").context("there is no workload named bulk")?;
        broker.create_topic(TOPIC, shape.partitions_per_topic, &[])?;
        load::fill(broker.bootstrap(), TOPIC, &shape, size.bytes, &NEVER_STOP)?;
        settle(&broker.data_dir())?;
        let segments = segments::all(&broker.data_dir(), TOPIC, shape.partitions_per_topic)?;
        segments.iter().try_for_each(Segment::evict)?;
        let bootstrap = broker.bootstrap().to_owned();
        Ok(Self { bootstrap, broker: broker.pid()?, segments, span: size.span, drained: Transfer::default() })
    }

    fn follow(&mut self) -> Result<()> {
        let start = Instant::now();
        self.drain()?;
        while start.elapsed() < self.span {
            self.segments.iter().try_for_each(Segment::evict)?;
            self.drain()?;
        }
        Ok(())
    }

    fn conclude(self) -> Result<Option<(Metric, f64)>> {
        Ok(Some((Metric::DrainBytesPerSecond, self.drained.bytes_per_second())))
    }
}

impl Backlog {
    fn drain(&mut self) -> Result<()> {
        let read_before = child::disk_read_bytes(self.broker)?;
        let pass = load::drain(&self.bootstrap, TOPIC, &NEVER_STOP)?;
        expect_from_disk(pass.bytes, child::disk_read_bytes(self.broker)?.saturating_sub(read_before))?;
        self.drained.bytes += pass.bytes;
        self.drained.seconds += pass.seconds;
        Ok(())
    }
}

fn expect_from_disk(drained_bytes: u64, read_bytes: u64) -> Result<()> {
    ensure!(
        read_bytes > 0 && read_bytes + TAIL_BYTES >= drained_bytes / 10 * 9,
        "the broker read only {} MiB of a backlog of {} MiB from the disk: is --work-dir on a disk?",
        read_bytes >> 20,
        drained_bytes >> 20
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_that_came_from_memory_fails_the_run() {
        assert!(expect_from_disk(640 << 20, 608 << 20).is_ok());
        assert!(expect_from_disk(640 << 20, 320 << 20).is_err());
        assert!(expect_from_disk(16 << 20, 0).is_err());
    }
}

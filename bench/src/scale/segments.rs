//! One partition of many small segments, each with its index. What they cost gives the cost of a node with large ones.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::figures::{Figures, Growth, Quantity};
use super::history::{History, offset_of};
use super::trial::{Cost, Trial};
use crate::compare::Broker;

const SETTINGS: &[(&str, &str)] = &[("log.retention.check.interval.ms", "100"), ("log.initial.task.delay.ms", "0")];
/// Every batch gets a segment. The limit on size is never reached, but makes each check add up the segments.
const TOPIC_CONFIGS: &[(&str, &str)] = &[("segment.ms", "1"), ("retention.bytes", "1000000000000000")];
const ROLLS: u32 = 100;
const IDLE: Duration = Duration::from_secs(2);

const DEFAULT_SEGMENT_BYTES: f64 = (1u64 << 30) as f64;
const NODE_TERABYTES: [f64; 2] = [1.0, 30.0];

pub fn run(trial: &Trial, figures: &mut Figures) -> Result<()> {
    let broker = &mut trial.start(SETTINGS)?;
    let mut history = History::create(broker, TOPIC_CONFIGS, trial.size)?;
    history.append(broker, 1)?;
    let bare = Start::measure(&history, broker)?;
    figures.cost("Write them all", Growth::Linear, history.roll(broker, trial.size - 1)?);
    let full = Start::measure(&history, broker)?;
    let count = history.indexes(broker)?.len();
    ensure!(count == trial.size as usize, "the partition has {count} segments with an index");
    figures.cost("Start after a clean stop", Growth::Linear, full.cost);
    figures.bytes("Memory after the start", Growth::Linear, full.memory_bytes);
    let idle = trial.idle_share(broker, IDLE)?;
    figures.add("Idle, with ten retention checks a second", Growth::Linear, Quantity::ShareOfCore, idle);

    let rolls = trial.repeats(ROLLS);
    let roll = Cost::median(|| history.roll(broker, rolls))?;
    figures.cost(&format!("Roll {rolls} more"), Growth::Flat, roll);
    history.measure_seeks(trial, broker, figures)?;
    let mut start = 0;
    let checkpoint = Cost::median(|| {
        start += 1;
        history.delete_before(broker, start)
    })?;
    figures.cost("A checkpoint, which lists them", Growth::Linear, checkpoint);
    figures.cost(
        "Remove half of them",
        Growth::Linear,
        history.delete_before(broker, offset_of(trial.size.div_ceil(2)))?,
    );
    calculate(&bare, &full, trial.size, figures);
    Ok(())
}

struct Start {
    cost: Cost,
    memory_bytes: u64,
}

impl Start {
    fn measure(history: &History, broker: &mut Broker) -> Result<Self> {
        Ok(Self { cost: Cost::median(|| history.restart(broker))?, memory_bytes: broker.memory_bytes()? })
    }
}

/// Draws the line through a start with one segment and a start with `segments`.
fn calculate(bare: &Start, full: &Start, segments: u32, figures: &mut Figures) {
    let each_time = full.cost.time.saturating_sub(bare.cost.time) / segments;
    let each_bytes = full.memory_bytes.saturating_sub(bare.memory_bytes) / u64::from(segments);
    figures.time("Start, for each segment", Growth::Flat, each_time);
    figures.bytes("Memory, for each segment", Growth::Flat, each_bytes);
    for terabytes in NODE_TERABYTES {
        let count = (terabytes * 1e12 / DEFAULT_SEGMENT_BYTES).ceil() as u32;
        let name = |what| format!("Calculated: {what} with {terabytes} TB in segments of 1 GiB");
        figures.time(&name("start"), Growth::Flat, bare.cost.time + each_time * count);
        figures.bytes(&name("memory"), Growth::Flat, bare.memory_bytes + each_bytes * u64::from(count));
    }
}

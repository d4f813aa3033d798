//! A topic of many closed segments with old timestamps, for retention or compaction to work on.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bytes::Bytes;

use super::segments::{self, Segment};
use super::wire::{Wire, epoch_ms};
use crate::compare::broker::{Broker, settle};
use crate::compare::wait::{PATIENCE, wait_until};

pub const TOPIC: &str = "old";
pub const VALUE_BYTES: usize = 256;
const PARTITIONS: u32 = 2;
const SEGMENTS: u64 = 16;
const RECORDS_PER_BATCH: u64 = 1_000;
/// Each run of this many records draws from half as many keys of its own. So about 43% of every segment survives
/// compaction, and every batch has to be written anew.
const RECORDS_PER_KEY_RANGE: u64 = 10_000;
/// Any age would do that is well within the default retention.
const AGE: Duration = Duration::from_secs(3_600);

pub struct OldTopic {
    pub bootstrap: String,
    pub closed: Vec<Segment>,
    oldest: SystemTime,
    spread: Duration,
}

impl OldTopic {
    /// The records' timestamps rise evenly over `spread`. All of it is on the disk afterwards.
    pub fn fill(broker: &Broker, bytes: u64, spread: Duration) -> Result<Self> {
        broker.create_topic(TOPIC, PARTITIONS, &[("segment.bytes", &(bytes / SEGMENTS).to_string())])?;
        let (mut wire, oldest) = (Wire::connect(broker.bootstrap())?, SystemTime::now() - AGE - spread);
        let batches = bytes / (u64::from(PARTITIONS) * RECORDS_PER_BATCH * VALUE_BYTES as u64);
        let mut random = fastrand::Rng::with_seed(0);
        for index in 0..batches {
            let batch = batch(index, oldest + spread.mul_f64(index as f64 / batches as f64), &mut random);
            wire.produce(TOPIC, std::iter::repeat_n(batch, PARTITIONS as usize))?;
        }
        settle(&broker.data_dir())?;
        let closed = segments::closed(&broker.data_dir(), TOPIC, PARTITIONS)?;
        Ok(Self { bootstrap: broker.bootstrap().to_owned(), closed, oldest, spread })
    }

    /// Sets a topic config to the age that the oldest record will have at `time`.
    pub fn set_age_limit(&self, key: &str, time: SystemTime) -> Result<()> {
        let age_ms = epoch_ms(time) - epoch_ms(self.oldest);
        Wire::connect(&self.bootstrap)?.set_topic_config(TOPIC, key, &age_ms.to_string())
    }

    /// Waits until `work` is done with every closed segment. Fails if much of that came before this call.
    pub fn watch(&self, work: &str, is_done: impl Fn(&Segment) -> bool) -> Result<()> {
        let (early, all) = (self.closed.iter().filter(|segment| is_done(segment)).count(), self.closed.len());
        ensure!(early <= all / 4, "{work} was done with {early} of {all} segments before the measured window opened");
        wait_until(&format!("{work} to be done with {all} segments"), PATIENCE + self.spread, || {
            Ok(self.closed.iter().all(&is_done))
        })
    }
}

fn batch(index: u64, time: SystemTime, random: &mut fastrand::Rng) -> Bytes {
    let (mut builder, mut value, timestamp) = (BatchBuilder::new(Compression::None), [0; VALUE_BYTES], epoch_ms(time));
    random.fill(&mut value);
    let range = index * RECORDS_PER_BATCH / RECORDS_PER_KEY_RANGE;
    for _ in 0..RECORDS_PER_BATCH {
        let key = range * RECORDS_PER_KEY_RANGE + random.u64(..RECORDS_PER_KEY_RANGE / 2);
        builder.push(timestamp, Some(&key.to_be_bytes()), Some(&value), &[]);
    }
    builder.finish()
}

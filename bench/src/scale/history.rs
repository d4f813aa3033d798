//! One partition of like batches with rising timestamps, so that every answer about it can be checked.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use bobbin_protocol::batch::{BatchBuilder, BatchHeader, Compression};
use bytes::Bytes;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::statvfs::statvfs;
use nix::unistd::syncfs;

use super::calls;
use super::figures::{Figures, Growth};
use super::trial::{Cost, Trial, median};
use crate::admin::{Node, Topic};
use crate::compare::{Broker, PATIENCE, wait_until};

pub const BATCHES_PER_MIB: u32 = 16;
const RECORDS_PER_BATCH: i64 = 64;
/// With its record's other fields, 1 KiB.
const VALUE_BYTES: usize = 1015;
/// Over the least `segment.ms`, so that a topic can roll with every batch.
const STEP_MS: i64 = 2;
/// Well within the default retention.
const AGE: Duration = Duration::from_secs(24 * 3600);
const IN_FLIGHT: u32 = 64;
const COLD_SEEKS: u32 = 7;
const WARM_SEEKS: u32 = 500;
/// For the journal, and for whoever else uses the disk.
const SPARE_BYTES: u64 = 2 << 30;
/// What ListOffsets takes in place of a time.
const LATEST: i64 = -1;
const MAX_TIMESTAMP: i64 = -3;

/// Finds the batch with this number.
type Seek = fn(&History, &mut Node, u32) -> Result<()>;

pub struct History {
    topic: Topic,
    batch: Bytes,
    first_timestamp: i64,
    batches: u32,
}

impl History {
    /// Fails if the disk has no room for `planned` batches.
    pub fn create(broker: &Broker, configs: &[(&str, &str)], planned: u32) -> Result<Self> {
        let (mut builder, mut value) = (BatchBuilder::new(Compression::None), [0; VALUE_BYTES]);
        fastrand::fill(&mut value);
        (0..RECORDS_PER_BATCH).for_each(|_| _ = builder.push(0, None, Some(&value), &[]));
        let (batch, disk) = (builder.finish(), statvfs(&broker.data_dir())?);
        let needed_mib = (u64::from(planned) * batch.len() as u64 + SPARE_BYTES) >> 20;
        let free_mib = (disk.blocks_available() * disk.fragment_size()) >> 20;
        ensure!(needed_mib <= free_mib, "this takes {needed_mib} MiB, and the disk has {free_mib}; lower --size");
        let first_timestamp = (SystemTime::now() - AGE).duration_since(UNIX_EPOCH)?.as_millis() as i64;
        Ok(Self { topic: calls::create_topic(broker, "history", 1, configs)?, batch, first_timestamp, batches: 0 })
    }

    pub fn append(&mut self, broker: &mut Broker, batches: u32) -> Result<Cost> {
        let (mut node, first) = (calls::connect(broker)?, self.batches);
        self.batches += batches;
        Cost::of(broker, |_| {
            for number in first..self.batches + IN_FLIGHT {
                if number < self.batches {
                    calls::send_produce(&mut node, &self.topic, self.batch(number)?)?;
                }
                if let Some(answered) = number.checked_sub(IN_FLIGHT).filter(|&answered| answered >= first) {
                    expect("an append", calls::produced(&mut node)?, offset_of(answered))?;
                }
            }
            Ok(())
        })
    }

    /// Appends to a topic that rolls with every batch. Acknowledgements do not wait for the segments' files; this does.
    pub fn roll(&mut self, broker: &mut Broker, batches: u32) -> Result<Cost> {
        Cost::of(broker, |broker| {
            self.append(broker, batches)?;
            let last = self.folder(broker).join(format!("{:020}.log", offset_of(self.batches - 1)));
            wait_until("the last segment to be written", PATIENCE, || Ok(last.exists()))
        })
    }

    /// Starts a broker that is not running. The cost is that until it serves the partition, with every batch.
    pub fn start(&self, broker: &mut Broker) -> Result<Cost> {
        Cost::of(broker, |broker| {
            broker.start()?;
            let (mut node, mut end) = (calls::connect(broker)?, None);
            wait_until("the partition to be served", PATIENCE, || {
                end = calls::list_offset(&mut node, &self.topic, LATEST).ok();
                Ok(end.is_some())
            })?;
            expect("the end", end.unwrap_or(-1), offset_of(self.batches))
        })
    }

    pub fn restart(&self, broker: &mut Broker) -> Result<Cost> {
        broker.stop()?;
        self.start(broker)
    }

    /// Seeks random places by offset and by time, cold and warm, and then the largest timestamp.
    pub fn measure_seeks(&self, trial: &Trial, broker: &mut Broker, figures: &mut Figures) -> Result<()> {
        let (cold_count, count) = (trial.repeats(COLD_SEEKS), trial.repeats(WARM_SEEKS));
        for (by, seek) in [("offset", Self::seek_offset as Seek), ("time", Self::seek_time)] {
            figures.cost(&format!("A cold seek by {by}"), Growth::Flat, self.cold_seek(broker, seek, cold_count)?);
            let mut node = calls::connect(broker)?;
            let mut seek_all = |_: &mut Broker| {
                let mut random = fastrand::Rng::with_seed(0);
                (0..count).try_for_each(|_| seek(self, &mut node, random.u32(..self.batches)))
            };
            seek_all(broker)?;
            figures.cost(&format!("{count} warm seeks by {by}"), Growth::Flat, Cost::median_of(broker, seek_all)?);
        }
        let (mut node, last) = (calls::connect(broker)?, offset_of(self.batches - 1));
        let mut seek = || expect("the latest record", calls::list_offset(&mut node, &self.topic, MAX_TIMESTAMP)?, last);
        let cost = Cost::median_of(broker, |_| (0..count).try_for_each(|_| seek()))?;
        figures.cost(&format!("{count} seeks of the largest timestamp"), Growth::Flat, cost);
        Ok(())
    }

    /// Moves the log's start to `offset`, which takes a checkpoint.
    pub fn delete_before(&self, broker: &mut Broker, offset: i64) -> Result<Cost> {
        let mut node = calls::connect(broker)?;
        Cost::of(broker, |_| calls::delete_records(&mut node, &self.topic, offset))
    }

    /// The paths of the partition's indexes.
    pub fn indexes(&self, broker: &Broker) -> Result<Vec<PathBuf>> {
        let entries = fs::read_dir(self.folder(broker))?;
        let paths = entries.flatten().map(|entry| entry.path());
        Ok(paths.filter(|path| path.extension().is_some_and(|extension| extension == "seek")).collect())
    }

    fn folder(&self, broker: &Broker) -> PathBuf {
        broker.data_dir().join(format!("{}-0", self.topic.name))
    }

    fn evict_indexes(&self, broker: &Broker) -> Result<()> {
        // Only pages that are on the disk can leave the page cache.
        syncfs(File::open(broker.data_dir())?)?;
        let evict = |path| Ok(posix_fadvise(File::open(path)?, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?);
        self.indexes(broker)?.into_iter().try_for_each(evict)
    }

    /// The median of `count`. Each has a restart of its own, or the smaller log would be warm after fewer of them.
    fn cold_seek(&self, broker: &mut Broker, seek: Seek, count: u32) -> Result<Cost> {
        let mut costs = Vec::new();
        for _ in 0..count {
            self.restart(broker)?;
            self.evict_indexes(broker)?;
            let mut node = calls::connect(broker)?;
            costs.push(Cost::of(broker, |_| seek(self, &mut node, fastrand::u32(..self.batches)))?);
        }
        Ok(Cost { time: median(costs.iter().map(|cost| cost.time)), cpu: median(costs.iter().map(|cost| cost.cpu)) })
    }

    fn seek_offset(&self, node: &mut Node, number: u32) -> Result<()> {
        let offset = offset_of(number) + RECORDS_PER_BATCH / 2;
        calls::send_fetch(node, &self.topic, offset)?;
        calls::fetched(node, offset)
    }

    fn seek_time(&self, node: &mut Node, number: u32) -> Result<()> {
        expect("a seek by time", calls::list_offset(node, &self.topic, self.timestamp_of(number))?, offset_of(number))
    }

    fn timestamp_of(&self, number: u32) -> i64 {
        self.first_timestamp + i64::from(number) * STEP_MS
    }

    fn batch(&self, number: u32) -> Result<Bytes> {
        let (mut header, mut batch) = (BatchHeader::parse(&self.batch)?, self.batch.to_vec());
        (header.base_timestamp, header.max_timestamp) = (self.timestamp_of(number), self.timestamp_of(number));
        header.seal(&mut batch);
        Ok(batch.into())
    }
}

/// Where a batch begins.
pub fn offset_of(number: u32) -> i64 {
    i64::from(number) * RECORDS_PER_BATCH
}

fn expect(what: &str, found: i64, due: i64) -> Result<()> {
    ensure!(found == due, "{what} gave offset {found}, and {due} is right");
    Ok(())
}

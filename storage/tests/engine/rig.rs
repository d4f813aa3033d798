//! A node's storage on a simulated disk, and batches whose bytes a test can predict.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::batch::{self, BatchBuilder, BatchHeader, Compression, Marker};
use bobbin_protocol::{LeaderEpoch, Offset, PartitionId, ShardId, TopicId, Uuid};
use bobbin_storage::env::{Env, Priority};
use bobbin_storage::inspect::{self, Finding, Scope};
use bobbin_storage::sim::{Process, Sim, SimDisk};
use bobbin_storage::{
    Aborted, Log, LogConfig, LogError, LogSpec, ReadRequest, Store, StoreConfig, StoreError, recover,
};
use bytes::Bytes;
use futures_util::future::try_join_all;

pub const EPOCH: LeaderEpoch = LeaderEpoch(3);

pub fn for_seeds(default_count: u64, test: impl Fn(u64)) {
    struct Blame(u64);
    impl Drop for Blame {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed with BOBBIN_SEED={}", self.0);
            }
        }
    }
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let seeds = number("BOBBIN_SEED").map_or(0..number("BOBBIN_SEEDS").unwrap_or(default_count), |seed| seed..seed + 1);
    for seed in seeds {
        let _blame = Blame(seed);
        test(seed);
    }
}

pub struct Rig {
    pub sim: Sim,
    pub disk: SimDisk,
    pub config: StoreConfig,
    pub process: Process,
}

impl Rig {
    pub fn new(seed: u64) -> Rig {
        Rig::with_dirs(seed, &["/data"])
    }

    pub fn with_dirs(seed: u64, dirs: &[&str]) -> Rig {
        let sim = Sim::new(seed);
        let disk = sim.disk();
        let process = sim.process(&disk);
        let mut config = StoreConfig::new(dirs.iter().map(PathBuf::from).collect(), ShardId::FIRST, 1);
        config.journal_bytes = 1 << 20;
        for dir in &config.dirs {
            sim.block_on(process.env().disk.create_dir(dir)).unwrap();
        }
        sim.block_on(process.env().disk.sync_dir(Path::new("/"))).unwrap();
        Rig { sim, disk, config, process }
    }

    /// Kills the last process, if it lives.
    pub fn new_process(&mut self) -> Env {
        self.process.kill();
        self.process = self.sim.process(&self.disk);
        self.process.env()
    }

    pub fn try_start(&mut self) -> Result<Store, StoreError> {
        let env = self.new_process();
        Ok(self.sim.block_on(start(env, self.config.clone(), 1))?.remove(0))
    }

    pub fn start(&mut self) -> Store {
        self.try_start().unwrap()
    }

    pub fn start_shards(&mut self, count: u16) -> Vec<Store> {
        let env = self.new_process();
        self.sim.block_on(start(env, self.config.clone(), count)).unwrap()
    }

    /// Runs `work` for so many steps, and then kills the process or cuts the power. False if it was cut short.
    pub fn crash_during(&self, steps: u64, work: impl Future<Output = ()> + 'static) -> bool {
        let has_ended = Rc::new(Cell::new(false));
        let flag = has_ended.clone();
        let task = async move {
            work.await;
            flag.set(true);
        };
        self.process.env().runtime.spawn(Priority::Foreground, Box::pin(task));
        (0..steps).take_while(|_| !has_ended.get()).for_each(|_| _ = self.sim.run_steps(1));
        if steps.is_multiple_of(3) {
            self.process.kill()
        } else {
            self.disk.power_loss()
        }
        has_ended.get()
    }

    /// What `bobbin log verify` finds once the process is dead.
    pub fn verify(&mut self) -> Vec<Finding> {
        let (env, mut findings) = (self.new_process(), Vec::new());
        let scope = Scope { dirs: self.config.dirs.clone(), logs: None };
        self.sim.block_on(inspect::verify(&env, &scope, &mut |finding| findings.push(finding))).unwrap();
        findings
    }

    pub fn open(&self, store: &Store, spec: LogSpec) -> Log {
        self.sim.block_on(store.open_log(spec)).unwrap()
    }

    /// Appends a batch and waits until it may be acknowledged. Gives it as the log stores it.
    pub fn produce(&self, store: &Store, log: &Log, batch: &[u8]) -> Vec<u8> {
        let stored = append(log, batch, EPOCH).unwrap();
        self.sim.block_on(settled(store, log)).unwrap();
        stored
    }

    pub fn read_all(&self, log: &Log) -> Result<Vec<u8>, LogError> {
        self.sim.block_on(read_all(log, 100_000))
    }

    /// Long enough for a closing write, and too short for a checkpoint.
    pub fn pause(&self) {
        self.sim.run_for(Duration::from_secs(1));
    }

    pub fn files_ending(&self, suffix: &str) -> Vec<PathBuf> {
        self.disk.files().into_iter().filter(|path| path.to_string_lossy().ends_with(suffix)).collect()
    }
}

pub async fn start(env: Env, config: StoreConfig, shard_count: u16) -> Result<Vec<Store>, StoreError> {
    let configs: Vec<_> =
        (0..shard_count).map(|n| StoreConfig { shard: ShardId(n), shard_count, ..config.clone() }).collect();
    let mut offline_dirs = try_join_all(configs.iter().map(|config| recover(&env, config))).await?.concat();
    offline_dirs.extend(config.offline_dirs);
    let open = |config| Store::open(env.clone(), StoreConfig { offline_dirs: offline_dirs.clone(), ..config });
    try_join_all(configs.into_iter().map(open)).await
}

pub fn spec(index: i32) -> LogSpec {
    let id = PartitionId { topic: TopicId(Uuid([1; 16])), index };
    LogSpec { id, incarnation: 1, topic_name: "topic".into(), config: LogConfig::default() }
}

pub fn spec_with_segments(index: i32, segment_bytes: u64) -> LogSpec {
    LogSpec { config: LogConfig { segment_bytes, ..LogConfig::default() }, ..spec(index) }
}

/// One record for each timestamp. `salt` makes the bytes differ from those of other batches.
pub fn timed_batch(salt: u64, timestamps: &[i64], value_bytes: usize) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    let value = salt.to_le_bytes().repeat(value_bytes.div_ceil(8));
    for &timestamp in timestamps {
        builder.push(timestamp, None, Some(&value), &[]);
    }
    builder.finish()
}

pub fn batch(salt: u64, value_bytes: usize) -> Bytes {
    timed_batch(salt, &[1000], value_bytes)
}

/// Two records from an idempotent producer, which take the sequences from twice `number` on.
pub fn numbered(producer_id: i64, number: i32, value_bytes: usize) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    (0..2).for_each(|key| _ = builder.push(1000, Some(&[key]), Some(&vec![number as u8; value_bytes]), &[]));
    builder.producer(producer_id, 0, 2 * number).finish()
}

/// The batch as a leader sends it.
pub fn stamped(batch: &[u8], offset: i64, epoch: i32) -> Vec<u8> {
    let mut stamped = batch.to_vec();
    batch::stamp(&mut stamped, Offset(offset), LeaderEpoch(epoch));
    stamped
}

/// Copies to `follower` what it lacks of `leader`.
pub async fn catch_up(follower: &Log, leader: &Log, max_bytes: usize) {
    while follower.end_offset() < leader.end_offset() {
        let parts = leader.read(&request(follower.end_offset(), max_bytes)).await.unwrap();
        follower.append_copy(&parts.concat()).unwrap();
    }
}

/// Leaves out the batches of no records.
pub fn with_records(bytes: &[u8]) -> Vec<u8> {
    let batches = batch::batches(bytes).map(Result::unwrap).filter(|(header, _)| header.record_count > 0);
    batches.map(|(_, batch)| batch).collect::<Vec<_>>().concat()
}

/// Gives the batch as the log stores it.
pub fn append(log: &Log, batch: &[u8], epoch: LeaderEpoch) -> Result<Vec<u8>, LogError> {
    let appended = log.append(batch, epoch)?;
    let mut stored = batch.to_vec();
    batch::stamp(&mut stored, appended.base_offset, epoch);
    Ok(stored)
}

/// Waits until all of `log` is durable.
pub async fn settled(store: &Store, log: &Log) -> Result<(), LogError> {
    while log.durable_offset() < log.end_offset() {
        log.failure().map_or(Ok(()), Err)?;
        store.progress(&mut Vec::new()).await;
    }
    Ok(())
}

pub fn request(from: Offset, max_bytes: usize) -> ReadRequest {
    ReadRequest { from, below: Offset(i64::MAX), max_bytes, at_least_one: true }
}

pub async fn read_all(log: &Log, max_bytes: usize) -> Result<Vec<u8>, LogError> {
    let (mut all, mut from) = (Vec::new(), log.start_offset());
    while from < log.end_offset() {
        let bytes = log.read(&request(from, max_bytes)).await?.concat();
        from = headers(&bytes).last().expect("at least one").last_offset() + 1;
        all.extend_from_slice(&bytes);
    }
    Ok(all)
}

/// One fetch of a `read_committed` consumer, as the broker serves it.
pub async fn fetch(log: &Log, request: ReadRequest) -> Result<(Vec<u8>, Vec<Aborted>), LogError> {
    if !log.may_have_aborted(request.from, request.below) {
        return Ok((log.read(&request).await?.concat(), Vec::new()));
    }
    let end_of = |parts: &[Bytes]| Some(headers(&parts.concat()).last()?.last_offset() + 1);
    log.read_with_aborted(&request, end_of).await.map(|(parts, aborted)| (parts.concat(), aborted))
}

/// The batches of a fetch that such a consumer hands on. Like a real one, it is not told the markers' offsets.
pub fn visible(bytes: &[u8], aborted: &[Aborted]) -> Vec<u8> {
    let (mut waiting, mut skipped, mut shown) = (aborted.to_vec(), BTreeSet::new(), Vec::new());
    for (header, batch) in batch::batches(bytes).map(Result::unwrap) {
        skipped.extend(waiting.extract_if(.., |it| it.first <= header.last_offset()).map(|it| it.producer_id));
        if Marker::parse(&header, batch).is_some_and(|marker| !marker.is_commit) {
            skipped.remove(&header.producer_id);
        }
        if !(header.is_control() || header.is_transactional() && skipped.contains(&header.producer_id)) {
            shown.extend_from_slice(batch);
        }
    }
    shown
}

pub fn headers(bytes: &[u8]) -> Vec<BatchHeader> {
    batch::batches(bytes).map(|batch| batch.expect("whole batches").0).collect()
}

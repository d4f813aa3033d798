//! One shard's storage on a simulated disk.

use std::cell::RefCell;
use std::time::Duration;

use bobbin_protocol::{PartitionId, ShardId, TopicId, Uuid};
use bobbin_storage::env::Env;
use bobbin_storage::inspect::{self, Finding, Scope};
use bobbin_storage::sim::{Process, Sim, SimDisk};
use bobbin_storage::{Log, LogConfig, LogError, LogSpec, Store, StoreConfig, StoreError, recover};

use super::reading::{self, Served};
use crate::disk::folder::Folder;

pub const ROOT: &str = "/data";
pub const LOGS: i32 = 4;

/// Between the rounds of retention and of compaction.
pub const UPKEEP_INTERVAL: Duration = Duration::from_millis(400);

pub fn spec(index: i32) -> LogSpec {
    let id = PartitionId { topic: TopicId(Uuid([1; 16])), index };
    LogSpec { id, incarnation: 1, topic_name: "topic".into(), config: LogConfig::default() }
}

pub struct Node {
    pub sim: Sim,
    pub disk: SimDisk,
    process: RefCell<Process>,
}

impl Node {
    pub fn new(seed: u64, folder: &Folder) -> Node {
        let sim = Sim::new(seed);
        let disk = folder.to_disk(&sim, ROOT);
        Node { process: sim.process(&disk).into(), sim, disk }
    }

    /// Kills the last process.
    fn new_process(&self) -> Env {
        self.process.replace(self.sim.process(&self.disk)).kill();
        self.process.borrow().env()
    }

    pub fn start(&self) -> Result<Store, StoreError> {
        let (env, mut config) = (self.new_process(), StoreConfig::new(vec![ROOT.into()], ShardId::FIRST, 1));
        // The smallest journal, of files of 64 KiB.
        (config.journal_bytes, config.memory_bytes) = (0, 16 << 20);
        (config.initial_task_delay, config.retention_check_interval) = (UPKEEP_INTERVAL, UPKEEP_INTERVAL);
        (config.cleaner.backoff, config.cleaner.map_bytes) = (UPKEEP_INTERVAL, 64 << 10);
        self.sim.block_on(async {
            recover(&env, &config).await?;
            let store = Store::open(env, config).await?;
            store.remove_strays(|_, _| true).await;
            Ok(store)
        })
    }

    pub fn open(&self, store: &Store, index: i32) -> Result<Log, LogError> {
        self.sim.block_on(store.open_log(spec(index)))
    }

    pub fn serve(&self, store: &Store, index: i32) -> Result<Served, LogError> {
        self.sim.block_on(reading::everything(&self.open(store, index)?))
    }

    /// Waits until all of `log` is durable, or it has failed.
    pub fn settle(&self, store: &Store, log: &Log) {
        while log.durable_offset() < log.end_offset() && log.failure().is_none() {
            self.sim.block_on(store.progress(&mut Vec::new()));
        }
    }

    pub fn verify(&self) -> Result<Vec<Finding>, LogError> {
        let (env, mut findings) = (self.new_process(), Vec::new());
        self.sim.block_on(inspect::verify(&env, &scope(), &mut |finding| findings.push(finding))).map(|_| findings)
    }

    pub fn repair(&self) -> Result<Vec<Finding>, LogError> {
        let (env, mut findings) = (self.new_process(), Vec::new());
        self.sim.block_on(inspect::repair(&env, &scope(), &mut |finding| findings.push(finding))).map(|_| findings)
    }
}

fn scope() -> Scope {
    Scope { dirs: vec![ROOT.into()], logs: Some((0..LOGS).map(spec).collect()) }
}

//! Compaction, against a list of every record that was written.

mod disturbed;
mod keeping;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use bobbin_protocol::batch::{self, BatchBuilder, Compression};
use bobbin_storage::{Compaction, Log, LogConfig, LogSpec, Store};
use bytes::Bytes;
use fastrand::Rng;

use crate::rig::{EPOCH, Rig, append, settled, spec};

const BACKOFF: Duration = Duration::from_millis(100);
const HOUR_MS: i64 = 3_600_000;

/// Cleans whatever can be cleaned.
const EAGER: Compaction =
    Compaction { delete_retention_ms: HOUR_MS, min_lag_ms: 0, max_lag_ms: i64::MAX, min_dirty_ratio: 0.0 };

#[derive(Clone, Debug, PartialEq, Eq)]
struct Entry {
    offset: i64,
    timestamp: i64,
    key: Vec<u8>,
    value: Option<Vec<u8>>,
}

fn entries(bytes: &[u8]) -> Vec<Entry> {
    let mut all = Vec::new();
    for (_, batch) in batch::batches(bytes).map(Result::unwrap) {
        batch::verify_crc(batch).unwrap();
        let visit = |record: batch::Record| {
            let (key, value) = (record.key.unwrap().to_vec(), record.value.map(<[u8]>::to_vec));
            all.push(Entry { offset: record.offset.0, timestamp: record.timestamp, key, value });
            ControlFlow::Continue(())
        };
        batch::for_each_record(batch, usize::MAX, visit).unwrap();
    }
    all
}

fn latest(entries: &[Entry]) -> Vec<Entry> {
    let by_key: BTreeMap<_, _> = entries.iter().map(|entry| (&entry.key, entry)).collect();
    let mut kept: Vec<_> = by_key.into_values().cloned().collect();
    kept.sort_by_key(|entry| entry.offset);
    kept
}

fn values(entries: &[Entry]) -> Vec<Entry> {
    latest(entries).into_iter().filter(|entry| entry.value.is_some()).collect()
}

/// A log, and every record that was ever acknowledged in it.
struct Case {
    rig: Rig,
    store: Store,
    log: Log,
    config: LogConfig,
    written: Vec<Entry>,
    rng: Rng,
}

impl Case {
    /// The log is not compacted until [`Case::compact`].
    fn new(seed: u64, segment_bytes: u64) -> Case {
        let mut rig = Rig::with_dirs(seed, &["/data", "/other"]);
        rig.config.cleaner.backoff = BACKOFF;
        let (store, config) = (rig.start(), LogConfig { segment_bytes, ..LogConfig::default() });
        let log = rig.open(&store, LogSpec { config, ..spec(0) });
        Case { rig, store, log, config, written: Vec::new(), rng: Rng::with_seed(seed) }
    }

    fn compact(&mut self, rules: Compaction) {
        self.config.compaction = Some(rules);
        self.log.set_config(self.config);
    }

    fn limit_map(&mut self, map_bytes: usize) {
        self.rig.config.cleaner.map_bytes = map_bytes;
        self.store.reconfigure(&self.rig.config);
    }

    fn restart(&mut self) {
        self.store = self.rig.start();
        self.rig.sim.block_on(self.store.remove_strays(|_, _| true));
        self.log = self.rig.open(&self.store, LogSpec { config: self.config, ..spec(0) });
    }

    fn now_ms(&self) -> i64 {
        self.rig.process.env().runtime.wall_clock_ms()
    }

    fn produce(&mut self, batch: &[u8]) {
        self.written.extend(entries(&self.rig.produce(&self.store, &self.log, batch)));
    }

    fn put(&mut self, records: &[(&str, Option<&str>)]) {
        let mut builder = BatchBuilder::new(Compression::None);
        for (key, value) in records {
            builder.push(self.now_ms(), Some(key.as_bytes()), value.map(str::as_bytes), &[]);
        }
        self.produce(&builder.finish());
    }

    fn random_batch(&mut self, key_count: u32, value_bytes: usize) -> Bytes {
        // Setting up the other codecs is slow without optimisation.
        let codec = if self.rng.u8(..8) == 0 { Compression::Snappy } else { Compression::None };
        let mut builder = BatchBuilder::new(codec);
        for _ in 0..self.rng.usize(1..6) {
            let (key, value) = (self.rng.u32(..key_count).to_le_bytes(), vec![self.rng.u8(..); value_bytes]);
            let timestamp = self.now_ms() - self.rng.i64(0..1000);
            builder.push(timestamp, Some(&key), Some(&value[..]).filter(|_| self.rng.u8(..6) > 0), &[]);
        }
        builder.finish()
    }

    fn fill(&mut self, batch_count: usize, key_count: u32, value_bytes: usize) {
        for _ in 0..batch_count {
            let batch = self.random_batch(key_count, value_bytes);
            self.written.extend(entries(&append(&self.log, &batch, EPOCH).unwrap()));
        }
        self.rig.sim.block_on(settled(&self.store, &self.log)).unwrap();
    }

    /// Has the cleaner close the active segment, and waits until it has nothing left to do.
    fn clean_all(&mut self) {
        self.compact(Compaction { max_lag_ms: 1, ..self.config.compaction.unwrap_or(EAGER) });
        self.rig.sim.run_for(Duration::from_secs(20));
    }

    fn stored(&self) -> Vec<Entry> {
        entries(&self.rig.read_all(&self.log).unwrap())
    }

    fn offsets(&self) -> Vec<i64> {
        self.stored().iter().map(|entry| entry.offset).collect()
    }

    /// What holds at any moment.
    fn check(&self) {
        let stored = self.stored();
        assert!(stored.is_sorted_by(|a, b| a.offset < b.offset));
        assert!(stored.iter().all(|entry| self.written[entry.offset as usize] == *entry));
        assert_eq!(values(&stored), values(&self.written));
    }

    fn check_files(&self) {
        assert_eq!(self.rig.files_ending(".cleaned"), Vec::<PathBuf>::new());
        let on_disk: Vec<_> = self.rig.files_ending(".log").iter().map(|path| self.rig.disk.contents(path)).collect();
        let lengths: Vec<_> = self.rig.files_ending(".log").into_iter().zip(on_disk.iter().map(Vec::len)).collect();
        assert!(on_disk.concat() == self.rig.read_all(&self.log).unwrap(), "more than the log is in {lengths:?}");
    }
}

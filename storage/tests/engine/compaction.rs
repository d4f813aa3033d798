//! Compaction: what it keeps, when it runs, and what it survives.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{self, BatchBuilder, Compression, HEADER_BYTES};
use bobbin_storage::sim::Operation;
use bobbin_storage::{Compaction, Log, LogConfig, LogError, LogSpec, Retention, Store};
use bytes::Bytes;
use fastrand::Rng;

use crate::rig::{EPOCH, Rig, append, for_seeds, headers, request, settled, spec};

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

    fn step_until(&self, is_reached: impl Fn(&Case) -> bool) {
        let deadline = self.rig.sim.now() + Duration::from_secs(60);
        while !is_reached(self) {
            assert!(self.rig.sim.run_steps(1) && self.rig.sim.now() < deadline);
        }
    }
}

#[test]
fn the_latest_record_of_each_key_stays_and_small_segments_merge() {
    for_seeds(3, |seed| {
        let mut case = Case::new(seed, 8192);
        case.fill(300, 20, 50);
        case.clean_all();
        assert_eq!(case.stored(), latest(&case.written));
        assert!(case.rig.files_ending(".log").len() <= 3);
        assert_eq!(case.log.start_offset(), Offset(0));
        case.check_files();

        case.restart();
        case.rig.pause();
        assert_eq!((case.stored(), case.store.stats().compactions), (latest(&case.written), 0));
    });
}

#[test]
fn a_thinned_batch_keeps_its_identity_codec_and_headers() {
    for codec in Compression::ALL {
        let mut case = Case::new(1, 1 << 20);
        let mut builder = BatchBuilder::new(codec);
        builder.producer(7, 2, 40);
        for (timestamp, key) in [(900, "a"), (500, "b"), (600, "c"), (990, "a")] {
            builder.push(timestamp, Some(key.as_bytes()), Some(b"value"), &[("name", Some(b"text"))]);
        }
        case.produce(&builder.finish());
        case.put(&[("a", Some("later"))]);
        case.clean_all();
        assert_eq!(case.stored(), latest(&case.written));
        let bytes = case.rig.read_all(&case.log).unwrap();
        let it = headers(&bytes)[0];
        assert_eq!((it.base_offset, it.last_offset(), it.leader_epoch), (Offset(0), Offset(3), EPOCH));
        assert_eq!((it.producer_id, it.producer_epoch, it.base_sequence), (7, 2, 40));
        assert_eq!((it.compression(), it.record_count, it.max_timestamp), (codec, 2, 600));
        let has_header = |record: batch::Record| {
            assert!(record.headers.eq([(&b"name"[..], Some(&b"text"[..]))]));
            ControlFlow::Continue(())
        };
        batch::for_each_record(&bytes, usize::MAX, has_header).unwrap();
    }
}

#[test]
fn a_live_producers_last_batch_stays_as_a_bare_header() {
    let mut case = Case::new(1, 1 << 20);
    let now_ms = case.now_ms();
    for sequence in 0..2 {
        let mut builder = BatchBuilder::new(Compression::Lz4);
        case.produce(&builder.producer(7, 0, sequence).push(now_ms + 5, Some(b"a"), Some(b"old"), &[]).finish());
    }
    case.put(&[("a", Some("new"))]);
    case.rig.pause();
    case.clean_all();
    let left = headers(&case.rig.read_all(&case.log).unwrap());
    assert_eq!(left.iter().map(|it| (it.base_offset.0, it.record_count)).collect::<Vec<_>>(), [(1, 0), (2, 1)]);
    assert_eq!(
        (left[0].size_bytes, left[0].compression(), left[0].base_sequence),
        (HEADER_BYTES, Compression::None, 1)
    );
    let newest = case.rig.sim.block_on(case.log.max_timestamp(Offset(3))).unwrap();
    assert_eq!(newest.map(|found| found.offset), Some(Offset(2)));
}

#[test]
fn a_tombstone_stays_until_its_horizon_even_across_a_restart() {
    let mut case = Case::new(1, 1 << 20);
    case.put(&[("a", Some("1")), ("b", Some("2"))]);
    case.put(&[("a", None)]);
    let before_ms = case.now_ms();
    case.clean_all();
    assert_eq!(case.stored(), case.written[1..]);
    let horizon = headers(&case.rig.read_all(&case.log).unwrap())[1].delete_horizon().unwrap();
    assert!((before_ms..case.now_ms()).contains(&(horizon - HOUR_MS)));

    case.restart();
    case.rig.sim.shift_wall_clock(horizon - case.now_ms() - 1500);
    case.rig.pause();
    assert_eq!(case.offsets(), [1, 2]);
    case.rig.pause();
    case.rig.pause();
    assert_eq!((case.offsets(), case.store.stats().compactions), (vec![1], 1));
    let last = headers(&case.rig.sim.block_on(case.log.read(&request(Offset(2), 1000))).unwrap().concat());
    assert_eq!((last[0].record_count, last[0].last_offset()), (0, Offset(2)), "a reader reaches the end");
}

#[test]
fn the_dirty_ratio_and_the_minimum_lag_hold_a_pass_back() {
    let mut case = Case::new(1, 100);
    ["a", "b", "c", "d", "a"].iter().for_each(|key| case.put(&[(key, Some("1"))]));
    case.compact(Compaction { min_lag_ms: HOUR_MS, min_dirty_ratio: 0.4, ..EAGER });
    case.rig.pause();
    assert_eq!(case.store.stats().compactions, 0);
    case.rig.sim.shift_wall_clock(HOUR_MS);
    case.rig.pause();
    assert_eq!((case.store.stats().compactions, case.offsets()), (1, vec![0, 1, 2, 3, 4]), "4 is still active");

    case.compact(Compaction { min_dirty_ratio: 0.4, ..EAGER });
    ["e", "f"].iter().for_each(|key| case.put(&[(key, Some("1"))]));
    case.rig.pause();
    assert_eq!(case.offsets()[0], 0, "two segments of six are dirty");
    case.put(&[("g", Some("1"))]);
    case.rig.pause();
    assert_eq!(case.offsets()[0], 1);
}

#[test]
fn the_maximum_lag_overrides_the_ratio_and_rolls_a_quiet_log() {
    let mut case = Case::new(1, 1 << 20);
    case.compact(Compaction { max_lag_ms: HOUR_MS, min_dirty_ratio: 1.0, ..EAGER });
    case.put(&[("a", Some("1")), ("a", Some("2"))]);
    case.rig.pause();
    assert_eq!(case.offsets(), [0, 1]);
    case.rig.sim.shift_wall_clock(HOUR_MS);
    case.rig.pause();
    assert_eq!(case.offsets(), [1]);
    case.put(&[("b", Some("3"))]);
    case.rig.disk.power_loss();
    case.restart();
    assert_eq!(case.offsets(), [1, 2]);
}

#[test]
fn a_map_that_fills_within_a_batch_still_gets_through() {
    for_seeds(4, |seed| {
        let mut case = Case::new(seed, 2048);
        case.limit_map([0, 100][seed as usize % 2]);
        case.fill(25, 12, 20);
        case.clean_all();
        assert_eq!(case.stored(), latest(&case.written));
        assert!(case.store.stats().compactions > 10);
    });
}

#[test]
fn reads_and_time_lookups_cross_gaps_with_or_without_the_index() {
    let mut case = Case::new(1, 200_000);
    case.fill(300, 400, 600);
    case.clean_all();
    let kept = latest(&case.written);
    for _ in 0..2 {
        for from in (0..case.written.len() as i64).step_by(13) {
            let bytes = case.rig.sim.block_on(case.log.read(&request(Offset(from), 1))).unwrap().concat();
            let skipped = kept.iter().any(|it| (from..headers(&bytes)[0].base_offset.0).contains(&it.offset));
            assert!(headers(&bytes)[0].last_offset() >= Offset(from) && !skipped);
        }
        for timestamp in kept.iter().step_by(40).map(|entry| entry.timestamp) {
            let found = case.rig.sim.block_on(case.log.offset_for_time(timestamp, case.log.end_offset())).unwrap();
            let due = kept.iter().find(|entry| entry.timestamp >= timestamp);
            assert_eq!(found.map(|it| it.offset.0), due.map(|it| it.offset));
        }
        let indexes = case.rig.files_ending(".seek");
        assert!(!indexes.is_empty());
        indexes.iter().for_each(|path| case.rig.disk.flip_bit(path, 100));
        case.restart();
    }
}

#[test]
fn a_wrong_base_offset_is_caught_even_where_it_falls_into_a_gap() {
    for has_index in [true, false] {
        let mut case = Case::new(1, 1 << 20);
        let value = "v".repeat(10_000);
        for number in 0..12 {
            case.put(&[(&number.to_string(), Some(&value))]);
            case.put(&[("again", Some("1"))]);
        }
        case.clean_all();
        let path = case.rig.files_ending(".log").remove(0);
        let second_at = headers(&case.rig.disk.contents(&path))[0].size_bytes as u64;
        // Offset 2 becomes 3, which is as free as 1.
        case.rig.disk.flip_bit(&path, (second_at + 7) * 8);
        if !has_index {
            case.rig.disk.flip_bit(case.rig.files_ending(".seek").remove(0), 100);
        }
        case.restart();
        assert_eq!(headers(&case.rig.disk.contents(&path))[1].base_offset, Offset(3));
        let read = case.rig.sim.block_on(case.log.read(&request(Offset(1), 1)));
        assert!(matches!(read, Err(LogError::Damaged { .. })), "{read:?}");
    }
}

#[test]
fn a_crash_at_any_step_of_a_pass_loses_nothing() {
    for steps in 0.. {
        let mut case = Case::new(steps % 3, 600);
        case.fill(10, 8, 20);
        case.compact(Compaction { delete_retention_ms: 0, ..EAGER });
        case.step_until(|case| case.store.stats().compaction_read_bytes > 0);
        case.rig.sim.run_steps(steps as usize);
        let was_over = case.store.stats().compactions > 0;
        if steps % 4 > 0 {
            case.rig.disk.power_loss();
        }
        case.restart();
        case.check();
        case.clean_all();
        assert_eq!(case.stored(), values(&case.written), "after {steps} steps");
        case.check_files();
        if was_over {
            break;
        }
    }
}

#[test]
fn appends_reads_truncations_and_crashes_may_come_during_passes() {
    for_seeds(12, |seed| {
        let mut case = Case::new(seed, 1500);
        case.limit_map([200, 1 << 20][seed as usize % 2]);
        case.compact(Compaction { delete_retention_ms: 150, ..EAGER });
        for _ in 0..40 {
            case.fill(4, 15, 30);
            case.rig.sim.run_steps(case.rng.usize(..200));
            match case.rng.u8(..10) {
                0 => {
                    case.rig.disk.power_loss();
                    case.restart();
                }
                1 => truncate_somewhere(&mut case),
                _ => {}
            }
            // A slow reader may rightly miss a tombstone, so this one is given only the order to check.
            let stored = case.stored();
            assert!(stored.is_sorted_by(|a, b| a.offset < b.offset));
            assert!(values(&case.written).iter().all(|entry| stored.contains(entry)));
        }
        case.clean_all();
        assert_eq!(case.stored(), values(&case.written));
        case.check_files();
    });
}

/// What the lost records had replaced may be gone too, so the model starts again from the log.
fn truncate_somewhere(case: &mut Case) {
    let to = Offset(case.rng.i64(0..case.log.end_offset().0));
    case.rig.sim.block_on(case.log.truncate(to)).unwrap();
    let stored = case.stored();
    assert!(case.log.end_offset() <= to && stored.iter().all(|entry| case.written.contains(entry)));
    case.written = stored;
}

#[test]
fn moving_the_start_or_deleting_the_log_may_come_at_any_step() {
    for steps in (0..240).step_by(3) {
        let mut case = Case::new(steps, 600);
        case.fill(10, 8, 20);
        case.compact(EAGER);
        case.step_until(|case| case.store.stats().compaction_read_bytes > 0);
        case.rig.sim.run_steps(steps as usize);
        if steps % 2 == 0 {
            case.rig.sim.block_on(case.log.delete()).unwrap();
            case.rig.pause();
            assert!(case.rig.files_ending(".cleaned").is_empty());
            assert!(!case.rig.disk.files().iter().any(|path| path.to_string_lossy().contains("topic-0")));
        } else {
            let start = case.written.len() as i64 / 2;
            case.rig.sim.block_on(case.log.advance_start(Offset(start))).unwrap();
            case.clean_all();
            let visible = |all: Vec<Entry>| all.into_iter().filter(|it| it.offset >= start).collect::<Vec<_>>();
            assert_eq!(visible(case.stored()), visible(latest(&case.written)));
        }
        let stats = case.store.stats();
        assert_eq!((stats.failed_compactions, case.store.offline_logs(), stats.offline_dirs), (0, 0, 0));
    }
}

#[test]
fn a_log_may_move_to_another_data_folder_at_any_step() {
    for steps in (0..200).step_by(2) {
        let mut case = Case::new(steps, 600);
        case.fill(10, 8, 20);
        case.compact(EAGER);
        case.step_until(|case| case.store.stats().compaction_read_bytes > 0);
        case.rig.sim.run_steps(steps as usize);
        case.rig.sim.block_on(case.store.move_log(&case.log, "/other".into())).unwrap();
        case.clean_all();
        assert_eq!(case.store.stats().failed_compactions, 0);
        assert!(case.rig.files_ending(".log").iter().all(|path| path.starts_with("/other")));
        case.rig.disk.power_loss();
        case.restart();
        assert_eq!(case.stored(), latest(&case.written));
        case.check_files();
    }
}

#[test]
fn the_disk_may_fill_at_any_step() {
    for steps in (0..200).step_by(3) {
        let mut case = Case::new(steps, 600);
        case.fill(10, 8, 20);
        case.compact(EAGER);
        case.step_until(|case| case.store.stats().compaction_read_bytes > 0);
        case.rig.sim.run_steps(steps as usize);
        case.rig.disk.set_capacity(0);
        case.rig.pause();
        case.check();
        case.rig.disk.set_capacity(1 << 40);
        case.clean_all();
        assert_eq!((case.stored(), case.store.offline_logs()), (latest(&case.written), 0));
    }
}

#[test]
fn merging_does_not_keep_old_records_from_retention() {
    let mut case = Case::new(1, 1 << 20);
    case.config.retention = Some(Retention { ms: 3 * HOUR_MS, bytes: -1 });
    for hour in 0..10 {
        case.put(&[(&hour.to_string(), Some("1"))]);
        case.clean_all();
        case.rig.sim.shift_wall_clock(HOUR_MS);
        case.rig.sim.run_for(case.rig.config.retention_check_interval);
    }
    assert_eq!(case.offsets(), [6, 7, 8, 9]);
}

#[test]
fn a_pass_changes_nothing_once_the_policy_is_taken_away() {
    let mut case = Case::new(1, 600);
    case.fill(10, 8, 20);
    case.compact(EAGER);
    case.step_until(|case| case.store.stats().compaction_read_bytes > 0);
    case.log.set_config(LogConfig { compaction: None, ..case.config });
    case.rig.pause();
    assert_eq!((case.stored(), case.rig.files_ending(".cleaned")), (case.written.clone(), Vec::new()));
}

#[test]
fn a_full_disk_or_a_failed_write_abandons_the_pass_and_nothing_else() {
    for is_full in [true, false] {
        let mut case = Case::new(1, 4096);
        case.fill(100, 1000, 50);
        case.rig.sim.run_for(Duration::from_secs(40));
        if is_full {
            let space = case.rig.sim.block_on(case.rig.process.env().disk.space(Path::new("/data"))).unwrap();
            case.rig.disk.set_capacity(space.total_bytes - space.free_bytes + 1000);
        } else {
            case.rig
                .disk
                .fail(|operation, path| operation == Operation::Write && path.extension() == Some("cleaned".as_ref()));
        }
        case.compact(EAGER);
        case.rig.pause();
        let stats = case.store.stats();
        assert_eq!((stats.compactions, stats.failed_compactions, case.store.offline_logs()), (0, 1, 0));
        assert_eq!((case.stored(), case.rig.files_ending(".cleaned")), (case.written.clone(), Vec::new()));

        case.rig.disk.heal();
        case.rig.disk.set_capacity(1 << 40);
        case.clean_all();
        assert_eq!(case.stored(), latest(&case.written));
    }
}

#[test]
fn the_cleaner_keeps_to_its_rate_and_does_not_hold_up_a_stop() {
    let mut case = Case::new(1, 8192);
    case.rig.config.cleaner.max_bytes_per_second = 10_000.0;
    case.store.reconfigure(&case.rig.config);
    case.fill(300, 1000, 100);
    case.compact(EAGER);
    case.rig.sim.run_for(Duration::from_secs(15));
    let stats = case.store.stats();
    assert!((130_000..160_000).contains(&(stats.compaction_read_bytes + stats.compaction_written_bytes)), "{stats:?}");

    let before = case.rig.sim.now();
    case.rig.sim.block_on(case.store.close());
    assert!(case.rig.sim.now() - before < Duration::from_secs(1));
    assert!(case.rig.files_ending(".cleaned").is_empty());
    case.restart();
    case.check();
}

#[test]
fn on_a_full_disk_the_pass_reaches_garbage_behind_a_clean_segment_too_large_to_copy() {
    const SEGMENT_BYTES: u64 = 1 << 20;
    let mut case = Case::new(1, SEGMENT_BYTES);
    let value = "v".repeat(100_000);
    (0..10).for_each(|number| case.put(&[(&format!("live-{number}"), Some(&value))]));
    (0..21).for_each(|_| case.put(&[("overwritten", Some(&value))]));
    case.rig.sim.run_for(Duration::from_secs(40));
    let space = case.rig.sim.block_on(case.rig.process.env().disk.space(Path::new("/data"))).unwrap();
    // Compaction leaves the last MiB alone, so it has half a segment.
    case.rig.disk.set_capacity(space.total_bytes - space.free_bytes + (1 << 20) + SEGMENT_BYTES / 2);
    case.clean_all();
    assert_eq!(case.store.stats().failed_compactions, 0);
    assert!(case.stored() == latest(&case.written));
}

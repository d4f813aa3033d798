//! Retention: which segments go, and what becomes of their files.

use std::time::Duration;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_storage::{Log, LogConfig, LogSpec, Retention, Store, StoreConfig};

use crate::rig::{self, EPOCH, Rig, spec, timed_batch};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const DELAY: Duration = Duration::from_secs(60);
/// Each batch of [`fill`] gets a segment of its own.
const SEGMENT_BYTES: u64 = 8000;

fn new_rig(seed: u64) -> Rig {
    let mut rig = Rig::new(seed);
    (rig.config.initial_task_delay, rig.config.retention_check_interval) = (CHECK_INTERVAL, CHECK_INTERVAL);
    rig
}

fn spec_with(retention: Option<Retention>) -> LogSpec {
    let file_delete_delay_ms = DELAY.as_millis() as i64;
    LogSpec {
        config: LogConfig { segment_bytes: SEGMENT_BYTES, retention, file_delete_delay_ms, ..LogConfig::default() },
        ..spec(0)
    }
}

/// Makes segments at 0, 11 and 23, which end at 30 and are decades old.
fn fill(rig: &Rig, store: &Store, log: &Log) {
    for records in [11, 12, 7] {
        rig.produce(store, log, &timed_batch(1, &vec![1000; records], 5000 / records));
    }
}

/// The base offsets in the names that end so.
fn bases(rig: &Rig, suffix: &str) -> Vec<i64> {
    let names =
        rig.files_ending(suffix).into_iter().map(|path| path.file_name().unwrap().to_string_lossy()[..20].parse());
    names.map(Result::unwrap).collect()
}

fn with_two_segments_deleted() -> (Rig, Store) {
    let mut rig = new_rig(1);
    let store = rig.start();
    let log = rig.open(&store, spec_with(None));
    fill(&rig, &store, &log);
    rig.sim.block_on(log.advance_start(Offset(25))).unwrap();
    assert_eq!((bases(&rig, ".log"), bases(&rig, ".log.deleted")), (vec![23], vec![0, 11]));
    (rig, store)
}

#[test]
fn segments_before_the_start_wait_out_their_delay() {
    let (rig, store) = with_two_segments_deleted();
    let stats = store.stats();
    assert_eq!((stats.removed_segments, stats.trash_bytes), (2, stats.removed_bytes));
    rig.sim.run_for(DELAY - Duration::from_secs(1));
    assert_eq!(bases(&rig, ".deleted"), [0, 11]);
    rig.sim.run_for(Duration::from_secs(2));
    assert_eq!((bases(&rig, ".deleted"), store.stats().trash_bytes), (vec![], 0));
}

#[test]
fn a_disk_that_is_short_of_space_skips_the_delay() {
    let (rig, _store) = with_two_segments_deleted();
    rig.disk.set_capacity(8 << 20);
    rig.sim.run_for(Duration::from_secs(2));
    assert_eq!(bases(&rig, ".deleted"), [0; 0]);
}

#[test]
fn leftovers_go_at_the_next_start() {
    let (mut rig, _store) = with_two_segments_deleted();
    rig.disk.power_loss();
    let store = rig.start();
    let log = rig.open(&store, spec_with(None));
    assert_eq!((log.start_offset(), log.end_offset()), (Offset(25), Offset(30)));
    assert_eq!((bases(&rig, ".log"), bases(&rig, ".deleted")), (vec![23], vec![]));
}

#[test]
fn a_log_that_expires_whole_survives_power_loss_at_every_step() {
    for steps in 0.. {
        let mut rig = new_rig(steps as u64);
        let store = rig.start();
        let log = rig.open(&store, spec_with(None));
        fill(&rig, &store, &log);
        log.set_config(spec_with(Some(Retention { ms: 1000, bytes: -1 })).config);
        rig.sim.run_steps(steps);
        let was_committed = store.stats().removed_segments == 3;
        let was_finished = bases(&rig, ".deleted").len() == 3;
        rig.disk.power_loss();

        let store = rig.start();
        let log = rig.open(&store, spec_with(None));
        let (start, batches) = (log.start_offset().0, rig::headers(&rig.read_all(&log).unwrap()).len());
        assert!((start, batches) == (30, 0) || ((start, batches) == (0, 3) && !was_committed), "after {steps} steps");
        let stored = rig.produce(&store, &log, &rig::batch(2, 100));
        assert_eq!(rig::headers(&stored)[0].base_offset, Offset(30));
        assert!(rig.read_all(&log).unwrap().ends_with(&stored));
        if was_finished {
            return;
        }
    }
}

#[test]
fn retention_never_passes_what_is_durable() {
    let mut rig = new_rig(1);
    rig.config.retention_check_interval = Duration::ZERO;
    let store = rig.start();
    let log = rig.open(&store, spec_with(Some(Retention { ms: 0, bytes: 0 })));
    for round in 0..5000 {
        if round % 50 == 0 {
            log.append(&rig::batch(1, 3000), EPOCH).unwrap();
        }
        rig.sim.run_steps(1);
        assert!(log.start_offset() <= log.durable_offset());
    }
    rig.pause();
    assert_eq!((log.start_offset(), log.size_bytes()), (Offset(100), 0));
}

#[test]
fn checks_of_idle_logs_write_nothing() {
    let mut rig = new_rig(1);
    let store = rig.start();
    let retention = Some(Retention { ms: 0, bytes: 0 });
    let logs: Vec<_> =
        (0..1000).map(|index| rig.open(&store, LogSpec { id: spec(index).id, ..spec_with(retention) })).collect();
    fill(&rig, &store, &logs[0]);
    rig.sim.run_for(2 * DELAY);
    let (written_bytes, checks) = (rig.disk.bytes_written(), store.stats().retention_checks);
    rig.pause();
    assert!(store.stats().retention_checks > checks);
    assert_eq!((rig.disk.bytes_written(), rig.disk.open_files() <= 1), (written_bytes, true));
}

#[test]
fn a_new_interval_takes_effect_at_once() {
    let mut rig = new_rig(1);
    rig.config.retention_check_interval = Duration::MAX;
    let store = rig.start();
    rig.pause();
    let log = rig.open(&store, spec_with(Some(Retention { ms: 0, bytes: -1 })));
    fill(&rig, &store, &log);
    rig.pause();
    assert_eq!(log.start_offset(), Offset(0));
    store.reconfigure(&StoreConfig { retention_check_interval: CHECK_INTERVAL, ..rig.config.clone() });
    rig.pause();
    assert_eq!(log.start_offset(), Offset(30));
}

#[test]
fn a_producer_outlives_its_records_and_a_restart_until_it_expires() {
    let mut rig = new_rig(1);
    (rig.config.producer_expiry_ms, rig.config.producer_expiry_check_interval) = (10_000, CHECK_INTERVAL);
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(1000, None, None, &[]);
    let batch = builder.producer(7, 0, 0).finish();
    let spec = || spec_with(Some(Retention { ms: 0, bytes: -1 }));
    let store = rig.start();
    rig.produce(&store, &rig.open(&store, spec()), &batch);
    rig.pause();
    rig.disk.power_loss();

    let store = rig.start();
    let log = rig.open(&store, spec());
    assert_eq!((log.start_offset(), log.append(&batch, EPOCH).unwrap().repeat), (Offset(1), true));
    rig.sim.run_for(Duration::from_secs(10));
    assert_eq!((log.producers(|id, _| id), store.stats().expired_producers), (vec![], 1));
    let store = rig.start();
    assert_eq!(rig.open(&store, spec()).producers(|id, _| id), [0; 0]);
}

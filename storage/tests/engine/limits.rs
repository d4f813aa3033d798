//! What storage costs in writes, memory, descriptors and time.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::Offset;
use bobbin_storage::sim::Operation;
use bobbin_storage::{Log, ReadRequest, Store};

use crate::rig::{self, EPOCH, Rig, batch, request, spec};

fn open_many(rig: &Rig, store: &Store, count: i32) -> Vec<Log> {
    rig.sim.block_on(futures_util::future::try_join_all((0..count).map(|index| store.open_log(spec(index))))).unwrap()
}

fn settle(rig: &Rig, store: &Store, logs: &[Log]) {
    logs.iter().for_each(|log| rig.sim.block_on(rig::settled(store, log)).unwrap());
}

#[test]
fn one_write_commits_every_log_that_waited() {
    let mut rig = Rig::new(0);
    let store = rig.start();
    let logs = open_many(&rig, &store, 100);
    rig.pause();
    logs.iter().for_each(|log| drop(log.append(&batch(0, 100), EPOCH)));
    let mut moved = Vec::new();
    rig.sim.block_on(store.progress(&mut moved));
    assert_eq!((moved.len(), store.stats().journal_writes), (100, 1));
}

#[test]
fn bulk_traffic_is_written_once() {
    let mut rig = Rig::new(0);
    rig.config.journal_bytes = 64 << 20;
    let store = rig.start();
    let (logs, batch) = (open_many(&rig, &store, 4), batch(0, 16_000));
    for _ in 0..40 {
        (0..64).for_each(|n| drop(logs[n % 4].append(&batch, EPOCH)));
        settle(&rig, &store, &logs);
    }
    rig.sim.block_on(store.close());
    let (written, appended) = (rig.disk.bytes_written(), store.stats().appended_bytes);
    assert!(written * 10 <= appended * 12, "{written} bytes written for {appended}");
}

#[test]
fn memory_files_and_journal_stay_within_their_bounds() {
    let mut rig = Rig::new(0);
    (rig.config.memory_bytes, rig.config.max_open_files) = (2 << 20, 32);
    let store = rig.start();
    let (logs, batch) = (open_many(&rig, &store, 500), batch(0, 5000));
    for log in logs.iter().cycle().take(2500) {
        rig.sim.block_on(store.room());
        log.append(&batch, EPOCH).unwrap();
        let stats = store.stats();
        assert!(stats.memory_bytes <= 2 << 20 && stats.journal_size_bytes <= 1 << 20, "{stats:?}");
        assert!(log.id().index % 50 > 0 || rig.disk.open_files() <= 32 + 2);
    }
    settle(&rig, &store, &logs);
    assert_eq!(rig.read_all(&logs[7]).unwrap().len(), 5 * batch.len());
}

#[test]
fn stalled_readers_neither_stop_producers_nor_exceed_the_budget() {
    let mut rig = Rig::new(0);
    rig.config.memory_bytes = 2 << 20;
    let store = rig.start();
    let (log, mut held) = (rig.open(&store, spec(0)), Vec::new());
    for n in 0..200 {
        rig.sim.block_on(store.room());
        let from = log.end_offset();
        let stored = rig::append(&log, &batch(n, 10), EPOCH).unwrap();
        log.append(&batch(n, 50_000), EPOCH).unwrap();
        held.push((log.read_cached(&request(from, 1)).unwrap(), stored));
        let optional = ReadRequest { at_least_one: false, ..request(from, 1 << 20) };
        held.extend(log.read_cached(&optional).map(|parts| (parts.clone(), parts.concat())));
        assert!(store.stats().memory_bytes <= 2 << 20, "{:?}", store.stats());
    }
    assert!(held.iter().all(|(parts, stored)| parts.concat() == *stored));
    drop(held);
    let from = log.append(&batch(0, 10), EPOCH).unwrap().base_offset;
    let [first, second] = [(); 2].map(|()| log.read_cached(&request(from, 1)).unwrap());
    assert_eq!(first[0].as_ptr(), second[0].as_ptr(), "reads are by reference again");
}

#[test]
fn list_of_cached_batches_counts_against_the_budget() {
    let mut rig = Rig::new(0);
    rig.config.memory_bytes = 1 << 20;
    let store = rig.start();
    let (log, batch) = (rig.open(&store, spec(0)), batch(0, 0));
    while store.has_room() {
        log.append(&batch, EPOCH).unwrap();
    }
    let least_bytes = log.end_offset().0 as u64 * (batch.len() as u64 + 32);
    assert!(least_bytes <= store.stats().memory_bytes && least_bytes <= 512 << 10);
    rig.sim.block_on(store.room());
}

#[test]
fn cache_stays_modest_while_readers_keep_up() {
    let mut rig = Rig::new(0);
    (rig.config.memory_bytes, rig.config.journal_bytes) = (1 << 30, 64 << 20);
    let store = rig.start();
    let (log, batch) = (rig.open(&store, spec(0)), batch(0, 1_000_000));
    for offset in 0..70 {
        rig.produce(&store, &log, &batch);
        assert!(log.read_cached(&request(Offset(offset), 1)).is_some());
        assert!(store.stats().memory_bytes < 48 << 20);
    }
}

#[test]
fn idle_log_holds_no_buffer_and_no_descriptor() {
    let mut rig = Rig::new(0);
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    let stored = rig.produce(&store, &log, &batch(0, 100));
    rig.sim.run_for(Duration::from_secs(120));
    assert!(log.read_cached(&request(Offset(0), 1)).is_none());
    assert_eq!((store.stats().open_files, rig.disk.open_files()), (0, 1));
    let stored = [stored, rig.produce(&store, &log, &batch(1, 5000))].concat();
    assert!(rig.read_all(&log) == Ok(stored));
}

#[test]
fn restart_reads_no_checkpointed_segment_and_a_backfill_reads_ahead() {
    let mut rig = Rig::new(0);
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    (0..400).for_each(|n| drop(log.append(&batch(n, 20_000), EPOCH)));
    rig.sim.run_for(Duration::from_secs(60));
    rig.disk.power_loss();
    let reads = Rc::new(Cell::new(0));
    let counter = reads.clone();
    rig.disk.fail(move |operation, path| {
        counter.update(|n| n + usize::from(operation == Operation::Read && path.extension() == Some("log".as_ref())));
        false
    });
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    assert!(reads.take() <= 2, "only the last block");
    assert_eq!(rig::headers(&rig.read_all(&log).unwrap()).len(), 400);
    assert!(reads.get() < 40, "{} reads for 100 requests", reads.get());
}

#[test]
fn recovery_of_many_dirty_logs_overlaps_their_syncs() {
    let mut rig = Rig::new(0);
    rig.config.journal_bytes = 8 << 20;
    let store = rig.start();
    let logs = open_many(&rig, &store, 600);
    logs.iter().for_each(|log| drop(log.append(&batch(0, 100), EPOCH)));
    settle(&rig, &store, &logs);
    rig.disk.power_loss();
    let before = rig.sim.now();
    let store = rig.start();
    assert!(open_many(&rig, &store, 600).iter().all(|log| log.end_offset() == Offset(1)));
    assert!(rig.sim.now() - before < Duration::from_millis(200), "{:?}", rig.sim.now() - before);
}

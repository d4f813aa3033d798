//! Other disk work makes way for commits.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bobbin_storage::sim::Operation;
use bobbin_storage::{Log, Store};
use futures_util::FutureExt;

use crate::rig::{Rig, batch, spec};

/// Counts one kind of operation on segment files, from now on.
fn count(rig: &Rig, wanted: Operation) -> Rc<Cell<usize>> {
    let count = Rc::new(Cell::new(0));
    let counter = count.clone();
    rig.disk.fail(move |operation, path| {
        let is_segment = path.extension().is_some_and(|extension| extension == "log");
        counter.update(|count| count + usize::from(operation == wanted && is_segment));
        false
    });
    count
}

fn trickle(rig: &Rig, store: &Store, log: &Log, batches: usize) {
    for _ in 0..batches {
        rig.produce(store, log, &batch(1, 4000));
        rig.sim.run_for(Duration::from_millis(2));
    }
}

/// A log of 8 MiB that is on disk only, and an empty one.
fn large_and_empty() -> (Rig, Store, Log, Log) {
    let mut rig = Rig::new(0);
    rig.config.journal_bytes = 64 << 20;
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    (0..32).for_each(|_| drop(rig.produce(&store, &log, &batch(1, 256 << 10))));
    rig.sim.block_on(store.close());
    let store = rig.start();
    let (large, empty) = (rig.open(&store, spec(0)), rig.open(&store, spec(1)));
    (rig, store, large, empty)
}

#[test]
fn segments_are_written_in_small_pieces_beside_small_commits() {
    let (rig, store, _, log) = large_and_empty();
    let writes = count(&rig, Operation::Write);
    trickle(&rig, &store, &log, 500);
    let written_bytes = store.stats().segment_written_bytes;
    assert!(written_bytes > 1 << 20 && written_bytes <= writes.get() as u64 * (64 << 10));
}

#[test]
fn a_large_file_shrinks_before_it_goes_only_while_there_are_commits() {
    for (batches, expected_steps) in [(0, 0..=0), (300, 7..=16)] {
        let (rig, store, large, log) = large_and_empty();
        trickle(&rig, &store, &log, batches / 30);
        let steps = count(&rig, Operation::SetLen);
        let mut deleting = Box::pin(large.delete());
        assert!((&mut deleting).now_or_never().is_none());
        trickle(&rig, &store, &log, batches);
        rig.sim.block_on(deleting).unwrap();
        assert!(expected_steps.contains(&steps.get()), "{} steps", steps.get());
    }
}

#[test]
fn a_read_that_nobody_polls_holds_up_no_other() {
    let (rig, store, large, log) = large_and_empty();
    trickle(&rig, &store, &log, 10);
    let mut stuck = [(); 3].map(|()| Box::pin(crate::rig::read_all(&large, 1 << 20)));
    for _ in 0..5 {
        stuck.iter_mut().for_each(|read| assert!(read.now_or_never().is_none()));
        trickle(&rig, &store, &log, 1);
    }
    assert_eq!(rig.read_all(&large).unwrap().len() as u64, large.size_bytes());
}

/// How far `chores` has counted by the time that a busy log's segment is written to.
fn chores_ahead_of_a_write(rig: &Rig, store: &Store, log: &Log, chores: impl Fn() -> u64) -> u64 {
    let before = (chores(), store.stats().segment_written_bytes);
    for _ in 0..4 {
        log.append(&batch(1, 256 << 10), crate::rig::EPOCH).unwrap();
    }
    while store.stats().segment_written_bytes == before.1 {
        rig.sim.run_for(Duration::from_micros(100));
    }
    chores() - before.0
}

#[test]
fn a_producers_write_waits_neither_for_all_new_replicas_nor_for_all_deletions() {
    const LOGS: u64 = 400;
    let mut rig = Rig::new(0);
    (rig.config.journal_bytes, rig.config.max_open_files) = (64 << 20, 16);
    let store = rig.start();
    let busy = rig.open(&store, spec(0));
    let replica = |index| {
        let mut spec = spec(index as i32);
        spec.config.is_replicated = true;
        store.create_log(spec)
    };
    let logs = rig.sim.block_on(futures_util::future::try_join_all((1..=LOGS).map(replica))).unwrap();
    assert!(chores_ahead_of_a_write(&rig, &store, &busy, || store.stats().checkpoints) < LOGS / 4);

    rig.sim.run_for(Duration::from_secs(10));
    assert!(store.stats().checkpoints > LOGS);
    logs.iter().for_each(|log| assert!(log.delete().now_or_never().is_none()));
    assert!(chores_ahead_of_a_write(&rig, &store, &busy, || LOGS + 1 - store.stats().logs) < LOGS / 4);
    rig.sim.run_for(Duration::from_secs(10));
    assert_eq!(store.stats().logs, 1);
}

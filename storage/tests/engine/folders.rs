//! Several data folders, which fail apart.

use std::path::Path;

use bobbin_storage::sim::Operation;
use bobbin_storage::{LogError, OfflineDir, Store};

use crate::rig::{Rig, batch, spec};

/// Log 0 is in `/a`, and log 1 in `/b`.
fn two_folders() -> (Rig, Store, [Vec<u8>; 2]) {
    let mut rig = Rig::with_dirs(0, &["/a", "/b"]);
    let store = rig.start();
    let stored = [0, 1].map(|index| rig.produce(&store, &rig.open(&store, spec(index)), &batch(index as u64, 10)));
    (rig, store, stored)
}

#[test]
fn unreadable_or_read_only_folder_is_offline_and_loses_nothing() {
    let unreadable: fn(Operation) -> bool = |_| true;
    let read_only = |operation| matches!(operation, Operation::Write | Operation::CreateDir | Operation::Rename);
    for fails in [unreadable, read_only] {
        let (mut rig, _, stored) = two_folders();
        rig.disk.fail(move |operation, path| fails(operation) && path.starts_with("/b"));
        let store = rig.start();
        assert!(rig.read_all(&rig.open(&store, spec(0))).unwrap() == stored[0]);
        assert!(matches!(rig.sim.block_on(store.open_log(spec(1))), Err(LogError::Offline { .. })));
        rig.disk.heal();
        let store = rig.start();
        assert!(rig.read_all(&rig.open(&store, spec(1))).unwrap() == stored[1]);
    }
}

#[test]
fn logs_that_are_in_no_offline_folder_open_even_when_empty() {
    let (mut rig, store, _) = two_folders();
    rig.open(&store, spec(2));
    rig.config.dirs.pop();
    rig.config.offline_dirs = vec![OfflineDir { path: "/b".into(), reason: "it is not listed".into() }];
    let store = rig.start();
    rig.sim.block_on(store.create_log(spec(3))).unwrap();
    let store = rig.start();
    assert!(rig.sim.block_on(store.open_log(spec(1))).is_err());
    for index in [2, 3] {
        rig.produce(&store, &rig.open(&store, spec(index)), &batch(0, 10));
    }
    assert_eq!(store.stats().offline_dirs, 1);
}

#[test]
fn new_logs_pass_over_a_disk_that_has_failed_unnoticed() {
    let (rig, store, _) = two_folders();
    rig.disk.fail(|_, path| path.starts_with("/a"));
    for index in 2..5 {
        rig.produce(&store, &rig.sim.block_on(store.create_log(spec(index))).unwrap(), &batch(0, 10));
    }
    assert_eq!(store.stats().offline_dirs, 1);
}

#[test]
fn two_copies_of_a_log_are_damage() {
    let (mut rig, store, stored) = two_folders();
    rig.sim.block_on(store.close());
    let both = rig.config.dirs.clone();
    rig.config.dirs.pop();
    let store = rig.start();
    rig.produce(&store, &rig.open(&store, spec(1)), &batch(5, 10));
    rig.config.dirs = both;
    let store = rig.start();
    let error = rig.sim.block_on(store.open_log(spec(1))).err().expect("a refusal");
    assert!(matches!(&error, LogError::Damaged { file, problem, .. }
        if file == Path::new("/a/topic-1") && problem.contains("/b/topic-1")));
    assert!(rig.read_all(&rig.open(&store, spec(0))).unwrap() == stored[0]);
}

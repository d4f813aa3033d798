//! A disk operation that fails costs availability at most, and never what was acknowledged.

use std::cell::Cell;
use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_storage::sim::Operation;
use bobbin_storage::{Durability, LogError};

use crate::rig::{self, EPOCH, Rig, batch, spec, spec_with_segments};

/// One life of a node that uses every operation. Keeps in `stored` what may be in the log, and gives up at any error.
fn live(rig: &mut Rig, stored: &mut Vec<u8>, acknowledged_bytes: &mut usize) -> Option<()> {
    let store = rig.try_start().ok()?;
    let log = rig.sim.block_on(store.open_log(spec_with_segments(0, 2_000_000))).ok()?;
    let found = rig.read_all(&log).ok()?;
    assert!(found.len() >= *acknowledged_bytes && stored.starts_with(&found));
    stored.truncate(found.len());
    for size in [100, 700_000, 50_000] {
        stored.extend(rig::append(&log, &batch(stored.len() as u64, size), EPOCH).ok()?);
        rig.sim.block_on(rig::settled(&store, &log)).ok()?;
        *acknowledged_bytes = stored.len();
    }
    let other = rig.sim.block_on(store.open_log(spec(1))).ok()?;
    other.append(&batch(0, 10), EPOCH).ok()?;
    rig.sim.block_on(other.truncate(other.start_offset())).ok()?;
    other.append(&rig::timed_batch(0, &[1, 2], 10), EPOCH).ok()?;
    rig.sim.block_on(other.advance_start(other.end_offset() + -1)).ok()?;
    rig.sim.block_on(async { other.restart(&other.preface().await?).await }).ok()?;
    rig.sim.block_on(other.release()).ok()?;
    let other = rig.sim.block_on(store.open_log(spec(1))).ok()?;
    rig.sim.block_on(other.delete()).ok()
}

/// Fails the first use of `operation`, then the second, and so on.
fn survives_each_failing(operation: Operation) {
    let mut failing = 0;
    loop {
        let (mut rig, uses) = (Rig::new(failing), Rc::new(Cell::new(0)));
        let counter = uses.clone();
        rig.disk.fail(move |used, _| used == operation && counter.replace(counter.get() + 1) == failing);
        let (mut stored, mut acknowledged_bytes) = (Vec::new(), 0);
        for _ in 0..2 {
            live(&mut rig, &mut stored, &mut acknowledged_bytes);
            rig.disk.power_loss();
        }
        rig.disk.heal();
        let store = rig.start();
        let found = rig.read_all(&rig.open(&store, spec(0))).unwrap();
        assert!(found.len() >= acknowledged_bytes && stored.starts_with(&found), "when use {failing} fails");
        if uses.get() <= failing {
            return assert!(failing > 0, "nothing uses it");
        }
        failing += 1 + uses.get() / 12;
    }
}

macro_rules! each_operation {
    ($($name:ident: $operation:ident,)*) => {$(
        #[test]
        fn $name() {
            survives_each_failing(Operation::$operation);
        }
    )*};
}

each_operation! {
    failing_open: Open,
    failing_create_dir: CreateDir,
    failing_list: List,
    failing_rename: Rename,
    failing_remove_file: RemoveFile,
    failing_remove_dir: RemoveDir,
    failing_sync_dir: SyncDir,
    failing_space: Space,
    failing_read: Read,
    failing_write: Write,
    failing_sync: Sync,
    failing_allocate: Allocate,
    failing_set_len: SetLen,
    failing_size: Size,
}

#[test]
fn failed_write_takes_its_data_folder_offline_for_good_and_no_other() {
    let mut rig = Rig::with_dirs(0, &["/a", "/b"]);
    let store = rig.start();
    let [on_a, on_b] = [0, 1].map(|index| rig.open(&store, spec(index)));
    rig.disk.fail(|operation, path| operation == Operation::Write && path.starts_with("/a"));
    on_a.append(&batch(0, 10), EPOCH).unwrap();
    let failed = rig.sim.block_on(rig::settled(&store, &on_a));
    assert!(matches!(failed, Err(LogError::Io { file, .. }) if file.starts_with("/a/journal")));
    rig.disk.heal();
    assert!(on_a.append(&batch(0, 10), EPOCH).is_err());
    rig.produce(&store, &on_b, &batch(0, 10));
    rig.produce(&store, &rig.open(&store, spec(2)), &batch(0, 10));
    assert_eq!((on_a.durable_offset(), on_a.failure().is_some()), (Offset(0), true));
}

#[test]
fn log_in_a_folder_that_cannot_be_recovered_is_not_made_anew() {
    let mut rig = Rig::with_dirs(0, &["/a", "/b"]);
    let store = rig.start();
    let stored = [0, 1].map(|index| rig.produce(&store, &rig.open(&store, spec(index)), &batch(0, 10)));
    rig.disk.flip_bit("/a/journal.0.control", 70);
    let store = rig.start();
    assert!(rig.sim.block_on(store.open_log(spec(0))).is_err_and(|error| error.to_string().contains("0.control")));
    assert!(rig.read_all(&rig.open(&store, spec(1))).unwrap() == stored[1]);
    rig.disk.flip_bit("/a/journal.0.control", 70);
    let store = rig.start();
    assert!(rig.read_all(&rig.open(&store, spec(0))).unwrap() == stored[0]);
}

#[test]
fn failed_background_sync_takes_the_folder_offline() {
    let mut rig = Rig::new(0);
    rig.config.durability = Durability::PageCache;
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    rig.produce(&store, &log, &batch(0, 10));
    rig.disk.fail(|operation, _| operation == Operation::Sync);
    rig.pause();
    assert!(matches!(log.failure(), Some(LogError::Io { action: "sync", .. })));
}

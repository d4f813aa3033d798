//! A disk that fills up, slowly through our own appends or all at once through another process.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use bobbin_storage::env::{Caching, DirEntry, Disk, Env, File, LocalFuture, Open, Space};
use bobbin_storage::sim::Operation;
use bobbin_storage::{Durability, Log, LogError, Store};

use crate::rig::{self, EPOCH, Rig, batch, for_seeds, spec, spec_with_segments};

const CAPACITY_BYTES: u64 = 16 << 20;

/// Longer than a shard takes to notice a change while it is full.
const NOTICE: Duration = Duration::from_secs(2);
/// Longer than the interval of checkpoints, and than that at which an idle shard measures.
const LONG: Duration = Duration::from_secs(40);

fn small_disk(seed: u64) -> Rig {
    let mut rig = Rig::new(seed);
    rig.disk.set_capacity(CAPACITY_BYTES);
    rig.config.durability = if seed.is_multiple_of(2) { Durability::Fsync } else { Durability::PageCache };
    rig
}

fn free_bytes(rig: &Rig) -> u64 {
    rig.sim.block_on(rig.process.env().disk.space(Path::new("/"))).unwrap().free_bytes
}

fn ballast_bytes(rig: &Rig) -> usize {
    rig.disk.contents("/data/journal/0.ballast").len()
}

/// As another process would.
fn take_all_space(rig: &Rig) {
    let file = rig.sim.block_on(rig.process.env().disk.open(Path::new("/other"), Open::OrCreate, Caching::Buffered));
    let file = file.unwrap();
    while free_bytes(rig) > 0 {
        let _ = rig.sim.block_on(file.set_len(rig.sim.block_on(file.size()).unwrap() + free_bytes(rig)));
    }
}

fn give_space_back(rig: &Rig) {
    rig.sim.block_on(rig.process.env().disk.remove_file(Path::new("/other"))).unwrap();
}

/// Produces to each log in turn until clients are refused, and gives what each then holds.
fn fill(rig: &Rig, logs: &[(&Store, &Log)]) -> Vec<Vec<u8>> {
    let mut stored = vec![Vec::new(); logs.len()];
    for salt in 0..2000 {
        let (store, log) = logs[salt % logs.len()];
        if logs.iter().all(|(store, _)| store.stats().full_dirs == 1) {
            return stored;
        } else if log.check_disk_room().is_ok() {
            stored[salt % logs.len()].extend(rig.produce(store, log, &batch(salt as u64, 60_000)));
        } else {
            rig.sim.run_for(Duration::from_millis(100));
        }
    }
    panic!("the disk never filled");
}

#[test]
fn shards_refuse_clients_while_all_that_they_hold_still_fits() {
    for_seeds(2, |seed| {
        let mut rig = small_disk(seed);
        let env = rig.new_process();
        let stores = rig.sim.block_on(rig::start(env, rig.config.clone(), 2)).unwrap();
        let logs: Vec<_> = (0..6).map(|index| rig.open(&stores[index % 2], spec(index as i32))).collect();
        let owned: Vec<_> = stores.iter().cycle().zip(&logs).collect();
        let stored = fill(&rig, &owned);
        assert!(stored.concat().len() as u64 > CAPACITY_BYTES / 4, "refused far too soon");
        assert!(matches!(logs[0].check_disk_room(), Err(LogError::Full { .. })));
        stores.iter().for_each(|store| rig.sim.block_on(store.close()));
        assert!(free_bytes(&rig) >= CAPACITY_BYTES / 16, "no room is left for a compaction");
        assert_eq!(ballast_bytes(&rig), 2 << 20);
        let store = rig.start();
        (0..)
            .zip(&stored)
            .for_each(|(n, stored)| assert!(rig.read_all(&rig.open(&store, spec(n))).unwrap() == *stored));
    });
}

#[test]
fn full_disk_takes_clients_again_whoever_makes_room() {
    let makers: [fn(&Rig, &Log); 3] = [
        |rig, log| rig.sim.block_on(log.delete()).unwrap(),
        |rig, log| rig.sim.block_on(log.advance_start(log.end_offset())).unwrap(),
        |rig, _| rig.disk.set_capacity(2 * CAPACITY_BYTES),
    ];
    for make_room in makers {
        let mut rig = small_disk(0);
        rig.config.retention_check_interval = Duration::from_secs(1);
        rig.config.initial_task_delay = Duration::ZERO;
        let store = rig.start();
        let [large, other] = [0, 1].map(|index| rig.open(&store, spec_with_segments(index, 1 << 20)));
        let stored = fill(&rig, &[(&store, &large)]);
        assert!(other.check_disk_room().is_err() && rig.read_all(&large).unwrap() == stored[0]);
        make_room(&rig, &large);
        rig.sim.run_for(2 * NOTICE);
        assert_eq!((other.check_disk_room(), store.stats().full_dirs), (Ok(()), 0));
    }
}

#[test]
fn brokers_own_records_go_on_into_the_reserve_but_not_through_it() {
    let mut rig = small_disk(0);
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    fill(&rig, &[(&store, &log)]);
    let mut taken = 0;
    while log.append(&batch(taken, 10_000), EPOCH).is_ok() {
        rig.sim.block_on(rig::settled(&store, &log)).unwrap();
        taken += 1;
    }
    rig.sim.run_for(LONG);
    assert!(taken >= 50 && free_bytes(&rig) > 0 && log.failure().is_none(), "{taken}");
    assert_eq!(ballast_bytes(&rig), 2 << 20);
}

#[test]
fn ballast_takes_the_cache_to_the_disk_when_another_process_takes_the_rest() {
    for_seeds(2, |seed| {
        let mut rig = small_disk(seed);
        let store = rig.start();
        let log = rig.open(&store, spec(0));
        let stored = [0, 1, 2].map(|salt| rig.produce(&store, &log, &batch(salt, 100_000))).concat();
        take_all_space(&rig);
        rig.sim.run_for(LONG);
        assert!(log.failure().is_none() && log.check_disk_room().is_err());
        assert!(rig.disk.contents(&rig.files_ending(".log")[0]).starts_with(&stored));
        assert!(ballast_bytes(&rig) < 2 << 20);
        give_space_back(&rig);
        rig.sim.run_for(NOTICE);
        assert_eq!((log.check_disk_room(), ballast_bytes(&rig)), (Ok(()), 2 << 20));
    });
}

/// Appends more than the ballast can take, on a disk that has just lost its last byte.
fn stall(rig: &Rig, log: &Log) -> Vec<u8> {
    take_all_space(rig);
    let stored = [0, 1, 2].map(|salt| rig::append(log, &batch(salt, 600_000), EPOCH).unwrap()).concat();
    rig.sim.run_for(LONG);
    assert!(log.durable_offset() < log.end_offset() && log.failure().is_none());
    stored
}

#[test]
fn write_that_finds_no_space_waits_for_it() {
    for_seeds(1, |seed| {
        let mut rig = small_disk(2 * seed);
        let store = rig.start();
        let log = rig.open(&store, spec(0));
        let stored = stall(&rig, &log);
        give_space_back(&rig);
        rig.sim.block_on(rig::settled(&store, &log)).unwrap();
        rig.sim.run_for(NOTICE);
        assert_eq!(log.check_disk_room(), Ok(()));
        rig.disk.power_loss();
        let store = rig.start();
        assert!(rig.read_all(&rig.open(&store, spec(0))).unwrap() == stored);
    });
}

#[test]
fn deleting_a_log_frees_the_space_that_its_own_write_waits_for() {
    let mut rig = small_disk(0);
    let store = rig.start();
    let log = rig.open(&store, spec_with_segments(0, 1 << 20));
    (0..60).for_each(|salt| drop(rig.produce(&store, &log, &batch(salt, 100_000))));
    rig.sim.run_for(LONG);
    take_all_space(&rig);
    (0..6).for_each(|salt| drop(rig::append(&log, &batch(salt, 600_000), EPOCH)));
    rig.sim.run_for(NOTICE);
    assert!(log.durable_offset() < log.end_offset());
    rig.sim.block_on(log.delete()).unwrap();
    rig.sim.run_for(NOTICE);
    assert_eq!((store.stats().full_dirs, store.stats().offline_dirs), (0, 0));
}

#[test]
fn store_closes_while_a_write_waits_and_keeps_what_it_acknowledged() {
    let mut rig = small_disk(0);
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    let acknowledged = rig.produce(&store, &log, &batch(9, 100));
    stall(&rig, &log);
    rig.sim.block_on(store.close());
    let store = rig.start();
    assert!(rig.read_all(&rig.open(&store, spec(0))).unwrap().starts_with(&acknowledged));
}

#[test]
fn node_replays_its_journal_on_a_disk_with_no_free_byte() {
    for_seeds(2, |seed| {
        let mut rig = small_disk(seed);
        let store = rig.start();
        let stored = [0, 1, 2].map(|index| rig.produce(&store, &rig.open(&store, spec(index)), &batch(7, 100_000)));
        for _ in 0..3 {
            take_all_space(&rig);
            let store = rig.start();
            assert_eq!(store.stats().full_dirs, 1);
            for (index, stored) in (0..).zip(&stored) {
                assert!(rig.read_all(&rig.open(&store, spec(index))).unwrap() == *stored);
            }
        }
    });
}

/// A disk on which no partition's folder can be made in `/a`.
struct NoInodes(Rc<dyn Disk>);

impl Disk for NoInodes {
    fn create_dir(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        if path.starts_with("/a") && path.extension().is_some() {
            return Box::pin(async { Err(ErrorKind::StorageFull.into()) });
        }
        self.0.create_dir(path)
    }

    fn open(&self, path: &Path, open: Open, caching: Caching) -> LocalFuture<io::Result<Rc<dyn File>>> {
        self.0.open(path, open, caching)
    }

    fn list(&self, path: &Path) -> LocalFuture<io::Result<Vec<DirEntry>>> {
        self.0.list(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> LocalFuture<io::Result<()>> {
        self.0.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.0.remove_file(path)
    }

    fn remove_dir(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.0.remove_dir(path)
    }

    fn sync_dir(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.0.sync_dir(path)
    }

    fn space(&self, path: &Path) -> LocalFuture<io::Result<Space>> {
        self.0.space(path)
    }
}

#[test]
fn making_a_log_never_waits_for_space() {
    for (dirs, checkpoint_count) in [(&["/b"][..], 1), (&["/a", "/b"], 2), (&["/b", "/c"], 3)] {
        let mut rig = Rig::with_dirs(0, dirs);
        rig.disk.set_capacity(CAPACITY_BYTES);
        // One writer permit.
        rig.config.max_open_files = 4;
        let env = rig.new_process();
        let env = Env { disk: Rc::new(NoInodes(env.disk)), ..env };
        let store = rig.sim.block_on(rig::start(env, rig.config.clone(), 1)).unwrap().remove(0);
        let create = |index| rig.sim.block_on(store.create_log(spec(index))).unwrap();
        let first = create(0);
        assert!(rig.files_ending(".checkpoint").iter().all(|path| path.starts_with("/b")));
        for ballast in rig.files_ending(".ballast") {
            rig.sim.block_on(rig.process.env().disk.remove_file(&ballast)).unwrap();
        }
        if dirs.len() == 1 {
            stall(&rig, &first);
        } else {
            take_all_space(&rig);
        }
        let _logs = [1, 2].map(create);
        give_space_back(&rig);
        rig.sim.run_for(NOTICE);
        assert!(rig.files_ending(".checkpoint").len() >= checkpoint_count, "{dirs:?}");
        assert_eq!((store.stats().logs, store.stats().offline_dirs), (3, 0));
    }
}

#[test]
fn disk_is_measured_seldom_whether_idle_or_busy() {
    let mut rig = Rig::new(0);
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    let count = Rc::new(Cell::new(0));
    let counter = count.clone();
    rig.disk.fail(move |operation, _| {
        counter.update(|count| count + u32::from(operation == Operation::Space));
        false
    });
    rig.sim.run_for(Duration::from_secs(300));
    assert!(count.take() <= 10);
    (0..500).for_each(|salt| drop(rig.produce(&store, &log, &batch(salt, 100))));
    assert!((1..=2).contains(&count.get()), "{count:?}");
}

#[test]
fn recovery_reserves_no_space_ahead() {
    let mut rig = Rig::new(0);
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    (0..4).for_each(|_| drop(rig.produce(&store, &log, &batch(1, 50_000))));
    assert!(rig.files_ending(".log").is_empty());
    rig.start();
    assert!((200_000..210_000).contains(&rig.disk.contents(&rig.files_ending(".log")[0]).len()));
}

//! Storage against a simple model, through all that happens to a node over months.
//!
//! Each partition takes random appends, markers and copies, reads, truncations, restarts, new starts and high watermarks, moves
//! between data folders and between shards, and re-creations, while retention and the cleaner run. At a random step the
//! process is killed or loses power, and the next starts with other shards and limits.
//!
//! [`expected`] says what a log must hold and what it may; [`subject`] does the steps.

mod expected;
mod subject;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::{LeaderEpoch, TopicId, Uuid};
use bobbin_storage::env::{Env, Priority};
use bobbin_storage::{Compaction, Durability, Log, LogConfig, LogSpec, Retention, Store, StoreConfig};
use expected::Expected;
use fastrand::Rng;
use futures_util::future::join_all;
use subject::Subject;

use crate::rig::{self, Rig, for_seeds};

const PARTITIONS: usize = 4;
const CRASHES: usize = 6;
const STEPS: usize = 120;

/// Longer than any retention, lag and delay here, taken together.
const QUIET: Duration = Duration::from_secs(8);

#[derive(Default)]
struct Partition {
    expected: RefCell<Expected>,
    /// Counts the times that its topic was made.
    life: Cell<u8>,
    epoch: Cell<i32>,
    /// A deletion was asked for and not answered, so the next start may find a stray.
    is_deleting: Cell<bool>,
    /// While its durable offset is a promise.
    log: RefCell<Option<Log>>,
}

impl Partition {
    fn create(&self, rng: &mut Rng) {
        self.life.update(|life| life + 1);
        self.expected.replace(Expected::new(some_log_config(rng), rng.bool()));
    }

    fn spec(&self, index: usize) -> LogSpec {
        let mut spec = LogSpec { config: self.expected.borrow().config, ..rig::spec(index as i32) };
        spec.id.topic = TopicId(Uuid([self.life.get(); 16]));
        spec
    }

    fn note_acknowledged(&self) {
        if let Some(log) = self.log.take() {
            self.expected.borrow_mut().promised_end = log.durable_offset();
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn some_log_config(rng: &mut Rng) -> LogConfig {
    let retention = Retention { ms: pick(rng, &[-1, 0, 300, 2000]), bytes: pick(rng, &[-1, -1, 1, 60_000]) };
    let compaction = Compaction {
        delete_retention_ms: pick(rng, &[0, 400]),
        min_lag_ms: pick(rng, &[0, 0, 100]),
        max_lag_ms: pick(rng, &[i64::MAX, 500]),
        min_dirty_ratio: pick(rng, &[0.0, 0.5]),
    };
    let (deletes, compacts) = pick(rng, &[(true, false), (true, false), (false, true), (false, true), (true, true)]);
    LogConfig {
        segment_bytes: pick(rng, &[8000, 30_000, 400_000]),
        segment_ms: pick(rng, &[150, i64::MAX]),
        retention: deletes.then_some(retention),
        compaction: compacts.then_some(compaction),
        file_delete_delay_ms: pick(rng, &[0, 500]),
        is_replicated: rng.bool(),
        ..LogConfig::default()
    }
}

fn vary(config: &mut StoreConfig, rng: &mut Rng) {
    config.memory_bytes = pick(rng, &[256 << 10, 2 << 20, 64 << 20]);
    config.max_open_files = pick(rng, &[4, 64]);
    config.checkpoint_interval = Duration::from_millis(pick(rng, &[50, 30_000]));
    config.initial_task_delay = Duration::ZERO;
    config.retention_check_interval = Duration::from_millis(pick(rng, &[5, 200]));
    config.cleaner.backoff = Duration::from_millis(pick(rng, &[10, 200]));
    config.cleaner.map_bytes = pick(rng, &[256, 64 << 10]);
}

/// One run of the node, from its start until it crashes or has closed.
struct Run {
    env: Env,
    dirs: Vec<PathBuf>,
    partitions: Rc<[Partition; PARTITIONS]>,
    /// Takes no steps, and waits for everything to settle.
    is_last: bool,
    has_started: Cell<bool>,
    has_closed: Cell<bool>,
}

impl Run {
    async fn run(self: Rc<Self>, config: StoreConfig, mut rng: Rng) {
        let stores = rig::start(self.env.clone(), config, rng.u16(1..=3)).await.unwrap();
        self.partitions.iter().filter(|it| it.is_deleting.take()).for_each(|it| it.create(&mut rng));
        let ids: Vec<_> = self.partitions.iter().enumerate().map(|(index, it)| it.spec(index).id).collect();
        stores[0].remove_strays(|id, _| ids.contains(&id)).await;
        let opened = join_all((0..PARTITIONS).map(|index| self.open(&stores, index, rng.fork()))).await;
        self.has_started.set(true);
        join_all(opened.into_iter().enumerate().map(|(index, opened)| self.work(&stores, index, opened))).await;
        join_all(stores.iter().map(Store::close)).await;
        self.has_closed.set(true);
    }

    async fn open(&self, stores: &[Store], index: usize, mut rng: Rng) -> (Store, Subject<'_>) {
        let (partition, store) = (&self.partitions[index], stores[rng.usize(..stores.len())].clone());
        let log = store.open_log(partition.spec(index)).await.unwrap();
        let mut subject = Subject { env: &self.env, log, expected: &partition.expected, rng };
        subject.check_opened().await;
        partition.log.replace(Some(subject.log.clone()));
        (store, subject)
    }

    async fn work<'a>(&'a self, stores: &[Store], index: usize, (mut store, mut subject): (Store, Subject<'a>)) {
        let (partition, runtime) = (&self.partitions[index], &self.env.runtime);
        if self.is_last {
            subject.end_all_transactions(LeaderEpoch(partition.epoch.get()));
            subject.commit(subject.log.end_offset());
            runtime.sleep(QUIET).await;
            return subject.check_settled().await;
        }
        for _ in 0..STEPS {
            match subject.rng.u8(..200) {
                0 => {
                    partition.note_acknowledged();
                    partition.is_deleting.set(true);
                    subject.log.delete().await.unwrap();
                    partition.is_deleting.set(false);
                    partition.create(&mut subject.rng);
                    (store, subject) = self.open(stores, index, subject.rng).await;
                }
                1..4 => {
                    partition.note_acknowledged();
                    subject.truncate().await;
                    partition.log.replace(Some(subject.log.clone()));
                }
                4..8 => subject.advance_start().await,
                8..24 => subject.read_somewhere().await,
                24..30 => subject.look_up_time().await,
                30..34 => partition.epoch.update(|epoch| epoch + 1),
                34 => {
                    let root = self.dirs[subject.rng.usize(..self.dirs.len())].clone();
                    store.move_log(&subject.log, root).await.unwrap();
                }
                35..44 => runtime.sleep(Duration::from_millis(subject.rng.u64(..300))).await,
                44..47 => {
                    subject.release().await;
                    partition.note_acknowledged();
                    (store, subject) = self.open(stores, index, subject.rng).await;
                }
                47 => {
                    partition.note_acknowledged();
                    subject.restart().await;
                    partition.log.replace(Some(subject.log.clone()));
                }
                48..60 => {
                    let lag = subject.rng.i64(0..8);
                    subject.commit(subject.log.end_offset() + -lag);
                }
                60..100 => runtime.sleep(Duration::from_micros(subject.rng.u64(..2000))).await,
                _ => {
                    store.room().await;
                    subject.append(LeaderEpoch(partition.epoch.get()));
                }
            }
            subject.check_bounds();
        }
    }
}

fn live_through_crashes(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut rig = Rig::with_dirs(seed, pick(&mut rng, &[&["/data"][..], &["/a", "/b"]]));
    rig.config.durability = pick(&mut rng, &[Durability::Fsync, Durability::Fsync, Durability::PageCache]);
    rig.config.direct_io = rng.u8(..5) > 0;
    rig.config.journal_bytes = 512 << 10;
    let partitions: Rc<[Partition; PARTITIONS]> = Rc::default();
    partitions.iter().for_each(|partition| partition.create(&mut rng));
    for crashes in 0..=CRASHES {
        vary(&mut rig.config, &mut rng);
        let (env, is_last) = (rig.new_process(), crashes == CRASHES);
        let (has_started, has_closed) = Default::default();
        let run = Rc::new(Run {
            env,
            dirs: rig.config.dirs.clone(),
            partitions: partitions.clone(),
            is_last,
            has_started,
            has_closed,
        });
        run.env.runtime.spawn(Priority::Foreground, Box::pin(run.clone().run(rig.config.clone(), rng.fork())));
        if is_last {
            run_until(&rig, &run.has_closed);
            break;
        }
        // The other runs may crash while they recover.
        if rng.u8(..5) > 0 {
            run_until(&rig, &run.has_started);
        }
        let most_steps = pick(&mut rng, &[500, 4000, 12_000]);
        rig.sim.run_steps(rng.usize(..most_steps));
        partitions.iter().for_each(Partition::note_acknowledged);
        if rig.config.durability == Durability::Fsync && rng.u8(..3) > 0 {
            rig.disk.power_loss();
        }
    }
    check_no_leftovers(&rig, &partitions);
}

fn run_until(rig: &Rig, done: &Cell<bool>) {
    assert!((0..2_000_000).any(|_| done.get() || !rig.sim.run_steps(1)) && done.get(), "the node is stuck");
}

/// The disk holds the segments of the living logs, and no others.
fn check_no_leftovers(rig: &Rig, partitions: &[Partition; PARTITIONS]) {
    let logs_bytes: u64 = partitions.iter().map(|partition| partition.log.take().unwrap().size_bytes()).sum();
    let files_bytes: usize = rig.files_ending(".log").iter().map(|path| rig.disk.contents(path).len()).sum();
    assert_eq!(files_bytes as u64, logs_bytes, "in {:#?}", rig.disk.files());
    let is_needed = |name: &str| {
        name.contains("/journal") || [".log", ".seek", ".aborts", ".checkpoint"].iter().any(|end| name.ends_with(end))
    };
    let leftovers: Vec<_> = rig.disk.files().into_iter().filter(|path| !is_needed(&path.to_string_lossy())).collect();
    assert!(leftovers.is_empty(), "{leftovers:?}");
}

#[test]
fn logs_follow_the_model_through_retention_compaction_and_crashes() {
    for_seeds(40, live_through_crashes);
}

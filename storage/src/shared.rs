//! What all logs of one shard have in common.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::select;

use crate::cache::Memory;
use crate::config::{StoreConfig, Tunables};
use crate::env::{Caching, Env, Priority, Runtime, Signal};
use crate::files::{Files, OpenSegments};
use crate::log::{Replica, ReplicaKey};
use crate::permits::Permits;
use crate::retention::trash::Trash;
use crate::space::{PatientDisk, Room};
use crate::stats::StoreStats;

/// File systems merge syncs that are in flight together, so thousands of logs take little longer than a few.
const WRITERS_MAX: usize = 128;

pub(crate) struct Shared {
    /// As it was at the start.
    pub config: StoreConfig,
    pub tunables: Cell<Tunables>,
    /// Wakes the tasks that sleep for a tunable time, when those change, a file enters the trash or the store closes.
    pub retuned: Signal,
    /// On a full disk these use up the ballast, and then wait.
    pub files: Files,
    /// On a full disk these fail. They are for work that can be given up.
    pub plain_files: Files,
    pub patient_disk: Rc<PatientDisk>,
    pub segments: OpenSegments,
    pub memory: Memory,
    pub trash: Trash,
    pub stats: RefCell<StoreStats>,
    pub logs: RefCell<BTreeMap<ReplicaKey, Rc<Replica>>>,
    /// Spares the cleaner a look at all logs each time that `retuned` wakes it.
    pub may_have_compacted_logs: Cell<bool>,
    /// Logs that [`crate::Store::progress`] has yet to report.
    pub moved: RefCell<Vec<Rc<Replica>>>,
    pub moved_signal: Signal,
    /// One for each log that is being written.
    pub writers: Permits,
    /// Held by the one chore that is in the queue for `writers`.
    turnstile: Permits,
    pub closing: Cell<bool>,
    tasks: Cell<usize>,
    task_ended: Signal,
}

impl Shared {
    pub fn new(env: Env, config: StoreConfig) -> Rc<Shared> {
        // A writer holds up to two files; what is left keeps segments open between uses.
        let writers = (config.max_open_files / 4).clamp(1, WRITERS_MAX);
        let rooms = config.dirs.iter().map(|root| Rc::new(Room::new(root, config.shard.0))).collect();
        let patient_disk = Rc::new(PatientDisk::new(env.clone(), rooms));
        Rc::new(Shared {
            files: Files(Env { disk: patient_disk.clone(), runtime: env.runtime.clone() }),
            plain_files: Files(env),
            patient_disk,
            segments: OpenSegments::new(config.max_open_files.saturating_sub(2 * writers)),
            memory: Memory::new(config.memory_bytes),
            trash: Trash::default(),
            stats: RefCell::default(),
            logs: RefCell::default(),
            may_have_compacted_logs: Cell::new(false),
            moved: RefCell::default(),
            moved_signal: Signal::default(),
            writers: Permits::new(writers),
            turnstile: Permits::new(1),
            closing: Cell::new(false),
            tasks: Cell::new(0),
            task_ended: Signal::default(),
            tunables: Cell::new(config.tunables()),
            retuned: Signal::default(),
            config,
        })
    }

    pub fn runtime(&self) -> &dyn Runtime {
        &*self.files.0.runtime
    }

    pub fn segment_caching(&self) -> Caching {
        if self.config.direct_io { Caching::Direct } else { Caching::Buffered }
    }

    pub fn count(&self, change: impl FnOnce(&mut StoreStats)) {
        change(&mut self.stats.borrow_mut());
    }

    /// Comes before a chore that thousands of logs may have at once, and that takes a writer. They wait here and not in
    /// the writers' queue, where each write that a producer needs would wait for them all.
    pub async fn turn_for_chore(&self) {
        let _alone = self.turnstile.take().await;
        drop(self.writers.take().await);
    }

    /// Starts a task that [`Shared::tasks_ended`] waits for.
    pub fn spawn(self: &Rc<Self>, priority: Priority, task: impl Future<Output = ()> + 'static) {
        let shared = self.clone();
        self.tasks.update(|tasks| tasks + 1);
        let counted = async move {
            task.await;
            shared.tasks.update(|tasks| tasks - 1);
            shared.task_ended.notify();
        };
        self.runtime().spawn(priority, Box::pin(counted));
    }

    /// Runs `work` to its end even if the caller stops waiting.
    pub async fn run_to_end<T: 'static>(self: &Rc<Self>, work: impl Future<Output = T> + 'static) -> T {
        let slot = Rc::new((Cell::new(None), Signal::default()));
        let sender = slot.clone();
        self.spawn(Priority::Foreground, async move {
            sender.0.set(Some(work.await));
            sender.1.notify();
        });
        slot.1.until(|| slot.0.take()).await
    }

    pub async fn tasks_ended(&self) {
        self.task_ended.until(|| (self.tasks.get() == 0).then_some(())).await;
    }

    /// Waits until `ready`, which is asked after each notice on `signal`, or until `deadline`.
    pub async fn wait(&self, signal: &Signal, deadline: Duration, ready: impl Fn() -> bool) {
        select(pin!(signal.until(|| ready().then_some(()))), self.runtime().sleep_until(deadline)).await;
    }
}

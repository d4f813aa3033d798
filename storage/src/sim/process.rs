//! A simulated process: tasks and open files that die together.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::disk::SimDisk;
use super::executor::{Alive, Executor};
use super::operations::Mount;
use crate::env::{Env, LocalFuture, Priority, Runtime};

/// One run of a program. All of a node's shards may share it.
#[derive(Clone)]
pub struct Process {
    executor: Rc<Executor>,
    disk: SimDisk,
    alive: Alive,
}

impl Process {
    pub(super) fn start(executor: Rc<Executor>, disk: SimDisk) -> Process {
        let alive = Rc::new(Cell::new(true));
        disk.attach(alive.clone());
        Process { executor, disk, alive }
    }

    pub fn env(&self) -> Env {
        Env { disk: Rc::new(Mount::new(self.disk.clone(), self.alive.clone())), runtime: Rc::new(self.clone()) }
    }

    /// `kill -9`. Its tasks are dropped, and each of its disk operations in flight happens now, in part, or never.
    /// What it had written stays with the kernel. Any later disk operation through its [`Env`] fails.
    pub fn kill(&self) {
        self.alive.set(false);
        self.disk.bury_dead();
    }
}

impl Runtime for Process {
    fn now(&self) -> Duration {
        self.executor.now()
    }

    fn wall_clock_ms(&self) -> i64 {
        self.executor.wall_clock_ms()
    }

    fn sleep_until(&self, deadline: Duration) -> LocalFuture<()> {
        self.executor.sleep_until(deadline)
    }

    /// Priorities make no difference: tasks run in any order.
    fn spawn(&self, _: Priority, task: LocalFuture<()>) {
        if self.alive.get() {
            self.executor.spawn(self.alive.clone(), task);
        }
    }

    /// Takes a little time, so that I/O can finish meanwhile.
    fn yield_now(&self) -> LocalFuture<()> {
        let process = self.clone();
        Box::pin(async move {
            let pause = Duration::from_micros(process.executor.rng().u64(1..=20));
            process.sleep(pause).await;
        })
    }

    fn random(&self) -> u64 {
        self.executor.rng().u64(..)
    }
}

//! Holds woken tasks back until the driver lets the executor have them.
//!
//! The executor cannot tell when our ring needs a turn, and it counts our sleep as foreground work. So it is given one
//! round of tasks at a time, and the driver has control again when each has been polled once.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bobbin_storage::env::{LocalFuture, Priority};
use slab::Slab;

use super::bell::{Bell, Door};
use super::executor::Queues;

struct Task {
    priority: Priority,
    /// The future, until the executor takes it.
    unstarted: Option<LocalFuture<()>>,
    /// The executor's own waker. It is absent while the executor has the task in a queue.
    resume: Option<Waker>,
}

pub(super) struct Tasks {
    door: Arc<Door>,
    table: RefCell<Slab<Task>>,
    /// The keys of woken tasks, by priority. One may be stale, which costs another task a needless poll.
    woken: [RefCell<VecDeque<usize>>; 2],
    /// Tasks of this round that the executor has yet to poll.
    unpolled: Cell<usize>,
    driver: Cell<Option<Waker>>,
    stopping: Cell<bool>,
}

impl Tasks {
    pub fn new(door: Arc<Door>) -> Tasks {
        Tasks {
            door,
            table: RefCell::default(),
            woken: Default::default(),
            unpolled: Cell::default(),
            driver: Cell::default(),
            stopping: Cell::default(),
        }
    }

    pub fn spawn(&self, priority: Priority, future: LocalFuture<()>) {
        if !self.stopping.get() {
            let key = self.table.borrow_mut().insert(Task { priority, unstarted: Some(future), resume: None });
            self.woken[priority as usize].borrow_mut().push_back(key);
        }
    }

    pub fn any_woken(&self, priority: Priority) -> bool {
        self.collect_wakes();
        !self.woken[priority as usize].borrow().is_empty()
    }

    /// Not the same as asking about each priority in turn: the second look could collect a wake for the first.
    pub fn none_woken(&self) -> bool {
        self.collect_wakes();
        self.woken.iter().all(|keys| keys.borrow().is_empty())
    }

    fn collect_wakes(&self) {
        let table = self.table.borrow();
        self.door.collect(|key| {
            if let Some(task) = table.get(key) {
                self.woken[task.priority as usize].borrow_mut().push_back(key);
            }
        });
    }

    /// Polls, once each, up to `most` of the tasks that [`Tasks::any_woken`] has found.
    pub async fn run_round(self: &Rc<Self>, queues: &Queues, priority: Priority, most: usize) {
        let next = || self.woken[priority as usize].borrow_mut().pop_front();
        std::iter::from_fn(next).take(most).for_each(|key| self.release(queues, key));
        self.round_ends().await;
    }

    /// Drops every task's future, and any that is spawned later.
    pub async fn stop(self: &Rc<Self>, queues: &Queues) {
        self.stopping.set(true);
        let keys: Vec<usize> = self.table.borrow().iter().map(|(key, _)| key).collect();
        keys.into_iter().for_each(|key| self.release(queues, key));
        self.round_ends().await;
    }

    fn release(self: &Rc<Self>, queues: &Queues, key: usize) {
        let mut table = self.table.borrow_mut();
        let Some(task) = table.get_mut(key) else { return };
        let (priority, unstarted, resume) = (task.priority, task.unstarted.take(), task.resume.take());
        drop(table);
        self.unpolled.update(|count| count + usize::from(unstarted.is_some() || resume.is_some()));
        if let Some(future) = unstarted {
            queues.spawn(priority, self.clone().supervise(key, future));
        } else if let Some(resume) = resume {
            resume.wake();
        }
    }

    async fn round_ends(&self) {
        poll_fn(|cx| {
            if self.unpolled.get() == 0 {
                return Poll::Ready(());
            }
            self.driver.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await
    }

    /// What the executor runs for a task.
    async fn supervise(self: Rc<Self>, key: usize, mut future: LocalFuture<()>) {
        let bell = Bell::new(self.door.clone(), key);
        let waker = Waker::from(bell.clone());
        poll_fn(|executor| {
            bell.rearm();
            if self.stopping.get() || future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
                return Poll::Ready(());
            }
            self.table.borrow_mut()[key].resume = Some(executor.waker().clone());
            self.polled();
            Poll::Pending
        })
        .await;
        bell.silence();
        drop(future);
        self.table.borrow_mut().remove(key);
        self.polled();
    }

    fn polled(&self) {
        self.unpolled.update(|count| count - 1);
        if self.unpolled.get() == 0
            && let Some(driver) = self.driver.take()
        {
            driver.wake();
        }
    }
}

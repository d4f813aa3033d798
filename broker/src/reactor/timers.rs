//! A shard's timers, in order of deadline. They cost nothing while they wait.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// The time on the clock that all shards share.
pub(super) fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// The deadline in milliseconds, rounded up so that near ones share a wake-up, and a serial number.
type Key = (u64, u64);

#[derive(Default)]
pub(super) struct Timers {
    waiting: RefCell<BTreeMap<Key, Waker>>,
    serial: Cell<u64>,
}

impl Timers {
    pub fn sleep_until(self: &Rc<Self>, deadline: Duration) -> Sleep {
        let deadline_ms = deadline.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX);
        self.serial.update(|serial| serial + 1);
        Sleep { timers: self.clone(), deadline, key: (deadline_ms, self.serial.get()) }
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.waiting.borrow().first_key_value().map(|(key, _)| Duration::from_millis(key.0))
    }

    pub fn fire(&self, now: Duration) {
        while self.next_deadline().is_some_and(|deadline| deadline <= now) {
            let due = self.waiting.borrow_mut().pop_first();
            due.into_iter().for_each(|(_, waker)| waker.wake());
        }
    }
}

pub(super) struct Sleep {
    timers: Rc<Timers>,
    deadline: Duration,
    key: Key,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if now() >= self.deadline {
            return Poll::Ready(());
        }
        let mut waiting = self.timers.waiting.borrow_mut();
        waiting.entry(self.key).and_modify(|waker| waker.clone_from(cx.waker())).or_insert_with(|| cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.timers.waiting.borrow_mut().remove(&self.key);
    }
}

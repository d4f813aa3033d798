//! A queue of timers for a [`super::Runtime`], in order of deadline. They cost nothing while they wait.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// The deadline in milliseconds, rounded up so that near ones share a wake-up, and a serial number.
type Key = (u64, u64);

/// One shard's timers. It has no clock of its own.
#[derive(Default)]
pub struct Timers {
    waiting: RefCell<BTreeMap<Key, Waker>>,
    serial: Cell<u64>,
}

impl Timers {
    /// Resolves when it is polled with `now()` at or past `deadline`. Dropping it frees its place in the queue.
    pub fn sleep_until<C>(self: &Rc<Self>, deadline: Duration, now: C) -> impl Future<Output = ()> + Unpin + use<C>
    where
        C: Fn() -> Duration + Unpin,
    {
        let deadline_ms = deadline.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX);
        self.serial.update(|serial| serial + 1);
        Sleep { timers: self.clone(), deadline, key: (deadline_ms, self.serial.get()), now }
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<Duration> {
        self.waiting.borrow().first_key_value().map(|(key, _)| Duration::from_millis(key.0))
    }

    /// Wakes those that are due.
    #[inline]
    pub fn fire(&self, now: Duration) {
        while self.next_deadline().is_some_and(|deadline| deadline <= now) {
            let due = self.waiting.borrow_mut().pop_first();
            due.into_iter().for_each(|(_, waker)| waker.wake());
        }
    }
}

struct Sleep<C> {
    timers: Rc<Timers>,
    deadline: Duration,
    key: Key,
    now: C,
}

impl<C: Fn() -> Duration> Future for Sleep<C> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if (self.now)() >= self.deadline {
            return Poll::Ready(());
        }
        let mut waiting = self.timers.waiting.borrow_mut();
        waiting.entry(self.key).and_modify(|waker| waker.clone_from(cx.waker())).or_insert_with(|| cx.waker().clone());
        Poll::Pending
    }
}

impl<C> Drop for Sleep<C> {
    fn drop(&mut self) {
        self.timers.waiting.borrow_mut().remove(&self.key);
    }
}

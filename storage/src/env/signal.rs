//! Lets tasks on one shard wait for a condition.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use slab::Slab;

/// A condition variable for tasks on one shard.
#[derive(Default)]
pub struct Signal {
    waiting: RefCell<Slab<Option<Waker>>>,
}

impl Signal {
    /// Makes every waiting task look at its condition again.
    pub fn notify(&self) {
        let mut waiting = self.waiting.borrow_mut();
        if !waiting.is_empty() {
            waiting.iter_mut().filter_map(|(_, waker)| waker.take()).for_each(Waker::wake);
        }
    }

    /// Waits until `check` gives a value. It is asked now and after each [`Signal::notify`]. Safe to drop midway.
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        let mut seat = Seat { signal: self, key: None };
        poll_fn(|cx| match check() {
            Some(value) => Poll::Ready(value),
            None => {
                seat.take(cx.waker());
                Poll::Pending
            }
        })
        .await
    }
}

struct Seat<'a> {
    signal: &'a Signal,
    key: Option<usize>,
}

impl Seat<'_> {
    fn take(&mut self, waker: &Waker) {
        let mut waiting = self.signal.waiting.borrow_mut();
        let key = *self.key.get_or_insert_with(|| waiting.insert(None));
        if !waiting[key].as_ref().is_some_and(|known| known.will_wake(waker)) {
            waiting[key] = Some(waker.clone());
        }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.signal.waiting.borrow_mut().remove(key);
        }
    }
}

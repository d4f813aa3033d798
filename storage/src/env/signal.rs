//! Lets tasks on one shard wait for a condition.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use slab::Slab;

/// A condition variable for tasks on one shard.
#[derive(Default)]
pub struct Signal(RefCell<Round>);

/// Those that have come since the last notification. So one costs no more for a crowd that has been woken, or has left.
#[derive(Default)]
struct Round {
    number: u64,
    waiting: Slab<Waker>,
}

impl Signal {
    /// Makes every waiting task look at its condition again.
    pub fn notify(&self) {
        let mut round = self.0.borrow_mut();
        if !round.waiting.is_empty() {
            round.number += 1;
            round.waiting.drain().for_each(Waker::wake);
        }
    }

    /// Waits until `check` gives a value. It is asked now and after each [`Signal::notify`]. Safe to drop midway.
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        let mut seat = Seat { signal: self, round: NO_ROUND, key: 0 };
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

const NO_ROUND: u64 = u64::MAX;

struct Seat<'a> {
    signal: &'a Signal,
    /// The key means nothing in any other.
    round: u64,
    key: usize,
}

impl Seat<'_> {
    fn take(&mut self, waker: &Waker) {
        let mut round = self.signal.0.borrow_mut();
        if self.round == round.number {
            round.waiting[self.key].clone_from(waker);
        } else {
            (self.round, self.key) = (round.number, round.waiting.insert(waker.clone()));
        }
    }
}

impl Drop for Seat<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.round != NO_ROUND {
            let mut round = self.signal.0.borrow_mut();
            if self.round == round.number {
                round.waiting.remove(self.key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_notification_visits_only_those_that_have_waited_since_the_last() {
        let signal = Signal::default();
        let waiting = || signal.0.borrow().waiting.len();
        let mut crowd: Vec<_> = (0..1000).map(|_| Box::pin(signal.until(|| None::<()>))).collect();
        assert!(crowd.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        assert_eq!(waiting(), 1000);
        signal.notify();
        assert_eq!(waiting(), 0);

        // It gets the key that the first of the crowd had.
        let mut last = crowd.pop().unwrap();
        assert!((0..2).all(|_| last.as_mut().now_or_never().is_none()));
        drop(crowd);
        assert_eq!(waiting(), 1);
        drop(last);
        assert_eq!(waiting(), 0);
    }
}

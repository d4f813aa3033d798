//! A semaphore for tasks on one shard.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};

/// First come, first served. A returned permit wakes one task, however many thousands wait.
pub(crate) struct Permits {
    total: usize,
    taken: Cell<usize>,
    waiting: RefCell<BTreeMap<u64, Waker>>,
    tickets: Cell<u64>,
}

pub(crate) struct Permit<'a>(&'a Permits);

impl Permits {
    pub fn new(total: usize) -> Permits {
        Permits { total, taken: Cell::new(0), waiting: RefCell::default(), tickets: Cell::new(0) }
    }

    /// Safe to drop midway.
    pub async fn take(&self) -> Permit<'_> {
        let place = Place { permits: self, ticket: self.tickets.replace(self.tickets.get() + 1) };
        poll_fn(|cx| {
            let mut waiting = self.waiting.borrow_mut();
            let is_next = waiting.first_key_value().is_none_or(|(first, _)| *first == place.ticket);
            if is_next && let Some(permit) = self.try_take() {
                return Poll::Ready(permit);
            }
            waiting.insert(place.ticket, cx.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// Takes a free permit, even ahead of a task that has been woken for it.
    pub fn try_take(&self) -> Option<Permit<'_>> {
        (self.taken.get() < self.total).then(|| {
            self.taken.update(|taken| taken + 1);
            Permit(self)
        })
    }

    pub fn total(&self) -> usize {
        self.total
    }

    fn wake_next(&self) {
        if self.taken.get() < self.total
            && let Some((_, first)) = self.waiting.borrow().first_key_value()
        {
            first.wake_by_ref();
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.taken.update(|taken| taken - 1);
        self.0.wake_next();
    }
}

struct Place<'a> {
    permits: &'a Permits,
    ticket: u64,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if self.permits.waiting.borrow_mut().remove(&self.ticket).is_some() {
            self.permits.wake_next();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn permits_go_out_in_order_of_asking_past_those_who_gave_up() {
        let permits = Permits::new(1);
        let held = permits.try_take().unwrap();
        let [mut first, mut second, mut third] = [(); 3].map(|()| Box::pin(permits.take()));
        assert!([&mut first, &mut second, &mut third].into_iter().all(|waiter| waiter.now_or_never().is_none()));
        drop((held, first));
        assert!((&mut third).now_or_never().is_none());
        drop(second.now_or_never().unwrap());
        assert!(third.now_or_never().is_some());
    }
}

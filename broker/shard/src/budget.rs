//! Memory credits: a limit that requests draw on, and wait for.

use std::cell::Cell;
use std::rc::Rc;

use bobbin_storage::env::Signal;

/// A number of bytes that one shard may have in use for one purpose.
pub struct Budget {
    limit_bytes: usize,
    used_bytes: Cell<usize>,
    waiting: Cell<usize>,
    freed: Signal,
    wanted: Signal,
}

/// Bytes drawn from a [`Budget`]. They go back when this is dropped.
pub struct Credit {
    budget: Rc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit_bytes: usize) -> Rc<Budget> {
        let (used_bytes, waiting, freed, wanted) = Default::default();
        Rc::new(Budget { limit_bytes, used_bytes, waiting, freed, wanted })
    }

    /// Draws `bytes` if they fit.
    pub fn try_draw(self: &Rc<Self>, bytes: usize) -> Option<Credit> {
        (self.used_bytes.get().saturating_add(bytes) <= self.limit_bytes).then(|| self.overdraw(bytes))
    }

    /// Waits until `bytes` fit. More than the whole limit fits once nothing else is drawn, so nobody waits for ever.
    pub async fn draw(self: &Rc<Self>, bytes: usize) -> Credit {
        let attempt = || self.try_draw(bytes).or_else(|| (self.used_bytes.get() == 0).then(|| self.overdraw(bytes)));
        if let Some(credit) = attempt() {
            return credit;
        }
        let _waiter = Waiter::join(self);
        self.freed.until(attempt).await
    }

    /// Accounts for memory that is in use already, whether or not it fits.
    pub fn overdraw(self: &Rc<Self>, bytes: usize) -> Credit {
        self.used_bytes.set(self.used_bytes.get() + bytes);
        Credit { budget: self.clone(), bytes }
    }

    pub fn is_spent(&self) -> bool {
        self.used_bytes.get() >= self.limit_bytes
    }

    /// Resolves once somebody is waiting in [`Budget::draw`].
    pub async fn contended(&self) {
        self.wanted.until(|| (self.waiting.get() > 0).then_some(())).await;
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        self.budget.used_bytes.set(self.budget.used_bytes.get() - self.bytes);
        self.budget.freed.notify();
    }
}

struct Waiter<'a>(&'a Budget);

impl<'a> Waiter<'a> {
    fn join(budget: &'a Budget) -> Waiter<'a> {
        budget.waiting.set(budget.waiting.get() + 1);
        budget.wanted.notify();
        Waiter(budget)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.waiting.set(self.0.waiting.get() - 1);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_draw_waits_until_enough_is_returned() {
        let budget = Budget::new(100);
        let first = budget.try_draw(60).unwrap();
        let mut second = pin!(budget.draw(60));
        assert!(budget.contended().now_or_never().is_none());
        assert!(second.as_mut().now_or_never().is_none());
        assert!(budget.contended().now_or_never().is_some());
        drop(first);
        assert!(second.now_or_never().is_some());
        assert!(budget.contended().now_or_never().is_none());
    }

    #[test]
    fn more_than_the_limit_fits_alone() {
        let budget = Budget::new(100);
        let huge = budget.draw(1000).now_or_never().unwrap();
        assert!(budget.is_spent() && budget.try_draw(1).is_none());
        drop(huge);
        assert!(!budget.is_spent());
    }
}

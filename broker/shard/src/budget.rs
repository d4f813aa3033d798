//! Memory credits: a limit that requests draw on, and wait for.

use std::cell::Cell;
use std::rc::Rc;

use bobbin_storage::env::Signal;

/// A number of bytes that one shard may have in use for one purpose.
///
/// One credit at a time may be an overdraft, of any size and outside the limit. So whoever wants more than the whole
/// limit gets it in the end, and holders that all want to grow do not wait on each other for ever.
pub struct Budget {
    limit_bytes: usize,
    used_bytes: Cell<usize>,
    overdrawn: Cell<bool>,
    waiting: Cell<usize>,
    freed: Signal,
    wanted: Signal,
}

/// Bytes drawn from a [`Budget`]. They go back when this is dropped.
pub struct Credit {
    budget: Rc<Budget>,
    bytes: usize,
    is_overdraft: bool,
}

impl Budget {
    pub fn new(limit_bytes: usize) -> Rc<Budget> {
        let (used_bytes, overdrawn, waiting, freed, wanted) = Default::default();
        Rc::new(Budget { limit_bytes, used_bytes, overdrawn, waiting, freed, wanted })
    }

    /// Draws `bytes` if they fit.
    pub fn try_draw(self: &Rc<Self>, bytes: usize) -> Option<Credit> {
        self.fits(bytes).then(|| self.charge(bytes))
    }

    /// Accounts for memory that is in use already, whether or not it fits.
    pub fn charge(self: &Rc<Self>, bytes: usize) -> Credit {
        let mut credit = Credit { budget: self.clone(), bytes: 0, is_overdraft: false };
        credit.charge(bytes);
        credit
    }

    pub fn is_spent(&self) -> bool {
        self.used_bytes.get() >= self.limit_bytes
    }

    /// Resolves once somebody is waiting in [`Credit::grow`].
    pub async fn contended(&self) {
        self.wanted.until(|| (self.waiting.get() > 0).then_some(())).await;
    }

    fn fits(&self, bytes: usize) -> bool {
        self.used_bytes.get().saturating_add(bytes) <= self.limit_bytes
    }
}

impl Credit {
    /// Adds memory that is in use already, whether or not it fits.
    pub fn charge(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.budget.used_bytes.update(|used| used + bytes);
    }

    /// Waits until `bytes` more fit, or until this can be the overdraft.
    pub async fn grow(&mut self, bytes: usize) {
        if !self.try_grow(bytes) {
            let budget = self.budget.clone();
            let _waiter = Waiter::join(&budget);
            budget.freed.until(|| self.try_grow(bytes).then_some(())).await;
        }
    }

    fn try_grow(&mut self, bytes: usize) -> bool {
        if !self.is_overdraft && self.budget.fits(bytes) {
            self.charge(bytes);
            return true;
        }
        self.is_overdraft = self.is_overdraft || !self.budget.overdrawn.replace(true);
        self.is_overdraft
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        self.budget.used_bytes.update(|used| used - self.bytes);
        if self.is_overdraft {
            self.budget.overdrawn.set(false);
        }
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

    fn drawn(budget: &Rc<Budget>, bytes: usize) -> Credit {
        let mut credit = budget.charge(0);
        credit.grow(bytes).now_or_never().unwrap();
        credit
    }

    #[test]
    fn growth_waits_until_enough_is_returned() {
        let budget = Budget::new(100);
        let (first, _overdraft, mut third) = (drawn(&budget, 60), drawn(&budget, 60), budget.charge(0));
        let mut growing = pin!(third.grow(60));
        assert!(budget.contended().now_or_never().is_none());
        assert!(growing.as_mut().now_or_never().is_none());
        assert!(budget.contended().now_or_never().is_some());
        drop(first);
        assert!(growing.now_or_never().is_some());
        assert!(budget.contended().now_or_never().is_none());
    }

    #[test]
    fn one_overdraft_at_a_time_leaves_the_limit_to_others() {
        let budget = Budget::new(100);
        let (mut huge, mut small) = (drawn(&budget, 1000), drawn(&budget, 100));
        assert!(huge.grow(1000).now_or_never().is_some());
        assert!(budget.is_spent() && small.grow(1).now_or_never().is_none());
        drop(huge);
        assert!(small.grow(1).now_or_never().is_some());
    }
}

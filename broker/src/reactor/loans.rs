//! Bytes that zero-copy sends have lent to the kernel.
//!
//! Such a send completes twice: with its result, and with a notification once the peer has acknowledged the bytes. Until
//! then the kernel may read them again. A loan outlives its send, its socket and, if need be, its shard.

use std::cell::{Cell, RefCell};
use std::mem;
use std::rc::Rc;

use bobbin_storage::env::Signal;
use bytes::Bytes;
use rustc_hash::FxHashMap;

/// Below this, pinning pages and a second completion cost more than the copy.
const MIN_SEND_BYTES: usize = 32 << 10;
/// Each part pins at least a page, so many short ones are better copied.
const MIN_MEAN_PART_BYTES: usize = 4 << 10;
/// All that a send offers counts as locked memory, however little of it the socket takes.
const MAX_SEND_BYTES: usize = 512 << 10;
const MAX_SEND_PARTS: usize = MAX_SEND_BYTES / MIN_MEAN_PART_BYTES;
/// What one connection may have on loan. Beyond that its sends are copied, so none waits for a notification.
pub(super) const MAX_LENT_BYTES: usize = 4 << 20;
/// Large sends that a shard copies after the kernel has refused to lock memory, before it asks again.
const PAUSE_SENDS: u32 = 64;
/// Empty lists kept for later loans.
const SPARE_LISTS: usize = 64;

/// What a shard's zero-copy sends have come to.
#[derive(Clone, Copy, Debug, Default)]
pub struct ZeroCopyStats {
    pub sends: u64,
    pub sent_bytes: u64,
    /// Connections that have gone back to plain sends for good.
    pub fallbacks: u64,
    /// Large sends that were copied because too much was on loan.
    pub over_limit: u64,
}

/// One connection's part in the loans.
#[derive(Default)]
pub(super) struct Lender {
    lent_bytes: Cell<usize>,
    fallen_back: Cell<bool>,
    repaid: Signal,
}

impl Lender {
    pub fn lent_bytes(&self) -> usize {
        self.lent_bytes.get()
    }

    pub async fn all_repaid(&self) {
        self.repaid.until(|| (self.lent_bytes.get() == 0).then_some(())).await;
    }
}

/// The bytes of one send. They are references into the caches, which count them for as long as they are held.
pub(super) struct Loan {
    parts: Vec<Bytes>,
    size_bytes: usize,
    lender: Rc<Lender>,
    /// The notification of a send that failed says "copied", which tells nothing about the route.
    failed: bool,
}

impl Loan {
    pub fn parts(&self) -> &[Bytes] {
        &self.parts
    }
}

/// A ring's open loans, by the tag of their sends.
#[derive(Default)]
pub(super) struct Loans {
    open: RefCell<FxHashMap<u64, Loan>>,
    spare_lists: RefCell<Vec<Vec<Bytes>>>,
    paused_sends: Cell<u32>,
    stats: RefCell<ZeroCopyStats>,
}

impl Loans {
    pub fn stats(&self) -> ZeroCopyStats {
        *self.stats.borrow()
    }

    /// The start of `parts`, if that is worth sending without a copy and the limits allow it.
    #[inline]
    pub fn offer(&self, lender: &Rc<Lender>, parts: &[Bytes]) -> Option<Loan> {
        if lender.fallen_back.get() {
            return None;
        }
        let parts = &parts[..parts.len().min(MAX_SEND_PARTS)];
        let size_bytes = parts.iter().map(Bytes::len).sum::<usize>().min(MAX_SEND_BYTES);
        let pays = size_bytes >= MIN_SEND_BYTES.max(parts.len() * MIN_MEAN_PART_BYTES);
        (pays && self.admit(lender, size_bytes)).then(|| self.draw_up(lender, parts, size_bytes))
    }

    fn admit(&self, lender: &Lender, size_bytes: usize) -> bool {
        let paused = self.paused_sends.replace(self.paused_sends.get().saturating_sub(1)) > 0;
        let admitted = !paused && lender.lent_bytes.get() + size_bytes <= MAX_LENT_BYTES;
        self.stats.borrow_mut().over_limit += u64::from(!admitted);
        admitted
    }

    fn draw_up(&self, lender: &Rc<Lender>, parts: &[Bytes], size_bytes: usize) -> Loan {
        let (mut list, mut left_bytes) = (self.spare_lists.borrow_mut().pop().unwrap_or_default(), size_bytes);
        for part in parts {
            let taken_bytes = part.len().min(left_bytes);
            list.extend((taken_bytes > 0).then(|| part.slice(..taken_bytes)));
            left_bytes -= taken_bytes;
        }
        Loan { parts: list, size_bytes, lender: lender.clone(), failed: false }
    }

    pub fn open(&self, tag: u64, loan: Loan) {
        loan.lender.lent_bytes.update(|lent| lent + loan.size_bytes);
        self.open.borrow_mut().insert(tag, loan);
    }

    /// Takes a send's first completion.
    pub fn sent(&self, tag: u64, code: i32, notification_follows: bool) {
        if let Ok(sent_bytes) = u64::try_from(code) {
            let mut stats = self.stats.borrow_mut();
            stats.sends += 1;
            stats.sent_bytes += sent_bytes;
        } else if let Some(loan) = self.open.borrow_mut().get_mut(&tag) {
            loan.failed = true;
        }
        if !notification_follows {
            self.repay(tag, false);
        }
    }

    /// The kernel is done with a send's bytes.
    pub fn repay(&self, tag: u64, copied: bool) {
        let Some(Loan { mut parts, size_bytes, lender, failed }) = self.open.borrow_mut().remove(&tag) else { return };
        if copied && !failed {
            self.fall_back(&lender);
        }
        lender.lent_bytes.update(|lent| lent - size_bytes);
        lender.repaid.notify();
        parts.clear();
        let mut spare_lists = self.spare_lists.borrow_mut();
        if spare_lists.len() < SPARE_LISTS {
            spare_lists.push(parts);
        }
    }

    /// Learns from a send's error. True if it was zero copy that the kernel refused, so that a plain send may work.
    pub fn refused(&self, lender: &Lender, code: Option<i32>) -> bool {
        match code {
            Some(libc::ENOMEM | libc::ENOBUFS) => {
                self.paused_sends.set(PAUSE_SENDS);
                self.stats.borrow_mut().over_limit += 1;
            }
            // The kernel lacks the operation or its report of copies, or the socket's protocol does.
            Some(libc::EINVAL | libc::EOPNOTSUPP) => self.fall_back(lender),
            _ => return false,
        }
        true
    }

    fn fall_back(&self, lender: &Lender) {
        self.stats.borrow_mut().fallbacks += u64::from(!lender.fallen_back.replace(true));
    }
}

impl Drop for Loans {
    /// A stopping shard does not wait for notifications. It leaks the bytes, so that nothing else is sent in their place.
    fn drop(&mut self) {
        self.open.get_mut().drain().for_each(|(_, loan)| mem::forget(loan.parts));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(count: usize, each_bytes: usize) -> Vec<Bytes> {
        vec![vec![0; each_bytes].into(); count]
    }

    #[test]
    fn only_large_sends_of_large_parts_are_lent() {
        let (loans, lender) = (Loans::default(), Rc::default());
        assert!(loans.offer(&lender, &parts(1, MIN_SEND_BYTES - 1)).is_none());
        assert!(loans.offer(&lender, &parts(1000, 1000)).is_none());
        let loan = loans.offer(&lender, &parts(3, 300 << 10)).unwrap();
        assert_eq!(loan.parts().iter().map(Bytes::len).collect::<Vec<_>>(), [300 << 10, 212 << 10]);
    }

    #[test]
    fn a_connection_at_its_limit_copies_until_a_loan_is_repaid() {
        let (loans, lender, reply) = (Loans::default(), Rc::default(), parts(1, MAX_SEND_BYTES));
        for (tag, loan) in (0..).zip(std::iter::from_fn(|| loans.offer(&lender, &reply))) {
            loans.open(tag, loan);
            loans.sent(tag, 1, true);
        }
        assert_eq!((lender.lent_bytes(), loans.stats().over_limit), (MAX_LENT_BYTES, 1));
        assert!(loans.offer(&Rc::default(), &reply).is_some());
        loans.repay(0, false);
        assert!(loans.offer(&lender, &reply).is_some());
    }

    #[test]
    fn a_lack_of_locked_memory_passes_and_a_lack_of_support_does_not() {
        let (loans, lender, reply) = (Loans::default(), Rc::default(), parts(1, MAX_SEND_BYTES));
        loans.open(0, loans.offer(&lender, &reply).unwrap());
        loans.sent(0, -libc::ENOMEM, true);
        loans.repay(0, true);
        assert!(loans.refused(&lender, Some(libc::ENOMEM)));
        assert_eq!((0..1000).position(|_| loans.offer(&lender, &reply).is_some()), Some(PAUSE_SENDS as usize));

        assert!(!loans.refused(&lender, Some(libc::EPIPE)));
        assert!(loans.refused(&lender, Some(libc::EINVAL)));
        assert!((0..1000).all(|_| loans.offer(&lender, &reply).is_none()));
    }
}

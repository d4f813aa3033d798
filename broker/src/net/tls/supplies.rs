//! The buffers that a shard's TLS connections share, each only while it has something to send.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use bobbin_shard::{Budget, Credit};

use super::session::{MAX_PLAIN_BYTES, OVERHEAD_BYTES};
use crate::net::crowd::{Crowd, Rent};

/// Any connection can have this much, so all are served when the budget is spent.
const SMALL_BYTES: usize = 2 << 10;
/// Beyond this, a larger send saves no time and leaves the CPU's cache.
pub(super) const LARGE_BYTES: usize = 16 * (MAX_PLAIN_BYTES + OVERHEAD_BYTES);
/// A send is over within a turn of the ring, so a few buffers serve many connections.
const MAX_SPARES: usize = 16;

pub(in crate::net) struct Supplies {
    budget: Rc<Budget>,
    /// Absent for connections between nodes, which are few and never make way.
    crowd: Option<Rc<Crowd>>,
    spares: RefCell<Vec<Envelope>>,
    max_spares: usize,
    /// Where short parts are joined into one record.
    pub(super) staging: RefCell<Vec<u8>>,
}

/// Holds the records of one send.
pub(super) struct Envelope {
    pub bytes: Vec<u8>,
    credit: Option<Credit>,
}

impl Supplies {
    /// Spare buffers take no more than an eighth of the `budget_bytes` that `budget` has.
    pub fn for_clients(budget: Rc<Budget>, budget_bytes: usize, crowd: Rc<Crowd>) -> Rc<Supplies> {
        Supplies::new(budget, Some(crowd), (budget_bytes / 8 / LARGE_BYTES).min(MAX_SPARES))
    }

    pub fn for_nodes() -> Rc<Supplies> {
        Supplies::new(Budget::new(usize::MAX), None, MAX_SPARES)
    }

    fn new(budget: Rc<Budget>, crowd: Option<Rc<Crowd>>, max_spares: usize) -> Rc<Supplies> {
        Rc::new(Supplies { budget, crowd, spares: RefCell::default(), max_spares, staging: RefCell::default() })
    }

    /// One with room for `plain_bytes`, or for some of them.
    pub(super) fn envelope(&self, plain_bytes: usize) -> Envelope {
        let size_bytes = (plain_bytes + plain_bytes.div_ceil(MAX_PLAIN_BYTES) * OVERHEAD_BYTES).min(LARGE_BYTES);
        let large = if size_bytes > SMALL_BYTES { self.large(size_bytes) } else { None };
        large.unwrap_or_else(|| Envelope { bytes: vec![0; size_bytes.min(SMALL_BYTES)], credit: None })
    }

    fn large(&self, size_bytes: usize) -> Option<Envelope> {
        let spare = self.spares.borrow_mut().pop();
        if spare.as_ref().is_some_and(|spare| spare.bytes.len() >= size_bytes) {
            return spare;
        }
        let fresh = |credit| Envelope { bytes: vec![0; size_bytes], credit: Some(credit) };
        self.budget.try_draw(size_bytes).map(fresh).or(spare)
    }

    pub(super) fn recycle(&self, envelope: Envelope) {
        if envelope.credit.is_some() && self.spares.borrow().len() < self.max_spares {
            self.spares.borrow_mut().push(envelope);
        }
    }

    pub(super) fn rent(&self, bytes: usize) -> Option<Rent> {
        self.crowd.as_ref().map(|crowd| crowd.rent(bytes))
    }

    /// As [`Crowd::loiter`].
    pub(super) async fn loiter<T>(&self, bytes: usize, waiting: impl Future<Output = T>) -> io::Result<T> {
        let waiting = std::pin::pin!(waiting);
        match &self.crowd {
            Some(crowd) => crowd.loiter(bytes, waiting).await,
            None => Ok(waiting.await),
        }
    }
}

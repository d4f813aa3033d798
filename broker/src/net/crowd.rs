//! The memory that connections take just by being there, and who leaves when it runs out.
//!
//! It comes out of the budgets for requests and receive buffers, each in proportion. A connection that waits for the rest
//! of a handshake, a login or a TLS record *loiters*, and when there is no room the oldest loiterers are closed. An honest
//! client is never the oldest for long, so connections that stall cannot keep it out.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use bobbin_shard::{Budget, Credit};
use futures_util::future::{AbortHandle, Abortable};

/// Of a shard's memory for the network, the eighths that connections may take. The rest is always there for requests.
const EIGHTHS: usize = 6;
/// Clients that are let in get fewer, so that there is always room for another node to introduce itself.
const SETTLED_EIGHTHS: usize = 5;

pub(super) struct Crowd {
    all: Rc<Budget>,
    settled: Rc<Budget>,
    /// They pay a half, a quarter and a quarter.
    payers: [Rc<Budget>; 3],
    /// In the order in which they began.
    loiterers: RefCell<BTreeMap<u64, (AbortHandle, Rent)>>,
    tickets: Cell<u64>,
}

/// Memory that is counted until this is dropped.
pub(super) struct Rent {
    _shares: [Credit; 4],
    _settled: Option<Credit>,
}

impl Crowd {
    /// `payers` divide `memory_bytes` between them: a half, a quarter and a quarter.
    pub fn new(memory_bytes: usize, payers: [Rc<Budget>; 3]) -> Crowd {
        let [all, settled] = [EIGHTHS, SETTLED_EIGHTHS].map(|eighths| Budget::new(memory_bytes / 8 * eighths));
        Crowd { all, settled, payers, loiterers: RefCell::default(), tickets: Cell::new(0) }
    }

    /// A lasting place for a client, if there is one.
    pub fn settle(&self, bytes: usize) -> Option<Rent> {
        self.settled.try_draw(bytes).map(|credit| Rent { _settled: Some(credit), ..self.rent(bytes) })
    }

    /// A place for a client that had one on another shard.
    pub fn resettle(&self, bytes: usize) -> Rent {
        Rent { _settled: Some(self.settled.charge(bytes)), ..self.rent(bytes) }
    }

    /// Counts `bytes`, and closes as many loiterers as it takes to make room for them.
    pub fn rent(&self, bytes: usize) -> Rent {
        let [half, quarter, other_quarter] = &self.payers;
        let shares = [(&self.all, 1), (half, 2), (quarter, 4), (other_quarter, 4)];
        let rent = Rent { _shares: shares.map(|(budget, divisor)| budget.charge(bytes / divisor)), _settled: None };
        while self.all.is_spent()
            && let Some((_, (oldest, _))) = self.loiterers.borrow_mut().pop_first()
        {
            oldest.abort();
        }
        rent
    }

    /// Runs `waiting`, which holds `bytes`. It is dropped midway if newer connections need them.
    pub async fn loiter<T>(&self, bytes: usize, waiting: impl Future<Output = T>) -> io::Result<T> {
        let ((handle, registration), rent) = (AbortHandle::new_pair(), self.rent(bytes));
        let ticket = Ticket { crowd: self, number: self.tickets.replace(self.tickets.get() + 1) };
        self.loiterers.borrow_mut().insert(ticket.number, (handle, rent));
        let evicted = |_| io::Error::new(io::ErrorKind::OutOfMemory, "it stalled, and newer ones needed its memory");
        Abortable::new(waiting, registration).await.map_err(evicted)
    }
}

struct Ticket<'a> {
    crowd: &'a Crowd,
    number: u64,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.crowd.loiterers.borrow_mut().remove(&self.number);
    }
}

#[cfg(test)]
impl Crowd {
    pub fn alone(memory_bytes: usize) -> Crowd {
        Crowd::new(memory_bytes, [2, 4, 4].map(|divisor| Budget::new(memory_bytes / divisor)))
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_oldest_loiterers_make_room() {
        let crowd = Crowd::alone(800);
        let mut loiterers: Vec<_> = (0..7).map(|_| Box::pin(crowd.loiter(100, pending::<()>()))).collect();
        let mut closed = || loiterers.iter_mut().map(|one| one.now_or_never().is_some()).collect::<Vec<_>>();
        assert_eq!(closed(), [false; 7]);
        assert_eq!(closed(), [true, true, false, false, false, false, false]);
    }

    #[test]
    fn clients_leave_room_for_newcomers_and_for_requests() {
        let crowd = Crowd::alone(800);
        let mut clients: Vec<_> = std::iter::from_fn(|| crowd.settle(100)).collect();
        assert_eq!(clients.len(), 5);
        assert!(crowd.loiter(50, async {}).now_or_never().unwrap().is_ok());
        assert!(crowd.payers[0].try_draw(150).is_some() && crowd.payers[0].try_draw(151).is_none());
        clients.pop();
        assert!(crowd.settle(100).is_some());
    }
}

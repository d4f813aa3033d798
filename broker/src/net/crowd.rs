//! The memory that connections take just by being there, and who leaves when it runs out.
//!
//! It comes out of the budgets for requests and receive buffers, each in proportion. A connection that waits for the rest
//! of a handshake, a login or a TLS record *loiters*, and when there is no room the oldest loiterers are closed. An honest
//! client is never the oldest for long, so connections that stall cannot keep it out. Likewise, a client that is
//! let in takes the place of the one that has gone longest without a request.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bobbin_shard::{Budget, Credit};
use futures_util::future::{AbortHandle, Abortable};

/// Of a shard's memory for the network, the eighths that connections may take. The rest is always there for requests.
const EIGHTHS: usize = 6;
/// Clients that are let in get fewer, so that there is always room for another node to introduce itself.
const SETTLED_EIGHTHS: usize = 5;
/// A client that is at work keeps its place, or too many of them would do nothing but displace each other.
const MIN_IDLE: Duration = Duration::from_secs(1);

pub(super) struct Crowd {
    all: Rc<Budget>,
    settled: Rc<Budget>,
    /// They pay a half, a quarter and a quarter.
    payers: [Rc<Budget>; 3],
    /// In the order in which they began.
    loiterers: RefCell<BTreeMap<u64, (AbortHandle, Rent)>>,
    /// By a time at which each made a request. It is brought up to date only when one has to go.
    residents: RefCell<BTreeMap<(Duration, u64), Resident>>,
    tickets: Cell<u64>,
}

struct Resident {
    times: Rc<Times>,
    close: Box<dyn FnOnce()>,
    _rent: (Rent, Credit),
}

struct Times {
    used_at: Cell<Duration>,
    listed_at: Cell<Duration>,
}

/// A client's place, until this is dropped or the client is displaced.
pub(super) struct Place<'a> {
    crowd: &'a Crowd,
    times: Rc<Times>,
    number: u64,
}

/// Memory that is counted until this is dropped.
pub(super) struct Rent {
    _shares: [Credit; 4],
}

impl Crowd {
    /// `payers` divide `memory_bytes` between them: a half, a quarter and a quarter.
    pub fn new(memory_bytes: usize, payers: [Rc<Budget>; 3]) -> Crowd {
        let [all, settled] = [EIGHTHS, SETTLED_EIGHTHS].map(|eighths| Budget::new(memory_bytes / 8 * eighths));
        Crowd {
            all,
            settled,
            payers,
            loiterers: RefCell::default(),
            residents: RefCell::default(),
            tickets: Cell::new(0),
        }
    }

    /// Closes idle clients until one more of `bytes` fits. False if all that are left are at work.
    pub fn make_room(&self, bytes: usize, now: Duration) -> bool {
        let mut residents = self.residents.borrow_mut();
        while self.settled.try_draw(bytes).is_none() {
            let Some(first) = residents.first_entry().filter(|first| first.key().0 + MIN_IDLE <= now) else {
                return false;
            };
            let ((listed_at, number), resident) = first.remove_entry();
            let used_at = resident.times.used_at.get();
            if used_at == listed_at {
                (resident.close)();
            } else {
                resident.times.listed_at.set(used_at);
                residents.insert((used_at, number), resident);
            }
        }
        true
    }

    /// Gives a client a place, whether or not there is room. `close` is called if it is displaced.
    pub fn settle(&self, bytes: usize, now: Duration, close: impl FnOnce() + 'static) -> Place<'_> {
        let (times, number) = (Rc::new(Times { used_at: now.into(), listed_at: now.into() }), self.next_number());
        let rent = (self.rent(bytes), self.settled.charge(bytes));
        let resident = Resident { times: times.clone(), close: Box::new(close), _rent: rent };
        self.residents.borrow_mut().insert((now, number), resident);
        Place { crowd: self, times, number }
    }

    /// Counts `bytes`, and closes as many loiterers as it takes to make room for them.
    pub fn rent(&self, bytes: usize) -> Rent {
        let [half, quarter, other_quarter] = &self.payers;
        let shares = [(&self.all, 1), (half, 2), (quarter, 4), (other_quarter, 4)];
        let rent = Rent { _shares: shares.map(|(budget, divisor)| budget.charge(bytes / divisor)) };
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
        let ticket = Ticket { crowd: self, number: self.next_number() };
        self.loiterers.borrow_mut().insert(ticket.number, (handle, rent));
        let evicted = |_| io::Error::new(io::ErrorKind::OutOfMemory, "it stalled, and newer ones needed its memory");
        Abortable::new(waiting, registration).await.map_err(evicted)
    }

    fn next_number(&self) -> u64 {
        self.tickets.replace(self.tickets.get() + 1)
    }
}

impl Place<'_> {
    #[inline]
    pub fn note_request(&self, now: Duration) {
        self.times.used_at.set(now);
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.crowd.residents.borrow_mut().remove(&(self.times.listed_at.get(), self.number));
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
mod tests {
    use std::future::pending;

    use futures_util::FutureExt;

    use super::*;

    fn crowd(memory_bytes: usize) -> Crowd {
        Crowd::new(memory_bytes, [2, 4, 4].map(|divisor| Budget::new(memory_bytes / divisor)))
    }

    #[test]
    fn the_oldest_loiterers_make_room() {
        let crowd = crowd(800);
        let mut loiterers: Vec<_> = (0..7).map(|_| Box::pin(crowd.loiter(100, pending::<()>()))).collect();
        let mut closed = || loiterers.iter_mut().map(|one| one.now_or_never().is_some()).collect::<Vec<_>>();
        assert_eq!(closed(), [false; 7]);
        assert_eq!(closed(), [true, true, false, false, false, false, false]);
    }

    #[test]
    fn clients_leave_room_for_newcomers_and_for_requests() {
        let (crowd, now) = (crowd(800), Duration::ZERO);
        let admit = || crowd.make_room(100, now).then(|| crowd.settle(100, now, || ()));
        let mut clients: Vec<_> = std::iter::from_fn(admit).collect();
        assert_eq!(clients.len(), 5);
        assert!(crowd.loiter(50, async {}).now_or_never().unwrap().is_ok());
        assert!(crowd.payers[0].try_draw(150).is_some() && crowd.payers[0].try_draw(151).is_none());
        clients.pop();
        assert!(admit().is_some());
    }

    #[test]
    fn the_client_that_has_been_idle_longest_is_displaced_and_none_that_is_at_work() {
        let (crowd, closed, second) = (crowd(800), Rc::new(RefCell::new(Vec::new())), Duration::from_secs);
        let settle = |id| {
            let closed = closed.clone();
            crowd.settle(100, second(id), move || closed.borrow_mut().push(id))
        };
        let clients: Vec<_> = (0..5).map(settle).collect();
        clients[0].note_request(second(10));
        clients[1].note_request(second(5));
        assert!(crowd.make_room(100, second(10)));
        assert_eq!(*closed.borrow(), [2]);
        assert!(!crowd.make_room(500, second(10)));
        assert_eq!(*closed.borrow(), [2, 3, 4, 1]);
        drop(clients);
        assert!(crowd.residents.borrow().is_empty());
    }
}

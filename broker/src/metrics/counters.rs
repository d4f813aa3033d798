//! What a shard counts as it serves connections.

use std::cell::Cell;
use std::time::Duration;

use super::requests::Requests;

#[derive(Clone, Debug, Default)]
pub struct Counter(Cell<u64>);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.set(self.0.get().wrapping_add(amount));
    }

    pub fn get(&self) -> u64 {
        self.0.get()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub connections_opened: Counter,
    pub connections_closed: Counter,
    pub connections_moved_in: Counter,
    pub connections_moved_out: Counter,
    pub connections_refused: Counter,
    pub(super) connections_dropped: [Counter; Dropped::ALL.len()],
    pub accept_paused_us: Counter,
    pub(super) throttles: Counter,
    pub(super) throttled_us: Counter,
    pub received_bytes: Counter,
    pub sent_bytes: Counter,
    pub requests: Requests,
    pub(super) slow_requests: Counter,
}

/// The same for connections with other nodes.
#[derive(Clone, Debug, Default)]
pub struct PeerCounters {
    pub connections_opened: Counter,
    pub connections_closed: Counter,
    pub received_bytes: Counter,
    pub sent_bytes: Counter,
}

/// Why the broker closed a client's connection.
#[derive(Clone, Copy, Debug)]
pub enum Dropped {
    Idle,
    BadRequest,
    Login,
    NoRoom,
    Stalled,
    FailedProduce,
}

impl Dropped {
    pub(super) const ALL: [(Dropped, &str); 6] = [
        (Dropped::Idle, "idle"),
        (Dropped::BadRequest, "bad_request"),
        (Dropped::Login, "login"),
        (Dropped::NoRoom, "no_room"),
        (Dropped::Stalled, "stalled"),
        (Dropped::FailedProduce, "failed_produce"),
    ];
}

impl Counters {
    pub(super) fn connections(&self) -> u64 {
        let came = self.connections_opened.get() + self.connections_moved_in.get();
        came.saturating_sub(self.connections_closed.get() + self.connections_moved_out.get())
    }

    pub fn dropped(&self, why: Dropped) {
        self.connections_dropped[why as usize].add(1);
    }

    /// Counts a time for which a quota keeps a connection from being read.
    pub fn throttled(&self, pause: Duration) {
        self.throttles.add(1);
        self.throttled_us.add(pause.as_micros() as u64);
    }
}

//! Times one connection's requests, from their arrival until their replies have left.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::Network;
use crate::api::{Client, Started};
use crate::metrics::{Sent, Stage, Timing, Waits};

#[derive(Clone, Copy)]
pub(super) struct Start {
    pub arrived_at: Duration,
    pub read_at: Duration,
}

#[derive(Default)]
pub(super) struct Stopwatch {
    /// When the connection last had an answer, or finished sending some.
    free_at: Cell<Duration>,
    excused_until: Cell<Duration>,
    /// Bounded by the requests that may be in flight.
    unsent: RefCell<Vec<Timing>>,
}

impl Stopwatch {
    pub fn start(&self, arrived_at: Duration, read_at: Duration) -> Start {
        Start { arrived_at: arrived_at.max(self.excused_until.get()), read_at }
    }

    /// A request that was held up by a throttle, or by a wait that its client had asked for, counts from the end of that.
    pub fn excuse_until(&self, now: Duration) {
        self.excused_until.set(now);
    }

    #[inline]
    pub fn answered(&self, request: &Started, start: Start, now: Duration, waits: Waits) -> Timing {
        let free_at = self.free_at.replace(now);
        let started_at = if request.is_barrier() { start.read_at.max(free_at) } else { start.read_at };
        let timing = Timing::new(request.key, started_at.saturating_sub(start.arrived_at), started_at, now, waits);
        if !timing[Stage::Wait].is_zero() {
            self.excuse_until(now);
        }
        self.unsent.borrow_mut().push(timing);
        timing
    }

    /// The kernel has the replies to all that was answered.
    pub fn sent(&self, network: &Network, client: &Client) {
        let now = network.now();
        self.finish(network, client, Some(now - self.free_at.replace(now)));
    }

    /// What was answered, if anything, had `acks=0`.
    #[inline]
    pub fn needed_no_reply(&self, network: &Network, client: &Client) {
        if !self.unsent.borrow().is_empty() {
            self.finish(network, client, None);
        }
    }

    fn finish(&self, network: &Network, client: &Client, took: Option<Duration>) {
        Sent { shard: &network.shard, client, took }.count(&network.counters, self.unsent.borrow_mut().drain(..));
    }
}

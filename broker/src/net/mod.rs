//! Client connections: accepting them, cutting their bytes into requests, and answering in order.

mod connection;
mod frames;
mod listener;
mod pipeline;
mod watchdog;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bobbin_settings::keys;
use bobbin_shard::{Budget, Shard};
use bobbin_storage::env::{Priority, Signal};

pub(crate) use listener::{Accepted, BindError, Bound, Placement};

use crate::api::SessionSlots;
use crate::metrics::{Counters, Snapshot};
use crate::reactor::Reactor;

/// How long a client may keep memory idle, in a request that is parked or slow to arrive, while others wait for it.
const PATIENCE: Duration = Duration::from_secs(5);

/// One shard's connections, and what they share.
pub(crate) struct Network {
    pub shard: Rc<Shard>,
    counters: Counters,
    reactor: Reactor,
    /// Requests that are being read, and produces until they are answered.
    requests: Rc<Budget>,
    /// Other large requests until they are answered. They may park for long, so producers must not depend on them.
    barriers: Rc<Budget>,
    /// Larger receive buffers, for connections that fill the ones they have.
    read_ahead: Rc<Budget>,
    max_request_bytes: usize,
    max_idle: Option<Duration>,
    session_slots: Rc<SessionSlots>,
    open_connections: Cell<usize>,
    closing: Cell<bool>,
    /// Tells of `closing`, and after that of each connection that ends.
    closed: Signal,
}

impl Network {
    /// `memory_bytes` is this shard's share for requests and receive buffers.
    pub fn new(shard: Rc<Shard>, reactor: Reactor, memory_bytes: usize) -> Rc<Network> {
        let (settings, shards) = (&shard.settings, usize::from(shard.peers.count()));
        let share = |total: i64| usize::try_from(total).ok().map(|total| total.div_ceil(shards));
        let queued_bytes = share(settings.get(&keys::QUEUED_MAX_REQUEST_BYTES)).filter(|bytes| *bytes > 0);
        let session_slots = share(settings.get(&keys::MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS).into());
        Rc::new(Network {
            counters: Counters::default(),
            reactor,
            requests: Budget::new((memory_bytes / 2).min(queued_bytes.unwrap_or(usize::MAX))),
            barriers: Budget::new(memory_bytes / 4),
            read_ahead: Budget::new(memory_bytes / 4),
            max_request_bytes: settings.get(&keys::SOCKET_REQUEST_MAX_BYTES) as usize,
            max_idle: u64::try_from(settings.get(&keys::CONNECTIONS_MAX_IDLE_MS)).ok().map(Duration::from_millis),
            session_slots: SessionSlots::new(session_slots.unwrap_or(0)),
            open_connections: Cell::new(0),
            closing: Cell::new(false),
            closed: Signal::default(),
            shard,
        })
    }

    /// Accepts connections until [`Network::close`], and gives each to `hand_over`.
    pub fn listen(self: &Rc<Self>, bound: Bound, placement: Placement, hand_over: impl Fn(Accepted) + 'static) {
        let network = self.clone();
        self.spawn(async move {
            let accepting = listener::accept(&network.reactor, bound, placement, hand_over);
            network.unless_closing(accepting).await;
        });
    }

    /// Serves a connection on this shard until it ends.
    pub fn adopt(self: &Rc<Self>, accepted: Accepted) {
        let Accepted { stream, address, listener, seat } = accepted;
        let socket = self.reactor.socket(stream);
        self.open_connections.update(|count| count + 1);
        let network = self.clone();
        self.spawn(async move {
            network.unless_closing(connection::serve(&network, &socket, listener, address)).await;
            socket.shutdown();
            network.open_connections.update(|count| count - 1);
            drop(seat);
            if network.closing.get() {
                network.closed.notify();
            }
        });
    }

    /// Stops listening and closes every connection. Requests in flight take effect or not, and get no answer.
    pub async fn close(&self) {
        self.closing.set(true);
        self.closed.notify();
        self.closed.until(|| (self.open_connections.get() == 0).then_some(())).await;
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::take(&self.counters, &self.shard, self.reactor.stats())
    }

    /// Resolves when the holder of a credit has had its time, and another connection is waiting for `budget`.
    async fn impatience(&self, budget: &Budget) {
        self.shard.env.runtime.sleep(PATIENCE).await;
        budget.contended().await;
    }

    async fn unless_closing(&self, work: impl Future<Output = ()>) {
        let closing = self.closed.until(|| self.closing.get().then_some(()));
        futures_util::future::select(std::pin::pin!(closing), std::pin::pin!(work)).await;
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.shard.env.runtime.spawn(Priority::Foreground, Box::pin(task));
    }

    fn now(&self) -> Duration {
        self.shard.env.runtime.now()
    }
}

//! Client connections: accepting them, cutting their bytes into requests, and answering in order.
//!
//! A new connection goes through `entry`: TLS, then the login. Another node connects as a client does, and with its first
//! request the connection leaves for `peers`.

mod connection;
mod crowd;
mod entry;
mod frames;
mod limits;
mod link;
mod listener;
mod login;
mod migration;
mod peers;
mod pipeline;
mod stopwatch;
mod tls;
mod traffic;
mod watchdog;

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_settings::keys;
use bobbin_shard::{Budget, Shard};
use bobbin_storage::env::{Priority, Signal};
use futures_util::future::{Either, select};

use connection::Arrival;
use crowd::Crowd;
use entry::Newcomer;
pub(crate) use limits::Limits;
use link::Link;
use listener::Buffers;
pub(crate) use listener::{Accepted, BindError, Bound, Placement};
pub(crate) use login::{Login, LoginError};
use migration::Cargo;
pub(crate) use migration::Migrant;
pub(crate) use peers::PeerTransport;
use tls::{Session, Supplies};
pub(crate) use traffic::Traffic;

use crate::api::SessionSlots;
use crate::metrics::{Counters, Pulse, Snapshot};
use crate::quota::Ledger;
use crate::reactor::Reactor;
use crate::security::Security;

/// How long a client may keep memory idle, in a request that is parked or slow to arrive, while others wait for it.
const PATIENCE: Duration = Duration::from_secs(5);
/// Clients that find no room try again at once.
const CROWDING_REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// One shard's connections, and what they share.
pub(crate) struct Network {
    pub shard: Rc<Shard>,
    counters: Counters,
    reactor: Reactor,
    peers: PeerTransport,
    security: Arc<Security>,
    ledger: Arc<Ledger>,
    client_buffers: Buffers,
    /// Requests that are being read, and produces until they are answered.
    requests: Rc<Budget>,
    /// Other large requests until they are answered. They may park for long, so producers must not depend on them.
    barriers: Rc<Budget>,
    /// Larger receive buffers, for connections that fill the ones they have, and buffers for sending through TLS.
    read_ahead: Rc<Budget>,
    crowd: Rc<Crowd>,
    next_crowding_report: Cell<Duration>,
    supplies: Rc<Supplies>,
    max_request_bytes: usize,
    max_idle: Option<Duration>,
    session_slots: Arc<SessionSlots>,
    /// Takes a connection to its next shard.
    send_away: Box<dyn Fn(Migrant)>,
    open_connections: Cell<usize>,
    closing: Cell<bool>,
    /// Tells of `closing`, and after that of each connection that ends.
    closed: Signal,
}

impl Network {
    /// `memory_bytes` is this shard's share for connections, their buffers and their requests.
    pub fn new(
        shard: Rc<Shard>,
        reactor: Reactor,
        peers: PeerTransport,
        memory_bytes: usize,
        session_slots: Arc<SessionSlots>,
        send_away: impl Fn(Migrant) + 'static,
        ledger: Arc<Ledger>,
    ) -> Rc<Network> {
        let (settings, shards) = (&shard.settings, usize::from(shard.peers.count()));
        let share = |total: i64| usize::try_from(total).ok().map(|total| total.div_ceil(shards));
        let queued_bytes = share(settings.get(&keys::QUEUED_MAX_REQUEST_BYTES)).filter(|bytes| *bytes > 0);
        let [half, barriers, read_ahead] = [2, 4, 4].map(|divisor| Budget::new(memory_bytes / divisor));
        // A smaller limit that is set for requests is theirs alone.
        let requests = queued_bytes.filter(|bytes| *bytes < memory_bytes / 2).map_or_else(|| half.clone(), Budget::new);
        let crowd = Rc::new(Crowd::new(memory_bytes, [half, barriers.clone(), read_ahead.clone()]));
        Rc::new(Network {
            counters: Counters::default(),
            reactor,
            security: peers.security.clone(),
            peers,
            ledger,
            client_buffers: Buffers::for_clients(&settings.current()),
            supplies: Supplies::for_clients(read_ahead.clone(), memory_bytes / 4, crowd.clone()),
            requests,
            barriers,
            read_ahead,
            crowd,
            next_crowding_report: Cell::default(),
            max_request_bytes: settings.get(&keys::SOCKET_REQUEST_MAX_BYTES) as usize,
            max_idle: u64::try_from(settings.get(&keys::CONNECTIONS_MAX_IDLE_MS)).ok().map(Duration::from_millis),
            session_slots,
            send_away: Box::new(send_away),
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
            let accepting = listener::accept(&network, bound, placement, hand_over);
            network.unless_closing(accepting).await;
        });
    }

    /// Serves a new connection on this shard until it ends or moves.
    pub fn adopt(self: &Rc<Self>, accepted: Accepted) {
        self.counters.connections_opened.add(1);
        let newcomer = Newcomer { admits: accepted.admits, is_for_nodes_only: accepted.seat.is_for_nodes_only() };
        self.host(accepted, None, Arrival::New(newcomer));
    }

    fn host(self: &Rc<Self>, accepted: Accepted, session: Option<Box<Session>>, arrival: Arrival) {
        self.open_connections.update(|count| count + 1);
        let network = self.clone();
        self.spawn(async move {
            network.serve(accepted, session, arrival).await;
            network.open_connections.update(|count| count - 1);
            if network.closing.get() {
                network.closed.notify();
            }
        });
    }

    async fn serve(&self, accepted: Accepted, session: Option<Box<Session>>, arrival: Arrival) {
        let Accepted { stream, address, listener, admits, mut seat } = accepted;
        let link = Link::new(self.reactor.socket(stream), session, &self.supplies);
        let serving = connection::serve(self, &link, listener.clone(), address, arrival);
        let Some((to, cargo)) = self.unless_closing(serving).await.flatten() else {
            self.counters.connections_closed.add(1);
            return link.shutdown();
        };
        seat.move_to(to);
        let (stream, session) = link.into_parts().await;
        let accepted = Accepted { stream, address, listener, admits, seat };
        match cargo {
            Cargo::Client(_) => self.counters.connections_moved_out.add(1),
            Cargo::Node(_) => self.counters.connections_closed.add(1),
        }
        (self.send_away)(Migrant { accepted, session, cargo });
    }

    /// Stops listening and closes every client's connection. Requests in flight take effect or not, and get no answer.
    pub async fn close(&self) {
        self.closing.set(true);
        self.closed.notify();
        self.closed.until(|| (self.open_connections.get() == 0).then_some(())).await;
    }

    pub async fn snapshot(&self) -> Snapshot {
        Snapshot::take(&self.counters, &self.peers.counters, &self.shard, &self.reactor).await
    }

    pub fn pulse(&self) -> Pulse {
        Pulse::take(&self.counters, &self.shard, &self.reactor)
    }

    /// Resolves when the holder of a credit has had its time, and another connection is waiting for `budget`.
    async fn impatience(&self, budget: &Budget) {
        self.shard.env.runtime.sleep(PATIENCE).await;
        budget.contended().await;
    }

    fn report_crowding(&self) {
        if self.now() >= self.next_crowding_report.get() {
            self.next_crowding_report.set(self.now() + CROWDING_REPORT_INTERVAL);
            let shard = self.shard.id;
            tracing::warn!("shard {shard} turns new clients away: busy ones take their whole share of memory.bytes");
        }
    }

    async fn unless_closing<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let closing = self.closed.until(|| self.closing.get().then_some(()));
        match select(pin!(closing), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((output, _)) => Some(output),
        }
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.shard.env.runtime.spawn(Priority::Foreground, Box::pin(task));
    }

    fn now(&self) -> Duration {
        self.shard.env.runtime.now()
    }
}

//! Connections between nodes: those that this shard makes, and those that begin as a client's and say hello.

use std::io;
use std::net::TcpStream;
use std::rc::Rc;
use std::time::Duration;

use bobbin_settings::{Address, BrokerSettings, Listener};
use bobbin_shard::Shard;
use bobbin_shard::wire::{self, Hello, Purpose, Stream, Transport};
use bobbin_storage::env::LocalFuture;
use bytes::{Bytes, BytesMut};
use socket2::{SockRef, TcpKeepalive};

use crate::metrics::PeerCounters;
use crate::reactor::{Names, Reactor, Socket};

/// A connection ends when its peer's kernel has acknowledged nothing for this long, or its peer has had no room. TCP
/// would otherwise try for a quarter of an hour, at longer and longer intervals, and so miss a network that has healed.
const SILENCE: Duration = Duration::from_secs(10);
/// A quiet connection asks for such an acknowledgement this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(3);

/// What a listener takes from other nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admits {
    Nothing,
    /// Records for followers, and the calls of transactions.
    Replication,
    /// The quorum's channels, and sessions.
    Control,
}

impl Admits {
    pub fn of(listener: &Listener, settings: &BrokerSettings) -> Admits {
        let can_have_peers = !settings.is_alone() || settings.controller_address().is_some();
        if listener.is_controller {
            Admits::Control
        } else if can_have_peers && listener.name == settings.inter_broker_listener() {
            Admits::Replication
        } else {
            Admits::Nothing
        }
    }

    /// Why a channel for `purpose` does not belong here, if it does not.
    fn objection(self, purpose: Purpose) -> Option<&'static str> {
        match (purpose, self) {
            (Purpose::Replication { .. } | Purpose::Transactions { .. }, Admits::Replication) => None,
            (Purpose::Quorum | Purpose::Session, Admits::Control) => None,
            (Purpose::Replication { .. } | Purpose::Transactions { .. }, _) => {
                Some("is not the one between brokers. Give all nodes the same inter.broker.listener.name")
            }
            (Purpose::Quorum | Purpose::Session, _) => {
                Some("is not a controller's. Name the port of a listener in its controller.listener.names")
            }
        }
    }
}

/// One shard's real network.
#[derive(Clone)]
pub(crate) struct PeerTransport {
    reactor: Reactor,
    names: Rc<Names>,
    pub(super) counters: Rc<PeerCounters>,
}

impl PeerTransport {
    pub fn new(reactor: Reactor) -> PeerTransport {
        PeerTransport { reactor, names: Rc::default(), counters: Rc::default() }
    }

    /// Takes over a connection that has said `hello` to the listener of this name.
    pub(super) fn accept(&self, shard: &Rc<Shard>, stream: TcpStream, listener: &str, admits: Admits, hello: Hello) {
        let stream = self.adopt(stream);
        match admits.objection(hello.purpose()) {
            Some(why) => {
                wire::decline(shard, stream, &hello, format!("listener {listener} of node {} {why}", shard.node))
            }
            None => wire::accept(shard, stream, hello),
        }
    }

    /// Fails as the first address does, since the node listens on that one if it runs.
    async fn dial(self, to: Address) -> io::Result<Rc<dyn Stream>> {
        let mut first_error = None;
        for address in self.names.resolve(&to.host, to.port).await? {
            match self.reactor.connect(address).await {
                Ok(stream) => return Ok(self.adopt(stream)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| io::Error::other("the name has no address")))
    }

    /// The buffers' sizes are left to the kernel, which grows them to what the path needs.
    fn adopt(&self, stream: TcpStream) -> Rc<dyn Stream> {
        let probes = TcpKeepalive::new().with_time(PROBE_INTERVAL).with_interval(PROBE_INTERVAL);
        let options = SockRef::from(&stream);
        // These fail only on a broken connection, which its first operation reports.
        options.set_tcp_keepalive(&probes).and_then(|()| options.set_tcp_user_timeout(Some(SILENCE))).ok();
        self.counters.connections_opened.add(1);
        Rc::new(PeerStream { socket: Rc::new(self.reactor.socket(stream)), counters: self.counters.clone() })
    }
}

impl Transport for PeerTransport {
    fn connect(&self, to: &Address) -> LocalFuture<io::Result<Rc<dyn Stream>>> {
        Box::pin(self.clone().dial(to.clone()))
    }
}

struct PeerStream {
    socket: Rc<Socket>,
    counters: Rc<PeerCounters>,
}

impl Stream for PeerStream {
    fn recv(&self, buffer: BytesMut) -> LocalFuture<(io::Result<usize>, BytesMut)> {
        let (socket, counters) = (self.socket.clone(), self.counters.clone());
        Box::pin(async move {
            let (received, buffer) = socket.recv(buffer).await;
            (received.inspect(|bytes| counters.received_bytes.add(*bytes as u64)), buffer)
        })
    }

    fn send(&self, parts: Vec<Bytes>) -> LocalFuture<(io::Result<usize>, Vec<Bytes>)> {
        let (socket, counters) = (self.socket.clone(), self.counters.clone());
        Box::pin(async move {
            let (sent, rest) = socket.send(parts).await;
            (sent.inspect(|bytes| counters.sent_bytes.add(*bytes as u64)), rest)
        })
    }

    fn shutdown(&self) {
        self.socket.shutdown();
    }
}

impl Drop for PeerStream {
    fn drop(&mut self) {
        self.counters.connections_closed.add(1);
    }
}

//! Connections between nodes: those that this shard makes, and those that begin as a client's and say hello.

use std::io;
use std::net::TcpStream;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_security::Principal;
use bobbin_settings::{Address, BrokerSettings, Listener};
use bobbin_shard::Shard;
use bobbin_shard::wire::{self, Entering, Hello, Purpose, Stream, Transport};
use bobbin_storage::env::LocalFuture;
use bytes::{Bytes, BytesMut};
use socket2::{SockRef, TcpKeepalive};

use super::link::Link;
use super::login;
use super::tls::{Handshake, Session, Supplies};
use crate::metrics::PeerCounters;
use crate::reactor::{Names, Reactor};
use crate::security::{Lane, Security};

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
            (Purpose::Quorum | Purpose::Session, Admits::Control) => None,
            (Purpose::Quorum | Purpose::Session, _) => {
                Some("is not a controller's. Name the port of a listener in its controller.listener.names")
            }
            (_, Admits::Replication) => None,
            _ => Some("is not the one between brokers. Give all nodes the same inter.broker.listener.name"),
        }
    }
}

/// One that has said hello.
#[derive(Debug)]
pub(super) struct Caller {
    pub hello: Hello,
    /// Who it is, if it has no right to act as a node.
    pub unfit: Option<Principal>,
}

impl Caller {
    /// Rights come first, so that a client learns nothing from the answer.
    pub fn answer(self, shard: &Rc<Shard>, stream: Rc<dyn Stream>, listener: &str, admits: Admits) {
        let (Caller { hello, unfit }, node) = (self, shard.node);
        if let Some(principal) = unfit {
            let (who, fix) = (principal.as_str(), "Add it to super.users on every node");
            wire::deny(shard, stream, &hello, format!("{who:?} has no ClusterAction on the cluster there. {fix}"));
        } else if let Some(why) = admits.objection(hello.purpose()) {
            wire::decline(shard, stream, &hello, format!("listener {listener} of node {node} {why}"));
        } else {
            wire::accept(shard, stream, hello);
        }
    }
}

/// One shard's real network.
#[derive(Clone)]
pub(crate) struct PeerTransport {
    reactor: Reactor,
    pub(super) security: Arc<Security>,
    supplies: Rc<Supplies>,
    names: Rc<Names>,
    pub(super) counters: Rc<PeerCounters>,
}

impl PeerTransport {
    pub fn new(reactor: Reactor, security: Arc<Security>) -> PeerTransport {
        let (supplies, names, counters) = (Supplies::for_nodes(), Rc::default(), Rc::default());
        PeerTransport { reactor, security, supplies, names, counters }
    }

    /// Fails as the first address does, since the node listens on that one if it runs.
    async fn dial(&self, to: &Address) -> io::Result<Rc<PeerStream>> {
        let mut first_error = None;
        for address in self.names.resolve(&to.host, to.port).await? {
            match self.reactor.connect(address).await {
                Ok(stream) => return Ok(self.adopt(stream, None)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| io::Error::other("the name has no address")))
    }

    /// Does what the other node's listener asks of any client.
    async fn enter(self, stream: Rc<PeerStream>, host: String, purpose: Purpose) -> io::Result<Rc<dyn Stream>> {
        let (security, supplies) = (&*self.security, &self.supplies);
        let pass = security.pass(matches!(purpose, Purpose::Quorum | Purpose::Session));
        if let Some(client) = &pass.tls {
            let (socket, env) = (&stream.link.socket, &self.reactor.env());
            let handshake = Handshake { socket, security, supplies, env, lane: Lane::OwnHandshake };
            stream.link.encrypt(handshake.dial(client, &host).await?, supplies);
        }
        if let Some(client) = &pass.sasl {
            login::dial(&*stream, security, client).await?;
        }
        Ok(stream)
    }

    /// The buffers' sizes are left to the kernel, which grows them to what the path needs.
    pub(super) fn adopt(&self, stream: TcpStream, session: Option<Box<Session>>) -> Rc<PeerStream> {
        let probes = TcpKeepalive::new().with_time(PROBE_INTERVAL).with_interval(PROBE_INTERVAL);
        let options = SockRef::from(&stream);
        // These fail only on a broken connection, which its first operation reports.
        options.set_tcp_keepalive(&probes).and_then(|()| options.set_tcp_user_timeout(Some(SILENCE))).ok();
        self.counters.connections_opened.add(1);
        let link = Rc::new(Link::new(self.reactor.socket(stream), session, &self.supplies));
        Rc::new(PeerStream { link, counters: self.counters.clone() })
    }
}

impl Transport for PeerTransport {
    fn connect(&self, to: &Address) -> LocalFuture<io::Result<Rc<dyn Stream>>> {
        let (transport, to) = (self.clone(), to.clone());
        Box::pin(async move { Ok(transport.dial(&to).await? as Rc<dyn Stream>) })
    }

    fn connect_for(&self, to: &Address, purpose: Purpose) -> LocalFuture<io::Result<Entering>> {
        let (transport, to) = (self.clone(), to.clone());
        Box::pin(async move {
            let stream = transport.dial(&to).await?;
            Ok(Box::pin(transport.enter(stream, to.host, purpose)) as Entering)
        })
    }
}

pub(super) struct PeerStream {
    link: Rc<Link>,
    counters: Rc<PeerCounters>,
}

impl Stream for PeerStream {
    fn recv(&self, buffer: BytesMut) -> LocalFuture<(io::Result<usize>, BytesMut)> {
        let (link, counters) = (self.link.clone(), self.counters.clone());
        Box::pin(async move {
            let (received, buffer) = link.recv(buffer).await;
            (received.inspect(|bytes| counters.received_bytes.add(*bytes as u64)), buffer)
        })
    }

    fn send(&self, parts: Vec<Bytes>) -> LocalFuture<(io::Result<usize>, Vec<Bytes>)> {
        let (link, counters) = (self.link.clone(), self.counters.clone());
        Box::pin(async move {
            let (sent, rest) = link.send(parts).await;
            (sent.inspect(|bytes| counters.sent_bytes.add(*bytes as u64)), rest)
        })
    }

    fn shutdown(&self) {
        self.link.shutdown();
    }
}

impl Drop for PeerStream {
    fn drop(&mut self) {
        self.counters.connections_closed.add(1);
    }
}

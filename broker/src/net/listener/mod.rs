//! Listening sockets, and the loop that accepts from each.

mod placement;

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use bobbin_protocol::ShardId;
use bobbin_settings::{BrokerSettings, Listener, keys};
use socket2::{Domain, SockRef, Socket, Type};

pub(crate) use self::placement::Placement;
pub(super) use self::placement::Seat;
use super::Network;
use super::limits::Door;
use super::peers::Admits;
use crate::api::Entrance;
use crate::security::access::Authorizer;

/// Accepting fails when descriptors or memory run out, and trying again at once would spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

/// How often to ask the kernel for a free port, in the hope that those after it are free too.
const SEARCHES_FOR_FREE_PORTS: usize = 200;

/// Every shard of every other node connects to each of ours at once, and one that finds no room waits a second.
const BACKLOG_FOR_NODES: i32 = 1024;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {host}:{port} for {owner}: {source}. {}", advice(source))]
pub struct BindError {
    owner: String,
    host: String,
    port: u16,
    source: io::Error,
}

impl BindError {
    pub fn is_taken(&self) -> bool {
        self.source.kind() == io::ErrorKind::AddrInUse
    }
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::AddrInUse => "Stop the process that has the port, or choose another in `listeners`",
        io::ErrorKind::PermissionDenied => "Choose a port above 1023 in `listeners`",
        _ => "Set `listeners` to an address of this host",
    }
}

/// A port that we hold. The kernel queues connections to it until we accept them.
pub(crate) struct Bound {
    socket: TcpListener,
    name: String,
    admits: Admits,
    pub address: SocketAddr,
    /// On a shard-aware listener, the shard that serves all of this port's connections.
    pub shard: Option<ShardId>,
}

impl Bound {
    /// A standard listener's one port, or a shard-aware listener's consecutive ones, in order.
    pub fn all(listener: &Listener, shards: u16, settings: &BrokerSettings) -> Result<Vec<Bound>, BindError> {
        let count = if listener.is_shard_aware { shards } else { 1 };
        let mut searches_left = if listener.port == 0 { SEARCHES_FOR_FREE_PORTS } else { 0 };
        loop {
            match Bound::run(listener, count, settings) {
                Err(error) if error.is_taken() && searches_left > 0 => searches_left -= 1,
                result => return result,
            }
        }
    }

    fn run(listener: &Listener, count: u16, settings: &BrokerSettings) -> Result<Vec<Bound>, BindError> {
        let (mut run, admits) = (Vec::<Bound>::new(), Admits::of(listener, settings));
        let options = Options::new(admits, settings);
        for step in 0..count {
            let (name, shard) = (listener.name.clone(), listener.is_shard_aware.then_some(ShardId(step)));
            let first = run.first().map(|first| first.address);
            let bound = first.map_or_else(|| bind_first(listener, options), |first| bind_after(first, step, options));
            let (socket, address) = bound.map_err(|source| BindError {
                owner: shard.map_or(format!("listener {name}"), |shard| format!("shard {shard} of listener {name}")),
                host: listener.host.clone(),
                port: first.map_or(listener.port, |first| first.port().saturating_add(step)),
                source,
            })?;
            run.push(Bound { socket, name, admits, address, shard });
        }
        Ok(run)
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shard {
            Some(shard) => write!(f, "{} for shard {shard} of {}", self.address, self.name),
            None if self.admits == Admits::Control => write!(f, "{} for {}", self.address, self.name),
            None => self.address.fmt(f),
        }
    }
}

/// The sizes of a socket's buffers, where they are not left to the kernel.
#[derive(Clone, Copy, Default)]
pub(super) struct Buffers {
    receive_bytes: Option<usize>,
    send_bytes: Option<usize>,
}

impl Buffers {
    pub fn for_clients(settings: &BrokerSettings) -> Buffers {
        Buffers {
            receive_bytes: settings.get(&keys::SOCKET_RECEIVE_BUFFER_BYTES).try_into().ok(),
            send_bytes: settings.get(&keys::SOCKET_SEND_BUFFER_BYTES).try_into().ok(),
        }
    }

    pub fn apply_to(self, socket: &Socket) -> io::Result<()> {
        self.receive_bytes.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
        self.send_bytes.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))
    }
}

#[derive(Clone, Copy)]
struct Options {
    buffers: Buffers,
    backlog: i32,
}

impl Options {
    fn new(admits: Admits, settings: &BrokerSettings) -> Options {
        let backlog = settings.get(&keys::SOCKET_LISTEN_BACKLOG_SIZE);
        match admits {
            Admits::Nothing => Options { buffers: Buffers::for_clients(settings), backlog },
            // A size set here would limit the window of every connection for good, those of other nodes too.
            _ => Options { buffers: Buffers::default(), backlog: backlog.saturating_add(BACKLOG_FOR_NODES) },
        }
    }
}

fn bind_first(Listener { host, port, .. }: &Listener, options: Options) -> io::Result<(TcpListener, SocketAddr)> {
    if host.is_empty() {
        // Every interface, in both families where the host has IPv6.
        bind((Ipv6Addr::UNSPECIFIED, *port).into(), options)
            .or_else(|_| bind((Ipv4Addr::UNSPECIFIED, *port).into(), options))
    } else {
        bind(resolve(host, *port)?, options)
    }
}

fn bind_after(mut address: SocketAddr, step: u16, options: Options) -> io::Result<(TcpListener, SocketAddr)> {
    // Only a first port that the kernel chose can be too high, and then the search goes on.
    address.set_port(address.port().checked_add(step).ok_or(io::ErrorKind::AddrInUse)?);
    bind(address, options)
}

/// Prefers IPv4, as the JVM does, so that `localhost` means what it means to Kafka.
fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    let address = (host, port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    address.ok_or_else(|| io::Error::other("the name has no address"))
}

fn bind(address: SocketAddr, options: Options) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Accepted sockets inherit these, which saves three system calls on each.
    socket.set_keepalive(true)?;
    options.buffers.apply_to(&socket)?;
    socket.bind(&address.into())?;
    socket.listen(options.backlog)?;
    let socket = TcpListener::from(socket);
    let address = socket.local_addr()?;
    Ok((socket, address))
}

/// A connection on its way to the shard that will serve it.
pub(crate) struct Accepted {
    pub(super) stream: TcpStream,
    pub(super) address: SocketAddr,
    pub(super) listener: Entrance,
    pub(super) admits: Admits,
    pub(super) seat: Seat,
}

impl Accepted {
    pub fn shard(&self) -> ShardId {
        ShardId(self.seat.shard as u16)
    }
}

pub(super) async fn accept(network: &Network, bound: Bound, placement: Placement, hand_over: impl Fn(Accepted)) {
    let (listener, admits) = (network.reactor.listener(bound.socket), bound.admits);
    let is_controller = admits == Admits::Control;
    let door = Door::new(network, placement.limits.clone(), &bound.name, admits);
    let authorizer = Authorizer::new(&network.shard.settings.current());
    let entrance = Entrance { name: bound.name, is_shard_aware: bound.shard.is_some(), is_controller, authorizer };
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                let address = SocketAddr::new(address.ip().to_canonical(), address.port());
                let Some((stream, ticket)) = door.admit(stream, address.ip()).await else { continue };
                let mut seat = match bound.shard.or(is_controller.then_some(ShardId::FIRST)) {
                    Some(shard) => placement.seat_on(shard.index()),
                    None => placement.seat(SockRef::from(&stream).cpu_affinity().ok()),
                };
                seat.hold(ticket);
                hand_over(Accepted { stream, address, listener: entrance.clone(), admits, seat });
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection on {}: {error}", bound.address);
                network.shard.env.runtime.sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

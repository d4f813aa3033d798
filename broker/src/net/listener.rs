//! Listening sockets, and the choice of a shard for each new connection.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bobbin_protocol::ShardId;
use bobbin_settings::{BrokerSettings, Listener, keys};
use socket2::{Domain, SockRef, Socket, Type};

use crate::api::Entrance;
use crate::reactor::Reactor;

/// Accepting fails when descriptors or memory run out, and trying again at once would spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {host}:{port} for listener {name}: {source}. {}", advice(source))]
pub struct BindError {
    name: String,
    host: String,
    port: u16,
    source: io::Error,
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
    pub address: SocketAddr,
}

impl Bound {
    pub fn new(listener: &Listener, settings: &BrokerSettings) -> Result<Bound, BindError> {
        let (name, host, port) = (listener.name.clone(), listener.host.clone(), listener.port);
        let bound = if host.is_empty() {
            // Every interface, in both families where the host has IPv6.
            bind((Ipv6Addr::UNSPECIFIED, port).into(), settings)
                .or_else(|_| bind((Ipv4Addr::UNSPECIFIED, port).into(), settings))
        } else {
            resolve(&host, port).and_then(|address| bind(address, settings))
        };
        match bound {
            Ok((socket, address)) => Ok(Bound { socket, name, address }),
            Err(source) => Err(BindError { name, host, port, source }),
        }
    }
}

/// Prefers IPv4, as the JVM does, so that `localhost` means what it means to Kafka.
fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    let address = (host, port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    address.ok_or_else(|| io::Error::other("the name has no address"))
}

fn bind(address: SocketAddr, settings: &BrokerSettings) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Accepted sockets inherit these, which saves three system calls on each.
    socket.set_keepalive(true)?;
    if let Ok(bytes) = usize::try_from(settings.get(&keys::SOCKET_RECEIVE_BUFFER_BYTES)) {
        socket.set_recv_buffer_size(bytes)?;
    }
    if let Ok(bytes) = usize::try_from(settings.get(&keys::SOCKET_SEND_BUFFER_BYTES)) {
        socket.set_send_buffer_size(bytes)?;
    }
    socket.bind(&address.into())?;
    socket.listen(settings.get(&keys::SOCKET_LISTEN_BACKLOG_SIZE))?;
    let socket = TcpListener::from(socket);
    let address = socket.local_addr()?;
    Ok((socket, address))
}

/// A connection on its way to the shard that will serve it.
pub(crate) struct Accepted {
    pub(super) stream: TcpStream,
    pub(super) address: SocketAddr,
    pub(super) listener: Entrance,
    pub(super) seat: Seat,
}

impl Accepted {
    pub fn shard(&self) -> ShardId {
        ShardId(self.seat.shard as u16)
    }
}

pub(super) async fn accept(reactor: &Reactor, bound: Bound, placement: Placement, hand_over: impl Fn(Accepted)) {
    let listener = reactor.listener(bound.socket);
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                let seat = placement.seat(SockRef::from(&stream).cpu_affinity().ok());
                let address = SocketAddr::new(address.ip().to_canonical(), address.port());
                let listener = Entrance { name: bound.name.clone(), is_shard_aware: false };
                hand_over(Accepted { stream, address, listener, seat });
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection on {}: {error}", bound.address);
                reactor.env().runtime.sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

/// Each shard's CPU and how many connections it has.
#[derive(Clone)]
pub(crate) struct Placement(Arc<[(Option<usize>, AtomicUsize)]>);

/// Counts one connection against a shard until it is dropped.
pub(super) struct Seat {
    placement: Placement,
    shard: usize,
}

impl Placement {
    pub fn new(cpus: &[Option<usize>]) -> Placement {
        Placement(cpus.iter().map(|cpu| (*cpu, AtomicUsize::new(0))).collect())
    }

    /// Chooses the shard on the CPU that receives the connection's packets, unless it has an eighth more than another.
    fn seat(&self, incoming_cpu: Option<usize>) -> Seat {
        let load = |shard: &usize| self.0[*shard].1.load(Relaxed);
        let lightest = (0..self.0.len()).min_by_key(load).expect("a node has a shard");
        let nearest = self.0.iter().position(|(cpu, _)| cpu.is_some() && *cpu == incoming_cpu);
        let shard = nearest.filter(|nearest| load(nearest) <= load(&lightest) * 9 / 8).unwrap_or(lightest);
        self.0[shard].1.fetch_add(1, Relaxed);
        Seat { placement: self.clone(), shard }
    }
}

impl Seat {
    pub(super) fn move_to(&mut self, shard: ShardId) {
        self.placement.0[shard.index()].1.fetch_add(1, Relaxed);
        *self = Seat { placement: self.placement.clone(), shard: shard.index() };
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.placement.0[self.shard].1.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_goes_to_the_cpu_that_receives_it() {
        let placement = Placement::new(&[Some(4), Some(6)]);
        assert_eq!(placement.seat(Some(6)).shard, 1);
        assert_eq!(placement.seat(Some(4)).shard, 0);
    }

    #[test]
    fn a_connection_that_moves_counts_against_its_new_shard() {
        let placement = Placement::new(&[None, None]);
        let loads = || placement.0.iter().map(|(_, load)| load.load(Relaxed)).collect::<Vec<_>>();
        let mut seat = placement.seat(None);
        seat.move_to(ShardId(1));
        assert_eq!(loads(), [0, 1]);
        drop(seat);
        assert_eq!(loads(), [0, 0]);
    }

    #[test]
    fn one_busy_queue_does_not_unbalance_the_shards() {
        let placement = Placement::new(&[Some(4), Some(6)]);
        let seats: Vec<_> = (0..100).map(|_| placement.seat(Some(6))).collect();
        assert!((50..=54).contains(&seats.iter().filter(|seat| seat.shard == 1).count()));
    }
}

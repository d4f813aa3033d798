//! Hosts, and the one-way links between them.
//!
//! A host whose process has ended still answers: it closes that process's streams and refuses connects. A host without
//! power, and one behind a cut link, say nothing at all.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::rc::{Rc, Weak};
use std::time::Duration;

use bobbin_protocol::NodeId;
use bobbin_storage::env::{LocalFuture, Priority, Runtime, Signal};
use bobbin_storage::sim::{Process, Sim, SimDisk};
use bytes::Bytes;

use super::stream::SimStream;
use crate::wire::{Address, Stream, Transport};

const HOST_PREFIX: &str = "node-";

/// The most that a sound link takes, as within one data centre.
const USUAL_DELAY: Duration = Duration::from_micros(500);

/// Linux's shortest wait before it sends a packet again.
const RETRANSMISSION_DELAY: Duration = Duration::from_millis(200);

/// One in so many lost packets ends its connection.
const LOSSES_FOR_A_RESET: u64 = 6;

/// A network with one host for each node id.
#[derive(Clone)]
pub struct SimNetwork(Rc<State>);

struct State {
    /// Belongs to no node, so that packets travel on while their sender is paused or dead.
    runtime: Rc<dyn Runtime>,
    /// The latest process of each host.
    plugs: RefCell<BTreeMap<NodeId, Rc<Plug>>>,
    links: RefCell<BTreeMap<(NodeId, NodeId), Link>>,
    changed: Signal,
    tampering: RefCell<Option<Tampering>>,
}

type Tampering = Box<dyn FnMut(&mut [u8])>;

#[derive(Clone, Copy, Default)]
struct Link {
    is_cut: bool,
    extra_delay: Duration,
    loss_percent: u8,
}

impl SimNetwork {
    pub fn new(sim: &Sim) -> SimNetwork {
        let runtime = sim.process(&sim.disk()).env().runtime;
        let (plugs, links, changed, tampering) = Default::default();
        SimNetwork(Rc::new(State { runtime, plugs, links, changed, tampering }))
    }

    pub fn address(node: NodeId, port: u16) -> Address {
        Address { host: format!("{HOST_PREFIX}{node}"), port }
    }

    /// Holds back all that `from` sends to `to`. The other way stays open, though no new connection can be made.
    pub fn cut(&self, from: NodeId, to: NodeId) {
        self.edit(from, to, |link| link.is_cut = true);
    }

    /// Makes each packet from `from` to `to` take up to `most` longer.
    pub fn delay(&self, from: NodeId, to: NodeId, most: Duration) {
        self.edit(from, to, |link| link.extra_delay = most);
    }

    /// Loses some packets from `from` to `to`. As with TCP, a loss stalls its stream, and now and then resets it.
    pub fn lose(&self, from: NodeId, to: NodeId, percent: u8) {
        self.edit(from, to, |link| link.loss_percent = percent);
    }

    /// Makes the link from `from` to `to` sound again.
    pub fn mend(&self, from: NodeId, to: NodeId) {
        self.edit(from, to, |link| *link = Link::default());
    }

    /// Mends every link.
    pub fn heal(&self) {
        self.0.links.take();
        self.0.changed.notify();
    }

    /// Lets `edit` change what any node sends from now on. It is shown whole messages, one or more at a time.
    pub fn tamper(&self, edit: impl FnMut(&mut [u8]) + 'static) {
        self.0.tampering.replace(Some(Box::new(edit)));
    }

    pub(super) fn tampered(&self, parts: Vec<Bytes>) -> Vec<Bytes> {
        let Some(edit) = &mut *self.0.tampering.borrow_mut() else { return parts };
        let mut bytes = parts.concat();
        edit(&mut bytes);
        vec![bytes.into()]
    }

    /// Has a host that lost power answer again, before any process runs on it.
    pub(super) fn power_on(&self, node: NodeId) {
        self.0.plugs.borrow_mut().retain(|host, plug| *host != node || !plug.has_lost_power());
        self.0.changed.notify();
    }

    /// Gives `process` the host of `node`, until it dies.
    pub(super) fn plug_in(&self, node: NodeId, process: &Process, disk: &SimDisk) -> Sockets {
        let (listeners, streams) = Default::default();
        let plug = Rc::new(Plug { node, disk: disk.clone(), power_losses: disk.power_losses(), listeners, streams });
        self.0.plugs.borrow_mut().insert(node, plug.clone());
        self.0.changed.notify();
        // A process's tasks are dropped when it dies, whoever else may still refer to its streams.
        let exit = Exit(plug.clone());
        let life = async move {
            let _exit = exit;
            std::future::pending::<()>().await;
        };
        process.spawn(Priority::Foreground, Box::pin(life));
        Sockets { network: self.clone(), plug }
    }

    pub(super) fn runtime(&self) -> &dyn Runtime {
        &*self.0.runtime
    }

    pub(super) fn random_below(&self, limit: u64) -> u64 {
        self.0.runtime.random() % limit
    }

    /// How long a packet that is sent now takes. `None` if it is lost together with its connection.
    pub(super) fn transit_time(&self, from: NodeId, to: NodeId) -> Option<Duration> {
        let link = self.link(from, to);
        let time = self.up_to(USUAL_DELAY + link.extra_delay);
        if self.random_below(100) >= link.loss_percent.into() {
            return Some(time);
        }
        (self.random_below(LOSSES_FOR_A_RESET) > 0).then(|| time + RETRANSMISSION_DELAY * (1 << self.random_below(3)))
    }

    /// Waits until a packet can get through.
    pub(super) async fn passage(&self, from: NodeId, to: NodeId) {
        while !self.is_open(from, to) {
            self.0.changed.until(|| self.is_open(from, to).then_some(())).await;
            self.0.runtime.sleep(self.up_to(2 * RETRANSMISSION_DELAY)).await;
        }
    }

    fn is_open(&self, from: NodeId, to: NodeId) -> bool {
        !self.link(from, to).is_cut && !self.0.plugs.borrow().get(&to).is_some_and(|plug| plug.has_lost_power())
    }

    fn link(&self, from: NodeId, to: NodeId) -> Link {
        self.0.links.borrow().get(&(from, to)).copied().unwrap_or_default()
    }

    fn edit(&self, from: NodeId, to: NodeId, change: impl FnOnce(&mut Link)) {
        change(self.0.links.borrow_mut().entry((from, to)).or_default());
        self.0.changed.notify();
    }

    fn up_to(&self, most: Duration) -> Duration {
        Duration::from_micros(1 + self.random_below(most.as_micros() as u64))
    }

    async fn travel(&self, from: NodeId, to: NodeId) -> io::Result<()> {
        self.0.runtime.sleep(self.transit_time(from, to).ok_or(ErrorKind::ConnectionReset)?).await;
        Ok(())
    }
}

/// What the kernel holds for one process.
pub(super) struct Plug {
    pub node: NodeId,
    disk: SimDisk,
    power_losses: u64,
    listeners: RefCell<BTreeMap<u16, Rc<Listener>>>,
    streams: RefCell<Vec<Weak<SimStream>>>,
}

impl Plug {
    pub fn has_lost_power(&self) -> bool {
        self.disk.power_losses() != self.power_losses
    }

    fn adopt(&self, stream: SimStream) -> Rc<dyn Stream> {
        let stream = Rc::new(stream);
        let mut streams = self.streams.borrow_mut();
        streams.retain(|known| known.strong_count() > 0);
        streams.push(Rc::downgrade(&stream));
        stream
    }
}

struct Exit(Rc<Plug>);

impl Drop for Exit {
    fn drop(&mut self) {
        self.0.listeners.take();
        self.0.streams.take().iter().filter_map(Weak::upgrade).for_each(|stream| stream.shutdown());
    }
}

/// The kernel completes connections whether or not the process is running.
#[derive(Default)]
pub(super) struct Listener {
    backlog: RefCell<VecDeque<Rc<dyn Stream>>>,
    arrived: Signal,
}

impl Listener {
    pub async fn accept(&self) -> Rc<dyn Stream> {
        self.arrived.until(|| self.backlog.borrow_mut().pop_front()).await
    }
}

/// One process's way to the network.
#[derive(Clone)]
pub(super) struct Sockets {
    network: SimNetwork,
    plug: Rc<Plug>,
}

impl Sockets {
    pub fn listen(&self, port: u16) -> Rc<Listener> {
        self.plug.listeners.borrow_mut().entry(port).or_default().clone()
    }

    pub fn stop_listening(&self) {
        self.plug.listeners.take();
    }

    async fn connect_to(self, to: Address) -> io::Result<Rc<dyn Stream>> {
        let host = to.host.strip_prefix(HOST_PREFIX).and_then(|id| id.parse().ok()).ok_or(ErrorKind::NotFound)?;
        let (network, here, there) = (&self.network, self.plug.node, NodeId(host));
        network.travel(here, there).await?;
        while !network.is_open(here, there) || !network.is_open(there, here) {
            network.passage(here, there).await;
            network.passage(there, here).await;
        }
        let stream = self.join(there, to.port);
        network.travel(there, here).await?;
        stream.ok_or_else(|| ErrorKind::ConnectionRefused.into())
    }

    fn join(&self, host: NodeId, port: u16) -> Option<Rc<dyn Stream>> {
        let server = self.network.0.plugs.borrow().get(&host)?.clone();
        let listener = server.listeners.borrow().get(&port)?.clone();
        let [near, far] = SimStream::pair(&self.network, [self.plug.clone(), server.clone()]);
        listener.backlog.borrow_mut().push_back(server.adopt(far));
        listener.arrived.notify();
        Some(self.plug.adopt(near))
    }
}

impl Transport for Sockets {
    fn connect(&self, to: &Address) -> LocalFuture<io::Result<Rc<dyn Stream>>> {
        Box::pin(self.clone().connect_to(to.clone()))
    }
}

//! Several `bobbin serve` processes that form a cluster on loopback.

mod builder;

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::OnceLock;
use std::{env, panic};

use bobbin_client::Connection;
use bobbin_protocol::messages::MetadataRequest;
use bobbin_security::Protocol;

pub use self::builder::ClusterBuilder;
use crate::node::Node;
use crate::ports::Ports;
use crate::secure;
use crate::topic::{self, TestTopic};
use crate::wait::wait_for;

/// A node's ports, counted from its first. Those after the last are for its other shards.
const CLIENT_PORT: u16 = 0;
const CONTROLLER_PORT: u16 = 1;
const SHARD_AWARE_PORT: u16 = 2;
const PORTS_PER_NODE: u16 = 10;

const METADATA_VERSION: i16 = 12;

static SHARED: OnceLock<Cluster> = OnceLock::new();

/// A node's `process.roles`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Combined,
    Broker,
    Controller,
}

/// Nodes by id, counted from 1. Their ports stay the same across restarts. Dropping it kills and removes them all.
pub struct Cluster {
    members: Vec<Member>,
    /// `None` for a cluster that somebody else runs.
    recipe: Option<(ClusterBuilder, Ports)>,
    is_kafka: bool,
}

struct Member {
    id: i32,
    role: Role,
    address: SocketAddr,
    node: Option<Node>,
}

impl Cluster {
    pub const ID: &str = "dGVzdC1jbHVzdGVyLWlkMQ";

    /// Nodes with both roles and two shards, a standard and a shard-aware listener, and otherwise as [`Node::builder`].
    pub fn builder(nodes: usize) -> ClusterBuilder {
        ClusterBuilder::new(nodes)
    }

    pub fn start(nodes: usize, overrides: &[(&str, &str)]) -> Cluster {
        Cluster::builder(nodes).overrides(overrides).start()
    }

    /// The cluster that the tests of one binary share: the one at `BOBBIN_TEST_CLUSTER=host:port`, or else what the
    /// first caller's `start` gives. The former is taken to be Kafka, unless `BOBBIN_TEST_BROKER=bobbin`.
    pub fn shared(start: impl FnOnce() -> Cluster) -> &'static Cluster {
        SHARED.get_or_init(|| {
            if let Ok(bootstrap) = env::var("BOBBIN_TEST_CLUSTER") {
                return Cluster::running_at(&bootstrap);
            }
            // A static is never dropped, so the nodes cannot show their logs that way.
            let report_panic = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                report_panic(info);
                let members = SHARED.get().into_iter().flat_map(|cluster| &cluster.members);
                members.filter_map(|member| member.node.as_ref()).for_each(Node::show_log);
            }));
            start()
        })
    }

    /// For the few assertions on which Bobbin differs on purpose.
    pub fn is_kafka(&self) -> bool {
        self.is_kafka
    }

    pub fn ids(&self) -> Vec<i32> {
        self.members.iter().map(|member| member.id).collect()
    }

    /// The ids of the nodes that are brokers, whether or not they run.
    pub fn brokers(&self) -> Vec<i32> {
        self.members.iter().filter(|member| member.role != Role::Controller).map(|member| member.id).collect()
    }

    pub fn node(&self, id: i32) -> &Node {
        self.member(id).node.as_ref().expect("the test did not start this cluster")
    }

    pub fn node_mut(&mut self, id: i32) -> &mut Node {
        let member = self.members.iter_mut().find(|member| member.id == id);
        member.and_then(|member| member.node.as_mut()).unwrap_or_else(|| panic!("the test did not start node {id}"))
    }

    /// The standard listener, which is also the one between brokers.
    pub fn address(&self, id: i32) -> SocketAddr {
        self.member(id).address
    }

    /// The first shard's port.
    pub fn shard_aware_address(&self, id: i32) -> SocketAddr {
        address(self.ports(), id, SHARD_AWARE_PORT)
    }

    pub fn controller_address(&self, id: i32) -> SocketAddr {
        address(self.ports(), id, CONTROLLER_PORT)
    }

    /// As the super user, if the cluster is secured.
    pub fn connect(&self, id: i32) -> Connection {
        self.connect_as(id, secure::ADMIN)
    }

    pub fn connect_as(&self, id: i32, user: &str) -> Connection {
        let protocol = self.recipe.as_ref().map_or(Protocol::Plaintext, |(builder, _)| builder.protocol);
        secure::connect_as(self.address(id), protocol, user)
    }

    /// Makes a topic with a name of its own, and returns once each partition's leader takes produces.
    pub fn create_topic(&self, partitions: i32, replicas: i16, configs: &[(&str, &str)]) -> TestTopic {
        let mut connections: Vec<_> = self.running_brokers().map(|member| self.connect(member.id)).collect();
        topic::create_replicated(&mut connections, partitions, replicas, configs)
    }

    /// Starts one more node, and returns its id once it serves.
    pub fn add(&mut self, role: Role, overrides: &[(&str, &str)]) -> i32 {
        let id = self.prepare_node(role, overrides);
        self.restart(id);
        id
    }

    /// Makes one more node's folder and starts nothing. Returns its id.
    pub fn prepare_node(&mut self, role: Role, overrides: &[(&str, &str)]) -> i32 {
        let id = self.members.len() as i32 + 1;
        let (builder, ports) = self.recipe.take().expect("the test did not start this cluster");
        let builder = builder.with(Some(id), overrides);
        let (address, node) = (address(&ports, id, CLIENT_PORT), Some(builder.node(&ports, id, role)));
        self.members.push(Member { id, role, address, node });
        self.recipe = Some((builder, ports));
        id
    }

    /// `kill -9`.
    pub fn kill(&mut self, id: i32) {
        self.node_mut(id).kill();
    }

    /// SIGTERM. The node must stop cleanly.
    pub fn stop(&mut self, id: i32) {
        self.node_mut(id).terminate();
    }

    /// Returns once the node serves, which takes a majority of the controllers.
    pub fn restart(&mut self, id: i32) {
        self.node_mut(id).restart(&[]);
    }

    /// Starts every node that is not running, all at once, and returns once every broker knows of all the others.
    pub fn restart_all(&mut self) {
        let stopped: Vec<_> = self.ids().into_iter().filter(|id| !self.node_mut(*id).is_running()).collect();
        stopped.iter().for_each(|id| self.node_mut(*id).begin_restart(&[]));
        stopped.iter().for_each(|id| self.node_mut(*id).await_start());
        self.await_brokers(&self.brokers());
    }

    /// Removes all of a stopped node's data.
    pub fn wipe(&mut self, id: i32) {
        self.node_mut(id).wipe();
    }

    /// SIGSTOP.
    pub fn pause(&mut self, id: i32) {
        self.node_mut(id).pause();
    }

    pub fn resume(&mut self, id: i32) {
        self.node_mut(id).resume();
    }

    /// Waits until each of `ids` tells clients of just those brokers.
    pub fn await_brokers(&self, ids: &[i32]) {
        for id in ids {
            let mut connection = self.connect(*id);
            wait_for(&format!("node {id} to show brokers {ids:?}"), || {
                let shown = brokers(&mut connection);
                (shown.len() == ids.len() && shown.iter().all(|member| ids.contains(&member.id))).then_some(())
            });
        }
    }

    fn running_at(bootstrap: &str) -> Cluster {
        let address = bootstrap.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
        let address = address.unwrap_or_else(|| panic!("BOBBIN_TEST_CLUSTER must be host:port, not {bootstrap:?}"));
        let is_kafka = env::var("BOBBIN_TEST_BROKER").as_deref() != Ok("bobbin");
        Cluster { members: brokers(&mut topic::connect(address)), recipe: None, is_kafka }
    }

    fn member(&self, id: i32) -> &Member {
        self.members.iter().find(|member| member.id == id).unwrap_or_else(|| panic!("there is no node {id}"))
    }

    fn running_brokers(&self) -> impl Iterator<Item = &Member> {
        let answers = |member: &&Member| member.node.as_ref().is_none_or(Node::is_awake);
        self.members.iter().filter(|member| member.role != Role::Controller).filter(answers)
    }

    fn ports(&self) -> &Ports {
        &self.recipe.as_ref().expect("the test did not start this cluster").1
    }
}

fn address(ports: &Ports, id: i32, offset: u16) -> SocketAddr {
    ports.address((id as u16 - 1) * PORTS_PER_NODE + offset)
}

/// The brokers that one of them shows, in order of id.
fn brokers(connection: &mut Connection) -> Vec<Member> {
    let request = MetadataRequest { topics: Some(Vec::new()), ..Default::default() };
    let mut members = Vec::new();
    for broker in connection.call(&request, METADATA_VERSION).expect("Metadata").brokers {
        let addresses = (&*broker.host, broker.port as u16).to_socket_addrs().expect("a broker's address");
        let address = addresses.min_by_key(SocketAddr::is_ipv6).expect("a broker's address");
        members.push(Member { id: broker.node_id, role: Role::Broker, address, node: None });
    }
    members.sort_by_key(|member| member.id);
    members
}

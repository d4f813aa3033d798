//! Each node's role, listeners and settings.

use bobbin_security::Protocol;

use super::{CLIENT_PORT, CONTROLLER_PORT, Cluster, Role, SHARD_AWARE_PORT, address};
use crate::node::Node;
use crate::ports::Ports;

const PLAIN_LISTENERS: (&str, &str) =
    ("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,SHARDS:PLAINTEXT,CONTROLLER:PLAINTEXT");

/// How to start a [`Cluster`], for tests that need more than overrides.
pub struct ClusterBuilder {
    roles: Vec<Role>,
    /// Each is for one node, or for all.
    overrides: Vec<(Option<i32>, String, String)>,
    uses_bootstrap_servers: bool,
    pub(super) protocol: Protocol,
}

impl ClusterBuilder {
    pub(super) fn new(nodes: usize) -> ClusterBuilder {
        let roles = vec![Role::Combined; nodes];
        ClusterBuilder { roles, overrides: Vec::new(), uses_bootstrap_servers: false, protocol: Protocol::Plaintext }
    }

    pub fn overrides(self, overrides: &[(&str, &str)]) -> Self {
        self.with(None, overrides)
    }

    pub fn node_overrides(self, id: i32, overrides: &[(&str, &str)]) -> Self {
        self.with(Some(id), overrides)
    }

    /// Makes every listener speak `protocol`. Their names stay PLAINTEXT, SHARDS and CONTROLLER.
    pub fn secured(mut self, protocol: Protocol) -> Self {
        self.protocol = protocol;
        self
    }

    /// One for each node, from node 1 on.
    pub fn racks(self, racks: &[&str]) -> Self {
        (1..).zip(racks).fold(self, |builder, (id, rack)| builder.node_overrides(id, &[("broker.rack", rack)]))
    }

    /// One for each node, from node 1 on.
    pub fn roles(mut self, roles: &[Role]) -> Self {
        assert_eq!(roles.len(), self.roles.len(), "each node needs a role");
        self.roles = roles.to_vec();
        self
    }

    /// Names the controllers in `controller.quorum.bootstrap.servers`, which [`Cluster::add`] needs for a controller.
    pub fn bootstrap_servers(mut self) -> Self {
        self.uses_bootstrap_servers = true;
        self
    }

    /// Returns once every broker serves and knows of all the others.
    pub fn start(self) -> Cluster {
        let mut cluster = self.prepare();
        cluster.restart_all();
        cluster
    }

    /// Makes the nodes' folders and starts nothing.
    pub fn prepare(self) -> Cluster {
        let (roles, ports) = (self.roles.clone(), Ports::reserve());
        let mut cluster = Cluster { members: Vec::new(), recipe: Some((self, ports)), is_kafka: false };
        for role in roles {
            cluster.prepare_node(role, &[]);
        }
        cluster
    }

    pub(super) fn with(mut self, id: Option<i32>, overrides: &[(&str, &str)]) -> Self {
        self.overrides.extend(overrides.iter().map(|&(key, value)| (id, key.to_owned(), value.to_owned())));
        self
    }

    pub(super) fn node(&self, ports: &Ports, id: i32, role: Role) -> Node {
        let listener = |name: &str, offset| format!("{name}://{}", address(ports, id, offset));
        let for_clients = [listener("PLAINTEXT", CLIENT_PORT), listener("SHARDS", SHARD_AWARE_PORT)].join(",");
        let for_nodes = listener("CONTROLLER", CONTROLLER_PORT);
        let (roles, listeners, shard_aware) = match role {
            Role::Combined => ("broker,controller", format!("{for_clients},{for_nodes}"), "SHARDS"),
            Role::Broker => ("broker", for_clients, "SHARDS"),
            Role::Controller => ("controller", for_nodes, ""),
        };
        let (controllers_key, controllers) = self.controllers(ports);
        let brokers = self.roles.iter().filter(|role| **role != Role::Controller).count();
        let own = self.overrides.iter().filter(|(only, ..)| only.is_none_or(|only| only == id));
        let node = match self.protocol {
            Protocol::Plaintext => Node::builder().overrides(&[PLAIN_LISTENERS]),
            protocol => Node::builder().speaking(protocol, &["PLAINTEXT", "SHARDS", "CONTROLLER"]),
        };
        node.overrides(&[
            ("node.id", &id.to_string()),
            ("cluster.id", Cluster::ID),
            ("process.roles", roles),
            ("listeners", &listeners),
            ("shard.aware.listener.names", shard_aware),
            (controllers_key, &controllers),
            ("offsets.topic.replication.factor", &brokers.clamp(1, 3).to_string()),
            ("offsets.topic.num.partitions", "6"),
            ("transaction.state.log.replication.factor", &brokers.clamp(1, 3).to_string()),
            ("transaction.state.log.min.isr", &brokers.clamp(1, 2).to_string()),
            ("transaction.state.log.num.partitions", "6"),
        ])
        .overrides(&own.map(|(_, key, value)| (key.as_str(), value.as_str())).collect::<Vec<_>>())
        .prepare()
    }

    fn controllers(&self, ports: &Ports) -> (&'static str, String) {
        let ids = (1..).zip(&self.roles).filter(|(_, role)| **role != Role::Broker).map(|(id, _)| id);
        let at = |id| address(ports, id, CONTROLLER_PORT);
        let (key, items): (_, Vec<_>) = if self.uses_bootstrap_servers {
            ("controller.quorum.bootstrap.servers", ids.map(|id| at(id).to_string()).collect())
        } else {
            ("controller.quorum.voters", ids.map(|id| format!("{id}@{}", at(id))).collect())
        };
        (key, items.join(","))
    }
}

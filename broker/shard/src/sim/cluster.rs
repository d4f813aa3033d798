//! Machines on one network, set up as one cluster.

use std::time::Duration;

use bobbin_protocol::NodeId;
use bobbin_settings::BrokerSettings;
use bobbin_storage::sim::Sim;

use super::node::{BROKER_PORT, CONTROLLER_PORT};
use super::{SimMachine, SimNetwork};

/// A sound cluster starts well within this.
const START_LIMIT: Duration = Duration::from_secs(120);

/// The ids of the nodes that have each role. A node may have both.
#[derive(Clone, Debug)]
pub struct Layout {
    pub controllers: Vec<i32>,
    pub brokers: Vec<i32>,
}

impl Layout {
    /// Nodes 1 to `count`, each with both roles.
    pub fn combined(count: i32) -> Layout {
        Layout { controllers: (1..=count).collect(), brokers: (1..=count).collect() }
    }

    /// The value for `controller.quorum.bootstrap.servers`.
    pub fn bootstrap_servers(&self) -> String {
        let address = |id: &i32| SimNetwork::address(NodeId(*id), CONTROLLER_PORT).to_string();
        self.controllers.iter().map(address).collect::<Vec<_>>().join(",")
    }

    fn settings(&self, id: i32, overrides: &[(&str, &str)]) -> BrokerSettings {
        let address = |id, port| SimNetwork::address(NodeId(id), port);
        let roles = [
            (&self.brokers, "broker", format!("PLAINTEXT://{}", address(id, BROKER_PORT))),
            (&self.controllers, "controller", format!("CONTROLLER://{}", address(id, CONTROLLER_PORT))),
        ];
        let (roles, listeners): (Vec<_>, Vec<_>) =
            roles.into_iter().filter(|(ids, ..)| ids.contains(&id)).map(|(_, role, listener)| (role, listener)).unzip();
        let voters: Vec<_> =
            self.controllers.iter().map(|id| format!("{id}@{}", address(*id, CONTROLLER_PORT))).collect();
        let (id, roles, listeners, voters) = (id.to_string(), roles.join(","), listeners.join(","), voters.join(","));
        let mut pairs = vec![
            ("node.id", &*id),
            ("process.roles", &roles),
            ("listeners", &listeners),
            ("controller.listener.names", "CONTROLLER"),
            ("controller.quorum.voters", &voters),
            ("log.dirs", "/data"),
            ("offsets.topic.replication.factor", "1"),
            ("transaction.state.log.replication.factor", "1"),
            ("transaction.state.log.min.isr", "1"),
        ];
        pairs.retain(|(key, _)| overrides.iter().all(|(overridden, _)| overridden != key));
        pairs.extend(overrides);
        BrokerSettings::from_pairs(&pairs).unwrap_or_else(|error| panic!("the settings of node {id}: {error}"))
    }
}

/// It owns the simulation, so a task that refers to it keeps both for ever.
pub struct SimCluster {
    pub network: SimNetwork,
    /// In order of id.
    pub machines: Vec<SimMachine>,
    sim: Sim,
}

impl SimCluster {
    /// Machines with empty disks, on which nothing runs yet. Each node gets `overrides` on top of its place in `layout`.
    pub fn new(sim: &Sim, layout: Layout, shard_count: u16, overrides: &[(&str, &str)]) -> SimCluster {
        let network = SimNetwork::new(sim);
        let mut ids = [&layout.controllers[..], &layout.brokers].concat();
        ids.sort_unstable();
        ids.dedup();
        let machine = |id| {
            let shard_count = if layout.brokers.contains(&id) { shard_count } else { 1 };
            SimMachine::new(sim, &network, layout.settings(id, overrides), shard_count)
        };
        SimCluster { machines: ids.into_iter().map(machine).collect(), network, sim: sim.clone() }
    }

    pub fn machine(&self, id: NodeId) -> &SimMachine {
        self.machines.iter().find(|machine| machine.id == id).unwrap_or_else(|| panic!("there is no node {id}"))
    }

    /// Starts every node that is not running, and runs the simulation until all serve.
    pub fn start(&self) {
        self.machines.iter().for_each(SimMachine::start);
        let deadline = self.sim.now() + START_LIMIT;
        while let Some(late) = self.machines.iter().find(|machine| machine.serving().is_none()) {
            assert_eq!(late.failure(), None, "node {} did not start", late.id);
            assert!(self.sim.now() < deadline, "node {} does not serve after {START_LIMIT:?}", late.id);
            self.sim.run_for(Duration::from_millis(10));
        }
    }
}

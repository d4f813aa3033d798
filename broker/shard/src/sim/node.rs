//! One run of a node: its shards, the mailboxes between them, and its listeners for other nodes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use bobbin_cluster::Endpoint;
use bobbin_protocol::{NodeId, ShardId, Uuid};
use bobbin_settings::BrokerSettings;
use bobbin_storage::env::{Priority, Runtime, Signal};
use bobbin_storage::sim::{Process, Sim, SimDisk};

use super::network::{Listener, SimNetwork, Sockets};
use crate::lifecycle::{self, Allowance, Presence, StartError};
use crate::wire::{self, Address, Identity, Purpose};
use crate::{Job, Links, Shard};

/// Small, so that short runs reach cold reads and back-pressure.
const ALLOWANCE: Allowance = Allowance { memory_bytes: 16 << 20, open_files: 64, direct_io: true };

pub(super) const BROKER_PORT: u16 = 9092;
pub(super) const CONTROLLER_PORT: u16 = 9093;

/// One run of a node, from start to kill.
pub struct SimNode {
    pub process: Process,
    pub shards: Vec<Rc<Shard>>,
    pub(super) sockets: Sockets,
    boot_id: String,
}

impl SimNode {
    /// Starts a node that is alone on `disk`, and runs the simulation until it serves.
    pub fn start(sim: &Sim, disk: &SimDisk, settings: BrokerSettings, shard_count: u16) -> Result<SimNode, StartError> {
        let node = SimNode::new(sim, disk, settings, shard_count);
        sim.block_on(node.boot())?;
        Ok(node)
    }

    /// A node that is alone, whose shards take jobs, but which has not touched its disk.
    pub fn new(sim: &Sim, disk: &SimDisk, settings: BrokerSettings, shard_count: u16) -> SimNode {
        SimNode::on(&SimNetwork::new(sim), sim.process(disk), disk, settings, shard_count)
    }

    pub(super) fn on(
        network: &SimNetwork,
        process: Process,
        disk: &SimDisk,
        settings: BrokerSettings,
        shard_count: u16,
    ) -> SimNode {
        let identity = Identity {
            cluster_id: settings.cluster_id().unwrap_or_else(|| "simulated".into()),
            node: NodeId(settings.node_id()),
            folder_id: SimNode::folder_id(disk),
            run_id: process.random(),
        };
        let sockets = network.plug_in(identity.node, &process, disk);
        let settings = Arc::new(settings);
        let inboxes: Rc<[Inbox]> = (0..shard_count).map(|_| Inbox::default()).collect();
        let shard = |id| {
            let (links, transport) = (Box::new(SimLinks(inboxes.clone())), Rc::new(sockets.clone()));
            let shard = Shard::new(id, process.env(), settings.clone(), links, transport, identity.clone());
            process.spawn(Priority::Foreground, Box::pin(run_jobs(shard.clone(), inboxes.clone())));
            shard
        };
        let shards = (0..shard_count).map(ShardId).map(shard).collect();
        SimNode { process, shards, sockets, boot_id: format!("{}-{}", disk.id(), disk.power_losses()) }
    }

    /// What a node takes for the id of its data folder on `disk`.
    pub fn folder_id(disk: &SimDisk) -> Uuid {
        Uuid((1 << 64 | u128::from(disk.id())).to_be_bytes())
    }

    /// Makes the data folders, listens, recovers, and serves.
    pub fn boot(&self) -> impl Future<Output = Result<(), StartError>> + use<> {
        let (shards, sockets, boot_id) = (self.shards.clone(), self.sockets.clone(), self.boot_id.clone());
        async move {
            let (first, settings) = (&shards[0], shards[0].settings.current());
            for dir in settings.log_dirs().iter().chain([&settings.metadata_log_dir()]) {
                first.env.disk.create_dir(dir).await.expect("data folders lie directly under the root");
            }
            first.env.disk.sync_dir("/".as_ref()).await.expect("the root can be synced");
            let accept_at = |port| {
                let accepting = accept_nodes(sockets.listen(port), port, shards.clone());
                first.env.runtime.spawn(Priority::Foreground, Box::pin(accepting));
            };
            if settings.controller_address().is_some() {
                accept_at(CONTROLLER_PORT);
            }
            let mut endpoints = Vec::new();
            if settings.is_broker() {
                // As on a real node, this port is bound from the start, and served only once the node is ready.
                sockets.listen(BROKER_PORT);
                let Address { host, port } = SimNetwork::address(first.node, BROKER_PORT);
                endpoints.push(Endpoint {
                    listener: settings.inter_broker_listener(),
                    host,
                    port,
                    is_shard_aware: false,
                });
            }
            lifecycle::start(
                first,
                Presence { endpoints, boot_id, data_folders: vec![first.identity.folder_id] },
                ALLOWANCE,
                Vec::new(),
            )
            .await?;
            if settings.is_broker() {
                accept_at(BROKER_PORT);
            }
            Ok(())
        }
    }
}

async fn accept_nodes(listener: Rc<Listener>, port: u16, shards: Vec<Rc<Shard>>) {
    loop {
        let (stream, owners) = (listener.accept().await, shards.clone());
        let greeting = async move {
            let Ok(hello) = wire::read_hello(&*stream).await else { return };
            let is_for_broker = !matches!(hello.purpose(), Purpose::Quorum | Purpose::Session);
            assert_eq!(is_for_broker, port == BROKER_PORT, "{hello:?} came to the wrong listener");
            wire::accept(owners.get(hello.shard().index()).unwrap_or(&owners[0]), stream, hello);
        };
        shards[0].env.runtime.spawn(Priority::Foreground, Box::pin(greeting));
    }
}

#[derive(Default)]
struct Inbox {
    jobs: RefCell<VecDeque<Job>>,
    arrived: Signal,
}

struct SimLinks(Rc<[Inbox]>);

impl Links for SimLinks {
    fn count(&self) -> u16 {
        self.0.len() as u16
    }

    fn send(&self, to: ShardId, job: Job) {
        self.0[to.index()].jobs.borrow_mut().push_back(job);
        self.0[to.index()].arrived.notify();
    }
}

async fn run_jobs(shard: Rc<Shard>, inboxes: Rc<[Inbox]>) {
    let inbox = &inboxes[shard.id.index()];
    loop {
        let job = inbox.arrived.until(|| inbox.jobs.borrow_mut().pop_front()).await;
        job(&shard);
        // Lets the seed choose how this shard's jobs interleave with everything else.
        shard.env.runtime.yield_now().await;
    }
}

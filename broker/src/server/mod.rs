//! Starts a node's threads and stops them again.

mod core;
mod insight;
mod ports;

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bobbin_protocol::{NodeId, ShardId};
use bobbin_settings::{BrokerSettings, check_shard_ports};
use bobbin_shard::Shard;
use bobbin_shard::lifecycle::{self, Allowance, Presence};
use bobbin_shard::wire::Identity;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, Shared, select};

use self::core::Cores;
use crate::admin::{self, Admin};
use crate::data_dir::{self, Claim};
use crate::events::Events;
use crate::host;
use crate::metrics::{self, Snapshot, Trouble};
use crate::net::{Bound, Limits, Network, Placement};
use crate::reactor::{self, JoinHandle};
use crate::security::{Security, SecurityError};

/// How long a probe or a scrape waits for a shard: far beyond any stall, and within Prometheus's own timeout.
const SHARD_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a node did not start. The message says what to do about it.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(Box<dyn std::error::Error + Send + Sync>);

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> StartError {
    StartError(Box::new(error))
}

/// How a node is asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The cluster goes on, so the node hands its partitions to other leaders first.
    ThisNode,
    /// Nobody will be left to take them.
    WholeCluster,
}

type StopRequest = Shared<BoxFuture<'static, Stop>>;

/// A running node.
pub struct Server {
    status: Arc<Status>,
    threads: Vec<JoinHandle<()>>,
    admin: Option<Admin>,
    events: Events,
    placement: Placement,
    stop_request: StopRequest,
    /// Holds the locks on the data folders.
    claim: Claim,
}

impl Server {
    /// Returns once the node serves. Clients that connect sooner wait in the kernel's queue.
    ///
    /// The node is to stop when `stop_request` resolves. If it is still waiting for a controller then, this gives `None`.
    pub fn start(
        settings: BrokerSettings,
        stop_request: impl Future<Output = Stop> + Send + 'static,
    ) -> Result<Option<Server>, StartError> {
        reactor::check().map_err(failed)?;
        let cpus = host::plan_shards(&settings).map_err(failed)?;
        let shards = cpus.len() as u16;
        check_shard_ports(&settings, shards).map_err(failed)?;
        let security = Security::load(&settings, &cpus).map_err(failed)?;
        let claim = data_dir::claim(&settings).map_err(failed)?;
        let ports = ports::bind(&settings, shards).map_err(failed)?;
        let settings = Arc::new(ports.complete(settings));
        let memory_bytes = host::memory_budget_bytes(&settings) / cpus.len();
        // Requests pass through quickly, and records stay.
        let network_bytes = memory_bytes / 4;
        // The other half is for sockets.
        let half_of_files = host::raise_file_limit() / 2;
        let open_files = half_of_files / cpus.len();
        let allowance =
            Allowance { memory_bytes: memory_bytes - network_bytes, open_files, direct_io: claim.direct_io };

        let identity = identity(&settings, &claim);
        let events = Events::start(identity.node).map_err(failed)?;
        let (cores, threads) = Cores::spawn(&settings, &identity, &security, &cpus, network_bytes).map_err(failed)?;
        let status = Arc::new(Status { cores, ready: AtomicBool::new(false) });
        let (placement, stop_request) =
            (Placement::new(&cpus, Limits::new(half_of_files)), stop_request.boxed().shared());
        let mut server = Server { status, threads, admin: None, events, placement, stop_request, claim };
        match server.open(&settings, security, ports, allowance) {
            Ok(true) => Ok(Some(server)),
            outcome => {
                server.close();
                outcome.map(|_| None)
            }
        }
    }

    /// Serves until it is asked to stop. Then closes the connections, checkpoints every log and releases the folders.
    pub fn serve(self) {
        let (cores, stop_request) = (&self.status.cores, self.stop_request.clone());
        let stop = cores.on(ShardId::FIRST, |_| stop_request);
        self.status.ready.store(false, Ordering::Release);
        if stop == Stop::ThisNode {
            cores.on(ShardId::FIRST, |network| async move { lifecycle::hand_over(&network.shard).await });
        }
        self.close();
    }

    /// False if the start was given up.
    fn open(
        &mut self,
        settings: &BrokerSettings,
        security: Arc<Security>,
        ports: ports::Ports,
        allowance: Allowance,
    ) -> Result<bool, StartError> {
        // First, so that health checks answer during a long recovery.
        self.admin =
            Admin::start(settings, self.status.clone(), Arc::new(self.status.cores.clone())).map_err(failed)?;
        let names: Vec<_> = ports.for_clients.iter().chain(&ports.for_nodes).map(Bound::to_string).collect();
        // Before the metadata is known, since a quorum may need the stores that it names in order to form.
        let watcher = security.clone();
        self.status.cores.on(ShardId::FIRST, |network| async move { watcher.watch(network.shard.clone()) });
        // Other controllers need this one's vote before any of them can let it start.
        self.listen(ports.for_nodes);
        let presence = Presence {
            endpoints: ports.endpoints,
            boot_id: host::boot_id(),
            data_folders: self.claim.data_folders.clone(),
        };
        let (offline_dirs, stop_request) = (self.claim.offline_dirs.clone(), self.stop_request.clone());
        let start = move |network: Rc<Network>| async move {
            let starting = lifecycle::start(&network.shard, presence, allowance, offline_dirs);
            unless_stopped(&network.shard, starting, stop_request).await
        };
        match self.status.cores.on(ShardId::FIRST, start) {
            Err(lifecycle::StartError::Abandoned) => return Ok(false),
            outcome => outcome.map_err(failed)?,
        }
        let follower = self.events.follower();
        let secure = |network: Rc<Network>| async move {
            follower.follow(network.shard.clone());
            security.catch_up(&network.shard).await?;
            security.first_users().clone().enrol(network.shard.clone()).await;
            Ok::<_, SecurityError>(())
        };
        self.status.cores.on(ShardId::FIRST, secure).map_err(failed)?;
        self.listen(ports.for_clients);
        self.status.ready.store(true, Ordering::Release);
        names.iter().for_each(|name| tracing::info!("listening on {name}"));
        Ok(true)
    }

    fn listen(&self, ports: Vec<Bound>) {
        for port in ports {
            let (cores, placement) = (self.status.cores.clone(), self.placement.clone());
            self.status.cores.on(port.shard.unwrap_or(ShardId::FIRST), |network| async move {
                network.listen(port, placement, move |accepted| cores.hand_over(accepted));
            });
        }
    }

    fn close(self) {
        let cores = &self.status.cores;
        cores.on_each(Duration::MAX, |network| async move { network.close().await });
        cores.on(ShardId::FIRST, |network| async move { lifecycle::stop(&network.shard).await });
        if let Some(admin) = self.admin {
            admin.stop();
        }
        self.events.stop();
        cores.exit();
        self.threads.into_iter().for_each(|thread| thread.join().expect("a shard's panic ends the process"));
    }
}

fn identity(settings: &BrokerSettings, claim: &Claim) -> Identity {
    let (cluster_id, node) = (claim.cluster_id.clone(), NodeId(settings.node_id()));
    Identity { cluster_id, node, folder_id: claim.folder_id, run_id: host::random() }
}

/// A start is never dropped midway, since it may be recovering storage. It is told to wait for no controller.
async fn unless_stopped<T>(first: &Shard, starting: impl Future<Output = T>, stop_request: StopRequest) -> T {
    match select(pin!(starting), stop_request).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right((_, starting)) => {
            lifecycle::abandon_start(first);
            starting.await
        }
    }
}

/// What the admin listener asks about the node.
struct Status {
    cores: Cores,
    ready: AtomicBool,
}

impl admin::Source for Status {
    fn health(&self) -> Result<(), Trouble> {
        self.cores.on_each(SHARD_TIMEOUT, |_| async {}).map(drop).ok_or(Trouble::Stuck)
    }

    fn readiness(&self) -> Result<(), Trouble> {
        if !self.ready.load(Ordering::Acquire) {
            return Err(Trouble::NotServing);
        }
        let verdicts = self.cores.on_each(SHARD_TIMEOUT, |network| async move { metrics::fitness(&network.shard) });
        verdicts.ok_or(Trouble::Stuck)?.into_iter().collect()
    }

    fn snapshots(&self) -> Result<Vec<Snapshot>, Trouble> {
        self.cores.on_each(SHARD_TIMEOUT, |network| async move { network.snapshot().await }).ok_or(Trouble::Stuck)
    }
}

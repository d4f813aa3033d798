//! Starts a node's threads and stops them again.

mod core;
mod ports;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bobbin_cluster::Endpoint;
use bobbin_protocol::ShardId;
use bobbin_settings::{BrokerSettings, check_shard_ports, keys};
use bobbin_shard::controller::Founding;
use bobbin_shard::lifecycle::{self, Allowance};

use self::core::Cores;
use crate::admin::{self, Admin};
use crate::data_dir::{self, Claim};
use crate::host;
use crate::metrics::Snapshot;
use crate::net::{Bound, Network, Placement};
use crate::reactor::{self, JoinHandle};

/// The admin listener has one thread, so health checks wait as long as a scrape does.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(2);

/// Why a node did not start. The message says what to do about it.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(Box<dyn std::error::Error + Send + Sync>);

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> StartError {
    StartError(Box::new(error))
}

/// A running node.
pub struct Server {
    status: Arc<Status>,
    threads: Vec<JoinHandle<()>>,
    admin: Option<Admin>,
    /// Holds the locks on the data folders.
    claim: Claim,
}

impl Server {
    /// Returns once the node serves. Clients that connect sooner wait in the kernel's queue.
    pub fn start(settings: Arc<BrokerSettings>) -> Result<Server, StartError> {
        reactor::check().map_err(failed)?;
        let cpus = host::plan_shards(&settings).map_err(failed)?;
        let shards = cpus.len() as u16;
        check_shard_ports(&settings, shards).map_err(failed)?;
        let claim = data_dir::claim(&settings).map_err(failed)?;
        let (ports, endpoints) = ports::bind(&settings, shards).map_err(failed)?;
        let memory_bytes = host::memory_budget_bytes(&settings) / cpus.len();
        // Requests pass through quickly, and records stay.
        let network_bytes = memory_bytes / 4;
        // The other half is for sockets.
        let open_files = host::raise_file_limit() / 2 / cpus.len();
        let allowance =
            Allowance { memory_bytes: memory_bytes - network_bytes, open_files, direct_io: claim.direct_io };

        let (cores, threads) = Cores::spawn(&settings, &cpus, network_bytes).map_err(failed)?;
        let status = Arc::new(Status { cores, ready: AtomicBool::new(false) });
        let mut server = Server { status, threads, admin: None, claim };
        match server.open(&settings, endpoints, allowance) {
            Ok(()) => {
                server.listen(ports, Placement::new(&cpus));
                Ok(server)
            }
            Err(error) => {
                server.stop();
                Err(error)
            }
        }
    }

    /// Closes the connections, checkpoints every log and releases the data folders.
    pub fn stop(self) {
        let cores = &self.status.cores;
        self.status.ready.store(false, Ordering::Release);
        cores.on_each(Duration::MAX, |network| async move { network.close().await });
        cores.on(ShardId::FIRST, |network| async move { lifecycle::stop(&network.shard).await });
        if let Some(admin) = self.admin {
            admin.stop();
        }
        cores.exit();
        self.threads.into_iter().for_each(|thread| thread.join().expect("a shard's panic ends the process"));
    }

    fn open(
        &mut self,
        settings: &BrokerSettings,
        endpoints: Vec<Endpoint>,
        allowance: Allowance,
    ) -> Result<(), StartError> {
        // First, so that health checks answer during a long recovery.
        self.admin = Admin::start(settings, self.status.clone()).map_err(failed)?;
        let founding = Founding {
            dir: settings.metadata_log_dir(),
            cluster_id: self.claim.cluster_id.clone(),
            folder_id: self.claim.folder_id,
            endpoints,
            rack: settings.get(&keys::BROKER_RACK),
            shard_count: self.threads.len() as u16,
        };
        let offline_dirs = self.claim.offline_dirs.clone();
        let start = move |network: Rc<Network>| async move {
            lifecycle::start(&network.shard, founding, allowance, offline_dirs).await
        };
        self.status.cores.on(ShardId::FIRST, start).map_err(failed)
    }

    fn listen(&self, ports: Vec<Bound>, placement: Placement) {
        let names: Vec<_> = ports.iter().map(Bound::to_string).collect();
        for port in ports {
            let (cores, placement) = (self.status.cores.clone(), placement.clone());
            self.status.cores.on(port.shard.unwrap_or(ShardId::FIRST), |network| async move {
                network.listen(port, placement, move |accepted| cores.hand_over(accepted));
            });
        }
        self.status.ready.store(true, Ordering::Release);
        names.iter().for_each(|name| tracing::info!("listening on {name}"));
    }
}

/// What the admin listener asks about the node.
struct Status {
    cores: Cores,
    ready: AtomicBool,
}

impl admin::Source for Status {
    fn ready(&self) -> bool {
        self.ready.load(Ordering::Acquire)
    }

    fn snapshots(&self) -> Option<Vec<Snapshot>> {
        self.cores.on_each(SCRAPE_TIMEOUT, |network| async move { network.snapshot() })
    }
}

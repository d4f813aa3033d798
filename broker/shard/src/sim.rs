//! A whole node's shards in the simulator.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use bobbin_protocol::{ShardId, Uuid};
use bobbin_settings::BrokerSettings;
use bobbin_storage::env::{Priority, Signal};
use bobbin_storage::sim::{Process, Sim, SimDisk};

use crate::controller::Founding;
use crate::lifecycle::{self, Allowance, StartError};
use crate::{Job, Links, Shard};

/// Small, so that short runs reach cold reads and back-pressure.
const ALLOWANCE: Allowance = Allowance { memory_bytes: 16 << 20, open_files: 64, direct_io: true };

/// One run of a node, from start to kill.
pub struct SimNode {
    pub process: Process,
    pub shards: Vec<Rc<Shard>>,
}

impl SimNode {
    /// Starts a node on `disk`, and runs the simulation until it serves.
    pub fn start(sim: &Sim, disk: &SimDisk, settings: BrokerSettings, shard_count: u16) -> Result<SimNode, StartError> {
        let node = SimNode::new(sim, disk, settings, shard_count);
        sim.block_on(node.boot())?;
        Ok(node)
    }

    /// A node whose shards take jobs, but which has not touched its disk.
    pub fn new(sim: &Sim, disk: &SimDisk, settings: BrokerSettings, shard_count: u16) -> SimNode {
        let process = sim.process(disk);
        let settings = Arc::new(settings);
        let inboxes: Rc<[Inbox]> = (0..shard_count).map(|_| Inbox::default()).collect();
        let shard = |id| {
            let shard = Shard::new(id, process.env(), settings.clone(), Box::new(SimLinks(inboxes.clone())));
            shard.env.runtime.spawn(Priority::Foreground, Box::pin(run_jobs(shard.clone(), inboxes.clone())));
            shard
        };
        let shards = (0..shard_count).map(ShardId).map(shard).collect();
        SimNode { process, shards }
    }

    /// Makes the data folders, recovers, and serves.
    pub fn boot(&self) -> impl Future<Output = Result<(), StartError>> + use<> {
        let first = self.shards[0].clone();
        async move {
            let dir = first.settings.metadata_log_dir();
            for dir in first.settings.log_dirs().iter().chain([&dir]) {
                first.env.disk.create_dir(dir).await.expect("data folders lie directly under the root");
            }
            first.env.disk.sync_dir("/".as_ref()).await.expect("the root can be synced");
            let founding = Founding {
                dir,
                cluster_id: "simulated".into(),
                folder_id: Uuid([1; 16]),
                endpoints: Vec::new(),
                rack: None,
                shard_count: first.peers.count(),
            };
            lifecycle::start(&first, founding, ALLOWANCE, Vec::new()).await
        }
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

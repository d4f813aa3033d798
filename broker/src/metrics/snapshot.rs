//! What a shard hands to the admin thread.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::Image;
use bobbin_protocol::{ApiKey, NodeId, ShardId};
use bobbin_shard::controller::Sessions;
use bobbin_shard::groups::lag;
use bobbin_shard::transactions::Outcomes;
use bobbin_shard::{Census, Flow, Shard, replication};
use bobbin_storage::env::Space;
use bobbin_storage::{Latencies, StoreStats};
use futures_util::future::join;

use super::{Counters, PeerCounters, allocations, process};
use crate::reactor::{self, Reactor};

/// One shard's numbers. It may be sent to another thread.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub(super) shard: ShardId,
    pub(super) counters: Counters,
    pub(super) peers: PeerCounters,
    pub(super) census: Census,
    pub(super) flow: Flow,
    pub(super) lag: Arc<lag::Report>,
    pub(super) replication: replication::Totals,
    pub(super) transactions: Outcomes,
    pub(super) crossed_bytes: u64,
    pub(super) store: StoreStats,
    pub(super) disks: Vec<(PathBuf, Space)>,
    pub(super) reactor: reactor::Stats,
    pub(super) cpu_time: Duration,
    pub(super) allocations: u64,
    pub(super) node: NodeView,
}

/// What concerns the whole node. Only that of its first shard counts.
#[derive(Clone, Debug, Default)]
pub(super) struct NodeView {
    pub id: NodeId,
    /// The admin thread walks it.
    pub image: Arc<Image>,
    pub is_active_controller: bool,
    pub sessions: Sessions,
    pub started_ms: i64,
}

impl Snapshot {
    /// Call it on the shard's own thread. All that grows with partitions or groups is done in the background.
    pub async fn take(counters: &Counters, peers: &PeerCounters, shard: &Rc<Shard>, reactor: &Reactor) -> Snapshot {
        let (census, lag) = join(Census::take(shard), lag::report(shard)).await;
        let store = shard.partitions.store();
        Snapshot {
            shard: shard.id,
            counters: counters.clone(),
            peers: peers.clone(),
            census,
            flow: shard.partitions.flow(),
            lag,
            replication: shard.replication.totals(),
            transactions: shard.transactions.outcomes(),
            crossed_bytes: shard.peers.crossed_bytes(),
            store: store.map(|store| store.stats()).unwrap_or_default(),
            disks: store.map(|store| store.disks()).unwrap_or_default(),
            reactor: reactor.stats(),
            cpu_time: process::thread_cpu_time(),
            allocations: allocations::on_this_thread(),
            node: NodeView {
                id: shard.node,
                image: shard.metadata.image(),
                is_active_controller: shard.controller.is_active(),
                sessions: shard.controller.sessions(),
                started_ms: reactor.started_ms(),
            },
        }
    }
}

/// The few totals of one shard that live charts show. Taking it costs next to nothing.
#[derive(Clone, Debug, Default)]
pub struct Pulse {
    pub produced_bytes: u64,
    pub fetched_bytes: u64,
    pub requests: u64,
    pub connections: u64,
    pub busy: Duration,
    pub produce_latency: Latencies,
    pub journal_latency: Latencies,
}

impl Pulse {
    pub fn take(counters: &Counters, shard: &Shard, reactor: &Reactor) -> Pulse {
        let Flow { produced_bytes, fetched_bytes, .. } = shard.partitions.flow();
        let mut pulse = Pulse {
            produced_bytes,
            fetched_bytes,
            connections: counters.connections(),
            busy: reactor.stats().usage.busy,
            journal_latency: shard.partitions.store().map(|it| it.stats().journal_write_times).unwrap_or_default(),
            ..Pulse::default()
        };
        counters.requests.for_each(|api, tally| {
            pulse.requests += tally.durations.count();
            if api == ApiKey::PRODUCE {
                pulse.produce_latency = tally.durations;
            }
        });
        pulse
    }
}

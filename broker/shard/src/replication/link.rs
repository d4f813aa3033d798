//! Keeps a channel open to each shard that follows a partition led here, and reads what comes back.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Node, Standing};
use bobbin_protocol::{NodeId, ShardId};
use bobbin_settings::Address;
use bobbin_storage::env::{Priority, Signal};

use super::catch_up;
use super::connection::Connection;
use super::message::{Lane, Reports};
use crate::Shard;
use crate::wire::{self, Channel, Purpose};

/// The pause between attempts to connect doubles from the first of these to the second.
const RETRY_MIN: Duration = Duration::from_millis(10);
const RETRY_MAX: Duration = Duration::from_millis(500);

/// One shard of one registration of a node. Nothing that an earlier run acknowledged can arrive under a later epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub node: NodeId,
    pub node_epoch: u64,
    pub shard: ShardId,
}

#[derive(Default)]
pub(super) struct Links(RefCell<BTreeMap<Target, Rc<Link>>>);

struct Link {
    target: Target,
    connection: RefCell<Option<Rc<Connection>>>,
    leases: Cell<usize>,
    is_retired: Cell<bool>,
    /// The image has changed, or the link was retired.
    changed: Signal,
}

/// One partition's use of a link. A link that has none is closed.
pub(super) struct Lease(Rc<Link>);

impl Lease {
    pub fn new(shard: &Rc<Shard>, target: Target) -> Lease {
        let open = || {
            let (connection, leases, changed) = Default::default();
            let is_retired = shard.replication.is_stopped.clone();
            let link = Rc::new(Link { target, connection, leases, is_retired, changed });
            shard.env.runtime.spawn(Priority::Foreground, Box::pin(run(shard.clone(), link.clone())));
            link
        };
        let link = shard.replication.links.0.borrow_mut().entry(target).or_insert_with(open).clone();
        link.leases.update(|count| count + 1);
        Lease(link)
    }

    pub fn target(&self) -> Target {
        self.0.target
    }

    pub fn connection(&self) -> Option<Rc<Connection>> {
        self.0.connection.borrow().clone()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.leases.update(|count| count - 1);
    }
}

impl Links {
    /// Closes the links that are no longer used, and has the others look at the new image.
    pub fn review(&self) {
        self.0.borrow_mut().retain(|_, link| {
            if link.leases.get() == 0 {
                link.retire();
            }
            link.changed.notify();
            !link.is_retired.get()
        });
    }

    pub fn retire_all(&self) {
        self.0.take().values().for_each(|link| link.retire());
    }

    pub fn tick(&self, elapsed: Duration, limit: Duration) {
        for link in self.0.borrow().values() {
            link.connection.borrow().iter().for_each(|connection| connection.tick(elapsed, limit));
        }
    }
}

impl Link {
    fn retire(&self) {
        self.is_retired.set(true);
        self.connection.borrow().iter().for_each(|connection| connection.close());
        self.changed.notify();
    }

    /// Waits until the node is worth a try. `None` once the link is retired.
    async fn live_node(&self, shard: &Shard) -> Option<Node> {
        let is_live = |node: &&Node| node.epoch == self.target.node_epoch && node.standing != Standing::Fenced;
        let look = || match self.is_retired.get() {
            true => Some(None),
            false => shard.partitions.image().node(self.target.node).filter(is_live).cloned().map(Some),
        };
        self.changed.until(look).await
    }
}

async fn run(shard: Rc<Shard>, link: Rc<Link>) {
    let (runtime, mut pause) = (&shard.env.runtime, RETRY_MIN);
    while let Some(node) = link.live_node(&shard).await {
        match connect(&shard, &node, Purpose::Replication { from: shard.id, to: link.target.shard }).await {
            Ok(channel) if link.is_retired.get() => channel.close(),
            Ok(channel) => {
                let opened_at = runtime.now();
                serve(&shard, &link, Rc::new(Connection::new(channel))).await;
                if runtime.now() - opened_at > RETRY_MAX {
                    pause = RETRY_MIN;
                }
            }
            // Once for each outage, and not for a node that is fenced within a moment of its death.
            Err(reason) if (RETRY_MAX / 2..RETRY_MAX).contains(&pause) => {
                tracing::warn!("cannot replicate to node {}, and will keep trying: {reason}", node.id);
            }
            Err(reason) => tracing::debug!("cannot replicate to node {}: {reason}", node.id),
        }
        runtime.sleep(pause).await;
        pause = (pause * 2).min(RETRY_MAX);
    }
}

/// Opens a channel to the run of a broker that has registered as `node`.
pub(crate) async fn connect(shard: &Rc<Shard>, node: &Node, purpose: Purpose) -> Result<Channel, String> {
    let listener = shard.settings.current().inter_broker_listener();
    let endpoint = node.endpoints.iter().find(|endpoint| endpoint.listener == listener);
    let endpoint = endpoint.ok_or_else(|| format!("it has no listener named {listener}"))?;
    let address = Address { host: endpoint.host.clone(), port: endpoint.port };
    let connected = wire::connect(shard, &address, Some(node.id), purpose).await;
    let channel = connected.map_err(|error| error.to_string())?;
    if channel.peer().run_id != node.run_id {
        return Err("the process that answers is not the one that registered".into());
    }
    Ok(channel)
}

async fn serve(shard: &Rc<Shard>, link: &Link, connection: Rc<Connection>) {
    let runtime = &shard.env.runtime;
    runtime.spawn(Priority::Foreground, Box::pin(unblock(connection.clone())));
    for lane in [Lane::Free, Lane::Throttled] {
        runtime.spawn(Priority::Background, Box::pin(catch_up::run(shard.clone(), connection.clone(), lane)));
    }
    set_connection(shard, link, Some(connection.clone()));
    // This never waits for anything else, so a follower can always get rid of its acknowledgements.
    let error = loop {
        match connection.channel.recv::<Reports>().await {
            Ok((reports, _)) => take_reports(shard, &connection, reports),
            Err(error) => break error,
        }
    };
    tracing::debug!("replication to node {} has ended: {error}", connection.node);
    connection.close();
    set_connection(shard, link, None);
}

fn set_connection(shard: &Shard, link: &Link, connection: Option<Rc<Connection>>) {
    link.connection.replace(connection);
    for partition in shard.partitions.all() {
        if let Some(mut leading) = partition.leading() {
            leading.link_changed(&partition, link.target);
        }
    }
}

fn take_reports(shard: &Shard, connection: &Rc<Connection>, reports: Reports) {
    connection.heard(reports.receipt);
    for report in reports.list {
        if let Some(partition) = shard.partitions.get(report.partition)
            && partition.leader_epoch() == report.epoch
            && let Some(mut leading) = partition.leading()
        {
            leading.take_news(&partition, connection, report.news);
        }
    }
}

async fn unblock(connection: Rc<Connection>) {
    while connection.blocked.has_work().await {
        connection.has_room().await;
        for partition in connection.blocked.drain() {
            if let Some(mut leading) = partition.leading() {
                leading.unblock(&connection);
            }
        }
    }
}

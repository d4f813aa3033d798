//! What a shard tells the controller: in-sync changes, failed, missing and repaired replicas, and log ends.
//!
//! Replies are not read. Each report is repeated until the image shows that it is no longer needed.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::{Command, Failure, Image, LogEnd};
use bobbin_protocol::{LeaderEpoch, PartitionId};
use bobbin_storage::LogError;
use bobbin_storage::env::Signal;

use crate::waiting::within;
use crate::{Shard, controller, partitions};

/// A node that comes or goes changes many partitions within moments, and they should share an entry of the metadata log.
const GATHER: Duration = Duration::from_millis(10);

const REPEAT: Duration = Duration::from_secs(1);
const ASK_TIMEOUT: Duration = Duration::from_secs(5);
const ITEMS_PER_COMMAND: usize = 5000;

/// The partitions about which the controller may need to hear.
#[derive(Default)]
pub(crate) struct Troubles {
    failed: RefCell<BTreeSet<PartitionId>>,
    leaderless: RefCell<BTreeSet<PartitionId>>,
    has_news: Cell<bool>,
    news: Signal,
}

impl Troubles {
    pub fn note_failures(&self, ids: &[PartitionId]) {
        self.failed.borrow_mut().extend(ids);
        self.look_again();
    }

    /// The partition awaits log ends.
    pub fn note_leaderless(&self, id: PartitionId) {
        self.leaderless.borrow_mut().insert(id);
    }

    pub(super) fn look_again(&self) {
        self.has_news.set(true);
        self.news.notify();
    }

    async fn news(&self) {
        self.news.until(|| self.has_news.take().then_some(())).await;
    }
}

pub(super) async fn ask_for_changes(shard: Rc<Shard>) {
    let asking = &shard.replication.agenda.asking;
    while asking.has_work().await {
        shard.env.runtime.sleep(GATHER).await;
        let changes: Vec<_> = asking.drain().filter_map(|partition| partition.leading()?.next_request()).collect();
        changes.iter().for_each(|change| tracing::debug!("asking for {change:?}"));
        if !tell(&shard, &changes, Command::ChangeInSync).await {
            shard.env.runtime.sleep(REPEAT).await;
        }
    }
}

pub(super) async fn tell_troubles(shard: Rc<Shard>) {
    let troubles = &shard.replication.troubles;
    while !shard.replication.is_stopped.get() {
        let failures = failures(&shard, &shard.partitions.image());
        tell(&shard, &failures, Command::ReportFailures).await;
        let ends = log_ends(&shard, &shard.partitions.image());
        tell(&shard, &ends, Command::ReportLogEnds).await;
        if failures.is_empty() && ends.is_empty() {
            troubles.news().await;
        } else {
            shard.env.runtime.sleep(GATHER).await;
            within(&shard.env, REPEAT, troubles.news()).await;
        }
    }
}

/// Resolves once the controller no longer counts on the replicas in `image` that this start cannot find. Until then none
/// may be opened: that makes it afresh, and after a crash the empty log would pass for a whole one.
pub(crate) async fn report_losses(first: &Rc<Shard>, image: Arc<Image>) {
    let losses = first.peers.everywhere(|shard| losses(shard, image)).await.concat();
    insist(first, &losses, Command::ReportLosses).await;
}

/// Resolves once the controller knows that these incarnations have holes. Until then none may be opened, or it could
/// join the in-sync set.
pub(crate) async fn report_repairs(first: &Rc<Shard>, replicas: &[(PartitionId, u64)]) {
    insist(first, replicas, Command::ReportRepairs).await;
}

async fn losses(shard: Rc<Shard>, image: Arc<Image>) -> Vec<PartitionId> {
    let is_counted_on =
        |state: &bobbin_cluster::Partition| state.replicas.len() > 1 && state.eligible.contains(&shard.node);
    partitions::missing(&shard, &image, is_counted_on).await
}

async fn insist<T: Clone>(shard: &Rc<Shard>, items: &[T], command: fn(Vec<T>) -> Command) {
    while !tell(shard, items, command).await {
        shard.env.runtime.sleep(REPEAT).await;
    }
}

/// False if some of it may not have arrived.
async fn tell<T: Clone>(shard: &Rc<Shard>, items: &[T], command: fn(Vec<T>) -> Command) -> bool {
    for some in items.chunks(ITEMS_PER_COMMAND) {
        if shard.replication.is_stopped.get() {
            return false;
        }
        if let Err(refusal) = controller::ask(shard, command(some.to_vec()), ASK_TIMEOUT).await {
            tracing::debug!("the controller did not take a report on replicas: {refusal}");
            return false;
        }
    }
    true
}

/// A sole replica is not reported: nothing could take its place.
fn failures(shard: &Shard, image: &Image) -> Vec<Failure> {
    let mut failed = shard.replication.troubles.failed.borrow_mut();
    failed.retain(|&id| shard.partitions.failure(id).is_some());
    let failure = |&partition: &PartitionId| {
        let (incarnation, error) = shard.partitions.failure(partition)?;
        let replica = image.partition(partition).filter(|state| state.replicas.len() > 1)?.replica_on(shard.node)?;
        let is_damage = matches!(error, LogError::Damaged { .. });
        (replica.incarnation == incarnation && !replica.has_failed).then_some(Failure {
            partition,
            incarnation,
            is_damage,
        })
    };
    failed.iter().filter_map(failure).collect()
}

fn log_ends(shard: &Shard, image: &Image) -> Vec<LogEnd> {
    let mut leaderless = shard.replication.troubles.leaderless.borrow_mut();
    leaderless.retain(|&id| image.partition(id).is_some_and(|state| state.awaits_log_ends()));
    let log_end = |&id: &PartitionId| {
        let partition =
            shard.partitions.get(id).filter(|it| it.health().is_ok() && !shard.partitions.is_editing(id))?;
        let (span, partition_epoch) = (partition.span(), image.partition(id)?.epoch);
        let last_epoch = span.last_epoch.unwrap_or(LeaderEpoch::UNKNOWN);
        Some(LogEnd { partition: id, partition_epoch, last_epoch, end: span.end })
    };
    leaderless.iter().filter_map(log_end).collect()
}

//! Starts and cancels reassignments (KIP-455). The rules in `draft.rs` complete them.

use bobbin_protocol::{ErrorCode, NodeId, PartitionId, Str};

use super::draft::Draft;
use super::ledger::Ledger;
use super::load::Load;
use super::{assignment, size};
use crate::topic_name::shortened;
use crate::{ByTopic, Outcomes, Partition, Place, Reassignment, Refusal, Replica};

pub(super) fn reassign(ledger: &mut Ledger, partitions: ByTopic<Reassignment>, may_resize: bool) -> Outcomes {
    let of_topic = |(name, wishes): (Str, Vec<Reassignment>)| {
        let outcomes = wishes.iter().map(|wish| (wish.index, reassign_one(ledger, &name, wish, may_resize))).collect();
        (name, outcomes)
    };
    partitions.into_iter().map(of_topic).collect()
}

fn reassign_one(ledger: &mut Ledger, name: &str, wish: &Reassignment, may_resize: bool) -> Result<(), Refusal> {
    let unknown = |message| Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, message);
    let no_topic = || unknown(format!("Unable to find a topic named {}.", shortened(name)));
    let id = PartitionId { topic: ledger.image().topic(name).ok_or_else(no_topic)?.id, index: wish.index };
    let is_new = |place: &&Place| ledger.image().partition(id).is_some_and(|it| it.replica_on(place.node).is_none());
    let added = wish.target.iter().flatten().filter(is_new).map(|place| place.node);
    ledger.check_room(size::REPLICA_BYTES * added.clone().count())?;
    ledger.check_capacity(added)?;
    let outcome = ledger.revise(id, |draft, load| match &wish.target {
        Some(target) => check(draft, target, may_resize).map(|()| start(draft, load, target)),
        None => cancel(draft, name, id.index),
    });
    outcome.unwrap_or_else(|| Err(unknown(format!("Unable to find partition {name}:{}.", id.index))))
}

fn check(draft: &Draft, target: &[Place], may_resize: bool) -> Result<(), Refusal> {
    assignment::check(draft.image, target)?;
    let copies = draft.partition.replication_factor();
    if !may_resize && target.len() != copies {
        let message = format!("The replication factor is changed from {copies} to {}", target.len());
        return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    Ok(())
}

/// A new target replaces that of a reassignment under way. What that one added still counts as added, so a cancel goes
/// back to the replicas from before both.
fn start(draft: &mut Draft, load: &Load, target: &[Place]) {
    let old = &draft.partition;
    let wanted = |(rank, place): (usize, &Place)| {
        let kept = old.replica_on(place.node).copied();
        let replica = kept.unwrap_or_else(|| draft.new_replica(place.node, load.lightest_shard(place.node, rank == 0)));
        Replica { shard: load.named_shard(*place).unwrap_or(replica.shard), ..replica }
    };
    let unwanted = old.replicas.iter().filter(|replica| target.iter().all(|place| place.node != replica.node));
    let replicas: Vec<_> = target.iter().enumerate().map(wanted).chain(unwanted.copied()).collect();
    let nodes = || replicas.iter().map(|replica| replica.node);
    let adding = nodes().filter(|node| old.replica_on(*node).is_none() || old.adding.contains(node)).collect();
    let removing = nodes().skip(target.len()).collect();
    draft.partition = Partition { replicas, adding, removing, ..old.clone() };
}

fn cancel(draft: &mut Draft, name: &str, index: i32) -> Result<(), Refusal> {
    if !draft.partition.is_reassigning() {
        return Err(Refusal::new(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS, "No partition reassignment is in progress."));
    }
    if depends_on_added_replicas(&draft.partition) && !draft.policy.allows_unclean {
        let message = format!(
            "Unable to revert partition assignment for {name}:{index} because it would require an unclean leader \
             election."
        );
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
    }
    draft.end_reassignment(&draft.partition.adding.clone());
    Ok(())
}

/// Whether the best replicas that the partition has are all among those being added.
fn depends_on_added_replicas(partition: &Partition) -> bool {
    let is_added = |node: &NodeId| partition.adding.contains(node);
    match [&partition.in_sync, &partition.eligible].into_iter().find(|set| !set.is_empty()) {
        Some(complete) => complete.iter().all(is_added),
        None => partition.last_eligible.iter().any(is_added),
    }
}

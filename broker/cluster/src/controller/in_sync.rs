//! Changes to an in-sync set that nodes ask for: a leader about its followers, and any node about its own replicas.

use bobbin_protocol::{NodeId, PartitionId};

use super::draft::Draft;
use super::ledger::Ledger;
use crate::{Failure, InSyncChange, Standing};

pub(super) fn change(ledger: &mut Ledger, from: NodeId, change: &InSyncChange) {
    ledger.revise(change.partition, |draft, _| {
        if change.partition_epoch != draft.partition.epoch {
            return;
        }
        draft.touch();
        if !is_sound(draft, from, change) {
            return;
        }
        change.lacking.iter().filter(|node| !names(change, **node)).for_each(|node| draft.distrust(*node));
        let before = draft.partition.in_sync.clone();
        before.iter().filter(|node| !names(change, **node)).for_each(|node| draft.leave(*node));
        change.members.iter().filter(|(node, _)| !before.contains(node)).for_each(|(node, _)| draft.join(*node));
    });
}

/// A node that has registered again since the leader heard from it may have lost what the leader counted on (KIP-903).
/// Present members need no such check: a registration takes a node out of the set, which raises the partition epoch.
fn is_sound(draft: &Draft, from: NodeId, change: &InSyncChange) -> bool {
    let partition = &draft.partition;
    let may_belong = |&(node, epoch): &(NodeId, u64)| {
        let is_current = draft.image.node(node).is_some_and(|node| node.epoch == epoch);
        partition.in_sync.contains(&node) || (is_current && draft.is_available(node))
    };
    partition.leader == Some(from)
        && partition.leader_epoch == change.leader_epoch
        && change.members.len() <= partition.replicas.len()
        && change.lacking.len() <= partition.replicas.len()
        && names(change, from)
        && change.members.iter().all(may_belong)
}

fn names(change: &InSyncChange, node: NodeId) -> bool {
    change.members.iter().any(|(member, _)| *member == node)
}

/// A node reports before it is unfenced. A copy of the report that comes later may find the replica whole again.
pub(super) fn lose(ledger: &mut Ledger, from: NodeId, partition: PartitionId) {
    if ledger.image().standing(from) == Standing::Fenced {
        ledger.revise(partition, |draft, _| draft.distrust(from));
    }
}

/// Likewise before the node is unfenced. By the time of a late copy, the repaired log may be what all others follow.
pub(super) fn note_repair(ledger: &mut Ledger, from: NodeId, (partition, incarnation): (PartitionId, u64)) {
    if ledger.image().standing(from) != Standing::Fenced {
        return;
    }
    ledger.revise(partition, |draft, _| {
        if let Some(replica) = draft.replica_mut(from).filter(|it| it.incarnation == incarnation) {
            replica.is_repaired = true;
            draft.distrust(from);
        }
    });
}

/// A replica on a disk that is offline may come back whole, so an election by log ends waits for it. A damaged one
/// will not.
pub(super) fn fail(ledger: &mut Ledger, from: NodeId, failure: &Failure) {
    ledger.revise(failure.partition, |draft, _| {
        if is_only_copy(draft, from) {
            return;
        }
        let Some(replica) = draft.replica_mut(from).filter(|it| it.incarnation == failure.incarnation) else { return };
        replica.has_failed = true;
        replica.is_damaged |= failure.is_damage;
        match failure.is_damage {
            true => draft.forget(from),
            false => draft.distrust(from),
        }
    });
}

/// A replica that a reassignment has only begun to fill is no copy to fall back on.
fn is_only_copy(draft: &Draft, node: NodeId) -> bool {
    let partition = &draft.partition;
    let is_unfilled = |other| {
        partition.adding.contains(other) && !partition.in_sync.contains(other) && !partition.eligible.contains(other)
    };
    partition.replicas.iter().all(|replica| replica.node == node || is_unfilled(&replica.node))
}

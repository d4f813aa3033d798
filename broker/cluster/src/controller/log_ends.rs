//! The election of last resort. When every replica may have lost records, the one with the longest log leads (KIP-966).

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bobbin_protocol::{NodeId, PartitionId};

use super::draft::Draft;
use super::ledger::Ledger;
use crate::{Image, LogEnd, Standing};

/// What replicas have reported. It is not stored: they repeat it until there is a leader.
#[derive(Default)]
pub(super) struct LogEnds(BTreeMap<PartitionId, BTreeMap<NodeId, LogEnd>>);

impl LogEnds {
    pub fn report(&mut self, ledger: &mut Ledger, from: NodeId, end: LogEnd) {
        ledger.revise(end.partition, |draft, _| {
            let is_wanted = draft.partition.awaits_log_ends() && draft.partition.epoch == end.partition_epoch;
            if !is_wanted || !draft.is_available(from) {
                return;
            }
            let ends = self.0.entry(end.partition).or_default();
            ends.retain(|node, earlier| earlier.partition_epoch == end.partition_epoch && draft.is_available(*node));
            ends.insert(from, end);
            if let Some(node) = winner(draft, ends) {
                draft.elect_at_risk(node, "as it has the longest log");
                self.0.remove(&end.partition);
            }
        });
    }

    /// What a node said holds only for as long as it keeps running.
    pub fn forget(&mut self, node: NodeId) {
        self.0.retain(|_, ends| {
            ends.remove(&node);
            !ends.is_empty()
        });
    }

    pub fn prune(&mut self, image: &Image) {
        self.0.retain(|id, _| image.partition(*id).is_some_and(|partition| partition.awaits_log_ends()));
    }
}

/// Nobody, until all that were last eligible and all that are running have reported. A tie goes to one without holes, and
/// then to the preferred one.
fn winner(draft: &Draft, ends: &BTreeMap<NodeId, LogEnd>) -> Option<NodeId> {
    let replicas = &draft.partition.replicas;
    let running = replicas.iter().filter(|it| !it.has_failed && draft.image.standing(it.node) == Standing::Active);
    let mut awaited = running.map(|replica| &replica.node).chain(&draft.partition.last_eligible);
    if !awaited.all(|node| ends.contains_key(node)) {
        return None;
    }
    let reported = replicas.iter().filter_map(|replica| Some((replica, ends.get(&replica.node)?)));
    reported.min_by_key(|(it, end)| (Reverse((end.last_epoch, end.end)), it.is_repaired)).map(|(it, _)| it.node)
}

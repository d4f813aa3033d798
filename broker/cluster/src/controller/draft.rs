//! One partition while it is being changed, and the rules that every change ends with.
//!
//! They keep these true (KIP-966):
//!
//! - A replica that is in sync or eligible holds every committed record.
//! - The leader is in sync, and without a leader nobody is. No replica that is fenced or has failed is in sync.
//! - Replicas are eligible only while the in-sync set is under its minimum, as only then does the high watermark stand
//!   still.
//! - For as long, every replica that held the last committed record is in sync, eligible or last eligible, unless it is
//!   known to be damaged or an unclean election has given it up.

use bobbin_protocol::{NodeId, ShardId};

use crate::{Image, Partition, Replica, Standing};

/// The settings of a topic that the rules depend on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Policy {
    /// `min.insync.replicas`.
    pub minimum: usize,
    /// `unclean.leader.election.enable`.
    pub allows_unclean: bool,
}

pub(super) struct Draft<'a> {
    pub image: &'a Image,
    pub policy: Policy,
    pub partition: Partition,
    before: &'a Partition,
    /// How the leader was chosen, if that may have lost records.
    risk: Option<&'static str>,
}

impl<'a> Draft<'a> {
    pub fn new(image: &'a Image, policy: Policy, before: &'a Partition) -> Draft<'a> {
        Draft { image, policy, partition: before.clone(), before, risk: None }
    }

    /// Whether the replica on `node` may become leader or join the in-sync set, as far as its health goes.
    pub fn is_available(&self, node: NodeId) -> bool {
        self.image.standing(node) == Standing::Active
            && self.partition.replica_on(node).is_some_and(|it| !it.has_failed)
    }

    pub fn replica_mut(&mut self, node: NodeId) -> Option<&mut Replica> {
        self.partition.replicas.iter_mut().find(|replica| replica.node == node)
    }

    /// An empty replica. Its incarnation comes from the partition epoch, so no earlier one had it.
    pub fn new_replica(&self, node: NodeId, shard: ShardId) -> Replica {
        Replica { node, shard, incarnation: u64::from(self.next_epoch()) + 1, ..Replica::default() }
    }

    /// Raises the partition epoch even if nothing else changes.
    pub fn touch(&mut self) {
        self.partition.epoch = self.next_epoch();
    }

    fn next_epoch(&self) -> u32 {
        self.before.epoch.saturating_add(1)
    }

    pub fn join(&mut self, node: NodeId) {
        self.forget(node);
        self.partition.in_sync.push(node);
    }

    /// Takes `node` out of the in-sync set. It is eligible for as long as the set is under its minimum.
    pub fn leave(&mut self, node: NodeId) {
        if self.partition.in_sync.contains(&node) {
            self.partition.leader.take_if(|leader| *leader == node);
            self.partition.in_sync.retain(|it| *it != node);
            self.partition.eligible.push(node);
        }
    }

    /// Notes that `node` may have lost records. What it still has may yet be the most that anyone has.
    pub fn distrust(&mut self, node: NodeId) {
        if self.partition.in_sync.contains(&node) || self.partition.eligible.contains(&node) {
            self.forget(node);
            self.partition.last_eligible.push(node);
        }
    }

    /// Counts on `node` for nothing.
    pub fn forget(&mut self, node: NodeId) {
        let Partition { leader, in_sync, eligible, last_eligible, .. } = &mut self.partition;
        leader.take_if(|leader| *leader == node);
        [in_sync, eligible, last_eligible].into_iter().for_each(|set| set.retain(|it| *it != node));
    }

    /// Ends the reassignment, and with it the replicas on `dropped`.
    pub fn end_reassignment(&mut self, dropped: &[NodeId]) {
        dropped.iter().for_each(|node| self.forget(*node));
        self.partition.replicas.retain(|replica| !dropped.contains(&replica.node));
        self.partition.adding.clear();
        self.partition.removing.clear();
    }

    /// Gives the partition to a replica that may lack committed records. Its log is the truth from now on.
    ///
    /// The last eligible stay so: until the set is back at its minimum, they may hold the only other copies.
    pub fn elect_at_risk(&mut self, node: NodeId, how: &'static str) {
        self.partition.eligible.clear();
        self.lead(node);
        self.risk = Some(how);
    }

    /// Elects the available replica that is likeliest to hold most, if there is one.
    pub fn elect_uncleanly(&mut self) {
        let Partition { last_eligible, adding, .. } = &self.partition;
        let is_repaired = |node| self.partition.replica_on(node).is_some_and(|it| it.is_repaired);
        let rank = |node: &NodeId| (!last_eligible.contains(node), adding.contains(node), is_repaired(*node));
        if let Some(node) = self.available().min_by_key(rank) {
            self.partition.last_eligible.clear();
            self.elect_at_risk(node, "in an unclean election");
        }
    }

    fn lead(&mut self, node: NodeId) {
        if !self.partition.in_sync.contains(&node) {
            self.join(node);
        }
        self.partition.leader = Some(node);
    }

    /// In order of preference.
    fn available(&self) -> impl Iterator<Item = NodeId> {
        self.partition.replicas.iter().map(|replica| replica.node).filter(|node| self.is_available(*node))
    }

    /// Applies the rules. Gives the partition if it has changed, and how its leader was chosen if that was a risk.
    pub fn finish(mut self) -> Option<(Partition, Option<&'static str>)> {
        self.drop_unavailable_members();
        self.elect();
        if self.can_complete_reassignment() {
            self.end_reassignment(&self.partition.removing.clone());
            self.elect();
        }
        if self.partition.in_sync.len() >= self.partition.capped_minimum(self.policy.minimum) {
            self.partition.eligible.clear();
            self.partition.last_eligible.clear();
        }
        if let Some(leader) = self.partition.leader {
            self.renew_unsound_replicas(leader);
            let step = i32::from(self.needs_leader_epoch());
            self.partition.leader_epoch.0 = self.before.leader_epoch.0.saturating_add(step);
        }
        (self.partition != *self.before).then(|| {
            self.touch();
            (self.partition, self.risk)
        })
    }

    /// A leader that is shutting down stays for as long as it has no successor in sync.
    fn drop_unavailable_members(&mut self) {
        let members = self.partition.in_sync.iter().copied();
        let mut unavailable: Vec<_> = members.filter(|node| !self.is_available(*node)).collect();
        if unavailable.len() == self.partition.in_sync.len() {
            let stays = |node| self.partition.leader == Some(node) && self.image.standing(node) == Standing::Leaving;
            unavailable.retain(|node| !stays(*node));
        }
        unavailable.into_iter().for_each(|node| self.leave(node));
    }

    fn elect(&mut self) {
        if self.partition.leader.is_some() {
            return;
        }
        let first_of = |set: &[NodeId]| self.available().find(|node| set.contains(node));
        if let Some(node) = first_of(&self.partition.in_sync).or_else(|| first_of(&self.partition.eligible)) {
            self.lead(node);
        } else if let [Replica { node, .. }] = self.partition.replicas[..] {
            if self.is_available(node) {
                self.elect_at_risk(node, "as it holds the only replica");
            }
        } else if self.policy.allows_unclean {
            self.elect_uncleanly();
        }
    }

    /// Whether the new replicas are in sync, and writes could go on without the old ones (KIP-455).
    fn can_complete_reassignment(&self) -> bool {
        let Partition { in_sync, adding, removing, .. } = &self.partition;
        let staying = in_sync.iter().filter(|node| !removing.contains(node)).count();
        self.partition.is_reassigning()
            && adding.iter().all(|node| in_sync.contains(node) || removing.contains(node))
            && staying >= self.policy.minimum.min(self.partition.replication_factor()).max(1)
    }

    fn renew_unsound_replicas(&mut self, leader: NodeId) {
        for at in 0..self.partition.replicas.len() {
            let Replica { node, shard, is_damaged, is_repaired, .. } = self.partition.replicas[at];
            if node == leader {
                // Its log is the truth from now on, holes and all.
                self.partition.replicas[at].is_repaired = false;
            } else if is_damaged || is_repaired {
                self.forget(node);
                self.partition.replicas[at] = self.new_replica(node, shard);
            }
        }
    }

    /// A new epoch makes the leader start over with every follower, and clients look up where the replicas are.
    fn needs_leader_epoch(&self) -> bool {
        let is_kept = |old: &Replica| {
            self.partition
                .replica_on(old.node)
                .is_some_and(|it| (it.shard, it.incarnation) == (old.shard, old.incarnation))
        };
        self.partition.leader != self.before.leader || !self.before.replicas.iter().all(is_kept)
    }
}

//! What one member holds, and the steps by which that becomes its target.
//!
//! ```text
//!            holds what it must not              has given that up; gets the target's
//!                                                epoch and what is free of its share
//! Stable ---------------------------> Revoking --------------------------------------> Stable, or
//!                                                                                      Waiting for the rest
//! ```

use std::collections::BTreeMap;

use bobbin_protocol::TopicId;
use bobbin_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;

use crate::assignors::Assignment;

/// The epoch with which a member joins.
pub(crate) const JOIN_EPOCH: i32 = 0;
/// The epoch of a static member that has left but keeps its place.
pub(super) const PAUSED_EPOCH: i32 = -2;

pub(super) type Partition = (TopicId, i32);

/// Partitions, each with the epoch at which the member got it (KIP-1251).
pub(super) type Grants = BTreeMap<Partition, i32>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    Stable,
    Revoking,
    /// Other members still hold some of its share.
    Waiting,
}

#[derive(Clone, PartialEq)]
pub(super) struct Holding {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    /// What the member is told that it has.
    pub assigned: Grants,
    /// What it is told no longer to have, but may still be reading.
    pub revoking: Grants,
}

impl Default for Holding {
    fn default() -> Holding {
        let (assigned, revoking) = Default::default();
        Holding { epoch: JOIN_EPOCH, previous_epoch: -1, progress: Progress::Stable, assigned, revoking }
    }
}

/// What a member says that it owns. One that does not say may own all that it was given.
#[derive(Clone, Copy)]
pub(super) struct Claim<'a>(pub Option<&'a [TopicPartitions]>);

impl Claim<'_> {
    pub fn partitions(self) -> impl Iterator<Item = Partition> {
        let topics = self.0.unwrap_or_default().iter();
        topics.flat_map(|topic| topic.partitions.iter().map(|&index| (TopicId(topic.topic_id), index)))
    }

    fn may_own_any_of(self, grants: &Grants) -> bool {
        !grants.is_empty() && (self.0.is_none() || self.partitions().any(|partition| grants.contains_key(&partition)))
    }

    fn is_within(self, grants: &Grants) -> bool {
        self.0.is_some() && self.partitions().all(|partition| grants.contains_key(&partition))
    }
}

/// Where a member is headed.
pub(super) struct Goal<'a> {
    pub epoch: i32,
    pub share: &'a Assignment,
    /// The share may have been worked out for an earlier subscription, or for topics that are gone.
    pub is_subscribed: &'a dyn Fn(TopicId) -> bool,
    /// Whether a member, this one included, holds the partition.
    pub is_held: &'a dyn Fn(&Partition) -> bool,
}

pub(super) fn partitions_of(assignment: &Assignment) -> impl Iterator<Item = Partition> {
    assignment.iter().flat_map(|(&topic, indexes)| indexes.iter().map(move |&index| (topic, index)))
}

/// Gathers entries that come in order of topic.
pub(super) fn by_topic<T>(entries: impl IntoIterator<Item = (TopicId, T)>) -> impl Iterator<Item = (TopicId, Vec<T>)> {
    let mut entries = entries.into_iter().peekable();
    std::iter::from_fn(move || {
        let topic = entries.peek()?.0;
        let run = std::iter::from_fn(|| entries.next_if(|(next, _)| *next == topic));
        Some((topic, run.map(|(_, entry)| entry).collect()))
    })
}

impl Holding {
    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub fn has_reached(&self, target_epoch: i32) -> bool {
        self.progress == Progress::Stable && self.epoch == target_epoch
    }

    /// A member that missed the reply with its epoch may go on, unless it has what that reply took from it.
    pub fn accepts(&self, epoch: i32, claim: Claim) -> bool {
        epoch == self.epoch || (epoch < self.epoch && epoch == self.previous_epoch && claim.is_within(&self.assigned))
    }

    /// Whether the member has held `partition` ever since `epoch`.
    pub fn has_held_since(&self, partition: &Partition, epoch: i32) -> bool {
        self.assigned.get(partition).or_else(|| self.revoking.get(partition)).is_some_and(|&since| since <= epoch)
    }

    /// A static member that has stopped keeps its partitions for its successor, whatever epoch that one commits with.
    pub fn paused(&self) -> Holding {
        let assigned = self.assigned.keys().map(|&partition| (partition, JOIN_EPOCH)).collect();
        Holding { epoch: PAUSED_EPOCH, assigned, revoking: Grants::new(), ..*self }
    }

    /// The next step towards `goal`, if one can be taken.
    pub fn next(&self, goal: &Goal, claim: Claim) -> Option<Holding> {
        let next = if self.progress == Progress::Revoking && claim.may_own_any_of(&self.revoking) {
            self.keeping(|(topic, _)| (goal.is_subscribed)(*topic), self.revoking.clone())
        } else {
            let is_in_share = |(topic, index): &Partition| {
                goal.share.get(topic).is_some_and(|share| share.contains(index)) && (goal.is_subscribed)(*topic)
            };
            let kept = self.keeping(is_in_share, Grants::new());
            if claim.may_own_any_of(&kept.revoking) { kept } else { self.granting(goal, kept.assigned) }
        };
        (next != *self).then_some(Holding { previous_epoch: self.epoch, ..next })
    }

    /// Adds to `revoking` all that is not `wanted`.
    fn keeping(&self, wanted: impl Fn(&Partition) -> bool, mut revoking: Grants) -> Holding {
        let mut assigned = self.assigned.clone();
        revoking.extend(assigned.extract_if(.., |partition, _| !wanted(partition)));
        Holding { epoch: self.epoch.max(JOIN_EPOCH), progress: Progress::Revoking, assigned, revoking, ..*self }
    }

    /// Adds to `assigned` what is free of the share. All else that the member held, it has let go of.
    fn granting(&self, goal: &Goal, mut assigned: Grants) -> Holding {
        let mut progress = Progress::Stable;
        for partition in partitions_of(goal.share) {
            if assigned.contains_key(&partition) || !(goal.is_subscribed)(partition.0) {
                continue;
            }
            if (goal.is_held)(&partition) && !self.revoking.contains_key(&partition) {
                progress = Progress::Waiting;
            } else {
                assigned.insert(partition, goal.epoch);
            }
        }
        Holding { epoch: goal.epoch, progress, assigned, revoking: Grants::new(), ..*self }
    }
}

//! A consumer group's way into the log and out of it.
//!
//! One event writes many records, and a crash may keep any prefix of them. No reply has left for such an event, and these
//! rules make the prefix a sound group:
//!
//! - The group exists while its epoch's record does. That is written after the first members, and erased before the last.
//! - A member exists while it has both a profile and a holding. If a load finds only part of one, it erases that and
//!   raises the epoch, so that no partition is left with nobody.
//! - A higher epoch is written before its cause, and the target's epoch after the targets. Targets that are half written
//!   are therefore worked out again.
//!
//! A load looks only at the last record for each key, so compaction changes nothing.

use std::collections::BTreeMap;

use bobbin_protocol::Str;
use bobbin_protocol::messages::{ConsumerGroupMetadataValue, ConsumerGroupTargetAssignmentMetadataValue};

use super::group::{ConsumerGroup, FIRST_EPOCH};
use super::holding::Holding;
use super::member::{Member, Profile, Sight};
use super::values;
use crate::assignors::Assignment;
use crate::news::Departure;
use crate::records::{ConsumerKey, RecordError, decode, encode};
use crate::step::{Step, TooLarge};

/// The last record for each of a group's keys.
#[derive(Default)]
pub(crate) struct StoredGroup {
    epoch: Option<ConsumerGroupMetadataValue>,
    target_epoch: Option<ConsumerGroupTargetAssignmentMetadataValue>,
    members: BTreeMap<Str, StoredMember>,
}

#[derive(Default)]
struct StoredMember {
    profile: Option<Profile>,
    target: Option<Assignment>,
    holding: Option<Holding>,
}

impl StoredGroup {
    pub fn exists(&self) -> bool {
        self.epoch.is_some()
    }

    pub fn is_empty(&self) -> bool {
        !self.exists() && self.target_epoch.is_none() && self.members.is_empty()
    }

    pub fn apply(&mut self, key: ConsumerKey<Str>, value: Option<&[u8]>) -> Result<(), RecordError> {
        match key {
            ConsumerKey::Epoch => self.epoch = value.map(decode).transpose()?,
            ConsumerKey::TargetEpoch => self.target_epoch = value.map(decode).transpose()?,
            ConsumerKey::Profile(id) => {
                self.set(id, value.map(values::decode_profile).transpose()?, |it| &mut it.profile)
            }
            ConsumerKey::Target(id) => self.set(id, value.map(values::decode_target).transpose()?, |it| &mut it.target),
            ConsumerKey::Holding(id) => {
                self.set(id, value.map(values::decode_holding).transpose()?, |it| &mut it.holding)
            }
        }
        Ok(())
    }

    fn set<T>(&mut self, id: Str, value: Option<T>, part: impl FnOnce(&mut StoredMember) -> &mut Option<T>) {
        let member = self.members.entry(id.clone()).or_default();
        *part(member) = value;
        if member.profile.is_none() && member.target.is_none() && member.holding.is_none() {
            self.members.remove(&id);
        }
    }

    /// The group, if it exists. Records that belong to no group or no member are erased.
    pub fn restore(self, step: &mut Step) -> Option<ConsumerGroup> {
        let Some(ConsumerGroupMetadataValue { epoch, metadata_hash }) = self.epoch else {
            if !self.is_empty() {
                erase_parts(step, self.members.keys());
            }
            return None;
        };
        let mut group = ConsumerGroup {
            target_epoch: self.target_epoch.as_ref().map_or(FIRST_EPOCH, |value| value.assignment_epoch),
            assigned_at_ms: self.target_epoch.map_or(0, |value| value.assignment_timestamp),
            fingerprint: metadata_hash,
            awaits_settings: true,
            ..ConsumerGroup::at_epoch(epoch)
        };
        let mut partial = Vec::new();
        for (id, member) in self.members {
            let StoredMember { profile: Some(profile), target, holding: Some(holding) } = member else {
                partial.push(id);
                continue;
            };
            group.roster.insert(Member {
                id,
                pattern: step.patterns.restore(&profile.pattern),
                sight: if step.config.consumer.has_authorizer { Sight::Forgotten } else { Sight::Everything },
                profile,
                target: target.unwrap_or_default(),
                holding,
                ..Default::default()
            });
        }
        group.remove(step, &partial, Departure::NotStored);
        group.start_timeouts(step);
        Some(group)
    }
}

impl ConsumerGroup {
    /// Makes a new group known to the log, with any members that it has from a classic one.
    pub fn found(&mut self, step: &mut Step) -> Result<(), TooLarge> {
        self.write_all(step).inspect_err(|_| erase_parts(step, self.roster.iter().map(|member| &member.id)))?;
        self.start_timeouts(step);
        Ok(())
    }

    fn write_all(&self, step: &mut Step) -> Result<(), TooLarge> {
        for member in self.roster.iter() {
            step.write_consumer(ConsumerKey::Profile(&member.id), Some(&values::encode_profile(&member.profile)))?;
            write_partitions(step, member)?;
        }
        write_target_epoch(step, self)?;
        write_epoch(step, self)
    }

    fn start_timeouts(&mut self, step: &mut Step) {
        for member in self.roster.iter_mut() {
            member.renew_session(step, None);
            if !member.holding.revoking.is_empty() {
                member.start_rebalance_timeout(step);
            }
        }
    }

    pub fn erase(&self, step: &mut Step) -> Result<(), TooLarge> {
        step.write_consumer(ConsumerKey::Epoch, None)?;
        erase_parts(step, self.roster.iter().map(|member| &member.id));
        Ok(())
    }
}

pub(super) fn write_epoch(step: &mut Step, group: &ConsumerGroup) -> Result<(), TooLarge> {
    let value = ConsumerGroupMetadataValue { epoch: group.epoch, metadata_hash: group.fingerprint };
    step.write_consumer(ConsumerKey::Epoch, Some(&encode(&value)))
}

pub(super) fn write_target_epoch(step: &mut Step, group: &ConsumerGroup) -> Result<(), TooLarge> {
    let (assignment_epoch, assignment_timestamp) = (group.target_epoch, group.assigned_at_ms);
    let value = ConsumerGroupTargetAssignmentMetadataValue { assignment_epoch, assignment_timestamp };
    step.write_consumer(ConsumerKey::TargetEpoch, Some(&encode(&value)))
}

/// Writes a member's target, and then the holding that makes it whole.
pub(super) fn write_partitions(step: &mut Step, member: &Member) -> Result<(), TooLarge> {
    step.write_consumer(ConsumerKey::Target(&member.id), Some(&values::encode_target(&member.target)))?;
    step.write_consumer(ConsumerKey::Holding(&member.id), Some(&values::encode_holding(&member.holding)))
}

pub(super) fn erase_member(step: &mut Step, id: &str) {
    for key in [ConsumerKey::Holding(id), ConsumerKey::Target(id), ConsumerKey::Profile(id)] {
        // If a tombstone does not fit, the member comes back at the next load, and its session runs out.
        let _ = step.write_consumer(key, None);
    }
}

/// Erases what is left of a group that does not exist. If a tombstone does not fit, the next load tries again.
fn erase_parts<'a>(step: &mut Step, members: impl Iterator<Item = &'a Str>) {
    members.for_each(|id| erase_member(step, id));
    let _ = step.write_consumer(ConsumerKey::TargetEpoch, None);
}

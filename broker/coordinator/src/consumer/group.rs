//! A consumer group's epochs, its target assignment, and its timeouts.

use bobbin_protocol::messages::consumer_group_describe_response::DescribedGroup;
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::{ErrorCode, Str};

use super::describe::describe_member;
use super::holding::{Claim, Goal, Holding};
use super::refusal::Refusal;
use super::roster::Roster;
use super::subscriptions::EMPTY_FINGERPRINT;
use super::{stored, values};
use crate::assignors::Subscriber;
use crate::catalog::Catalog;
use crate::config::ConsumerConfig;
use crate::news::{self, Departure};
use crate::offsets::Commit;
use crate::records::ConsumerKey;
use crate::step::{Step, TooLarge};

/// As in Kafka, so that even a member with no subscription is never told to go on with the epoch that joins.
pub(super) const FIRST_EPOCH: i32 = 1;

/// The first OffsetCommit version that carries a member's epoch rather than a generation.
const MEMBER_EPOCH_VERSION: i16 = 9;

pub(crate) struct ConsumerGroup {
    pub(super) epoch: i32,
    /// The epoch for which the members' targets were worked out.
    pub(super) target_epoch: i32,
    /// When that was, or 0.
    pub(super) assigned_at_ms: i64,
    /// Of the topics that the targets cover. It is 0 if they are not known to cover any set of topics in full.
    pub(super) fingerprint: i64,
    pub(super) roster: Roster,
    /// The fingerprint has yet to be compared with the latest catalog.
    pub(super) may_be_stale: bool,
    /// It has been loaded, and its sessions do not yet follow its own settings.
    pub(super) awaits_settings: bool,
    /// The epoch at which it was too large for a classic group's one record.
    pub(super) too_large_at: Option<i32>,
}

impl ConsumerGroup {
    pub(super) fn at_epoch(epoch: i32) -> ConsumerGroup {
        ConsumerGroup {
            epoch,
            target_epoch: epoch,
            assigned_at_ms: 0,
            fingerprint: EMPTY_FINGERPRINT,
            roster: Roster::default(),
            may_be_stale: true,
            awaits_settings: false,
            too_large_at: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.roster.is_empty()
    }

    pub fn member_count(&self) -> usize {
        self.roster.len()
    }

    pub fn state_name(&self) -> &'static str {
        if self.is_empty() {
            "Empty"
        } else if self.epoch != self.target_epoch {
            "Assigning"
        } else if self.is_reconciled() {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(super) fn is_reconciled(&self) -> bool {
        self.epoch == self.target_epoch && self.roster.iter().all(|member| member.holding.has_reached(self.epoch))
    }

    // Assigning.

    /// Calls for a new assignment. It goes to the log ahead of its cause, so that no prefix has the cause alone.
    pub(super) fn raise_epoch(&mut self, step: &mut Step) {
        self.epoch = self.epoch.checked_add(1).unwrap_or(FIRST_EPOCH);
        // The record is among the smallest. If it does not fit, no member can be assigned anything either.
        let _ = stored::write_epoch(step, self);
    }

    pub fn catalog_changed(&mut self, step: &mut Step, catalog: &impl Catalog) {
        self.may_be_stale = true;
        if std::mem::take(&mut self.awaits_settings) {
            let own_timeout_ms = step.group_settings(catalog).session_timeout_ms;
            self.roster.iter_mut().for_each(|member| member.renew_session(step, own_timeout_ms));
        }
    }

    /// Brings the targets up to date, at most once in each assignment interval (KIP-1263).
    pub(super) fn update_targets(&mut self, step: &mut Step, catalog: &impl Catalog) -> Result<(), TooLarge> {
        if std::mem::take(&mut self.may_be_stale) && self.epoch == self.target_epoch && !self.covers_topics(catalog) {
            self.raise_epoch(step);
        }
        if self.epoch == self.target_epoch {
            return Ok(());
        }
        let own_interval_ms = step.group_settings(catalog).assignment_interval_ms;
        let interval_ms = i64::from(own_interval_ms.unwrap_or(step.config.consumer.assignment_interval_ms));
        // A wall clock that has gone back must not hold the group up.
        let is_too_soon = (0..interval_ms).contains(&step.now.wall_clock_ms.saturating_sub(self.assigned_at_ms));
        if is_too_soon && self.assigned_at_ms != 0 { Ok(()) } else { self.assign(step, catalog) }
    }

    pub(super) fn covers_topics(&self, catalog: &impl Catalog) -> bool {
        self.fingerprint == self.roster.topics(catalog).fingerprint()
    }

    fn assign(&mut self, step: &mut Step, catalog: &impl Catalog) -> Result<(), TooLarge> {
        let topics = self.roster.topics(catalog);
        let subscribers = self.roster.iter().map(|member| Subscriber {
            member_id: &member.id,
            instance_id: member.profile.instance_id.as_deref(),
            topics: topics.topics_of(member, catalog),
            current: &member.target,
        });
        let assignor = self.roster.assignor(&step.config.consumer.assignors);
        let targets = assignor.assign(&subscribers.collect::<Vec<_>>(), &topics.partition_counts);
        let fingerprint = topics.fingerprint();
        self.assigned_at_ms = step.now.wall_clock_ms;
        if std::mem::replace(&mut self.fingerprint, fingerprint) != fingerprint {
            stored::write_epoch(step, self)?;
        }
        for (member, target) in self.roster.iter_mut().zip(targets).filter(|(member, new)| member.target != *new) {
            step.write_consumer(ConsumerKey::Target(&member.id), Some(&values::encode_target(&target)))?;
            member.target = target;
        }
        self.target_epoch = self.epoch;
        news::assigned(step, self.epoch, self.roster.len());
        stored::write_target_epoch(step, self)
    }

    /// Moves a member a step towards its target if it can, and says whether its assignment has changed.
    pub(super) fn reconcile(
        &mut self,
        step: &mut Step,
        id: &str,
        claim: Claim,
        has_resubscribed: bool,
        catalog: &impl Catalog,
    ) -> Result<bool, Refusal> {
        let roster = &self.roster;
        let member = roster.identify(id, None)?;
        if member.holding.has_reached(self.target_epoch) && !has_resubscribed {
            return Ok(false);
        }
        let includes = |name| roster.subscriptions().includes(member, name, catalog);
        let goal = Goal {
            epoch: self.target_epoch,
            share: &member.target,
            is_subscribed: &|topic| catalog.by_id(topic).is_some_and(|topic| includes(topic.name)),
            is_held: &|partition| roster.is_held(partition),
        };
        let Some(next) = member.holding.next(&goal, claim) else { return Ok(false) };
        let has_changed = !next.assigned.keys().eq(member.holding.assigned.keys());
        self.hold(step, id, next)?;
        Ok(has_changed)
    }

    pub(super) fn hold(&mut self, step: &mut Step, id: &str, holding: Holding) -> Result<(), Refusal> {
        step.write_consumer(ConsumerKey::Holding(id), Some(&values::encode_holding(&holding)))?;
        let member = self.roster.get_mut(id)?;
        member.must_act_by = None;
        if !holding.revoking.is_empty() {
            member.start_rebalance_timeout(step);
        }
        self.roster.set_holding(id, holding);
        Ok(())
    }

    // Leaving.

    /// Removes members, and frees their partitions at once.
    pub(super) fn remove(&mut self, step: &mut Step, ids: &[Str], why: Departure) {
        if ids.is_empty() {
            return;
        }
        self.raise_epoch(step);
        for id in ids {
            if let Some(member) = self.roster.remove(id) {
                // Whatever else was due, a member that has gone silent is gone for that.
                let has_lapsed = why == Departure::RebalanceTimeout && member.expires_at <= step.now.monotonic;
                news::departed(step, id, if has_lapsed { Departure::SessionTimeout } else { why });
            }
            stored::erase_member(step, id);
        }
        if self.is_empty() {
            (self.target_epoch, self.assigned_at_ms) = (self.epoch, 0);
            // Without this record, a load finds a group that has to assign nothing to nobody.
            let _ = stored::write_target_epoch(step, self);
        }
    }

    /// Removes the members whose time is up, and asks to be woken for the next.
    pub fn expire(&mut self, step: &mut Step) {
        let late = self.roster.iter().filter(|member| member.deadline() <= step.now.monotonic);
        let late: Vec<_> = late.map(|member| member.id.clone()).collect();
        self.remove(step, &late, Departure::RebalanceTimeout);
        self.roster.iter().for_each(|member| step.wake_by(member.deadline()));
    }

    // Keeping offsets.

    /// A member may commit with an earlier epoch for the partitions that it has held since then (KIP-1251).
    pub fn authorize_commit(&self, commit: Commit, catalog: &impl Catalog) -> Result<(), ErrorCode> {
        let Commit { request, version, transaction } = commit;
        let epoch = request.generation_id_or_member_epoch;
        let names_nobody = epoch == -1 && request.member_id.is_empty() && request.group_instance_id.is_none();
        if (epoch < 0 && self.is_empty()) || (names_nobody && transaction.is_some()) {
            return Ok(());
        }
        let member = self.roster.get(&request.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if !member.is_classic() && version < MEMBER_EPOCH_VERSION {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        let holding = &member.holding;
        let is_current = epoch == holding.epoch
            || (epoch < holding.epoch && commit.partitions(catalog).all(|it| holding.has_held_since(&it, epoch)));
        if is_current { Ok(()) } else { Err(member.wrong_epoch()) }
    }

    /// A tool, which names no member, may always fetch.
    pub fn authorize_fetch(&self, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        if request.member_id.is_none() && request.member_epoch < 0 {
            return Ok(());
        }
        let member = request.member_id.as_ref().and_then(|id| self.roster.get(id));
        let member = member.ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if request.member_epoch == member.holding.epoch { Ok(()) } else { Err(member.wrong_epoch()) }
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.roster.subscriptions().any_includes(topic)
    }

    pub fn describe(&self, group_id: Str, config: &ConsumerConfig, catalog: &impl Catalog) -> DescribedGroup {
        DescribedGroup {
            group_id,
            group_state: self.state_name().into(),
            group_epoch: self.epoch,
            assignment_epoch: self.target_epoch,
            assignor_name: self.roster.assignor(&config.assignors).name().into(),
            members: self.roster.iter().map(|member| describe_member(member, catalog)).collect(),
            ..Default::default()
        }
    }
}

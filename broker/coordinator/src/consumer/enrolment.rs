//! How a member of either protocol joins a consumer group, changes what it asks for, or takes another's place.

use std::sync::Arc;

use bobbin_protocol::{ErrorCode, Str};

use super::group::ConsumerGroup;
use super::holding::{Holding, JOIN_EPOCH};
use super::member::{Member, Profile};
use super::refusal::Refusal;
use super::{stored, values};
use crate::news::{self, Departure};
use crate::pattern::Pattern;
use crate::records::ConsumerKey;
use crate::step::{Step, TooLarge};

/// A request that has passed every check, so that one which fails them changes nothing.
pub(crate) struct Admission {
    pub(super) id: Str,
    /// The earlier holder of its instance id.
    predecessor: Option<Str>,
    /// `None` if the member is known and says nothing new.
    profile: Option<Profile>,
    pattern: Option<Arc<Pattern>>,
}

impl ConsumerGroup {
    pub(super) fn check_room(&self, step: &Step, id: &str, instance_id: Option<&str>) -> Result<(), Refusal> {
        let limit = step.config.consumer.max_members;
        if self.roster.len() < limit || self.roster.get(id).or_else(|| self.roster.holder_of(instance_id)).is_some() {
            return Ok(());
        }
        let message = format!("The group is full: group.consumer.max.size allows {limit} members.");
        Err(Refusal::new(ErrorCode::GROUP_MAX_SIZE_REACHED, message))
    }

    /// Checks the `profile` of member `id`, which goes on from where the `known` member is.
    pub(super) fn admission(
        &self,
        step: &mut Step,
        id: Str,
        known: Option<&Member>,
        profile: Profile,
    ) -> Result<Admission, Refusal> {
        let predecessor = known.filter(|known| known.id != id).map(|known| known.id.clone());
        if predecessor.is_none() && known.is_some_and(|known| known.profile == profile) {
            return Ok(Admission::unchanged(id));
        }
        let pattern = (!profile.pattern.is_empty()).then(|| step.patterns.admit(&profile.pattern));
        let pattern = pattern.transpose().map_err(|fault| {
            let message = format!("SubscribedTopicRegex `{}` {fault}", profile.pattern);
            Refusal::new(ErrorCode::INVALID_REGULAR_EXPRESSION, message)
        })?;
        if !step.fits_consumer(ConsumerKey::Profile(&id), &values::encode_profile(&profile)) {
            return Err(TooLarge.into());
        }
        Ok(Admission { id, predecessor, profile: Some(profile), pattern })
    }

    /// Carries an admission out, and says whether the member's subscription has changed.
    pub(super) fn enrol(&mut self, step: &mut Step, admission: Admission) -> Result<bool, TooLarge> {
        let Admission { id, predecessor, profile: Some(profile), pattern } = admission else { return Ok(false) };
        let id = Str::copy_from(&id);
        if predecessor.is_some() && self.roster.get(&id).is_some() {
            self.remove(step, std::slice::from_ref(&id), Departure::Replaced);
        }
        if let Some(predecessor) = &predecessor {
            news::departed(step, predecessor, Departure::Replaced);
        }
        if self.roster.get(&id).is_none() {
            news::joined(step, &id, profile.instance_id.as_deref(), &profile.client_id, &profile.client_host);
        }
        let offered = &step.config.consumer.assignors;
        let assignor = self.roster.assignor(offered);
        let earlier = self.roster.remove(predecessor.as_ref().unwrap_or(&id)).unwrap_or_default();
        let has_resubscribed = !earlier.profile.subscribes_like(&profile);
        let value = values::encode_profile(&profile);
        let mut member = Member { id: id.clone(), profile, pattern, ..earlier };
        member.renew_session(step, None);
        if predecessor.is_some() {
            member.holding = Holding { epoch: JOIN_EPOCH, previous_epoch: JOIN_EPOCH, ..member.holding };
        }
        self.roster.insert(member);
        if has_resubscribed || self.roster.assignor(offered) != assignor {
            self.raise_epoch(step);
        }
        step.write_consumer(ConsumerKey::Profile(&id), Some(&value))?;
        if let Some(predecessor) = predecessor {
            self.store_succession(step, &predecessor, id)?;
        }
        Ok(has_resubscribed)
    }

    /// The successor's profile is in the log. Until its holding is too, a load drops it and calls for a new assignment.
    fn store_succession(&mut self, step: &mut Step, predecessor: &str, id: Str) -> Result<(), TooLarge> {
        stored::erase_member(step, predecessor);
        let outcome = self.roster.get(&id).map_or(Ok(()), |member| stored::write_partitions(step, member));
        outcome.inspect_err(|_| self.remove(step, &[id], Departure::NotStored))
    }
}

impl Admission {
    pub(super) fn unchanged(id: Str) -> Admission {
        Admission { id, predecessor: None, profile: None, pattern: None }
    }
}

//! A consumer group's members, with the counts that keep a heartbeat from having to look at the others.

use std::collections::BTreeMap;

use bobbin_protocol::{ErrorCode, Str};

use super::holding::{Holding, Partition};
use super::member::{Member, Profile};
use super::refusal::Refusal;
use super::subscriptions::{Resolved, Subscriptions};
use crate::assignors::Assignor;
use crate::catalog::Catalog;
use crate::tally::Tally;

#[derive(Default)]
pub(super) struct Roster {
    members: BTreeMap<Str, Member>,
    /// The member that holds each instance id.
    instances: BTreeMap<Str, Str>,
    /// A count above one can only have come with a classic group whose assignor shared partitions out that way.
    held: Tally<Partition>,
    wishes: Wishes,
}

/// What the members' profiles add up to.
#[derive(Default)]
struct Wishes {
    subscriptions: Subscriptions,
    assignors: Tally<Str>,
    protocols: Tally<Str>,
    classic_members: usize,
}

impl Wishes {
    fn add(&mut self, member: &Member) {
        let profile = &member.profile;
        self.subscriptions.add(member);
        self.assignors.add(&profile.assignor);
        self.protocols.add(profile.protocols().iter().map(|protocol| &protocol.name));
        self.classic_members += usize::from(profile.classic.is_some());
    }

    fn remove(&mut self, profile: &Profile) {
        self.subscriptions.remove(profile);
        self.assignors.remove(&profile.assignor);
        self.protocols.remove(profile.protocols().iter().map(|protocol| &protocol.name));
        self.classic_members -= usize::from(profile.classic.is_some());
    }
}

pub(super) fn unknown_member(id: &str) -> Refusal {
    Refusal::new(ErrorCode::UNKNOWN_MEMBER_ID, format!("The group has no member {id}."))
}

impl Roster {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Result<&mut Member, Refusal> {
        self.members.get_mut(id).ok_or_else(|| unknown_member(id))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.members.values_mut()
    }

    pub fn holder_of(&self, instance_id: Option<&str>) -> Option<&Member> {
        self.get(self.instances.get(instance_id?)?)
    }

    /// The member that a request speaks for, unless it is unknown or another has taken over its instance id.
    pub fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<&Member, Refusal> {
        match (instance_id, self.holder_of(instance_id)) {
            (None, _) => self.get(id).ok_or_else(|| unknown_member(id)),
            (Some(_), Some(holder)) if holder.id == id => Ok(holder),
            (Some(instance_id), Some(holder)) => {
                let message = format!("Member {} has taken over instance id {instance_id}.", holder.id);
                Err(Refusal::new(ErrorCode::FENCED_INSTANCE_ID, message))
            }
            (Some(instance_id), None) => Err(unknown_member(&format!("with instance id {instance_id}"))),
        }
    }

    /// Adds a member whose id is not in use.
    pub fn insert(&mut self, member: Member) {
        self.wishes.add(&member);
        self.held.add(member.holding.partitions());
        self.instances.extend(member.profile.instance_id.clone().map(|instance_id| (instance_id, member.id.clone())));
        self.members.insert(member.id.clone(), member);
    }

    pub fn remove(&mut self, id: &str) -> Option<Member> {
        let member = self.members.remove(id)?;
        self.wishes.remove(&member.profile);
        self.held.remove(member.holding.partitions());
        if let Some(instance_id) = &member.profile.instance_id {
            self.instances.remove(instance_id);
        }
        Some(member)
    }

    pub fn set_holding(&mut self, id: &str, holding: Holding) {
        let Some(member) = self.members.get_mut(id) else { return };
        self.held.remove(member.holding.partitions());
        self.held.add(holding.partitions());
        member.holding = holding;
    }

    pub fn is_held(&self, partition: &Partition) -> bool {
        self.held.count(partition) > 0
    }

    pub fn subscriptions(&self) -> &Subscriptions {
        &self.wishes.subscriptions
    }

    /// The subscribed topics that exist, and that a subscriber may see.
    pub fn topics(&self, catalog: &impl Catalog) -> Resolved<'_> {
        let mut topics = self.subscriptions().resolve(catalog);
        topics.hide_from(self.members.values(), catalog);
        topics
    }

    pub fn are_all_classic(&self) -> bool {
        self.wishes.classic_members == self.len()
    }

    pub fn all_classic_members_offer(&self, protocol: &str) -> bool {
        self.wishes.protocols.count(protocol) == self.wishes.classic_members
    }

    /// The one of `offered` that most members ask for. A tie goes to the earlier.
    pub fn assignor(&self, offered: &[Assignor]) -> Assignor {
        let votes = |assignor: &Assignor| self.wishes.assignors.count(assignor.name());
        offered.iter().copied().rev().max_by_key(votes).unwrap_or(Assignor::Uniform)
    }
}

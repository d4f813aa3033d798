//! A classic group's members, with the counts that keep a join from having to look at every other member.

use std::collections::BTreeMap;
use std::time::Duration;

use bobbin_protocol::{ErrorCode, Str};

use super::member::{Member, Terms};
use crate::outbox::Ticket;
use crate::step::millis;
use crate::tally::Tally;

#[derive(Default)]
pub(super) struct Roster {
    members: BTreeMap<Str, Member>,
    /// The member that holds each instance id (KIP-345).
    instances: BTreeMap<Str, Str>,
    /// How many members offer each protocol.
    support: Tally<Str>,
    parked_joins: usize,
}

impl Roster {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn parked_joins(&self) -> usize {
        self.parked_joins
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.members.get_mut(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.members.values_mut()
    }

    pub fn ids_where(&self, wanted: impl Fn(&Member) -> bool) -> Vec<Str> {
        self.iter().filter(|member| wanted(member)).map(|member| member.id.clone()).collect()
    }

    pub fn holder_of(&self, instance_id: &str) -> Option<&Str> {
        self.instances.get(instance_id)
    }

    /// The member that a request speaks for, unless it is unknown or another has taken over its instance id.
    pub fn identify(&mut self, id: &str, instance_id: Option<&str>) -> Result<&mut Member, ErrorCode> {
        if let Some(instance_id) = instance_id
            && **self.holder_of(instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)? != *id
        {
            return Err(ErrorCode::FENCED_INSTANCE_ID);
        }
        self.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    pub fn insert(&mut self, member: Member) {
        self.remove(&member.id);
        self.support.add(member.terms.names());
        self.parked_joins += usize::from(member.parked_join.is_some());
        if let Some(instance_id) = &member.instance_id {
            self.instances.insert(instance_id.clone(), member.id.clone());
        }
        self.members.insert(member.id.clone(), member);
    }

    pub fn remove(&mut self, id: &str) -> Option<Member> {
        let member = self.members.remove(id)?;
        self.support.remove(member.terms.names());
        self.parked_joins -= usize::from(member.parked_join.is_some());
        if let Some(instance_id) = &member.instance_id {
            self.instances.remove(instance_id);
        }
        Some(member)
    }

    /// Parks a member's join with its new terms, and returns the join that this one replaces.
    pub fn park_join(&mut self, id: &str, terms: Terms, ticket: Ticket) -> Option<Ticket> {
        let mut member = self.remove(id)?;
        member.terms = terms;
        let replaced = member.parked_join.replace(ticket);
        self.insert(member);
        replaced
    }

    pub fn take_parked_joins(&mut self) -> Vec<(Str, Ticket)> {
        self.parked_joins = 0;
        self.iter_mut().filter_map(|member| Some((member.id.clone(), member.parked_join.take()?))).collect()
    }

    pub fn all_offer(&self, protocol: &str) -> bool {
        self.support.count(protocol) == self.len()
    }

    /// Each member votes for its favourite among the protocols that all offer. A tie goes to the first by name.
    pub fn vote(&self) -> Option<Str> {
        let mut votes = BTreeMap::<&Str, usize>::new();
        for member in self.iter() {
            let favourite = member.terms.protocols.iter().find(|protocol| self.all_offer(&protocol.name))?;
            *votes.entry(&favourite.name).or_default() += 1;
        }
        votes.into_iter().rev().max_by_key(|&(_, count)| count).map(|(name, _)| name.clone())
    }

    /// The group waits as long as its slowest member may need.
    pub fn rebalance_timeout(&self) -> Duration {
        millis(self.iter().map(|member| member.terms.rebalance_timeout_ms).max().unwrap_or(0))
    }
}

//! A classic group's way into the log and out of it, and to and from a consumer group.

use bobbin_protocol::{ErrorCode, Str};

use super::group::{ClassicGroup, Phase};
use super::joining::join_error;
use super::member::{Member, Protocol};
use super::roster::Roster;
use super::subscription::CONSUMER_PROTOCOL_TYPE;
use crate::records::{GroupRecord, MemberRecord};
use crate::step::{Step, TooLarge};

/// The leader of a group whose assignments the coordinator made. It is also what such members were told when they joined.
const NOBODY: &str = "";

impl ClassicGroup {
    pub fn restore(step: &mut Step, record: GroupRecord) -> ClassicGroup {
        let mut roster = Roster::default();
        let protocol = record.protocol.clone().unwrap_or_default();
        record.members.into_iter().for_each(|member| roster.insert(Member::restore(step, member, &protocol)));
        let mut group = ClassicGroup {
            phase: if roster.is_empty() { Phase::Empty } else { Phase::Stable },
            phase_since_ms: record.state_since_ms,
            generation: record.generation,
            protocol_type: record.protocol_type,
            protocol: record.protocol,
            leader: record.leader,
            roster,
            ..Default::default()
        };
        group.resume(step);
        group
    }

    /// Takes over the members of a consumer group, and writes them to the log.
    ///
    /// Unless their assignments are `settled`, the record's leader is null. That makes a coordinator which loads it
    /// rebalance too, though no member is missing whose session would run out.
    pub fn adopt(
        step: &mut Step,
        generation: i32,
        members: impl Iterator<Item = (MemberRecord, Vec<Protocol>)>,
        settled: bool,
    ) -> Result<ClassicGroup, TooLarge> {
        let protocol_type = Str::from(CONSUMER_PROTOCOL_TYPE);
        let mut group = ClassicGroup { generation, protocol_type, ..Default::default() };
        for (record, protocols) in members {
            let mut member = Member::restore(step, record, &Str::default());
            member.terms.protocols = protocols;
            group.roster.insert(member);
        }
        group.protocol = group.roster.vote();
        group.leader = settled.then(|| NOBODY.into());
        group.enter(step, Phase::Stable);
        group.store(step)?;
        group.resume(step);
        Ok(group)
    }

    /// Whether it still has the assignments that it was adopted with, so that no member knows itself to lead.
    pub fn is_unled(&self) -> bool {
        self.is_stable() && self.is_leader(NOBODY)
    }

    fn resume(&mut self, step: &mut Step) {
        self.note_topics();
        if self.roster.len() > step.config.max_members || (self.leader.is_none() && !self.roster.is_empty()) {
            self.rebalance(step);
        }
    }

    /// Makes a new group known to the log.
    pub fn found(&mut self, step: &mut Step) {
        self.enter(step, Phase::Empty);
        // If even this does not fit, members learn of it when their assignment does not.
        let _ = self.store(step);
    }

    pub(super) fn store(&self, step: &mut Step) -> Result<(), TooLarge> {
        step.write_group(Some(&GroupRecord {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            state_since_ms: self.phase_since_ms,
            members: self.roster.iter().map(|member| member.record(self.protocol.as_ref())).collect(),
        }))
    }

    /// Gives way to a consumer group. Members that are waiting are sent to join that one.
    pub fn dissolve(&mut self, step: &mut Step) {
        // If it does not fit, the next load finds both groups and lets the consumer group stand.
        let _ = step.write_group(None);
        self.fail_parked_syncs(step, ErrorCode::REBALANCE_IN_PROGRESS);
        for (id, ticket) in self.roster.take_parked_joins() {
            step.answer(ticket, join_error(id, ErrorCode::REBALANCE_IN_PROGRESS));
        }
    }
}

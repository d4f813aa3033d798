//! JoinGroup: who may join, and whether that starts a rebalance.

use bobbin_protocol::messages::join_group_response::JoinGroupResponseMember;
use bobbin_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use bobbin_protocol::{ErrorCode, Str};

use super::group::{ClassicGroup, Phase};
use super::member::{Member, Terms};
use crate::joiner::Joiner;
use crate::news::{self, Departure};
use crate::outbox::Ticket;
use crate::step::{Answer, Step, TooLarge, millis};

/// From this JoinGroup version, a returning static leader can be told not to assign (KIP-814).
const SKIP_ASSIGNMENT_VERSION: i16 = 9;

pub(crate) fn join_error(member_id: Str, error_code: ErrorCode) -> Answer {
    Answer::Join(JoinGroupResponse { error_code, member_id, protocol_name: None, ..Default::default() })
}

impl ClassicGroup {
    pub fn join(&mut self, step: &mut Step, ticket: Ticket, request: &JoinGroupRequest, joiner: &Joiner) {
        let id = &request.member_id;
        if !self.has_room_for(step, request) {
            self.pending.remove(id);
            self.remove(step, id, Departure::GroupFull);
            step.answer(ticket, join_error(Str::default(), ErrorCode::GROUP_MAX_SIZE_REACHED));
            self.complete_join_if_all_came(step);
        } else if !self.can_agree_with(request) {
            step.answer(ticket, join_error(id.clone(), ErrorCode::INCONSISTENT_GROUP_PROTOCOL));
        } else if id.is_empty() {
            self.join_without_id(step, ticket, request, joiner);
        } else if request.group_instance_id.is_none()
            && let Some((id, _)) = self.pending.remove_entry(id)
        {
            self.admit(step, ticket, id, request, joiner);
        } else {
            self.rejoin(step, ticket, request, joiner);
        }
    }

    fn has_room_for(&self, step: &Step, request: &JoinGroupRequest) -> bool {
        let holder = request.group_instance_id.as_ref().and_then(|instance_id| self.roster.holder_of(instance_id));
        let known = self.roster.get(holder.filter(|_| request.member_id.is_empty()).unwrap_or(&request.member_id));
        if self.is_collecting_joins() {
            // Counting those who have joined lets a group that is over the limit shrink to it.
            known.is_some_and(|member| member.parked_join.is_some())
                || self.roster.parked_joins() < step.config.max_members
        } else {
            known.is_some() || self.roster.len() < step.config.max_members
        }
    }

    fn can_agree_with(&self, request: &JoinGroupRequest) -> bool {
        let same_type = match self.phase {
            Phase::Empty => !request.protocol_type.is_empty(),
            _ => request.protocol_type == self.protocol_type,
        };
        same_type && request.protocols.iter().any(|protocol| self.roster.all_offer(&protocol.name))
    }

    fn join_without_id(&mut self, step: &mut Step, ticket: Ticket, request: &JoinGroupRequest, joiner: &Joiner) {
        let instance_id = request.group_instance_id.as_deref();
        let id = joiner.new_member_id(instance_id);
        if let Some(old_id) = instance_id.and_then(|instance_id| self.roster.holder_of(instance_id)).cloned() {
            let successor = Member::new(step, id, request, joiner);
            self.replace_static(step, ticket, &old_id, successor, joiner.version);
        } else if instance_id.is_none() && joiner.must_return_with_id() {
            self.pending.insert(id.clone(), step.deadline_in(millis(request.session_timeout_ms)));
            step.answer(ticket, join_error(id, ErrorCode::MEMBER_ID_REQUIRED));
        } else {
            self.admit(step, ticket, id, request, joiner);
        }
    }

    fn admit(&mut self, step: &mut Step, ticket: Ticket, id: Str, request: &JoinGroupRequest, joiner: &Joiner) {
        if self.roster.is_empty() {
            self.protocol_type = Str::copy_from(&request.protocol_type);
            self.leader = Some(id.clone());
        }
        if let Phase::Gathering { grew, .. } = &mut self.phase {
            *grew = true;
        }
        let mut member = Member::new(step, id, request, joiner);
        member.parked_join = Some(ticket);
        self.seat(step, member);
        self.rebalance(step);
    }

    fn seat(&mut self, step: &Step, member: Member) {
        news::joined(step, &member.id, member.instance_id.as_deref(), &member.client_id, &member.client_host);
        self.roster.insert(member);
    }

    fn rejoin(&mut self, step: &mut Step, ticket: Ticket, request: &JoinGroupRequest, joiner: &Joiner) {
        let id = &request.member_id;
        let terms = Terms::of(request, joiner);
        let unchanged = match self.roster.identify(id, request.group_instance_id.as_deref()) {
            Ok(member) => member.terms.protocols == terms.protocols,
            Err(code) => return step.answer(ticket, join_error(id.clone(), code)),
        };
        // Such a member missed our answer. But a stable group's leader joins to say that the topics have changed.
        if unchanged && (self.phase == Phase::Syncing || (self.phase == Phase::Stable && !self.is_leader(id))) {
            return step.answer(ticket, Answer::Join(self.joined(id)));
        }
        if !self.is_collecting_joins() {
            news::rejoined(step, id);
        }
        if let Some(replaced) = self.roster.park_join(id, terms, ticket) {
            step.answer(replaced, join_error(id.clone(), ErrorCode::REBALANCE_IN_PROGRESS));
        }
        self.rebalance(step);
    }

    /// A static member has restarted. It takes its old place, with no rebalance if the group is stable (KIP-345).
    fn replace_static(&mut self, step: &mut Step, ticket: Ticket, old_id: &str, mut successor: Member, version: i16) {
        let id = successor.id.clone();
        let old_leader = self.leader.clone().unwrap_or_default();
        if self.is_leader(old_id) {
            self.leader = Some(id.clone());
        }
        if let Some(old) = self.remove(step, old_id, Departure::Replaced) {
            successor.assignment = old.assignment;
        }
        successor.is_new = false;
        successor.parked_join = Some(ticket);
        successor.renew_session(step);
        self.seat(step, successor);
        if self.phase != Phase::Stable || self.roster.vote() != self.protocol {
            return self.rebalance(step);
        }
        self.roster.take_parked_joins();
        let answer = match self.store(step) {
            Err(TooLarge) => join_error(Str::default(), ErrorCode::UNKNOWN_SERVER_ERROR),
            Ok(()) if version >= SKIP_ASSIGNMENT_VERSION => {
                Answer::Join(JoinGroupResponse { skip_assignment: self.is_leader(&id), ..self.joined(&id) })
            }
            // An older client that saw itself as leader would make an assignment that nobody gets.
            Ok(()) => Answer::Join(JoinGroupResponse { leader: old_leader, members: Vec::new(), ..self.joined(&id) }),
        };
        step.answer(ticket, answer);
    }

    pub(super) fn joined(&self, id: &Str) -> JoinGroupResponse {
        let members = self.roster.iter().map(|member| JoinGroupResponseMember {
            member_id: member.id.clone(),
            group_instance_id: member.instance_id.clone(),
            metadata: member.metadata(self.protocol.as_ref()),
        });
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: id.clone(),
            members: if self.is_leader(id) { members.collect() } else { Vec::new() },
            ..Default::default()
        }
    }
}

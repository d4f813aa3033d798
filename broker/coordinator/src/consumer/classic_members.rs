//! Members that speak the classic protocol inside a consumer group.
//!
//! Such a member is never the leader, and nothing that it sends is parked. Its generation is its epoch. JoinGroup takes
//! it a step towards its target, SyncGroup tells it the result, and Heartbeat tells it when to join for the next step.

use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::{
    ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest,
    SyncGroupResponse,
};
use bobbin_protocol::{ErrorCode, Str};

use super::embedded;
use super::group::ConsumerGroup;
use super::holding::{Claim, Progress, partitions_of};
use super::member::{Member, Profile};
use super::refusal::Refusal;
use crate::catalog::Catalog;
use crate::classic::{CONSUMER_PROTOCOL_TYPE, Terms, join_error};
use crate::joiner::Joiner;
use crate::news::Departure;
use crate::step::{Answer, Step};

impl ConsumerGroup {
    pub fn classic_join(
        &mut self,
        step: &mut Step,
        request: &JoinGroupRequest,
        joiner: &Joiner,
        catalog: &impl Catalog,
    ) -> Result<Answer, ErrorCode> {
        let is_unnamed = request.member_id.is_empty();
        let id = if is_unnamed { joiner.unique.to_string().into() } else { request.member_id.clone() };
        let instance_id = request.group_instance_id.as_deref();
        self.check_classic_join(step, &id, request)?;
        if is_unnamed && instance_id.is_none() && joiner.must_return_with_id() {
            return Ok(join_error(id, ErrorCode::MEMBER_ID_REQUIRED));
        }
        let known = match instance_id {
            Some(_) if is_unnamed => self.roster.holder_of(instance_id),
            Some(_) => Some(self.roster.identify(&id, instance_id)?),
            None => self.roster.get(&id),
        };
        let (profile, subscription) =
            profile_of(known, request, joiner).ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        let admission = self.admission(step, id.clone(), known, profile)?;
        let has_resubscribed = self.enrol(step, admission).map_err(Refusal::from)?;
        self.update_targets(step, catalog).map_err(Refusal::from)?;
        self.reconcile(step, &id, Claim(Some(&embedded::owned(&subscription, catalog))), has_resubscribed, catalog)?;
        Ok(joined(step, self.roster.get_mut(&id)?))
    }

    fn check_classic_join(&self, step: &Step, id: &str, request: &JoinGroupRequest) -> Result<(), ErrorCode> {
        if !step.config.consumer.may_upgrade && !step.config.consumer.may_downgrade {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        self.check_room(step, id, request.group_instance_id.as_deref())?;
        // The classic members must be able to agree on an assignor should they be left to themselves.
        let can_agree = request.protocol_type == CONSUMER_PROTOCOL_TYPE
            && request.protocols.iter().any(|protocol| self.roster.all_classic_members_offer(&protocol.name));
        if can_agree { Ok(()) } else { Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) }
    }

    pub fn classic_sync(
        &mut self,
        step: &mut Step,
        request: &SyncGroupRequest,
        catalog: &impl Catalog,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let member = self.classic_member(&request.member_id, &request.group_instance_id, request.generation_id)?;
        // It may have got its protocol from the classic group that this one was, so any that it offers will do.
        let is_offered = |name: &Str| member.profile.protocols().iter().any(|protocol| protocol.name == *name);
        if request.protocol_type.as_ref().is_some_and(|named| *named != CONSUMER_PROTOCOL_TYPE)
            || !request.protocol_name.as_ref().is_none_or(is_offered)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        // A member that has to revoke stays at its old epoch, and learns from this reply what to give up.
        if member.holding.epoch != self.target_epoch && member.holding.progress != Progress::Revoking {
            return Err(call_to_join(step, self.roster.get_mut(&request.member_id)?));
        }
        let member = self.roster.get_mut(&request.member_id)?;
        member.must_act_by = None;
        member.renew_session(step, None);
        Ok(SyncGroupResponse {
            protocol_type: request.protocol_type.clone(),
            protocol_name: request.protocol_name.clone(),
            assignment: embedded::assignment_of(member, catalog),
            ..Default::default()
        })
    }

    pub fn classic_heartbeat(
        &mut self,
        step: &mut Step,
        request: &HeartbeatRequest,
        catalog: &impl Catalog,
    ) -> Result<(), ErrorCode> {
        self.classic_member(&request.member_id, &request.group_instance_id, request.generation_id)?;
        // There may be no other kind of member whose heartbeat would do this.
        self.update_targets(step, catalog).map_err(Refusal::from)?;
        let can_advance = self.can_advance(self.roster.identify(&request.member_id, None)?);
        let member = self.roster.get_mut(&request.member_id)?;
        member.renew_session(step, None);
        if can_advance { Err(call_to_join(step, member)) } else { Ok(()) }
    }

    /// Each join interrupts a member's work, so one that waits is called only when all of its share is free.
    fn can_advance(&self, member: &Member) -> bool {
        let holding = &member.holding;
        let is_available = |partition| holding.assigned.contains_key(&partition) || !self.roster.is_held(&partition);
        holding.epoch != self.target_epoch
            || holding.progress == Progress::Revoking
            || (holding.progress == Progress::Waiting && partitions_of(&member.target).all(is_available))
    }

    fn classic_member(&self, id: &str, instance_id: &Option<Str>, generation: i32) -> Result<&Member, ErrorCode> {
        match self.roster.identify(id, instance_id.as_deref())? {
            member if !member.is_classic() => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            member if member.holding.epoch != generation => Err(ErrorCode::ILLEGAL_GENERATION),
            member => Ok(member),
        }
    }

    /// Handles LeaveGroup, by which an operator also removes members of the consumer protocol.
    pub fn classic_leave(&mut self, step: &mut Step, leavers: &[MemberIdentity]) -> Vec<ErrorCode> {
        let found: Vec<_> = leavers.iter().map(|leaver| self.leaver(leaver)).collect();
        let mut ids: Vec<_> = found.iter().flatten().cloned().collect();
        ids.sort();
        ids.dedup();
        self.remove(step, &ids, Departure::Left);
        found.into_iter().map(|found| found.err().unwrap_or(ErrorCode::NONE)).collect()
    }

    fn leaver(&self, leaver: &MemberIdentity) -> Result<Str, ErrorCode> {
        let instance_id = leaver.group_instance_id.as_deref();
        match self.roster.holder_of(instance_id) {
            Some(holder) if leaver.member_id.is_empty() => Ok(holder.id.clone()),
            _ => Ok(self.roster.identify(&leaver.member_id, instance_id)?.id.clone()),
        }
    }
}

/// `None` if the subscription cannot be read.
fn profile_of(
    known: Option<&Member>,
    request: &JoinGroupRequest,
    joiner: &Joiner,
) -> Option<(Profile, ConsumerProtocolSubscription)> {
    let terms = Terms::of(request, joiner);
    let subscription = embedded::parse(&terms.protocols.first()?.metadata)?;
    let earlier = known.map(|member| member.profile.clone()).unwrap_or_default();
    let instance_id = request.group_instance_id.as_deref().map(Str::copy_from).or(earlier.instance_id);
    let earlier =
        Profile { instance_id, client_id: Str::copy_from(&joiner.client_id), client_host: joiner.host(), ..earlier };
    Some((embedded::profile(earlier, &subscription, &terms), subscription))
}

/// Answers a join, and starts the wait for the member's sync.
fn joined(step: &mut Step, member: &mut Member) -> Answer {
    member.renew_session(step, None);
    member.start_rebalance_timeout(step);
    Answer::Join(JoinGroupResponse {
        generation_id: member.holding.epoch,
        protocol_type: Some(CONSUMER_PROTOCOL_TYPE.into()),
        protocol_name: member.profile.protocols().first().map(|protocol| protocol.name.clone()),
        member_id: member.id.clone(),
        ..Default::default()
    })
}

fn call_to_join(step: &mut Step, member: &mut Member) -> ErrorCode {
    if member.must_act_by.is_none() {
        member.start_rebalance_timeout(step);
    }
    ErrorCode::REBALANCE_IN_PROGRESS
}

//! The requests by which members join a group, stay in it and leave it.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, JoinGroupRequest, SyncGroupRequest,
};

use super::{Coordinator, not_found};
use crate::catalog::Catalog;
use crate::classic::{join_error, sync_error};
use crate::consumer::{self, JOIN_EPOCH, Refusal};
use crate::joiner::Joiner;
use crate::membership::Membership;
use crate::offsets::Offsets;
use crate::outbox::{Held, Mark, Now, Ticket};
use crate::records::MAX_STRING_BYTES;

impl Coordinator {
    /// Handles ConsumerGroupHeartbeat.
    pub fn consumer_heartbeat(
        &mut self,
        now: Now,
        request: &ConsumerGroupHeartbeatRequest,
        joiner: &Joiner,
        catalog: &impl Catalog,
    ) -> Held<ConsumerGroupHeartbeatResponse> {
        if let Err(refusal) = consumer::validate(request, joiner.version, &self.groups.config.consumer) {
            return Held { reply: refusal.into(), after: Mark::default() };
        }
        let id = &request.group_id;
        let is_new = request.member_epoch == JOIN_EPOCH && self.groups.get(id).is_none();
        if is_new {
            self.create(now, id, Offsets::default());
        }
        let outcome = self.groups.step(now, id, |step, membership, _| {
            membership.consumer_heartbeat(step, request, joiner, catalog, is_new).unwrap_or_else(Refusal::into)
        });
        if is_new && self.groups.get(id).is_some_and(|group| matches!(group.membership, Membership::Classic(_))) {
            self.groups.remove(id);
        }
        outcome.unwrap_or_else(|| self.groups.absent(Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, not_found(id)).into()))
    }

    /// Handles JoinGroup. The answer comes under `ticket`, now or later.
    pub fn join(
        &mut self,
        now: Now,
        ticket: Ticket,
        request: &JoinGroupRequest,
        joiner: &Joiner,
        catalog: &impl Catalog,
    ) {
        let is_new = self.groups.get(&request.group_id).is_none();
        if let Err(code) = self.check_join(request, is_new) {
            return self.groups.outbox.answer(ticket, join_error(request.member_id.clone(), code), Mark::default());
        }
        if is_new {
            self.create(now, &request.group_id, Offsets::default());
        }
        self.groups.step(now, &request.group_id, |step, membership, _| {
            if is_new {
                *membership = Membership::found_classic(step);
            }
            membership.join(step, ticket, request, joiner, catalog);
        });
    }

    fn check_join(&self, request: &JoinGroupRequest, is_new: bool) -> Result<(), ErrorCode> {
        if request.group_id.len() > MAX_STRING_BYTES {
            Err(ErrorCode::INVALID_GROUP_ID)
        } else if !self.groups.config.session_timeout_ms.contains(&request.session_timeout_ms) {
            Err(ErrorCode::INVALID_SESSION_TIMEOUT)
        } else if is_new && !request.member_id.is_empty() {
            Err(ErrorCode::UNKNOWN_MEMBER_ID)
        } else {
            Ok(())
        }
    }

    /// Handles SyncGroup. The answer comes under `ticket`, now or later.
    pub fn sync(&mut self, now: Now, ticket: Ticket, request: &SyncGroupRequest, catalog: &impl Catalog) {
        let id = &request.group_id;
        if self.groups.step(now, id, |step, membership, _| membership.sync(step, ticket, request, catalog)).is_none() {
            self.groups.outbox.answer(ticket, sync_error(ErrorCode::UNKNOWN_MEMBER_ID), Mark::default());
        }
    }

    /// Handles Heartbeat. The answer promises nothing about the log, so it never waits for it.
    pub fn heartbeat(&mut self, now: Now, request: &HeartbeatRequest, catalog: &impl Catalog) -> ErrorCode {
        let outcome = self
            .groups
            .step(now, &request.group_id, |step, membership, _| membership.heartbeat(step, request, catalog));
        outcome.map_or(ErrorCode::UNKNOWN_MEMBER_ID, |held| held.reply.err().unwrap_or(ErrorCode::NONE))
    }

    /// Handles LeaveGroup, with one code for each of `leavers`.
    pub fn leave(
        &mut self,
        now: Now,
        id: &str,
        leavers: &[MemberIdentity],
        catalog: &impl Catalog,
    ) -> Held<Vec<ErrorCode>> {
        let outcome = self.groups.step(now, id, |step, membership, _| membership.leave(step, leavers, catalog));
        outcome.unwrap_or_else(|| Held {
            reply: vec![ErrorCode::UNKNOWN_MEMBER_ID; leavers.len()],
            after: Mark::default(),
        })
    }
}

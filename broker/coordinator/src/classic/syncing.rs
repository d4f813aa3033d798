//! SyncGroup: the leader's assignment goes to the log, and then to the members.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use bytes::Bytes;

use super::group::{ClassicGroup, Phase};
use crate::news;
use crate::outbox::Ticket;
use crate::step::{Answer, Step};

pub(crate) fn sync_error(error_code: ErrorCode) -> Answer {
    Answer::Sync(SyncGroupResponse { error_code, ..Default::default() })
}

impl ClassicGroup {
    pub fn sync(&mut self, step: &mut Step, ticket: Ticket, request: &SyncGroupRequest) {
        if let Err(code) = self.park_sync(step, ticket, request) {
            step.answer(ticket, sync_error(code));
        } else if self.phase == Phase::Stable {
            self.hand_out_assignment(step, &request.member_id);
        } else if self.is_leader(&request.member_id) {
            self.assign(step, request);
        }
    }

    fn park_sync(&mut self, step: &mut Step, ticket: Ticket, request: &SyncGroupRequest) -> Result<(), ErrorCode> {
        let collecting_joins = self.is_collecting_joins();
        let member = self.roster.identify(&request.member_id, request.group_instance_id.as_deref())?;
        if request.generation_id != self.generation {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        let other_type = request.protocol_type.as_ref().is_some_and(|named| *named != self.protocol_type);
        if other_type || (request.protocol_name.is_some() && request.protocol_name != self.protocol) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if collecting_joins {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        member.owes_sync = false;
        if let Some(replaced) = member.parked_sync.replace(ticket) {
            step.answer(replaced, sync_error(ErrorCode::REBALANCE_IN_PROGRESS));
        }
        Ok(())
    }

    fn assign(&mut self, step: &mut Step, request: &SyncGroupRequest) {
        self.forget_assignments();
        for given in &request.assignments {
            if let Some(member) = self.roster.get_mut(&given.member_id) {
                member.assignment = Bytes::copy_from_slice(&given.assignment);
            }
        }
        self.enter(step, Phase::Stable);
        if self.store(step).is_err() {
            self.forget_assignments();
            self.fail_parked_syncs(step, ErrorCode::UNKNOWN_SERVER_ERROR);
            return self.rebalance(step);
        }
        news::assigned(step, self.generation, self.roster.len());
        for id in self.roster.ids_where(|member| member.parked_sync.is_some()) {
            self.hand_out_assignment(step, &id);
        }
    }

    fn forget_assignments(&mut self) {
        self.roster.iter_mut().for_each(|member| member.assignment = Bytes::new());
    }

    fn hand_out_assignment(&mut self, step: &mut Step, id: &str) {
        let Some(member) = self.roster.get_mut(id) else { return };
        let Some(ticket) = member.parked_sync.take() else { return };
        member.renew_session(step);
        let response = SyncGroupResponse {
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            assignment: member.assignment.clone(),
            ..Default::default()
        };
        step.answer(ticket, Answer::Sync(response));
    }

    pub(super) fn fail_parked_syncs(&mut self, step: &mut Step, code: ErrorCode) {
        for member in self.roster.iter_mut() {
            if let Some(ticket) = member.parked_sync.take() {
                member.renew_session(step);
                step.answer(ticket, sync_error(code));
            }
        }
    }
}

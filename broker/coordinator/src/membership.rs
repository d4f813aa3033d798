//! Which protocol a group runs, and when it changes to the other.
//!
//! A classic group becomes a consumer group when a member of the new protocol joins. It changes back when only classic
//! members are left. An empty group takes the protocol of whoever joins.
//!
//! Either change writes the new group before it erases the old one. While the log holds both, the consumer group stands.

use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::list_groups_response::ListedGroup;
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, JoinGroupRequest, SyncGroupRequest,
};
use bobbin_protocol::{ErrorCode, Str};

use crate::catalog::Catalog;
use crate::classic::{CONSUMER_PROTOCOL_TYPE, ClassicGroup, join_error, sync_error};
use crate::consumer::{self, ConsumerGroup, JOIN_EPOCH, Refusal, StoredGroup};
use crate::expiry::AgeFrom;
use crate::joiner::Joiner;
use crate::offsets::Commit;
use crate::outbox::Ticket;
use crate::records::GroupRecord;
use crate::step::{Answer, Step, TooLarge};

pub(crate) enum Membership {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

/// A group that only ever committed offsets counts as a classic one.
impl Default for Membership {
    fn default() -> Membership {
        Membership::Classic(ClassicGroup::default())
    }
}

/// The last record for each key of one group, but for its offsets.
#[derive(Default)]
pub(crate) struct StoredMembership {
    pub classic: Option<GroupRecord>,
    pub consumer: StoredGroup,
}

impl StoredMembership {
    pub fn is_empty(&self) -> bool {
        self.classic.is_none() && self.consumer.is_empty()
    }

    pub fn holds_group(&self) -> bool {
        self.classic.is_some() || self.consumer.exists()
    }

    /// Also erases what an unfinished change of protocol has left behind.
    pub fn restore(self, step: &mut Step) -> Membership {
        match (self.consumer.restore(step), self.classic) {
            (Some(consumers), leftover) => {
                if leftover.is_some() {
                    // If it does not fit, the next load tries again.
                    let _ = step.write_group(None);
                }
                Membership::Consumer(consumers)
            }
            (None, Some(record)) => Membership::Classic(ClassicGroup::restore(step, record)),
            (None, None) => Membership::default(),
        }
    }
}

impl Membership {
    pub fn found_classic(step: &mut Step) -> Membership {
        let mut classic = ClassicGroup::default();
        classic.found(step);
        Membership::Classic(classic)
    }

    /// An `Err` is the message for a client that took this for a consumer group.
    pub fn consumers(&self, id: &str) -> Result<&ConsumerGroup, Str> {
        match self {
            Membership::Classic(_) => Err(not_of_consumers(id)),
            Membership::Consumer(consumers) => Ok(consumers),
        }
    }

    // Members.

    /// A group that `is_new` has no classic record to erase.
    pub fn consumer_heartbeat(
        &mut self,
        step: &mut Step,
        request: &ConsumerGroupHeartbeatRequest,
        joiner: &Joiner,
        catalog: &impl Catalog,
        is_new: bool,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        match self {
            Membership::Consumer(consumers) if request.member_epoch < JOIN_EPOCH => {
                let response = consumers.depart(step, request)?;
                self.downgrade_if_due(step, catalog);
                Ok(response)
            }
            Membership::Consumer(consumers) => {
                let admission = consumers.admit(step, request, joiner)?;
                consumers.heartbeat(step, admission, request, joiner, catalog)
            }
            Membership::Classic(classic) if request.member_epoch == JOIN_EPOCH => {
                // Nothing changes for a member that is refused.
                let mut consumers = consumer::upgrade(step, classic, catalog)?;
                let admission = consumers.admit(step, request, joiner)?;
                consumers.found(step)?;
                if !is_new {
                    classic.dissolve(step);
                }
                let response = consumers.heartbeat(step, admission, request, joiner, catalog);
                *self = Membership::Consumer(consumers);
                response
            }
            Membership::Classic(_) => Err(Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, not_of_consumers(step.group_id))),
        }
    }

    /// A timeout can leave only classic members too. It comes without a catalog, so their next request makes the change.
    fn downgrade_if_due(&mut self, step: &mut Step, catalog: &impl Catalog) {
        if let Membership::Consumer(consumers) = self
            && let Some(classic) = consumer::downgrade(step, consumers, catalog)
        {
            *self = Membership::Classic(classic);
        }
    }

    pub fn join(
        &mut self,
        step: &mut Step,
        ticket: Ticket,
        request: &JoinGroupRequest,
        joiner: &Joiner,
        catalog: &impl Catalog,
    ) {
        self.downgrade_if_due(step, catalog);
        if let Membership::Consumer(consumers) = self
            && consumers.is_empty()
        {
            if !request.member_id.is_empty() {
                return step.answer(ticket, join_error(request.member_id.clone(), ErrorCode::UNKNOWN_MEMBER_ID));
            }
            let classic = Membership::found_classic(step);
            // If it does not fit, neither does any assignment.
            let _ = std::mem::replace(self, classic).erase(step);
        }
        match self {
            Membership::Classic(classic) => classic.join(step, ticket, request, joiner),
            Membership::Consumer(consumers) => {
                let outcome = consumers.classic_join(step, request, joiner, catalog);
                self.downgrade_if_due(step, catalog);
                step.answer(ticket, outcome.unwrap_or_else(|code| join_error(Str::default(), code)));
            }
        }
    }

    pub fn sync(&mut self, step: &mut Step, ticket: Ticket, request: &SyncGroupRequest, catalog: &impl Catalog) {
        self.downgrade_if_due(step, catalog);
        match self {
            Membership::Classic(classic) => classic.sync(step, ticket, request),
            Membership::Consumer(consumers) => {
                let answer = consumers.classic_sync(step, request, catalog).map_or_else(sync_error, Answer::Sync);
                step.answer(ticket, answer);
            }
        }
    }

    pub fn heartbeat(
        &mut self,
        step: &mut Step,
        request: &HeartbeatRequest,
        catalog: &impl Catalog,
    ) -> Result<(), ErrorCode> {
        self.downgrade_if_due(step, catalog);
        match self {
            Membership::Classic(classic) => classic.heartbeat(step, request),
            Membership::Consumer(consumers) => consumers.classic_heartbeat(step, request, catalog),
        }
    }

    pub fn leave(&mut self, step: &mut Step, leavers: &[MemberIdentity], catalog: &impl Catalog) -> Vec<ErrorCode> {
        let codes = match self {
            Membership::Classic(classic) => classic.leave(step, leavers),
            Membership::Consumer(consumers) => consumers.classic_leave(step, leavers),
        };
        self.downgrade_if_due(step, catalog);
        codes
    }

    pub fn expire(&mut self, step: &mut Step) {
        match self {
            Membership::Classic(classic) => classic.expire(step),
            Membership::Consumer(consumers) => consumers.expire(step),
        }
    }

    // Offsets.

    pub fn authorize_commit(
        &mut self,
        step: &mut Step,
        commit: Commit,
        catalog: &impl Catalog,
    ) -> Result<(), ErrorCode> {
        match self {
            Membership::Classic(classic) if commit.transaction.is_some() => {
                classic.authorize_transaction(commit.request)
            }
            Membership::Classic(classic) => classic.authorize_commit(step, commit.request),
            Membership::Consumer(consumers) => consumers.authorize_commit(commit, catalog),
        }
    }

    pub fn authorize_fetch(&self, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        match self {
            Membership::Classic(_) => Ok(()),
            Membership::Consumer(consumers) => consumers.authorize_fetch(request),
        }
    }

    /// Only of consumers can a broker tell what they read.
    pub fn may_use_any_offset(&self) -> bool {
        matches!(self, Membership::Classic(classic) if !classic.is_empty() && !classic.is_of_consumers())
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        match self {
            Membership::Classic(classic) => classic.is_subscribed_to(topic),
            Membership::Consumer(consumers) => consumers.is_subscribed_to(topic),
        }
    }

    /// How offsets age in topics that the group is not subscribed to. `None` while none may expire.
    pub fn offsets_age_from(&self) -> Option<AgeFrom> {
        match self {
            Membership::Classic(classic) => classic.offsets_age_from(),
            Membership::Consumer(_) => Some(AgeFrom::Commit),
        }
    }

    // The group as a whole.

    pub fn is_empty(&self) -> bool {
        match self {
            Membership::Classic(classic) => classic.is_empty(),
            Membership::Consumer(consumers) => consumers.is_empty(),
        }
    }

    /// No timeout is running.
    pub fn is_idle(&self) -> bool {
        match self {
            Membership::Classic(classic) => classic.is_idle(),
            Membership::Consumer(consumers) => consumers.is_empty(),
        }
    }

    pub fn listed(&self, group_id: Str) -> ListedGroup {
        let (protocol_type, state, group_type) = match self {
            Membership::Classic(classic) => (classic.protocol_type().clone(), classic.state_name(), "classic"),
            Membership::Consumer(consumers) => (CONSUMER_PROTOCOL_TYPE.into(), consumers.state_name(), "consumer"),
        };
        ListedGroup { group_id, protocol_type, group_state: state.into(), group_type: group_type.into() }
    }

    /// Writes the group's tombstones.
    pub fn erase(&self, step: &mut Step) -> Result<(), TooLarge> {
        match self {
            Membership::Classic(_) => step.write_group(None),
            Membership::Consumer(consumers) => consumers.erase(step),
        }
    }
}

fn not_of_consumers(id: &str) -> Str {
    format!("Group {id} is not a consumer group.").into()
}

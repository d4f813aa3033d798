//! The rebalance protocol.
//!
//! ```text
//!          join              all have joined,              the leader
//!                            or time is up                 sends assignments
//! Empty ---------> Joining -------------------> Syncing --------------------> Stable
//!   ^               |   ^                          |                            |
//!   +---------------+   +--------------------------+----------------------------+
//!    nobody is left         a member comes, goes, or changes its subscription
//! ```
//!
//! The group is written to the log when it becomes Stable or Empty, and when a static member gets a new id.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bobbin_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use bobbin_protocol::messages::join_group_response::JoinGroupResponseMember;
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, OffsetCommitRequest, SyncGroupRequest, SyncGroupResponse,
};
use bobbin_protocol::{ErrorCode, Str};
use bytes::Bytes;

use super::member::{Joiner, Member, Terms, millis};
use super::roster::Roster;
use super::subscription::{self, CONSUMER_PROTOCOL_TYPE};
use crate::expiry::AgeFrom;
use crate::outbox::{Answer, Ticket};
use crate::records::GroupRecord;
use crate::step::{Step, TooLarge};

/// From this JoinGroup version, a new member must come back with the id that it is given (KIP-394).
const MEMBER_ID_REQUIRED_VERSION: i16 = 4;
/// From this JoinGroup version, a returning static leader can be told not to assign (KIP-814).
const SKIP_ASSIGNMENT_VERSION: i16 = 9;

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Empty,
    /// The first rebalance of an empty group waits for more members, for as long as they keep coming.
    Gathering {
        until: Duration,
        /// The end of the rebalance timeout.
        at_most_until: Duration,
        grew: bool,
    },
    Joining {
        until: Duration,
    },
    Syncing,
    Stable,
}

#[derive(Default)]
pub(crate) struct ClassicGroup {
    phase: Phase,
    phase_since_ms: i64,
    generation: i32,
    protocol_type: Str,
    protocol: Option<Str>,
    leader: Option<Str>,
    roster: Roster,
    /// Ids handed out that have yet to join, with when each lapses. A rebalance waits for them.
    pending: BTreeMap<Str, Duration>,
    /// When members that have not asked for their assignment are removed.
    sync_deadline: Option<Duration>,
    /// What this generation's members read, if they are consumers and it can be told.
    topics: Option<BTreeSet<Str>>,
}

pub(crate) fn join_error(member_id: Str, error_code: ErrorCode) -> Answer {
    Answer::Join(JoinGroupResponse { error_code, member_id, protocol_name: None, ..Default::default() })
}

pub(crate) fn sync_error(error_code: ErrorCode) -> Answer {
    Answer::Sync(SyncGroupResponse { error_code, ..Default::default() })
}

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
        group.note_topics();
        if group.roster.len() > step.config.max_members {
            group.rebalance(step);
        }
        group
    }

    /// Makes a new group known to the log.
    pub fn found(&mut self, step: &mut Step) {
        self.enter(step, Phase::Empty);
        // If even this does not fit, members learn of it when their assignment does not.
        let _ = self.store(step);
    }

    /// No timeout is running.
    pub fn is_idle(&self) -> bool {
        self.phase == Phase::Empty && self.pending.is_empty()
    }

    pub fn protocol_type(&self) -> &Str {
        &self.protocol_type
    }

    pub fn state_name(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Gathering { .. } | Phase::Joining { .. } => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    fn is_collecting_joins(&self) -> bool {
        matches!(self.phase, Phase::Gathering { .. } | Phase::Joining { .. })
    }

    fn is_leader(&self, id: &str) -> bool {
        self.leader.as_deref() == Some(id)
    }

    fn enter(&mut self, step: &Step, phase: Phase) {
        self.phase = phase;
        self.phase_since_ms = step.now.wall_clock_ms;
    }

    fn store(&self, step: &mut Step) -> Result<(), TooLarge> {
        step.write_group(&GroupRecord {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            state_since_ms: self.phase_since_ms,
            members: self.roster.iter().map(|member| member.record(self.protocol.as_ref())).collect(),
        })
    }

    // Joining.

    pub fn join(&mut self, step: &mut Step, ticket: Ticket, request: &JoinGroupRequest, joiner: &Joiner) {
        let id = &request.member_id;
        if !self.has_room_for(step, request) {
            self.pending.remove(id);
            self.remove(step, id, ErrorCode::UNKNOWN_MEMBER_ID);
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
        } else if instance_id.is_none() && joiner.version >= MEMBER_ID_REQUIRED_VERSION {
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
        self.roster.insert(member);
        self.rebalance(step);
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
        if let Some(old) = self.remove(step, old_id, ErrorCode::FENCED_INSTANCE_ID) {
            successor.assignment = old.assignment;
        }
        successor.is_new = false;
        successor.parked_join = Some(ticket);
        successor.renew_session(step);
        self.roster.insert(successor);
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

    fn joined(&self, id: &Str) -> JoinGroupResponse {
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

    // Moving between phases.

    /// Starts a rebalance after a change of members, or moves on the one that is under way.
    fn rebalance(&mut self, step: &mut Step) {
        match self.phase {
            Phase::Empty => {
                let until = step.deadline_in(step.config.initial_rebalance_delay);
                let at_most_until = step.now.monotonic.saturating_add(self.roster.rebalance_timeout());
                self.enter(step, Phase::Gathering { until, at_most_until, grew: false });
            }
            Phase::Syncing | Phase::Stable => {
                self.fail_parked_syncs(step, ErrorCode::REBALANCE_IN_PROGRESS);
                self.sync_deadline = None;
                let until = step.deadline_in(self.roster.rebalance_timeout());
                self.enter(step, Phase::Joining { until });
            }
            Phase::Gathering { .. } | Phase::Joining { .. } => {}
        }
        self.complete_join_if_all_came(step);
    }

    fn complete_join_if_all_came(&mut self, step: &mut Step) {
        let all_came = self.roster.parked_joins() == self.roster.len() && self.pending.is_empty();
        if all_came && matches!(self.phase, Phase::Joining { .. }) {
            self.complete_join(step);
        }
    }

    fn complete_join(&mut self, step: &mut Step) {
        // A static member that is late keeps its place until its session ends.
        for id in self.roster.ids_where(|member| member.parked_join.is_none() && member.instance_id.is_none()) {
            self.remove(step, &id, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        let has_joined = |member: &&Member| member.parked_join.is_some();
        let old_leader = self.leader.as_ref().and_then(|id| self.roster.get(id));
        let leader = old_leader.filter(has_joined).or_else(|| self.roster.iter().find(has_joined));
        if leader.is_none() && !self.roster.is_empty() {
            // Nobody could lead. The next join or expiry moves things on, so a zero timeout must not spin.
            let timeout = self.roster.rebalance_timeout().max(millis(*step.config.session_timeout_ms.start()));
            self.phase = Phase::Joining { until: step.deadline_in(timeout.max(Duration::from_millis(1))) };
            return;
        }
        self.leader = leader.map(|member| member.id.clone());
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.roster.vote();
        self.note_topics();
        if self.roster.is_empty() {
            self.enter(step, Phase::Empty);
            // Without this record, a reload brings back members that then expire.
            let _ = self.store(step);
        } else {
            self.start_syncing(step);
        }
    }

    fn start_syncing(&mut self, step: &mut Step) {
        self.enter(step, Phase::Syncing);
        self.sync_deadline = Some(step.deadline_in(self.roster.rebalance_timeout()));
        for (id, ticket) in self.roster.take_parked_joins() {
            step.answer(ticket, Answer::Join(self.joined(&id)));
        }
        for member in self.roster.iter_mut() {
            member.is_new = false;
            member.owes_sync = true;
            member.renew_session(step);
        }
    }

    // Syncing.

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

    fn fail_parked_syncs(&mut self, step: &mut Step, code: ErrorCode) {
        for member in self.roster.iter_mut() {
            if let Some(ticket) = member.parked_sync.take() {
                member.renew_session(step);
                step.answer(ticket, sync_error(code));
            }
        }
    }

    // Staying and leaving.

    pub fn heartbeat(&mut self, step: &mut Step, request: &HeartbeatRequest) -> Result<(), ErrorCode> {
        self.renew(step, &request.member_id, request.group_instance_id.as_deref(), request.generation_id)?;
        if self.is_collecting_joins() { Err(ErrorCode::REBALANCE_IN_PROGRESS) } else { Ok(()) }
    }

    /// Decides whether the sender may commit offsets. A commit also counts as a heartbeat.
    pub fn authorize_commit(&mut self, step: &mut Step, request: &OffsetCommitRequest) -> Result<(), ErrorCode> {
        let generation = request.generation_id_or_member_epoch;
        if generation < 0 && self.phase == Phase::Empty {
            return Ok(());
        }
        self.renew(step, &request.member_id, request.group_instance_id.as_deref(), generation)?;
        // Members commit what they have read before they rejoin, so only the wait for assignments is closed to them.
        if self.phase == Phase::Syncing { Err(ErrorCode::REBALANCE_IN_PROGRESS) } else { Ok(()) }
    }

    fn renew(
        &mut self,
        step: &mut Step,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        let member = self.roster.identify(id, instance_id)?;
        if generation != self.generation {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        member.renew_session(step);
        Ok(())
    }

    /// Returns one code for each of `leavers`.
    pub fn leave(&mut self, step: &mut Step, leavers: &[MemberIdentity]) -> Vec<ErrorCode> {
        let size = self.roster.len();
        let codes = leavers.iter().map(|leaver| self.release(step, leaver).err().unwrap_or(ErrorCode::NONE)).collect();
        self.after_departures(step, size);
        codes
    }

    fn release(&mut self, step: &mut Step, leaver: &MemberIdentity) -> Result<(), ErrorCode> {
        if self.pending.remove(&leaver.member_id).is_some() {
            return Ok(());
        }
        let id = match leaver.group_instance_id.as_deref() {
            // An operator removes a static member by its instance id alone.
            Some(instance_id) if leaver.member_id.is_empty() => {
                self.roster.holder_of(instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?.clone()
            }
            instance_id => self.roster.identify(&leaver.member_id, instance_id)?.id.clone(),
        };
        self.remove(step, &id, ErrorCode::UNKNOWN_MEMBER_ID);
        Ok(())
    }

    /// Takes a member out, and answers its parked requests with `code`.
    fn remove(&mut self, step: &mut Step, id: &str, code: ErrorCode) -> Option<Member> {
        let member = self.roster.remove(id)?;
        if let Some(ticket) = member.parked_join {
            step.answer(ticket, join_error(member.id.clone(), code));
        }
        if let Some(ticket) = member.parked_sync {
            step.answer(ticket, sync_error(code));
        }
        Some(member)
    }

    fn after_departures(&mut self, step: &mut Step, earlier_size: usize) {
        if self.roster.len() < earlier_size { self.rebalance(step) } else { self.complete_join_if_all_came(step) }
    }

    // Timeouts.

    /// Acts on every timeout that has passed, and asks to be woken for the next.
    pub fn expire(&mut self, step: &mut Step) {
        let now = step.now.monotonic;
        let size = self.roster.len();
        let sync_is_over = self.sync_deadline.take_if(|deadline| *deadline <= now).is_some();
        let is_late =
            |member: &Member| member.deadline().is_some_and(|at| at <= now) || (sync_is_over && member.owes_sync);
        for id in self.roster.ids_where(is_late) {
            self.remove(step, &id, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        self.pending.retain(|_, deadline| *deadline > now);
        self.after_departures(step, size);
        self.expire_phase(step);

        let phase_deadline = match self.phase {
            Phase::Gathering { until, .. } | Phase::Joining { until } => Some(until),
            _ => self.sync_deadline,
        };
        let sessions = self.roster.iter().filter_map(Member::deadline);
        sessions.chain(self.pending.values().copied()).chain(phase_deadline).for_each(|at| step.wake_by(at));
    }

    fn expire_phase(&mut self, step: &mut Step) {
        let now = step.now.monotonic;
        match self.phase {
            Phase::Gathering { until, at_most_until, grew: true } if until <= now && now < at_most_until => {
                let until = now.saturating_add(step.config.initial_rebalance_delay).min(at_most_until);
                self.phase = Phase::Gathering { until, at_most_until, grew: false };
            }
            Phase::Gathering { until, .. } | Phase::Joining { until } if until <= now => self.complete_join(step),
            _ => {}
        }
    }

    // Keeping offsets.

    pub fn is_empty(&self) -> bool {
        self.phase == Phase::Empty
    }

    pub fn is_of_consumers(&self) -> bool {
        self.protocol_type == CONSUMER_PROTOCOL_TYPE
    }

    fn note_topics(&mut self) {
        let subscriptions = self.roster.iter().map(|member| member.metadata(self.protocol.as_ref()));
        self.topics = if self.is_of_consumers() { subscription::topics_of(subscriptions) } else { None };
    }

    /// Consumers whose subscriptions are not known may be reading anything.
    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.topics.as_ref().map_or(self.is_of_consumers(), |topics| topics.contains(topic))
    }

    /// How offsets age in topics that the group is not subscribed to. `None` while none may expire.
    pub fn offsets_age_from(&self) -> Option<AgeFrom> {
        match self.phase {
            // It never had members, or its record is of a version that does not say when they left.
            Phase::Empty if self.protocol_type.is_empty() || self.phase_since_ms < 0 => Some(AgeFrom::Commit),
            Phase::Empty => Some(AgeFrom::Emptied { at_ms: self.phase_since_ms }),
            Phase::Stable if self.is_of_consumers() => Some(AgeFrom::Commit),
            _ => None,
        }
    }

    // Describing.

    /// During a rebalance there is no protocol to pick subscriptions by, and the assignments are the old ones.
    pub fn describe(&self, group_id: Str) -> DescribedGroup {
        let protocol = self.protocol.as_ref().filter(|_| self.phase == Phase::Stable);
        let members = self.roster.iter().map(|member| DescribedGroupMember {
            member_id: member.id.clone(),
            group_instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            member_metadata: member.metadata(protocol),
            member_assignment: member.assignment.clone(),
        });
        DescribedGroup {
            group_id,
            group_state: Str::from(self.state_name()),
            protocol_type: self.protocol_type.clone(),
            protocol_data: protocol.cloned().unwrap_or_default(),
            members: members.collect(),
            ..Default::default()
        }
    }
}

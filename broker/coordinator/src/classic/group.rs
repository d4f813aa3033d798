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
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::{HeartbeatRequest, OffsetCommitRequest};
use bobbin_protocol::{ErrorCode, Str};

use super::joining::join_error;
use super::member::Member;
use super::roster::Roster;
use super::subscription::{self, CONSUMER_PROTOCOL_TYPE};
use super::syncing::sync_error;
use crate::expiry::AgeFrom;
use crate::news::{self, Departure};
use crate::step::{Answer, Step, millis};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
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
    pub(super) phase: Phase,
    pub(super) phase_since_ms: i64,
    pub(super) generation: i32,
    pub(super) protocol_type: Str,
    pub(super) protocol: Option<Str>,
    pub(super) leader: Option<Str>,
    pub(super) roster: Roster,
    /// Ids handed out that have yet to join, with when each lapses. A rebalance waits for them.
    pub(super) pending: BTreeMap<Str, Duration>,
    /// When members that have not asked for their assignment are removed.
    pub(super) sync_deadline: Option<Duration>,
    /// What this generation's members read, if they are consumers and it can be told.
    pub(super) topics: Option<BTreeSet<Str>>,
}

impl ClassicGroup {
    /// No timeout is running.
    pub fn is_idle(&self) -> bool {
        self.phase == Phase::Empty && self.pending.is_empty()
    }

    pub fn protocol_type(&self) -> &Str {
        &self.protocol_type
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn protocol(&self) -> Option<&Str> {
        self.protocol.as_ref()
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.roster.iter()
    }

    pub fn is_stable(&self) -> bool {
        self.phase == Phase::Stable
    }

    /// What this generation's members read, in order, as far as it can be told.
    pub fn known_topics(&self) -> impl Iterator<Item = &Str> {
        self.topics.iter().flatten()
    }

    pub fn state_name(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Gathering { .. } | Phase::Joining { .. } => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    pub(super) fn is_collecting_joins(&self) -> bool {
        matches!(self.phase, Phase::Gathering { .. } | Phase::Joining { .. })
    }

    pub(super) fn is_leader(&self, id: &str) -> bool {
        self.leader.as_deref() == Some(id)
    }

    pub(super) fn enter(&mut self, step: &Step, phase: Phase) {
        self.phase = phase;
        self.phase_since_ms = step.now.wall_clock_ms;
    }

    // Moving between phases.

    /// Starts a rebalance after a change of members, or moves on the one that is under way.
    pub fn rebalance(&mut self, step: &mut Step) {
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

    pub(super) fn complete_join_if_all_came(&mut self, step: &mut Step) {
        let all_came = self.roster.parked_joins() == self.roster.len() && self.pending.is_empty();
        if all_came && matches!(self.phase, Phase::Joining { .. }) {
            self.complete_join(step);
        }
    }

    fn complete_join(&mut self, step: &mut Step) {
        // A static member that is late keeps its place until its session ends.
        for id in self.roster.ids_where(|member| member.parked_join.is_none() && member.instance_id.is_none()) {
            self.remove(step, &id, Departure::RebalanceTimeout);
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

    /// Decides whether a producer may commit offsets for a member. Doing so says nothing of that member's health.
    pub fn authorize_transaction(&mut self, request: &OffsetCommitRequest) -> Result<(), ErrorCode> {
        let generation = request.generation_id_or_member_epoch;
        let names_nobody = request.member_id.is_empty() && request.group_instance_id.is_none();
        if generation < 0 && (names_nobody || self.phase == Phase::Empty) {
            return Ok(());
        }
        self.roster.identify(&request.member_id, request.group_instance_id.as_deref())?;
        if generation == self.generation { Ok(()) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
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
        self.remove(step, &id, Departure::Left);
        Ok(())
    }

    /// Takes a member out, and answers its parked requests.
    pub(super) fn remove(&mut self, step: &mut Step, id: &str, why: Departure) -> Option<Member> {
        let member = self.roster.remove(id)?;
        news::departed(step, id, why);
        let code =
            if why == Departure::Replaced { ErrorCode::FENCED_INSTANCE_ID } else { ErrorCode::UNKNOWN_MEMBER_ID };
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
        let is_silent = |member: &Member| member.deadline().is_some_and(|at| at <= now);
        for id in self.roster.ids_where(|member| is_silent(member) || (sync_is_over && member.owes_sync)) {
            let has_lapsed = self.roster.get(&id).is_some_and(|member| is_silent(member) && !member.is_new);
            self.remove(step, &id, Departure::timeout(has_lapsed));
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

    pub(super) fn note_topics(&mut self) {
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

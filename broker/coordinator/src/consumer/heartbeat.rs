//! ConsumerGroupHeartbeat. A field that is null has not changed since the member's last request.

use std::collections::BTreeSet;

use bobbin_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use bobbin_protocol::messages::{ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response};
use bobbin_protocol::{ErrorCode, Str};

use super::enrolment::Admission;
use super::group::ConsumerGroup;
use super::holding::{Claim, Grants, JOIN_EPOCH, PAUSED_EPOCH, by_topic};
use super::member::{Member, Profile, Sight};
use super::refusal::Refusal;
use crate::catalog::Catalog;
use crate::config::ConsumerConfig;
use crate::joiner::Joiner;
use crate::news::Departure;
use crate::records::MAX_STRING_BYTES;
use crate::step::Step;

/// From this version, a member makes up its own id (KIP-1082).
const OWN_ID_VERSION: i16 = 1;
const UNCHANGED_TIMEOUT: i32 = -1;

/// The checks that need no group.
pub(crate) fn validate(request: &Request, version: i16, config: &ConsumerConfig) -> Result<(), Refusal> {
    if !config.is_enabled {
        let message = "The consumer protocol is off: group.coordinator.rebalance.protocols does not name it.";
        return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, message));
    }
    if let Some(fault) = fault_of(request, version) {
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, fault));
    }
    let names = || config.assignors.iter().map(|assignor| assignor.name());
    if let Some(wanted) = request.server_assignor.as_deref().filter(|&wanted| names().all(|name| name != wanted)) {
        let message =
            format!("There is no assignor {wanted}. Choose from: {}.", names().collect::<Vec<_>>().join(", "));
        return Err(Refusal::new(ErrorCode::UNSUPPORTED_ASSIGNOR, message));
    }
    Ok(())
}

fn fault_of(request: &Request, version: i16) -> Option<&'static str> {
    // Java's idea of white space.
    let is_blank = |text: &Str| text.bytes().all(|byte| byte <= b' ');
    let epoch = request.member_epoch;
    let is_join = epoch == JOIN_EPOCH;
    let needs_id = version >= OWN_ID_VERSION || epoch > JOIN_EPOCH || epoch == -1;
    let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let faults = [
        (needs_id && is_blank(&request.member_id), "MemberId is empty."),
        (is_blank(&request.group_id), "GroupId is empty."),
        (request.group_id.len().max(request.member_id.len()) > MAX_STRING_BYTES, "GroupId or MemberId is too long."),
        (request.instance_id.as_ref().is_some_and(is_blank), "InstanceId is empty."),
        (request.rack_id.as_ref().is_some_and(is_blank), "RackId is empty."),
        (is_join && request.rebalance_timeout_ms == UNCHANGED_TIMEOUT, "A join needs RebalanceTimeoutMs."),
        (
            is_join && !request.topic_partitions.as_ref().is_some_and(Vec::is_empty),
            "A join needs empty TopicPartitions.",
        ),
        (is_join && !subscribes, "A join needs SubscribedTopicNames or SubscribedTopicRegex."),
        (epoch == PAUSED_EPOCH && request.instance_id.is_none(), "MemberEpoch -2 needs an InstanceId."),
        (epoch < PAUSED_EPOCH, "MemberEpoch is below -2."),
    ];
    faults.into_iter().find_map(|(is_there, fault)| is_there.then_some(fault))
}

impl ConsumerGroup {
    /// The checks of a member that joins or stays.
    pub fn admit(&self, step: &mut Step, request: &Request, joiner: &Joiner) -> Result<Admission, Refusal> {
        let id =
            if request.member_id.is_empty() { joiner.unique.to_string().into() } else { request.member_id.clone() };
        let instance_id = request.instance_id.as_deref();
        self.check_room(step, &id, instance_id)?;
        let known = match request.member_epoch {
            JOIN_EPOCH => self.place_for(&id, instance_id)?,
            _ => Some(self.current_member(request)?),
        };
        if known.is_some_and(|member| member.id == id && !says_anything_new(request, joiner, &member.profile)) {
            return Ok(Admission::unchanged(id));
        }
        let earlier = known.map(|member| member.profile.clone()).unwrap_or_default();
        self.admission(step, id, known, amended(earlier, request, joiner))
    }

    /// The member from which a join goes on: the joiner itself, if it missed our reply or was fenced, or its predecessor.
    fn place_for(&self, id: &str, instance_id: Option<&str>) -> Result<Option<&Member>, Refusal> {
        match self.roster.holder_of(instance_id) {
            // A classic member has no way to say that it has stopped.
            Some(holder) if holder.id == id || holder.is_paused() || holder.is_classic() => Ok(Some(holder)),
            Some(holder) => {
                let message = format!("Member {} has this instance id, and has not left.", holder.id);
                Err(Refusal::new(ErrorCode::UNRELEASED_INSTANCE_ID, message))
            }
            None => Ok(self.roster.get(id)),
        }
    }

    fn current_member(&self, request: &Request) -> Result<&Member, Refusal> {
        let member = self.roster.identify(&request.member_id, request.instance_id.as_deref())?;
        let (sent, known) = (request.member_epoch, member.holding.epoch);
        if member.holding.accepts(sent, Claim(request.topic_partitions.as_deref())) {
            return Ok(member);
        }
        let message = format!("The member's epoch is {known}, not {sent}. It must drop its partitions and join again.");
        Err(Refusal::new(ErrorCode::FENCED_MEMBER_EPOCH, message))
    }

    pub fn heartbeat(
        &mut self,
        step: &mut Step,
        admission: Admission,
        request: &Request,
        joiner: &Joiner,
        catalog: &impl Catalog,
    ) -> Result<Response, Refusal> {
        let id = admission.id.clone();
        let settings = step.group_settings(catalog);
        let has_resubscribed = self.enrol(step, admission)?;
        let member = self.roster.get_mut(&id)?;
        member.renew_session(step, settings.session_timeout_ms);
        let sight = joiner.viewer.clone().map_or(Sight::Everything, Sight::Of);
        self.may_be_stale |= member.pattern.is_some() && member.sight != sight;
        member.sight = sight;
        self.update_targets(step, catalog)?;
        let claim = Claim(request.topic_partitions.as_deref());
        let has_changed = self.reconcile(step, &id, claim, has_resubscribed, catalog)?;
        let holding = &self.roster.identify(&id, None)?.holding;
        Ok(Response {
            member_epoch: holding.epoch,
            heartbeat_interval_ms: settings.heartbeat_interval_ms.unwrap_or(step.config.consumer.heartbeat_interval_ms),
            assignment: (has_changed || is_full(request)).then(|| assignment_of(&holding.assigned)),
            member_id: Some(id),
            ..Default::default()
        })
    }

    /// Handles a heartbeat by which a member leaves, for good or until its successor comes.
    pub fn depart(&mut self, step: &mut Step, request: &Request) -> Result<Response, Refusal> {
        let member = self.roster.identify(&request.member_id, request.instance_id.as_deref())?;
        let id = member.id.clone();
        if request.member_epoch != PAUSED_EPOCH {
            self.remove(step, std::slice::from_ref(&id), Departure::Left);
        } else if !member.is_paused() {
            self.hold(step, &id, member.holding.paused())?;
        }
        Ok(Response { member_id: Some(id), member_epoch: request.member_epoch, ..Default::default() })
    }
}

/// A member sends every field when it joins, and after an error, when it may have missed an assignment.
fn is_full(request: &Request) -> bool {
    request.rebalance_timeout_ms != UNCHANGED_TIMEOUT
        && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some())
        && request.topic_partitions.is_some()
}

/// Spares the usual heartbeat a copy of its profile.
fn says_anything_new(request: &Request, joiner: &Joiner, profile: &Profile) -> bool {
    let differs = |sent: &Option<Str>, known: &Option<Str>| sent.is_some() && sent != known;
    let names = request.subscribed_topic_names.as_ref();
    differs(&request.instance_id, &profile.instance_id)
        || differs(&request.rack_id, &profile.rack_id)
        || differs(&request.server_assignor, &profile.assignor)
        || ![UNCHANGED_TIMEOUT, profile.rebalance_timeout_ms].contains(&request.rebalance_timeout_ms)
        || request.subscribed_topic_regex.as_ref().is_some_and(|pattern| *pattern != profile.pattern)
        || names.is_some_and(|names| !BTreeSet::from_iter(names).into_iter().eq(&profile.topics))
        || profile.classic.is_some()
        || joiner.client_id != profile.client_id
        || joiner.host() != profile.client_host
}

fn amended(earlier: Profile, request: &Request, joiner: &Joiner) -> Profile {
    let copy = |text: &Option<Str>| text.as_deref().map(Str::copy_from);
    let names = request.subscribed_topic_names.as_ref();
    let timeout_ms = Some(request.rebalance_timeout_ms).filter(|&timeout_ms| timeout_ms != UNCHANGED_TIMEOUT);
    Profile {
        instance_id: copy(&request.instance_id).or(earlier.instance_id),
        rack_id: copy(&request.rack_id).or(earlier.rack_id),
        client_id: Str::copy_from(&joiner.client_id),
        client_host: joiner.host(),
        topics: names.map_or(earlier.topics, |names| names.iter().map(|name| Str::copy_from(name)).collect()),
        pattern: copy(&request.subscribed_topic_regex).unwrap_or(earlier.pattern),
        rebalance_timeout_ms: timeout_ms.unwrap_or(earlier.rebalance_timeout_ms),
        assignor: copy(&request.server_assignor).or(earlier.assignor),
        classic: None,
    }
}

fn assignment_of(grants: &Grants) -> Assignment {
    let topics = by_topic(grants.keys().copied());
    let topics = topics.map(|(topic, partitions)| TopicPartitions { topic_id: topic.0, partitions });
    Assignment { topic_partitions: topics.collect() }
}

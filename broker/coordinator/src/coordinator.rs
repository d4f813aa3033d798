//! The groups of one partition, and the one deadline that serves them all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bobbin_protocol::messages::describe_groups_response::DescribedGroup;
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::list_groups_response::ListedGroup;
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::offset_fetch_response::OffsetFetchResponseTopics;
use bobbin_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, OffsetCommitRequest, OffsetCommitResponse, SyncGroupRequest,
};
use bobbin_protocol::{ErrorCode, Str};

use crate::classic::{ClassicGroup, Joiner, join_error, sync_error};
use crate::config::Config;
use crate::offsets::{Catalog, Offsets, refuse_commit};
use crate::outbox::{Answer, Held, Mark, Outbox, Ticket};
use crate::records::{GroupRecord, MAX_STRING_BYTES};
use crate::step::{Now, Step};

/// From this OffsetCommit version, a missing group is reported as such.
const GROUP_NOT_FOUND_VERSION: i16 = 9;

/// The groups whose records go to one partition of `__consumer_offsets`.
///
/// After any call that takes `&mut self`, the caller appends [`drain_records`](Self::drain_records) to the log,
/// delivers [`drain_answers`](Self::drain_answers), and arranges to call [`expire`](Self::expire) at
/// [`deadline`](Self::deadline).
pub struct Coordinator {
    config: Config,
    /// Ordered maps throughout: clients choose the keys, and a simulation must repeat exactly.
    groups: BTreeMap<Str, Group>,
    /// At most one entry for each group. A heartbeat does not touch it.
    wake_ups: BTreeSet<(Duration, Str)>,
    outbox: Outbox,
}

/// Offsets sit beside the membership, because they outlast it and do not depend on its protocol.
#[derive(Default)]
struct Group {
    id: Str,
    classic: ClassicGroup,
    offsets: Offsets,
    last_write: Mark,
    wake_at: Option<Duration>,
}

impl Coordinator {
    /// A coordinator with no groups. [`Replay`](crate::Replay) makes one from a log.
    pub fn new(config: Config) -> Coordinator {
        Coordinator { config, groups: BTreeMap::new(), wake_ups: BTreeSet::new(), outbox: Outbox::default() }
    }

    pub fn set_config(&mut self, config: Config) {
        self.config = config;
    }

    pub(crate) fn restore(&mut self, now: Now, id: Str, record: Option<GroupRecord>, offsets: Offsets) {
        self.groups.insert(id.clone(), Group { id: id.clone(), offsets, ..Default::default() });
        if let Some(record) = record {
            self.step(now, &id, |step, classic, _| *classic = ClassicGroup::restore(step, record));
        }
    }

    fn create(&mut self, id: &str) {
        let id = Str::copy_from(id);
        self.groups.insert(id.clone(), Group { id, ..Default::default() });
    }

    /// Lets a group, if there is one, handle an event.
    fn step<T>(
        &mut self,
        now: Now,
        id: &str,
        event: impl FnOnce(&mut Step, &mut ClassicGroup, &mut Offsets) -> T,
    ) -> Option<Held<T>> {
        let Group { id, classic, offsets, last_write, wake_at } = self.groups.get_mut(id)?;
        let (config, outbox) = (&self.config, &mut self.outbox);
        let mut step = Step { now, config, group_id: id, outbox, last_write: *last_write, wake_at: *wake_at };
        let reply = event(&mut step, classic, offsets);
        *last_write = step.last_write;
        let next_wake_at = step.wake_at.filter(|_| !classic.is_idle());
        if next_wake_at != *wake_at {
            if let Some(old) = std::mem::replace(wake_at, next_wake_at) {
                self.wake_ups.remove(&(old, id.clone()));
            }
            self.wake_ups.extend(next_wake_at.map(|at| (at, id.clone())));
        }
        Some(Held { reply, after: *last_write })
    }

    fn refuse(&mut self, ticket: Ticket, reply: Answer) {
        self.outbox.answers.push((ticket, Held { reply, after: Mark::default() }));
    }

    /// Handles JoinGroup. The answer comes under `ticket`, now or later.
    pub fn join(&mut self, now: Now, ticket: Ticket, request: &JoinGroupRequest, joiner: &Joiner) {
        let is_new = !self.groups.contains_key(&request.group_id);
        if let Err(code) = self.check_join(request, is_new) {
            return self.refuse(ticket, join_error(request.member_id.clone(), code));
        }
        if is_new {
            self.create(&request.group_id);
        }
        self.step(now, &request.group_id, |step, classic, _| {
            if is_new {
                classic.found(step);
            }
            classic.join(step, ticket, request, joiner);
        });
    }

    fn check_join(&self, request: &JoinGroupRequest, is_new: bool) -> Result<(), ErrorCode> {
        if request.group_id.len() > MAX_STRING_BYTES {
            Err(ErrorCode::INVALID_GROUP_ID)
        } else if !self.config.session_timeout_ms.contains(&request.session_timeout_ms) {
            Err(ErrorCode::INVALID_SESSION_TIMEOUT)
        } else if is_new && !request.member_id.is_empty() {
            Err(ErrorCode::UNKNOWN_MEMBER_ID)
        } else {
            Ok(())
        }
    }

    /// Handles SyncGroup. The answer comes under `ticket`, now or later.
    pub fn sync(&mut self, now: Now, ticket: Ticket, request: &SyncGroupRequest) {
        if self.step(now, &request.group_id, |step, classic, _| classic.sync(step, ticket, request)).is_none() {
            self.refuse(ticket, sync_error(ErrorCode::UNKNOWN_MEMBER_ID));
        }
    }

    /// Handles Heartbeat. The answer promises nothing about the log, so it never waits for it.
    pub fn heartbeat(&mut self, now: Now, request: &HeartbeatRequest) -> ErrorCode {
        let outcome = self.step(now, &request.group_id, |step, classic, _| classic.heartbeat(step, request));
        outcome.map_or(ErrorCode::UNKNOWN_MEMBER_ID, |held| held.reply.err().unwrap_or(ErrorCode::NONE))
    }

    /// Handles LeaveGroup, with one code for each of `leavers`.
    pub fn leave(&mut self, now: Now, group_id: &str, leavers: &[MemberIdentity]) -> Held<Vec<ErrorCode>> {
        self.step(now, group_id, |step, classic, _| classic.leave(step, leavers)).unwrap_or_else(|| Held {
            reply: vec![ErrorCode::UNKNOWN_MEMBER_ID; leavers.len()],
            after: Mark::default(),
        })
    }

    /// Handles OffsetCommit. One without a generation makes a group that has no members, if need be.
    pub fn commit_offsets(
        &mut self,
        now: Now,
        request: &OffsetCommitRequest,
        version: i16,
        catalog: &impl Catalog,
    ) -> Held<OffsetCommitResponse> {
        let id = &request.group_id;
        let refusal = |code| refuse_commit(request, version, catalog, code);
        if id.len() > MAX_STRING_BYTES {
            return Held { reply: refusal(ErrorCode::INVALID_GROUP_ID), after: Mark::default() };
        }
        let is_new = request.generation_id_or_member_epoch < 0 && !self.groups.contains_key(id);
        if is_new {
            self.create(id);
        }
        let outcome = self.step(now, id, |step, classic, offsets| match classic.authorize_commit(step, request) {
            Ok(()) => offsets.commit(step, request, version, catalog),
            Err(code) => refusal(code),
        });
        if is_new && self.groups.get(id).is_some_and(|group| group.offsets.is_empty()) {
            self.groups.remove(id);
        }
        outcome.unwrap_or_else(|| {
            let is_modern = version >= GROUP_NOT_FOUND_VERSION;
            let code = if is_modern { ErrorCode::GROUP_ID_NOT_FOUND } else { ErrorCode::ILLEGAL_GENERATION };
            Held { reply: refusal(code), after: Mark::default() }
        })
    }

    /// Handles one group of an OffsetFetch. An unknown group has no offsets.
    pub fn fetch_offsets(
        &self,
        request: &OffsetFetchRequestGroup,
        version: i16,
        catalog: &impl Catalog,
    ) -> Held<Vec<OffsetFetchResponseTopics>> {
        let unknown = Group::default();
        let group = self.groups.get(&request.group_id).unwrap_or(&unknown);
        let reply = match &request.topics {
            Some(topics) => group.offsets.fetch(topics, version, catalog),
            None => group.offsets.fetch_all(catalog),
        };
        Held { reply, after: group.last_write }
    }

    pub fn describe(&self, group_id: &str) -> Held<Option<DescribedGroup>> {
        let group = self.groups.get(group_id);
        Held {
            reply: group.map(|group| group.classic.describe(group.id.clone())),
            after: group.map(|group| group.last_write).unwrap_or_default(),
        }
    }

    pub fn list(&self) -> Held<Vec<ListedGroup>> {
        let groups = self.groups.values().map(|group| ListedGroup {
            group_id: group.id.clone(),
            protocol_type: group.classic.protocol_type().clone(),
            group_state: Str::from(group.classic.state_name()),
            group_type: Str::from("classic"),
        });
        Held { reply: groups.collect(), after: self.written() }
    }

    /// Deletes the offsets of topics that `catalog` lacks. Call it after a load, and whenever a topic is deleted.
    pub fn forget_deleted_topics(&mut self, now: Now, catalog: &impl Catalog) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.step(now, &id, |step, _, offsets| offsets.forget_deleted_topics(step, catalog));
        }
    }

    /// When [`expire`](Self::expire) may next have work. `None` while no group has members.
    pub fn deadline(&self) -> Option<Duration> {
        self.wake_ups.first().map(|&(at, _)| at)
    }

    /// Acts on the timeouts that have passed.
    pub fn expire(&mut self, now: Now) {
        while self.deadline().is_some_and(|at| at <= now.monotonic)
            && let Some((_, id)) = self.wake_ups.pop_first()
        {
            if let Some(group) = self.groups.get_mut(&id) {
                group.wake_at = None;
            }
            self.step(now, &id, |step, classic, _| classic.expire(step));
        }
    }

    /// The mark of the latest record.
    pub fn written(&self) -> Mark {
        self.outbox.written()
    }

    /// Hands over the key and value of each record that has yet to be appended, in order.
    pub fn drain_records(&mut self, each: impl FnMut(&[u8], Option<&[u8]>)) {
        self.outbox.drain_records(each);
    }

    pub fn drain_answers(&mut self) -> impl Iterator<Item = (Ticket, Held<Answer>)> {
        self.outbox.answers.drain(..)
    }
}

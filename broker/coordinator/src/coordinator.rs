//! The groups of one partition, and the one deadline that serves them all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bobbin_protocol::messages::describe_groups_response::DescribedGroup;
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::list_groups_response::ListedGroup;
use bobbin_protocol::messages::offset_delete_response::OffsetDeleteResponseTopic;
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::offset_fetch_response::OffsetFetchResponseTopics;
use bobbin_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest,
    SyncGroupRequest,
};
use bobbin_protocol::{ErrorCode, Str};

use crate::classic::{ClassicGroup, Joiner, join_error, sync_error};
use crate::config::Config;
use crate::expiry::{ENTRIES_PER_SLICE, Sweep};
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
    /// Means nothing while there are no groups.
    sweep: Sweep,
    /// The latest tombstone of a group. A reply that says that a group is not there waits for it.
    last_removal: Mark,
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
        Coordinator {
            config,
            groups: BTreeMap::new(),
            wake_ups: BTreeSet::new(),
            sweep: Sweep::default(),
            last_removal: Mark::default(),
            outbox: Outbox::default(),
        }
    }

    pub fn set_config(&mut self, config: Config) {
        self.config = config;
    }

    pub(crate) fn restore(&mut self, now: Now, id: Str, record: Option<GroupRecord>, offsets: Offsets) {
        self.create(now, &id, offsets);
        if let Some(record) = record {
            self.step(now, &id, |step, classic, _| *classic = ClassicGroup::restore(step, record));
        }
    }

    fn create(&mut self, now: Now, id: &str, offsets: Offsets) {
        if self.groups.is_empty() {
            self.sweep = Sweep::starting_in(self.config.retention_check_interval, now.monotonic);
        }
        let id = Str::copy_from(id);
        self.groups.insert(id.clone(), Group { id, offsets, last_write: self.last_removal, ..Default::default() });
    }

    fn remove(&mut self, id: &str) {
        let Some(group) = self.groups.remove(id) else { return };
        self.last_removal = self.last_removal.max(group.last_write);
        if let Some(at) = group.wake_at {
            self.wake_ups.remove(&(at, group.id));
        }
    }

    fn not_found<T>(&self) -> Held<Result<T, ErrorCode>> {
        Held { reply: Err(ErrorCode::GROUP_ID_NOT_FOUND), after: self.last_removal }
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
            self.create(now, &request.group_id, Offsets::default());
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
            self.create(now, id, Offsets::default());
        }
        let outcome = self.step(now, id, |step, classic, offsets| match classic.authorize_commit(step, request) {
            Ok(()) => offsets.commit(step, request, version, catalog),
            Err(code) => refusal(code),
        });
        if is_new && self.groups.get(id).is_some_and(|group| group.offsets.is_empty()) {
            self.remove(id);
        }
        outcome.unwrap_or_else(|| {
            let is_modern = version >= GROUP_NOT_FOUND_VERSION;
            let code = if is_modern { ErrorCode::GROUP_ID_NOT_FOUND } else { ErrorCode::ILLEGAL_GENERATION };
            Held { reply: refusal(code), after: self.last_removal }
        })
    }

    /// Handles one group of an OffsetFetch. An unknown group has no offsets.
    pub fn fetch_offsets(
        &self,
        request: &OffsetFetchRequestGroup,
        version: i16,
        catalog: &impl Catalog,
    ) -> Held<Vec<OffsetFetchResponseTopics>> {
        let unknown = Group { last_write: self.last_removal, ..Default::default() };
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
            after: group.map_or(self.last_removal, |group| group.last_write),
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

    /// Handles one group of a DeleteGroups.
    pub fn delete(&mut self, now: Now, group_id: &str) -> Held<Result<(), ErrorCode>> {
        let outcome = self.step(now, group_id, |step, classic, offsets| {
            if !classic.is_empty() {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            offsets.delete_where(step, |_, _| true);
            let is_gone = offsets.is_empty() && step.write_group_tombstone().is_ok();
            if is_gone { Ok(()) } else { Err(ErrorCode::UNKNOWN_SERVER_ERROR) }
        });
        let outcome = outcome.unwrap_or_else(|| self.not_found());
        if outcome.reply.is_ok() {
            self.remove(group_id);
        }
        outcome
    }

    /// Handles OffsetDelete. Members of another protocol type than consumers' might be using any offset.
    pub fn delete_offsets(
        &mut self,
        now: Now,
        request: &OffsetDeleteRequest,
        catalog: &impl Catalog,
    ) -> Held<Result<Vec<OffsetDeleteResponseTopic>, ErrorCode>> {
        let outcome = self.step(now, &request.group_id, |step, classic, offsets| {
            if !classic.is_empty() && !classic.is_of_consumers() {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            Ok(offsets.delete(step, &request.topics, catalog, |topic| classic.is_subscribed_to(topic)))
        });
        outcome.unwrap_or_else(|| self.not_found())
    }

    /// Deletes the offsets of topics that `catalog` lacks. Call it after a load, and whenever a topic is deleted.
    pub fn forget_deleted_topics(&mut self, now: Now, catalog: &impl Catalog) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.step(now, &id, |step, _, offsets| offsets.forget_deleted_topics(step, catalog));
        }
    }

    /// When [`expire`](Self::expire) may next have work. `None` while there are no groups.
    pub fn deadline(&self) -> Option<Duration> {
        let timeout = self.wake_ups.first().map_or(Duration::MAX, |&(at, _)| at);
        (!self.groups.is_empty()).then(|| timeout.min(self.sweep.due_at))
    }

    /// Acts on the timeouts that have passed, and deletes offsets and groups that have outlived their retention.
    pub fn expire(&mut self, now: Now) {
        while self.wake_ups.first().is_some_and(|&(at, _)| at <= now.monotonic)
            && let Some((_, id)) = self.wake_ups.pop_first()
        {
            if let Some(group) = self.groups.get_mut(&id) {
                group.wake_at = None;
            }
            self.step(now, &id, |step, classic, _| classic.expire(step));
        }
        if self.sweep.due_at <= now.monotonic {
            self.sweep_slice(now);
        }
    }

    fn sweep_slice(&mut self, now: Now) {
        let mut entries = 0;
        while let Some((id, group)) = self.groups.range::<Str, _>(self.sweep.rest()).next() {
            if entries >= ENTRIES_PER_SLICE {
                return;
            }
            entries += 1 + group.offsets.len();
            let id = id.clone();
            self.expire_offsets(now, &id);
            self.sweep = Sweep::resuming_after(id, now.monotonic);
        }
        self.sweep = Sweep::starting_in(self.config.retention_check_interval, now.monotonic);
    }

    /// A group goes with its last offset, unless it has members or has just handed out an id to one.
    fn expire_offsets(&mut self, now: Now, id: &str) {
        let is_spent = self.step(now, id, |step, classic, offsets| {
            let Some(age_from) = classic.offsets_age_from() else { return false };
            let retention_ms = step.config.offsets_retention_ms;
            offsets.delete_where(step, |topic, record| {
                age_from.has_expired(record, now.wall_clock_ms, retention_ms) && !classic.is_subscribed_to(topic)
            });
            let is_spent = offsets.is_empty() && classic.is_idle();
            if is_spent {
                // If it does not fit, the group comes back at the next load with nothing in it, and expires again.
                let _ = step.write_group_tombstone();
            }
            is_spent
        });
        if is_spent.is_some_and(|held| held.reply) {
            self.remove(id);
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
        std::mem::take(&mut self.outbox.answers).into_iter()
    }
}

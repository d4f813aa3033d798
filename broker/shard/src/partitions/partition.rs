//! One replica during one leader epoch: its log, its role, and who is waiting for its high watermark.

use std::cell::{Cell, RefCell, RefMut};
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::replica::Span;
use bobbin_cluster::{Image, Topic, is_internal_topic};
use bobbin_protocol::{LeaderEpoch, NodeId, Offset, PartitionId, Str};
use bobbin_settings::TopicSettings;
use bobbin_storage::env::Signal;
use bobbin_storage::{Appended, Compaction, Log, LogConfig, LogSpec, Retention};
use slab::Slab;

use super::admission::Backlog;
use super::load::Odometer;
use super::{Alarm, PartitionError};
use crate::Shard;
use crate::replication::{Following, Leading};

/// When the epoch ends, this resigns and another takes over its log. What it says of an offset therefore always concerns
/// the records that were appended through it, never those that a later leader put in their place.
pub struct Partition {
    id: PartitionId,
    topic_name: Str,
    term: Term,
    /// The log's end when this took it over.
    pub(super) epoch_start: Offset,
    log: Log,
    settings: RefCell<Rc<TopicSettings>>,
    role: RefCell<Role>,
    /// The high watermark when it resigned.
    resigned_at: Cell<Option<Offset>>,
    /// Producers wait here for the leader's own write.
    written: Signal,
    /// And here for the followers too.
    moved: Signal,
    /// Parked fetches wait here, each with one alarm for all its partitions.
    pub(super) alarms: RefCell<Slab<Rc<Alarm>>>,
    pub(super) backlog: Backlog,
    pub(super) produced: Odometer,
    pub(crate) fetched: Odometer,
}

/// What stays the same for the life of a [`Partition`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Term {
    pub epoch: LeaderEpoch,
    /// `None` also while this replica can neither lead nor follow.
    pub leader: Option<NodeId>,
    pub is_leader: bool,
}

enum Role {
    /// No other replica is concerned: it is the only one, or there is no leader.
    Apart,
    Leader(Box<Leading>),
    Follower(Box<Following>),
}

impl Partition {
    pub(super) fn new(topic_name: Str, term: Term, log: Log, settings: Rc<TopicSettings>) -> Rc<Partition> {
        if term.is_leader {
            log.begin_epoch(term.epoch);
        }
        let role = if term.leader.is_some() && !term.is_leader { Role::Follower(Box::default()) } else { Role::Apart };
        Rc::new(Partition {
            id: log.id(),
            topic_name,
            term,
            epoch_start: log.end_offset(),
            log,
            settings: settings.into(),
            role: role.into(),
            resigned_at: Cell::default(),
            written: Signal::default(),
            moved: Signal::default(),
            alarms: RefCell::default(),
            backlog: Backlog::default(),
            produced: Odometer::default(),
            fetched: Odometer::default(),
        })
    }

    pub fn id(&self) -> PartitionId {
        self.id
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.term.epoch
    }

    pub fn is_leader(&self) -> bool {
        self.term.is_leader && self.resigned_at.get().is_none()
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn settings(&self) -> Rc<TopicSettings> {
        self.settings.borrow().clone()
    }

    /// Everything below this is committed, and visible to consumers. A follower's is a little behind its leader's.
    pub fn high_watermark(&self) -> Offset {
        self.resigned_at.get().unwrap_or_else(|| self.log.committed_offset())
    }

    /// Every transaction below this has ended, and `read_committed` consumers stop here. It moves only when the high
    /// watermark or the log's start does.
    pub fn last_stable_offset(&self) -> Offset {
        self.log.last_stable_offset().min(self.high_watermark())
    }

    /// False while a new leader's high watermark may be below one that its predecessor showed (KIP-207).
    pub fn knows_high_watermark(&self) -> bool {
        self.leading().is_none_or(|leading| leading.rules().knows_high_watermark())
    }

    /// Whether enough replicas are in sync for an append to be committed.
    pub fn has_min_in_sync(&self) -> bool {
        self.leading().is_none_or(|leading| leading.rules().has_min_in_sync())
    }

    /// How far each follower in sync has acknowledged.
    pub fn follower_ends(&self) -> Vec<(NodeId, Offset)> {
        self.leading().map(|leading| leading.rules().follower_ends().collect()).unwrap_or_default()
    }

    /// Appends a batch that is known to be valid. It is not safe until [`Partition::committed`] says so.
    pub fn append(&self, batch: &[u8]) -> Result<Appended, PartitionError> {
        if !self.is_leader() {
            return Err(PartitionError::NotLeader);
        }
        let appended = self.log.append(batch, self.term.epoch)?;
        if let Some(mut leading) = self.leading() {
            leading.appended();
        }
        Ok(appended)
    }

    /// Waits until everything below `end` may be acknowledged. After an error it may or may not be in the log.
    pub async fn committed(&self, end: Offset) -> Result<(), PartitionError> {
        self.stored(end, true, || false).await
    }

    /// Waits until every follower that is alive has given up the records before `start`.
    pub async fn trimmed_everywhere(&self, start: Offset) -> Result<(), PartitionError> {
        let is_trimmed = || self.leading().is_none_or(|leading| leading.is_trimmed_to(start));
        self.moved.until(|| self.health().map(|()| is_trimmed().then_some(())).transpose()).await
    }

    /// Fails once the partition can no longer be served.
    pub fn health(&self) -> Result<(), PartitionError> {
        if self.resigned_at.get().is_some() {
            return Err(PartitionError::NotLeader);
        }
        self.log.failure().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Waits until everything below `end` is committed, or if not `everywhere`, on the leader's disk.
    pub(crate) async fn stored(
        &self,
        end: Offset,
        everywhere: bool,
        is_late: impl Fn() -> bool,
    ) -> Result<(), PartitionError> {
        let settled = || {
            if self.high_watermark() >= end || (!everywhere && self.is_leader() && self.log.durable_offset() >= end) {
                return Some(Ok(()));
            }
            self.health().err().or_else(|| is_late().then_some(PartitionError::TimedOut)).map(Err)
        };
        (if everywhere { &self.moved } else { &self.written }).until(settled).await
    }

    pub(crate) fn leader(&self) -> Option<NodeId> {
        self.term.leader
    }

    pub(crate) fn topic_name(&self) -> &Str {
        &self.topic_name
    }

    pub(crate) fn is_internal(&self) -> bool {
        is_internal_topic(&self.topic_name)
    }

    pub(crate) fn span(&self) -> Span {
        Span { start: self.log.start_offset(), end: self.log.end_offset(), last_epoch: self.log.last_epoch() }
    }

    /// `None` unless it leads and has followers.
    pub(crate) fn leading(&self) -> Option<RefMut<'_, Leading>> {
        let leading = RefMut::filter_map(self.role.borrow_mut(), |role| match role {
            Role::Leader(leading) => Some(&mut **leading),
            _ => None,
        });
        leading.ok()
    }

    pub(crate) fn following(&self) -> Option<RefMut<'_, Following>> {
        let following = RefMut::filter_map(self.role.borrow_mut(), |role| match role {
            Role::Follower(following) => Some(&mut **following),
            _ => None,
        });
        following.ok()
    }

    /// Has all who wait for the high watermark look again.
    pub(crate) fn wake(&self) {
        self.moved.notify();
        self.alarms.borrow().iter().for_each(|(_, alarm)| alarm.ring());
    }

    /// As [`Partition::wake`], for a change that consumers cannot see.
    pub(crate) fn wake_producers(&self) {
        self.moved.notify();
    }

    /// What opens its log again.
    pub(super) fn spec(&self, incarnation: u64) -> LogSpec {
        let config = log_config(&self.settings(), true);
        LogSpec { id: self.id, incarnation, topic_name: self.topic_name.to_string(), config }
    }

    pub(super) fn term(&self) -> Term {
        self.term
    }

    /// Takes up what an image says of the partition within this term.
    pub(super) fn update(
        self: &Rc<Self>,
        shard: &Rc<Shard>,
        image: &Image,
        topic: &Topic,
        settings: Rc<TopicSettings>,
    ) {
        let is_replicated = topic.partitions[self.id.index as usize].replicas.len() > 1;
        self.log.set_config(log_config(&settings, is_replicated));
        self.settings.replace(settings);
        if self.term.is_leader && is_replicated != self.leading().is_some() {
            let leading = is_replicated.then(|| Box::new(Leading::new(shard, self, self.epoch_start)));
            self.role.replace(leading.map_or(Role::Apart, Role::Leader));
            self.wake();
        }
        if let Some(mut leading) = self.leading() {
            leading.follow(shard, self, image, topic);
        }
    }

    pub(super) fn resign(&self) {
        self.resigned_at.set(Some(self.high_watermark()));
        self.role.replace(Role::Apart);
        self.written.notify();
        self.wake();
    }

    /// The log's durable offset or its start has moved, or it has failed.
    pub(super) fn log_moved(self: &Rc<Self>, shard: &Rc<Shard>, now: Duration) {
        self.written.notify();
        match &mut *self.role.borrow_mut() {
            Role::Apart => self.wake(),
            Role::Leader(leading) => leading.log_moved(self, now),
            Role::Follower(following) => following.log_moved(shard, self),
        }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic_name, self.id.index)
    }
}

pub(super) fn log_config(settings: &TopicSettings, is_replicated: bool) -> LogConfig {
    LogConfig {
        segment_bytes: settings.segment_bytes as _,
        segment_index_bytes: settings.segment_index_bytes as _,
        segment_ms: settings.segment_ms as _,
        segment_jitter_ms: settings.segment_jitter_ms as _,
        index_interval_bytes: settings.index_interval_bytes as _,
        flush_messages: settings.flush_messages as _,
        flush_ms: settings.flush_ms as _,
        retention: settings
            .cleanup_policy
            .delete
            .then_some(Retention { ms: settings.retention_ms, bytes: settings.retention_bytes }),
        compaction: settings.cleanup_policy.compact.then_some(Compaction {
            delete_retention_ms: settings.delete_retention_ms,
            min_lag_ms: settings.min_compaction_lag_ms,
            max_lag_ms: settings.max_compaction_lag_ms,
            min_dirty_ratio: settings.min_cleanable_dirty_ratio,
        }),
        file_delete_delay_ms: settings.file_delete_delay_ms,
        is_replicated,
    }
}

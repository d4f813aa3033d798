//! One partition that this shard leads: its log, its high watermark, and who is waiting for that to move.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bobbin_protocol::{LeaderEpoch, Offset, PartitionId};
use bobbin_settings::TopicSettings;
use bobbin_storage::env::Signal;
use bobbin_storage::{Appended, Compaction, Log, LogConfig, Retention};
use slab::Slab;

use super::PartitionError;
use super::admission::Backlog;

pub struct Partition {
    id: PartitionId,
    epoch: Cell<LeaderEpoch>,
    log: Log,
    settings: RefCell<Rc<TopicSettings>>,
    resigned: Cell<bool>,
    /// Producers wait here.
    moved: Signal,
    /// Parked fetches wait here, each with one alarm for all its partitions.
    alarms: RefCell<Slab<Rc<Alarm>>>,
    pub(super) backlog: Backlog,
}

impl Partition {
    pub(super) fn new(id: PartitionId, epoch: LeaderEpoch, log: Log, settings: Rc<TopicSettings>) -> Rc<Partition> {
        log.begin_epoch(epoch);
        let (resigned, moved, alarms, backlog) = Default::default();
        Rc::new(Partition { id, epoch: epoch.into(), log, settings: settings.into(), resigned, moved, alarms, backlog })
    }

    pub fn id(&self) -> PartitionId {
        self.id
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.epoch.get()
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn settings(&self) -> Rc<TopicSettings> {
        self.settings.borrow().clone()
    }

    /// Everything below this is acknowledged and visible to consumers. The leader is the whole in-sync set, so it is
    /// what the leader's disk holds.
    pub fn high_watermark(&self) -> Offset {
        self.log.durable_offset()
    }

    /// Appends a batch that is known to be valid. It is not safe until [`Partition::committed`] says so.
    pub fn append(&self, batch: &[u8]) -> Result<Appended, PartitionError> {
        if self.resigned.get() {
            return Err(PartitionError::NotLeader);
        }
        Ok(self.log.append(batch, self.epoch.get())?)
    }

    /// Waits until everything below `end` may be acknowledged. After an error it may or may not be in the log.
    pub async fn committed(&self, end: Offset) -> Result<(), PartitionError> {
        let settled = || if self.high_watermark() >= end { Some(Ok(())) } else { self.health().err().map(Err) };
        self.moved.until(settled).await
    }

    /// Fails once the partition can no longer be served.
    pub fn health(&self) -> Result<(), PartitionError> {
        if self.resigned.get() {
            return Err(PartitionError::NotLeader);
        }
        self.log.failure().map_or(Ok(()), |error| Err(error.into()))
    }

    pub(super) fn update(&self, epoch: LeaderEpoch, settings: Rc<TopicSettings>) {
        self.log.set_config(log_config(&settings));
        self.settings.replace(settings);
        if self.epoch.replace(epoch) != epoch {
            self.log.begin_epoch(epoch);
            self.log_moved();
        }
    }

    pub(super) fn resign(&self) {
        self.resigned.set(true);
        self.log_moved();
    }

    pub(super) fn log_moved(&self) {
        self.moved.notify();
        self.alarms.borrow().iter().for_each(|(_, alarm)| alarm.ring());
    }
}

pub(super) fn log_config(settings: &TopicSettings) -> LogConfig {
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
    }
}

/// Rings once, and stays rung.
#[derive(Default)]
pub(crate) struct Alarm {
    rung: Cell<bool>,
    signal: Signal,
}

impl Alarm {
    pub fn ring(&self) {
        if !self.rung.replace(true) {
            self.signal.notify();
        }
    }

    pub async fn rung(&self) {
        self.signal.until(|| self.rung.get().then_some(())).await;
    }
}

/// While this lives, any change to the partition rings the alarm.
pub(crate) struct Watch {
    partition: Rc<Partition>,
    key: usize,
}

impl Watch {
    pub fn new(partition: Rc<Partition>, alarm: Rc<Alarm>) -> Watch {
        let key = partition.alarms.borrow_mut().insert(alarm);
        Watch { partition, key }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.partition.alarms.borrow_mut().remove(self.key);
    }
}

//! What a group can see and do while it handles one event.

use std::ops::RangeInclusive;
use std::time::Duration;

use bobbin_protocol::Str;
use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::{JoinGroupResponse, SyncGroupResponse};

use crate::catalog::{Catalog, GroupOverrides};
use crate::config::Config;
use crate::outbox::{Mark, Now, Outbox, Ticket};
use crate::pattern::PatternPool;
use crate::records::{self, ConsumerKey, GroupRecord, OffsetRecord};

/// The reply to a group request that came with a [`Ticket`].
#[derive(Debug)]
pub enum Answer {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

/// A record would not fit in a batch, and was not written.
pub(crate) struct TooLarge;

pub(crate) struct Step<'a> {
    pub now: Now,
    pub config: &'a Config,
    pub group_id: &'a Str,
    pub outbox: &'a mut Outbox<Answer>,
    pub patterns: &'a mut PatternPool,
    /// The group's latest record, which its replies wait for.
    pub last_write: Mark,
    /// When the group next looks at its timeouts. Too early is harmless, so putting off a timeout changes nothing here.
    pub wake_at: Option<Duration>,
}

/// A timeout as a client states it. A negative one has already passed.
pub(crate) fn millis(milliseconds: i32) -> Duration {
    Duration::from_millis(u64::try_from(milliseconds).unwrap_or(0))
}

impl Step<'_> {
    /// The group's own settings. They were checked when they were set, but the broker's bounds may have narrowed since.
    pub fn group_settings(&self, catalog: &impl Catalog) -> GroupOverrides {
        let (own, config) = (catalog.group_settings(self.group_id), &self.config.consumer);
        let within = |ms: Option<i32>, bounds: &RangeInclusive<i32>| Some(ms?.min(*bounds.end()).max(*bounds.start()));
        GroupOverrides {
            session_timeout_ms: within(own.session_timeout_ms, &config.session_timeout_bounds_ms),
            heartbeat_interval_ms: within(own.heartbeat_interval_ms, &config.heartbeat_interval_bounds_ms),
            assignment_interval_ms: within(own.assignment_interval_ms, &config.assignment_interval_bounds_ms),
        }
    }

    /// The moment `timeout` from now, by which the group will be woken.
    pub fn deadline_in(&mut self, timeout: Duration) -> Duration {
        let deadline = self.now.monotonic.saturating_add(timeout);
        self.wake_by(deadline);
        deadline
    }

    pub fn wake_by(&mut self, deadline: Duration) {
        self.wake_at = Some(self.wake_at.map_or(deadline, |known| known.min(deadline)));
    }

    /// Answers a parked request, once what the group has written so far is committed.
    pub fn answer(&mut self, ticket: Ticket, reply: Answer) {
        self.outbox.answer(ticket, reply, self.last_write);
    }

    /// Writes a classic group, or with `None` its tombstone.
    pub fn write_group(&mut self, record: Option<&GroupRecord>) -> Result<(), TooLarge> {
        self.write(None, records::put_group_key, |out| record.into_iter().for_each(|record| record.put(out)))
    }

    /// Writes a part of a consumer group, or with `None` its tombstone.
    pub fn write_consumer(&mut self, key: ConsumerKey<&str>, value: Option<&[u8]>) -> Result<(), TooLarge> {
        self.write(None, |out, group| key.put(out, group), |out| out.extend_from_slice(value.unwrap_or_default()))
    }

    /// Whether [`write_consumer`](Self::write_consumer) would take this record.
    pub fn fits_consumer(&self, key: ConsumerKey<&str>, value: &[u8]) -> bool {
        let mut key_bytes = Vec::new();
        key.put(&mut key_bytes, self.group_id);
        key_bytes.len() + value.len() <= self.config.max_record_bytes
    }

    pub fn write_offset(
        &mut self,
        topic: &str,
        partition: i32,
        record: &OffsetRecord,
        transaction: Option<ProducerRef>,
    ) -> Result<(), TooLarge> {
        self.write(
            transaction,
            |out, group| records::put_offset_key(out, group, topic, partition),
            |out| record.put(out),
        )
    }

    pub fn write_offset_tombstone(&mut self, topic: &str, partition: i32) -> Result<(), TooLarge> {
        self.write(None, |out, group| records::put_offset_key(out, group, topic, partition), |_| ())
    }

    fn write(
        &mut self,
        transaction: Option<ProducerRef>,
        key: impl FnOnce(&mut Vec<u8>, &str),
        value: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), TooLarge> {
        let key = |out: &mut Vec<u8>| key(out, self.group_id);
        self.last_write = self.outbox.write(self.config.max_record_bytes, transaction, key, value).ok_or(TooLarge)?;
        Ok(())
    }
}

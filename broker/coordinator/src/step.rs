//! What a group can see and do while it handles one event.

use std::time::Duration;

use bobbin_protocol::Str;

use crate::config::Config;
use crate::outbox::{Answer, Held, Mark, Outbox, Ticket};
use crate::records::{self, GroupRecord, OffsetRecord};

/// The time of an event.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For timeouts. It never goes back.
    pub monotonic: Duration,
    /// For the timestamps in records.
    pub wall_clock_ms: i64,
}

/// A record would not fit in a batch, and was not written.
pub(crate) struct TooLarge;

pub(crate) struct Step<'a> {
    pub now: Now,
    pub config: &'a Config,
    pub group_id: &'a Str,
    pub outbox: &'a mut Outbox,
    /// The group's latest record, which its replies wait for.
    pub last_write: Mark,
    /// When the group next looks at its timeouts. Too early is harmless, so putting off a timeout changes nothing here.
    pub wake_at: Option<Duration>,
}

impl Step<'_> {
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
        self.outbox.answers.push((ticket, Held { reply, after: self.last_write }));
    }

    pub fn write_group(&mut self, record: &GroupRecord) -> Result<(), TooLarge> {
        let key = |out: &mut Vec<u8>| records::put_group_key(out, self.group_id);
        self.last_write =
            self.outbox.write(self.config.max_record_bytes, key, |out| record.put(out)).ok_or(TooLarge)?;
        Ok(())
    }

    pub fn write_group_tombstone(&mut self) -> Result<(), TooLarge> {
        let key = |out: &mut Vec<u8>| records::put_group_key(out, self.group_id);
        self.last_write = self.outbox.write(self.config.max_record_bytes, key, |_| ()).ok_or(TooLarge)?;
        Ok(())
    }

    /// Writes an offset, or with `None` its tombstone.
    pub fn write_offset(&mut self, topic: &str, partition: i32, record: Option<&OffsetRecord>) -> Result<(), TooLarge> {
        let key = |out: &mut Vec<u8>| records::put_offset_key(out, self.group_id, topic, partition);
        let value = |out: &mut Vec<u8>| record.into_iter().for_each(|record| record.put(out));
        self.last_write = self.outbox.write(self.config.max_record_bytes, key, value).ok_or(TooLarge)?;
        Ok(())
    }
}

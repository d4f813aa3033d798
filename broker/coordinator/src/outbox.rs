//! What a coordinator has to say: records for its log, and answers to parked requests.

use std::ops::Range;

use bobbin_protocol::messages::{JoinGroupResponse, SyncGroupResponse};

/// A point in a coordinator's output: the number of records that it had written by then, since it was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(pub u64);

/// A reply that may be sent once every record up to `after` is committed.
#[derive(Debug)]
#[must_use]
pub struct Held<T> {
    pub reply: T,
    pub after: Mark,
}

/// The caller's name for a request that may have to wait for other members. Each gets exactly one [`Answer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// The reply to a request that came with a [`Ticket`].
#[derive(Debug)]
pub enum Answer {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

/// Room for a typical commit stays allocated; the room that a large group's record took does not.
const KEPT_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Outbox {
    /// Keys and values, back to back.
    bytes: Vec<u8>,
    records: Vec<Span>,
    written: Mark,
    pub answers: Vec<(Ticket, Held<Answer>)>,
}

/// Where a record lies in the buffer. No real value is empty, so an empty one stands for a tombstone.
struct Span {
    key: Range<usize>,
    value: Range<usize>,
}

impl Outbox {
    /// Adds a record, unless it is larger than `max_bytes`.
    pub fn write(
        &mut self,
        max_bytes: usize,
        key: impl FnOnce(&mut Vec<u8>),
        value: impl FnOnce(&mut Vec<u8>),
    ) -> Option<Mark> {
        let start = self.bytes.len();
        key(&mut self.bytes);
        let middle = self.bytes.len();
        value(&mut self.bytes);
        let end = self.bytes.len();
        if end - start > max_bytes {
            self.bytes.truncate(start);
            return None;
        }
        self.records.push(Span { key: start..middle, value: middle..end });
        self.written.0 += 1;
        Some(self.written)
    }

    pub fn written(&self) -> Mark {
        self.written
    }

    pub fn drain_records(&mut self, mut each: impl FnMut(&[u8], Option<&[u8]>)) {
        for Span { key, value } in self.records.drain(..) {
            each(&self.bytes[key], (!value.is_empty()).then(|| &self.bytes[value]));
        }
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.records.shrink_to(KEPT_BYTES / size_of::<Span>());
    }
}

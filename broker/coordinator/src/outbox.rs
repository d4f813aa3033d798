//! What a coordinator has to say: records for its log, and answers to parked requests.

use std::ops::Range;
use std::time::Duration;

use bobbin_protocol::batch::ProducerRef;

/// The time of an event.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For timeouts. It never goes back.
    pub monotonic: Duration,
    /// For the timestamps in records.
    pub wall_clock_ms: i64,
}

/// A coordinator of either kind, as whoever runs it sees it.
///
/// After each event, the caller appends the outbox's records to the log, delivers its answers, and arranges to call
/// [`expire`](Self::expire) at the [`deadline`](Self::deadline).
pub trait Machine {
    /// The reply to a request that came with a [`Ticket`].
    type Answer;

    fn outbox(&mut self) -> &mut Outbox<Self::Answer>;

    /// When [`expire`](Self::expire) may next have work. `None` while the coordinator is empty.
    fn deadline(&self) -> Option<Duration>;

    /// Acts on the timeouts that have passed, and forgets what has outlived its retention.
    fn expire(&mut self, now: Now);
}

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

/// The caller's name for a request that may have to wait for other events. Each gets exactly one answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// A record that has yet to be appended.
pub struct Written<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    /// If there is one, the record counts only once this producer's transaction commits.
    pub transaction: Option<ProducerRef>,
}

/// Room for a typical commit stays allocated; the room that a large group's record took does not.
const KEPT_BYTES: usize = 4096;

pub struct Outbox<A> {
    /// Keys and values, back to back.
    bytes: Vec<u8>,
    records: Vec<Span>,
    written: Mark,
    answers: Vec<(Ticket, Held<A>)>,
}

/// Where a record lies in the buffer. No real value is empty, so an empty one stands for a tombstone.
struct Span {
    key: Range<usize>,
    value: Range<usize>,
    transaction: Option<ProducerRef>,
}

impl<A> Default for Outbox<A> {
    fn default() -> Outbox<A> {
        Outbox { bytes: Vec::new(), records: Vec::new(), written: Mark::default(), answers: Vec::new() }
    }
}

impl<A> Outbox<A> {
    /// Adds a record, unless it is larger than `max_bytes`.
    pub(crate) fn write(
        &mut self,
        max_bytes: usize,
        transaction: Option<ProducerRef>,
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
        self.records.push(Span { key: start..middle, value: middle..end, transaction });
        self.written.0 += 1;
        Some(self.written)
    }

    /// Counts a transaction marker that the caller has just appended, so that replies can wait for it.
    pub(crate) fn count_marker(&mut self) -> Mark {
        assert!(self.records.is_empty(), "records are appended in the turn that they are written");
        self.written.0 += 1;
        self.written
    }

    pub(crate) fn answer(&mut self, ticket: Ticket, reply: A, after: Mark) {
        self.answers.push((ticket, Held { reply, after }));
    }

    /// The mark of the latest record or marker.
    pub fn written(&self) -> Mark {
        self.written
    }

    /// Hands over each record that has yet to be appended, in order.
    pub fn drain_records(&mut self, mut each: impl FnMut(Written)) {
        for Span { key, value, transaction } in self.records.drain(..) {
            let value = (!value.is_empty()).then(|| &self.bytes[value]);
            each(Written { key: &self.bytes[key], value, transaction });
        }
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.records.shrink_to(KEPT_BYTES / size_of::<Span>());
    }

    pub fn drain_answers(&mut self) -> impl Iterator<Item = (Ticket, Held<A>)> + use<A> {
        std::mem::take(&mut self.answers).into_iter()
    }
}

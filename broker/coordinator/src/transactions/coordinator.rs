//! Runs the rules for every id of one partition: writes what they decide, holds what must wait, and keeps the time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bobbin_protocol::{ErrorCode, Str};

use super::rules::{Obstacle, Rules, Verdict};
use super::transaction::{Phase, Transaction};
use super::{Answer, Config, Description, Ending, Request, Summary, Work, record};
use crate::outbox::{Held, Machine, Mark, Now, Outbox, Ticket};

/// Markers take a disk write, or a failover. A client that has waited this long is better off looking at the metadata.
pub(super) const HOLD: Duration = Duration::from_secs(1);
/// A producer has at most five requests in flight to each shard that it writes to.
pub(super) const MAX_HELD_REQUESTS: usize = 4096;
/// The room that an open transaction's record leaves for the fields that its ending adds.
const ENDING_BYTES: usize = 64;
/// The ids that one call of `expire` attends to: about a millisecond's work.
const IDS_PER_SLICE: usize = 1024;

/// The transactional ids whose records go to one partition of `__transaction_state`.
///
/// After any call that takes `&mut self`, the caller also carries out [`drain_work`](Self::drain_work).
pub struct Coordinator {
    config: Config,
    /// Ordered maps throughout: clients choose the keys, and a simulation must repeat exactly.
    entries: BTreeMap<Str, Entry>,
    /// At most one for each entry. Too early is harmless, so a busy producer touches this about once a second.
    wake_ups: BTreeSet<(Duration, Str)>,
    spare_id: Option<i64>,
    /// While there are any, a producer id has been asked for.
    awaiting_id: BTreeSet<Str>,
    /// The latest tombstone. A reply that says that an id is not there waits for it.
    last_removal: Mark,
    work: Vec<Work>,
    outbox: Outbox<Answer>,
}

#[derive(Default)]
struct Entry {
    /// `None` until its first InitProducerId has got a producer id.
    transaction: Option<Transaction>,
    /// When the open transaction times out, or the idle id is forgotten.
    due_at: Option<Duration>,
    /// Oldest first.
    held: Vec<Waiting>,
    last_write: Mark,
    wake_at: Option<Duration>,
}

struct Waiting {
    ticket: Ticket,
    request: Request,
    until: Duration,
}

impl Coordinator {
    /// A coordinator with no ids. [`Replay`](super::Replay) makes one from a log.
    pub fn new(config: Config) -> Coordinator {
        Coordinator {
            config,
            entries: BTreeMap::new(),
            wake_ups: BTreeSet::new(),
            spare_id: None,
            awaiting_id: BTreeSet::new(),
            last_removal: Mark::default(),
            work: Vec::new(),
            outbox: Outbox::default(),
        }
    }

    pub fn set_config(&mut self, config: Config) {
        self.config = config;
    }

    /// Handles a request. The answer comes under `ticket`, now or later.
    ///
    /// Kafka turns a request away while the transaction before it is ending, and the client backs off. Here it is held,
    /// and runs the moment that the markers are written.
    pub fn submit(&mut self, now: Now, ticket: Ticket, id: &str, request: Request) {
        if let Err(code) = self.check(id, &request) {
            return self.outbox.answer(ticket, Answer::Refused(code), Mark::default());
        }
        let waiting = Waiting { ticket, request, until: now.monotonic + HOLD };
        self.visit(id, |this, id, entry| this.attempt(now, id, entry, waiting));
    }

    fn check(&self, id: &str, request: &Request) -> Result<(), ErrorCode> {
        match request {
            _ if id.is_empty() => Err(ErrorCode::INVALID_REQUEST),
            Request::Init { timeout_ms, .. } if !(1..=self.config.max_timeout_ms).contains(timeout_ms) => {
                Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT)
            }
            _ => Ok(()),
        }
    }

    /// Every marker of the id's [`Work::Markers`] is committed, or its partition is gone.
    pub fn markers_written(&mut self, now: Now, id: &str) {
        self.visit(id, |this, id, entry| {
            if let Some(ended) = entry.transaction.as_ref().and_then(|it| it.ended(now.wall_clock_ms)) {
                this.record(now, id, entry, ended);
                this.resume(now, id, entry);
            }
        });
    }

    /// The outcome of a [`Work::ProducerId`].
    pub fn take_producer_id(&mut self, now: Now, producer_id: i64) {
        self.spare_id = Some(producer_id);
        let mut awaiting = std::mem::take(&mut self.awaiting_id);
        while self.spare_id.is_some()
            && let Some(id) = awaiting.pop_first()
        {
            self.visit(&id, |this, id, entry| this.resume(now, id, entry));
        }
        if self.awaiting_id.is_empty() && !awaiting.is_empty() {
            self.work.push(Work::ProducerId);
        }
        awaiting.extend(std::mem::take(&mut self.awaiting_id));
        self.awaiting_id = awaiting;
    }

    pub fn drain_work(&mut self) -> impl Iterator<Item = Work> + use<> {
        std::mem::take(&mut self.work).into_iter()
    }

    pub fn describe(&self, id: &str) -> Held<Option<Description>> {
        let entry = self.entries.get(id);
        let reply = entry.and_then(|entry| entry.transaction.as_ref()).map(|it| Description {
            producer: it.producer,
            state: it.phase.name(),
            timeout_ms: it.timeout_ms,
            start_ms: it.start_ms,
            partitions: it.partitions.iter().cloned().collect(),
        });
        Held { reply, after: entry.map_or(self.last_removal, |entry| entry.last_write) }
    }

    pub fn list(&self) -> Held<Vec<Summary>> {
        let summaries = self.entries.iter().filter_map(|(id, entry)| {
            let Transaction { phase, producer, start_ms, .. } = *entry.transaction.as_ref()?;
            Some(Summary { id: id.clone(), producer_id: producer.id, state: phase.name(), start_ms })
        });
        Held { reply: summaries.collect(), after: self.outbox.written() }
    }

    pub(super) fn restore(&mut self, now: Now, id: &str, transaction: Transaction) {
        self.visit(id, |this, id, entry| this.enter(now, id, entry, transaction));
    }

    /// Lends out an id's entry, then keeps it if it holds anything, and sees that it is woken in time.
    fn visit(&mut self, id: &str, event: impl FnOnce(&mut Coordinator, &Str, &mut Entry)) {
        let new = || (Str::copy_from(id), Entry { last_write: self.last_removal, ..Entry::default() });
        let (id, mut entry) = self.entries.remove_entry(id).unwrap_or_else(new);
        event(self, &id, &mut entry);
        let is_kept = entry.transaction.is_some() || !entry.held.is_empty();
        let times = [entry.wake_at, entry.due_at, entry.held.first().map(|waiting| waiting.until)];
        let wake_at = times.into_iter().flatten().min().filter(|_| is_kept);
        if wake_at != entry.wake_at {
            if let Some(old) = std::mem::replace(&mut entry.wake_at, wake_at) {
                self.wake_ups.remove(&(old, id.clone()));
            }
            self.wake_ups.extend(wake_at.map(|at| (at, id.clone())));
        }
        if is_kept {
            self.entries.insert(id, entry);
        } else {
            self.last_removal = self.last_removal.max(entry.last_write);
        }
    }

    fn rules(&mut self, now: Now) -> Rules<'_> {
        Rules { now_ms: now.wall_clock_ms, spare_id: &mut self.spare_id }
    }

    fn attempt(&mut self, now: Now, id: &Str, entry: &mut Entry, waiting: Waiting) {
        let may_wait = now.monotonic < waiting.until && entry.held.len() < MAX_HELD_REQUESTS;
        let answer = match self.rules(now).judge(entry.transaction.as_ref(), &waiting.request) {
            Ok(Verdict::Answer(answer)) => answer,
            Ok(Verdict::Change(next, answer)) => match self.record(now, id, entry, next) {
                true => answer,
                false => Answer::Refused(ErrorCode::UNKNOWN_SERVER_ERROR),
            },
            Ok(Verdict::Fence(next)) => {
                self.record(now, id, entry, next);
                return self.attempt(now, id, entry, waiting);
            }
            Err(Obstacle::Refusal(code)) => Answer::Refused(code),
            Err(Obstacle::Markers) if may_wait => return entry.held.push(waiting),
            Err(Obstacle::Markers) => Answer::Refused(ErrorCode::CONCURRENT_TRANSACTIONS),
            Err(Obstacle::ProducerId) if may_wait => {
                self.await_id(id);
                return entry.held.push(waiting);
            }
            Err(Obstacle::ProducerId) => Answer::Refused(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        };
        self.outbox.answer(waiting.ticket, answer, entry.last_write);
    }

    fn await_id(&mut self, id: &Str) {
        if self.awaiting_id.is_empty() {
            self.work.push(Work::ProducerId);
        }
        self.awaiting_id.insert(id.clone());
    }

    /// Does what has fallen due, and gives each held request another try.
    fn resume(&mut self, now: Now, id: &Str, entry: &mut Entry) {
        if entry.due_at.is_some_and(|at| at <= now.monotonic) {
            self.time_out(now, id, entry);
        }
        for waiting in std::mem::take(&mut entry.held) {
            self.attempt(now, id, entry, waiting);
        }
    }

    fn time_out(&mut self, now: Now, id: &Str, entry: &mut Entry) {
        let Some(open) = entry.transaction.as_ref().filter(|it| it.phase == Phase::Ongoing) else {
            let tombstone = self.outbox.write(usize::MAX, None, |out| record::put_key(out, id), |_| ());
            (entry.transaction, entry.due_at) = (None, None);
            entry.last_write = tombstone.unwrap_or(entry.last_write);
            return;
        };
        if let Ok(aborting) = self.rules(now).bump(open, false) {
            self.record(now, id, entry, aborting);
        } else {
            entry.due_at = Some(now.monotonic + HOLD);
            self.await_id(id);
        }
    }

    /// Writes a state and enters it. False if it is too large, which an ending never is: that would hang.
    fn record(&mut self, now: Now, id: &Str, entry: &mut Entry, next: Transaction) -> bool {
        let needs_no_markers = next.partitions.is_empty();
        let next = next.ended(now.wall_clock_ms).filter(|_| needs_no_markers).unwrap_or(next);
        let max_bytes = match next.phase {
            Phase::Empty | Phase::Ongoing => self.config.max_record_bytes.saturating_sub(ENDING_BYTES),
            Phase::Ending { .. } | Phase::Ended { .. } => usize::MAX,
        };
        let (key, value) = (|out: &mut _| record::put_key(out, id), |out: &mut _| record::put_value(out, &next));
        let Some(mark) = self.outbox.write(max_bytes, None, key, value) else { return false };
        entry.last_write = mark;
        self.enter(now, id, entry, next);
        true
    }

    fn enter(&mut self, now: Now, id: &Str, entry: &mut Entry, next: Transaction) {
        let was_open = entry.transaction.as_ref().is_some_and(|it| it.phase == Phase::Ongoing);
        entry.due_at = match next.phase {
            Phase::Ongoing if was_open => entry.due_at,
            Phase::Ongoing => Some(due_at(now, next.start_ms, next.timeout_ms.into())),
            Phase::Empty | Phase::Ended { .. } => Some(due_at(now, next.updated_ms, self.config.id_expiration_ms)),
            Phase::Ending { is_commit } => {
                let partitions = next.partitions.iter().cloned().collect();
                let is_timed_out = !is_commit && entry.due_at.is_some_and(|at| at <= now.monotonic);
                let (producer, is_v2) = (next.producer, next.is_v2);
                let reply = Ending { id: id.clone(), producer, is_commit, is_timed_out, is_v2, partitions };
                self.work.push(Work::Markers(Held { reply, after: entry.last_write }));
                None
            }
        };
        entry.transaction = Some(next);
    }
}

/// When a span that began at `since_ms` ends. Another node's clock may have said that, so it is never over a span away.
fn due_at(now: Now, since_ms: i64, span_ms: i64) -> Duration {
    let passed_ms = now.wall_clock_ms.saturating_sub(since_ms).max(0);
    now.monotonic.saturating_add(Duration::from_millis(span_ms.saturating_sub(passed_ms).try_into().unwrap_or(0)))
}

impl Machine for Coordinator {
    type Answer = Answer;

    fn outbox(&mut self) -> &mut Outbox<Answer> {
        &mut self.outbox
    }

    fn deadline(&self) -> Option<Duration> {
        self.wake_ups.first().map(|&(at, _)| at)
    }

    fn expire(&mut self, now: Now) {
        for _ in 0..IDS_PER_SLICE {
            if self.deadline().is_none_or(|at| at > now.monotonic) {
                return;
            }
            let (_, id) = self.wake_ups.pop_first().expect("there is a deadline");
            self.visit(&id, |this, id, entry| {
                entry.wake_at = None;
                this.resume(now, id, entry);
            });
        }
    }
}

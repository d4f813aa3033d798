//! Fetch sessions (KIP-227): the broker remembers a consumer's partitions, so that both sides send only changes.
//!
//! Unlike Kafka's, a session belongs to the connection that opened it and ends with it. Clients start a new session
//! when they reconnect, and treat a lost one as evicted.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bobbin_protocol::messages::FetchRequest;
use bobbin_protocol::messages::fetch_request::FetchPartition;
use bobbin_protocol::{ErrorCode, MAX_TOPIC_NAME_BYTES, Offset, Str, Uuid};
use bobbin_shard::fetch::Found;

const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;
/// Clients use one. A few more let a proxy share a connection.
const SESSIONS_PER_CONNECTION: usize = 4;
/// Bounds a session that is fed partitions that do not exist. A larger consumer still works, with full requests.
const MAX_PARTITIONS: usize = 32_768;
/// The most that a session spends on a partition, with a long topic name of its own.
const PARTITION_BYTES: usize = 640;

/// How many more sessions the node may hold, and partitions in them. Shards share it, since a session moves with its
/// connection.
pub(crate) struct SessionSlots {
    sessions: AtomicUsize,
    partitions: AtomicUsize,
}

impl SessionSlots {
    pub fn new(count: usize, memory_bytes: usize) -> Arc<SessionSlots> {
        Arc::new(SessionSlots { sessions: count.into(), partitions: (memory_bytes / PARTITION_BYTES).into() })
    }

    fn take(self: &Arc<Self>) -> Option<Slot> {
        self.sessions.try_update(Relaxed, Relaxed, |free| free.checked_sub(1)).ok()?;
        Some(Slot { slots: self.clone(), partitions: 0 })
    }
}

struct Slot {
    slots: Arc<SessionSlots>,
    /// The most that its session has held, since forgetting some frees no memory.
    partitions: usize,
}

impl Slot {
    fn grow_to(&mut self, partitions: usize) -> Option<()> {
        if partitions > self.partitions {
            let more = partitions - self.partitions;
            self.slots.partitions.try_update(Relaxed, Relaxed, |free| free.checked_sub(more)).ok()?;
            self.partitions = partitions;
        }
        Some(())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.sessions.fetch_add(1, Relaxed);
        self.slots.partitions.fetch_add(self.partitions, Relaxed);
    }
}

/// One connection's sessions, least recently used first.
pub(crate) struct Sessions {
    slots: Arc<SessionSlots>,
    open: RefCell<Vec<Session>>,
}

/// The partitions of one fetch. Without a slot it lasts for that fetch alone.
#[derive(Default)]
pub(super) struct Session {
    id: i32,
    slot: Option<Slot>,
    next_epoch: i32,
    topic_ids: bool,
    entries: Vec<Entry>,
    positions: HashMap<(TopicKey, i32), usize>,
    next_turn: usize,
}

/// A topic as the request names it: by name or by id, with the other left empty.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct TopicKey {
    pub name: Str,
    pub id: Uuid,
}

pub(super) struct Entry {
    pub topic: TopicKey,
    pub asked: FetchPartition,
    /// The log start, last stable offset and high watermark that the client last heard.
    told: Option<[Offset; 3]>,
}

impl Sessions {
    pub fn new(slots: Arc<SessionSlots>) -> Sessions {
        Sessions { slots, open: RefCell::default() }
    }

    /// Takes out all sessions, for a connection that moves.
    pub fn take(&self) -> Sessions {
        Sessions { slots: self.slots.clone(), open: self.open.take().into() }
    }

    /// Takes out the session that `request` opens or continues, with the request's changes applied.
    pub(super) fn check_out(
        &self,
        request: &FetchRequest,
        topic_ids: bool,
        random: impl Fn() -> u64,
    ) -> Result<Session, ErrorCode> {
        let mut open = self.open.borrow_mut();
        if matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH) {
            open.retain(|session| session.id != request.session_id);
            let wanted = request.session_epoch == OPENING_EPOCH;
            return Ok(match wanted.then(|| self.slots.take()).flatten() {
                Some(slot) => Session::open(request, topic_ids, unused_id(&open, random), slot),
                None => Session::passing(request),
            });
        }
        let at = open.iter().position(|session| session.id == request.session_id);
        let at = at.ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        if open[at].next_epoch != request.session_epoch {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        if open[at].topic_ids != topic_ids {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        let mut session = open.remove(at);
        session.update(request).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        if session.entries.is_empty() {
            session.slot = None;
        }
        Ok(session)
    }

    /// Keeps the session for the next fetch, and gives the id to tell the client.
    pub(super) fn check_in(&self, session: Session) -> i32 {
        if session.slot.is_none() {
            return NO_SESSION;
        }
        let (mut open, id) = (self.open.borrow_mut(), session.id);
        if open.len() == SESSIONS_PER_CONNECTION {
            open.remove(0);
        }
        open.push(session);
        id
    }
}

fn unused_id(open: &[Session], random: impl Fn() -> u64) -> i32 {
    let mut ids = std::iter::repeat_with(|| (random() >> 33) as i32);
    ids.find(|id| *id != NO_SESSION && open.iter().all(|session| session.id != *id)).expect("the supply is endless")
}

impl Session {
    fn passing(request: &FetchRequest) -> Session {
        let entries = request.topics.iter().flat_map(|topic| {
            let key = TopicKey { name: topic.topic.clone(), id: topic.topic_id };
            topic.partitions.iter().map(move |asked| Entry { topic: key.clone(), asked: asked.clone(), told: None })
        });
        Session { entries: entries.collect(), ..Session::default() }
    }

    fn open(request: &FetchRequest, topic_ids: bool, id: i32, slot: Slot) -> Session {
        let mut session = Session { id, slot: Some(slot), topic_ids, ..Session::default() };
        match session.update(request) {
            Some(()) => session,
            None => Session::passing(request),
        }
    }

    /// Applies a request's changes, unless they make the session too large to keep.
    fn update(&mut self, request: &FetchRequest) -> Option<()> {
        self.next_epoch = self.next_epoch.checked_add(1).unwrap_or(1);
        for topic in &request.topics {
            if topic.topic.len() > MAX_TOPIC_NAME_BYTES {
                return None;
            }
            let key = TopicKey { name: Str::copy_from(&topic.topic), id: topic.topic_id };
            topic.partitions.iter().try_for_each(|asked| self.set(&key, asked))?;
        }
        self.slot.as_mut()?.grow_to(self.entries.len())?;
        if !request.forgotten_topics_data.is_empty() {
            self.forget(request);
        }
        Some(())
    }

    fn set(&mut self, topic: &TopicKey, asked: &FetchPartition) -> Option<()> {
        let at = *self.positions.entry((topic.clone(), asked.partition)).or_insert(self.entries.len());
        match self.entries.get_mut(at) {
            Some(entry) => entry.asked = asked.clone(),
            None => self.entries.push(Entry { topic: topic.clone(), asked: asked.clone(), told: None }),
        }
        (self.entries.len() <= MAX_PARTITIONS).then_some(())
    }

    fn forget(&mut self, request: &FetchRequest) {
        for topic in &request.forgotten_topics_data {
            let key = TopicKey { name: topic.topic.clone(), id: topic.topic_id };
            for partition in &topic.partitions {
                self.positions.remove(&(key.clone(), *partition));
            }
        }
        let mut kept = 0..;
        self.entries.retain(|entry| {
            let position = self.positions.get_mut(&(entry.topic.clone(), entry.asked.partition));
            position.map(|position| *position = kept.next().unwrap_or_default()).is_some()
        });
        self.next_turn = 0;
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entry with first call on the byte limit: the one after the last that gave records, so that none starves.
    pub fn next_turn(&self) -> usize {
        self.next_turn
    }

    /// Pairs the entries with their answers, less those that would tell the client nothing new.
    pub fn keep_news(
        &mut self,
        answers: Vec<Result<Found, ErrorCode>>,
    ) -> impl Iterator<Item = (&Entry, Result<Found, ErrorCode>)> {
        let gave_records = |at: &usize| answers[*at].as_ref().is_ok_and(|found| !found.records.is_empty());
        if let Some(last) = (self.next_turn..answers.len()).chain(0..self.next_turn).rfind(gave_records) {
            self.next_turn = last + 1;
        }
        self.entries.iter_mut().zip(answers).filter_map(|(entry, answer)| {
            let bounds =
                answer.as_ref().ok().map(|found| [found.log_start, found.last_stable_offset, found.high_watermark]);
            let moved = std::mem::replace(&mut entry.told, bounds) != bounds;
            let quiet = answer.as_ref().is_ok_and(|found| {
                found.records.is_empty() && found.diverges_at.is_none() && found.nearer_broker.is_none()
            });
            (moved || !quiet).then_some((&*entry, answer))
        })
    }
}

#[cfg(test)]
mod tests {
    use bobbin_protocol::messages::fetch_request::FetchTopic;

    use super::*;

    /// Gives the session's id.
    fn fetch(
        sessions: &Sessions,
        session_id: i32,
        epoch: i32,
        indexes: std::ops::Range<i32>,
    ) -> Result<i32, ErrorCode> {
        let partitions = indexes.map(|partition| FetchPartition { partition, ..Default::default() }).collect();
        let topics = vec![FetchTopic { topic: "t".into(), partitions, ..Default::default() }];
        let request = FetchRequest { session_id, session_epoch: epoch, topics, ..Default::default() };
        sessions.check_out(&request, false, || 7 << 33).map(|session| sessions.check_in(session))
    }

    #[test]
    fn the_sessions_of_all_connections_share_one_budget_of_memory() {
        let slots = SessionSlots::new(1000, 100 * PARTITION_BYTES);
        let [first, second, third] = [(); 3].map(|()| Sessions::new(slots.clone()));
        assert_eq!(fetch(&first, NO_SESSION, OPENING_EPOCH, 0..60), Ok(7));
        assert_eq!(fetch(&second, NO_SESSION, OPENING_EPOCH, 0..41), Ok(NO_SESSION));
        assert_eq!(fetch(&second, NO_SESSION, OPENING_EPOCH, 0..40), Ok(7));
        assert_eq!(fetch(&second, 7, 1, 0..40), Ok(7));
        assert_eq!(fetch(&second, 7, 2, 40..41), Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND));
        drop(first);
        assert_eq!(fetch(&third, NO_SESSION, OPENING_EPOCH, 0..100), Ok(7));
    }
}

//! Draws requests. Most of each one is valid, so that it gets past the first check and changes something.

pub mod configs;
mod groups;
mod logs;
mod records;
mod replicas;
mod topics;
mod transactions;

use std::fmt::Debug;

use bobbin_protocol::{ApiKey, Request, Str, Uuid};
use bobbin_tests::records::now_ms;
use fastrand::Rng;

use crate::pair::{Exchange, Pair};
use Effect::{ChangesData, ChangesMetadata, Reads};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const GROUPS: [&str; 4] = ["diff-one", "diff-two", "diff three/é", ""];
/// Two of them collide.
const TOPICS: [&str; 5] = ["diff-a", "diff-b", "diff-c.d", "diff-c_d", "diff-e"];
const ILLEGAL_TOPICS: [&str; 4] = ["", ".", "diff-with space", "diff-é"];
const UNKNOWN_ID: Uuid = Uuid([7; 16]);
const HOUR_MS: i64 = 3_600_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    ChangesData,
    ChangesMetadata,
}

pub struct Kind {
    pub api: ApiKey,
    /// How often it is drawn, beside the others.
    weight: usize,
    pub effect: Effect,
    pub send: fn(&mut Draw) -> Exchange,
}

const fn kind(api: ApiKey, weight: usize, effect: Effect, send: fn(&mut Draw) -> Exchange) -> Kind {
    Kind { api, weight, effect, send }
}

const KINDS: &[Kind] = &[
    kind(ApiKey::CREATE_TOPICS, 5, ChangesMetadata, topics::create),
    kind(ApiKey::DELETE_TOPICS, 1, ChangesMetadata, topics::delete),
    kind(ApiKey::CREATE_PARTITIONS, 2, ChangesMetadata, topics::create_partitions),
    kind(ApiKey::METADATA, 3, Reads, topics::metadata),
    kind(ApiKey::METADATA, 1, ChangesMetadata, topics::metadata_that_creates),
    kind(ApiKey::DESCRIBE_TOPIC_PARTITIONS, 3, Reads, topics::describe_partitions),
    kind(ApiKey::DESCRIBE_CONFIGS, 5, Reads, configs::describe),
    kind(ApiKey::ALTER_CONFIGS, 2, ChangesMetadata, configs::alter),
    kind(ApiKey::INCREMENTAL_ALTER_CONFIGS, 5, ChangesMetadata, configs::alter_incrementally),
    kind(ApiKey::LIST_CONFIG_RESOURCES, 1, Reads, configs::list_resources),
    kind(ApiKey::INIT_PRODUCER_ID, 1, Reads, records::init_producer_id),
    kind(ApiKey::PRODUCE, 25, ChangesData, records::produce),
    kind(ApiKey::FETCH, 12, Reads, records::fetch),
    kind(ApiKey::LIST_OFFSETS, 8, Reads, logs::list_offsets),
    kind(ApiKey::OFFSET_FOR_LEADER_EPOCH, 2, Reads, logs::epoch_end),
    kind(ApiKey::DELETE_RECORDS, 3, ChangesData, logs::delete_records),
    kind(ApiKey::DESCRIBE_PRODUCERS, 3, Reads, logs::describe_producers),
    kind(ApiKey::DESCRIBE_LOG_DIRS, 2, Reads, logs::describe_dirs),
    kind(ApiKey::ALTER_REPLICA_LOG_DIRS, 1, Reads, logs::alter_dirs),
    kind(ApiKey::OFFSET_COMMIT, 5, ChangesData, groups::commit),
    kind(ApiKey::OFFSET_FETCH, 4, Reads, groups::fetch),
    kind(ApiKey::OFFSET_DELETE, 2, ChangesData, groups::delete_offsets),
    kind(ApiKey::DELETE_GROUPS, 1, ChangesData, groups::delete),
    kind(ApiKey::DESCRIBE_GROUPS, 2, Reads, groups::describe),
    kind(ApiKey::LIST_GROUPS, 2, Reads, groups::list),
    // With one broker these change nothing.
    kind(ApiKey::ELECT_LEADERS, 1, Reads, replicas::elect),
    kind(ApiKey::ALTER_PARTITION_REASSIGNMENTS, 1, Reads, replicas::reassign),
    kind(ApiKey::LIST_PARTITION_REASSIGNMENTS, 1, Reads, replicas::list_reassignments),
    kind(ApiKey::UNREGISTER_BROKER, 1, Reads, replicas::unregister),
];

/// Drawn beside the others, in a sequence that has transactions.
const TRANSACTIONAL_KINDS: &[Kind] = &[
    kind(ApiKey::INIT_PRODUCER_ID, 1, ChangesData, transactions::init),
    kind(ApiKey::ADD_PARTITIONS_TO_TXN, 5, ChangesData, transactions::add_partitions),
    kind(ApiKey::ADD_OFFSETS_TO_TXN, 2, ChangesData, transactions::add_offsets),
    kind(ApiKey::PRODUCE, 12, ChangesData, transactions::produce),
    kind(ApiKey::TXN_OFFSET_COMMIT, 4, ChangesData, transactions::commit_offsets),
    kind(ApiKey::END_TXN, 7, ChangesData, transactions::end),
    kind(ApiKey::DESCRIBE_TRANSACTIONS, 2, Reads, transactions::describe),
    kind(ApiKey::LIST_TRANSACTIONS, 1, Reads, transactions::list),
];

/// The choices of one sequence. They follow from its seed and from what Kafka holds, and never from Bobbin's answers.
pub struct Draw<'a> {
    pub pair: &'a mut Pair,
    rng: Rng,
    /// Records' times start here: before any clock time, and too recently for retention to act.
    first_timestamp_ms: i64,
}

/// A topic as a request names it, and the partitions that the request is about.
struct Named<T> {
    name: Str,
    id: Uuid,
    partitions: Vec<T>,
}

impl<'a> Draw<'a> {
    pub fn new(pair: &'a mut Pair, seed: u64) -> Draw<'a> {
        Draw { pair, rng: Rng::with_seed(seed), first_timestamp_ms: now_ms() - 2 * HOUR_MS }
    }

    pub fn kind(&mut self) -> &'static Kind {
        if self.existing_topics().is_empty() && self.chance(50) {
            return &KINDS[0];
        }
        let more = if self.pair.has_transactions { TRANSACTIONAL_KINDS } else { &[] };
        let weighted: Vec<_> = KINDS.iter().chain(more).flat_map(|kind| vec![kind; kind.weight]).collect();
        self.pick(&weighted)
    }

    fn version<R: Request>(&mut self) -> i16 {
        self.rng.i16(R::VERSIONS)
    }

    /// At any version.
    fn send<R: Request<Response: Debug> + Debug>(&mut self, request: R) -> Exchange {
        let version = self.version::<R>();
        self.pair.send(&request, version)
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn mostly<T: Clone>(&mut self, usual: T, odd: &[T]) -> T {
        if self.chance(92) { usual } else { self.pick(odd) }
    }

    /// Mostly one to three, and now and then none.
    fn some<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let usual = self.pick(&[1, 1, 2, 3]);
        (0..self.mostly(usual, &[0, 4])).map(|_| item(self)).collect()
    }

    fn distinct<T: PartialEq>(&mut self, item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let mut kept = Vec::new();
        for item in self.some(item) {
            if !kept.contains(&item) {
                kept.push(item);
            }
        }
        kept
    }

    fn existing_topics(&self) -> Vec<Str> {
        TOPICS.into_iter().filter(|name| self.pair.topics.contains_key(*name)).map(Str::from).collect()
    }

    fn any_topic(&mut self) -> Str {
        let legal = self.pick(&TOPICS);
        self.mostly(legal, &ILLEGAL_TOPICS).into()
    }

    /// Mostly one that exists, and often the same, so that its logs grow.
    fn topic(&mut self) -> Str {
        let existing = self.existing_topics();
        match self.rng.u8(..10) {
            0..4 if !existing.is_empty() => existing[0].clone(),
            4..9 if !existing.is_empty() => self.pick(&existing),
            _ => self.any_topic(),
        }
    }

    /// For a topic that does not exist, a deleted topic's id or one that never was.
    fn topic_id(&mut self, name: &str) -> Uuid {
        if let Some(&(id, _)) = self.pair.topics.get(name) {
            return id;
        }
        let is_deleted = |id: &Uuid| self.pair.topics.values().all(|topic| topic.0 != *id);
        let ids: Vec<_> = self.pair.topic_ids.iter().map(|ids| ids.0).filter(is_deleted).chain([UNKNOWN_ID]).collect();
        self.pick(&ids)
    }

    fn partition_count(&self, topic: &str) -> i32 {
        self.pair.topics.get(topic).map_or(1, |topic| topic.1)
    }

    /// Some partitions of some topics, none of them twice.
    fn partitions<T>(&mut self, mut partition: impl FnMut(&mut Self, &Str, i32) -> T) -> Vec<Named<T>> {
        let mut topics: Vec<Named<T>> = Vec::new();
        for name in self.distinct(Self::topic) {
            let (id, count) = (self.topic_id(&name), self.partition_count(&name));
            let indexes = self.distinct(|draw| {
                let any = draw.rng.i32(0..count);
                let usual = draw.pick(&[0, any]);
                draw.mostly(usual, &[-1, count, i32::MAX])
            });
            let partitions = indexes.into_iter().map(|index| partition(self, &name, index)).collect();
            if topics.iter().all(|topic| topic.id != id) {
                topics.push(Named { name, id, partitions });
            }
        }
        topics
    }

    fn indexes(&mut self) -> Vec<Named<i32>> {
        self.partitions(|_, _, index| index)
    }

    /// No partition changes its leader, so 0 is the current one.
    fn leader_epoch(&mut self) -> i32 {
        let usual = self.pick(&[-1, 0]);
        self.mostly(usual, &[1, -2])
    }

    /// From a narrow range, so that records often share one.
    fn timestamp(&mut self) -> i64 {
        self.first_timestamp_ms + self.rng.i64(0..40)
    }
}

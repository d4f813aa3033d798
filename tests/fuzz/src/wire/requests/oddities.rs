//! Fills messages so that they get past a handler's first checks, and then surprise it.
//!
//! Most fields get a value that suits their name, or one that a response has given out. A few get an extreme.

use std::collections::BTreeMap;

use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::ConsumerProtocolSubscription;
use bobbin_protocol::{ErrorCode, Message, Records, Str, Uuid, Writer};
use bytes::Bytes;
use fastrand::Rng;

const TOPICS: &[&str] = &["odd-a", "odd-a", "odd-b"];

#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "cleanup.policy", "compression.type", "consumer.session.timeout.ms", "delete.retention.ms", "flush.ms",
    "max.compaction.lag.ms", "max.message.bytes", "message.timestamp.after.max.ms", "message.timestamp.type",
    "min.compaction.lag.ms", "retention.bytes", "retention.ms", "segment.bytes", "segment.jitter.ms", "segment.ms",
];

/// By how a field's name ends, or else by a part of its struct's name. The first that fits counts.
const TEXTS: &[(&str, &[&str])] = &[
    ("regex", &["odd.*", "(", r"\pL{1000}"]),
    ("pattern", &["odd.*", "(", r"\pL{1000}"]),
    ("assignor", &["uniform", "range"]),
    ("protocol_type", &["consumer"]),
    ("protocol_name", &["range"]),
    ("principal", &["User:odd-a"]),
    ("entity_type", &["user", "client-id"]),
    ("value", &["0", "1", "-1", "1048576", "2147483647", "9223372036854775807", "compact", "zstd", "LogAppendTime"]),
    ("key", &["odd-a", "producer_byte_rate", "request_percentage"]),
    ("resource_name", TOPICS),
    ("Protocol", &["range"]),
    ("Config", SETTINGS),
];

/// The same for numbers.
const NUMBERS: &[(&str, &[i64])] = &[
    ("acks", &[1, -1]),
    ("max_wait_ms", &[0, 1]),
    ("_ms", &[10, 10_000]),
    ("max_bytes", &[1, 1 << 20]),
    ("leader_epoch", &[-1, 0]),
    ("replica_id", &[-1]),
    ("session_id", &[0]),
    ("epoch", &[-1, 0, 0]),
    ("generation_id", &[-1, 1]),
    ("producer_id", &[-1, 0]),
    ("timestamp", &[-1, -2, -3, -4, 0]),
    ("replication_factor", &[-1, 1]),
    ("replicas", &[1]),
    ("broker_ids", &[1]),
    ("iterations", &[4096]),
    ("resource_type", &[2, 2, 3, 4, 32]),
    ("pattern_type", &[3, 4]),
    ("permission_type", &[2, 3]),
    ("operation", &[0, 1, 2, 3]),
    ("count", &[3, 4]),
    ("partitions", &[0, 1, 1]),
];

/// What responses give out, under the same names as in requests.
const LEARNED: &[&str] =
    &["member_id", "member_epoch", "generation_id", "producer_id", "producer_epoch", "session_id", "topic_id"];

/// A struct's name, and that of one of its fields.
#[derive(Clone, Copy)]
pub(super) struct Place(pub &'static str, pub &'static str);

impl Place {
    pub const TOP: Place = Place("", "");

    fn find<T>(self, table: &[(&str, &'static [T])]) -> Option<&'static [T]> {
        let fits = |name: &str| self.1.ends_with(name) || self.0.contains(name);
        table.iter().find(|(name, _)| fits(name)).map(|(_, values)| *values)
    }
}

#[derive(Clone, PartialEq)]
enum Known {
    Number(i64),
    Text(Str),
    Id(Uuid),
}

/// Makes the same messages from the same seed and the same responses.
pub struct Oddities {
    rng: Rng,
    /// One in so many fields of the present message is odd.
    rarity: u8,
    latest: BTreeMap<&'static str, Known>,
    spared: Uuid,
}

impl Oddities {
    pub fn new(seed: u64) -> Oddities {
        Oddities { rng: Rng::with_seed(seed), rarity: 1, latest: BTreeMap::new(), spared: Uuid::default() }
    }

    /// No message names this topic, whichever response does.
    pub fn sparing(self, topic: Uuid) -> Oddities {
        Oddities { spared: topic, ..self }
    }

    pub(super) fn message<M: Fill>(&mut self) -> M {
        self.rarity = self.pick(&[3, 10, 10, 30]);
        M::fill(self, Place::TOP)
    }

    fn is_odd(&mut self) -> bool {
        self.rng.u8(..self.rarity) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn learn(&mut self, Place(_, field): Place, value: Known) {
        let blanks = [Known::Number(-1), Known::Text("".into()), Known::Id(Uuid::default()), Known::Id(self.spared)];
        if LEARNED.contains(&field) && !blanks.contains(&value) {
            self.latest.insert(field, value);
        }
    }

    fn recall(&mut self, Place(_, field): Place) -> Option<Known> {
        self.latest.get(field).cloned().filter(|_| self.rng.u8(..4) > 0)
    }

    fn number(&mut self, place: Place, least: i64, most: i64) -> i64 {
        match self.recall(place) {
            _ if self.is_odd() => self.pick(&[least, least + 1, -2, -1, 0, most / 2 + 1, most - 1, most, most]),
            Some(Known::Number(number)) => number,
            _ => self.pick(place.find(NUMBERS).unwrap_or(&[0, 0, 1])),
        }
    }

    fn text(&mut self, place: Place) -> Str {
        match self.recall(place) {
            // With port 0, this leads nowhere.
            _ if place.1 == "host" => self.pick(&["127.0.0.1", "127.0.0.1/33", "127.0.0.1/0"]).into(),
            _ if self.is_odd() => self.odd_text(),
            Some(Known::Text(text)) => text,
            _ if place.1 == "member_id" => self.pick(&["", "odd-a"]).into(),
            _ => self.pick(place.find(TEXTS).unwrap_or(TOPICS)).into(),
        }
    }

    fn odd_text(&mut self) -> Str {
        let text = self.pick(&["", " ", ".", "..", "../a", "*", "\0", "a\nb", "\"<&", "語", "🧵", "-1", "x", "x"]);
        text.repeat(self.pick(&[1, 1, 1, 1, 1, 249, 250, 32_767])).into()
    }

    fn batch(&mut self) -> Bytes {
        let mut builder = BatchBuilder::new(self.pick(&Compression::ALL));
        let field = |name| Place("", name);
        let producer = ProducerRef {
            id: Fill::fill(self, field("producer_id")),
            epoch: Fill::fill(self, field("producer_epoch")),
        };
        builder.in_transaction(self.rng.bool().then_some(producer));
        builder.producer(producer.id, producer.epoch, Fill::fill(self, field("sequence")));
        for _ in 0..self.rng.u8(1..4) {
            let (key, value): (Option<Str>, Option<Str>) = (Fill::fill(self, Place::TOP), Fill::fill(self, Place::TOP));
            let (key, value) = (key.as_deref().map(str::as_bytes), value.as_deref().map(str::as_bytes));
            builder.push(Fill::fill(self, field("time")), key, value, &[]);
        }
        builder.finish()
    }
}

pub(super) trait Fill {
    fn fill(oddities: &mut Oddities, place: Place) -> Self;

    fn teach(&self, _: &mut Oddities, _: Place) {}
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Fill for $type {
            fn fill(oddities: &mut Oddities, place: Place) -> $type {
                oddities.number(place, <$type>::MIN.into(), <$type>::MAX.into()) as $type
            }

            fn teach(&self, oddities: &mut Oddities, place: Place) {
                oddities.learn(place, Known::Number((*self).into()));
            }
        }
    )*};
}

integers!(i8 i16 i32 i64);

/// Only ports have this type.
impl Fill for u16 {
    fn fill(_: &mut Oddities, _: Place) -> u16 {
        0
    }
}

impl Fill for bool {
    fn fill(oddities: &mut Oddities, _: Place) -> bool {
        oddities.rng.u8(..3) == 0
    }
}

impl Fill for f64 {
    fn fill(oddities: &mut Oddities, _: Place) -> f64 {
        oddities.pick(&[1.0, 1024.0, 0.0, -1.0, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN])
    }
}

impl Fill for ErrorCode {
    fn fill(oddities: &mut Oddities, place: Place) -> ErrorCode {
        ErrorCode(Fill::fill(oddities, place))
    }
}

impl Fill for Uuid {
    fn fill(oddities: &mut Oddities, place: Place) -> Uuid {
        match oddities.recall(place) {
            Some(Known::Id(id)) => id,
            _ => Uuid(oddities.pick(&[0, 0, 1, u128::MAX]).to_be_bytes()),
        }
    }

    fn teach(&self, oddities: &mut Oddities, place: Place) {
        oddities.learn(place, Known::Id(*self));
    }
}

impl Fill for Str {
    fn fill(oddities: &mut Oddities, place: Place) -> Str {
        oddities.text(place)
    }

    fn teach(&self, oddities: &mut Oddities, place: Place) {
        oddities.learn(place, Known::Text(self.clone()));
    }
}

/// The broker looks into a consumer's subscription.
impl Fill for Bytes {
    fn fill(oddities: &mut Oddities, place: Place) -> Bytes {
        if oddities.is_odd() {
            return Bytes::copy_from_slice(oddities.odd_text().as_bytes());
        }
        let (version, mut writer) = (oddities.rng.i16(0..5), Writer::default());
        ConsumerProtocolSubscription::fill(oddities, place).encode(&mut writer, version);
        [&version.to_be_bytes()[..], &writer.into_bytes()].concat().into()
    }
}

impl Fill for Records {
    fn fill(oddities: &mut Oddities, _: Place) -> Records {
        let count = if oddities.is_odd() { oddities.pick(&[0, 2]) } else { 1 };
        (0..count).map(|_| oddities.batch()).collect::<Vec<_>>().into()
    }
}

impl<T: Fill + Clone> Fill for Vec<T> {
    fn fill(oddities: &mut Oddities, place: Place) -> Vec<T> {
        if oddities.is_odd() {
            return vec![T::fill(oddities, place); oddities.pick(&[0, 0, 2, 5])];
        }
        let may_be_empty = ["assignments", "topic_partitions", "forgotten_topics_data"].contains(&place.1);
        let count = oddities.pick(if may_be_empty { &[0, 0, 1] } else { &[1, 1, 2] });
        (0..count).map(|_| T::fill(oddities, place)).collect()
    }

    fn teach(&self, oddities: &mut Oddities, place: Place) {
        self.iter().for_each(|item| item.teach(oddities, place));
    }
}

impl<T: Fill> Fill for Option<T> {
    fn fill(oddities: &mut Oddities, place: Place) -> Option<T> {
        // A quota for no name is for every client, the test's own included.
        (place.1 == "entity_name" || oddities.rng.u8(..3) > 0).then(|| T::fill(oddities, place))
    }

    fn teach(&self, oddities: &mut Oddities, place: Place) {
        self.iter().for_each(|item| item.teach(oddities, place));
    }
}

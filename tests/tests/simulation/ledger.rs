//! All that clients have been told about one partition. Whatever contradicts it is a failure.
//!
//! An acknowledgement and a read are the same kind of fact: this record is at this offset, for good. So one comparison
//! finds a lost acknowledged record, a read of something that was never committed, and replicas that disagree.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{ControlFlow, Range};

use bobbin_cluster::{Image, Partition, Topic};
use bobbin_protocol::batch::{self, BatchHeader, Marker, Record};
use bobbin_protocol::{ErrorCode, NodeId, Offset, PartitionId, Str};

use crate::shape::Kind;
use crate::transactions::{Number, Outcomes};

/// Which record of which writer this is. A writer's records must be stored in the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    pub writer: u32,
    pub number: u32,
}

impl Label {
    /// The start of the record's value.
    pub fn to_bytes(self) -> [u8; 8] {
        (u64::from(self.writer) << 32 | u64::from(self.number)).to_be_bytes()
    }

    fn of(value: &[u8]) -> Option<Label> {
        let both = u64::from_be_bytes(*value.first_chunk()?);
        Some(Label { writer: (both >> 32) as u32, number: both as u32 })
    }
}

struct Fact {
    key: Vec<u8>,
    value: Vec<u8>,
    role: Role,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Plain,
    InTransaction { producer_id: i64 },
    Marker { producer_id: i64 },
}

impl Role {
    fn of(batch: &BatchHeader) -> Role {
        match (batch.is_control(), batch.is_transactional()) {
            (true, _) => Role::Marker { producer_id: batch.producer_id },
            (false, true) => Role::InTransaction { producer_id: batch.producer_id },
            (false, false) => Role::Plain,
        }
    }
}

#[derive(Clone, Copy)]
enum Source {
    AcknowledgedBy(NodeId),
    ReadFrom(NodeId),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::AcknowledgedBy(node) => write!(f, "node {node} acknowledged"),
            Source::ReadFrom(node) => write!(f, "node {node} served"),
        }
    }
}

pub struct Ledger {
    pub topic: Str,
    pub id: PartitionId,
    pub kind: Kind,
    facts: RefCell<BTreeMap<i64, Fact>>,
    places: RefCell<BTreeMap<Label, i64>>,
    /// Offsets that a read stepped over, and where.
    skipped: RefCell<BTreeMap<i64, NodeId>>,
    /// For each transactional record that was served as stable: the lowest high watermark that it came with, and where.
    stable: RefCell<BTreeMap<i64, (i64, NodeId)>>,
    /// The furthest that DeleteRecords has been asked to go.
    trimmable: Cell<Offset>,
    writer_count: Cell<u32>,
}

impl Ledger {
    pub fn new(topic: &Topic, index: i32, kind: Kind) -> Ledger {
        let (facts, places, skipped, stable, writer_count) = Default::default();
        let (id, trimmable) = (PartitionId { topic: topic.id, index }, Offset(0).into());
        Ledger { topic: topic.name.clone(), id, kind, facts, places, skipped, stable, trimmable, writer_count }
    }

    pub fn topic_in<'a>(&self, image: &'a Image) -> Result<&'a Topic, ErrorCode> {
        image.topic_by_id(self.id.topic).map(|topic| &**topic).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    }

    pub fn partition_in<'a>(&self, image: &'a Image) -> Result<&'a Partition, ErrorCode> {
        image.partition(self.id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    }

    /// The label of a new writer's first record.
    pub fn new_writer(&self) -> Label {
        self.writer_count.update(|count| count + 1);
        Label { writer: self.writer_count.get(), number: 0 }
    }

    /// Everything below this is known to be committed.
    pub fn end(&self) -> Offset {
        Offset(self.facts.borrow().last_key_value().map_or(0, |(last, _)| last + 1))
    }

    /// `batch` is as its producer sent it.
    pub fn acknowledged(&self, node: NodeId, batch: &[u8], base: Offset) {
        let role = Role::of(&BatchHeader::parse(batch).expect("producers send whole batches"));
        each_record(batch, |record| self.learn(base.0 + record.offset.0, &record, role, Source::AcknowledgedBy(node)));
    }

    /// Takes the answer to a fetch at `from`. Gives the next offset to fetch, and how many offsets had no record.
    pub fn read(&self, node: NodeId, from: Offset, batches: &[u8]) -> (Offset, u64) {
        let (mut next, mut skipped) = (from.0, 0);
        for batch in batch::batches(batches) {
            let (header, batch) = batch.unwrap_or_else(|error| panic!("{self}: node {node} served no batch: {error}"));
            assert!(batch::verify_crc(batch).is_ok(), "{self}: node {node} served a damaged batch after {next}");
            assert!(header.last_offset().0 >= next, "{self}: node {node} served {header:?} where {next} was due");
            // Where its leader has emptied a marker, a follower may write an abort of its own (docs/compaction.md).
            let is_stand_in = self.kind == Kind::Compacted
                && Marker::parse(&header, batch).is_some_and(|it| it.coordinator_epoch < 0);
            each_record(batch, |record| {
                if !is_stand_in {
                    self.learn(record.offset.0, &record, Role::of(&header), Source::ReadFrom(node));
                }
                skipped += self.skip(node, next..record.offset.0);
                next = next.max(record.offset.0 + 1);
            });
            skipped += self.skip(node, next..header.last_offset().0 + 1);
            next = header.last_offset().0 + 1;
        }
        (Offset(next), skipped)
    }

    /// A consumer was served the record, and told to drop it.
    pub fn hidden(&self, node: NodeId, offset: Offset) {
        self.skip(node, offset.0..offset.0 + 1);
    }

    /// The record was served as stable, so its transaction's marker must lie below `high_watermark`.
    pub fn ended_below(&self, node: NodeId, offset: Offset, high_watermark: Offset) {
        let claim = (high_watermark.0, node);
        self.stable.borrow_mut().entry(offset.0).and_modify(|lowest| *lowest = claim.min(*lowest)).or_insert(claim);
    }

    /// Once the whole log has been read. An offset that nobody saw in time may have held the marker.
    pub fn check_markers(&self) {
        let facts = self.facts.borrow();
        for (&offset, &(end, node)) in self.stable.borrow().iter() {
            let Role::InTransaction { producer_id } = facts[&offset].role else { continue };
            let may_end = |at| facts.get(&at).is_none_or(|fact| fact.role == Role::Marker { producer_id });
            assert!((offset..end).any(may_end), "{self}: open: node {node} served {offset} with no marker below {end}");
        }
    }

    pub fn allow_trimming_to(&self, start: Offset) {
        self.trimmable.update(|allowed| allowed.max(start));
    }

    pub fn starts_at(&self, node: NodeId, start: Offset) {
        let is_allowed = self.kind == Kind::Expiring || start <= self.trimmable.get();
        assert!(is_allowed, "{self}: lost: node {node} starts at {start}, past {}", self.trimmable.get());
    }

    /// Once the whole log has been read: compaction may have removed any record but the last committed one of its key.
    pub fn check_compaction(&self, outcomes: &Outcomes) {
        let facts = self.facts.borrow();
        let counts = |(_, fact): &(&i64, &Fact)| match fact.role {
            Role::Plain => true,
            Role::InTransaction { .. } => {
                Number::of(self.kind, &fact.value).is_some_and(|it| outcomes.is_committed(it))
            }
            Role::Marker { .. } => false,
        };
        let latest: BTreeMap<_, _> = facts.iter().filter(counts).map(|(offset, fact)| (&fact.key, offset)).collect();
        for offset in latest.into_values() {
            if let Some(node) = self.skipped.borrow().get(offset) {
                panic!("{self}: lost: node {node} skipped offset {offset}, the last of its key");
            }
        }
    }

    fn skip(&self, node: NodeId, offsets: Range<i64>) -> u64 {
        assert!(offsets.is_empty() || self.kind.is_compacted(), "{self}: lost: node {node} skipped {offsets:?}");
        self.skipped.borrow_mut().extend(offsets.clone().map(|offset| (offset, node)));
        offsets.count() as u64
    }

    fn learn(&self, offset: i64, record: &Record<'_>, role: Role, source: Source) {
        let (key, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
        if let Some(known) = self.facts.borrow().get(&offset) {
            let (first, was, is) = (known.source, Label::of(&known.value), Label::of(value));
            let is_same = known.key == key && known.value == value && known.role == role;
            return assert!(is_same, "{self}: lost: at {offset}, {first} {was:?}, and {source} another record, {is:?}");
        }
        self.facts.borrow_mut().insert(offset, Fact { key: key.into(), value: value.into(), role, source });
        if let Some(label) = Label::of(value).filter(|_| !self.kind.is_internal()) {
            self.place(label, offset, source);
        }
    }

    fn place(&self, label: Label, offset: i64, source: Source) {
        let mut places = self.places.borrow_mut();
        if let Some(other) = places.get(&label) {
            panic!("{self}: doubled or moved: {label:?} was at {other}, and {source} it at {offset}");
        }
        let neighbours = [places.range(..label).next_back(), places.range(label..).next()];
        for (other, at) in neighbours.into_iter().flatten().filter(|(other, _)| other.writer == label.writer) {
            let is_in_order = other.cmp(&label) == at.cmp(&offset);
            assert!(is_in_order, "{self}: reordered: {other:?} is at {at}, and {source} {label:?} at {offset}");
        }
        places.insert(label, offset);
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.id.index)
    }
}

pub fn each_record(batch: &[u8], mut visit: impl FnMut(Record<'_>)) {
    let visit = |record: Record<'_>| {
        visit(record);
        ControlFlow::Continue(())
    };
    batch::for_each_record(batch, usize::MAX, visit).expect("a batch with a good checksum has good records");
}

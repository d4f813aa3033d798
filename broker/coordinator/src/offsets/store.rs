//! What a group's offset records add up to.
//!
//! Of the records for one partition that count, the last in the log stands. One that was written in a transaction counts
//! from its commit marker, but ranks by its own place. So compaction, which keeps the last, changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use bobbin_protocol::{Offset, Str, TopicId};

use crate::catalog::Catalog;
use crate::records::OffsetRecord;
use crate::step::Step;

#[derive(Default)]
pub(crate) struct Offsets {
    /// No topic is left without partitions, and no slot without a record.
    topics: BTreeMap<Str, BTreeMap<i32, Slot>>,
    /// Where each producer's open transaction has written, so that its marker need not search.
    written_by: BTreeMap<i64, BTreeSet<(Str, i32)>>,
}

/// The offsets of one partition.
#[derive(Default)]
pub(crate) struct Slot {
    committed: Option<OffsetRecord>,
    /// In the order of the log, and at most one for each producer.
    pending: Vec<Pending>,
}

struct Pending {
    producer_id: i64,
    /// `None` once a later record counts. The partition is unstable until the marker all the same, as in Kafka.
    record: Option<OffsetRecord>,
}

impl Slot {
    pub fn committed(&self) -> Option<&OffsetRecord> {
        self.committed.as_ref()
    }

    pub fn is_unstable(&self) -> bool {
        !self.pending.is_empty()
    }

    fn is_empty(&self) -> bool {
        self.committed.is_none() && self.pending.is_empty()
    }

    /// Lets `record` count. It is later in the log than the first `rank` pending ones.
    fn commit(&mut self, record: OffsetRecord, rank: usize) {
        self.committed = Some(record);
        self.pending[..rank].iter_mut().for_each(|earlier| earlier.record = None);
    }

    fn end_transaction(&mut self, producer_id: i64, is_commit: bool) {
        let Some(rank) = self.pending.iter().position(|pending| pending.producer_id == producer_id) else { return };
        if let Some(record) = self.pending.remove(rank).record.filter(|_| is_commit) {
            self.commit(record, rank);
        }
        self.pending.shrink_to_fit();
    }

    /// Drops the records that are not of the topic's `living` life, and says whether any is left.
    fn keep_life(&mut self, living: TopicId) -> bool {
        let pending = self.pending.iter_mut().map(|pending| &mut pending.record);
        let mut is_any_left = false;
        for record in pending.chain([&mut self.committed]) {
            // A record that was stored without an id belongs to the life that it is first seen with.
            record.take_if(|record| *record.topic_id.get_or_insert(living) != living);
            is_any_left |= record.is_some();
        }
        is_any_left
    }
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn len(&self) -> usize {
        self.topics.values().map(BTreeMap::len).sum()
    }

    pub fn get(&self, topic: &str, partition: i32) -> Option<&Slot> {
        self.topics.get(topic)?.get(&partition)
    }

    pub fn topics(&self) -> impl Iterator<Item = (&Str, &BTreeMap<i32, Slot>)> {
        self.topics.iter()
    }

    /// In order of topic and partition.
    pub fn committed_from<'a>(&'a self, place: (&'a str, i32)) -> impl Iterator<Item = (&'a Str, i32, Offset)> {
        let topics = self.topics.range::<str, _>((Bound::Included(place.0), Bound::Unbounded));
        topics.flat_map(move |(topic, partitions)| {
            let slots = partitions.range(if **topic == *place.0 { place.1 } else { i32::MIN }..);
            slots.filter_map(move |(&index, slot)| Some((topic, index, slot.committed()?.offset)))
        })
    }

    /// Takes the log's next record, which is pending if it was written in the transaction of a `producer`.
    pub fn put(&mut self, topic: &str, partition: i32, record: OffsetRecord, producer: Option<i64>) {
        let partitions = match self.topics.get_mut(topic) {
            Some(partitions) => partitions,
            None => self.topics.entry(Str::copy_from(topic)).or_default(),
        };
        let slot = partitions.entry(partition).or_default();
        let Some(producer_id) = producer else { return slot.commit(record, slot.pending.len()) };
        slot.pending.retain(|pending| pending.producer_id != producer_id);
        slot.pending.push(Pending { producer_id, record: Some(record) });
        self.written_by.entry(producer_id).or_default().insert((Str::copy_from(topic), partition));
    }

    /// Takes a tombstone, which also voids what is pending.
    pub fn remove(&mut self, topic: &str, partition: i32) {
        self.change(topic, partition, |slot| *slot = Slot::default());
    }

    pub fn end_transaction(&mut self, producer_id: i64, is_commit: bool) {
        for (topic, partition) in self.written_by.remove(&producer_id).unwrap_or_default() {
            self.change(&topic, partition, |slot| slot.end_transaction(producer_id, is_commit));
        }
    }

    fn change(&mut self, topic: &str, partition: i32, change: impl FnOnce(&mut Slot)) {
        let Some(partitions) = self.topics.get_mut(topic) else { return };
        let Some(slot) = partitions.get_mut(&partition) else { return };
        change(slot);
        if slot.is_empty() {
            partitions.remove(&partition);
        }
        if partitions.is_empty() {
            self.topics.remove(topic);
        }
    }

    /// Deletes the offsets that `doomed` picks. One whose tombstone does not fit in a batch stays, as it does in the log.
    pub fn delete_where(&mut self, step: &mut Step, doomed: impl Fn(&str, &Slot) -> bool) {
        self.topics.retain(|name, partitions| {
            partitions.retain(|&index, slot| !doomed(name, slot) || step.write_offset_tombstone(name, index).is_err());
            !partitions.is_empty()
        });
    }

    /// Deletes offsets whose topic is gone, or has been made again: they would make a consumer skip the new records.
    pub fn forget_deleted_topics(&mut self, step: &mut Step, catalog: &impl Catalog) {
        self.topics.retain(|name, partitions| {
            let living = catalog.by_name(name).map(|facts| facts.id);
            partitions.retain(|&index, slot| {
                let is_current = living.is_some_and(|living| slot.keep_life(living));
                if !is_current {
                    // If not even a tombstone fits, the next load finds the offset stale again.
                    let _ = step.write_offset_tombstone(name, index);
                }
                is_current
            });
            !partitions.is_empty()
        });
    }
}

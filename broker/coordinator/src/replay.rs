//! Rebuilds a coordinator from its log.

use std::collections::BTreeMap;

use bobbin_protocol::Str;

use crate::config::Config;
use crate::coordinator::Coordinator;
use crate::membership::StoredMembership;
use crate::offsets::{Offsets, OpenTransactions};
use crate::outbox::Now;
use crate::records::{GroupRecord, Key, OffsetRecord, RecordError};

/// Takes a partition's records in order. Only the last for each key counts, so compaction changes nothing.
#[derive(Default)]
pub struct Replay {
    groups: BTreeMap<Str, Stored>,
    transactions: OpenTransactions,
}

#[derive(Default)]
struct Stored {
    membership: StoredMembership,
    offsets: Offsets,
}

impl Replay {
    /// Applies one record. After an error, nothing has changed.
    pub fn apply(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<(), RecordError> {
        self.take(None, key, value)
    }

    /// Applies a record of a transactional batch. Only an offset waits for the marker, as in Kafka.
    pub fn apply_in_transaction(
        &mut self,
        producer_id: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<(), RecordError> {
        self.take(Some(producer_id), key, value)
    }

    pub fn end_transaction(&mut self, producer_id: i64, is_commit: bool) {
        for group in self.transactions.end(producer_id) {
            self.update(group, |stored| stored.offsets.end_transaction(producer_id, is_commit));
        }
    }

    fn take(&mut self, producer: Option<i64>, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<(), RecordError> {
        match Key::parse(key.unwrap_or_default())? {
            Key::Group(group) => {
                let record = value.map(GroupRecord::parse).transpose()?;
                self.update(group, |stored| stored.membership.classic = record);
            }
            Key::Consumer { group, key } => {
                self.update(group, |stored| stored.membership.consumer.apply(key, value))?
            }
            Key::Offset { group, topic, partition } => match value.map(OffsetRecord::parse).transpose()? {
                Some(record) => {
                    producer.into_iter().for_each(|producer_id| self.transactions.add(producer_id, &group));
                    self.update(group, |stored| stored.offsets.put(&topic, partition, record, producer));
                }
                None => self.update(group, |stored| stored.offsets.remove(&topic, partition)),
            },
        }
        Ok(())
    }

    /// A deleted group is dropped at once, so that a log full of them takes no memory to load.
    fn update<T>(&mut self, group: Str, change: impl FnOnce(&mut Stored) -> T) -> T {
        let stored = self.groups.entry(group.clone()).or_default();
        let outcome = change(stored);
        if stored.membership.is_empty() && stored.offsets.is_empty() {
            self.groups.remove(&group);
        }
        outcome
    }

    /// Every member's session starts afresh at `now`, since nobody could send heartbeats meanwhile.
    ///
    /// The coordinator may come with records to append, which tidy up after an event that the log holds only part of.
    pub fn finish(self, config: Config, now: Now) -> Coordinator {
        let mut coordinator = Coordinator::resuming(config, self.transactions);
        for (id, Stored { membership, offsets }) in self.groups {
            coordinator.restore(now, &id, membership, offsets);
        }
        coordinator
    }
}

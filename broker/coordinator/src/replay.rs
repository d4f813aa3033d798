//! Rebuilds a coordinator from its log.

use std::collections::BTreeMap;

use bobbin_protocol::Str;

use crate::config::Config;
use crate::coordinator::Coordinator;
use crate::offsets::Offsets;
use crate::records::{GroupRecord, Key, OffsetRecord, RecordError};
use crate::step::Now;

/// Takes a partition's records in order. Only the last for each key counts, so compaction changes nothing.
#[derive(Default)]
pub struct Replay {
    groups: BTreeMap<Str, Stored>,
}

#[derive(Default)]
struct Stored {
    /// A group that only ever committed offsets has none.
    record: Option<GroupRecord>,
    offsets: Offsets,
}

impl Replay {
    /// Applies one record. After an error, nothing has changed.
    pub fn apply(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<(), RecordError> {
        match Key::parse(key.unwrap_or_default())? {
            Key::Group(group) => {
                let record = value.map(GroupRecord::parse).transpose()?;
                self.update(group, |stored| stored.record = record);
            }
            Key::Offset { group, topic, partition } => {
                let record = value.map(OffsetRecord::parse).transpose()?;
                self.update(group, |stored| stored.offsets.set(&topic, partition, record));
            }
        }
        Ok(())
    }

    /// A deleted group is dropped at once, so that a log full of them takes no memory to load.
    fn update(&mut self, group: Str, change: impl FnOnce(&mut Stored)) {
        let stored = self.groups.entry(group.clone()).or_default();
        change(stored);
        if stored.record.is_none() && stored.offsets.is_empty() {
            self.groups.remove(&group);
        }
    }

    /// Every member's session starts afresh at `now`, since nobody could send heartbeats meanwhile.
    pub fn finish(self, config: Config, now: Now) -> Coordinator {
        let mut coordinator = Coordinator::new(config);
        for (id, Stored { record, offsets }) in self.groups {
            coordinator.restore(now, id, record, offsets);
        }
        coordinator
    }
}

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
                self.groups.entry(group).or_default().record = record;
            }
            Key::Offset { group, topic, partition } => {
                let record = value.map(OffsetRecord::parse).transpose()?;
                self.groups.entry(group).or_default().offsets.set(&topic, partition, record);
            }
        }
        Ok(())
    }

    /// Every member's session starts afresh at `now`, since nobody could send heartbeats meanwhile.
    pub fn finish(self, config: Config, now: Now) -> Coordinator {
        let mut coordinator = Coordinator::new(config);
        for (id, Stored { record, offsets }) in self.groups {
            if record.is_some() || !offsets.is_empty() {
                coordinator.restore(now, id, record, offsets);
            }
        }
        coordinator
    }
}

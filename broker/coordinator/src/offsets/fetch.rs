//! OffsetFetch, once the group has checked its sender.

use std::collections::BTreeSet;

use bobbin_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use bobbin_protocol::messages::offset_fetch_response::{OffsetFetchResponsePartitions, OffsetFetchResponseTopics};
use bobbin_protocol::{ErrorCode, LeaderEpoch};

use super::store::Slot;
use super::{Offsets, TOPIC_ID_VERSION, resolve};
use crate::catalog::Catalog;

pub(crate) fn fetch(
    offsets: &Offsets,
    request: &OffsetFetchRequestGroup,
    require_stable: bool,
    version: i16,
    catalog: &impl Catalog,
) -> Vec<OffsetFetchResponseTopics> {
    match &request.topics {
        Some(topics) => fetch_named(offsets, topics, require_stable, version, catalog),
        None => fetch_all(offsets, require_stable, catalog),
    }
}

/// The offsets asked for, in the order asked. A partition named twice is answered once: its metadata may be a thousand
/// times the size of the question.
fn fetch_named(
    offsets: &Offsets,
    topics: &[OffsetFetchRequestTopics],
    require_stable: bool,
    version: i16,
    catalog: &impl Catalog,
) -> Vec<OffsetFetchResponseTopics> {
    let mut answered = BTreeSet::new();
    let topics = topics.iter().map(|topic| {
        let facts = resolve(catalog, version, &topic.name, topic.topic_id);
        let partitions = topic.partition_indexes.iter().filter_map(|&index| match facts {
            Ok(facts) => {
                let slot = offsets.get(facts.name, index);
                (slot.is_none() || answered.insert((facts.id, index))).then(|| fetched(index, slot, require_stable))
            }
            Err(code) => Some(no_offset(index, if version >= TOPIC_ID_VERSION { code } else { ErrorCode::NONE })),
        });
        OffsetFetchResponseTopics {
            name: topic.name.clone(),
            topic_id: topic.topic_id,
            partitions: partitions.collect(),
        }
    });
    topics.collect()
}

/// As in Kafka, this leaves out a partition whose only offset is pending.
fn fetch_all(offsets: &Offsets, require_stable: bool, catalog: &impl Catalog) -> Vec<OffsetFetchResponseTopics> {
    let topics = offsets.topics().filter_map(|(name, slots)| {
        let committed = slots.iter().filter(|(_, slot)| slot.committed().is_some());
        Some(OffsetFetchResponseTopics {
            name: name.clone(),
            topic_id: catalog.by_name(name)?.id.0,
            partitions: committed.map(|(&index, slot)| fetched(index, Some(slot), require_stable)).collect(),
        })
    });
    topics.filter(|topic| !topic.partitions.is_empty()).collect()
}

fn fetched(partition_index: i32, slot: Option<&Slot>, require_stable: bool) -> OffsetFetchResponsePartitions {
    if require_stable && slot.is_some_and(Slot::is_unstable) {
        return no_offset(partition_index, ErrorCode::UNSTABLE_OFFSET_COMMIT);
    }
    let Some(record) = slot.and_then(Slot::committed) else { return no_offset(partition_index, ErrorCode::NONE) };
    OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: record.offset.0,
        committed_leader_epoch: record.leader_epoch.0,
        metadata: Some(record.metadata.clone()),
        error_code: ErrorCode::NONE,
    }
}

fn no_offset(partition_index: i32, error_code: ErrorCode) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: -1,
        committed_leader_epoch: LeaderEpoch::UNKNOWN.0,
        metadata: Some("".into()),
        error_code,
    }
}

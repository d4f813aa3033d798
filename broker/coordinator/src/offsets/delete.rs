//! OffsetDelete.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::offset_delete_request::OffsetDeleteRequestTopic;
use bobbin_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};

use super::Offsets;
use crate::catalog::Catalog;
use crate::step::Step;

/// Deletes the offsets that an OffsetDelete names, but for those of topics that are `in_use`.
pub(crate) fn delete(
    step: &mut Step,
    offsets: &mut Offsets,
    topics: &[OffsetDeleteRequestTopic],
    catalog: &impl Catalog,
    in_use: impl Fn(&str) -> bool,
) -> Vec<OffsetDeleteResponseTopic> {
    let exists = |at: &OffsetDeleteResponsePartition| at.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    let mut answers = Vec::new();
    for OffsetDeleteRequestTopic { name, partitions } in topics {
        let facts = catalog.by_name(name);
        let partitions = partitions.iter().map(|partition| partition.partition_index).map(|partition_index| {
            let error_code = match facts.is_some_and(|facts| facts.has_partition(partition_index)) {
                false => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                true if in_use(name) => ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
                true => delete_one(step, offsets, name, partition_index),
            };
            OffsetDeleteResponsePartition { partition_index, error_code }
        });
        let mut partitions: Vec<_> = partitions.collect();
        // Kafka answers first for what does not exist.
        partitions.sort_by_key(exists);
        if facts.is_none() || !partitions.is_empty() {
            answers.push(OffsetDeleteResponseTopic { name: name.clone(), partitions });
        }
    }
    answers.sort_by_key(|topic| topic.partitions.first().is_some_and(exists));
    answers
}

fn delete_one(step: &mut Step, offsets: &mut Offsets, topic: &str, partition: i32) -> ErrorCode {
    if offsets.get(topic, partition).is_some() && step.write_offset_tombstone(topic, partition).is_err() {
        return ErrorCode::UNKNOWN_SERVER_ERROR;
    }
    offsets.remove(topic, partition);
    ErrorCode::NONE
}

//! OffsetCommit, once the group has checked its sender.

use std::collections::BTreeMap;

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use bobbin_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use bobbin_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Offset, Str, TopicId};

use super::{Offsets, resolve};
use crate::catalog::{Catalog, TopicFacts};
use crate::records::{MAX_STRING_BYTES, OffsetRecord};
use crate::step::Step;

/// Each of a commit's records repeats the group's name. This allows a 40-byte name with 100,000 partitions.
const MAX_REPEATED_NAME_BYTES: usize = 4 << 20;

/// An OffsetCommit, or a TxnOffsetCommit in the shape of one.
#[derive(Clone, Copy)]
pub(crate) struct Commit<'a> {
    pub request: &'a OffsetCommitRequest,
    /// Of OffsetCommit.
    pub version: i16,
    pub transaction: Option<ProducerRef>,
}

impl<'a> Commit<'a> {
    /// Those of its partitions that exist.
    pub fn partitions(self, catalog: &'a impl Catalog) -> impl Iterator<Item = (TopicId, i32)> {
        let topics = self.request.topics.iter().filter_map(move |topic| {
            Some((resolve(catalog, self.version, &topic.name, topic.topic_id).ok()?, &topic.partitions))
        });
        topics.flat_map(|(facts, partitions)| {
            let indexes = partitions.iter().map(|partition| partition.partition_index);
            indexes.filter(move |&index| facts.has_partition(index)).map(move |index| (facts.id, index))
        })
    }

    pub fn store(self, step: &mut Step, offsets: &mut Offsets, catalog: &impl Catalog) -> OffsetCommitResponse {
        let Commit { request, version, transaction } = self;
        // Each record repeats the group's name, so a partition named many times is written once, with its last offset.
        let mut accepted = BTreeMap::new();
        let mut response = answer_commit(request, version, catalog, |topic, partition| {
            let record = offset_record(step, request, topic.id, partition)?;
            accepted.insert((topic.name, partition.partition_index), record);
            Ok(())
        });
        let mut all_fit = request.group_id.len() * accepted.len() <= MAX_REPEATED_NAME_BYTES;
        for ((topic, partition), record) in accepted {
            all_fit = all_fit && step.write_offset(topic, partition, &record, transaction).is_ok();
            if all_fit {
                offsets.put(topic, partition, record, transaction.map(|producer| producer.id));
            }
        }
        if !all_fit {
            let partitions = response.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            for partition in partitions.filter(|partition| !partition.error_code.is_error()) {
                partition.error_code = ErrorCode::INVALID_COMMIT_OFFSET_SIZE;
            }
        }
        response
    }
}

/// Answers a commit with `code` for each partition that exists.
pub fn refuse_commit(
    request: &OffsetCommitRequest,
    version: i16,
    catalog: &impl Catalog,
    code: ErrorCode,
) -> OffsetCommitResponse {
    answer_commit(request, version, catalog, |_, _| Err(code))
}

/// Answers each partition of a commit: with its own error if it does not exist, otherwise as `judge` says.
fn answer_commit<'a>(
    request: &OffsetCommitRequest,
    version: i16,
    catalog: &'a impl Catalog,
    mut judge: impl FnMut(TopicFacts<'a>, &OffsetCommitRequestPartition) -> Result<(), ErrorCode>,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let facts = resolve(catalog, version, &topic.name, topic.topic_id);
        let partitions = topic.partitions.iter().map(|partition| {
            let verdict = facts.and_then(|facts| match facts.has_partition(partition.partition_index) {
                true => judge(facts, partition),
                false => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            });
            let error_code = verdict.err().unwrap_or(ErrorCode::NONE);
            OffsetCommitResponsePartition { partition_index: partition.partition_index, error_code }
        });
        OffsetCommitResponseTopic {
            name: topic.name.clone(),
            topic_id: topic.topic_id,
            partitions: partitions.collect(),
        }
    });
    OffsetCommitResponse { topics: topics.collect(), ..Default::default() }
}

fn offset_record(
    step: &Step,
    request: &OffsetCommitRequest,
    topic_id: TopicId,
    partition: &OffsetCommitRequestPartition,
) -> Result<OffsetRecord, ErrorCode> {
    let metadata = partition.committed_metadata.as_deref().unwrap_or_default();
    // Despite the setting's name, Kafka counts Java characters.
    if metadata.len() > MAX_STRING_BYTES || metadata.encode_utf16().count() > step.config.max_offset_metadata_bytes {
        return Err(ErrorCode::OFFSET_METADATA_TOO_LARGE);
    }
    let now_ms = step.now.wall_clock_ms;
    Ok(OffsetRecord {
        offset: Offset(partition.committed_offset),
        leader_epoch: LeaderEpoch(partition.committed_leader_epoch),
        metadata: Str::copy_from(metadata),
        committed_at_ms: now_ms,
        expires_at_ms: (request.retention_time_ms != -1).then(|| now_ms.saturating_add(request.retention_time_ms)),
        topic_id: Some(topic_id),
    })
}

//! One group's committed offsets.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use bobbin_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use bobbin_protocol::messages::offset_delete_request::OffsetDeleteRequestTopic;
use bobbin_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestTopics;
use bobbin_protocol::messages::offset_fetch_response::{OffsetFetchResponsePartitions, OffsetFetchResponseTopics};
use bobbin_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Offset, Str, TopicId, Uuid};

use crate::records::{MAX_STRING_BYTES, OffsetRecord};
use crate::step::Step;

/// From this version, OffsetCommit and OffsetFetch name a topic by its id.
const TOPIC_ID_VERSION: i16 = 10;

/// Each of a commit's records repeats the group's name. This allows a 40-byte name with 100,000 partitions.
const MAX_REPEATED_NAME_BYTES: usize = 4 << 20;

/// The topics that exist.
pub trait Catalog {
    fn by_name(&self, name: &str) -> Option<TopicFacts<'_>>;
    fn by_id(&self, id: TopicId) -> Option<TopicFacts<'_>>;
}

/// What a coordinator needs to know of a topic.
#[derive(Clone, Copy)]
pub struct TopicFacts<'a> {
    pub id: TopicId,
    pub name: &'a str,
    pub partition_count: usize,
}

fn resolve<'a>(catalog: &'a impl Catalog, version: i16, name: &str, id: Uuid) -> Result<TopicFacts<'a>, ErrorCode> {
    if version >= TOPIC_ID_VERSION {
        catalog.by_id(TopicId(id)).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    } else {
        catalog.by_name(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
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
            let verdict = facts.and_then(|facts| match usize::try_from(partition.partition_index) {
                Ok(index) if index < facts.partition_count => judge(facts, partition),
                _ => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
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

/// By topic name, then partition. No topic is left without partitions.
#[derive(Default)]
pub(crate) struct Offsets(BTreeMap<Str, BTreeMap<i32, OffsetRecord>>);

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    pub fn set(&mut self, topic: &str, partition: i32, record: Option<OffsetRecord>) {
        match (self.0.get_mut(topic), record) {
            (Some(partitions), Some(record)) => drop(partitions.insert(partition, record)),
            (None, Some(record)) => drop(self.0.insert(Str::copy_from(topic), BTreeMap::from([(partition, record)]))),
            (Some(partitions), None) => {
                partitions.remove(&partition);
                if partitions.is_empty() {
                    self.0.remove(topic);
                }
            }
            (None, None) => {}
        }
    }

    /// Stores the offsets of a commit whose sender has been checked.
    pub fn commit(
        &mut self,
        step: &mut Step,
        request: &OffsetCommitRequest,
        version: i16,
        catalog: &impl Catalog,
    ) -> OffsetCommitResponse {
        // Each record repeats the group's name, so a partition named many times is written once, with its last offset.
        let mut accepted = BTreeMap::new();
        let mut response = answer_commit(request, version, catalog, |topic, partition| {
            let record = offset_record(step, request, topic.id, partition)?;
            accepted.insert((topic.name, partition.partition_index), record);
            Ok(())
        });
        let mut all_fit = request.group_id.len() * accepted.len() <= MAX_REPEATED_NAME_BYTES;
        for ((topic, partition), record) in accepted {
            all_fit = all_fit && step.write_offset(topic, partition, Some(&record)).is_ok();
            if all_fit {
                self.set(topic, partition, Some(record));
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

    /// The offsets asked for, in the order asked. A partition named twice is answered once: its metadata may be a
    /// thousand times the size of the question.
    pub fn fetch(
        &self,
        topics: &[OffsetFetchRequestTopics],
        version: i16,
        catalog: &impl Catalog,
    ) -> Vec<OffsetFetchResponseTopics> {
        let mut answered = BTreeSet::new();
        let topics = topics.iter().map(|topic| {
            let facts = resolve(catalog, version, &topic.name, topic.topic_id);
            let stored = facts.ok().and_then(|facts| self.0.get(facts.name));
            let error_code = facts.err().filter(|_| version >= TOPIC_ID_VERSION).unwrap_or(ErrorCode::NONE);
            let partitions = topic.partition_indexes.iter().filter_map(|&index| {
                let record = stored.and_then(|partitions| partitions.get(&index));
                let repeated = record.is_some() && !answered.insert((facts.ok().map(|facts| facts.id), index));
                (!repeated).then(|| OffsetFetchResponsePartitions { error_code, ..fetched(index, record) })
            });
            OffsetFetchResponseTopics {
                name: topic.name.clone(),
                topic_id: topic.topic_id,
                partitions: partitions.collect(),
            }
        });
        topics.collect()
    }

    pub fn fetch_all(&self, catalog: &impl Catalog) -> Vec<OffsetFetchResponseTopics> {
        let topics = self.0.iter().filter_map(|(name, partitions)| {
            Some(OffsetFetchResponseTopics {
                name: name.clone(),
                topic_id: catalog.by_name(name)?.id.0,
                partitions: partitions.iter().map(|(&index, record)| fetched(index, Some(record))).collect(),
            })
        });
        topics.collect()
    }

    /// Deletes the offsets that an OffsetDelete names, but for those of topics that are `in_use`.
    pub fn delete(
        &mut self,
        step: &mut Step,
        topics: &[OffsetDeleteRequestTopic],
        catalog: &impl Catalog,
        in_use: impl Fn(&str) -> bool,
    ) -> Vec<OffsetDeleteResponseTopic> {
        let exists = |at: &OffsetDeleteResponsePartition| at.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        let mut answers = Vec::new();
        for OffsetDeleteRequestTopic { name, partitions } in topics {
            let count = catalog.by_name(name).map(|facts| facts.partition_count);
            let partitions = partitions.iter().map(|partition| partition.partition_index).map(|partition_index| {
                let error_code = match usize::try_from(partition_index).is_ok_and(|index| index < count.unwrap_or(0)) {
                    false => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                    true if in_use(name) => ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
                    true => self.delete_one(step, name, partition_index),
                };
                OffsetDeleteResponsePartition { partition_index, error_code }
            });
            let mut partitions: Vec<_> = partitions.collect();
            // Kafka answers first for what does not exist.
            partitions.sort_by_key(exists);
            if count.is_none() || !partitions.is_empty() {
                answers.push(OffsetDeleteResponseTopic { name: name.clone(), partitions });
            }
        }
        answers.sort_by_key(|topic| topic.partitions.first().is_some_and(exists));
        answers
    }

    fn delete_one(&mut self, step: &mut Step, topic: &str, partition: i32) -> ErrorCode {
        let is_stored = self.0.get(topic).is_some_and(|partitions| partitions.contains_key(&partition));
        if is_stored && step.write_offset(topic, partition, None).is_err() {
            return ErrorCode::UNKNOWN_SERVER_ERROR;
        }
        self.set(topic, partition, None);
        ErrorCode::NONE
    }

    /// Deletes the offsets that `doomed` picks. One whose tombstone does not fit in a batch stays, as it does in the log.
    pub fn delete_where(&mut self, step: &mut Step, doomed: impl Fn(&str, &OffsetRecord) -> bool) {
        self.0.retain(|name, partitions| {
            partitions.retain(|&index, record| !doomed(name, record) || step.write_offset(name, index, None).is_err());
            !partitions.is_empty()
        });
    }

    /// Deletes offsets whose topic is gone, or has been made again: they would make a consumer skip the new records.
    pub fn forget_deleted_topics(&mut self, step: &mut Step, catalog: &impl Catalog) {
        self.0.retain(|name, partitions| {
            let living = catalog.by_name(name).map(|facts| facts.id);
            partitions.retain(|&index, record| {
                // A record that was stored without an id belongs to the life that it is first seen with.
                record.topic_id = record.topic_id.or(living);
                let current = living.is_some() && record.topic_id == living;
                if !current {
                    // If not even a tombstone fits, the next load finds the offset stale again.
                    let _ = step.write_offset(name, index, None);
                }
                current
            });
            !partitions.is_empty()
        });
    }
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

fn fetched(partition_index: i32, record: Option<&OffsetRecord>) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: record.map_or(-1, |record| record.offset.0),
        committed_leader_epoch: record.map_or(LeaderEpoch::UNKNOWN, |record| record.leader_epoch).0,
        metadata: Some(record.map(|record| record.metadata.clone()).unwrap_or_default()),
        error_code: ErrorCode::NONE,
    }
}

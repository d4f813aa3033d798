//! Writes records to one topic: each once and in order, however often a request has to be sent (KIP-98).

use std::collections::{BTreeMap, VecDeque};

use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use bobbin_protocol::messages::produce_response::PartitionProduceResponse;
use bobbin_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use bobbin_protocol::{ApiKey, ErrorCode, NodeId, Str};
use bytes::Bytes;

use crate::{Cluster, Error, Target, Topic, TopicPartition};

/// A quarter of the default `max.message.bytes`.
const BATCH_BYTES: usize = 256 << 10;
/// Version 13 names topics by their ids.
const LAST_PRODUCE_VERSION: i16 = 12;
const ALL_IN_SYNC: i16 = -1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewRecord {
    /// Without one, the key decides as it does for Java's producer. Without a key, each flush takes another partition.
    pub partition: Option<i32>,
    pub timestamp_ms: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

pub struct Producer {
    topic: Topic,
    identity: ProducerRef,
    compression: Compression,
    queues: BTreeMap<i32, Queue>,
    /// Chooses the partition of records that have no key.
    turn: usize,
    acknowledged: u64,
}

#[derive(Default)]
struct Queue {
    records: VecDeque<NewRecord>,
    next_sequence: i32,
    /// Set once the topic has refused a batch for its size. It halves with each refusal, and grows with each success.
    most_records: Option<usize>,
    /// A batch of so many of the first records. The leader knows a repeat only if it holds the same ones.
    sent: Option<(Bytes, usize)>,
}

impl Producer {
    pub fn new(cluster: &mut Cluster, topic: &str, compression: Compression) -> Result<Producer, Error> {
        let topic = cluster.topic(topic)?;
        let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        let identity = cluster.retry(|cluster| {
            let response = cluster.call(Target::Any, &request)?;
            Error::check(format_args!("writing to topic {}", topic.name), response.error_code, None)?;
            Ok(ProducerRef { id: response.producer_id, epoch: response.producer_epoch })
        })?;
        // Each producer has another id, so many short runs do not all fill the first partition.
        let (queues, turn) = (BTreeMap::new(), identity.id as usize);
        Ok(Producer { topic, identity, compression, queues, turn, acknowledged: 0 })
    }

    /// Holds the record until the next [`flush`](Self::flush).
    pub fn push(&mut self, record: NewRecord) -> Result<(), Error> {
        let index = record.partition.unwrap_or_else(|| self.choose(record.key.as_deref()));
        if self.topic.partition(index).is_none() {
            let partition = TopicPartition::new(&self.topic.name, index);
            return Err(Error::refused(partition, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
        }
        self.queues.entry(index).or_default().records.push_back(record);
        Ok(())
    }

    /// Returns once every in-sync replica has every record.
    pub fn flush(&mut self, cluster: &mut Cluster) -> Result<(), Error> {
        while self.queues.values().any(|queue| !queue.records.is_empty()) {
            cluster.retry(|cluster| self.round(cluster))?;
        }
        self.turn = self.turn.wrapping_add(1);
        Ok(())
    }

    /// How many records are known to be written.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    fn choose(&self, key: Option<&[u8]>) -> i32 {
        let partitions = &self.topic.partitions;
        let count = partitions.len().max(1);
        if let Some(key) = key {
            return ((murmur2(key) & 0x7fff_ffff) as usize % count) as i32;
        }
        let mut from_turn = partitions.iter().skip(self.turn % count).chain(partitions);
        from_turn.find(|partition| partition.leader.is_some()).map_or(0, |partition| partition.index)
    }

    /// Sends one batch of each partition.
    fn round(&mut self, cluster: &mut Cluster) -> Result<(), Error> {
        self.topic = cluster.topic(&self.topic.name)?;
        let (mut leaders, mut outcome) = (BTreeMap::<NodeId, Vec<_>>::new(), Ok(()));
        for (&index, queue) in self.queues.iter_mut().filter(|(_, queue)| !queue.records.is_empty()) {
            let Some(leader) = self.topic.partition(index).and_then(|partition| partition.leader) else {
                outcome =
                    Err(Error::refused(TopicPartition::new(&self.topic.name, index), ErrorCode::LEADER_NOT_AVAILABLE));
                continue;
            };
            let records = Some(queue.batch(self.identity, self.compression).into());
            leaders.entry(leader).or_default().push(PartitionProduceData { index, records });
        }
        let (name, timeout_ms) = (Str::copy_from(&self.topic.name), cluster.timeout_ms());
        let requests = leaders.into_iter().map(|(leader, partition_data)| {
            let topic_data = vec![TopicProduceData { name: name.clone(), partition_data, ..Default::default() }];
            (leader, ProduceRequest { transactional_id: None, acks: ALL_IN_SYNC, timeout_ms, topic_data })
        });
        for (_, response) in cluster.call_each(requests, 0..=LAST_PRODUCE_VERSION) {
            let settled = response.and_then(|response| {
                let answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
                answers.map(|answer| self.settle(answer)).fold(Ok(()), Result::and)
            });
            outcome = outcome.and(settled);
        }
        let is_unanswered = self.queues.values().any(|queue| queue.sent.is_some());
        outcome.and(if is_unanswered { Err(Error::Incomplete(ApiKey::PRODUCE)) } else { Ok(()) })
    }

    fn settle(&mut self, answer: &PartitionProduceResponse) -> Result<(), Error> {
        let Some(queue) = self.queues.get_mut(&answer.index) else { return Ok(()) };
        let Some((_, count)) = queue.sent else { return Ok(()) };
        match answer.error_code {
            ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER => {
                queue.records.drain(..count);
                queue.next_sequence = queue.next_sequence.wrapping_add(count as i32) & i32::MAX;
                queue.most_records = queue.most_records.map(|most| most.saturating_add(most.div_ceil(8)));
                self.acknowledged += count as u64;
            }
            ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE if count > 1 => {
                queue.most_records = Some(count / 2)
            }
            code => {
                let of_record = answer.record_errors.first().and_then(|it| it.batch_index_error_message.as_deref());
                let partition = TopicPartition::new(&self.topic.name, answer.index);
                return Error::check_leader(&partition, code, of_record.or(answer.error_message.as_deref()));
            }
        }
        queue.sent = None;
        Ok(())
    }
}

impl Queue {
    fn batch(&mut self, producer: ProducerRef, compression: Compression) -> Bytes {
        let build = || {
            let (mut builder, mut count) = (BatchBuilder::new(compression), 0);
            builder.producer(producer.id, producer.epoch, self.next_sequence);
            for record in &self.records {
                if builder.len() >= BATCH_BYTES || Some(count) == self.most_records {
                    break;
                }
                let headers: Vec<_> = record.headers.iter().map(|(key, value)| (&**key, value.as_deref())).collect();
                builder.push(record.timestamp_ms, record.key.as_deref(), record.value.as_deref(), &headers);
                count += 1;
            }
            (builder.finish(), count)
        };
        self.sent.get_or_insert_with(build).0.clone()
    }
}

/// MurmurHash2 with the seed that Kafka's producers use, so that a key goes where theirs would send it.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash.wrapping_mul(MULTIPLIER) ^ (word ^ (word >> 24)).wrapping_mul(MULTIPLIER)
    });
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, &byte| (word << 8) | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_that_got_no_answer_is_sent_again_unchanged() {
        let (mut queue, producer) = (Queue::default(), ProducerRef { id: 7, epoch: 0 });
        queue.records.push_back(NewRecord::default());
        let first = queue.batch(producer, Compression::None);
        queue.records.push_back(NewRecord::default());
        assert_eq!(queue.batch(producer, Compression::None), first);
    }
}

//! Speaks both protocols of transactions by hand.

use std::collections::BTreeMap;

use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use bobbin_protocol::messages::describe_transactions_response::TransactionState;
use bobbin_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use bobbin_protocol::messages::*;
use bobbin_protocol::{ErrorCode, Str};
use bytes::Bytes;

use crate::records::{now_ms, produce_request};
use crate::router::{Router, To, result};
use crate::{TestTopic, unique_name, wait_for};

/// Only a test that shortens the timeout ever sees it pass.
pub const LONG_TIMEOUT_MS: i32 = 300_000;
pub const NO_PRODUCER: ProducerRef = ProducerRef { id: -1, epoch: -1 };
pub const COMMIT: bool = true;
pub const ABORT: bool = false;
pub const PROTOCOLS: [Protocol; 2] = [Protocol::Older, Protocol::V2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The client adds partitions itself, and keeps its epoch (KIP-98).
    Older,
    /// A write adds its partition, and each transaction has an epoch of its own (KIP-890).
    V2,
}

impl Protocol {
    pub fn produce_version(self) -> i16 {
        if self == Protocol::V2 { 12 } else { 11 }
    }

    /// Of EndTxn and TxnOffsetCommit.
    pub fn version(self) -> i16 {
        if self == Protocol::V2 { 5 } else { 4 }
    }
}

/// A transactional producer. A clone that is kept while the original goes on is a zombie.
#[derive(Clone)]
pub struct TestProducer {
    pub router: Router,
    pub id: Str,
    pub protocol: Protocol,
    pub timeout_ms: i32,
    pub current: ProducerRef,
    /// The next for each partition, in the current epoch.
    sequences: BTreeMap<(Str, i32), i32>,
}

impl TestProducer {
    /// With a transactional id that nobody has used, and no producer id yet.
    pub fn new(router: Router, protocol: Protocol) -> TestProducer {
        let (id, sequences) = (unique_name("transaction"), BTreeMap::new());
        TestProducer { router, id, protocol, timeout_ms: LONG_TIMEOUT_MS, current: NO_PRODUCER, sequences }
    }

    /// Takes the transactional id over, as a process does when it starts.
    #[track_caller]
    pub fn started(mut self) -> TestProducer {
        self.adopt(self.try_init(NO_PRODUCER, 5).expect("InitProducerId"));
        self
    }

    pub fn adopt(&mut self, producer: ProducerRef) {
        self.current = producer;
        self.sequences.clear();
    }

    pub fn coordinator(&self) -> To<'_> {
        To::Transaction(&self.id)
    }

    pub fn init_request(&self, present: ProducerRef) -> InitProducerIdRequest {
        InitProducerIdRequest {
            transactional_id: Some(self.id.clone()),
            transaction_timeout_ms: self.timeout_ms,
            producer_id: present.id,
            producer_epoch: present.epoch,
            ..Default::default()
        }
    }

    pub fn try_init(&self, present: ProducerRef, version: i16) -> Result<ProducerRef, ErrorCode> {
        let answer = self.router.call(self.coordinator(), &self.init_request(present), version, |it| it.error_code);
        result(answer.error_code, ProducerRef { id: answer.producer_id, epoch: answer.producer_epoch })
    }

    /// For versions 0 to 3.
    pub fn add_request(&self, topic: &Str, partitions: &[i32]) -> AddPartitionsToTxnRequest {
        AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.id.clone(),
            v3_and_below_producer_id: self.current.id,
            v3_and_below_producer_epoch: self.current.epoch,
            v3_and_below_topics: vec![AddPartitionsToTxnTopic { name: topic.clone(), partitions: partitions.to_vec() }],
            ..Default::default()
        }
    }

    pub fn try_add(&self, topic: &TestTopic, partition: i32, version: i16) -> ErrorCode {
        let code = |answer: &AddPartitionsToTxnResponse| {
            answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        };
        code(&self.router.call(self.coordinator(), &self.add_request(&topic.name, &[partition]), version, code))
    }

    /// Starts a batch of this producer's transaction.
    pub fn builder(&self, sequence: i32) -> BatchBuilder {
        let mut builder = BatchBuilder::new(Compression::None);
        builder.in_transaction(Some(self.current)).producer(self.current.id, self.current.epoch, sequence);
        builder
    }

    /// One record without a key.
    pub fn batch(&self, sequence: i32, value: &str) -> Bytes {
        self.builder(sequence).push(now_ms(), None, Some(value.as_bytes()), &[]).finish()
    }

    pub fn produce_request(&self, topic: &TestTopic, partition: i32, batch: Bytes) -> ProduceRequest {
        ProduceRequest { transactional_id: Some(self.id.clone()), ..produce_request(topic, partition, batch) }
    }

    /// Sends a batch and nothing else. Gives its offset.
    pub fn try_produce(&self, topic: &TestTopic, partition: i32, batch: Bytes, version: i16) -> Result<i64, ErrorCode> {
        let request = self.produce_request(topic, partition, batch);
        let code = |answer: &ProduceResponse| answer.responses[0].partition_responses[0].error_code;
        let answer = self.router.call(To::Leader(&topic.name, partition), &request, version, code);
        result(code(&answer), answer.responses[0].partition_responses[0].base_offset)
    }

    /// Sends the next batch, without adding its partition first.
    pub fn try_write(&self, topic: &TestTopic, partition: i32) -> Result<i64, ErrorCode> {
        let sequence = self.sequences.get(&(topic.name.clone(), partition)).copied().unwrap_or(0);
        self.try_produce(topic, partition, self.batch(sequence, "tried"), self.protocol.produce_version())
    }

    /// Writes one record as the protocol has it, and gives its offset.
    #[track_caller]
    pub fn write(&mut self, topic: &TestTopic, partition: i32, value: &str) -> i64 {
        self.write_record(topic, partition, now_ms(), None, value)
    }

    #[track_caller]
    pub fn write_record(&mut self, topic: &TestTopic, index: i32, time_ms: i64, key: Option<&str>, value: &str) -> i64 {
        if self.protocol == Protocol::Older {
            assert_eq!(self.try_add(topic, index, 3), ErrorCode::NONE, "AddPartitionsToTxn");
        }
        let next = self.sequences.entry((topic.name.clone(), index)).or_default();
        let sequence = std::mem::replace(next, *next + 1);
        let batch = self.builder(sequence).push(time_ms, key.map(str::as_bytes), Some(value.as_bytes()), &[]).finish();
        self.try_produce(topic, index, batch, self.protocol.produce_version()).expect("Produce")
    }

    pub fn try_add_offsets(&self, group: &Str, version: i16) -> ErrorCode {
        let request = AddOffsetsToTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.current.id,
            producer_epoch: self.current.epoch,
            group_id: group.clone(),
        };
        self.router.call(self.coordinator(), &request, version, |it| it.error_code).error_code
    }

    /// From no member. It has the topic's name and its id, so it is good at any version.
    pub fn offsets_request(&self, group: &Str, topic: &TestTopic, offsets: &[(i32, i64)]) -> TxnOffsetCommitRequest {
        let partitions = offsets.iter().map(|&(partition_index, committed_offset)| TxnOffsetCommitRequestPartition {
            partition_index,
            committed_offset,
            ..Default::default()
        });
        let (name, topic_id) = (topic.name.clone(), topic.id);
        TxnOffsetCommitRequest {
            transactional_id: self.id.clone(),
            group_id: group.clone(),
            producer_id: self.current.id,
            producer_epoch: self.current.epoch,
            topics: vec![TxnOffsetCommitRequestTopic { name, topic_id, partitions: partitions.collect() }],
            ..Default::default()
        }
    }

    /// Gives the code of each partition of the first topic, by rising index.
    pub fn try_send_offsets(&self, request: &TxnOffsetCommitRequest, version: i16) -> Vec<ErrorCode> {
        let codes = |answer: &TxnOffsetCommitResponse| -> Vec<_> {
            let partitions = answer.topics[0].partitions.iter().map(|it| (it.partition_index, it.error_code));
            BTreeMap::from_iter(partitions).into_values().collect()
        };
        codes(&self.router.call(To::Group(&request.group_id), request, version, |answer| codes(answer)[0]))
    }

    /// Commits an offset in the transaction, as the protocol has it.
    #[track_caller]
    pub fn send_offset(&self, group: &Str, topic: &TestTopic, partition: i32, offset: i64) {
        if self.protocol == Protocol::Older {
            assert_eq!(self.try_add_offsets(group, 4), ErrorCode::NONE, "AddOffsetsToTxn");
        }
        let request = self.offsets_request(group, topic, &[(partition, offset)]);
        assert_eq!(self.try_send_offsets(&request, self.protocol.version()), [ErrorCode::NONE], "TxnOffsetCommit");
    }

    pub fn end_request(&self, committed: bool) -> EndTxnRequest {
        let ProducerRef { id: producer_id, epoch: producer_epoch } = self.current;
        EndTxnRequest { transactional_id: self.id.clone(), producer_id, producer_epoch, committed }
    }

    /// Gives the id and epoch in the answer, which only version 5 has.
    pub fn try_end(&self, committed: bool, version: i16) -> Result<ProducerRef, ErrorCode> {
        let answer = self.router.call(self.coordinator(), &self.end_request(committed), version, |it| it.error_code);
        result(answer.error_code, ProducerRef { id: answer.producer_id, epoch: answer.producer_epoch })
    }

    /// Returns once the outcome is decided, which is before its markers are written.
    #[track_caller]
    pub fn decide(&mut self, committed: bool) {
        let next = self.try_end(committed, self.protocol.version()).expect("EndTxn");
        if self.protocol == Protocol::V2 {
            self.adopt(next);
        }
    }

    /// Returns once the markers are written.
    #[track_caller]
    pub fn end(&mut self, committed: bool) {
        self.decide(committed);
        self.await_state(if committed { "CompleteCommit" } else { "CompleteAbort" });
    }

    pub fn describe(&self) -> TransactionState {
        let request = DescribeTransactionsRequest { transactional_ids: vec![self.id.clone()] };
        let mut answer = self.router.call(self.coordinator(), &request, 0, |it| it.transaction_states[0].error_code);
        answer.transaction_states.remove(0)
    }

    #[track_caller]
    pub fn await_state(&self, state: &str) -> TransactionState {
        let what = format!("the transaction to be {state}");
        wait_for(&what, || Some(self.describe()).filter(|found| found.transaction_state == state))
    }
}

//! Requests of transactional producers. Each broker gives out producer ids of its own, so each gets its own request.

use std::fmt::Debug;

use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use bobbin_protocol::messages::describe_producers_request::TopicRequest;
use bobbin_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use bobbin_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use bobbin_protocol::messages::*;
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::transactions::{LONG_TIMEOUT_MS, NO_PRODUCER, PROTOCOLS, Protocol};
use bobbin_tests::wait_for;

use super::{Draw, Named, groups};
use crate::broker::TIMEOUT_MS;
use crate::pair::Exchange;
use crate::value::Value;

/// No broker gives this one out.
const UNKNOWN_PRODUCER_ID: i64 = 1 << 42;

/// Who a request says that it is from.
struct Claim {
    /// Which of the sequence's transactional ids. Each keeps to one protocol.
    number: usize,
    id: Str,
    protocol: Protocol,
    /// With the id that Kafka gave.
    producer: ProducerRef,
}

/// Mostly the producer that holds the transactional id.
fn claim(draw: &mut Draw, protocols: &[Protocol]) -> Claim {
    let protocol = draw.pick(protocols);
    let number = usize::from(protocol == Protocol::V2);
    let id = draw.pair.kafka.transactional_ids[number].clone();
    let ProducerRef { id: producer_id, epoch } = draw.pair.kafka.producers[number];
    let producer = match draw.rng.u8(..25) {
        0 => ProducerRef { id: UNKNOWN_PRODUCER_ID, epoch },
        1 => ProducerRef { id: producer_id, epoch: epoch + 1 },
        2 | 3 => ProducerRef { id: producer_id, epoch: (epoch - 1).max(0) },
        _ => ProducerRef { id: producer_id, epoch },
    };
    Claim { number, id, protocol, producer }
}

/// Has `sign` put each broker's own producer id into `request`, and waits for the markers that it sets off.
fn send_as<R: Request<Response: Debug> + Debug + Clone>(
    draw: &mut Draw,
    claim: &Claim,
    (request, version): (R, i16),
    sign: impl Fn(&mut R, i64),
) -> Exchange {
    let is_own = claim.producer.id == draw.pair.kafka.producers[claim.number].id;
    let exchange = draw.pair.send_with(&request, version, |broker, request| {
        let mut request = request.clone();
        sign(&mut request, if is_own { broker.producers[claim.number].id } else { claim.producer.id });
        // Kafka turns a start away until the transaction that it aborts has ended.
        let is_held = format!("error_code: {:?}", ErrorCode::CONCURRENT_TRANSACTIONS);
        let answer = wait_for("a lasting answer", || {
            let answer = broker.ask(&request, version);
            broker.await_markers();
            (!format!("{answer:?}").contains(&is_held)).then_some(answer)
        });
        Ok(Value::of(&answer))
    });
    Exchange { request: format!("{} from {:?}", exchange.request, claim.producer), ..exchange }
}

/// A version of the claim's protocol, for an API whose version 2 of transactions starts at `first_of_v2`.
fn version<R: Request>(draw: &mut Draw, claim: &Claim, first_of_v2: i16) -> i16 {
    match claim.protocol {
        Protocol::Older => draw.rng.i16(*R::VERSIONS.start()..first_of_v2),
        Protocol::V2 => draw.rng.i16(first_of_v2..=*R::VERSIONS.end()),
    }
}

pub fn init(draw: &mut Draw) -> Exchange {
    let mut claim = claim(draw, &PROTOCOLS);
    // Kafka lets a zombie's request abort its successor's transaction.
    let described = draw.pair.kafka.ask(&DescribeTransactionsRequest { transactional_ids: vec![claim.id.clone()] }, 0);
    if described.transaction_states[0].transaction_state == "Ongoing" {
        claim.producer = draw.pair.kafka.producers[claim.number];
    }
    claim.producer = draw.pick(&[claim.producer, NO_PRODUCER]);
    let request = InitProducerIdRequest {
        transactional_id: Some(claim.id.clone()),
        transaction_timeout_ms: draw.mostly(LONG_TIMEOUT_MS, &[0, i32::MAX, LONG_TIMEOUT_MS + 1]),
        producer_epoch: claim.producer.epoch,
        ..Default::default()
    };
    let version = draw.version::<InitProducerIdRequest>();
    send_as(draw, &claim, (request, version), |request, id| request.producer_id = id)
}

pub fn add_partitions(draw: &mut Draw) -> Exchange {
    let claim = claim(draw, &[Protocol::Older]);
    let topic = |Named { name, partitions, .. }| AddPartitionsToTxnTopic { name, partitions };
    let request = AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: claim.id.clone(),
        v3_and_below_producer_epoch: claim.producer.epoch,
        v3_and_below_topics: draw.indexes().into_iter().map(topic).collect(),
        ..Default::default()
    };
    let version = draw.rng.i16(0..4);
    send_as(draw, &claim, (request, version), |request, id| request.v3_and_below_producer_id = id)
}

pub fn add_offsets(draw: &mut Draw) -> Exchange {
    let claim = claim(draw, &[Protocol::Older]);
    let (transactional_id, producer_epoch) = (claim.id.clone(), claim.producer.epoch);
    let request =
        AddOffsetsToTxnRequest { transactional_id, producer_id: -1, producer_epoch, group_id: groups::group(draw) };
    let version = draw.version::<AddOffsetsToTxnRequest>();
    send_as(draw, &claim, (request, version), |request, id| request.producer_id = id)
}

pub fn produce(draw: &mut Draw) -> Exchange {
    let claim = claim(draw, &PROTOCOLS);
    let mut batches = Vec::new();
    let topics = draw.partitions(|draw, topic, index| (index, sequence(draw, &claim, topic, index), draw.timestamp()));
    let topic = |Named { name, id, partitions }: Named<(i32, i32, i64)>| {
        batches.extend(partitions.iter().map(|&(_, sequence, timestamp)| (sequence, timestamp)));
        let partition_data = partitions.iter().map(|it| PartitionProduceData { index: it.0, records: None }).collect();
        TopicProduceData { name, topic_id: id, partition_data }
    };
    let topic_data = topics.into_iter().map(topic).collect();
    let request =
        ProduceRequest { transactional_id: Some(claim.id.clone()), acks: -1, timeout_ms: TIMEOUT_MS, topic_data };
    let version = version::<ProduceRequest>(draw, &claim, 12);
    let exchange = send_as(draw, &claim, (request, version), |request, id| {
        let partitions = request.topic_data.iter_mut().flat_map(|topic| &mut topic.partition_data);
        for (partition, &(sequence, timestamp)) in partitions.zip(&batches) {
            let mut builder = BatchBuilder::new(Compression::None);
            builder.in_transaction(Some(claim.producer)).producer(id, claim.producer.epoch, sequence);
            partition.records = Some(builder.push(timestamp, Some(b"key"), Some(b"value"), &[]).finish().into());
        }
    });
    Exchange { request: format!("{}\n  sequences and times: {batches:?}", exchange.request), ..exchange }
}

/// Mostly the next of the producer that holds the id. After Kafka has refused an earlier one, it refuses that one too.
fn sequence(draw: &mut Draw, claim: &Claim, topic: &Str, partition: i32) -> i32 {
    let holder = draw.pair.kafka.producers[claim.number];
    let topics = vec![TopicRequest { name: topic.clone(), partition_indexes: vec![partition] }];
    let answer = draw.pair.kafka.ask(&DescribeProducersRequest { topics }, 0);
    let mut states = answer.topics[0].partitions[0].active_producers.iter();
    let state = states.find(|it| (it.producer_id, it.producer_epoch) == (holder.id, holder.epoch.into()));
    let next = state.map_or(0, |state| state.last_sequence + 1);
    let may_repeat = claim.producer == holder && state.is_some_and(|state| state.current_txn_start_offset >= 0);
    draw.mostly(next, &[next + 1, next - i32::from(may_repeat)])
}

pub fn commit_offsets(draw: &mut Draw) -> Exchange {
    let claim = claim(draw, &PROTOCOLS);
    let topics = draw.partitions(|draw, _, partition_index| TxnOffsetCommitRequestPartition {
        partition_index,
        committed_offset: draw.rng.i64(-2..100),
        committed_leader_epoch: draw.rng.i32(-2..3),
        committed_metadata: draw.chance(80).then(|| "note".into()),
    });
    let topic = |Named { name, id, partitions }| TxnOffsetCommitRequestTopic { name, topic_id: id, partitions };
    let request = TxnOffsetCommitRequest {
        transactional_id: claim.id.clone(),
        group_id: groups::group(draw),
        producer_id: -1,
        producer_epoch: claim.producer.epoch,
        generation_id_or_member_epoch: draw.mostly(-1, &[0, 1]),
        member_id: draw.mostly("", &["stranger"]).into(),
        group_instance_id: draw.mostly(None, &[Some("instance".into())]),
        topics: topics.into_iter().map(topic).collect(),
    };
    let version = version::<TxnOffsetCommitRequest>(draw, &claim, 5);
    send_as(draw, &claim, (request, version), |request, id| request.producer_id = id)
}

pub fn end(draw: &mut Draw) -> Exchange {
    let claim = claim(draw, &PROTOCOLS);
    let (transactional_id, producer_epoch) = (claim.id.clone(), claim.producer.epoch);
    let request = EndTxnRequest { transactional_id, producer_id: -1, producer_epoch, committed: draw.chance(55) };
    let version = version::<EndTxnRequest>(draw, &claim, 5);
    send_as(draw, &claim, (request, version), |request, id| request.producer_id = id)
}

pub fn describe(draw: &mut Draw) -> Exchange {
    let known = draw.pair.kafka.transactional_ids.clone();
    let transactional_ids = draw.distinct(|draw| {
        let usual = draw.pick(&known);
        draw.mostly(usual, &["diff-unknown".into(), "".into()])
    });
    draw.send(DescribeTransactionsRequest { transactional_ids })
}

/// Kafka also holds the ids of earlier sequences, so the list is always filtered by producer.
pub fn list(draw: &mut Draw) -> Exchange {
    let claim = claim(draw, &PROTOCOLS);
    let states = ["Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "Dead", "ongoing", ""];
    let request = ListTransactionsRequest {
        state_filters: if draw.chance(50) { draw.distinct(|draw| draw.pick(&states).into()) } else { Vec::new() },
        producer_id_filters: Vec::new(),
        duration_filter: draw.pick(&[-1, -1, 86_400_000]),
        transactional_id_pattern: draw.pick(&[None, Some(""), Some("diff-.*"), Some("diff"), Some("[")]).map(Str::from),
    };
    let version = draw.version::<ListTransactionsRequest>();
    send_as(draw, &claim, (request, version), |request, id| request.producer_id_filters = vec![id])
}

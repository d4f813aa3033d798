//! DescribeProducers: what a partition remembers of its idempotent producers (KIP-664).

use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_protocol::messages::DescribeProducersRequest;
use bobbin_protocol::messages::describe_producers_request::TopicRequest;
use bobbin_protocol::messages::describe_producers_response::{PartitionResponse, ProducerState};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_tests::records::{batch_of, now_ms, produce_batch};
use bobbin_tests::{Node, Target, unique_name, wait_for};
use bytes::Bytes;

use crate::delete_records::delete_before;
use crate::produce::Partition;

fn request(name: &Str, indexes: &[i32]) -> DescribeProducersRequest {
    DescribeProducersRequest { topics: vec![TopicRequest { name: name.clone(), partition_indexes: indexes.to_vec() }] }
}

fn describe(name: &Str, indexes: &[i32]) -> Vec<PartitionResponse> {
    Target::get().connect().call(&request(name, indexes), 0).unwrap().topics.remove(0).partitions
}

/// By rising id.
pub fn producers_of(partition: &Partition) -> Vec<ProducerState> {
    let mut answer = describe(&partition.topic.name, &[0]).remove(0);
    assert_eq!((answer.error_code, answer.error_message), (ErrorCode::NONE, None));
    answer.active_producers.sort_by_key(|producer| producer.producer_id);
    answer.active_producers
}

/// Three records.
pub fn batch_from(id: i64, epoch: i16, sequence: i32, timestamp: i64) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    for _ in 0..3 {
        builder.push(timestamp, None, Some(b"value"), &[]);
    }
    builder.producer(id, epoch, sequence).finish()
}

pub fn state(producer_id: i64, producer_epoch: i32, last_sequence: i32, last_timestamp: i64) -> ProducerState {
    let (coordinator_epoch, current_txn_start_offset) = (-1, -1);
    ProducerState {
        producer_id,
        producer_epoch,
        last_sequence,
        last_timestamp,
        coordinator_epoch,
        current_txn_start_offset,
    }
}

#[test]
fn each_producer_is_described_by_its_last_batch() {
    let (mut partition, now) = (Partition::new(&[]), now_ms());
    partition.store(batch_of(&["from no producer"]));
    assert_eq!(producers_of(&partition), []);
    for (id, epoch, sequence, timestamp) in [(9, 0, 0, now), (7, 0, 0, now), (9, 0, 3, now - 5), (7, 4, 0, now + 5)] {
        partition.store(batch_from(id, epoch, sequence, timestamp));
    }
    assert_eq!(producers_of(&partition), [state(7, 4, 2, now + 5), state(9, 0, 5, now - 5)]);
}

#[test]
fn a_producer_outlives_its_deleted_records() {
    let (mut partition, now) = (Partition::new(&[]), now_ms());
    partition.store(batch_from(7, 0, 0, now));
    assert_eq!(delete_before(&partition, 3), Ok(3));
    assert_eq!(producers_of(&partition), [state(7, 0, 2, now)]);
    assert_eq!(partition.produce(batch_from(7, 0, 9, now)).error_code, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_eq!(partition.produce(batch_from(7, 0, 0, now)).base_offset, 0);
}

#[test]
fn partitions_are_answered_in_order_each_with_its_own_error() {
    let topic = Target::get().create_topic(2, &[]);
    produce_batch(&mut Target::get().connect(), &topic, 1, batch_from(7, 0, 0, now_ms()));
    let summary = |name: &Str, indexes: &[i32]| -> Vec<_> {
        let summarise = |it: PartitionResponse| {
            (it.partition_index, it.error_code, it.error_message.is_some(), it.active_producers.len())
        };
        describe(name, indexes).into_iter().map(summarise).collect()
    };
    let (none, unknown) = (ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(
        summary(&topic.name, &[1, 2, 0, -1]),
        [(1, none, false, 1), (2, unknown, false, 0), (0, none, false, 0), (-1, unknown, false, 0)]
    );
    assert_eq!(summary(&topic.name, &[]), []);
    assert_eq!(summary(&unique_name("absent"), &[0]), [(0, unknown, true, 0)]);
    assert_eq!(summary(&"not legal".into(), &[0]), [(0, ErrorCode::INVALID_TOPIC_EXCEPTION, true, 0)]);
}

#[test]
fn a_silent_producer_expires_from_an_idle_partition() {
    let node = Node::start(&[("producer.id.expiration.ms", "100"), ("producer.id.expiration.check.interval.ms", "50")]);
    let (topic, mut connection) = (node.create_topic(1, &[]), node.connect());
    assert_eq!(produce_batch(&mut connection, &topic, 0, batch_from(7, 0, 0, now_ms())).error_code, ErrorCode::NONE);
    wait_for("the producer to expire", || {
        let response = connection.call(&request(&topic.name, &[0]), 0).unwrap();
        response.topics[0].partitions[0].active_producers.is_empty().then_some(())
    });
    assert_eq!(produce_batch(&mut connection, &topic, 0, batch_from(7, 0, 9, now_ms())).base_offset, 3);
}

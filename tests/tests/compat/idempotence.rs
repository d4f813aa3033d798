//! Producer ids, and what a partition does with repeated and out-of-order batches (KIP-98).

use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProduceRequest};
use bobbin_protocol::{ErrorCode, Request};
use bobbin_tests::records::{PRODUCE_VERSION, now_ms, produce_batch, produce_request};
use bobbin_tests::{Node, Target, wait_for};
use bytes::Bytes;

use crate::produce::Partition;

const OUT_OF_ORDER: Result<i64, ErrorCode> = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);

fn anonymous() -> InitProducerIdRequest {
    InitProducerIdRequest { transactional_id: None, ..Default::default() }
}

/// Kafka turns requests away while it fetches a block of ids.
fn init(request: &InitProducerIdRequest, version: i16) -> InitProducerIdResponse {
    let mut connection = Target::get().connect();
    wait_for("a producer id", || {
        let response = connection.call(request, version).unwrap();
        (response.error_code != ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).then_some(response)
    })
}

fn batch(id: i64, epoch: i16, sequence: i32, records: usize) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    for _ in 0..records {
        builder.push(now_ms(), None, Some(b"value"), &[]);
    }
    builder.producer(id, epoch, sequence).finish()
}

/// A producer with an id, and a partition of its own.
struct Producer {
    id: i64,
    partition: Partition,
}

impl Producer {
    fn new(configs: &[(&str, &str)]) -> Producer {
        Producer { id: init(&anonymous(), 4).producer_id, partition: Partition::new(configs) }
    }

    /// The base offset, or why there is none.
    fn send(&mut self, epoch: i16, sequence: i32, records: usize) -> Result<i64, ErrorCode> {
        let answer = self.partition.produce(batch(self.id, epoch, sequence, records));
        if answer.error_code.is_error() { Err(answer.error_code) } else { Ok(answer.base_offset) }
    }
}

#[test]
fn every_request_without_a_transactional_id_gets_a_new_id() {
    let mut ids = Vec::new();
    for version in InitProducerIdRequest::VERSIONS {
        // From version 3 a producer may say which id it had.
        let had =
            ids.last().map(|&producer_id| InitProducerIdRequest { producer_id, producer_epoch: 0, ..anonymous() });
        let response = init(&had.unwrap_or_else(anonymous), version);
        assert_eq!((response.error_code, response.producer_epoch), (ErrorCode::NONE, 0), "v{version}");
        assert!(response.producer_id >= 0 && !ids.contains(&response.producer_id), "v{version}");
        ids.push(response.producer_id);
    }
}

#[test]
fn an_empty_transactional_id_or_an_id_without_its_epoch_is_invalid() {
    let empty =
        InitProducerIdRequest { transactional_id: Some("".into()), transaction_timeout_ms: 1000, ..anonymous() };
    for request in [empty, InitProducerIdRequest { producer_id: 5, ..anonymous() }] {
        let response = init(&request, 4);
        assert_eq!((response.error_code, response.producer_id), (ErrorCode::INVALID_REQUEST, -1), "{request:?}");
    }
}

#[test]
fn a_repeat_gets_its_first_offset_at_every_version() {
    let Producer { id, mut partition } = Producer::new(&[]);
    for (version, sequence) in ProduceRequest::VERSIONS.zip(0..) {
        for _ in 0..2 {
            let answer = partition.produce_at(version, batch(id, 0, sequence, 1));
            assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, sequence.into()), "v{version}");
        }
    }
    assert_eq!(partition.end_offset(), ProduceRequest::VERSIONS.count() as i64);
}

#[test]
fn five_batches_are_remembered() {
    let mut producer = Producer::new(&[]);
    for sequence in [0, 2, 4, 6, 8, 10, 2, 4, 6, 8, 10] {
        assert_eq!(producer.send(0, sequence, 2), Ok(sequence.into()));
    }
    assert_eq!(producer.send(0, 0, 2), OUT_OF_ORDER);
    assert_eq!(producer.partition.end_offset(), 12);
}

#[test]
fn a_repeat_gets_its_first_append_time() {
    let Producer { id, mut partition } = Producer::new(&[("message.timestamp.type", "LogAppendTime")]);
    let first = partition.produce(batch(id, 0, 0, 1));
    assert!(first.log_append_time_ms > 0);
    wait_for("the clock to move", || (now_ms() > first.log_append_time_ms).then_some(()));
    assert_eq!(partition.produce(batch(id, 0, 0, 1)), first);
}

#[test]
fn a_gap_or_an_overlap_is_refused_and_changes_nothing() {
    let mut producer = Producer::new(&[]);
    assert_eq!(producer.send(0, 0, 3), Ok(0));
    for (sequence, records) in [(4, 1), (2, 2), (0, 2), (1, 2)] {
        assert_eq!(producer.send(0, sequence, records), OUT_OF_ORDER, "sequence {sequence}");
    }
    assert_eq!(producer.send(0, 3, 1), Ok(3));
}

#[test]
fn a_refused_batch_does_not_use_up_its_sequence() {
    let mut producer = Producer::new(&[("max.message.bytes", "200")]);
    assert_eq!(producer.send(0, 0, 1), Ok(0));
    assert_eq!(producer.send(0, 1, 50), Err(ErrorCode::MESSAGE_TOO_LARGE));
    assert_eq!(producer.send(0, 51, 1), OUT_OF_ORDER);
    assert_eq!(producer.send(0, 1, 1), Ok(1));
}

#[test]
fn a_first_batch_may_have_any_sequence_and_epoch() {
    let mut producer = Producer::new(&[]);
    assert_eq!(producer.send(9, 1000, 1), Ok(0));
    assert_eq!(producer.send(9, 1001, 1), Ok(1));
}

#[test]
fn a_higher_epoch_starts_at_zero_and_fences_the_lower() {
    let mut producer = Producer::new(&[]);
    assert_eq!(producer.send(0, 0, 1), Ok(0));
    assert_eq!(producer.send(5, 1, 1), OUT_OF_ORDER);
    assert_eq!(producer.send(5, 0, 1), Ok(1));
    for sequence in [0, 1] {
        assert_eq!(producer.send(0, sequence, 1), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    }
}

#[test]
fn the_greatest_sequence_is_followed_by_zero() {
    let mut between = Producer::new(&[]);
    assert_eq!([between.send(0, i32::MAX - 1, 2), between.send(0, 0, 1)], [Ok(0), Ok(2)]);
    let mut inside = Producer::new(&[]);
    assert_eq!([inside.send(0, i32::MAX, 3), inside.send(0, 2, 1), inside.send(0, i32::MAX, 3)], [Ok(0), Ok(3), Ok(0)]);
}

#[test]
fn sequences_belong_to_one_producer_on_one_partition_and_not_to_a_connection() {
    let topic = Target::get().create_topic(2, &[]);
    let [one, other] = [(); 2].map(|()| init(&anonymous(), 4).producer_id);
    for (id, partition, offset) in [(one, 0, 0), (other, 0, 1), (one, 1, 0), (one, 0, 0), (other, 0, 1)] {
        let answer = produce_batch(&mut Target::get().connect(), &topic, partition, batch(id, 0, 0, 1));
        assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, offset));
    }
}

#[test]
fn pipelined_batches_keep_their_order_through_recompression() {
    let Producer { id, partition: Partition { topic, mut connection } } =
        Producer::new(&[("compression.type", "gzip")]);
    let batches = [(0, 3000), (3000, 1), (0, 3000), (3001, 500), (3501, 1), (3000, 1)];
    for (sequence, records) in batches {
        connection.send(&produce_request(&topic, 0, batch(id, 0, sequence, records)), PRODUCE_VERSION).unwrap();
    }
    for (sequence, _) in batches {
        let response = connection.receive::<ProduceRequest>(PRODUCE_VERSION).unwrap();
        let answer = &response.responses[0].partition_responses[0];
        assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, sequence.into()));
    }
}

/// After a crash Kafka remembers only the last batch, and the harness can restart only Bobbin.
#[test]
fn all_five_batches_are_remembered_across_restarts() {
    if Target::get().is_kafka() {
        return;
    }
    for stop in [Node::kill, Node::terminate] {
        let mut node = Node::start(&[]);
        let partition = Partition { topic: node.create_topic(1, &[]), connection: node.connect() };
        let mut producer = Producer { id: 7, partition };
        (0..6).for_each(|sequence| assert_eq!(producer.send(0, sequence, 1), Ok(sequence.into())));
        stop(&mut node);
        node.restart(&[]);
        producer.partition.connection = node.connect();
        assert_eq!(producer.send(0, 0, 1), OUT_OF_ORDER);
        (1..7).for_each(|sequence| assert_eq!(producer.send(0, sequence, 1), Ok(sequence.into())));
        assert_eq!(producer.partition.end_offset(), 7);
    }
}

#[test]
fn a_producer_without_an_epoch_is_held_to_no_order() {
    let mut producer = Producer::new(&[]);
    assert_eq!(producer.send(-1, 0, 2), Ok(0));
    assert_eq!(producer.send(-1, 7, 1), Ok(2));
    assert_eq!(producer.send(0, 3, 1), Ok(3));
    assert_eq!(producer.send(0, 9, 1), OUT_OF_ORDER);
}

//! Connections that move to the shard that owns their records.

use std::ops::Range;
use std::thread;

use bobbin_client::Connection;
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{FetchRequest, MetadataRequest, ProduceRequest};
use bobbin_tests::metrics::{ADMIN, by_shard, total};
use bobbin_tests::records::{
    FETCH_VERSION, PRODUCE_VERSION, batch_of, consume_all, fetch_request, produce, produce_request, records_in,
};
use bobbin_tests::{Node, PATIENCE, TestTopic, wait_for};

use crate::{burst, value};

const RECORD_BYTES: usize = 3000;
/// Twice what it takes to be moved.
const RECORDS: i64 = 700;
const MOVES: &str = "connection_moves_total";
const CROSSED: &str = "cross_core_record_bytes_total";

/// A node with one partition, and the shard that owns it.
fn start() -> (Node, TestTopic, usize) {
    let node = Node::start(&[ADMIN]);
    let topic = node.create_topic(1, &[]);
    let owner = by_shard(&node, "leaders").iter().position(|count| *count == 1).unwrap();
    wait_for("the topic's connection to close", || (total(&node, "connections") == 0).then_some(()));
    (node, topic, owner)
}

/// Connections are spread evenly, so those that land elsewhere are kept open until one lands on `shard`.
fn connect_to(node: &Node, shard: usize) -> Connection {
    let mut others = Vec::new();
    wait_for("a connection to the shard", || {
        let before = by_shard(node, "connections_opened_total")[shard];
        let mut connection = node.connect();
        connection.call(&MetadataRequest::default(), 12).unwrap();
        if by_shard(node, "connections_opened_total")[shard] > before {
            return Some(connection);
        }
        others.push(connection);
        None
    })
}

/// Writes all the requests without waiting, so that the broker's receives end in the middle of one.
fn pipeline(connection: &mut Connection, topic: &TestTopic, offsets: Range<i64>) {
    let requests = burst(topic, offsets.clone().map(|offset| batch_of(&[value(offset, RECORD_BYTES)])));
    connection.send_raw(&requests).unwrap();
    for offset in offsets {
        let response = connection.receive::<ProduceRequest>(PRODUCE_VERSION).unwrap();
        let answer = &response.responses[0].partition_responses[0];
        assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, offset));
    }
}

fn assert_holds(node: &Node, topic: &TestTopic, records: i64) {
    let values = consume_all(&mut node.connect(), topic, 0).into_iter().map(|record| record.value.unwrap());
    assert!(values.eq((0..records).map(|offset| value(offset, RECORD_BYTES))));
}

#[test]
fn a_pipelining_producer_moves_and_loses_nothing() {
    let (node, topic, owner) = start();
    let mut producer = connect_to(&node, 1 - owner);
    pipeline(&mut producer, &topic, 0..RECORDS);
    let crossed = total(&node, CROSSED);
    assert!(crossed > 0);
    assert_eq!(by_shard(&node, MOVES)[owner], 1);
    let connections = by_shard(&node, "connections");
    assert_eq!([connections[owner], connections[1 - owner]], [1, 0]);

    pipeline(&mut producer, &topic, RECORDS..2 * RECORDS);
    assert_eq!([total(&node, CROSSED), total(&node, MOVES)], [crossed, 1]);
    assert_holds(&node, &topic, 2 * RECORDS);
}

#[test]
fn a_producer_that_wants_no_answers_moves_and_loses_nothing() {
    let (node, topic, owner) = start();
    let mut producer = connect_to(&node, 1 - owner);
    for offset in 0..RECORDS {
        let request = produce_request(&topic, 0, batch_of(&[value(offset, RECORD_BYTES)]));
        producer.send_unanswered(&ProduceRequest { acks: 0, ..request }, PRODUCE_VERSION).unwrap();
    }
    pipeline(&mut producer, &topic, RECORDS..RECORDS + 1);
    assert_eq!(total(&node, MOVES), 1);
    assert_holds(&node, &topic, RECORDS + 1);
}

#[test]
fn a_long_polling_consumer_moves_with_its_session() {
    let (node, topic, owner) = start();
    let (mut consumer, mut producer) = (connect_to(&node, 1 - owner), connect_to(&node, owner));
    let mut session_id = 0;
    let mut follow = |offsets: Range<i64>| {
        for offset in offsets {
            let (session_epoch, max_wait_ms) = (offset as i32, PATIENCE.as_millis() as i32);
            let asked = fetch_request(&topic, 0, offset);
            let request = FetchRequest { session_id, session_epoch, max_wait_ms, min_bytes: 1, ..asked };
            consumer.send(&request, FETCH_VERSION).unwrap();
            produce(&mut producer, &topic, 0, &[value(offset, 10 * RECORD_BYTES)]);
            let response = consumer.receive::<FetchRequest>(FETCH_VERSION).unwrap();
            assert_eq!(response.error_code, ErrorCode::NONE, "at {offset}");
            assert!(response.session_id != 0 && (offset == 0 || response.session_id == session_id));
            session_id = response.session_id;
            let values = records_in(&response.responses[0].partitions[0]).into_iter().map(|record| record.value);
            assert!(values.eq([Some(value(offset, 10 * RECORD_BYTES))]));
        }
    };
    follow(0..100);
    let crossed = total(&node, CROSSED);
    assert!(crossed > 0);
    follow(100..200);
    assert_eq!([total(&node, CROSSED), total(&node, MOVES)], [crossed, 1]);
}

#[test]
fn a_connection_that_uses_both_shards_stays() {
    let node = Node::start(&[ADMIN]);
    let topic = node.create_topic(2, &[]);
    assert_eq!(by_shard(&node, "leaders"), [1, 1]);
    for shard in 0..2 {
        let mut connection = connect_to(&node, shard);
        for at in 0..200 {
            produce(&mut connection, &topic, i32::from(at % 4 == 0), &[[0; 20_000]]);
        }
    }
    assert_eq!(total(&node, MOVES), 0);
}

#[test]
fn a_stop_among_moves_is_clean_and_keeps_what_was_acknowledged() {
    let (mut node, topic, owner) = start();
    let requests = burst(&topic, (0..RECORDS).map(|offset| batch_of(&[value(offset, RECORD_BYTES)])));
    let producers = [(); 6].map(|()| connect_to(&node, 1 - owner)).map(|mut producer| {
        let requests = requests.clone();
        thread::spawn(move || {
            producer.send_raw(&requests).ok();
            std::iter::from_fn(|| producer.receive::<ProduceRequest>(PRODUCE_VERSION).ok()).count()
        })
    });
    wait_for("the first move", || (total(&node, MOVES) > 0).then_some(()));
    node.terminate();
    let acknowledged: usize = producers.into_iter().map(|producer| producer.join().unwrap()).sum();
    node.restart(&[]);
    assert!(consume_all(&mut node.connect(), &topic, 0).len() >= acknowledged);
}

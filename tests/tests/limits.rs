//! What one client does with the broker's memory costs that client alone. Kafka sets no such limits.

use std::time::Duration;

use bobbin_client::Connection;
use bobbin_protocol::batch::{BatchBuilder, Compression, crc32c};
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::{FindCoordinatorRequest, OffsetCommitRequest, ProduceRequest};
use bobbin_protocol::{ErrorCode, Writer, frame};
use bobbin_tests::records::{
    FETCH_VERSION, PRODUCE_VERSION, batch_of, consume_all, fetch_request, now_ms, produce, produce_request,
};
use bobbin_tests::{Node, TestTopic};

/// Its budget for requests is 8 MiB, and that for parked ones 4 MiB.
fn small_node() -> (Node, TestTopic) {
    let node = Node::start(&[("num.shards", "1"), ("memory.bytes", "67108864")]);
    let topic = node.create_topic(1, &[("max.message.bytes", "20000000")]);
    (node, topic)
}

fn park_a_fetch(node: &Node, mentions: usize) -> Connection {
    let mut request = fetch_request(&node.create_topic(1, &[]), 0, 0);
    (request.max_wait_ms, request.min_bytes) = (600_000, 1);
    request.topics[0].partitions = vec![request.topics[0].partitions[0].clone(); mentions];
    let mut connection = node.connect();
    connection.send(&request, FETCH_VERSION).unwrap();
    connection
}

#[test]
fn size_prefixes_and_parked_fetches_hold_up_no_produce() {
    let (node, topic) = small_node();
    let mut others: Vec<_> = (0..8).map(|_| node.connect()).collect();
    others.iter_mut().for_each(|connection| connection.send_raw(&100_000_000i32.to_be_bytes()).unwrap());
    others.extend([park_a_fetch(&node, 1), park_a_fetch(&node, 100_000)]);
    assert_eq!(produce(&mut node.connect(), &topic, 0, &[vec![0; 13_000_000]]), 0);
    assert!(!node.log().contains("closed the connection"), "the produce had to wait for an eviction");
}

#[test]
fn a_large_parked_request_gives_way_to_the_next() {
    let (node, _) = small_node();
    let _parked = [park_a_fetch(&node, 20_000), park_a_fetch(&node, 20_000)];
    node.await_log("others waited for memory");
}

#[test]
fn a_request_that_names_too_much_costs_its_connection() {
    let (node, topic) = small_node();
    assert!(park_a_fetch(&node, 250_000).receive_raw().is_err());
    node.await_log("too many elements");
    assert_eq!(produce(&mut node.connect(), &topic, 0, &["still served"]), 0);
}

#[test]
fn a_reply_names_a_bounded_number_of_faulty_records() {
    let (node, topic) = small_node();
    let mut builder = BatchBuilder::new(Compression::Gzip);
    for _ in 0..1000 {
        builder.push(now_ms() + 86_400_000, None, None, &[]);
    }
    let mut request = produce_request(&topic, 0, builder.finish());
    request.topic_data[0].partition_data = vec![request.topic_data[0].partition_data[0].clone(); 100];
    let answers = node.connect().call(&request, PRODUCE_VERSION).unwrap().responses.remove(0).partition_responses;
    assert!(answers.iter().all(|answer| answer.error_code == ErrorCode::INVALID_TIMESTAMP));
    assert_eq!(answers.iter().map(|answer| answer.record_errors.len()).sum::<usize>(), 1000);
}

#[test]
fn nothing_is_answered_after_a_failed_produce_with_no_acks() {
    let (node, topic) = small_node();
    let good = produce_request(&topic, 0, batch_of(&["a"]));
    let failing = ProduceRequest { acks: 0, ..produce_request(&topic, 7, batch_of(&["b"])) };
    let (mut writer, mut parts) = (Writer::default(), Vec::new());
    frame::write_request(&mut writer, 0, None, PRODUCE_VERSION, &good);
    frame::write_request(&mut writer, 1, None, PRODUCE_VERSION, &failing);
    (2..6).for_each(|id| frame::write_request(&mut writer, id, None, FETCH_VERSION, &fetch_request(&topic, 0, 0)));
    writer.drain_into(&mut parts);
    let mut connection = node.connect();
    connection.set_timeout(Duration::from_secs(20));
    connection.send_raw(&parts.concat()).unwrap();
    let replies: Vec<_> = std::iter::from_fn(|| connection.receive_raw().ok()).collect();
    assert_eq!(replies.iter().map(|reply| &reply[..4]).collect::<Vec<_>>(), [[0; 4]]);
}

#[test]
fn a_transactional_batch_of_no_producer_is_refused() {
    const CRC_AT: usize = 17;
    const ATTRIBUTES_AT: usize = 21;
    const TRANSACTIONAL: u8 = 0x10;
    let (node, topic) = small_node();
    let mut batch = batch_of(&["never committed"]).to_vec();
    batch[ATTRIBUTES_AT + 1] |= TRANSACTIONAL;
    let crc = crc32c(&batch[ATTRIBUTES_AT..]);
    batch[CRC_AT..ATTRIBUTES_AT].copy_from_slice(&crc.to_be_bytes());
    let mut connection = node.connect();
    let mut request = produce_request(&topic, 0, batch.into());
    connection.call(&FindCoordinatorRequest { key_type: 1, ..Default::default() }, 2).unwrap();
    for (id, code) in
        [(None, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED), (Some("id"), ErrorCode::INVALID_PRODUCER_ID_MAPPING)]
    {
        request.transactional_id = id.map(Into::into);
        let response = connection.call(&request, PRODUCE_VERSION).unwrap();
        assert_eq!(response.responses[0].partition_responses[0].error_code, code);
    }
    assert!(consume_all(&mut connection, &topic, 0).is_empty());
}

#[test]
fn a_long_group_name_does_not_multiply_a_commit() {
    let (node, _) = small_node();
    let (topic, mut connection) = (node.create_topic(200, &[]), node.connect());
    connection.call(&FindCoordinatorRequest { key: "any".into(), ..Default::default() }, 2).unwrap();
    let partition = |partition_index| OffsetCommitRequestPartition { partition_index, ..Default::default() };
    let topics = vec![OffsetCommitRequestTopic {
        name: topic.name.clone(),
        partitions: (0..200).map(partition).collect(),
        ..Default::default()
    }];
    let request = OffsetCommitRequest { group_id: "g".repeat(32_000).into(), topics, ..Default::default() };
    let answers = connection.call(&request, 8).unwrap().topics.remove(0).partitions;
    assert!(answers.iter().all(|answer| answer.error_code == ErrorCode::INVALID_COMMIT_OFFSET_SIZE));
}

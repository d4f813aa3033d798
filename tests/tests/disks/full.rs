//! A real file system that fills up.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use bobbin_protocol::messages::{DeleteRecordsRequest, DeleteTopicsRequest};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::records::{batch_of, consume_all, produce, produce_batch};
use bobbin_tests::{Node, TestTopic, wait_for};

use crate::small_disk::SmallDisk;
use crate::{ADMIN, by_shard};

const VALUE_BYTES: usize = 200_000;

fn start(disk: &SmallDisk) -> Node {
    Node::start(&[ADMIN, ("log.dirs", &disk.data_dir()), ("offsets.topic.num.partitions", "2")])
}

/// Produces until every shard finds the disk full, and gives how many records each of two partitions took.
fn fill(node: &Node, topic: &TestTopic) -> [usize; 2] {
    let (mut connection, mut counts) = (node.connect(), [0; 2]);
    let batch = batch_of(&[vec![7; VALUE_BYTES]]);
    wait_for("the disk to fill", || {
        let codes = [0, 1].map(|index| produce_batch(&mut connection, topic, index, batch.clone()).error_code);
        for (code, count) in codes.into_iter().zip(&mut counts) {
            assert!([ErrorCode::NONE, ErrorCode::KAFKA_STORAGE_ERROR].contains(&code), "{code}");
            *count += usize::from(code == ErrorCode::NONE);
        }
        (!codes.contains(&ErrorCode::NONE) && by_shard(node, "full_log_dirs") == [1, 1]).then_some(counts)
    })
}

fn assert_holds(node: &Node, topic: &TestTopic, counts: [usize; 2]) {
    assert_eq!([0, 1].map(|index| consume_all(&mut node.connect(), topic, index).len()), counts);
}

fn await_room(node: &Node, topic: &TestTopic) {
    wait_for("room", || (by_shard(node, "full_log_dirs") == [0, 0]).then_some(()));
    produce(&mut node.connect(), topic, 0, &["again"]);
}

fn delete_topic(node: &Node, topic: &TestTopic) {
    let request = DeleteTopicsRequest { topic_names: vec![topic.name.clone()], ..Default::default() };
    assert_eq!(node.connect().call(&request, 5).unwrap().responses[0].error_code, ErrorCode::NONE);
}

fn delete_all_records(node: &Node, topic: &TestTopic) {
    let partitions = [0, 1].map(|partition_index| DeleteRecordsPartition { partition_index, offset: -1 }).into();
    let topics = vec![DeleteRecordsTopic { name: topic.name.clone(), partitions }];
    let response = node.connect().call(&DeleteRecordsRequest { topics, timeout_ms: 30_000 }, 2).unwrap();
    assert!(response.topics[0].partitions.iter().all(|partition| partition.error_code == ErrorCode::NONE));
}

fn commit(group: &mut TestGroup, topic: &TestTopic, offset: i64) {
    let request = group.commit_request(topic, &[(0, offset)]);
    assert_eq!(group.commit(&request, 8), [ErrorCode::NONE]);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn disk_that_producers_fill_serves_all_else_and_recovers() {
    let disk = SmallDisk::mount();
    let mut node = start(&disk);
    let [large, small] = [0, 1].map(|_| node.create_topic(2, &[("segment.bytes", "2000000")]));
    let counts = fill(&node, &large);
    assert!((counts[0] + counts[1]) * VALUE_BYTES > 24 << 20, "refused far too soon: {counts:?}");
    assert_holds(&node, &large, counts);
    commit(&mut TestGroup::new(node.address()), &large, 1);
    assert_eq!(node.log().matches("is full").count(), node.log().matches("has room again").count() + 1);

    node.kill();
    node.restart(&[("log.retention.check.interval.ms", "200"), ("log.initial.task.delay.ms", "0")]);
    assert_holds(&node, &large, counts);
    delete_all_records(&node, &large);
    await_room(&node, &small);

    fill(&node, &large);
    delete_topic(&node, &large);
    await_room(&node, &small);
    assert!(!node.log().contains("ERROR") && !node.log().contains("waits until"));
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn disk_that_another_process_fills_loses_nothing_and_needs_no_restart() {
    let disk = SmallDisk::mount();
    let node = start(&disk);
    let [topic, doomed] = [0, 1].map(|_| node.create_topic(2, &[]));
    let mut group = TestGroup::new(node.address());
    produce(&mut node.connect(), &topic, 0, &[vec![7; 2 * VALUE_BYTES]]);
    disk.take_all_space();
    delete_topic(&node, &doomed);
    disk.take_all_space();
    // It makes a checkpoint, whatever the shards have noticed so far.
    delete_all_records(&node, &topic);
    let ballast_bytes = std::fs::metadata(node.data_dir().join("journal/0.ballast")).unwrap().len();
    assert!(ballast_bytes < 2 << 20, "no write found the disk full");
    wait_for("both shards to notice", || (by_shard(&node, "full_log_dirs") == [1, 1]).then_some(()));
    let refused = produce_batch(&mut node.connect(), &topic, 1, batch_of(&["refused"]));
    assert_eq!(refused.error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    commit(&mut group, &topic, 1);

    disk.give_space_back();
    await_room(&node, &topic);
    assert_eq!(produce(&mut node.connect(), &topic, 0, &["last"]), 2);
    node.await_log("has room again");
    let log = node.log();
    assert_eq!(["is full", "has room again", "ERROR"].map(|text| log.matches(text).count()), [1, 1, 0]);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn node_restarts_on_a_disk_with_no_free_byte() {
    let disk = SmallDisk::mount();
    let mut node = start(&disk);
    let topic = node.create_topic(2, &[]);
    for index in [0, 1] {
        produce(&mut node.connect(), &topic, index, &[vec![7; VALUE_BYTES]]);
    }
    for stop in [Node::kill, Node::terminate] {
        stop(&mut node);
        disk.take_all_space();
        node.restart(&[]);
        assert_holds(&node, &topic, [1, 1]);
    }
    disk.give_space_back();
    await_room(&node, &topic);
}

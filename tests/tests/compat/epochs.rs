//! Leader epochs: fencing requests, and finding where a reader's log parts from the leader's (KIP-320, KIP-595).

use bobbin_protocol::batch::BatchHeader;
use bobbin_protocol::messages::fetch_response::PartitionData;
use bobbin_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use bobbin_protocol::messages::offset_for_leader_epoch_response::EpochEndOffset;
use bobbin_protocol::messages::{FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest};
use bobbin_protocol::{ErrorCode, Request};
use bobbin_tests::records::{batch_of, fetch_request};
use bobbin_tests::{Node, Target, unique_name};

use crate::fetch::{answers, offsets_in, waiting};
use crate::list_offsets::{LATEST, list_request};
use crate::produce::Partition;

/// A new partition's epoch is 0 and -1 skips the check, so -2 stands for an older one. Fetch skips the check for
/// any negative epoch.
const FENCING: [(i32, ErrorCode); 4] = [
    (-1, ErrorCode::NONE),
    (0, ErrorCode::NONE),
    (1, ErrorCode::UNKNOWN_LEADER_EPOCH),
    (-2, ErrorCode::FENCED_LEADER_EPOCH),
];

fn with_three_records() -> Partition {
    let mut partition = Partition::new(&[]);
    partition.store(batch_of(&["a", "b", "c"]));
    partition
}

fn epoch_end(partition: &mut Partition, wanted: OffsetForLeaderPartition, version: i16) -> EpochEndOffset {
    let topics = vec![OffsetForLeaderTopic { topic: partition.topic.name.clone(), partitions: vec![wanted] }];
    let request = OffsetForLeaderEpochRequest { replica_id: -1, topics };
    partition.connection.call(&request, version).unwrap().topics.remove(0).partitions.remove(0)
}

/// The fetch would wait for ever if it had nothing to say.
fn fetch_after(partition: &mut Partition, last_fetched_epoch: i32, offset: i64, version: i16) -> PartitionData {
    let mut request = waiting(1, fetch_request(&partition.topic, 0, offset));
    request.topics[0].partitions[0].last_fetched_epoch = last_fetched_epoch;
    answers(partition.connection.call(&request, version).unwrap()).remove(0)
}

#[test]
fn the_current_epoch_ends_at_the_log_end_and_a_future_one_nowhere() {
    for (mut partition, log_end) in [(Partition::new(&[]), 0), (with_three_records(), 3)] {
        for version in OffsetForLeaderEpochRequest::VERSIONS {
            for (leader_epoch, expected) in [(0, (0, log_end)), (1, (-1, -1)), (-1, (-1, -1))] {
                let wanted = OffsetForLeaderPartition { leader_epoch, ..Default::default() };
                let answer = epoch_end(&mut partition, wanted, version);
                assert_eq!((answer.error_code, (answer.leader_epoch, answer.end_offset)), (ErrorCode::NONE, expected));
            }
        }
    }
}

#[test]
fn an_unknown_partition_has_no_epochs() {
    let mut partition = Partition::new(&[]);
    let beyond = epoch_end(&mut partition, OffsetForLeaderPartition { partition: 1, ..Default::default() }, 4);
    partition.topic.name = unique_name("absent");
    let absent = epoch_end(&mut partition, OffsetForLeaderPartition::default(), 4);
    for answer in [beyond, absent] {
        assert_eq!((answer.error_code, answer.end_offset), (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, -1));
    }
}

#[test]
fn offset_for_leader_epoch_checks_the_current_epoch() {
    let mut partition = with_three_records();
    for version in OffsetForLeaderEpochRequest::VERSIONS {
        for (current_leader_epoch, code) in FENCING {
            let wanted = OffsetForLeaderPartition { current_leader_epoch, ..Default::default() };
            let answer = epoch_end(&mut partition, wanted, version);
            assert_eq!((answer.error_code, answer.end_offset), (code, if code.is_error() { -1 } else { 3 }));
        }
    }
}

#[test]
fn list_offsets_checks_the_current_epoch() {
    let Partition { topic, mut connection } = with_three_records();
    for version in 4..=*ListOffsetsRequest::VERSIONS.end() {
        for (epoch, code) in FENCING {
            let mut request = list_request(&topic, &[(0, LATEST)]);
            request.topics[0].partitions[0].current_leader_epoch = epoch;
            let answer = connection.call(&request, version).unwrap().topics.remove(0).partitions.remove(0);
            assert_eq!((answer.error_code, answer.offset), (code, if code.is_error() { -1 } else { 3 }));
        }
    }
}

#[test]
fn fetch_checks_the_current_epoch() {
    let Partition { topic, mut connection } = with_three_records();
    for version in 9..=*FetchRequest::VERSIONS.end() {
        for (epoch, code) in FENCING.into_iter().filter(|&(epoch, _)| epoch >= -1) {
            let mut request = waiting(1, fetch_request(&topic, 0, 0));
            request.topics[0].partitions[0].current_leader_epoch = epoch;
            let answer = answers(connection.call(&request, version).unwrap()).remove(0);
            assert_eq!((answer.error_code, offsets_in(&answer).is_empty()), (code, code.is_error()), "v{version}");
        }
    }
}

#[test]
fn a_fetch_beyond_the_end_of_its_last_epoch_is_told_where_it_diverged() {
    let mut partition = with_three_records();
    for version in 12..=*FetchRequest::VERSIONS.end() {
        let agreeing = fetch_after(&mut partition, 0, 2, version);
        assert_eq!((agreeing.diverging_epoch.epoch, offsets_in(&agreeing)), (-1, vec![0, 1, 2]));
        let ahead = fetch_after(&mut partition, 0, 4, version);
        assert_eq!((ahead.error_code, ahead.high_watermark, offsets_in(&ahead)), (ErrorCode::NONE, 3, vec![]));
        assert_eq!((ahead.diverging_epoch.epoch, ahead.diverging_epoch.end_offset), (0, 3));
    }
}

#[test]
fn a_fetch_whose_last_epoch_is_from_the_future_is_out_of_range() {
    assert_eq!(fetch_after(&mut with_three_records(), 1, 1, 12).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
}

/// Only a restart gives one node a second epoch, and the harness can restart only Bobbin.
#[test]
fn restarts_fence_old_readers_and_leave_a_history() {
    if Target::get().is_kafka() {
        return;
    }
    let mut node = Node::start(&[]);
    let mut partition = Partition { topic: node.create_topic(1, &[]), connection: node.connect() };
    let first = BatchHeader::parse(&partition.store(batch_of(&["a", "b"]))).unwrap().leader_epoch.0;
    for _ in 0..2 {
        node.kill();
        node.restart(&[]);
    }
    partition.connection = node.connect();
    let third = BatchHeader::parse(&partition.store(batch_of(&["c"]))).unwrap().leader_epoch.0;
    let idle = third - 1;
    assert!(first < idle);

    for (leader_epoch, expected) in [(first, (first, 2)), (idle, (first, 2)), (third, (third, 3))] {
        let answer = epoch_end(&mut partition, OffsetForLeaderPartition { leader_epoch, ..Default::default() }, 4);
        assert_eq!((answer.leader_epoch, answer.end_offset), expected, "epoch {leader_epoch}");
    }
    assert_eq!(offsets_in(&fetch_after(&mut partition, first, 2, 12)), [2]);
    for (last_fetched_epoch, offset) in [(first, 3), (idle, 1)] {
        let diverging = fetch_after(&mut partition, last_fetched_epoch, offset, 12).diverging_epoch;
        assert_eq!((diverging.epoch, diverging.end_offset), (first, 2), "epoch {last_fetched_epoch}");
    }
    assert_fenced_and_redirected(&mut partition, idle, third);
}

fn assert_fenced_and_redirected(partition: &mut Partition, stale_epoch: i32, current_epoch: i32) {
    let mut request = fetch_request(&partition.topic, 0, 0);
    request.topics[0].partitions[0].current_leader_epoch = stale_epoch;
    let response = partition.connection.call(&request, 16).unwrap();
    let PartitionData { error_code, current_leader, .. } = &response.responses[0].partitions[0];
    assert_eq!(*error_code, ErrorCode::FENCED_LEADER_EPOCH);
    let [endpoint] = &response.node_endpoints[..] else { panic!("{response:?}") };
    assert_eq!((current_leader.leader_id, current_leader.leader_epoch), (endpoint.node_id, current_epoch));
    assert_eq!(endpoint.port, i32::from(partition.connection.stream().peer_addr().unwrap().port()));
}

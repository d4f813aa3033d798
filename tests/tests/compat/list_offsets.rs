//! ListOffsets: the ends of a log, and lookups by time.

use bobbin_protocol::batch::Compression;
use bobbin_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use bobbin_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use bobbin_protocol::{ErrorCode, Request};
use bobbin_tests::records::{batch_of, now_ms, produce};
use bobbin_tests::{PATIENCE, Target, TestTopic, unique_name};

use crate::produce::{Partition, timed};

pub const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;

const VERSION: i16 = *ListOffsetsRequest::VERSIONS.end();
/// Offset, timestamp and leader epoch.
const NO_MATCH: (i64, i64, i32) = (-1, -1, -1);

pub fn list_request(topic: &TestTopic, wanted: &[(i32, i64)]) -> ListOffsetsRequest {
    let partition =
        |&(partition_index, timestamp)| ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
    let topics =
        vec![ListOffsetsTopic { name: topic.name.clone(), partitions: wanted.iter().map(partition).collect() }];
    ListOffsetsRequest { replica_id: -1, topics, timeout_ms: PATIENCE.as_millis() as i32, ..Default::default() }
}

fn ask(partition: &mut Partition, request: &ListOffsetsRequest, version: i16) -> ListOffsetsPartitionResponse {
    partition.connection.call(request, version).unwrap().topics.remove(0).partitions.remove(0)
}

#[track_caller]
fn look_up(partition: &mut Partition, timestamp: i64, version: i16) -> (i64, i64, i32) {
    let request = list_request(&partition.topic, &[(0, timestamp)]);
    let answer = ask(partition, &request, version);
    assert_eq!(answer.error_code, ErrorCode::NONE, "timestamp {timestamp} at v{version}");
    (answer.offset, answer.timestamp, answer.leader_epoch)
}

#[test]
fn every_version_finds_both_ends_and_a_time() {
    let (mut partition, now) = (Partition::new(&[]), now_ms());
    partition.store(timed(Compression::None, &[now, now + 10, now + 20]));
    for version in ListOffsetsRequest::VERSIONS {
        let epoch = if version < 4 { -1 } else { 0 };
        assert_eq!(look_up(&mut partition, EARLIEST, version), (0, -1, epoch));
        assert_eq!(look_up(&mut partition, LATEST, version), (3, -1, epoch));
        assert_eq!(look_up(&mut partition, now + 5, version), (1, now + 10, epoch));
        assert_eq!(look_up(&mut partition, now + 21, version), NO_MATCH);
        let committed = ListOffsetsRequest { isolation_level: 1, ..list_request(&partition.topic, &[(0, LATEST)]) };
        assert_eq!(ask(&mut partition, &committed, version).offset, 3);
    }
}

#[test]
fn an_empty_log_has_ends_but_no_times() {
    let mut partition = Partition::new(&[]);
    for timestamp in [EARLIEST, LATEST, EARLIEST_LOCAL] {
        assert_eq!(look_up(&mut partition, timestamp, VERSION), (0, -1, 0), "{timestamp}");
    }
    for timestamp in [0, now_ms(), MAX_TIMESTAMP] {
        assert_eq!(look_up(&mut partition, timestamp, VERSION), NO_MATCH, "{timestamp}");
    }
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it_in_log_order() {
    let now = now_ms();
    let times = [10, 30, 20, 15, 5, 25, 40, 70, 70, 70, 50, 60].map(|time| now + time);
    for codec in Compression::ALL {
        let mut partition = Partition::new(&[]);
        for batch in times.chunks(3) {
            partition.store(timed(codec, batch));
        }
        for wanted in (0..=75).step_by(5).map(|time| now + time).chain([0, i64::MAX]) {
            let expected = (0..).zip(times).find(|&(_, time)| time >= wanted);
            let expected = expected.map_or(NO_MATCH, |(offset, time)| (offset, time, 0));
            assert_eq!(look_up(&mut partition, wanted, VERSION), expected, "{codec}, {}", wanted - now);
        }
        assert_eq!(look_up(&mut partition, MAX_TIMESTAMP, VERSION), (7, now + 70, 0), "{codec}");
    }
}

#[test]
fn times_are_found_across_segments() {
    let (mut partition, now) = (Partition::new(&[("segment.bytes", "1048576")]), now_ms());
    let times = [1000, 3000, 2000, 9000, 4000, 5000].map(|time| now + 600_000 + time);
    for time in times {
        partition.store(timed(Compression::None, &[time]));
        produce(&mut partition.connection, &partition.topic, 0, &[vec![0; 600_000]]);
    }
    assert_eq!(look_up(&mut partition, times[2], VERSION), (2, times[1], 0));
    assert_eq!(look_up(&mut partition, times[4], VERSION), (6, times[3], 0));
    assert_eq!(look_up(&mut partition, MAX_TIMESTAMP, VERSION), (6, times[3], 0));
}

#[test]
fn log_append_time_is_the_time_that_is_looked_up() {
    let mut partition = Partition::new(&[("message.timestamp.type", "LogAppendTime")]);
    let appended_ms = partition.produce(timed(Compression::None, &[1, 2, 3])).log_append_time_ms;
    for timestamp in [2, appended_ms, MAX_TIMESTAMP] {
        assert_eq!(look_up(&mut partition, timestamp, VERSION), (0, appended_ms, 0));
    }
    assert_eq!(look_up(&mut partition, appended_ms + 1, VERSION), NO_MATCH);
}

#[test]
fn each_special_timestamp_needs_the_version_that_brought_it() {
    let mut partition = Partition::new(&[]);
    partition.store(batch_of(&["a"]));
    let specials =
        [(MAX_TIMESTAMP, 7, 0), (EARLIEST_LOCAL, 8, 0), (LATEST_TIERED, 9, -1), (EARLIEST_PENDING_UPLOAD, 11, -1)];
    for (timestamp, since, offset) in specials.into_iter().chain([(-7, i16::MAX, -1)]) {
        for version in ListOffsetsRequest::VERSIONS {
            let request = list_request(&partition.topic, &[(0, timestamp)]);
            let answer = ask(&mut partition, &request, version);
            let expected =
                if version < since { (ErrorCode::UNSUPPORTED_VERSION, -1) } else { (ErrorCode::NONE, offset) };
            assert_eq!((answer.error_code, answer.offset), expected, "timestamp {timestamp} at v{version}");
        }
    }
}

#[test]
fn repeated_and_unknown_partitions_fail_alone() {
    let topic = Target::get().create_topic(2, &[]);
    let mut request = list_request(&topic, &[(0, LATEST), (1, LATEST), (0, EARLIEST), (2, LATEST)]);
    request.topics.extend(list_request(&TestTopic { name: unique_name("absent"), ..topic }, &[(3, LATEST)]).topics);
    let response = Target::get().connect().call(&request, VERSION).unwrap();
    let answers = response.topics.iter().flat_map(|topic| &topic.partitions);
    let mut outcomes: Vec<_> =
        answers.map(|answer| (answer.partition_index, answer.error_code, answer.offset)).collect();
    outcomes.sort_by_key(|outcome| outcome.0);
    outcomes.dedup();
    let (invalid, unknown) = (ErrorCode::INVALID_REQUEST, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(outcomes, [(0, invalid, -1), (1, ErrorCode::NONE, 0), (2, unknown, -1), (3, unknown, -1)]);
}

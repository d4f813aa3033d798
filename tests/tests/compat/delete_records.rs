//! DeleteRecords: moving the start of a log (KIP-107).

use std::thread;

use bobbin_protocol::batch::Compression;
use bobbin_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use bobbin_protocol::messages::{DeleteRecordsRequest, FetchRequest, FindCoordinatorRequest};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::records::{FETCH_VERSION, batch_of, fetch, fetch_request, now_ms, produce, records_in};
use bobbin_tests::{PATIENCE, Target, unique_name, wait_for};

use crate::list_offsets::list_request;
use crate::produce::{Partition, timed};
use crate::retention::start_offset;

const VERSION: i16 = *DeleteRecordsRequest::VERSIONS.end();
const HIGH_WATERMARK: i64 = -1;

pub fn delete_request(name: &Str, wanted: &[(i32, i64)]) -> DeleteRecordsRequest {
    let partition = |&(partition_index, offset)| DeleteRecordsPartition { partition_index, offset };
    let topics = vec![DeleteRecordsTopic { name: name.clone(), partitions: wanted.iter().map(partition).collect() }];
    DeleteRecordsRequest { topics, timeout_ms: PATIENCE.as_millis() as i32 }
}

/// Each partition's low watermark or error, by rising index.
fn delete(name: &Str, wanted: &[(i32, i64)], version: i16) -> Vec<Result<i64, ErrorCode>> {
    let mut response = Target::get().connect().call(&delete_request(name, wanted), version).unwrap();
    assert_eq!(response.topics.iter().map(|topic| &topic.name).collect::<Vec<_>>(), [name]);
    let partitions = &mut response.topics[0].partitions;
    partitions.sort_by_key(|partition| partition.partition_index);
    let outcomes = partitions.iter().map(|partition| match partition.error_code {
        ErrorCode::NONE => Ok(partition.low_watermark),
        error => {
            assert_eq!(partition.low_watermark, -1);
            Err(error)
        }
    });
    outcomes.collect()
}

pub fn delete_before(partition: &Partition, offset: i64) -> Result<i64, ErrorCode> {
    delete(&partition.topic.name, &[(0, offset)], VERSION).remove(0)
}

/// With offsets 0 to 9, one in each batch.
fn filled(configs: &[(&str, &str)]) -> Partition {
    let mut partition = Partition::new(configs);
    for _ in 0..10 {
        produce(&mut partition.connection, &partition.topic, 0, &["value"]);
    }
    partition
}

#[test]
fn every_version_moves_the_start() {
    let mut partition = filled(&[]);
    for version in DeleteRecordsRequest::VERSIONS {
        let start = i64::from(version) + 2;
        assert_eq!(delete(&partition.topic.name, &[(0, start)], version), [Ok(start)]);
        assert_eq!(start_offset(&mut partition), start);
        let Partition { connection, topic } = &mut partition;
        assert_eq!(fetch(connection, topic, 0, start - 1).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
        let answer = fetch(connection, topic, 0, start);
        assert_eq!((answer.log_start_offset, records_in(&answer)[0].offset), (start, start));
    }
    assert_eq!(partition.produce(batch_of(&["value"])).log_start_offset, 4);
}

#[test]
fn the_start_never_goes_back() {
    let partition = filled(&[]);
    assert_eq!([6, 3, 0].map(|offset| delete_before(&partition, offset)), [Ok(6); 3]);
}

#[test]
fn minus_one_means_the_high_watermark() {
    assert_eq!(delete_before(&Partition::new(&[]), HIGH_WATERMARK), Ok(0));
    let mut partition = filled(&[]);
    assert_eq!(delete_before(&partition, HIGH_WATERMARK), Ok(10));
    let answer = fetch(&mut partition.connection, &partition.topic, 0, 10);
    assert_eq!((answer.error_code, records_in(&answer)), (ErrorCode::NONE, vec![]));
    assert_eq!(partition.produce(batch_of(&["value"])).base_offset, 10);
}

#[test]
fn an_offset_outside_the_log_is_out_of_range() {
    let mut partition = filled(&[]);
    for offset in [11, i64::MAX, -2, i64::MIN] {
        assert_eq!(delete_before(&partition, offset), Err(ErrorCode::OFFSET_OUT_OF_RANGE), "{offset}");
    }
    assert_eq!(start_offset(&mut partition), 0);
}

#[test]
fn a_start_inside_a_batch_keeps_the_batch_whole() {
    let (mut partition, now) = (Partition::new(&[]), now_ms());
    partition.store(timed(Compression::None, &[now, now + 1, now + 2, now + 3]));
    assert_eq!(delete_before(&partition, 2), Ok(2));
    let Partition { connection, topic } = &mut partition;
    assert_eq!(fetch(connection, topic, 0, 1).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    let offsets: Vec<_> = records_in(&fetch(connection, topic, 0, 2)).iter().map(|record| record.offset).collect();
    assert_eq!(offsets, [0, 1, 2, 3]);
    let by_time = connection.call(&list_request(topic, &[(0, now)]), 7).unwrap().topics.remove(0).partitions.remove(0);
    assert_eq!((by_time.offset, by_time.timestamp), (2, now + 2));
}

#[test]
fn only_a_topic_that_is_compacted_and_no_more_refuses() {
    for (policy, expected) in [("compact", Err(ErrorCode::POLICY_VIOLATION)), ("compact,delete", Ok(0)), ("", Ok(0))] {
        assert_eq!(delete_before(&Partition::new(&[("cleanup.policy", policy)]), 0), expected, "{policy:?}");
    }
    let compacted = Partition::new(&[("cleanup.policy", "compact")]);
    assert_eq!(delete_before(&compacted, 99), Err(ErrorCode::POLICY_VIOLATION));
}

#[test]
fn each_partition_has_an_outcome_of_its_own() {
    let (topic, mut connection) = (Target::get().create_topic(3, &[]), Target::get().connect());
    for index in 0..3 {
        produce(&mut connection, &topic, index, &["a", "b", "c"]);
    }
    let unknown = Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(
        delete(&topic.name, &[(3, 0), (2, HIGH_WATERMARK), (1, 4), (0, 1), (-1, 0)], VERSION),
        [unknown, Ok(1), Err(ErrorCode::OFFSET_OUT_OF_RANGE), Ok(3), unknown]
    );
    assert_eq!(delete(&unique_name("absent"), &[(0, 0)], VERSION), [unknown]);
    assert_eq!(delete(&"not legal".into(), &[(0, 0)], VERSION), [unknown]);
}

#[test]
fn of_two_offsets_for_a_partition_the_later_counts() {
    assert_eq!(delete(&filled(&[]).topic.name, &[(0, 7), (0, 2)], VERSION), [Ok(2)]);
}

#[test]
fn an_internal_topic_refuses() {
    let (request, mut connection) =
        (FindCoordinatorRequest { key: unique_name("group"), ..Default::default() }, Target::get().connect());
    wait_for("the offsets topic", || (!connection.call(&request, 3).unwrap().error_code.is_error()).then_some(()));
    assert_eq!(delete(&"__consumer_offsets".into(), &[(0, 0)], VERSION), [Err(ErrorCode::INVALID_TOPIC_EXCEPTION)]);
}

#[test]
fn a_waiting_fetch_sees_the_new_start() {
    let mut partition = filled(&[]);
    let request = FetchRequest {
        min_bytes: 1,
        max_wait_ms: PATIENCE.as_millis() as i32,
        ..fetch_request(&partition.topic, 0, 10)
    };
    let waiting = thread::spawn(move || Target::get().connect().call(&request, FETCH_VERSION).unwrap());
    assert_eq!(delete_before(&partition, 5), Ok(5));
    partition.store(batch_of(&["value"]));
    let answer = waiting.join().unwrap().responses.remove(0).partitions.remove(0);
    assert_eq!((answer.log_start_offset, answer.high_watermark), (5, 11));
}

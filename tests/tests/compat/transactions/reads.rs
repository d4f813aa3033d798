//! `read_committed` in Fetch and ListOffsets.

use std::time::Duration;

use bobbin_protocol::messages::fetch_response::PartitionData;
use bobbin_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use bobbin_protocol::messages::{FetchRequest, ListOffsetsRequest};
use bobbin_protocol::{ErrorCode, Request};
use bobbin_tests::isolation::{READ_COMMITTED, READ_UNCOMMITTED, aborted_in, batches_in, committed_values};
use bobbin_tests::records::{FETCH_VERSION, now_ms, produce};
use bobbin_tests::transactions::Protocol::{Older, V2};
use bobbin_tests::transactions::{ABORT, COMMIT};
use bobbin_tests::{PATIENCE, Target, TestTopic};

use super::{producer, reader, topic};
use crate::delete_records::delete_before;
use crate::produce::Partition;

fn offsets(answer: &PartitionData) -> Vec<i64> {
    batches_in(answer).iter().map(|(header, _)| header.base_offset.0).collect()
}

fn plain(topic: &TestTopic, value: &str) -> i64 {
    produce(&mut Target::get().connect(), topic, 0, &[value])
}

#[test]
fn every_version_stops_at_the_oldest_open_transaction() {
    let (topic, mut first, mut second) = (topic(1), producer(Older), producer(V2));
    plain(&topic, "before");
    first.write(&topic, 0, "first");
    second.write(&topic, 0, "second");
    plain(&topic, "after");
    second.end(COMMIT);
    let (reader, mut connection) = (reader(&topic, 0), Target::get().connect());
    for version in FetchRequest::VERSIONS {
        let mut fetch = |offset, level| {
            let answer = connection.call(&reader.request(offset, level), version).unwrap().responses.remove(0);
            let answer = &answer.partitions[0];
            assert_eq!((answer.error_code, answer.last_stable_offset, answer.high_watermark), (ErrorCode::NONE, 1, 5));
            (offsets(answer), answer.aborted_transactions.clone())
        };
        assert_eq!(fetch(0, READ_COMMITTED), (vec![0], Some(vec![])), "version {version}");
        assert_eq!(fetch(0, READ_UNCOMMITTED), (vec![0, 1, 2, 3, 4], None), "version {version}");
        assert!([1, 3, 5].into_iter().all(|offset| fetch(offset, READ_COMMITTED).0.is_empty()));
    }
    first.end(COMMIT);
    assert_eq!(reader.committed(), ["before", "first", "second", "after"]);
}

#[test]
fn the_aborted_list_has_what_overlaps_the_records_with_its_true_first_offset() {
    let (topic, mut long, mut short) = (topic(1), producer(Older), producer(V2));
    long.write(&topic, 0, "long 0");
    short.write(&topic, 0, "short 1");
    short.end(ABORT);
    short.write(&topic, 0, "short 3");
    short.end(COMMIT);
    long.write(&topic, 0, "long 5");
    long.end(ABORT);
    long.write(&topic, 0, "long 7");
    long.end(COMMIT);
    short.write(&topic, 0, "short 9");
    short.end(ABORT);
    let (reader, long, short) = (reader(&topic, 0), long.current.id, short.current.id);
    for offset in 0..=10 {
        let answer = reader.fetch(offset, READ_COMMITTED);
        let overlapping = [(0, long, 6), (1, short, 2), (9, short, 10)].into_iter().filter(|it| it.2 >= offset);
        assert_eq!(aborted_in(&answer), overlapping.map(|it| (it.0, it.1)).collect::<Vec<_>>(), "from {offset}");
        assert_eq!(offsets(&answer), Vec::from_iter(offset..=10), "aborted records and markers are sent");
        assert_eq!(reader.fetch(offset, READ_UNCOMMITTED).aborted_transactions, None);
    }
    assert_eq!(reader.committed(), ["short 3", "long 7"]);

    let one_batch = |offset| {
        let mut request = reader.request(offset, READ_COMMITTED);
        request.topics[0].partitions[0].partition_max_bytes = 1;
        reader.send(&request)
    };
    assert!((0..=10).map(one_batch).all(|answer| offsets(&answer).len() == 1));
    assert_eq!((0..=10).flat_map(|it| committed_values(&one_batch(it))).collect::<Vec<_>>(), ["short 3", "long 7"]);
}

#[test]
fn an_aborted_transaction_is_listed_across_segments() {
    let (topic, mut producer) = (Target::get().create_topic(1, &[("segment.ms", "60000")]), producer(V2));
    let start_ms = now_ms() - 3_600_000;
    for minutes in [0, 2, 4] {
        producer.write_record(&topic, 0, start_ms + minutes * 60_000, None, "aborted");
    }
    producer.end(ABORT);
    plain(&topic, "after");
    for offset in 0..=3 {
        assert_eq!(aborted_in(&reader(&topic, 0).fetch(offset, READ_COMMITTED)), [(0, producer.current.id)]);
        assert_eq!(reader(&topic, 0).committed_from(offset), ["after"]);
    }
}

#[test]
fn a_parked_fetch_sleeps_through_open_records_and_wakes_at_their_marker() {
    let (topic, mut producer, mut connection) = (topic(1), producer(V2), Target::get().connect());
    let request = FetchRequest { min_bytes: 1, max_wait_ms: 600_000, ..reader(&topic, 0).request(0, READ_COMMITTED) };
    connection.send(&request, FETCH_VERSION).unwrap();
    producer.write(&topic, 0, "value");
    plain(&topic, "behind it");
    connection.set_timeout(Duration::from_millis(100));
    assert!(connection.receive::<FetchRequest>(FETCH_VERSION).unwrap_err().is_timeout());
    producer.decide(COMMIT);
    connection.set_timeout(PATIENCE);
    let answer = connection.receive::<FetchRequest>(FETCH_VERSION).unwrap();
    assert_eq!(committed_values(&answer.responses[0].partitions[0]), ["value", "behind it"]);
}

#[test]
fn a_session_tells_of_a_transaction_when_it_opens_and_when_it_ends() {
    let (topic, mut producer, mut connection) = (topic(1), producer(V2), Target::get().connect());
    let opening = FetchRequest { session_epoch: 0, ..reader(&topic, 0).request(0, READ_COMMITTED) };
    let session_id = connection.call(&opening, FETCH_VERSION).unwrap().session_id;
    let mut epochs = 1..;
    let mut news = || {
        let session_epoch = epochs.next().unwrap();
        let request = FetchRequest { session_id, session_epoch, topics: Vec::new(), ..opening.clone() };
        let answer = connection.call(&request, FETCH_VERSION).unwrap();
        assert_eq!(answer.error_code, ErrorCode::NONE);
        let answer = &answer.responses.first()?.partitions[0];
        Some((answer.last_stable_offset, answer.high_watermark, offsets(answer), aborted_in(answer)))
    };
    producer.write(&topic, 0, "value");
    assert_eq!([news(), news()], [Some((0, 1, vec![], vec![])), None]);
    producer.end(ABORT);
    assert_eq!(news(), Some((2, 2, vec![0, 1], vec![(0, producer.current.id)])));
}

fn list_offset(topic: &TestTopic, timestamp: i64, isolation_level: i8, version: i16) -> i64 {
    let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: topic.name.clone(), partitions }];
    let request = ListOffsetsRequest { replica_id: -1, isolation_level, topics, ..Default::default() };
    let answer = Target::get().connect().call(&request, version).unwrap().topics.remove(0).partitions.remove(0);
    assert_eq!(answer.error_code, ErrorCode::NONE);
    answer.offset
}

#[test]
fn the_latest_offset_and_lookups_by_time_stop_at_the_last_stable_offset() {
    let (topic, mut producer, time_ms) = (topic(1), producer(V2), now_ms() + 600_000);
    plain(&topic, "before");
    producer.write_record(&topic, 0, time_ms, None, "open");
    let both =
        |timestamp, version| [READ_COMMITTED, READ_UNCOMMITTED].map(|it| list_offset(&topic, timestamp, it, version));
    for version in 2..=*ListOffsetsRequest::VERSIONS.end() {
        assert_eq!([-1, -2, 0, time_ms].map(|it| both(it, version)), [[1, 2], [0, 0], [0, 0], [-1, 1]], "v{version}");
    }
    producer.end(ABORT);
    assert_eq!([-1, -3, time_ms].map(|it| both(it, 7)), [[3, 3], [1, 1], [1, 1]]);
}

#[test]
fn deleting_the_start_of_an_open_transaction_leaves_it_open_and_then_aborted() {
    let (partition, mut producer) = (Partition::new(&[]), producer(V2));
    let (topic, reader) = (&partition.topic, reader(&partition.topic, 0));
    (0..3).for_each(|_| _ = producer.write(topic, 0, "aborted"));
    assert_eq!(delete_before(&partition, 2), Ok(2));
    let answer = reader.fetch(2, READ_COMMITTED);
    assert_eq!((answer.log_start_offset, answer.last_stable_offset, offsets(&answer)), (2, 2, vec![]));
    producer.end(ABORT);
    plain(topic, "after");
    assert_eq!(reader.committed_from(2), ["after"]);
}

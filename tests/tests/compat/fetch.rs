//! Fetch without a session: offsets, byte limits and long polls.

use std::time::{Duration, Instant};

use bobbin_client::Connection;
use bobbin_protocol::batch::batches;
use bobbin_protocol::messages::fetch_response::PartitionData;
use bobbin_protocol::messages::{DeleteTopicsRequest, FetchRequest, FetchResponse};
use bobbin_protocol::{ErrorCode, Request, Uuid};
use bobbin_tests::records::{FETCH_VERSION, consume_all, fetch, fetch_request, produce, produce_batch, records_in};
use bobbin_tests::{PATIENCE, Target, TestTopic, unique_name};

use crate::produce::{Partition, batch_sized};

/// Longer than a connection waits, so a fetch that should not have waited fails its test.
pub const FOR_EVER_MS: i32 = 10 * PATIENCE.as_millis() as i32;
const BATCH_BYTES: i32 = 1000;

/// Asks for these partitions from these offsets, in this order.
pub fn fetch_from(topic: &TestTopic, offsets: &[(i32, i64)]) -> FetchRequest {
    let mut request = fetch_request(topic, 0, 0);
    let wanted = |&(partition, offset)| fetch_request(topic, partition, offset).topics.remove(0).partitions.remove(0);
    request.topics[0].partitions = offsets.iter().map(wanted).collect();
    request
}

pub fn answers(response: FetchResponse) -> Vec<PartitionData> {
    assert_eq!(response.error_code, ErrorCode::NONE);
    response.responses.into_iter().flat_map(|topic| topic.partitions).collect()
}

pub fn offsets_in(answer: &PartitionData) -> Vec<i64> {
    records_in(answer).iter().map(|record| record.offset).collect()
}

pub fn waiting(min_bytes: i32, request: FetchRequest) -> FetchRequest {
    FetchRequest { max_wait_ms: FOR_EVER_MS, min_bytes, ..request }
}

/// No answer comes for a while. A slow machine can only make this pass.
#[track_caller]
pub fn assert_parked(connection: &mut Connection) {
    connection.set_timeout(Duration::from_millis(200));
    assert!(connection.receive_raw().is_err_and(|error| error.is_timeout()), "the request did not wait");
    connection.set_timeout(PATIENCE);
}

fn record_bytes(answer: &PartitionData) -> usize {
    answer.records.as_ref().expect("records are never null").len()
}

/// Each partition gets that many batches of [`BATCH_BYTES`].
fn filled(batch_counts: &[usize]) -> (TestTopic, Connection) {
    let (topic, mut connection) = (Target::get().create_topic(batch_counts.len() as i32, &[]), Target::get().connect());
    for (partition, &count) in (0..).zip(batch_counts) {
        (0..count).for_each(|_| add_batch(&mut connection, &topic, partition));
    }
    (topic, connection)
}

fn add_batch(connection: &mut Connection, topic: &TestTopic, partition: i32) {
    let answer = produce_batch(connection, topic, partition, batch_sized(BATCH_BYTES as usize));
    assert_eq!(answer.error_code, ErrorCode::NONE);
}

/// For each partition in the response. Kafka may add a fragment, and Bobbin never does.
fn whole_batches(response: FetchResponse) -> Vec<usize> {
    let count = |answer: PartitionData| {
        assert_eq!(answer.error_code, ErrorCode::NONE);
        let bytes = answer.records.expect("records are never null").into_bytes();
        assert!(Target::get().is_kafka() || batches(&bytes).all(|batch| batch.is_ok()));
        let count = batches(&bytes).map_while(Result::ok).count();
        assert!(count > 0 || bytes.is_empty(), "a lone fragment");
        count
    };
    answers(response).into_iter().map(count).collect()
}

#[test]
fn every_version_returns_records_and_watermarks() {
    let Partition { topic, mut connection } = Partition::new(&[]);
    produce(&mut connection, &topic, 0, &["a", "b"]);
    produce(&mut connection, &topic, 0, &["c"]);
    for (version, isolation_level) in FetchRequest::VERSIONS.flat_map(|version| [(version, 0), (version, 1)]) {
        let request = FetchRequest { isolation_level, ..fetch_request(&topic, 0, 0) };
        let response = connection.call(&request, version).unwrap();
        let [answered] = &response.responses[..] else { panic!("v{version}: {response:?}") };
        assert!(if version < 13 { answered.topic == topic.name } else { answered.topic_id == topic.id });
        assert_eq!((response.error_code, response.session_id), (ErrorCode::NONE, 0));
        assert_eq!(offsets_in(&answered.partitions[0]), [0, 1, 2], "v{version}");
        let expected = PartitionData {
            high_watermark: 3,
            last_stable_offset: 3,
            log_start_offset: if version < 5 { -1 } else { 0 },
            aborted_transactions: (isolation_level == 1).then(Vec::new),
            records: answered.partitions[0].records.clone(),
            ..Default::default()
        };
        assert_eq!(answered.partitions, [expected], "v{version}");
    }
}

#[test]
fn an_offset_inside_a_batch_gets_the_whole_batch() {
    let Partition { topic, mut connection } = Partition::new(&[]);
    for values in [&["a"][..], &["b", "c", "d"], &["e"]] {
        produce(&mut connection, &topic, 0, values);
    }
    for offset in 1..=3 {
        assert_eq!(offsets_in(&fetch(&mut connection, &topic, 0, offset)), [1, 2, 3, 4]);
    }
}

#[test]
fn the_end_is_empty_and_beyond_it_is_out_of_range() {
    let (topic, mut connection) = filled(&[0, 2]);
    for (partition, end) in [(0, 0), (1, 2)] {
        let answer = fetch(&mut connection, &topic, partition, end);
        assert_eq!((answer.error_code, answer.high_watermark, record_bytes(&answer)), (ErrorCode::NONE, end, 0));
        for offset in [end + 1, i64::MAX, -1, i64::MIN] {
            let answer = fetch(&mut connection, &topic, partition, offset);
            assert_eq!((answer.error_code, record_bytes(&answer)), (ErrorCode::OFFSET_OUT_OF_RANGE, 0), "{offset}");
        }
    }
}

#[test]
fn unknown_topics_and_partitions_fail_alone() {
    let (topic, mut connection) = filled(&[0]);
    let absent = TestTopic { name: unique_name("absent"), id: Uuid::random(|| fastrand::u64(..)) };
    let mut request = fetch_from(&topic, &[(0, 0), (1, 0), (-1, 0)]);
    request.topics.extend(fetch_request(&absent, 7, 0).topics);
    for version in FetchRequest::VERSIONS {
        let mut answers = answers(connection.call(&request, version).unwrap());
        answers.sort_by_key(|answer| answer.partition_index);
        let outcomes: Vec<_> = answers.iter().map(|answer| (answer.error_code, answer.high_watermark)).collect();
        let unknown = (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, -1);
        let no_topic = if version < 13 { unknown } else { (ErrorCode::UNKNOWN_TOPIC_ID, -1) };
        assert_eq!(outcomes, [unknown, (ErrorCode::NONE, 0), unknown, no_topic], "v{version}");
        assert!(answers.iter().all(|answer| record_bytes(answer) == 0));
    }
}

#[test]
fn partitions_are_answered_in_the_order_asked_idle_ones_too() {
    let ((first, mut connection), (second, _)) = (filled(&[1, 0, 2, 3]), filled(&[0, 1]));
    let mut request = fetch_from(&second, &[(1, 0), (0, 0)]);
    request.topics.extend(fetch_from(&first, &[(2, 0), (0, 0), (3, 0), (1, 0)]).topics);
    let response = connection.call(&request, FETCH_VERSION).unwrap();
    assert_eq!(response.responses.iter().map(|topic| &topic.topic).collect::<Vec<_>>(), [&second.name, &first.name]);
    assert_eq!(whole_batches(response), [1, 0, 2, 1, 3, 0]);
}

#[test]
fn only_the_first_partition_with_data_may_exceed_its_own_limit() {
    let (topic, mut connection) = filled(&[0, 3, 3, 3]);
    for (limit_bytes, expected) in [(0, [0, 1, 0, 0]), (999, [0, 1, 0, 0]), (1000, [0, 1, 1, 1]), (2999, [0, 2, 2, 2])]
    {
        for order in [[0, 1, 2, 3], [0, 3, 2, 1], [0, 2, 1, 3]] {
            let mut request = fetch_from(&topic, &order.map(|partition| (partition, 0)));
            request.topics[0].partitions.iter_mut().for_each(|wanted| wanted.partition_max_bytes = limit_bytes);
            let response = connection.call(&request, FETCH_VERSION).unwrap();
            assert_eq!(whole_batches(response), expected, "{limit_bytes} bytes, {order:?}");
        }
    }
}

#[test]
fn the_requests_limit_is_spent_in_the_order_asked() {
    let (topic, mut connection) = filled(&[0, 2, 2, 2]);
    for (max_bytes, expected) in [(0, [0, 1, 0, 0]), (2999, [0, 2, 0, 0]), (3000, [0, 2, 1, 0]), (5000, [0, 2, 2, 1])] {
        for order in [[0, 1, 2, 3], [0, 3, 2, 1], [0, 2, 1, 3]] {
            let request = FetchRequest { max_bytes, ..fetch_from(&topic, &order.map(|partition| (partition, 0))) };
            let response = connection.call(&request, FETCH_VERSION).unwrap();
            assert_eq!(whole_batches(response), expected, "{max_bytes} bytes, {order:?}");
        }
    }
}

#[test]
fn a_log_of_several_segments_is_read_to_its_end() {
    let Partition { topic, mut connection } = Partition::new(&[("segment.bytes", "1048576")]);
    let values: Vec<_> = (0..12).map(|number| vec![number; 300_001]).collect();
    for value in &values {
        produce(&mut connection, &topic, 0, &[value]);
    }
    let records = consume_all(&mut connection, &topic, 0);
    assert!(records.into_iter().map(|record| record.value.unwrap()).eq(values));
}

#[test]
fn nothing_waits_without_a_reason() {
    let (topic, mut connection) = filled(&[0, 2]);
    let idle = || fetch_request(&topic, 0, 0);
    let cases = [
        (FetchRequest { max_wait_ms: 0, ..waiting(1, idle()) }, vec![0]),
        (FetchRequest { max_wait_ms: -1, ..waiting(1, idle()) }, vec![0]),
        (waiting(0, idle()), vec![0]),
        (waiting(1, FetchRequest::default()), vec![]),
        (waiting(2 * BATCH_BYTES, fetch_from(&topic, &[(0, 0), (1, 0)])), vec![0, 2]),
        (FetchRequest { max_bytes: BATCH_BYTES, ..waiting(i32::MAX, fetch_request(&topic, 1, 0)) }, vec![1]),
    ];
    for (request, expected) in cases {
        assert_eq!(whole_batches(connection.call(&request, FETCH_VERSION).unwrap()), expected, "{request:?}");
    }
}

#[test]
fn an_error_on_one_partition_ends_the_wait_for_all() {
    let (topic, mut connection) = filled(&[0, 0]);
    for offsets in [[(0, 0), (1, 5)], [(1, 0), (0, 5)]] {
        let answers = answers(connection.call(&waiting(1, fetch_from(&topic, &offsets)), FETCH_VERSION).unwrap());
        assert_eq!([answers[0].error_code, answers[1].error_code], [ErrorCode::NONE, ErrorCode::OFFSET_OUT_OF_RANGE]);
    }
}

#[test]
fn a_wait_that_runs_out_returns_what_there_is() {
    let (topic, mut connection) = filled(&[0, 1]);
    let request =
        FetchRequest { max_wait_ms: 300, min_bytes: 5 * BATCH_BYTES, ..fetch_from(&topic, &[(0, 0), (1, 0)]) };
    let start = Instant::now();
    assert_eq!(whole_batches(connection.call(&request, FETCH_VERSION).unwrap()), [0, 1]);
    assert!(start.elapsed() >= Duration::from_millis(290), "{:?}", start.elapsed());
}

#[test]
fn a_produce_to_any_partition_wakes_every_waiting_fetch() {
    let (topic, mut producer) = filled(&[0, 0, 0]);
    let mut consumers = [(); 3].map(|()| Target::get().connect());
    let mut offsets = [(0, 0), (1, 0), (2, 0)];
    for partition in 0..3 {
        for consumer in &mut consumers {
            consumer.send(&waiting(1, fetch_from(&topic, &offsets)), FETCH_VERSION).unwrap();
        }
        assert_parked(&mut consumers[0]);
        add_batch(&mut producer, &topic, partition);
        for consumer in &mut consumers {
            let counts = whole_batches(consumer.receive::<FetchRequest>(FETCH_VERSION).unwrap());
            assert_eq!(counts, [0, 1, 2].map(|index| usize::from(index == partition)));
        }
        offsets[partition as usize].1 += 1;
    }
}

#[test]
fn min_bytes_is_summed_over_partitions() {
    let (topic, mut producer) = filled(&[1, 0]);
    let mut consumer = Target::get().connect();
    consumer.send(&waiting(3 * BATCH_BYTES, fetch_from(&topic, &[(0, 0), (1, 0)])), FETCH_VERSION).unwrap();
    for partition in [1, 0] {
        assert_parked(&mut consumer);
        add_batch(&mut producer, &topic, partition);
    }
    assert_eq!(whole_batches(consumer.receive::<FetchRequest>(FETCH_VERSION).unwrap()), [2, 1]);
}

#[test]
fn deleting_the_topic_ends_the_wait() {
    let (topic, mut admin) = filled(&[0]);
    let mut consumer = Target::get().connect();
    consumer.send(&waiting(1, fetch_request(&topic, 0, 0)), FETCH_VERSION).unwrap();
    assert_parked(&mut consumer);
    let delete = DeleteTopicsRequest { topic_names: vec![topic.name], timeout_ms: FOR_EVER_MS, ..Default::default() };
    assert_eq!(admin.call(&delete, 5).unwrap().responses[0].error_code, ErrorCode::NONE);
    let code = answers(consumer.receive::<FetchRequest>(FETCH_VERSION).unwrap())[0].error_code;
    assert!([ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::NOT_LEADER_OR_FOLLOWER].contains(&code), "{code}");
}

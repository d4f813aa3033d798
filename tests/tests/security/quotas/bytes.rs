//! `producer_byte_rate` and `consumer_byte_rate`.

use std::time::{Duration, Instant};

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{ApiVersionsRequest, FetchRequest, ProduceRequest};
use bobbin_tests::records::{
    FETCH_VERSION, PRODUCE_VERSION, batch_of, fetch, fetch_request, produce, produce_request, records_in,
};
use bobbin_tests::{Target, wait_for};

use super::{Limited, PRODUCED, assert_owes, produce_bytes};

const FETCHED: &str = "consumer_byte_rate";

#[test]
fn a_produce_beyond_ten_seconds_worth_is_stored_and_answered_at_once_with_its_debt() {
    let (topic, client) = (Target::get().create_topic(1, &[]), Limited::to(PRODUCED, 100.0));
    let mut connection = client.connect();
    assert_eq!(produce_bytes(&mut connection, &topic, 500), 0.0);
    assert_owes(produce_bytes(&mut connection, &topic, 100_000), 1000.0);
    assert_eq!(produce_bytes(&mut Target::get().connect(), &topic, 100_000), 0.0, "another client id");
}

#[test]
fn a_client_that_ignores_the_throttle_is_not_read() {
    for acks in [0, -1] {
        let (topic, client) = (Target::get().create_topic(1, &[]), Limited::to(PRODUCED, 10_000.0));
        let (mut connection, start) = (client.connect(), Instant::now());
        let request = ProduceRequest { acks, ..produce_request(&topic, 0, batch_of(&[vec![0; 103_000]])) };
        connection.send_unanswered(&request, PRODUCE_VERSION).unwrap();
        connection.send_unanswered(&ApiVersionsRequest::default(), 0).unwrap();
        if acks != 0 {
            assert!(connection.receive::<ProduceRequest>(PRODUCE_VERSION).unwrap().throttle_time_ms > 0);
        }
        connection.receive::<ApiVersionsRequest>(0).unwrap();
        assert!(start.elapsed() >= Duration::from_millis(300), "answered after {:?}", start.elapsed());
    }
}

#[test]
fn a_fetch_is_cut_to_the_quota_and_a_throttled_one_has_no_topics() {
    let (topic, client) = (Target::get().create_topic(1, &[]), Limited::to(FETCHED, 100.0));
    for bytes in [600, 600, 100_000] {
        produce(&mut Target::get().connect(), &topic, 0, &[vec![0; bytes]]);
    }
    let mut connection = client.connect();
    if !Target::get().is_kafka() {
        // Kafka fills its allowance with part of a batch, and never delivers one that is larger than it.
        assert_eq!(records_in(&fetch(&mut connection, &topic, 0, 0)).len(), 1);
        assert_eq!(records_in(&fetch(&mut connection, &topic, 0, 2)).len(), 1);
    }
    let throttled = connection.call(&FetchRequest { session_epoch: 0, ..fetch_request(&topic, 0, 2) }, FETCH_VERSION);
    let throttled = throttled.unwrap();
    assert_eq!((throttled.error_code, throttled.session_id, throttled.responses), (ErrorCode::NONE, 0, vec![]));
    assert_owes(f64::from(throttled.throttle_time_ms) / 1000.0, 1000.0);
}

#[test]
fn a_session_outlasts_a_throttle() {
    let (topic, client) = (Target::get().create_topic(1, &[]), Limited::to(FETCHED, 100_000.0));
    produce(&mut Target::get().connect(), &topic, 0, &[vec![0; 51_000]]);
    let (mut connection, mut request) = (client.connect(), fetch_request(&topic, 0, 0));
    request.session_epoch = 0;
    request.session_id = connection.call(&request, FETCH_VERSION).unwrap().session_id;
    let mut is_throttled = || {
        request.session_epoch += 1;
        let response = connection.call(&request, FETCH_VERSION).unwrap();
        assert_eq!((response.error_code, response.session_id), (ErrorCode::NONE, request.session_id));
        assert_eq!(response.responses.is_empty(), response.throttle_time_ms > 0);
        response.responses.is_empty()
    };
    wait_for("a throttle", || is_throttled().then_some(()));
    wait_for("records again", || (!is_throttled()).then_some(()));
}

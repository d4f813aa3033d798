//! `request_percentage`.

use std::time::{Duration, Instant};

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{DescribeQuorumRequest, FetchRequest, ListGroupsRequest, MetadataRequest};
use bobbin_tests::records::{FETCH_VERSION, fetch_request};
use bobbin_tests::{Node, Target, wait_for};

use super::{Limited, produce_bytes, set_quota};

const TIME: &str = "request_percentage";

#[test]
fn any_request_is_throttled_for_time_by_one_window_at_most() {
    let (topic, client) = (Target::get().create_topic(1, &[]), Limited::to(TIME, 1e-7));
    let (mut connection, start) = (client.connect(), Instant::now());
    let request = MetadataRequest { topics: Some(Vec::new()), ..Default::default() };
    let told =
        wait_for("a throttle", || Some(connection.call(&request, 12).unwrap().throttle_time_ms).filter(|it| *it > 0));
    assert_eq!(told, 1000);

    let fetched = client.connect().call(&fetch_request(&topic, 0, 0), FETCH_VERSION).unwrap();
    assert!(fetched.throttle_time_ms > 0 && fetched.responses.is_empty(), "{fetched:?}");

    assert_eq!(connection.call(&ListGroupsRequest::default(), 4).unwrap().throttle_time_ms, 1000);
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn waiting_for_records_costs_no_time() {
    // Half a second in ten.
    let (topic, client) = (Target::get().create_topic(1, &[]), Limited::to(TIME, 5.0));
    let mut connection = client.connect();
    let parked = FetchRequest { max_wait_ms: 800, min_bytes: 1, ..fetch_request(&topic, 0, 0) };
    assert_eq!(connection.call(&parked, FETCH_VERSION).unwrap().throttle_time_ms, 0);
    assert_eq!(connection.call(&fetch_request(&topic, 0, 0), FETCH_VERSION).unwrap().throttle_time_ms, 0);
}

#[test]
fn no_kind_of_request_and_no_change_of_client_id_escapes_the_pause() {
    let node = Node::start(&[]);
    let topic = node.create_topic(1, &[]);
    set_quota(&mut node.connect(), &[("user", None)], TIME, Some(1e-7));

    let lost = FetchRequest { session_id: 5, session_epoch: 1, ..fetch_request(&topic, 0, 0) };
    let response = node.connect().call(&lost, FETCH_VERSION).unwrap();
    assert_eq!((response.error_code, response.throttle_time_ms), (ErrorCode::FETCH_SESSION_ID_NOT_FOUND, 1000));

    // Its response has no throttle time.
    let (mut connection, start) = (node.connect(), Instant::now());
    (0..2).for_each(|_| drop(connection.call(&DescribeQuorumRequest::default(), 0).unwrap()));
    assert!(start.elapsed() >= Duration::from_secs(1));

    // The request after a produce is being awaited already, so the pause comes before the third.
    let (mut connection, start) = (node.connect(), Instant::now());
    for client_id in ["a", "b", "c"] {
        connection.set_client_id(Some(client_id));
        produce_bytes(&mut connection, &topic, 1);
    }
    assert!(start.elapsed() >= Duration::from_secs(1));
}

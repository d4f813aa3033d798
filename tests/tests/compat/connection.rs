//! Framing, ordering and version negotiation, and that bad bytes cost only their own connection.

use std::net::Shutdown;
use std::thread::sleep;
use std::time::Duration;

use bobbin_client::Connection;
use bobbin_protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, DescribeClusterRequest, FetchRequest, InitProducerIdRequest,
    ListOffsetsRequest, OffsetForLeaderEpochRequest, ProduceRequest,
};
use bobbin_protocol::{ApiKey, ErrorCode, Message, Reader, Request, Writer, frame};
use bobbin_tests::Target;
use bobbin_tests::records::{FETCH_VERSION, PRODUCE_VERSION, batch_of, fetch_request, produce, produce_request};

use crate::fetch::{answers, assert_parked, offsets_in, waiting};
use crate::list_offsets::{LATEST, list_request};
use crate::produce::Partition;

const CORRELATION_ID: i32 = -0x1234_5678;

fn sized(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as i32).to_be_bytes(), payload].concat()
}

/// A request with a null client id. At a flexible version, `rest` starts with the header's tagged fields.
fn raw(key: ApiKey, version: i16, rest: &[u8]) -> Vec<u8> {
    sized(&[&key.0.to_be_bytes()[..], &version.to_be_bytes(), &CORRELATION_ID.to_be_bytes(), &[0xff; 2], rest].concat())
}

fn encoded<R: Request>(request: &R, version: i16) -> Vec<u8> {
    let (mut writer, mut parts) = (Writer::default(), Vec::new());
    frame::write_request(&mut writer, CORRELATION_ID, Some("test"), version, request);
    writer.drain_into(&mut parts);
    parts.concat()
}

fn hello() -> ApiVersionsRequest {
    ApiVersionsRequest {
        client_software_name: "a-b.c".into(),
        client_software_version: "1.0".into(),
        ..Default::default()
    }
}

/// Reads the header by hand, since it has no tagged fields at any version.
fn receive_api_versions(connection: &mut Connection, version: i16) -> ApiVersionsResponse {
    let mut frame = connection.receive_raw().unwrap();
    assert_eq!(frame.split_to(4), CORRELATION_ID.to_be_bytes()[..]);
    let mut reader = Reader::new(frame);
    let response = ApiVersionsResponse::decode(&mut reader, version).unwrap();
    assert_eq!(reader.remaining(), 0);
    response
}

fn offered(response: &ApiVersionsResponse, key: ApiKey) -> Option<(i16, i16)> {
    response.api_keys.iter().find(|api| api.api_key == key.0).map(|api| (api.min_version, api.max_version))
}

#[track_caller]
fn assert_serves(connection: &mut Connection) {
    assert_eq!(connection.call(&hello(), 3).unwrap().error_code, ErrorCode::NONE);
}

/// These bytes get no answer and end their connection, while another carries on.
#[track_caller]
fn assert_closes(bytes: &[u8]) {
    let (mut bystander, mut connection) = (Target::get().connect(), Target::get().connect());
    let outcome = connection.send_raw(bytes).and_then(|()| connection.receive_raw());
    assert!(outcome.as_ref().is_err_and(|error| error.is_closed()), "{bytes:x?} got {outcome:?}");
    assert_serves(&mut bystander);
}

#[test]
fn every_version_of_api_versions_lists_kafkas_ranges() {
    let ranges = [
        (ProduceRequest::KEY, (0, 13)),
        (FetchRequest::KEY, (4, 18)),
        (ListOffsetsRequest::KEY, (1, 11)),
        (ApiVersionsRequest::KEY, (0, 5)),
        (InitProducerIdRequest::KEY, (0, 5)),
        (OffsetForLeaderEpochRequest::KEY, (2, 4)),
    ];
    let mut connection = Target::get().connect();
    for version in ApiVersionsRequest::VERSIONS {
        connection.send_raw(&encoded(&hello(), version)).unwrap();
        let response = receive_api_versions(&mut connection, version);
        assert_eq!(response.error_code, ErrorCode::NONE);
        for (key, range) in ranges {
            assert_eq!(offered(&response, key), Some(range), "{key:?} at v{version}");
        }
        for telemetry in [ApiKey(71), ApiKey(72)] {
            assert_eq!(offered(&response, telemetry), None);
        }
        assert!(version >= 4 || response.supported_features.iter().all(|feature| feature.min_version > 0));
        assert!(response.finalized_features.is_empty() || response.finalized_features_epoch >= 0);
    }
}

#[test]
fn a_too_new_api_versions_is_told_the_range_whatever_its_body_holds() {
    let mut connection = Target::get().connect();
    for (version, rest) in [(6, &[0][..]), (i16::MAX, &[0, 0xff, 0xff, 0xff])] {
        connection.send_raw(&raw(ApiVersionsRequest::KEY, version, rest)).unwrap();
        let response = receive_api_versions(&mut connection, 0);
        assert_eq!((response.error_code, response.api_keys.len()), (ErrorCode::UNSUPPORTED_VERSION, 1));
        assert_eq!(offered(&response, ApiVersionsRequest::KEY), Some((0, 5)));
    }
    assert_serves(&mut connection);
}

#[test]
fn a_strange_software_name_or_version_is_invalid() {
    let mut connection = Target::get().connect();
    for strange in ["", "two words", "a_b", "-a", "a.", "é"] {
        let name = ApiVersionsRequest { client_software_name: strange.into(), ..hello() };
        for request in [name, ApiVersionsRequest { client_software_version: strange.into(), ..hello() }] {
            assert_eq!(connection.call(&request, 3).unwrap().error_code, ErrorCode::INVALID_REQUEST, "{request:?}");
        }
    }
    assert_serves(&mut connection);
}

#[test]
fn a_client_that_expects_another_cluster_or_node_must_bootstrap_again() {
    let mut connection = Target::get().connect();
    let cluster = connection.call(&DescribeClusterRequest::default(), 0).unwrap();
    let (ours, node) = (Some(cluster.cluster_id), cluster.brokers[0].broker_id);
    for (cluster_id, node_id, expected) in [
        (ours.clone(), node, ErrorCode::NONE),
        (ours.clone(), node + 1, ErrorCode::REBOOTSTRAP_REQUIRED),
        (Some("another".into()), node, ErrorCode::REBOOTSTRAP_REQUIRED),
        (ours, -1, ErrorCode::INVALID_REQUEST),
        (None, node, ErrorCode::INVALID_REQUEST),
    ] {
        let request = ApiVersionsRequest { cluster_id, node_id, ..hello() };
        assert_eq!(Target::get().connect().call(&request, 5).unwrap().error_code, expected, "{request:?}");
    }
}

#[test]
fn unknown_tagged_fields_are_skipped() {
    let unknown_tag = [1, 99, 2, 0xab, 0xcd];
    let mut connection = Target::get().connect();
    let rest = [&unknown_tag[..], b"\x02a\x021", &unknown_tag].concat();
    connection.send_raw(&raw(ApiVersionsRequest::KEY, 3, &rest)).unwrap();
    assert_eq!(receive_api_versions(&mut connection, 3).error_code, ErrorCode::NONE);
}

#[test]
fn an_unknown_key_or_an_unserved_version_closes_the_connection() {
    let (produce, fetch, list) = (ProduceRequest::KEY, FetchRequest::KEY, ListOffsetsRequest::KEY);
    let unknown = [(ApiKey(-1), 0), (ApiKey(4), 0), (ApiKey(9999), 0)];
    let unserved = [(produce, 0), (produce, 2), (produce, 14), (fetch, -1), (fetch, 3), (fetch, 19), (list, 0)];
    for (key, version) in unknown.into_iter().chain(unserved) {
        assert_closes(&raw(key, version, &[0; 64]));
    }
}

#[test]
fn an_impossible_size_closes_the_connection() {
    let just_too_large = (100 << 20) + 1;
    for size in [-1, i32::MIN, i32::MAX, just_too_large] {
        assert_closes(&size.to_be_bytes());
    }
    assert_closes(b"GET / HTTP/1.1\r\n\r\n");
}

#[test]
fn a_request_cut_short_anywhere_closes_the_connection() {
    let mut partition = Partition::new(&[]);
    for version in [8, PRODUCE_VERSION] {
        let whole = encoded(&produce_request(&partition.topic, 0, batch_of(&["a"])), version);
        for end in (4..whole.len()).rev().step_by(3) {
            assert_closes(&sized(&whole[4..end]));
        }
    }
    assert_eq!(partition.end_offset(), 0);
}

#[test]
fn a_count_beyond_the_bytes_that_follow_closes_the_connection() {
    let replica_id = [0xff; 4];
    assert_closes(&raw(ListOffsetsRequest::KEY, 1, &[replica_id, 1000i32.to_be_bytes()].concat()));
    assert_closes(&raw(ListOffsetsRequest::KEY, 1, &[replica_id, (-2i32).to_be_bytes()].concat()));
    // Kafka may try to allocate what these claim.
    if !Target::get().is_kafka() {
        let huge_varint = [0xff, 0xff, 0xff, 0xff, 0x07];
        assert_closes(&raw(ListOffsetsRequest::KEY, 1, &[replica_id, i32::MAX.to_be_bytes()].concat()));
        assert_closes(&raw(ListOffsetsRequest::KEY, 6, &[&[0][..], &replica_id, &[0], &huge_varint].concat()));
        assert_closes(&raw(ListOffsetsRequest::KEY, 6, &huge_varint));
        assert_closes(&raw(ListOffsetsRequest::KEY, 6, &[&[1, 0][..], &huge_varint].concat()));
    }
}

#[test]
fn a_client_that_stops_or_leaves_midway_holds_up_no_other() {
    let Partition { topic, mut connection } = Partition::new(&[]);
    let request = encoded(&produce_request(&topic, 0, batch_of(&["never"])), PRODUCE_VERSION);
    let [mut stalled, mut gone, mut parked] = [(); 3].map(|()| Target::get().connect());
    stalled.send_raw(&request[..request.len() - 1]).unwrap();
    gone.send_raw(&request[..request.len() - 1]).unwrap();
    gone.stream().shutdown(Shutdown::Write).unwrap();
    assert!(gone.receive_raw().unwrap_err().is_closed());
    parked.send(&waiting(1, fetch_request(&topic, 0, 0)), FETCH_VERSION).unwrap();
    assert_parked(&mut parked);
    drop(parked);
    assert_eq!(produce(&mut connection, &topic, 0, &["a"]), 0);
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let mut connection = Target::get().connect();
    for byte in encoded(&hello(), 3) {
        connection.send_raw(&[byte]).unwrap();
        sleep(Duration::from_millis(1));
    }
    assert_eq!(receive_api_versions(&mut connection, 3).error_code, ErrorCode::NONE);
}

#[test]
fn pipelined_requests_take_effect_and_are_answered_in_order() {
    let (topic, mut connection) = (Target::get().create_topic(4, &[]), Target::get().connect());
    for round in 0..10 {
        for partition in 0..4 {
            connection.send(&produce_request(&topic, partition, batch_of(&["a"])), PRODUCE_VERSION).unwrap();
        }
        connection.send(&list_request(&topic, &[(round % 4, LATEST)]), 7).unwrap();
    }
    for round in 0..10 {
        for partition in 0..4 {
            let response = connection.receive::<ProduceRequest>(PRODUCE_VERSION).unwrap();
            let answer = &response.responses[0].partition_responses[0];
            assert_eq!((answer.index, answer.base_offset), (partition, round));
        }
        assert_eq!(connection.receive::<ListOffsetsRequest>(7).unwrap().topics[0].partitions[0].offset, round + 1);
    }
}

#[test]
fn a_parked_fetch_holds_back_the_requests_behind_it() {
    let Partition { topic, mut connection } = Partition::new(&[]);
    connection.send(&waiting(1, fetch_request(&topic, 0, 0)), FETCH_VERSION).unwrap();
    connection.send(&produce_request(&topic, 0, batch_of(&["behind"])), PRODUCE_VERSION).unwrap();
    assert_parked(&mut connection);
    assert_eq!(produce(&mut Target::get().connect(), &topic, 0, &["beside"]), 0);
    assert_eq!(offsets_in(&answers(connection.receive::<FetchRequest>(FETCH_VERSION).unwrap())[0]), [0]);
    let response = connection.receive::<ProduceRequest>(PRODUCE_VERSION).unwrap();
    assert_eq!(response.responses[0].partition_responses[0].base_offset, 1);
}

#[test]
fn requests_before_a_bad_one_are_answered() {
    let Partition { topic, mut connection } = Partition::new(&[]);
    let good = encoded(&produce_request(&topic, 0, batch_of(&["a"])), PRODUCE_VERSION);
    connection.send_raw(&[good, raw(ApiKey(9999), 0, &[])].concat()).unwrap();
    let response = connection.receive::<ProduceRequest>(PRODUCE_VERSION).unwrap();
    assert_eq!(response.responses[0].partition_responses[0].error_code, ErrorCode::NONE);
    assert!(connection.receive_raw().unwrap_err().is_closed());
}

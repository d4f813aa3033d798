//! The client against a peer on loopback whose bytes the test chooses.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use bobbin_client::{Connection, Failure};
use bobbin_protocol::frame::{self, RequestHeader};
use bobbin_protocol::messages::{HeartbeatRequest, HeartbeatResponse};
use bobbin_protocol::{ApiKey, Message, Reader, Writer};
use bytes::Bytes;

const VERSION: i16 = 4;

fn pair() -> (Connection, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connection = Connection::connect(listener.local_addr().unwrap()).unwrap();
    let (peer, _) = listener.accept().unwrap();
    peer.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    (connection, peer)
}

fn response(correlation_id: i32, throttle_time_ms: i32) -> Bytes {
    let (mut writer, response) = (Writer::default(), HeartbeatResponse { throttle_time_ms, ..Default::default() });
    frame::write_response::<HeartbeatRequest>(&mut writer, correlation_id, VERSION, &response);
    writer.into_bytes()
}

fn read_request(peer: &mut TcpStream) -> (RequestHeader, HeartbeatRequest) {
    let mut size = [0; 4];
    peer.read_exact(&mut size).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    peer.read_exact(&mut frame).unwrap();
    let mut reader = Reader::new(frame.into());
    (RequestHeader::decode(&mut reader).unwrap(), HeartbeatRequest::decode(&mut reader, VERSION).unwrap())
}

/// What goes wrong when the peer answers a request with these bytes and then closes.
fn failure_after(answer: &[u8]) -> Failure {
    let (mut connection, mut peer) = pair();
    connection.send(&HeartbeatRequest::default(), VERSION).unwrap();
    read_request(&mut peer);
    peer.write_all(answer).unwrap();
    let address = peer.local_addr().unwrap().to_string();
    drop(peer);
    let error = connection.receive::<HeartbeatRequest>(VERSION).unwrap_err();
    assert!(error.to_string().contains(&address), "{error}");
    error.failure
}

#[test]
fn pipelined_responses_come_in_order_and_an_unanswered_request_is_not_awaited() {
    let (mut connection, mut peer) = pair();
    connection.set_client_id(Some("test"));
    let request = |generation_id| HeartbeatRequest { generation_id, ..Default::default() };
    connection.send(&request(10), VERSION).unwrap();
    connection.send_unanswered(&request(11), VERSION).unwrap();
    connection.send(&request(12), VERSION).unwrap();
    for _ in 0..3 {
        let (header, request) = read_request(&mut peer);
        assert_eq!((header.api_key, header.client_id), (ApiKey::HEARTBEAT, Some("test".into())));
        if request.generation_id != 11 {
            peer.write_all(&response(header.correlation_id, request.generation_id)).unwrap();
        }
    }
    for expected in [10, 12] {
        assert_eq!(connection.receive::<HeartbeatRequest>(VERSION).unwrap().throttle_time_ms, expected);
    }
}

#[test]
fn a_receive_that_times_out_in_mid_frame_can_be_tried_again() {
    let (mut connection, mut peer) = pair();
    let answer = response(connection.send(&HeartbeatRequest::default(), VERSION).unwrap(), 5);
    peer.write_all(&answer[..6]).unwrap();
    connection.set_timeout(Duration::from_millis(20));
    assert!(connection.receive::<HeartbeatRequest>(VERSION).unwrap_err().is_timeout());

    peer.write_all(&answer[6..]).unwrap();
    connection.set_timeout(Duration::from_secs(30));
    assert_eq!(connection.receive::<HeartbeatRequest>(VERSION).unwrap().throttle_time_ms, 5);
}

#[test]
fn a_send_to_a_peer_that_does_not_read_times_out() {
    let (mut connection, _peer) = pair();
    connection.set_timeout(Duration::from_millis(20));
    let megabyte = vec![0; 1 << 20];
    assert!((0..256).find_map(|_| connection.send_raw(&megabyte).err()).unwrap().is_timeout());
}

#[test]
fn raw_bytes_go_out_unchanged() {
    let (mut connection, mut peer) = pair();
    connection.send_raw(b"").unwrap();
    connection.send_raw(b"abc").unwrap();
    drop(connection);
    let mut received = Vec::new();
    peer.read_to_end(&mut received).unwrap();
    assert_eq!(received, b"abc");
}

#[test]
fn each_kind_of_bad_answer_has_its_own_error() {
    assert!(matches!(failure_after(b""), Failure::Closed));
    assert!(matches!(failure_after(&response(0, 0)[..7]), Failure::Closed));
    assert!(matches!(failure_after(b"HTTP/1.1 400 Bad Request"), Failure::FrameSize(_)));
    assert!(matches!(failure_after(&[0xff; 4]), Failure::FrameSize(-1)));
    assert!(matches!(failure_after(&response(9, 0)), Failure::OutOfOrder { expected: 0, found: 9 }));
    assert!(matches!(failure_after(&[0, 0, 0, 5, 0, 0, 0, 0, 0]), Failure::Malformed { .. }));
    let padded = [&[0, 0, 0, 14][..], &[0; 14]].concat();
    assert!(matches!(failure_after(&padded), Failure::TrailingBytes { extra_bytes: 2, .. }));
}

#[test]
fn an_address_without_a_port_is_named_in_the_error() {
    let error = Connection::connect("no-port").unwrap_err();
    assert!(error.to_string().starts_with("broker no-port: cannot connect"), "{error}");
}

//! TLS as a stream: records cut anywhere, key updates, damage, moves between shards, and the ways that it ends.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use bobbin_client::{Connection, Failure};
use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::messages::{ApiVersionsRequest, ProduceRequest};
use bobbin_protocol::{ErrorCode, Request, Writer, frame};
use bobbin_security::{Protocol, tls};
use bobbin_tests::metrics::{self, total};
use bobbin_tests::records::{PRODUCE_VERSION, batch_of, consume_all, produce_batch, produce_request};
use bobbin_tests::secure::{self, AUTHORIZER};
use bobbin_tests::{Node, PATIENCE};
use bytes::Bytes;
use rustls::{AlertDescription, ClientConnection, StreamOwned};

use crate::fixture::{add_acls, allow, node};

/// A client whose records the test puts on the wire itself.
struct Raw(StreamOwned<ClientConnection, TcpStream>);

impl Raw {
    fn before_handshake(node: &Node, version: &str) -> Raw {
        let mut properties = secure::client(Protocol::Ssl, "alice");
        properties.set("ssl.enabled.protocols", version);
        let client = tls::Client::new(&properties).unwrap();
        let mut session = ClientConnection::new(client.config(), client.server_name("localhost").unwrap()).unwrap();
        session.set_buffer_limit(None);
        Raw(StreamOwned::new(session, socket(node)))
    }

    fn connect(node: &Node, version: &str) -> Raw {
        let mut raw = Raw::before_handshake(node, version);
        raw.0.conn.complete_io(&mut raw.0.sock).unwrap();
        raw
    }

    /// All that the session has to send, with `plain` at the end.
    fn seal(&mut self, plain: &[u8]) -> Vec<u8> {
        self.0.conn.writer().write_all(plain).unwrap();
        let mut records = Vec::new();
        while self.0.conn.wants_write() {
            self.0.conn.write_tls(&mut records).unwrap();
        }
        records
    }

    fn reply(&mut self) -> Vec<u8> {
        let mut size = [0; 4];
        self.0.read_exact(&mut size).unwrap();
        let mut reply = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut reply).unwrap();
        reply
    }
}

fn socket(node: &Node) -> TcpStream {
    let socket = TcpStream::connect(node.address()).unwrap();
    socket.set_nodelay(true).and_then(|()| socket.set_read_timeout(Some(PATIENCE))).unwrap();
    socket
}

fn framed<R: Request>(request: &R, version: i16, correlation_id: i32) -> Bytes {
    let mut writer = Writer::default();
    frame::write_request(&mut writer, correlation_id, None, version, request);
    writer.into_bytes()
}

#[track_caller]
fn assert_closes(mut socket: TcpStream) {
    let outcome = socket.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
    assert!(matches!(outcome, Ok(_) | Err(ErrorKind::ConnectionReset)), "{outcome:?}");
}

#[test]
fn records_may_be_cut_anywhere_and_keys_may_change_between_them() {
    let (node, mut rng) = (node(Protocol::Ssl, &[]), fastrand::Rng::with_seed(8));
    for version in ["TLSv1.2", "TLSv1.3"] {
        let (topic, mut raw) = (node.create_topic(1, &[]), Raw::connect(&node, version));
        let sizes = [1, 4000, 4200, 10, 16_300, 16_400, 70_000, 100, 300_000, 5, 600_000, 33_000];
        let values = sizes.map(|size_bytes| Vec::from_iter(std::iter::repeat_with(|| rng.u8(..)).take(size_bytes)));
        let request = |(id, value)| framed(&produce_request(&topic, 0, batch_of(&[value])), PRODUCE_VERSION, id);
        let (plain, mut records) = ((0..).zip(&values).flat_map(request).collect::<Vec<u8>>(), Vec::new());
        for piece in pieces(&plain, &mut rng) {
            if version == "TLSv1.3" && rng.u8(..10) == 0 {
                raw.0.conn.refresh_traffic_keys().unwrap();
            }
            records.extend(raw.seal(piece));
        }
        pieces(&records, &mut rng).into_iter().for_each(|piece| raw.0.sock.write_all(piece).unwrap());
        for id in 0..sizes.len() as i32 {
            assert_eq!(raw.reply()[..4], id.to_be_bytes());
        }
        let stored = consume_all(&mut node.connect(), &topic, 0);
        assert!(stored.iter().map(|record| record.value.as_ref().unwrap()).eq(&values));
    }
}

/// Of every order of size, from a byte to several records.
fn pieces<'a>(mut bytes: &'a [u8], rng: &mut fastrand::Rng) -> Vec<&'a [u8]> {
    let next = || {
        let max_bytes = 1 << rng.u32(..17);
        bytes.split_off(..rng.usize(1..=max_bytes).min(bytes.len())).filter(|piece| !piece.is_empty())
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn the_first_request_may_come_with_the_end_of_the_handshake() {
    let node = node(Protocol::Ssl, &[]);
    let mut raw = Raw::before_handshake(&node, "TLSv1.3");
    for byte in raw.seal(&[]) {
        raw.0.sock.write_all(&[byte]).unwrap();
    }
    while raw.0.conn.is_handshaking() {
        assert!(raw.0.conn.read_tls(&mut raw.0.sock).unwrap() > 0);
        raw.0.conn.process_new_packets().unwrap();
    }
    let records = raw.seal(&framed(&ApiVersionsRequest::default(), 0, 77));
    raw.0.sock.write_all(&records).unwrap();
    assert_eq!(raw.reply()[..6], [0, 0, 0, 77, 0, 0]);
}

#[test]
fn a_damaged_record_is_answered_with_an_alert_and_not_obeyed() {
    let node = node(Protocol::Ssl, &[]);
    let (topic, mut raw) = (node.create_topic(1, &[]), Raw::connect(&node, "TLSv1.3"));
    let records = raw.seal(&framed(&ApiVersionsRequest::default(), 0, 0));
    raw.0.sock.write_all(&records).unwrap();
    raw.reply();
    let mut records = raw.seal(&framed(&produce_request(&topic, 0, batch_of(&["x"])), PRODUCE_VERSION, 1));
    *records.last_mut().unwrap() ^= 1;
    raw.0.sock.write_all(&records).unwrap();
    let error = raw.0.read(&mut [0]).unwrap_err().downcast::<rustls::Error>().unwrap();
    assert_eq!(error, rustls::Error::AlertReceived(AlertDescription::BadRecordMac));
    assert!(consume_all(&mut node.connect(), &topic, 0).is_empty());
}

#[test]
fn a_client_that_says_goodbye_gets_its_answers_and_a_goodbye() {
    let node = node(Protocol::Ssl, &[]);
    for version in ["TLSv1.2", "TLSv1.3"] {
        let mut raw = Raw::connect(&node, version);
        let mut records = raw.seal(&framed(&ApiVersionsRequest::default(), 0, 5));
        raw.0.conn.send_close_notify();
        raw.0.conn.write_tls(&mut records).unwrap();
        raw.0.sock.write_all(&records).unwrap();
        assert_eq!(raw.reply()[..4], [0, 0, 0, 5]);
        // An end without close_notify would be an error.
        assert_eq!(raw.0.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_handshake_message_cannot_grow_without_bound() {
    let node = node(Protocol::Ssl, &[("connections.max.login.ms", "600000")]);
    // A ClientHello that claims 65,535 bytes, one byte to a record.
    let message = [1, 0, 255, 255].into_iter().chain(std::iter::repeat_n(0, 30_000));
    let mut socket = socket(&node);
    socket.write_all(&message.flat_map(|byte| [22, 3, 1, 0, 1, byte]).collect::<Vec<u8>>()).ok();
    assert_closes(socket);
    node.await_log("mechanism=\"TLS\"");
}

#[test]
fn a_connection_has_only_so_long_to_log_in() {
    let node = node(Protocol::SaslSsl, &[("connections.max.login.ms", "1500")]);
    let mut logged_in = node.connect_as("alice");
    let security = secure::load(&secure::client(Protocol::SaslSsl, "alice")).without_login();
    let mut encrypted = Connection::connect_secure(node.address(), &security).unwrap();
    let (silent, mut half_hello) = (socket(&node), socket(&node));
    half_hello.write_all(&[22, 3, 1, 1, 0, 1]).unwrap();
    [silent, half_hello].into_iter().for_each(assert_closes);
    assert!(matches!(encrypted.receive_raw().unwrap_err().failure, Failure::Closed));
    logged_in.call(&ApiVersionsRequest::default(), 0).unwrap();
}

#[test]
fn a_connection_moves_with_its_session_and_its_principal() {
    for protocol in [Protocol::Ssl, Protocol::SaslSsl] {
        let node = node(protocol, &[AUTHORIZER, metrics::ADMIN]);
        let (topic, forbidden) = (node.create_topic(2, &[]), node.create_topic(1, &[]));
        add_acls(&mut node.connect(), &[allow("alice", Operation::Write, ResourceType::Topic, &topic.name)]);
        let (mut alice, batch) = (node.connect_as("alice"), batch_of(&[[7; 17_000]]));
        // The partitions are on different shards, so the connection starts away from one of them.
        for partition in 0..2 {
            let request = produce_request(&topic, partition, batch.clone());
            for _ in 0..140 {
                alice.send(&request, PRODUCE_VERSION).unwrap();
            }
            for offset in 0..140 {
                let response = alice.receive::<ProduceRequest>(PRODUCE_VERSION).unwrap();
                let answer = &response.responses[0].partition_responses[0];
                assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, offset));
            }
        }
        assert!(total(&node, "connection_moves_total") > 0);
        let answer = produce_batch(&mut alice, &forbidden, 0, batch);
        assert_eq!(answer.error_code, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    }
}

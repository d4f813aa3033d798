//! SASL on the wire: both handshakes, refusals, and sessions that end.
//!
//! The tests that use [`broker`] pass against Kafka too: see `BOBBIN_TEST_SASL` in docs/logins.md.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs};

use bobbin_client::{ClientError, Connection, Failure};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{
    ApiVersionsRequest, MetadataRequest, ProduceRequest, SaslAuthenticateRequest, SaslAuthenticateResponse,
    SaslHandshakeRequest, SaslHandshakeResponse,
};
use bobbin_security::sasl::{self, Issuer, Mechanism};
use bobbin_security::{Properties, Protocol};
use bobbin_tests::records::{batch_of, now_ms, produce, produce_request};
use bobbin_tests::{Node, PATIENCE, Target, metrics, secure, wait_for};
use bytes::Bytes;

use crate::fixture::node;
use crate::scram::new_user;

/// The sessions of PLAIN never end, those of this mechanism after an hour,
const LONG: &str = "SCRAM-SHA-256";
/// and those of this one after [`SHORT_SESSION`].
const SHORT: &str = "SCRAM-SHA-512";
const SHORT_SESSION: Duration = Duration::from_millis(500);
/// The default of `connection.failed.authentication.delay.ms`.
const FAILURE_DELAY: Duration = Duration::from_millis(100);

/// A `SASL_PLAINTEXT` listener that tests share.
pub fn broker() -> SocketAddr {
    static NODE: LazyLock<Node> = LazyLock::new(|| {
        let sessions = [
            ("listener.name.client.scram-sha-256.connections.max.reauth.ms", "3600000"),
            ("listener.name.client.scram-sha-512.connections.max.reauth.ms", "500"),
        ];
        node(Protocol::SaslPlaintext, &sessions)
    });
    env::var("BOBBIN_TEST_SASL").map_or_else(|_| NODE.address(), |address| address.parse().expect("an IP and a port"))
}

pub fn settings(protocol: Protocol, mechanism: &str, user: &str, password: &str) -> Properties {
    let mut properties = secure::client(protocol, user);
    secure::set_login(&mut properties, mechanism, user, password);
    properties
}

/// With the password of [`secure::password`].
fn settings_of(mechanism: &str, user: &str) -> Properties {
    settings(Protocol::SaslPlaintext, mechanism, user, &secure::password(user))
}

/// What the client is told.
#[track_caller]
pub fn refusal<T>(outcome: Result<T, ClientError>) -> String {
    match outcome.map(drop).expect_err("the login should fail").failure {
        Failure::LoginRefused { code: ErrorCode::SASL_AUTHENTICATION_FAILED, message } => message,
        other => panic!("the login failed in another way: {other}"),
    }
}

pub fn connect(address: SocketAddr) -> Connection {
    Connection::connect_timeout(address, PATIENCE).unwrap()
}

pub fn shake_hands(connection: &mut Connection, mechanism: &str, version: i16) -> SaslHandshakeResponse {
    connection.call(&SaslHandshakeRequest { mechanism: mechanism.to_owned().into() }, version).unwrap()
}

pub fn authenticate(connection: &mut Connection, token: impl Into<Bytes>, version: i16) -> SaslAuthenticateResponse {
    connection.call(&SaslAuthenticateRequest { auth_bytes: token.into() }, version).unwrap()
}

/// Logs in by sending each token with `carry`.
fn exchange(mechanism: &str, user: &str, mut carry: impl FnMut(Vec<u8>) -> Bytes) {
    let client = sasl::Client::new(Mechanism::parse(mechanism).unwrap(), &settings_of(mechanism, user), None).unwrap();
    let (mut exchange, mut challenge) = (client.begin(), Bytes::new());
    while let Some(token) = exchange.step(&challenge).unwrap() {
        challenge = carry(token);
    }
}

fn framed(token: &[u8]) -> Vec<u8> {
    [&(token.len() as u32).to_be_bytes(), token].concat()
}

fn no_topics() -> MetadataRequest {
    MetadataRequest { topics: Some(Vec::new()), ..Default::default() }
}

/// False if the broker closes the connection instead.
#[track_caller]
pub fn is_served(connection: &mut Connection) -> bool {
    connection.call(&no_topics(), 12).inspect_err(|error| assert!(error.is_closed(), "{error}")).is_ok()
}

#[track_caller]
fn assert_closed(connection: &mut Connection) {
    assert!(connection.receive_raw().expect_err("nothing more should come").is_closed());
}

#[test]
fn after_handshake_0_tokens_are_bare_frames() {
    for (mechanism, user) in [("PLAIN", "alice".to_owned()), (LONG, new_user(LONG))] {
        let mut connection = connect(broker());
        assert_eq!(shake_hands(&mut connection, mechanism, 0).error_code, ErrorCode::NONE);
        exchange(mechanism, &user, |token| {
            connection.send_raw(&framed(&token)).unwrap();
            connection.receive_raw().unwrap()
        });
        assert!(is_served(&mut connection));
    }
}

#[test]
fn after_handshake_1_tokens_are_requests_and_the_last_answer_has_the_lifetime() {
    let user = new_user(LONG);
    for (mechanism, user, version, expected) in [
        ("PLAIN", "alice", 2, &[0][..]),
        (LONG, &user, 0, &[0, 0]),
        (LONG, &user, 1, &[0, 3_600_000]),
        (LONG, &user, 2, &[0, 3_600_000]),
    ] {
        let (mut connection, mut lifetimes) = (connect(broker()), Vec::new());
        assert_eq!(shake_hands(&mut connection, mechanism, 1).error_code, ErrorCode::NONE);
        exchange(mechanism, user, |token| {
            let answer = authenticate(&mut connection, token, version);
            assert_eq!(answer.error_code, ErrorCode::NONE);
            lifetimes.push(answer.session_lifetime_ms);
            answer.auth_bytes
        });
        assert_eq!(lifetimes, expected);
        assert!(is_served(&mut connection));
    }
}

#[test]
fn versions_can_be_negotiated_before_the_login() {
    let mut connection = connect(broker());
    connection.send_raw(&framed(b"\0\x12\0\x63\0\0\0\x07\xff\xff\0")).unwrap();
    assert_eq!(connection.receive::<ApiVersionsRequest>(0).unwrap().error_code, ErrorCode::UNSUPPORTED_VERSION);
    let offered = connection.call(&ApiVersionsRequest::default(), 2).unwrap().api_keys;
    let versions = |key| offered.iter().find(|api| api.api_key == key).map(|api| (api.min_version, api.max_version));
    assert_eq!([versions(17), versions(36)], [Some((0, 1)), Some((0, 2))]);
    secure::load(&settings_of("PLAIN", "alice")).log_in(&mut connection).unwrap();
    assert!(is_served(&mut connection));
}

#[test]
fn nothing_else_is_served_before_the_login() {
    assert!(!is_served(&mut connect(broker())));
    let token = SaslAuthenticateRequest { auth_bytes: "\0alice\0alice-secret".into() };
    assert!(connect(broker()).call(&token, 2).unwrap_err().is_closed());
    for garbage in [&b"\0\0\0\0"[..], b"\0\0\0\x02\0\x11", b"\xff\xff\xff\xff", b"\0\x08\0\x01"] {
        let mut connection = connect(broker());
        connection.send_raw(garbage).unwrap();
        assert_closed(&mut connection);
    }
    let mut connection = connect(broker());
    shake_hands(&mut connection, "PLAIN", 1);
    // Kafka answers without brokers, and then closes.
    assert!(connection.call(&no_topics(), 12).map_or(true, |answer| answer.brokers.is_empty()));
    assert_closed(&mut connection);
}

#[test]
fn an_unknown_mechanism_is_told_the_known_ones() {
    let mut connection = connect(broker());
    let mut answer = shake_hands(&mut connection, "GSSAPI", 1);
    answer.mechanisms.sort();
    assert_eq!(answer.error_code, ErrorCode::UNSUPPORTED_SASL_MECHANISM);
    assert_eq!(answer.mechanisms, ["PLAIN", LONG, SHORT]);
    assert_closed(&mut connection);
}

#[test]
fn a_wrong_password_is_refused_after_a_delay_and_what_follows_it_is_not_served() {
    let mut connection = connect(broker());
    shake_hands(&mut connection, "PLAIN", 1);
    let began = Instant::now();
    connection.send(&SaslAuthenticateRequest { auth_bytes: "\0alice\0bob-secret".into() }, 2).unwrap();
    let answer = connection.receive::<SaslAuthenticateRequest>(2).unwrap();
    assert!(began.elapsed() >= FAILURE_DELAY);
    assert_eq!(answer.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
    assert_eq!(answer.error_message.unwrap(), "Authentication failed: Invalid username or password");
    assert!(!is_served(&mut connection));

    let mut connection = connect(broker());
    shake_hands(&mut connection, "PLAIN", 0);
    connection.send_raw(&framed(b"\0alice\0bob-secret")).unwrap();
    assert_closed(&mut connection);
}

#[test]
fn a_login_has_no_place_without_sasl_or_in_a_session_that_never_ends() {
    let logged_in = secure::try_connect(broker(), &settings_of("PLAIN", "alice")).unwrap();
    for mut connection in [Target::get().connect(), logged_in] {
        assert_eq!(shake_hands(&mut connection, "PLAIN", 1).error_code, ErrorCode::ILLEGAL_SASL_STATE);
        assert_eq!(authenticate(&mut connection, "\0bob\0bob-secret", 2).error_code, ErrorCode::ILLEGAL_SASL_STATE);
        assert!(is_served(&mut connection));
    }
}

#[test]
fn a_session_ends_unless_it_is_renewed() {
    let settings = settings_of(SHORT, &new_user(SHORT));
    let mut renewed = secure::try_connect(broker(), &settings).unwrap();
    let began = Instant::now();
    let mut neglected = secure::try_connect(broker(), &settings).unwrap();
    wait_for("the session to end", || (!is_served(&mut neglected)).then_some(()));
    assert!(began.elapsed() >= SHORT_SESSION);

    // It is the older, so it has ended too. A handshake is still welcome.
    let began = Instant::now();
    secure::load(&settings).log_in(&mut renewed).unwrap();
    wait_for("the new session to end", || (!is_served(&mut renewed)).then_some(()));
    assert!(began.elapsed() >= SHORT_SESSION);
}

#[test]
fn a_renewal_needs_the_same_user_the_same_mechanism_and_the_password() {
    let (user, other) = (new_user(LONG), new_user(LONG));
    let wrong = settings(Protocol::SaslPlaintext, LONG, &user, "wrong");
    for (renewal, why) in
        [(settings_of(LONG, &other), &*other), (settings_of("PLAIN", "alice"), ""), (wrong, "invalid credentials")]
    {
        let mut connection = secure::try_connect(broker(), &settings_of(LONG, &user)).unwrap();
        // Kafka closes without a word over another mechanism.
        let error = secure::load(&renewal).log_in(&mut connection).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
        assert_closed(&mut connection);
    }
}

#[test]
fn no_request_is_served_in_the_middle_of_a_renewal() {
    let mut connection = secure::try_connect(broker(), &settings_of(LONG, &new_user(LONG))).unwrap();
    assert_eq!(shake_hands(&mut connection, LONG, 1).error_code, ErrorCode::NONE);
    assert!(connection.call(&no_topics(), 12).map_or(true, |answer| answer.brokers.is_empty()));
    assert_closed(&mut connection);
}

#[test]
fn a_session_moves_with_its_connection_and_a_renewal_waits_for_the_produces_before_it() {
    let node = node(Protocol::SaslSsl, &[("connections.max.reauth.ms", "3600000"), metrics::ADMIN]);
    let (bulk, mut connection) = (node.create_topic(2, &[]), node.connect_as("alice"));
    // One of the two partitions is another shard's.
    for partition in [0, 1].into_iter().flat_map(|partition| [partition; 64]) {
        produce(&mut connection, &bulk, partition, &[[0; 17 << 10]]);
    }
    wait_for("the move", || (metrics::total(&node, "connection_moves_total") > 0).then_some(()));
    let topic = node.create_topic(1, &[]);
    let request = produce_request(&topic, 0, batch_of(&["before"]));
    for _ in 0..3 {
        connection.send(&request, 9).unwrap();
    }
    connection.send(&SaslHandshakeRequest { mechanism: "PLAIN".into() }, 1).unwrap();
    for offset in 0..3 {
        let answer = connection.receive::<ProduceRequest>(9).unwrap();
        assert_eq!(answer.responses[0].partition_responses[0].base_offset, offset);
    }
    assert_eq!(connection.receive::<SaslHandshakeRequest>(1).unwrap().error_code, ErrorCode::NONE);
    assert_eq!(authenticate(&mut connection, "\0alice\0alice-secret", 2).session_lifetime_ms, 3_600_000);
    assert_eq!(produce(&mut connection, &topic, 0, &["after"]), 3);
}

#[test]
fn a_client_cannot_ask_for_versions_for_ever_without_logging_in() {
    let node = node(Protocol::SaslPlaintext, &[]);
    let mut connection = connect(node.address());
    let answered = (0..100).take_while(|_| connection.call(&ApiVersionsRequest::default(), 2).is_ok()).count();
    assert_eq!(answered, 16);
}

#[test]
fn a_session_ends_with_its_token() {
    let (issuer, folder) = (Issuer::new(), tempfile::tempdir().unwrap());
    let keys = folder.path().join("jwks.json");
    fs::write(&keys, issuer.jwks()).unwrap();
    let module = format!("{} required;", Mechanism::OauthBearer.login_module());
    let node = node(
        Protocol::SaslPlaintext,
        &[
            ("sasl.enabled.mechanisms", "PLAIN,OAUTHBEARER"),
            ("listener.name.client.oauthbearer.sasl.jaas.config", &module),
            ("sasl.oauthbearer.jwks.endpoint.url", &format!("file://{}", keys.display())),
            ("sasl.oauthbearer.expected.issuer", "tests"),
            ("sasl.oauthbearer.expected.audience", "bobbin"),
        ],
    );
    let log_in = |connection: &mut Connection, seconds: i64| {
        let now = now_ms() / 1000;
        let claims = format!(r#"{{"sub":"app","iss":"tests","aud":"bobbin","iat":{now},"exp":{}}}"#, now + seconds);
        assert_eq!(shake_hands(connection, "OAUTHBEARER", 1).error_code, ErrorCode::NONE);
        let answer = authenticate(connection, format!("n,,\x01auth=Bearer {}\x01\x01", issuer.sign(&claims)), 2);
        assert_eq!(answer.error_code, ErrorCode::NONE, "{:?}", answer.error_message);
        answer.session_lifetime_ms
    };
    let mut connection = connect(node.address());
    assert!((3_000_000..=3_600_000).contains(&log_in(&mut connection, 3600)));
    assert!(is_served(&mut connection));
    assert!(log_in(&mut connection, 1) <= 1000);
    wait_for("the token to expire", || (!is_served(&mut connection)).then_some(()));
}

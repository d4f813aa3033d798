//! Which ports the shards take and advertise, and the settings that are refused.

use std::net::TcpListener;

use crate::{IDS, address, brokers, connect, prepare, start};

/// A loopback address that no other test uses, so that fixed ports are free on it.
fn own_host() -> String {
    format!("127.{}.{}.{}", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255))
}

#[track_caller]
fn assert_refused(overrides: &[(&str, &str)], reason: &str) {
    let said = prepare().refused_start(overrides);
    assert!(said.contains(reason), "{said}");
}

#[test]
fn port_zero_finds_a_run_of_free_ports_and_each_shows_the_same_brokers() {
    let node = start(&[]);
    assert!(!node.log().contains("no effect"), "{}", node.log());
    let first = address(&node, 0).port();
    let expected: Vec<_> = IDS.into_iter().zip(first..).map(|(id, port)| (id, format!("127.0.0.1:{port}"))).collect();
    for shard in 0..3 {
        assert_eq!(address(&node, shard).to_string(), expected[shard].1);
        assert_eq!(brokers(&mut connect(&node, shard)), expected);
    }
    assert_eq!(brokers(&mut node.connect()), [(1, node.address().to_string())]);
}

#[test]
fn fixed_and_advertised_ports_both_count_up_with_the_shard() {
    let host = own_host();
    let node = start(&[
        ("listeners", &format!("SHARDS://{host}:19092,PLAINTEXT://{host}:19095")),
        ("advertised.listeners", "SHARDS://outside.example:65533"),
        ("shard.aware.listener.names", "shards"),
        ("node.id", "999999"),
    ]);
    assert_eq!([0, 1, 2].map(|shard| address(&node, shard).port()), [19092, 19093, 19094]);
    let expected = [(999_999, 65533), (1_999_999, 65534), (2_999_999, 65535)];
    assert_eq!(brokers(&mut connect(&node, 2)), expected.map(|(id, port)| (id, format!("outside.example:{port}"))));
}

#[test]
fn a_taken_port_is_named_with_its_shard() {
    let host = own_host();
    let _taken = TcpListener::bind((host.as_str(), 19094)).unwrap();
    let reason = format!("cannot listen on {host}:19094 for shard 2 of listener SHARDS");
    assert_refused(&[("listeners", &format!("SHARDS://{host}:19092"))], &reason);
}

#[test]
fn ports_that_overlap_are_refused() {
    let need = "SHARDS is shard-aware, so its 3 shards need ports 19092 to 19094, but";
    for other in ["PLAINTEXT", "CONTROLLER"] {
        let listeners = format!("SHARDS://127.0.0.1:19092,{other}://127.0.0.1:19094");
        assert_refused(&[("listeners", &listeners)], &format!("{need} {other} is at port 19094"));
    }
    let admin = [("listeners", "SHARDS://127.0.0.1:19092"), ("admin.listener", "127.0.0.1:19093")];
    assert_refused(&admin, &format!("{need} admin.listener is at port 19093"));
    let both = [
        ("listeners", "SHARDS://127.0.0.1:19092,PLAINTEXT://127.0.0.1:19090"),
        ("shard.aware.listener.names", "SHARDS,PLAINTEXT"),
    ];
    assert_refused(&both, &format!("{need} PLAINTEXT is at ports 19090 to 19092"));
}

#[test]
fn ports_beyond_the_last_are_refused() {
    for key in ["listeners", "advertised.listeners"] {
        let reason = format!("error: {key}: SHARDS is shard-aware, so its 3 shards need ports 65534 to 65536, but");
        assert_refused(&[(key, "SHARDS://127.0.0.1:65534")], &reason);
    }
}

#[test]
fn only_a_listener_for_clients_can_be_named() {
    let key = "shard.aware.listener.names";
    assert_refused(&[(key, "SHARDS,SHRADS")], "item 2 is not in listeners. Choose from PLAINTEXT, SHARDS");
    assert_refused(&[(key, "controller")], "item 1 is in controller.listener.names");
}

#[test]
fn a_node_id_must_leave_room_for_the_shard_only_if_shards_are_shown() {
    assert_refused(&[("node.id", "1000000")], "node.id must be below 1000000");
    let node = start(&[("node.id", "1000000"), ("shard.aware.listener.names", "")]);
    assert_eq!(brokers(&mut node.connect()), [(1_000_000, node.address().to_string())]);
}

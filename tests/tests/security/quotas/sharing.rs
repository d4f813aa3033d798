//! Who shares a quota, and what a change of it does.

use bobbin_security::Protocol;
use bobbin_tests::{metrics, wait_for};

use super::{PRODUCED, assert_owes, produce_bytes, set_quota};
use crate::fixture;

#[test]
fn a_user_has_one_quota_over_all_shards_connections_and_client_ids() {
    let node = fixture::node(Protocol::SaslPlaintext, &[metrics::ADMIN]);
    let topic = node.create_topic(1, &[]);
    set_quota(&mut node.connect(), &[("user", None)], PRODUCED, Some(100.0));
    let mut connections: Vec<_> = (0..8).map(|_| node.connect_as("alice")).collect();
    for (count, connection) in (1..).zip(&mut connections) {
        connection.set_client_id(Some(&format!("client-{count}")));
        assert_owes(produce_bytes(connection, &topic, 100_000), f64::from(count) * 1000.0 - 5.0);
    }
    wait_for("pauses on both shards", || {
        metrics::by_shard(&node, "throttles_total").iter().all(|it| *it > 0).then_some(())
    });
    assert_eq!(produce_bytes(&mut node.connect_as("bob"), &topic, 100), 0.0, "a default is for each user");
}

#[test]
fn the_most_exact_quota_applies_from_the_next_request_on() {
    let node = fixture::node(Protocol::SaslPlaintext, &[]);
    let (topic, mut admin) = (node.create_topic(1, &[]), node.connect());
    let (alice, app) = (("user", Some("alice")), ("client-id", Some("app")));
    let (any_user, any_client) = (("user", None), ("client-id", None));
    let by_precedence: [&[_]; 8] = [
        &[alice, app],
        &[alice, any_client],
        &[alice],
        &[any_user, app],
        &[any_user, any_client],
        &[any_user],
        &[app],
        &[any_client],
    ];
    let rates = || (40..).step_by(5).map(f64::from);
    let mut connections: Vec<_> = (0..=8).map(|_| node.connect_as("alice")).collect();
    connections.iter_mut().for_each(|connection| connection.set_client_id(Some("app")));
    by_precedence.iter().zip(rates()).for_each(|(entity, rate)| set_quota(&mut admin, entity, PRODUCED, Some(rate)));
    for ((entity, rate), connection) in by_precedence.iter().zip(rates()).zip(&mut connections) {
        assert_owes(produce_bytes(connection, &topic, 200_000), 200_000.0 / rate - 10.0);
        set_quota(&mut admin, entity, PRODUCED, None);
    }
    assert_eq!(produce_bytes(&mut connections[8], &topic, 200_000), 0.0);
}

#[test]
fn an_open_connection_gets_a_new_quota_and_cannot_drop_its_client_id_to_escape() {
    let node = fixture::node(Protocol::Plaintext, &[]);
    let (topic, mut admin, mut connection) = (node.create_topic(1, &[]), node.connect(), node.connect());
    set_quota(&mut admin, &[("client-id", None)], PRODUCED, Some(1e9));
    connection.set_client_id(None);
    assert_eq!(produce_bytes(&mut connection, &topic, 100_000), 0.0);
    set_quota(&mut admin, &[("client-id", None)], PRODUCED, Some(100.0));
    assert_owes(produce_bytes(&mut connection, &topic, 100_000), 990.0);
}

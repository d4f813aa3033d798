//! Limits on connections: how many, from where, and how fast.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use bobbin_client::Connection;
use bobbin_protocol::messages::ApiVersionsRequest;
use bobbin_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig, CreateTopicsRequest,
};
use bobbin_tests::configs::{BROKER, SET, alter};
use bobbin_tests::records::produce;
use bobbin_tests::{Cluster, Node, PATIENCE, Ports, TestTopic, metrics, unique_name, wait_for};

use crate::quotas::set_quota;

/// A connection that has been answered, or `None` if it was closed instead.
fn served(address: SocketAddr) -> Option<Connection> {
    let mut connection = Connection::connect_timeout(address, PATIENCE).unwrap();
    match connection.call(&ApiVersionsRequest::default(), 0) {
        Err(error) if error.is_closed() => None,
        answer => answer.map(|_| Some(connection)).unwrap(),
    }
}

/// A connection that has asked, and has been neither answered nor closed.
fn waiting(address: SocketAddr) -> Connection {
    let mut connection = Connection::connect_timeout(address, Duration::from_millis(100)).unwrap();
    assert!(connection.call(&ApiVersionsRequest::default(), 0).unwrap_err().is_timeout());
    connection.set_timeout(PATIENCE);
    connection
}

#[test]
fn at_max_connections_the_next_waits_for_a_place() {
    let node = Node::start(&[("max.connections", "2")]);
    let [mut first, second] = [(); 2].map(|()| served(node.address()).unwrap());
    let mut third = waiting(node.address());
    node.await_log("listener PLAINTEXT takes no connection, at max.connections");
    drop(second);
    third.receive::<ApiVersionsRequest>(0).unwrap();

    let mut fourth = waiting(node.address());
    alter(&mut first, (BROKER, "1"), &[(SET, "max.connections", "3")]);
    fourth.receive::<ApiVersionsRequest>(0).unwrap();
}

#[test]
fn a_listener_has_its_own_limit_and_the_one_between_brokers_is_not_crowded_out() {
    let ports = Ports::reserve();
    let [inner, narrow, wide] = [0, 1, 2].map(|offset| ports.address(offset));
    let _node = Node::start(&[
        ("listeners", &format!("INNER://{inner},NARROW://{narrow},WIDE://{wide}")),
        ("listener.security.protocol.map", "INNER:PLAINTEXT,NARROW:PLAINTEXT,WIDE:PLAINTEXT"),
        ("inter.broker.listener.name", "INNER"),
        ("max.connections", "3"),
        ("listener.name.narrow.max.connections", "1"),
    ]);
    let _on_narrow = (served(narrow).unwrap(), waiting(narrow));
    let _on_wide = (served(wide).unwrap(), served(wide).unwrap(), waiting(wide));
    assert!(served(inner).is_some());
}

#[test]
fn an_address_with_too_many_is_refused_unless_overridden() {
    let node = Node::start(&[("max.connections.per.ip", "2"), metrics::ADMIN]);
    let [mut first, second] = [(); 2].map(|()| served(node.address()).unwrap());
    assert!(served(node.address()).is_none());
    assert_eq!(metrics::total(&node, "connections_refused_total"), 1);
    node.await_log("refuses connections from 127.0.0.1, at max.connections.per.ip");
    drop(second);
    let mut open = vec![wait_for("the place to come free", || served(node.address()))];

    for overrides in ["127.0.0.1:3", "127.0.0.2:1,localhost:4"] {
        alter(&mut first, (BROKER, "1"), &[(SET, "max.connections.per.ip.overrides", overrides)]);
        open.push(served(node.address()).unwrap());
        assert!(served(node.address()).is_none());
    }
}

#[test]
fn connections_that_come_too_fast_are_delayed() {
    let node = Node::start(&[("max.connection.creation.rate", "20"), ("quota.window.num", "2")]);
    let start = Instant::now();
    (0..30).for_each(|_| drop(served(node.address()).unwrap()));
    assert!(start.elapsed() >= Duration::from_millis(500), "20 at once and 10 more took {:?}", start.elapsed());
}

#[test]
fn an_address_that_connects_too_fast_is_refused() {
    let node = Node::start(&[("quota.window.num", "2")]);
    let (mut admin, start) = (node.connect(), Instant::now());
    set_quota(&mut admin, &[("ip", Some("127.0.0.1"))], "connection_creation_rate", Some(5.0));
    let count = (0..5000).map_while(|_| served(node.address())).count();
    assert!((5.0..=5.0 + 5.0 * start.elapsed().as_secs_f64()).contains(&(count as f64)), "{count} were served");
    node.await_log("refuses connections from 127.0.0.1, at its connection_creation_rate quota");

    set_quota(&mut admin, &[("ip", Some("127.0.0.1"))], "connection_creation_rate", None);
    assert!((0..20).all(|_| served(node.address()).is_some()));
}

#[test]
fn nodes_get_through_a_listener_that_clients_have_filled() {
    let cluster = Cluster::builder(2).node_overrides(2, &[("max.connections", "1")]).start();
    let mut only_client = wait_for("the one place", || served(cluster.address(2)));
    assert!(served(cluster.address(2)).is_none());

    // A leader dials its follower only once they share a partition.
    let name = unique_name("topic");
    let assignments = vec![CreatableReplicaAssignment { partition_index: 0, broker_ids: vec![1, 2] }];
    let configs = vec![CreatableTopicConfig { name: "min.insync.replicas".into(), value: Some("2".into()) }];
    let topic = CreatableTopic { name: name.clone(), num_partitions: -1, replication_factor: -1, assignments, configs };
    let mut leader = cluster.connect(1);
    let created = leader.call(&CreateTopicsRequest { topics: vec![topic], ..Default::default() }, 7).unwrap();
    produce(&mut leader, &TestTopic { name, id: created.topics[0].topic_id }, 0, &["acks=all needs the follower"]);
    only_client.call(&ApiVersionsRequest::default(), 0).unwrap();
}

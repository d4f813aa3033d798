//! What a node shows of the others.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use bobbin_protocol::messages::{AlterPartitionReassignmentsRequest, ProduceRequest, UnregisterBrokerRequest};
use bobbin_tests::metrics::ADMIN;
use bobbin_tests::records::{batch_of, fetch, produce, produce_request};
use bobbin_tests::{Cluster, Role, TestTopic, wait_for};

use super::{await_sum, probe, stage_seconds, sum};

/// Node 1 is the controller. A node that is paused is not fenced.
fn two_nodes() -> Cluster {
    let overrides = [ADMIN, ("broker.session.timeout.ms", "120000"), ("replica.lag.time.max.ms", "120000")];
    Cluster::builder(2).roles(&[Role::Combined, Role::Broker]).overrides(&overrides).start()
}

/// A topic of two partitions, and the one that node 1 leads.
fn led_by_first(cluster: &Cluster, replicas: i16, configs: &[(&str, &str)]) -> (TestTopic, i32) {
    let (topic, mut connection) = (cluster.create_topic(2, replicas, configs), cluster.connect(1));
    let is_led = |index: &i32| {
        let request = produce_request(&topic, *index, batch_of(&["first"]));
        !connection.call(&request, 9).unwrap().responses[0].partition_responses[0].error_code.is_error()
    };
    let index = (0..2).find(is_led).unwrap();
    (topic, index)
}

#[test]
fn a_follower_that_falls_behind_and_then_leaves_shows_on_its_leader() {
    let mut cluster = two_nodes();
    let (topic, index) = led_by_first(&cluster, 2, &[("min.insync.replicas", "2")]);
    assert_eq!(sum(cluster.node(1), "at_min_insync_partitions", &[]), 1.0);

    cluster.pause(2);
    let hurried = ProduceRequest { timeout_ms: 200, ..produce_request(&topic, index, batch_of(&["a", "b", "c"])) };
    let answer = wait_for("the leader's own write to beat the timeout", || {
        let answer = cluster.connect(1).call(&hurried, 9).unwrap().responses.remove(0).partition_responses.remove(0);
        (stage_seconds(cluster.node(1), "Produce", "replication") >= 0.1).then_some(answer)
    });
    assert_eq!(answer.error_code, ErrorCode::REQUEST_TIMED_OUT);
    let behind = sum(cluster.node(1), "produced_records_total", &[]) - 1.0;
    for name in ["replica_lag_records", "replica_max_lag_records"] {
        assert_eq!(sum(cluster.node(1), name, &[("follower", "2")]), behind);
    }
    cluster.resume(2);
    await_sum(cluster.node(1), "replica_lag_records", &[], 0.0);

    cluster.stop(2);
    await_sum(cluster.node(1), "under_replicated_partitions", &[], 2.0);
    await_sum(cluster.node(1), "fenced_brokers", &[], 1.0);
    let gauges = ["under_min_insync_partitions", "unpreferred_leaders", "leaderless_partitions"];
    assert_eq!(gauges.map(|name| sum(cluster.node(1), name, &[])), [2.0, 1.0, 0.0]);
}

#[test]
fn a_reassignment_shows_what_is_left_and_is_no_fault() {
    let mut cluster = two_nodes();
    let (topic, index) = led_by_first(&cluster, 1, &[]);
    produce(&mut cluster.connect(1), &topic, index, &["a", "b", "c"]);
    let size_bytes = fetch(&mut cluster.connect(1), &topic, index, 0).records.unwrap().len() as f64;
    cluster.pause(2);
    let partitions = vec![ReassignablePartition { partition_index: index, replicas: Some(vec![1, 2]) }];
    let topics = vec![ReassignableTopic { name: topic.name.clone(), partitions }];
    cluster.connect(1).call(&AlterPartitionReassignmentsRequest { topics, ..Default::default() }, 0).unwrap();

    await_sum(cluster.node(1), "reassigning_partitions", &[], 1.0);
    let gauges = ["reassignment_remaining_records", "reassignment_remaining_bytes", "under_replicated_partitions"];
    assert_eq!(gauges.map(|name| sum(cluster.node(1), name, &[])), [4.0, size_bytes, 0.0]);
    cluster.resume(2);
    await_sum(cluster.node(1), "reassigning_partitions", &[], 0.0);
    assert_eq!(gauges.map(|name| sum(cluster.node(1), name, &[])), [0.0; 3]);
}

#[test]
fn a_node_is_ready_without_a_controller_but_not_without_a_registration() {
    let mut cluster = two_nodes();
    let gauges = |node| ["active_controller", "has_controller"].map(|name| sum(node, name, &[]));
    assert_eq!([gauges(cluster.node(1)), gauges(cluster.node(2))], [[1.0, 1.0], [0.0, 1.0]]);
    let sessions = sum(cluster.node(2), "controller_sessions_total", &[]);

    cluster.kill(1);
    await_sum(cluster.node(2), "has_controller", &[], 0.0);
    assert_eq!(probe(cluster.node(2), "/readyz"), "200 ready");
    cluster.restart(1);
    await_sum(cluster.node(2), "has_controller", &[], 1.0);
    assert!(sum(cluster.node(2), "controller_sessions_total", &[]) > sessions);

    cluster.connect(1).call(&UnregisterBrokerRequest { broker_id: 2 }, 0).unwrap();
    let unready = "503 the controller has fenced or unregistered this node";
    wait_for(unready, || (probe(cluster.node(2), "/readyz") == unready).then_some(()));
    assert_eq!(probe(cluster.node(2), "/healthz"), "200 ok");
}

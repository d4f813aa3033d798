//! What the log tells of changes, in both formats, and how it cuts a flood short.

use std::io::{Read, Write};
use std::net::TcpStream;

use bobbin_tests::configs::{BROKER, BROKER_LOGGER, SET, alter};
use bobbin_tests::consumers::TestConsumer;
use bobbin_tests::groups::TestGroup;
use bobbin_tests::records::produce;
use bobbin_tests::{Cluster, Node, PATIENCE, wait_for};
use serde_json::{Value, json};

const JSON: (&str, &str) = ("logging.format", "json");

/// Every whole line so far, each of which must be JSON.
fn lines(node: &Node) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    node.log().split_inclusive('\n').filter(|line| line.ends_with('\n')).map(parse).collect()
}

/// The lines that have all of these fields.
fn find(node: &Node, fields: &Value) -> Vec<Value> {
    let has_all = |line: &Value| fields.as_object().unwrap().iter().all(|(name, value)| line[name] == *value);
    lines(node).into_iter().filter(has_all).collect()
}

#[track_caller]
fn await_line(node: &Node, fields: Value) -> Value {
    wait_for(&format!("a line with {fields}"), || find(node, &fields).pop())
}

#[test]
fn a_node_that_dies_and_returns_can_be_followed_in_the_log_of_another() {
    let mut cluster = Cluster::start(3, &[JSON]);
    let (copied, single) = (cluster.create_topic(3, 3, &[]), cluster.create_topic(3, 1, &[]));
    let (copied, single) = (&*copied.name, &*single.name);
    let created = json!({"message": "topic created", "topic": copied, "partitions": 3, "replication_factor": 3});
    assert_eq!(await_line(cluster.node(1), created)["logger"], "bobbin.broker.events.partitions");

    cluster.kill(3);
    let witness = cluster.node(1);
    await_line(witness, json!({"level": "WARN", "message": "node fenced", "node": 3}));
    let elected = await_line(witness, json!({"message": "leader changed", "topic": copied, "was": 3, "epoch": 1}));
    assert!(elected["leader"] == 1 || elected["leader"] == 2, "{elected}");
    let shrank = await_line(witness, json!({"level": "WARN", "message": "in-sync set shrank", "topic": copied}));
    assert!(shrank["in_sync"] == "1,2" || shrank["in_sync"] == "2,1", "{shrank}");
    await_line(witness, json!({"message": "partition has no leader", "topic": single, "was": 3, "replicas": "3"}));

    cluster.restart(3);
    let witness = cluster.node(1);
    await_line(witness, json!({"message": "node active", "node": 3}));
    await_line(witness, json!({"message": "leader changed", "topic": single, "leader": 3, "was": null}));
    await_line(witness, json!({"level": "INFO", "message": "in-sync set grew", "topic": copied}));

    cluster.stop(2);
    await_line(cluster.node(2), json!({"message": "node shutting down", "node": 2}));
    assert!(!find(cluster.node(2), &json!({"message": "leader changed", "topic": copied, "was": 2})).is_empty());
}

#[test]
fn members_of_both_kinds_of_group_are_seen_to_come_and_go_with_the_reason() {
    let node =
        Node::start(&[("group.consumer.session.timeout.ms", "300"), ("group.consumer.heartbeat.interval.ms", "50")]);
    let topic = node.create_topic(1, &[]);
    let classic = TestGroup::named(node.address(), "old\nforged line".into());
    let mut member = classic.member("").settle("");
    let who = format!(r#"group="old\nforged line" member="{}""#, member.id());
    node.await_log(&format!("INFO member joined: {who} client_id="));
    node.await_log(r#"group rebalanced: group="old\nforged line" generation=1 members=1"#);
    member.connection.call(&member.leave_request(), 5).unwrap();
    node.await_log(&format!(r#"member left: {who} reason="it asked to, or an operator did""#));

    let mut silent = classic.member("");
    silent.join.session_timeout_ms = 100;
    silent.join();
    let modern = TestGroup::named(node.address(), "new".into());
    TestConsumer::new(&modern, "quiet", &[&topic]).with_instance_id("pod-0").joined();
    node.await_log(r#"member joined: group="new" member="quiet" instance="pod-0""#);
    node.await_log(r#"group rebalanced: group="new""#);
    for id in [&*silent.id(), "quiet"] {
        node.await_log(&format!(r#"member="{id}" reason="no heartbeat within its session timeout""#));
    }
    assert!(!node.log().contains("\nforged line"));
}

/// Each is closed with a line in the log.
fn send_nonsense(node: &Node, connections: usize) {
    let address = node.address();
    for _ in 0..connections {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(&(-1i32).to_be_bytes()).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_flood_is_counted_to_the_line_and_hides_nothing_else_and_debug_lifts_the_limit() {
    let node = Node::start(&[JSON]);
    let tally = || {
        let is_closing = |text: &Value| text.as_str().is_some_and(|it| it.starts_with("closed the connection from"));
        let lines = lines(&node);
        let reports = lines.iter().filter(|line| line["message"] == "lines left out" && is_closing(&line["like"]));
        let left_out: u64 = reports.map(|line| line["count"].as_u64().unwrap()).sum();
        (lines.iter().filter(|line| is_closing(&line["message"])).count() as u64, left_out)
    };
    send_nonsense(&node, 1000);
    await_line(&node, json!({"message": "topic created", "topic": &*node.create_topic(1, &[]).name}));
    let (written, left_out) = wait_for("all to be counted", || Some(tally()).filter(|(a, b)| a + b == 1000));
    assert!(written >= 500 && left_out > 0, "{written} and {left_out}");

    alter(&mut node.connect(), (BROKER_LOGGER, "1"), &[(SET, "bobbin.broker.net", "DEBUG")]);
    send_nonsense(&node, 200);
    wait_for("every line", || (tally() == (written + 200, left_out)).then_some(()));
}

#[test]
fn slow_requests_are_logged_from_when_the_threshold_is_lowered() {
    let node = Node::start(&[JSON, ("logging.slow.request.ms", "-1")]);
    let (topic, mut connection) = (node.create_topic(1, &[]), node.connect());
    let slow_produce = json!({"message": "slow request", "api": "Produce"});
    produce(&mut connection, &topic, 0, &["unseen"]);
    alter(&mut connection, (BROKER, "1"), &[(SET, "logging.slow.request.ms", "0")]);
    produce(&mut connection, &topic, 0, &["seen"]);
    let line = await_line(&node, slow_produce.clone());
    for stage in ["total_ms", "queue_ms", "disk_ms", "replication_ms", "send_ms"] {
        assert!(line[stage].is_number(), "{stage} in {line}");
    }
    assert_eq!(find(&node, &slow_produce).len(), 1);
}

#[test]
fn a_failed_start_is_json_too() {
    let mut node = Node::builder().overrides(&[JSON]).prepare();
    node.refused_start(&[("log.dirs", "/dev/null/data")]);
    let last = lines(&node).pop().unwrap();
    assert!(last["level"] == "ERROR" && last["message"].as_str().unwrap().contains("/dev/null/data"), "{last}");
}

//! `bobbin cluster status`, `rebalance`, `drain` and `unregister`.

use std::cell::OnceCell;
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use bobbin_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use bobbin_protocol::messages::{AlterPartitionReassignmentsRequest, CreateTopicsRequest};
use bobbin_tests::configs::{self, BROKER, SET, TOPIC};
use bobbin_tests::records::{consume_all, produce};
use bobbin_tests::{Cluster, Node, TestTopic, bobbin_binary, unique_name, wait_for};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

fn spawn(address: SocketAddr, arguments: &str) -> Child {
    let mut command = Command::new(bobbin_binary());
    command.arg("cluster").args(arguments.split(' ')).args(["--json", "-b", &address.to_string()]);
    command.env_remove("BOBBIN_COMMAND_CONFIG").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The exit code, and the report or else the error.
fn run(address: SocketAddr, arguments: &str) -> (i32, Value) {
    let output = spawn(address, arguments).wait_with_output().unwrap();
    let printed = if output.stdout.is_empty() { output.stderr } else { output.stdout };
    (output.status.code().unwrap(), serde_json::from_slice(&printed).unwrap())
}

#[track_caller]
fn succeed(address: SocketAddr, arguments: &str) -> Value {
    let (code, printed) = run(address, arguments);
    assert_eq!(code, 0, "{printed}");
    printed
}

#[track_caller]
fn refused(address: SocketAddr, arguments: &str, reason: &str) {
    let (code, printed) = run(address, arguments);
    assert!(code == 1 && printed["error"].as_str().unwrap().contains(reason), "{code}: {printed}");
}

#[track_caller]
fn await_status(address: SocketAddr, what: &str, holds: impl Fn(i32, &Value) -> bool) -> Value {
    wait_for(what, || Some(run(address, "status --sample 0s")).filter(|(code, status)| holds(*code, status))).1
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// Returns once the first broker leads what it should.
fn create(address: SocketAddr, replicas: &[&[i32]]) -> TestTopic {
    let assignment =
        |(ids, partition_index): (&&[i32], _)| CreatableReplicaAssignment { partition_index, broker_ids: ids.to_vec() };
    let (name, assignments) = (unique_name("topic"), replicas.iter().zip(0..).map(assignment).collect());
    let topic = CreatableTopic {
        name: name.clone(),
        num_partitions: -1,
        replication_factor: -1,
        assignments,
        configs: Vec::new(),
    };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: 30_000, validate_only: false };
    let created = bobbin_client::Connection::connect(address).unwrap().call(&request, 7).unwrap().topics.remove(0);
    assert_eq!(created.error_code, ErrorCode::NONE);
    TestTopic { name, id: created.topic_id }
}

#[test]
fn a_lopsided_cluster_is_evened_and_a_dead_node_drained() {
    let mut cluster = Cluster::start(3, &[("min.insync.replicas", "1")]);
    let (address, shard_aware) = (cluster.address(1), cluster.shard_aware_address(1));
    let topic = create(shard_aware, &[&[1, 2][..]; 6]);
    produce(&mut cluster.connect(1), &topic, 0, &["kept"]);

    let plan = succeed(address, "rebalance --dry-run --sample 0s");
    assert_eq!(plan, succeed(shard_aware, "rebalance --dry-run --sample 0s"));
    assert_eq!(column(&succeed(address, "status --sample 0s")["nodes"], "replicas"), json!([6, 6, 0]));
    assert_eq!(succeed(address, "rebalance --sample 0s --batch 3")["moves"], plan["moves"]);
    let nodes = &succeed(address, "status --sample 0s")["nodes"];
    assert_eq!(column(nodes, "leaders"), json!([2, 2, 2]));
    assert!((0..3).all(|node| column(&nodes[node]["shards"], "replicas") == json!([2, 2])), "{nodes}");
    assert_eq!(succeed(address, "rebalance --sample 0s")["changed"], false);
    refused(address, "drain 2 3 --sample 0s", "replication factor 2");
    refused(address, "drain 9", "there is no node 9");
    refused(address, "unregister 3", "is running");
    refused(address, "unregister 1000003", "there is no node");

    cluster.stop(3);
    let status =
        await_status(address, "a degraded cluster", |code, status| code == 4 && status["nodes"][2]["up"] == false);
    assert_eq!(status["under_replicated_partitions"], 4);
    configs::alter(&mut cluster.connect(1), (TOPIC, &topic.name), &[(SET, "min.insync.replicas", "2")]);
    await_status(address, "too few replicas", |code, status| code == 5 && status["under_min_insync_partitions"] == 4);
    refused(address, "rebalance", "under-replicated");
    refused(address, "unregister 3", "still holds");
    succeed(address, "drain 3 --sample 0s");
    let (code, status) = run(address, "status --sample 0s");
    assert_eq!((code, column(&status["nodes"], "replicas")), (4, json!([6, 6, 0])));
    assert_eq!(succeed(address, "unregister 3")["changed"], true);
    assert_eq!(column(&run(address, "status --sample 0s").1["nodes"], "node"), json!([1, 2]));

    cluster.stop(2);
    let lost = || {
        Some(run(address, "status --sample 0s --timeout 1s"))
            .filter(|(_, it)| it["controller"].is_null() && it["error"].is_null())
    };
    assert_eq!(wait_for("the loss of the quorum to show", lost).0, 5);
}

#[test]
fn an_interrupted_drain_leaves_nothing_behind_and_a_killed_one_is_resumed() {
    let cluster = Cluster::start(2, &[("min.insync.replicas", "1")]);
    let (address, mut connection) = (cluster.address(1), cluster.connect(1));
    let topic = create(address, &[&[1]]);
    for _ in 0..8 {
        produce(&mut connection, &topic, 0, &[vec![7; 500_000]]);
    }
    let stop_slow_drain = |signal| {
        let mut child = spawn(address, "drain 1 --sample 0s --throttle 1kB");
        let status = await_status(address, "the move", |_, status| status["moving_partitions"] == 1);
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        assert_eq!((&status["health"], &status["throttled_topics"]), (&json!("healthy"), &json!([&*topic.name])));
        child.wait().unwrap().code()
    };
    let mut assert_settled = |replicas: Value| {
        let status = succeed(address, "status --sample 0s");
        assert_eq!(column(&status["nodes"], "replicas"), replicas);
        assert_eq!((&status["moving_partitions"], &status["throttled_topics"]), (&json!(0), &json!([])));
        let rate = configs::describe(&mut connection, (BROKER, "1"), "leader.replication.throttled.rate");
        assert!(rate.is_none_or(|rate| rate.config_source != 2), "the node still has a rate of its own");
    };

    assert_eq!(stop_slow_drain(Signal::SIGINT), Some(130));
    assert_settled(json!([1, 0]));
    assert_eq!(stop_slow_drain(Signal::SIGKILL), None);
    refused(address, "drain 1 --dry-run", "under way");
    succeed(address, "drain 1 --sample 0s --throttle 1GB");
    assert_settled(json!([0, 1]));
    await_status(cluster.address(2), "the new leader", |_, status| status["nodes"][1]["leaders"] == 1);
    assert_eq!(consume_all(&mut cluster.connect(2), &topic, 0).len(), 8);

    configs::alter(
        &mut cluster.connect(1),
        (TOPIC, &topic.name),
        &[(SET, "leader.replication.throttled.replicas", "*")],
    );
    refused(address, "drain 2 --throttle 1MB", "throttles all its replicas");
}

#[test]
fn a_replica_that_is_being_added_does_not_make_its_topic_under_replicated() {
    let cluster = Cluster::start(2, &[("min.insync.replicas", "1")]);
    let (address, mut connection) = (cluster.address(1), cluster.connect(1));
    let topic = create(address, &[&[1]]);
    for _ in 0..8 {
        produce(&mut connection, &topic, 0, &[vec![7; 500_000]]);
    }
    let mut drain = spawn(address, "drain 1 --sample 0s --throttle 1kB");
    await_status(address, "the move", |_, status| status["moving_partitions"] == 1);
    let print = |arguments: &[&str]| {
        let mut command = Command::new(bobbin_binary());
        command.arg("topic").args(arguments).args(["-b", &address.to_string()]).env_remove("BOBBIN_COMMAND_CONFIG");
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    // The command gives the controller only a moment, which a crowded machine may miss.
    let described = wait_for("a healthy topic", || {
        Some(print(&["describe", &topic.name])).filter(|text| text.contains("replication factor 1, ok"))
    });
    assert!(described.contains("2,1"), "the move was over too soon: {described}");
    wait_for("a healthy list", || print(&["list"]).ends_with(" ok\n").then_some(()));
    drain.kill().unwrap();
    drain.wait().unwrap();
}

#[test]
fn a_drain_notices_what_changed_while_it_ran() {
    let cluster = Cluster::start(2, &[("min.insync.replicas", "1")]);
    let (address, mut connection) = (cluster.address(1), cluster.connect(1));
    let mut drain_during = |change: &dyn Fn()| {
        let slow = create(address, &[&[1]]);
        for _ in 0..8 {
            produce(&mut connection, &slow, 0, &[vec![7; 500_000]]);
        }
        let child = spawn(address, "drain 1 --sample 0s --throttle 1kB --batch 1");
        await_status(address, "the move", |_, status| status["moving_partitions"] == 1);
        change();
        let lists = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
        configs::alter(&mut connection, (TOPIC, &slow.name), &lists.map(|list| (SET, list, "")));
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };

    let late = OnceCell::new();
    let error = drain_during(&|| _ = late.set(create(address, &[&[1]])));
    let name = &late.get().unwrap().name;
    assert!(error.contains(&format!("still holds {name}-0")), "{error}");

    let error = drain_during(&|| {
        let partitions = vec![ReassignablePartition { partition_index: 0, replicas: Some(vec![1, 2]) }];
        let topics = vec![ReassignableTopic { name: name.clone(), partitions }];
        let request = AlterPartitionReassignmentsRequest { topics, timeout_ms: 30_000, ..Default::default() };
        cluster.connect(1).call(&request, 0).unwrap();
    });
    assert!(error.contains(&format!("{name}-0 have changed")), "{error}");
    await_status(address, "both replicas", |_, status| column(&status["nodes"], "replicas") == json!([1, 3]));
}

#[test]
fn a_node_with_only_a_standard_listener_shows_which_shard_is_written_to() {
    let node = Node::start(&[]);
    let (topic, is_measured) = (node.create_topic(2, &[]), AtomicBool::new(false));
    let (_, status) = thread::scope(|scope| {
        let mut connection = node.connect();
        let (topic, is_measured) = (&topic, &is_measured);
        scope.spawn(move || {
            while !is_measured.load(Ordering::Relaxed) {
                produce(&mut connection, topic, 0, &["busy"]);
            }
        });
        let _stop = StopOnDrop(is_measured);
        wait_for("traffic", || {
            Some(run(node.address(), "status --sample 100ms")).filter(|(_, it)| it["nodes"][0]["bytes_per_second"] != 0)
        })
    });
    let shards = &status["nodes"][0]["shards"];
    assert_eq!(column(shards, "replicas"), json!([1, 1]));
    assert_eq!((0..2).filter(|shard| shards[*shard]["bytes_per_second"] == 0).count(), 1, "{shards}");
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

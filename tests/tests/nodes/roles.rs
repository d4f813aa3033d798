//! Nodes of each role starting, stopping and coming back.

use std::fs;
use std::process::Command;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{ApiVersionsRequest, MetadataRequest};
use bobbin_tests::records::{consume_all, fetch, produce};
use bobbin_tests::{Cluster, Node, Role, TestTopic, bobbin_binary, metrics, wait_for};

/// Over the nodes in `ids`.
fn total(cluster: &Cluster, ids: &[i32], name: &str) -> u64 {
    ids.iter().map(|id| metrics::total(cluster.node(*id), name)).sum()
}

fn await_total(cluster: &Cluster, ids: &[i32], name: &str, expected: u64) {
    wait_for(&format!("{name} to be {expected}"), || (total(cluster, ids, name) == expected).then_some(()));
}

/// Waits until node `via` shows a leader for the topic's first partition and `in_sync` replicas in sync, and that
/// leader serves.
fn await_leader(cluster: &Cluster, via: i32, topic: &TestTopic, in_sync: usize) -> i32 {
    let mut connection = cluster.connect(via);
    wait_for("a leader", || {
        let topics = connection.call(&MetadataRequest { topics: None, ..Default::default() }, 12).unwrap().topics;
        let partition = topics.into_iter().find(|it| it.topic_id == topic.id)?.partitions.remove(0);
        let leader = Some(partition.leader_id).filter(|id| *id >= 0 && partition.isr_nodes.len() == in_sync)?;
        (fetch(&mut cluster.connect(leader), topic, 0, 0).error_code == ErrorCode::NONE).then_some(leader)
    })
}

#[test]
fn metrics_follow_replication_and_the_loss_of_the_active_controller() {
    let mut cluster = Cluster::start(3, &[metrics::ADMIN]);
    let (all, topic) = (cluster.ids(), cluster.create_topic(6, 3, &[]));
    let leader = await_leader(&cluster, 1, &topic, 3);
    produce(&mut cluster.connect(leader), &topic, 0, &[[7; 100_000]]);
    for name in ["replication_sent", "replication_received", "peer_sent", "peer_received"] {
        assert!(total(&cluster, &all, &format!("{name}_bytes_total")) >= 200_000, "{name}");
    }
    for (name, expected) in [("leaders", 6), ("replicas", 18), ("active_controller", 1), ("active_brokers", 9)] {
        await_total(&cluster, &all, name, expected);
    }

    let (active, others): (Vec<i32>, _) = all.iter().partition(|id| total(&cluster, &[**id], "active_controller") == 1);
    cluster.kill(active[0]);
    for (name, expected) in [("active_controller", 1), ("fenced_brokers", 2), ("under_replicated_partitions", 6)] {
        await_total(&cluster, &others, name, expected);
    }
    cluster.restart(active[0]);
    await_total(&cluster, &all, "under_replicated_partitions", 0);
}

#[test]
fn brokers_and_controllers_may_be_different_nodes() {
    let roles = [Role::Controller, Role::Broker, Role::Broker];
    let mut cluster = Cluster::builder(3).roles(&roles).start();
    let topic = cluster.create_topic(1, 2, &[]);
    let leader = await_leader(&cluster, 2, &topic, 2);
    produce(&mut cluster.connect(leader), &topic, 0, &["before"]);

    // Records flow with no controller at all.
    cluster.kill(1);
    produce(&mut cluster.connect(leader), &topic, 0, &["between"]);
    cluster.restart(1);
    cluster.stop(leader);
    let other = 5 - leader;
    assert_eq!(await_leader(&cluster, other, &topic, 1), other);
    assert_eq!(consume_all(&mut cluster.connect(other), &topic, 0).len(), 2);
    for id in [other, 1] {
        cluster.stop(id);
        let (code, said) = cluster.node(id).run_log(&["verify"]);
        assert_eq!(code, 0, "node {id}: {said}");
    }
    let without_settings =
        Command::new(bobbin_binary()).args(["log", "repair"]).arg(cluster.node(other).data_dir()).output().unwrap();
    let said = String::from_utf8_lossy(&without_settings.stdout);
    assert!(without_settings.status.success() && said.contains("one of a cluster"), "{said}");
}

#[test]
fn a_node_alone_that_lists_itself_can_be_joined() {
    let mut cluster = Cluster::start(1, &[]);
    let joiner = cluster.add(Role::Broker, &[]);
    cluster.await_brokers(&[1, joiner]);
    let topic = cluster.create_topic(1, 2, &[]);
    produce(&mut cluster.connect(await_leader(&cluster, joiner, &topic, 2)), &topic, 0, &["on both"]);
}

#[test]
fn a_signal_stops_a_node_that_waits_for_the_others() {
    let mut cluster = Cluster::builder(3).roles(&[Role::Combined, Role::Combined, Role::Broker]).prepare();
    for id in [1, 3] {
        cluster.node_mut(id).begin_restart(&[]);
        cluster.node(id).await_log("registering with the active controller");
    }
    let mut controller = bobbin_client::Connection::connect(cluster.controller_address(1)).unwrap();
    assert_eq!(controller.call(&ApiVersionsRequest::default(), 0).unwrap().error_code, ErrorCode::NONE);
    for id in [1, 3] {
        cluster.stop(id);
        assert!(!cluster.node(id).log().contains("listening on"));
    }
    cluster.restart_all();
}

#[test]
fn a_broker_that_finds_no_controller_gives_up() {
    let mut cluster = Cluster::builder(2).roles(&[Role::Controller, Role::Broker]).prepare();
    let log = cluster.node_mut(2).refused_start(&[("initial.broker.registration.timeout.ms", "300")]);
    assert!(log.lines().last().unwrap().contains("initial.broker.registration.timeout.ms"), "{log}");
}

#[test]
fn a_node_comes_back_from_the_loss_of_its_metadata_folder_and_then_of_everything() {
    let mut cluster = Cluster::builder(3).prepare();
    let data = cluster.node(3).data_dir().to_owned();
    let metadata = data.with_file_name("metadata");
    cluster.node_mut(3).set(&[("metadata.log.dir", metadata.to_str().unwrap())]);
    cluster.restart_all();
    let topic = cluster.create_topic(1, 3, &[]);
    produce(&mut cluster.connect(await_leader(&cluster, 1, &topic, 3)), &topic, 0, &["kept"]);

    cluster.kill(3);
    await_leader(&cluster, 1, &topic, 2);
    fs::remove_dir_all(&metadata).unwrap();
    assert!(cluster.node_mut(3).refused_start(&[]).contains("set metadata.folder.id=lost"));
    let meta = fs::read_to_string(data.join("bobbin.meta")).unwrap();
    fs::write(data.join("bobbin.meta"), meta + "metadata.folder.id=lost\n").unwrap();
    cluster.restart(3);
    await_leader(&cluster, 3, &topic, 3);

    cluster.kill(3);
    await_leader(&cluster, 1, &topic, 2);
    cluster.wipe(3);
    cluster.restart(3);
    await_leader(&cluster, 3, &topic, 3);
    wait_for("its own copy", || (fetch(&mut cluster.connect(3), &topic, 0, 0).high_watermark == 1).then_some(()));
    assert_eq!(consume_all(&mut cluster.connect(3), &topic, 0)[0].value.as_deref(), Some(&b"kept"[..]));
}

#[test]
fn the_last_leader_does_not_lead_again_from_a_replaced_data_folder() {
    let roles = [Role::Controller, Role::Broker, Role::Broker];
    let mut cluster = Cluster::builder(3).roles(&roles).prepare();
    let metadata = |cluster: &Cluster, id| cluster.node(id).data_dir().with_file_name("metadata");
    for id in [2, 3] {
        let dir = metadata(&cluster, id);
        cluster.node_mut(id).set(&[("metadata.log.dir", dir.to_str().unwrap())]);
    }
    cluster.restart_all();
    let topic = cluster.create_topic(1, 2, &[("min.insync.replicas", "2")]);
    let leader = await_leader(&cluster, 2, &topic, 2);
    let other = 5 - leader;
    produce(&mut cluster.connect(leader), &topic, 0, &["kept"]);
    cluster.stop(other);
    cluster.stop(leader);

    fs::remove_dir_all(cluster.node(leader).data_dir()).unwrap();
    fs::write(metadata(&cluster, leader).join("bobbin.folders"), "").unwrap();
    cluster.restart(leader);
    cluster.restart(other);
    assert_eq!(await_leader(&cluster, other, &topic, 2), other);
    assert_eq!(consume_all(&mut cluster.connect(other), &topic, 0).len(), 1);
}

#[test]
fn the_last_leader_does_not_lead_again_after_a_repair() {
    let mut cluster = Cluster::builder(3).roles(&[Role::Controller, Role::Broker, Role::Broker]).start();
    let topic = cluster.create_topic(1, 2, &[("min.insync.replicas", "2")]);
    let leader = await_leader(&cluster, 2, &topic, 2);
    let other = 5 - leader;
    produce(&mut cluster.connect(leader), &topic, 0, &["kept"]);
    cluster.stop(other);
    cluster.stop(leader);

    let data = cluster.node(leader).data_dir().to_owned();
    assert_eq!(cluster.node(leader).run_log(&["repair", "--apply"]).0, 0);
    assert!(!data.join("repaired").exists(), "nothing was damaged");
    fs::write(data.join("journal.0.control"), "damaged").unwrap();
    let (code, said) = cluster.node(leader).run_log(&["repair", "--apply"]);
    assert_eq!(code, 0, "{said}");
    cluster.restart(leader);
    cluster.restart(other);
    assert_eq!(await_leader(&cluster, other, &topic, 2), other);
    assert!(!data.join("repaired").exists());
}

#[test]
fn a_node_that_ran_alone_keeps_its_partitions_from_another_cluster_with_its_id() {
    let mut cluster = Cluster::builder(1).roles(&[Role::Controller]).overrides(&[("cluster.id", "same")]).start();
    let mut alone = Node::start(&[("cluster.id", "same"), ("node.id", "2")]);
    let topic = alone.create_topic(1, &[]);
    produce(&mut alone.connect(), &topic, 0, &["kept"]);
    alone.terminate();
    let (_, said) = alone.run_log(&["repair"]);
    assert!(!said.contains("one of a cluster"), "{said}");

    let broker = cluster.prepare_node(Role::Broker, &[("log.dirs", alone.data_dir().to_str().unwrap())]);
    assert!(cluster.node_mut(broker).refused_start(&[]).contains("founded anew or elsewhere"));
    alone.restart(&[]);
    assert_eq!(consume_all(&mut alone.connect(), &topic, 0).len(), 1);
}

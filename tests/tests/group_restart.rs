//! What a coordinator has acknowledged is still true after the broker restarts.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::OffsetCommitRequest;
use bobbin_tests::configs::{GROUP, SET, alter, shown};
use bobbin_tests::consumers::{TestConsumer, describe, partitions, settle};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::{Node, wait_for};

fn survives(stop: fn(&mut Node), shards_after: &str) {
    let mut node = Node::start(&[]);
    let topic = node.create_topic(2, &[]);
    let (mut group, mut simple) = (TestGroup::new(node.address()), TestGroup::new(node.address()));
    let mut member = group.member("topics").with_instance_id("pod-1").settle("all");
    for offset in [3, 5] {
        let request = member.sign(group.commit_request(&topic, &[(0, offset), (1, offset + 1)]));
        assert_eq!(group.commit(&request, 9), [ErrorCode::NONE; 2]);
    }
    assert_eq!(simple.commit(&simple.commit_request(&topic, &[(1, 9)]), 2), [ErrorCode::NONE]);
    let before = group.describe();

    stop(&mut node);
    node.restart(&[("num.shards", shards_after)]);

    let mut group = TestGroup::named(node.address(), group.id);
    assert_eq!(group.describe(), before);
    assert_eq!(group.offsets(), [(topic.name.clone(), 0, 5), (topic.name.clone(), 1, 6)]);
    assert_eq!(TestGroup::named(node.address(), simple.id).offsets(), [(topic.name.clone(), 1, 9)]);

    member.connection = node.connect();
    assert_eq!(member.heartbeat(), ErrorCode::NONE);
    assert_eq!(member.sync(&[]).assignment, "all");
    assert_eq!(group.commit(&member.sign(group.commit_request(&topic, &[(0, 7)])), 9), [ErrorCode::NONE]);
    assert_eq!(group.member("topics").with_instance_id("pod-1").join().generation_id, member.generation);
}

#[test]
fn offsets_and_a_stable_group_survive_a_clean_stop() {
    survives(Node::terminate, "2");
}

#[test]
fn offsets_and_a_stable_group_survive_a_kill_and_another_shard_count() {
    survives(Node::kill, "3");
}

#[test]
fn an_offset_expires_after_a_restart_and_takes_its_group_along() {
    let mut node = Node::start(&[]);
    let topic = node.create_topic(1, &[]);
    let [mut brief, mut lasting] = [(); 2].map(|()| TestGroup::new(node.address()));
    let request = OffsetCommitRequest { retention_time_ms: 1, ..brief.commit_request(&topic, &[(0, 5)]) };
    assert_eq!(brief.commit(&request, 4), [ErrorCode::NONE]);
    assert_eq!(lasting.commit(&lasting.commit_request(&topic, &[(0, 6)]), 4), [ErrorCode::NONE]);
    assert_eq!(brief.offsets().len(), 1, "nothing expires between checks");

    node.kill();
    node.restart(&[("offsets.retention.check.interval.ms", "20")]);
    let mut brief = TestGroup::named(node.address(), brief.id);
    wait_for("the offset to expire", || brief.offsets().is_empty().then_some(()));
    assert_eq!(brief.describe().group_state, "Dead");
    assert_eq!(TestGroup::named(node.address(), lasting.id).offsets(), [(topic.name, 0, 6)]);
}

#[test]
fn a_consumer_group_and_its_settings_survive_a_kill_in_the_middle_of_a_rebalance() {
    const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";
    let mut node = Node::start(&[("group.consumer.assignment.interval.ms", "0")]);
    let topic = node.create_topic(4, &[]);
    let mut group = TestGroup::new(node.address());
    alter(&mut group.connection, (GROUP, &group.id), &[(SET, HEARTBEAT, "9000")]);
    let mut a = TestConsumer::new(&group, "a", &[&topic]).with_instance_id("pod-1").joined();
    let mut b = TestConsumer::new(&group, "b", &[]);
    b.join.subscribed_topic_regex = Some("topic-.*".into());
    b.join();
    assert_eq!((a.heartbeat().heartbeat_interval_ms, a.owned.len()), (9000, 2));
    let before = describe(&mut group);

    node.kill();
    node.restart(&[("num.shards", "3"), ("group.consumer.max.heartbeat.interval.ms", "8000")]);
    let mut group = TestGroup::named(node.address(), group.id);
    assert_eq!(describe(&mut group), before);
    shown(&mut group.connection, (GROUP, &group.id), HEARTBEAT, "9000");
    (a.connection, b.connection) = (node.connect(), node.connect());
    assert_eq!(b.heartbeat().heartbeat_interval_ms, 8000, "the broker's new bound holds");
    assert_eq!(b.owned.len(), 0, "the other has yet to let go");
    settle(&mut group, &mut [&mut a, &mut b], 4);
    assert_eq!((&a.owned | &b.owned, a.epoch), (partitions(&topic, 0..4), before.group_epoch));
}

#[test]
fn consumer_groups_follow_the_settings_that_the_broker_last_started_with() {
    let mut node = Node::start(&[
        ("group.consumer.assignors", "org.apache.kafka.coordinator.group.assignor.RangeAssignor"),
        ("group.consumer.max.size", "1"),
        ("group.consumer.migration.policy", "Disabled"),
    ]);
    let [mut group, classic] = [(); 2].map(|()| TestGroup::new(node.address()));
    let member = |group: &TestGroup, id| TestConsumer::new(group, id, &[]);
    assert_eq!(member(&group, "a").with_assignor("uniform").join().error_code, ErrorCode::UNSUPPORTED_ASSIGNOR);
    let mut a = member(&group, "a").joined();
    assert_eq!(describe(&mut group).assignor_name, "range");
    assert_eq!(member(&group, "b").join().error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    classic.member("").settle("");
    assert!(member(&classic, "a").join().error_message.unwrap().contains("group.consumer.migration.policy"));

    node.terminate();
    node.restart(&[("group.coordinator.rebalance.protocols", "classic")]);
    let mut group = TestGroup::named(node.address(), group.id);
    a.connection = node.connect();
    assert_eq!([a.heartbeat().error_code, describe(&mut group).error_code], [ErrorCode::UNSUPPORTED_VERSION; 2]);
}

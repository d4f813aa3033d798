//! What a coordinator has acknowledged is still true after the broker restarts.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::OffsetCommitRequest;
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

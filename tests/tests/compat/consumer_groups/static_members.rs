//! Members with an instance id, whose partitions wait for them while they restart.

use super::*;

/// Members `a` and `b`, with the instance ids `one` and `two`.
fn static_group() -> (TestGroup, TestTopic, TestConsumer, TestConsumer) {
    let (mut group, topic) = group_and_topic(4);
    let [mut a, mut b] = [("a", "one"), ("b", "two")]
        .map(|(id, instance_id)| TestConsumer::new(&group, id, &[&topic]).with_instance_id(instance_id).joined());
    settle(&mut group, &mut [&mut a, &mut b], 4);
    (group, topic, a, b)
}

#[test]
fn a_restarted_member_gets_its_partitions_back_without_a_rebalance() {
    let (mut group, topic, mut a, mut b) = static_group();
    let epoch = a.epoch;
    let paused = ConsumerGroupHeartbeatResponse { member_id: Some(a.id()), member_epoch: -2, ..Default::default() };
    assert_eq!(a.heartbeat_at(-2), paused);
    let shown = describe(&mut group).members.into_iter().find(|member| member.member_id == "a").unwrap();
    assert_eq!((shown.member_epoch, shown.assignment.topic_partitions[0].partitions.len()), (-2, 2));
    assert_eq!(b.heartbeat().assignment, None);

    let again = TestConsumer::new(&group, "c", &[&topic]).with_instance_id("one").joined();
    assert_eq!((again.epoch, &again.owned), (epoch, &a.owned));
    assert_eq!(standing(&mut group), ("Stable".into(), epoch, epoch));
    assert_eq!(member_ids(&mut group), ["b", "c"]);
    for epoch in [epoch, -1, -2] {
        assert_refused(a.heartbeat_at(epoch), ErrorCode::FENCED_INSTANCE_ID, "instance id");
    }
}

#[test]
fn a_member_may_come_back_under_its_own_id() {
    let (mut group, _, mut a, _) = static_group();
    let (epoch, owned) = (a.epoch, a.owned.clone());
    a.heartbeat_at(-2);
    assert_eq!(a.heartbeat_at(epoch).error_code, ErrorCode::FENCED_MEMBER_EPOCH);
    assert_eq!(a.join().error_code, OK);
    // Bobbin lets a member that missed that answer ask again.
    let repeated = if Target::get().is_kafka() { ErrorCode::UNRELEASED_INSTANCE_ID } else { OK };
    assert_eq!(a.join().error_code, repeated);
    assert_eq!((a.epoch, &a.owned), (epoch, &owned));
    assert_eq!(standing(&mut group), ("Stable".into(), epoch, epoch));
}

#[test]
fn an_instance_id_in_use_is_not_taken_over() {
    let (group, topic, mut a, _) = static_group();
    assert_refused(
        TestConsumer::new(&group, "c", &[&topic]).with_instance_id("one").join(),
        ErrorCode::UNRELEASED_INSTANCE_ID,
        "instance id",
    );
    assert_eq!(a.heartbeat().error_code, OK);
}

#[test]
fn an_unknown_instance_id_is_refused() {
    let (_, _, a, _) = static_group();
    let mut a = a.with_instance_id("three");
    for epoch in [a.epoch, -1, -2] {
        assert_refused(a.heartbeat_at(epoch), ErrorCode::UNKNOWN_MEMBER_ID, "three");
    }
}

#[test]
fn a_member_that_returns_with_another_subscription_causes_a_rebalance() {
    let (mut group, _, mut a, mut b) = static_group();
    a.heartbeat_at(-2);
    let mut again = TestConsumer::new(&group, "c", &[]).with_instance_id("one").joined();
    settle(&mut group, &mut [&mut again, &mut b], 4);
    assert_eq!(b.owned.len(), 4);
}

#[test]
fn a_pause_ends_a_revocation() {
    let (mut group, topic) = group_and_topic(4);
    let mut a = TestConsumer::new(&group, "a", &[&topic]).with_instance_id("one").joined();
    settle(&mut group, &mut [&mut a], 4);
    let mut b = TestConsumer::new(&group, "b", &[&topic]).joined();
    a.heartbeat();
    a.heartbeat_at(-2);
    b.heartbeat();
    assert_eq!(b.owned, &partitions(&topic, 0..4) - &a.owned);
}

#[test]
fn a_static_member_may_leave_for_good() {
    let (mut group, _, mut a, mut b) = static_group();
    assert_eq!(a.heartbeat_at(-1).member_epoch, -1);
    assert_eq!(member_ids(&mut group), ["b"]);
    settle(&mut group, &mut [&mut b], 4);
}

#[test]
fn a_member_that_does_not_return_loses_its_partitions_with_its_session() {
    let (mut group, _, mut a, mut b) = static_group();
    start_short_session(&mut group, || {
        a.heartbeat();
        a.heartbeat_at(-2);
    });
    settle(&mut group, &mut [&mut b], 4);
    assert_eq!(member_ids(&mut group), ["b"]);
}

//! A member's first heartbeat and its last.

use bobbin_protocol::Request;
use bobbin_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;

use super::*;

#[test]
fn the_first_member_gets_everything_at_every_version() {
    let topic = Target::get().create_topic(3, &[]);
    for version in ConsumerGroupHeartbeatRequest::VERSIONS {
        // Kafka's coordinator hears of a topic a moment after its broker does.
        let (mut group, a) = wait_for("a join that finds the topic", || {
            let group = TestGroup::new(Target::get().address());
            let mut a = TestConsumer { version, ..TestConsumer::new(&group, "a", &[&topic]) };
            let response = a.join();
            assert_eq!((response.error_code, response.error_message), (OK, None));
            assert_eq!((response.member_id, response.heartbeat_interval_ms), (Some("a".into()), 5000));
            (!a.owned.is_empty()).then_some((group, a))
        });
        assert_eq!((a.epoch, a.owned), (2, partitions(&topic, 0..3)));
        assert_eq!(standing(&mut group), ("Stable".into(), 2, 2));
    }
}

#[test]
fn at_version_0_the_coordinator_makes_up_a_missing_member_id() {
    let (mut group, topic) = group_and_topic(2);
    let mut members =
        [(); 2].map(|()| TestConsumer { version: 0, ..TestConsumer::new(&group, "", &[&topic]) }.joined());
    assert_eq!(members.each_ref().map(|member| member.id().len()), [22; 2]);
    assert_ne!(members[0].id(), members[1].id());
    settle(&mut group, &mut members.each_mut(), 2);
}

#[test]
fn a_member_with_nothing_to_read_is_told_so() {
    let (mut group, _) = group_and_topic(1);
    let absent = TestTopic { name: unique_name("absent"), id: Default::default() };
    for (id, topics) in [("a", &[][..]), ("b", &[&absent])] {
        let response = TestConsumer::new(&group, id, topics).join();
        assert_eq!((response.error_code, response.assignment.unwrap().topic_partitions), (OK, vec![]));
        assert_eq!(response.member_epoch, describe(&mut group).group_epoch);
        assert!(response.member_epoch > 0);
    }
}

#[test]
fn the_assignment_is_repeated_only_for_a_full_heartbeat() {
    let (_, _, mut a) = group_of_one(2);
    let epoch = a.epoch;
    let full = ConsumerGroupHeartbeatRequest { member_epoch: epoch, ..a.join.clone() };
    let full = ConsumerGroupHeartbeatRequest { topic_partitions: a.owning(&a.owned).topic_partitions, ..full };
    for (request, is_repeated) in [
        (a.bare(), false),
        (a.owning(&a.owned), false),
        (ConsumerGroupHeartbeatRequest { rebalance_timeout_ms: -1, ..full.clone() }, false),
        (ConsumerGroupHeartbeatRequest { subscribed_topic_names: None, ..full.clone() }, false),
        (full, true),
    ] {
        let response = a.send(&request);
        assert_eq!((response.error_code, response.member_epoch), (OK, epoch));
        assert_eq!(response.assignment.is_some(), is_repeated, "{request:?}");
    }
}

#[test]
fn a_repeated_join_changes_nothing() {
    let (mut group, _, mut a, _) = group_of_two();
    let (epoch, owned) = (a.epoch, a.owned.clone());
    assert!(a.join().assignment.is_some());
    assert_eq!((a.epoch, a.owned), (epoch, owned));
    assert_eq!(standing(&mut group), ("Stable".into(), epoch, epoch));
}

#[test]
fn malformed_heartbeats_are_refused_and_make_no_group() {
    let (mut group, topic) = group_and_topic(1);
    let mut a = TestConsumer::new(&group, "a", &[&topic]);
    type Fault = fn(&mut ConsumerGroupHeartbeatRequest);
    let faults: [(Fault, &str); 10] = [
        (|it| it.member_id = " ".into(), "MemberId"),
        (|it| it.group_id = "".into(), "GroupId"),
        (|it| it.instance_id = Some("".into()), "InstanceId"),
        (|it| it.rack_id = Some("".into()), "RackId"),
        (|it| it.rebalance_timeout_ms = -1, "RebalanceTimeoutMs"),
        (|it| it.topic_partitions = None, "TopicPartitions"),
        (|it| it.topic_partitions = Some(vec![TopicPartitions::default()]), "TopicPartitions"),
        (|it| it.subscribed_topic_names = None, "SubscribedTopicNames"),
        (|it| it.member_epoch = -2, "InstanceId"),
        (|it| it.member_epoch = -3, "MemberEpoch"),
    ];
    for (fault, field) in faults {
        let mut request = a.join.clone();
        fault(&mut request);
        assert_refused(a.send(&request), ErrorCode::INVALID_REQUEST, field);
    }
    assert_refused(a.with_assignor("sticky").join(), ErrorCode::UNSUPPORTED_ASSIGNOR, "sticky");
    assert_eq!(describe(&mut group).error_code, ErrorCode::GROUP_ID_NOT_FOUND);
}

#[test]
fn a_leavers_partitions_are_free_at_once() {
    let (mut group, topic, mut a, mut b) = group_of_two();
    let (epoch, left) = (a.epoch, b.heartbeat_at(-1));
    let expected = ConsumerGroupHeartbeatResponse { member_id: Some(b.id()), member_epoch: -1, ..Default::default() };
    assert_eq!(left, expected);
    assert_eq!(standing(&mut group), ("Assigning".into(), epoch + 1, epoch));
    a.heartbeat();
    assert_eq!((a.epoch, &a.owned), (epoch + 1, &partitions(&topic, 0..4)));
    assert_eq!(b.heartbeat_at(-1).error_code, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn an_empty_group_goes_on_from_its_epoch() {
    let (mut group, topic, mut a) = group_of_one(1);
    let epoch = a.epoch;
    assert_eq!(a.heartbeat_at(-1).error_code, OK);
    let (state, group_epoch, _) = standing(&mut group);
    assert_eq!((&*state, group_epoch), ("Empty", epoch + 1));
    assert_eq!(TestConsumer::new(&group, "b", &[&topic]).joined().epoch, epoch + 2);
}

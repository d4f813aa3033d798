//! Subscriptions by name and by regular expression, and changes to the topics behind them.

use bobbin_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use bobbin_protocol::messages::create_topics_request::CreatableTopic;
use bobbin_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest};

use super::*;

const TIMEOUT_MS: i32 = 30_000;

fn create(name: &str, num_partitions: i32) -> TestTopic {
    let name = name.to_owned().into();
    let topics = vec![CreatableTopic { name, num_partitions, replication_factor: 1, ..Default::default() }];
    let request = CreateTopicsRequest { topics, timeout_ms: TIMEOUT_MS, ..Default::default() };
    let created = Target::get().connect().call(&request, 7).unwrap().topics.remove(0);
    assert_eq!(created.error_code, OK);
    TestTopic { name: created.name, id: created.topic_id }
}

fn delete(topic: &TestTopic) {
    let topic_names = vec![topic.name.clone()];
    let request = DeleteTopicsRequest { topic_names, timeout_ms: TIMEOUT_MS, ..Default::default() };
    assert_eq!(Target::get().connect().call(&request, 5).unwrap().responses[0].error_code, OK);
}

fn with_pattern(mut member: TestConsumer, pattern: &str) -> TestConsumer {
    member.join.subscribed_topic_regex = Some(pattern.to_owned().into());
    member
}

#[test]
fn a_topic_is_followed_as_it_is_made_grown_deleted_and_made_again() {
    let (mut group, _) = group_and_topic(1);
    let name = unique_name("later");
    let mut a = TestConsumer::new(&group, "a", &[&TestTopic { name: name.clone(), id: Default::default() }]).joined();
    let topic = create(&name, 2);
    settle(&mut group, &mut [&mut a], 2);

    let topics = vec![CreatePartitionsTopic { name: name.clone(), count: 3, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: false };
    assert_eq!(group.connection.call(&request, 3).unwrap().results[0].error_code, OK);
    settle(&mut group, &mut [&mut a], 3);
    assert_eq!(a.owned, partitions(&topic, 0..3));

    delete(&topic);
    settle(&mut group, &mut [&mut a], 0);
    let topic = create(&name, 1);
    settle(&mut group, &mut [&mut a], 1);
    assert_eq!(a.owned, partitions(&topic, 0..1));
}

#[test]
fn a_change_to_another_topic_causes_no_rebalance() {
    let (_, _, mut a) = group_of_one(1);
    let epoch = a.epoch;
    delete(&Target::get().create_topic(1, &[]));
    assert_eq!(a.heartbeat().member_epoch, epoch);
}

#[test]
fn a_member_gives_up_its_old_topic_before_it_gets_the_new_one() {
    let other = Target::get().create_topic(3, &[]);
    let (_, _, mut a) = group_of_one(2);
    let epoch = a.epoch;
    a.send(&ConsumerGroupHeartbeatRequest { subscribed_topic_names: Some(vec![other.name.clone()]), ..a.bare() });
    assert_eq!((a.epoch, a.owned.len()), (epoch, 0));
    a.heartbeat();
    assert_eq!((a.epoch, a.owned), (epoch + 1, partitions(&other, 0..3)));
}

#[test]
fn the_order_of_names_and_their_repeats_mean_nothing() {
    let other = Target::get().create_topic(1, &[]);
    let (mut group, topic) = group_and_topic(1);
    let mut a = TestConsumer::new(&group, "a", &[&topic, &other]).joined();
    settle(&mut group, &mut [&mut a], 2);
    let (epoch, names) = (a.epoch, vec![other.name.clone(), topic.name, other.name]);
    a.send(&ConsumerGroupHeartbeatRequest { subscribed_topic_names: Some(names), ..a.bare() });
    assert_eq!(standing(&mut group), ("Stable".into(), epoch, epoch));
}

#[test]
fn a_static_member_inherits_its_forerunners_pattern_unless_it_sends_one() {
    let (mut group, topic) = group_and_topic(1);
    let [a, b, c] = ["a", "b", "c"].map(|id| TestConsumer::new(&group, id, &[&topic]).with_instance_id("one"));
    for (member, expected) in [(with_pattern(a, "none"), "none"), (b, "none"), (with_pattern(c, ""), "")] {
        let mut member = member.joined();
        assert_eq!(describe(&mut group).members[0].subscribed_topic_regex.as_deref(), Some(expected));
        assert_eq!(member.heartbeat_at(-2).error_code, OK);
    }
}

#[test]
fn a_pattern_matches_whole_names_and_adds_to_those_that_are_listed() {
    let prefix = unique_name("regex");
    let [first, second, ..] = ["eu.1", "us.22", "eu.1x", "eux1"].map(|it| create(&format!("{prefix}-{it}"), 2));
    let (mut group, listed) = group_and_topic(1);
    let pattern = format!(r"\Q{prefix}\E-(?i:EU|US)\.\d+");
    let mut a = with_pattern(TestConsumer::new(&group, "a", &[&listed]), &pattern).joined();
    settle(&mut group, &mut [&mut a], 5);
    assert_eq!(a.owned, &(&partitions(&first, 0..2) | &partitions(&second, 0..2)) | &partitions(&listed, [0]));
    let shown = describe(&mut group).members.remove(0);
    assert_eq!(shown.subscribed_topic_names, std::slice::from_ref(&listed.name));
    assert_eq!(shown.subscribed_topic_regex.as_deref(), Some(&*pattern));

    a.send(&ConsumerGroupHeartbeatRequest { subscribed_topic_regex: Some("".into()), ..a.bare() });
    settle(&mut group, &mut [&mut a], 1);
    assert_eq!(a.owned, partitions(&listed, [0]));
}

#[test]
fn a_pattern_follows_topics_that_come_and_go() {
    let prefix = unique_name("regex");
    let first = create(&format!("{prefix}-first"), 2);
    let (mut group, _) = group_and_topic(1);
    let mut members = ["a", "b"].map(|id| {
        let mut member = with_pattern(TestConsumer::new(&group, id, &[]), &format!(r"{prefix}-[\w-.]+"));
        member.join.subscribed_topic_names = None;
        member.joined()
    });
    settle(&mut group, &mut members.each_mut(), 2);
    let second = create(&format!("{prefix}-second"), 4);
    settle(&mut group, &mut members.each_mut(), 6);
    delete(&first);
    settle(&mut group, &mut members.each_mut(), 4);
    assert_eq!(&members[0].owned | &members[1].owned, partitions(&second, 0..4));
}

#[test]
fn a_malformed_pattern_is_refused_and_changes_nothing() {
    let (mut group, _, mut a) = group_of_one(1);
    let before = describe(&mut group);
    for (pattern, why) in [
        ("[", "missing closing ]"),
        ("(a", "missing closing )"),
        ("(?!internal).*", "invalid or unsupported Perl syntax"),
        ("a++", "invalid nested repetition operator"),
    ] {
        let change = ConsumerGroupHeartbeatRequest { subscribed_topic_regex: Some(pattern.into()), ..a.bare() };
        for response in [a.send(&change), with_pattern(TestConsumer::new(&group, "b", &[]), pattern).join()] {
            assert_refused(response, ErrorCode::INVALID_REGULAR_EXPRESSION, why);
        }
    }
    assert_eq!(describe(&mut group), before);
}

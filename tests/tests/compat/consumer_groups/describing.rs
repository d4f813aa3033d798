//! ConsumerGroupDescribe, and how ListGroups and DescribeGroups show a consumer group.

use bobbin_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use bobbin_protocol::messages::{ConsumerGroupDescribeRequest, DescribeGroupsRequest, ListGroupsRequest};
use bobbin_protocol::{Request, Str};

use super::*;

/// The group's protocol type, state and type, if it passes the filters.
pub fn listed(group: &mut TestGroup, states: &[&'static str], types: &[&'static str]) -> Option<[String; 3]> {
    let filter = |names: &[&'static str]| names.iter().map(|name| Str::from(*name)).collect();
    let request = ListGroupsRequest { states_filter: filter(states), types_filter: filter(types) };
    let groups = wait_for("every coordinator to load", || {
        let response = group.connection.call(&request, 5).unwrap();
        (response.error_code == OK).then_some(response.groups)
    });
    let found = groups.into_iter().find(|listed| listed.group_id == group.id)?;
    Some([found.protocol_type, found.group_state, found.group_type].map(|text| text.to_string()))
}

#[test]
fn a_group_is_described_in_full_at_every_version() {
    let (mut group, topic) = group_and_topic(1);
    let mut a = TestConsumer::new(&group, "a", &[&topic]).with_instance_id("one").with_assignor("range");
    a.join.rack_id = Some("rack".into());
    a.join();
    settle(&mut group, &mut [&mut a], 1);
    let owned = TopicPartitions { topic_id: topic.id, topic_name: topic.name.clone(), partitions: vec![0] };
    let assignment = Assignment { topic_partitions: vec![owned] };
    for version in ConsumerGroupDescribeRequest::VERSIONS {
        let member = Member {
            member_id: a.id(),
            instance_id: Some("one".into()),
            rack_id: Some("rack".into()),
            member_epoch: a.epoch,
            client_id: "tester".into(),
            client_host: "/127.0.0.1".into(),
            subscribed_topic_names: vec![topic.name.clone()],
            subscribed_topic_regex: Some("".into()),
            assignment: assignment.clone(),
            target_assignment: assignment.clone(),
            member_type: if version == 0 { -1 } else { 1 },
        };
        let expected = DescribedGroup {
            group_id: group.id.clone(),
            group_state: "Stable".into(),
            group_epoch: a.epoch,
            assignment_epoch: a.epoch,
            assignor_name: "range".into(),
            members: vec![member],
            authorized_operations: 0b1101_0100_1000,
            ..Default::default()
        };
        let group_ids = vec![group.id.clone()];
        let request = ConsumerGroupDescribeRequest { group_ids, include_authorized_operations: true };
        assert_eq!(group.connection.call(&request, version).unwrap().groups, [expected]);
    }
    assert_eq!(describe(&mut group).authorized_operations, i32::MIN);
}

#[test]
fn a_rebalance_shows_what_each_member_has_and_is_to_have() {
    let (mut group, topic, mut a) = group_of_one(4);
    TestConsumer::new(&group, "b", &[&topic]).joined();
    let mut sizes = || {
        let size = |assignment: &Assignment| assignment.topic_partitions.iter().map(|it| it.partitions.len()).sum();
        let mut members = describe(&mut group).members;
        members.sort_by_key(|member| member.member_id.clone());
        Vec::<(usize, usize)>::from_iter(members.iter().map(|it| (size(&it.assignment), size(&it.target_assignment))))
    };
    assert_eq!(sizes(), [(4, 2), (0, 2)]);
    a.heartbeat();
    assert_eq!(sizes(), [(4, 2), (0, 2)], "what it is revoking is still its own");
    a.heartbeat();
    assert_eq!(sizes(), [(2, 2), (0, 2)]);
}

#[test]
fn each_group_that_cannot_be_described_has_its_own_error() {
    let (mut group, _, _) = group_of_one(1);
    let (classic, absent) = (TestGroup::new(Target::get().address()), TestGroup::new(Target::get().address()));
    classic.member("").settle("");
    let group_ids = vec![absent.id.clone(), classic.id.clone(), "".into(), group.id.clone()];
    let request = ConsumerGroupDescribeRequest { group_ids, include_authorized_operations: true };
    let groups = group.connection.call(&request, 1).unwrap().groups;
    let find = |id: &Str| groups.iter().find(|group| group.group_id == *id).unwrap();
    for (group_id, error_code, message) in [
        (absent.id.clone(), ErrorCode::GROUP_ID_NOT_FOUND, Some(format!("Group {} not found.", absent.id))),
        (
            classic.id.clone(),
            ErrorCode::GROUP_ID_NOT_FOUND,
            Some(format!("Group {} is not a consumer group.", classic.id)),
        ),
        ("".into(), ErrorCode::INVALID_GROUP_ID, None),
    ] {
        let expected =
            DescribedGroup { group_id, error_code, error_message: message.map(Str::from), ..Default::default() };
        assert_eq!(*find(&expected.group_id), expected);
    }
    assert_eq!((find(&group.id).error_code, groups.len()), (OK, 4));
}

#[test]
fn describe_groups_does_not_know_a_consumer_group() {
    let (mut group, _, _) = group_of_one(1);
    let old = group.describe();
    assert_eq!((old.error_code, &*old.group_state, old.members.len()), (OK, "Dead", 0));
    let request = DescribeGroupsRequest { groups: vec![group.id.clone()], ..Default::default() };
    let new = group.connection.call(&request, 6).unwrap().groups.remove(0);
    assert_eq!((new.error_code, &*new.group_state), (ErrorCode::GROUP_ID_NOT_FOUND, "Dead"));
    assert_eq!(new.error_message, Some(format!("Group {} is not a classic group.", group.id).into()));
}

#[test]
fn a_group_is_listed_by_its_type_and_state() {
    let (mut group, topic, mut a) = group_of_one(2);
    assert_eq!(listed(&mut group, &[], &[]).unwrap(), ["consumer", "Stable", "consumer"]);
    assert!(listed(&mut group, &["STABLE"], &["Consumer"]).is_some());
    assert_eq!(listed(&mut group, &[], &["classic", "share"]), None);
    let mut b = TestConsumer::new(&group, "b", &[&topic]).joined();
    assert_eq!(listed(&mut group, &["stable"], &[]), None);
    assert_eq!(listed(&mut group, &["reconciling"], &[]).unwrap()[1], "Reconciling");
    b.heartbeat_at(-1);
    assert_eq!(listed(&mut group, &[], &[]).unwrap()[1], "Assigning");
    a.heartbeat_at(-1);
    assert_eq!(listed(&mut group, &[], &[]).unwrap(), ["consumer", "Empty", "consumer"]);
}

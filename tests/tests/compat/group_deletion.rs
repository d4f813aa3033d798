//! DeleteGroups and OffsetDelete.

use bobbin_protocol::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use bobbin_protocol::messages::{DeleteGroupsRequest, OffsetDeleteRequest};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::groups::{TestGroup, TestMember};
use bobbin_tests::{Target, TestTopic, unique_name};

const OK: ErrorCode = ErrorCode::NONE;
const UNKNOWN: ErrorCode = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
const SUBSCRIBED: ErrorCode = ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC;

/// A group without members, which has an offset in both partitions of each topic.
fn group_with_offsets<const N: usize>() -> (TestGroup, [TestTopic; N]) {
    let mut group = TestGroup::new(Target::get().address());
    let topics = [(); N].map(|()| Target::get().create_topic(2, &[]));
    for topic in &topics {
        assert_eq!(group.commit(&group.commit_request(topic, &[(0, 5), (1, 6)]), 9), [OK; 2]);
    }
    (group, topics)
}

fn consumer(group: &TestGroup, topic: &TestTopic) -> TestMember {
    let mut member = group.member("");
    let subscription = [&[0, 0, 0, 0, 0, 1, 0, topic.name.len() as u8], topic.name.as_bytes(), &[0xff; 4]].concat();
    (member.join.protocol_type, member.join.protocols[0].metadata) = ("consumer".into(), subscription.into());
    member
}

fn leave(mut member: TestMember) {
    assert_eq!(member.connection.call(&member.leave_request(), 2).unwrap().error_code, OK);
}

pub fn delete_groups(ids: &[&Str], version: i16) -> Vec<(Str, ErrorCode)> {
    let request = DeleteGroupsRequest { groups_names: ids.iter().map(|&id| id.clone()).collect() };
    let results = Target::get().connect().call(&request, version).unwrap().results;
    assert!(results.iter().all(|result| result.error_message.is_none()), "{results:?}");
    results.into_iter().map(|result| (result.group_id, result.error_code)).collect()
}

pub fn delete_offsets(group_id: &Str, topics: &[(&Str, &[i32])]) -> Result<Vec<(Str, i32, ErrorCode)>, ErrorCode> {
    let topics = topics.iter().map(|&(name, partitions)| OffsetDeleteRequestTopic {
        name: name.clone(),
        partitions: partitions
            .iter()
            .map(|&partition_index| OffsetDeleteRequestPartition { partition_index })
            .collect(),
    });
    let request = OffsetDeleteRequest { group_id: group_id.clone(), topics: topics.collect() };
    let response = Target::get().connect().call(&request, 0).unwrap();
    if response.error_code.is_error() {
        assert_eq!(response.topics, []);
        return Err(response.error_code);
    }
    let topics = response.topics.iter();
    Ok(topics.flat_map(|t| t.partitions.iter().map(|at| (t.name.clone(), at.partition_index, at.error_code))).collect())
}

fn delete_offset(group: &TestGroup, topic: &TestTopic) -> Result<ErrorCode, ErrorCode> {
    Ok(delete_offsets(&group.id, &[(&topic.name, &[0])])?[0].2)
}

#[test]
fn a_group_is_deleted_with_its_offsets_once_it_is_empty() {
    for version in DeleteGroupsRequest::VERSIONS {
        let (mut group, [_]) = group_with_offsets();
        let member = group.member("m").settle("all");
        assert_eq!(delete_groups(&[&group.id], version), [(group.id.clone(), ErrorCode::NON_EMPTY_GROUP)]);
        assert_eq!(group.offsets().len(), 2);
        leave(member);
        assert_eq!(delete_groups(&[&group.id], version), [(group.id.clone(), OK)]);
        assert_eq!((group.describe().group_state, group.offsets()), ("Dead".into(), vec![]));
        assert_eq!(delete_groups(&[&group.id], version), [(group.id.clone(), ErrorCode::GROUP_ID_NOT_FOUND)]);
        assert_eq!(group.member("m").join().generation_id, 1, "the name starts afresh");
    }
}

#[test]
fn each_group_in_a_request_is_answered_once_and_on_its_own() {
    let (simple, [_]) = group_with_offsets();
    let (busy, missing) = (TestGroup::new(Target::get().address()), TestGroup::new(Target::get().address()));
    assert_eq!(busy.member("m").join().error_code, OK);
    let mut results = delete_groups(&[&busy.id, &simple.id, &missing.id, &simple.id], 2);
    results.sort_by_key(|(_, code)| code.0);
    let expected =
        [(simple.id, OK), (busy.id, ErrorCode::NON_EMPTY_GROUP), (missing.id, ErrorCode::GROUP_ID_NOT_FOUND)];
    assert_eq!(results, expected);
}

#[test]
fn offsets_are_deleted_by_partition_and_the_group_stays() {
    let (mut group, [topic]) = group_with_offsets();
    assert_eq!([delete_offset(&group, &topic), delete_offset(&group, &topic)], [Ok(OK); 2]);
    assert_eq!(group.offsets(), [(topic.name.clone(), 1, 6)]);
    assert_eq!(group.describe().group_state, "Empty");
}

#[test]
fn what_does_not_exist_is_answered_first() {
    let (group, [a, b]) = group_with_offsets();
    let (a, b, none) = (a.name, b.name, unique_name("none"));
    let answers = delete_offsets(&group.id, &[(&a, &[0]), (&b, &[1, 2, -1]), (&none, &[0])]).unwrap();
    assert_eq!(
        answers,
        [(b.clone(), 2, UNKNOWN), (b.clone(), -1, UNKNOWN), (b, 1, OK), (none, 0, UNKNOWN), (a, 0, OK)]
    );
}

#[test]
fn deleting_offsets_needs_a_group_with_a_name() {
    let (missing, topic) = (TestGroup::new(Target::get().address()), Target::get().create_topic(1, &[]));
    let topics: &[(&Str, &[i32])] = &[(&topic.name, &[0, 7])];
    assert_eq!(delete_offsets(&missing.id, topics), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    assert_eq!(delete_offsets(&Str::default(), topics), Err(ErrorCode::INVALID_GROUP_ID));
}

#[test]
fn consumers_protect_the_topics_of_their_generation() {
    let (mut group, [read, other]) = group_with_offsets();
    let mut member = consumer(&group, &read).settle("all");
    assert_eq!([delete_offset(&group, &read), delete_offset(&group, &other)], [Ok(SUBSCRIBED), Ok(OK)]);
    assert_eq!(group.offsets().len(), 3);

    let mut newcomer = consumer(&group, &other);
    newcomer.start_join();
    group.await_state("PreparingRebalance", 2);
    assert_eq!([delete_offset(&group, &read), delete_offset(&group, &other)], [Ok(SUBSCRIBED), Ok(OK)]);
    assert_eq!((member.join().error_code, newcomer.finish_join().error_code), (OK, OK));
    assert_eq!([delete_offset(&group, &read), delete_offset(&group, &other)], [Ok(SUBSCRIBED); 2]);

    [member, newcomer].into_iter().for_each(leave);
    assert_eq!(delete_offset(&group, &read), Ok(OK));
    assert_eq!(group.offsets().len(), 2);
}

#[test]
fn a_consumer_whose_subscription_cannot_be_read_protects_every_topic() {
    let (group, [topic]) = group_with_offsets();
    let mut member = group.member("?");
    member.join.protocol_type = "consumer".into();
    let _member = member.settle("all");
    assert_eq!(delete_offset(&group, &topic), Ok(SUBSCRIBED));
}

#[test]
fn members_of_another_protocol_type_protect_the_whole_group() {
    let (group, [topic]) = group_with_offsets();
    let member = group.member("m").settle("all");
    assert_eq!(delete_offset(&group, &topic), Err(ErrorCode::NON_EMPTY_GROUP));
    leave(member);
    assert_eq!(delete_offset(&group, &topic), Ok(OK));
}

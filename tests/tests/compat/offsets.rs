//! Committed offsets, and the topic that holds them.

use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::metadata_response::MetadataResponseTopic;
use bobbin_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use bobbin_protocol::messages::{DeleteTopicsRequest, MetadataRequest, OffsetCommitRequest, OffsetFetchRequest};
use bobbin_protocol::{ErrorCode, Request, Str, Uuid};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::records::{Consumed, batch_of, consume_all, produce_request};
use bobbin_tests::{Target, TestTopic, unique_name, wait_for};

const OK: ErrorCode = ErrorCode::NONE;

fn group_and_topic(partitions: i32) -> (TestGroup, TestTopic) {
    (TestGroup::new(Target::get().address()), Target::get().create_topic(partitions, &[]))
}

/// A partition's error, offset, leader epoch and metadata.
type Fetched = (ErrorCode, i64, i32, Option<Str>);

fn nothing(code: ErrorCode) -> Fetched {
    (code, -1, -1, Some("".into()))
}

/// Asks for one partition, in the form that `version` has.
fn fetch(group: &mut TestGroup, topic: &TestTopic, partition: i32, version: i16) -> Fetched {
    let (group_id, name) = (group.id.clone(), topic.name.clone());
    let single = OffsetFetchRequestTopic { name: name.clone(), partition_indexes: vec![partition] };
    let batched = OffsetFetchRequestTopics { name, topic_id: topic.id, partition_indexes: vec![partition] };
    let batched =
        OffsetFetchRequestGroup { group_id: group_id.clone(), topics: Some(vec![batched]), ..Default::default() };
    let request =
        OffsetFetchRequest { group_id, topics: Some(vec![single]), groups: vec![batched], require_stable: true };
    let response = group.connection.call(&request, version).unwrap();
    if version >= 8 {
        let at = &response.groups[0].topics[0].partitions[0];
        (at.error_code, at.committed_offset, at.committed_leader_epoch, at.metadata.clone())
    } else {
        let at = &response.topics[0].partitions[0];
        (at.error_code, at.committed_offset, at.committed_leader_epoch, at.metadata.clone())
    }
}

#[test]
fn what_any_version_commits_every_version_fetches() {
    let (mut group, topic) = group_and_topic(1);
    for commit_version in OffsetCommitRequest::VERSIONS {
        let offset = 100 + i64::from(commit_version);
        let mut request = group.commit_request(&topic, &[(0, offset)]);
        let partition = &mut request.topics[0].partitions[0];
        (partition.committed_leader_epoch, partition.committed_metadata) = (7, Some("nöte".into()));
        assert_eq!(group.commit(&request, commit_version), [OK]);
        for version in OffsetFetchRequest::VERSIONS {
            let epoch = if commit_version >= 6 && version >= 5 { 7 } else { -1 };
            assert_eq!(fetch(&mut group, &topic, 0, version), (OK, offset, epoch, Some("nöte".into())));
        }
    }
}

#[test]
fn no_commit_is_offset_minus_one_and_no_error() {
    let (mut group, topic) = group_and_topic(2);
    for version in OffsetFetchRequest::VERSIONS {
        assert_eq!(fetch(&mut group, &topic, 0, version), nothing(OK), "an unknown group at version {version}");
    }
    assert_eq!(group.commit(&group.commit_request(&topic, &[(0, 5)]), 9), [OK]);
    assert_eq!([fetch(&mut group, &topic, 1, 9), fetch(&mut group, &topic, 99, 10)], [nothing(OK), nothing(OK)]);
}

#[test]
fn null_metadata_comes_back_empty() {
    let (mut group, topic) = group_and_topic(1);
    let mut request = group.commit_request(&topic, &[(0, 5)]);
    request.topics[0].partitions[0].committed_metadata = None;
    assert_eq!(group.commit(&request, 9), [OK]);
    assert_eq!(fetch(&mut group, &topic, 0, 9), (OK, 5, -1, Some("".into())));
}

#[test]
fn a_null_topic_list_means_all_for_each_group_asked() {
    let (mut first, topic) = group_and_topic(2);
    let mut second = TestGroup::new(Target::get().address());
    assert_eq!(first.commit(&first.commit_request(&topic, &[(0, 5), (1, 6)]), 9), [OK; 2]);
    assert_eq!(second.commit(&second.commit_request(&topic, &[(1, 7)]), 9), [OK]);
    assert_eq!(first.offsets(), [(topic.name.clone(), 0, 5), (topic.name.clone(), 1, 6)]);

    let all_of = |id: &Str| OffsetFetchRequestGroup { group_id: id.clone(), topics: None, ..Default::default() };
    let request = OffsetFetchRequest { groups: vec![all_of(&first.id), all_of(&second.id)], ..Default::default() };
    let groups = first.connection.call(&request, 10).unwrap().groups;
    let seen: Vec<_> =
        groups.iter().map(|one| (&one.group_id, one.topics[0].topic_id, one.topics[0].partitions.len())).collect();
    assert_eq!(seen, [(&first.id, topic.id, 2), (&second.id, topic.id, 1)]);
}

#[test]
fn a_commit_without_a_generation_makes_an_empty_group() {
    let (mut group, topic) = group_and_topic(1);
    assert_eq!(group.commit(&group.commit_request(&topic, &[(0, 5)]), 9), [OK]);
    let seen = group.describe();
    assert_eq!([&*seen.group_state, &seen.protocol_type], ["Empty", ""]);
}

#[test]
fn a_commit_without_a_generation_works_only_while_the_group_is_empty() {
    let (mut group, topic) = group_and_topic(1);
    let member = group.member("a").settle("all");
    let request = group.commit_request(&topic, &[(0, 5)]);
    assert_eq!(group.commit(&request, 9), [ErrorCode::UNKNOWN_MEMBER_ID]);
    group.connection.call(&member.leave_request(), 5).unwrap();
    assert_eq!(group.commit(&request, 9), [OK]);
}

#[test]
fn the_group_with_no_name_may_keep_offsets() {
    let topic = Target::get().create_topic(1, &[]);
    let mut group = TestGroup::named(Target::get().address(), "".into());
    assert_eq!(group.commit(&group.commit_request(&topic, &[(0, 5)]), 9), [OK]);
    assert_eq!(fetch(&mut group, &topic, 0, 9).1, 5);
}

#[test]
fn a_commit_with_a_generation_needs_its_group() {
    let (mut group, topic) = group_and_topic(1);
    let request = OffsetCommitRequest { generation_id_or_member_epoch: 1, ..group.commit_request(&topic, &[(0, 5)]) };
    assert_eq!(group.commit(&request, 8), [ErrorCode::ILLEGAL_GENERATION]);
    assert_eq!(group.commit(&request, 9), [ErrorCode::GROUP_ID_NOT_FOUND]);
}

#[test]
fn a_member_commits_while_joins_are_collected_but_not_while_it_awaits_its_assignment() {
    let (mut group, topic) = group_and_topic(1);
    let (mut leader, mut follower) = (group.member("a").settle("all"), group.member("b"));
    follower.start_join();
    group.await_state("PreparingRebalance", 2);
    let first = leader.sign(group.commit_request(&topic, &[(0, 1)]));
    assert_eq!(group.commit(&first, 9), [OK]);
    leader.join();
    let second = leader.sign(group.commit_request(&topic, &[(0, 2)]));
    assert_eq!(group.commit(&second, 9), [ErrorCode::REBALANCE_IN_PROGRESS]);
    assert_eq!(fetch(&mut group, &topic, 0, 9).1, 1);
    leader.sync(&[]);
    assert_eq!([group.commit(&second, 9), group.commit(&first, 9)], [[OK], [ErrorCode::ILLEGAL_GENERATION]]);
}

#[test]
fn a_replaced_static_member_cannot_commit() {
    let (mut group, topic) = group_and_topic(1);
    let old = group.member("a").with_instance_id("pod-1").settle("all");
    group.member("a").with_instance_id("pod-1").join();
    let request = old.sign(group.commit_request(&topic, &[(0, 5)]));
    assert_eq!(group.commit(&request, 9), [ErrorCode::FENCED_INSTANCE_ID]);
}

#[test]
fn each_partition_of_a_commit_stands_or_falls_alone() {
    let (mut group, topic) = group_and_topic(2);
    let mut request = group.commit_request(&topic, &[(0, 5), (1, 6), (2, 7), (-1, 8)]);
    request.topics[0].partitions[0].committed_metadata = Some("é".repeat(4096).into());
    request.topics[0].partitions[1].committed_metadata = Some("x".repeat(4097).into());
    let mut answers = group.connection.call(&request, 9).unwrap().topics.remove(0).partitions;
    answers.sort_by_key(|partition| partition.partition_index);
    let codes: Vec<_> = answers.iter().map(|partition| partition.error_code).collect();
    let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    assert_eq!(codes, [unknown, OK, ErrorCode::OFFSET_METADATA_TOO_LARGE, unknown]);
    assert_eq!(group.offsets(), [(topic.name, 0, 5)]);
}

#[test]
fn a_partition_named_twice_keeps_its_last_offset() {
    let (mut group, topic) = group_and_topic(1);
    assert_eq!(group.commit(&group.commit_request(&topic, &[(0, 9), (0, 5)]), 9), [OK; 2]);
    assert_eq!(group.offsets(), [(topic.name, 0, 5)]);
}

#[test]
fn an_unknown_topic_takes_no_commit_and_makes_no_group() {
    let mut group = TestGroup::new(Target::get().address());
    let topic = TestTopic { name: unique_name("absent"), id: Uuid([7; 16]) };
    let request = group.commit_request(&topic, &[(0, 5)]);
    assert_eq!(group.commit(&request, 9), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
    assert_eq!(group.commit(&request, 10), [ErrorCode::UNKNOWN_TOPIC_ID]);
    assert_eq!(fetch(&mut group, &topic, 0, 9), nothing(OK));
    assert_eq!(fetch(&mut group, &topic, 0, 10), nothing(ErrorCode::UNKNOWN_TOPIC_ID));
    assert_eq!(group.describe().group_state, "Dead");
}

#[test]
fn pipelined_commits_take_effect_in_order() {
    let (mut group, topic) = group_and_topic(1);
    for offset in 1..=50 {
        group.connection.send(&group.commit_request(&topic, &[(0, offset)]), 9).unwrap();
    }
    for _ in 1..=50 {
        assert_eq!(group.connection.receive::<OffsetCommitRequest>(9).unwrap().topics[0].partitions[0].error_code, OK);
    }
    assert_eq!(group.offsets(), [(topic.name, 0, 50)]);
}

#[test]
fn deleting_a_topic_deletes_its_offsets_and_no_others() {
    let (mut group, doomed) = group_and_topic(1);
    let kept = Target::get().create_topic(1, &[]);
    for topic in [&doomed, &kept] {
        assert_eq!(group.commit(&group.commit_request(topic, &[(0, 5)]), 9), [OK]);
    }
    let delete =
        DeleteTopicsRequest { topic_names: vec![doomed.name.clone()], timeout_ms: 30_000, ..Default::default() };
    assert_eq!(group.connection.call(&delete, 5).unwrap().responses[0].error_code, OK);
    let key = offset_key(&group, &doomed, 0);
    wait_for("a tombstone", || stored_values(&mut group, &key).pop().filter(Option::is_none));
    assert_eq!(group.offsets(), [(kept.name, 0, 5)]);
}

fn offsets_topic(group: &mut TestGroup) -> MetadataResponseTopic {
    let topics = vec![MetadataRequestTopic { name: Some("__consumer_offsets".into()), ..Default::default() }];
    let request = MetadataRequest { topics: Some(topics), ..Default::default() };
    group.connection.call(&request, 12).unwrap().topics.remove(0)
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

fn offset_key(group: &TestGroup, topic: &TestTopic, partition: i32) -> Vec<u8> {
    [&[0, 1][..], &string(&group.id), &string(&topic.name), &partition.to_be_bytes()].concat()
}

/// The values stored under `key` in the partition that Java's hash of the group's name picks.
fn stored_values(group: &mut TestGroup, key: &[u8]) -> Vec<Option<Vec<u8>>> {
    let metadata = offsets_topic(group);
    let hash = group.id.bytes().fold(0i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let partition = (hash % metadata.partitions.len() as i32).abs();
    let topic = TestTopic { name: "__consumer_offsets".into(), id: metadata.topic_id };
    let records = consume_all(&mut group.connection, &topic, partition).into_iter();
    records.filter(|record| record.key.as_deref() == Some(key)).map(|Consumed { value, .. }| value).collect()
}

/// Blanks the eight bytes at `at`, which hold a time.
fn without_time(value: Option<Option<Vec<u8>>>, at: usize) -> Vec<u8> {
    let mut value = value.flatten().expect("a stored value");
    value[at..at + 8].fill(0);
    value
}

#[test]
fn an_offset_is_stored_as_version_4_with_its_topic_id() {
    let (mut group, topic) = group_and_topic(2);
    let mut request = group.commit_request(&topic, &[(1, 5)]);
    let partition = &mut request.topics[0].partitions[0];
    (partition.committed_leader_epoch, partition.committed_metadata) = (7, Some("m".into()));
    assert_eq!(group.commit(&request, 9), [OK]);
    let key = offset_key(&group, &topic, 1);
    let expected = [&[0, 4][..], &5i64.to_be_bytes(), &7i32.to_be_bytes(), b"\x02m", &[0; 8], &[1, 0, 16], &topic.id.0];
    assert_eq!(without_time(stored_values(&mut group, &key).pop(), 16), expected.concat());
}

#[test]
fn an_offset_with_a_retention_time_is_stored_as_version_1() {
    let (mut group, topic) = group_and_topic(1);
    let request = OffsetCommitRequest { retention_time_ms: 3_600_000, ..group.commit_request(&topic, &[(0, 5)]) };
    assert_eq!(group.commit(&request, 2), [OK]);
    let key = offset_key(&group, &topic, 0);
    let value = stored_values(&mut group, &key).pop().flatten().unwrap();
    let time = |at: usize| i64::from_be_bytes(value[at..at + 8].try_into().unwrap());
    assert_eq!(value[..12], [&[0, 1][..], &5i64.to_be_bytes(), &string("")].concat());
    assert_eq!((time(20) - time(12), value.len()), (3_600_000, 28));
}

#[test]
fn a_stable_group_is_stored_as_version_3() {
    let mut group = TestGroup::new(Target::get().address());
    let member = group.member("topics").with_instance_id("pod-1").settle("all");
    let id = string(&member.id());
    let head = [&[0, 3][..], &string("test"), &1i32.to_be_bytes(), &string("range"), &id].concat();
    let names = [id, string("pod-1"), string("tester"), string("/127.0.0.1")].concat();
    let timeouts =
        [member.join.rebalance_timeout_ms.to_be_bytes(), member.join.session_timeout_ms.to_be_bytes()].concat();
    let expected = [&head[..], &[0; 8], &1i32.to_be_bytes(), &names, &timeouts, b"\0\0\0\x06topics", b"\0\0\0\x03all"];
    let key = [&[0, 2][..], &string(&group.id)].concat();
    assert_eq!(without_time(stored_values(&mut group, &key).pop(), head.len()), expected.concat());
}

#[test]
fn the_offsets_topic_is_internal_and_closed_to_producers() {
    let mut group = TestGroup::new(Target::get().address());
    let metadata = offsets_topic(&mut group);
    assert!(metadata.is_internal);
    let topic = TestTopic { name: "__consumer_offsets".into(), id: metadata.topic_id };
    let response = group.connection.call(&produce_request(&topic, 0, batch_of(&["x"])), 12).unwrap();
    assert_eq!(response.responses[0].partition_responses[0].error_code, ErrorCode::INVALID_TOPIC_EXCEPTION);
}

//! Who may commit, fetch and delete a consumer group's offsets.

use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::{OffsetCommitRequest, OffsetFetchRequest};

use super::*;
use crate::group_deletion::{delete_groups, delete_offsets};

const STALE: ErrorCode = ErrorCode::STALE_MEMBER_EPOCH;
const UNKNOWN: ErrorCode = ErrorCode::UNKNOWN_MEMBER_ID;

fn at_epoch(epoch: i32, request: OffsetCommitRequest) -> OffsetCommitRequest {
    OffsetCommitRequest { generation_id_or_member_epoch: epoch, ..request }
}

fn first_index(owned: &Partitions) -> i32 {
    owned.first().unwrap().1
}

#[test]
fn a_member_commits_at_its_epoch_from_version_9() {
    let (mut group, topic, a) = group_of_one(2);
    let request = |offset| a.sign(group.commit_request(&topic, &[(0, offset)]));
    let cases = [
        (request(1), 9, OK),
        (request(2), 10, OK),
        (request(3), 8, ErrorCode::UNSUPPORTED_VERSION),
        (at_epoch(a.epoch + 1, request(4)), 9, STALE),
        (OffsetCommitRequest { member_id: "x".into(), ..request(5) }, 9, UNKNOWN),
        (group.commit_request(&topic, &[(0, 6)]), 9, UNKNOWN),
    ];
    for (request, version, code) in cases {
        assert_eq!(group.commit(&request, version), [code], "{request:?}");
    }
    assert_eq!(group.offsets(), [(topic.name, 0, 2)]);
}

/// KIP-1251: a commit that crosses a heartbeat on the wire must not fail.
#[test]
fn an_older_epoch_is_good_for_the_partitions_that_the_member_has_had_since() {
    let (mut group, topic, mut a, mut b) = group_of_two();
    let (kept, lost, first_epoch) = (first_index(&a.owned), first_index(&b.owned), a.epoch - 1);
    let mut commit = |a: &TestConsumer, epoch, indexes: &[i32]| {
        let offsets = Vec::from_iter(indexes.iter().map(|index| (*index, 1)));
        group.commit(&at_epoch(epoch, a.sign(group.commit_request(&topic, &offsets))), 9)
    };
    assert_eq!(commit(&a, first_epoch, &[kept]), [OK]);
    assert_eq!(commit(&a, first_epoch - 1, &[kept]), [STALE]);
    assert_eq!(commit(&a, first_epoch, &[kept, lost]), [STALE; 2]);
    assert_eq!(commit(&a, a.epoch, &[lost]), [OK], "the current epoch is good for any partition");
    b.heartbeat_at(-1);
    a.heartbeat();
    assert_eq!(commit(&a, a.epoch - 1, &[lost]), [STALE], "it has come back only since");
    assert_eq!(commit(&a, first_epoch, &[kept]), [OK]);
}

#[test]
fn a_member_commits_what_it_is_revoking() {
    let (mut group, topic, mut a) = group_of_one(2);
    TestConsumer::new(&group, "b", &[&topic]).joined();
    a.heartbeat();
    assert_eq!(group.commit(&a.sign(group.commit_request(&topic, &[(0, 1), (1, 1)])), 9), [OK; 2]);
}

#[test]
fn a_fetch_that_names_a_member_needs_its_epoch() {
    let (mut group, topic, a, _) = group_of_two();
    assert_eq!(group.commit(&a.sign(group.commit_request(&topic, &[(0, 7)])), 9), [OK]);
    for (member_id, member_epoch, code) in [
        (Some("a"), a.epoch, OK),
        (None, -1, OK),
        (Some("a"), a.epoch - 1, STALE),
        (Some("a"), a.epoch + 1, STALE),
        (Some("a"), -1, STALE),
        (Some("x"), a.epoch, UNKNOWN),
        (Some(""), -1, UNKNOWN),
    ] {
        let member_id = member_id.map(Into::into);
        let groups =
            vec![OffsetFetchRequestGroup { group_id: group.id.clone(), member_id, member_epoch, topics: None }];
        let request = OffsetFetchRequest { groups, ..Default::default() };
        let answer = group.connection.call(&request, 9).unwrap().groups.remove(0);
        assert_eq!((answer.error_code, answer.topics.len()), (code, usize::from(code == OK)), "{request:?}");
    }
}

#[test]
fn offsets_outlast_the_members_and_then_anyone_may_set_them() {
    let (mut group, topic) = group_and_topic(2);
    assert_eq!(group.commit(&group.commit_request(&topic, &[(0, 1)]), 9), [OK]);
    let mut a = TestConsumer::new(&group, "a", &[&topic]).joined();
    let late = a.sign(group.commit_request(&topic, &[(0, 9)]));
    a.heartbeat_at(-1);
    assert_eq!(group.commit(&late, 9), [UNKNOWN]);
    assert_eq!(group.commit(&group.commit_request(&topic, &[(1, 2)]), 2), [OK]);
    assert_eq!(group.offsets(), [(topic.name.clone(), 0, 1), (topic.name, 1, 2)]);
    assert_eq!(standing(&mut group).0, "Empty");
}

#[test]
fn offsets_of_subscribed_topics_are_not_deleted() {
    let [matched, idle] = [(); 2].map(|()| Target::get().create_topic(1, &[]));
    let (mut group, listed, mut a) = group_of_one(1);
    a.send(&ConsumerGroupHeartbeatRequest { subscribed_topic_regex: Some(matched.name.clone()), ..a.bare() });
    settle(&mut group, &mut [&mut a], 2);
    let subscribed = ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC;
    for (topic, code) in [(&listed, subscribed), (&matched, subscribed), (&idle, OK)] {
        assert_eq!(group.commit(&a.sign(group.commit_request(topic, &[(0, 1)])), 9), [OK]);
        assert_eq!(delete_offsets(&group.id, &[(&topic.name, &[0])]), Ok(vec![(topic.name.clone(), 0, code)]));
    }
    assert_eq!(group.offsets().len(), 2);
}

#[test]
fn only_an_empty_group_is_deleted_and_then_starts_afresh() {
    let (mut group, topic, mut a) = group_of_one(1);
    assert_eq!(group.commit(&a.sign(group.commit_request(&topic, &[(0, 1)])), 9), [OK]);
    assert_eq!(delete_groups(&[&group.id], 2)[0].1, ErrorCode::NON_EMPTY_GROUP);
    a.heartbeat_at(-1);
    assert_eq!(delete_groups(&[&group.id], 2)[0].1, OK);
    assert_eq!((describe(&mut group).error_code, group.offsets()), (ErrorCode::GROUP_ID_NOT_FOUND, vec![]));
    assert_eq!(a.join().member_epoch, 2);
}

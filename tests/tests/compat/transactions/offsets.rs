//! Offsets that are committed in a transaction: AddOffsetsToTxn, TxnOffsetCommit and `require_stable` (KIP-447).

use bobbin_protocol::messages::{OffsetFetchRequest, TxnOffsetCommitRequest};
use bobbin_protocol::{ErrorCode, Request, Str, Uuid};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::isolation::group_offset;
use bobbin_tests::transactions::Protocol::{Older, V2};
use bobbin_tests::transactions::{ABORT, COMMIT, PROTOCOLS};
use bobbin_tests::{Target, TestTopic, unique_name};

use super::{assert_stray, producer, reader, topic};

const UNSTABLE: Result<i64, ErrorCode> = Err(ErrorCode::UNSTABLE_OFFSET_COMMIT);

fn group() -> TestGroup {
    TestGroup::new(Target::get().address())
}

/// The offset in partition 0, without and with `require_stable`.
fn seen(group: &TestGroup, topic: &TestTopic) -> [Result<i64, ErrorCode>; 2] {
    [false, true].map(|require_stable| group_offset(&group.id, reader(topic, 0), require_stable))
}

#[test]
fn at_every_version_an_offset_counts_once_its_transaction_commits() {
    let topic = topic(2);
    for version in TxnOffsetCommitRequest::VERSIONS {
        let (group, mut producer) = (group(), producer(if version >= 5 { V2 } else { Older }));
        for (offset, outcome, before, after) in [(3, ABORT, -1, -1), (5, COMMIT, -1, 5), (7, ABORT, 5, 5)] {
            if version < 5 {
                assert_eq!(producer.try_add_offsets(&group.id, version), ErrorCode::NONE);
            }
            let request = producer.offsets_request(&group.id, &topic, &[(0, offset)]);
            assert_eq!(producer.try_send_offsets(&request, version), [ErrorCode::NONE], "version {version}");
            assert_eq!(seen(&group, &topic), [Ok(before), UNSTABLE], "version {version}");
            assert_eq!(group_offset(&group.id, reader(&topic, 1), true), Ok(-1));
            producer.end(outcome);
            assert_eq!(seen(&group, &topic), [Ok(after); 2], "version {version}");
        }
    }
}

#[test]
fn the_metadata_and_the_leader_epoch_are_kept() {
    let (topic, mut group, mut producer) = (topic(1), group(), producer(V2));
    let mut request = producer.offsets_request(&group.id, &topic, &[(0, 5)]);
    let sent = &mut request.topics[0].partitions[0];
    (sent.committed_leader_epoch, sent.committed_metadata) = (3, Some("note".into()));
    assert_eq!(producer.try_send_offsets(&request, 5), [ErrorCode::NONE]);
    producer.end(COMMIT);
    let request = OffsetFetchRequest { group_id: group.id.clone(), topics: None, ..Default::default() };
    let kept = group.connection.call(&request, 7).unwrap().topics.remove(0).partitions.remove(0);
    assert_eq!((kept.committed_offset, kept.committed_leader_epoch, kept.metadata), (5, 3, Some("note".into())));
}

#[test]
fn a_fetch_of_all_offsets_marks_those_that_a_transaction_may_replace() {
    let (topic, mut group, producer) = (topic(3), group(), producer(V2));
    assert_eq!(group.commit(&group.commit_request(&topic, &[(0, 1), (1, 1)]), 9), [ErrorCode::NONE; 2]);
    (1..3).for_each(|partition| producer.send_offset(&group.id, &topic, partition, 2));
    let request = OffsetFetchRequest { group_id: group.id.clone(), topics: None, require_stable: true, groups: vec![] };
    let mut found = group.connection.call(&request, 7).unwrap().topics.remove(0).partitions;
    found.sort_by_key(|it| it.partition_index);
    let found: Vec<_> = found.iter().map(|it| (it.committed_offset, it.error_code)).collect();
    assert_eq!(found, [(1, ErrorCode::NONE), (-1, ErrorCode::UNSTABLE_OFFSET_COMMIT)]);
}

#[test]
fn the_offset_that_was_sent_last_wins_whichever_commits_last() {
    let (topic, mut group, mut first, mut second) = (topic(1), group(), producer(Older), producer(V2));
    first.send_offset(&group.id, &topic, 0, 1);
    second.send_offset(&group.id, &topic, 0, 2);
    second.end(COMMIT);
    assert_eq!(seen(&group, &topic), [Ok(2), UNSTABLE]);
    first.end(COMMIT);
    assert_eq!(seen(&group, &topic), [Ok(2); 2]);

    first.send_offset(&group.id, &topic, 0, 3);
    assert_eq!(group.commit(&group.commit_request(&topic, &[(0, 4)]), 9), [ErrorCode::NONE]);
    first.end(COMMIT);
    assert_eq!(seen(&group, &topic), [Ok(4); 2]);
}

#[test]
fn a_successor_discards_the_offsets_of_the_open_transaction() {
    for protocol in PROTOCOLS {
        let (topic, group, producer) = (topic(1), group(), producer(protocol));
        producer.send_offset(&group.id, &topic, 0, 5);
        producer.started();
        assert_eq!(seen(&group, &topic), [Ok(-1); 2]);
    }
}

#[test]
fn the_older_protocol_must_add_the_group_first() {
    let (topic, group, producer) = (topic(1), group(), producer(Older));
    let request = producer.offsets_request(&group.id, &topic, &[(0, 5)]);
    for version in 0..=4 {
        assert_stray(producer.try_send_offsets(&request, version)[0], version == 4);
    }
    assert_eq!(seen(&group, &topic), [Ok(-1); 2]);
}

#[test]
fn a_commit_that_names_a_member_is_checked_against_the_group() {
    let (topic, group, mut producer) = (topic(1), group(), producer(V2));
    let member = group.member("topics").with_instance_id("pod").settle("all");
    let send = |member_id: &str, generation_id_or_member_epoch, instance: Option<&'static str>| {
        let request = TxnOffsetCommitRequest {
            member_id: member_id.to_owned().into(),
            generation_id_or_member_epoch,
            group_instance_id: instance.map(Into::into),
            ..producer.offsets_request(&group.id, &topic, &[(0, 5)])
        };
        [5, 6].map(|version| producer.try_send_offsets(&request, version)[0])
    };
    assert_eq!(send("stranger", member.generation, None), [ErrorCode::UNKNOWN_MEMBER_ID; 2]);
    assert_eq!(send("stranger", member.generation, Some("pod")), [ErrorCode::FENCED_INSTANCE_ID; 2]);
    assert_eq!(send(&member.id(), member.generation + 1, None), [ErrorCode::ILLEGAL_GENERATION; 2]);
    assert_eq!(seen(&group, &topic), [Ok(-1); 2]);
    assert_eq!(send(&member.id(), member.generation, Some("pod")), [ErrorCode::NONE; 2]);
    assert_eq!(send("", -1, None), [ErrorCode::NONE; 2], "with no member and no generation, nothing is checked");
    producer.end(COMMIT);
    assert_eq!(seen(&group, &topic), [Ok(5); 2]);
}

#[test]
fn a_generation_of_an_unknown_group_is_refused() {
    let (topic, producer) = (topic(1), producer(V2));
    let mut request = producer.offsets_request(&unique_name("group"), &topic, &[(0, 5)]);
    (request.member_id, request.generation_id_or_member_epoch) = ("member".into(), 1);
    assert_eq!(producer.try_send_offsets(&request, 5), [ErrorCode::ILLEGAL_GENERATION]);
    assert_eq!(producer.try_send_offsets(&request, 6), [ErrorCode::GROUP_ID_NOT_FOUND]);
}

#[test]
fn each_partition_is_refused_for_its_own_fault() {
    let (topic, group, mut producer) = (topic(2), group(), producer(V2));
    let mut request = producer.offsets_request(&group.id, &topic, &[(0, 5), (1, 5), (2, 5)]);
    request.topics[0].partitions[1].committed_metadata = Some("m".repeat(4097).into());
    let expected = [ErrorCode::NONE, ErrorCode::OFFSET_METADATA_TOO_LARGE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION];
    assert_eq!([5, 6].map(|version| producer.try_send_offsets(&request, version)), [expected; 2]);
    let absent = TestTopic { name: unique_name("absent"), id: Uuid([7; 16]) };
    let request = producer.offsets_request(&group.id, &absent, &[(0, 5)]);
    assert_eq!(producer.try_send_offsets(&request, 5), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
    assert_eq!(producer.try_send_offsets(&request, 6), [ErrorCode::UNKNOWN_TOPIC_ID]);
    producer.end(COMMIT);
    assert_eq!([0, 1].map(|partition| group_offset(&group.id, reader(&topic, partition), true)), [Ok(5), Ok(-1)]);
}

#[test]
fn a_commit_that_can_store_nothing_begins_no_transaction() {
    let (topic, group, producer) = (topic(1), group(), producer(V2));
    for version in TxnOffsetCommitRequest::VERSIONS {
        let send = |group: &Str, index| {
            producer.try_send_offsets(&producer.offsets_request(group, &topic, &[(index, 5)]), version)
        };
        assert_eq!(send(&group.id, 1), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
        assert_eq!(send(&"".into(), 0), [ErrorCode::INVALID_GROUP_ID]);
    }
    assert_eq!(producer.describe().transaction_state, "Empty");
}

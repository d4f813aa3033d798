//! Offsets and groups that go: by age (KIP-211, KIP-496), and on request.

use bobbin_protocol::messages::OffsetDeleteRequest;
use bobbin_protocol::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};

use super::*;
use crate::Mark;
use crate::expiry::ENTRIES_PER_SLICE;

pub(super) const RETENTION_MS: u64 = 60_000;
const CHECK_MS: u64 = 1000;
/// A consumer's subscription to topic `t`, at a version with fields that we do not know.
const READS_T: &[u8] = b"\x00\x63\x00\x00\x00\x01\x00\x01t\xff\xff\xff\xffand more";

pub(super) fn rig() -> Rig {
    let retention_check_interval = Duration::from_millis(CHECK_MS);
    Rig::new(Config { offsets_retention_ms: RETENTION_MS as i64, retention_check_interval, ..no_delay() })
}

fn subscriber(protocol_type: &'static str, metadata: &'static [u8]) -> JoinGroupRequest {
    let protocols = vec![JoinGroupRequestProtocol { name: "range".into(), metadata: metadata.into() }];
    JoinGroupRequest { protocol_type: protocol_type.into(), protocols, ..dynamic() }
}

/// A stable group of one, with an offset in each topic.
fn stable(join: JoinGroupRequest) -> (Rig, JoinGroupResponse) {
    let mut rig = rig();
    let [member] = rig.settle([join]);
    for topic in ["t", "u"] {
        let (member_id, generation_id_or_member_epoch) = (member.member_id.clone(), member.generation_id);
        let commit = OffsetCommitRequest { member_id, generation_id_or_member_epoch, ..commit_of(topic, &[(0, 1)]) };
        assert_eq!(rig.commit(&commit), [OK]);
    }
    (rig, member)
}

pub(super) fn delete_offset(rig: &mut Rig, topic: &'static str) -> Result<ErrorCode, ErrorCode> {
    let partitions = vec![OffsetDeleteRequestPartition { partition_index: 0 }];
    let topics = vec![OffsetDeleteRequestTopic { name: topic.into(), partitions }];
    let request = OffsetDeleteRequest { group_id: GROUP.into(), topics };
    let topics = rig.event(|coordinator, now| coordinator.delete_offsets(now, &request, &TOPICS)).reply?;
    Ok(topics[0].partitions[0].error_code)
}

/// Nothing is left in memory, and compaction would leave nothing in the log.
#[track_caller]
pub(super) fn assert_nothing_is_left(rig: &mut Rig) {
    assert_eq!((rig.coordinator.list().reply, rig.coordinator.deadline()), (vec![], None));
    assert!(log::compacted(&rig.log, rig.log.len(), false).is_empty());
    rig.reload();
    assert_eq!((rig.coordinator.list().reply, rig.coordinator.deadline()), (vec![], None));
}

#[test]
fn a_simple_groups_offsets_each_age_from_their_commit() {
    let mut rig = rig();
    rig.commit(&commit_of("t", &[(0, 1), (1, 1)]));
    rig.pass(RETENTION_MS - 1);
    rig.commit(&commit_of("t", &[(1, 2)]));
    assert_eq!(rig.offsets(), ["t-0=1", "t-1=2"]);
    rig.pass(1);
    assert_eq!(rig.offsets(), ["t-1=2"]);
    rig.pass(RETENTION_MS);
    assert_nothing_is_left(&mut rig);
}

#[test]
fn offsets_age_from_when_the_group_emptied_and_a_reload_does_not_start_that_again() {
    let (mut rig, member) = stable(subscriber("connect", b""));
    rig.pass_beating(2 * RETENTION_MS, &member);
    let _ = rig.leave(&member);
    rig.pass(RETENTION_MS - 2 * CHECK_MS);
    rig.reload();
    rig.pass(CHECK_MS);
    assert_eq!(rig.offsets(), ["t-0=1", "u-0=1"]);
    rig.pass(CHECK_MS);
    assert_nothing_is_left(&mut rig);
}

#[test]
fn a_member_that_comes_back_in_time_saves_the_offsets() {
    let (mut rig, member) = stable(subscriber("consumer", READS_T));
    let _ = rig.leave(&member);
    rig.pass(RETENTION_MS - CHECK_MS);
    let [member] = rig.gather([subscriber("consumer", READS_T)]);
    rig.pass_beating(5 * CHECK_MS, &member);
    assert_eq!(rig.offsets(), ["t-0=1", "u-0=1"], "nothing expires during a rebalance");
    rig.sync(&member, &[]);
    rig.pass_beating(2 * RETENTION_MS, &member);
    assert_eq!(rig.offsets(), ["t-0=1"]);
}

#[test]
fn consumers_lose_only_the_offsets_of_topics_that_they_no_longer_read() {
    let (mut rig, member) = stable(subscriber("consumer", READS_T));
    rig.reload();
    rig.pass_beating(RETENTION_MS - 1, &member);
    assert_eq!(rig.offsets(), ["t-0=1", "u-0=1"]);
    rig.pass_beating(2 * RETENTION_MS, &member);
    assert_eq!(rig.offsets(), ["t-0=1"]);
}

#[test]
fn a_subscription_that_cannot_be_read_protects_every_topic() {
    let truncated = (0..13).map(|length| &READS_T[..length]);
    for metadata in truncated.chain([&b"\x00\x00\x7f\xff\xff\xff"[..], b"\xff\xff\x00\x00\x00\x00\xff\xff\xff\xff"]) {
        let (mut rig, member) = stable(subscriber("consumer", metadata));
        rig.pass_beating(2 * RETENTION_MS, &member);
        assert_eq!(delete_offset(&mut rig, "u"), Ok(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC));
        assert_eq!(rig.offsets(), ["t-0=1", "u-0=1"]);
    }
}

#[test]
fn a_commits_own_retention_replaces_the_brokers() {
    let mut rig = rig();
    for (partition, retention_time_ms) in [(0, CHECK_MS as i64), (1, 2 * RETENTION_MS as i64), (2, i64::MAX)] {
        rig.commit(&OffsetCommitRequest { retention_time_ms, ..commit_of("t", &[(partition, 1)]) });
    }
    rig.reload();
    rig.pass(CHECK_MS);
    assert_eq!(rig.offsets(), ["t-1=1", "t-2=1"]);
    rig.pass(RETENTION_MS);
    assert_eq!(rig.offsets(), ["t-1=1", "t-2=1"]);
    rig.pass(RETENTION_MS);
    assert_eq!(rig.offsets(), ["t-2=1"]);
}

#[test]
fn a_group_without_offsets_goes_at_the_next_check_unless_a_member_is_on_its_way() {
    let mut rig = rig();
    let join = rig.join_at(9, &dynamic());
    assert_eq!(rig.joined(join).error_code, ErrorCode::MEMBER_ID_REQUIRED);
    rig.pass(SESSION_MS - 1);
    assert_eq!(rig.state(), ("Empty".into(), 0));
    rig.pass(CHECK_MS);
    assert_nothing_is_left(&mut rig);
}

#[test]
fn many_groups_expire_a_slice_at_a_time_within_one_check() {
    let mut rig = rig();
    for n in 0..2 * ENTRIES_PER_SLICE {
        rig.commit(&OffsetCommitRequest { group_id: format!("g{n}").into(), ..commit_of("t", &[(0, 1)]) });
    }
    rig.elapsed += Duration::from_millis(RETENTION_MS);
    let written = rig.log.len();
    rig.pass(0);
    assert_eq!(rig.log.len() - written, ENTRIES_PER_SLICE);
    rig.pass(CHECK_MS / 10);
    assert_nothing_is_left(&mut rig);
}

#[test]
fn nobody_is_told_that_a_group_is_gone_before_its_tombstone_is_committed() {
    let mut rig = rig();
    rig.commit(&commit_of("t", &[(0, 1)]));
    let deleted = rig.event(|coordinator, now| coordinator.delete(now, GROUP));
    assert_eq!((deleted.reply, deleted.after), (Ok(()), Mark(3)));
    let again = rig.event(|coordinator, now| coordinator.delete(now, GROUP));
    assert_eq!((again.reply, again.after), (Err(ErrorCode::GROUP_ID_NOT_FOUND), Mark(3)));
    let fetch = OffsetFetchRequestGroup { group_id: GROUP.into(), ..Default::default() };
    assert_eq!(rig.coordinator.fetch_offsets(&fetch, false, 9, &TOPICS).after, Mark(3));
    assert_eq!(rig.coordinator.describe(GROUP).after, Mark(3));
    assert_nothing_is_left(&mut rig);
}

#[test]
fn deleting_a_group_ends_the_wait_for_an_id_that_it_handed_out() {
    let mut rig = rig();
    let join = rig.join_at(9, &dynamic());
    assert_eq!(rig.event(|coordinator, now| coordinator.delete(now, GROUP)).reply, Ok(()));
    let join = rig.join_at(9, &again(&rig.joined(join)));
    assert_eq!(rig.joined(join).error_code, ErrorCode::UNKNOWN_MEMBER_ID);
    assert_nothing_is_left(&mut rig);
}

#[test]
fn a_deletion_that_the_log_cannot_hold_is_refused() {
    let mut rig = rig();
    rig.commit(&commit_of("t", &[(0, 1)]));
    rig.coordinator.set_config(Config { max_record_bytes: 8, ..no_delay() });
    let deleted = rig.event(|coordinator, now| coordinator.delete(now, GROUP));
    assert_eq!(deleted.reply, Err(ErrorCode::UNKNOWN_SERVER_ERROR));
    assert_eq!(delete_offset(&mut rig, "t"), Ok(ErrorCode::UNKNOWN_SERVER_ERROR));
    assert_eq!(rig.offsets(), ["t-0=1"]);
}

#[test]
fn a_log_gives_the_same_groups_however_far_compaction_has_come() {
    let (mut rig, member) = stable(subscriber("consumer", READS_T));
    assert_eq!(delete_offset(&mut rig, "u"), Ok(OK));
    let _ = rig.leave(&member);
    assert_eq!(rig.event(|coordinator, now| coordinator.delete(now, GROUP)).reply, Ok(()));
    rig.commit(&commit_of("u", &[(1, 7)]));
    let (whole, group) = (rig.log.clone(), rig.coordinator.describe(GROUP).reply);
    for (cleaned, keeps_tombstones) in (0..=whole.len()).flat_map(|at| [(at, true), (at, false)]) {
        rig.log = log::compacted(&whole, cleaned, keeps_tombstones);
        rig.reload();
        assert_eq!(rig.offsets(), ["u-1=7"]);
        assert_eq!(rig.coordinator.describe(GROUP).reply, group);
    }
}

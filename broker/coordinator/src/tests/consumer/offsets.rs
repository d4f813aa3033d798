//! Who may commit and fetch a consumer group's offsets, and when they go.

use bobbin_protocol::messages::TxnOffsetCommitRequest;

use super::super::expiry::{RETENTION_MS, assert_nothing_is_left, delete_offset};
use super::super::transactions::txn_commit;
use super::*;

impl Rig {
    pub(super) fn commit_as(&mut self, id: &str, epoch: i32, (topic, index): (&'static str, i32)) -> ErrorCode {
        let (member_id, generation_id_or_member_epoch) = (Str::copy_from(id), epoch);
        self.commit(&OffsetCommitRequest {
            member_id,
            generation_id_or_member_epoch,
            ..commit_of(topic, &[(index, 1)])
        })[0]
    }
}

#[test]
fn an_earlier_epoch_commits_only_what_the_member_has_held_since() {
    let mut rig = Rig::new(config());
    let (kept, given) = rig.start_handover();
    rig.told(&owning("a", 2, &kept));
    rig.told(&beat("b", 3));
    rig.reload();
    let (kept, given) = (*kept.first().unwrap(), *given.first().unwrap());
    assert_eq!([rig.commit_as("a", 2, kept), rig.commit_as("a", 3, given), rig.commit_as("b", 3, given)], [OK; 3]);
    for (id, epoch, partition) in [("a", 2, given), ("b", 2, given), ("a", 1, kept), ("a", 4, kept)] {
        assert_eq!(rig.commit_as(id, epoch, partition), ErrorCode::STALE_MEMBER_EPOCH);
    }
    assert_eq!(rig.commit_as("", -1, kept), ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_producer_is_checked_only_if_it_names_a_member() {
    let mut rig = Rig::new(config());
    rig.told(&joining("a"));
    let at = |epoch| TxnOffsetCommitRequest {
        member_id: "a".into(),
        generation_id_or_member_epoch: epoch,
        ..txn_commit(1, 7)
    };
    assert_eq!([rig.commit_in_transaction(0, &txn_commit(1, 7)), rig.commit_in_transaction(3, &at(2))], [OK; 2]);
    assert_eq!(rig.commit_in_transaction(5, &at(1)), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(rig.commit_in_transaction(6, &at(1)), ErrorCode::STALE_MEMBER_EPOCH);
}

#[test]
fn a_member_fetches_only_with_its_own_epoch() {
    let mut rig = Rig::new(config());
    rig.told(&joining("a"));
    let fetch = |id: Option<&'static str>, member_epoch| {
        let member_id = id.map(Str::from);
        let request = OffsetFetchRequestGroup { group_id: GROUP.into(), member_id, member_epoch, ..Default::default() };
        rig.coordinator.fetch_offsets(&request, false, 9, &TOPICS).reply.err().unwrap_or(OK)
    };
    assert_eq!([fetch(None, -1), fetch(Some("a"), 2)], [OK; 2]);
    assert_eq!(
        [fetch(Some("a"), 1), fetch(Some("b"), 2)],
        [ErrorCode::STALE_MEMBER_EPOCH, ErrorCode::UNKNOWN_MEMBER_ID]
    );
}

#[test]
fn offsets_last_while_their_topic_is_subscribed_to_and_the_group_goes_with_them() {
    let mut rig = expiry::rig();
    rig.told(&Beat { subscribed_topic_names: None, subscribed_topic_regex: Some("[t]".into()), ..joining("a") });
    assert_eq!([rig.commit_as("a", 2, ("t", 0)), rig.commit_as("a", 2, ("u", 0))], [OK; 2]);
    assert_eq!(delete_offset(&mut rig, "t"), Ok(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC));
    rig.pass_sending(2 * RETENTION_MS, &beat("a", 2));
    assert_eq!(rig.offsets(), ["t-0=1"]);
    rig.told(&beat("a", -1));
    rig.pass(RETENTION_MS);
    assert_nothing_is_left(&mut rig);
}

#[test]
fn only_an_empty_group_is_deleted() {
    let mut rig = Rig::new(config());
    rig.told(&joining("a"));
    rig.commit_as("a", 2, ("t", 0));
    assert_eq!(rig.event(|coordinator, now| coordinator.delete(now, GROUP)).reply, Err(ErrorCode::NON_EMPTY_GROUP));
    rig.told(&beat("a", -1));
    assert_eq!(rig.event(|coordinator, now| coordinator.delete(now, GROUP)).reply, Ok(()));
    assert_nothing_is_left(&mut rig);
}

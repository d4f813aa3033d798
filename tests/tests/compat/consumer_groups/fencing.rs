//! Wrong epochs, unknown members, and members that are too slow.

use super::*;

const FENCED: ErrorCode = ErrorCode::FENCED_MEMBER_EPOCH;

#[test]
fn only_a_join_makes_a_group_or_a_member() {
    let (mut group, topic) = group_and_topic(1);
    let mut stranger = TestConsumer::new(&group, "stranger", &[&topic]);
    for epoch in [1, -1] {
        assert_refused(stranger.heartbeat_at(epoch), ErrorCode::GROUP_ID_NOT_FOUND, &group.id);
    }
    let a = TestConsumer::new(&group, "a", &[&topic]).joined();
    for epoch in [a.epoch, -1] {
        assert_refused(stranger.heartbeat_at(epoch), ErrorCode::UNKNOWN_MEMBER_ID, "stranger");
    }
    assert_eq!(member_ids(&mut group), ["a"]);
}

#[test]
fn an_epoch_from_the_future_is_fenced_and_the_member_stays() {
    let (_, _, mut a) = group_of_one(1);
    assert_refused(a.heartbeat_at(a.epoch + 1), FENCED, &a.epoch.to_string());
    assert_eq!(a.heartbeat().error_code, OK);
}

#[test]
fn the_previous_epoch_passes_only_with_no_more_than_the_members_partitions() {
    let (_, topic, mut a, _) = group_of_two();
    let (epoch, all) = (a.epoch, partitions(&topic, 0..4));
    let at = |member_epoch, request| ConsumerGroupHeartbeatRequest { member_epoch, ..request };
    for request in [at(epoch - 1, a.bare()), at(epoch - 1, a.owning(&all)), at(epoch - 2, a.owning(&a.owned))] {
        assert_refused(a.send(&request), FENCED, &epoch.to_string());
    }
    for owned in [a.owned.clone(), Partitions::new()] {
        let response = a.send(&at(epoch - 1, a.owning(&owned)));
        assert_eq!((response.error_code, response.member_epoch), (OK, epoch));
    }
}

#[test]
fn a_member_that_joins_again_while_revoking_has_let_go() {
    let (group, topic, mut a) = group_of_one(4);
    let mut b = TestConsumer::new(&group, "b", &[&topic]).joined();
    a.heartbeat();
    a.join();
    b.heartbeat();
    assert_eq!((a.epoch, a.owned.len(), &a.owned | &b.owned), (b.epoch, 2, partitions(&topic, 0..4)));
}

#[test]
fn a_member_that_does_not_revoke_in_time_is_removed_although_it_sends_heartbeats() {
    let (mut group, topic, mut a) = group_of_one(4);
    a.send(&ConsumerGroupHeartbeatRequest { rebalance_timeout_ms: 200, ..a.bare() });
    let mut b = TestConsumer::new(&group, "b", &[&topic]).joined();
    let code = wait_for("its removal", || Some(a.send(&a.bare()).error_code).filter(|code| code.is_error()));
    assert_eq!(code, ErrorCode::UNKNOWN_MEMBER_ID);
    settle(&mut group, &mut [&mut b], 4);
}

#[test]
fn a_silent_member_is_removed_after_its_groups_session_timeout() {
    let (mut group, _, mut a, mut b) = group_of_two();
    start_short_session(&mut group, || assert_eq!(b.heartbeat().heartbeat_interval_ms, 100));
    settle(&mut group, &mut [&mut a], 4);
    assert_eq!(b.heartbeat().error_code, ErrorCode::UNKNOWN_MEMBER_ID);
}

use super::*;
use crate::Mark;

#[test]
fn the_first_rebalance_waits_for_the_initial_delay() {
    let mut rig = Rig::new(Config::default());
    let join = rig.join(&dynamic());
    rig.pass(2999);
    assert!(rig.is_parked(join));
    rig.pass(1);
    assert_eq!(rig.joined(join).generation_id, 1);
}

/// KIP-134.
#[test]
fn each_newcomer_extends_the_initial_delay_up_to_the_rebalance_timeout() {
    let mut rig = Rig::new(Config::default());
    let hasty = JoinGroupRequest { rebalance_timeout_ms: 7000, ..dynamic() };
    let first = rig.join(&hasty);
    for _ in 0..3 {
        rig.pass(2333);
        rig.join(&hasty);
    }
    assert!(rig.is_parked(first));
    rig.pass(1);
    assert_eq!(rig.joined(first).members.len(), 4);
}

#[test]
fn the_protocol_with_most_votes_wins_over_the_leaders_favourite() {
    let joins = [newcomer(&["a", "b"]), newcomer(&["mine", "b", "a"]), newcomer(&["b", "b", "a"])];
    assert_eq!(Rig::new(no_delay()).gather(joins)[0].protocol_name.as_deref(), Some("b"));
}

#[test]
fn a_session_ends_one_timeout_after_the_last_heartbeat() {
    let mut rig = Rig::new(no_delay());
    let [member] = rig.settle([dynamic()]);
    rig.pass(SESSION_MS - 1);
    assert_eq!(rig.heartbeat(&member), OK);
    rig.pass(SESSION_MS - 1);
    assert_eq!(rig.state(), ("Stable".into(), 1));
    rig.pass(1);
    assert_eq!(rig.state(), ("Empty".into(), 0));
}

#[test]
fn a_heartbeat_leaves_the_deadline_and_the_log_alone() {
    let mut rig = Rig::new(no_delay());
    let [member] = rig.settle([dynamic()]);
    let before = (rig.coordinator.deadline(), rig.log.len());
    rig.pass_beating(SESSION_MS / 2, &member);
    assert_eq!((rig.coordinator.deadline(), rig.log.len()), before);
}

#[test]
fn a_coordinator_without_members_wakes_only_to_check_retention() {
    let mut rig = Rig::new(no_delay());
    let [member] = rig.settle([dynamic()]);
    assert_eq!(rig.leave(&member).reply, [OK]);
    assert_eq!(rig.coordinator.deadline(), Some(rig.config.retention_check_interval));
}

#[test]
fn a_member_that_beats_but_does_not_rejoin_is_left_out_after_the_rebalance_timeout() {
    let mut rig = Rig::new(no_delay());
    let [slow] = rig.settle([dynamic()]);
    let join = rig.join(&dynamic());
    rig.pass_beating(REBALANCE_MS - 1, &slow);
    assert!(rig.is_parked(join));
    rig.pass(1);
    let joined = rig.joined(join);
    assert_eq!((joined.members.len(), &joined.leader), (1, &joined.member_id));
    assert_eq!(rig.heartbeat(&slow), ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn version_0_uses_the_session_timeout_for_rebalances() {
    let mut rig = Rig::new(no_delay());
    let first = rig.join_at(0, &dynamic());
    rig.pass(0);
    let second = rig.join_at(0, &dynamic());
    rig.pass_beating(SESSION_MS - 1, &rig.joined(first));
    assert!(rig.is_parked(second));
    rig.pass(1);
    assert_eq!(rig.joined(second).members.len(), 1);
}

#[test]
fn a_member_parked_in_a_sync_outlives_its_session() {
    let mut rig = Rig::new(no_delay());
    let [leader, follower] = rig.gather([dynamic(), dynamic()]);
    let sync = rig.sync(&follower, &[]);
    rig.pass_beating(3 * SESSION_MS, &leader);
    rig.sync(&leader, &[(&follower.member_id, b"late")]);
    assert_eq!(rig.synced(sync).assignment, "late");
    rig.pass_beating(SESSION_MS - 1, &leader);
    assert_eq!(rig.heartbeat(&follower), OK);
}

#[test]
fn a_leader_that_never_syncs_is_removed_and_its_followers_rejoin() {
    let mut rig = Rig::new(no_delay());
    let [leader, follower] = rig.gather([dynamic(), dynamic()]);
    let sync = rig.sync(&follower, &[]);
    rig.pass_beating(REBALANCE_MS, &leader);
    assert_eq!(rig.synced(sync).error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(rig.state(), ("PreparingRebalance".into(), 1));
}

#[test]
fn assignments_wait_for_their_record() {
    let mut rig = Rig::new(no_delay());
    let [leader, follower] = rig.gather([dynamic(), dynamic()]);
    let before = rig.coordinator.outbox().written();
    let syncs = [rig.sync(&follower, &[]), rig.sync(&leader, &[]), rig.sync(&follower, &[])];
    assert_eq!(syncs.map(|ticket| rig.answers[&ticket].after), [Mark(before.0 + 1); 3]);
}

#[test]
fn an_assignment_too_large_for_the_log_is_refused_and_the_group_rebalances() {
    let mut rig = Rig::new(Config { max_record_bytes: 1000, ..no_delay() });
    let [leader] = rig.gather([dynamic()]);
    let records = rig.log.len();
    let sync = rig.sync(&leader, &[(&leader.member_id, &[0; 1000])]);
    assert_eq!(rig.synced(sync).error_code, ErrorCode::UNKNOWN_SERVER_ERROR);
    assert_eq!((rig.state(), rig.log.len()), (("PreparingRebalance".into(), 1), records));
}

/// KIP-394.
#[test]
fn a_rebalance_waits_for_a_pending_member_until_its_session_ends() {
    let mut rig = Rig::new(no_delay());
    let [leader] = rig.settle([dynamic()]);
    let pending = rig.join_at(4, &dynamic());
    let join = rig.join(&again(&leader));
    rig.pass(SESSION_MS - 1);
    assert!(rig.is_parked(join));
    rig.pass(1);
    assert_eq!(rig.joined(join).members.len(), 1);
    let late = rig.join_at(4, &again(&rig.joined(pending)));
    assert_eq!(rig.joined(late).error_code, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_pending_member_that_leaves_is_not_waited_for() {
    let mut rig = Rig::new(no_delay());
    let [leader] = rig.settle([dynamic()]);
    let pending = rig.join_at(4, &dynamic());
    let join = rig.join(&again(&leader));
    assert_eq!(rig.leave(&rig.joined(pending)).reply, [OK]);
    assert_eq!(rig.joined(join).generation_id, 2);
}

#[test]
fn a_first_join_is_given_up_after_five_minutes() {
    let mut rig = Rig::new(no_delay());
    let [slow] = rig.settle([JoinGroupRequest { rebalance_timeout_ms: 600_000, ..dynamic() }]);
    let join = rig.join(&dynamic());
    rig.pass_beating(300_000, &slow);
    assert_eq!(rig.joined(join).error_code, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_repeated_join_releases_the_one_before() {
    let mut rig = Rig::new(no_delay());
    let [leader, _] = rig.settle([dynamic(), dynamic()]);
    let (first, second) = (rig.join(&again(&leader)), rig.join(&again(&leader)));
    assert_eq!(rig.joined(first).error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    assert!(rig.is_parked(second));
}

/// KIP-389.
#[test]
fn a_full_group_refuses_a_newcomer_and_stays_stable() {
    let mut rig = Rig::new(Config { max_members: 2, ..no_delay() });
    rig.settle([dynamic(), dynamic()]);
    let join = rig.join(&dynamic());
    assert_eq!(rig.joined(join).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(rig.state(), ("Stable".into(), 2));
}

#[test]
fn a_full_group_takes_back_its_static_member() {
    let mut rig = Rig::new(Config { max_members: 1, ..no_delay() });
    rig.settle([instance("a")]);
    let join = rig.join(&instance("a"));
    assert_eq!(rig.joined(join).error_code, OK);
}

#[test]
fn a_group_loaded_over_its_limit_shrinks_to_it() {
    let mut rig = Rig::new(no_delay());
    let members = rig.settle([dynamic(), dynamic(), dynamic()]);
    rig.config.max_members = 2;
    rig.reload();
    assert_eq!(rig.heartbeat(&members[0]), ErrorCode::REBALANCE_IN_PROGRESS);
    let joins = members.map(|member| rig.join(&again(&member)));
    assert_eq!(joins.map(|join| rig.joined(join).error_code), [OK, OK, ErrorCode::GROUP_MAX_SIZE_REACHED]);
}

/// KIP-345.
#[test]
fn a_static_member_that_misses_a_rebalance_keeps_its_place_but_not_the_lead() {
    let mut rig = Rig::new(no_delay());
    let [absent] = rig.settle([instance("a")]);
    let join = rig.join(&dynamic());
    rig.pass_beating(REBALANCE_MS, &absent);
    let joined = rig.joined(join);
    assert_eq!((joined.members.len(), &joined.leader), (2, &joined.member_id));
}

#[test]
fn absent_static_members_alone_form_no_generation_and_then_expire() {
    let mut rig = Rig::new(no_delay());
    let [_, leaver] =
        rig.settle([instance("a"), dynamic()].map(|join| JoinGroupRequest { rebalance_timeout_ms: 1, ..join }));
    assert_eq!(rig.leave(&leaver).reply, [OK]);
    rig.pass(SESSION_MS - 1);
    assert_eq!(rig.state(), ("PreparingRebalance".into(), 1));
    rig.pass(1);
    assert_eq!(rig.state(), ("Empty".into(), 0));
}

#[test]
fn a_static_members_new_id_waits_for_its_record() {
    let mut rig = Rig::new(no_delay());
    rig.settle([instance("a")]);
    let before = rig.coordinator.outbox().written();
    let join = rig.join(&instance("a"));
    assert_eq!(rig.answers[&join].after, Mark(before.0 + 1));
    rig.reload();
    assert_eq!(rig.heartbeat(&rig.joined(join)), OK);
}

#[test]
fn a_static_member_that_returns_mid_rebalance_fences_its_parked_self() {
    let mut rig = Rig::new(no_delay());
    let [_, old] = rig.gather([dynamic(), instance("a")]);
    let sync = rig.sync(&old, &[]);
    let join = rig.join(&instance("a"));
    assert_eq!(rig.synced(sync).error_code, ErrorCode::FENCED_INSTANCE_ID);
    rig.join(&instance("a"));
    assert_eq!(rig.joined(join).error_code, ErrorCode::FENCED_INSTANCE_ID);
    assert_eq!(rig.state(), ("PreparingRebalance".into(), 2));
}

#[test]
fn a_static_member_that_changes_the_vote_causes_a_rebalance() {
    let mut rig = Rig::new(no_delay());
    let offering = |protocols| JoinGroupRequest { group_instance_id: Some("a".into()), ..newcomer(protocols) };
    rig.settle([offering(&["range", "sticky"])]);
    let join = rig.join(&offering(&["sticky", "range"]));
    assert_eq!((rig.joined(join).generation_id, rig.joined(join).protocol_name), (2, Some("sticky".into())));
}

//! A group's move from the classic protocol and back.

use super::*;

const REJOIN: ErrorCode = ErrorCode::REBALANCE_IN_PROGRESS;

fn reading_t(owned: &Share) -> JoinGroupRequest {
    classic_join(&classic_subscription(&["t"], owned))
}

/// A stable classic group whose one member has `assignment`.
fn classic_group(config: Config, join: JoinGroupRequest, assignment: &[u8]) -> (Rig, JoinGroupResponse) {
    let mut rig = Rig::new(config);
    let [member] = rig.gather([join]);
    rig.sync(&member, &[(&member.member_id, assignment)]);
    (rig, member)
}

fn holding_all(config: Config) -> (Rig, JoinGroupResponse) {
    classic_group(config, reading_t(&Share::new()), &embed(&classic_assignment(&of_t(0..4))))
}

impl Rig {
    /// A classic member of a consumer group joins and syncs.
    fn rejoin(&mut self, member: &mut JoinGroupResponse, owned: &Share) -> Share {
        let join = self.join(&JoinGroupRequest { member_id: member.member_id.clone(), ..reading_t(owned) });
        *member = self.joined(join);
        let sync = self.sync(member, &[]);
        assert_eq!((member.error_code, self.synced(sync).error_code, &*member.leader), (OK, OK, ""));
        classic_share(&self.synced(sync).assignment)
    }
}

/// A stable consumer group at epoch 2, of the classic member and of `new`, which is static.
fn mixed_group(config: Config) -> (Rig, JoinGroupResponse) {
    let (mut rig, mut member) = holding_all(config);
    rig.told(&as_instance("i", joining("new")));
    rig.rejoin(&mut member, &Share::new());
    rig.told(&beat("new", 2));
    assert_eq!(rig.listed(), "consumer Stable");
    (rig, member)
}

#[test]
fn a_cooperative_member_hands_partitions_to_a_new_one_in_two_rounds() {
    let (mut rig, mut member) = holding_all(config());
    assert_eq!(rig.told(&joining("new")), (2, Some(Share::new())));
    assert_eq!(rig.heartbeat(&member), REJOIN);
    let kept = rig.rejoin(&mut member, &of_t(0..4));
    assert_eq!((member.generation_id, kept.len(), rig.told(&beat("new", 2))), (1, 2, (2, None)));
    assert_eq!(rig.rejoin(&mut member, &kept), kept);
    assert_eq!(rig.told(&beat("new", 2)), (2, Some(&of_t(0..4) - &kept)));
    assert_eq!((member.generation_id, rig.heartbeat(&member)), (2, OK));
}

#[test]
fn an_upgrade_between_two_cooperative_rounds_waits_for_the_revocation() {
    let (mut rig, mut member) =
        classic_group(config(), reading_t(&of_t(0..4)), &embed(&classic_assignment(&of_t(0..1))));
    assert_eq!(rig.told(&joining("new")), (2, Some(Share::new())));
    rig.rejoin(&mut member, &of_t(0..1));
    assert_eq!(rig.told(&beat("new", 2)).1.unwrap().len(), 2);
}

#[test]
fn an_upgrade_sends_waiting_members_to_join_again() {
    let mut rig = Rig::new(Config { initial_rebalance_delay: Duration::from_secs(3), ..config() });
    let join = rig.join(&reading_t(&Share::new()));
    assert_eq!(rig.told(&joining("new")).1.unwrap().len(), 2);
    let mut member = rig.joined(join);
    assert_eq!(member.error_code, REJOIN);
    assert_eq!(rig.rejoin(&mut member, &Share::new()).len(), 2);
}

#[test]
fn a_group_that_cannot_be_upgraded_is_left_as_it_is() {
    let plain = embed(&classic_assignment(&of_t(0..4)));
    let custom = embed(&ConsumerProtocolAssignment { user_data: Some("x".into()), ..Default::default() });
    let with = |consumer| Config { consumer, ..config() };
    let (join, not_found) = (reading_t(&Share::new()), ErrorCode::GROUP_ID_NOT_FOUND);
    let cases = [
        (with(ConsumerConfig { may_upgrade: false, ..Default::default() }), join.clone(), &plain, not_found),
        (config(), JoinGroupRequest { protocol_type: "connect".into(), ..join.clone() }, &plain, not_found),
        (config(), dynamic(), &plain, not_found),
        (config(), join.clone(), &custom, not_found),
        (
            with(ConsumerConfig { max_members: 1, ..Default::default() }),
            join,
            &plain,
            ErrorCode::GROUP_MAX_SIZE_REACHED,
        ),
    ];
    for (config, join, assignment, code) in cases {
        let (mut rig, member) = classic_group(config, join, assignment);
        let written = rig.log.len();
        assert_eq!(rig.beat(&joining("new")).error_code, code);
        assert_eq!((rig.heartbeat(&member), rig.listed(), rig.log.len()), (OK, "classic Stable".into(), written));
    }
}

#[test]
fn a_classic_member_that_does_not_join_when_called_is_removed() {
    let (mut rig, member) = holding_all(config());
    rig.told(&joining("new"));
    for _ in 0..REBALANCE_MS / 1000 {
        assert_eq!(rig.heartbeat(&member), REJOIN);
        rig.pass_sending(1000, &beat("new", 2));
    }
    assert_eq!(rig.told(&beat("new", 2)), (3, Some(of_t(0..4))));
}

#[test]
fn the_group_is_classic_again_once_the_last_new_member_has_left_or_expired() {
    let departures: [fn(&mut Rig, &JoinGroupResponse); 2] =
        [|rig, _| _ = rig.told(&beat("new", -1)), |rig, member| rig.pass_beating(SESSION_MS, member)];
    for depart in departures {
        let (mut rig, member) = mixed_group(config());
        depart(&mut rig, &member);
        assert_eq!((rig.heartbeat(&member), rig.listed()), (REJOIN, "classic PreparingRebalance".into()));
        assert_eq!(rig.commit_as(&member.member_id, member.generation_id, ("t", 0)), OK);
        rig.reload();
        assert_eq!(rig.heartbeat(&member), REJOIN, "the leaver's partitions have yet to be given out");
    }
}

#[test]
fn a_static_member_goes_back_to_the_classic_protocol_with_no_rebalance() {
    let (mut rig, other) = mixed_group(config());
    rig.told(&as_instance("i", beat("new", -2)));
    let join = rig.join(&JoinGroupRequest { group_instance_id: Some("i".into()), ..reading_t(&Share::new()) });
    let sync = rig.sync(&rig.joined(join), &[]);
    assert_eq!(classic_share(&rig.synced(sync).assignment).len(), 2);
    assert_eq!((rig.heartbeat(&other), rig.listed()), (OK, "classic Stable".into()));
}

#[test]
fn a_group_that_went_back_with_no_rebalance_has_one_when_its_topics_change() {
    let changes = [Topics { partition_count: 5, ..TOPICS }, Topics { named: &[], ..TOPICS }];
    for (topics, is_reloaded) in changes.into_iter().flat_map(|topics| [(topics, false), (topics, true)]) {
        let mut rig = Rig::new(config());
        rig.told(&as_instance("i", joining("new")));
        rig.told(&as_instance("i", beat("new", -2)));
        let request = JoinGroupRequest { group_instance_id: Some("i".into()), ..reading_t(&Share::new()) };
        let join = rig.join(&request);
        let member = rig.joined(join);
        rig.sync(&member, &[]);
        if is_reloaded {
            rig.reload();
        }
        rig.set_topics(Topics { named: &[("t", 1), ("tv", 3)], ..TOPICS });
        assert_eq!((&*member.leader, rig.heartbeat(&member), rig.listed()), ("", OK, "classic Stable".into()));
        rig.set_topics(topics);
        assert_eq!(rig.heartbeat(&member), REJOIN);
        let join = rig.join(&JoinGroupRequest { member_id: member.member_id.clone(), ..request });
        assert_eq!(rig.joined(join).leader, member.member_id);
    }
}

#[test]
fn a_downgrade_waits_for_a_member_that_is_at_an_earlier_epoch() {
    let (mut rig, mut behind) = mixed_group(config());
    let mut ahead = JoinGroupResponse { member_id: "ahead".into(), ..behind.clone() };
    rig.rejoin(&mut ahead, &Share::new());
    assert!(behind.generation_id < ahead.generation_id);
    rig.told(&beat("new", -1));
    assert_eq!(rig.heartbeat(&behind), REJOIN);
    assert_eq!(rig.commit_as(&behind.member_id, behind.generation_id, ("t", 0)), OK);
    for member in [&mut behind, &mut ahead] {
        assert_eq!(rig.heartbeat(member), REJOIN);
        rig.rejoin(member, &Share::new());
    }
    assert_eq!((rig.heartbeat(&behind), rig.heartbeat(&ahead), rig.listed()), (OK, OK, "classic Stable".into()));
}

#[test]
fn classic_members_are_still_assigned_to_where_a_downgrade_is_not_allowed() {
    let consumer = ConsumerConfig { may_downgrade: false, ..config().consumer };
    let (mut rig, mut member) = mixed_group(Config { consumer, ..config() });
    rig.told(&beat("new", -1));
    assert_eq!(rig.heartbeat(&member), REJOIN);
    assert_eq!((rig.rejoin(&mut member, &Share::new()), rig.listed()), (of_t(0..4), "consumer Stable".into()));
}

#[test]
fn an_empty_group_takes_either_protocol_and_keeps_its_offsets() {
    let consumer = ConsumerConfig { may_upgrade: false, may_downgrade: false, ..config().consumer };
    let mut rig = Rig::new(Config { consumer, ..config() });
    rig.commit(&commit_of("t", &[(0, 1)]));
    rig.told(&joining("new"));
    let join = rig.join(&reading_t(&Share::new()));
    assert_eq!(rig.joined(join).error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    rig.told(&beat("new", -1));
    rig.settle([dynamic()]);
    rig.reload();
    assert_eq!((rig.listed(), rig.offsets()), ("classic Stable".into(), vec!["t-0=1".into()]));
}

#[test]
fn every_prefix_of_a_move_there_and_back_keeps_the_member_and_only_one_group() {
    let start = holding_all(config()).0.log.len();
    let (mut rig, member) = mixed_group(config());
    rig.told(&beat("new", -1));
    let whole = rig.log.clone();
    for length in start..=whole.len() {
        rig.log = whole[..length].to_vec();
        rig.reload();
        let is_classic = rig.listed().starts_with("classic");
        let live = log::compacted(&rig.log, rig.log.len(), false);
        assert!(live.iter().filter_map(Entry::record).all(|(key, _)| (key[1] == 2) == is_classic), "{length}");
        assert_ne!(rig.heartbeat(&member), ErrorCode::UNKNOWN_MEMBER_ID, "{length}");
    }
}

//! Members of the consumer protocol among themselves.

use super::*;
use crate::Mark;

#[test]
fn a_partition_moves_only_once_its_owner_has_let_go() {
    let mut rig = Rig::new(config());
    let (kept, given) = rig.start_handover();
    assert_eq!(rig.told(&owning("a", 2, &of_t(0..4))), (2, None));
    assert_eq!(rig.told(&beat("b", 3)), (3, None));
    assert_eq!(rig.listed(), "consumer Reconciling");
    assert_eq!(rig.told(&owning("a", 2, &kept)), (3, None));
    assert_eq!(rig.told(&beat("b", 3)), (3, Some(given)));
    assert_eq!(rig.listed(), "consumer Stable");
}

#[test]
fn a_heartbeat_that_changes_nothing_writes_nothing_and_moves_no_timer() {
    let mut rig = Rig::new(config());
    let (kept, _) = rig.start_handover();
    let assert_quiet = |rig: &mut Rig, request: Beat| {
        let before = (rig.log.len(), rig.coordinator.deadline());
        rig.pass(1);
        rig.told(&request);
        assert_eq!((rig.log.len(), rig.coordinator.deadline()), before);
    };
    assert_quiet(&mut rig, beat("a", 2));
    assert_quiet(&mut rig, beat("b", 3));
    rig.told(&owning("a", 2, &kept));
    rig.set_topics(Topics { named: &[("t", 1)], ..TOPICS });
    assert_quiet(&mut rig, Beat { member_epoch: 3, topic_partitions: claim(&kept), ..joining("a") });
}

#[test]
fn a_reply_waits_for_all_that_its_heartbeat_wrote() {
    let mut rig = Rig::new(config());
    let held = rig.request(|it, now, topics| it.consumer_heartbeat(now, &joining("a"), &joiner(1, 0), topics));
    assert_eq!(held.after, Mark(rig.log.len() as u64));
}

#[test]
fn a_member_that_missed_its_new_epoch_goes_on_unless_it_has_too_much() {
    let mut rig = Rig::new(config());
    let (kept, _) = rig.start_handover();
    rig.told(&owning("a", 2, &kept));
    for request in [beat("a", 2), owning("a", 2, &of_t(0..4)), owning("a", 1, &kept), owning("a", 4, &kept)] {
        assert_eq!(rig.beat(&request).error_code, ErrorCode::FENCED_MEMBER_EPOCH);
    }
    assert_eq!(rig.told(&owning("a", 2, &kept)), (3, None));
    assert_eq!(rig.told(&joining("a")), (3, Some(kept)));
}

#[test]
fn a_silent_member_loses_its_partitions_when_its_session_ends() {
    let mut rig = Rig::new(config());
    rig.start_handover();
    rig.pass_sending(SESSION_MS - 1, &beat("b", 3));
    assert_eq!(rig.member_ids(), ["a", "b"]);
    rig.pass(1);
    assert_eq!(rig.told(&beat("b", 3)), (4, Some(of_t(0..4))));
    assert_eq!(rig.beat(&beat("a", 2)).error_code, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_member_that_does_not_revoke_in_time_is_removed_even_after_a_load() {
    let mut rig = Rig::new(config());
    rig.start_handover();
    rig.reload();
    rig.pass_sending(REBALANCE_MS - 1, &beat("a", 2));
    assert_eq!(rig.member_ids(), ["a"]);
    rig.pass(1);
    assert_eq!(rig.listed(), "consumer Empty");
}

#[test]
fn a_groups_own_settings_hold_from_the_moment_of_a_load() {
    let mut rig = Rig::new(config());
    let overrides =
        GroupOverrides { session_timeout_ms: Some(50_000), heartbeat_interval_ms: Some(7_000), ..Default::default() };
    rig.set_topics(Topics { overrides: Some(overrides), ..TOPICS });
    assert_eq!(rig.beat(&joining("a")).heartbeat_interval_ms, 7_000);
    rig.pass(49_999);
    rig.reload();
    rig.pass(49_999);
    assert_eq!(rig.listed(), "consumer Stable");
    rig.pass(1);
    assert_eq!(rig.listed(), "consumer Empty");
}

#[test]
fn joins_within_one_interval_share_one_assignment() {
    let mut rig = Rig::new(Config::default());
    rig.told(&joining("a"));
    for id in ["b", "c", "d"] {
        assert_eq!(rig.told(&joining(id)), (2, Some(Share::new())));
    }
    assert_eq!(rig.listed(), "consumer Assigning");
    rig.pass(1000);
    assert_eq!(rig.told(&beat("b", 2)), (5, None));
}

#[test]
fn a_topic_is_revoked_as_soon_as_it_is_no_longer_wanted() {
    let mut rig = Rig::new(Config::default());
    rig.told(&joining("a"));
    let request = Beat { subscribed_topic_names: Some(vec!["u".into()]), ..beat("a", 2) };
    assert_eq!(rig.told(&request), (2, Some(Share::new())));
}

#[test]
fn a_static_members_successor_gets_its_partitions_with_no_rebalance() {
    let mut rig = Rig::new(config());
    rig.told(&as_instance("i", joining("a")));
    assert_eq!(rig.beat(&as_instance("i", joining("b"))).error_code, ErrorCode::UNRELEASED_INSTANCE_ID);
    assert_eq!(rig.told(&as_instance("i", joining("a"))), (2, Some(of_t(0..4))), "a join may be sent again");
    assert_eq!(rig.told(&as_instance("i", beat("a", -2))), (-2, None));
    rig.reload();
    assert_eq!(rig.told(&as_instance("i", joining("b"))), (2, Some(of_t(0..4))));
    assert_eq!(rig.beat(&as_instance("i", beat("a", 2))).error_code, ErrorCode::FENCED_INSTANCE_ID);
    rig.reload();
    assert_eq!((rig.member_ids(), rig.listed()), (vec!["b".into()], "consumer Stable".into()));
}

#[test]
fn a_succession_that_a_crash_cuts_short_can_be_tried_again() {
    let mut rig = Rig::new(config());
    rig.told(&as_instance("i", joining("a")));
    rig.told(&as_instance("i", beat("a", -2)));
    let start = rig.log.len();
    rig.told(&as_instance("i", joining("b")));
    let whole = rig.log.clone();
    for length in start..=whole.len() {
        rig.log = whole[..length].to_vec();
        rig.reload();
        assert_eq!(rig.told(&as_instance("i", joining("b"))).1, Some(of_t(0..4)));
        assert_eq!(rig.member_ids(), ["b"]);
    }
}

#[test]
fn a_change_of_subscription_that_a_crash_cuts_short_still_gets_its_assignment() {
    let mut rig = Rig::new(config());
    rig.told(&Beat { subscribed_topic_names: Some(vec!["u".into()]), ..joining("b") });
    rig.told(&joining("a"));
    let start = rig.log.len();
    let subscribed_topic_names = Some(vec!["t".into(), "u".into()]);
    let request =
        Beat { member_epoch: 3, subscribed_topic_names, topic_partitions: claim(&of_t(0..4)), ..joining("a") };
    rig.told(&request);
    let whole = rig.log.clone();
    for length in start..=whole.len() {
        rig.log = whole[..length].to_vec();
        rig.reload();
        rig.told(&request);
        assert!(rig.consumers().assignment_epoch > 3, "{length}");
    }
}

#[test]
fn a_load_erases_a_member_that_is_only_partly_written_and_gives_its_share_to_others() {
    let mut rig = Rig::new(config());
    rig.told(&joining("a"));
    rig.told(&joining("b"));
    rig.log.pop();
    rig.reload();
    assert_eq!(rig.told(&beat("a", 2)), (4, None));
    let live = log::compacted(&rig.log, rig.log.len(), false);
    assert!(live.iter().filter_map(Entry::record).all(|(key, _)| !key.ends_with(b"b")));
}

#[test]
fn a_pattern_follows_topics_as_they_come_grow_and_go() {
    let mut rig = Rig::new(config());
    let request = Beat { subscribed_topic_names: None, subscribed_topic_regex: Some("t.*".into()), ..joining("a") };
    assert_eq!(rig.told(&request), (2, Some(of_t(0..4))));
    rig.set_topics(Topics { partition_count: 5, ..TOPICS });
    assert_eq!(rig.told(&beat("a", 2)), (3, Some(of_t(0..5))));
    rig.topics.named = &[("t", 1), ("tv", 3)];
    rig.reload();
    assert_eq!(rig.told(&beat("a", 3)).1.unwrap().len(), 10);
    rig.set_topics(Topics { named: &[("tv", 3)], ..rig.topics });
    assert_eq!(rig.told(&beat("a", 4)), (4, Some((0..5).map(|index| ("tv", index)).collect())));
}

#[test]
fn the_assignor_that_most_members_ask_for_is_used() {
    let mut rig = Rig::new(config());
    rig.told(&joining("a"));
    assert_eq!(rig.told(&Beat { server_assignor: Some("range".into()), ..beat("a", 2) }).0, 3);
    assert_eq!(rig.consumers().assignor_name, "range");
    for id in ["b", "c"] {
        rig.told(&Beat { server_assignor: Some("uniform".into()), ..joining(id) });
    }
    assert_eq!(rig.consumers().assignor_name, "uniform");
}

#[test]
fn a_refused_join_leaves_no_group_behind() {
    let long = Some(vec![Str::from("n".repeat(500))]);
    let cases = [
        (joining(" "), ErrorCode::INVALID_REQUEST),
        (Beat { group_id: "".into(), ..joining("a") }, ErrorCode::INVALID_REQUEST),
        (Beat { rebalance_timeout_ms: -1, ..joining("a") }, ErrorCode::INVALID_REQUEST),
        (Beat { topic_partitions: claim(&of_t(0..1)), ..joining("a") }, ErrorCode::INVALID_REQUEST),
        (Beat { subscribed_topic_names: None, ..joining("a") }, ErrorCode::INVALID_REQUEST),
        (beat("a", -2), ErrorCode::INVALID_REQUEST),
        (beat("a", -3), ErrorCode::INVALID_REQUEST),
        (beat("a", 1), ErrorCode::GROUP_ID_NOT_FOUND),
        (Beat { server_assignor: Some("x".into()), ..joining("a") }, ErrorCode::UNSUPPORTED_ASSIGNOR),
        (Beat { subscribed_topic_regex: Some("(".into()), ..joining("a") }, ErrorCode::INVALID_REGULAR_EXPRESSION),
        (Beat { subscribed_topic_names: long, ..joining("a") }, ErrorCode::UNKNOWN_SERVER_ERROR),
    ];
    let mut rig = Rig::new(Config { max_record_bytes: 400, ..config() });
    for (request, code) in cases {
        assert_eq!(rig.beat(&request).error_code, code, "{request:?}");
        assert_eq!((rig.listed(), rig.log.len()), (String::new(), 0));
    }
}

#[test]
fn an_assignment_that_the_log_cannot_hold_is_not_handed_out() {
    let mut rig = Rig::new(Config { max_record_bytes: 400, ..config() });
    for partition_count in [1000, 60] {
        rig.set_topics(Topics { partition_count, ..TOPICS });
        assert_eq!(rig.beat(&joining("a")).error_code, ErrorCode::UNKNOWN_SERVER_ERROR);
        assert_eq!(rig.consumers().members[0].assignment.topic_partitions, []);
    }
}

#[test]
fn a_full_group_takes_only_those_that_have_a_place() {
    let mut rig = Rig::new(Config { consumer: ConsumerConfig { max_members: 1, ..config().consumer }, ..config() });
    rig.told(&as_instance("i", joining("a")));
    rig.told(&as_instance("i", beat("a", -2)));
    assert_eq!(rig.beat(&joining("b")).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    rig.told(&as_instance("i", joining("b")));
}

#[test]
fn a_group_comes_back_as_it_was_however_far_compaction_has_come() {
    let mut rig = Rig::new(config());
    rig.start_handover();
    rig.told(&Beat { rack_id: Some("r".into()), subscribed_topic_regex: Some("u".into()), ..joining("c") });
    rig.told(&beat("b", -1));
    let (whole, group) = (rig.log.clone(), rig.consumers());
    for (cleaned, keeps_tombstones) in (0..=whole.len()).flat_map(|at| [(at, true), (at, false)]) {
        rig.log = log::compacted(&whole, cleaned, keeps_tombstones);
        let length = rig.log.len();
        rig.reload();
        assert_eq!((rig.consumers(), rig.log.len()), (group.clone(), length));
    }
}

#[test]
fn records_are_laid_out_as_kafkas() {
    let mut rig = Rig::new(config());
    rig.set_topics(Topics { partition_count: 1, ..TOPICS });
    rig.told(&joining("a"));
    let last: BTreeMap<_, _> = rig.log.iter().filter_map(Entry::record).collect();
    let value = |key: &[u8]| last[key].unwrap();
    let partition = [&[2][..], &[1; 16], &[2, 0, 0, 0, 0]].concat();
    assert_eq!(value(b"\0\x03\0\x01g")[..9], *b"\0\0\0\0\0\x02\x01\0\x08");
    assert_eq!(
        value(b"\0\x05\0\x01g\0\x01a"),
        b"\0\0\0\0\x07client\x0b/127.0.0.1\x02\x02t\x01\0\0\xea\x60\0\x01\0\x01\0"
    );
    assert_eq!(value(b"\0\x06\0\x01g"), [&b"\0\0\0\0\0\x02\x01\0\x08"[..], &1_000_000i64.to_be_bytes()].concat());
    assert_eq!(value(b"\0\x07\0\x01g\0\x01a"), [&[0, 0], &partition[..], &[0, 0]].concat());
    let holding = [&b"\0\0\0\0\0\x02\0\0\0\0\0"[..], &partition, b"\x01\0\x05\x02\0\0\0\x02\x01\0"].concat();
    assert_eq!(value(b"\0\x08\0\x01g\0\x01a"), holding);
}

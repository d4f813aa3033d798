//! Classic groups: finding the coordinator, rebalancing, static members, and the admin view.

use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::{
    DescribeGroupsRequest, FindCoordinatorRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    ListGroupsRequest, MetadataRequest, SyncGroupRequest,
};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::Target;
use bobbin_tests::groups::{TestGroup, TestMember, protocol};
use bytes::Bytes;

/// For a timeout that a test waits out, and that starts only once nothing else depends on being quick.
const SHORT_TIMEOUT_MS: i32 = 300;

fn group() -> TestGroup {
    TestGroup::new(Target::get().address())
}

fn subscriptions(answer: &JoinGroupResponse) -> Vec<Bytes> {
    let mut subscriptions: Vec<_> = answer.members.iter().map(|member| member.metadata.clone()).collect();
    subscriptions.sort();
    subscriptions
}

/// A leader and a follower in generation 2, neither of which has synced.
fn syncing_pair(group: &mut TestGroup) -> (TestMember, TestMember) {
    let (mut leader, mut follower) = (group.member("a").settle("all"), group.member("b"));
    group.add(&mut leader, &mut follower);
    (leader, follower)
}

fn settle_pair(leader: &mut TestMember, follower: &mut TestMember) {
    assert_eq!(leader.sync(&[(leader.id(), "left"), (follower.id(), "right")]).assignment, "left");
    assert_eq!(follower.sync(&[]).assignment, "right");
}

fn stable_pair(group: &mut TestGroup) -> (TestMember, TestMember) {
    let (mut leader, mut follower) = syncing_pair(group);
    settle_pair(&mut leader, &mut follower);
    (leader, follower)
}

#[test]
fn every_version_finds_the_broker_that_metadata_names() {
    let mut group = group();
    let metadata = MetadataRequest { topics: Some(Vec::new()), ..Default::default() };
    let broker = group.connection.call(&metadata, 12).unwrap().brokers.remove(0);
    let (key, coordinator_keys) = (group.id.clone(), vec![group.id.clone()]);
    let request = FindCoordinatorRequest { key, coordinator_keys, ..Default::default() };
    for version in FindCoordinatorRequest::VERSIONS {
        let mut response = group.connection.call(&request, version).unwrap();
        let found = match response.coordinators.pop() {
            Some(one) => (one.error_code, one.node_id, one.host, one.port),
            None => (response.error_code, response.node_id, response.host, response.port),
        };
        assert_eq!(found, (ErrorCode::NONE, broker.node_id, broker.host.clone(), broker.port), "version {version}");
    }
}

#[test]
fn a_batched_search_answers_each_key_in_order() {
    let request =
        FindCoordinatorRequest { coordinator_keys: vec!["b".into(), "".into(), "a".into()], ..Default::default() };
    let found = group().connection.call(&request, 4).unwrap().coordinators;
    let found: Vec<_> = found.iter().map(|one| (&*one.key, one.error_code)).collect();
    assert_eq!(found, [("b", ErrorCode::NONE), ("", ErrorCode::NONE), ("a", ErrorCode::NONE)]);
}

#[test]
fn an_unknown_key_type_is_an_invalid_request() {
    let request = FindCoordinatorRequest { key: "k".into(), key_type: 9, ..Default::default() };
    let response = Target::get().connect().call(&request, 3).unwrap();
    assert_eq!((response.error_code, response.node_id), (ErrorCode::INVALID_REQUEST, -1));
}

#[test]
fn a_member_joins_syncs_beats_and_leaves_at_every_version() {
    for version in JoinGroupRequest::VERSIONS {
        let mut group = group();
        let mut member = group.member("topics");
        member.join_version = version;
        let joined = member.join();
        assert_eq!((joined.error_code, joined.generation_id), (ErrorCode::NONE, 1), "version {version}");
        assert_eq!((&joined.leader, joined.protocol_name.as_deref()), (&member.id(), Some("range")));
        assert_eq!(joined.protocol_type.as_deref(), (version >= 7).then_some("test"));
        assert_eq!(subscriptions(&joined), ["topics"]);

        let (protocol_type, protocol_name) = (Some("test".into()), Some("range".into()));
        let sync = SyncGroupRequest { protocol_type, protocol_name, ..member.sync_request(&[(member.id(), "mine")]) };
        let synced = group.connection.call(&sync, version.min(5)).unwrap();
        assert_eq!((synced.error_code, synced.assignment), (ErrorCode::NONE, "mine".into()));
        assert_eq!(synced.protocol_name.as_deref(), (version >= 5).then_some("range"));

        let beat = group.connection.call(&member.heartbeat_request(), version.min(4)).unwrap();
        assert_eq!(beat.error_code, ErrorCode::NONE);
        let left = group.connection.call(&member.leave_request(), version.min(5)).unwrap();
        assert_eq!((left.error_code, left.members.len()), (ErrorCode::NONE, usize::from(version >= 3)));
        assert_eq!(group.describe().group_state, "Empty");
    }
}

#[test]
fn a_new_member_is_first_given_an_id() {
    let mut group = group();
    let answer = group.member("a").join_once();
    assert_eq!((answer.error_code, answer.generation_id), (ErrorCode::MEMBER_ID_REQUIRED, -1));
    assert_eq!((answer.protocol_name, answer.protocol_type), (None, None));
    assert_eq!(answer.member_id.strip_prefix("tester-").map(str::len), Some(36));
    group.await_state("Empty", 0);
}

#[test]
fn a_bad_join_is_refused() {
    let group = group();
    let refusal = |change: fn(&mut JoinGroupRequest)| {
        let mut member = group.member("a");
        change(&mut member.join);
        member.join_once().error_code
    };
    assert_eq!(refusal(|join| join.group_id = "".into()), ErrorCode::INVALID_GROUP_ID);
    assert_eq!(refusal(|join| join.session_timeout_ms = 99), ErrorCode::INVALID_SESSION_TIMEOUT);
    assert_eq!(refusal(|join| join.session_timeout_ms = 1_800_001), ErrorCode::INVALID_SESSION_TIMEOUT);
    assert_eq!(refusal(|join| join.member_id = "made-up".into()), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(refusal(|join| join.protocols.clear()), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(refusal(|join| join.protocol_type = "".into()), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    let mut first = group.member("a").settle("all");
    assert_eq!(refusal(|join| join.protocol_type = "connect".into()), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(refusal(|join| join.protocols[0].name = "sticky".into()), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(refusal(|join| join.member_id = "made-up".into()), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(first.heartbeat(), ErrorCode::NONE);
}

#[test]
fn only_the_leader_is_shown_the_members() {
    let mut group = group();
    let (mut leader, mut follower) = (group.member("a").settle("all"), group.member("b"));
    follower.start_join();
    group.await_state("PreparingRebalance", 2);
    let (to_leader, to_follower) = (leader.join(), follower.finish_join());
    assert_eq!(subscriptions(&to_leader), ["a", "b"]);
    assert_eq!((to_follower.leader, to_follower.generation_id, to_follower.members), (leader.id(), 2, Vec::new()));
}

#[test]
fn the_protocol_is_one_that_all_members_offer() {
    let mut group = group();
    let (mut leader, mut follower) = (group.member(""), group.member(""));
    leader.join.protocols = vec![protocol("range", "a-range"), protocol("sticky", "a-sticky")];
    follower.join.protocols = vec![protocol("other", "b-other"), protocol("sticky", "b-sticky")];
    let answer = group.add(&mut leader.settle("all"), &mut follower);
    assert_eq!(answer.protocol_name.as_deref(), Some("sticky"));
    assert_eq!(subscriptions(&answer), ["a-sticky", "b-sticky"]);
}

#[test]
fn a_heartbeat_reports_a_rebalance_only_while_joins_are_collected() {
    let mut group = group();
    let (mut leader, mut follower) = (group.member("a").settle("all"), group.member("b"));
    follower.start_join();
    group.await_state("PreparingRebalance", 2);
    assert_eq!(leader.heartbeat(), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(leader.sync(&[]).error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    leader.join();
    assert_eq!(group.describe().group_state, "CompletingRebalance");
    assert_eq!(leader.heartbeat(), ErrorCode::NONE);
}

#[test]
fn a_wrong_generation_member_or_group_is_told_apart() {
    let mut member = group().member("a").settle("all");
    let mut codes_after = |change: fn(&mut TestMember)| {
        change(&mut member);
        [member.heartbeat(), member.sync(&[]).error_code]
    };
    assert_eq!(codes_after(|member| member.generation = 7), [ErrorCode::ILLEGAL_GENERATION; 2]);
    assert_eq!(codes_after(|member| member.join.member_id = "made-up".into()), [ErrorCode::UNKNOWN_MEMBER_ID; 2]);
    assert_eq!(codes_after(|member| member.join.group_id = group().id), [ErrorCode::UNKNOWN_MEMBER_ID; 2]);
    assert_eq!(codes_after(|member| member.join.group_id = "".into()), [ErrorCode::INVALID_GROUP_ID; 2]);
}

#[test]
fn a_follower_that_syncs_first_gets_what_the_leader_sends_later() {
    let (mut leader, mut follower) = syncing_pair(&mut group());
    follower.connection.send(&follower.sync_request(&[]), 4).unwrap();
    let left_out = leader.sync(&[(follower.id(), "right"), ("stranger".into(), "ignored")]);
    assert_eq!((left_out.error_code, left_out.assignment), (ErrorCode::NONE, Bytes::new()));
    assert_eq!(follower.connection.receive::<SyncGroupRequest>(4).unwrap().assignment, "right");
}

#[test]
fn sync_5_must_name_the_groups_protocol() {
    let mut group = group();
    let member = group.member("a").settle("all");
    for (kind, name) in
        [(None, Some("range")), (Some("test"), None), (Some("other"), Some("range")), (Some("test"), Some("other"))]
    {
        let (protocol_type, protocol_name) = (kind.map(Str::from), name.map(Str::from));
        let request = SyncGroupRequest { protocol_type, protocol_name, ..member.sync_request(&[]) };
        assert_eq!(group.connection.call(&request, 5).unwrap().error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
}

#[test]
fn a_follower_that_rejoins_unchanged_causes_no_rebalance() {
    let (mut leader, mut follower) = stable_pair(&mut group());
    assert_eq!(follower.join().generation_id, 2);
    assert_eq!(leader.heartbeat(), ErrorCode::NONE);
}

#[test]
fn a_follower_that_rejoins_with_new_metadata_starts_a_cooperative_second_round() {
    let mut group = group();
    let (mut leader, mut follower) = stable_pair(&mut group);
    follower.join.protocols = vec![protocol("range", "b-revoked")];
    let answer = group.add(&mut leader, &mut follower);
    assert_eq!(answer.generation_id, 3);
    assert_eq!(subscriptions(&answer), ["a", "b-revoked"]);
}

#[test]
fn a_leader_that_rejoins_unchanged_causes_a_rebalance() {
    assert_eq!(group().member("a").settle("all").join().generation_id, 2);
}

#[test]
fn when_the_leader_leaves_another_member_leads() {
    let mut group = group();
    let (leader, mut follower) = stable_pair(&mut group);
    group.connection.call(&leader.leave_request(), 5).unwrap();
    assert_eq!(follower.heartbeat(), ErrorCode::REBALANCE_IN_PROGRESS);
    let answer = follower.join();
    assert_eq!((answer.leader, answer.generation_id), (follower.id(), 3));
}

#[test]
fn a_stranger_cannot_leave() {
    let mut group = group();
    let mut stranger = group.member("b");
    stranger.join.member_id = "made-up".into();
    let check = |group: &mut TestGroup| {
        assert_eq!(
            group.connection.call(&stranger.leave_request(), 2).unwrap().error_code,
            ErrorCode::UNKNOWN_MEMBER_ID
        );
        let batched = group.connection.call(&stranger.leave_request(), 5).unwrap();
        assert_eq!(
            (batched.error_code, batched.members[0].error_code),
            (ErrorCode::NONE, ErrorCode::UNKNOWN_MEMBER_ID)
        );
    };
    check(&mut group);
    let mut member = group.member("a").settle("all");
    check(&mut group);
    assert_eq!(member.heartbeat(), ErrorCode::NONE);
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut group = group();
    let mut member = group.member("a");
    (member.join.session_timeout_ms, member.join_version) = (SHORT_TIMEOUT_MS, 3);
    assert_eq!(member.join().error_code, ErrorCode::NONE);
    group.await_state("Empty", 0);
    assert_eq!(member.heartbeat(), ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_member_parked_in_a_join_outlives_its_session() {
    let mut group = group();
    let (mut leader, mut follower) = stable_pair(&mut group);
    follower.join.protocols = vec![protocol("range", "changed")];
    follower.join.session_timeout_ms = SHORT_TIMEOUT_MS;
    follower.start_join();
    group.await_state("PreparingRebalance", 2);
    std::thread::sleep(std::time::Duration::from_millis(2 * SHORT_TIMEOUT_MS as u64));
    assert_eq!(subscriptions(&leader.join()), ["a", "changed"]);
}

#[test]
fn a_member_that_never_syncs_is_removed_after_the_rebalance_timeout() {
    let mut group = group();
    let mut member = group.member("a");
    member.join.rebalance_timeout_ms = SHORT_TIMEOUT_MS;
    assert_eq!(member.join().error_code, ErrorCode::NONE);
    group.await_state("Empty", 0);
}

#[test]
fn a_member_whose_connection_closes_while_it_is_parked_still_counts() {
    let mut group = group();
    let (mut leader, mut follower) = (group.member("a").settle("all"), group.member("b"));
    follower.start_join();
    group.await_state("PreparingRebalance", 2);
    drop(follower);
    assert_eq!(subscriptions(&leader.join()), ["a", "b"]);
}

#[test]
fn a_returning_static_member_takes_its_old_place_and_fences_its_old_self() {
    let mut group = group();
    let (mut leader, mut old) = (group.member("a").settle("all"), group.member("b").with_instance_id("pod-1"));
    group.add(&mut leader, &mut old);
    settle_pair(&mut leader, &mut old);

    let mut new = group.member("b").with_instance_id("pod-1");
    let answer = new.join();
    assert_eq!((answer.error_code, answer.generation_id, answer.leader), (ErrorCode::NONE, 2, leader.id()));
    assert!(new.id().starts_with("pod-1-") && new.id() != old.id());
    assert_eq!(new.sync(&[]).assignment, "right");
    assert_eq!(leader.heartbeat(), ErrorCode::NONE);
    assert_eq!([old.heartbeat(), old.sync(&[]).error_code, old.join().error_code], [ErrorCode::FENCED_INSTANCE_ID; 3]);
}

#[test]
fn a_returning_static_leader_is_kept_from_assigning() {
    let group = group();
    let first = group.member("a").with_instance_id("pod-1").settle("all");
    let mut second = group.member("a").with_instance_id("pod-1");
    second.join_version = 8;
    let answer = second.join();
    assert_eq!((answer.leader, answer.members, answer.generation_id), (first.id(), Vec::new(), 1));

    let mut third = group.member("a").with_instance_id("pod-1");
    let answer = third.join();
    assert_eq!((answer.leader, answer.skip_assignment, answer.members.len()), (third.id(), true, 1));
    assert_eq!(third.sync(&[]).assignment, "all");
}

#[test]
fn an_operator_removes_a_static_member_by_its_instance_id() {
    let mut group = group();
    group.member("a").with_instance_id("pod-1").settle("all");
    let identity = |member_id: &'static str, instance_id: &'static str| MemberIdentity {
        member_id: member_id.into(),
        group_instance_id: Some(instance_id.into()),
        reason: None,
    };
    let members = vec![identity("", "pod-2"), identity("stale", "pod-1"), identity("", "pod-1")];
    let request = LeaveGroupRequest { group_id: group.id.clone(), members, ..Default::default() };
    let answers = group.connection.call(&request, 5).unwrap().members;
    let codes: Vec<_> = answers.iter().map(|member| member.error_code).collect();
    assert_eq!(codes, [ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::FENCED_INSTANCE_ID, ErrorCode::NONE]);
    assert_eq!(group.describe().group_state, "Empty");
}

#[test]
fn a_stable_group_is_described_in_full_at_every_version() {
    let mut group = group();
    let member = group.member("topics").with_instance_id("pod-1").settle("all");
    let request = DescribeGroupsRequest { groups: vec![group.id.clone()], include_authorized_operations: true };
    for version in DescribeGroupsRequest::VERSIONS {
        let seen = group.connection.call(&request, version).unwrap().groups.remove(0);
        assert_eq!((seen.error_code, seen.error_message), (ErrorCode::NONE, None));
        assert_eq!([&*seen.group_state, &seen.protocol_type, &seen.protocol_data], ["Stable", "test", "range"]);
        assert_eq!(seen.authorized_operations, if version >= 3 { 0b1101_0100_1000 } else { i32::MIN });
        let [one] = &seen.members[..] else { panic!("expected one member: {:?}", seen.members) };
        assert_eq!([&*one.member_id, &one.client_id, &one.client_host], [&*member.id(), "tester", "/127.0.0.1"]);
        assert_eq!(one.group_instance_id.as_deref(), (version >= 4).then_some("pod-1"));
        assert_eq!([&one.member_metadata, &one.member_assignment], ["topics", "all"]);
    }
}

#[test]
fn a_rebalancing_group_is_described_with_old_assignments_and_no_subscriptions() {
    let mut group = group();
    let _members = syncing_pair(&mut group);
    let seen = group.describe();
    assert_eq!([&*seen.group_state, &seen.protocol_type, &seen.protocol_data], ["CompletingRebalance", "test", ""]);
    let mut bytes: Vec<_> = seen.members.iter().map(|one| [&one.member_metadata, &one.member_assignment]).collect();
    bytes.sort();
    assert_eq!(bytes, [["", ""], ["", "all"]]);
}

#[test]
fn an_unknown_group_is_dead_and_from_version_6_not_found() {
    let mut group = group();
    let request = DescribeGroupsRequest { groups: vec![group.id.clone()], ..Default::default() };
    let old = group.connection.call(&request, 5).unwrap().groups.remove(0);
    assert_eq!((old.error_code, &*old.group_state), (ErrorCode::NONE, "Dead"));
    let new = group.connection.call(&request, 6).unwrap().groups.remove(0);
    assert_eq!((new.error_code, &*new.group_state), (ErrorCode::GROUP_ID_NOT_FOUND, "Dead"));
    assert_eq!(new.error_message.as_deref(), Some(&*format!("Group {} not found.", group.id)));
}

#[test]
fn groups_are_listed_by_state_and_type_in_any_case() {
    let mut group = group();
    let _member = group.member("a").settle("all");
    let mut listed = |states: &[&'static str], types: &[&'static str], version| {
        let names = |names: &[&'static str]| names.iter().copied().map(Str::from).collect();
        let request = ListGroupsRequest { states_filter: names(states), types_filter: names(types) };
        let groups = bobbin_tests::wait_for("every coordinator to load", || {
            let response = group.connection.call(&request, version).unwrap();
            (!response.error_code.is_error()).then_some(response.groups)
        });
        groups.into_iter().find(|listed| listed.group_id == group.id)
    };
    for version in ListGroupsRequest::VERSIONS {
        let seen = listed(&[], &[], version).unwrap();
        let (state, kind) = (if version >= 4 { "Stable" } else { "" }, if version >= 5 { "classic" } else { "" });
        assert_eq!([&*seen.protocol_type, &seen.group_state, &seen.group_type], ["test", state, kind]);
    }
    assert!(listed(&["empty", "STABLE"], &["Classic"], 5).is_some());
    assert_eq!(listed(&["Empty"], &[], 5), None);
    assert_eq!(listed(&[], &["consumer"], 5), None);
}

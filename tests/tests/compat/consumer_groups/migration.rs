//! A group with members moves from the classic protocol and back, and serves both kinds in between.

use bobbin_protocol::messages::consumer_protocol_assignment::{self, ConsumerProtocolAssignment};
use bobbin_protocol::messages::consumer_protocol_subscription::{self, ConsumerProtocolSubscription};
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use bobbin_protocol::messages::{JoinGroupResponse, LeaveGroupRequest};
use bobbin_protocol::{Message, Reader, Writer};
use bobbin_tests::groups::TestMember;
use bytes::Bytes;

use super::describing::listed;
use super::*;

const REBALANCING: ErrorCode = ErrorCode::REBALANCE_IN_PROGRESS;
const EMBEDDED_VERSION: i16 = 3;

fn embed(message: &impl Message) -> Bytes {
    let mut writer = Writer::default();
    message.encode(&mut writer, EMBEDDED_VERSION);
    [&EMBEDDED_VERSION.to_be_bytes()[..], &writer.into_bytes()].concat().into()
}

/// The indexes in a classic assignment of one topic.
fn indexes(assignment: &Bytes) -> Vec<i32> {
    let version = i16::from_be_bytes([assignment[0], assignment[1]]);
    let assignment = ConsumerProtocolAssignment::decode(&mut Reader::new(assignment.slice(2..)), version).unwrap();
    let mut indexes = Vec::from_iter(assignment.assigned_partitions.into_iter().flat_map(|topic| topic.partitions));
    indexes.sort();
    indexes
}

/// A consumer of one topic that speaks the classic protocol.
struct Classic {
    member: TestMember,
    topic: TestTopic,
    owned: Vec<i32>,
}

impl Classic {
    fn new(group: &TestGroup, topic: &TestTopic) -> Classic {
        let mut member = group.member("");
        member.join.protocol_type = "consumer".into();
        Classic { member, topic: topic.clone(), owned: Vec::new() }
    }

    /// The only member of a classic group, with four partitions.
    fn leading(group: &TestGroup, topic: &TestTopic) -> Classic {
        let mut classic = Classic::new(group, topic);
        assert_eq!(classic.join().error_code, OK);
        classic.assign_itself(None);
        classic
    }

    /// Joins, saying that it still has what it owns.
    fn join(&mut self) -> JoinGroupResponse {
        let topic = self.topic.name.clone();
        let owned =
            consumer_protocol_subscription::TopicPartition { topic: topic.clone(), partitions: self.owned.clone() };
        let owned_partitions = Vec::from_iter((!self.owned.is_empty()).then_some(owned));
        let subscription = ConsumerProtocolSubscription { topics: vec![topic], owned_partitions, ..Default::default() };
        self.member.join.protocols[0].metadata = embed(&subscription);
        self.member.join()
    }

    fn assign_itself(&mut self, user_data: Option<Bytes>) {
        let all = consumer_protocol_assignment::TopicPartition {
            topic: self.topic.name.clone(),
            partitions: vec![0, 1, 2, 3],
        };
        let assignment = embed(&ConsumerProtocolAssignment { assigned_partitions: vec![all], user_data });
        let mut request = self.member.sync_request(&[]);
        request.assignments.push(SyncGroupRequestAssignment { member_id: self.member.id(), assignment });
        self.owned = indexes(&self.member.connection.call(&request, 4).unwrap().assignment);
    }

    /// Joins and syncs in a consumer group, where the coordinator assigns and nobody leads.
    #[track_caller]
    fn rejoin(&mut self) {
        let joined = self.join();
        assert_eq!((joined.error_code, &*joined.leader, joined.members.len()), (OK, "", 0));
        assert_eq!((joined.protocol_type, joined.protocol_name), (Some("consumer".into()), Some("range".into())));
        let synced = self.member.sync(&[]);
        assert_eq!(synced.error_code, OK);
        self.owned = indexes(&synced.assignment);
    }

    fn leave(&mut self) -> ErrorCode {
        self.member.connection.call(&self.member.leave_request(), 2).unwrap().error_code
    }

    fn partitions(&self) -> Partitions {
        partitions(&self.topic, self.owned.iter().copied())
    }
}

/// Like [`group_and_topic`], once Kafka's coordinator has heard of the topic too: an upgrade drops what it does not know.
fn group_and_known_topic() -> (TestGroup, TestTopic) {
    let (_, topic, _) = group_of_one(4);
    (group_and_topic(1).0, topic)
}

/// An upgraded group whose two members own two partitions each.
fn mixed_group() -> (TestGroup, Classic, TestConsumer) {
    let (mut group, topic) = group_and_known_topic();
    let mut old = Classic::leading(&group, &topic);
    let mut new = TestConsumer::new(&group, "new", &[&topic]).joined();
    old.owned.clear();
    old.rejoin();
    settle(&mut group, &mut [&mut new], 2);
    (group, old, new)
}

fn kind(group: &mut TestGroup) -> String {
    listed(group, &[], &[]).unwrap()[2].clone()
}

#[test]
fn a_new_member_upgrades_a_live_group_whose_old_member_keeps_reading() {
    let (mut group, topic) = group_and_known_topic();
    let mut old = Classic::leading(&group, &topic);
    let generation = old.member.generation;
    let mut new = TestConsumer::new(&group, "new", &[&topic]).joined();
    assert_eq!((new.epoch, new.owned.len(), kind(&mut group)), (generation + 1, 0, "consumer".into()));
    let shown = describe(&mut group).members.into_iter().find(|it| it.member_id == old.member.id()).unwrap();
    assert_eq!((shown.member_type, shown.member_epoch), (0, generation));
    assert_eq!(
        (shown.assignment.topic_partitions[0].partitions.len(), shown.subscribed_topic_names),
        (4, vec![topic.name.clone()])
    );
    assert_eq!(group.commit(&old.member.sign(group.commit_request(&topic, &[(3, 9)])), 8), [OK]);

    // A cooperative consumer takes two rounds: one to hear what it must give up, and one to say that it has.
    assert_eq!(old.member.heartbeat(), REBALANCING);
    old.rejoin();
    assert_eq!((old.member.generation, old.owned.len()), (generation, 2));
    assert_eq!((new.heartbeat().assignment, old.member.heartbeat()), (None, REBALANCING));
    old.rejoin();
    assert_eq!((old.member.generation, old.member.heartbeat()), (generation + 1, OK));
    settle(&mut group, &mut [&mut new], 2);
    assert_eq!(&old.partitions() | &new.owned, partitions(&topic, 0..4));

    assert_eq!(old.leave(), OK);
    settle(&mut group, &mut [&mut new], 4);
    assert_eq!(group.offsets(), [(topic.name, 3, 9)]);
}

#[test]
fn a_classic_member_joins_a_consumer_group_and_is_called_back_once_partitions_are_free() {
    let (mut group, topic, mut a) = group_of_one(4);
    let mut old = Classic::new(&group, &topic);
    old.rejoin();
    assert_eq!((old.member.generation, old.owned.len(), old.member.heartbeat()), (a.epoch + 1, 0, OK));
    a.heartbeat();
    a.heartbeat();
    assert_eq!(old.member.heartbeat(), REBALANCING);
    old.rejoin();
    assert_eq!(old.partitions(), &partitions(&topic, 0..4) - &a.owned);
    assert_eq!((old.member.heartbeat(), standing(&mut group).0), (OK, "Stable".into()));
}

#[test]
fn the_group_is_classic_again_once_its_last_new_member_leaves() {
    let (mut group, mut old, mut new) = mixed_group();
    assert_eq!(group.commit(&new.sign(group.commit_request(&old.topic, &[(0, 5)])), 9), [OK]);
    let generation = old.member.generation;
    assert_eq!(new.heartbeat_at(-1).error_code, OK);
    assert_eq!(listed(&mut group, &[], &[]).unwrap(), ["consumer", "PreparingRebalance", "classic"]);
    assert_eq!(describe(&mut group).error_code, ErrorCode::GROUP_ID_NOT_FOUND);
    assert_eq!(old.member.heartbeat(), REBALANCING);
    let joined = old.join();
    assert_eq!((joined.leader, joined.members.len(), joined.generation_id), (old.member.id(), 1, generation + 1));
    old.assign_itself(None);
    assert_eq!((old.member.heartbeat(), group.offsets()), (OK, vec![(old.topic.name.clone(), 0, 5)]));

    assert_eq!(new.join().member_epoch, generation + 2, "and it can be upgraded again");
}

#[test]
fn the_group_is_classic_again_once_its_last_new_member_times_out() {
    let (mut group, mut old, mut new) = mixed_group();
    start_short_session(&mut group, || drop(new.heartbeat()));
    // Kafka turns the group classic at the timeout, and Bobbin at the first classic request after it.
    assert_eq!(wait_for("a rebalance", || Some(old.member.heartbeat()).filter(|code| code.is_error())), REBALANCING);
    assert_eq!(listed(&mut group, &[], &[]).unwrap(), ["consumer", "PreparingRebalance", "classic"]);
    assert_refused(new.heartbeat(), ErrorCode::GROUP_ID_NOT_FOUND, &group.id);
}

#[test]
fn a_static_member_changes_protocol_both_ways_and_keeps_its_partitions() {
    let (mut group, topic) = group_and_known_topic();
    let classic = |group: &TestGroup| {
        let classic = Classic::new(group, &topic);
        Classic { member: classic.member.with_instance_id("one"), ..classic }
    };
    let mut old = classic(&group);
    old.join();
    old.assign_itself(None);
    let mut new = TestConsumer::new(&group, "new", &[&topic]).with_instance_id("one").joined();
    assert_eq!((&new.owned, member_ids(&mut group)), (&old.partitions(), vec!["new".into()]));
    assert_eq!(old.member.heartbeat(), ErrorCode::FENCED_INSTANCE_ID);

    new.heartbeat_at(-2);
    let mut back = classic(&group);
    back.rejoin();
    assert_eq!((back.partitions(), back.member.heartbeat()), (new.owned, OK));
    assert_eq!(listed(&mut group, &[], &[]).unwrap(), ["consumer", "Stable", "classic"]);
}

#[test]
fn a_join_that_waits_during_the_upgrade_is_told_to_try_again() {
    let (mut group, topic) = group_and_known_topic();
    let mut old = Classic::leading(&group, &topic);
    let mut waiting = Classic::new(&group, &topic);
    waiting.member.join.protocols = old.member.join.protocols.clone();
    waiting.member.start_join();
    group.await_state("PreparingRebalance", 2);
    let mut new = TestConsumer::new(&group, "new", &[&topic]).joined();
    assert_eq!(waiting.member.finish_join().error_code, REBALANCING);
    old.owned.clear();
    old.rejoin();
    waiting.rejoin();
    settle(&mut group, &mut [&mut new], 1);
    assert_eq!(&(&old.partitions() | &waiting.partitions()) | &new.owned, partitions(&topic, 0..4));
}

#[test]
fn an_empty_group_takes_either_protocol_and_keeps_its_offsets() {
    let (mut group, topic, mut a) = group_of_one(4);
    assert_eq!(group.commit(&a.sign(group.commit_request(&topic, &[(0, 5)])), 9), [OK]);
    a.heartbeat_at(-1);
    let mut other = group.member("").settle("");
    assert_eq!((other.generation, kind(&mut group)), (1, "classic".into()));
    other.connection.call(&other.leave_request(), 2).unwrap();
    assert_eq!((a.join().member_epoch, kind(&mut group)), (2, "consumer".into()));
    assert_eq!(group.offsets(), [(topic.name, 0, 5)]);
}

#[test]
fn a_group_whose_members_the_coordinator_cannot_read_is_not_upgraded() {
    let topic = Target::get().create_topic(4, &[]);
    let [other_type, malformed, custom] = [(); 3].map(|()| TestGroup::new(Target::get().address()));
    other_type.member("").settle("");
    Classic::new(&malformed, &topic).member.settle("\0\0x");
    let mut leader = Classic::new(&custom, &topic);
    leader.join();
    leader.assign_itself(Some("state".into()));
    for mut group in [other_type, malformed, custom] {
        assert_refused(TestConsumer::new(&group, "new", &[&topic]).join(), ErrorCode::GROUP_ID_NOT_FOUND, &group.id);
        assert_eq!(group.describe().group_state, "Stable");
    }
}

#[test]
fn a_classic_join_must_fit_the_consumer_group() {
    let (mut group, old, _) = mixed_group();
    let mut other_assignor = Classic::new(&group, &old.topic);
    other_assignor.member.join.protocols[0].name = "sticky".into();
    other_assignor.member.join_version = 3;
    let codes = [
        group.member("").join_once().error_code,
        other_assignor.join().error_code,
        Classic::new(&group, &old.topic).member.join().error_code,
    ];
    assert_eq!(codes, [ErrorCode::INCONSISTENT_GROUP_PROTOCOL; 3]);
    assert_eq!(member_ids(&mut group).len(), 2);
}

#[test]
fn a_classic_member_is_fenced_in_the_classic_protocols_terms() {
    let (mut group, mut old, new) = mixed_group();
    old.member.generation += 1;
    let commit = old.member.sign(group.commit_request(&old.topic, &[(0, 1)]));
    let codes = [old.member.heartbeat(), old.member.sync(&[]).error_code, group.commit(&commit, 9)[0]];
    assert_eq!(codes, [ErrorCode::ILLEGAL_GENERATION; 3]);
    for member_id in [new.id(), "x".into()] {
        (old.member.join.member_id, old.member.generation) = (member_id, new.epoch);
        assert_eq!([old.member.heartbeat(), old.member.sync(&[]).error_code], [ErrorCode::UNKNOWN_MEMBER_ID; 2]);
    }
}

#[test]
fn a_classic_member_that_does_not_join_again_in_time_is_removed() {
    let (mut group, topic) = group_and_known_topic();
    let mut old = Classic::leading(&group, &topic);
    let mut new = TestConsumer::new(&group, "new", &[&topic]).joined();
    old.member.join.rebalance_timeout_ms = 300;
    assert_eq!(old.join().error_code, OK);
    old.member.sync(&[]);
    let code = wait_for("its removal", || Some(old.member.heartbeat()).filter(|code| *code != REBALANCING));
    assert_eq!(code, ErrorCode::UNKNOWN_MEMBER_ID);
    settle(&mut group, &mut [&mut new], 4);
}

/// `kafka-consumer-groups` and Streams remove static members this way.
#[test]
fn leave_group_removes_members_of_either_kind() {
    let (mut group, topic, mut a) = group_of_one(4);
    TestConsumer::new(&group, "b", &[&topic]).with_instance_id("two").joined();
    TestConsumer::new(&group, "c", &[&topic]).joined();
    let named = |(member_id, instance_id): (&'static str, Option<&'static str>)| MemberIdentity {
        member_id: member_id.into(),
        group_instance_id: instance_id.map(Into::into),
        reason: None,
    };
    let members = [("x", Some("two")), ("", Some("two")), ("c", None), ("x", None), ("", Some("none"))].map(named);
    let request = LeaveGroupRequest { group_id: group.id.clone(), members: members.into(), ..Default::default() };
    let codes = Vec::from_iter(group.connection.call(&request, 5).unwrap().members.iter().map(|it| it.error_code));
    let unknown = ErrorCode::UNKNOWN_MEMBER_ID;
    assert_eq!(codes, [ErrorCode::FENCED_INSTANCE_ID, OK, OK, unknown, unknown]);
    assert_eq!(member_ids(&mut group), ["a"]);
    settle(&mut group, &mut [&mut a], 4);
}

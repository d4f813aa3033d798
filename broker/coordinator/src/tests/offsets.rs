use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestTopics;

use super::*;
use crate::Mark;

#[test]
fn commits_overlap_and_each_waits_for_its_own_records() {
    let mut rig = Rig::new(no_delay());
    let mut commit = |offsets| rig.event(|it, now| it.commit_offsets(now, &commit_of("t", offsets), 9, &TOPICS)).after;
    assert_eq!([commit(&[(0, 1), (1, 1)]), commit(&[(0, 2)])], [Mark(2), Mark(3)]);
}

#[test]
fn a_fetch_waits_for_its_own_groups_records_only() {
    let mut rig = Rig::new(no_delay());
    rig.commit(&commit_of("t", &[(0, 1)]));
    rig.commit(&OffsetCommitRequest { group_id: "other".into(), ..commit_of("t", &[(0, 1)]) });
    let request = OffsetFetchRequestGroup { group_id: GROUP.into(), ..Default::default() };
    assert_eq!(rig.coordinator.fetch_offsets(&request, false, 9, &TOPICS).after, Mark(1));
}

#[test]
fn a_commit_counts_as_a_heartbeat() {
    let mut rig = Rig::new(no_delay());
    let [member] = rig.settle([dynamic()]);
    rig.pass(SESSION_MS - 1);
    let (member_id, generation_id_or_member_epoch) = (member.member_id, member.generation_id);
    rig.commit(&OffsetCommitRequest { member_id, generation_id_or_member_epoch, ..commit_of("t", &[(0, 1)]) });
    rig.pass(SESSION_MS - 1);
    assert_eq!(rig.state(), ("Stable".into(), 1));
}

#[test]
fn repeating_a_partition_multiplies_neither_records_nor_answers() {
    let mut rig = Rig::new(no_delay());
    rig.commit(&commit_of("t", &[(0, 1); 100]));
    assert_eq!(rig.log.len(), 1);
    let topic = OffsetFetchRequestTopics { name: "t".into(), partition_indexes: vec![0; 100], ..Default::default() };
    let request =
        OffsetFetchRequestGroup { group_id: GROUP.into(), topics: Some(vec![topic; 2]), ..Default::default() };
    let topics = rig.coordinator.fetch_offsets(&request, false, 9, &TOPICS).reply.unwrap();
    assert_eq!(topics.iter().map(|topic| topic.partitions.len()).sum::<usize>(), 1);
}

#[test]
fn an_offset_too_large_for_the_log_is_refused_and_not_kept() {
    let mut rig = Rig::new(Config { max_record_bytes: 20, ..no_delay() });
    assert_eq!(rig.commit(&commit_of("t", &[(0, 1)])), [ErrorCode::INVALID_COMMIT_OFFSET_SIZE]);
    assert_eq!((rig.state(), rig.log.len()), (("Dead".into(), 0), 0));
}

#[test]
fn a_name_too_long_for_a_key_is_refused() {
    let mut rig = Rig::new(no_delay());
    let group_id = Str::from("g".repeat(40_000));
    let commit = OffsetCommitRequest { group_id: group_id.clone(), ..commit_of("t", &[(0, 1)]) };
    assert_eq!(rig.commit(&commit), [ErrorCode::INVALID_GROUP_ID]);
    let join = rig.join(&JoinGroupRequest { group_id, ..dynamic() });
    assert_eq!(rig.joined(join).error_code, ErrorCode::INVALID_GROUP_ID);
}

#[test]
fn a_deleted_topics_offsets_are_gone_from_the_log_too() {
    let mut rig = Rig::new(no_delay());
    rig.commit(&commit_of("t", &[(0, 1), (1, 2)]));
    rig.commit(&commit_of("u", &[(0, 3)]));
    rig.set_topics(Topics { named: &[("u", 2)], ..TOPICS });
    rig.set_topics(TOPICS);
    assert_eq!(rig.offsets(), ["u-0=3"]);
    rig.reload();
    assert_eq!(rig.offsets(), ["u-0=3"]);
}

#[test]
fn a_topic_made_again_while_unloaded_does_not_inherit_offsets() {
    let mut rig = Rig::new(no_delay());
    rig.commit(&commit_of("t", &[(0, 1)]));
    rig.commit(&commit_of("u", &[(0, 3)]));
    rig.topics = Topics { named: &[("t", 9), ("u", 2)], ..TOPICS };
    rig.reload();
    assert_eq!(rig.offsets(), ["u-0=3"]);
}

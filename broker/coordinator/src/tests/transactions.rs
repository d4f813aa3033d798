//! Offsets that are committed in a transaction.

use bobbin_protocol::messages::TxnOffsetCommitRequest;
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestTopics;
use bobbin_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use fastrand::Rng;

use super::expiry::{RETENTION_MS, delete_offset};
use super::*;
use crate::Mark;

const UNSTABLE: Result<i64, ErrorCode> = Err(ErrorCode::UNSTABLE_OFFSET_COMMIT);

/// A commit to partition 0 of `t`, on behalf of no member.
pub(super) fn txn_commit(producer_id: i64, committed_offset: i64) -> TxnOffsetCommitRequest {
    let partitions = vec![TxnOffsetCommitRequestPartition { committed_offset, ..Default::default() }];
    let topics = vec![TxnOffsetCommitRequestTopic { name: "t".into(), topic_id: Uuid([1; 16]), partitions }];
    TxnOffsetCommitRequest { group_id: GROUP.into(), producer_id, topics, ..Default::default() }
}

impl Rig {
    pub(super) fn commit_in_transaction(&mut self, version: i16, request: &TxnOffsetCommitRequest) -> ErrorCode {
        let response = self.request(|it, now, topics| it.commit_in_transaction(now, request, version, topics)).reply;
        response.topics[0].partitions[0].error_code
    }

    fn pend(&mut self, producer: i64, offset: i64) {
        assert_eq!(self.commit_in_transaction(5, &txn_commit(producer, offset)), OK);
    }

    fn end(&mut self, producer: i64, is_commit: bool) {
        self.log.push(Entry::Marker { producer, is_commit });
        self.event(|coordinator, now| coordinator.end_transaction(now, producer, is_commit));
    }

    /// The offset of partition 0 of `t`.
    fn fetch(&self, require_stable: bool) -> Held<Result<i64, ErrorCode>> {
        let topic = OffsetFetchRequestTopics { name: "t".into(), partition_indexes: vec![0], ..Default::default() };
        let request =
            OffsetFetchRequestGroup { group_id: GROUP.into(), topics: Some(vec![topic]), ..Default::default() };
        let Held { reply, after } = self.coordinator.fetch_offsets(&request, require_stable, 9, &self.topics);
        let found = reply.unwrap().remove(0).partitions.remove(0);
        Held { reply: if found.error_code == OK { Ok(found.committed_offset) } else { Err(found.error_code) }, after }
    }
}

#[test]
fn an_offset_is_pending_until_its_marker_even_across_a_load() {
    for (is_commit, outcome) in [(true, 7), (false, 3)] {
        let mut rig = Rig::new(no_delay());
        rig.commit(&commit_of("t", &[(0, 3)]));
        rig.pend(1, 7);
        rig.reload();
        rig.end(2, true);
        assert_eq!((rig.fetch(false).reply, rig.fetch(true).reply), (Ok(3), UNSTABLE));
        rig.end(1, is_commit);
        assert_eq!(rig.fetch(true).reply, Ok(outcome));
    }
}

#[test]
fn a_fetch_that_shows_a_markers_effect_waits_for_that_marker() {
    let mut rig = Rig::new(no_delay());
    rig.pend(1, 7);
    rig.end(1, true);
    rig.end(2, true);
    assert_eq!((rig.fetch(true).after, rig.coordinator.outbox().written()), (Mark(2), Mark(3)));
}

#[test]
fn one_marker_ends_the_transaction_in_every_group() {
    let mut rig = Rig::new(no_delay());
    rig.commit_in_transaction(5, &TxnOffsetCommitRequest { group_id: "a".into(), ..txn_commit(1, 5) });
    rig.pend(1, 7);
    rig.end(1, true);
    let other = OffsetFetchRequestGroup { group_id: "a".into(), topics: None, ..Default::default() };
    let other = rig.coordinator.fetch_offsets(&other, true, 9, &TOPICS).reply.unwrap();
    assert_eq!((other[0].partitions[0].committed_offset, rig.fetch(true).reply), (5, Ok(7)));
}

#[test]
fn a_later_plain_commit_beats_a_transaction_that_ends_after_it() {
    let mut rig = Rig::new(no_delay());
    rig.pend(1, 7);
    rig.commit(&commit_of("t", &[(0, 3)]));
    assert_eq!(rig.fetch(true).reply, UNSTABLE);
    rig.end(1, true);
    assert_eq!(rig.fetch(true).reply, Ok(3));
}

#[test]
fn deleting_the_offset_its_group_or_its_topic_voids_what_is_pending() {
    let deletions: [fn(&mut Rig); 3] = [
        |rig| assert_eq!(delete_offset(rig, "t"), Ok(OK)),
        |rig| assert_eq!(rig.event(|coordinator, now| coordinator.delete(now, GROUP)).reply, Ok(())),
        |rig| rig.set_topics(Topics { named: &[("t", 9)], ..TOPICS }),
    ];
    for delete in deletions {
        let mut rig = Rig::new(no_delay());
        rig.pend(1, 7);
        delete(&mut rig);
        assert_eq!(rig.fetch(true).reply, Ok(-1));
        rig.end(1, true);
        assert_eq!(rig.fetch(true).reply, Ok(-1));
        rig.topics = TOPICS;
        rig.reload();
        assert_eq!(rig.fetch(true).reply, Ok(-1));
    }
}

#[test]
fn nothing_expires_under_an_open_transaction() {
    let mut rig = expiry::rig();
    rig.commit(&commit_of("t", &[(0, 3), (1, 3)]));
    rig.pend(1, 7);
    rig.pass(2 * RETENTION_MS);
    assert_eq!(rig.offsets(), ["t-0=3"]);
    rig.end(1, false);
    rig.pass(RETENTION_MS);
    assert_eq!(rig.coordinator.list().reply, []);
}

#[test]
fn a_classic_group_checks_the_member_that_a_producer_names_and_no_other() {
    let mut rig = Rig::new(no_delay());
    let [member] = rig.gather([instance("a")]);
    let mut commit = |id: &Str, generation_id_or_member_epoch, instance_id: Option<&'static str>| {
        let (member_id, group_instance_id) = (id.clone(), instance_id.map(Str::from));
        let request =
            TxnOffsetCommitRequest { member_id, group_instance_id, generation_id_or_member_epoch, ..txn_commit(1, 7) };
        rig.commit_in_transaction(5, &request)
    };
    assert_eq!(commit(&"".into(), -1, None), OK);
    assert_eq!(commit(&member.member_id, 1, Some("a")), OK, "even while the group waits for its assignment");
    assert_eq!(commit(&member.member_id, 2, None), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(commit(&"zombie".into(), 1, None), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(commit(&"zombie".into(), 1, Some("a")), ErrorCode::FENCED_INSTANCE_ID);
}

#[test]
fn a_missing_group_is_reported_as_the_version_allows() {
    let mut rig = Rig::new(no_delay());
    let request = TxnOffsetCommitRequest { generation_id_or_member_epoch: 1, ..txn_commit(1, 7) };
    assert_eq!(rig.commit_in_transaction(5, &request), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(rig.commit_in_transaction(6, &request), ErrorCode::GROUP_ID_NOT_FOUND);
    assert_eq!(rig.log, []);
}

#[test]
fn the_last_record_that_counts_stands_in_memory_after_a_load_and_after_compaction() {
    for seed in 0..200 {
        let (mut rng, mut rig) = (Rng::with_seed(seed), Rig::new(no_delay()));
        let mut history = Vec::new();
        for offset in 0..40 {
            let known = rig.log.len();
            match rng.u8(..10) {
                0..4 => rig.pend(rng.i64(0..3), offset),
                4..8 => rig.end(rng.i64(0..3), rng.bool()),
                8 => _ = rig.commit(&commit_of("t", &[(0, offset)])),
                _ => _ = delete_offset(&mut rig, "t"),
            }
            history.extend_from_slice(&rig.log[known..]);
            let expected = expected_of(&history);
            assert_eq!((rig.fetch(false).reply, rig.fetch(true).reply), expected, "seed {seed}");
            if rng.u8(..4) == 0 {
                rig.log = log::compacted(&rig.log, rng.usize(..=rig.log.len()), rng.bool());
                rig.reload();
                assert_eq!((rig.fetch(false).reply, rig.fetch(true).reply), expected, "seed {seed}");
            }
        }
    }
}

/// What a plain and a stable fetch should find, by a reading of the whole log of one partition's offsets.
fn expected_of(log: &[Entry]) -> (Result<i64, ErrorCode>, Result<i64, ErrorCode>) {
    let records = (0..log.len()).rev().filter_map(|at| Some((at, log[at].record()?.1)));
    let since_deletion: Vec<_> = records.map_while(|(at, value)| Some((log::counts(log, at), value?))).collect();
    let last = since_deletion.iter().find(|(counts, _)| *counts == Some(true));
    let offset = Ok(last.map_or(-1, |(_, value)| crate::records::OffsetRecord::parse(value).unwrap().offset.0));
    (offset, if since_deletion.iter().any(|(counts, _)| counts.is_none()) { UNSTABLE } else { offset })
}

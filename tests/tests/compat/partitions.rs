//! CreatePartitions.

use bobbin_protocol::messages::CreatePartitionsRequest;
use bobbin_protocol::messages::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::records::{batch_of, consume_all, produce, produce_batch};
use bobbin_tests::{PATIENCE, Target, TestTopic, unique_name, wait_for};

use crate::metadata::{broker_id, described_once_there};

type Outcome = (ErrorCode, Option<Str>);

const DONE: Outcome = (ErrorCode::NONE, None);

fn refusal(code: ErrorCode, message: &str) -> Outcome {
    (code, Some(Str::copy_from(message)))
}

fn to(name: &Str, count: i32) -> CreatePartitionsTopic {
    CreatePartitionsTopic { name: name.clone(), count, assignments: None }
}

fn assigned(name: &Str, count: i32, replicas: &[&[i32]]) -> CreatePartitionsTopic {
    let assignments = replicas.iter().map(|ids| CreatePartitionsAssignment { broker_ids: ids.to_vec() });
    CreatePartitionsTopic { assignments: Some(assignments.collect()), ..to(name, count) }
}

/// The outcomes in order of error code, since Kafka's own order is that of a hash table.
fn grow(topics: &[CreatePartitionsTopic], validate_only: bool, version: i16) -> Vec<Outcome> {
    let timeout_ms = PATIENCE.as_millis() as i32;
    let request = CreatePartitionsRequest { topics: topics.to_vec(), timeout_ms, validate_only };
    let mut results = Target::get().connect().call(&request, version).unwrap().results;
    results.sort_by_key(|result| result.error_code.0);
    results.into_iter().map(|result| (result.error_code, result.error_message)).collect()
}

#[track_caller]
fn assert_refused(topic: CreatePartitionsTopic, expected: Outcome) {
    for (version, validate_only) in CreatePartitionsRequest::VERSIONS.flat_map(|v| [(v, true), (v, false)]) {
        assert_eq!(grow(std::slice::from_ref(&topic), validate_only, version), std::slice::from_ref(&expected));
    }
}

/// Kafka answers before the broker leads the new partitions.
fn await_partition(topic: &TestTopic, partition: i32) {
    let mut connection = Target::get().connect();
    wait_for("the new partition", || {
        let taken = !produce_batch(&mut connection, topic, partition, batch_of(&["new"])).error_code.is_error();
        assert!(taken || Target::get().is_kafka());
        taken.then_some(())
    });
}

#[test]
fn every_version_adds_partitions_and_the_old_ones_keep_their_records() {
    let (topic, mut connection) = (Target::get().create_topic(1, &[]), Target::get().connect());
    produce(&mut connection, &topic, 0, &["old"]);
    for version in CreatePartitionsRequest::VERSIONS {
        let count = 3 + 2 * i32::from(version);
        assert_eq!(grow(&[to(&topic.name, count)], false, version), [DONE]);
        await_partition(&topic, count - 1);
        assert_eq!(described_once_there(&topic.name).partitions.len(), count as usize);
    }
    assert_eq!(consume_all(&mut connection, &topic, 0).len(), 1);
    let mut group = TestGroup::new(Target::get().address());
    assert_eq!(group.commit(&group.commit_request(&topic, &[(8, 1)]), 9), [ErrorCode::NONE]);
}

#[test]
fn validating_changes_nothing() {
    let name = Target::get().create_topic(1, &[]).name;
    assert_eq!(grow(&[to(&name, 5)], true, 3), [DONE]);
    assert_eq!(grow(&[to(&name, 2)], false, 3), [DONE]);
}

#[test]
fn the_count_must_grow_and_the_topic_exist() {
    let name = Target::get().create_topic(2, &[]).name;
    assert_refused(to(&name, 2), refusal(ErrorCode::INVALID_PARTITIONS, "Topic already has 2 partition(s)."));
    for count in [1, 0, -1, i32::MIN] {
        let message = format!("The topic {name} currently has 2 partition(s); {count} would not be an increase.");
        assert_refused(to(&name, count), refusal(ErrorCode::INVALID_PARTITIONS, &message));
    }
    for name in [unique_name("none"), "not a name".into(), "__cluster_metadata".into()] {
        assert_refused(to(&name, 2), (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None));
    }
}

#[test]
fn a_manual_assignment_is_checked_and_followed() {
    let (topic, id) = (Target::get().create_topic(1, &[]), broker_id());
    let refused = |replicas: &[&[i32]], message: &str| {
        assert_refused(assigned(&topic.name, 3, replicas), refusal(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
    };
    refused(&[], "Attempted to add 2 additional partition(s), but only 0 assignment(s) were specified.");
    refused(&[&[id][..]; 3], "Attempted to add 2 additional partition(s), but only 3 assignment(s) were specified.");
    let includes = |fault: &str| format!("The manual partition assignment includes {fault}.");
    refused(&[&[id], &[]], &includes("an empty replica list"));
    refused(&[&[id], &[999]], &includes("broker 999, but no such broker is registered"));
    refused(&[&[id, id], &[id]], &includes(&format!("the broker {id} more than once")));
    assert_eq!(grow(&[assigned(&topic.name, 3, &[&[id], &[id]])], false, 3), [DONE]);
    await_partition(&topic, 2);
}

#[test]
fn a_repeated_name_is_refused_and_costs_no_other() {
    let [twice, once] = [(); 2].map(|()| Target::get().create_topic(1, &[]).name);
    let outcomes = grow(&[to(&twice, 2), to(&once, 2), to(&twice, 3)], false, 3);
    assert_eq!(outcomes, [DONE, refusal(ErrorCode::INVALID_REQUEST, "Duplicate topic name.")]);
    assert_eq!(grow(&[to(&twice, 2)], true, 3), [DONE]);
}

#[test]
fn one_request_adds_at_most_ten_thousand_partitions() {
    let [a, b] = [(); 2].map(|()| Target::get().create_topic(1, &[]).name);
    let too_many =
        refusal(ErrorCode::POLICY_VIOLATION, "Excessively large number of additional partitions per request.");
    assert_eq!(grow(&[to(&a, 5001), to(&b, 5001)], true, 3), [DONE; 2]);
    assert_eq!(grow(&[to(&a, 5001), to(&b, 5002)], true, 3), [too_many.clone(), too_many.clone()]);
    assert_eq!(grow(&[to(&a, 10_002), to(&b, -5)], true, 3), [too_many.clone(), too_many.clone()]);
    assert_eq!(grow(&[to(&unique_name("none"), 20_000)], true, 3), [(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None)]);
    assert_refused(to(&a, i32::MAX), too_many);
}

#[test]
fn the_offsets_topic_may_grow_like_any_other() {
    TestGroup::new(Target::get().address());
    assert_eq!(grow(&[to(&"__consumer_offsets".into(), 1000)], true, 3), [DONE]);
}

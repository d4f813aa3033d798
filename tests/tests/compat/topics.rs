//! CreateTopics and DeleteTopics.

use bobbin_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use bobbin_protocol::messages::create_topics_response::CreatableTopicResult;
use bobbin_protocol::messages::delete_topics_request::DeleteTopicState;
use bobbin_protocol::messages::delete_topics_response::DeletableTopicResult;
use bobbin_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest};
use bobbin_protocol::{ErrorCode, Request, Str, Uuid};
use bobbin_tests::records::{batch_of, consume_all, produce, produce_batch};
use bobbin_tests::{PATIENCE, Target, TestTopic, unique_name, wait_for};

use crate::metadata::{broker_id, describe, described_once_there};

const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;
const LATEST_CREATE: i16 = *CreateTopicsRequest::VERSIONS.end();
const LATEST_DELETE: i16 = *DeleteTopicsRequest::VERSIONS.end();

fn topic(num_partitions: i32, replication_factor: i16) -> CreatableTopic {
    CreatableTopic { name: unique_name("topic"), num_partitions, replication_factor, ..Default::default() }
}

fn named(name: &str) -> CreatableTopic {
    CreatableTopic { name: Str::copy_from(name), ..topic(1, 1) }
}

fn assigned(partitions: &[(i32, &[i32])]) -> CreatableTopic {
    let assignment = |&(partition_index, brokers): &(i32, &[i32])| CreatableReplicaAssignment {
        partition_index,
        broker_ids: brokers.to_vec(),
    };
    CreatableTopic { assignments: partitions.iter().map(assignment).collect(), ..topic(-1, -1) }
}

fn configured(configs: &[(&'static str, Option<&'static str>)]) -> CreatableTopic {
    let config = |&(name, value): &(&'static str, Option<&'static str>)| CreatableTopicConfig {
        name: name.into(),
        value: value.map(Str::from),
    };
    CreatableTopic { configs: configs.iter().map(config).collect(), ..topic(1, 1) }
}

fn request(topics: &[CreatableTopic], validate_only: bool, version: i16) -> Vec<CreatableTopicResult> {
    let request = CreateTopicsRequest { topics: topics.to_vec(), timeout_ms: TIMEOUT_MS, validate_only };
    Target::get().connect().call(&request, version).unwrap().topics
}

#[track_caller]
fn create(topic: &CreatableTopic, version: i16) -> CreatableTopicResult {
    let result = request(std::slice::from_ref(topic), false, version).remove(0);
    assert_eq!((result.error_code, &result.error_message), (ErrorCode::NONE, &None), "v{version}");
    assert_eq!(result.name, topic.name);
    result
}

/// Checks the code and the start of the message at every version, both for real and with validate-only.
#[track_caller]
fn assert_refused(topics: &[CreatableTopic], code: ErrorCode, message: &str) {
    for (version, validate_only) in
        CreateTopicsRequest::VERSIONS.flat_map(|version| [(version, true), (version, false)])
    {
        let results = request(topics, validate_only, version);
        let [result] = &results[..] else { panic!("v{version}: {results:?}") };
        let given = result.error_message.as_deref().unwrap_or_default();
        assert!(result.error_code == code && given.starts_with(message), "v{version}: {result:?}");
        assert_eq!((result.topic_id, result.num_partitions, result.replication_factor), (Uuid::ZERO, -1, -1));
    }
}

#[track_caller]
fn assert_never_created(name: &Str) {
    // Changes are made in order, so an earlier one would show by the time that this does.
    Target::get().create_topic(1, &[]);
    assert_eq!(describe(name).error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}

#[test]
fn a_new_topic_has_the_counts_and_the_id_that_the_answer_gives() {
    for version in CreateTopicsRequest::VERSIONS {
        let result = create(&topic(3, 1), version);
        let is_kafka = Target::get().is_kafka();
        let described = if is_kafka { described_once_there(&result.name) } else { describe(&result.name) };
        assert_eq!(described.partitions.iter().filter(|partition| partition.leader_id >= 0).count(), 3);
        assert_eq!((result.num_partitions, result.replication_factor), if version >= 5 { (3, 1) } else { (-1, -1) });
        assert_eq!(result.topic_id, if version >= 7 { described.topic_id } else { Uuid::ZERO });
    }
}

#[test]
fn minus_one_asks_for_the_brokers_defaults() {
    for version in CreateTopicsRequest::VERSIONS {
        let partitions = described_once_there(&create(&topic(-1, -1), version).name).partitions;
        assert_eq!(partitions.iter().map(|partition| partition.replica_nodes.len()).collect::<Vec<_>>(), [1]);
    }
}

#[test]
fn impossible_counts_are_refused() {
    for count in [0, -2] {
        assert_refused(&[topic(count.into(), 1)], ErrorCode::INVALID_PARTITIONS, "Number of partitions was set to an");
        assert_refused(&[topic(0, count)], ErrorCode::INVALID_REPLICATION_FACTOR, "Replication factor must be larger");
    }
    let message = "Unable to replicate the partition 2 time(s): The target replication factor of 2 cannot be reached \
                   because only 1 broker(s) are registered";
    assert_refused(&[topic(1, 2)], ErrorCode::INVALID_REPLICATION_FACTOR, message);
}

#[test]
fn a_request_for_too_many_partitions_is_refused_whole() {
    let message = "Excessively large number of partitions per request.";
    assert_refused(&[topic(2_000_000_000, 1)], ErrorCode::POLICY_VIOLATION, message);
    let results = request(&[topic(1, 1), topic(10_000, 1)], false, LATEST_CREATE);
    assert_eq!(results.iter().map(|result| result.error_code).collect::<Vec<_>>(), [ErrorCode::POLICY_VIOLATION; 2]);
    assert_never_created(&results[0].name);
}

#[test]
fn a_manual_assignment_may_list_partitions_in_any_order() {
    let here = [broker_id()];
    for version in CreateTopicsRequest::VERSIONS {
        let result = create(&assigned(&[(1, &here), (0, &here)]), version);
        assert_eq!(described_once_there(&result.name).partitions.len(), 2);
        assert_eq!((result.num_partitions, result.replication_factor), if version >= 5 { (2, 1) } else { (-1, -1) });
    }
}

#[test]
fn a_faulty_manual_assignment_is_refused() {
    let id = broker_id();
    let (here, includes) = (&[id][..], |fault| format!("The manual partition assignment includes {fault}."));
    for (topic, message) in [
        (assigned(&[(1, here)]), "partitions should be a consecutive 0-based integer sequence".to_owned()),
        (assigned(&[(-1, here), (0, here)]), "partitions should be a consecutive".to_owned()),
        (assigned(&[(0, here), (0, here)]), "Found multiple manual partition assignments for partition 0".to_owned()),
        (assigned(&[(0, &[])]), includes("an empty replica list".to_owned())),
        (assigned(&[(0, &[id, id])]), includes(format!("the broker {id} more than once"))),
        (assigned(&[(0, &[4242])]), includes("broker 4242, but no such broker is registered".to_owned())),
    ] {
        assert_refused(&[topic], ErrorCode::INVALID_REPLICA_ASSIGNMENT, &message);
    }
    for (topic, field) in [
        (CreatableTopic { num_partitions: 1, ..assigned(&[(0, here)]) }, "numPartitions"),
        (CreatableTopic { replication_factor: 1, ..assigned(&[(0, here)]) }, "replication factor"),
    ] {
        let message = format!("A manual partition assignment was specified, but {field} was not set to -1.");
        assert_refused(&[topic], ErrorCode::INVALID_REQUEST, &message);
    }
}

#[test]
fn illegal_and_reserved_names_are_refused() {
    for (name, reason) in [
        ("", "the empty string is not allowed"),
        ("..", "'..' is not allowed"),
        ("../a", "'../a' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'"),
        (&"a".repeat(250), "the length of 'aaa"),
    ] {
        assert_refused(&[named(name)], ErrorCode::INVALID_TOPIC_EXCEPTION, &format!("Topic name is invalid: {reason}"));
    }
    let message = "Creation of internal topic __cluster_metadata is prohibited.";
    assert_refused(&[named("__cluster_metadata")], ErrorCode::INVALID_REQUEST, message);
}

#[test]
fn the_longest_name_takes_records() {
    let result = create(&named(&format!("{:x<249}", &*unique_name("long"))), LATEST_CREATE);
    let topic = TestTopic { name: result.name, id: result.topic_id };
    let mut connection = Target::get().connect();
    let mut produced = || !produce_batch(&mut connection, &topic, 0, batch_of(&["a"])).error_code.is_error();
    wait_for("a produce to succeed", || produced().then_some(()));
    assert_eq!(consume_all(&mut connection, &topic, 0).len(), 1);
}

#[test]
fn a_name_that_is_taken_or_differs_only_by_dots_and_underscores_is_refused() {
    let stem = unique_name("topic");
    let (dotted, underscored) = (format!("{stem}.a"), format!("{stem}_a"));
    create(&named(&dotted), LATEST_CREATE);
    assert_refused(&[named(&dotted)], ErrorCode::TOPIC_ALREADY_EXISTS, &format!("Topic '{dotted}' already exists."));
    let message = format!("Topic '{underscored}' collides with existing topic: {dotted}");
    assert_refused(&[named(&underscored)], ErrorCode::INVALID_TOPIC_EXCEPTION, &message);
}

#[test]
fn a_name_repeated_in_a_request_gets_one_refusal() {
    let repeated = topic(1, 1);
    assert_refused(&[repeated.clone(), repeated.clone()], ErrorCode::INVALID_REQUEST, "Duplicate topic name.");
    assert_never_created(&repeated.name);
}

#[test]
fn a_refused_topic_does_not_stop_the_others() {
    let results = request(&[topic(0, 1), topic(2, 1), named("a b")], false, LATEST_CREATE);
    let codes: Vec<_> = results.iter().map(|result| result.error_code).collect();
    assert_eq!(codes, [ErrorCode::INVALID_PARTITIONS, ErrorCode::NONE, ErrorCode::INVALID_TOPIC_EXCEPTION]);
    assert_eq!(described_once_there(&results[1].name).partitions.len(), 2);
}

#[test]
fn validate_only_answers_in_full_and_creates_nothing() {
    let topics = [topic(4, -1)];
    for version in CreateTopicsRequest::VERSIONS {
        let result = request(&topics, true, version).remove(0);
        assert_eq!((result.error_code, result.num_partitions), (ErrorCode::NONE, if version >= 5 { 4 } else { -1 }));
    }
    assert_never_created(&topics[0].name);
}

#[test]
fn from_version_5_the_answer_has_every_config_with_its_source() {
    const SET_ON_TOPIC: i8 = 1;
    const DEFAULT: i8 = 5;
    for version in 5..=LATEST_CREATE {
        let topic = configured(&[("retention.ms", Some("1234567")), ("cleanup.policy", Some("delete"))]);
        let configs = create(&topic, version).configs.unwrap();
        assert!(configs.is_sorted_by_key(|config| &config.name));
        let find = |name: &str| {
            let config = configs.iter().find(|config| config.name == name).unwrap();
            assert!(!config.read_only && !config.is_sensitive);
            (config.value.as_deref().unwrap(), config.config_source)
        };
        assert_eq!(find("retention.ms"), ("1234567", SET_ON_TOPIC));
        assert_eq!(find("cleanup.policy"), ("delete", SET_ON_TOPIC));
        assert_eq!(find("max.message.bytes"), ("1048588", DEFAULT));
    }
}

#[test]
fn unknown_null_and_malformed_configs_are_refused() {
    for (config, message) in [
        (("no.such.key", Some("1")), "Unknown topic config name: no.such.key"),
        (("retention.ms", None), "Null value not supported for topic configs: retention.ms"),
        (("retention.ms", Some("soon")), "Invalid value soon for configuration retention.ms"),
        (("cleanup.policy", Some("shred")), "Invalid value shred for configuration cleanup.policy"),
    ] {
        assert_refused(&[configured(&[config])], ErrorCode::INVALID_CONFIG, message);
    }
}

fn delete(topics: &[(Option<&Str>, Uuid)], version: i16) -> Vec<DeletableTopicResult> {
    let request = DeleteTopicsRequest {
        topics: topics.iter().map(|&(name, topic_id)| DeleteTopicState { name: name.cloned(), topic_id }).collect(),
        topic_names: topics.iter().filter_map(|(name, _)| name.cloned()).collect(),
        timeout_ms: TIMEOUT_MS,
    };
    Target::get().connect().call(&request, version).unwrap().responses
}

fn outcomes(results: &[DeletableTopicResult]) -> Vec<(ErrorCode, Option<&Str>, Uuid)> {
    results.iter().map(|result| (result.error_code, result.name.as_ref(), result.topic_id)).collect()
}

#[track_caller]
fn assert_gone(name: &Str) {
    let is_gone = || describe(name).error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    if Target::get().is_kafka() {
        wait_for("the topic to go", || is_gone().then_some(()));
    }
    assert!(is_gone());
}

#[test]
fn a_topic_is_deleted_by_name_once() {
    for version in DeleteTopicsRequest::VERSIONS {
        let topic = Target::get().create_topic(2, &[]);
        let (name, id) = (Some(&topic.name), if version >= 6 { topic.id } else { Uuid::ZERO });
        assert_eq!(outcomes(&delete(&[(name, Uuid::ZERO)], version)), [(ErrorCode::NONE, name, id)]);
        assert_gone(&topic.name);
        let again = delete(&[(name, Uuid::ZERO)], version);
        assert_eq!(outcomes(&again), [(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, name, Uuid::ZERO)]);
    }
}

#[test]
fn a_topic_is_deleted_by_id_once() {
    let TestTopic { name, id } = Target::get().create_topic(1, &[]);
    assert_eq!(outcomes(&delete(&[(None, id)], LATEST_DELETE)), [(ErrorCode::NONE, Some(&name), id)]);
    assert_gone(&name);
    assert_eq!(outcomes(&delete(&[(None, id)], LATEST_DELETE)), [(ErrorCode::UNKNOWN_TOPIC_ID, None, id)]);
}

#[test]
fn an_ambiguous_deletion_is_refused() {
    let topic = Target::get().create_topic(1, &[]);
    let (by_name, by_id, both) = ((Some(&topic.name), Uuid::ZERO), (None, topic.id), (Some(&topic.name), topic.id));
    let neither = (None, Uuid::ZERO);
    for version in DeleteTopicsRequest::VERSIONS {
        assert_eq!(outcomes(&delete(&[by_name; 2], version)), [(ErrorCode::INVALID_REQUEST, by_name.0, Uuid::ZERO)]);
    }
    for (asked, (name, id)) in
        [(&[by_id; 2][..], by_id), (&[both], both), (&[by_name, by_id], both), (&[neither], neither)]
    {
        assert_eq!(outcomes(&delete(asked, LATEST_DELETE)), [(ErrorCode::INVALID_REQUEST, name, id)], "{asked:?}");
    }
    assert_eq!(describe(&topic.name).topic_id, topic.id);
}

#[test]
fn a_topic_made_again_has_a_new_id_and_no_records() {
    let (first, mut connection) = (Target::get().create_topic(1, &[]), Target::get().connect());
    produce(&mut connection, &first, 0, &["old", "older"]);
    delete(&[(Some(&first.name), Uuid::ZERO)], LATEST_DELETE);
    let second = TestTopic { name: first.name.clone(), id: create(&named(&first.name), LATEST_CREATE).topic_id };
    assert_ne!(second.id, first.id);
    wait_for("the new id", || (describe(&second.name).topic_id == second.id).then_some(()));
    let mut produced = || Some(produce_batch(&mut connection, &second, 0, batch_of(&["new"])));
    let answer = wait_for("a produce to succeed", || produced().filter(|answer| !answer.error_code.is_error()));
    assert_eq!(answer.base_offset, 0);
}

#[test]
fn a_new_topics_settings_come_back_as_they_were_written() {
    let created = create(&configured(&[("retention.ms", Some("+100"))]), LATEST_CREATE);
    let setting = created.configs.unwrap().into_iter().find(|config| &*config.name == "retention.ms").unwrap();
    assert_eq!(setting.value.as_deref(), Some("+100"));
}

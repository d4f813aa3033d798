//! `controller_mutation_rate` (KIP-599). At 0.01, each partition is a debt of 100 s.

use bobbin_protocol::messages::create_partitions_request::{CreatePartitionsRequest, CreatePartitionsTopic};
use bobbin_protocol::messages::create_topics_request::{CreatableTopic, CreateTopicsRequest};
use bobbin_protocol::messages::metadata_request::{MetadataRequest, MetadataRequestTopic};
use bobbin_protocol::messages::{CreateTopicsResponse, DeleteTopicsRequest};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_tests::{Target, unique_name};

use super::{Limited, assert_owes};

const EXCEEDED: ErrorCode = ErrorCode::THROTTLING_QUOTA_EXCEEDED;
const TIMEOUT_MS: i32 = 60_000;

fn limited() -> Limited {
    Limited::to("controller_mutation_rate", 0.01)
}

fn create(client: &Limited, names: &[&Str], version: i16) -> CreateTopicsResponse {
    let topic = |name: &&Str| CreatableTopic {
        name: (*name).clone(),
        num_partitions: 3,
        replication_factor: 1,
        ..Default::default()
    };
    let request =
        CreateTopicsRequest { topics: names.iter().map(topic).collect(), timeout_ms: TIMEOUT_MS, validate_only: false };
    client.connect().call(&request, version).unwrap()
}

/// The code, and the throttle time in seconds.
fn grow(client: &Limited, name: &Str, count: i32, version: i16) -> (ErrorCode, f64) {
    let topics = vec![CreatePartitionsTopic { name: name.clone(), count, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: false };
    let response = client.connect().call(&request, version).unwrap();
    (response.results[0].error_code, f64::from(response.throttle_time_ms) / 1000.0)
}

fn delete(client: &Limited, name: &Str, version: i16) -> (ErrorCode, f64) {
    let request = DeleteTopicsRequest { topic_names: vec![name.clone()], timeout_ms: TIMEOUT_MS, topics: Vec::new() };
    let response = client.connect().call(&request, version).unwrap();
    (response.responses[0].error_code, f64::from(response.throttle_time_ms) / 1000.0)
}

#[test]
fn the_topic_that_overdraws_is_made_and_later_ones_are_refused() {
    let (client, existing) = (limited(), Target::get().create_topic(1, &[]).name);
    let response = create(&client, &[&existing, &unique_name("a"), &unique_name("b")], 7);
    let mut codes: Vec<_> = response.topics.iter().map(|topic| topic.error_code).collect();
    codes.sort_by_key(|code| code.0);
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::TOPIC_ALREADY_EXISTS, EXCEEDED]);
    assert_owes(f64::from(response.throttle_time_ms) / 1000.0, 290.0);

    let refused = response.topics.iter().find(|topic| topic.error_code == EXCEEDED).unwrap();
    assert_eq!(refused.error_message, None);
    assert_eq!(delete(&client, &refused.name, 5), (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0.0));
    assert_eq!(grow(&client, &existing, 1, 3), (ErrorCode::INVALID_PARTITIONS, 0.0));
    assert_eq!(grow(&client, &existing, 2, 3).0, EXCEEDED);
    assert_eq!(delete(&client, &existing, 5).0, EXCEEDED);
    assert_eq!(grow(&limited(), &existing, 2, 3), (ErrorCode::NONE, 0.0), "it was neither grown nor deleted");
}

#[test]
fn old_clients_are_throttled_for_each_partition_and_never_refused() {
    let (client, name) = (limited(), unique_name("old"));
    let created = create(&client, &[&name], 5);
    let created = (created.topics[0].error_code, f64::from(created.throttle_time_ms) / 1000.0);
    let outcomes = [created, grow(&client, &name, 5, 2), delete(&client, &name, 4)];
    for ((code, seconds), partitions) in outcomes.into_iter().zip([3.0, 5.0, 10.0]) {
        assert_eq!(code, ErrorCode::NONE);
        assert_owes(seconds, partitions * 100.0 - 10.0);
    }
}

#[test]
fn asking_for_metadata_is_no_way_around_it() {
    let (client, name) = (limited(), unique_name("auto"));
    assert_eq!(create(&client, &[&unique_name("first")], 7).topics[0].error_code, ErrorCode::NONE);
    let topics = Some(vec![MetadataRequestTopic { name: Some(name.clone()), ..Default::default() }]);
    let request = MetadataRequest { topics, allow_auto_topic_creation: true, ..Default::default() };
    let response = client.connect().call(&request, 12).unwrap();
    assert_eq!((response.topics[0].error_code, response.throttle_time_ms), (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0));
    assert_eq!(create(&limited(), &[&name], 7).topics[0].error_code, ErrorCode::NONE, "it was not created");
}

//! Metadata, DescribeCluster, DescribeTopicPartitions and InitProducerId.

use std::collections::BTreeSet;

use bobbin_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::metadata_response::MetadataResponseTopic;
use bobbin_protocol::messages::{
    DescribeClusterRequest, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, InitProducerIdRequest,
    MetadataRequest, MetadataResponse,
};
use bobbin_protocol::{ErrorCode, Request, Str, Uuid};
use bobbin_tests::{Target, TestTopic, unique_name, wait_for};

pub const LATEST: i16 = *MetadataRequest::VERSIONS.end();
const NOT_ASKED: i32 = i32::MIN;
const ALL_TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
const ALL_CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

fn call<R: Request>(request: &R, version: i16) -> R::Response {
    Target::get().connect().call(request, version).unwrap()
}

fn by_name(name: &Str) -> MetadataRequestTopic {
    MetadataRequestTopic { name: Some(name.clone()), topic_id: Uuid::ZERO }
}

fn by_id(topic_id: Uuid) -> MetadataRequestTopic {
    MetadataRequestTopic { name: None, topic_id }
}

/// Versions before 4 cannot forbid auto-creation.
fn asking_for(topics: Vec<MetadataRequestTopic>) -> MetadataRequest {
    MetadataRequest { topics: Some(topics), allow_auto_topic_creation: false, ..Default::default() }
}

/// Looks a topic up without creating it.
pub fn describe(name: &Str) -> MetadataResponseTopic {
    call(&asking_for(vec![by_name(name)]), LATEST).topics.remove(0)
}

/// Kafka's Metadata may lag behind its answer to a change.
pub fn described_once_there(name: &Str) -> MetadataResponseTopic {
    wait_for("the topic to appear", || Some(describe(name)).filter(|topic| !topic.error_code.is_error()))
}

pub fn broker_id() -> i32 {
    call(&asking_for(Vec::new()), LATEST).brokers[0].node_id
}

fn lists(response: &MetadataResponse, topic: &TestTopic) -> bool {
    response.topics.iter().any(|listed| listed.name.as_ref() == Some(&topic.name))
}

#[test]
fn the_broker_is_shown_at_the_address_that_was_reached_and_as_the_controller() {
    let topic = Target::get().create_topic(1, &[]);
    let cluster_id = call(&DescribeClusterRequest::default(), 0).cluster_id;
    assert!(!cluster_id.is_empty());
    for version in MetadataRequest::VERSIONS {
        let response = call(&asking_for(vec![by_name(&topic.name)]), version);
        let [broker] = &response.brokers[..] else { panic!("v{version}: {:?}", response.brokers) };
        assert_eq!((broker.port, &broker.rack), (Target::get().address().port().into(), &None));
        assert!(["127.0.0.1", "localhost"].contains(&&*broker.host), "{}", broker.host);
        assert_eq!(response.controller_id, if version >= 1 { broker.node_id } else { -1 });
        assert_eq!(response.cluster_id, (version >= 2).then(|| cluster_id.clone()));
        assert_eq!(response.error_code, ErrorCode::NONE);
    }
}

#[test]
fn a_topic_is_described_once_with_all_its_partitions() {
    let (topic, broker) = (Target::get().create_topic(3, &[]), broker_id());
    for version in MetadataRequest::VERSIONS {
        let response = call(&asking_for(vec![by_name(&topic.name); 2]), version);
        let [described] = &response.topics[..] else { panic!("v{version}: {:?}", response.topics) };
        assert_eq!((described.error_code, described.is_internal), (ErrorCode::NONE, false));
        assert_eq!(described.topic_id, if version >= 10 { topic.id } else { Uuid::ZERO });
        assert_eq!(described.partitions.iter().map(|p| p.partition_index).collect::<BTreeSet<_>>(), [0, 1, 2].into());
        for partition in &described.partitions {
            assert_eq!((partition.error_code, partition.leader_id), (ErrorCode::NONE, broker));
            assert_eq!(partition.leader_epoch, if version >= 7 { 0 } else { -1 });
            assert_eq!((&*partition.replica_nodes, &*partition.isr_nodes), (&[broker][..], &[broker][..]));
            assert!(partition.offline_replicas.is_empty());
        }
    }
}

#[test]
fn an_empty_list_means_all_topics_in_version_0_and_none_later_when_null_means_all() {
    let topic = Target::get().create_topic(1, &[]);
    assert!(lists(&call(&asking_for(Vec::new()), 0), &topic));
    for version in 1..=LATEST {
        assert_eq!(call(&asking_for(Vec::new()), version).topics, [], "v{version}");
        assert!(lists(&call(&MetadataRequest { topics: None, ..Default::default() }, version), &topic), "v{version}");
    }
}

#[test]
fn the_request_that_creates_a_topic_is_told_that_it_is_unknown() {
    for version in MetadataRequest::VERSIONS {
        let name = unique_name("auto");
        let request = MetadataRequest { allow_auto_topic_creation: version >= 4, ..asking_for(vec![by_name(&name)]) };
        let first = call(&request, version).topics.remove(0);
        assert_eq!((first.error_code, first.partitions.len()), (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0));
        let created = if Target::get().is_kafka() { described_once_there(&name) } else { describe(&name) };
        assert_eq!(created.partitions.len(), 1, "v{version}");
    }
}

#[test]
fn a_request_may_forbid_auto_creation_from_version_4() {
    let name = unique_name("never");
    for version in 4..=LATEST {
        let answer = call(&asking_for(vec![by_name(&name)]), version).topics.remove(0);
        assert_eq!((answer.error_code, answer.topic_id), (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, Uuid::ZERO));
    }
    // Changes are made in order, so one that was set off above would show by the time that this does.
    Target::get().create_topic(1, &[]);
    assert_eq!(describe(&name).error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}

#[test]
fn an_illegal_name_is_refused_with_or_without_auto_creation() {
    let names = ["", ".", "..", "a/b", "a b", "é", &"a".repeat(250)].map(Str::copy_from);
    for (version, allow_auto_topic_creation) in MetadataRequest::VERSIONS.flat_map(|v| [(v, true), (v, false)]) {
        let request = MetadataRequest { allow_auto_topic_creation, ..asking_for(names.iter().map(by_name).collect()) };
        let codes: Vec<_> = call(&request, version).topics.iter().map(|topic| topic.error_code).collect();
        assert_eq!(codes, [ErrorCode::INVALID_TOPIC_EXCEPTION; 7], "v{version}");
    }
}

#[test]
fn topics_are_found_by_id_from_version_12() {
    let (topic, unknown) = (Target::get().create_topic(2, &[]), Uuid([7; 16]));
    for version in 10..12 {
        let answer = call(&asking_for(vec![by_id(topic.id)]), version).topics.remove(0);
        assert_eq!((answer.error_code, answer.topic_id), (ErrorCode::INVALID_REQUEST, topic.id));
    }
    for version in 12..=LATEST {
        let ignored = by_name(&unique_name("ignored"));
        let mut topics = call(&asking_for(vec![by_id(topic.id), by_id(unknown), ignored]), version).topics;
        topics.sort_by_key(|topic| topic.partitions.len());
        let found: Vec<_> =
            topics.into_iter().map(|t| (t.error_code, t.name, t.topic_id, t.partitions.len())).collect();
        let known = (ErrorCode::NONE, Some(topic.name.clone()), topic.id, 2);
        assert_eq!(found, [(ErrorCode::UNKNOWN_TOPIC_ID, None, unknown, 0), known]);
    }
}

#[test]
fn with_no_authorizer_every_operation_is_allowed_but_shown_only_on_request() {
    let names = [Target::get().create_topic(1, &[]).name, unique_name("absent")];
    for (version, asked) in (8..=LATEST).flat_map(|version| [(version, true), (version, false)]) {
        let request = MetadataRequest {
            include_cluster_authorized_operations: asked,
            include_topic_authorized_operations: asked,
            ..asking_for(names.iter().map(by_name).collect())
        };
        let response = call(&request, version);
        let cluster = if asked && version <= 10 { ALL_CLUSTER_OPERATIONS } else { NOT_ASKED };
        assert_eq!(response.cluster_authorized_operations, cluster, "v{version}");
        let topics: Vec<_> = response.topics.iter().map(|topic| topic.topic_authorized_operations).collect();
        assert_eq!(topics, [if asked { ALL_TOPIC_OPERATIONS } else { NOT_ASKED }; 2], "v{version}");
    }
}

#[test]
fn the_offsets_topic_is_auto_created_as_internal_with_its_own_partition_count() {
    let name = Str::from("__consumer_offsets");
    let request = MetadataRequest { allow_auto_topic_creation: true, ..asking_for(vec![by_name(&name)]) };
    assert!(call(&request, LATEST).topics[0].is_internal);
    let topic = described_once_there(&name);
    assert_eq!((topic.is_internal, topic.partitions.len()), (true, 50));
}

#[test]
fn describe_cluster_agrees_with_metadata() {
    let known = call(&asking_for(Vec::new()), LATEST).brokers.remove(0);
    for (version, asked) in DescribeClusterRequest::VERSIONS.flat_map(|version| [(version, true), (version, false)]) {
        let request = DescribeClusterRequest { include_cluster_authorized_operations: asked, ..Default::default() };
        let response = call(&request, version);
        assert_eq!((response.error_code, response.endpoint_type), (ErrorCode::NONE, 1));
        assert_eq!(response.controller_id, known.node_id);
        assert_eq!(response.cluster_authorized_operations, if asked { ALL_CLUSTER_OPERATIONS } else { NOT_ASKED });
        let brokers: Vec<_> = response.brokers.iter().map(|b| (b.broker_id, &b.host, b.port, b.is_fenced)).collect();
        assert_eq!(brokers, [(known.node_id, &known.host, known.port, false)]);
    }
}

#[test]
fn describe_cluster_refuses_to_pass_for_another_kind_of_endpoint() {
    for version in 1..=*DescribeClusterRequest::VERSIONS.end() {
        let code =
            |endpoint_type| call(&DescribeClusterRequest { endpoint_type, ..Default::default() }, version).error_code;
        assert_eq!(code(2), ErrorCode::MISMATCHED_ENDPOINT_TYPE);
        assert_eq!([code(0), code(3)], [ErrorCode::UNSUPPORTED_ENDPOINT_TYPE; 2]);
    }
}

fn page(names: &[&Str], limit: i32, cursor: Option<(&Str, i32)>) -> DescribeTopicPartitionsResponse {
    let request = DescribeTopicPartitionsRequest {
        topics: names.iter().map(|&name| TopicRequest { name: name.clone() }).collect(),
        response_partition_limit: limit,
        cursor: cursor.map(|(name, partition_index)| Cursor { topic_name: name.clone(), partition_index }),
    };
    call(&request, 0)
}

fn partitions_in(page: &DescribeTopicPartitionsResponse) -> Vec<Vec<i32>> {
    page.topics.iter().map(|topic| topic.partitions.iter().map(|p| p.partition_index).collect()).collect()
}

fn cursor_of(page: &DescribeTopicPartitionsResponse) -> Option<(&Str, i32)> {
    page.next_cursor.as_ref().map(|cursor| (&cursor.topic_name, cursor.partition_index))
}

#[test]
fn describe_topic_partitions_gives_each_partitions_state() {
    let (topic, broker) = (Target::get().create_topic(1, &[]), broker_id());
    let described = page(&[&topic.name], 10, None).topics.remove(0);
    assert_eq!((described.error_code, described.topic_id, described.is_internal), (ErrorCode::NONE, topic.id, false));
    assert_eq!(described.topic_authorized_operations, ALL_TOPIC_OPERATIONS);
    let [partition] = &described.partitions[..] else { panic!("{described:?}") };
    assert_eq!((partition.error_code, partition.leader_id, partition.leader_epoch), (ErrorCode::NONE, broker, 0));
    assert_eq!((&*partition.replica_nodes, &*partition.isr_nodes), (&[broker][..], &[broker][..]));
    assert_eq!((&partition.eligible_leader_replicas, &partition.last_known_elr), (&Some(vec![]), &Some(vec![])));
}

#[test]
fn describe_topic_partitions_pages_in_order_of_name() {
    let mut names = [(); 2].map(|()| Target::get().create_topic(3, &[]).name);
    names.sort();
    let ([a, b], both) = (&names, [&names[1], &names[0], &names[1]]);
    for (limit, cursor, partitions, next) in [
        (2, None, vec![vec![0, 1]], Some((a, 2))),
        (2, Some((a, 2)), vec![vec![2], vec![0]], Some((b, 1))),
        (2, Some((b, 1)), vec![vec![1, 2]], None),
        (3, None, vec![vec![0, 1, 2]], Some((b, 0))),
        (0, None, vec![vec![0]], Some((a, 1))),
        (-5, None, vec![vec![0]], Some((a, 1))),
        (i32::MAX, Some((a, 9)), vec![vec![], vec![0, 1, 2]], None),
    ] {
        let page = page(&both, limit, cursor);
        assert_eq!((partitions_in(&page), cursor_of(&page)), (partitions, next), "{limit} from {cursor:?}");
    }
    let of_all_topics = page(&[], 1, Some((b, 1)));
    assert_eq!((partitions_in(&of_all_topics), cursor_of(&of_all_topics)), (vec![vec![1]], Some((b, 2))));
}

#[test]
fn describe_topic_partitions_refuses_bad_names_and_cursors_and_creates_nothing() {
    let (absent, illegal, other) = (unique_name("absent"), Str::from("b/c"), unique_name("other"));
    let answers = |page: DescribeTopicPartitionsResponse| {
        page.topics.iter().map(|topic| (topic.error_code, topic.topic_authorized_operations)).collect::<Vec<_>>()
    };
    let codes = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::INVALID_TOPIC_EXCEPTION];
    assert_eq!(answers(page(&[&illegal, &absent], 10, None)), codes.map(|code| (code, ALL_TOPIC_OPERATIONS)));
    for cursor in [(&other, 0), (&absent, -1)] {
        assert_eq!(answers(page(&[&absent], 10, Some(cursor))), [(ErrorCode::INVALID_REQUEST, NOT_ASKED)]);
    }
    assert_eq!(describe(&absent).error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}

fn init_producer_id(transactional_id: Option<Str>, present: (i64, i16), version: i16) -> (ErrorCode, i64, i16) {
    let (producer_id, producer_epoch) = present;
    let request = InitProducerIdRequest {
        transactional_id,
        transaction_timeout_ms: 1000,
        producer_id,
        producer_epoch,
        ..Default::default()
    };
    // Kafka fetches its first block of ids only when it is asked for one.
    let is_ready = |(code, ..): &(ErrorCode, i64, i16)| *code != ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
    let attempt = || Some(call(&request, version)).map(|r| (r.error_code, r.producer_id, r.producer_epoch));
    wait_for("a block of producer ids", || attempt().filter(is_ready))
}

#[test]
fn an_idempotent_producer_always_gets_a_new_id_and_epoch_0() {
    let mut ids = BTreeSet::new();
    for version in InitProducerIdRequest::VERSIONS {
        let (code, id, epoch) = init_producer_id(None, (-1, -1), version);
        assert_eq!((code, epoch), (ErrorCode::NONE, 0));
        let (code, next_id, epoch) = init_producer_id(None, (id, 4), version);
        assert_eq!((code, epoch), (ErrorCode::NONE, 0));
        assert!(id >= 0 && ids.insert(id) && ids.insert(next_id), "v{version}");
    }
}

#[test]
fn init_producer_id_refuses_an_empty_transactional_id_and_half_an_identity() {
    let refused = (ErrorCode::INVALID_REQUEST, -1, -1);
    for version in InitProducerIdRequest::VERSIONS {
        assert_eq!(init_producer_id(Some("".into()), (-1, -1), version), refused, "v{version}");
    }
    for version in 3..=*InitProducerIdRequest::VERSIONS.end() {
        assert_eq!([(5, -1), (-1, 0)].map(|half| init_producer_id(None, half, version)), [refused; 2], "v{version}");
    }
}

//! What `rights` cannot show with one request: rights that change, requests that are allowed in part, and that a denied
//! request has no effect.

use bobbin_client::Connection;
use bobbin_cluster::Operation::{self, Create, Delete, Describe, Read, Write};
use bobbin_cluster::ResourceType::{Group, Topic};
use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::delete_topics_request::DeleteTopicState;
use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::metadata_response::MetadataResponseTopic;
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::{
    ApiVersionsRequest, ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, DeleteTopicsRequest,
    DescribeAclsRequest, FetchRequest, FindCoordinatorRequest, MetadataRequest, OffsetCommitRequest,
    OffsetFetchRequest, ProduceRequest,
};
use bobbin_protocol::{ErrorCode, Str, Uuid};
use bobbin_security::Protocol;
use bobbin_tests::records::{batch_of, consume_all, fetch_request, now_ms, produce, produce_request};
use bobbin_tests::secure::{self, ADMIN, AUTHORIZER};
use bobbin_tests::{Cluster, Node, TestTopic, wait_for};

use crate::fixture::{self, add_acls, allow, deny};

const OK: ErrorCode = ErrorCode::NONE;
const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
const GROUP: &str = "g";

/// Alice has one right on `open`, none on `hidden`, and may read the group.
struct Scene {
    node: Node,
    admin: Connection,
    alice: Connection,
    open: TestTopic,
    hidden: TestTopic,
}

fn scene(right: Operation) -> Scene {
    let overrides = [AUTHORIZER, ("offsets.topic.num.partitions", "1"), ("group.consumer.assignment.interval.ms", "0")];
    let node = fixture::node(Protocol::SaslPlaintext, &overrides);
    let (open, hidden, mut admin) = (node.create_topic(1, &[]), node.create_topic(1, &[]), node.connect());
    add_acls(&mut admin, &[allow("alice", right, Topic, &open.name), allow("alice", Read, Group, GROUP)]);
    Scene { admin, alice: node.connect_as("alice"), node, open, hidden }
}

fn find_coordinator(connection: &mut Connection) -> ErrorCode {
    connection.call(&FindCoordinatorRequest { key: GROUP.into(), ..Default::default() }, 3).unwrap().error_code
}

fn topic_names(connection: &mut Connection) -> Vec<Str> {
    let topics = connection.call(&MetadataRequest { topics: None, ..Default::default() }, 12).unwrap().topics;
    topics.into_iter().filter_map(|topic| topic.name).collect()
}

/// With leave to create it.
fn ask_for(connection: &mut Connection, name: &str) -> MetadataResponseTopic {
    let request = MetadataRequest {
        topics: Some(vec![MetadataRequestTopic { name: Some(Str::copy_from(name)), ..Default::default() }]),
        allow_auto_topic_creation: true,
        include_topic_authorized_operations: true,
        ..Default::default()
    };
    connection.call(&request, 12).unwrap().topics.remove(0)
}

fn produce_codes(connection: &mut Connection, request: &ProduceRequest, version: i16) -> Vec<ErrorCode> {
    let topics = connection.call(request, version).unwrap().responses;
    topics.iter().map(|topic| topic.partition_responses[0].error_code).collect()
}

#[test]
fn a_produce_stores_only_what_it_may() {
    let Scene { node: _node, mut admin, mut alice, open, hidden } = scene(Write);
    // A transactional id needs no right while no batch is transactional.
    let mut request = produce_request(&hidden, 0, batch_of(&["no"]));
    request.transactional_id = Some("foreign".into());
    request.topic_data.extend(produce_request(&open, 0, batch_of(&["yes"])).topic_data);
    for version in [12, 13] {
        assert_eq!(produce_codes(&mut alice, &request, version), [DENIED, OK]);
    }
    let mut transactional = BatchBuilder::new(Compression::None);
    transactional.in_transaction(Some(ProducerRef { id: 1, epoch: 0 })).producer(1, 0, 0);
    request.topic_data[0].partition_data[0].records =
        Some(transactional.push(now_ms(), None, None, &[]).finish().into());
    assert_eq!(produce_codes(&mut alice, &request, 12), [ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED; 2]);
    assert_eq!([&open, &hidden].map(|topic| consume_all(&mut admin, topic, 0).len()), [2, 0]);
}

#[test]
fn a_fetch_session_does_not_outlive_its_right() {
    let Scene { node: _node, mut admin, mut alice, open, .. } = scene(Read);
    let opened = alice.call(&FetchRequest { session_epoch: 0, ..fetch_request(&open, 0, 0) }, 13).unwrap();
    assert_eq!(opened.responses[0].partitions[0].error_code, OK);
    add_acls(&mut admin, &[deny("alice", Read, Topic, &open.name)]);
    produce(&mut admin, &open, 0, &["secret"]);
    let next = FetchRequest { session_id: opened.session_id, session_epoch: 1, ..Default::default() };
    let answer = alice.call(&next, 13).unwrap().responses.remove(0).partitions.remove(0);
    assert_eq!((answer.error_code, answer.high_watermark), (DENIED, -1));
    assert!(answer.records.unwrap().into_bytes().is_empty());
}

#[test]
fn a_client_without_rights_causes_no_topic() {
    let Scene { node, mut admin, mut alice, .. } = scene(Read);
    add_acls(&mut admin, &[allow("alice", Describe, Topic, "new")]);
    assert_eq!(ask_for(&mut alice, "new").error_code, DENIED);
    assert_eq!(find_coordinator(&mut node.connect_as("bob")), ErrorCode::GROUP_AUTHORIZATION_FAILED);
    assert_eq!(topic_names(&mut admin).len(), 2);
    add_acls(&mut admin, &[allow("alice", Create, Topic, "new")]);
    assert_eq!(ask_for(&mut alice, "new").error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let created = ask_for(&mut alice, "new");
    assert_eq!(
        (created.error_code, created.topic_authorized_operations),
        (OK, 1 << Create as i32 | 1 << Describe as i32)
    );
}

#[test]
fn deleting_by_id_needs_the_right_and_reveals_no_name() {
    let Scene { node: _node, mut admin, mut alice, open, hidden } = scene(Delete);
    let ids = [hidden.id, Uuid([7; 16]), open.id];
    let topics = ids.map(|topic_id| DeleteTopicState { name: None, topic_id }).into();
    let answers = alice.call(&DeleteTopicsRequest { topics, ..Default::default() }, 6).unwrap().responses;
    let answers: Vec<_> = answers.into_iter().map(|answer| (answer.error_code, answer.name)).collect();
    assert_eq!(answers, [(DENIED, None), (ErrorCode::UNKNOWN_TOPIC_ID, None), (OK, Some(open.name))]);
    assert_eq!(topic_names(&mut admin), [hidden.name]);
}

#[test]
fn offsets_of_a_hidden_topic_can_be_neither_written_nor_seen() {
    let Scene { node: _node, mut admin, mut alice, open, hidden } = scene(Read);
    assert_eq!(find_coordinator(&mut alice), OK);
    let commit = |connection: &mut Connection, committed_offset, version| {
        let topics = [&hidden, &open].map(|topic| OffsetCommitRequestTopic {
            name: topic.name.clone(),
            topic_id: topic.id,
            partitions: vec![OffsetCommitRequestPartition { committed_offset, ..Default::default() }],
        });
        let request = OffsetCommitRequest { group_id: GROUP.into(), topics: topics.into(), ..Default::default() };
        let topics = connection.call(&request, version).unwrap().topics;
        topics.iter().map(|topic| topic.partitions[0].error_code).collect::<Vec<_>>()
    };
    let offsets = |connection: &mut Connection| {
        let all = OffsetFetchRequest { group_id: GROUP.into(), topics: None, ..Default::default() };
        let topics = connection.call(&all, 7).unwrap().topics;
        let mut offsets: Vec<_> = topics.iter().map(|topic| topic.partitions[0].committed_offset).collect();
        offsets.sort_unstable();
        offsets
    };
    wait_for("the coordinator", || (commit(&mut admin, 1, 9) == [OK, OK]).then_some(()));
    assert_eq!([commit(&mut alice, 2, 9), commit(&mut alice, 3, 10)], [[DENIED, OK]; 2]);
    assert_eq!((offsets(&mut alice), offsets(&mut admin)), (vec![3], vec![1, 3]));
}

#[test]
fn a_regular_expression_matches_what_its_member_may_describe() {
    let Scene { node, mut admin, mut alice, open, hidden } = scene(Read);
    assert_eq!(find_coordinator(&mut alice), OK);
    let mut beat = ConsumerGroupHeartbeatRequest {
        group_id: GROUP.into(),
        member_id: "alice".into(),
        rebalance_timeout_ms: 60_000,
        subscribed_topic_regex: Some(".*".into()),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    let mut next_assignment = || {
        let assignment = wait_for("an assignment", || {
            let answer = alice.call(&beat, 1).unwrap();
            beat.member_epoch = answer.member_epoch;
            answer.assignment
        });
        assignment.topic_partitions.iter().map(|topic| topic.topic_id).collect::<Vec<_>>()
    };
    assert_eq!(next_assignment(), [open.id]);
    add_acls(&mut admin, &[allow("alice", Read, Topic, &hidden.name), deny("alice", Describe, Topic, &open.name)]);
    wait_for("the other topic alone", || (next_assignment() == [hidden.id]).then_some(()));

    add_acls(&mut admin, &[allow("bob", Describe, Group, GROUP)]);
    let describe = ConsumerGroupDescribeRequest { group_ids: vec![GROUP.into()], ..Default::default() };
    let group = node.connect_as("bob").call(&describe, 1).unwrap().groups.remove(0);
    assert_eq!((group.error_code, group.members.len()), (DENIED, 0));
}

#[test]
fn a_controller_that_lacks_the_acls_serves_only_super_users() {
    let protocol = Protocol::SaslPlaintext;
    let open_by_default = [AUTHORIZER, ("allow.everyone.if.no.acl.found", "true")];
    let mut cluster = Cluster::builder(3).secured(protocol).overrides(&open_by_default).prepare();
    // One voter of three never gets any metadata.
    cluster.node_mut(1).begin_restart(&[]);
    let address = cluster.controller_address(1);
    let connect =
        |user| wait_for("the listener", || secure::try_connect(address, &secure::client(protocol, user)).ok());
    let any = 1;
    let list = DescribeAclsRequest {
        resource_type_filter: any,
        pattern_type_filter: any,
        operation: any,
        permission_type: any,
        ..Default::default()
    };
    let mut alice = connect("alice");
    assert_eq!(alice.call(&ApiVersionsRequest::default(), 2).unwrap().error_code, OK);
    assert!(alice.call(&list, 3).unwrap_err().is_closed());
    assert_eq!(connect(ADMIN).call(&list, 3).unwrap().error_code, OK);
}

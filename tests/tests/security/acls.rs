//! The requests that manage ACLs. Those on a [`Guarded`] broker pass against Kafka too.

use bobbin_client::Connection;
use bobbin_cluster::Operation::{Describe, Read};
use bobbin_cluster::ResourceType::{Cluster, Group, Topic};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::create_acls_request::AclCreation;
use bobbin_protocol::messages::delete_acls_request::DeleteAclsFilter;
use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, MetadataRequest};
use bobbin_security::Protocol;
use bobbin_tests::{Node, secure, wait_for};

use crate::fixture::{self, add_acls, allow, deny};
use crate::guarded::{ANY, Guarded, any_acl, describe_acls, describe_request};
use crate::quota_admin;

const MATCH: i8 = 2;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;

fn prefixed(acl: AclCreation) -> AclCreation {
    AclCreation { resource_pattern_type: PREFIXED, ..acl }
}

fn named(pattern_type_filter: i8, name: &'static str) -> DeleteAclsFilter {
    DeleteAclsFilter { pattern_type_filter, resource_name_filter: Some(name.into()), ..any_acl() }
}

fn may_describe(connection: &mut Connection, topic: &'static str) -> bool {
    let topics = Some(vec![MetadataRequestTopic { name: Some(topic.into()), ..Default::default() }]);
    let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
    connection.call(&request, 12).unwrap().topics[0].error_code != ErrorCode::TOPIC_AUTHORIZATION_FAILED
}

#[test]
fn filters_find_acls_by_each_part() {
    let mut broker = Guarded::get();
    broker.set_acls(&[
        allow("alice", Read, Topic, "orders"),
        prefixed(allow("bob", Read, Topic, "ord")),
        prefixed(allow("bob", Read, Topic, "orders-eu")),
        allow("*", Describe, Topic, "*"),
        AclCreation { host: "10.0.0.1".into(), ..deny("alice", Read, Group, "ord") },
    ]);
    let cases: [(_, &[&str]); 11] = [
        (named(ANY, "ord"), &["ord", "ord"]),
        (named(LITERAL, "orders"), &["orders"]),
        (named(PREFIXED, "orders"), &[]),
        (named(MATCH, "orders"), &["*", "ord", "orders"]),
        (DeleteAclsFilter { resource_type_filter: Group as i8, ..any_acl() }, &["ord"]),
        (DeleteAclsFilter { principal_filter: Some("User:alice".into()), ..any_acl() }, &["ord", "orders"]),
        (DeleteAclsFilter { principal_filter: Some("User:*".into()), ..named(MATCH, "orders") }, &["*"]),
        (DeleteAclsFilter { host_filter: Some("10.0.0.1".into()), ..any_acl() }, &["ord"]),
        (DeleteAclsFilter { operation: Describe as i8, ..any_acl() }, &["*"]),
        (DeleteAclsFilter { permission_type: 2, ..any_acl() }, &["ord"]),
        (DeleteAclsFilter { operation: 99, ..any_acl() }, &[]),
    ];
    for (filter, expected) in cases {
        assert_eq!(describe_acls(&mut broker.admin, filter.clone()), expected, "{filter:?}");
    }

    let filters = vec![named(MATCH, "orders"), DeleteAclsFilter { operation: 99, ..any_acl() }, named(LITERAL, "*")];
    let results = broker.admin.call(&DeleteAclsRequest { filters }, 3).unwrap().filter_results;
    let results: Vec<_> = results.iter().map(|result| (result.error_code, result.matching_acls.len())).collect();
    assert_eq!(results, [(ErrorCode::NONE, 3), (ErrorCode::INVALID_REQUEST, 0), (ErrorCode::NONE, 1)]);
    broker.await_acls(2);
    assert_eq!(describe_acls(&mut broker.admin, any_acl()), ["ord", "orders-eu"]);
}

#[test]
fn a_bad_acl_is_refused_by_itself_and_a_repeated_one_is_kept_once() {
    let mut broker = Guarded::get();
    let good = || allow("alice", Read, Topic, "t");
    let cases = [
        (good(), ""),
        (allow("alice", Read, Cluster, "other"), "The only valid name for the CLUSTER resource is kafka-cluster"),
        (allow("alice", Read, Topic, ""), "Invalid empty resource name"),
        (AclCreation { principal: "alice".into(), ..good() }, "Could not parse principal from `alice`"),
        (AclCreation { host: "".into(), ..good() }, "Host pattern cannot be null or empty"),
        (AclCreation { host: "10.0.0.0/33".into(), ..good() }, "Invalid CIDR notation '10.0.0.0/33'"),
        (AclCreation { operation: 99, ..good() }, "Invalid operation UNKNOWN"),
        (AclCreation { resource_type: 99, ..good() }, "Invalid resourceType UNKNOWN"),
        (good(), ""),
    ];
    let request = CreateAclsRequest { creations: cases.iter().map(|(acl, _)| acl.clone()).collect() };
    let results = broker.admin.call(&request, 3).unwrap().results;
    assert_eq!(results.len(), cases.len());
    for (result, (acl, message)) in results.into_iter().zip(cases) {
        let code = if message.is_empty() { ErrorCode::NONE } else { ErrorCode::INVALID_REQUEST };
        let is_as_expected = result.error_message.as_deref().unwrap_or_default().starts_with(message);
        assert!(result.error_code == code && is_as_expected, "{acl:?} gave {result:?}");
    }
    broker.await_acls(1);
}

#[test]
fn an_acl_applies_by_its_pattern_its_principal_and_its_host() {
    let mut broker = Guarded::get();
    let from = |host: &'static str, name| AclCreation { host: host.into(), ..allow("alice", Read, Topic, name) };
    broker.set_acls(&[
        prefixed(allow("*", Read, Topic, "open-")),
        prefixed(deny("alice", Describe, Topic, "open-not")),
        from("127.0.0.1", "here"),
        from("127.0.0.0/8", "near"),
        from("10.0.0.0/8", "far"),
        from("localhost", "by-name"),
    ]);
    let topics = ["open-1", "open", "open-not-1", "here", "here-too", "near", "far", "by-name"];
    let visible_to = |user| {
        let mut connection = broker.connect_as(user);
        topics.into_iter().filter(|topic| may_describe(&mut connection, topic)).collect::<Vec<_>>()
    };
    assert_eq!(visible_to("alice"), ["open-1", "here", "near"]);
    assert_eq!(visible_to("bob"), ["open-1", "open-not-1"]);
}

#[test]
fn acls_outlive_a_crash() {
    let mut node = fixture::node(Protocol::SaslPlaintext, &[secure::AUTHORIZER]);
    add_acls(&mut node.connect(), &[allow("alice", Read, Topic, "kept"), allow("alice", Read, Topic, "gone")]);
    node.connect().call(&DeleteAclsRequest { filters: vec![named(ANY, "gone")] }, 3).unwrap();
    // The first start replays the entries, and the second reads the snapshot that the first wrote.
    for _ in 0..2 {
        node.kill();
        node.restart(&[]);
        assert_eq!(["kept", "gone"].map(|topic| may_describe(&mut node.connect_as("alice"), topic)), [true, false]);
    }
}

#[test]
fn without_an_authorizer_no_acl_is_taken() {
    let node = Node::start(&[]);
    let mut connection = node.connect();
    let creations = vec![allow("alice", Read, Topic, "t")];
    let codes = [
        connection.call(&CreateAclsRequest { creations }, 1).unwrap().results[0].error_code,
        connection.call(&describe_request(any_acl()), 1).unwrap().error_code,
        connection.call(&DeleteAclsRequest { filters: vec![any_acl()] }, 1).unwrap().filter_results[0].error_code,
    ];
    assert_eq!(codes, [ErrorCode::SECURITY_DISABLED; 3]);
}

#[test]
fn a_change_through_any_node_holds_on_every_node() {
    let cluster =
        bobbin_tests::Cluster::builder(2).secured(Protocol::SaslPlaintext).overrides(&[secure::AUTHORIZER]).start();
    let mut open = [1, 2].map(|id| cluster.connect_as(id, "alice"));
    let mut await_right = |has_it| {
        wait_for("both nodes to agree", || open.iter_mut().all(|it| may_describe(it, "t") == has_it).then_some(()));
    };
    for id in [1, 2] {
        let mut admin = cluster.connect(id);
        add_acls(&mut admin, &[allow("alice", Read, Topic, "t")]);
        await_right(true);
        let deleted = admin.call(&DeleteAclsRequest { filters: vec![any_acl()] }, 3).unwrap().filter_results;
        assert_eq!(deleted[0].matching_acls.len(), 1);
        await_right(false);

        let quota = quota_admin::entry(&[("user", None)], &[("request_percentage", Some(f64::from(1000 + id)))]);
        assert_eq!(quota_admin::alter(&mut admin, vec![quota], false).0, ErrorCode::NONE);
        let mut other = cluster.connect(3 - id);
        wait_for("the quota", || {
            (quota_admin::describe(&mut other, &[], false) == Ok(vec![i64::from(1000 + id)])).then_some(())
        });
    }
}

//! What the audit log says of denials and failed logins, and what it never says.

use bobbin_protocol::messages::DeleteGroupsRequest;
use bobbin_protocol::{ErrorCode, Str};
use bobbin_security::Protocol;
use bobbin_tests::configs::{BROKER_LOGGER, SET, alter};
use bobbin_tests::{Node, secure};

use crate::fixture::node;
use crate::login::{authenticate, connect, is_served, refusal, settings, shake_hands};
use crate::scram;

/// Each is denied.
fn delete_groups(node: &Node, user: &str, groups_names: Vec<Str>) {
    let results = node.connect_as(user).call(&DeleteGroupsRequest { groups_names }, 2).unwrap().results;
    assert!(results.iter().all(|result| result.error_code == ErrorCode::GROUP_AUTHORIZATION_FAILED));
}

#[test]
fn a_denial_names_who_wanted_what_and_a_flood_is_cut_short() {
    let node = node(Protocol::SaslPlaintext, &[secure::AUTHORIZER]);
    delete_groups(&node, "alice", vec!["a\"\nforged line".into()]);
    node.await_log(
        r#"denied: principal="User:alice" host=127.0.0.1 request=DeleteGroups operation=Delete resource=Group name="a\"\nforged line""#,
    );

    delete_groups(&node, "bob", (0..5000).map(|index| format!("flood-{index}").into()).collect());
    assert!((90..1000).contains(&node.log().matches("flood-").count()));

    alter(&mut node.connect(), (BROKER_LOGGER, "1"), &[(SET, "bobbin.broker.security.audit", "WARN")]);
    delete_groups(&node, "carol", vec!["unrecorded".into()]);
    assert!(!node.log().contains("unrecorded"));
}

#[test]
fn every_way_to_fail_a_login_is_recorded_without_the_password() {
    let node = node(Protocol::SaslPlaintext, &[("connection.failed.authentication.delay.ms", "0")]);
    let recorded = |mechanism: &str, reason: &str| {
        node.await_log(reason);
        let log = node.log();
        let line = log.lines().find(|line| line.contains(reason)).unwrap();
        assert!(line.contains("login failed: listener=CLIENT address=127.0.0.1:"), "{line}");
        assert!(line.contains(&format!("mechanism=\"{mechanism}\"")), "{line}");
    };
    for (mechanism, user) in [("PLAIN", "alice"), ("SCRAM-SHA-256", "mallory")] {
        refusal(secure::try_connect(node.address(), &settings(Protocol::SaslPlaintext, mechanism, user, "hunter2")));
        recorded(mechanism, user);
    }

    shake_hands(&mut connect(node.address()), "MAGIC\nforged line", 1);
    recorded("none", r"the listener has no mechanism MAGIC\nforged line");

    assert!(!is_served(&mut connect(node.address())));
    recorded("none", "it sent Metadata before it had logged in");

    assert_eq!(
        scram::alter(&mut node.connect(), &[], &[scram::upsertion("bob", "SCRAM-SHA-512", "x", 4096)]),
        [ErrorCode::NONE]
    );
    let mut connection = connect(node.address());
    shake_hands(&mut connection, "SCRAM-SHA-512", 1);
    assert_eq!(authenticate(&mut connection, "n,,n=bob,r=nonce", 2).error_code, ErrorCode::NONE);
    drop(connection);
    recorded("SCRAM-SHA-512", "the connection ended midway");

    assert!(!node.log().contains("hunter2") && !node.log().contains("\nforged line"));
}

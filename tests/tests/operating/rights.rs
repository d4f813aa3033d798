//! `bobbin acl` and `bobbin user`, judged by what a client can do afterwards.

use std::io::Write;
use std::process::{Command, Stdio};

use bobbin_protocol::ErrorCode;
use bobbin_security::Protocol;
use bobbin_tests::records::{batch_of, produce_request};
use bobbin_tests::{Node, bobbin_binary, secure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

const PROTOCOL: Protocol = Protocol::SaslPlaintext;

fn secured() -> Node {
    let overrides = [secure::AUTHORIZER, ("connection.failed.authentication.delay.ms", "0")];
    Node::builder().secured(PROTOCOL).overrides(&overrides).start()
}

/// The exit code, and all that was printed. `words` are split at spaces.
fn run_as(node: &Node, user: &str, words: &str, input: &str) -> (i32, String) {
    let mut config = NamedTempFile::new().unwrap();
    secure::client(PROTOCOL, user).iter().for_each(|(key, value)| writeln!(config, "{key}={value}").unwrap());
    let mut stdin = NamedTempFile::new().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    let mut command = Command::new(bobbin_binary());
    command.args(words.split(' ')).args(["--bootstrap-server", &node.address().to_string(), "--command-config"]);
    let output = command.arg(config.path()).stdin(Stdio::from(stdin.reopen().unwrap())).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn succeed(node: &Node, words: &str, input: &str) -> Value {
    let (code, output) = run_as(node, secure::ADMIN, &format!("{words} --json"), input);
    assert_eq!(code, 0, "{words}: {output}");
    serde_json::from_str(&output).unwrap()
}

#[track_caller]
fn expect((code, output): (i32, String), wanted_code: i32, text: &str) {
    assert!(code == wanted_code && output.contains(text), "exit code {code}: {output}");
}

#[test]
fn acls_are_added_found_and_removed_and_each_step_takes_effect() {
    let node = secured();
    let topic = node.create_topic(1, &[]);
    let (name, prefix) = (&*topic.name, &topic.name[..2]);
    let may_write = || {
        let response = node.connect_as("alice").call(&produce_request(&topic, 0, batch_of(&["x"])), 9).unwrap();
        response.responses[0].partition_responses[0].error_code == ErrorCode::NONE
    };
    let count = |words: &str| succeed(&node, words, "").as_array().unwrap().len();
    assert!(!may_write());

    assert_eq!(count(&format!("acl allow User:alice --producer --topic {prefix} --prefixed")), 3);
    assert_eq!(count("acl allow User:bob --consumer --topic other --group billing"), 3);
    assert!(may_write());
    let denial = format!("User:* --operation write --topic {name} --host 127.0.0.0/8");
    let denied = json!([{
        "principal": "User:*", "permission": "deny", "operation": "write",
        "resource_type": "topic", "name": name, "pattern": "literal", "host": "127.0.0.0/8",
    }]);
    assert_eq!(succeed(&node, &format!("acl deny {denial}"), ""), denied);
    assert!(!may_write());

    assert_eq!(count("acl list"), 7);
    assert_eq!(count(&format!("acl list --topic {name}")), 4);
    assert_eq!(count("acl list --group billing"), 1);
    assert_eq!(succeed(&node, "acl list --principal User:carol", ""), denied);
    expect(run_as(&node, "alice", "acl list", ""), 1, "this needs Describe on the cluster");
    expect(run_as(&node, "alice", "acl clear User:bob", ""), 1, "this needs Alter on the cluster");

    expect(run_as(&node, secure::ADMIN, &format!("acl remove {denial}"), ""), 1, "there is no such ACL");
    assert_eq!(succeed(&node, &format!("acl remove --deny {denial}"), ""), denied);
    assert!(may_write());
    assert_eq!(count("acl clear User:alice"), 3);
    assert!(!may_write());
    assert_eq!(count("acl list"), 3);
}

#[test]
fn an_acl_that_would_never_apply_is_refused() {
    let node = secured();
    for (words, why) in [
        ("alice --operation read --topic t", "such as User:alice"),
        ("user:alice --operation read --topic t", "write its type as User"),
        ("User:alice --operation read --topic t --host example.com", "give an IP address"),
        ("User:alice --operation read --topic orders-*", "add --prefixed"),
        ("User:alice --operation read --topic * --prefixed", "only alone"),
        ("User:alice --operation write --group g", "a group has no operation write"),
        ("User:alice --producer --topic t --group g", "no operation on --group"),
        ("User:alice --topic t", "--operation"),
        ("User:alice --operation read", "--topic"),
    ] {
        expect(run_as(&node, secure::ADMIN, &format!("acl deny {words}"), ""), 2, why);
    }
    assert_eq!(succeed(&node, "acl list", ""), json!([]));
}

#[test]
fn a_user_logs_in_with_the_latest_password_until_deleted() {
    let node = secured();
    let logins = |password| {
        ["SCRAM-SHA-256", "SCRAM-SHA-512"].map(|mechanism| {
            let mut properties = secure::client(PROTOCOL, "erin");
            secure::set_login(&mut properties, mechanism, "erin", password);
            secure::try_connect(node.address(), &properties).is_ok()
        })
    };
    succeed(&node, "user set erin", "first é\r\n");
    assert_eq!(logins("first é"), [true, true]);
    succeed(&node, "user set erin --mechanism scram-sha-512 --iterations 4100", "second");
    assert_eq!([logins("first é"), logins("second")], [[true, false], [false, true]]);
    let listed = json!([
        {"user": "erin", "mechanism": "SCRAM-SHA-256", "iterations": 4096},
        {"user": "erin", "mechanism": "SCRAM-SHA-512", "iterations": 4100},
    ]);
    assert_eq!(succeed(&node, "user list", ""), listed);

    expect(run_as(&node, secure::ADMIN, "user set erin", "\n"), 2, "the password is empty");
    expect(run_as(&node, secure::ADMIN, "user set erin", "two\nlines\n"), 2, "one line");
    expect(run_as(&node, "alice", "user delete erin", ""), 1, "this needs Alter on the cluster");

    succeed(&node, "user delete erin --mechanism SCRAM-SHA-256", "");
    assert_eq!(succeed(&node, "user delete erin", ""), json!([{"user": "erin", "mechanism": "SCRAM-SHA-512"}]));
    assert_eq!(logins("second"), [false, false]);
    expect(run_as(&node, secure::ADMIN, "user delete erin", ""), 1, "has no such password");
}

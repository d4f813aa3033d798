//! Logins, sessions and rights.

use std::net::Ipv4Addr;

use bobbin_client::Connection;
use bobbin_cluster::{CLUSTER_NAME, Operation, Pattern, Permission, ResourceType};
use bobbin_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use bobbin_protocol::messages::create_acls_request::AclCreation;
use bobbin_protocol::messages::{AlterUserScramCredentialsRequest, CreateAclsRequest};
use bobbin_protocol::{ErrorCode, Offset, Str};
use bobbin_security::Protocol;
use bobbin_tests::metrics::ADMIN;
use bobbin_tests::records::produce;
use bobbin_tests::{Cluster, Node, PATIENCE, TestTopic, secure, wait_for};

use super::browser::{Browser, assert_hides, assert_shows};

const PAGES: [&str; 8] = ["/", "/nodes", "/topics", "/topic", "/records", "/record", "/groups", "/group"];
const ELSEWHERE: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

fn start(protocol: Protocol, overrides: &[(&str, &str)]) -> Node {
    let common = [ADMIN, ("offsets.topic.num.partitions", "2"), ("connection.failed.authentication.delay.ms", "0")];
    Node::builder().secured(protocol).overrides(&common).overrides(overrides).start()
}

fn allow(operation: Operation, kind: ResourceType, name: &str) -> AclCreation {
    AclCreation {
        resource_type: kind as i8,
        resource_name: Str::copy_from(name),
        resource_pattern_type: Pattern::Literal as i8,
        principal: "User:alice".into(),
        host: "*".into(),
        operation: operation as i8,
        permission_type: Permission::Allow as i8,
    }
}

fn add_acls(admin: &mut Connection, creations: Vec<AclCreation>) {
    let results = admin.call(&CreateAclsRequest { creations }, 3).unwrap().results;
    assert!(results.iter().all(|result| result.error_code == ErrorCode::NONE), "{results:?}");
}

fn commit(node: &Node, group: &str, topics: &[&TestTopic]) {
    let security = secure::load(&secure::client(Protocol::SaslSsl, secure::ADMIN));
    let bootstrap = vec![node.address().to_string()];
    let options = bobbin_client::Options { bootstrap, security, timeout: PATIENCE, client_id: "tester".to_owned() };
    let offsets = topics.iter().map(|topic| (bobbin_client::TopicPartition::new(&topic.name, 0), Offset(0))).collect();
    bobbin_client::groups::commit(&mut bobbin_client::Cluster::connect(options).unwrap(), group, &offsets).unwrap();
}

#[test]
fn nothing_shows_before_a_login_or_after_it_ends() {
    let node = start(Protocol::SaslPlaintext, &[]);
    let mut browser = Browser::new(&node);
    assert!(PAGES.iter().all(|page| browser.get(page).leads_to_login()));
    assert_hides(&browser.read("/login"), "Node");
    assert_eq!(browser.sign_in("alice", "not-hers").status, 403);
    node.await_log("wrong name or password for user alice");
    assert!(browser.get("/").leads_to_login());

    let reply = browser.sign_in("alice", "alice-secret");
    assert!(reply.header("set-cookie").unwrap().ends_with("; HttpOnly; SameSite=Strict"), "{reply:?}");
    browser.await_text("/", "alice Sign out Healthy");
    let copy = browser.clone();
    assert_eq!(browser.post("/logout", "").status, 303);
    assert!(copy.get("/").leads_to_login());
    ["not-hers", "alice-secret"].into_iter().for_each(|password| assert_hides(&node.log(), password));

    browser.headers = "Origin: https://localhost\r\n";
    assert!(browser.sign_in("alice", "alice-secret").header("set-cookie").unwrap().ends_with("; Secure"));
    for headers in ["Origin: http://localhost:1\r\n", "Origin: null\r\n", "Sec-Fetch-Site: same-site\r\n"] {
        browser.headers = headers;
        assert_eq!([browser.post("/logout", "").status, browser.sign_in("bob", "bob-secret").status], [403; 2]);
    }
    assert_shows(&browser.read("/"), "alice Sign out");
}

#[test]
fn a_user_sees_what_the_acls_allow_from_the_browsers_address() {
    use {Operation::*, ResourceType::*};
    let node = start(Protocol::SaslSsl, &[secure::AUTHORIZER]);
    let ([read, described, hidden], mut admin) = ([(); 3].map(|()| node.create_topic(1, &[])), node.connect());
    for topic in [&read, &described, &hidden] {
        produce(&mut admin, topic, 0, &["contents"]);
    }
    commit(&node, "hers", &[&read, &hidden]);
    commit(&node, "theirs", &[&read]);
    let denial = AclCreation {
        host: "127.0.0.2".into(),
        permission_type: Permission::Deny as i8,
        ..allow(All, Topic, &read.name)
    };
    let rights = [(Describe, Group, "hers"), (Describe, Topic, &described.name), (Read, Topic, &read.name)];
    add_acls(
        &mut admin,
        [denial].into_iter().chain(rights.map(|(what, kind, name)| allow(what, kind, name))).collect(),
    );

    let mut alice = Browser::new(&node).signed_in("alice");
    let topics = alice.await_text("/topics", &format!("{} In sync 1 1 1 –", read.name));
    assert_shows(&topics, "Topics 2");
    assert_hides(&topics, &hidden.name);
    assert_hides(&topics, "Overview");
    assert_eq!(alice.get("/").header("location"), Some("topics"));
    assert_shows(&alice.read(&format!("/records?topic={}", read.name)), "contents");
    assert_hides(&alice.read(&format!("/topic?name={}", described.name)), "Settings");
    assert_shows(&alice.read("/groups"), "Groups 1 Filter Group State Members Partitions Lag hers Empty 0 1 1");
    assert_hides(&alice.read("/group?name=hers"), &hidden.name);
    for path in [
        "/nodes".to_owned(),
        "/group?name=theirs".to_owned(),
        "/topic?name=absent".to_owned(),
        format!("/topic?name={}", hidden.name),
        format!("/records?topic={}", described.name),
        format!("/record?topic={}&offset=0", described.name),
    ] {
        assert_eq!(alice.get(&path).status, 403, "{path}");
    }

    alice.from = ELSEWHERE;
    assert_eq!(alice.get(&format!("/records?topic={}", read.name)).status, 403);
    node.await_log("127.0.0.2");
    ["/topics", "/group?name=hers"].into_iter().for_each(|path| assert_hides(&alice.read(path), &read.name));

    add_acls(&mut admin, vec![allow(Describe, Cluster, CLUSTER_NAME)]);
    assert_hides(&alice.await_text("/", "Healthy"), &hidden.name);
    assert_shows(&alice.read("/groups"), "theirs Empty – – –");
}

#[test]
fn a_scram_user_signs_in_at_the_first_try_and_is_out_once_deleted() {
    let (user, password) = ("eve=<b>", "a \"b\"; c\\&é");
    let node = start(Protocol::SaslPlaintext, &[]);
    let (mut admin, mut browser, name) = (node.connect(), Browser::new(&node), Str::from_static(user));
    let salted_password = bobbin_security::sasl::ScramHash::Sha512.salted_password(password, b"salt", 4096).into();
    let (mechanism, iterations, salt) = (2, 4096, b"salt"[..].into());
    let upsertions =
        vec![ScramCredentialUpsertion { name: name.clone(), mechanism, iterations, salt, salted_password }];
    admin.call(&AlterUserScramCredentialsRequest { upsertions, ..Default::default() }, 0).unwrap();
    assert_eq!(browser.sign_in(user, password).status, 303);
    assert_shows(&browser.read("/topics"), "eve=&lt;b&gt; Sign out");
    node.await_log("signed in to the console");
    assert_hides(&node.log(), "login failed");

    let deletions = vec![ScramCredentialDeletion { name, mechanism }];
    admin.call(&AlterUserScramCredentialsRequest { deletions, ..Default::default() }, 0).unwrap();
    wait_for("the session to end", || browser.get("/topics").leads_to_login().then_some(()));
}

#[test]
fn an_address_that_guesses_is_made_to_wait() {
    let node = start(Protocol::SaslPlaintext, &[]);
    let browser = Browser::new(&node);
    let statuses: Vec<_> = std::thread::scope(|scope| {
        let guesses: Vec<_> =
            (0..30).map(|_| scope.spawn(|| browser.clone().sign_in("alice", "guess").status)).collect();
        guesses.into_iter().map(|guess| guess.join().unwrap()).collect()
    });
    let count = |status| statuses.iter().filter(|it| **it == status).count();
    assert!(count(403) >= 10 && count(429) >= 10 && count(403) + count(429) == 30, "{statuses:?}");
}

#[test]
fn the_console_is_closed_where_no_password_gets_in() {
    for node in [start(Protocol::Ssl, &[]), Node::start(&[ADMIN, secure::AUTHORIZER])] {
        let mut browser = Browser::new(&node);
        assert!(PAGES.iter().all(|page| browser.get(page).status == 403));
        assert_shows(&browser.get("/").text(), "needs one with SCRAM or PLAIN");
        assert_eq!(browser.sign_in("admin", "admin-secret").header("set-cookie"), None);
        assert_eq!(browser.get("/metrics").status, 200);
    }
}

#[test]
fn a_refusal_that_the_listener_holds_back_is_not_taken_for_an_outage() {
    let slow = [("connection.failed.authentication.delay.ms", "1200"), ("sasl.enabled.mechanisms", "PLAIN")];
    let node = start(Protocol::SaslPlaintext, &slow);
    assert_eq!(Browser::new(&node).sign_in("alice", "not-hers").status, 403);
    node.await_log("wrong name or password for user alice");
}

#[test]
fn only_the_log_tells_why_a_password_cannot_be_checked() {
    let another = bobbin_security::tls::Authority::new("Another");
    let pem = another.pem();
    let mut node = Node::builder().secured(Protocol::SaslSsl).overrides(&[ADMIN]).prepare();
    node.restart(&[("listener.name.client.ssl.truststore.certificates", &pem)]);
    let reply = Browser::new(&node).sign_in("nobody", "nothing");
    assert_eq!(reply.status, 503);
    assert_shows(&reply.text(), "cannot check passwords");
    assert_hides(&reply.text(), &node.address().to_string());
    node.await_log("trust store must hold");
}

#[test]
fn tries_at_a_node_that_is_starting_do_not_count_as_guesses() {
    let mut cluster = Cluster::builder(3).secured(Protocol::SaslPlaintext).overrides(&[ADMIN]).prepare();
    cluster.node_mut(1).begin_restart(&[]);
    cluster.node(1).await_log("admin listening on");
    let mut browser = Browser::new(cluster.node(1));
    assert_eq!([(); 15].map(|()| browser.sign_in("alice", "alice-secret").status), [503; 15]);
}

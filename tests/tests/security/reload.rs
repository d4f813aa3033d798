//! New certificates and users on a node that keeps running.

use std::fs;
use std::path::{Path, PathBuf};

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::MetadataRequest;
use bobbin_security::Protocol;
use bobbin_security::tls::{Authority, Issued};
use bobbin_tests::configs::{self, BROKER, DELETE, Resource, SET};
use bobbin_tests::secure::{self, ADMIN, HOSTS, authority};
use bobbin_tests::{Cluster, Node, wait_for};
use tempfile::TempDir;

use crate::fixture;

const NODE: Resource = (BROKER, "1");
const LOCATION: &str = "listener.name.client.ssl.keystore.location";

/// Puts it in place in one step, as a careful operator does.
fn store(dir: &TempDir, name: &str, issued: &Issued) -> PathBuf {
    let (draft, path) = (dir.path().join("draft"), dir.path().join(name));
    fs::write(&draft, format!("{}{}", issued.key_pem, issued.chain_pem)).unwrap();
    fs::rename(draft, &path).unwrap();
    path
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn node_with(keystore: &Path) -> Node {
    let builder =
        Node::builder().secured(Protocol::SaslSsl).unset("ssl.keystore.key").unset("ssl.keystore.certificate.chain");
    builder.overrides(&[("ssl.keystore.location", text(keystore))]).start()
}

fn certificate(node: &Node) -> Vec<u8> {
    node.connect().tls().unwrap().peer_certificates().unwrap()[0].to_vec()
}

#[test]
fn a_replaced_file_serves_new_connections_and_a_broken_one_does_not() {
    let dir = TempDir::new().unwrap();
    let path = store(&dir, "node.pem", &authority().issue(ADMIN, HOSTS));
    let node = node_with(&path);
    let (first, mut earlier) = (certificate(&node), node.connect());

    fs::write(&path, "half a file").unwrap();
    node.await_log("cannot reload, so the old settings stay in use: listener CLIENT: ssl.keystore.location");
    assert_eq!(certificate(&node), first);

    store(&dir, "node.pem", &authority().issue(ADMIN, HOSTS));
    wait_for("the new certificate", || (certificate(&node) != first).then_some(()));
    earlier.call(&MetadataRequest::default(), 12).unwrap();
}

#[test]
fn an_altered_store_is_in_use_at_once_and_after_a_restart() {
    let dir = TempDir::new().unwrap();
    let [old, new] = ["old.pem", "new.pem"].map(|name| store(&dir, name, &authority().issue(ADMIN, HOSTS)));
    let mut node = node_with(&old);
    let first = certificate(&node);
    configs::alter(&mut node.connect(), NODE, &[(SET, LOCATION, text(&new))]);
    let second = certificate(&node);
    assert_ne!(second, first);

    node.terminate();
    node.restart(&[]);
    assert_eq!(certificate(&node), second);
    configs::alter(&mut node.connect(), NODE, &[(DELETE, LOCATION, "")]);
    assert_eq!(certificate(&node), first);
}

#[test]
fn a_store_that_would_not_do_is_refused_and_not_kept() {
    let dir = TempDir::new().unwrap();
    let node = node_with(&store(&dir, "node.pem", &authority().issue(ADMIN, HOSTS)));
    let (first, mut admin) = (certificate(&node), node.connect());
    for (path, why) in [
        (dir.path().join("missing.pem"), "missing.pem"),
        (store(&dir, "subject.pem", &authority().issue("other", HOSTS)), "ssl.allow.dn.changes"),
        (store(&dir, "names.pem", &authority().issue(ADMIN, &HOSTS[..1])), "ssl.allow.san.changes"),
    ] {
        let (code, message) = configs::try_alter(&mut admin, NODE, &[(SET, LOCATION, text(&path))]).unwrap_err();
        assert!(code == ErrorCode::INVALID_REQUEST && message.contains(why), "{code:?}: {message}");
    }
    assert_eq!((configs::describe(&mut admin, NODE, LOCATION), certificate(&node)), (None, first));
}

#[test]
fn a_certificate_that_other_nodes_would_not_trust_is_refused() {
    let cluster = Cluster::builder(1).secured(Protocol::Ssl).start();
    let foreign = Authority::new("Others").issue(ADMIN, HOSTS);
    let edits = [
        (SET, "listener.name.controller.ssl.keystore.key", &*foreign.key_pem),
        (SET, "listener.name.controller.ssl.keystore.certificate.chain", &*foreign.chain_pem),
    ];
    let (_, message) = configs::try_alter(&mut cluster.connect(1), NODE, &edits).unwrap_err();
    assert!(message.contains("two nodes with these stores could not connect"), "{message}");
}

#[test]
fn plain_users_can_change_and_their_passwords_show_nowhere() {
    let node = fixture::node(Protocol::SaslPlaintext, &[]);
    let mut admin = node.connect();
    configs::alter(&mut admin, (configs::BROKER_LOGGER, "1"), &[(SET, "bobbin.broker", "TRACE")]);
    let key = "listener.name.client.plain.sasl.jaas.config";
    let users = r#"org.apache.kafka.common.security.plain.PlainLoginModule required user_erin="erin-secret";"#;
    let (_, refusal) = configs::try_alter(&mut admin, NODE, &[(SET, key, users.trim_end_matches(';'))]).unwrap_err();
    configs::alter(&mut admin, NODE, &[(SET, key, users)]);

    node.connect_as("erin");
    assert!(secure::try_connect(node.address(), &secure::client(Protocol::SaslPlaintext, "alice")).is_err());
    let described = configs::describe(&mut admin, NODE, key).unwrap();
    let said = format!("{refusal} {described:?} {}", node.log());
    assert!(described.is_sensitive && !said.contains("-secret"), "{said}");
}

#[test]
fn a_stored_setting_that_cannot_be_loaded_stops_the_start_unless_the_operator_says_otherwise() {
    let dir = TempDir::new().unwrap();
    let [old, new] = ["old.pem", "new.pem"].map(|name| store(&dir, name, &authority().issue(ADMIN, HOSTS)));
    let mut node = node_with(&old);
    let users = r#"org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="admin-secret";"#;
    let edits = [(SET, LOCATION, text(&new)), (SET, "listener.name.client.plain.sasl.jaas.config", users)];
    configs::alter(&mut node.connect(), NODE, &edits);
    node.terminate();
    fs::remove_file(&new).unwrap();
    let log = node.refused_start(&[]);
    assert!(log.contains("new.pem") && log.contains("dynamic.security.fallback=true"), "{log}");

    node.restart(&[("dynamic.security.fallback", "true")]);
    node.await_log("dynamic.security.fallback is on");
    configs::alter(&mut node.connect(), NODE, &[(DELETE, LOCATION, "")]);
    node.terminate();
    node.restart(&[("dynamic.security.fallback", "false")]);
    node.connect();
    assert!(secure::try_connect(node.address(), &secure::client(Protocol::SaslSsl, "alice")).is_err());
}

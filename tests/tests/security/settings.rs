//! Security settings in the forms that operators give them.

use std::fs;

use bobbin_security::Protocol;
use bobbin_tests::{Node, metrics, secure};
use tempfile::TempDir;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const INLINE: &str = "listener.name.client.plain.sasl.jaas.config";

fn admits(node: &Node, user: &str) -> bool {
    secure::try_connect(node.address(), &secure::client(Protocol::SaslPlaintext, user)).is_ok()
}

#[test]
fn users_come_from_the_jaas_file_of_kafka_opts_unless_a_setting_has_them() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("jaas.conf");
    let sections = format!(
        r#"KafkaServer {{ {PLAIN} required user_alice="alice-secret"; }};
           client.KafkaServer {{ {PLAIN} required user_bob="${{bobs.password}}"; }};"#
    );
    fs::write(&file, sections).unwrap();
    let options = format!("-Xmx1g -Djava.security.auth.login.config={} -Dbobs.password=bob-secret", file.display());
    let builder = Node::builder().secured(Protocol::SaslPlaintext).unset(INLINE).env("KAFKA_OPTS", &options);
    let mut node = builder.env("CAROLS", "carol-secret").start();
    assert_eq!(["alice", "bob"].map(|user| admits(&node, user)), [false, true]);

    node.kill();
    node.restart(&[
        ("config.providers", "env"),
        ("config.providers.env.class", "org.apache.kafka.common.config.provider.EnvVarConfigProvider"),
        (INLINE, &format!(r#"{PLAIN} required user_carol="${{env:CAROLS}}";"#)),
    ]);
    assert_eq!(["bob", "carol"].map(|user| admits(&node, user)), [false, true]);
}

#[test]
fn what_cannot_work_stops_the_start_by_name_and_shows_no_secret() {
    let unquoted = format!("{PLAIN} required user_alice=\"alice-secret;");
    for (setting, named) in [
        (("sasl.enabled.mechanisms", "PLAIN,GSSAPI"), "GSSAPI"),
        (("sasl.enabled.mechanisms", "OAUTHBEARER"), "sasl.oauthbearer."),
        ((INLINE, &*unquoted), INLINE),
        (("listener.name.client.ssl.keystore.key", "key-secret"), "listener.name.client.ssl.keystore.key"),
        (("java.security.auth.login.config", "nowhere.conf"), "nowhere.conf"),
    ] {
        let mut node = Node::builder().secured(Protocol::SaslSsl).prepare();
        let log = node.refused_start(&[setting]);
        assert!(log.contains(named) && !log.contains("-secret") && !node.data_dir().exists(), "{log}");
    }
}

#[test]
fn a_scrape_holds_no_secret() {
    let issued = secure::authority().issue(secure::ADMIN, secure::HOSTS);
    let node = Node::builder().secured(Protocol::SaslSsl).overrides(&[
        metrics::ADMIN,
        secure::AUTHORIZER,
        ("ssl.keystore.key", &issued.key_pem),
        ("ssl.keystore.certificate.chain", &issued.chain_pem),
        ("sasl.scram.first.users", "SCRAM-SHA-256=[name=erin,password=erin-secret]"),
    ]);
    let node = node.start();
    node.create_topic(1, &[]);
    for (mechanism, user, password, gets_in) in [
        ("PLAIN", "alice", "alice-secret", true),
        ("SCRAM-SHA-256", "erin", "erin-secret", true),
        ("PLAIN", "alice", "wrong-secret", false),
    ] {
        let mut client = secure::client(Protocol::SaslSsl, user);
        secure::set_login(&mut client, mechanism, user, password);
        assert_eq!(secure::try_connect(node.address(), &client).is_ok(), gets_in, "{password}");
    }
    let page = metrics::scrape(&node);
    assert!(page.contains("bobbin_received_bytes_total"), "{page}");
    for secret in issued.key_pem.lines().filter(|line| line.len() > 16).chain(["-secret", "LoginModule"]) {
        assert!(!page.contains(secret), "{secret} is in:\n{page}");
    }
}

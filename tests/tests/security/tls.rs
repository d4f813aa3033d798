//! Who gets through a TLS listener, and what the others are told.

use bobbin_client::{Connection, Failure};
use bobbin_protocol::messages::ApiVersionsRequest;
use bobbin_security::tls::Authority;
use bobbin_security::{Properties, Protocol};
use bobbin_tests::Node;
use bobbin_tests::records::{consume_all, produce};
use bobbin_tests::secure::{self, authority};
use rustls::{AlertDescription, Error, ProtocolVersion};

use crate::fixture;

const VERSIONS: [(&str, ProtocolVersion); 2] =
    [("TLSv1.2", ProtocolVersion::TLSv1_2), ("TLSv1.3", ProtocolVersion::TLSv1_3)];

fn alice(version: &str) -> Properties {
    let mut properties = secure::client(Protocol::Ssl, "alice");
    properties.set("ssl.enabled.protocols", version);
    properties
}

fn without_certificate(version: &str) -> Properties {
    alice(version).iter().filter(|(key, _)| !key.starts_with("ssl.keystore.")).collect()
}

/// With a first request, since in TLS 1.3 the client's handshake ends before the broker has judged it.
fn enter(node: &Node, properties: &Properties) -> Result<Connection, Failure> {
    let mut connection = secure::try_connect(node.address(), properties).map_err(|error| error.failure)?;
    connection.call(&ApiVersionsRequest::default(), 0).map_err(|error| error.failure)?;
    Ok(connection)
}

#[track_caller]
fn alert(node: &Node, properties: &Properties) -> AlertDescription {
    match enter(node, properties).map(drop) {
        Err(Failure::Tls(Error::AlertReceived(alert))) => alert,
        other => panic!("no alert, but {other:?}"),
    }
}

#[test]
fn records_of_any_size_pass_in_both_versions() {
    let node = fixture::node(Protocol::Ssl, &[]);
    for (name, version) in VERSIONS {
        let (topic, mut connection) = (node.create_topic(1, &[]), enter(&node, &alice(name)).unwrap());
        assert_eq!(connection.tls().unwrap().protocol_version(), Some(version));
        let values =
            [0, 1, 16_384, 70_000, 900_000].map(|size| (0..size).map(|at| (at % 251) as u8).collect::<Vec<_>>());
        values.iter().for_each(|value| _ = produce(&mut connection, &topic, 0, &[value]));
        let consumed = consume_all(&mut connection, &topic, 0).into_iter().map(|record| record.value.unwrap());
        assert!(consumed.eq(values), "in {name}");
    }
}

#[test]
fn an_expired_a_foreign_and_a_missing_certificate_are_each_told_why() {
    let node = fixture::node(Protocol::Ssl, &[]);
    let (expired, foreign) = (authority().issue_expired("alice", &[]), Authority::new("Other").issue("alice", &[]));
    for (version, _) in VERSIONS {
        let mut properties = alice(version);
        secure::set_keystore(&mut properties, &expired);
        assert_eq!(alert(&node, &properties), AlertDescription::CertificateExpired);
        secure::set_keystore(&mut properties, &foreign);
        assert_eq!(alert(&node, &properties), AlertDescription::UnknownCA);
        assert_eq!(alert(&node, &without_certificate(version)), AlertDescription::CertificateRequired);
    }
}

#[test]
fn a_certificate_that_is_only_requested_may_be_missing_but_not_false() {
    let node = fixture::node(Protocol::Ssl, &[("ssl.client.auth", "requested"), ("ssl.enabled.protocols", "TLSv1.3")]);
    enter(&node, &without_certificate("TLSv1.3")).unwrap();
    let mut impostor = alice("TLSv1.3");
    secure::set_keystore(&mut impostor, &Authority::new("Other").issue(secure::ADMIN, &[]));
    assert_eq!(alert(&node, &impostor), AlertDescription::UnknownCA);
    assert_eq!(alert(&node, &alice("TLSv1.2")), AlertDescription::ProtocolVersion);
}

#[test]
fn a_client_checks_the_brokers_name_and_authority() {
    let issued = authority().issue(secure::ADMIN, &["elsewhere.invalid"]);
    let keystore = [("ssl.keystore.key", &*issued.key_pem), ("ssl.keystore.certificate.chain", &issued.chain_pem)];
    let (node, mut properties) = (fixture::node(Protocol::Ssl, &keystore), alice("TLSv1.3"));
    let is_distrusted = |it: &Properties| matches!(enter(&node, it), Err(Failure::Tls(Error::InvalidCertificate(_))));
    assert!(is_distrusted(&properties));
    properties.set("ssl.endpoint.identification.algorithm", "");
    enter(&node, &properties).unwrap();
    properties.set("ssl.truststore.certificates", Authority::new("Other").pem());
    assert!(is_distrusted(&properties));
}

#[test]
fn plain_text_gets_no_answer() {
    let node = fixture::node(Protocol::SaslSsl, &[]);
    let outcome = enter(&node, &Properties::default()).map(drop);
    assert!(matches!(outcome, Err(Failure::Closed | Failure::FrameSize(_))), "{outcome:?}");
    enter(&node, &secure::client(Protocol::SaslSsl, "alice")).unwrap();
}

//! What each setting does, and how a bad one is reported.

use rustls::CipherSuite::{
    TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, TLS13_AES_256_GCM_SHA384, TLS13_CHACHA20_POLY1305_SHA256,
};

use super::*;

/// A broker's settings and those of a client with no certificate.
fn pair(authority: &Authority) -> (Properties, Properties) {
    let client = trusting(&authority.pem());
    (with(holding(&authority.issue("broker", &["localhost", "::1"])), client.iter()), client)
}

#[test]
fn a_certificate_is_asked_for_as_client_auth_says() {
    let authority = Authority::new("ca");
    let (server, client) = pair(&authority);
    let certificates =
        [authority.issue("alice", &[]), authority.issue_expired("alice", &[]), Authority::new("x").issue("alice", &[])];
    let [alice, expired, foreign] = certificates.map(|issued| with(holding(&issued), client.iter()));
    let (anonymous, named) = (Some("ANONYMOUS"), Some("CN=alice"));
    let table = [
        ("none", [anonymous; 4]),
        ("requested", [anonymous, named, None, None]),
        ("REQUIRED", [None, named, None, None]),
    ];
    for (mode, expected) in table {
        let server = with(server.clone(), [("ssl.client.auth", mode)]);
        let found = [&client, &alice, &expired, &foreign].map(|client| shake_hands(&server, client, "localhost").ok());
        assert_eq!(found.each_ref().map(|end| end.as_ref().map(|(_, name)| name.as_str())), expected, "{mode}");
    }
}

#[test]
fn the_listeners_first_suite_that_both_have_is_chosen() {
    let (server, client) = pair(&Authority::new("ca"));
    for (suites, expected) in [
        ("", TLS13_AES_256_GCM_SHA384),
        ("TLS_CHACHA20_POLY1305_SHA256, TLS_AES_256_GCM_SHA384", TLS13_CHACHA20_POLY1305_SHA256),
        (
            "TLS_RSA_WITH_AES_128_CBC_SHA,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
            TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        ),
    ] {
        let (end, _) =
            shake_hands(&with(server.clone(), [("ssl.cipher.suites", suites)]), &client, "localhost").unwrap();
        assert_eq!(end.negotiated_cipher_suite().unwrap().suite(), expected);
    }
}

#[test]
fn a_version_that_is_not_enabled_is_refused() {
    let (server, client) = pair(&Authority::new("ca"));
    let client = with(client, [("ssl.enabled.protocols", "TLSv1.2,TLSv1.1,TLSv1")]);
    assert!(shake_hands(&server, &client, "localhost").is_ok());
    let server = with(server, [("ssl.enabled.protocols", "TLSv1.3")]);
    assert!(matches!(shake_hands(&server, &client, "localhost"), Err(Error::PeerIncompatible(_))));
}

#[test]
fn a_bad_setting_is_named() {
    let (server, _) = pair(&Authority::new("ca"));
    let server = with(server, [("ssl.client.auth", "required"), ("ssl.enabled.protocols", "TLSv1.2")]);
    for (key, value) in [
        ("ssl.client.auth", "true"),
        ("ssl.enabled.protocols", "TLSv1.1"),
        ("ssl.enabled.protocols", "TLSv1.2,TLS1.3"),
        ("ssl.cipher.suites", "TLS_RSA_WITH_AES_128_CBC_SHA"),
        ("ssl.cipher.suites", "TLS_AES_256_GCM_SHA384"),
        ("ssl.keystore.location", "as/well/as/a/key"),
        ("ssl.keystore.key", "hunter2"),
        ("ssl.keystore.certificate.chain", ""),
        ("ssl.truststore.certificates", "-----BEGIN CERTIFICATE----- hunter22 -----END CERTIFICATE-----"),
        ("ssl.principal.mapping.rules", "RULE:^CN=(.*)$"),
    ] {
        let refusal = refusal(&with(server.clone(), [(key, value)]));
        assert!(refusal.starts_with(key) && !refusal.contains("hunter2"), "{key}: {refusal}");
    }
    assert!(refusal(&with(server, [("ssl.truststore.certificates", "")])).contains("needs a trust store"));
    assert!(refusal(&Properties::default()).contains("needs a key store"));
    assert!(refusal(&Properties::from_iter([("ssl.keystore.type", "PKCS11")])).starts_with("ssl.keystore.type"));
    for path in ["/", "/dev/null", "/no/such/file", "Cargo.toml"] {
        assert!(refusal(&Properties::from_iter([("ssl.keystore.location", path)])).contains(path));
    }
}

#[test]
fn a_server_tells_its_own_names() {
    let server = Server::new(&pair(&Authority::new("ca")).0).unwrap();
    assert_eq!(server.subject(), "CN=broker");
    assert_eq!(server.alternative_names(), ["DNS:localhost", "IP:::1"]);
}

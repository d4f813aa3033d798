//! Whose certificates are taken, and for which hosts.

use std::time::Duration;

use rustls::CertificateError::{self, ExpiredContext, InvalidPurpose, NotValidYetContext, UnknownIssuer};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::*;
use crate::tls::trust::{Role, Trust};

const AUTHORITY: &str = "basicConstraints=CA:TRUE";
const LEAF: &str = "basicConstraints=CA:FALSE";
/// The extensions of each kind of certificate that a peer may have. webpki takes only the first.
const KINDS: [&str; 3] = [LEAF, "", AUTHORITY];

fn admit_chain(shop: &Workshop, chain: &[&str], trusted: &str) -> Result<String, Error> {
    admit(&holding(&shop.chain(chain)), &trusting(&shop.read(&format!("{trusted}.crt"))))
}

#[track_caller]
fn fault<T: std::fmt::Debug>(result: Result<T, Error>) -> CertificateError {
    match result {
        Err(Error::InvalidCertificate(fault)) => fault,
        other => panic!("the certificate was not refused: {other:?}"),
    }
}

#[test]
fn each_kind_of_certificate_is_taken_from_a_trusted_issuer_only() {
    let shop = Workshop::new();
    shop.issue("middle", "/CN=middle", Some("ca"), AUTHORITY);
    shop.issue("impostor", "/CN=ca", None, AUTHORITY);
    for kind in KINDS {
        shop.issue("alice", "/CN=alice", Some("middle"), kind);
        assert_eq!(admit_chain(&shop, &["alice", "middle"], "ca").unwrap(), "CN=alice");
        assert_eq!(admit_chain(&shop, &["alice", "middle", "ca"], "ca").unwrap(), "CN=alice");
        assert_eq!(admit_chain(&shop, &["alice"], "middle").unwrap(), "CN=alice");
        assert_eq!(fault(admit_chain(&shop, &["alice"], "ca")), UnknownIssuer);
        fault(admit_chain(&shop, &["alice", "middle", "ca"], "impostor"));
        shop.sign("alice", Some("impostor"), kind);
        fault(admit_chain(&shop, &["alice", "impostor"], "ca"));
    }
}

#[test]
fn a_root_of_version_1_is_an_authority() {
    let shop = Workshop::new();
    shop.issue("old", "/CN=old", None, "");
    shop.openssl("x509 -in old.crt -text -out old.txt");
    if !shop.read("old.txt").contains("Version: 1") {
        // Only an OpenSSL that has to be asked has this option.
        shop.openssl("req -x509v1 -key old.key -subj /CN=old -out old.crt");
    }
    for kind in KINDS {
        shop.issue("alice", "/CN=alice", Some("old"), kind);
        assert_eq!(admit_chain(&shop, &["alice"], "old").unwrap(), "CN=alice");
    }
}

#[test]
fn a_client_cannot_sign_itself_another_name() {
    let shop = Workshop::new();
    let cannot_sign = "basicConstraints=CA:TRUE\nkeyUsage=digitalSignature";
    for (issuer, own_kind) in [(Some("ca"), LEAF), (Some("ca"), ""), (None, LEAF), (None, cannot_sign)] {
        shop.issue("alice", "/CN=alice", issuer, own_kind);
        assert_eq!(admit_chain(&shop, &["alice"], "alice").unwrap(), "CN=alice");
        for kind in KINDS {
            shop.issue("admin", "/CN=admin", Some("alice"), kind);
            fault(admit_chain(&shop, &["admin", "alice"], "ca"));
            fault(admit_chain(&shop, &["admin", "alice"], "alice"));
        }
    }
}

#[test]
fn the_limits_that_an_issuer_sets_hold_for_each_kind() {
    let shop = Workshop::new();
    shop.issue("last", "/CN=last", Some("ca"), "basicConstraints=CA:TRUE,pathlen:0");
    shop.issue("beyond", "/CN=beyond", Some("last"), AUTHORITY);
    shop.issue("fenced", "/CN=fenced", Some("ca"), &format!("{AUTHORITY}\nnameConstraints=permitted;DNS:a.test"));
    for kind in KINDS {
        shop.issue("alice", "/CN=alice", Some("last"), kind);
        admit_chain(&shop, &["alice", "last"], "ca").unwrap();
        shop.sign("alice", Some("beyond"), kind);
        fault(admit_chain(&shop, &["alice", "beyond", "last"], "ca"));
    }
    for kind in [LEAF, AUTHORITY] {
        for limit in ["extendedKeyUsage=serverAuth", "1.2.3.4=critical,ASN1:NULL"] {
            shop.sign("alice", Some("ca"), &format!("{kind}\n{limit}"));
            fault(admit_chain(&shop, &["alice"], "ca"));
        }
        shop.sign("alice", Some("fenced"), &format!("{kind}\nsubjectAltName=DNS:b.test"));
        fault(admit_chain(&shop, &["alice", "fenced"], "ca"));
    }
    shop.sign("alice", Some("ca"), &format!("{AUTHORITY}\nextendedKeyUsage=clientAuth"));
    let dialled = shake_hands(&holding(&shop.chain(&["alice"])), &trusting(&shop.read("ca.crt")), "alice");
    assert_eq!(fault(dialled), InvalidPurpose);
}

#[test]
fn a_key_must_be_for_signatures_and_may_be_for_any_use() {
    let shop = Workshop::new();
    shop.issue("impostor", "/CN=ca", None, AUTHORITY);
    shop.issue("alice", "/CN=alice", Some("ca"), LEAF);
    let dial = || shake_hands(&holding(&shop.chain(&["alice"])), &trusting(&shop.read("ca.crt")), "alice");
    for kind in [LEAF, AUTHORITY] {
        shop.sign("alice", Some("ca"), &format!("{kind}\nkeyUsage=keyAgreement"));
        assert_eq!(fault(admit_chain(&shop, &["alice"], "ca")), InvalidPurpose);
        assert_eq!(fault(dial()), InvalidPurpose);
        admit_chain(&shop, &["alice"], "alice").unwrap();

        let for_anything = format!("{kind}\nkeyUsage=digitalSignature\nextendedKeyUsage=anyExtendedKeyUsage");
        shop.sign("alice", Some("ca"), &for_anything);
        assert_eq!(admit_chain(&shop, &["alice"], "ca").unwrap(), "CN=alice");
        dial().unwrap();
        fault(admit_chain(&shop, &["alice"], "impostor"));
    }
}

#[test]
fn dates_hold_for_each_kind_and_for_one_that_is_itself_trusted() {
    let shop = Workshop::new();
    let day = |days: i64| {
        UnixTime::since_unix_epoch(Duration::from_secs(UnixTime::now().as_secs().saturating_add_signed(days * 86_400)))
    };
    for kind in KINDS {
        shop.issue("alice", "/CN=alice", Some("ca"), kind);
        let leaf = CertificateDer::from_pem_file(shop.path("alice.crt")).unwrap();
        for trusted in ["ca.crt", "alice.crt"] {
            let trust = Trust::load(&trusting(&shop.read(trusted))).unwrap().unwrap();
            trust.check(Role::Client, &leaf, &[], day(29)).unwrap();
            assert!(matches!(fault(trust.check(Role::Client, &leaf, &[], day(31))), ExpiredContext { .. }));
            assert!(matches!(fault(trust.check(Role::Server, &leaf, &[], day(-1))), NotValidYetContext { .. }));
        }
    }
}

#[test]
fn a_certificate_is_no_use_without_its_key() {
    let authority = Authority::new("ca");
    let (alice, thief) = (authority.issue("alice", &["localhost"]), authority.issue("thief", &[]));
    let key = any_supported_type(&PrivateKeyDer::from_pem_slice(thief.key_pem.as_bytes()).unwrap()).unwrap();
    let stolen = CertifiedKey::new(vec![CertificateDer::from_pem_slice(alice.chain_pem.as_bytes()).unwrap()], key);
    let stolen = std::sync::Arc::new(SingleCertAndKey::from(stolen));
    for (version, thief_dials) in [("TLSv1.2", true), ("TLSv1.2", false), ("TLSv1.3", true), ("TLSv1.3", false)] {
        let both = with(holding(&alice), trusting(&authority.pem()).iter());
        let both = with(both, [("ssl.client.auth", "required"), ("ssl.enabled.protocols", version)]);
        let mut server = (*Server::new(&both).unwrap().config()).clone();
        let mut client = (*Client::new(&both).unwrap().config()).clone();
        if thief_dials {
            client.client_auth_cert_resolver = stolen.clone();
        } else {
            server.cert_resolver = stolen.clone();
        }
        let mut dialler = ClientConnection::new(client.into(), "localhost".try_into().unwrap()).unwrap().into();
        let mut listener = ServerConnection::new(server.into()).unwrap().into();
        let rounds = (0..2)
            .try_for_each(|_| deliver(&mut dialler, &mut listener).and_then(|()| deliver(&mut listener, &mut dialler)));
        assert_eq!(fault(rounds), CertificateError::BadSignature);
    }
}

#[test]
fn a_host_is_matched_by_alternative_names_or_else_by_the_common_name() {
    let shop = Workshop::new();
    let client = trusting(&shop.read("ca.crt"));
    let unchecked = with(client.clone(), [("ssl.endpoint.identification.algorithm", "")]);
    let table: [(&str, &str, &[&str], &[&str]); 6] = [
        ("/CN=a.test", "", &["a.test", "A.Test"], &["b.test", "x.a.test"]),
        ("/CN=*.a.test", LEAF, &["x.a.test"], &["a.test", "y.x.a.test"]),
        ("/CN=127.0.0.1", LEAF, &[], &["127.0.0.1"]),
        ("/CN=a.test", "subjectAltName=DNS:b.test,IP:::1", &["b.test", "[::1]"], &["a.test", "127.0.0.1"]),
        ("/CN=a.test", "subjectAltName=IP:127.0.0.1", &["a.test", "127.0.0.1"], &["b.test"]),
        ("/CN=a.test", "basicConstraints=CA:TRUE\nsubjectAltName=DNS:*.b.test", &["x.b.test"], &["a.test"]),
    ];
    for (subject, extensions, named, unnamed) in table {
        shop.issue("broker", subject, Some("ca"), extensions);
        let server = holding(&shop.chain(&["broker"]));
        for host in named {
            assert_eq!(shake_hands(&server, &client, host).unwrap().1, "ANONYMOUS");
        }
        for host in unnamed {
            assert!(matches!(
                fault(shake_hands(&server, &client, host)),
                CertificateError::NotValidForNameContext { .. }
            ));
            shake_hands(&server, &unchecked, host).unwrap();
        }
    }
    let foreign = holding(&Authority::new("other").issue("a.test", &[]));
    assert_eq!(fault(shake_hands(&foreign, &unchecked, "not a name")), UnknownIssuer);
}

#[test]
fn a_common_name_does_not_get_round_name_constraints() {
    let shop = Workshop::new();
    shop.issue("fenced", "/CN=fenced", Some("ca"), &format!("{AUTHORITY}\nnameConstraints=permitted;DNS:a.test"));
    shop.issue("broker", "/CN=b.test", Some("fenced"), LEAF);
    fault(shake_hands(&holding(&shop.chain(&["broker", "fenced"])), &trusting(&shop.read("ca.crt")), "b.test"));
}

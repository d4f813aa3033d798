//! Whatever a peer's certificates say, they are trusted only if authorities in date lead from them to the root.
//!
//! ```text
//! input = host: u8 | parts, the peer's own first
//! part  = signer: u8 | the fields that are signed
//! ```

use std::sync::LazyLock;
use std::time::Duration;

use bobbin_security::{Properties, tls};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, DnValue, ExtendedKeyUsagePurpose as Usage,
    GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints, SigningKey,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use x509_parser::asn1_rs::Any;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::sealing::{der, oid, pem, sequence};
use crate::input::{Input, join};

const NOW_SECONDS: i64 = 1_800_000_000;
const ED25519: &str = "1.3.101.112";
const NAMES: [&str; 4] = ["root", "upper", "lower", "*.example.test"];
const ROOT: usize = 0;
const PEER: usize = 3;

/// One for each name. Ed25519 signs alike every time, so an input means the same in every run.
static KEYS: LazyLock<[KeyPair; 4]> = LazyLock::new(|| {
    let pkcs8 = |seed| sequence(&[&der(2, &[0]), &sequence(&[&oid(ED25519)]), &der(4, &der(4, &[seed; 32]))]);
    [1, 2, 3, 4].map(|seed| KeyPair::try_from(pkcs8(seed)).expect("any seed will do"))
});

static TRUSTING: LazyLock<Properties> = LazyLock::new(|| {
    let root = issue(&authority(ROOT), &KEYS[ROOT], ROOT);
    Properties::from_iter([("ssl.truststore.certificates", pem("CERTIFICATE", &root))])
});

struct Signed {
    signer: usize,
    der: CertificateDer<'static>,
}

pub fn check(input: Input) {
    is_trusted(input);
}

fn is_trusted(mut input: Input) -> bool {
    let host = *input.pick(&[None, Some("a.example.test"), Some("127.0.0.1")]);
    let host = host.map(|host| ServerName::try_from(host).expect("a host"));
    let chain: Vec<_> = input.parts().take(9).map(|part| sign(Input(part))).collect();
    let shown: Vec<_> = chain.iter().map(|signed| signed.der.clone()).collect();
    _ = shown.first().map(|der| tls::fuzzing::names(der));
    let now = UnixTime::since_unix_epoch(Duration::from_secs(NOW_SECONDS as u64));
    let is_trusted = tls::fuzzing::is_trusted(&TRUSTING, &shown, host.as_ref(), now);
    assert!(!is_trusted || leads_to_root(&chain[0], &chain[1..], 0), "a chain with a gap was trusted");
    is_trusted
}

fn sign(mut part: Input) -> Signed {
    let (signer, signed) = (usize::from(part.byte()) % KEYS.len(), sequence(&[part.0]));
    let signature = [vec![0], KEYS[signer].sign(&signed).expect("a signature")].concat();
    Signed { signer, der: sequence(&[&signed, &sequence(&[&oid(ED25519)]), &der(3, &signature)]).into() }
}

/// Goes by who really signed, and not by signatures. `below` counts the authorities under the next.
fn leads_to_root(signed: &Signed, others: &[Signed], below: u32) -> bool {
    let Ok((_, certificate)) = X509Certificate::from_der(&signed.der) else { return false };
    let (from, until) = (certificate.validity.not_before.timestamp(), certificate.validity.not_after.timestamp());
    let is_issuer = |other: &Signed| {
        let Ok((_, issuer)) = X509Certificate::from_der(&other.der) else { return false };
        let Ok(Some(constraints)) = issuer.basic_constraints() else { return false };
        issuer.public_key().subject_public_key.data == KEYS[signed.signer].public_key_raw()
            && issuer.subject().as_raw() == certificate.issuer().as_raw()
            && constraints.value.ca
            && constraints.value.path_len_constraint.is_none_or(|most| below <= most)
    };
    let goes_on =
        |other| (below as usize) < others.len() && is_issuer(other) && leads_to_root(other, others, below + 1);
    (from..=until).contains(&NOW_SECONDS) && (signed.signer == ROOT || others.iter().any(goes_on))
}

fn named(index: usize) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, NAMES[index]);
    params
}

fn authority(index: usize) -> CertificateParams {
    let mut params = named(index);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(2 - index.min(2) as u8));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

fn issue(params: &CertificateParams, key: &impl rcgen::PublicKeyData, signer: usize) -> Vec<u8> {
    params.signed_by(key, &Issuer::new(named(signer), &KEYS[signer])).expect("a signature").der().to_vec()
}

/// Keys of two kinds, each with its certificate and that of the root.
pub fn identities() -> [(Vec<u8>, [Vec<u8>; 2]); 2] {
    // Without its public point, as Java writes it. The scalar 1 has the curve's generator for that.
    let (curve, scalar) = (oid("1.2.840.10045.3.1.7"), [&[0; 31][..], &[1]].concat());
    let algorithm = sequence(&[&oid("1.2.840.10045.2.1"), &curve]);
    let bare = sequence(&[&der(2, &[0]), &algorithm, &der(4, &sequence(&[&der(2, &[1]), &der(4, &scalar)]))]);
    let root = || issue(&authority(ROOT), &KEYS[ROOT], ROOT);
    [
        (KEYS[PEER].serialize_der(), [issue(&named(PEER), &KEYS[PEER], ROOT), root()]),
        (bare, [issue(&named(PEER), &Generator, ROOT), root()]),
    ]
}

/// The base point of P-256, as a public key.
struct Generator;

impl rcgen::PublicKeyData for Generator {
    fn der_bytes(&self) -> &[u8] {
        b"\x04\x6b\x17\xd1\xf2\xe1\x2c\x42\x47\xf8\xbc\xe6\xe5\x63\xa4\x40\xf2\x77\x03\x7d\x81\x2d\xeb\x33\xa0\xf4\xa1\
          \x39\x45\xd8\x98\xc2\x96\x4f\xe3\x42\xe2\xfe\x1a\x7f\x9b\x8e\xe7\xeb\x4a\x7c\x0f\x9e\x16\x2b\xce\x33\x57\x6b\
          \x31\x5e\xce\xcb\xb6\x40\x68\x37\xbf\x51\xf5"
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

fn part(params: &CertificateParams, holder: usize, signer: usize) -> Vec<u8> {
    let certificate = issue(params, &KEYS[holder], signer);
    let (_, whole) = Any::from_der(&certificate).expect("a certificate");
    [&[signer as u8], Any::from_der(whole.data).expect("what is signed").1.data].concat()
}

pub fn seeds(reader: u8) -> Vec<Vec<u8>> {
    let mut web = CertificateParams::new([NAMES[PEER].to_owned(), "127.0.0.1".to_owned()]).expect("hosts");
    web.distinguished_name.push(DnType::OrganizationName, DnValue::BmpString(" é,".try_into().expect("text")));
    web.extended_key_usages = vec![Usage::ServerAuth, Usage::ClientAuth];
    let (mut any_use, mut constrained) = (named(PEER), authority(2));
    any_use.extended_key_usages = vec![Usage::Any];
    let permitted_subtrees = vec![GeneralSubtree::DnsName("example.test".to_owned())];
    constrained.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    let (mut expired, mut too_low) = (authority(2), authority(1));
    (expired.not_after, too_low.is_ca) = (rcgen::date_time_ymd(2020, 1, 1), IsCa::Ca(BasicConstraints::Constrained(0)));
    let leaves = [web, named(PEER), any_use, authority(PEER)].map(|params| part(&params, PEER, 2));
    let version_1 = [&leaves[1][..1], &leaves[1][6..]].concat();
    let (upper, mut seeds) = (part(&authority(1), 1, ROOT), Vec::new());
    for (leaf, host) in leaves.iter().chain([&version_1]).flat_map(|leaf| [0, 1].map(|host| (leaf, host))) {
        let chain = |lower: &CertificateParams| join(&[reader, host], &[leaf, &part(lower, 2, 1), &upper]);
        let sound = chain(&authority(2));
        assert!(is_trusted(Input(&sound[1..])), "a sound chain was refused");
        seeds.extend([sound, chain(&constrained), chain(&named(2)), chain(&expired)]);
        seeds.push(join(&[reader, host], &[leaf, &part(&authority(2), 2, 1), &part(&too_low, 1, ROOT)]));
    }
    seeds
}

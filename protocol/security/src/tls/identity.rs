//! The keys with which one end proves who it is.

use std::sync::Arc;

use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::{PrivateKeyDer, PrivateSec1KeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use x509_parser::asn1_rs::{BitString, OctetString, Sequence, TaggedExplicit, ToDer};
use x509_parser::oid_registry::OID_KEY_TYPE_EC_PUBLIC_KEY;
use x509_parser::prelude::SubjectPublicKeyInfo;

use super::asn1::field;
use super::store::{self, KeyEntry};
use super::{certificate, name};
use crate::{ConfigError, Properties};

/// At least one key, each with its chain.
#[derive(Debug)]
pub struct Identities(Vec<Arc<CertifiedKey>>);

impl Identities {
    /// `None` when the settings give no key store.
    pub fn load(properties: &Properties) -> Result<Option<Identities>, ConfigError> {
        store::keys(properties, |entries| {
            let (usable, unusable): (Vec<_>, Vec<_>) = entries.into_iter().map(certify).partition(Result::is_ok);
            let usable: Vec<_> = usable.into_iter().flatten().collect();
            match unusable.into_iter().find_map(Result::err) {
                Some(problem) if usable.is_empty() => Err(problem),
                None if usable.is_empty() => Err("it holds no private key".to_owned()),
                Some(problem) => {
                    tracing::warn!("one key of the key store will not be used: {problem}");
                    Ok(Identities(usable))
                }
                None => Ok(Identities(usable)),
            }
        })
    }

    /// The subject and the alternative names of the first certificate.
    pub fn names(&self) -> (String, Vec<String>) {
        let leaf = certificate::parse(&self.0[0].cert[0]).expect("it was parsed when it was loaded");
        (name::rfc2253(leaf.subject()), name::alternatives(&leaf))
    }

    fn able_to_sign(&self, schemes: &[SignatureScheme]) -> impl Iterator<Item = &Arc<CertifiedKey>> {
        self.0.iter().filter(|identity| identity.key.choose_scheme(schemes).is_some())
    }
}

impl ResolvesServerCert for Identities {
    /// With no key that suits, rustls finds that out and sends the fitting alert.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.able_to_sign(hello.signature_schemes()).next().or(self.0.first()).cloned()
    }
}

impl ResolvesClientCert for Identities {
    /// With no key from an issuer that the server asks for, it shows another, so that the refusal says why.
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let is_asked_for = |identity: &CertifiedKey| {
            let mut chain = identity.cert.iter().filter_map(|der| certificate::parse(der).ok());
            chain.any(|certificate| issuers.contains(&certificate.issuer().as_raw()))
        };
        self.able_to_sign(schemes).min_by_key(|identity| !is_asked_for(identity)).cloned()
    }

    fn has_certs(&self) -> bool {
        true
    }
}

fn certify(KeyEntry { key, chain }: KeyEntry) -> Result<Arc<CertifiedKey>, String> {
    let leaf = chain.first().ok_or("its private key has no certificate")?;
    let leaf = certificate::parse(leaf).map_err(|_| "its certificate is damaged")?;
    let (subject, public) = (name::rfc2253(leaf.subject()), leaf.public_key());
    let parsed = PrivateKeyDer::try_from(key.as_slice()).map_err(|_| "its private key is damaged")?;
    let signer = any_supported_type(&parsed)
        .ok()
        .or_else(|| any_supported_type(&with_public_point(&parsed, public)?).ok())
        .ok_or_else(|| {
            format!(
                "the private key for {subject:?} is not that certificate's, or is none of RSA with 2048 to 4096 bits, \
                 ECDSA on P-256 or P-384, and Ed25519"
            )
        })?;
    if signer.public_key().is_some_and(|own| own.as_ref() != public.raw) {
        return Err(format!("the private key does not belong to the first certificate, {subject:?}"));
    }
    Ok(Arc::new(CertifiedKey::new(chain, signer)))
}

/// Java leaves the public point out of an elliptic key, and ring needs it. ring checks that the two belong together.
fn with_public_point(key: &PrivateKeyDer<'_>, public: &SubjectPublicKeyInfo<'_>) -> Option<PrivateKeyDer<'static>> {
    if public.algorithm.algorithm != OID_KEY_TYPE_EC_PUBLIC_KEY {
        return None;
    }
    let sec1 = match key {
        PrivateKeyDer::Pkcs8(key) => field(key.secret_pkcs8_der(), 2)?,
        other => other.secret_der(),
    };
    let fields = [
        1_u8.to_der_vec().ok()?,
        OctetString::new(field(sec1, 1)?).to_der_vec().ok()?,
        TaggedExplicit::<_, (), 1>::explicit(BitString::new(0, &public.subject_public_key.data)).to_der_vec().ok()?,
    ];
    Some(PrivateSec1KeyDer::from(Sequence::new(fields.concat().into()).to_der_vec().ok()?).into())
}

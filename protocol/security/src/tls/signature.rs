//! Checks signatures against a certificate's bare key. rustls's own checks refuse a version 1 certificate.

use std::sync::LazyLock;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::SignatureVerificationAlgorithm;
use rustls::{CertificateError, DigitallySignedStruct, Error, PeerMisbehaved};
use x509_parser::prelude::X509Certificate;

use super::asn1::field;
use super::{certificate, offer};

pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| offer::provider().signature_verification_algorithms);

pub fn check_tls13(
    message: &[u8],
    leaf: &[u8],
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let leaf = certificate::parse(leaf)?;
    verify_tls13_signature_with_raw_key(message, &leaf.public_key().raw.into(), signed, &ALGORITHMS)
}

/// In TLS 1.2 a scheme leaves the curve open, so it stands for several algorithms.
pub fn check_tls12(
    message: &[u8],
    leaf: &[u8],
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let leaf = certificate::parse(leaf)?;
    let offered = ALGORITHMS.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
    let (_, algorithms) = offered.ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
    if !algorithms.iter().any(|&algorithm| verifies(algorithm, &leaf, message, signed.signature())) {
        return Err(CertificateError::BadSignature.into());
    }
    Ok(HandshakeSignatureValid::assertion())
}

pub fn is_signed_by(certificate: &X509Certificate<'_>, issuer: &X509Certificate<'_>) -> bool {
    let (message, signature) = (certificate.tbs_certificate.as_ref(), &certificate.signature_value.data);
    let named = field(certificate.as_raw(), 1);
    let mut algorithms = ALGORITHMS.all.iter().filter(|algorithm| named == Some(&algorithm.signature_alg_id()));
    algorithms.any(|&algorithm| verifies(algorithm, issuer, message, signature))
}

fn verifies(
    algorithm: &dyn SignatureVerificationAlgorithm,
    signer: &X509Certificate<'_>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = signer.public_key();
    field(key.raw, 0) == Some(&algorithm.public_key_alg_id())
        && algorithm.verify_signature(&key.subject_public_key.data, message, signature).is_ok()
}

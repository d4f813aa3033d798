//! Questions about one certificate.

use rustls::CertificateError;
use rustls::pki_types::UnixTime;
use x509_parser::prelude::{ASN1Time, FromDer, X509Certificate, X509Version};

pub fn parse(der: &[u8]) -> Result<X509Certificate<'_>, rustls::Error> {
    match X509Certificate::from_der(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(CertificateError::BadEncoding.into()),
    }
}

pub fn check_dates(certificate: &X509Certificate<'_>, time: UnixTime) -> Result<(), CertificateError> {
    let unix = |date: ASN1Time| {
        UnixTime::since_unix_epoch(std::time::Duration::from_secs(date.timestamp().try_into().unwrap_or(0)))
    };
    let (not_before, not_after) = (unix(certificate.validity.not_before), unix(certificate.validity.not_after));
    if time < not_before {
        return Err(CertificateError::NotValidYetContext { time, not_before });
    }
    if time > not_after {
        return Err(CertificateError::ExpiredContext { time, not_after });
    }
    Ok(())
}

/// Whether `issuer` has the name that `certificate` gives for its issuer. That proves nothing.
pub fn names_as_issuer(certificate: &X509Certificate<'_>, issuer: &X509Certificate<'_>) -> bool {
    certificate.issuer().as_raw() == issuer.subject().as_raw()
}

/// Whether its extensions let it sign other certificates.
pub fn may_issue(certificate: &X509Certificate<'_>) -> bool {
    certificate.is_ca() && certificate.key_usage().is_ok_and(|usage| usage.is_none_or(|u| u.value.key_cert_sign()))
}

/// Whether its key may sign a handshake. One that is only for encryption is often kept in escrow, so proves nobody.
pub fn may_sign(certificate: &X509Certificate<'_>) -> bool {
    certificate.key_usage().is_ok_and(|usage| usage.is_none_or(|u| u.value.digital_signature()))
}

/// Version 1 has no extensions, so a root of that age cannot say that it is one.
pub fn is_old_root(certificate: &X509Certificate<'_>) -> bool {
    certificate.version() == X509Version::V1 && names_as_issuer(certificate, certificate)
}

pub fn constrains_names(certificate: &X509Certificate<'_>) -> bool {
    !matches!(certificate.name_constraints(), Ok(None))
}

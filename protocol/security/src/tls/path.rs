//! Follows a chain whose first certificate webpki will not look at (RFC 5280, section 6).
//!
//! `openssl x509 -req` writes version 1, and `openssl req -x509` marks everything as an authority. Java takes both.
//! This is stricter than the RFC where that is simpler: the chain must be in order, and free of name constraints.

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError, Error};
use x509_parser::prelude::{ParsedExtension, X509Certificate};

use super::trust::Role;
use super::{certificate, signature};

/// As in webpki. It bounds the signatures that a stranger can make us check.
const MAX_INTERMEDIATES: usize = 6;

pub fn check(
    role: Role,
    leaf: &X509Certificate<'_>,
    intermediates: &[CertificateDer<'_>],
    authorities: &[CertificateDer<'_>],
    now: UnixTime,
) -> Result<(), Error> {
    let authorities: Vec<_> = authorities.iter().filter_map(|der| certificate::parse(der).ok()).collect();
    let mut intermediates = intermediates.iter().take(MAX_INTERMEDIATES).enumerate();
    let mut current = leaf.clone();
    loop {
        certificate::check_dates(&current, now)?;
        check_extensions(&current, role)?;
        if authorities.iter().any(|authority| vouches(authority, &current)) {
            return Ok(());
        }
        let (below, next) = intermediates.next().ok_or(CertificateError::UnknownIssuer)?;
        let next = certificate::parse(next)?;
        if !(certificate::may_issue(&next) && allows_below(&next, below) && vouches(&next, &current)) {
            return Err(CertificateError::UnknownIssuer.into());
        }
        current = next;
    }
}

fn vouches(issuer: &X509Certificate<'_>, certificate: &X509Certificate<'_>) -> bool {
    certificate::names_as_issuer(certificate, issuer)
        && !certificate::constrains_names(issuer)
        && signature::is_signed_by(certificate, issuer)
}

fn allows_below(issuer: &X509Certificate<'_>, intermediates: usize) -> bool {
    let Ok(Some(constraints)) = issuer.basic_constraints() else { return false };
    constraints.value.path_len_constraint.is_none_or(|most| intermediates <= most as usize)
}

fn check_extensions(certificate: &X509Certificate<'_>, role: Role) -> Result<(), CertificateError> {
    certificate.extensions().iter().try_for_each(|extension| match extension.parsed_extension() {
        ParsedExtension::ExtendedKeyUsage(usage) if usage.any || role.is_named_in(usage) => Ok(()),
        ParsedExtension::ExtendedKeyUsage(_) => Err(CertificateError::InvalidPurpose),
        ParsedExtension::ParseError { .. } => Err(CertificateError::BadEncoding),
        ParsedExtension::BasicConstraints(_)
        | ParsedExtension::KeyUsage(_)
        | ParsedExtension::SubjectAlternativeName(_) => Ok(()),
        _ if extension.critical => Err(CertificateError::UnhandledCriticalExtension),
        _ => Ok(()),
    })
}

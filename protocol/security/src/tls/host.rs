//! Checks that a server's certificate names the host that was dialled.

use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};
use x509_parser::prelude::{GeneralName, X509Certificate};

use super::{certificate, name};

pub fn check(
    host: &ServerName<'_>,
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
) -> Result<(), Error> {
    let parsed = certificate::parse(leaf)?;
    if has_alternative_names(&parsed, host) {
        return verify_server_name(&ParsedCertificate::try_from(leaf)?, host);
    }
    // Java falls back on the common name, though never for an address. webpki has held only the alternative names to
    // the chain's constraints.
    let common_name = parsed.subject().iter_common_name().last().and_then(|common| name::text(common.attr_value()));
    let constrained =
        |der: &CertificateDer<'_>| certificate::parse(der).is_ok_and(|c| certificate::constrains_names(&c));
    match (host, &common_name) {
        (ServerName::DnsName(host), Some(pattern))
            if matches(pattern, host.as_ref()) && !intermediates.iter().any(constrained) =>
        {
            Ok(())
        }
        _ => {
            let presented = common_name.iter().map(|common| format!("the common name {common:?}")).collect();
            Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented }.into())
        }
    }
}

/// Whether the extension settles the matter, for or against.
fn has_alternative_names(certificate: &X509Certificate<'_>, host: &ServerName<'_>) -> bool {
    match certificate.subject_alternative_name() {
        Ok(None) => false,
        Ok(Some(names)) => {
            let is_host_name =
                |name: &GeneralName<'_>| matches!(name, GeneralName::DNSName(_) | GeneralName::Invalid(..));
            matches!(host, ServerName::IpAddress(_)) || names.value.general_names.iter().any(is_host_name)
        }
        Err(_) => true,
    }
}

/// A star stands for the whole of the first label.
fn matches(pattern: &str, host: &str) -> bool {
    let host = host.trim_end_matches('.');
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

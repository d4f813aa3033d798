//! What a handshake does with a peer's certificates, without the handshake.

use rustls::pki_types::{CertificateDer, ServerName, UnixTime};

use super::mapping::Rules;
use super::trust::{Role, Trust};
use super::{certificate, host, name};
use crate::Properties;

/// Whether the trust store of `properties` vouches for `chain`: a server's if `host` was dialled, or else a client's.
pub fn is_trusted(
    properties: &Properties,
    chain: &[CertificateDer<'_>],
    host: Option<&ServerName<'_>>,
    now: UnixTime,
) -> bool {
    let (Ok(Some(trust)), [leaf, intermediates @ ..]) = (Trust::load(properties), chain) else { return false };
    let role = if host.is_some() { Role::Server } else { Role::Client };
    trust.check(role, leaf, intermediates, now).is_ok()
        && host.is_none_or(|host| host::check(host, leaf, intermediates).is_ok())
}

/// A certificate's subject and its alternative names.
pub fn names(der: &[u8]) -> Option<(String, Vec<String>)> {
    let parsed = certificate::parse(der).ok()?;
    Some((name::rfc2253(parsed.subject()), name::alternatives(&parsed)))
}

/// The user that the mapping rules of `properties` make of `subject`.
pub fn user(properties: &Properties, subject: &str) -> Option<String> {
    Rules::load(properties).ok()?.apply(subject)
}

//! Decides whether a peer's certificate is trusted.
//!
//! | the peer's own certificate | trusted when |
//! |---|---|
//! | is itself in the trust store | it is in date |
//! | is version 1, or says that it is an authority, or is for "any" use | `path` finds a way to an authority |
//! | any other | webpki finds one. It refuses the three kinds above |
//!
//! In the last two cases its key must also be for signatures, which Java checks and webpki does not.

use std::sync::Arc;

use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DistinguishedName, Error, RootCertStore};
use x509_parser::prelude::{ExtendedKeyUsage, X509Certificate, X509Version};

use super::{certificate, offer, path, signature, store};
use crate::{ConfigError, Properties};

/// The end of the connection that a certificate is to vouch for.
#[derive(Clone, Copy)]
pub enum Role {
    Server,
    Client,
}

impl Role {
    pub fn is_named_in(self, usage: &ExtendedKeyUsage<'_>) -> bool {
        match self {
            Role::Server => usage.server_auth,
            Role::Client => usage.client_auth,
        }
    }

    fn is_allowed_only_as_any(self, certificate: &X509Certificate<'_>) -> bool {
        matches!(certificate.extended_key_usage(), Ok(Some(usage)) if usage.value.any && !self.is_named_in(usage.value))
    }
}

#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    subjects: Vec<DistinguishedName>,
    /// Those that may vouch for others. Were a client's own certificate among them, it could sign itself any name.
    authorities: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    /// `None` with no authorities.
    clients: Option<Arc<dyn ClientCertVerifier>>,
}

impl Trust {
    /// `None` when the settings give no trust store.
    pub fn load(properties: &Properties) -> Result<Option<Trust>, ConfigError> {
        Ok(store::trusted(properties)?.map(Trust::new))
    }

    pub fn of_system() -> Result<Trust, ConfigError> {
        let certificates = rustls_native_certs::load_native_certs().certs;
        if certificates.is_empty() {
            let problem = "it is not set, and this system has no authorities of its own. Name a trust store";
            return Err(ConfigError::new(store::TRUSTED.location, problem));
        }
        Ok(Trust::new(certificates))
    }

    fn new(certificates: Vec<CertificateDer<'static>>) -> Trust {
        let (mut subjects, mut authorities) = (Vec::new(), Vec::new());
        for der in &certificates {
            let Ok(parsed) = certificate::parse(der) else { continue };
            subjects.push(parsed.subject().as_raw().to_vec().into());
            if certificate::may_issue(&parsed) || certificate::is_old_root(&parsed) {
                authorities.push(der.clone());
            }
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());
        let roots = Arc::new(roots);
        let clients = WebPkiClientVerifier::builder_with_provider(Arc::clone(&roots), offer::provider().into());
        Trust { certificates, subjects, authorities, roots, clients: clients.build().ok() }
    }

    /// The names by which a client chooses its certificate. With none, it shows what it has.
    pub fn subjects(&self) -> &[DistinguishedName] {
        /// Java's client refuses a handshake message of over 32 KiB.
        const MAX_BYTES: usize = 30_000;
        let bytes: usize = self.subjects.iter().map(|subject| 2 + subject.as_ref().len()).sum();
        if bytes <= MAX_BYTES { &self.subjects } else { &[] }
    }

    pub fn check(
        &self,
        role: Role,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = certificate::parse(leaf)?;
        if self.certificates.iter().any(|trusted| trusted == leaf) {
            return Ok(certificate::check_dates(&parsed, now)?);
        }
        if !certificate::may_sign(&parsed) {
            return Err(CertificateError::InvalidPurpose.into());
        }
        if parsed.version() == X509Version::V1 || parsed.is_ca() || role.is_allowed_only_as_any(&parsed) {
            return path::check(role, &parsed, intermediates, &self.authorities, now);
        }
        match (role, &self.clients) {
            (_, None) => Err(CertificateError::UnknownIssuer.into()),
            (Role::Client, Some(clients)) => clients.verify_client_cert(leaf, intermediates, now).map(drop),
            (Role::Server, Some(_)) => {
                let (leaf, algorithms) = (ParsedCertificate::try_from(leaf)?, signature::ALGORITHMS.all);
                verify_server_cert_signed_by_trust_anchor(&leaf, &self.roots, intermediates, now, algorithms)
            }
        }
    }
}

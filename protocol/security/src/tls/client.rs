//! The dialling end of TLS.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::identity::Identities;
use super::trust::{Role, Trust};
use super::{host, offer, signature, store};
use crate::{ConfigError, Properties};

const IDENTIFICATION: &str = "ssl.endpoint.identification.algorithm";

/// A client's stores as they were when it was made. To reload them, make another.
#[derive(Clone)]
pub struct Client {
    config: Arc<ClientConfig>,
    checks_host: bool,
    files: Vec<PathBuf>,
}

impl Client {
    /// With no trust store, it trusts the system's authorities.
    pub fn new(properties: &Properties) -> Result<Client, ConfigError> {
        let checks_host = checks_host(properties)?;
        let trust = Trust::load(properties)?.map_or_else(Trust::of_system, Ok)?;
        let builder = offer::begin(properties, ClientConfig::builder_with_provider)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(ServerCheck { trust, checks_host }));
        let mut config = match Identities::load(properties)? {
            Some(identities) => builder.with_client_cert_resolver(Arc::new(identities)),
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        Ok(Client { config: Arc::new(config), checks_host, files: store::files(properties) })
    }

    pub fn config(&self) -> Arc<ClientConfig> {
        Arc::clone(&self.config)
    }

    /// What to tell rustls that it is dialling.
    pub fn server_name(&self, host: &str) -> io::Result<ServerName<'static>> {
        match ServerName::try_from(host.trim_matches(['[', ']']).to_owned()) {
            Ok(name) => Ok(name),
            // An address is not sent to the server, and nothing will be compared with it.
            Err(_) if !self.checks_host => Ok(std::net::Ipv4Addr::UNSPECIFIED.into()),
            Err(_) => Err(io::Error::new(io::ErrorKind::InvalidInput, format!("no certificate can name {host:?}"))),
        }
    }

    /// The files that the settings name.
    pub fn files(&self) -> Vec<PathBuf> {
        self.files.clone()
    }
}

fn checks_host(properties: &Properties) -> Result<bool, ConfigError> {
    match properties.get(IDENTIFICATION).unwrap_or("https").trim().to_ascii_lowercase().as_str() {
        "" => Ok(false),
        "https" | "ldap" | "ldaps" => Ok(true),
        other => Err(ConfigError::new(IDENTIFICATION, format!("{other:?} is neither https nor empty"))),
    }
}

#[derive(Debug)]
struct ServerCheck {
    trust: Trust,
    checks_host: bool,
}

impl ServerCertVerifier for ServerCheck {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.trust.check(Role::Server, leaf, intermediates, now)?;
        if self.checks_host {
            host::check(name, leaf, intermediates)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        signature::check_tls12(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        signature::check_tls13(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        signature::ALGORITHMS.supported_schemes()
    }
}

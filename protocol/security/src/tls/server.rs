//! The accepting end of TLS, for one listener.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::NoServerSessionStorage;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};

use super::identity::Identities;
use super::mapping::Rules;
use super::trust::{Role, Trust};
use super::{certificate, name, offer, signature, store};
use crate::{ConfigError, Principal, Properties};

const CLIENT_AUTH: &str = "ssl.client.auth";

/// A listener's stores as they were when it was made. To reload them, make another.
#[derive(Clone)]
pub struct Server {
    config: Arc<ServerConfig>,
    rules: Rules,
    files: Vec<PathBuf>,
    subject: String,
    alternative_names: Vec<String>,
}

impl Server {
    /// Reads files and derives keys from passwords, which takes milliseconds.
    pub fn new(properties: &Properties) -> Result<Server, ConfigError> {
        let identities = Identities::load(properties)?.ok_or_else(|| {
            ConfigError::new(store::KEYS.location, "a TLS listener needs a key store. Set this, or ssl.keystore.key")
        })?;
        let (subject, alternative_names) = identities.names();
        let builder = offer::begin(properties, ServerConfig::builder_with_provider)?;
        let builder = match ClientCheck::load(properties)? {
            Some(check) => builder.with_client_cert_verifier(Arc::new(check)),
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(Arc::new(identities));
        config.ignore_client_order = true;
        // A resumed session would skip the check of a certificate that has since expired. Kafka's connections last
        // long, so there is little to save.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        let (rules, files) = (Rules::load(properties)?, store::files(properties));
        Ok(Server { config: Arc::new(config), rules, files, subject, alternative_names })
    }

    pub fn config(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.config)
    }

    /// Who a client is, from the certificates of its finished handshake.
    pub fn principal(&self, chain: Option<&[CertificateDer<'_>]>) -> Result<Principal, String> {
        let Some(leaf) = chain.and_then(<[_]>::first) else { return Ok(Principal::anonymous()) };
        let subject = name::rfc2253(certificate::parse(leaf).map_err(|error| error.to_string())?.subject());
        match self.rules.apply(&subject) {
            Some(user) => Ok(Principal::user(&user)),
            None => Err(format!("no rule of ssl.principal.mapping.rules matches {subject:?}")),
        }
    }

    /// Of its own certificate, or of the first if it has several.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Of the same certificate, sorted, in forms such as `DNS:localhost` and `IP:127.0.0.1`.
    pub fn alternative_names(&self) -> &[String] {
        &self.alternative_names
    }

    /// The files that the settings name.
    pub fn files(&self) -> Vec<PathBuf> {
        self.files.clone()
    }
}

#[derive(Debug)]
struct ClientCheck {
    trust: Trust,
    required: bool,
}

impl ClientCheck {
    fn load(properties: &Properties) -> Result<Option<ClientCheck>, ConfigError> {
        let required = match properties.text(CLIENT_AUTH).unwrap_or("none").to_ascii_lowercase().as_str() {
            "none" => return Ok(None),
            "requested" => false,
            "required" => true,
            other => {
                return Err(ConfigError::new(CLIENT_AUTH, format!("{other:?} is not none, requested or required")));
            }
        };
        // Java would fall back on the public authorities, and so let in anyone who owns a domain.
        let trust = Trust::load(properties)?.ok_or_else(|| {
            let problem = "ssl.client.auth needs a trust store. Set this, or ssl.truststore.certificates";
            ConfigError::new(store::TRUSTED.location, problem)
        })?;
        Ok(Some(ClientCheck { trust, required }))
    }
}

impl ClientCertVerifier for ClientCheck {
    fn client_auth_mandatory(&self) -> bool {
        self.required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.trust.subjects()
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.trust.check(Role::Client, leaf, intermediates, now).map(|()| ClientCertVerified::assertion())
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

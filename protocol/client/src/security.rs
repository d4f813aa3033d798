//! How a client proves who it is, and checks whom it talks to.

use std::sync::Arc;

use bobbin_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_security::{ConfigError, Properties, Protocol, sasl, tls};
use bytes::Bytes;

use crate::{ClientError, Connection, Failure};

const PROTOCOL: &str = "security.protocol";
const MECHANISM: &str = "sasl.mechanism";

/// The first version after which tokens travel in requests.
const HANDSHAKE_VERSION: i16 = 1;
const AUTHENTICATE_VERSION: i16 = 2;

/// A client's TLS and SASL settings, loaded. The default is plain text.
#[derive(Clone, Default)]
pub struct Security {
    pub(crate) tls: Option<Arc<tls::Client>>,
    sasl: Option<Arc<sasl::Client>>,
}

impl Security {
    pub fn new(tls: Option<Arc<tls::Client>>, sasl: Option<Arc<sasl::Client>>) -> Security {
        Security { tls, sasl }
    }

    /// Reads `security.protocol`, and the `ssl.*` and `sasl.*` settings that it calls for, as Kafka's clients name them.
    pub fn from_properties(properties: &Properties) -> Result<Security, ConfigError> {
        let protocol = properties.text(PROTOCOL).map_or(Some(Protocol::Plaintext), Protocol::parse);
        let protocol =
            protocol.ok_or_else(|| ConfigError::new(PROTOCOL, "use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"))?;
        let tls = protocol.has_tls().then(|| tls::Client::new(properties)).transpose()?;
        let sasl = protocol.has_sasl().then(|| sasl_client(properties)).transpose()?;
        Ok(Security { tls: tls.map(Arc::new), sasl: sasl.map(Arc::new) })
    }

    /// The same, but a connection stops short of logging in.
    pub fn without_login(&self) -> Security {
        Security { tls: self.tls.clone(), sasl: None }
    }

    /// Logs in on `connection`, or does so again (KIP-368). Does nothing if the protocol has no SASL.
    pub fn log_in(&self, connection: &mut Connection) -> Result<(), ClientError> {
        let Some(sasl) = &self.sasl else { return Ok(()) };
        propose(connection, sasl.mechanism())?;
        let (mut exchange, mut challenge) = (sasl.begin(), Bytes::new());
        while let Some(token) = exchange.step(&challenge).map_err(|why| connection.error(Failure::Sasl(why)))? {
            let answer =
                connection.call(&SaslAuthenticateRequest { auth_bytes: token.into() }, AUTHENTICATE_VERSION)?;
            if answer.error_code.is_error() {
                return Err(refused(
                    connection,
                    answer.error_code,
                    answer.error_message.unwrap_or_default().to_string(),
                ));
            }
            challenge = answer.auth_bytes;
        }
        Ok(())
    }
}

fn sasl_client(properties: &Properties) -> Result<sasl::Client, ConfigError> {
    let mechanism = properties.text(MECHANISM).and_then(sasl::Mechanism::parse);
    let mechanism = mechanism
        .ok_or_else(|| ConfigError::new(MECHANISM, "use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"))?;
    sasl::Client::new(mechanism, properties, None)
}

fn propose(connection: &mut Connection, mechanism: sasl::Mechanism) -> Result<(), ClientError> {
    let name = mechanism.name();
    let answer = connection.call(&SaslHandshakeRequest { mechanism: Str::copy_from(name) }, HANDSHAKE_VERSION)?;
    if answer.error_code.is_error() {
        let offered: Vec<&str> = answer.mechanisms.iter().map(|it| &**it).collect();
        return Err(refused(
            connection,
            answer.error_code,
            format!("asked for {name}; the listener offers {offered:?}"),
        ));
    }
    Ok(())
}

fn refused(connection: &Connection, code: ErrorCode, message: String) -> ClientError {
    connection.error(Failure::LoginRefused { code, message })
}

//! What can go wrong with a connection.

use std::io;
use std::time::Duration;

use bobbin_protocol::{ApiKey, DecodeError, ErrorCode};

/// After an error the stream may be out of step: drop the connection and make another.
#[derive(Debug, thiserror::Error)]
#[error("broker {address}: {failure}")]
pub struct ClientError {
    pub address: String,
    pub failure: Failure,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect ({0}); check the address and that the broker is running")]
    Connect(io::Error),
    #[error("the connection was closed; the broker's log may say why")]
    Closed,
    #[error("timed out after {0:?}")]
    TimedOut(Duration),
    #[error("{0}")]
    Io(io::Error),
    #[error("TLS failed: {0}")]
    Tls(rustls::Error),
    #[error("the login was refused with {code:?}: {message}")]
    LoginRefused { code: ErrorCode, message: String },
    #[error("cannot log in: {0}")]
    Sasl(String),
    #[error("a response claims to be {0} bytes long; check that this is a Kafka listener, and its security.protocol")]
    FrameSize(i32),
    #[error("expected the response to request {expected} but got that to {found}")]
    OutOfOrder { expected: i32, found: i32 },
    #[error("cannot read the response to {api} version {version}: {error}")]
    Malformed { api: ApiKey, version: i16, error: DecodeError },
    #[error("the response to {api} version {version} has {extra_bytes} bytes too many")]
    TrailingBytes { api: ApiKey, version: i16, extra_bytes: usize },
}

impl ClientError {
    /// Whether the broker closed the connection, which is its answer to a request that it cannot read.
    pub fn is_closed(&self) -> bool {
        matches!(self.failure, Failure::Closed)
    }

    pub fn is_timeout(&self) -> bool {
        matches!(self.failure, Failure::TimedOut(_))
    }
}

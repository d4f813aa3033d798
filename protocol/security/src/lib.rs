//! TLS and SASL as Kafka configures them, for a broker and for a client alike.
//!
//! Settings go in under Kafka's names, and out come rustls configurations and exchanges of tokens. Nothing here touches
//! a Kafka connection. It reads the files that settings name, and asks an OAuth provider for keys and tokens.
//!
//! Read [`tls::Server`] and [`sasl::Server`] first.

#![forbid(unsafe_code)]

mod principal;
mod properties;
mod protocol;
pub mod sasl;
pub mod tls;

pub use principal::Principal;
pub use properties::{ConfigError, Properties};
pub use protocol::Protocol;

//! SASL mechanisms as exchanges of tokens, for both ends of a connection.
//!
//! A [`Server`] or a [`Client`] is made once from settings, and begins one exchange for each login. How the tokens
//! travel is up to the caller.

mod client;
mod gs2;
pub mod jaas;
mod mechanism;
mod oauth;
mod plain;
mod scram;
mod server;
#[cfg(test)]
mod tests;

pub use client::{Client, ClientExchange};
pub use mechanism::Mechanism;
#[cfg(any(test, feature = "authority"))]
pub use oauth::Issuer;
#[cfg(feature = "fuzzing")]
pub use oauth::is_signed_by;
pub use scram::{ScramCredential, ScramHash};
pub use server::{Exchange, Server, Step};

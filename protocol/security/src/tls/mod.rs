//! Turns Kafka's `ssl.*` settings into rustls configurations.
//!
//! rustls expects the web's certificates. A Kafka cluster's come from keytool and openssl, and only ever had to please
//! Java. So `store` reads Java's files, and `trust` accepts what Java accepts.

mod asn1;
#[cfg(any(test, feature = "authority"))]
mod authority;
mod certificate;
mod client;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod host;
mod identity;
mod mapping;
mod name;
mod offer;
mod path;
mod server;
mod signature;
mod store;
#[cfg(test)]
mod tests;
mod trust;

#[cfg(any(test, feature = "authority"))]
pub use authority::{Authority, Issued};
pub use client::Client;
pub use server::Server;

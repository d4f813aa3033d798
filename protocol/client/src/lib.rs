//! A small blocking Kafka client for tools and tests.
//!
//! It speaks to one broker over one socket, with any [`Security`], at the version that the caller names. It never
//! retries, routes or negotiates, and no call waits without a time limit. Read [`Connection`] first.

mod connection;
mod error;
mod security;

pub use connection::Connection;
pub use error::{ClientError, Failure};
pub use security::Security;

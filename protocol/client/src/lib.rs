//! A small blocking Kafka client for tools and tests.
//!
//! It speaks to one broker over one socket, at the version that the caller names. It never retries, routes or
//! negotiates, and no call waits without a time limit. Read [`Connection`] first.

mod connection;
mod error;

pub use connection::Connection;
pub use error::{ClientError, Failure};

//! A small blocking Kafka client for tools and tests. No call waits without a time limit.
//!
//! A [`Connection`] speaks to one broker, with any [`Security`], at the version that the caller names, and never
//! retries. A [`Cluster`] routes, negotiates and retries; [`topics`], [`offsets`], [`groups`], [`Reader`] and
//! [`Producer`] work through one. Nothing here joins a group or begins a transaction.

mod cluster;
mod connection;
pub mod display;
mod error;
pub mod groups;
pub mod offsets;
mod producer;
mod reader;
mod security;
pub mod topics;

pub use cluster::{Broker, Cluster, Error, Metadata, Options, Partition, Target, Topic, TopicPartition};
pub use connection::Connection;
pub use error::{ClientError, Failure};
pub use producer::{NewRecord, Producer};
pub use reader::{Isolation, Reader};
pub use security::Security;

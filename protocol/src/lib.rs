//! Kafka's wire messages, record batches and error codes, as of Kafka 4.4.0.
//!
//! This crate turns bytes into values and back. It does no I/O and reads no clock. No input makes it panic, and what
//! a frame may decode to is bounded by [`Reader::budget_bytes`]. Decoded strings and records are slices of their
//! frame, and records are encoded by reference, so the codec never copies a user's data.
//!
//! Read [`Message`] and [`frame`] first, then any file in [`messages`]; [`batch`] deals with what is inside
//! [`Records`]. `scripts/generate-messages` writes `messages/` and the table of API keys from Kafka's schemas.

pub mod acl;
mod api_key;
pub mod batch;
mod codec;
mod error_code;
pub mod frame;
mod ids;
/// One module for each of Kafka's schemas, with Kafka's names and defaults.
///
/// As in Kafka, a field that may be null defaults to `Some` of an empty value unless its schema says otherwise.
pub mod messages;
mod records;
mod text;

pub use api_key::ApiKey;
pub use codec::{DecodeError, Message, Reader, Request, Writer};
pub use error_code::ErrorCode;
pub use ids::{LeaderEpoch, MAX_TOPIC_NAME_BYTES, NodeId, Offset, PartitionId, ShardId, TopicId, Uuid};
pub use records::Records;
pub use text::Str;

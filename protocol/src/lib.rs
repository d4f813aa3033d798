//! Kafka's wire messages, record batches and error codes.

mod api_key;
pub mod batch;
mod error_code;
mod ids;
pub mod messages;
mod records;
mod text;

pub use api_key::ApiKey;
pub use error_code::ErrorCode;
pub use ids::{LeaderEpoch, NodeId, Offset, PartitionId, ShardId, TopicId, Uuid};
pub use records::Records;
pub use text::Str;

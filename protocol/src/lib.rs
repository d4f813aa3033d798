//! Kafka's wire messages, record batches and error codes.

pub mod batch;
mod error_code;
mod ids;

pub use error_code::ErrorCode;
pub use ids::{LeaderEpoch, NodeId, Offset, PartitionId, ShardId, TopicId, Uuid};

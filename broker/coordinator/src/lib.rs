//! Consumer groups and their offsets, for one partition of `__consumer_offsets`.
//!
//! Requests and the time go in; records to append and replies come out. A reply is [`Held`] until the records that it
//! depends on are committed, so no client sees state that a crash could take back. State changes at once, ahead of the
//! log, so that writes overlap. If a write fails, the caller drops the coordinator and replays the log.
//!
//! This crate never touches a socket, a file, a clock or a source of randomness.
//!
//! Read [`Coordinator`] first, then `classic/group.rs` for the rebalance protocol.

mod classic;
mod config;
mod coordinator;
mod expiry;
mod offsets;
mod outbox;
mod placement;
mod records;
mod replay;
mod step;
#[cfg(test)]
mod tests;

pub use classic::Joiner;
pub use config::Config;
pub use coordinator::Coordinator;
pub use offsets::{Catalog, TopicFacts, refuse_commit};
pub use outbox::{Answer, Held, Mark, Ticket};
pub use placement::partition_of;
pub use records::RecordError;
pub use replay::Replay;
pub use step::Now;

//! The two coordinators: of groups and their offsets, and of [`transactions`]. Each runs one partition of its topic.
//!
//! Requests and the time go in; records to append and replies come out. A reply is [`Held`] until the records that it
//! depends on are committed, so no client sees state that a crash could take back. State changes at once, ahead of the
//! log, so that writes overlap. If a write fails, the caller drops the coordinator and replays the log.
//!
//! This crate never touches a socket, a file, a clock or a source of randomness.
//!
//! For groups, read [`Coordinator`] first, then `classic/group.rs` and `consumer/mod.rs` for the two protocols.

mod assignors;
mod catalog;
mod classic;
mod config;
mod consumer;
mod coordinator;
mod expiry;
mod groups;
mod joiner;
mod membership;
mod news;
mod offsets;
mod outbox;
mod pattern;
mod placement;
mod records;
mod replay;
mod step;
mod tally;
#[cfg(test)]
mod tests;
pub mod transactions;

pub use assignors::Assignor;
pub use catalog::{Catalog, GroupOverrides, TopicFacts, Viewer};
pub use config::{Config, ConsumerConfig};
pub use coordinator::{Coordinator, GroupSummary};
pub use joiner::Joiner;
pub use offsets::{refuse_commit, refuse_txn_commit};
pub use outbox::{Held, Machine, Mark, Now, Outbox, Ticket, Written};
pub use pattern::Pattern;
pub use placement::partition_of;
pub use records::RecordError;
pub use replay::Replay;
pub use step::Answer;

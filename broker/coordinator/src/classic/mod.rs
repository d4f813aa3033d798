//! Classic groups: members join, the broker picks a leader among them, and the leader assigns the work.
//!
//! Subscriptions and assignments are opaque to a rebalance, so any assignor and any protocol type works. Cooperative
//! rebalancing (KIP-429) is two ordinary rebalances in a row.

mod group;
mod member;
mod roster;
mod subscription;

pub(crate) use group::{ClassicGroup, join_error, sync_error};
pub use member::Joiner;

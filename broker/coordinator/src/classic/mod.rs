//! Classic groups: members join, the broker picks a leader among them, and the leader assigns the work.
//!
//! Subscriptions and assignments are opaque to a rebalance, so any assignor and any protocol type works. Cooperative
//! rebalancing (KIP-429) is two ordinary rebalances in a row.

mod group;
mod joining;
mod member;
mod roster;
mod stored;
mod subscription;
mod syncing;

pub(crate) use group::ClassicGroup;
pub(crate) use joining::join_error;
pub(crate) use member::{Member, Protocol, Terms};
pub(crate) use subscription::CONSUMER_PROTOCOL_TYPE;
pub(crate) use syncing::sync_error;

//! Consumer groups (KIP-848): the broker assigns the partitions, and moves each member towards its share by itself.
//!
//! Three epochs follow one another. The group's goes up whenever an input to the assignor changes. The target's catches
//! up when the assignor has run. A member's catches up with that once it has given up what is no longer its share.
//! No partition is handed out while any member holds it, which is all that safety rests on.
//!
//! Read `group.rs` and `holding.rs` first. `stored.rs` says why any prefix of the log is a sound group.

mod classic_members;
mod describe;
mod embedded;
mod enrolment;
mod group;
mod heartbeat;
mod holding;
mod member;
mod migration;
mod refusal;
mod roster;
mod stored;
mod subscriptions;
mod values;

pub(crate) use group::ConsumerGroup;
pub(crate) use heartbeat::validate;
pub(crate) use holding::JOIN_EPOCH;
pub(crate) use migration::{downgrade, upgrade, watch_topics};
pub(crate) use refusal::Refusal;
pub(crate) use stored::StoredGroup;

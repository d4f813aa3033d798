//! Metrics and health. Each shard counts in plain cells, with no lock or atomic, and copies them into a [`Snapshot`]
//! when asked. The admin thread adds the snapshots up and writes the page.
//!
//! Read `table` first: it declares every metric, for the scrape and for the reference page.

mod allocations;
mod counters;
pub mod denials;
mod exposition;
mod health;
mod process;
mod requests;
mod scrape;
mod slow;
mod snapshot;
mod stages;
mod table;

pub use allocations::CountingAllocator;
pub use counters::{Counters, Dropped, PeerCounters};
pub use exposition::render;
pub use health::{Trouble, fitness};
pub(crate) use slow::Sent;
pub use snapshot::{Pulse, Snapshot};
pub use stages::{Stage, Timing, Waits};

//! Transactions, at their coordinator and at the leaders of their partitions. `docs/transactions.md` gives the protocol.
//!
//! A coordinator runs for each partition of `__transaction_state` that this shard leads, and [`ending`] takes its
//! markers wherever they belong. At a partition's leader, [`clearance`] holds a transaction's first write until the
//! coordinator has vouched for it, and [`marker`] appends markers. The two sides reach each other through [`calls`].
//!
//! Read [`Permit`] first: it is why no write can follow its transaction's marker.

mod calls;
mod clearance;
mod ending;
mod hosted;
mod link;
mod marker;
mod permit;
mod requests;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::rc::Rc;

use bobbin_cluster::{Image, Partition};
use bobbin_coordinator::transactions::Coordinator;

use crate::Shard;
use crate::hosting::{self, Hosts};
pub(crate) use clearance::{Clearance, clear_offsets};
pub(crate) use link::accept;
pub use marker::write_marker;
pub(crate) use permit::Permit;
pub use requests::{describe, list, list_here, submit};

type Host = hosting::Host<Coordinator>;

/// One shard's part in transactions.
#[derive(Default)]
pub struct Transactions {
    hosts: Hosts<Coordinator>,
    links: link::Links,
    permits: Rc<permit::Permits>,
    outcomes: Cell<Outcomes>,
}

/// How the transactions ended whose markers this shard's coordinators have had written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcomes {
    pub committed: u64,
    /// By their producer, or by its successor.
    pub aborted: u64,
    pub timed_out: u64,
}

impl Transactions {
    pub fn outcomes(&self) -> Outcomes {
        self.outcomes.get()
    }

    fn count_ending(&self, is_commit: bool, is_timed_out: bool) {
        let mut outcomes = self.outcomes.get();
        match (is_commit, is_timed_out) {
            (true, _) => outcomes.committed += 1,
            (false, false) => outcomes.aborted += 1,
            (false, true) => outcomes.timed_out += 1,
        }
        self.outcomes.set(outcomes);
    }
}

/// The partition whose leader coordinates the transactional id `id`, if it exists.
pub fn home_of<'a>(image: &'a Image, id: &str) -> Option<&'a Partition> {
    hosting::home_of::<Coordinator>(image, id)
}

/// Loads the coordinators that a new image gives this shard, and drops those that it takes away.
pub(crate) fn image_changed(shard: &Rc<Shard>) {
    shard.transactions.hosts.follow_image(shard);
    shard.transactions.links.follow(&shard.metadata.image());
}

/// Ends every coordinator, and closes every channel. The next coordinator writes the markers that are missing.
pub(crate) fn stop(shard: &Shard) {
    shard.transactions.hosts.stop();
    shard.transactions.links.stop();
}

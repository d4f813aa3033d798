//! Copies each partition's records from its leader to its followers. `docs/replication.md` gives the protocol.
//!
//! A leader's shard keeps one [`link`] to each shard that follows it. An append lists its partition, and [`push`] sends
//! the news of all listed partitions in one frame for each link. A follower that the cache cannot serve goes to
//! [`catch_up`]. On the other side, an [`inlet`] appends what arrives and acknowledges what has become durable.
//!
//! The rules themselves are in [`bobbin_cluster::replica`]. Read [`Leading`] and [`Following`] first.

mod agenda;
mod catch_up;
mod connection;
mod following;
mod inlet;
mod keeper;
mod leading;
mod link;
mod message;
mod push;
mod reports;
#[cfg(test)]
mod tests;
mod throttle;
mod writes;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bobbin_storage::env::{LocalFuture, Priority};

use crate::Shard;
use agenda::Agenda;
pub(crate) use following::Following;
pub use inlet::accept;
pub(crate) use inlet::send_reports;
pub(crate) use leading::Leading;
pub(crate) use link::connect;
pub(crate) use reports::{report_losses, report_repairs};

/// One shard's part in replication.
#[derive(Default)]
pub struct Replication {
    agenda: Rc<Agenda>,
    links: link::Links,
    inlets: inlet::Inlets,
    pub(crate) troubles: reports::Troubles,
    /// The node's, so only the first shard's are used.
    throttles: throttle::Throttles,
    /// When [`keeper`] last ran. Producers judge their timeouts by it, and so need no timers.
    ticked_at: Cell<Duration>,
    counts: Cell<Totals>,
    is_stopped: Cell<bool>,
}

/// What one shard has counted since its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub sent_bytes: u64,
    pub received_bytes: u64,
    pub in_sync_shrinks: u64,
    pub in_sync_expands: u64,
}

impl Replication {
    pub fn totals(&self) -> Totals {
        self.counts.get()
    }

    /// Whether `deadline` has passed. A partition that has uncommitted records wakes its waiters when that may change.
    pub(crate) fn is_past(&self, deadline: Duration) -> bool {
        self.ticked_at.get() > deadline
    }

    fn count(&self, change: impl FnOnce(&mut Totals)) {
        let mut counts = self.counts.get();
        change(&mut counts);
        self.counts.set(counts);
    }
}

/// Starts the shard's tasks, which sleep while no replicated partition has news.
pub(crate) fn start(shard: &Rc<Shard>) {
    shard.replication.agenda.tells_promptly.set(shard.settings.current().reads_from_nearest_rack());
    let tasks: [LocalFuture<()>; 4] = [
        Box::pin(push::run(shard.clone())),
        Box::pin(keeper::run(shard.clone())),
        Box::pin(reports::ask_for_changes(shard.clone())),
        Box::pin(reports::tell_troubles(shard.clone())),
    ];
    tasks.into_iter().for_each(|task| shard.env.runtime.spawn(Priority::Foreground, task));
}

/// Closes every channel, and has the tasks end.
pub fn stop(shard: &Shard) {
    let replication = &shard.replication;
    replication.is_stopped.set(true);
    replication.agenda.close();
    replication.links.retire_all();
    replication.inlets.close_all();
    replication.troubles.look_again();
}

/// The shard's partitions have taken the roles that a new image gives them.
pub(crate) fn roles_changed(shard: &Rc<Shard>) {
    shard.replication.links.review();
    shard.replication.troubles.look_again();
    inlet::review_offers(shard);
}

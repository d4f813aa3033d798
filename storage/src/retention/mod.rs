//! Removes what logs have outlived: their oldest segments, the files of those, and silent producers.
//!
//! [`rules`] says which segments go, [`removal`] takes them out of a log, and [`trash`] frees their space later. One
//! task on each shard drives all three. `docs/retention.md` has the whole story.

pub(crate) mod removal;
mod rules;
pub(crate) mod trash;

use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::log::Replica;
use crate::log::writer::Writer;
use crate::shared::Shared;

/// Retention takes one in so many of the shard's writers, and leaves the rest to producers.
const WRITER_SHARE: usize = 4;

/// Runs until the store closes.
pub(crate) async fn run(shared: Rc<Shared>) {
    let now = || shared.runtime().now();
    let started = now();
    let (mut checked, mut expired) = (None, started);
    while !shared.closing.get() {
        let tunables = shared.tunables.get();
        let check_due = match checked {
            None => started.saturating_add(shared.config.initial_task_delay),
            Some(last) => Duration::saturating_add(last, tunables.retention_check_interval),
        };
        let expiry_due = expired.saturating_add(tunables.producer_expiry_check_interval);
        let trash_due = shared.trash.next_look();
        let is_outdated =
            || shared.closing.get() || shared.tunables.get() != tunables || shared.trash.next_look() != trash_due;
        shared.wait(&shared.retuned, check_due.min(expiry_due).min(trash_due), is_outdated).await;
        if now() >= expiry_due {
            expired = now();
            shared.logs.borrow().values().for_each(|log| expire_producers(log));
        }
        if now() >= check_due {
            check_logs(&shared).await;
            checked = Some(now());
        }
        if now() >= shared.trash.next_look() {
            trash::empty_due(&shared).await;
        }
    }
}

/// Writes nothing: a producer that a checkpoint still names expires again when the log is next opened.
pub(crate) fn expire_producers(log: &Replica) {
    let (shared, producers) = (log.shared(), &mut log.state.borrow_mut().contents.producers);
    let count = producers.expire(shared.runtime().wall_clock_ms(), shared.tunables.get().producer_expiry_ms);
    shared.count(|stats| stats.expired_producers += count as u64);
}

/// A log with nothing to remove costs a look at its memory, and no more.
async fn check_logs(shared: &Shared) {
    let now_ms = shared.runtime().wall_clock_ms();
    let is_due = |log: &&Rc<Replica>| {
        let state = log.state.borrow();
        log.check(&state).is_ok() && rules::outlived(&state.contents, state.config.retention, state.durable, now_ms) > 0
    };
    let due: Vec<_> = shared.logs.borrow().values().filter(is_due).cloned().collect();
    stream::iter(&due).for_each_concurrent(shared.writers.total().div_ceil(WRITER_SHARE), check_log).await;
    shared.count(|stats| stats.retention_checks += 1);
}

async fn check_log(log: &Rc<Replica>) {
    let Ok(writer) = Writer::lock(log).await else { return };
    let retention = log.state.borrow().config.retention;
    if let Err(error) = removal::remove_outlived(log, &writer, retention).await {
        log.dir.fail(&error);
    }
}

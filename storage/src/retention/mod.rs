//! Removes what logs have outlived: their oldest segments, the files of those, and silent producers.
//!
//! [`rules`] says which segments go, [`removal`] takes them out of a log, and [`trash`] frees their space later. One
//! task on each shard drives all three. `docs/retention.md` has the whole story.

pub(crate) mod removal;
mod rules;
pub(crate) mod shrink;
pub(crate) mod trash;

use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Either, join3, select};
use futures_util::stream::{FuturesUnordered, StreamExt};

use crate::log::writer::Writer;
use crate::log::{Contents, Replica, ReplicaKey};
use crate::shared::Shared;

/// Retention takes one in so many of the shard's writers, and leaves the rest to producers.
const WRITER_SHARE: usize = 4;

/// An interval of zero would keep a core busy.
const INTERVAL_MIN: Duration = Duration::from_millis(1);

/// Runs until the store closes. Its parts never wait for each other: on a full disk a removal may need the space that
/// the trash holds.
pub(crate) async fn run(shared: Rc<Shared>) {
    join3(keep_checking(&shared), trash::keep_emptying(&shared), keep_expiring(&shared)).await;
}

/// Waits until the time that `due` gives, which may change meanwhile. False if the store closes first.
async fn reach(shared: &Shared, due: impl Fn() -> Duration) -> bool {
    while !shared.closing.get() {
        let deadline = due();
        if shared.runtime().now() >= deadline {
            return true;
        }
        shared.wait(&shared.retuned, deadline, || shared.closing.get() || due() != deadline).await;
    }
    false
}

async fn keep_expiring(shared: &Shared) {
    loop {
        let last = shared.runtime().now();
        let interval = || shared.tunables.get().producer_expiry_check_interval.max(INTERVAL_MIN);
        if !reach(shared, || last.saturating_add(interval())).await {
            return;
        }
        shared.logs.borrow().values().for_each(|log| expire_producers(log));
    }
}

/// Writes nothing: a producer that a checkpoint still names expires again when the log is next opened.
pub(crate) fn expire_producers(log: &Replica) {
    let (shared, state) = (log.shared(), &mut *log.state.borrow_mut());
    state.forget_settled_transactions();
    let Contents { producers, transactions, .. } = &mut state.contents;
    let (now_ms, expiry_ms) = (shared.runtime().wall_clock_ms(), shared.tunables.get().producer_expiry_ms);
    let count = producers.expire(now_ms, expiry_ms, |id| transactions.open(id).is_some());
    shared.count(|stats| stats.expired_producers += count as u64);
}

/// A removal that waits for a disk takes one of the places for them, and holds up no later check.
async fn keep_checking(shared: &Shared) {
    let first_due = shared.runtime().now().saturating_add(shared.config.initial_task_delay);
    let at_once = shared.writers.total().div_ceil(WRITER_SHARE);
    let (mut waiting, mut running, mut busy) = (Vec::new(), FuturesUnordered::new(), BTreeSet::new());
    let mut last: Option<Duration> = None;
    while !shared.closing.get() {
        while running.len() < at_once
            && let Some(log) = waiting.pop()
        {
            running.push(check_log(log));
        }
        let interval = || shared.tunables.get().retention_check_interval.max(INTERVAL_MIN);
        let check_due = pin!(reach(shared, move || last.map_or(first_due, |last| last.saturating_add(interval()))));
        if running.is_empty() {
            check_due.await;
        } else if let Either::Left((Some(key), _)) = select(running.next(), check_due).await {
            busy.remove(&key);
            continue;
        }
        last = Some(shared.runtime().now());
        // Those that have waited longest are taken first, from the back.
        waiting.splice(..0, due_logs(shared).into_iter().filter(|log| busy.insert(log.identity.key)));
        shared.count(|stats| stats.retention_checks += 1);
    }
    running.count().await;
}

/// A log with nothing to remove costs a look at its memory, and no more.
fn due_logs(shared: &Shared) -> Vec<Rc<Replica>> {
    let now_ms = shared.runtime().wall_clock_ms();
    let is_due = |log: &&Rc<Replica>| {
        let state = log.state.borrow();
        log.check(&state).is_ok()
            && rules::outlived(&state.contents, state.config.retention, state.settled(), now_ms) > 0
    };
    shared.logs.borrow().values().filter(is_due).cloned().collect()
}

async fn check_log(log: Rc<Replica>) -> ReplicaKey {
    if let Ok(writer) = Writer::lock(&log).await {
        let retention = log.state.borrow().config.retention;
        removal::remove_outlived(&log, &writer, retention).await.unwrap_or_else(|error| log.dir.fail(&error));
    }
    log.identity.key
}

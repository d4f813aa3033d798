//! Compaction: one background task for each shard, which keeps the latest record of each key.
//!
//! [`plan`] says which logs are due. A [`pass`] notes the keys of a log's dirty part in a [`map`], writes what survives
//! into a [`draft`], and has [`swap`] put that in the place of the old segments. `docs/compaction.md` has the rules.

mod draft;
mod map;
mod markers;
mod outcomes;
mod pace;
mod pass;
mod plan;
mod sieve;
mod swap;

use std::rc::Rc;
use std::time::Duration;

use pace::Pace;
use pass::Outcome;

use crate::error::LogError;
use crate::files::{Handle, SegmentKey};
use crate::log::Replica;
use crate::log::writer::{self, Writer};
use crate::shared::Shared;

/// A backoff of zero would keep a core busy.
const BACKOFF_MIN: Duration = Duration::from_millis(10);

/// What made a pass fail, such as a full disk, seldom goes away sooner.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// What a log keeps for the cleaner, in memory only.
#[derive(Default)]
pub(crate) struct Cleaning {
    /// Rises whenever segments are exchanged, which voids the reads in flight.
    pub swaps: u64,
    /// A segment that is in service while its file changes names.
    pub renaming: Option<(SegmentKey, Handle)>,
    retry_at: Duration,
}

pub(crate) async fn run(shared: Rc<Shared>) {
    while !shared.closing.get() {
        let is_wanted = || shared.tunables.get().cleaner.enabled && shared.may_have_compacted_logs.get();
        shared.retuned.until(|| (shared.closing.get() || is_wanted()).then_some(())).await;
        let config = shared.tunables.get().cleaner;
        let deadline = shared.runtime().now().saturating_add(config.backoff.max(BACKOFF_MIN));
        shared
            .wait(&shared.retuned, deadline, || shared.closing.get() || shared.tunables.get().cleaner != config)
            .await;
        while round(&shared).await == Outcome::MapFull {}
    }
}

/// To be called when a log is opened or its settings change: the cleaner has no timer while no log is compacted.
pub(crate) fn notice(log: &Rc<Replica>) {
    if is_compacted(log) && !log.shared().may_have_compacted_logs.replace(true) {
        log.shared().retuned.notify();
    }
}

fn is_compacted(log: &Rc<Replica>) -> bool {
    log.state.borrow().config.compaction.is_some()
}

/// Gives one pass to each log that is due, the dirtiest first.
async fn round(shared: &Shared) -> Outcome {
    let pace = Pace::new(shared);
    let logs: Vec<_> = shared.logs.borrow().values().filter(|log| is_compacted(log)).cloned().collect();
    shared.may_have_compacted_logs.set(!logs.is_empty());
    let mut due = Vec::new();
    for log in logs {
        let segment_count = log.state.borrow().contents.segments.len();
        if pace.work(segment_count * size_of::<u64>()).await.is_err() {
            return Outcome::Done;
        }
        if roll_if_overdue(&log).await.is_ok() {
            due.extend(plan::of(&log).map(|plan| (plan.dirty_ratio, log)));
        }
    }
    due.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut outcome = Outcome::Done;
    for (_, log) in due {
        match pass::run(&log, &pace).await {
            Ok(Outcome::MapFull) => outcome = Outcome::MapFull,
            Ok(Outcome::Done) | Err(LogError::Closed) => {}
            Err(error) => give_up(&log, &error),
        }
    }
    outcome
}

/// Closes an active segment that holds a record past the maximum lag, since no append may come to do that.
async fn roll_if_overdue(log: &Rc<Replica>) -> Result<(), LogError> {
    if !plan::is_active_overdue(log) {
        return Ok(());
    }
    let lock = Writer::lock(log).await?;
    if plan::is_active_overdue(log) {
        let state = &mut *log.state.borrow_mut();
        state.contents.roll(state.config.index_interval_bytes);
        state.disk.edited = true;
    }
    drop(lock);
    writer::checkpoint(log).await
}

fn give_up(log: &Rc<Replica>, error: &LogError) {
    tracing::warn!("compaction of {:?} stopped, and will be tried again: {error}", log.folder());
    log.fail_if_damaged(error);
    log.state.borrow_mut().cleaning.retry_at = log.shared().runtime().now() + RETRY_AFTER;
    log.shared().count(|stats| stats.failed_compactions += 1);
}

//! Decides whether a log is due for a pass, and how far that may go. No I/O.

use bobbin_protocol::Offset;

use crate::config::Compaction;
use crate::log::{Replica, Segment, State};

pub(super) struct Plan {
    /// No key occurs twice before this.
    pub dirty_from: Offset,
    /// The base of the first segment that must stay as it is.
    pub limit: Offset,
    pub dirty_ratio: f64,
    pub rules: Compaction,
    pub now_ms: i64,
}

fn rules(log: &Replica, state: &State) -> Option<Compaction> {
    let is_ready = log.check(state).is_ok() && log.shared().runtime().now() >= state.cleaning.retry_at;
    // A move would have to copy each new segment again.
    state.config.compaction.filter(|_| is_ready && log.dir.transit().is_none())
}

fn is_overdue(segment: &Segment, rules: &Compaction, now_ms: i64) -> bool {
    segment.len > 0 && now_ms.saturating_sub(segment.first_timestamp) > rules.max_lag_ms
}

pub(super) fn is_active_overdue(log: &Replica) -> bool {
    let (state, now_ms) = (log.state.borrow(), log.shared().runtime().wall_clock_ms());
    rules(log, &state).is_some_and(|rules| is_overdue(state.contents.active(), &rules, now_ms))
}

pub(super) fn of(log: &Replica) -> Option<Plan> {
    let (state, now_ms) = (log.state.borrow(), log.shared().runtime().wall_clock_ms());
    let (rules, segments) = (rules(log, &state)?, &state.contents.segments);
    let dirty_from = state.contents.cleaned.max(state.contents.start);
    let clean_count = segments.partition_point(|segment| segment.base <= dirty_from).saturating_sub(1);
    let is_young =
        |segment: &Segment| rules.min_lag_ms > 0 && segment.max_timestamp > now_ms.saturating_sub(rules.min_lag_ms);
    let stable = &segments[..stable_count(&state)];
    let (clean, rest) = stable.split_at(clean_count.min(stable.len()));
    let dirty = &rest[..rest.iter().position(is_young).unwrap_or(rest.len())];

    let bytes = |segments: &[Segment]| segments.iter().map(|segment| segment.len).sum::<u64>() as f64;
    let dirty_ratio = bytes(dirty) / (bytes(clean) + bytes(dirty)).max(1.0);
    // Waiting for the latest horizon spares a busy log the passes that it will get anyway.
    let latest_horizon = clean.iter().filter_map(|segment| segment.latest_horizon).max();
    let is_due = dirty_ratio > rules.min_dirty_ratio
        || dirty.iter().any(|segment| is_overdue(segment, &rules, now_ms))
        || latest_horizon.is_some_and(|horizon| horizon <= now_ms);
    let limit = segments[clean.len() + dirty.len()].base;
    is_due.then_some(Plan { dirty_from: dirty_from.min(limit), limit, dirty_ratio, rules, now_ms })
}

/// How many segments hold only records that are there to stay, and whose transactions have such markers.
fn stable_count(state: &State) -> usize {
    let (segments, stable) = (&state.contents.segments, state.contents.transactions.stable_below(state.settled()));
    let closed = &segments[..segments[1..].partition_point(|next| next.base <= stable)];
    // The journal finds the bytes that it has yet to take by the positions of their segments.
    closed.partition_point(|segment| segment.end() <= state.journal.logged)
}

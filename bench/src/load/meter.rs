//! Counts and times what happens, and keeps the part that falls in the measured window.
//!
//! Rates count what arrives while the window is open. Latencies count the records that fell due in it, whenever they
//! arrive: those still on their way at its end are the slowest, and those from before its start show the warm-up.

use super::clock::{Clock, MILLISECOND, Nanos, seconds};
use crate::outcome::{Check, Generator, Latencies, Outcome, Sample};

pub const SLICE: Nanos = 250 * MILLISECOND;
/// Twenty minutes' worth. More could make a report too large to read back.
const MAX_KEPT_SLICES: usize = 4_800;
/// Above this share of the time, the generator has too little slack to be sure that it waited for the cluster.
const BUSY_LIMIT: f64 = 0.9;
/// Lateness matters once it is this share of the latency that it is part of, and more than a timer's usual error.
const LATE_SHARE_LIMIT: f64 = 0.5;
const LATE_FLOOR_MS: f64 = 0.1;

/// Since the start of the warm-up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub sent: u64,
    pub acknowledged: u64,
    pub requests: u64,
    pub consumed: u64,
    pub consumed_bytes: u64,
    pub fetches: u64,
    pub idle: Nanos,
}

pub struct Meter {
    pub clock: Clock,
    pub totals: Totals,
    pub check: Check,
    /// Whether the timeline shows end-to-end latency.
    consumes: bool,
    opened: Option<(Nanos, Totals)>,
    closed: Option<(Nanos, Totals)>,
    outcome: Outcome,
    late: Latencies,
    slice: Latencies,
    acknowledged_before_slice: u64,
    /// Each slice's histogram as text, if the run is to be merged with others.
    slices: Option<Vec<String>>,
}

impl Meter {
    pub fn new(clock: Clock, consumes: bool, keeps_slices: bool) -> Meter {
        Meter {
            clock,
            totals: Totals::default(),
            check: Check::default(),
            consumes,
            opened: None,
            closed: None,
            outcome: Outcome::default(),
            late: Latencies::coarse(),
            slice: Latencies::coarse(),
            acknowledged_before_slice: 0,
            slices: keeps_slices.then(Vec::new),
        }
    }

    pub fn sent(&mut self, records: u64, late: Option<Nanos>) {
        self.totals.sent += records;
        if let (Some(late), Some(_), None) = (late, &self.opened, &self.closed) {
            self.late.record(late / 1_000, 1);
        }
    }

    #[inline]
    pub fn acknowledged(&mut self, due: Nanos, now: Nanos, records: u64) {
        self.totals.acknowledged += records;
        if self.is_left_from_warm_up(due) {
            return;
        }
        if self.opened.is_some() {
            self.outcome.ack.record(micros(due, now), records);
        }
        if !self.consumes {
            self.slice.record(micros(due, now), records);
        }
    }

    #[inline]
    pub fn consumed(&mut self, due: Nanos, now: Nanos, records: u64, value_bytes: u64) {
        self.totals.consumed += records;
        self.totals.consumed_bytes += value_bytes;
        if self.is_left_from_warm_up(due) {
            return;
        }
        if self.opened.is_some() {
            self.outcome.end_to_end.record(micros(due, now), records);
        }
        self.slice.record(micros(due, now), records);
    }

    pub fn never_sent(&mut self, due: Nanos, now: Nanos, records: u64) {
        self.outcome.unsent += records;
        if self.is_left_from_warm_up(due) {
            return;
        }
        self.outcome.ack.record(micros(due, now), records);
        if self.consumes {
            self.outcome.end_to_end.record(micros(due, now), records);
        }
    }

    #[inline]
    fn is_left_from_warm_up(&self, due: Nanos) -> bool {
        self.opened.is_some_and(|(start, _)| due < start)
    }

    pub fn open_window(&mut self, now: Nanos) {
        self.opened = Some((now, self.totals));
        self.start_slice();
    }

    pub fn close_window(&mut self, now: Nanos) {
        self.closed = Some((now, self.totals));
    }

    /// Ends a slice, which joins the timeline if the window is open.
    pub fn end_slice(&mut self, now: Nanos) -> Sample {
        let at_seconds = self.opened.map_or(0.0, |(start, _)| seconds(now - start));
        let sample = Sample::new(at_seconds, self.totals.acknowledged - self.acknowledged_before_slice, &self.slice);
        if self.opened.is_some() && self.closed.is_none() {
            self.outcome.timeline.push(sample.clone());
            if let Some(slices) = self.slices.as_mut().filter(|slices| slices.len() < MAX_KEPT_SLICES) {
                slices.push(self.slice.to_string());
            }
        }
        self.start_slice();
        sample
    }

    fn start_slice(&mut self) {
        self.slice.clear();
        self.acknowledged_before_slice = self.totals.acknowledged;
    }

    /// The outcome, and the histograms of its timeline if they were kept.
    pub fn finish(self, record_bytes: usize) -> (Outcome, Vec<String>) {
        let ((start, before), (end, after)) = self.opened.zip(self.closed).unwrap_or_default();
        let records = after.acknowledged - before.acknowledged;
        let busy_share = (1.0 - (after.idle - before.idle) as f64 / (end - start).max(1) as f64).max(0.0);
        let late_p99_ms = self.late.quantile_ms(0.99);
        let too_late = late_p99_ms > LATE_FLOOR_MS.max(LATE_SHARE_LIMIT * self.outcome.latencies().quantile_ms(0.99));
        let outcome = Outcome {
            records,
            bytes: records * record_bytes as u64,
            requests: after.requests - before.requests,
            consumed: after.consumed - before.consumed,
            fetches: after.fetches - before.fetches,
            seconds: seconds(end - start),
            check: self.check,
            generator: Generator { busy_share, late_p99_ms, bottleneck: busy_share > BUSY_LIMIT || too_late },
            ..self.outcome
        };
        (outcome, self.slices.unwrap_or_default())
    }
}

/// Another host's clock may be ahead of ours.
#[inline]
fn micros(due: Nanos, now: Nanos) -> u64 {
    now.saturating_sub(due) / 1_000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_go_by_arrival_and_latencies_by_due_time() {
        let mut meter = Meter::new(Clock::start(), true, false);
        let deliver = |meter: &mut Meter, due_ms: Nanos, now_ms: Nanos, records| {
            meter.acknowledged(due_ms * MILLISECOND, now_ms * MILLISECOND, records);
            meter.consumed(due_ms * MILLISECOND, now_ms * MILLISECOND, records, 0);
        };
        meter.open_window(1_000 * MILLISECOND);
        deliver(&mut meter, 100, 1_001, 100);
        deliver(&mut meter, 1_000, 1_002, 10);
        meter.close_window(2_000 * MILLISECOND);
        deliver(&mut meter, 1_999, 2_004, 1);
        let (outcome, _) = meter.finish(1);
        assert_eq!((outcome.records, outcome.consumed), (110, 110));
        assert_eq!((outcome.ack.len(), outcome.end_to_end.len()), (11, 11));
    }
}

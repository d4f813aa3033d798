//! Finds the highest fixed rate that holds a p99.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::outcome::Outcome;
use crate::workload::{Rate, Workload};

const TRIAL_WARM_UP: Duration = Duration::from_secs(1);
const TRIAL: Duration = Duration::from_secs(5);
/// The search ends once the rates that held and failed are this close.
const PRECISION: f64 = 0.05;
/// Below this, a trial has too few records for a p99.
const LOWEST_RATE: f64 = 20.0;
/// A rate that held for a trial may fail over the whole duration. Each further attempt offers this share of it.
const BACK_OFF: f64 = 0.85;
const ATTEMPTS: usize = 5;

/// `run` is told whether its outcome may be the one returned. An outcome that fails its check is returned at once.
pub fn highest_rate(
    workload: &Workload,
    p99: Duration,
    mut run: impl FnMut(&Workload, bool) -> Result<Outcome>,
) -> Result<Outcome> {
    let at =
        |rate, duration| Workload { rate, warm_up: workload.warm_up.min(TRIAL_WARM_UP), duration, ..workload.clone() };
    let trial = workload.duration.min(TRIAL);
    let full = run(&Workload { warm_up: workload.warm_up, ..at(Rate::Full, trial) }, false)?;
    if !full.check.passed() {
        return Ok(full);
    }
    let (mut held, mut failed) = (0.0, full.records_per_second() * (1.0 + PRECISION));
    while failed - held > PRECISION * failed && failed >= 2.0 * LOWEST_RATE {
        let rate = f64::midpoint(held, failed);
        let outcome = run(&at(Rate::Fixed(rate as u64), trial), false)?;
        if !outcome.check.passed() {
            return Ok(outcome);
        }
        *(if holds(&outcome, p99) { &mut held } else { &mut failed }) = rate;
    }
    let attempts = std::iter::successors(Some(held), |rate| Some(rate * BACK_OFF)).take(ATTEMPTS);
    for rate in attempts.take_while(|&rate| rate >= LOWEST_RATE) {
        let outcome = run(&at(Rate::Fixed(rate as u64), workload.duration), true)?;
        if holds(&outcome, p99) || !outcome.check.passed() {
            return Ok(outcome);
        }
    }
    bail!("no rate that was tried held a p99 of {p99:?}; allow a higher one")
}

/// Latency counts from when a record was due, so a cluster that falls behind fails this too.
fn holds(outcome: &Outcome, p99: Duration) -> bool {
    outcome.unsent == 0 && outcome.latencies().quantile_ms(0.99) <= p99.as_secs_f64() * 1e3
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A cluster that takes 100,000 records/s at most, and 1 ms up to the `knee` for a run of that length.
    fn search(knee: impl Fn(Duration) -> u64) -> Result<Outcome> {
        let workload = Workload { duration: Duration::from_secs(60), ..Workload::default() };
        highest_rate(&workload, Duration::from_millis(5), |trial, _| {
            let rate = if let Rate::Fixed(rate) = trial.rate { rate } else { 100_000 };
            let mut outcome = Outcome { records: rate, seconds: 1.0, offered_rate: Some(rate), ..Outcome::default() };
            outcome.end_to_end.record(if rate <= knee(trial.duration) { 1_000 } else { 50_000 }, 100);
            Ok(outcome)
        })
    }

    #[test]
    fn it_ends_just_under_the_knee() {
        for knee in [300, 31_000, 99_000] {
            let found = search(|_| knee).unwrap().offered_rate.unwrap();
            assert!((knee * 94 / 100..=knee).contains(&found), "{found} for {knee}");
        }
    }

    #[test]
    fn a_rate_must_hold_for_the_whole_duration() {
        let found = search(|duration| if duration > TRIAL { 40_000 } else { 50_000 }).unwrap().offered_rate.unwrap();
        assert!((33_000..=40_000).contains(&found), "{found}");
    }

    #[test]
    fn a_limit_that_nothing_holds_is_an_error() {
        assert!(search(|_| 0).unwrap_err().to_string().contains("no rate"));
    }
}

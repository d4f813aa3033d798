//! This node's recent rates, for the charts. They are sampled only while someone looks, so an idle node stays asleep.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bobbin_storage::Latencies;
use tokio::time::MissedTickBehavior;

use super::Insight;
use crate::metrics::Pulse;

const STEP: Duration = Duration::from_secs(1);
pub(super) const STEPS: usize = 120;
/// [`STEPS`] times [`STEP`].
pub(super) const SPAN: &str = "2 min";
/// Sampling goes on this long after the last look.
const LINGER: Duration = Duration::from_secs(15 * 60);

/// What happened in one step.
#[derive(Clone, Default)]
pub(super) struct Sample {
    pub shards: Vec<ShardRates>,
    pub produce_latency: Latencies,
    pub journal_latency: Latencies,
}

/// All but the last two are for a second.
#[derive(Clone, Copy)]
pub(super) struct ShardRates {
    pub produced_bytes: f64,
    pub fetched_bytes: f64,
    pub requests: f64,
    /// From 0 to 1.
    pub utilisation: f64,
    pub connections: u64,
}

pub(super) struct History {
    insight: Arc<dyn Insight>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while nothing samples.
    seen_at: Option<Instant>,
    /// `None` for a step in which a shard did not answer.
    samples: VecDeque<Option<Sample>>,
}

impl History {
    pub fn new(insight: Arc<dyn Insight>) -> Arc<History> {
        Arc::new(History { insight, state: Mutex::default() })
    }

    /// The oldest first. It starts the sampling, so the first look finds nothing.
    pub fn look(self: &Arc<Self>) -> Vec<Option<Sample>> {
        let mut state = self.state();
        if state.seen_at.replace(Instant::now()).is_none() {
            tokio::spawn(self.clone().sample());
        }
        state.samples.iter().cloned().collect()
    }

    async fn sample(self: Arc<Self>) {
        let mut steps = tokio::time::interval(STEP);
        steps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last: Option<(Instant, Vec<Pulse>)> = None;
        loop {
            steps.tick().await;
            let insight = self.insight.clone();
            let pulses = tokio::task::spawn_blocking(move || insight.pulses()).await.ok().flatten();
            let next = pulses.map(|pulses| (Instant::now(), pulses));
            let pair = last.as_ref().zip(next.as_ref());
            if !self.record(pair.map(|((then, old), (now, new))| Sample::between(old, new, *now - *then))) {
                return;
            }
            last = next;
        }
    }

    /// False if nobody looks any more.
    fn record(&self, sample: Option<Sample>) -> bool {
        let mut state = self.state();
        if state.seen_at.is_none_or(|at| at.elapsed() > LINGER) {
            *state = State::default();
            return false;
        }
        if state.samples.len() == STEPS {
            state.samples.pop_front();
        }
        state.samples.push_back(sample);
        true
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics with this lock")
    }
}

impl Sample {
    fn between(old: &[Pulse], new: &[Pulse], elapsed: Duration) -> Sample {
        let seconds = elapsed.as_secs_f64().max(f64::EPSILON);
        let rate = |old: u64, new: u64| new.saturating_sub(old) as f64 / seconds;
        let mut sample = Sample::default();
        for (old, new) in old.iter().zip(new) {
            sample.shards.push(ShardRates {
                produced_bytes: rate(old.produced_bytes, new.produced_bytes),
                fetched_bytes: rate(old.fetched_bytes, new.fetched_bytes),
                requests: rate(old.requests, new.requests),
                utilisation: (new.busy.saturating_sub(old.busy).as_secs_f64() / seconds).min(1.0),
                connections: new.connections,
            });
            add_growth(&mut sample.produce_latency, &old.produce_latency, &new.produce_latency);
            add_growth(&mut sample.journal_latency, &old.journal_latency, &new.journal_latency);
        }
        sample
    }

    pub fn total(&self, of: fn(&ShardRates) -> f64) -> f64 {
        self.shards.iter().map(of).sum()
    }
}

fn add_growth(total: &mut Latencies, old: &Latencies, new: &Latencies) {
    for (total, (old, new)) in total.buckets.iter_mut().zip(old.buckets.iter().zip(&new.buckets)) {
        *total += new.saturating_sub(*old);
    }
}

/// In microseconds, taking the times in a bucket to be spread evenly, as Prometheus does. `None` without any.
pub(super) fn quantile_us(latencies: &Latencies, share: f64) -> Option<f64> {
    let (mut rank, mut lower) = (latencies.count() as f64 * share, 0.0);
    for (index, count) in latencies.buckets.iter().map(|count| *count as f64).enumerate() {
        let upper = Latencies::BOUNDS_US.get(index).map_or(lower, |bound| *bound as f64);
        if count > 0.0 && rank <= count {
            return Some(lower + (upper - lower) * rank / count);
        }
        (rank, lower) = (rank - count, upper);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_holds_only_what_happened_in_its_step() {
        let mut old = Pulse { produced_bytes: 1000, busy: Duration::from_secs(5), ..Pulse::default() };
        old.produce_latency.buckets[9] = 1000;
        let mut new = Pulse { produced_bytes: 1600, busy: Duration::from_secs(6), ..Pulse::default() };
        new.produce_latency = old.produce_latency;
        new.produce_latency.buckets[1] = 10;
        let sample = Sample::between(&[old, Pulse::default()], &[new, Pulse::default()], Duration::from_secs(2));
        assert_eq!((sample.total(|shard| shard.produced_bytes), sample.shards[0].utilisation), (300.0, 0.5));
        let middle = (Latencies::BOUNDS_US[0] + Latencies::BOUNDS_US[1]) as f64 / 2.0;
        assert_eq!(quantile_us(&sample.produce_latency, 0.5), Some(middle));
    }

    #[test]
    fn a_quantile_needs_requests_and_stops_at_the_highest_bound() {
        let mut latencies = Latencies::default();
        assert_eq!(quantile_us(&latencies, 0.99), None);
        *latencies.buckets.last_mut().unwrap() = 1;
        assert_eq!(quantile_us(&latencies, 0.99), Latencies::BOUNDS_US.last().map(|bound| *bound as f64));
    }
}

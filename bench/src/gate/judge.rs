//! Decides, figure by figure, whether one report is worse than another.

use anyhow::{Result, ensure};

use super::interval::{Interval, geometric_mean};
use super::{instructions, lock_step};
use crate::report::metric::Better;
use crate::report::model::{Metric, Report, Row};
use crate::workload::{Rate, Workload};

/// Unchanged code gives the same count exactly. This leaves room for an edit that only changes what gets inlined.
const INSTRUCTIONS_MARGIN: f64 = 0.02;
/// A stall lets the journal add a closing write, and the file system charges a few blocks of its own.
const DISK_MARGIN: f64 = 0.03;
/// One more allocation in a request adds a whole one to each step, and timers add a small part of one. A margin in
/// percent would miss the first where a count is large, and trip on the second where it is near zero.
const ALLOCATIONS_MARGIN_PER_STEP: f64 = 0.5;
/// A shard enters its ring once more whenever a time slice runs out. That is seldom in a step of one record, which is
/// there to catch one more call in a request. In longer steps it depends on the machine's speed.
const SHORT_STEP_CALLS_MARGIN: f64 = 0.8;
const LONG_STEP_CALLS_MARGIN: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Better,
    /// Only the new side has the figure.
    Added,
    Inconclusive(&'static str),
    /// Only the base has the figure.
    Missing,
    Regression,
}

#[derive(Debug)]
pub struct Line {
    pub row: String,
    pub metric: Metric,
    pub base: Option<f64>,
    pub new: Option<f64>,
    /// Counts have none.
    pub interval: Option<Interval>,
    pub margin: Margin,
    pub verdict: Verdict,
}

/// How much worse a figure may get.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Margin {
    Share(f64),
    Amount(f64),
}

/// How to judge timings.
#[derive(Clone, Copy)]
pub struct Rules {
    pub margin: f64,
    /// Each round ran both sides, one straight after the other.
    pub paired: bool,
}

/// Each report holds the runs of one subject.
pub fn judge(base: &Report, new: &Report, rules: Rules) -> Result<Vec<Line>> {
    let (absent, mut lines) = (Row::default(), Vec::new());
    for row in base.rows.iter().chain(new.rows.iter().filter(|row| base.row(&row.id).is_none())) {
        let [base, new] = [base, new].map(|report| report.row(&row.id).unwrap_or(&absent));
        check_comparable(base, new)?;
        let judged = Metric::ALL.iter().filter_map(|&metric| match count_margin(row, metric) {
            Some(margin) => Some(judge_count(blank(row, metric, margin), base, new)),
            None if is_timed(row, metric) => {
                Some(judge_timing(blank(row, metric, Margin::Share(rules.margin)), base, new, rules))
            }
            None => None,
        });
        lines.extend(judged.filter(|line| line.base.is_some() || line.new.is_some()));
    }
    ensure!(lines.iter().any(|line| line.base.is_some()), "the base holds no figure to compare with");
    Ok(lines)
}

fn check_comparable(base: &Row, new: &Row) -> Result<()> {
    for (side, row) in [("base", base), ("new", new)] {
        let is_sound = row.runs.iter().flat_map(|run| &run.outcome).all(|outcome| outcome.check.passed());
        ensure!(is_sound, "the {side} side lost, doubled or reordered records in {:?}", row.id);
        ensure!(row.failure.is_none(), "the {side} side did not finish {:?}: {:?}", row.id, row.failure);
    }
    if let (Some(ours), Some(theirs)) = (&base.workload, &new.workload) {
        let theirs = Workload { warm_up: ours.warm_up, duration: ours.duration, ..theirs.clone() };
        ensure!(
            ours.clone().without_paths() == theirs.without_paths(),
            "the two sides ran different workloads as {:?}; measure the base again",
            base.id
        );
    }
    Ok(())
}

/// `None` unless the figure is a count. The same metric under a free-running load depends on timing, and is none.
fn count_margin(row: &Row, metric: Metric) -> Option<Margin> {
    let step = row.workload.as_ref().filter(|_| row.id.starts_with(lock_step::ROW_PREFIX));
    let records = step.map(lock_step::records_per_step);
    match metric {
        Metric::Instructions if row.id.starts_with(instructions::ROW_PREFIX) => {
            Some(Margin::Share(INSTRUCTIONS_MARGIN))
        }
        Metric::DiskBytesPerRecord => step.map(|_| Margin::Share(DISK_MARGIN)),
        Metric::AllocationsPerRecord => records.map(|records| Margin::Amount(ALLOCATIONS_MARGIN_PER_STEP / records)),
        Metric::SystemCallsPerRecord if records == Some(1.0) => Some(Margin::Amount(SHORT_STEP_CALLS_MARGIN)),
        Metric::SystemCallsPerRecord => step.map(|_| Margin::Share(LONG_STEP_CALLS_MARGIN)),
        _ => None,
    }
}

/// Few figures are judged, since each is one more chance of a false alarm. At full load, latency is only queueing.
fn is_timed(row: &Row, metric: Metric) -> bool {
    let rate = row.workload.as_ref().map(|workload| workload.rate);
    let has_consumers = row.workload.as_ref().is_none_or(|workload| workload.subscriptions > 0);
    let latency_counts = matches!(rate, None | Some(Rate::Fixed(_)));
    match metric {
        Metric::P50Ms | Metric::P99Ms => latency_counts,
        Metric::AckP50Ms | Metric::AckP99Ms => latency_counts && !has_consumers,
        Metric::RecordsPerSecond | Metric::CpuMicrosPerRecord | Metric::DrainBytesPerSecond => true,
        Metric::CreateSeconds | Metric::RecoverSeconds | Metric::StartSeconds => true,
        _ => false,
    }
}

fn blank(row: &Row, metric: Metric, margin: Margin) -> Line {
    Line { row: row.id.clone(), metric, base: None, new: None, interval: None, margin, verdict: Verdict::Missing }
}

fn figures(row: &Row, metric: Metric) -> Vec<f64> {
    row.runs.iter().filter_map(|run| run.figure(metric)).collect()
}

fn judge_count(line: Line, base: &Row, new: &Row) -> Line {
    let [base, new] = [base, new].map(|row| figures(row, line.metric).into_iter().reduce(f64::min));
    let allowed = |base: f64| match line.margin {
        Margin::Share(share) => base * share,
        Margin::Amount(amount) => amount,
    };
    let verdict = match (base, new) {
        (_, None) => Verdict::Missing,
        (None, _) => Verdict::Added,
        (Some(base), Some(new)) if new > base + allowed(base) => Verdict::Regression,
        (Some(base), Some(new)) if new < base - allowed(base) => Verdict::Better,
        _ => Verdict::Pass,
    };
    Line { base, new, verdict, ..line }
}

fn judge_timing(line: Line, base: &Row, new: &Row, rules: Rules) -> Line {
    let held_back = |row: &Row| row.runs.iter().flat_map(|run| &run.outcome).any(|run| run.generator.bottleneck);
    let hides_a_loss = held_back(base) && line.metric != Metric::CpuMicrosPerRecord;
    let [base, new] = [base, new].map(|row| figures(row, line.metric));
    let interval = if rules.paired { Interval::paired(&base, &new) } else { Interval::unpaired(&base, &new) };
    let verdict = match interval.map(|interval| place(interval, line.metric.better(), rules.margin)) {
        _ if new.is_empty() => Verdict::Missing,
        _ if base.is_empty() => Verdict::Added,
        None => Verdict::Inconclusive("needs three runs a side, all above zero"),
        Some(Verdict::Pass) if hides_a_loss => Verdict::Inconclusive("the generator was the bottleneck"),
        Some(verdict) => verdict,
    };
    let [base, new] = [base, new].map(|figures| (!figures.is_empty()).then(|| geometric_mean(&figures)));
    Line { base, new, interval, verdict, ..line }
}

fn place(interval: Interval, better: Better, margin: f64) -> Verdict {
    let (least_loss, most_loss) = match better {
        Better::Lower => (interval.low - 1.0, interval.high - 1.0),
        Better::Higher => (1.0 - interval.high, 1.0 - interval.low),
    };
    if least_loss > margin {
        Verdict::Regression
    } else if most_loss > margin {
        Verdict::Inconclusive("the interval spans the margin")
    } else if most_loss < -margin {
        Verdict::Better
    } else {
        Verdict::Pass
    }
}

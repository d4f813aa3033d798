//! `bobbin-bench merge`: joins the reports of the hosts that shared one run.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};

use crate::outcome::{Latencies, Outcome, Sample, Share, Transfer};
use crate::report::model::{Report, Run};
use crate::run::{conclude, figures_of};

#[derive(clap::Args)]
pub struct Arguments {
    /// The report of each host: its report.json, or the folder that holds it
    #[arg(required = true)]
    reports: Vec<PathBuf>,
    /// Write report.json and report.html into this folder
    #[arg(long, value_name = "DIR", default_value = "bobbin-bench-merged")]
    out: PathBuf,
}

/// One host's report, with its one row, whose one run has been taken out.
struct Part {
    report: Report,
    run: Run,
    outcome: Outcome,
    share: Share,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let parts = arguments.reports.iter().map(|path| load(path)).collect::<Result<_>>()?;
    let report = merge(parts)?;
    report.save(&arguments.out)?;
    conclude(&report, &arguments.out)
}

fn load(path: &Path) -> Result<Part> {
    let split = |mut report: Report| {
        let [row] = &mut report.rows[..] else { return None };
        let mut run = row.runs.pop().filter(|_| row.runs.is_empty())?;
        let mut outcome = run.outcome.take()?;
        Some(Part { share: outcome.share.take()?, report, run, outcome })
    };
    split(Report::load(path)?).with_context(|| format!("{} is not from `run --host`", path.display()))
}

fn merge(mut parts: Vec<Part>) -> Result<Report> {
    parts.sort_by_key(|part| part.share.host.number);
    check_that_they_belong_together(&parts)?;
    let mut outcome = Outcome { timeline: timeline(&parts)?, ..Outcome::default() };
    parts.iter().for_each(|part| add(&mut outcome, &part.outcome));
    outcome.check.expect(parts.iter().fold(0, |sum, part| part.share.expected.saturating_add(sum)));
    let steal_share = parts.iter().map(|part| part.run.steal_share).fold(0.0, f64::max);

    let hosts = parts.len();
    let Part { mut report, run, .. } = parts.swap_remove(0);
    let figures = figures_of(&outcome).collect();
    report.rows[0].runs.push(Run { steal_share, figures, outcome: Some(outcome), ..run });
    report.notes = vec![format!(
        "The load came from {hosts} hosts, and the first is the one described. \
         End-to-end latency is only as good as the agreement of their clocks."
    )];
    Ok(report)
}

fn check_that_they_belong_together(parts: &[Part]) -> Result<()> {
    let first = parts.first().context("there is no report to merge")?;
    let count = first.share.host.count;
    for Part { share, report, .. } in parts {
        let same =
            (share.start_ms, &share.topics, share.host.count) == (first.share.start_ms, &first.share.topics, count);
        ensure!(same, "the reports are of different runs: their names, start times or numbers of hosts differ");
        // Each host may keep its payload file in a place of its own.
        let shape = |report: &Report| report.rows[0].workload.clone().map(|workload| workload.without_paths());
        ensure!(shape(report) == shape(&first.report), "host {} ran a different workload", share.host.number);
    }
    let numbers: Vec<_> = parts.iter().map(|part| part.share.host.number).collect();
    ensure!(
        numbers.iter().copied().eq(1..=count),
        "one report from each of {count} hosts is needed, and these are from {numbers:?}"
    );
    Ok(())
}

/// The generator's figures are those of the host that was worst off.
fn add(sum: &mut Outcome, part: &Outcome) {
    for (sum, count) in [
        (&mut sum.records, part.records),
        (&mut sum.bytes, part.bytes),
        (&mut sum.requests, part.requests),
        (&mut sum.consumed, part.consumed),
        (&mut sum.fetches, part.fetches),
        (&mut sum.unsent, part.unsent),
        (&mut sum.check.checked, part.check.checked),
        (&mut sum.check.lost, part.check.lost),
        (&mut sum.check.doubled, part.check.doubled),
        (&mut sum.check.out_of_order, part.check.out_of_order),
    ] {
        *sum = sum.saturating_add(count);
    }
    sum.seconds = sum.seconds.max(part.seconds);
    sum.offered_rate = part.offered_rate;
    sum.ack.add(&part.ack);
    sum.end_to_end.add(&part.end_to_end);
    sum.generator.busy_share = sum.generator.busy_share.max(part.generator.busy_share);
    sum.generator.late_p99_ms = sum.generator.late_p99_ms.max(part.generator.late_p99_ms);
    sum.generator.bottleneck |= part.generator.bottleneck;
    if let Some(drain) = part.drain {
        let Transfer { records, bytes, seconds } = sum.drain.get_or_insert_default();
        (*records, *bytes) = (records.saturating_add(drain.records), bytes.saturating_add(drain.bytes));
        *seconds = seconds.max(drain.seconds);
    }
}

fn timeline(parts: &[Part]) -> Result<Vec<Sample>> {
    let length = parts.iter().map(|part| part.outcome.timeline.len()).max().unwrap_or(0);
    (0..length).map(|place| sample(parts, place)).collect()
}

/// Percentiles cannot be added, so they come from the sum of the hosts' histograms. Late in a long run there are
/// none, and the worst host's percentiles stand in.
fn sample(parts: &[Part], place: usize) -> Result<Sample> {
    let (mut worst, mut sum) = (Sample::default(), Latencies::default());
    for part in parts {
        let Some(sample) = part.outcome.timeline.get(place) else { continue };
        worst = Sample {
            at_seconds: worst.at_seconds.max(sample.at_seconds),
            records: worst.records.saturating_add(sample.records),
            p50_ms: worst.p50_ms.max(sample.p50_ms),
            p99_ms: worst.p99_ms.max(sample.p99_ms),
            max_ms: worst.max_ms.max(sample.max_ms),
        };
        if let Some(text) = part.share.slices.get(place) {
            let damaged = |reason| anyhow!("the report of host {} is damaged: {reason}", part.share.host.number);
            sum.add(&text.parse().map_err(damaged)?);
        }
    }
    Ok(if sum.is_empty() { worst } else { Sample::new(worst.at_seconds, worst.records, &sum) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{Check, LoadHost};
    use crate::report::model::Row;

    /// A host of two that wrote and read these many records, each read `micros` after it was due.
    fn part(number: u32, written: u64, read: u64, micros: u64) -> Part {
        let mut outcome =
            Outcome { records: written, check: Check { checked: read, ..Check::default() }, ..Outcome::default() };
        outcome.end_to_end.record(micros, read);
        outcome.timeline = vec![Sample::new(0.25, written, &outcome.end_to_end)];
        let (host, slices) = (LoadHost { number, count: 2 }, vec![outcome.end_to_end.to_string()]);
        let share = Share { host, topics: vec!["t-0".to_owned()], start_ms: 1, expected: written, slices };
        Part { report: Report { rows: vec![Row::default()], ..Report::default() }, run: Run::default(), outcome, share }
    }

    fn merged(parts: Vec<Part>) -> Result<Outcome> {
        Ok(merge(parts)?.rows.remove(0).runs.remove(0).outcome.unwrap())
    }

    #[test]
    fn percentiles_are_those_of_all_records() {
        let outcome = merged(vec![part(2, 500, 5, 2_000), part(1, 500, 995, 100)]).unwrap();
        assert!(outcome.check.passed());
        assert_eq!((outcome.records, outcome.end_to_end.quantile_ms(0.99)), (1_000, 0.1));
        assert_eq!(
            outcome.timeline,
            [Sample { at_seconds: 0.25, records: 1_000, p50_ms: 0.1, p99_ms: 0.1, max_ms: 2.0 }]
        );
    }

    #[test]
    fn a_record_that_no_host_read_is_lost() {
        assert_eq!(merged(vec![part(1, 500, 600, 1), part(2, 500, 399, 1)]).unwrap().check.lost, 1);
    }

    #[test]
    fn a_missing_repeated_or_foreign_report_is_refused() {
        let mut foreign = part(2, 1, 1, 1);
        foreign.share.start_ms += 1;
        for others in [vec![], vec![part(1, 1, 1, 1)], vec![foreign]] {
            assert!(merged(others.into_iter().chain([part(1, 1, 1, 1)]).collect()).is_err());
        }
    }
}

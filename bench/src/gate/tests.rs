//! Whole reports in, conclusions out.

use super::judge::{Rules, Verdict, judge};
use super::side::{Side, only};
use super::table::{Conclusion, conclude, render};
use super::turns;
use crate::outcome::Outcome;
use crate::report::model::{Metric, Report, Row, Run};
use crate::workload::{Rate, Workload};

const RULES: Rules = Rules { margin: 0.05, paired: false };
const STEADY: [f64; 4] = [100.0, 101.0, 99.0, 100.0];

fn row(id: &str, metric: Metric, figures: &[f64]) -> Row {
    let runs = figures.iter().map(|&figure| Run { figures: [(metric, figure)].into(), ..Run::default() }).collect();
    Row { id: id.to_owned(), runs, ..Row::default() }
}

fn report(rows: &[&Row]) -> Report {
    Report { rows: rows.iter().map(|&row| row.clone()).collect(), ..Report::default() }
}

fn gate(base: &[&Row], new: &[&Row]) -> Conclusion {
    conclude(&judge(&report(base), &report(new), RULES).unwrap()).0
}

fn verdict(base: Row, new: Row) -> Verdict {
    let lines = judge(&report(&[&base]), &report(&[&new]), RULES).unwrap();
    assert_eq!(lines.len(), 1);
    lines[0].verdict
}

fn instructions(case: &str, count: f64) -> Row {
    row(&format!("instructions/{case}"), Metric::Instructions, &[count])
}

/// With 150 records in a step.
fn lock_step(metric: Metric, per_step: f64) -> Row {
    let workload = Some(Workload { records_per_batch: 150, ..Workload::default() });
    Row { workload, ..row("lock-step/batched", metric, &[per_step / 150.0]) }
}

#[test]
fn five_percent_more_instructions_are_a_regression() {
    let judged = |count| verdict(instructions("a", 1000.0), instructions("a", count));
    assert_eq!(
        [950.0, 1000.0, 1010.0, 1050.0].map(judged),
        [Verdict::Better, Verdict::Pass, Verdict::Pass, Verdict::Regression]
    );
}

#[test]
fn one_more_allocation_in_each_step_is_caught_however_large_or_small_the_count() {
    let allocations = |count| lock_step(Metric::AllocationsPerRecord, count);
    for base in [0.0, 4.0, 300.0] {
        let judged = |more| verdict(allocations(base), allocations(base + more));
        assert_eq!([0.2, 1.0].map(judged), [Verdict::Pass, Verdict::Regression]);
    }
}

#[test]
fn system_calls_have_a_wider_margin_in_a_long_step() {
    let workload = Some(Workload::default());
    let short =
        |count| Row { workload: workload.clone(), ..row("lock-step/a", Metric::SystemCallsPerRecord, &[count]) };
    let long = |count| lock_step(Metric::SystemCallsPerRecord, count);
    assert_eq!([5.4, 6.0].map(|new| verdict(short(5.0), short(new))), [Verdict::Pass, Verdict::Regression]);
    assert_eq!([6.0, 7.0].map(|new| verdict(long(5.0), long(new))), [Verdict::Pass, Verdict::Regression]);
}

#[test]
fn disk_bytes_have_a_margin_in_percent() {
    let disk = |bytes| lock_step(Metric::DiskBytesPerRecord, bytes);
    assert_eq!([4100.0, 4300.0].map(|bytes| verdict(disk(4096.0), disk(bytes))), [Verdict::Pass, Verdict::Regression]);
}

#[test]
fn a_count_that_the_new_side_lacks_does_not_pass() {
    let (a, b) = (instructions("a", 1000.0), instructions("b", 1000.0));
    assert_eq!(gate(&[&a, &b], &[&a]), Conclusion::CouldNotCompare);
    assert_eq!(gate(&[&a, &b], &[&a, &instructions("b", f64::NAN)]), Conclusion::CouldNotCompare);
    assert_eq!(gate(&[&a, &b], &[&instructions("a", 2000.0)]), Conclusion::Regression);
    assert_eq!(gate(&[&a], &[&a, &b]), Conclusion::Pass);
}

#[test]
fn a_base_with_nothing_to_judge_is_an_error() {
    let free_running = row("small", Metric::AllocationsPerRecord, &[3.0]);
    assert!(judge(&report(&[&free_running]), &report(&[&free_running, &instructions("a", 1.0)]), RULES).is_err());
}

#[test]
fn a_timing_regresses_only_when_its_whole_interval_is_beyond_the_margin() {
    let judged = |metric, new: [f64; 4]| verdict(row("a", metric, &STEADY), row("a", metric, &new));
    let times = |factor: f64| STEADY.map(|figure| figure * factor);
    assert_eq!(judged(Metric::RecordsPerSecond, times(0.98)), Verdict::Pass);
    assert_eq!(judged(Metric::RecordsPerSecond, times(0.9)), Verdict::Regression);
    assert_eq!(judged(Metric::RecordsPerSecond, times(1.1)), Verdict::Better);
    assert_eq!(judged(Metric::P99Ms, times(1.1)), Verdict::Regression);
    assert_eq!(judged(Metric::P99Ms, times(0.9)), Verdict::Better);
    for unsure in [times(1.055), [60.0, 140.0, 80.0, 120.0], [90.0, 200.0, 100.0, 180.0]] {
        assert!(matches!(judged(Metric::P99Ms, unsure), Verdict::Inconclusive(_)), "{unsure:?}");
    }
}

#[test]
fn one_run_a_side_is_inconclusive() {
    let once = |figure| row("a", Metric::RecordsPerSecond, &[figure]);
    assert_eq!(gate(&[&once(100.0)], &[&once(10.0)]), Conclusion::Inconclusive);
}

#[test]
fn a_generator_at_its_limit_can_show_a_regression_but_not_the_lack_of_one() {
    let mut limited = row("a", Metric::RecordsPerSecond, &STEADY);
    limited.runs[0].outcome.insert(Outcome::default()).generator.bottleneck = true;
    assert_eq!(gate(&[&limited], &[&limited]), Conclusion::Inconclusive);
    assert_eq!(gate(&[&limited], &[&row("a", Metric::RecordsPerSecond, &[50.0; 3])]), Conclusion::Regression);
}

#[test]
fn latency_is_judged_only_at_a_fixed_rate() {
    let at = |rate, p99| {
        let mut row = row("a", Metric::RecordsPerSecond, &STEADY);
        row.runs.iter_mut().for_each(|run| run.figures.extend([(Metric::P99Ms, p99)]));
        Row { workload: Some(Workload { rate, ..Workload::default() }), ..row }
    };
    let judged = |rate| gate(&[&at(rate, 1.0)], &[&at(rate, 2.0)]);
    assert_eq!([Rate::Full, Rate::Fixed(100)].map(judged), [Conclusion::Pass, Conclusion::Regression]);
}

#[test]
fn unlike_workloads_failed_rows_and_lost_records_are_not_compared() {
    let base = Row { workload: Some(Workload::default()), ..row("a", Metric::RecordsPerSecond, &STEADY) };
    let other = Row { workload: Some(Workload { record_bytes: 1, ..Workload::default() }), ..base.clone() };
    let failed = Row { failure: Some("no space".to_owned()), ..base.clone() };
    let mut lossy = base.clone();
    lossy.runs[0].outcome.insert(Outcome::default()).check.lost = 1;
    for new in [other, failed, lossy] {
        assert!(judge(&report(&[&base]), &report(&[&new]), RULES).is_err());
    }
}

#[test]
fn sides_take_turns_in_abba_order() {
    assert_eq!(turns(2, 4).map(|(_, side)| ['A', 'B'][side]).collect::<String>(), "ABBAABBA");
}

#[test]
fn a_report_with_several_subjects_needs_one_chosen() {
    let mut both = row("a", Metric::P99Ms, &[1.0, 2.0]);
    (both.runs[0].subject, both.runs[1].subject) = ("one".to_owned(), "two".to_owned());
    let both = report(&[&both]);
    assert!(only(both.clone(), None).is_err() && only(both.clone(), Some("three")).is_err());
    assert_eq!(only(both.clone(), Some("two")).unwrap().rows[0].runs, both.rows[0].runs[1..]);
}

#[test]
fn a_mistyped_path_is_not_taken_for_an_address() {
    assert!(matches!(Side::open("127.0.0.1:9092,[::1]:9093", None), Ok(Side::Cluster(_))));
    assert!(Side::open("no/such/report.json", None).is_err());
}

#[test]
fn the_table_shows_the_change_and_keeps_a_name_as_text() {
    let side = |count| report(&[&instructions("a\x1b[2J", count)]);
    let table = render(&judge(&side(1000.0), &side(1050.0), RULES).unwrap());
    assert!(table.ends_with("\\u{1b}[2J  Instructions  1000  1050   +5.0%      2%  REGRESSION\n"), "{table}");
}

#[test]
fn the_committed_baseline_holds_only_counts_and_names_its_toolchain() {
    let side = Side::open(concat!(env!("CARGO_MANIFEST_DIR"), "/baseline.json"), None).unwrap();
    let baseline = side.count(None).unwrap();
    let lines = judge(&baseline, &baseline, RULES).unwrap();
    assert_eq!(lines.len(), baseline.rows.iter().map(|row| row.runs[0].figures.len()).sum::<usize>());
    assert!(lines.iter().all(|line| line.verdict == Verdict::Pass) && side.toolchain().unwrap().is_some());
}

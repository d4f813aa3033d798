use super::*;
use crate::report::verdict::{Finding, Spread, Verdict};
use crate::report::{notes, wording};

const FIVE_TIMES: Option<Target> = Some(Target::AtLeast(5.0));
const A_THIRD: Option<Target> = Some(Target::AtMost(1.0 / 3.0));

fn first(report: &Report) -> Finding<'_> {
    report.findings().next().unwrap()
}

fn note_texts(report: &Report) -> Vec<String> {
    notes::of(report, &report.rows[0]).into_iter().map(|note| note.text).collect()
}

fn verdict(metric: Metric, target: Option<Target>, [bobbin, stock, tuned]: [f64; 3]) -> Verdict {
    first(&contest(metric, target, [&[bobbin], &[stock], &[tuned]])).verdict()
}

#[test]
fn a_spread_is_of_the_finite_figures() {
    let report = contest(Metric::P99Ms, None, [&[9.0, f64::NAN, 1.0, 2.0, f64::INFINITY, 4.0], &[], &[]]);
    assert_eq!(first(&report).ours.unwrap().spread, Spread { median: 3.0, lowest: 1.0, highest: 9.0, runs: 4 });
}

#[test]
fn a_claim_is_judged_against_the_better_rival() {
    assert_eq!(verdict(Metric::RecordsPerSecond, FIVE_TIMES, [100.0, 10.0, 20.0]), Verdict::Met);
    assert_eq!(verdict(Metric::RecordsPerSecond, FIVE_TIMES, [100.0, 10.0, 21.0]), Verdict::Short);
    assert_eq!(verdict(Metric::P99Ms, A_THIRD, [1.0, 3.0, 9.0]), Verdict::Met);
    assert_eq!(verdict(Metric::P99Ms, A_THIRD, [1.0, 2.9, 9.0]), Verdict::Short);
}

#[test]
fn a_claim_is_lost_whenever_kafka_is_better() {
    assert_eq!(verdict(Metric::RecordsPerSecond, FIVE_TIMES, [100.0, 10.0, 101.0]), Verdict::Lost);
    for target in [A_THIRD, Some(Target::AtMost(2.0)), None] {
        assert_eq!(verdict(Metric::P99Ms, target, [1.0, 0.9, 9.0]), Verdict::Lost);
    }
    assert_eq!(verdict(Metric::P99Ms, None, [1.0, 2.0, 9.0]), Verdict::Shown);
}

#[test]
fn being_behind_ourselves_is_no_loss() {
    for (busy, expected) in [(1.5, Verdict::Met), (2.5, Verdict::Short)] {
        let mut report = contest(Metric::P99Ms, Some(Target::AtMost(2.0)), [&[busy], &[], &[]]);
        report.rows[0].claims[0].against = Against::Row { row: "quiet".to_owned(), subject: "bobbin".to_owned() };
        assert_eq!(first(&report).verdict(), Verdict::NotMeasured);
        report.rows.push(Row { id: "quiet".to_owned(), runs: runs("bobbin", Metric::P99Ms, &[1.0]), ..Row::default() });
        assert_eq!(first(&report).verdict(), expected);
    }
}

#[test]
fn an_absolute_target_bounds_the_figure_and_a_loss_to_kafka_is_still_told() {
    let mut report = contest(Metric::DiskBytesPerByte, Some(Target::AtMost(1.2)), [&[1.1], &[1.0], &[]]);
    report.rows[0].claims[0].against = Against::Nothing;
    assert_eq!((first(&report).verdict(), first(&report).ratio()), (Verdict::Met, None));
    assert!(report.summary().contains("Kafka, stock is ahead of Bobbin, 1 against 1.1."), "{}", report.summary());
}

#[test]
fn a_claim_without_both_sides_is_not_measured() {
    let none = f64::NAN;
    assert_eq!(verdict(Metric::P99Ms, A_THIRD, [none, 1.0, 1.0]), Verdict::NotMeasured);
    assert_eq!(verdict(Metric::P99Ms, A_THIRD, [1.0, none, none]), Verdict::NotMeasured);
}

#[test]
fn a_failed_row_earns_no_verdict_and_vouches_for_no_record() {
    let says_all_came_back = |report: &Report| note_texts(report).iter().any(|text| text.contains("came back"));
    let mut report = win();
    assert_eq!((first(&report).verdict(), says_all_came_back(&report)), (Verdict::Met, true));
    report.rows[0].failure = Some("3 records were lost".to_owned());
    assert_eq!((first(&report).verdict(), says_all_came_back(&report)), (Verdict::NotMeasured, false));
}

#[test]
fn a_claim_against_a_failed_row_is_not_measured() {
    let mut report = contest(Metric::P99Ms, Some(Target::AtMost(2.0)), [&[1.0], &[], &[]]);
    report.rows[0].claims[0].against = Against::Row { row: "quiet".to_owned(), subject: "bobbin".to_owned() };
    let (runs, failure) = (runs("bobbin", Metric::P99Ms, &[1.0]), Some("the broker stopped".to_owned()));
    report.rows.push(Row { id: "quiet".to_owned(), runs, failure, ..Row::default() });
    assert_eq!(first(&report).verdict(), Verdict::NotMeasured);
}

#[test]
fn a_rate_that_was_not_reached_is_noted() {
    let mut report = win();
    assert!(!note_texts(&report).iter().any(|text| text.contains("not reached")));
    report.rows[0].runs[0].outcome = Some(Outcome { unsent: 1200, ..outcome() });
    assert_eq!(
        note_texts(&report)[0],
        "The rate was not reached in 1 of 3 runs of Bobbin: 1,200 records fell due and went unsent."
    );
}

#[test]
fn zeros_get_a_verdict() {
    assert_eq!(verdict(Metric::RecordsPerSecond, FIVE_TIMES, [0.0, 0.0, 0.0]), Verdict::Short);
    assert_eq!(verdict(Metric::RecordsPerSecond, FIVE_TIMES, [0.0, 1.0, 0.0]), Verdict::Lost);
    assert_eq!(verdict(Metric::P99Ms, A_THIRD, [1.0, 0.0, 0.0]), Verdict::Lost);
}

#[test]
fn rounding_does_not_turn_a_miss_into_the_target() {
    let report = contest(Metric::RecordsPerSecond, FIVE_TIMES, [&[4999.0], &[1000.0], &[]]);
    assert_eq!(wording::ratio(&first(&report)), "nearly 5×");
}

#[test]
fn doubts_go_with_the_verdict() {
    assert!(wording::caveats(&first(&win())).is_empty());
    let mut report = contest(Metric::P99Ms, A_THIRD, [&[1.0, 1.0, 5.0], &[4.0], &[]]);
    let mut outcome = outcome();
    (outcome.check.lost, outcome.generator.bottleneck) = (1, true);
    report.rows[0].runs[0].outcome = Some(outcome);
    report.rows[0].failure = Some("the broker stopped".to_owned());
    assert_eq!(
        wording::caveats(&first(&report)),
        [
            "the row failed",
            "a record check failed",
            "the generator limited ours",
            "not every rival ran",
            "the spreads overlap"
        ]
    );
}

//! Reports with made-up figures, and the tests that use them.

mod files;
mod renderings;
mod verdicts;

use super::model::{Against, Claim, Metric, Report, Row, Run, Subject, Target};
use crate::outcome::{Check, Outcome, Sample};

fn runs(subject: &str, metric: Metric, figures: &[f64]) -> Vec<Run> {
    let run = |(round, &figure)| Run {
        subject: subject.to_owned(),
        round,
        figures: [(metric, figure)].into(),
        ..Run::default()
    };
    figures.iter().enumerate().map(run).collect()
}

fn claim(metric: Metric, against: Against, target: Option<Target>) -> Claim {
    Claim { title: "A claim".to_owned(), metric, ours: "bobbin".to_owned(), against, target }
}

fn best_kafka() -> Against {
    Against::BestOf(vec!["kafka-stock".to_owned(), "kafka-tuned".to_owned()])
}

/// One row, `small`, with one claim of Bobbin against the better Kafka.
fn contest(metric: Metric, target: Option<Target>, [bobbin, stock, tuned]: [&[f64]; 3]) -> Report {
    let subjects = [("bobbin", "Bobbin"), ("kafka-stock", "Kafka, stock"), ("kafka-tuned", "Kafka, tuned")];
    let subject =
        |(id, label): (&str, &str)| Subject { id: id.to_owned(), label: label.to_owned(), ..Subject::default() };
    let runs = [runs("bobbin", metric, bobbin), runs("kafka-stock", metric, stock), runs("kafka-tuned", metric, tuned)];
    let claims = vec![claim(metric, best_kafka(), target)];
    let row = Row {
        id: "small".to_owned(),
        title: "Small records".to_owned(),
        runs: runs.concat(),
        claims,
        ..Row::default()
    };
    Report { subjects: subjects.map(subject).to_vec(), rows: vec![row], ..Report::default() }
}

/// Six times the better Kafka's throughput, for a target of five, with an outcome for each run.
fn win() -> Report {
    let figures: [&[f64]; 3] = [&[590e3, 600e3, 640e3], &[80e3, 81e3, 82e3], &[90e3, 100e3, 110e3]];
    let mut report = contest(Metric::RecordsPerSecond, Some(Target::AtLeast(5.0)), figures);
    report.rows[0].runs.iter_mut().for_each(|run| run.outcome = Some(outcome()));
    report
}

fn outcome() -> Outcome {
    let sample =
        |index: u32| Sample { at_seconds: f64::from(index) / 4.0, records: 250, p50_ms: 0.5, p99_ms: 2.0, max_ms: 3.0 };
    let check = Check { checked: 1000, ..Check::default() };
    let mut outcome =
        Outcome { records: 1000, seconds: 1.0, timeline: (1..=4).map(sample).collect(), check, ..Outcome::default() };
    (1..=1000).for_each(|micros| outcome.end_to_end.record(micros, 1));
    outcome
}

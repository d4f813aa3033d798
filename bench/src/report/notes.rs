//! What a reader must know before trusting a row's figures.

use super::metric::Unit;
use super::model::{Report, Row};
use super::verdict::Upset;
use super::wording::{counted, grouped, plain, subject_name};
use crate::outcome::Check;

/// Above this, the neighbours' load shows in the figures.
const HIGH_STEAL_SHARE: f64 = 0.05;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Failure,
    Warning,
    Remark,
}

pub struct Note {
    pub weight: Weight,
    pub text: String,
}

/// The weightiest first.
pub fn of(report: &Report, row: &Row) -> Vec<Note> {
    let subjects = report.subjects_of(row);
    let mut notes = Vec::new();
    notes.extend(row.failure.iter().map(|why| Weight::Failure.note(format!("This row failed: {}", plain(why)))));
    notes.extend(Upset::all(row, &subjects).iter().map(|upset| upset_note(report, upset)));
    for subject in &subjects {
        let name = subject_name(report, subject);
        notes.extend(failed_check(row, subject, &name));
        notes.extend(missed_rate(row, subject, &name));
        notes.extend(bottleneck(row, subject, &name));
    }
    notes.extend(row.notes.iter().map(|note| Weight::Remark.note(plain(note))));
    notes.extend(passed_check(row));
    notes.extend(steal(row));
    notes.sort_by_key(|note| note.weight);
    notes
}

impl Weight {
    fn note(self, text: String) -> Note {
        Note { weight: self, text }
    }
}

fn upset_note(report: &Report, upset: &Upset) -> Note {
    let Upset { metric, ours, theirs } = upset;
    Weight::Warning.note(format!(
        "{}: {} is ahead of {}, {} against {}.",
        metric.label(),
        subject_name(report, theirs.subject),
        subject_name(report, ours.subject),
        metric.show(theirs.spread.median),
        metric.show(ours.spread.median),
    ))
}

fn failed_check(row: &Row, subject: &str, name: &str) -> Option<Note> {
    let total = |count: fn(&Check) -> u64| {
        grouped(row.outcomes_of(subject).map(|outcome| count(&outcome.check)).fold(0, u64::saturating_add))
    };
    row.outcomes_of(subject).any(|outcome| !outcome.check.passed()).then(|| {
        Weight::Failure.note(format!(
            "{name} failed the record check: {} lost, {} doubled and {} out of order, with {} read.",
            total(|check| check.lost),
            total(|check| check.doubled),
            total(|check| check.out_of_order),
            total(|check| check.checked),
        ))
    })
}

fn passed_check(row: &Row) -> Option<Note> {
    let checks: Vec<Check> = row.runs.iter().filter_map(|run| Some(run.outcome.as_ref()?.check)).collect();
    // The run that failed left no outcome, and may be the one that lost records.
    if row.failure.is_some() || checks.is_empty() || !checks.iter().all(Check::passed) {
        return None;
    }
    let read = checks.iter().map(|check| check.checked).fold(0, u64::saturating_add);
    let unchecked = checks.iter().filter(|check| check.checked == 0).count();
    Some(match unchecked {
        0 => {
            Weight::Remark.note(format!("Record check: {} came back, each once and in order.", counted(read, "record")))
        }
        _ => Weight::Warning
            .note(format!("Record check: no record was read back in {unchecked} of {}.", counted(checks.len(), "run"))),
    })
}

fn missed_rate(row: &Row, subject: &str, name: &str) -> Option<Note> {
    let missed = row.outcomes_of(subject).filter(|outcome| outcome.unsent > 0).count();
    let unsent = row.outcomes_of(subject).map(|outcome| outcome.unsent).fold(0, u64::saturating_add);
    (missed > 0).then(|| {
        Weight::Warning.note(format!(
            "The rate was not reached in {missed} of {} of {name}: {} fell due and went unsent.",
            counted(row.outcomes_of(subject).count(), "run"),
            counted(unsent, "record"),
        ))
    })
}

fn bottleneck(row: &Row, subject: &str, name: &str) -> Option<Note> {
    let limited = row.outcomes_of(subject).filter(|outcome| outcome.generator.bottleneck).count();
    let runs = counted(row.outcomes_of(subject).count(), "run");
    (limited > 0).then(|| {
        Weight::Warning.note(format!(
            "The generator was the bottleneck in {limited} of {runs} of {name}, which may be faster than shown."
        ))
    })
}

fn steal(row: &Row) -> Option<Note> {
    let most = row.runs.iter().map(|run| run.steal_share).filter(|&share| share > 0.0).reduce(f64::max)?;
    let weight = if most > HIGH_STEAL_SHARE { Weight::Warning } else { Weight::Remark };
    Some(weight.note(format!("Steal time: other guests took up to {} of the CPU in a run.", Unit::Share.show(most))))
}

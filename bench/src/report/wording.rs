//! The words for a finding, shared by the page, the charts, Markdown and plain text.

use super::metric::{Better, digits};
use super::model::{Against, Metric, Report, Row, Target};
use super::verdict::{Finding, Side, Spread, Verdict};
use crate::outcome::Outcome;

/// A title or label is repeated for each claim, so a very long one would multiply.
const LONGEST_NAME: usize = 160;
const NOTHING: &str = "–";

/// Users' text on one line, without the characters that steer a terminal or make XML invalid.
pub fn plain(text: &str) -> String {
    text.chars().map(printable).collect()
}

/// As [`plain`], cut to a number of characters.
pub fn clipped(text: &str, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most.saturating_sub(1)).map(printable).chain(['…']).collect(),
        None => plain(text),
    }
}

fn printable(character: char) -> char {
    if character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}') { ' ' } else { character }
}

pub fn subject_name(report: &Report, subject: &str) -> String {
    clipped(report.label(subject), LONGEST_NAME)
}

pub fn row_name(row: &Row) -> String {
    clipped(if row.title.is_empty() { &row.id } else { &row.title }, LONGEST_NAME)
}

pub fn direction(metric: Metric) -> &'static str {
    match metric.better() {
        Better::Higher => "higher is better",
        Better::Lower => "lower is better",
    }
}

/// Such as `1 run` or `3 runs`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{} {noun}s", grouped(count)),
    }
}

/// Such as `1,250,000`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// The lowest and the highest run, or `None` for a single run.
pub fn range(metric: Metric, spread: Spread) -> Option<String> {
    (spread.runs > 1).then(|| metric.unit().show_range(spread.lowest, spread.median, spread.highest))
}

/// Such as `1.2 ms (1.1–1.5)`.
pub fn figure(metric: Metric, spread: Option<Spread>) -> String {
    let Some(spread) = spread else { return NOTHING.to_owned() };
    let median = metric.show(spread.median);
    range(metric, spread).map_or(median.clone(), |range| format!("{median} ({range})"))
}

/// How many claims got each verdict. The losses are stated even if there are none.
pub fn tally(report: &Report) -> Vec<(Verdict, usize)> {
    let verdicts: Vec<Verdict> = report.findings().map(|finding| finding.verdict()).collect();
    let counts = Verdict::ALL.map(|verdict| (verdict, verdicts.iter().filter(|&&other| other == verdict).count()));
    let is_judged = |verdict| matches!(verdict, Verdict::Met | Verdict::Short | Verdict::Lost);
    counts.into_iter().filter(|&(verdict, count)| count > 0 || is_judged(verdict)).collect()
}

pub fn title(finding: &Finding) -> String {
    clipped(&finding.claim.title, LONGEST_NAME)
}

pub fn target(finding: &Finding) -> String {
    let (sign, bound) = match finding.claim.target {
        Some(Target::AtLeast(bound)) => ('≥', bound),
        Some(Target::AtMost(bound)) => ('≤', bound),
        None => return NOTHING.to_owned(),
    };
    match finding.claim.against {
        Against::Nothing => format!("{sign} {}", finding.claim.metric.show(bound)),
        _ => format!("{sign} {}", times(finding.claim.metric, bound)),
    }
}

pub fn ratio(finding: &Finding) -> String {
    let Some(ratio) = finding.ratio() else { return NOTHING.to_owned() };
    let shown = times(finding.claim.metric, ratio);
    // Rounding must not make a near miss look like the target, nor a narrow loss like a draw.
    let misleads = match (finding.verdict(), finding.claim.target) {
        (Verdict::Short, Some(Target::AtLeast(bound) | Target::AtMost(bound))) => {
            shown == times(finding.claim.metric, bound)
        }
        (Verdict::Lost, _) => shown == times(finding.claim.metric, 1.0),
        _ => false,
    };
    if misleads { format!("nearly {shown}") } else { shown }
}

/// `5×`, but `1/5` for a fifth of a cost.
fn times(metric: Metric, ratio: f64) -> String {
    match metric.better() {
        _ if ratio == f64::INFINITY => "∞".to_owned(),
        Better::Lower if ratio > 0.0 && ratio <= 0.9 => format!("1/{}", digits(ratio.recip())),
        _ => format!("{}×", digits(ratio)),
    }
}

/// Who a side is, with its row if that is not the claim's own.
pub fn side_name(report: &Report, finding: &Finding, side: Side) -> String {
    let name = subject_name(report, side.subject);
    if std::ptr::eq(side.row, finding.row) { name } else { format!("{name} in “{}”", row_name(side.row)) }
}

/// Reasons to doubt a verdict, which go wherever the verdict goes.
pub fn caveats(finding: &Finding) -> Vec<&'static str> {
    let outcomes = |side: Option<Side>, is_so: fn(&Outcome) -> bool| {
        side.is_some_and(|side| side.row.outcomes_of(side.subject).any(is_so))
    };
    let failed = |outcome: &Outcome| !outcome.check.passed();
    let held_back = |outcome: &Outcome| outcome.generator.bottleneck;
    let is_missing_a_rival = finding.theirs.is_some()
        && matches!(&finding.claim.against, Against::BestOf(subjects)
            if subjects.iter().any(|subject| Spread::of(finding.row, subject, finding.claim.metric).is_none()));
    let caveats = [
        (finding.row.failure.is_some(), "the row failed"),
        (outcomes(finding.ours, failed) || outcomes(finding.theirs, failed), "a record check failed"),
        (outcomes(finding.ours, held_back), "the generator limited ours"),
        (outcomes(finding.theirs, held_back), "the generator limited theirs"),
        (is_missing_a_rival, "not every rival ran"),
        (finding.is_close(), "the spreads overlap"),
    ];
    caveats.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)).collect()
}

/// The verdict with its caveats, such as `met (the spreads overlap)`.
pub fn qualified_verdict(finding: &Finding, word: &str) -> String {
    match caveats(finding).as_slice() {
        [] => word.to_owned(),
        caveats => format!("{word} ({})", caveats.join("; ")),
    }
}

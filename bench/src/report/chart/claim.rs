//! One claim as a picture that stands alone: its title, the bars, the target and the verdict.

use std::collections::HashSet;

use anyhow::Result;

use super::bars::{Bar, Bars};
use super::{Pen, picture};
use crate::report::model::{Against, Report, Target};
use crate::report::verdict::{Finding, Side};
use crate::report::wording;

const WIDTH: i32 = 680;
const MARGIN: i32 = 16;
const LINE_HEIGHT: i32 = 19;
const LONGEST_ID: usize = 48;

pub fn draw(report: &Report, finding: &Finding) -> Result<String> {
    let sides = sides(report, finding).into_iter();
    let bars = sides.map(|side| Bar::new(report, side, wording::side_name(report, finding, side))).collect();
    let bars = Bars { metric: finding.claim.metric, bars, mark: mark(finding) };
    let captions =
        [(Pen::TITLE, wording::title(finding)), (Pen::FAINT, legend(finding)), (Pen::LABEL, result(finding))];
    let wrapped =
        |(pen, text): (Pen, String)| pen.wrap(&text, WIDTH - 2 * MARGIN).into_iter().map(move |line| (pen, line));
    let lines: Vec<(Pen, String)> = captions.into_iter().flat_map(wrapped).collect();
    let top = MARGIN + LINE_HEIGHT * lines.len() as i32 + 4;
    let bars_height = if bars.bars.is_empty() { 0 } else { bars.height() };
    picture(WIDTH, top + bars_height + 6, |canvas| {
        for ((pen, line), middle) in lines.iter().zip((MARGIN + 6..).step_by(LINE_HEIGHT as usize)) {
            canvas.text(line, (MARGIN, middle), *pen)?;
        }
        if bars.bars.is_empty() { Ok(()) } else { bars.paint(canvas, MARGIN, top, WIDTH - MARGIN) }
    })
}

/// Ours, then every rival, so that the reader sees that the best one was taken.
fn sides<'a>(report: &Report, finding: &Finding<'a>) -> Vec<Side<'a>> {
    let Finding { row, claim, ours, theirs } = *finding;
    let others = report.subjects_of(row).into_iter().filter(|&subject| subject != claim.ours);
    let side = |subject| Side::of(row, subject, claim.metric);
    let rivals: Vec<Side> = match &claim.against {
        Against::BestOf(rivals) => {
            others.filter(|subject| rivals.iter().any(|rival| rival == subject)).filter_map(side).collect()
        }
        Against::Row { .. } => theirs.into_iter().collect(),
        Against::Nothing => others.filter_map(side).collect(),
    };
    ours.into_iter().chain(rivals).collect()
}

/// The figure that ours has to reach.
fn mark(finding: &Finding) -> Option<(f64, String)> {
    let (Target::AtLeast(bound) | Target::AtMost(bound)) = finding.ours.and(finding.claim.target)?;
    let figure = match finding.claim.against {
        Against::Nothing => bound,
        _ => bound * finding.theirs?.spread.median,
    };
    figure.is_finite().then(|| (figure, format!("target {}", wording::target(finding))))
}

fn legend(finding: &Finding) -> String {
    let metric = finding.claim.metric;
    let runs = match finding.ours.map(|side| side.spread.runs) {
        None => String::new(),
        Some(1) => " One run.".to_owned(),
        Some(runs) => format!(" Median of {runs} runs, with the lowest and the highest."),
    };
    format!("{}; {}.{runs}", metric.label(), wording::direction(metric))
}

fn result(finding: &Finding) -> String {
    let verdict = wording::qualified_verdict(finding, finding.verdict().word());
    match finding.ratio() {
        Some(_) => format!("Ratio {}. Verdict: {verdict}.", wording::ratio(finding)),
        None => format!("Verdict: {verdict}."),
    }
}

/// One for each finding, in order. No figure or title goes into a name, so links outlive a new measurement.
pub fn file_names(report: &Report) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |finding: Finding| {
        let stem = stem(&finding);
        let (mut name, mut number) = (format!("{stem}.svg"), 1);
        while !taken.insert(name.clone()) {
            number += 1;
            name = format!("{stem}-{number}.svg");
        }
        name
    };
    report.findings().map(name).collect()
}

fn stem(finding: &Finding) -> String {
    let claim = finding.claim;
    let ours = [&finding.row.id, &claim.metric.key(), &claim.ours].map(|id| slug(id)).join("-");
    match &claim.against {
        Against::BestOf(rivals) => format!("{ours}-vs-{}", slug(&shared_words(rivals))),
        Against::Row { row, .. } => format!("{ours}-vs-{}", slug(row)),
        Against::Nothing => ours,
    }
}

/// `kafka-flush` for `kafka-stock-flush` and `kafka-tuned-flush`.
fn shared_words(ids: &[String]) -> String {
    let is_shared = |word: &&str| ids.iter().all(|id| id.split('-').any(|other| other == *word));
    Vec::from_iter(ids.iter().take(1).flat_map(|id| id.split('-')).filter(is_shared)).join("-")
}

/// Only letters, digits and inner hyphens, so that an id cannot name another folder.
fn slug(id: &str) -> String {
    let id: String = id.chars().take(LONGEST_ID).collect();
    let words: Vec<&str> = id.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "other".to_owned() } else { words.join("-").to_ascii_lowercase() }
}

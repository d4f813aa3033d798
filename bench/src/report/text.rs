//! The report as plain text, for a terminal.

use super::metric::digits;
use super::model::{Metric, Report, Row};
use super::notes;
use super::verdict::{Finding, Spread, Verdict};
use super::wording::{self, plain};

impl Report {
    /// Each row's figures, the machine's limits, and last the verdicts. Ends with a newline.
    pub fn summary(&self) -> String {
        let mut sections: Vec<String> = self.rows.iter().map(|row| self.row_summary(row)).collect();
        if self.rows.is_empty() {
            sections.push("Nothing was measured.\n".to_owned());
        }
        sections.push(limits(self));
        sections.push(claims(self));
        sections.push(self.notes.iter().map(|note| format!("Note: {}\n", plain(note))).collect());
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    /// The figures and the notes of one row. Ends with a newline.
    pub fn row_summary(&self, row: &Row) -> String {
        let subjects = self.subjects_of(row);
        let names = subjects.iter().map(|subject| wording::subject_name(self, subject));
        let mut lines = vec![[String::new()].into_iter().chain(names).collect()];
        for metric in row.metrics() {
            let figures = subjects.iter().map(|subject| figure(metric, Spread::of(row, subject, metric)));
            lines.push([metric.label().to_owned()].into_iter().chain(figures).collect());
        }
        let figures = if lines.len() > 1 { columns(&lines) } else { "  No figures.\n".to_owned() };
        let notes: String = notes::of(self, row).iter().map(|note| format!("  {}\n", note.text)).collect();
        format!("{}\n{figures}{notes}", wording::row_name(row))
    }
}

/// The median, and how far the farthest run was from it. Ranges would not fit six subjects on a line.
fn figure(metric: Metric, spread: Option<Spread>) -> String {
    let Some(Spread { median, lowest, highest, runs }) = spread else { return "–".to_owned() };
    match 100.0 * (highest - median).max(median - lowest) / median.abs() {
        percent if runs > 1 && percent.is_finite() => format!("{} ±{}%", metric.show(median), digits(percent.round())),
        _ => wording::figure(metric, spread),
    }
}

fn limits(report: &Report) -> String {
    let limits = report.host.limits.iter();
    let lines: Vec<_> = limits
        .map(|limit| vec![wording::clipped(&limit.name, 80), plain(&format!("{} {}", digits(limit.value), limit.unit))])
        .collect();
    if lines.is_empty() { String::new() } else { format!("The machine's limits\n{}", columns(&lines)) }
}

fn claims(report: &Report) -> String {
    let mut lines =
        vec![["claim", "figure", "ours", "theirs", "ratio", "target", "verdict"].map(str::to_owned).to_vec()];
    lines.extend(report.findings().map(|finding| claim(&finding)));
    if lines.len() == 1 {
        return String::new();
    }
    let tally: Vec<_> =
        wording::tally(report).iter().map(|(verdict, count)| format!("{count} {}", verdict.word())).collect();
    format!("Claims: {}\n{}", tally.join(", "), columns(&lines))
}

fn claim(finding: &Finding) -> Vec<String> {
    let [ours, theirs] = [finding.ours, finding.theirs]
        .map(|side| side.map_or("–".to_owned(), |side| finding.claim.metric.show(side.spread.median)));
    let word = match finding.verdict() {
        verdict @ (Verdict::Short | Verdict::Lost) => verdict.word().to_uppercase(),
        verdict => verdict.word().to_owned(),
    };
    let verdict = wording::qualified_verdict(finding, &word);
    let (title, metric) = (wording::title(finding), finding.claim.metric.label().to_owned());
    vec![title, metric, ours, theirs, wording::ratio(finding), wording::target(finding), verdict]
}

/// Lines of equally many cells, indented and aligned. The last cell is not padded.
fn columns(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let padded = lines.first().map_or(0, |cells| cells.len().saturating_sub(1));
    let widths: Vec<usize> = (0..padded).map(width).chain([0]).collect();
    let line = |cells: &Vec<String>| {
        let line: String = cells.iter().zip(&widths).map(|(cell, &width)| format!("  {cell:width$}")).collect();
        format!("{}\n", line.trim_end())
    };
    lines.iter().map(line).collect()
}

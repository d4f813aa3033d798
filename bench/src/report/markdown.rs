//! The table of claims as GitHub's Markdown.

use super::model::Report;
use super::verdict::{Finding, Verdict};
use super::wording;

const HEADING: &str =
    "| claim | figure | ours | theirs | against | ratio | target | verdict |\n|---|---|---|---|---|---|---|---|\n";

pub fn claims(report: &Report) -> String {
    let lines = report.findings().map(|finding| format!("| {} |\n", cells(report, &finding).join(" | ")));
    [HEADING.to_owned()].into_iter().chain(lines).collect()
}

fn cells(report: &Report, finding: &Finding) -> [String; 8] {
    let [ours, theirs] =
        [finding.ours, finding.theirs].map(|side| wording::figure(finding.claim.metric, side.map(|side| side.spread)));
    let against = finding.theirs.map_or("–".to_owned(), |side| escaped(&wording::side_name(report, finding, side)));
    let word = match finding.verdict() {
        verdict @ (Verdict::Short | Verdict::Lost) => format!("**{}**", verdict.word()),
        verdict => verdict.word().to_owned(),
    };
    let (title, verdict) = (escaped(&wording::title(finding)), wording::qualified_verdict(finding, &word));
    [
        title,
        finding.claim.metric.label().to_owned(),
        ours,
        theirs,
        against,
        wording::ratio(finding),
        wording::target(finding),
        verdict,
    ]
}

/// Escapes what could end a cell or start a link, a tag, an entity, a formula or emphasis.
fn escaped(line: &str) -> String {
    let escape = |character| "\\`*_[]<>|&~$".contains(character).then_some('\\');
    line.chars().flat_map(|character| escape(character).into_iter().chain([character])).collect()
}

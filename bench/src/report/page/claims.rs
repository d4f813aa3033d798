//! The table of all claims, with which the page opens.

use maud::{Markup, html};

use super::{anchor, swatch};
use crate::report::model::Report;
use crate::report::verdict::{Finding, Side, Verdict};
use crate::report::wording;

pub fn section(report: &Report) -> Markup {
    let rows = report.rows.iter().enumerate().filter(|(_, row)| !row.claims.is_empty());
    html! {
        @if report.findings().next().is_some() {
            section.claims {
                h2 {
                    "Claims"
                    @for (verdict, count) in wording::tally(report) {
                        " " span class={ "verdict " @if count > 0 { (class(verdict)) } } { (count) " " (verdict.word()) }
                    }
                }
                p.faint {
                    "Each figure is the median of its runs, followed by the lowest and the highest. The ratio is ours "
                    "divided by theirs, against the best of the rivals. Short: the target was missed. Lost: the rival is better."
                }
                div.scroll { table {
                    thead { tr { @for name in ["Claim", "Ours", "Theirs", "Ratio", "Target", "Verdict"] { th { (name) } } } }
                    @for (index, row) in rows {
                        tbody {
                            tr.group { th colspan="6" { a href={ "#" (anchor(index)) } { (wording::row_name(row)) } } }
                            @for claim in &row.claims { (line(report, &Finding::of(report, row, claim))) }
                        }
                    }
                } }
            }
        }
    }
}

fn line(report: &Report, finding: &Finding) -> Markup {
    let (verdict, metric) = (finding.verdict(), finding.claim.metric);
    html! {
        tr class=(class(verdict)) {
            td { (wording::title(finding)) small { (metric.label()) "; " (wording::direction(metric)) } }
            td { (side(report, finding, finding.ours)) }
            td { (side(report, finding, finding.theirs)) }
            td.figure { b { (wording::ratio(finding)) } }
            td.figure { (wording::target(finding)) }
            td {
                span class={ "verdict " (class(verdict)) } { (verdict.word()) }
                @for caveat in wording::caveats(finding) { small.caveat { (caveat) } }
            }
        }
    }
}

fn side(report: &Report, finding: &Finding, side: Option<Side>) -> Markup {
    let Some(side) = side else { return html! { "–" } };
    let metric = finding.claim.metric;
    html! {
        span.figure {
            b { (metric.show(side.spread.median)) } " "
            span.faint { (wording::range(metric, side.spread).as_deref().unwrap_or("one run")) }
        }
        small { (swatch(report, side.subject)) (wording::side_name(report, finding, side)) }
    }
}

fn class(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Met => "met",
        Verdict::Short => "short",
        Verdict::Lost => "lost",
        Verdict::Shown | Verdict::NotMeasured => "unjudged",
    }
}

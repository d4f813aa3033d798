//! One row's part of the page: its notes, its charts and all its figures.

use anyhow::Result;
use maud::{Markup, PreEscaped, html};

use super::badge;
use crate::report::chart::{bars, lines};
use crate::report::model::{Metric, Report, Row};
use crate::report::notes::{self, Weight};
use crate::report::verdict::Spread;
use crate::report::wording;
use crate::workload::Rate;

pub fn section(report: &Report, row: &Row, anchor: &str) -> Result<Markup> {
    Ok(html! {
        section id=(anchor) {
            h2 { (wording::row_name(row)) " " code { (row.id) } }
            @if !row.description.is_empty() { p { (row.description) } }
            ul.notes { @for note in notes::of(report, row) { li class=[class(note.weight)] { (note.text) } } }
            @if row.runs.len() == 1 {
                // One bar would compare nothing, so the figures lead.
                div.charts { (figures(report, row)) (line_charts(report, row)?) }
            } @else {
                div.charts { (bar_charts(report, row)?) }
                div.charts { (line_charts(report, row)?) }
                (figures(report, row))
            }
        }
    })
}

fn class(weight: Weight) -> Option<&'static str> {
    match weight {
        Weight::Failure => Some("failure"),
        Weight::Warning => Some("warning"),
        Weight::Remark => None,
    }
}

/// Throughput and whatever is claimed, or every metric of a row that has neither.
fn bar_charts(report: &Report, row: &Row) -> Result<Markup> {
    let is_claimed = |metric| row.claims.iter().any(|claim| claim.metric == metric);
    // At a fixed rate the bars of records per second are all alike, and the cost says more.
    let is_fixed = row.workload.as_ref().is_some_and(|workload| matches!(workload.rate, Rate::Fixed(_)));
    let is_throughput = |metric| match metric {
        Metric::RecordsPerSecond => !is_fixed || row.claims.is_empty(),
        Metric::BytesPerSecond => row.claims.is_empty(),
        metric => metric == Metric::RecordsPerCpuSecond,
    };
    let mut metrics: Vec<Metric> =
        row.metrics().filter(|&metric| is_claimed(metric) || is_throughput(metric)).collect();
    if metrics.is_empty() {
        metrics.extend(row.metrics());
    }
    Ok(html! {
        @for metric in metrics {
            figure { (chart(metric.label(), wording::direction(metric), bars::draw(report, row, metric)?)) }
        }
    })
}

fn line_charts(report: &Report, row: &Row) -> Result<Markup> {
    let subjects = report.subjects_of(row);
    let is_consumed = row.runs.iter().flat_map(|run| &run.outcome).any(|outcome| !outcome.end_to_end.is_empty());
    let latency = if is_consumed { "End-to-end latency" } else { "Acknowledgement latency" };
    let throughput = if subjects.len() == 1 { lines::throughput_over_time(report, row)? } else { None };
    let curves = if row.runs.len() > subjects.len() { "median and spread of the rounds" } else { "log scale" };
    let charts = [
        (format!("{latency} by percentile"), curves, lines::percentiles(report, row)?),
        (format!("{latency} over time"), "p99 of each slice; log scale", lines::latency_over_time(report, row)?),
        ("Records per second over time".to_owned(), "acknowledged in each slice", throughput),
    ];
    Ok(html! {
        @for (title, hint, svg) in charts {
            @if let Some(svg) = svg {
                figure {
                    (chart(&title, hint, svg))
                    div.legend { @for subject in &subjects { span { (badge(report, subject)) } } }
                }
            }
        }
    })
}

fn chart(title: &str, hint: &str, svg: String) -> Markup {
    html! {
        figcaption { b { (title) } " " span.faint { (hint) } }
        div role="img" aria-label=(title) { (PreEscaped(svg)) }
    }
}

fn figures(report: &Report, row: &Row) -> Markup {
    let subjects = report.subjects_of(row);
    html! {
        @if row.metrics().next().is_none() {
            p.faint { "No figures." }
        } @else {
            div.scroll { table.figures {
                thead { tr {
                    th { @if row.runs.len() > subjects.len() { "Median" small { "lowest–highest" } } }
                    @for subject in &subjects {
                        th { (badge(report, subject)) small { (wording::counted(row.runs_of(subject).count(), "run")) } }
                    }
                } }
                @for metric in row.metrics() {
                    tr {
                        td { (metric.label()) }
                        @for subject in &subjects { td.figure { (figure(metric, Spread::of(row, subject, metric))) } }
                    }
                }
            } }
        }
    }
}

fn figure(metric: Metric, spread: Option<Spread>) -> Markup {
    let Some(spread) = spread else { return html! { "–" } };
    html! { (metric.show(spread.median)) @if let Some(range) = wording::range(metric, spread) { " " span.faint { (range) } } }
}

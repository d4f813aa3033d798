//! The report as one HTML page that needs no script and no network.
//!
//! Maud escapes every string. Only the style sheet and the charts, whose text plotters has escaped, go in as they are.

mod claims;
mod row;
mod setup;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

use super::model::Report;
use super::{chart, wording};

const STYLE: &str = include_str!("style.css");
/// The browser then enforces that the page runs nothing and fetches nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn render(report: &Report) -> Result<String> {
    let rows = report.rows.iter().enumerate().map(|(index, row)| row::section(report, row, &anchor(index)));
    let rows = rows.collect::<Result<Vec<Markup>>>()?;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "Benchmark report" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Benchmark report" }
                @if !report.notes.is_empty() {
                    ul.notes { @for note in &report.notes { li { (note) } } }
                }
                div.opening { (claims::section(report)) (setup::limits(report)) }
                @if rows.is_empty() { p { "Nothing was measured." } }
                @for row in rows { (row) }
                (setup::sections(report))
            }
        }
    };
    Ok(page.into_string())
}

fn anchor(row_index: usize) -> String {
    format!("row-{}", row_index + 1)
}

fn swatch(report: &Report, subject: &str) -> Markup {
    let RGBColor(red, green, blue) = chart::colour(report, subject);
    html! { span.swatch style=(format!("background:#{red:02X}{green:02X}{blue:02X}")) {} }
}

/// A subject's colour and name.
fn badge(report: &Report, subject: &str) -> Markup {
    html! { (swatch(report, subject)) (wording::subject_name(report, subject)) }
}

//! The report as one HTML page that needs no script and no network.

use anyhow::Result;
use maud::{DOCTYPE, html};

use super::model::Report;

pub fn render(report: &Report) -> Result<String> {
    Ok(html! { (DOCTYPE) meta charset="utf-8"; title { "bobbin-bench" } pre { (report.summary()) } }.into_string())
}

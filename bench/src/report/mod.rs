//! The JSON report, and its renderings: a page, charts, Markdown and plain text.
//!
//! Read [`model`] first, then [`verdict`]. A rendering computes no verdict of its own, and treats
//! every string in a report as text that a stranger wrote.

mod chart;
mod file;
mod join;
mod markdown;
pub mod metric;
pub mod model;
mod notes;
mod page;
#[cfg(test)]
mod tests;
mod text;
pub mod verdict;
mod wording;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use model::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// Saved reports, or their folders. A later one's row replaces an earlier row with the same id
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write report.json and report.html into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write one SVG chart for each claim into this folder
    #[arg(long, value_name = "DIR")]
    charts: Option<PathBuf>,
    /// Print the table of claims as Markdown, in place of the summary
    #[arg(long)]
    markdown: bool,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let report = join::join(arguments.files.iter().map(|path| Report::load(path)).collect::<Result<_>>()?);
    let needs_claims = arguments.charts.is_some() || arguments.markdown;
    ensure!(
        !needs_claims || report.findings().next().is_some(),
        "--charts and --markdown show claims, and this report has none; use --out for its page"
    );
    if let Some(folder) = &arguments.out {
        report.save(folder)?;
    }
    if let Some(folder) = &arguments.charts {
        save_charts(&report, folder)?;
    }
    let text = if arguments.markdown { markdown::claims(&report) } else { report.summary() };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot print the report"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn save_charts(report: &Report, folder: &Path) -> Result<()> {
    for (finding, name) in report.findings().zip(chart::claim::file_names(report)) {
        file::write(folder, &name, chart::claim::draw(report, &finding)?.as_bytes())?;
    }
    Ok(())
}

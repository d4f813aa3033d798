//! The JSON report, and its renderings: a page, charts, Markdown and plain text.
//!
//! Read [`model`] first, then [`verdict`].

mod file;
pub mod metric;
pub mod model;
mod page;
mod text;
pub mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use model::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// A saved report
    file: PathBuf,
    /// Write report.json and report.html into this folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    Report::load(&arguments.file)?.save(&arguments.out)?;
    Ok(ExitCode::SUCCESS)
}

//! `bobbin-bench gate`: decides whether a new build, cluster or report is worse than a base.
//!
//! Each [`side::Side`] becomes a report, by counting or by timing, and [`judge`] compares the two. A figure that the base
//! has and the new side lacks never passes.

mod instructions;
mod interval;
mod judge;
mod lock_step;
mod process;
mod side;
mod table;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::Resettable;

use crate::compare::Site;
use crate::report::model::{Report, Row, Run};
use crate::workload::Workload;
use crate::workload::flags::WorkloadFlags;
use judge::Rules;
use side::Side;
use table::Conclusion;

const DEFAULT_ROUNDS: u16 = 6;
const DEFAULT_MARGIN_PERCENT: f64 = 5.0;
const AFTER_HELP: &str = "\
Each side is a saved report, a bobbin program, a folder from `scripts/gate build`, or a cluster's HOST:PORT.
Builds are compared by counts, unless there is a --preset or a --workload to time.

Exit codes: 0 no regression, 1 regression, 2 could not compare, 3 inconclusive, 4 counts from different toolchains";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_arg("preset", |preset| preset.required_unless_present(Resettable::Reset)))]
pub struct Arguments {
    /// The side to compare with
    base: String,
    /// The side to judge. Without it, BASE is only measured and saved
    #[arg(required_unless_present = "save")]
    new: Option<String>,
    /// Timed runs of each side [default: 6]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(interval::FEWEST_ROUNDS as i64..))]
    rounds: Option<u16>,
    /// How much worse a timing may get [default: 5]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    margin: Option<f64>,
    /// Whose runs to take from a report that has several subjects
    #[arg(long, value_name = "ID")]
    subject: Option<String>,
    /// Write the last side's report into this folder, to be a later BASE
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Keep a build's data in a new folder in this one, which must be on a disk
    #[arg(long, value_name = "DIR", default_value = ".")]
    work_dir: PathBuf,
    #[command(flatten)]
    load: WorkloadFlags,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let names = std::iter::once(&arguments.base).chain(&arguments.new);
    let sides: Vec<_> = names.map(|name| Side::open(name, arguments.subject.as_deref())).collect::<Result<_>>()?;
    let workload = (arguments.load != WorkloadFlags::default()).then(|| arguments.load.resolve()).transpose()?;
    arguments.check_use(&sides, workload.is_some())?;
    if let (None, [base, new]) = (&workload, &sides[..])
        && let Some((base, new)) = base.toolchain()?.zip(new.toolchain()?).filter(|(base, new)| base != new)
    {
        println!("could not compare: the base was counted with {base:?}, and the new side with {new:?}");
        return Ok(ExitCode::from(Conclusion::OtherToolchain as u8));
    }
    let has_build = sides.iter().any(|side| matches!(side, Side::Build(_)));
    let site = has_build.then(|| Site::new(&arguments.work_dir)).transpose()?;
    let reports = match &workload {
        Some(workload) => time(&sides, site.as_ref(), workload, arguments.rounds.unwrap_or(DEFAULT_ROUNDS).into())?,
        None => sides.iter().map(|side| side.count(site.as_ref())).collect::<Result<_>>()?,
    };
    if let Some((folder, report)) = arguments.save.as_ref().zip(reports.last()) {
        report.save(folder)?;
        eprintln!("saved a report in {}", folder.display());
    }
    let [base, new] = &reports[..] else { return Ok(ExitCode::SUCCESS) };
    let margin = arguments.margin.unwrap_or(DEFAULT_MARGIN_PERCENT) / 100.0;
    let lines = judge::judge(base, new, Rules { margin, paired: saved_count(&sides) == 0 })?;
    let (conclusion, sentence) = table::conclude(&lines);
    println!("{}\n{sentence}", table::render(&lines));
    Ok(ExitCode::from(conclusion as u8))
}

impl Arguments {
    /// Refuses an option that these sides would ignore.
    fn check_use(&self, sides: &[Side], is_timed: bool) -> Result<()> {
        let all_saved = saved_count(sides) == sides.len();
        ensure!(!(is_timed && all_saved), "a workload needs a build or a cluster to run on");
        ensure!(self.rounds.is_none() || is_timed, "--rounds needs a --preset or a --workload to time");
        ensure!(self.subject.is_none() || saved_count(sides) > 0, "--subject needs a saved report to choose from");
        ensure!(self.margin.is_none() || is_timed || all_saved, "--margin is for timings; counts have fixed margins");
        Ok(())
    }
}

fn saved_count(sides: &[Side]) -> usize {
    sides.iter().filter(|side| matches!(side, Side::Saved(_))).count()
}

fn time(sides: &[Side], site: Option<&Site>, workload: &Workload, rounds: usize) -> Result<Vec<Report>> {
    let name = &workload.name;
    let row = Row { id: name.clone(), title: name.clone(), workload: Some(workload.clone()), ..Row::default() };
    let start = |side: &Side| match side {
        Side::Saved(report) => report.clone(),
        _ => Report { rows: vec![row.clone()], ..side::empty_report() },
    };
    let mut reports: Vec<_> = sides.iter().map(start).collect();
    for (round, index) in turns(sides.len(), rounds) {
        let Some(run) = sides[index].time(site, workload)? else { continue };
        eprintln!("timed {}, round {} of {rounds}", ["BASE", "NEW"][index], round + 1);
        reports[index].rows[0].runs.push(Run { subject: side::SUBJECT.to_owned(), round, ..run });
    }
    Ok(reports)
}

/// AB, BA, AB and so on: neither side always goes first, and a steady drift in the machine's speed cancels.
fn turns(sides: usize, rounds: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rounds).flat_map(move |round| (0..sides).map(move |place| (round, (round + place) % sides)))
}

fn percent(text: &str) -> Result<f64> {
    let percent: f64 = text.parse()?;
    ensure!((0.0..100.0).contains(&percent), "it must be at least 0 and below 100");
    Ok(percent)
}

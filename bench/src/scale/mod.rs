//! `bobbin-bench scale`: measures the same figures at a usual size and at ten times it, and judges how they grow.
//!
//! It talks only to brokers that it started. A part is a function from a [`Trial`] to its [`Figures`], and is called
//! once for each size. Read [`PARTS`] first.

mod bystander;
mod calls;
mod connections;
mod figures;
mod groups;
mod history;
mod layout;
mod members;
mod partitions;
mod replicas;
mod segments;
mod stored;
mod table;
mod trial;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;

use crate::compare::Site;
use crate::host;
use figures::Figures;
use table::Table;
use trial::Trial;

struct Part {
    id: &'static str,
    /// What [`Part::usual`] counts.
    counts: &'static str,
    usual: u32,
    run: fn(&Trial, &mut Figures) -> Result<()>,
}

const PARTS: &[Part] = &[
    Part { id: "partitions", counts: "partitions", usual: 10_000, run: partitions::wide },
    Part { id: "topics", counts: "topics", usual: 10_000, run: partitions::narrow },
    Part { id: "replicas", counts: "replicas", usual: 10_000, run: replicas::run },
    Part { id: "stored", counts: "MiB", usual: 2048, run: stored::run },
    Part { id: "segments", counts: "segments", usual: 2000, run: segments::run },
    Part { id: "groups", counts: "groups", usual: 100, run: groups::run },
    Part { id: "connections", counts: "connections", usual: 1000, run: connections::run },
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these parts
    #[arg(long, value_name = "PART,...", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(PARTS.iter().map(|part| part.id)))]
    parts: Vec<String>,
    /// Multiplies the usual size of every part
    #[arg(long, value_name = "TIMES", default_value = "1", value_parser = size)]
    size: f64,
    /// The large size, in times the usual one
    #[arg(long, value_name = "TIMES", default_value = "10", value_parser = clap::value_parser!(u32).range(2..=100))]
    factor: u32,
    /// Keep the brokers' data in a new folder in this one, on the disk to be tested
    #[arg(long, value_name = "DIR", default_value = ".")]
    work_dir: PathBuf,
    /// The bobbin program [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    bobbin: Option<PathBuf>,
    /// Also write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Print the table as Markdown
    #[arg(long)]
    markdown: bool,
}

/// Fails if a part did, or if a figure grew faster than it may.
pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let site = Site::new(&arguments.work_dir)?;
    let mut table = Table::new(host::facts(&arguments.work_dir), arguments.factor);
    // A file that cannot be written should not come to light only after the first part.
    save(&table, &arguments)?;
    for part in PARTS.iter().filter(|part| arguments.parts.is_empty() || arguments.parts.iter().any(|id| id == part.id))
    {
        let usual = (f64::from(part.usual) * arguments.size).ceil() as u32;
        let sizes = [usual, usual.saturating_mul(arguments.factor)];
        let measured = sizes.map(|size| measure(part, &Trial::new(&site, &arguments, size)));
        table.add(part, sizes, measured);
        save(&table, &arguments)?;
    }
    print!("{}", if arguments.markdown { table.markdown() } else { table.text() });
    Ok(if table.passes() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What a part measured before it failed is kept.
fn measure(part: &Part, trial: &Trial) -> Figures {
    let (mut figures, start) = (Figures::default(), Instant::now());
    if let Err(error) = (part.run)(trial, &mut figures) {
        figures.failure = Some(format!("at {} {}: {error:#}", trial.size, part.counts));
    }
    eprintln!("{} at {} {} took {:.0} s", part.id, trial.size, part.counts, start.elapsed().as_secs_f64());
    figures
}

fn save(table: &Table, arguments: &Arguments) -> Result<()> {
    let Some(file) = &arguments.json else { return Ok(()) };
    fs::write(file, serde_json::to_vec_pretty(table)?).with_context(|| format!("cannot write {}", file.display()))
}

fn size(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&times| times > 0.0 && times <= 100.0).ok_or("expected over 0, up to 100".to_owned())
}

//! `bobbin-bench compare`: starts Bobbin and Kafka on this machine, runs each row on both, and writes a report.
//!
//! It talks only to brokers that it started, and changes none of the machine's settings. Read [`rows`] first, then
//! [`bench::Bench`].

mod bench;
mod broker;
mod child;
mod claims;
mod counters;
mod launch;
mod measure;
mod perf_tools;
mod placement;
mod programs;
mod rows;
mod scenarios;
mod scratch;
mod site;
mod stores;
mod subject;
mod wait;
mod warm;
mod workloads;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;

use crate::host::{self, limits};
use crate::report::metric::digits;
use crate::report::model::{Against, Claim, Host, Report, Row};
use bench::{Bench, HOUSEKEEPING};
use rows::{Entry, ROWS};
pub use scenarios::Wire;
pub use site::{Broker, PATIENCE, RECOVERY_PATIENCE, Site, measure, wait_until};
use subject::Subject;

const LONGEST_SPAN_SECONDS: f64 = 86_400.0;
/// The comparison finds the broker and its files by these.
const RESERVED_SETTINGS: [&str; 5] = ["listeners", "advertised.listeners", "admin.listener", "log.dirs", "log.dir"];

#[derive(Clone, clap::Args)]
pub struct Arguments {
    /// Print the rows and the subjects, and run nothing
    #[arg(long)]
    list: bool,
    /// Run only these rows
    #[arg(long, value_name = "ROW,...", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|entry| entry.id)))]
    rows: Vec<String>,
    /// Run only these subjects
    #[arg(long, value_name = "SUBJECT,...", value_delimiter = ',', hide_possible_values = true)]
    subjects: Vec<Subject>,
    /// Runs of each subject in each row
    #[arg(long, value_name = "N", default_value = "3")]
    rounds: NonZeroUsize,
    /// The measured length of a run [default: 3 at full load, 5 at a fixed rate]
    #[arg(long, value_parser = positive_seconds)]
    seconds: Option<Duration>,
    /// Start no further lap of warming a Kafka after this long
    #[arg(long, value_name = "SECONDS", default_value = "240", value_parser = seconds)]
    warm_up: Duration,
    /// End a run early once the broker has written this much to the disk
    #[arg(long, value_name = "MIB", default_value = "3072")]
    run_mib: NonZeroU32,
    /// Write report.json and report.html into this folder
    #[arg(long, value_name = "DIR", default_value = "comparison")]
    out: PathBuf,
    /// Keep the brokers' data in a new folder in this one, on the disk to be tested
    #[arg(long, value_name = "DIR", default_value = ".")]
    work_dir: PathBuf,
    /// The CPUs of the broker, the load and a second shard [default: the broker where the disk interrupts]
    #[arg(long, value_name = "CPU,...", value_delimiter = ',')]
    cpus: Vec<usize>,
    /// A setting for every Bobbin
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = setting)]
    overrides: Vec<(String, String)>,
    /// The bobbin program [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    bobbin: Option<PathBuf>,
    /// The JDK to run Kafka on [default: the newest installed]
    #[arg(long, value_name = "DIR")]
    java_home: Option<PathBuf>,
    /// A folder with Kafka's jars, such as libs/ of its distribution [default: fetched by Maven]
    #[arg(long, value_name = "DIR")]
    kafka_libs: Option<PathBuf>,
}

/// Fails if a row did. A target that is missed is a result, and no failure.
pub fn run(arguments: Arguments) -> Result<ExitCode> {
    if arguments.list {
        list();
        return Ok(ExitCode::SUCCESS);
    }
    let mut bench = Bench::new(arguments.clone())?;
    let mut report = Report { host: survey(&mut bench), notes: method_notes(), ..Report::default() };
    // A folder that cannot be written should not come to light only after the first row.
    report.save(&arguments.out)?;
    for entry in ROWS.iter().filter(|entry| arguments.rows.is_empty() || arguments.rows.iter().any(|id| id == entry.id))
    {
        report.rows.extend(run_entry(entry, &mut bench));
        report.notes.append(&mut bench.notes);
        report.subjects = measured_subjects(&report).map(|subject| bench.describe(subject)).collect();
        report.save(&arguments.out)?;
    }
    ensure!(!report.rows.is_empty(), "none of these rows runs any of these subjects: see docs/comparison.md");
    print!("{}", report.summary());
    println!("The report is {}", arguments.out.join("report.html").display());
    let failed: Vec<_> = report.rows.iter().filter(|row| row.failure.is_some()).map(|row| row.id.as_str()).collect();
    if !failed.is_empty() {
        eprintln!("error: these rows FAILED: {}", failed.join(", "));
    }
    Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn list() {
    println!("Rows:");
    ROWS.iter().for_each(|entry| println!("  {:<24} {}", entry.id, entry.about));
    println!("Subjects:");
    Subject::value_variants().iter().for_each(|subject| println!("  {:<24} {}", subject.id(), subject.label()));
}

/// Leaves out the rows and the claims that `--subjects` has emptied.
fn run_entry(entry: &Entry, bench: &mut Bench) -> Vec<Row> {
    let start = Instant::now();
    let mut rows = (entry.run)(bench).unwrap_or_else(|error| {
        eprintln!("{} FAILED: {error:#}", entry.id);
        let failure = Some(format!("{error:#}"));
        vec![Row { id: entry.id.to_owned(), title: entry.about.to_owned(), failure, ..Row::default() }]
    });
    rows.retain(|row| !row.runs.is_empty() || row.failure.is_some());
    rows.iter_mut().for_each(|row| row.claims.retain(|claim| can_be_judged(claim, bench)));
    eprintln!("{} took {:.0} s", entry.id, start.elapsed().as_secs_f64());
    rows
}

fn can_be_judged(claim: &Claim, bench: &Bench) -> bool {
    let included = |id: &String| Subject::from_str(id, false).is_ok_and(|subject| bench.includes(subject));
    included(&claim.ours)
        && match &claim.against {
            Against::BestOf(theirs) => theirs.iter().any(included),
            Against::Row { subject, .. } => included(subject),
            Against::Nothing => true,
        }
}

fn measured_subjects(report: &Report) -> impl Iterator<Item = Subject> {
    let has_run = |subject: &Subject| report.rows.iter().any(|row| row.runs_of(&subject.id()).next().is_some());
    Subject::value_variants().iter().copied().filter(has_run)
}

/// Prints what it finds. The limits take five seconds, which a run of Bobbin alone is spared.
fn survey(bench: &mut Bench) -> Host {
    let (broker, load) = (bench.placement().broker, bench.placement().load);
    let mut host = Host { facts: host::facts(bench.work_dir()), limits: Vec::new() };
    host.facts.push(("Placement".to_owned(), format!("the broker on CPU {broker}, the load on CPU {load}")));
    host.facts.iter().for_each(|(name, value)| eprintln!("{name}: {value}"));
    let mut warnings = Vec::new();
    if bench.bobbin().is_debug_build() || cfg!(debug_assertions) {
        warnings.push("Bobbin or the generator is a debug build, so these figures mean little".to_owned());
    }
    if bobbin_tuning::disk::is_memory(bench.work_dir()) {
        warnings.push("the work folder is in memory, so no disk is measured: see --work-dir".to_owned());
    }
    if bench.includes_kafka() {
        for measured in [limits::loopback(broker, load), limits::disk(bench.work_dir(), broker, load)] {
            measured.map_or_else(|error| warnings.push(format!("{error:#}")), |limits| host.limits.extend(limits));
        }
    }
    host.limits.iter().for_each(|limit| eprintln!("{}: {} {}", limit.name, digits(limit.value), limit.unit));
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    bench.notes.extend(warnings.iter().map(|warning| format!("Warning: {warning}.")));
    host
}

fn method_notes() -> Vec<String> {
    let housekeeping: Vec<_> = HOUSEKEEPING.iter().map(|(key, value)| format!("{key}={value}")).collect();
    vec![
        "Producers use acks=all, and a consumer reads everything. On their defaults, Bobbin acknowledges a record once \
         it is on the disk, and Kafka once it is in the page cache."
            .to_owned(),
        "A broker's CPU time is that of its process, io_uring's workers included. It leaves out the kernel's writeback \
         of Kafka's page cache and its completion of Bobbin's direct writes. The busy time of the broker's core has \
         whatever part of those ran there."
            .to_owned(),
        format!("So that no run waits for the last or pays for it, both brokers run with {}.", housekeeping.join(", ")),
    ]
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=LONGEST_SPAN_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or(format!("expected a number of seconds, up to {LONGEST_SPAN_SECONDS}"))
}

fn positive_seconds(text: &str) -> Result<Duration, String> {
    Some(seconds(text)?).filter(|span| !span.is_zero()).ok_or("expected more than 0 seconds".to_owned())
}

fn setting(text: &str) -> Result<(String, String), String> {
    let (key, value) = crate::workload::flags::setting(text)?;
    if RESERVED_SETTINGS.contains(&key.trim()) {
        return Err(format!("the comparison sets {key} itself"));
    }
    Ok((key, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_finite_and_not_negative() {
        assert_eq!(positive_seconds("0.25"), Ok(Duration::from_millis(250)));
        assert_eq!(seconds("0"), Ok(Duration::ZERO));
        for bad in ["0", "-1", "NaN", "inf", "1e99", "3s", ""] {
            assert!(positive_seconds(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_override_cannot_move_the_broker() {
        assert_eq!(setting("a.b=c=d"), Ok(("a.b".to_owned(), "c=d".to_owned())));
        for bad in ["busy.poll.us", "=1", "log.dirs=elsewhere", "listeners=PLAINTEXT://127.0.0.1:1"] {
            assert!(setting(bad).is_err(), "{bad}");
        }
    }
}

//! `bobbin-bench run`: one workload on a cluster that is already running.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bobbin_client::Security;
use bobbin_settings::parse_properties;

use crate::admin::Admin;
use crate::host::cpu::{self, Ticks};
use crate::load::{self, Plan, Topics};
use crate::outcome::{LoadHost, Outcome};
use crate::report::model::{Host, Metric, Report, Row, Run, Subject};
use crate::workload::flags::{self, WorkloadFlags};
use crate::workload::{Rate, Workload};
use crate::{host, interrupt};

const SUBJECT: &str = "cluster";
/// The host facts that would be taken for the cluster's, though they play no part in the load.
const DISK_FACTS: [&str; 2] = ["File system", "Disk"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster's listeners, with commas between them
    #[arg(short, long = "bootstrap-server", value_name = "HOST:PORT")]
    bootstrap: String,
    /// A client's properties file, for its security.protocol, ssl.* and sasl.* settings
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// Write report.json and report.html into this folder
    #[arg(long, value_name = "DIR", default_value = "bobbin-bench-run")]
    out: PathBuf,
    /// What the report calls the cluster [default: its address]
    #[arg(long)]
    label: Option<String>,
    /// Repeat the run, to show the spread
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Name the new topics NAME-0, NAME-1 and so on [default: a random name]
    #[arg(long, conflicts_with = "rounds")]
    name: Option<String>,
    /// Leave the new topics in place
    #[arg(long)]
    keep_topics: bool,
    /// Write to this existing topic and make none; may be repeated
    #[arg(long, conflicts_with_all = ["name", "keep_topics", "topics", "partitions", "replication_factor", "topic_config"])]
    topic: Vec<String>,
    /// Take the Kth of N shares of the load; `merge` joins the reports
    #[arg(long, value_name = "K/N", value_parser = load_host, requires = "start_at")]
    host: Option<LoadHost>,
    /// Start the warm-up at this many seconds since 1970
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "rounds")]
    start_at: Option<SystemTime>,
    /// Show no progress
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    workload: WorkloadFlags,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let named = arguments.name.is_some() || !arguments.topic.is_empty();
    ensure!(arguments.host.is_none() || named, "--host needs --name, so that all hosts use the same topics");
    ensure!(arguments.start_at.is_none_or(|start| start > SystemTime::now()), "the time of --start-at has passed");
    let security = arguments.security()?;
    let workload = arguments.workload(&security)?;
    let stop = interrupt::flag()?;
    // Found out now, and not after a long run.
    std::fs::create_dir_all(&arguments.out).with_context(|| format!("cannot create {}", arguments.out.display()))?;
    let mut report = arguments.empty_report(&workload);
    for round in 0..arguments.rounds.into() {
        report.rows[0].runs.push(Run { round, ..arguments.measure(&workload, &security, stop)? });
        // An error in a later round must not cost the earlier ones.
        report.save(&arguments.out)?;
    }
    conclude(&report, &arguments.out)
}

/// Prints the summary of a saved report, and gives the exit code for its checks.
pub fn conclude(report: &Report, folder: &Path) -> Result<ExitCode> {
    let outcomes: Vec<_> =
        report.rows.iter().flat_map(|row| &row.runs).filter_map(|run| run.outcome.as_ref()).collect();
    let mut out = stdout().lock();
    write!(out, "{}", report.summary())?;
    for (outcome, round) in outcomes.iter().zip(1..) {
        let prefix = if outcomes.len() > 1 { format!("Round {round}: ") } else { String::new() };
        remarks(outcome).iter().try_for_each(|remark| writeln!(out, "{prefix}{remark}"))?;
    }
    writeln!(out, "Report: {}", folder.join("report.html").display())?;
    Ok(if outcomes.iter().all(|outcome| outcome.check.passed()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The figures that need no knowledge of the broker's process.
pub fn figures_of(outcome: &Outcome) -> impl Iterator<Item = (Metric, f64)> + use<> {
    let figures = [
        (Metric::RecordsPerSecond, outcome.records_per_second()),
        (Metric::BytesPerSecond, outcome.bytes_per_second()),
        (Metric::P50Ms, outcome.latencies().quantile_ms(0.5)),
        (Metric::P99Ms, outcome.latencies().quantile_ms(0.99)),
        (Metric::P999Ms, outcome.latencies().quantile_ms(0.999)),
        (Metric::AckP50Ms, outcome.ack.quantile_ms(0.5)),
        (Metric::AckP99Ms, outcome.ack.quantile_ms(0.99)),
    ];
    figures.into_iter().chain(outcome.drain.map(|drain| (Metric::DrainBytesPerSecond, drain.bytes_per_second())))
}

/// What the report's own summary leaves out.
fn remarks(outcome: &Outcome) -> Vec<String> {
    let generator = outcome.generator;
    let late = outcome.offered_rate.map(|_| format!(", and its p99 lateness was {:.2} ms", generator.late_p99_ms));
    let advice = if generator.bottleneck { " Give it a core of its own, or add load hosts." } else { "" };
    let busy_percent = generator.busy_share * 100.0;
    let mut remarks = vec![format!("The generator was {busy_percent:.0}% busy{}.{advice}", late.unwrap_or_default())];
    if outcome.unsent > 0 {
        remarks.push(format!("The rate was not reached: {} records that were due were never sent.", outcome.unsent));
    }
    if let Some(share) = &outcome.share {
        remarks.push(format!("`merge` completes the check. Delete the topics afterwards: {}.", list(&share.topics)));
    }
    remarks
}

fn list(topics: &[String]) -> String {
    match topics {
        [first, _, _, .., last] => format!("{first} to {last}"),
        _ => topics.join(", "),
    }
}

impl Arguments {
    fn security(&self) -> Result<Security> {
        let Some(path) = &self.command_config else { return Ok(Security::default()) };
        let load = || {
            let properties = parse_properties(&std::fs::read(path)?)?.into_iter();
            anyhow::Ok(Security::from_properties(&properties.map(|property| (property.key, property.value)).collect())?)
        };
        load().with_context(|| format!("cannot use {}", path.display()))
    }

    /// With existing topics it describes those, so that the report does.
    fn workload(&self, security: &Security) -> Result<Workload> {
        let mut workload = self.workload.resolve()?;
        if !self.topic.is_empty() {
            let mut admin = Admin::connect_secure(&self.bootstrap, security.clone())?;
            workload.topics = self.topic.len().try_into()?;
            workload.partitions_per_topic = 0;
            for (place, topic) in self.topic.iter().enumerate() {
                ensure!(!self.topic[..place].contains(topic), "--topic names {topic} twice");
                let partitions = admin.describe(topic)?.partitions.len().try_into()?;
                workload.partitions_per_topic = workload.partitions_per_topic.max(partitions);
            }
        }
        Ok(workload)
    }

    fn measure(&self, workload: &Workload, security: &Security, stop: &AtomicBool) -> Result<Run> {
        let plan = Plan { security: security.clone(), ..Plan::new(&self.bootstrap, workload, stop) };
        let topics = match &self.name {
            Some(name) => Topics::Create { prefix: name.clone() },
            None if self.topic.is_empty() => plan.topics,
            None => Topics::Existing(self.topic.clone()),
        };
        let (keep_topics, start_at, host, progress) = (self.keep_topics, self.start_at, self.host, !self.quiet);
        let cpus = cpu::allowed()?;
        let before = Ticks::now(&cpus)?;
        let outcome = load::run(Plan { topics, keep_topics, start_at, host, progress, ..plan })?;
        let steal_share = Ticks::now(&cpus)?.steal_share_since(&before);
        let figures = figures_of(&outcome).collect();
        Ok(Run { subject: SUBJECT.to_owned(), round: 0, steal_share, figures, outcome: Some(outcome) })
    }

    fn empty_report(&self, workload: &Workload) -> Report {
        let mut facts = host::facts(&self.out);
        facts.retain(|(name, _)| !DISK_FACTS.contains(&name.as_str()));
        let label = self.label.as_ref().unwrap_or(&self.bootstrap).clone();
        let settings = vec![("bootstrap".to_owned(), self.bootstrap.clone())];
        let description = match workload.rate {
            Rate::Sustained { p99 } => format!("The highest rate that held a p99 of {p99:?}."),
            Rate::Fixed(_) | Rate::Full => String::new(),
        };
        let (id, title) = (workload.name.clone(), workload.name.clone());
        Report {
            host: Host { facts, limits: Vec::new() },
            subjects: vec![Subject { id: SUBJECT.to_owned(), label, settings, ..Subject::default() }],
            rows: vec![Row { id, title, description, workload: Some(workload.clone()), ..Row::default() }],
            notes: vec!["The host described is the one that made the load.".to_owned()],
        }
    }
}

fn load_host(text: &str) -> Result<LoadHost, &'static str> {
    let numbers = text.split_once('/').and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
    let host = numbers.map(|(number, count)| LoadHost { number, count });
    host.filter(|host| (1..=host.count).contains(&host.number)).ok_or("expected K/N with K from 1 to N, such as 2/3")
}

fn time(text: &str) -> Result<SystemTime, &'static str> {
    let time = flags::seconds(text).ok().and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(seconds));
    time.ok_or("expected seconds since 1970, as `date -d '+1 minute' +%s` prints")
}

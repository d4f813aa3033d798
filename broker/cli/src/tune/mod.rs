//! `bobbin tune`: compares this host with what a broker wants, sets what differs, and puts it back.

mod disk;
mod report;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use bobbin_settings::{keys, parse_cpu_list};
use bobbin_tuning::{Goal, Host, Line, Live, Profile, Scope, Status, Tree};

use crate::serve;

const NOT_TUNED: u8 = 1;
/// Also what a mistake in the arguments gives.
const COULD_NOT_RUN: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each setting's present and wanted value, and change nothing
    #[command(after_help = "Exit code: 0 if tuned, 1 if something should change or is blocked, 2 on an error.")]
    Check {
        #[command(flatten)]
        broker: Broker,
        #[command(flatten)]
        run: Run,
    },
    /// Show what apply would change, or print it as a script or a sysctl.d file
    Plan {
        #[command(flatten)]
        broker: Broker,
        #[command(flatten)]
        run: Run,
        /// Print a file instead of the table
        #[arg(long, conflicts_with = "json")]
        format: Option<Format>,
    },
    /// Change the host until its next boot, and save the values replaced. A NIC may drop its link for some seconds
    #[command(after_help = "Exit code: 0 if done, 1 if something was refused or is blocked, 2 on an error.")]
    Apply {
        #[command(flatten)]
        broker: Broker,
        #[command(flatten)]
        run: Run,
    },
    /// Put back the values that apply replaced
    #[command(after_help = "Exit code: 0 if done, 1 if something was refused, 2 on an error.")]
    Undo(Run),
    /// Measure how quickly the disk under a folder syncs and writes, and say what to expect
    Disk(disk::Arguments),
}

#[derive(clap::Args)]
pub struct Broker {
    /// The broker's settings file, for num.shards, shard.cpus and busy.poll.us. Without one: a shard on every CPU
    #[arg(value_name = "server.properties")]
    file: Option<PathBuf>,

    /// Set one of the broker's settings. May be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// What to favour
    #[arg(long, value_name = "latency|throughput", default_value = "throughput")]
    profile: Profile,
}

#[derive(clap::Args)]
pub struct Run {
    /// Only these settings, or areas: net, nic, irq, disk, cpu, memory, limits
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,

    /// Of the NICs, only these. By default, each physical one that is up. Settings of the whole host still count
    #[arg(long = "interface", value_name = "NAME,...", value_delimiter = ',')]
    interfaces: Vec<String>,

    /// Work on this copy of a host's /proc and /sys, and never on this machine
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// Print JSON instead of the table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// A shell script
    Script,
    /// A file for /etc/sysctl.d, with the sysctls alone
    Sysctl,
}

type Outcome<T> = Result<T, Box<dyn Error>>;

pub fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Check { broker, run } => check(broker, &run),
        Command::Plan { broker, run, format } => plan(broker, &run, format),
        Command::Apply { broker, run } => apply(broker, &run),
        Command::Undo(run) => undo(&run),
        Command::Disk(arguments) => disk::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {error}");
        ExitCode::from(COULD_NOT_RUN)
    })
}

fn check(broker: Broker, run: &Run) -> Outcome<ExitCode> {
    let lines = bobbin_tuning::survey(&*run.host()?, &broker.goal()?, &run.scope())?;
    run.show(&lines, ["PRESENT", "WANTED"], "Nothing to check.")?;
    Ok(exit_code(&lines))
}

fn plan(broker: Broker, run: &Run, format: Option<Format>) -> Outcome<ExitCode> {
    let host = run.host()?;
    let mut lines = bobbin_tuning::survey(&*host, &broker.goal()?, &run.scope())?;
    match format {
        Some(Format::Script) => print(&bobbin_tuning::script(&*host, &lines))?,
        Some(Format::Sysctl) => print(&bobbin_tuning::sysctl_file(&lines))?,
        None => {
            lines.retain(|line| !matches!(line.finding.status, Status::Ok | Status::Absent));
            run.show(&lines, ["PRESENT", "WANTED"], "Nothing to change.")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn apply(broker: Broker, run: &Run) -> Outcome<ExitCode> {
    let lines = bobbin_tuning::apply(&*run.host()?, &broker.goal()?, &run.scope())?;
    run.show(&lines, ["WAS", "WANTED"], "Nothing to change.")?;
    Ok(exit_code(&lines))
}

fn undo(run: &Run) -> Outcome<ExitCode> {
    let lines = bobbin_tuning::undo(&*run.host()?, &run.scope())?;
    run.show(&lines, ["WAS", "ORIGINAL"], "Nothing to undo.")?;
    Ok(exit_code(&lines))
}

impl Broker {
    fn goal(self) -> Outcome<Goal> {
        let settings = bobbin_settings::load(serve::sources(self.file, self.overrides))?.settings;
        Ok(Goal {
            profile: self.profile,
            shards: settings.get(&keys::NUM_SHARDS).map(|shards| shards as usize),
            shard_cpus: settings.get(&keys::SHARD_CPUS).map(|list| parse_cpu_list(&list)).transpose()?,
            busy_polls: settings.get(&keys::BUSY_POLL_US) > 0,
        })
    }
}

impl Run {
    /// The one place that chooses between a tree and this machine.
    fn host(&self) -> Outcome<Box<dyn Host>> {
        Ok(match &self.root {
            Some(root) => Box::new(Tree::open(root)?),
            None => Box::new(Live::open()?),
        })
    }

    fn scope(&self) -> Scope {
        Scope { only: self.only.clone(), interfaces: self.interfaces.clone() }
    }

    fn show(&self, lines: &[Line], values: [&str; 2], if_empty: &str) -> io::Result<()> {
        print(&match lines {
            _ if self.json => report::json(lines),
            [] => format!("{if_empty}\n"),
            _ => report::table(lines, values),
        })
    }
}

/// A reader that has seen enough is no failure, but a script cut short by a full disk is.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn exit_code(lines: &[Line]) -> ExitCode {
    let falls_short = |line: &Line| matches!(line.finding.status, Status::Change | Status::Blocked | Status::Refused);
    if lines.iter().any(falls_short) { ExitCode::from(NOT_TUNED) } else { ExitCode::SUCCESS }
}

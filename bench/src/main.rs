//! The `bobbin-bench` command: a load generator for any Kafka-protocol cluster, and what is built on it.
//!
//! A [`workload::Workload`] goes into [`load::run`] and an [`outcome::Outcome`] comes out. Read those three first.

mod admin;
mod compare;
mod gate;
mod host;
mod interrupt;
mod load;
mod merge;
mod outcome;
mod report;
mod run;
mod scale;
mod workload;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Measures Kafka-protocol clusters.
#[derive(Parser)]
#[command(name = "bobbin-bench", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one workload on any Kafka-protocol cluster
    Run(Box<run::Arguments>),
    /// Join the reports of a run from several load hosts
    Merge(merge::Arguments),
    /// Start Bobbin and Kafka on this machine, and run the same workloads on each
    Compare(compare::Arguments),
    /// Compare two builds, clusters or saved reports, and fail on a regression
    Gate(gate::Arguments),
    /// Start Bobbin at a usual size and at ten times it, and judge how its costs grow
    Scale(scale::Arguments),
    /// Render saved reports again, joined into one
    Report(report::Arguments),
}

/// Exit code 1 is left for a verdict: a failed check or a regression.
const COULD_NOT_RUN: u8 = 2;

fn main() -> ExitCode {
    dispatch(Arguments::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(COULD_NOT_RUN)
    })
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(arguments) => run::run(*arguments),
        Command::Merge(arguments) => merge::run(arguments),
        Command::Compare(arguments) => compare::run(arguments),
        Command::Gate(arguments) => gate::run(arguments),
        Command::Scale(arguments) => scale::run(arguments),
        Command::Report(arguments) => report::run(arguments),
    }
}

//! The `bobbin` command.
//!
//! It owns what belongs to the process as a whole: arguments, the allocator, the log, signals and the exit code. It
//! holds no broker logic. Read `serve` first; `manage` has the commands that are clients.

mod local;
mod log;
mod logging;
mod manage;
mod quorum;
mod serve;
mod signals;
mod tune;

use std::io::{self, Write};
use std::process::ExitCode;

use bobbin_broker::CountingAllocator;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use mimalloc::MiMalloc;

use crate::manage::records::{consume, produce};
use crate::manage::{Family, Single, acl, cluster, group, topic, user};

/// Buffers are often freed on another shard than the one that made them, which mimalloc does without a lock.
#[global_allocator]
static ALLOCATOR: CountingAllocator<MiMalloc> = CountingAllocator(MiMalloc);

/// A broker that speaks Apache Kafka's protocol. With no command, it serves with the built-in settings.
#[derive(Parser)]
#[command(name = "bobbin", version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker
    Serve(serve::Arguments),
    /// Run a cluster on this machine, for development and tests
    LocalCluster(local::Arguments),
    /// See a cluster's health, and move its partitions
    Cluster(Family<cluster::Command>),
    /// List, create, change and delete topics
    Topic(Family<topic::Command>),
    /// Write each line of the input to a topic
    Produce(Single<produce::Arguments>),
    /// Print a topic's records
    Consume(Single<consume::Arguments>),
    /// See groups and their lag, and reset their offsets
    Group(Family<group::Command>),
    /// List, grant and revoke rights
    Acl(Family<acl::Command>),
    /// Manage the users who log in with SCRAM
    User(Family<user::Command>),
    /// Check or tune this host for a broker
    #[command(subcommand)]
    Tune(tune::Command),
    /// Check or repair the data of a stopped broker
    #[command(subcommand)]
    Log(log::Command),
    /// Recover the metadata quorum from a stopped controller
    #[command(subcommand)]
    Quorum(quorum::Command),
    /// Print a script that completes these commands in a shell
    Completions { shell: Shell },
}

fn main() -> ExitCode {
    match Arguments::parse().command.unwrap_or_else(|| Command::Serve(serve::Arguments::default())) {
        Command::Serve(arguments) => serve::run(arguments),
        Command::LocalCluster(arguments) => local::run(arguments),
        Command::Cluster(family) => family.run(cluster::run),
        Command::Topic(family) => family.run(topic::run),
        Command::Produce(single) => single.run(produce::run),
        Command::Consume(single) => single.run(consume::run),
        Command::Group(family) => family.run(group::run),
        Command::Acl(family) => family.run(acl::run),
        Command::User(family) => family.run(user::run),
        Command::Tune(command) => tune::run(command),
        Command::Log(command) => log::run(command),
        Command::Quorum(command) => quorum::run(command),
        Command::Completions { shell } => complete(shell),
    }
}

fn complete(shell: Shell) -> ExitCode {
    // Not straight to stdout: the generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "bobbin", &mut script);
    io::stdout().write_all(&script).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

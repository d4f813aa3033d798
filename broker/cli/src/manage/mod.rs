//! The commands that talk to a running cluster. They use nothing but Kafka's protocol, so they work on Kafka too.
//!
//! Each has a `run` that takes its arguments and a [`Session`], through which it connects and prints.

pub mod acl;
pub mod cluster;
mod failure;
pub mod group;
mod ongoing;
mod output;
mod place;
pub mod records;
mod session;
mod text;
pub mod topic;
pub mod user;

use std::process::ExitCode;

use failure::{Failure, Outcome};
use session::Session;

/// A command that has subcommands, with the flags that all share.
#[derive(clap::Args)]
pub struct Family<C: clap::Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    session: Session,
}

/// A command that has none, with the same flags.
#[derive(clap::Args)]
pub struct Single<A: clap::Args> {
    #[command(flatten)]
    arguments: A,
    #[command(flatten)]
    session: Session,
}

impl<C: clap::Subcommand> Family<C> {
    pub fn run(mut self, run: fn(C, &mut Session) -> Outcome) -> ExitCode {
        failure::conclude(run(self.command, &mut self.session), &self.session)
    }
}

impl<A: clap::Args> Single<A> {
    pub fn run(mut self, run: fn(A, &mut Session) -> Outcome) -> ExitCode {
        failure::conclude(run(self.arguments, &mut self.session), &self.session)
    }
}

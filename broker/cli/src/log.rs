//! `bobbin log`: checks and repairs the data folders of a stopped node.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use bobbin_broker::Inspection;

use crate::serve;

const DAMAGED: u8 = 1;
/// Also what a mistake in the arguments gives.
const COULD_NOT_RUN: u8 = 2;

const EXIT_CODES: &str = "Exit code: 0 if no damage is left, 1 if there is damage, 2 if the command could not run.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check every file of a stopped node, and change nothing
    #[command(after_help = EXIT_CODES)]
    Verify(Node),
    /// Say which offsets a repair would give up. With --apply, make that repair
    #[command(after_help = EXIT_CODES)]
    Repair {
        #[command(flatten)]
        node: Node,
        /// Give up those offsets. Damaged files are kept in <data folder>/damaged
        #[arg(long)]
        apply: bool,
    },
}

#[derive(clap::Args)]
pub struct Node {
    /// The node's settings file, or its data folders. Without either: what `bobbin serve` would use
    #[arg(value_name = "server.properties | FOLDER")]
    paths: Vec<PathBuf>,

    /// Set one setting. May be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

pub fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Verify(node) => inspect(node, Inspection::Verify),
        Command::Repair { node, apply: false } => inspect(node, Inspection::Plan),
        Command::Repair { node, apply: true } => inspect(node, Inspection::Repair),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(DAMAGED),
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}

fn inspect(Node { paths, overrides }: Node, inspection: Inspection) -> Result<bool, Box<dyn Error + Send + Sync>> {
    let (file, folders) = match &paths[..] {
        [file] if !file.is_dir() => (Some(file.clone()), Vec::new()),
        _ => (None, paths),
    };
    if !folders.is_empty() && !overrides.is_empty() {
        return Err("--override has no effect on folders that are named. Give one or the other".into());
    }
    let settings = bobbin_settings::load(serve::sources(file, overrides))?.settings;
    // A reader that has gone away must not stop a repair halfway.
    inspection.run(&settings, &folders, |line| drop(writeln!(io::stdout(), "{line}")))
}

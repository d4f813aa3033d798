//! Why a command failed, and the exit code that tells a script so.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use bobbin_client::Error;
use bobbin_protocol::ErrorCode;
use serde_json::json;

use super::{Session, output, text};

const REFUSED: u8 = 1;
/// Also what the parser of arguments gives.
const MISTAKE: u8 = 2;
const UNREACHABLE: u8 = 3;

pub const EXIT_CODES: &str = "Exit code: 0 if done, 1 if the cluster refused or could not do it, 2 for a mistake in \
                              the arguments or input, 3 if it could not connect or log in.";

pub type Outcome = Result<(), Failure>;

#[derive(Debug)]
pub enum Failure {
    /// A mistake in the arguments, a file or the input.
    Usage(String),
    Failed(String),
    Cluster(Error),
    /// The command has said all there is to say.
    Exit(u8),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Cluster(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Usage(message) | Failure::Failed(message) => f.write_str(message),
            Failure::Cluster(error) => error.fmt(f),
            Failure::Exit(_) => Ok(()),
        }
    }
}

pub fn conclude(outcome: Outcome, session: &Session) -> ExitCode {
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    let (exit_code, code) = match &failure {
        Failure::Exit(exit_code) => return ExitCode::from(*exit_code),
        Failure::Usage(_) => (MISTAKE, None),
        Failure::Failed(_) => (REFUSED, None),
        Failure::Cluster(error @ Error::Connection(_)) => (UNREACHABLE, error.code()),
        Failure::Cluster(error) => (REFUSED, error.code()),
    };
    let line = match session.is_json() {
        true => output::json(&json!({ "error": failure.to_string(), "code": code.map(ErrorCode::name) })),
        false => format!("error: {}", text::printable(&failure.to_string())),
    };
    let _ = writeln!(io::stderr(), "{line}");
    ExitCode::from(exit_code)
}

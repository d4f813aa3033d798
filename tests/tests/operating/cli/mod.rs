//! `bobbin topic`, `produce`, `consume` and `group`, and what all such commands share.
//!
//! The tests that use [`Target`] pass against Kafka too.

mod failover;
mod frame;
mod groups;
mod records;
mod topics;

use std::io::Write;
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::thread;

use bobbin_tests::{Target, bobbin_binary};
use serde_json::Value;

/// Runs commands against the broker at this address. Arguments are one string, split at spaces.
#[derive(Clone, Copy)]
struct Cli(SocketAddr);

struct Ran {
    code: i32,
    stdout: Vec<u8>,
    stderr: String,
}

impl Cli {
    fn shared() -> Cli {
        Cli(Target::get().address())
    }

    fn command(self, arguments: &str) -> Command {
        let mut command = Command::new(bobbin_binary());
        command.args(arguments.split(' ')).env("BOBBIN_BOOTSTRAP_SERVER", self.0.to_string());
        command.env_remove("BOBBIN_COMMAND_CONFIG").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn feed(self, arguments: &str, input: &[u8]) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        thread::scope(|scope| {
            // A command that fails reads no further.
            scope.spawn(move || stdin.write_all(input));
            Ran::of(child)
        })
    }

    fn run(self, arguments: &str) -> Ran {
        self.feed(arguments, b"")
    }

    #[track_caller]
    fn json(self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).text()).unwrap()
    }
}

impl Ran {
    fn of(child: Child) -> Ran {
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Ran { code: output.status.code().expect("no signal ends it"), stdout: output.stdout, stderr }
    }

    /// What a command that succeeded has printed.
    #[track_caller]
    fn text(self) -> String {
        assert_eq!((self.code, &*self.stderr), (0, ""));
        String::from_utf8(self.stdout).unwrap()
    }

    #[track_caller]
    fn fails(self, code: i32, reason: &str) -> Ran {
        assert!(self.code == code && self.stderr.contains(reason), "exit code {}: {}", self.code, self.stderr);
        self
    }
}

/// One field of each object in an array.
fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

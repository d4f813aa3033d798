//! Cleans up after a test process that runs no destructors: it was killed, or it kept a broker in a static.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// A shell that acts when its standard input closes, which is when this process ends. Dropping it calls that off.
///
/// `PR_SET_PDEATHSIG` would not do: it fires when the spawning *thread* ends, and each test is a thread.
pub(crate) struct Janitor(Child);

impl Janitor {
    pub(crate) fn killing(pid: u32) -> Self {
        Self::spawn(r#"kill -KILL "$1""#, pid.to_string().as_ref())
    }

    /// The pause lets the broker die first, so that it makes no file behind `rm`.
    pub(crate) fn removing(dir: &Path) -> Self {
        Self::spawn(r#"sleep 1; rm -rf -- "$1""#, dir.as_os_str())
    }

    fn spawn(action: &str, argument: &OsStr) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("trap '' INT TERM HUP; read -r _; {action}"), "janitor"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(shell.expect("cannot run sh"))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

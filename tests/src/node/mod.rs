//! One `bobbin serve` process on a temporary folder.

mod builder;

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};

use bobbin_client::Connection;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use tempfile::TempDir;

pub use self::builder::NodeBuilder;
use crate::binary::bobbin_binary;
use crate::janitor::Janitor;
use crate::secure;
use crate::topic::{self, TestTopic};
use crate::wait::wait_for;

/// Enough of the log to show why a test failed, without burying its assertion.
const SHOWN_LOG_LINES: usize = 60;

/// A broker and its data. Dropping it kills the one and removes the other, and shows the log if the test is failing.
pub struct Node {
    launch: NodeBuilder,
    process: Option<Process>,
    _janitor: Janitor,
    dir: TempDir,
}

struct Process {
    child: Child,
    is_paused: bool,
    _janitor: Janitor,
}

impl Node {
    /// Two shards, a free loopback port, no admin listener, and groups that form at once.
    pub fn builder() -> NodeBuilder {
        NodeBuilder::new()
    }

    /// Starts a broker on a new folder, and returns once it serves.
    pub fn start(overrides: &[(&str, &str)]) -> Self {
        Self::builder().overrides(overrides).start()
    }

    /// Adds or replaces overrides for its later starts.
    pub fn set(&mut self, overrides: &[(&str, &str)]) {
        self.launch.set(overrides);
    }

    /// Starts the stopped broker again on its data, with `overrides` on top of its earlier ones. Port 0 is chosen anew.
    pub fn restart(&mut self, overrides: &[(&str, &str)]) {
        self.spawn(overrides);
        self.await_start();
    }

    /// Returns once the broker that [`Self::begin_restart`] started serves.
    pub fn await_start(&mut self) {
        wait_for("bobbin to listen", || {
            if let Some(status) = self.exit_status() {
                panic!("bobbin ended at start: {status}");
            }
            self.listening(false)
        });
    }

    /// Like [`Self::restart`], but returns at once, for a test that interrupts the start.
    pub fn begin_restart(&mut self, overrides: &[(&str, &str)]) {
        self.spawn(overrides);
    }

    /// Like [`Self::restart`], but the broker must refuse, with an exit code and no crash. Returns what it said.
    pub fn refused_start(&mut self, overrides: &[(&str, &str)]) -> String {
        self.spawn(overrides);
        let status = wait_for("bobbin to refuse to start", || self.exit_status());
        let log = self.log();
        assert!(status.code().is_some_and(|code| code != 0) && !log.contains("panicked"), "not a refusal: {status}");
        log
    }

    /// `kill -9`. The broker must have been alive until then.
    pub fn kill(&mut self) {
        assert_eq!(self.exit_status(), None, "bobbin ended by itself");
        self.signal(Signal::SIGKILL);
        wait_for("bobbin to die", || self.exit_status());
    }

    /// SIGTERM. The broker must stop cleanly.
    pub fn terminate(&mut self) {
        self.signal(Signal::SIGTERM);
        let status = wait_for("bobbin to stop", || self.exit_status());
        assert!(status.success(), "bobbin did not stop cleanly: {status}");
    }

    /// SIGSTOP. Its connections stay open, and nothing answers on them.
    pub fn pause(&mut self) {
        self.signal(Signal::SIGSTOP);
        // The other threads work on until the one that got the signal has had a CPU.
        let stopped_or_ended = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        let status = waitid(Id::Pid(self.nix_pid()), stopped_or_ended);
        assert!(matches!(status, Ok(WaitStatus::Stopped(..))), "bobbin did not stop: {status:?}");
        self.process.iter_mut().for_each(|process| process.is_paused = true);
    }

    pub fn resume(&mut self) {
        self.signal(Signal::SIGCONT);
        self.process.iter_mut().for_each(|process| process.is_paused = false);
    }

    /// Removes the stopped broker's data folders, as the loss of its disks would.
    pub fn wipe(&mut self) {
        assert!(self.process.is_none(), "stop the node before wiping it");
        let lists = ["log.dirs", "metadata.log.dir"].into_iter().filter_map(|key| self.launch.overrides.get(key));
        for dir in lists.flat_map(|list| list.split(',')).map(Path::new).filter(|dir| dir.exists()) {
            fs::remove_dir_all(dir).expect("cannot remove a data folder");
        }
    }

    /// Runs `bobbin log` with these arguments and the node's settings. Returns its exit code and all that it printed.
    pub fn run_log(&self, arguments: &[&str]) -> (i32, String) {
        self.run_tool(&[&["log"], arguments].concat())
    }

    /// The same for any command that takes the node's settings.
    pub fn run_tool(&self, arguments: &[&str]) -> (i32, String) {
        let output = self.launch.command(arguments).output().expect("cannot run bobbin");
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.status.code().unwrap_or_else(|| panic!("bobbin crashed: {text}")), text)
    }

    pub fn is_running(&mut self) -> bool {
        self.process.is_some() && self.exit_status().is_none()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("bobbin is not running").child.id()
    }

    /// The first Kafka listener of the latest start.
    pub fn address(&self) -> SocketAddr {
        self.listening(false).expect("bobbin has not listened")
    }

    /// Needs the override `admin.listener=127.0.0.1:0`.
    pub fn admin_address(&self) -> SocketAddr {
        wait_for("the admin listener", || self.listening(true))
    }

    /// As the super user, if the node is secured.
    pub fn connect(&self) -> Connection {
        self.connect_as(secure::ADMIN)
    }

    /// `user` is one of [`secure::USERS`], or over `SSL` anybody.
    pub fn connect_as(&self, user: &str) -> Connection {
        secure::connect_as(self.address(), self.launch.protocol, user)
    }

    /// Makes a topic with a name of its own, and returns once it takes produces.
    pub fn create_topic(&self, partitions: i32, configs: &[(&str, &str)]) -> TestTopic {
        topic::create(&mut self.connect(), partitions, configs)
    }

    /// The broker's `log.dirs`.
    pub fn data_dir(&self) -> &Path {
        Path::new(&self.launch.overrides["log.dirs"])
    }

    /// All that the latest start has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// Waits for `text` to be printed. The log is written by a thread of its own, so it can lag behind an answer.
    pub fn await_log(&self, text: &str) {
        wait_for(&format!("{text:?} in the log"), || self.log().contains(text).then_some(()));
    }

    /// Whether it was started, and has been neither stopped nor paused since.
    pub(crate) fn is_awake(&self) -> bool {
        self.process.as_ref().is_some_and(|process| !process.is_paused)
    }

    pub(crate) fn show_log(&self) {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(SHOWN_LOG_LINES)..].join("\n");
        let id = self.launch.overrides.get("node.id").map_or("1", String::as_str);
        eprintln!("---- the end of node {id}'s log ----\n{tail}\n----");
    }

    fn log_path(&self) -> PathBuf {
        self.dir.path().join("bobbin.out")
    }

    fn spawn(&mut self, overrides: &[(&str, &str)]) {
        assert!(self.process.is_none(), "stop the node before starting it again");
        self.set(overrides);
        let log = File::create(self.log_path()).expect("cannot make the log file");
        let mut command = self.launch.command(&["serve"]);
        command.current_dir(self.dir.path()).stdin(Stdio::null());
        command.stdout(log.try_clone().expect("cannot share the log file")).stderr(log);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", bobbin_binary()));
        self.process = Some(Process { _janitor: Janitor::killing(child.id()), child, is_paused: false });
    }

    fn nix_pid(&self) -> Pid {
        Pid::from_raw(self.pid().cast_signed())
    }

    fn signal(&self, signal: Signal) {
        kill(self.nix_pid(), signal).expect("cannot signal bobbin");
    }

    /// Forgets a process that has ended, since its pid may be given out again.
    fn exit_status(&mut self) -> Option<ExitStatus> {
        let process = self.process.as_mut().expect("bobbin is not running");
        let status = process.child.try_wait().expect("cannot wait for bobbin")?;
        self.process = None;
        Some(status)
    }

    fn listening(&self, admin: bool) -> Option<SocketAddr> {
        let log = self.log();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.filter(|line| line.contains("admin") == admin).find_map(listening_address)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.child.kill();
            let _ = process.child.wait();
        }
        if std::thread::panicking() {
            self.show_log();
        }
    }
}

fn listening_address(line: &str) -> Option<SocketAddr> {
    let (_, rest) = line.split_once("listening on ")?;
    rest.trim_start_matches("http://").split([' ', ',', '/', '"', '\n']).next()?.parse().ok()
}

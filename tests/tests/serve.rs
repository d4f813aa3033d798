//! `bobbin serve` as an operator meets it: settings, signals, and each way that a start can fail.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use bobbin_protocol::messages::MetadataRequest;
use bobbin_tests::{Node, bobbin_binary, wait_for};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};
use tempfile::TempDir;

const CLUSTER_ID: &str = "MkU3OEVBNTcwNTJENDM2Qg";

fn cluster_id(node: &Node) -> String {
    node.connect().call(&MetadataRequest::default(), 12).unwrap().cluster_id.unwrap().to_string()
}

/// There must be one error, on the last line.
#[track_caller]
fn assert_error(log: &str, parts: &[&str]) {
    let error = log.lines().last().unwrap_or_default();
    assert!(error.starts_with("error: ") && !log.contains(" ERROR "), "{log}");
    assert!(parts.iter().all(|part| error.contains(part)), "{parts:?} are not all in: {error}");
}

fn format_as_kafka_does(dir: &Path) {
    fs::create_dir_all(dir.join("__cluster_metadata-0")).unwrap();
    fs::write(dir.join("__cluster_metadata-0/00000000000000000000-0000000000.checkpoint"), "").unwrap();
    fs::write(dir.join("meta.properties"), format!("#\ncluster.id={CLUSTER_ID}\nnode.id=1\nversion=1\n")).unwrap();
}

/// For the tests that need the process before it listens, or its stderr as a pipe.
struct Bare {
    child: Child,
    dir: TempDir,
}

impl Bare {
    fn spawn(prepare: impl FnOnce(&mut Command, &Path)) -> Bare {
        let dir = TempDir::new().unwrap();
        let mut command = Command::new(bobbin_binary());
        command.env_clear().current_dir(dir.path()).stderr(Stdio::piped());
        command.envs([("KAFKA_LISTENERS", "PLAINTEXT://127.0.0.1:0"), ("KAFKA_ADMIN_LISTENER", "")]);
        command.envs([("KAFKA_NUM_SHARDS", "1")]);
        prepare(&mut command, dir.path());
        Bare { child: command.spawn().unwrap(), dir }
    }

    /// Starts the broker, and returns while it is still waiting to read its settings from the pipe that is returned.
    fn spawn_and_hold() -> (Bare, File) {
        let bare = Bare::spawn(|command, dir| {
            mkfifo(&dir.join("pipe"), Mode::S_IRWXU).unwrap();
            command.args(["serve", "pipe"]);
        });
        let pipe = File::options().write(true).open(bare.dir.path().join("pipe")).unwrap();
        (bare, pipe)
    }

    /// Returns what follows `text` on its line.
    fn read_past(&mut self, text: &str) -> String {
        let mut lines = BufReader::with_capacity(1, self.child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once(text)?.1.to_owned())).unwrap_or_else(|| panic!("no {text:?}"))
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    /// The exit code and the rest of the log.
    fn end(&mut self) -> (Option<i32>, String) {
        let status = wait_for("bobbin to end", || self.child.try_wait().unwrap());
        let mut log = String::new();
        self.child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        (status.code(), log)
    }
}

impl Drop for Bare {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn no_arguments_means_serve_from_the_working_folder() {
    let mut bare = Bare::spawn(|_, _| {});
    bare.read_past("listening on ");
    assert!(bare.dir.path().join("data/bobbin.meta").exists());
    bare.signal(Signal::SIGINT);
    let (code, log) = bare.end();
    assert!(code == Some(0) && log.ends_with("stopped\n"), "{code:?} {log}");
}

#[test]
fn sigterm_stops_it_with_clients_connected_and_it_starts_again_as_itself() {
    let mut node = Node::start(&[]);
    let id = cluster_id(&node);
    node.create_topic(2, &[]);
    let _idle = node.connect();
    node.terminate();
    node.restart(&[]);
    assert_eq!(cluster_id(&node), id);
}

#[test]
fn a_signal_during_the_start_stops_it_cleanly() {
    let (mut bare, mut settings) = Bare::spawn_and_hold();
    bare.signal(Signal::SIGTERM);
    bare.read_past("stopping on SIGTERM");
    settings.write_all(b"node.id=1\nlog.dirs=data").unwrap();
    drop(settings);
    assert_eq!(bare.end().0, Some(0));
}

#[test]
fn a_second_signal_ends_it_at_once() {
    let (mut bare, _never_written) = Bare::spawn_and_hold();
    bare.signal(Signal::SIGTERM);
    bare.read_past("stopping on SIGTERM");
    // One that follows the first within moments is taken for its echo.
    let status = wait_for("bobbin to end", || {
        bare.signal(Signal::SIGINT);
        bare.child.try_wait().unwrap()
    });
    assert_eq!(status.code(), Some(130));
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_clients_nor_the_stop() {
    let mut bare = Bare::spawn(|command, _| {
        command.args(["serve", "--override", "node.id=1"]).env("BOBBIN_LOG", "debug");
    });
    let address = bare.read_past("listening on ").split([' ', ',']).next().unwrap().to_owned();
    // Each is logged as it is closed, and together they overfill the pipe.
    for _ in 0..2000 {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(bobbin_tests::PATIENCE)).unwrap();
        stream.write_all(&(-1i32).to_be_bytes()).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    bare.signal(Signal::SIGTERM);
    assert_eq!(bare.end().0, Some(0));
}

#[test]
fn kafkas_single_node_file_starts_it_as_windows_saves_it() {
    let dir = TempDir::new().unwrap();
    let text = include_str!("../../broker/settings/tests/single-node.properties").replace('\n', " \r\n");
    fs::write(dir.path().join("server.properties"), format!("\u{feff}{text}num.partitons: 3\r\n")).unwrap();
    let node = Node::builder()
        .arg(dir.path().join("server.properties"))
        .overrides(&[("listeners", "PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0")])
        .env("CLUSTER_ID", CLUSTER_ID)
        .env("KAFKA_BROKER_RACK", "north")
        .start();
    let broker = node.connect().call(&MetadataRequest::default(), 12).unwrap().brokers.remove(0);
    assert_eq!((&*broker.host, broker.port, broker.rack.as_deref()), ("localhost", 9092, Some("north")));
    assert_eq!(cluster_id(&node), CLUSTER_ID);
    assert_eq!(node.log().matches("num.io.threads").count(), 1);
    node.await_log("Did you mean num.partitions?");
}

#[test]
fn bad_settings_stop_the_start_before_it_touches_the_disk() {
    for (text, parts) in [
        ("node.id=1\n\nnum.partitions=many", ["server.properties\", line 3", "num.partitions"]),
        (
            "node.id=1\nlistener.security.protocol.map=PLAINTEXT:SSL\nssl.keystore.password=hunter2",
            ["listener PLAINTEXT", "ssl.keystore.location"],
        ),
        ("node.id=1\nshard.cpus=1023", ["shard.cpus", "CPU 1023"]),
    ] {
        let mut bare = Bare::spawn(|command, dir| {
            fs::write(dir.join("server.properties"), text).unwrap();
            command.args(["serve", "server.properties", "--override", "log.dirs=data"]);
        });
        let (code, log) = bare.end();
        assert_error(&log, &parts);
        assert!(code == Some(1) && !log.contains("hunter2") && !bare.dir.path().join("data").exists(), "{log}");
    }
}

#[test]
fn a_missing_settings_file_is_named() {
    assert_error(&Node::builder().arg("nowhere.properties").prepare().refused_start(&[]), &["nowhere.properties"]);
}

#[test]
fn a_taken_port_is_named_with_its_setting() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let log = Node::builder().prepare().refused_start(&[("listeners", &format!("PLAINTEXT://{address}"))]);
    assert_error(&log, &[&address, "listeners"]);
}

#[test]
fn a_folder_in_use_is_refused_until_its_broker_dies() {
    let mut first = Node::start(&[]);
    let mut second = Node::builder().overrides(&[("log.dirs", first.data_dir().to_str().unwrap())]).prepare();
    assert_error(&second.refused_start(&[]), &["locked", "log.dirs"]);
    let id = cluster_id(&first);
    first.kill();
    assert_error(&second.refused_start(&[("node.id", "2")]), &["belongs to node 1"]);
    second.restart(&[("node.id", "1")]);
    assert_eq!(cluster_id(&second), id);
}

#[test]
fn a_formatted_folder_is_taken_with_its_cluster_id() {
    let mut node = Node::builder().prepare();
    format_as_kafka_does(node.data_dir());
    for _ in 0..2 {
        node.restart(&[]);
        assert_eq!(cluster_id(&node), CLUSTER_ID);
        node.terminate();
    }
}

#[test]
fn kafkas_or_anyone_elses_folder_is_refused_untouched() {
    let mut node = Node::builder().prepare();
    fs::create_dir_all(node.data_dir().join("orders-0")).unwrap();
    assert_error(&node.refused_start(&[]), &["orders-0", "not Bobbin's", "log.dirs"]);
    format_as_kafka_does(node.data_dir());
    assert_error(&node.refused_start(&[]), &["Kafka's data", "log.dirs"]);
    assert_eq!(fs::read_dir(node.data_dir()).unwrap().count(), 3);
}

#[test]
fn blocked_io_uring_is_named_with_the_fix() {
    let (code, log) = Bare::spawn(|command, _| seccomp::deny_io_uring(command)).end();
    assert_error(&log, &["io_uring", "seccomp"]);
    assert_eq!(code, Some(1));
}

#[allow(unsafe_code)]
mod seccomp {
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use nix::libc::{self, BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};

    /// Makes `io_uring_setup` fail in the child, as Docker's default profile does.
    pub fn deny_io_uring(command: &mut Command) {
        let step = |code: u32, k, skip_unless_equal| sock_filter { code: code as u16, jt: 0, jf: skip_unless_equal, k };
        let mut steps = [
            step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            step(BPF_JMP | BPF_JEQ, libc::SYS_io_uring_setup as u32, 1),
            step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
            step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let install = move || {
            nix::sys::prctl::set_no_new_privs()?;
            let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
            // SAFETY: the kernel copies the program, whose steps outlive the call.
            let result =
                unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::c_ulong::from(libc::SECCOMP_MODE_FILTER), &program) };
            if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        // SAFETY: between fork and exec, `install` makes two system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(install) };
    }
}

#[test]
fn a_start_waits_for_a_port_that_is_about_to_be_free() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap();
    let mut node = Node::builder().prepare();
    node.begin_restart(&[("listeners", &format!("PLAINTEXT://{address}"))]);
    node.await_log("for the port of listener PLAINTEXT");
    drop(holder);
    node.await_log(&format!("listening on {address}"));
}

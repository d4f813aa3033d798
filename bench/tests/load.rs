//! `bobbin-bench run` and `merge`, against a real broker.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use bobbin_protocol::messages::metadata_request::MetadataRequest;
use bobbin_security::{Properties, Protocol};
use bobbin_tests::{Node, records, secure, wait_for};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

/// A running `bobbin-bench`, which writes its report into a folder of its own.
struct Bench {
    child: Child,
    progress: BufReader<ChildStderr>,
    out: TempDir,
}

struct Ended {
    code: i32,
    printed: String,
    out: TempDir,
}

impl Bench {
    fn run(node: &Node, flags: &str, paths: &[&Path]) -> Bench {
        Bench::start(&format!("run --bootstrap-server {} --warm-up 0 {flags}", node.address()), paths)
    }

    fn start(words: &str, paths: &[&Path]) -> Bench {
        let out = tempfile::tempdir().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_bobbin-bench"));
        command.args(words.split_whitespace()).args(paths).arg("--out").arg(out.path());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Bench { progress: BufReader::new(child.stderr.take().unwrap()), child, out }
    }

    fn measuring(mut self) -> Bench {
        let mut printed = String::new();
        while !printed.contains("measuring") {
            assert!(self.progress.read_line(&mut printed).unwrap() > 0, "{printed}");
        }
        self
    }

    fn end(mut self) -> Ended {
        let mut printed = String::new();
        self.progress.read_to_string(&mut printed).unwrap();
        let output = self.child.wait_with_output().unwrap();
        printed += &String::from_utf8_lossy(&output.stdout);
        Ended { code: output.status.code().unwrap(), printed, out: self.out }
    }
}

impl Ended {
    #[track_caller]
    fn outcome(&self, code: i32) -> Value {
        assert_eq!(self.code, code, "{}", self.printed);
        let report: Value = serde_json::from_slice(&fs::read(self.out.path().join("report.json")).unwrap()).unwrap();
        report["rows"][0]["runs"][0]["outcome"].clone()
    }

    #[track_caller]
    fn assert_refused(&self, reason: &str) {
        assert!(self.code == 2 && self.printed.contains(reason), "exit code {}: {}", self.code, self.printed);
    }
}

fn count(outcome: &Value, pointer: &str) -> u64 {
    outcome.pointer(pointer).and_then(Value::as_u64).unwrap()
}

/// How many records of a histogram took at least this long.
fn slower_than(histogram: &Value, micros: u64) -> u64 {
    let pairs = histogram.as_str().unwrap().split_whitespace().map(|pair| pair.split_once(':').unwrap());
    pairs.filter(|pair| pair.0.parse::<u64>().unwrap() >= micros).map(|pair| pair.1.parse::<u64>().unwrap()).sum()
}

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

fn wait_until_no_topic_is_left(node: &Node) {
    let request = MetadataRequest { topics: None, ..Default::default() };
    wait_for("the topics to go", || node.connect().call(&request, 12).unwrap().topics.is_empty().then_some(()));
}

#[test]
fn a_properties_file_gets_the_load_into_a_secured_cluster() {
    let node = Node::builder().secured(Protocol::SaslSsl).start();
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = |properties: &Properties| {
        let lines = properties.iter().map(|(key, value)| format!("{key}={}\n", value.replace('\n', " ")));
        fs::write(&file, lines.collect::<String>()).unwrap();
        Bench::run(&node, "--preset batched --seconds 0.3 --command-config", &[file.path()]).end()
    };
    let mut properties = secure::client(Protocol::SaslSsl, "alice");
    assert!(count(&run(&properties).outcome(0), "/check/checked") > 0);
    secure::set_login(&mut properties, "PLAIN", "alice", "a guess");
    run(&properties).assert_refused("Authentication failed");
}

#[test]
fn presets_send_their_shapes_and_clean_up() {
    let node = Node::start(&[]);
    for (preset, records_per_request) in [("small", 1), ("batched", 900), ("keyed", 8), ("bulk", 128)] {
        let outcome = Bench::run(&node, &format!("--preset {preset} --seconds 0.3"), &[]).end().outcome(0);
        assert_eq!(count(&outcome, "/records"), count(&outcome, "/requests") * records_per_request, "{preset}");
        assert!(count(&outcome, "/check/checked") >= count(&outcome, "/records").max(1), "{preset}");
    }
    wait_until_no_topic_is_left(&node);
}

#[test]
fn a_pause_of_the_broker_counts_against_every_record_that_was_due_in_it() {
    let node = Node::start(&[]);
    let flags = "--preset latency-1k --producers 1 --in-flight 1 --seconds 2";
    let bench = Bench::run(&node, flags, &[]).measuring();
    signal(node.pid(), Signal::SIGSTOP);
    thread::sleep(Duration::from_millis(1_200));
    signal(node.pid(), Signal::SIGCONT);
    let outcome = bench.end().outcome(0);
    // One request was out during the pause, so timing from the send would find only that one slow.
    assert!(slower_than(&outcome["ack"], 500_000) >= 500);
    assert!(slower_than(&outcome["end_to_end"], 500_000) >= 500);
}

#[test]
fn records_that_never_got_a_turn_still_count() {
    let node = Node::start(&[]);
    let outcome = Bench::run(&node, "--preset small --rate 1000000000 --seconds 0.2", &[]).end().outcome(0);
    assert!(count(&outcome, "/unsent") > 0);
    assert!(slower_than(&outcome["end_to_end"], 0) >= 200_000_000);
}

#[test]
fn a_doubled_record_fails_the_run_and_a_strangers_record_does_not() {
    let node = Node::start(&[]);
    let (topic, mut connection) = (node.create_topic(1, &[]), node.connect());
    let bench = Bench::run(&node, &format!("--preset latency-1k --seconds 3 --topic {}", topic.name), &[]).measuring();
    let first = wait_for("a record", || records::records_in(&records::fetch(&mut connection, &topic, 0, 0)).pop());
    records::produce(&mut connection, &topic, 0, &[first.value.unwrap(), vec![7; 100], vec![]]);
    let ended = bench.end();
    assert!(ended.printed.contains("1 doubled"), "{}", ended.printed);
    let outcome = ended.outcome(1);
    assert_eq!(["/check/lost", "/check/doubled", "/check/out_of_order"].map(|at| count(&outcome, at)), [0, 1, 0]);
}

#[test]
fn ctrl_c_deletes_the_topics() {
    let node = Node::start(&[]);
    let bench = Bench::run(&node, "--preset latency-1k --seconds 60", &[]).measuring();
    signal(bench.child.id(), Signal::SIGINT);
    bench.end().assert_refused("interrupted");
    wait_until_no_topic_is_left(&node);
}

#[test]
fn a_lost_broker_ends_the_run() {
    let mut node = Node::start(&[]);
    let bench = Bench::run(&node, "--preset latency-1k --seconds 60", &[]).measuring();
    let address = node.address();
    node.kill();
    bench.end().assert_refused(&format!("on broker {address}: the connection was"));
}

#[test]
fn an_openmessaging_workload_builds_and_drains_a_backlog() {
    let (node, folder) = (Node::start(&[]), tempfile::tempdir().unwrap());
    let workload = "{topics: 2, partitionsPerTopic: 3, messageSize: 500, payloadFile: value, producersPerTopic: 2, \
        subscriptionsPerTopic: 2, consumerPerSubscription: 2, keyDistributor: RANDOM_NANO, producerRate: 2000}";
    fs::write(folder.path().join("value"), [b'v'; 500]).unwrap();
    fs::write(folder.path().join("w.yaml"), workload).unwrap();
    let bench = Bench::run(&node, "--seconds 0.2 --backlog-mib 1 --workload", &[&folder.path().join("w.yaml")]);
    let outcome = bench.end().outcome(0);
    assert!(count(&outcome, "/drain/bytes") >= 1 << 19);
    assert!(count(&outcome, "/check/checked") >= 2 * count(&outcome, "/records"));
}

#[test]
fn two_hosts_share_a_run_and_merge() {
    let node = Node::start(&[]);
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 5;
    let flags = |host| format!("--preset latency-1k --seconds 1 --name shared --start-at {start} --host {host}/2");
    let hosts = [1, 2].map(|host| Bench::run(&node, &flags(host), &[])).map(Bench::end);
    let parts = [0, 1].map(|host| hosts[host].outcome(0));
    let merged = Bench::start("merge", &[hosts[1].out.path(), hosts[0].out.path()]).end().outcome(0);

    let written = count(&parts[0], "/share/expected") + count(&parts[1], "/share/expected");
    assert!(written >= 1_000 && parts.iter().all(|part| count(part, "/check/checked") > 0));
    assert_eq!(count(&merged, "/check/checked"), written);
    let timed = parts.each_ref().map(|part| slower_than(&part["end_to_end"], 0));
    assert!(timed[0] > 0 && timed[1] > 0);
    assert_eq!(slower_than(&merged["end_to_end"], 0), timed[0] + timed[1]);
    Bench::start("merge", &[hosts[0].out.path()]).end().assert_refused("each of 2 hosts");
}

//! `bobbin-bench compare`, on Bobbin alone. These check what it does, and never how fast.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use bobbin_tests::{bobbin_binary, wait_for};
use serde_json::Value;
use tempfile::TempDir;

fn compare(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bobbin-bench"));
    command.current_dir(folder).args(["compare", "--work-dir", "work", "--out", "out", "--bobbin"]);
    // Looking for this Java would fail.
    command.arg(bobbin_binary()).args(["--java-home", "nowhere"]).args(arguments.split(' '));
    command
}

fn folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn report(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("out/report.json")).unwrap()).unwrap()
}

fn work_is_gone(folder: &Path) -> bool {
    fs::read_dir(folder.join("work")).unwrap().next().is_none()
}

#[test]
fn subjects_take_turns_and_the_report_holds_their_runs() {
    let folder = folder();
    let arguments = "--rows small --subjects bobbin,bobbin-page-cache --rounds 2 --seconds 2";
    let output = compare(folder.path(), arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let report = report(folder.path());
    let runs = report["rows"][0]["runs"].as_array().unwrap();
    let order: Vec<_> = runs.iter().map(|run| run["subject"].as_str().unwrap()).collect();
    assert_eq!(order, ["bobbin", "bobbin-page-cache", "bobbin-page-cache", "bobbin"]);
    for run in runs {
        assert!(run["outcome"]["check"]["checked"].as_u64().unwrap() > 0);
        assert!(run["figures"]["records_per_cpu_second"].is_f64() && run["figures"]["ring_enters_per_record"].is_f64());
    }
    assert_eq!(report["subjects"][1]["settings"][0][1], "page-cache");
    assert!(folder.path().join("out/report.html").is_file() && work_is_gone(folder.path()));
}

#[test]
fn three_nodes_replicate_a_workload_and_outlive_two_kills() {
    let folder = folder();
    let arguments = "--rows replication,transactions,failover --subjects bobbin-cluster --rounds 1 --seconds 1";
    let output = compare(folder.path(), arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let report = report(folder.path());
    let figure = |row: usize, name: &str| report["rows"][row]["runs"][0]["figures"][name].as_f64().unwrap();
    assert!(figure(2, "disk_bytes_per_byte") > 3.0);
    assert!(figure(3, "transactions_per_second") > 0.0);
    assert!(figure(4, "failover_seconds") > 0.0 && figure(4, "controller_failover_seconds") > 0.0);
}

#[test]
fn records_come_back_whole_over_tls() {
    let folder = folder();
    let output = compare(folder.path(), "--rows tls --subjects bobbin-tls --rounds 1 --seconds 1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let report = report(folder.path());
    for (row, id) in ["tls-keyed", "tls-bulk"].into_iter().enumerate() {
        assert_eq!(report["rows"][row]["id"], id);
        assert!(report["rows"][row]["runs"][0]["outcome"]["check"]["checked"].as_u64().unwrap() > 0);
    }
}

#[test]
fn the_scraped_window_has_a_quiet_one_to_be_judged_against() {
    let folder = folder();
    let output = compare(folder.path(), "--rows scrape --subjects bobbin --rounds 1 --seconds 0.1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let rows = &report(folder.path())["rows"];
    assert_eq!(rows[1]["claims"][0]["against"]["row"]["row"], rows[0]["id"]);
    assert!([0, 1].iter().all(|&row| rows[row]["runs"][0]["figures"]["p99_ms"].is_f64()), "{rows}");
}

#[test]
fn a_row_that_fails_is_recorded_and_the_next_still_runs() {
    let folder = folder();
    let output =
        compare(folder.path(), "--rows small,bulk --subjects bobbin --override num.shards=0").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let report = report(folder.path());
    for row in [0, 1] {
        assert!(report["rows"][row]["failure"].as_str().unwrap().contains("num.shards"), "{report}");
    }
    assert!(report["rows"][1]["failure"].as_str().unwrap().contains("warm up earlier"), "{report}");
    assert!(work_is_gone(folder.path()));
}

#[test]
fn nothing_outlives_a_comparison_that_is_killed() {
    let folder = folder();
    let mut command = compare(folder.path(), "--rows latency-1k --subjects bobbin --rounds 1 --seconds 60");
    let mut comparison = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(comparison.stderr.take().unwrap()).lines().map(Result::unwrap);
    let pid = lines.find_map(|line| Some(line.strip_prefix("bobbin is pid ")?.split(' ').next()?.to_owned()));
    comparison.kill().unwrap();
    comparison.wait().unwrap();

    // A process that has died has no program, even while it waits to be reaped.
    let program = format!("/proc/{}/exe", pid.expect("the broker's pid"));
    wait_for("the broker to die", || fs::read_link(&program).is_err().then_some(()));
    wait_for("the data to go", || work_is_gone(folder.path()).then_some(()));
}

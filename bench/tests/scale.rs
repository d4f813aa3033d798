//! `bobbin-bench scale`, at tiny sizes. These check what it does, and never how fast.

use std::fs;
use std::process::Command;

use bobbin_tests::bobbin_binary;
use serde_json::Value;

/// Runs one part at `size` times its usual size and at twice that, and gives its section of the report.
fn run(part: &str, size: &str) -> Value {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_bobbin-bench"));
    command.current_dir(folder.path()).args(["scale", "--work-dir", "work", "--json", "scale.json", "--factor", "2"]);
    let output = command.args(["--parts", part, "--size", size, "--bobbin"]).arg(bobbin_binary()).output().unwrap();
    // 1 is a verdict, which means nothing at these sizes.
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(fs::read_dir(folder.path().join("work")).unwrap().next().is_none());

    let mut report: Value = serde_json::from_slice(&fs::read(folder.path().join("scale.json")).unwrap()).unwrap();
    let section = report["parts"][0].take();
    assert_eq!(section["failures"], Value::Array(Vec::new()));
    section
}

/// At both sizes.
fn figure(section: &Value, name: &str) -> [f64; 2] {
    let line = section["figures"].as_array().unwrap().iter().find(|line| line["name"] == name);
    ["usual", "large"].map(|size| line.unwrap_or_else(|| panic!("{name} is missing"))[size].as_f64().unwrap())
}

#[test]
fn partitions_keep_their_records_through_a_kill_and_a_stop() {
    let section = run("partitions", "0.002");
    assert_eq!(section["sizes"], serde_json::json!([20, 40]));
    assert!(figure(&section, "Start after kill -9 and read all, CPU").iter().all(|&seconds| seconds > 0.0));
    assert!(figure(&section, "Open files").iter().all(|&count| count > 0.0));
}

#[test]
fn topics_are_made_used_and_deleted() {
    assert!(figure(&run("topics", "0.002"), "Delete all").iter().all(|&seconds| seconds > 0.0));
}

#[test]
fn replicas_outlive_a_node_and_take_it_back() {
    assert!(figure(&run("replicas", "0.002"), "Rejoin until all are in sync").iter().all(|&seconds| seconds > 0.0));
}

#[test]
fn stored_records_are_found_by_offset_and_by_time_after_each_restart() {
    let [usual, large] = figure(&run("stored", "0.001"), "Indexes on the disk");
    assert!(0.0 < usual && usual < large);
}

#[test]
fn the_cost_of_segments_is_carried_over_to_large_nodes() {
    let section = run("segments", "0.005");
    let memory =
        |terabytes| figure(&section, &format!("Calculated: memory with {terabytes} TB in segments of 1 GiB"))[1];
    assert!(0.0 < memory(1) && memory(1) <= memory(30));
}

#[test]
fn groups_of_both_protocols_keep_their_members_and_offsets_through_a_kill() {
    assert!(figure(&run("groups", "0.02"), "Scrape their lag").iter().all(|&seconds| seconds > 0.0));
}

#[test]
fn connections_are_parked_woken_and_closed() {
    assert!(figure(&run("connections", "0.005"), "Close them all").iter().all(|&seconds| seconds > 0.0));
}

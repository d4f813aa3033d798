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

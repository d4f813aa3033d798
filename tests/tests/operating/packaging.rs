//! What an operator installs and follows: the example settings, the packaging, the tuning guides and `bobbin tune disk`.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use bobbin_tests::{Node, bobbin_binary};
use serde_json::Value;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn read(file: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

fn tune_disk(folder: &Path) -> Output {
    Command::new(bobbin_binary()).args(["tune", "disk", "--seconds", "1", "--json"]).arg(folder).output().unwrap()
}

#[test]
fn the_guides_say_of_each_setting_how_its_effect_is_known() {
    let guides = ["sysctl", "nic", "disk", "cpu"].map(|guide| read(&format!("docs/tuning-{guide}.md"))).join("\n");
    let tables = guides.split("| setting | effect | known from |\n").skip(1);
    let mut described = Vec::new();
    for row in tables.flat_map(|table| table.lines().skip(1).take_while(|line| line.starts_with('|'))) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        assert!(cells[3].starts_with("Measured") || cells[3].starts_with("Kernel: `"), "{row}");
        described.push(cells[1].trim_matches('`'));
    }
    let mut tuned: Vec<_> = bobbin_tuning::SETTINGS.iter().map(|setting| setting.name).collect();
    described.sort_unstable();
    tuned.sort_unstable();
    assert_eq!(described, tuned);
}

#[test]
fn the_settings_for_one_node_start_it_without_a_warning() {
    for file in ["config/single.properties", "packaging/container.properties"] {
        let sources = bobbin_settings::Sources { file: Some(Path::new(ROOT).join(file)), ..Default::default() };
        assert_eq!(bobbin_settings::load(sources).unwrap().warnings, [""; 0], "{file}");
        Node::builder().arg(Path::new(ROOT).join(file)).start().terminate();
    }
}

#[test]
fn the_unit_and_the_image_provide_the_folder_that_the_examples_use() {
    assert!(read("packaging/bobbin.service").contains("\nStateDirectory=bobbin\n"));
    assert!(read("packaging/Dockerfile").contains("\nVOLUME /var/lib/bobbin\n"));
    for file in ["config/single", "config/combined", "config/broker", "config/controller", "packaging/container"] {
        assert!(read(&format!("{file}.properties")).contains("=/var/lib/bobbin\n"), "{file}");
    }
}

#[test]
fn the_image_is_built_with_the_rust_that_the_workspace_needs() {
    let image = format!("\nFROM rust:{}-", env!("CARGO_PKG_RUST_VERSION"));
    assert!(read("packaging/Dockerfile").contains(&image), "{image}");
}

#[test]
fn the_seccomp_profile_allows_io_uring_and_nothing_that_it_does_not_name() {
    let profile: Value = serde_json::from_str(&read("packaging/seccomp.json")).unwrap();
    let rules = profile["syscalls"].as_array().unwrap().iter().filter(|rule| rule["action"] == "SCMP_ACT_ALLOW");
    let names: Vec<_> = rules.flat_map(|rule| rule["names"].as_array().unwrap()).filter_map(Value::as_str).collect();
    assert_eq!(profile["defaultAction"], "SCMP_ACT_ERRNO");
    assert!(["io_uring_setup", "io_uring_enter", "io_uring_register"].iter().all(|call| names.contains(call)));
    assert!(!["bpf", "clone3", "mount", "ptrace", "setns", "unshare"].iter().any(|call| names.contains(call)));
}

#[test]
fn a_disk_is_measured_and_nothing_is_left_on_it() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let output = tune_disk(folder.path());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let figures: Value = serde_json::from_slice(&output.stdout).unwrap();
    let figure = |name: &str| figures[name].as_u64().unwrap();
    assert!(figure("synced_writes") > 0 && figure("bytes_per_second") > 0, "{figures}");
    assert!(["p50_us", "p99_us", "p999_us", "longest_us"].map(figure).is_sorted(), "{figures}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn what_is_no_folder_on_a_disk_is_not_measured() {
    let (missing, file) = (Path::new(ROOT).join("missing"), Path::new(ROOT).join("README.md"));
    for (folder, why) in [(&*missing, "No such file"), (&*file, "Not a directory"), ("/dev/shm".as_ref(), "in memory")]
    {
        let output = tune_disk(folder);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(why), "{said}");
    }
}

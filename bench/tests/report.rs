//! `bobbin-bench report`, as a user runs it on files in the documented format.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::json;

/// Made-up figures: Kafka has a p99 of 6 ms.
fn write_report(path: &Path, row: &str, our_p99_ms: f64) {
    let report = json!({
        "format": "bobbin-bench-report",
        "version": 1,
        "subjects": [{"id": "bobbin", "label": "Bobbin"}, {"id": "kafka", "label": "Kafka"}],
        "rows": [{
            "id": row,
            "title": row,
            "runs": [
                {"subject": "bobbin", "figures": {"p99_ms": our_p99_ms}},
                {"subject": "kafka", "figures": {"p99_ms": 6}},
            ],
            "claims": [{
                "title": row, "metric": "p99_ms", "ours": "bobbin",
                "against": {"best_of": ["kafka"]}, "target": {"at_most": 0.5},
            }],
        }],
    });
    fs::write(path, report.to_string()).unwrap();
}

fn report(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bobbin-bench"));
    command.current_dir(folder).arg("report").args(arguments.split(' ')).output().unwrap()
}

#[test]
fn reports_are_joined_and_rendered_in_every_form() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for (file, row, p99_ms) in [("a.json", "quiet", 5.0), ("b.json", "busy", 9.0), ("c.json", "quiet", 2.0)] {
        write_report(&folder.join(file), row, p99_ms);
    }
    let joined = report(folder, "a.json b.json c.json --out joined --charts charts");
    assert!(joined.status.success(), "{joined:?}");
    assert!(String::from_utf8_lossy(&joined.stdout).contains("Claims: 1 met, 0 short, 1 lost"));
    assert!(folder.join("joined/report.html").exists());
    assert!(folder.join("charts/busy-p99-ms-bobbin-vs-kafka.svg").exists());

    let table = String::from_utf8(report(folder, "joined --markdown").stdout).unwrap();
    assert_eq!(
        Vec::from_iter(table.lines().skip(2)),
        [
            "| quiet | End-to-end p99 | 2 ms | 6 ms | Kafka | 1/3 | ≤ 1/2 | met |",
            "| busy | End-to-end p99 | 9 ms | 6 ms | Kafka | 1.5× | ≤ 1/2 | **lost** |",
        ]
    );
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    write_report(&folder.path().join("a.json"), "quiet", 1.0);
    let refused = report(folder.path(), "a.json missing.json --out joined");
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("cannot read the report missing.json"));
    assert!(!folder.path().join("joined").exists());
}

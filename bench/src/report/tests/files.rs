use std::fs::{self, File};

use super::*;
use crate::report::join::join;
use crate::report::model::Limit;
use crate::workload::Workload;

fn refusal(json: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json).unwrap();
    let error = format!("{:#}", Report::load(file.path()).unwrap_err());
    assert!(error.contains(file.path().to_str().unwrap()), "{error}");
    error
}

fn reloaded(report: &Report) -> Report {
    let folder = tempfile::tempdir().unwrap();
    report.save(&folder.path().join("new")).unwrap();
    assert!(folder.path().join("new/report.html").exists());
    Report::load(&folder.path().join("new")).unwrap()
}

#[test]
fn a_saved_report_reads_back_the_same() {
    let mut report = win();
    report.rows[0].workload = Some(Workload::default());
    assert_eq!(reloaded(&report), report);
}

#[test]
fn figures_that_json_cannot_hold_read_back_as_not_measured() {
    let mut report = contest(Metric::P99Ms, None, [&[f64::NAN, f64::INFINITY, 2.0], &[], &[]]);
    report.rows[0].runs[0].steal_share = f64::NAN;
    report.host.limits.push(Limit { name: "Disk".to_owned(), value: f64::NAN, unit: "MB/s".to_owned() });
    assert_eq!(reloaded(&report).rows[0].figures("bobbin", Metric::P99Ms), [2.0]);
}

#[test]
fn another_kind_of_file_is_refused() {
    for json in ["", "<!DOCTYPE html>", "{}", "[1]", r#"{"format": "other", "version": 1}"#] {
        assert!(refusal(json).contains("not a report.json"), "{json}");
    }
    assert!(refusal(r#"{"format": "bobbin-bench-report", "version": 1, "rows": 3}"#).contains("damaged"));
}

#[test]
fn a_newer_version_is_refused_as_such_whatever_it_holds() {
    assert!(refusal(r#"{"rows": 3, "format": "bobbin-bench-report", "version": 2}"#).contains("format version 2"));
}

#[test]
fn a_huge_file_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    File::set_len(file.as_file(), 1 << 36).unwrap();
    assert!(format!("{:#}", Report::load(file.path()).unwrap_err()).contains("larger than 32 MiB"));
}

#[test]
fn a_small_file_that_stands_for_gigabytes_of_histograms_is_refused() {
    let runs = vec![r#"{"subject": "a", "figures": {}, "outcome": {}}"#; 20_000].join(",");
    let rows = format!(r#"[{{"id": "a", "title": "", "runs": [{runs}]}}]"#);
    let json = format!(r#"{{"format": "bobbin-bench-report", "version": 1, "subjects": [], "rows": {rows}}}"#);
    assert!(refusal(&json).contains("20000 runs"));
}

#[test]
fn a_later_row_takes_the_place_of_an_earlier_one() {
    let mut earlier = contest(Metric::P99Ms, None, [&[1.0], &[], &[]]);
    earlier.rows.push(Row { id: "bulk".to_owned(), ..Row::default() });
    let later = contest(Metric::P99Ms, None, [&[2.0], &[], &[]]);
    let expected = Report { rows: vec![later.rows[0].clone(), earlier.rows[1].clone()], ..later.clone() };
    assert_eq!(join(vec![earlier, later]), expected);
}

#[test]
fn a_row_from_another_host_or_version_says_so() {
    let on = |row: &str, cpu: &str, version: &str| {
        let mut report = win();
        report.host.facts = vec![("CPU".to_owned(), cpu.to_owned())];
        (report.rows[0].id, report.subjects[0].version) = (row.to_owned(), version.to_owned());
        report
    };
    let joined = join(vec![on("small", "old", "1"), on("bulk", "old", "1"), on("bulk", "new", "2")]);
    assert_eq!(
        joined.rows[0].notes,
        ["Measured apart from the rest of this report: CPU was old; bobbin's version was 1."]
    );
    assert!(joined.rows[1].notes.is_empty());
    assert!(joined.notes[0].ends_with("differed for 1 row, whose notes say how: small."), "{:?}", joined.notes);
    assert_eq!(join(vec![joined.clone()]), joined);
}

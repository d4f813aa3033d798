use std::fs;

use super::*;
use crate::report::model::Limit;
use crate::report::{chart, markdown, page, save_charts};
use crate::workload::{Payload, Workload};

fn claim_charts(report: &Report) -> String {
    report.findings().map(|finding| chart::claim::draw(report, &finding).unwrap()).collect()
}

fn assert_holds(rendering: &str, parts: &[&str]) {
    for part in parts {
        assert!(rendering.contains(part), "no {part:?} in:\n{rendering}");
    }
}

#[test]
fn every_rendering_gives_the_figures_the_ratio_and_the_verdict() {
    let report = win();
    for rendering in [page::render(&report).unwrap(), claim_charts(&report), report.summary()] {
        assert_holds(&rendering, &["600k", "100k", "6×", "≥ 5×", "met", "Kafka, tuned"]);
    }
    assert_eq!(
        markdown::claims(&report).lines().nth(2).unwrap(),
        "| A claim | Records per second | 600k (590–640k) | 100k (90–110k) | Kafka, tuned | 6× | ≥ 5× | met |"
    );
}

#[test]
fn every_rendering_shows_a_loss() {
    let report = contest(Metric::P99Ms, Some(Target::AtMost(0.2)), [&[4.0], &[2.0], &[3.0]]);
    assert_holds(&page::render(&report).unwrap(), &["1 lost", r#"<tr class="lost">"#, "≤ 1/5"]);
    assert_holds(&claim_charts(&report), &["Ratio 2×. Verdict: lost."]);
    assert_holds(&report.summary(), &["0 met, 0 short, 1 lost", "LOST"]);
    assert_holds(&markdown::claims(&report), &["**lost**"]);
}

#[test]
fn the_page_of_a_plain_run_has_charts_and_no_claims() {
    let mut report = win();
    report.rows[0].claims.clear();
    report.rows[0].runs.truncate(1);
    let page = page::render(&report).unwrap();
    assert_holds(
        &page,
        &["590k", "latency by percentile", "p99.9\n", "latency over time", "Records per second over time"],
    );
    assert!(!page.contains("Claims"));
    assert!(!page.contains("p99.99"), "a thousand records do not show a p99.99");
}

#[test]
fn a_row_tells_what_went_wrong() {
    let mut report = win();
    assert_holds(&report.summary(), &["9,000 records came back, each once and in order"]);
    let run = &mut report.rows[0].runs[0];
    let outcome = run.outcome.as_mut().unwrap();
    (run.steal_share, outcome.generator.bottleneck, outcome.check.doubled) = (0.2, true, 7);
    report.rows[0].failure = Some("the disk is full".to_owned());
    for rendering in [page::render(&report).unwrap(), report.summary()] {
        assert_holds(
            &rendering,
            &["the disk is full", "bottleneck in 1 of 3 runs of Bobbin", "7 doubled", "up to 20%"],
        );
        assert!(!rendering.contains("each once and in order"));
    }
}

#[test]
fn each_subject_has_a_colour_of_its_own_whoever_else_is_in_the_row() {
    let mut report = win();
    let colours = ["bobbin", "kafka-stock", "kafka-tuned"].map(|id| chart::colour(&report, id));
    assert!(colours[0] != colours[1] && colours[1] != colours[2] && colours[0] != colours[2]);
    report.rows[0].runs.retain(|run| run.subject == "kafka-tuned");
    let plotters::style::RGBColor(red, green, blue) = colours[2];
    let hex = format!("#{red:02X}{green:02X}{blue:02X}");
    assert_holds(
        &page::render(&report).unwrap(),
        &[&format!("fill=\"{hex}"), &format!("stroke=\"{hex}"), &format!("background:{hex}")],
    );
}

#[test]
fn users_text_stays_text() {
    let text = || "</svg><img src=x>|\"&\n\u{1b}[2J".to_owned();
    let mut report = win();
    report.notes.push(text());
    report.host.facts.push((text(), text()));
    report.host.limits.push(Limit { name: text(), value: 1.0, unit: text() });
    for subject in &mut report.subjects {
        (subject.label, subject.version, subject.settings) = (text(), text(), vec![(text(), text())]);
    }
    let row = &mut report.rows[0];
    (row.id, row.title, row.description, row.failure, row.notes) = (text(), text(), text(), Some(text()), vec![text()]);
    row.claims[0].title = text();
    let (topic_configs, payload) = (vec![(text(), text())], Payload::File(text().into()));
    row.workload = Some(Workload { name: text(), topic_configs, payload, ..Workload::default() });

    let (page, svg, table) = (page::render(&report).unwrap(), claim_charts(&report), markdown::claims(&report));
    for markup in [&page, &svg] {
        assert!(markup.contains("&lt;/svg&gt;&lt;img") && !markup.contains("<img"));
        assert_eq!(markup.matches("<svg").count(), markup.matches("</svg>").count());
    }
    assert!([&svg, &table, &report.summary()].iter().all(|rendering| !rendering.contains('\u{1b}')));
    assert_holds(&table, &[r#"\</svg\>\<img src=x\>\|"\&  \[2J"#]);
    assert_eq!(table.lines().count(), 3);
}

#[test]
fn odd_figures_and_empty_rows_render() {
    assert_holds(&page::render(&Report::default()).unwrap(), &["Nothing was measured"]);
    for odd in [f64::NAN, f64::INFINITY, f64::MAX, f64::MIN, f64::MIN_POSITIVE, -1.0, 0.0] {
        let mut report = contest(Metric::P99Ms, Some(Target::AtMost(odd)), [&[odd, odd], &[odd, 1.0], &[0.0]]);
        let mut outcome = outcome();
        outcome.timeline.push(Sample { at_seconds: odd, records: u64::MAX, p50_ms: odd, p99_ms: odd, max_ms: odd });
        outcome.check.checked = u64::MAX;
        report.rows[0].runs[0].outcome = Some(outcome);
        report.rows[0].runs[1].outcome = Some(Outcome::default());
        report.rows.push(Row { runs: report.rows[0].runs[..1].to_vec(), ..Row::default() });
        report.rows.push(Row { claims: vec![claim(Metric::P50Ms, best_kafka(), None)], ..Row::default() });
        report.subjects.clear();
        for rendering in
            [page::render(&report).unwrap(), claim_charts(&report), report.summary(), markdown::claims(&report)]
        {
            assert!(rendering.contains("not measured") && !rendering.contains("NaN"), "{odd}: {rendering}");
        }
    }
}

#[test]
fn each_claim_gets_a_small_chart_inside_the_folder() {
    let mut report = win();
    let against_quiet = Against::Row { row: "Quiet".to_owned(), subject: "bobbin".to_owned() };
    let more = [claim(Metric::RecordsPerSecond, best_kafka(), None), claim(Metric::P99Ms, against_quiet, None)];
    report.rows[0].claims.extend(more);
    report.rows[0].id = "../small".to_owned();
    let folder = tempfile::tempdir().unwrap();
    save_charts(&report, folder.path()).unwrap();
    for name in [
        "small-records-per-second-bobbin-vs-kafka.svg",
        "small-records-per-second-bobbin-vs-kafka-2.svg",
        "small-p99-ms-bobbin-vs-quiet.svg",
    ] {
        let svg = fs::read_to_string(folder.path().join(name)).unwrap();
        assert!(svg.starts_with("<svg") && svg.contains(r##"fill="#FFFFFF""##) && svg.len() < 8000, "{svg}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn the_manual_names_every_metric() {
    let manual = include_str!("../../../../docs/reports.md");
    for metric in Metric::ALL {
        assert!(manual.contains(&format!("`{}`", metric.key())), "docs/reports.md lacks {}", metric.key());
    }
}

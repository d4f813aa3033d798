//! Finds the queries in the files that we ship, and what each takes for granted of a scrape.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use regex::Regex;
use serde_norway::Value;

use super::scrape::{Sample, Scrape};

/// Prometheus adds these to every series.
const TARGET_LABELS: [&str; 2] = ["job", "instance"];

static SELECTOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(bobbin_[a-z0-9_]+)(?:\{([^}]*)\})?").unwrap());
static MATCHER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"([a-z_]+)(?:(?:=~|!=|=)"([^"]*)")?"#).unwrap());
/// In a grouping or a join, in an alert's text, or in a legend.
static LABELS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" (?:by|on) \(([^)]*)\)|\$labels\.([a-z_]+)|\{\{([a-z_]+)\}\}").unwrap());

pub fn shipped(path: &str) -> String {
    fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// JSON is YAML too.
fn document(path: &str) -> Value {
    serde_norway::from_str(&shipped(path)).unwrap()
}

fn each<'a>(parent: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    parent[key].as_sequence().into_iter().flatten()
}

fn texts<const N: usize>(values: [&Value; N]) -> String {
    values.iter().filter_map(|value| value.as_str()).collect::<Vec<_>>().join(" ")
}

/// Each one's name, and its expression with its texts.
pub fn alerts() -> Vec<(String, String)> {
    let file = document("monitoring/alerts.yml");
    let alert = |rule: &Value| {
        let notes = &rule["annotations"];
        (texts([&rule["alert"]]), texts([&rule["expr"], &notes["summary"], &notes["description"]]))
    };
    each(&file, "groups").flat_map(|group| each(group, "rules")).map(alert).collect()
}

/// Each panel's expressions with their legends, and the variables' queries.
pub fn of_dashboard() -> Vec<String> {
    let file = document("monitoring/dashboard.json");
    let targets = each(&file, "panels").flat_map(|panel| each(panel, "targets"));
    let variables = each(&file["templating"], "list").map(|variable| texts([&variable["query"]]));
    targets.map(|target| texts([&target["expr"], &target["legendFormat"]])).chain(variables).collect()
}

/// What is written as code in the guide.
pub fn of_guide() -> Vec<String> {
    let guide = shipped("docs/monitoring.md");
    let code = guide.lines().flat_map(|line| line.split('`').skip(1).step_by(2));
    code.filter(|code| code.starts_with("bobbin_")).map(|code| code.replace(r"\|", "|")).collect()
}

/// The metrics, labels and label values that `query` names and `scrape` lacks.
pub fn missing(query: &str, scrape: &Scrape) -> Vec<String> {
    let (mut missing, mut known) = (Vec::new(), BTreeSet::from(TARGET_LABELS));
    for selector in SELECTOR.captures_iter(query) {
        let samples: Vec<_> = scrape.0.iter().filter(|sample| sample.name == selector[1]).collect();
        known.extend(samples.iter().flat_map(|sample| sample.labels.keys()).map(String::as_str));
        if samples.is_empty() {
            missing.push(selector[1].to_owned());
        }
        missing.extend(selector.get(2).into_iter().flat_map(|matchers| unmatched(matchers.as_str(), &samples)));
    }
    for mention in LABELS.captures_iter(query) {
        let labels = mention.iter().skip(1).flatten().flat_map(|list| list.as_str().split(", "));
        missing.extend(labels.filter(|label| !known.contains(label)).map(str::to_owned));
    }
    missing
}

fn unmatched(matchers: &str, samples: &[&Sample]) -> Vec<String> {
    let mut unmatched = Vec::new();
    for matcher in MATCHER.captures_iter(matchers).filter(|matcher| !TARGET_LABELS.contains(&&matcher[1])) {
        let found: BTreeSet<_> =
            samples.iter().filter_map(|it| it.labels.get(&matcher[1])).map(String::as_str).collect();
        let mut wanted = matcher.get(2).into_iter().flat_map(|values| values.as_str().split('|'));
        if found.is_empty() || wanted.any(|value| !found.contains(value)) {
            unmatched.push(matcher[0].to_owned());
        }
    }
    unmatched
}

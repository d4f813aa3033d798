//! Every metric: its name without the `bobbin_` prefix, how it is read, and what it means.

mod clients;
mod cluster;
mod node;

use prometheus_client::metrics::MetricType;

use super::scrape::{Scrape, Series};

/// With their headings on the reference page.
const SECTIONS: &[(&str, &[Metric])] = &[
    ("Cluster", cluster::CLUSTER),
    ("Partitions and replication", cluster::PARTITIONS),
    ("Requests", clients::REQUESTS),
    ("Groups and transactions", clients::GROUPS),
    ("Connections", clients::CONNECTIONS),
    ("Shards", node::SHARDS),
    ("Storage", node::STORAGE),
];

pub(super) struct Metric {
    pub name: &'static str,
    pub kind: MetricType,
    pub labels: &'static [&'static str],
    pub read: fn(&Scrape) -> Series,
    pub help: &'static str,
}

pub(super) fn metrics() -> impl Iterator<Item = &'static Metric> {
    SECTIONS.iter().flat_map(|(_, metrics)| *metrics)
}

/// Lines of the form `name: Kind [labels] |it| reading, "Help.";`.
///
/// | labels | `it` is | the reading is |
/// |---|---|---|
/// | none | the scrape | one value |
/// | `shard` | a shard's snapshot | one value |
/// | any others | the scrape | a [`Series`] |
macro_rules! table {
    ($($name:ident: $kind:ident [$($label:ident),*] |$it:ident| $reading:expr, $help:literal;)*) => {
        &[$(super::Metric {
            name: stringify!($name),
            kind: super::MetricType::$kind,
            labels: &[$(stringify!($label)),*],
            read: table!(@ [$($label)*] $it $reading),
            help: $help,
        }),*]
    };
    (@ [] $it:ident $reading:expr) => { |$it| super::Series(vec![(Vec::new(), $reading.into())]) };
    (@ [shard] $it:ident $reading:expr) => { |scrape| scrape.shards.iter().map(|$it| ([$it.shard], $reading)).collect() };
    (@ $labels:tt $it:ident $reading:expr) => { |$it| $reading };
}
use table;

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::{env, fs};

    use super::*;

    fn row(Metric { name, kind, labels, help, .. }: &Metric) -> String {
        let suffix = if matches!(kind, MetricType::Counter) { "_total" } else { "" };
        let labels = if labels.is_empty() { "none".to_owned() } else { format!("`{}`", labels.join("`, `")) };
        format!("| `bobbin_{name}{suffix}` | {} | {labels} | {help} |\n", kind.as_str())
    }

    fn section((heading, metrics): &(&str, &[Metric])) -> String {
        let rows: String = metrics.iter().map(row).collect();
        format!("\n### {heading}\n\n| metric | type | labels | meaning |\n|---|---|---|---|\n{rows}")
    }

    #[test]
    fn the_reference_page_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/metrics.md");
        let page = fs::read_to_string(path).unwrap();
        let current =
            page.split("\n### ").next().unwrap().to_owned() + &SECTIONS.iter().map(section).collect::<String>();
        if env::var_os("BOBBIN_REWRITE_DOCS").is_some() {
            return fs::write(path, current).unwrap();
        }
        assert!(page == current, "docs/metrics.md is stale: run this test with BOBBIN_REWRITE_DOCS=1");
    }

    #[test]
    fn no_two_metrics_share_a_name() {
        assert_eq!(metrics().map(|metric| metric.name).collect::<BTreeSet<_>>().len(), metrics().count());
    }
}

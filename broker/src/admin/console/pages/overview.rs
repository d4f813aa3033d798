//! The first page: whether the cluster is healthy, and what this node is doing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bobbin_cluster::{Image, QuorumView, Standing};
use bobbin_protocol::NodeId;
use maud::{Markup, html};

use super::condition::{Condition, is_silent};
use super::pause_button;
use crate::admin::console::history::{SPAN, STEPS, Sample, quantile_us};
use crate::admin::console::html::chart::{Chart, Line};
use crate::admin::console::html::{Page, Section, Tone, banner, format, tile};
use crate::admin::console::problem::Problem;
use crate::admin::console::visit::{Fields, Visit};

/// How many partitions are in each condition.
type Census = BTreeMap<Condition, usize>;

/// Something that is not as it should be, with the page that tells more.
struct Finding {
    tone: Tone,
    text: String,
    page: &'static str,
}

pub fn overview(visit: &mut Visit, fields: &Fields) -> Result<Page, Problem> {
    if !visit.sees_cluster() {
        return Err(Problem::Elsewhere("topics"));
    }
    let (image, quorum, is_live) = (&visit.image, visit.console.insight.quorum(), fields.get("paused").is_none());
    let census = census(image);
    let mut findings: Vec<_> = node_findings(image, quorum.as_ref()).chain(partition_findings(&census)).collect();
    findings.sort_by_key(|finding| Reverse(finding.tone));
    let (tone, verdict) = match findings.first().map(|finding| finding.tone) {
        Some(Tone::Bad) => (Tone::Bad, "Unhealthy"),
        Some(Tone::Warn) => (Tone::Warn, "Degraded"),
        _ => (Tone::Good, "Healthy"),
    };
    let body = html! {
        (banner(tone, html! { h1 { (verdict) } (list(&findings)) }))
        (tiles(image, quorum.as_ref(), &census))
        .bar { h2 { "Node " (visit.console.node) ", live" } (pause_button("./", is_live)) }
        .charts { @for chart in charts(&visit.console.history.look()) { (chart.render(STEPS, SPAN)) } }
        p.faint { "Cluster " (format::name(&image.cluster_id)) " · Bobbin " (env!("CARGO_PKG_VERSION")) }
    };
    Ok(Page::new(Section::Overview, verdict, body).live(is_live))
}

fn census(image: &Image) -> Census {
    let mut census = Census::new();
    for topic in image.topics() {
        for partition in &topic.partitions {
            *census.entry(Condition::of(image, topic, partition)).or_default() += 1;
        }
    }
    census
}

fn node_findings(image: &Image, quorum: Option<&QuorumView>) -> impl Iterator<Item = Finding> {
    let finding = |tone, text| Finding { tone, text, page: "nodes" };
    let no_controller = "No active controller answers this node, so what it shows may be out of date";
    let silent = quorum.into_iter().flat_map(|quorum| quorum.voters.iter().filter(|voter| is_silent(quorum, voter)));
    let warnings = node_warnings(image.nodes().map(|node| (node.id, node.standing)), silent.map(|it| it.voter.node));
    let lost = quorum.is_none().then(|| finding(Tone::Bad, no_controller.to_owned()));
    lost.into_iter().chain(warnings.into_iter().map(move |text| finding(Tone::Warn, text)))
}

/// One for each node. A controller may be cut off while the broker beside it is well.
fn node_warnings(
    brokers: impl Iterator<Item = (NodeId, Standing)>,
    silent: impl Iterator<Item = NodeId>,
) -> Vec<String> {
    let mut warnings: BTreeMap<_, _> = silent.map(|id| (id, format!("Controller {id} is silent"))).collect();
    warnings.extend(brokers.filter_map(|(id, standing)| match standing {
        Standing::Active => None,
        Standing::Leaving => Some((id, format!("Node {id} is stopping"))),
        Standing::Fenced => Some((id, format!("Node {id} is down"))),
    }));
    warnings.into_values().collect()
}

fn partition_findings(census: &Census) -> impl Iterator<Item = Finding> {
    census.iter().rev().filter_map(|(condition, count)| {
        let what = match condition {
            Condition::InSync => return None,
            Condition::Moving => "being reassigned",
            Condition::UnderReplicated => "with a replica out of sync",
            Condition::UnderMinimum => "with too few replicas in sync to take writes with acks=all",
            Condition::Offline => "without a leader",
        };
        let text = format!("{} {what}", format::counted(*count, "partition"));
        Some(Finding { tone: condition.tone(), text, page: "topics" })
    })
}

fn list(findings: &[Finding]) -> Markup {
    html! {
        @if findings.is_empty() { p { "Every node is up, and every replica is in sync." } } @else {
            ul { @for finding in findings { li { a href=(finding.page) { (finding.text) } } } }
        }
    }
}

fn tiles(image: &Image, quorum: Option<&QuorumView>, census: &Census) -> Markup {
    let up = image.nodes().filter(|node| node.standing == Standing::Active).count();
    let count_of = |conditions: &[Condition]| conditions.iter().filter_map(|it| census.get(it)).sum::<usize>();
    html! {
        dl.tiles {
            (tile("Brokers up", html! { (up) span.faint { " of " (image.nodes().len()) } }))
            (tile("Active controller", quorum.map_or("None".to_owned(), |quorum| format!("Node {}", quorum.leader))))
            (tile("Topics", format::count(image.topics().len())))
            (tile("Partitions", format::count(census.values().sum::<usize>())))
            (tile("Under-replicated", format::count(count_of(&[Condition::UnderReplicated, Condition::UnderMinimum]))))
            (tile("Offline", format::count(count_of(&[Condition::Offline]))))
        }
    }
}

fn charts(samples: &[Option<Sample>]) -> [Chart; 4] {
    let line = |name, value: fn(&Sample) -> Option<f64>| Line {
        name,
        values: samples.iter().map(|sample| value(sample.as_ref()?)).collect(),
    };
    let throughput = vec![
        line("Produced", |sample| Some(sample.total(|shard| shard.produced_bytes))),
        line("Fetched", |sample| Some(sample.total(|shard| shard.fetched_bytes))),
    ];
    let latency = vec![
        line("p50", |sample| quantile_us(&sample.produce_latency, 0.5)),
        line("p99", |sample| quantile_us(&sample.produce_latency, 0.99)),
        line("Journal p99", |sample| quantile_us(&sample.journal_latency, 0.99)),
    ];
    let requests = vec![line("All", |sample| Some(sample.total(|shard| shard.requests)))];
    let utilisation = vec![
        line("Mean", |sample| Some(sample.total(|shard| shard.utilisation) / sample.shards.len() as f64)),
        line("Busiest", |sample| sample.shards.iter().map(|shard| shard.utilisation).reduce(f64::max)),
    ];
    [
        Chart { title: "Throughput", unit: format::bytes_per_second, min_top: 1000.0, lines: throughput },
        Chart { title: "Produce latency", unit: format::microseconds, min_top: 1000.0, lines: latency },
        Chart { title: "Requests", unit: format::per_second, min_top: 10.0, lines: requests },
        Chart { title: "Shard utilisation", unit: format::percent, min_top: 1.0, lines: utilisation },
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_controller_is_told_of_unless_its_whole_node_is() {
        let brokers = [(NodeId(1), Standing::Active), (NodeId(2), Standing::Fenced), (NodeId(4), Standing::Active)];
        let warnings = node_warnings(brokers.into_iter(), [1, 2, 3].into_iter().map(NodeId));
        assert_eq!(warnings, ["Controller 1 is silent", "Node 2 is down", "Controller 3 is silent"]);
    }
}

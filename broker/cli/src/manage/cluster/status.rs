//! `bobbin cluster status`.

use std::time::Duration;

use bobbin_client::{Cluster, topics};
use serde::Serialize;

use super::health::{Findings, Health};
use super::layout::{Layout, Load};
use super::preview::rate;
use super::survey::{self, Disks};
use super::throttle;
use crate::manage::output::Page;
use crate::manage::{Failure, Outcome, Session, text};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also show what each shard carries
    #[arg(long)]
    shards: bool,

    /// How long to measure traffic. 0s leaves it out
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = text::parse_duration)]
    sample: Duration,
}

#[derive(Serialize)]
struct Status {
    #[serde(flatten)]
    findings: Findings,
    topics: usize,
    partitions: usize,
    moving_partitions: usize,
    throttled_topics: Vec<String>,
    nodes: Vec<NodeStatus>,
}

#[derive(Serialize)]
struct NodeStatus {
    node: i32,
    address: Option<String>,
    rack: Option<String>,
    up: bool,
    #[serde(flatten)]
    load: KnownLoad,
    free_bytes: Option<u64>,
    shards: Vec<KnownLoad>,
}

/// A [`Load`] without what could not be measured.
#[derive(Serialize)]
struct KnownLoad {
    replicas: u64,
    leaders: u64,
    size_bytes: Option<u64>,
    bytes_per_second: Option<u64>,
}

pub fn run(cluster: &mut Cluster, arguments: &Arguments, session: &Session) -> Outcome {
    let status = examine(cluster, arguments.sample)?;
    session.show(&status, |page| write(page, &status, arguments.shards))?;
    match status.findings.health {
        Health::Healthy => Ok(()),
        health => Err(Failure::Exit(health as u8)),
    }
}

fn examine(cluster: &mut Cluster, sample: Duration) -> Result<Status, Failure> {
    let mut findings = Findings::default();
    findings.check_quorum(cluster);
    // Asked on both sides of the layout, so that a move that starts or ends just then is not taken for a fault.
    let mut ongoing = findings.moving(cluster);
    let mut layout = survey::layout(cluster)?;
    ongoing.merge(findings.moving(cluster));
    let settings = topics::settings(cluster, &layout.topics())?;
    let disks = Disks::read(cluster, &layout)?;
    findings.check_nodes(&layout, &disks);
    findings.check_partitions(&layout, &settings, &ongoing);
    layout.partitions.iter_mut().for_each(|partition| partition.size_bytes = disks.size(&partition.name));
    // A node that does not answer would hold up the sample, and with it the news of that node.
    let is_sampled =
        !sample.is_zero() && disks.errors.is_empty() && survey::sample(cluster, &mut layout, &disks, sample).is_ok();
    Ok(Status {
        findings,
        topics: layout.topics().len(),
        partitions: layout.partitions.len(),
        moving_partitions: ongoing.count(),
        throttled_topics: settings
            .into_iter()
            .filter(|(_, it)| throttle::is_listed(it))
            .map(|(name, _)| name)
            .collect(),
        nodes: nodes(&layout, &disks, is_sampled),
    })
}

fn nodes(layout: &Layout, disks: &Disks, is_sampled: bool) -> Vec<NodeStatus> {
    let loads = layout.loads();
    let statuses = layout.nodes.iter().map(|(id, node)| {
        let answers = node.is_up && !disks.errors.contains_key(id);
        let known = |load: &Load| KnownLoad {
            replicas: load.replicas,
            leaders: load.leaders,
            size_bytes: answers.then_some(load.size_bytes),
            bytes_per_second: (answers && is_sampled).then_some(load.bytes_per_second),
        };
        NodeStatus {
            node: id.0,
            address: node.address.clone(),
            rack: node.rack.clone(),
            up: node.is_up,
            load: known(&Load::total(&loads[id])),
            free_bytes: disks.free_bytes.get(id).copied(),
            shards: loads[id].iter().map(known).collect(),
        }
    });
    statuses.collect()
}

fn write(page: &mut Page, status: &Status, with_shards: bool) {
    let Findings { health, problems, controller, .. } = &status.findings;
    let counts = [(status.nodes.len(), "node"), (status.topics, "topic"), (status.partitions, "partition")];
    let counts = counts.map(|(count, noun)| text::counted(count, noun)).join(", ");
    page.line(format!("{health:?}: {counts}, controller {}", text::or_dash(*controller)));
    problems.iter().for_each(|problem| page.line(format!("  {problem}")));
    if status.moving_partitions > 0 {
        page.line(format!("  {} on the move.", text::counted(status.moving_partitions, "partition")));
    } else if !status.throttled_topics.is_empty() {
        page.line(format!("  Nothing moves, but a throttle is left on {}.", text::list(&status.throttled_topics)));
    }
    page.line("");
    let headings = ["NODE", "STATE", "ADDRESS", "RACK", "SHARDS", "REPLICAS", "LEADERS", "SIZE", "WRITES", "FREE"];
    page.table(headings, status.nodes.iter().map(node_row));
    if with_shards {
        let rows = status.nodes.iter().flat_map(|node| {
            node.shards.iter().enumerate().map(|(shard, load)| {
                let [replicas, leaders, size, writes] = cells(load);
                [format!("{}/{shard}", node.node), replicas, leaders, size, writes]
            })
        });
        page.line("");
        page.table(["SHARD", "REPLICAS", "LEADERS", "SIZE", "WRITES"], rows);
    }
}

fn node_row(node: &NodeStatus) -> [String; 10] {
    let [replicas, leaders, size, writes] = cells(&node.load);
    let [address, rack] = [&node.address, &node.rack].map(|value| text::or_dash(value.as_ref()));
    let (state, free) = (if node.up { "up" } else { "down" }, text::or_dash(node.free_bytes.map(text::bytes)));
    let shards = node.shards.len().to_string();
    [node.node.to_string(), state.to_owned(), address, rack, shards, replicas, leaders, size, writes, free]
}

fn cells(load: &KnownLoad) -> [String; 4] {
    let (size, writes) = (load.size_bytes.map(text::bytes), load.bytes_per_second.map(rate));
    [load.replicas.to_string(), load.leaders.to_string(), text::or_dash(size), text::or_dash(writes)]
}

//! Brokers, controllers and shards.

use std::collections::BTreeMap;

use bobbin_cluster::{CLUSTER_NAME, Image, MemberView, Node, Operation, QuorumView, ResourceType};
use bobbin_protocol::{ApiKey, NodeId, ShardId};
use maud::{Markup, html};

use super::condition::{is_silent, standing_badge};
use super::pause_button;
use crate::admin::console::history::{Sample, ShardRates};
use crate::admin::console::html::{Page, Section, Tone, badge, format, meter, number, table};
use crate::admin::console::problem::Problem;
use crate::admin::console::visit::{Fields, Visit};

#[derive(Clone, Copy, Default)]
struct Holdings {
    leaders: usize,
    replicas: usize,
    out_of_sync: usize,
}

/// Of each shard, and under `None` of its whole node.
type Placement = BTreeMap<(NodeId, Option<ShardId>), Holdings>;

pub fn nodes(visit: &mut Visit, fields: &Fields) -> Result<Page, Problem> {
    visit.require(Operation::Describe, ResourceType::Cluster, CLUSTER_NAME, ApiKey::DESCRIBE_CLUSTER)?;
    let (image, own, is_live) = (&visit.image, NodeId(visit.console.node), fields.get("paused").is_none());
    let (placement, newest) = (placement(image), visit.console.history.look().pop().flatten());
    let brokers = image.nodes().map(|node| broker_row(node, &placement));
    let headings = ["Node", "State", "Listeners", "Rack", "#Shards", "#Leaders", "#Replicas", "#Out of sync"];
    let body = html! {
        .bar { h1 { "Nodes" } (pause_button("nodes", is_live)) }
        (table(&headings, brokers, "No broker has registered."))
        h2 { "Controllers" }
        (controllers(visit.console.insight.quorum().as_ref()))
        @if let Some(node) = image.node(own) {
            h2 { "Shards of node " (own) ", live" }
            (own_shards(node, &placement, newest.as_ref()))
        }
        @if image.nodes().len() > 1 {
            .bar { h2 { "Shards of other nodes" } span.faint { "Each node's own console shows its load." } }
            (other_shards(image.nodes().filter(|node| node.id != own), &placement))
        }
    };
    Ok(Page::new(Section::Nodes, "Nodes", body).live(is_live))
}

fn placement(image: &Image) -> Placement {
    let mut placement = Placement::new();
    for partition in image.topics().flat_map(|topic| &topic.partitions) {
        for replica in &partition.replicas {
            for shard in [None, Some(replica.shard)] {
                let holdings = placement.entry((replica.node, shard)).or_default();
                holdings.replicas += 1;
                holdings.leaders += usize::from(partition.leader == Some(replica.node));
                holdings.out_of_sync += usize::from(!partition.in_sync.contains(&replica.node));
            }
        }
    }
    placement
}

fn holdings(placement: &Placement, node: &Node, shard: Option<u16>) -> Markup {
    let held = placement.get(&(node.id, shard.map(ShardId))).copied().unwrap_or_default();
    html! { @for count in [held.leaders, held.replicas, held.out_of_sync] { (number(Some(count))) } }
}

fn broker_row(node: &Node, placement: &Placement) -> Markup {
    html! {
        td { b { (node.id) } }
        td { (standing_badge(node.standing)) }
        td { @for endpoint in &node.endpoints {
            div { code { (format::address(&endpoint.host, endpoint.port)) } " " span.faint { (endpoint.listener) } }
        } }
        td { (node.rack.as_deref().map_or("–".to_owned(), format::name)) }
        (number(Some(node.shard_count)))
        (holdings(placement, node, None))
    }
}

fn controllers(quorum: Option<&QuorumView>) -> Markup {
    let rows = quorum.into_iter().flat_map(|quorum| quorum.voters.iter().map(|voter| voter_row(quorum, voter)));
    table(&["Node", "State", "Address", "#Entries behind"], rows, "No active controller answers this node.")
}

fn voter_row(quorum: &QuorumView, member: &MemberView) -> Markup {
    html! {
        td { b { (member.voter.node) } }
        td {
            @if member.voter.node == quorum.leader { (badge(Tone::Good, "Active")) }
            @else if is_silent(quorum, member) { (badge(Tone::Bad, "Silent")) }
            @else { (badge(Tone::Plain, "Following")) }
        }
        td { code { (member.address.as_ref().map_or("–".to_owned(), |(host, port)| format::address(host, *port))) } }
        (number(member.log_end.map(|end| quorum.high_watermark.saturating_sub(end))))
    }
}

fn own_shards(node: &Node, placement: &Placement, newest: Option<&Sample>) -> Markup {
    let row = |shard: u16| {
        let rates = newest.and_then(|sample| sample.shards.get(usize::from(shard)));
        html! { td { b { (shard) } } (load(rates)) (holdings(placement, node, Some(shard))) }
    };
    let load = ["Shard", "Utilisation", "#Produced", "#Fetched", "#Requests", "#Connections"];
    table(&[&load[..], &["#Leaders", "#Replicas", "#Out of sync"]].concat(), (0..node.shard_count).map(row), "")
}

fn load(rates: Option<&ShardRates>) -> Markup {
    let Some(rates) = rates else { return html! { td.faint colspan="5" { "Measuring…" } } };
    html! {
        td.tight { (meter(rates.utilisation)) (format::percent(rates.utilisation)) }
        td.number { (format::bytes_per_second(rates.produced_bytes)) }
        td.number { (format::bytes_per_second(rates.fetched_bytes)) }
        td.number { (format::per_second(rates.requests)) }
        (number(Some(rates.connections)))
    }
}

fn other_shards<'a>(nodes: impl Iterator<Item = &'a Node>, placement: &Placement) -> Markup {
    let shards = nodes.flat_map(|node| (0..node.shard_count).map(move |shard| (node, shard)));
    let rows = shards
        .map(|(node, shard)| html! { td { b { (node.id) } } td { (shard) } (holdings(placement, node, Some(shard))) });
    table(&["Node", "Shard", "#Leaders", "#Replicas", "#Out of sync"], rows, "")
}

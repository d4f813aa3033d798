//! Shows a plan: its moves, and what each node carries before and after.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::layout::{Layout, Load, Place};
use super::mover::copied_bytes;
use super::plan::Move;
use crate::manage::output::Page;
use crate::manage::text;

/// The layout once the moves are made.
pub fn applied(layout: &Layout, moves: &[Move]) -> Layout {
    let targets: BTreeMap<_, _> = moves.iter().map(|it| (&it.partition.name, &it.target)).collect();
    let mut after = layout.clone();
    for partition in &mut after.partitions {
        if let Some(target) = targets.get(&partition.name) {
            partition.replicas = target.to_vec();
            partition.leader = target.first().map(|place| place.node);
        }
    }
    after
}

pub fn json(layout: &Layout, moves: &[Move], changed: bool) -> Value {
    let places = |all: &[Place]| Value::from_iter(all.iter().map(|it| json!({ "node": it.node.0, "shard": it.shard })));
    let one = |it: &Move| {
        json!({
            "topic": it.partition.name.topic,
            "partition": it.partition.name.index,
            "from": places(&it.partition.replicas),
            "to": places(&it.target),
            "copied_bytes": it.copied_bytes(),
        })
    };
    let nodes =
        node_loads(layout, moves).map(|(id, before, after)| json!({ "node": id, "before": before, "after": after }));
    json!({ "moves": Value::from_iter(moves.iter().map(one)), "nodes": Value::from_iter(nodes), "changed": changed })
}

pub fn write_moves(page: &mut Page, layout: &Layout, moves: &[Move]) {
    let place = |place: &Place| match layout.nodes[&place.node].shards {
        1 => place.node.to_string(),
        _ => format!("{}/{}", place.node, place.shard),
    };
    let row = |it: &Move| {
        let [from, to] = [&it.partition.replicas, &it.target].map(|places| text::list(places.iter().map(place)));
        let copied = text::or_dash(it.added().next().map(|_| text::bytes(it.copied_bytes())));
        [it.partition.name.to_string(), from, to, rate(it.partition.bytes_per_second), copied]
    };
    page.table(["PARTITION", "FROM", "TO", "WRITES", "TO COPY"], moves.iter().map(row));
    page.line("");
}

pub fn write_summary(page: &mut Page, layout: &Layout, moves: &[Move]) {
    let row = |(id, before, after): (i32, Load, Load)| {
        let change = |show: fn(Load) -> String| format!("{} -> {}", show(before), show(after));
        [
            id.to_string(),
            change(|load| load.replicas.to_string()),
            change(|load| load.leaders.to_string()),
            change(|load| text::bytes(load.size_bytes)),
            change(|load| rate(load.bytes_per_second)),
        ]
    };
    page.table(["NODE", "REPLICAS", "LEADERS", "SIZE", "WRITES"], node_loads(layout, moves).map(row));
    page.line("");
    page.line(format!(
        "{} to copy ({}), {} to change shard, {} to change.",
        text::counted(moves.iter().flat_map(Move::added).count(), "replica"),
        text::bytes(copied_bytes(moves)),
        moves.iter().map(Move::shard_changes).sum::<usize>(),
        text::counted(moves.iter().filter(|it| it.changes_leader()).count(), "leader"),
    ));
}

pub fn rate(bytes_per_second: u64) -> String {
    text::bytes(bytes_per_second) + "/s"
}

fn node_loads(layout: &Layout, moves: &[Move]) -> impl Iterator<Item = (i32, Load, Load)> {
    let both = layout.loads().into_iter().zip(applied(layout, moves).loads().into_values());
    both.map(|((id, before), after)| (id.0, Load::total(&before), Load::total(&after)))
}

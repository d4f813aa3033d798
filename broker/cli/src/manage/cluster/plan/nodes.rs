//! Chooses the nodes that hold each partition: never one twice, and in as many racks as there are.

use std::ops::Range;

use bobbin_protocol::NodeId;

use super::Goal;
use super::spread::Spread;
use crate::manage::cluster::layout::Layout;

/// For each partition, its nodes as indexes into `ids`. Only those in `open` gain replicas.
pub fn choose(layout: &Layout, goal: Goal<'_>, ids: &[NodeId], open: &[usize]) -> Result<Vec<Vec<usize>>, String> {
    let (mut items, mut owners, mut ranges) = (Vec::new(), Vec::new(), Vec::new());
    for (owner, partition) in layout.partitions.iter().enumerate() {
        let weight = [1.0, partition.bytes_per_second as f64, partition.size_bytes as f64];
        ranges.push(items.len()..items.len() + partition.replicas.len());
        for place in &partition.replicas {
            items.push((ids.binary_search(&place.node).ok().filter(|_| !goal.empties(place.node)), weight));
            owners.push(owner);
        }
    }
    let rules = Rules { racks: layout.nodes.values().map(|node| node.rack.as_deref()).collect(), owners, ranges };
    let mut spread = Spread::new(items, ids.len(), open.to_vec());
    for item in spread.heaviest_first() {
        if spread.bin(item).is_none() {
            let to = rules.in_new_rack(&spread, item);
            let to = to.or_else(|| spread.lightest(item, |to| rules.is_new_node(&spread, item, to)));
            spread.put(item, to.ok_or_else(|| too_few_nodes(layout, rules.owners[item]))?);
        }
    }
    if let Goal::Balance = goal {
        rules.mend_racks(&mut spread);
        spread.even_out(|spread, item, to| rules.allows(spread, item, to));
    }
    Ok(rules.ranges.into_iter().map(|items| items.filter_map(|item| spread.bin(item)).collect()).collect())
}

fn too_few_nodes(layout: &Layout, owner: usize) -> String {
    let (name, copies) = (&layout.partitions[owner].name, layout.partitions[owner].replicas.len());
    format!(
        "{name} has replication factor {copies}, and too few running nodes would be left for that. Add a node first"
    )
}

/// An item is one replica.
struct Rules<'a> {
    /// By node. Those that name no rack share one, as they do for the controller.
    racks: Vec<Option<&'a str>>,
    /// Each item's partition, and each partition's items.
    owners: Vec<usize>,
    ranges: Vec<Range<usize>>,
}

impl Rules<'_> {
    /// The nodes of the partition's other replicas.
    fn others(&self, spread: &Spread, item: usize) -> impl Iterator<Item = usize> {
        self.ranges[self.owners[item]].clone().filter(move |other| *other != item).filter_map(|other| spread.bin(other))
    }

    fn is_new_node(&self, spread: &Spread, item: usize, node: usize) -> bool {
        self.others(spread, item).all(|other| other != node)
    }

    fn is_new_rack(&self, spread: &Spread, item: usize, node: usize) -> bool {
        self.others(spread, item).all(|other| self.racks[other] != self.racks[node])
    }

    fn shares_rack(&self, spread: &Spread, item: usize) -> bool {
        spread.bin(item).is_some_and(|node| !self.is_new_rack(spread, item, node))
    }

    fn in_new_rack(&self, spread: &Spread, item: usize) -> Option<usize> {
        spread.lightest(item, |to| self.is_new_rack(spread, item, to))
    }

    /// A move must not leave the partition in fewer racks.
    fn allows(&self, spread: &Spread, item: usize, to: usize) -> bool {
        self.is_new_node(spread, item, to) && (self.is_new_rack(spread, item, to) || self.shares_rack(spread, item))
    }

    /// Backwards, so that of two replicas in one rack the follower goes.
    fn mend_racks(&self, spread: &mut Spread) {
        for item in (0..self.owners.len()).rev() {
            if self.shares_rack(spread, item)
                && let Some(to) = self.in_new_rack(spread, item)
            {
                spread.put(item, to);
            }
        }
    }
}

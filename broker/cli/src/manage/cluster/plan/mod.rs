//! Decides what moves where. It does no I/O, and the same layout always gives the same plan.
//!
//! It chooses nodes, then leaders, then shards. Only the first costs any copying, and no step depends on a later one,
//! so a layout that a plan has produced needs no further plan.

mod nodes;
mod spread;
#[cfg(test)]
mod tests;

use bobbin_protocol::NodeId;

use super::layout::{Layout, Partition, Place};
use spread::Spread;

/// A leader also takes the requests and feeds the followers, so its traffic weighs more on a shard.
const LEADER_FACTOR: f64 = 2.0;

#[derive(Clone, Copy, Debug)]
pub enum Goal<'a> {
    Balance,
    /// Empty these nodes, and touch no partition that they do not hold.
    Drain(&'a [NodeId]),
}

impl Goal<'_> {
    fn empties(self, node: NodeId) -> bool {
        matches!(self, Goal::Drain(nodes) if nodes.contains(&node))
    }

    fn concerns(self, partition: &Partition) -> bool {
        matches!(self, Goal::Balance) || partition.replicas.iter().any(|place| self.empties(place.node))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub partition: Partition,
    /// The first is to lead.
    pub target: Vec<Place>,
}

impl Move {
    /// The nodes that must copy the partition.
    pub fn added(&self) -> impl Iterator<Item = NodeId> {
        self.target.iter().map(|place| place.node).filter(|node| self.partition.place_on(*node).is_none())
    }

    pub fn shard_changes(&self) -> usize {
        self.target.iter().filter(|new| self.partition.place_on(new.node).is_some_and(|old| old != **new)).count()
    }

    pub fn changes_leader(&self) -> bool {
        self.partition.leader != self.target.first().map(|place| place.node)
    }

    pub fn copied_bytes(&self) -> u64 {
        self.partition.size_bytes.saturating_mul(self.added().count() as u64)
    }
}

/// The moves, by partition, or why there can be none.
pub fn plan(layout: &Layout, goal: Goal<'_>) -> Result<Vec<Move>, String> {
    let ids = Vec::from_iter(layout.nodes.keys().copied());
    let is_open = |bin: &usize| layout.nodes[&ids[*bin]].is_up && !goal.empties(ids[*bin]);
    let open: Vec<_> = (0..ids.len()).filter(is_open).collect();
    let mut holders = nodes::choose(layout, goal, &ids, &open)?;
    choose_leaders(layout, goal, &ids, open, &mut holders);
    let mut targets: Vec<Vec<_>> =
        holders.iter().map(|bins| bins.iter().map(|bin| Place { node: ids[*bin], shard: 0 }).collect()).collect();
    for node in ids {
        choose_shards(layout, goal, node, &mut targets);
    }
    let all = layout.partitions.iter().zip(targets).filter(|(partition, _)| goal.concerns(partition));
    let all = all.map(|(partition, target)| Move { partition: partition.clone(), target });
    let mut moves: Vec<_> = all.filter(|it| it.target != it.partition.replicas || it.changes_leader()).collect();
    moves.sort_by(|a, b| a.partition.name.cmp(&b.partition.name));
    Ok(moves)
}

/// Puts each partition's leader first among its holders.
fn choose_leaders(layout: &Layout, goal: Goal<'_>, ids: &[NodeId], open: Vec<usize>, holders: &mut [Vec<usize>]) {
    let item = |(partition, bins): (&Partition, &Vec<usize>)| {
        let preferred = partition.replicas.first().map(|place| place.node);
        let stays = |bin: &usize| Some(ids[*bin]) == preferred && (open.contains(bin) || !goal.concerns(partition));
        (bins.iter().copied().find(stays), [1.0, partition.bytes_per_second as f64, 0.0])
    };
    let mut spread = Spread::new(layout.partitions.iter().zip(&*holders).map(item).collect(), ids.len(), open);
    let allows = |item: usize, to: usize| holders[item].contains(&to) && goal.concerns(&layout.partitions[item]);
    spread.fill(allows);
    spread.even_out(|_, item, to| allows(item, to));
    for (item, bins) in holders.iter_mut().enumerate() {
        if let Some(rank) = bins.iter().position(|bin| Some(*bin) == spread.bin(item)) {
            bins[..=rank].rotate_right(1);
        }
    }
}

/// Leaders are spread by themselves first, and followers then fill in around them.
fn choose_shards(layout: &Layout, goal: Goal<'_>, node: NodeId, targets: &mut [Vec<Place>]) {
    let (mut leaders, mut followers) = (Vec::new(), Vec::new());
    for (partition, target) in layout.partitions.iter().zip(targets) {
        if let Some((rank, place)) = target.iter_mut().enumerate().find(|(_, place)| place.node == node) {
            let (role, factor) = if rank == 0 { (&mut leaders, LEADER_FACTOR) } else { (&mut followers, 1.0) };
            let weight = [1.0, partition.bytes_per_second as f64 * factor, 0.0];
            role.push((place, partition.place_on(node).map(|old| old.shard), weight));
        }
    }
    let (shards, leader_count) = (layout.nodes[&node].shards, leaders.len());
    let mut replicas = leaders;
    replicas.append(&mut followers);
    for movable in [0..leader_count, leader_count..replicas.len()] {
        let replicas = &mut replicas[..movable.end];
        let items = replicas.iter().map(|(_, shard, weight)| (*shard, *weight)).collect();
        let mut spread = Spread::new(items, shards, (0..shards).collect());
        spread.fill(|_, _| true);
        spread.even_out(|_, item, _| matches!(goal, Goal::Balance) && movable.contains(&item));
        for (item, (place, shard, _)) in replicas.iter_mut().enumerate() {
            *shard = spread.bin(item);
            place.shard = shard.expect("every node has a shard");
        }
    }
}

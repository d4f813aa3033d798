use std::collections::BTreeSet;

use bobbin_client::TopicPartition;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;

use super::*;
use crate::manage::cluster::layout::{Load, Node};

const MIB: u64 = 1 << 20;

/// Nodes count from 0. A partition is its nodes, its rate and its size, and starts on first shards.
fn layout(racks: &[u8], shards: usize, partitions: impl IntoIterator<Item = (Vec<i32>, u64, u64)>) -> Layout {
    let node = |rack: &u8| Node { address: None, rack: Some(rack.to_string()), shards, is_up: true };
    let partition = |((nodes, bytes_per_second, size_bytes), index): ((Vec<i32>, _, _), _)| Partition {
        name: TopicPartition::new("t", index),
        replicas: nodes.iter().map(|id| Place { node: NodeId(*id), shard: 0 }).collect(),
        leader: Some(NodeId(nodes[0])),
        in_sync: nodes.into_iter().map(NodeId).collect(),
        size_bytes,
        bytes_per_second,
    };
    Layout {
        nodes: (0..).map(NodeId).zip(racks.iter().map(node)).collect(),
        partitions: partitions.into_iter().zip(0..).map(partition).collect(),
    }
}

fn layouts(racks: u8, most: u64) -> impl Strategy<Value = Layout> {
    (vec(0..racks, 4..8), 1..4usize).prop_flat_map(move |(racks, shards)| {
        let nodes = subsequence(Vec::from_iter(0..racks.len() as i32), 1..=3).prop_shuffle();
        let amount = || prop_oneof![Just(0), 0..=most];
        vec((nodes, amount(), amount()), 0..40).prop_map(move |partitions| layout(&racks, shards, partitions))
    })
}

fn balanced(layout: &Layout) -> Layout {
    after(layout, &plan(layout, Goal::Balance).unwrap())
}

fn after(layout: &Layout, moves: &[Move]) -> Layout {
    crate::manage::cluster::preview::applied(layout, moves)
}

fn by_node(layout: &Layout, measure: fn(Load) -> u64) -> Vec<u64> {
    layout.loads().values().map(|shards| measure(Load::total(shards))).collect()
}

fn gap(counts: &[u64]) -> u64 {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

/// Each keeps its replication factor, on distinct nodes, in as many of the `usable` nodes' racks as it can.
fn assert_sound<'a>(old: &Layout, moves: impl IntoIterator<Item = &'a Partition>, usable: impl Fn(NodeId) -> bool) {
    let racks = |nodes: &BTreeSet<NodeId>| nodes.iter().map(|id| &old.nodes[id].rack).collect::<BTreeSet<_>>().len();
    let usable: BTreeSet<_> = old.live_nodes().filter(|node| usable(*node)).collect();
    for new in moves {
        let nodes: BTreeSet<_> = new.replicas.iter().map(|place| place.node).collect();
        let copies = old.partitions[new.name.index as usize].replicas.len();
        assert_eq!((new.replicas.len(), nodes.len()), (copies, copies));
        assert!(nodes.is_subset(&usable));
        assert_eq!(racks(&nodes), racks(&usable).min(copies), "{new:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn balancing_keeps_the_replication_factor_and_uses_every_rack(old in layouts(4, 500 * MIB)) {
        assert_sound(&old, &balanced(&old).partitions, |_| true);
    }

    #[test]
    fn a_second_plan_is_empty(old in layouts(3, 500 * MIB)) {
        prop_assert_eq!(plan(&balanced(&old), Goal::Balance), Ok(Vec::new()));
    }

    #[test]
    fn idle_nodes_and_shards_end_within_a_tenth_and_one_replica(old in layouts(1, 0)) {
        let new = balanced(&old);
        let shards = new.loads().into_values().map(|shards| shards.iter().map(|load| load.replicas).collect());
        for counts in shards.chain([by_node(&new, |load| load.replicas)]) {
            prop_assert!(gap(&counts) <= 1 + counts.iter().sum::<u64>() / counts.len() as u64 / 10, "{counts:?}");
        }
    }

    #[test]
    fn a_drain_copies_only_what_the_node_held(old in layouts(4, 500 * MIB), is_up: bool) {
        let (mut old, node) = (balanced(&old), NodeId(0));
        old.nodes.get_mut(&node).unwrap().is_up = is_up;
        let moves = plan(&old, Goal::Drain(&[node])).unwrap();
        prop_assert_eq!(moves.len() as u64, by_node(&old, |load| load.replicas)[0]);
        prop_assert!(moves.iter().all(|it| it.added().count() == 1 && it.shard_changes() == 0));
        assert_sound(&old, &after(&old, &moves).partitions, |other| other != node);
    }

    #[test]
    fn a_new_node_gets_its_share_of_replicas_and_leaders_and_no_other_copies(nodes in 3..7, each in 1..9) {
        let ring = (0..nodes * each).map(|at| ((at..at + 3).map(|id| id % nodes).collect(), 0, 0));
        let old = layout(&vec![0; nodes as usize + 1], 1, ring);
        let moves = plan(&old, Goal::Balance).unwrap();
        prop_assert!(moves.iter().flat_map(Move::added).all(|node| node == NodeId(nodes)));
        let new = after(&old, &moves);
        prop_assert!(gap(&by_node(&new, |load| load.replicas)) <= 2);
        prop_assert!(gap(&by_node(&new, |load| load.leaders)) <= 2);
    }
}

#[test]
fn busy_partitions_part_though_the_counts_are_even() {
    let old = layout(&[0, 0], 1, [(0, MIB), (0, MIB), (1, 0), (1, 0)].map(|(node, rate)| (vec![node], rate, 0)));
    assert_eq!(by_node(&balanced(&old), |load| load.bytes_per_second), [MIB, MIB]);
    assert_eq!(by_node(&balanced(&old), |load| load.replicas), [2, 2]);
}

#[test]
fn leaders_and_shards_are_evened_without_copying() {
    let old = layout(&[0, 0, 0], 2, vec![(vec![0, 1, 2], MIB, MIB); 12]);
    let moves = plan(&old, Goal::Balance).unwrap();
    assert_eq!(moves.iter().flat_map(Move::added).count(), 0);
    let new = after(&old, &moves);
    assert!(new.loads().values().flatten().all(|shard| (shard.replicas, shard.leaders) == (6, 2)), "{:?}", new.loads());
}

#[test]
fn noise_in_a_sample_moves_nothing() {
    let noisy = (0..60).map(|at| (vec![at % 3], MIB + (at % 3) as u64 * MIB / 25, 0));
    assert_eq!(plan(&layout(&[0, 0, 0], 1, noisy), Goal::Balance), Ok(Vec::new()));
}

#[test]
fn a_drain_never_lowers_the_replication_factor() {
    let refusal = plan(&layout(&[0, 0], 1, [(vec![0, 1], 0, 0)]), Goal::Drain(&[NodeId(1)])).unwrap_err();
    assert!(refusal.starts_with("t-0 has replication factor 2"), "{refusal}");
}

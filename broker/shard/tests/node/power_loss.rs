//! Idempotent producers keep sending while the node is cut down at seeded moments and comes back with other shards.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_shard::Shard;
use bobbin_shard::sim::SimNode;
use bobbin_storage::env::Priority;
use bobbin_storage::sim::{Sim, SimDisk};
use fastrand::Rng;

use crate::client::{create_topic, numbered, read_all, send, settings};

const PARTITIONS: i32 = 5;
const IN_FLIGHT: usize = 5;
const CRASHES: usize = 5;

/// Sends from the first unacknowledged record on, so that it starts by repeating whatever was in flight.
async fn keep_producing(shard: Rc<Shard>, index: i32, acknowledged: Rc<Cell<i32>>) {
    let mut in_flight = VecDeque::new();
    for sequence in acknowledged.get().. {
        let value_bytes = if sequence % 17 == 16 { 70_000 } else { 10 + sequence as usize % 300 };
        in_flight.push_back(send(&shard, index, numbered(index.into(), sequence, value_bytes)));
        if in_flight.len() == IN_FLIGHT {
            assert_eq!(in_flight.pop_front().unwrap().await.unwrap(), Offset(acknowledged.get().into()));
            acknowledged.set(acknowledged.get() + 1);
        }
    }
}

fn run(seed: u64, durability: &str, crash: impl Fn(&SimNode, &SimDisk)) -> i32 {
    println!("seed {seed}");
    let (sim, mut rng) = (Sim::new(seed), Rng::with_seed(seed));
    let disk = sim.disk();
    let acknowledged: Vec<Rc<Cell<i32>>> = (0..PARTITIONS).map(|_| Rc::default()).collect();
    let mut node = SimNode::start(&sim, &disk, settings(durability), 2).unwrap();
    sim.block_on(create_topic(&node.shards[0], PARTITIONS, &[("internal.segment.bytes", "200000")]));
    for _ in 0..CRASHES {
        for (index, acknowledged) in (0..).zip(&acknowledged) {
            let shard = &node.shards[rng.usize(..node.shards.len())];
            let producer = keep_producing(shard.clone(), index, acknowledged.clone());
            shard.env.runtime.spawn(Priority::Foreground, Box::pin(producer));
        }
        sim.run_steps(rng.usize(1..1500));
        crash(&node, &disk);

        let interrupted = SimNode::new(&sim, &disk, settings(durability), rng.u16(1..=4));
        let boot = interrupted.boot();
        interrupted.process.env().runtime.spawn(Priority::Foreground, Box::pin(async { boot.await.unwrap() }));
        sim.run_steps(rng.usize(1..400));
        crash(&interrupted, &disk);

        node = SimNode::start(&sim, &disk, settings(durability), rng.u16(1..=4)).unwrap();
        for (index, acknowledged) in (0..).zip(&acknowledged) {
            let stored = sim.block_on(read_all(&node.shards[0], index));
            assert!(stored.len() >= acknowledged.get() as usize, "partition {index} lost acknowledged records");
            assert!(stored.iter().copied().eq(0..stored.len() as i32), "partition {index} holds {stored:?}");
        }
    }
    acknowledged.iter().map(|count| count.get()).sum()
}

fn power_loss(node: &SimNode, disk: &SimDisk) {
    node.process.kill();
    disk.power_loss();
}

#[test]
fn power_loss_keeps_every_acknowledged_record_once_and_in_order() {
    assert!((0..12).map(|seed| run(seed, "fsync", power_loss)).sum::<i32>() > 1000);
}

#[test]
fn so_does_a_kill_in_page_cache_mode() {
    assert!((0..12).map(|seed| run(seed, "page-cache", |node, _| node.process.kill())).sum::<i32>() > 1000);
}

#[test]
fn a_seed_replays_the_whole_node() {
    assert_eq!(run(99, "fsync", power_loss), run(99, "fsync", power_loss));
}

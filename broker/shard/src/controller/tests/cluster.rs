//! Sessions between nodes. All times are the simulator's.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::{Command, Image, NewTopic, Reply, Standing};
use bobbin_protocol::{ErrorCode, NodeId};
use bobbin_storage::env::Priority;
use bobbin_storage::sim::Sim;

use super::new_topic;
use crate::Shard;
use crate::controller::{ask, create_topics, describe_quorum, next_producer_id};
use crate::sim::{Layout, SimCluster};

const NODES: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
const TOPIC: &str = "orders";

struct World {
    cluster: SimCluster,
    sim: Sim,
}

impl World {
    fn new(seed: u64, layout: Layout, settings: &[(&str, &str)]) -> World {
        let (sim, broker) = (Sim::new(seed), NodeId(layout.brokers[0]));
        let world = World { cluster: SimCluster::new(&sim, layout, 2, settings), sim };
        world.cluster.start();
        let topic = NewTopic { replication_factor: Some(3), ..new_topic(TOPIC, 6) };
        world.sim.block_on(create_topics(&world.shard(broker), vec![topic], false)).unwrap().remove(0).1.unwrap();
        world.run_ms(100);
        world
    }

    fn combined(seed: u64) -> World {
        World::new(seed, Layout::combined(3), &[])
    }

    /// Nodes 1 to 3 are brokers, and 4 to 6 controllers.
    fn separate(seed: u64) -> World {
        World::new(seed, Layout { brokers: vec![1, 2, 3], controllers: vec![4, 5, 6] }, &[])
    }

    fn run_ms(&self, ms: u64) {
        self.sim.run_for(Duration::from_millis(ms));
    }

    fn shard(&self, id: NodeId) -> Rc<Shard> {
        self.cluster.machine(id).running().unwrap().shards.last().unwrap().clone()
    }

    fn image(&self, id: NodeId) -> Arc<Image> {
        self.shard(id).metadata.image()
    }

    fn active(&self) -> NodeId {
        let mut running = self.cluster.machines.iter().filter_map(|machine| machine.running());
        running.find(|node| node.shards[0].controller.is_active()).unwrap().shards[0].node
    }

    fn leaders(&self, seen_by: NodeId) -> Vec<Option<NodeId>> {
        self.image(seen_by).topic(TOPIC).unwrap().partitions.iter().map(|partition| partition.leader).collect()
    }

    fn has_failed_over(&self, from: NodeId) -> bool {
        self.leaders(other_than(from)).iter().all(|leader| leader.is_some_and(|leader| leader != from))
    }

    fn cut_off(&self, id: NodeId) {
        for other in self.cluster.machines.iter().map(|machine| machine.id).filter(|other| *other != id) {
            self.cluster.network.cut(id, other);
            self.cluster.network.cut(other, id);
        }
    }
}

fn other_than(id: NodeId) -> NodeId {
    NODES.into_iter().find(|other| *other != id).unwrap()
}

#[test]
fn a_killed_node_loses_its_partitions_without_a_timeout() {
    for (victim, seed) in NODES.into_iter().cycle().zip(0..9) {
        let world = World::combined(seed / 3);
        world.cluster.machine(victim).kill();
        world.run_ms(400);
        assert!(world.has_failed_over(victim), "seed {seed}: {:?}", world.leaders(other_than(victim)));
        let image = world.image(other_than(victim));
        assert_eq!(image.nodes().filter(|node| node.standing == Standing::Active).count(), 2);
    }
}

#[test]
fn a_restart_fences_the_old_run_although_its_address_answers() {
    for victim in NODES {
        let world = World::combined(1);
        let epoch = world.image(victim).node(victim).unwrap().epoch;
        world.cluster.machine(victim).kill();
        world.cluster.machine(victim).start();
        world.run_ms(3000);
        assert!(world.has_failed_over(victim));
        let node = world.image(other_than(victim)).node(victim).cloned().unwrap();
        assert!(node.epoch > epoch && node.standing == Standing::Active, "{node:?}");
    }
}

#[test]
fn a_node_that_is_paused_for_a_second_keeps_its_partitions() {
    let world = World::combined(2);
    let before = world.leaders(NODES[0]);
    for node in NODES {
        world.cluster.machine(node).pause();
        world.run_ms(1000);
        world.cluster.machine(node).resume();
        world.run_ms(10_000);
    }
    assert_eq!(world.leaders(NODES[0]), before);
}

#[test]
fn a_sole_controller_that_was_paused_fences_nobody() {
    let world = World::new(3, Layout { brokers: vec![1, 2, 3], controllers: vec![4] }, &[]);
    let before = world.image(NODES[0]).version;
    world.cluster.machine(NodeId(4)).pause();
    world.run_ms(60_000);
    world.cluster.machine(NodeId(4)).resume();
    world.run_ms(20_000);
    assert_eq!(world.image(NODES[0]).version, before);
}

#[test]
fn brokers_leave_a_hung_controller_before_its_successor_fences_them() {
    for seed in 0..4 {
        let world = World::separate(seed);
        let before = world.leaders(NODES[0]);
        world.cluster.machine(world.active()).pause();
        world.run_ms(30_000);
        world.sim.block_on(next_producer_id(&world.shard(NODES[0]))).unwrap();
        assert_eq!(world.leaders(NODES[0]), before, "seed {seed}");
    }
}

#[test]
fn a_silent_node_is_fenced_after_the_timeout_and_unfenced_when_it_is_heard_again() {
    for victim in NODES {
        let world = World::combined(4);
        let epoch = world.image(victim).node(victim).unwrap().epoch;
        world.cut_off(victim);
        world.run_ms(6000);
        assert!(!world.has_failed_over(victim));
        world.run_ms(9000);
        assert!(world.has_failed_over(victim));
        world.cluster.network.heal();
        world.run_ms(10_000);
        let node = world.image(victim).node(victim).cloned().unwrap();
        assert_eq!((node.epoch, node.standing), (epoch, Standing::Active));
        assert!(!world.leaders(victim).contains(&Some(victim)), "it has heard of the failover");
    }
}

#[test]
fn a_node_that_cannot_hear_the_controller_is_fenced_too() {
    let world = World::separate(5);
    world.cluster.network.cut(world.active(), NODES[0]);
    world.run_ms(20_000);
    assert!(world.has_failed_over(NODES[0]));
}

#[test]
fn a_hand_over_moves_leaderships_while_the_node_still_serves() {
    for victim in NODES {
        let world = World::combined(6);
        let node = world.cluster.machine(victim).serving().unwrap();
        world.sim.block_on(crate::lifecycle::hand_over(&node.shards[0]));
        assert!(world.leaders(victim).iter().all(|leader| leader.is_some_and(|leader| leader != victim)));
        world.cluster.machine(victim).shut_down();
        world.run_ms(3000);
        assert!(world.cluster.machine(victim).running().is_none());
        assert_eq!(world.image(other_than(victim)).standing(victim), Standing::Fenced);
    }
}

#[test]
fn a_hand_over_that_nobody_answers_is_given_up() {
    let world = World::combined(7);
    world.cut_off(NODES[0]);
    world.cluster.machine(NODES[0]).shut_down();
    world.run_ms(8000);
    assert!(world.cluster.machine(NODES[0]).running().is_none());
}

#[test]
fn a_node_without_a_quorum_still_stops_and_gives_up_starting() {
    let world = World::combined(7);
    let [last, others @ ..] = NODES.map(|id| world.cluster.machine(id));
    others.iter().for_each(|machine| machine.kill());
    last.shut_down();
    world.run_ms(3000);
    assert!(last.running().is_none());

    last.start();
    world.run_ms(5000);
    assert_eq!(world.image(last.id).version, 0, "it serves nothing before it has registered");
    last.shut_down();
    world.run_ms(2000);
    assert!(last.running().is_none() && last.failure().is_none());

    last.start();
    world.run_ms(65_000);
    assert!(last.failure().unwrap().contains("initial.broker.registration.timeout.ms"));
}

#[test]
fn leadership_returns_to_the_preferred_replicas_only_if_that_is_enabled() {
    for is_enabled in [true, false] {
        let enable = is_enabled.to_string();
        let settings = [("leader.imbalance.check.interval.seconds", "5"), ("auto.leader.rebalance.enable", &enable)];
        let world = World::new(8, Layout::combined(3), &settings);
        let preferred = world.leaders(NODES[0]);
        world.cluster.machine(NODES[1]).kill();
        world.run_ms(1000);
        world.cluster.start();
        world.run_ms(15_000);
        assert_eq!(world.leaders(NODES[0]) == preferred, is_enabled);
    }
}

#[test]
fn producer_ids_are_handed_out_once_each_right_through_a_controller_failover() {
    for seed in 0..6 {
        let world = World::separate(seed);
        let blocks = Rc::new(RefCell::new(Vec::new()));
        for shard in NODES.map(|id| world.shard(id)) {
            let (here, blocks) = (shard.clone(), blocks.clone());
            let allocate = async move {
                for _ in 0..10 {
                    let reply = ask(&here, Command::AllocateProducerIds, Duration::from_secs(5)).await;
                    let Ok(Reply::AllocateProducerIds(block)) = reply else { panic!("seed {seed}: {reply:?}") };
                    blocks.borrow_mut().push(block.start);
                }
            };
            shard.env.runtime.spawn(Priority::Foreground, Box::pin(allocate));
        }
        while blocks.borrow().len() < 5 {
            world.sim.run_steps(7);
        }
        world.cluster.machine(world.active()).kill();
        world.run_ms(10_000);
        assert_eq!(blocks.borrow().iter().collect::<BTreeSet<_>>().len(), 30, "seed {seed}");
    }
}

#[test]
fn a_command_that_timed_out_unsent_is_never_carried_out() {
    let world = World::separate(9);
    (4..=6).for_each(|id| world.cluster.machine(NodeId(id)).kill());
    world.run_ms(100);
    let command = Command::CreateTopics { topics: vec![new_topic("late", 1)], validate_only: false };
    let refusal = world.sim.block_on(ask(&world.shard(NODES[0]), command, Duration::from_secs(1))).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::REQUEST_TIMED_OUT);
    world.cluster.start();
    world.sim.block_on(next_producer_id(&world.shard(NODES[0]))).unwrap();
    assert!(world.image(NODES[0]).topic("late").is_none());
}

#[test]
fn an_unregistered_node_stays_out_until_it_restarts() {
    let world = World::separate(10);
    let [victim, witness, _] = NODES;
    world.sim.block_on(ask(&world.shard(victim), Command::Unregister(victim), Duration::from_secs(5))).unwrap();
    world.cluster.machine(world.active()).kill();
    world.run_ms(20_000);
    assert!(world.has_failed_over(victim) && !world.leaders(victim).contains(&Some(victim)));
    assert_eq!(world.image(witness).node(victim), None);
    world.cluster.machine(victim).kill();
    world.cluster.start();
    assert_eq!(world.image(victim).standing(victim), Standing::Active);
}

#[test]
fn brokers_keep_their_partitions_from_a_cluster_that_is_founded_anew() {
    let world = World::new(13, Layout { brokers: vec![1, 2, 3], controllers: vec![4] }, &[]);
    let [restarted, running, wiped] = NODES.map(|id| world.cluster.machine(id));
    restarted.kill();
    for machine in [wiped, world.cluster.machine(NodeId(4))] {
        machine.wipe();
        machine.start();
    }
    world.run_ms(1000);
    while world.image(wiped.id).version <= world.image(running.id).version {
        world.sim.block_on(ask(&world.shard(wiped.id), Command::AllocateProducerIds, Duration::from_secs(5))).unwrap();
    }
    restarted.start();
    world.run_ms(20_000);
    assert!(restarted.failure().unwrap().contains("founded anew"));
    assert!(world.image(running.id).topic(TOPIC).is_some());
}

#[test]
fn brokers_appear_as_observers_of_the_quorum() {
    let world = World::separate(11);
    world.run_ms(3000);
    let view = world.sim.block_on(describe_quorum(&world.shard(NODES[0]))).unwrap();
    let observers: Vec<_> = view.observers.iter().map(|member| (member.voter.node, member.log_end)).collect();
    assert_eq!(observers, NODES.map(|node| (node, Some(view.high_watermark))));
    assert_eq!(view.voters.len(), 3);
}

/// With a minimum of 3, a node that leaves the in-sync set stays eligible unless it is lossy.
#[test]
fn only_a_reboot_after_an_unclean_stop_in_page_cache_mode_makes_a_node_lossy() {
    let stays_eligible = |durability, is_clean: bool, reboots: bool| {
        let settings = [("log.durability", durability), ("min.insync.replicas", "3")];
        let world = World::new(12, Layout { brokers: vec![1, 2, 3], controllers: vec![4] }, &settings);
        let [victim, others @ ..] = NODES.map(|id| world.cluster.machine(id));
        others.iter().for_each(|machine| machine.kill());
        world.run_ms(1000);
        if is_clean {
            victim.shut_down()
        } else {
            victim.kill()
        }
        world.run_ms(3000);
        if reboots {
            victim.lose_power();
            // A start that gets nowhere must not make the node forget.
            world.cluster.network.cut(victim.id, NodeId(4));
            victim.start();
            world.run_ms(3000);
            victim.shut_down();
            world.run_ms(3000);
            world.cluster.network.heal();
        }
        victim.start();
        world.run_ms(5000);
        world.leaders(victim.id).iter().all(|leader| *leader == Some(victim.id))
    };
    assert!(!stays_eligible("page-cache", false, true));
    assert!(stays_eligible("page-cache", false, false));
    assert!(stays_eligible("page-cache", true, true));
    assert!(stays_eligible("fsync", false, true));
}

#[test]
fn an_image_that_names_a_shard_which_the_node_lacks_is_never_served() {
    let world = World::separate(0);
    let (node, sound) = (NODES[0], world.image(NODES[0]));
    let (mut image, mut topic) = (Image::clone(&sound), bobbin_cluster::Topic::clone(sound.topic(TOPIC).unwrap()));
    topic.partitions[0].replicas.iter_mut().for_each(|replica| replica.shard.0 = 2);
    image.put_topic(topic);
    image.version += 1;
    let first = world.cluster.machine(node).running().unwrap().shards[0].clone();
    first.controller.member.take_image(&first, Arc::new(image));
    world.run_ms(100);
    assert_eq!(world.image(node), sound);
}

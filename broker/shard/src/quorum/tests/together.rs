//! Whole controllers on a simulated network. The times are simulated too.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::quorum::Quorum;
use bobbin_cluster::{Command, QuorumView, Voter};
use bobbin_protocol::NodeId;
use bobbin_storage::sim::{Operation, Sim};

use super::super::*;
use crate::controller;
use crate::sim::{Layout, SimCluster, SimMachine, SimNetwork, SimNode};

const LOG: &str = "/data/metadata.log";
const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const BY_BOOTSTRAP: [(&str, &str); 2] =
    [("controller.quorum.voters", ""), ("controller.quorum.bootstrap.servers", "node-1:9093,node-2:9093,node-3:9093")];

struct Test {
    sim: Sim,
    cluster: SimCluster,
}

impl Test {
    fn prepare(seed: u64, nodes: i32, overrides: &[(&str, &str)]) -> Test {
        let sim = Sim::new(seed);
        Test { cluster: SimCluster::new(&sim, Layout::combined(nodes), 1, overrides), sim }
    }

    fn start(seed: u64, nodes: i32, overrides: &[(&str, &str)]) -> Test {
        let test = Test::prepare(seed, nodes, overrides);
        test.cluster.start();
        test.sim.run_for(SECOND);
        test
    }

    fn machine(&self, node: i32) -> &SimMachine {
        self.cluster.machine(NodeId(node))
    }

    fn first(&self, node: i32) -> Rc<Shard> {
        self.machine(node).running().unwrap().shards[0].clone()
    }

    fn voter(&self, node: i32) -> Voter {
        Voter { node: NodeId(node), folder_id: SimNode::folder_id(&self.machine(node).disk()) }
    }

    /// Of the leader with the latest term.
    fn view(&self) -> Option<QuorumView> {
        let view = |quorum: &Quorum| quorum.leading_term().and(quorum.describe(self.sim.now(), 0).ok());
        let views = self.cluster.machines.iter().filter_map(|it| it.running()?.shards[0].quorum.read(view)?);
        views.max_by_key(|view| view.term)
    }

    fn leader(&self) -> i32 {
        self.until(|| self.view().is_some());
        self.view().unwrap().leader.0
    }

    /// Says how long that took.
    fn until(&self, holds: impl Fn() -> bool) -> Duration {
        let start = self.sim.now();
        while !holds() {
            assert!(self.sim.now() < start + SECOND * 30, "it never came about: {:?}", self.view());
            self.sim.run_for(MS * 5);
        }
        self.sim.now() - start
    }

    fn until_succeeded(&self, old: i32) -> Duration {
        self.until(|| self.view().is_some_and(|view| view.leader.0 != old))
    }

    /// Until these vote, each with the disk and the log that it has now.
    fn until_voting(&self, nodes: &[i32]) {
        let votes = |node| {
            let own = self.first(node).quorum.read(|quorum| (quorum.members().clone(), quorum.leader().is_some()));
            own.is_some_and(|(members, is_led)| is_led && members.voters().any(|it| it.voter == self.voter(node)))
        };
        let voters = || self.view().map(|view| view.voters.iter().map(|it| it.voter.node.0).collect::<Vec<_>>());
        self.until(|| voters().as_deref() == Some(nodes) && nodes.iter().all(|node| votes(*node)));
        self.sim.run_for(MS * 200);
    }

    fn change_through(&self, node: i32) {
        self.sim.block_on(controller::ask(&self.first(node), Command::AllocateProducerIds, SECOND * 10)).unwrap();
    }

    fn delete(&self, node: i32, path: &str) {
        self.sim
            .block_on(self.sim.process(&self.machine(node).disk()).env().disk.remove_file(Path::new(path)))
            .unwrap();
    }
}

/// Or its draft, by whose name an open log goes on the simulated disk.
fn is_log(path: &Path) -> bool {
    path.to_string_lossy().starts_with(LOG)
}

fn next(node: i32) -> i32 {
    node % 3 + 1
}

#[test]
fn nothing_is_founded_until_every_listed_controller_is_there() {
    for overrides in [&[][..], &BY_BOOTSTRAP] {
        let test = Test::prepare(1, 3, overrides);
        [1, 2].into_iter().for_each(|node| test.machine(node).start());
        test.sim.run_for(SECOND * 15);
        assert_eq!(test.view(), None);
        test.machine(3).start();
        assert!(test.until(|| test.view().is_some()) < SECOND * 3);
        test.until_voting(&[1, 2, 3]);
    }
}

/// Logins rely on this to tell a new cluster from one whose log is still being read.
#[test]
fn a_log_counts_as_read_only_once_its_image_shows_or_there_is_none() {
    let test = Test::prepare(1, 3, &[]);
    let has_read = || test.machine(1).running().is_some_and(|node| node.shards[0].quorum.has_read_log());
    test.machine(1).start();
    test.until(has_read);
    [2, 3].into_iter().for_each(|node| test.machine(node).start());
    test.until_voting(&[1, 2, 3]);
    let known = test.first(1).quorum.image().unwrap().version;
    assert!(known > 0);
    (0..3).for_each(|_| test.change_through(1));
    test.sim.run_for(SECOND);

    test.cluster.machines.iter().for_each(SimMachine::kill);
    test.machine(1).start();
    assert!(!has_read());
    let deadline = test.sim.now() + SECOND * 5;
    while !has_read() && test.sim.now() < deadline {
        test.sim.run_for(MS / 20);
    }
    assert!(has_read() && test.first(1).quorum.image().is_some_and(|image| image.version >= known));
}

#[test]
fn a_lone_name_that_merely_leads_to_this_node_founds_nothing() {
    let overrides = [
        ("controller.quorum.voters", ""),
        ("controller.quorum.bootstrap.servers", "node-1:9093"),
        ("listeners", "PLAINTEXT://:9092,CONTROLLER://:9093"),
        ("advertised.listeners", "PLAINTEXT://own-name:9092,CONTROLLER://own-name:9093"),
    ];
    let test = Test::prepare(1, 1, &overrides);
    test.machine(1).start();
    test.sim.run_for(SECOND * 5);
    assert!(test.machine(1).running().is_some() && test.view().is_none());
}

#[test]
fn a_kill_a_power_loss_or_a_wipe_at_any_point_of_founding_ends_in_one_quorum() {
    for seed in 0..60 {
        let test = Test::prepare(seed, 3, if seed % 2 == 0 { &[] } else { &BY_BOOTSTRAP });
        test.cluster.machines.iter().for_each(SimMachine::start);
        test.until(|| test.cluster.machines.iter().any(|it| it.disk().files().iter().any(|file| is_log(file))));
        test.sim.run_for(MS * (seed * 7 % 90) as u32);
        let victim = test.machine((seed / 6 % 3) as i32 + 1);
        [SimMachine::kill, SimMachine::lose_power, SimMachine::wipe][seed as usize % 3](victim);
        test.cluster.start();
        test.until_voting(&[1, 2, 3]);
    }
}

#[test]
fn a_leader_that_is_killed_or_stopped_is_succeeded_at_once_and_one_that_pauses_is_not() {
    for seed in 0..8 {
        let test = Test::start(seed, 3, if seed % 2 == 0 { &[] } else { &BY_BOOTSTRAP });
        let before = test.view().unwrap();
        test.machine(before.leader.0).pause();
        test.sim.run_for(SECOND + MS * 300);
        test.machine(before.leader.0).resume();
        test.sim.run_for(SECOND * 3);
        assert_eq!(test.view().unwrap().term, before.term, "seed {seed}");
        for end in [SimMachine::kill, SimMachine::shut_down] {
            let leader = test.leader();
            end(test.machine(leader));
            assert!(test.until_succeeded(leader) < MS * 500, "seed {seed}");
            test.until(|| test.machine(leader).running().is_none());
            test.cluster.start();
            test.until_voting(&[1, 2, 3]);
        }
    }
}

#[test]
fn a_leader_that_loses_power_is_succeeded_after_the_fetch_timeout() {
    let test = Test::start(1, 3, &[("controller.quorum.fetch.timeout.ms", "4000")]);
    let leader = test.leader();
    test.machine(leader).lose_power();
    assert!((SECOND * 3..SECOND * 5).contains(&test.until_succeeded(leader)));
}

#[test]
fn each_voter_in_turn_is_wiped_and_takes_its_place_again() {
    for overrides in [&[][..], &BY_BOOTSTRAP] {
        let test = Test::start(1, 3, overrides);
        for node in 1..=3 {
            test.machine(node).wipe();
            test.cluster.start();
            test.until_voting(&[1, 2, 3]);
            test.change_through(node);
        }
    }
}

#[test]
fn a_damaged_log_is_set_aside_and_copied_afresh() {
    let test = Test::start(1, 3, &[]);
    for node in 1..=3 {
        test.machine(node).kill();
        let disk = test.machine(node).disk();
        disk.flip_bit(LOG, 50 * 8);
        let damaged = disk.contents(LOG);
        test.cluster.start();
        test.until_voting(&[1, 2, 3]);
        assert_eq!(disk.contents("/data/metadata.log.damaged"), damaged);
        test.change_through(node);
    }
}

#[test]
fn controllers_whose_logs_are_all_damaged_found_no_new_cluster() {
    let test = Test::start(1, 3, &[]);
    test.cluster.machines.iter().for_each(SimMachine::kill);
    test.cluster.machines.iter().for_each(|machine| machine.disk().flip_bit(LOG, 50 * 8));
    test.cluster.machines.iter().for_each(SimMachine::start);
    test.sim.run_for(SECOND * 15);
    assert_eq!(test.view(), None);
}

#[test]
fn a_leader_whose_log_fails_hands_over_and_goes_on_as_a_broker() {
    let test = Test::start(1, 3, &[]);
    let leader = test.leader();
    test.machine(leader).disk().fail(|operation, path| operation == Operation::Sync && is_log(path));
    let first = test.first(leader);
    let _unknown = test.sim.block_on(controller::ask(&first, Command::AllocateProducerIds, MS * 100));
    assert!(test.until_succeeded(leader) < MS * 500);
    assert!(matches!(test.sim.block_on(next_term(&first)), Err(Ended::Failed(_))));
    test.change_through(leader);
}

#[test]
fn a_new_controller_takes_the_place_of_the_leader() {
    let test = Test::prepare(1, 4, &BY_BOOTSTRAP);
    test.cluster.start();
    let (old, asker) = (test.leader(), test.first(4));
    test.sim.block_on(controller::add_voter(&asker, test.voter(4), SimNetwork::address(NodeId(4), 9093))).unwrap();
    test.sim.block_on(controller::remove_voter(&asker, test.voter(old))).unwrap();
    test.until_succeeded(old);
    test.machine(old).kill();
    test.machine(next(old)).kill();
    test.change_through(4);
}

#[test]
fn with_auto_join_a_new_controller_becomes_a_voter_by_itself() {
    let test = Test::start(1, 5, &[&BY_BOOTSTRAP[..], &[("controller.quorum.auto.join.enable", "true")]].concat());
    test.until_voting(&[1, 2, 3, 4, 5]);
}

#[test]
fn a_lost_majority_takes_the_explicit_command() {
    let test = Test::start(1, 3, &[]);
    test.change_through(1);
    test.machine(2).wipe();
    test.machine(3).kill();
    test.delete(3, LOG);
    [2, 3].into_iter().for_each(|node| test.machine(node).start());
    test.sim.run_for(SECOND * 10);
    assert_eq!(test.view(), None);

    test.machine(1).kill();
    let env = test.sim.process(&test.machine(1).disk()).env();
    test.sim.block_on(recover_quorum(&env, Path::new("/data"), test.voter(1), true)).unwrap();
    test.cluster.start();
    test.until_voting(&[1, 2, 3]);
    test.change_through(2);
}

//! Replicas in which `bobbin log repair` has left a hole.

use std::path::Path;

use bobbin_storage::inspect::{self, Scope};
use bobbin_storage::sim::Operation;

use super::*;
use crate::controller::RepairMarks;

/// Gives up the first record of a stopped node's copy.
fn damage_and_repair(rig: &Rig, node: i32) {
    let (disk, segment) =
        (rig.machine(node).disk(), files_of_topic(rig, node).into_iter().find(|it| is_segment(it)).unwrap());
    disk.flip_bit(segment, 8 * 500);
    let (env, scope) = (rig.sim.process(&disk).env(), Scope { dirs: vec!["/data".into()], logs: None });
    rig.sim.block_on(RepairMarks::add(&env, &scope.dirs)).unwrap();
    assert_eq!(rig.sim.block_on(inspect::repair(&env, &scope, &mut drop)).unwrap().lost_offsets, 1);
}

fn is_segment(path: &str) -> bool {
    path.ends_with(".log")
}

#[track_caller]
fn until_both_hold(rig: &Rig, numbers: std::ops::Range<i32>) {
    rig.until(|| rig.in_sync(0) == [1, 2]);
    assert_eq!([1, 2].map(|node| rig.numbers(node, 0)), [0; 2].map(|_| Vec::from_iter(numbers.clone())));
}

/// The segment as the repair found it, and as it left it.
#[track_caller]
fn until_both_editions_are_kept(rig: &Rig, node: i32) {
    let is_kept = |path: &&String| path.starts_with("/data/damaged/") && is_segment(path);
    rig.until(|| files_of_topic(rig, node).iter().filter(is_kept).count() == 2);
}

#[test]
fn a_repaired_follower_is_set_aside_and_copied_afresh() {
    scenario(&[&[1, 2]], &[], |rig| {
        rig.fill((1, 0), 0..50, 1000);
        stop(rig, 2);
        damage_and_repair(rig, 2);
        rig.cluster.start();
        until_both_hold(rig, 0..50);
        until_both_editions_are_kept(rig, 2);
    });
}

#[test]
fn a_repaired_replica_waits_through_a_crash_for_a_whole_one_of_its_length() {
    scenario(&[&[1, 2]], &[], |rig| {
        rig.fill((1, 0), 0..50, 1000);
        [2, 1].into_iter().for_each(|node| stop(rig, node));
        damage_and_repair(rig, 1);
        rig.machine(2).start();
        rig.until(|| rig.machine(2).serving().is_some());
        rig.machine(1).start();
        rig.until(|| rig.state(0).replicas[0].is_repaired);
        rig.machine(1).kill();
        rig.cluster.start();
        until_both_hold(rig, 0..50);
        until_both_editions_are_kept(rig, 1);
    });
}

#[test]
fn a_repaired_replica_that_is_replaced_while_its_node_is_down_is_set_aside() {
    scenario(&[&[1, 2]], &[], |rig| {
        rig.fill((1, 0), 0..50, 1000);
        [2, 1].into_iter().for_each(|node| stop(rig, node));
        damage_and_repair(rig, 1);
        rig.machine(2).start();
        rig.until(|| rig.machine(2).serving().is_some());
        // The election waits for this node's log end, while the other finishes its start.
        rig.machine(2).pause();
        rig.machine(1).start();
        rig.until(|| rig.machine(1).serving().is_some());
        rig.sim.run_for(SECOND / 2);
        assert!(rig.state(0).replicas[0].is_repaired);
        rig.machine(1).pause();
        rig.machine(2).resume();
        rig.until_led_by(2, 0);
        rig.machine(1).kill();
        rig.cluster.start();
        until_both_hold(rig, 0..50);
        until_both_editions_are_kept(rig, 1);
        assert!(!rig.machine(1).disk().files().iter().any(|path| path.extension().is_some_and(|it| it == "holes")));
    });
}

#[test]
fn a_start_fails_if_it_cannot_read_the_marks_of_a_folder_that_is_in_use() {
    for (operation, path) in [(Operation::Open, "/data/repaired"), (Operation::List, "/data")] {
        scenario(&[&[1, 2]], &[], |rig| {
            rig.fill((1, 0), 0..50, 1000);
            stop(rig, 2);
            damage_and_repair(rig, 2);
            let mut is_storage_open = false;
            rig.machine(2).disk().fail(move |tried, at| {
                is_storage_open |= at == Path::new("/data/repaired");
                is_storage_open && tried == operation && at == Path::new(path)
            });
            rig.machine(2).start();
            rig.until(|| rig.machine(2).running().is_none());
            assert!(rig.machine(2).failure().unwrap().contains("has been repaired"));
            rig.machine(2).disk().heal();
            rig.cluster.start();
            until_both_hold(rig, 0..50);
        });
    }
}

#[test]
fn a_repaired_last_copy_keeps_what_it_has() {
    scenario(&[&[1, 2]], &[], |rig| {
        stop(rig, 2);
        rig.fill((1, 0), 0..50, 1000);
        stop(rig, 1);
        damage_and_repair(rig, 1);
        rig.cluster.start();
        until_both_hold(rig, 1..50);

        // Once it has led, it is as good as any.
        let before = rig.state(0).replicas;
        stop(rig, 1);
        rig.cluster.start();
        until_both_hold(rig, 1..50);
        assert_eq!(rig.state(0).replicas, before);
    });
}

#[test]
fn a_repaired_sole_copy_keeps_what_it_has() {
    scenario(&[&[1]], &[], |rig| {
        rig.fill((1, 0), 0..50, 1000);
        stop(rig, 1);
        damage_and_repair(rig, 1);
        rig.cluster.start();
        rig.until_led_by(1, 0);
        assert_eq!(rig.numbers(1, 0), Vec::from_iter(1..50));
    });
}

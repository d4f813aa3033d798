//! Replicas that move, fail, or are taken away.

use std::path::Path;

use super::*;

/// Flips a bit in the node's copy, and has the node come upon it.
fn damage(rig: &Rig, node: i32) {
    stop(rig, node);
    let segment = files_of_topic(rig, node).into_iter().find(|path| path.ends_with(".log")).unwrap();
    rig.machine(node).disk().flip_bit(segment, 8 * 500);
    rig.cluster.start();
    let request = ReadRequest { from: Offset(0), below: Offset(50), max_bytes: 1 << 20, at_least_one: true };
    assert!(rig.sim.block_on(rig.replica(node, 0).unwrap().log().read(&request)).is_err());
}

#[test]
fn a_leader_and_a_follower_change_shards_with_all_their_records() {
    scenario(&[&[1, 2]], &[], |rig| {
        rig.fill((1, 0), 0..10, 1000);
        let (target, copied_bytes) = ([1, 2].map(|node| rig.other_shard(node, 0)), rig.total(1, |it| it.sent_bytes));
        rig.reassign(0, target.into());
        rig.sim.run_for(SECOND);
        for Place { node, shard } in target {
            let shards = &rig.machine(node.0).running().unwrap().shards;
            assert!(shards.iter().all(|it| it.partitions.get(rig.id(0)).is_some() == (Some(it.id) == shard)));
        }
        assert_eq!(rig.total(1, |it| it.sent_bytes), copied_bytes);
        rig.fill((1, 0), 10..20, 1000);
        assert_eq!([1, 2].map(|node| rig.numbers(node, 0)), [0; 2].map(|_| Vec::from_iter(0..20)));
    });
}

#[test]
fn a_change_of_shard_that_waits_for_the_disk_holds_up_no_later_image() {
    scenario(&[&[1, 2]], &[], |rig| {
        rig.fill((1, 0), 0..10, 100_000);
        rig.machine(2).disk().set_slowness(10_000);
        for _ in 0..3 {
            rig.reassign(0, vec![NodeId(1).into(), rig.other_shard(2, 0)]);
            rig.sim.run_for(SECOND / 2);
            let image = rig.machine(2).serving().unwrap().shards[0].metadata.image();
            assert_eq!((image.partition(rig.id(0)), rig.end(2, 0)), (Some(&rig.state(0)), -1));
        }
        rig.machine(2).disk().set_slowness(1);
        rig.until(|| rig.end(2, 0) == 10 && rig.in_sync(0) == [1, 2]);
        rig.fill((1, 0), 10..20, 1000);
        assert_eq!(rig.numbers(2, 0), Vec::from_iter(0..20));
    });
}

#[test]
fn a_replica_that_is_taken_away_between_two_shards_is_deleted() {
    scenario(&[&[1, 2]], &[], |rig| {
        rig.fill((1, 0), 0..10, 100_000);
        rig.machine(2).disk().set_slowness(10_000);
        rig.reassign(0, vec![NodeId(1).into(), rig.other_shard(2, 0)]);
        rig.sim.run_for(SECOND / 2);
        rig.reassign(0, places(&[1]));
        rig.sim.run_for(SECOND / 2);
        rig.machine(2).disk().set_slowness(1);
        rig.sim.run_for(60 * SECOND);
        assert_eq!(files_of_topic(rig, 2), [""; 0]);
    });
}

#[test]
fn a_failed_log_is_closed_on_the_shard_that_it_leaves() {
    scenario(&[&[1]], &[], |rig| {
        rig.fill((1, 0), 0..50, 1000);
        damage(rig, 1);
        rig.reassign(0, vec![rig.other_shard(1, 0)]);
        rig.sim.run_for(SECOND);
        let shards = &rig.machine(1).serving().unwrap().shards;
        assert!(shards.iter().all(|shard| shard.partitions.store().unwrap().stats().logs == 0));
        assert!(shards[0].partitions.is_offline(rig.id(0)));
    });
}

#[test]
fn a_replica_that_was_reassigned_while_its_node_was_away_is_removed_at_the_start() {
    scenario(&[&[1, 2]], &[], |rig| {
        rig.fill((1, 0), 0..10, 1000);
        stop(rig, 2);
        rig.reassign(0, places(&[1, 3]));
        rig.until(|| rig.in_sync(0) == [1, 3]);
        assert!(!files_of_topic(rig, 2).is_empty());
        rig.cluster.start();
        assert_eq!(files_of_topic(rig, 2), [""; 0]);
    });
}

#[test]
fn a_damaged_replica_is_set_aside_and_copied_afresh() {
    scenario(&[&[1, 2, 3]], &[], |rig| {
        rig.fill((1, 0), 0..50, 1000);
        let incarnation = || rig.state(0).replica_on(NodeId(2)).unwrap().incarnation;
        let damaged = incarnation();
        damage(rig, 2);
        rig.until(|| incarnation() != damaged && rig.in_sync(0) == [1, 2, 3]);
        assert_eq!(rig.numbers(2, 0), Vec::from_iter(0..50));
        assert!(!rig.machine(2).serving().unwrap().shards[0].partitions.is_offline(rig.id(0)));
        rig.until(|| files_of_topic(rig, 2).iter().any(|path| path.contains("damaged")));
    });
}

#[test]
fn a_leader_whose_disk_fails_hands_over() {
    scenario(&[&[1, 2, 3]], &[], |rig| {
        rig.fill((1, 0), 0..5, 100);
        rig.machine(1).disk().fail(|_, _| true);
        assert_eq!(rig.sim.block_on(rig.send((1, 0), (1, 5), 100, ALL)), Err(ErrorCode::KAFKA_STORAGE_ERROR));
        rig.until_led_by(2, 0);
        rig.fill((2, 0), 5..10, 100);
        assert_eq!((rig.numbers(3, 0), rig.in_sync(0)), (Vec::from_iter(0..10), vec![2, 3]));
    });
}

/// KIP-966.
#[test]
fn when_the_last_replica_in_sync_is_wiped_the_longest_log_leads() {
    scenario(&[&[1, 2, 3]], &[], |rig| {
        rig.fill((1, 0), 0..5, 100);
        stop(rig, 2);
        rig.fill((1, 0), 5..10, 100);
        stop(rig, 3);
        rig.machine(1).wipe();
        rig.until(|| rig.state(0).leader.is_none());
        [2, 3].into_iter().for_each(|node| rig.machine(node).start());
        rig.until(|| [2, 3].iter().all(|&node| rig.machine(node).serving().is_some()));
        rig.machine(1).start();
        rig.until(|| rig.in_sync(0) == [1, 2, 3]);
        assert_eq!([1, 2, 3].map(|node| rig.numbers(node, 0)), [0; 3].map(|_| Vec::from_iter(0..10)));
    });
}

/// KIP-966.
#[test]
fn an_eligible_replica_whose_folder_was_deleted_is_not_elected() {
    scenario(&[&[1, 2, 3], &[1, 2, 3]], &[("min.insync.replicas", "2")], |rig| {
        rig.fill((1, 0), 0..10, 100);
        [1, 2, 3].into_iter().for_each(|node| stop(rig, node));
        let (sim, disk) = (&rig.sim, rig.machine(2).disk());
        let files = sim.process(&disk).env().disk;
        let folder = format!("/data/{TOPIC}-0");
        for file in disk.files().into_iter().filter(|file| file.starts_with(&folder)) {
            sim.block_on(files.remove_file(&file)).unwrap();
        }
        sim.block_on(files.remove_dir(folder.as_ref())).unwrap();
        [2, 1].into_iter().for_each(|node| rig.machine(node).start());

        // The partition that never had a record is not in doubt.
        rig.until(|| rig.in_sync(1) == [1, 2]);
        assert_eq!(rig.state(0).leader, None);
        rig.machine(3).start();
        rig.until(|| rig.in_sync(0) == [1, 2, 3]);
        assert_eq!([1, 2, 3].map(|node| rig.numbers(node, 0)), [0; 3].map(|_| Vec::from_iter(0..10)));
    });
}

#[test]
fn a_crash_as_soon_as_a_missing_replica_is_made_afresh_does_not_hide_the_loss() {
    scenario_in("/data,/more", &[&[1, 2, 3], &[1, 2, 3]], &[("min.insync.replicas", "2")], |rig| {
        rig.fill((1, 0), 0..10, 100);
        [1, 2, 3].into_iter().for_each(|node| stop(rig, node));
        let name = format!("{TOPIC}-0");
        let folder = || files_of_topic(rig, 2).into_iter().find(|path| path.contains(&name));
        rig.machine(2).disk().remove_folder(Path::new(&folder().unwrap()).parent().unwrap());
        rig.machine(2).start();
        while folder().is_none() {
            rig.sim.run_steps(1);
        }
        rig.machine(2).kill();
        [2, 1].into_iter().for_each(|node| rig.machine(node).start());

        // The node is still trusted with its other partition.
        rig.until(|| rig.in_sync(1) == [1, 2]);
        assert_eq!(rig.state(0).leader, None);
        rig.machine(3).start();
        rig.until(|| rig.in_sync(0) == [1, 2, 3]);
        assert_eq!([1, 2, 3].map(|node| rig.numbers(node, 0)), [0; 3].map(|_| Vec::from_iter(0..10)));
    });
}

/// KIP-279.
#[test]
fn logs_that_unclean_elections_have_parted_twice_come_together() {
    scenario(&[&[1, 2]], &[("unclean.leader.election.enable", "true")], |rig| {
        rig.fill((1, 0), 0..2, 100);
        rig.machine(2).kill();
        for (node, numbers) in [(1, 10..15), (2, 20..22), (1, 30..31), (2, 40..42)] {
            rig.machine(node).start();
            rig.until(|| rig.machine(node).serving().is_some());
            rig.until_led_by(node, 0);
            for number in numbers {
                rig.sim.block_on(rig.send((node, 0), (-1, number), 100, ALL)).unwrap();
            }
            rig.machine(node).kill();
            rig.until(|| rig.state(0).leader.is_none());
        }
        rig.machine(2).start();
        rig.until_led_by(2, 0);
        rig.machine(1).start();
        rig.until(|| rig.in_sync(0) == [1, 2]);
        assert_eq!(rig.numbers(1, 0), [0, 1, 20, 21, 40, 41]);
    });
}

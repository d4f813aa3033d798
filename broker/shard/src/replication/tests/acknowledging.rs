//! When a producer is answered, and with what.

use futures_util::FutureExt;

use super::*;

const TWO_IN_SYNC: &[(&str, &str)] = &[("min.insync.replicas", "2")];

#[test]
fn an_acknowledged_record_is_durable_on_every_replica_and_soon_visible_there() {
    scenario(&[&[1, 2, 3]], &[], |rig| {
        for number in 0..20 {
            rig.fill((1, 0), number..number + 1, 100);
            let durable = [1, 2, 3].map(|node| rig.replica(node, 0).unwrap().log().durable_offset().0);
            assert_eq!(durable, [i64::from(number) + 1; 3]);
        }
        rig.sim.run_for(SECOND);
        assert_eq!([2, 3].map(|node| rig.replica(node, 0).unwrap().high_watermark()), [Offset(20); 2]);
    });
}

#[test]
fn followers_get_a_record_while_the_leaders_own_write_is_in_flight() {
    scenario(&[&[1, 2, 3]], &[], |rig| {
        rig.machine(1).disk().set_slowness(100_000);
        let mut sent = [ALL, ONE].map(|terms| Box::pin(rig.send((1, 0), (-1, 0), 100, terms)));
        let leader = rig.replica(1, 0).unwrap();
        rig.until(|| leader.follower_ends() == [(NodeId(2), Offset(2)), (NodeId(3), Offset(2))]);
        assert_eq!((leader.log().durable_offset(), leader.high_watermark()), (Offset(0), Offset(0)));
        assert!(sent.iter_mut().all(|answer| answer.now_or_never().is_none()));
    });
}

#[test]
fn an_idle_partition_is_on_no_list() {
    scenario(&[&[1, 2, 3]], &[], |rig| {
        rig.fill((1, 0), 0..3, 100);
        rig.sim.run_for(SECOND);
        let shards = &rig.machine(1).running().unwrap().shards;
        let ticks = || shards.iter().map(|shard| shard.replication.ticked_at.get()).collect::<Vec<_>>();
        let before = ticks();
        rig.sim.run_for(10 * SECOND);
        assert_eq!((ticks(), rig.in_sync(0)), (before, vec![1, 2, 3]));
    });
}

#[test]
fn a_follower_that_is_cut_off_times_producers_out_then_leaves_the_set_and_comes_back() {
    scenario(&[&[1, 2, 3]], TWO_IN_SYNC, |rig| {
        rig.isolate(3, &[1]);
        let hurried = Terms { timeout: SECOND, ..ALL };
        assert_eq!(rig.sim.block_on(rig.send((1, 0), (1, 0), 100, hurried)), Err(ErrorCode::REQUEST_TIMED_OUT));
        assert_eq!(rig.sim.block_on(rig.send((1, 0), (1, 1), 100, ONE)), Ok(1));
        assert_eq!((rig.replica(1, 0).unwrap().high_watermark(), rig.in_sync(0)), (Offset(0), vec![1, 2, 3]));

        // A repeat waits for its original.
        assert_eq!(rig.sim.block_on(rig.send((1, 0), (1, 0), 100, ALL)), Ok(0));
        rig.until(|| rig.in_sync(0) == [1, 2]);
        let leader = rig.machine(1).running().unwrap().shards[0].clone();
        let censuses = rig
            .sim
            .block_on(async move { leader.peers.everywhere(|it| async move { crate::Census::take(&it).await }).await });
        assert_eq!((rig.end(3, 0), censuses.iter().map(|census| census.under_replicated).sum()), (0, 1u64));

        rig.cluster.network.heal();
        rig.until(|| rig.in_sync(0) == [1, 2, 3]);
        assert_eq!(rig.numbers(3, 0), [0, 1]);
    });
}

#[test]
fn below_the_minimum_nothing_is_committed() {
    scenario(&[&[1, 2]], TWO_IN_SYNC, |rig| {
        rig.machine(2).kill();
        rig.until(|| !rig.replica(1, 0).unwrap().has_min_in_sync());
        assert_eq!(rig.sim.block_on(rig.send((1, 0), (1, 0), 100, ALL)), Err(ErrorCode::NOT_ENOUGH_REPLICAS));
        assert_eq!(rig.sim.block_on(rig.send((1, 0), (1, 0), 100, ONE)), Ok(0));
        rig.sim.run_for(5 * SECOND);
        assert_eq!(rig.replica(1, 0).unwrap().high_watermark(), Offset(0));
        rig.machine(2).start();
        rig.until(|| rig.replica(1, 0).unwrap().high_watermark() == Offset(1));
    });
}

#[test]
fn a_waiter_is_not_acknowledged_for_what_a_later_leader_put_in_its_place() {
    scenario(&[&[1, 2, 3]], TWO_IN_SYNC, |rig| {
        rig.fill((1, 0), 0..2, 100);
        rig.isolate(1, &[2, 3, CONTROLLER]);
        // It is not polled again until the old leader has the new one's records, all committed.
        let stranded = rig.send((1, 0), (-1, 666), 100, ALL);
        rig.until_led_by(2, 0);
        rig.fill((2, 0), 2..5, 100);
        rig.cluster.network.heal();
        rig.until(|| rig.replica(1, 0).unwrap().high_watermark() == Offset(5));
        assert_eq!(rig.sim.block_on(stranded), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        assert_eq!(rig.numbers(1, 0), [0, 1, 2, 3, 4]);
    });
}

#[test]
fn a_follower_that_reads_nothing_holds_up_no_other() {
    scenario(&[&[1, 2], &[1, 3]], &[], |rig| {
        rig.machine(3).pause();
        for number in 0..100 {
            rig.sim.block_on(rig.send((1, 1), (1, number), 200_000, ONE)).unwrap();
        }
        rig.fill((1, 0), 0..10, 200_000);
        assert_eq!(rig.end(3, 1), 0);
        rig.machine(3).resume();
        rig.until(|| rig.end(3, 1) == 100 && rig.in_sync(1) == [1, 3]);
    });
}

#[test]
fn two_leaders_that_are_both_out_of_memory_go_on_following_each_other() {
    scenario(&[&[1, 2], &[1, 2], &[2, 1], &[2, 1]], &[], |rig| {
        let places = [(1, 0), (1, 1), (2, 2), (2, 3)];
        let sends = (0..60).flat_map(|number| places.map(|place| rig.send(place, (1, number), 250_000, ALL)));
        let sends: Vec<_> = sends.collect();
        assert!(rig.machine(1).running().unwrap().shards.iter().any(|it| !it.partitions.store().unwrap().has_room()));
        for (at, answer) in sends.into_iter().enumerate() {
            assert_eq!(rig.sim.block_on(answer), Ok(at as i64 / 4));
        }
        assert_eq!([1, 2].map(|node| rig.total(node, |it| it.in_sync_shrinks)), [0, 0]);
    });
}

//! Transactions while nodes die.

use bobbin_cluster::{Command, Place, Reassignment, TopicRef};
use bobbin_coordinator::transactions::{Answer, Request};
use bobbin_protocol::ShardId;
use futures_util::future::join;

use super::*;
use crate::PartitionError;

/// Strikes the leader of a partition at evenly spread moments of a transaction, up to its last marker.
fn strike_at_each_stage(topic: &str, index: i32, strike: fn(&SimMachine)) {
    const STAGES: u32 = 12;
    in_both_protocols(|rig, producer| {
        let mut committed = vec![0];
        rig.run(producer.transact(0, true)).unwrap();
        for stage in 0..STAGES {
            rig.until_ended();
            let began = rig.sim.now();
            rig.run(producer.transact(-1, false)).unwrap();
            let length = (rig.sim.now() - began) * 3 / 2;
            rig.until_ended();
            let (number, is_commit) = (stage as i32 + 1, stage % 4 != 1);
            let saboteur = async {
                rig.sleep(length * stage / STAGES).await;
                strike(rig.machine(rig.state(topic, index).leader.unwrap()));
            };
            assert_eq!(rig.run(join(producer.transact(number, is_commit), saboteur)).0, Ok(()), "stage {stage}");
            committed.extend(is_commit.then_some(number));
            // The next transaction ends without the node that was struck, and so after this one.
            rig.run(producer.transact(-1, false)).unwrap();
            rig.recover();
            rig.until_ended();
            rig.assert_settled(&committed);
            assert_eq!(rig.offset(true), Ok(committed[committed.len() - 1].into()), "stage {stage}");
        }
    });
}

#[test]
fn a_transaction_outlives_its_coordinator() {
    strike_at_each_stage(TRANSACTIONS_TOPIC, 0, SimMachine::kill);
}

#[test]
fn a_transaction_outlives_a_leader_that_falls_silent() {
    strike_at_each_stage(TOPIC, 1, SimMachine::lose_power);
}

#[test]
fn a_transaction_outlives_the_coordinator_of_its_offsets() {
    strike_at_each_stage(OFFSETS_TOPIC, 0, SimMachine::kill);
}

#[test]
fn offsets_whose_coordinator_moves_while_they_are_checked_are_sent_again() {
    coordinated_on(&[1], |rig, producer| {
        rig.run(producer.add(named(OFFSETS_TOPIC, [0]))).unwrap();
        rig.machine(NodeId(1)).pause();
        let mover = async {
            let target = Some(vec![NodeId(2).into()]);
            let partitions = vec![(OFFSETS_TOPIC.into(), vec![Reassignment { index: 0, target }])];
            let command = Command::Reassign { partitions, allow_replication_factor_change: true };
            controller::ask(&rig.admin(), command, 10 * SECOND).await.unwrap();
            rig.sleep(SECOND).await;
            assert_eq!(rig.state(OFFSETS_TOPIC, 0).leader, Some(NodeId(2)));
            rig.machine(NodeId(1)).resume();
        };
        assert_eq!(rig.run(join(producer.commit_offset(7), mover)).0, Ok(()));
        rig.run(producer.end(true)).unwrap();
        rig.until_ended();
        assert_eq!(rig.offset(true), Ok(7));
    });
}

#[test]
fn an_open_transaction_outlives_the_whole_cluster() {
    in_both_protocols(|rig, producer| {
        rig.run(producer.transact(1, true)).unwrap();
        rig.run(producer.transact(2, false)).unwrap();
        rig.run(producer.write_with_offset(3)).unwrap();
        (1..=3).for_each(|node| rig.machine(NodeId(node)).lose_power());
        rig.recover();
        assert_eq!((rig.committed(1), rig.offset(false)), (vec![1], Ok(1)));
        rig.run(producer.end(true)).unwrap();
        rig.until_ended();
        rig.assert_settled(&[1, 3]);
        assert_eq!(rig.offset(true), Ok(3));
    });
}

#[test]
fn a_marker_waits_for_enough_replicas_and_is_written_once() {
    coordinated_on(&[1, 2], |rig, producer| {
        rig.run(controller::delete_topics(&rig.admin(), vec![TopicRef::Name(TOPIC.into())])).unwrap();
        rig.create(TOPIC, &[&[1, 2], &[2, 3], &[1, 2]]);
        rig.run(producer.write(1)).unwrap();
        rig.machine(NodeId(3)).lose_power();
        rig.run(producer.end(true)).unwrap();
        rig.sim.run_for(20 * SECOND);
        assert_eq!((rig.transaction_state(), rig.committed(0), rig.committed(1)), ("PrepareCommit", vec![1], vec![]));
        rig.cluster.start();
        rig.until_ended();
        rig.assert_settled(&[1]);
        assert_eq!(rig.partition(TOPIC, 1).high_watermark(), Offset(2));
    });
}

#[test]
fn a_coordinator_with_too_few_replicas_refuses_and_changes_nothing() {
    in_both_protocols(|rig, producer| {
        rig.run(producer.write(1)).unwrap();
        [2, 3].into_iter().for_each(|node| rig.machine(NodeId(node)).kill());
        rig.until(|| !rig.partition(TRANSACTIONS_TOPIC, 0).has_min_in_sync());
        let end = Request::End { producer: producer.current.get(), is_commit: true, is_v2: producer.is_v2 };
        let (shard, _) = rig.leader(TRANSACTIONS_TOPIC, 0).unwrap();
        let answer = rig.run(crate::transactions::submit(&shard, ID.into(), end));
        assert!(matches!(answer, Answer::Refused(ErrorCode::COORDINATOR_NOT_AVAILABLE)));
        rig.recover();
        rig.run(producer.end(false)).unwrap();
        rig.until_ended();
        rig.assert_settled(&[]);
    });
}

#[test]
fn a_coordinator_whose_write_failed_comes_back_though_no_request_arrives() {
    let rig = Rig::new();
    rig.run(rig.producer(ID, true).write(1)).unwrap();
    let (shard, route) = rig.leader(TRANSACTIONS_TOPIC, 0).unwrap();
    let failure = PartitionError::Log(bobbin_storage::LogError::BatchLargerThanSegment);
    shard.transactions.hosts.at(&shard, route).unwrap().write_failed(&failure);
    rig.sim.run_for(client::TIMEOUT + SECOND);
    rig.assert_settled(&[]);
}

#[test]
fn a_coordinator_that_moves_to_another_shard_loads_though_no_request_arrives() {
    let rig = Rig::with(0, &[1], &[]);
    rig.run(rig.producer(ID, true).write(1)).unwrap();
    let other = ShardId(1 - rig.leader(TRANSACTIONS_TOPIC, 0).unwrap().1.shard.0);
    let target = Some(vec![Place { node: NodeId(1), shard: Some(other) }]);
    let partitions = vec![(TRANSACTIONS_TOPIC.into(), vec![Reassignment { index: 0, target }])];
    let command = Command::Reassign { partitions, allow_replication_factor_change: false };
    rig.run(controller::ask(&rig.admin(), command, 10 * SECOND)).unwrap();
    rig.sim.run_for(client::TIMEOUT + SECOND);
    assert_eq!(rig.leader(TRANSACTIONS_TOPIC, 0).unwrap().1.shard, other);
    rig.assert_settled(&[]);
}

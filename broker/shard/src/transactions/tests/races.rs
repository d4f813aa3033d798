//! Writes, answers and markers that arrive in the wrong order.

use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use futures_util::future::join;

use super::*;
use crate::transactions::calls::Call;
use crate::transactions::link::{Answered, Asked};
use crate::transactions::marker;
use crate::wire::Purpose;

fn abort_of(producer: &Producer) -> Marker {
    let ProducerRef { id, epoch } = producer.current.get();
    Marker {
        producer: ProducerRef { id, epoch: epoch + i16::from(producer.is_v2) },
        coordinator_epoch: 0,
        is_commit: false,
    }
}

#[test]
fn a_marker_that_overtakes_the_coordinators_answer_voids_it_and_others_write_meanwhile() {
    in_both_protocols(|rig, producer| {
        rig.run(producer.add(named(TOPIC, [1]))).unwrap();
        rig.machine(NodeId(1)).pause();
        let (late, partition) = (producer.send(1, 0, 1), rig.partition(TOPIC, 1));
        let plain = BatchBuilder::new(Compression::None).push(0, Some(&7i32.to_be_bytes()), None, &[]).finish();
        let (plain, (shard, route)) = (rig.send(1, plain, 12, None), rig.leader(TOPIC, 1).unwrap());
        rig.sim.run_for(SECOND / 10);
        assert_eq!(partition.log().end_offset(), Offset(1));
        marker::append(&shard, route, abort_of(&producer), producer.is_v2).unwrap();
        rig.machine(NodeId(1)).resume();
        let refusal = if producer.is_v2 { ErrorCode::INVALID_PRODUCER_EPOCH } else { ErrorCode::INVALID_TXN_STATE };
        assert_eq!(rig.run(join(late, plain)), (Err(refusal), Ok(())));
        rig.sim.run_for(SECOND);
        assert_eq!((rig.committed(1), partition.last_stable_offset()), (vec![7], Offset(2)));
    });
}

#[test]
fn a_write_that_races_its_abort_never_stays_open() {
    in_both_protocols(|rig, producer| {
        let is_v2 = producer.is_v2;
        rig.cluster.network.delay(NodeId(1), NodeId(2), Duration::from_millis(3));
        let outcomes = (0..30).map(|round| {
            let producer = rig.producer(ID, is_v2);
            rig.run(producer.add(named(TOPIC, [1]))).unwrap();
            let batch = producer.batch(0, round);
            let write = async {
                rig.sleep(Duration::from_micros(20) * (round * round) as u32).await;
                rig.send(1, batch, if is_v2 { 12 } else { 11 }, Some(ID)).await
            };
            let abort = async {
                rig.sleep(Duration::from_millis(5)).await;
                producer.end(false).await
            };
            let (written, aborted) = rig.run(join(write, abort));
            assert_eq!(aborted, Ok(()));
            rig.until_ended();
            rig.assert_settled(&[]);
            written.is_ok()
        });
        assert_eq!(outcomes.collect::<BTreeSet<_>>().len(), 2, "some writes come in time, and some do not");
    });
}

#[test]
fn the_next_transactions_first_write_waits_for_the_markers_and_is_not_refused() {
    let rig = Rig::new();
    let producer = rig.producer(ID, true);
    for number in 0..20 {
        assert_eq!(rig.run(join(producer.send(0, 0, number), producer.send(1, 0, number))), (Ok(()), Ok(())));
        rig.run(producer.end(true)).unwrap();
    }
    rig.until_ended();
    assert_eq!(rig.committed(1), Vec::from_iter(0..20));
}

#[test]
fn a_batch_cannot_take_the_place_of_a_first_one_that_is_to_be_sent_again() {
    in_both_protocols(|rig, producer| {
        rig.run(producer.add(named(TOPIC, [1]))).unwrap();
        rig.cluster.network.cut(NodeId(2), NodeId(1));
        assert_eq!(rig.run(producer.send(1, 0, 0)), Err(ErrorCode::NOT_ENOUGH_REPLICAS));
        rig.recover();
        assert_eq!(rig.run(producer.send(1, 1, 1)), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        assert_eq!(rig.run(join(producer.send(1, 0, 0), producer.send(1, 1, 1))), (Ok(()), Ok(())));
    });
}

#[test]
fn the_word_of_a_coordinator_that_has_been_replaced_opens_nothing() {
    let rig = Rig::new();
    let producer = rig.producer(ID, false);
    rig.run(producer.add(named(TOPIC, [1]))).unwrap();
    let successors = Marker { coordinator_epoch: 1, ..abort_of(&producer) };
    assert_eq!(rig.write_marker(1, successors, false), Ok(()));
    assert_eq!(rig.run(producer.send(1, 0, 1)), Err(ErrorCode::NOT_ENOUGH_REPLICAS));
    assert_eq!(rig.write_marker(1, abort_of(&producer), false), Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED));
    rig.assert_settled(&[]);
}

/// KIP-1228.
#[test]
fn a_late_copy_of_a_marker_is_known_by_its_epoch_in_version_2() {
    let rig = Rig::new();
    let producer = rig.producer(ID, true);
    let late = abort_of(&producer);
    rig.run(producer.transact(1, false)).unwrap();
    rig.run(producer.write(2)).unwrap();
    assert_eq!(rig.write_marker(1, late, true), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    rig.run(producer.end(true)).unwrap();
    rig.until_ended();
    rig.assert_settled(&[2]);
}

#[test]
fn a_late_copy_of_a_marker_dies_with_its_channel_in_the_older_protocol() {
    let rig = Rig::new();
    let producer = rig.producer(ID, false);
    let ((coordinator, _), (_, route)) = (rig.leader(TRANSACTIONS_TOPIC, 0).unwrap(), rig.leader(TOPIC, 1).unwrap());
    let (from, to) = (coordinator.id, route.shard);
    let node = coordinator.metadata.image().node(NodeId(2)).unwrap().clone();
    let given_up =
        rig.run(crate::replication::connect(&coordinator, &node, Purpose::Transactions { from, to })).unwrap();
    let call = Call::Mark { partition: route.partition, epoch: route.epoch, marker: abort_of(&producer), is_v2: false };
    rig.run(producer.write(1)).unwrap();
    rig.run(producer.end(false)).unwrap();
    rig.run(producer.write(2)).unwrap();
    given_up.send(&Asked { number: 0, call }, Vec::new());
    assert!(rig.run(given_up.recv::<Answered>()).is_err());
    rig.run(producer.end(true)).unwrap();
    rig.until_ended();
    rig.assert_settled(&[2]);
}

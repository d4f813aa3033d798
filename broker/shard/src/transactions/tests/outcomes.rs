//! What consumers and producers see while nothing fails.

use bobbin_cluster::TopicRef;
use futures_util::future::{join, join_all};

use super::*;
use crate::produce::{self, Batch, Terms};
use crate::transactions::permit::MAX_PERMITS;

#[test]
fn consumers_see_what_was_committed_and_nothing_that_was_aborted() {
    in_both_protocols(|rig, producer| {
        for number in 1..=8 {
            rig.run(producer.transact(number, number % 3 != 2)).unwrap();
        }
        rig.until_ended();
        rig.assert_settled(&[1, 3, 4, 6, 7]);
        assert_eq!(rig.partition(TOPIC, 1).high_watermark(), Offset(16), "one marker for each transaction");
        assert_eq!(rig.offset(true), Ok(7));
    });
}

#[test]
fn an_open_transaction_hides_all_behind_it_until_its_end_wakes_the_fetch() {
    in_both_protocols(|rig, producer| {
        let other = rig.producer("other", producer.is_v2);
        rig.run(producer.write_with_offset(1)).unwrap();
        rig.run(other.write(2)).unwrap();
        rig.run(other.end(true)).unwrap();
        assert_eq!((rig.offset(false), rig.offset(true)), (Ok(-1), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT)));
        let began = rig.sim.now();
        let end_later = async {
            rig.sleep(SECOND).await;
            producer.end(true).await.unwrap();
        };
        let (found, ()) = rig.run(join(rig.fetch(1, Offset(0), 30 * SECOND), end_later));
        assert_eq!((found.last_stable_offset, found.records.is_empty()), (Offset(4), false));
        assert!((SECOND..2 * SECOND).contains(&(rig.sim.now() - began)));
        rig.until_ended();
        rig.assert_settled(&[1, 2]);
    });
}

#[test]
fn a_transaction_that_times_out_is_aborted_and_its_producer_fenced() {
    in_both_protocols(|rig, producer| {
        rig.run(producer.write_with_offset(1)).unwrap();
        rig.sim.run_for(client::TIMEOUT + SECOND);
        rig.assert_settled(&[]);
        assert_eq!(rig.offset(true), Ok(-1));
        assert_eq!(rig.run(producer.send(1, 1, 2)), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
        assert_eq!(rig.run(producer.commit_offset(2)), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
        assert!(rig.run(producer.end(true)).is_err());
        rig.assert_settled(&[]);
    });
}

#[test]
fn a_new_producer_aborts_what_the_last_one_left_open() {
    in_both_protocols(|rig, zombie| {
        rig.run(zombie.write_with_offset(1)).unwrap();
        let successor = rig.producer(ID, zombie.is_v2);
        assert_eq!(rig.run(zombie.send(1, 1, 2)), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
        rig.run(successor.transact(3, true)).unwrap();
        rig.until_ended();
        rig.assert_settled(&[3]);
    });
}

#[test]
fn a_write_outside_the_transaction_is_refused_as_its_version_expects() {
    let rig = Rig::new();
    let producer = rig.producer(ID, false);
    rig.run(producer.add(named(TOPIC, [2]))).unwrap();
    for index in [0, 1] {
        let send = |version, id| rig.run(rig.send(index, producer.batch(0, 1), version, id));
        assert_eq!(send(10, Some(ID)), Err(ErrorCode::INVALID_TXN_STATE));
        assert_eq!(send(11, Some(ID)), Err(ErrorCode::TRANSACTION_ABORTABLE));
        assert_eq!(send(12, Some("stranger")), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
        assert_eq!(send(12, None), Err(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED));
    }
    assert_eq!(rig.run(producer.commit_offset(1)), Err(ErrorCode::TRANSACTION_ABORTABLE));
    rig.assert_settled(&[]);
}

#[test]
fn without_verification_a_write_can_hang_until_an_operator_aborts_it() {
    let rig = Rig::with(0, &[1, 2, 3], &[("transaction.partition.verification.enable", "false")]);
    let producer = rig.producer(ID, false);
    rig.run(producer.send(1, 0, 1)).unwrap();
    assert_eq!(rig.partition(TOPIC, 1).last_stable_offset(), Offset(0));
    let marker = Marker { producer: producer.current.get(), coordinator_epoch: 0, is_commit: false };
    assert_eq!(rig.write_marker(1, marker, false), Ok(()));
    rig.assert_settled(&[]);
}

#[test]
fn pipelined_batches_keep_their_order_behind_the_one_that_waits() {
    in_both_protocols(|rig, producer| {
        rig.run(producer.add(named(TOPIC, [1]))).unwrap();
        let sends: Vec<_> = (0..5).map(|number| producer.send(1, number, number)).collect();
        assert_eq!(rig.run(join_all(sends)), [Ok(()); 5]);
        rig.run(producer.end(true)).unwrap();
        rig.until_ended();
        assert_eq!(rig.committed(1), [0, 1, 2, 3, 4]);
    });
}

#[test]
fn a_deleted_topic_does_not_keep_a_transaction_from_ending() {
    coordinated_on(&[1, 2], |rig, producer| {
        rig.run(producer.write(1)).unwrap();
        // The marker for partition 2 is still on its way when the topic goes.
        rig.cluster.network.cut(NodeId(1), NodeId(3));
        rig.run(producer.end(true)).unwrap();
        rig.sim.run_for(SECOND);
        assert_eq!(rig.transaction_state(), "PrepareCommit");
        rig.run(controller::delete_topics(&rig.admin(), vec![TopicRef::Name(TOPIC.into())])).unwrap();
        rig.recover();
        rig.until_ended();
        rig.create(TOPIC, &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]]);
        rig.run(rig.producer(ID, producer.is_v2).transact(2, true)).unwrap();
        rig.until_ended();
        rig.assert_settled(&[2]);
    });
}

#[test]
fn one_request_keeps_only_so_many_batches_waiting_and_all_of_one_producer() {
    let rig = Rig::new();
    let (producer, other) = (rig.producer(ID, true), rig.producer("other", true));
    let (shard, route) = rig.leader(TOPIC, 1).unwrap();
    let own = (0..=MAX_PERMITS as i32).map(|number| producer.batch(number, number));
    let batches = own.chain([other.batch(0, 0)]).map(|records| Batch { route, records }).collect();
    let terms = Terms { version: 12, wait_for_all: true, timeout: 30 * SECOND };
    let receipts = rig.run(produce::start(&shard, batches, terms, Some(ID.into())));
    let codes: Vec<_> = receipts.into_iter().map(|receipt| receipt.stored.err().map(|error| error.code())).collect();
    assert_eq!(codes[..MAX_PERMITS], [None; MAX_PERMITS]);
    assert_eq!(
        codes[MAX_PERMITS..],
        [ErrorCode::CONCURRENT_TRANSACTIONS, ErrorCode::INVALID_PRODUCER_ID_MAPPING].map(Some)
    );
}

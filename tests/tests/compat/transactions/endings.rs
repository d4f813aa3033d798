//! EndTxn, and the markers that follow it.

use std::time::{Duration, Instant};

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::{AddPartitionsToTxnRequest, ApiVersionsRequest, DeleteTopicsRequest, EndTxnRequest};
use bobbin_protocol::{ErrorCode, Request};
use bobbin_tests::Target;
use bobbin_tests::transactions::Protocol::{Older, V2};
use bobbin_tests::transactions::{ABORT, COMMIT, NO_PRODUCER, PROTOCOLS, TestProducer};

use super::{NOTHING, bumped, posing, producer, reader, router, topic};

#[test]
fn version_2_of_transactions_is_finalized() {
    let (client_software_name, client_software_version) = ("test".into(), "1".into());
    let request = ApiVersionsRequest { client_software_name, client_software_version, ..Default::default() };
    let answer = Target::get().connect().call(&request, 4).unwrap();
    let level = |name| answer.finalized_features.iter().find(|it| it.name == name).map(|it| it.max_version_level);
    assert_eq!([level("transaction.version"), level("group.version")], [Some(2), Some(1)]);
    assert!(answer.finalized_features_epoch >= 0);
}

#[test]
fn every_version_ends_a_transaction_in_all_of_its_partitions_with_one_marker_each() {
    for version in EndTxnRequest::VERSIONS {
        let (topic, mut producer) = (topic(3), producer(if version >= 5 { V2 } else { Older }));
        let mut markers = Vec::new();
        for (offset, is_commit, state) in [(0, ABORT, "CompleteAbort"), (2, COMMIT, "CompleteCommit")] {
            assert_eq!([0, 1].map(|partition| producer.write(&topic, partition, state)), [offset; 2]);
            let next = producer.try_end(is_commit, version).unwrap();
            assert_eq!(next, if version >= 5 { bumped(producer.current, 1) } else { NO_PRODUCER });
            if version >= 5 {
                producer.adopt(next);
            }
            producer.await_state(state);
            markers.push((offset + 1, producer.current, is_commit));
        }
        for reader in [0, 1].map(|partition| reader(&topic, partition)) {
            let found = reader.markers().into_iter().map(|(offset, it)| (offset, it.producer, it.is_commit));
            assert_eq!(found.collect::<Vec<_>>(), markers, "version {version}");
            assert_eq!((reader.committed(), reader.ends()), (vec!["CompleteCommit".to_owned()], (4, 4)));
        }
        assert_eq!(reader(&topic, 2).ends(), (0, 0));
    }
}

#[test]
fn a_partition_that_was_added_and_never_written_gets_its_marker() {
    let (topic, mut producer) = (topic(1), producer(Older));
    assert_eq!(producer.try_add(&topic, 0, 3), ErrorCode::NONE);
    producer.end(COMMIT);
    let (header, _) = reader(&topic, 0).batches().remove(0);
    assert!(header.is_control() && header.is_transactional());
    assert_eq!((header.producer(), header.base_sequence, header.record_count), (producer.current, -1, 1));
    assert_eq!(producer.write(&topic, 0, "first"), 1);
}

#[test]
fn the_older_protocol_repeats_an_outcome_and_refuses_its_opposite() {
    let (topic, mut producer) = (topic(1), producer(Older));
    assert_eq!([COMMIT, ABORT].map(|outcome| producer.try_end(outcome, 4)), [Err(ErrorCode::INVALID_TXN_STATE); 2]);
    for outcome in [COMMIT, ABORT] {
        producer.write(&topic, 0, "value");
        producer.decide(outcome);
        assert_eq!(producer.try_end(!outcome, 4), Err(ErrorCode::INVALID_TXN_STATE));
        assert_eq!(producer.try_end(outcome, 4), Ok(NO_PRODUCER));
        assert_eq!(producer.try_end(!outcome, 4), Err(ErrorCode::INVALID_TXN_STATE));
    }
    assert_eq!(reader(&topic, 0).markers().len(), 2);
}

#[test]
fn version_2_repeats_an_outcome_for_the_previous_epoch_alone() {
    for outcome in [COMMIT, ABORT] {
        let (topic, mut producer) = (topic(1), producer(V2));
        producer.write(&topic, 0, "value");
        let before = producer.clone();
        producer.end(outcome);
        assert_eq!(before.try_end(outcome, 5), Ok(producer.current));
        assert_eq!(before.try_end(!outcome, 5), Err(ErrorCode::INVALID_TXN_STATE));
        producer.write(&topic, 0, "next");
        assert_eq!(before.try_end(outcome, 5), Err(ErrorCode::PRODUCER_FENCED));
        assert_eq!(reader(&topic, 0).ends(), (2, 3));
        producer.end(outcome);
        assert_eq!(before.try_end(outcome, 5), Err(ErrorCode::PRODUCER_FENCED));
    }
}

#[test]
fn with_nothing_open_version_2_aborts_with_a_new_epoch_and_cannot_commit() {
    let (topic, mut producer) = (topic(1), producer(V2));
    for earlier in [None, None, Some(COMMIT), Some(ABORT)] {
        if let Some(outcome) = earlier {
            producer.write(&topic, 0, "value");
            producer.end(outcome);
        }
        let before = producer.clone();
        assert_eq!(producer.try_end(COMMIT, 5), Err(ErrorCode::INVALID_TXN_STATE), "after {earlier:?}");
        producer.end(ABORT);
        assert_eq!(producer.current, bumped(before.current, 1));
        assert_eq!(before.try_end(ABORT, 5), Ok(producer.current));
    }
    assert_eq!(reader(&topic, 0).markers().len(), 2);
}

#[test]
fn an_end_needs_the_id_and_the_epoch_of_its_transaction() {
    for protocol in PROTOCOLS {
        let (topic, mut producer) = (topic(1), producer(protocol));
        producer.write(&topic, 0, "value");
        let end = |producer: TestProducer| producer.try_end(COMMIT, protocol.version());
        let other = ProducerRef { id: producer.current.id + 1, ..producer.current };
        assert_eq!(end(posing(&producer, other)), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
        assert_eq!(end(posing(&producer, bumped(producer.current, 1))), Err(ErrorCode::PRODUCER_FENCED));
        let mut stranger = posing(&TestProducer::new(router(), protocol), producer.current);
        assert_eq!(end(stranger.clone()), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
        stranger.id = "".into();
        assert_eq!(end(stranger), Err(ErrorCode::INVALID_REQUEST));
        assert_eq!(reader(&topic, 0).committed(), NOTHING);
    }
}

#[test]
fn a_transaction_ends_though_one_of_its_topics_is_deleted() {
    for protocol in PROTOCOLS {
        let (kept, deleted, mut producer) = (topic(1), topic(1), producer(protocol));
        producer.write(&kept, 0, "kept");
        producer.write(&deleted, 0, "lost");
        let request = DeleteTopicsRequest { topic_names: vec![deleted.name], timeout_ms: 30_000, ..Default::default() };
        assert_eq!(Target::get().connect().call(&request, 5).unwrap().responses[0].error_code, ErrorCode::NONE);
        producer.end(COMMIT);
        assert_eq!(reader(&kept, 0).committed(), ["kept"]);
    }
}

#[test]
fn transactions_run_back_to_back_with_a_producer_that_changes_its_protocol() {
    let (topic, mut producer) = (topic(2), producer(Older));
    let mut expected = Vec::new();
    for round in 0..12 {
        if round % 3 == 0 {
            // Clients take a new epoch when they change over.
            producer.protocol = PROTOCOLS[round / 3 % 2];
            producer.adopt(producer.try_init(producer.current, 4).unwrap());
        }
        let (value, outcome) = (round.to_string(), round % 4 != 1);
        (0..2).for_each(|partition| _ = producer.write(&topic, partition, &value));
        producer.decide(outcome);
        expected.extend(outcome.then_some(value));
    }
    producer.await_state("CompleteCommit");
    assert_eq!([0, 1].map(|partition| reader(&topic, partition).committed()), [expected.clone(), expected]);
}

/// Kafka turns it away until the markers are written.
#[test]
fn the_next_transaction_is_held_rather_than_turned_away() {
    const HELD_FOR: Duration = Duration::from_secs(1);
    let (topic, mut producer) = (topic(4), producer(Older));
    let (_, mut connection) = router().find(producer.coordinator());
    let add = producer.add_request(&topic.name, &[0, 1, 2, 3]);
    for _ in 0..10 {
        producer.write(&topic, 0, "value");
        let sent = Instant::now();
        connection.send(&producer.end_request(COMMIT), 4).unwrap();
        connection.send(&add, 3).unwrap();
        assert_eq!(connection.receive::<EndTxnRequest>(4).unwrap().error_code, ErrorCode::NONE);
        let answer = connection.receive::<AddPartitionsToTxnRequest>(3).unwrap();
        match answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code {
            ErrorCode::CONCURRENT_TRANSACTIONS => assert!(Target::get().is_kafka() || sent.elapsed() >= HELD_FOR),
            code => assert_eq!(code, ErrorCode::NONE),
        }
    }
}

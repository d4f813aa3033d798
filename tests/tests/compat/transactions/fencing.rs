//! InitProducerId with a transactional id, timeouts, and what becomes of the producer that they replace.

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::*;
use bobbin_protocol::{ErrorCode, Request};
use bobbin_tests::transactions::Protocol::{Older, V2};
use bobbin_tests::transactions::{ABORT, COMMIT, NO_PRODUCER, PROTOCOLS, TestProducer};
use bobbin_tests::{Target, To, unique_name, wait_for};

use super::{NOTHING, bumped, posing, producer, reader, router, topic};

/// The default of `transaction.max.timeout.ms`.
const MAX_TIMEOUT_MS: i32 = 900_000;

/// What a fenced producer is told, by an API that has had PRODUCER_FENCED `since` some version.
fn fenced(version: i16, since: i16) -> ErrorCode {
    if version >= since { ErrorCode::PRODUCER_FENCED } else { ErrorCode::INVALID_PRODUCER_EPOCH }
}

#[test]
fn every_version_with_a_key_type_finds_the_coordinator_on_an_internal_topic() {
    let key = unique_name("transaction");
    let (id, mut connection) = router().find(To::Transaction(&key));
    let request = FindCoordinatorRequest { key: key.clone(), key_type: 1, coordinator_keys: vec![key] };
    for version in 1..=*FindCoordinatorRequest::VERSIONS.end() {
        let answer = connection.call(&request, version).unwrap();
        let found =
            answer.coordinators.first().map_or((answer.error_code, answer.node_id), |it| (it.error_code, it.node_id));
        assert_eq!(found, (ErrorCode::NONE, id), "version {version}");
    }
    let topics = connection.call(&MetadataRequest { topics: None, ..Default::default() }, 12).unwrap().topics;
    assert!(topics.iter().any(|it| it.name.as_deref() == Some("__transaction_state") && it.is_internal));
}

#[test]
fn a_transactional_id_keeps_its_producer_id_and_each_start_raises_the_epoch() {
    let producer = producer(Older);
    assert_eq!(producer.current.epoch, 0);
    for version in InitProducerIdRequest::VERSIONS {
        assert_eq!(producer.try_init(NO_PRODUCER, version), Ok(bumped(producer.current, version + 1)));
    }
    assert_ne!(super::producer(Older).current.id, producer.current.id);
}

#[test]
fn a_timeout_is_above_zero_and_at_most_the_maximum() {
    let mut producer = TestProducer::new(router(), Older);
    for timeout_ms in [-1, 0, MAX_TIMEOUT_MS + 1] {
        producer.timeout_ms = timeout_ms;
        assert_eq!(producer.try_init(NO_PRODUCER, 4), Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT), "{timeout_ms}");
    }
    assert_eq!(producer.describe().error_code, ErrorCode::TRANSACTIONAL_ID_NOT_FOUND);
    producer.timeout_ms = MAX_TIMEOUT_MS;
    assert_eq!(producer.started().describe().transaction_timeout_ms, MAX_TIMEOUT_MS);
}

/// KIP-360.
#[test]
fn a_producer_raises_its_own_epoch_and_may_ask_twice() {
    let producer = producer(Older);
    let first = producer.current;
    assert_eq!([(); 2].map(|()| producer.try_init(first, 4)), [Ok(bumped(first, 1)); 2]);
    assert_eq!(producer.try_init(bumped(first, 1), 4), Ok(bumped(first, 2)));
    for version in 3..=5 {
        for wrong in [first, bumped(first, 3), ProducerRef { id: first.id + 1, epoch: 2 }] {
            assert_eq!(producer.try_init(wrong, version), Err(fenced(version, 4)), "{wrong:?}");
        }
    }
    assert_eq!(producer.try_init(NO_PRODUCER, 4), Ok(bumped(first, 3)));
    assert_eq!(producer.try_init(bumped(first, 2), 4), Err(ErrorCode::PRODUCER_FENCED));
}

#[test]
fn a_producer_that_names_itself_to_a_coordinator_that_has_forgotten_it_starts_anew() {
    let given = TestProducer::new(router(), Older).try_init(ProducerRef { id: 1 << 40, epoch: 7 }, 4).unwrap();
    assert!(given.id != 1 << 40 && given.epoch == 0, "{given:?}");
}

#[test]
fn a_successor_aborts_the_open_transaction_and_the_zombie_can_do_nothing() {
    for protocol in PROTOCOLS {
        let (topic, group, mut zombie) = (topic(2), unique_name("group"), producer(protocol));
        zombie.write(&topic, 0, "abandoned");
        let mut successor = zombie.clone().started();
        assert_eq!(successor.current, bumped(zombie.current, 2));
        let (offset, marker) = reader(&topic, 0).markers()[0];
        assert_eq!((offset, marker.producer, marker.is_commit), (1, bumped(zombie.current, 1), ABORT));

        for partition in [0, 1] {
            assert_eq!(zombie.try_write(&topic, partition), Err(ErrorCode::INVALID_PRODUCER_EPOCH), "{protocol:?}");
        }
        for version in 0..=3 {
            assert_eq!(zombie.try_add(&topic, 1, version), fenced(version, 2));
        }
        for version in AddOffsetsToTxnRequest::VERSIONS {
            assert_eq!(zombie.try_add_offsets(&group, version), fenced(version, 2));
        }
        for version in EndTxnRequest::VERSIONS {
            assert_eq!([COMMIT, ABORT].map(|it| zombie.try_end(it, version)), [Err(fenced(version, 2)); 2]);
        }
        let offsets = zombie.offsets_request(&group, &topic, &[(0, 1)]);
        assert_eq!(zombie.try_send_offsets(&offsets, protocol.version()), [ErrorCode::INVALID_PRODUCER_EPOCH]);
        assert_eq!(zombie.try_init(zombie.current, 4), Err(ErrorCode::PRODUCER_FENCED));

        successor.write(&topic, 0, "redone");
        successor.end(COMMIT);
        assert_eq!(reader(&topic, 0).committed(), ["redone"]);
        assert_eq!(reader(&topic, 1).ends(), (0, 0));
    }
}

#[test]
fn a_successor_lets_a_decided_transaction_commit() {
    for protocol in PROTOCOLS {
        let (topic, mut producer) = (topic(1), producer(protocol));
        producer.write(&topic, 0, "decided");
        producer.decide(COMMIT);
        assert_eq!(producer.try_init(NO_PRODUCER, 4), Ok(bumped(producer.current, 1)));
        assert_eq!(reader(&topic, 0).committed(), ["decided"]);
    }
}

#[test]
fn a_producer_aborts_its_own_transaction_by_raising_its_epoch() {
    let (topic, mut producer) = (topic(1), producer(Older));
    producer.write(&topic, 0, "given up");
    producer.adopt(producer.try_init(producer.current, 4).unwrap());
    producer.write(&topic, 0, "redone");
    producer.end(COMMIT);
    assert_eq!(reader(&topic, 0).committed(), ["redone"]);
}

#[test]
fn a_transaction_that_times_out_is_aborted_and_its_late_commit_is_refused() {
    let topic = topic(2);
    let producers = [(Older, 0, ErrorCode::PRODUCER_FENCED), (V2, 1, ErrorCode::INVALID_TXN_STATE)];
    let producers = producers.map(|(protocol, partition, refusal)| {
        let mut producer = TestProducer::new(router(), protocol);
        producer.timeout_ms = 1500;
        let mut producer = producer.started();
        producer.write(&topic, partition, "too slow");
        (producer, partition, refusal)
    });
    for (mut producer, partition, refusal) in producers {
        assert_eq!(producer.await_state("CompleteAbort").producer_epoch, 1);
        assert_eq!(reader(&topic, partition).ends(), (2, 2));
        assert_eq!(reader(&topic, partition).committed(), NOTHING);
        assert_eq!(producer.try_write(&topic, partition), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
        let late = producer.try_end(COMMIT, producer.protocol.version());
        assert_eq!(late, Err(refusal), "{:?}", producer.protocol);

        producer.timeout_ms = MAX_TIMEOUT_MS;
        producer.adopt(producer.try_init(producer.current, 4).unwrap());
        producer.write(&topic, partition, "in time");
        producer.end(COMMIT);
        assert_eq!(reader(&topic, partition).committed(), ["in time"]);
    }
}

#[test]
#[ignore = "takes 32,766 durable writes, one after the other"]
fn a_producer_whose_epochs_run_out_gets_a_new_id_and_its_retry_is_still_known() {
    const LAST_EPOCH: i16 = i16::MAX - 1;
    let (topic, mut producer) = (topic(1), producer(V2));
    let (mut connection, request) = (Target::get().connect(), producer.init_request(NO_PRODUCER));
    for _ in 0..LAST_EPOCH {
        wait_for("an epoch", || (!connection.call(&request, 4).unwrap().error_code.is_error()).then_some(()));
    }
    let last = posing(&producer, bumped(producer.current, LAST_EPOCH));
    producer.adopt(last.current);
    producer.write(&topic, 0, "old id");
    producer.end(COMMIT);
    assert!(producer.current.id != last.current.id && producer.current.epoch == 0, "{:?}", producer.current);
    assert_eq!(last.try_end(COMMIT, 5), Ok(producer.current));
    assert_eq!(reader(&topic, 0).markers()[0].1.producer, bumped(last.current, 1));
    producer.write(&topic, 0, "new id");
    producer.end(COMMIT);
    assert_eq!(reader(&topic, 0).committed(), ["old id", "new id"]);
}

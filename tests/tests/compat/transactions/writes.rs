//! Which writes get into a transaction: AddPartitionsToTxn and Produce.

use std::collections::BTreeMap;

use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use bobbin_protocol::messages::add_partitions_to_txn_response::AddPartitionsToTxnTopicResult;
use bobbin_protocol::messages::produce_request::PartitionProduceData;
use bobbin_protocol::messages::{AddPartitionsToTxnRequest, ProduceRequest};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::records::{now_ms, produce_batch};
use bobbin_tests::transactions::Protocol::{Older, V2};
use bobbin_tests::transactions::{ABORT, COMMIT, PROTOCOLS, TestProducer};
use bobbin_tests::{Target, unique_name};

use super::{NOTHING, assert_stray, posing, producer, reader, router, topic};

/// Of one topic's partitions, by rising index.
fn codes(topics: &[AddPartitionsToTxnTopicResult]) -> Vec<ErrorCode> {
    let results = topics[0].results_by_partition.iter().map(|it| (it.partition_index, it.partition_error_code));
    BTreeMap::from_iter(results).into_values().collect()
}

fn add(producer: &TestProducer, topic: &Str, partitions: &[i32]) -> Vec<ErrorCode> {
    let answer = Target::get().connect().call(&producer.add_request(topic, partitions), 3).unwrap();
    codes(&answer.results_by_topic_v3_and_below)
}

#[test]
fn every_version_writes_in_a_transaction() {
    let topic = topic(1);
    for version in ProduceRequest::VERSIONS {
        let mut producer = producer(if version >= 12 { V2 } else { Older });
        if version < 12 {
            assert_eq!(producer.try_add(&topic, 0, version % 4), ErrorCode::NONE);
        }
        let offset = producer.try_produce(&topic, 0, producer.batch(0, &version.to_string()), version).unwrap();
        assert_eq!(reader(&topic, 0).ends(), (offset, offset + 1));
        producer.end(COMMIT);
    }
    assert_eq!(reader(&topic, 0).committed(), ProduceRequest::VERSIONS.map(|it| it.to_string()).collect::<Vec<_>>());
}

#[test]
fn the_older_protocol_cannot_write_to_a_partition_that_it_has_not_added() {
    let (topic, mut producer) = (topic(2), producer(Older));
    let refuses = |producer: &TestProducer, partition, sequence| {
        for version in 3..=11 {
            let refused = producer.try_produce(&topic, partition, producer.batch(sequence, "stray"), version);
            assert_stray(refused.unwrap_err(), version == 11);
        }
    };
    refuses(&producer, 0, 0);
    producer.write(&topic, 0, "added");
    refuses(&producer, 1, 0);
    producer.end(COMMIT);
    refuses(&producer, 0, 1);
    assert_eq!([0, 1].map(|partition| reader(&topic, partition).ends()), [(2, 2), (0, 0)]);
}

#[test]
fn in_version_2_a_late_write_cannot_join_the_next_transaction() {
    let (topic, mut producer) = (topic(2), producer(V2));
    producer.write(&topic, 0, "aborted");
    let late = producer.clone();
    producer.end(ABORT);
    producer.write(&topic, 0, "committed");
    assert_eq!([0, 1].map(|partition| late.try_write(&topic, partition)), [Err(ErrorCode::INVALID_PRODUCER_EPOCH); 2]);
    producer.end(COMMIT);
    assert_eq!([0, 1].map(|partition| reader(&topic, partition).ends()), [(4, 4), (0, 0)]);
}

#[test]
fn one_request_has_each_of_its_partitions_checked() {
    for protocol in PROTOCOLS {
        let (topic, mut producer) = (topic(4), producer(protocol));
        if protocol == Older {
            assert_eq!(add(&producer, &topic.name, &[0, 1, 3]), [ErrorCode::NONE; 3]);
        }
        let mut request = producer.produce_request(&topic, 0, producer.batch(0, "value"));
        let data = |index| PartitionProduceData { index, records: Some(producer.batch(0, "value").into()) };
        request.topic_data[0].partition_data = (0..4).map(data).collect();
        let answer = Target::get().connect().call(&request, protocol.produce_version()).unwrap();
        let refused = answer.responses[0].partition_responses.iter().filter(|it| it.error_code.is_error());
        let refused: Vec<_> = refused.inspect(|it| assert_stray(it.error_code, true)).map(|it| it.index).collect();
        assert_eq!(refused, Vec::from_iter((protocol == Older).then_some(2)));
        producer.end(COMMIT);
        let counts = [0, 1, 2, 3].map(|partition| reader(&topic, partition).committed().len());
        assert_eq!(counts, [1, 1, usize::from(protocol == V2), 1]);
    }
}

#[test]
fn batches_in_flight_keep_their_order_while_the_first_is_checked() {
    for protocol in PROTOCOLS {
        let (topic, mut producer, mut connection) = (topic(1), producer(protocol), Target::get().connect());
        if protocol == Older {
            assert_eq!(producer.try_add(&topic, 0, 3), ErrorCode::NONE);
        }
        for sequence in 0..5 {
            let request = producer.produce_request(&topic, 0, producer.batch(sequence, &sequence.to_string()));
            connection.send(&request, protocol.produce_version()).unwrap();
        }
        for offset in 0..5 {
            let answer = connection.receive::<ProduceRequest>(protocol.produce_version()).unwrap();
            let answer = &answer.responses[0].partition_responses[0];
            assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, offset));
        }
        producer.end(COMMIT);
        assert_eq!(reader(&topic, 0).committed(), ["0", "1", "2", "3", "4"]);
    }
}

#[test]
fn sequences_are_checked_inside_a_transaction_and_across_its_end() {
    for protocol in PROTOCOLS {
        let (topic, mut producer) = (topic(1), producer(protocol));
        let send = |producer: &TestProducer, sequence| {
            producer.try_produce(&topic, 0, producer.batch(sequence, "value"), protocol.produce_version())
        };
        producer.write(&topic, 0, "value");
        assert_eq!([0, 2].map(|it| send(&producer, it)), [Ok(0), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)]);
        producer.end(COMMIT);
        let next = if protocol == Older { 1 } else { 0 };
        if protocol == Older {
            assert_eq!(producer.try_add(&topic, 0, 3), ErrorCode::NONE);
        }
        assert_eq!(send(&producer, next + 1), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER), "{protocol:?}");
        assert_eq!(send(&producer, next), Ok(2));
    }
}

#[test]
fn only_version_2_demands_that_a_first_batch_has_sequence_0() {
    let (topic, older, newer) = (topic(1), producer(Older), producer(V2));
    assert_eq!(newer.try_produce(&topic, 0, newer.batch(5, "value"), 12), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(older.try_add(&topic, 0, 3), ErrorCode::NONE);
    assert_eq!(older.try_produce(&topic, 0, older.batch(5, "value"), 11), Ok(0));
}

#[test]
fn a_transactional_batch_needs_its_own_transactional_id() {
    for protocol in PROTOCOLS {
        let (topic, producer) = (topic(1), producer(protocol));
        let anonymous = produce_batch(&mut Target::get().connect(), &topic, 0, producer.batch(0, "value"));
        assert_eq!(anonymous.error_code, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
        let unknown = posing(&TestProducer::new(router(), protocol), producer.current);
        let other = posing(&producer, ProducerRef { id: 1 << 40, epoch: 0 });
        for stranger in [unknown, other] {
            assert_eq!(stranger.try_write(&topic, 0), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING), "{protocol:?}");
        }
        assert_eq!(reader(&topic, 0).ends(), (0, 0));
    }
}

#[test]
fn a_producer_cannot_write_around_its_open_transaction() {
    let (topic, mut producer) = (topic(1), producer(Older));
    producer.write(&topic, 0, "inside");
    let mut builder = BatchBuilder::new(Compression::None);
    let batch = builder.producer(producer.current.id, 0, 1).push(now_ms(), None, Some(b"outside"), &[]).finish();
    let answer = produce_batch(&mut Target::get().connect(), &topic, 0, batch);
    assert_eq!(answer.error_code, ErrorCode::INVALID_TXN_STATE);
    producer.end(ABORT);
    assert_eq!(reader(&topic, 0).committed(), NOTHING);
}

#[test]
fn partitions_are_added_all_or_none() {
    let (topic, producer) = (topic(2), producer(Older));
    let (unknown, skipped) = (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::OPERATION_NOT_ATTEMPTED);
    assert_eq!(add(&producer, &topic.name, &[-1, 0, 1, 2]), [unknown, skipped, skipped, unknown]);
    assert_eq!(add(&producer, &unique_name("absent"), &[0]), [unknown]);
    assert_eq!(add(&producer, &"__transaction_state".into(), &[0]), [ErrorCode::TOPIC_AUTHORIZATION_FAILED]);
    let stranger = posing(&TestProducer::new(router(), Older), producer.current);
    assert_eq!(stranger.try_add(&topic, 0, 3), ErrorCode::INVALID_PRODUCER_ID_MAPPING);
    assert_eq!(producer.describe().transaction_state, "Empty");
}

#[test]
fn the_versions_of_brokers_add_and_verify_for_several_transactions() {
    for version in 4..=5 {
        let (topic, first, second) = (topic(2), producer(Older), producer(Older));
        let entry = |producer: &TestProducer, verify_only, partitions: &[i32]| AddPartitionsToTxnTransaction {
            transactional_id: producer.id.clone(),
            producer_id: producer.current.id,
            producer_epoch: producer.current.epoch,
            verify_only,
            topics: vec![AddPartitionsToTxnTopic { name: topic.name.clone(), partitions: partitions.to_vec() }],
        };
        assert_eq!(first.try_add(&topic, 1, 3), ErrorCode::NONE);
        let transactions = vec![entry(&first, true, &[0, 1]), entry(&second, false, &[0])];
        let request = AddPartitionsToTxnRequest { transactions, ..Default::default() };
        let results = Target::get().connect().call(&request, version).unwrap().results_by_transaction;
        let of = |id: &Str| codes(&results.iter().find(|it| it.transactional_id == *id).unwrap().topic_results);
        assert_eq!(of(&first.id), [ErrorCode::TRANSACTION_ABORTABLE, ErrorCode::NONE]);
        assert_eq!(of(&second.id), [ErrorCode::NONE]);
        assert_eq!([first, second].map(|it| it.describe().topics.remove(0).partitions), [[1], [0]]);
    }
}

//! What `kafka-transactions` asks: DescribeTransactions, ListTransactions, DescribeProducers and WriteTxnMarkers
//! (KIP-664).

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use bobbin_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use bobbin_protocol::messages::*;
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::records::now_ms;
use bobbin_tests::transactions::Protocol::{Older, V2};
use bobbin_tests::transactions::{ABORT, COMMIT, LONG_TIMEOUT_MS, TestProducer};
use bobbin_tests::{Target, unique_name, wait_for};

use super::{NOTHING, bumped, producer, reader, topic};
use crate::describe_producers::producers_of;
use crate::produce::Partition;

#[test]
fn a_transaction_is_described_through_its_life() {
    let (topic, mut producer) = (topic(3), producer(V2));
    let empty = TransactionState {
        transactional_id: producer.id.clone(),
        transaction_state: "Empty".into(),
        transaction_timeout_ms: LONG_TIMEOUT_MS,
        transaction_start_time_ms: -1,
        producer_id: producer.current.id,
        ..Default::default()
    };
    assert_eq!(producer.describe(), empty);

    let before_ms = now_ms();
    producer.write(&topic, 2, "value");
    let transaction_start_time_ms = producer.describe().transaction_start_time_ms;
    assert!((before_ms..=now_ms()).contains(&transaction_start_time_ms));
    let begun = TransactionState { transaction_start_time_ms, ..empty.clone() };
    producer.write(&topic, 0, "value");
    let mut ongoing = producer.describe();
    ongoing.topics[0].partitions.sort_unstable();
    let topics = vec![TopicData { topic: topic.name.clone(), partitions: vec![0, 2] }];
    assert_eq!(ongoing, TransactionState { transaction_state: "Ongoing".into(), topics, ..begun.clone() });

    producer.end(COMMIT);
    let complete = TransactionState { transaction_state: "CompleteCommit".into(), producer_epoch: 1, ..begun };
    assert_eq!(producer.describe(), complete);
    assert_eq!(producer.started().describe(), TransactionState { producer_epoch: 2, ..empty });
}

#[test]
fn each_id_is_described_with_its_own_error() {
    let transactional_ids = vec![unique_name("absent"), producer(V2).id, "".into()];
    let request = DescribeTransactionsRequest { transactional_ids: transactional_ids.clone() };
    let expected = [ErrorCode::TRANSACTIONAL_ID_NOT_FOUND, ErrorCode::NONE, ErrorCode::INVALID_REQUEST];
    list(&ListTransactionsRequest::default(), 0);
    let states = Target::get().connect().call(&request, 0).unwrap().transaction_states;
    let found: Vec<_> = states.into_iter().map(|it| (it.transactional_id, it.error_code)).collect();
    assert_eq!(found, transactional_ids.into_iter().zip(expected).collect::<Vec<_>>());
}

fn list(request: &ListTransactionsRequest, version: i16) -> ListTransactionsResponse {
    wait_for("every coordinator to load", || {
        let answer = Target::get().connect().call(request, version).unwrap();
        (answer.error_code != ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).then_some(answer)
    })
}

#[test]
fn the_list_is_filtered_by_state_producer_duration_and_pattern() {
    let (topic, mut producers) = (topic(1), [V2, V2, Older].map(producer));
    producers[1..].iter_mut().for_each(|producer| _ = producer.write(&topic, 0, "value"));
    producers[2].end(ABORT);
    let states = |request: ListTransactionsRequest, version| -> Vec<Str> {
        let listed = list(&request, version).transaction_states;
        let entry = |own: &TestProducer| {
            listed.iter().find(|it| (&it.transactional_id, it.producer_id) == (&own.id, own.current.id))
        };
        producers.iter().filter_map(entry).map(|it| it.transaction_state.clone()).collect()
    };
    let all = ListTransactionsRequest::default;
    for version in ListTransactionsRequest::VERSIONS {
        assert_eq!(states(all(), version), ["Empty", "Ongoing", "CompleteAbort"]);
    }
    let in_states = |names: &[&'static str]| ListTransactionsRequest {
        state_filters: names.iter().map(|&name| name.into()).collect(),
        ..all()
    };
    assert_eq!(states(in_states(&["Ongoing", "Empty", "nonsense"]), 0), ["Empty", "Ongoing"]);
    assert_eq!(states(in_states(&["ongoing"]), 0), NOTHING);
    let known = ["PrepareCommit", "PrepareAbort", "CompleteCommit", "PrepareEpochFence", "Dead"];
    assert_eq!(list(&in_states(&[&known[..], &["ongoing"; 2]].concat()), 0).unknown_state_filters, ["ongoing"]);

    let producer_id_filters = vec![producers[2].current.id, producers[1].current.id, -5];
    let by_id = ListTransactionsRequest { producer_id_filters: producer_id_filters.clone(), ..all() };
    assert_eq!(states(by_id, 0), ["Ongoing", "CompleteAbort"]);
    assert_eq!(states(ListTransactionsRequest { producer_id_filters, ..in_states(&["Empty"]) }, 0), NOTHING);

    let older_than = |duration_filter| states(ListTransactionsRequest { duration_filter, ..all() }, 1);
    assert_eq!(older_than(3_600_000), ["Empty"], "an id that has begun nothing counts as old");
    wait_for("a millisecond to pass", || (older_than(0).len() == 3).then_some(()));

    let matching =
        |pattern: &str| ListTransactionsRequest { transactional_id_pattern: Some(Str::copy_from(pattern)), ..all() };
    let suffix = producers[1].id.strip_prefix("transaction").unwrap();
    assert_eq!(states(matching(&format!("[a-z]+{suffix}")), 2), ["Ongoing"]);
    assert_eq!(states(matching(suffix), 2), NOTHING, "a pattern must match the whole id");
    assert_eq!(states(matching(""), 2).len(), 3);
    assert_eq!(list(&matching("("), 2).error_code, ErrorCode::INVALID_REGULAR_EXPRESSION);
}

#[test]
fn a_partition_shows_where_a_transaction_starts_and_which_coordinator_ended_it() {
    let (partition, mut producer) = (Partition::new(&[]), producer(V2));
    let shown = || {
        let state = producers_of(&partition).remove(0);
        (state.producer_epoch, state.last_sequence, state.coordinator_epoch, state.current_txn_start_offset)
    };
    (0..2).for_each(|_| _ = producer.write(&partition.topic, 0, "value"));
    assert_eq!(shown(), (0, 1, -1, 0));
    producer.end(COMMIT);
    let (header, _) = reader(&partition.topic, 0).batches().remove(2);
    let coordinator_epoch = reader(&partition.topic, 0).markers()[0].1.coordinator_epoch;
    assert_eq!(shown(), (1, -1, coordinator_epoch, -1));
    assert!((header.max_timestamp..=now_ms()).contains(&producers_of(&partition)[0].last_timestamp));
    producer.write(&partition.topic, 0, "value");
    assert_eq!(shown(), (1, 0, coordinator_epoch, 3));
}

fn abort_marker(topic: &Str, partitions: &[i32], producer: ProducerRef, coordinator_epoch: i32) -> WritableTxnMarker {
    WritableTxnMarker {
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        transaction_result: ABORT,
        topics: vec![WritableTxnMarkerTopic { name: topic.clone(), partition_indexes: partitions.to_vec() }],
        coordinator_epoch,
        transaction_version: 0,
    }
}

/// Gives each partition's code, by rising index.
fn write(marker: WritableTxnMarker, version: i16) -> Vec<ErrorCode> {
    let request = WriteTxnMarkersRequest { markers: vec![marker] };
    let mut answer = Target::get().connect().call(&request, version).unwrap().markers.remove(0);
    assert_eq!(answer.producer_id, request.markers[0].producer_id);
    answer.topics[0].partitions.sort_by_key(|it| it.partition_index);
    answer.topics[0].partitions.iter().map(|it| it.error_code).collect()
}

#[test]
fn an_operator_aborts_a_transaction_in_one_partition() {
    for version in WriteTxnMarkersRequest::VERSIONS {
        for protocol in [Older, V2] {
            let (topic, mut producer) = (topic(2), producer(protocol));
            (0..2).for_each(|partition| _ = producer.write(&topic, partition, "hanging"));
            let codes = write(abort_marker(&topic.name, &[0, 2], producer.current, 0), version);
            assert_eq!(codes, [ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
            assert_eq!([0, 1].map(|partition| reader(&topic, partition).ends()), [(2, 2), (0, 1)]);
            assert_eq!(reader(&topic, 0).committed(), NOTHING);
        }
    }
}

#[test]
fn a_marker_from_an_older_producer_or_coordinator_ends_nothing() {
    let (topic, mut producer) = (topic(1), producer(Older).started());
    let abort = |producer, coordinator_epoch| write(abort_marker(&topic.name, &[0], producer, coordinator_epoch), 1);
    producer.write(&topic, 0, "committed");
    producer.end(COMMIT);
    let epoch = reader(&topic, 0).markers()[0].1.coordinator_epoch;
    producer.write(&topic, 0, "open");
    assert_eq!(abort(bumped(producer.current, -1), epoch), [ErrorCode::INVALID_PRODUCER_EPOCH]);
    assert_eq!(abort(producer.current, epoch - 1), [ErrorCode::TRANSACTION_COORDINATOR_FENCED]);
    assert_eq!(reader(&topic, 0).ends(), (2, 3));
    assert_eq!(abort(producer.current, epoch), [ErrorCode::NONE]);
    assert_eq!(reader(&topic, 0).ends(), (4, 4));
}

/// KIP-1228.
#[test]
fn a_marker_of_version_2_ends_only_a_transaction_of_an_earlier_epoch() {
    let (topic, mut producer) = (topic(1), producer(V2));
    producer.write(&topic, 0, "open");
    let abort = |producer| {
        write(WritableTxnMarker { transaction_version: 2, ..abort_marker(&topic.name, &[0], producer, 0) }, 2)
    };
    assert_eq!(abort(producer.current), [ErrorCode::INVALID_PRODUCER_EPOCH]);
    assert_eq!(reader(&topic, 0).ends(), (0, 1));
    assert_eq!([(); 2].map(|()| abort(bumped(producer.current, 1))), [[ErrorCode::NONE]; 2]);
    assert_eq!(reader(&topic, 0).committed(), NOTHING);
    assert!(reader(&topic, 0).ends().0 >= 2);
}

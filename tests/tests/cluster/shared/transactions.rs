use std::sync::RwLock;

use bobbin_protocol::messages::{DescribeTransactionsRequest, ListTransactionsRequest};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_tests::configs::{SET, TOPIC, alter};
use bobbin_tests::isolation::{READ_COMMITTED, TestReader, aborted_in, committed_values};
use bobbin_tests::transactions::{ABORT, COMMIT, NO_PRODUCER, PROTOCOLS, Protocol, TestProducer};
use bobbin_tests::{Router, TestTopic, wait_for};

use super::groups::home;
use super::{GONE, cluster};
use crate::partition::{MIN_IN_SYNC, Placed, await_state, hand_over, states};

/// A coordinator that moves may write its markers twice, which would shift the offsets that other tests expect.
static COORDINATORS: RwLock<()> = RwLock::new(());

fn router() -> Router {
    Router(cluster().address(1))
}

fn producer(protocol: Protocol) -> TestProducer {
    TestProducer::new(router(), protocol).started()
}

fn reader(topic: &TestTopic, partition: i32) -> TestReader<'_> {
    TestReader { router: router(), topic, partition }
}

#[test]
fn a_transaction_spans_the_brokers_and_each_of_them_refuses_a_stray_write() {
    let _still = COORDINATORS.read();
    let placed = [[1, 2, 3], [2, 3, 1], [3, 1, 2]].map(|replicas| Placed::create(cluster(), &replicas, &[]));
    for protocol in PROTOCOLS {
        let mut producer = producer(protocol);
        for (value, outcome) in [("committed", COMMIT), ("aborted", ABORT), ("committed", COMMIT)] {
            placed.iter().for_each(|it| _ = producer.write(&it.topic, 0, value));
            producer.decide(outcome);
        }
        producer.await_state("CompleteCommit");
        if protocol == Protocol::Older {
            let strays = placed.each_ref().map(|it| producer.try_write(&it.topic, 0));
            assert_eq!(strays, [Err(ErrorCode::TRANSACTION_ABORTABLE); 3]);
        }
        producer.clone().started();
        assert!(placed.iter().all(|it| producer.try_write(&it.topic, 0) == Err(ErrorCode::INVALID_PRODUCER_EPOCH)));
    }
    for it in &placed {
        assert_eq!(reader(&it.topic, 0).committed(), ["committed"; 4]);
        assert_eq!(reader(&it.topic, 0).ends(), (12, 12));
    }
}

#[test]
fn followers_and_a_new_leader_know_what_is_aborted_and_what_is_open() {
    let _still = COORDINATORS.read();
    let (placed, mut producer) = (Placed::create(cluster(), &[1, 2, 3], &[]), producer(Protocol::V2));
    let (topic, reader) = (&placed.topic, reader(&placed.topic, 0));
    producer.write(topic, 0, "aborted");
    producer.end(ABORT);
    producer.write(topic, 0, "open");
    for follower in [2, 3] {
        let answer = wait_for("the follower's high watermark", || {
            let mut answer = cluster().connect(follower).call(&reader.request(0, READ_COMMITTED), 12).unwrap();
            Some(answer.responses.remove(0).partitions.remove(0)).filter(|answer| answer.high_watermark == 3)
        });
        assert_eq!((answer.last_stable_offset, aborted_in(&answer)), (2, vec![(0, producer.current.id)]));
        assert!(committed_values(&answer).is_empty());
    }
    hand_over(cluster(), placed.named(), &[2, 3, 1]);
    producer.write(topic, 0, "after the move");
    assert_eq!(reader.ends(), (2, 4));
    hand_over(cluster(), placed.named(), &[3, 1, 2]);
    producer.end(COMMIT);
    assert_eq!(reader.committed(), ["open", "after the move"]);
}

#[test]
fn nothing_follows_a_transaction_until_its_last_marker_is_committed() {
    let _still = COORDINATORS.read();
    let short = Placed::create(cluster(), &[1, 2, GONE], &[(MIN_IN_SYNC, "3")]);
    let (sound, mut producer) = (Placed::create(cluster(), &[2, 3, 1], &[]), producer(Protocol::Older));
    producer.write(&sound.topic, 0, "first");
    assert_eq!(producer.try_add(&short.topic, 0, 3), ErrorCode::NONE);
    producer.decide(COMMIT);
    wait_for("the other marker", || (reader(&sound.topic, 0).committed() == ["first"]).then_some(()));
    assert_eq!(producer.describe().transaction_state, "PrepareCommit");

    let add = producer.add_request(&sound.topic.name, &[0]);
    let added = router().find(producer.coordinator()).1.call(&add, 3).unwrap().results_by_topic_v3_and_below;
    assert_eq!(added[0].results_by_partition[0].partition_error_code, ErrorCode::CONCURRENT_TRANSACTIONS);
    for (version, expected) in [(11, ErrorCode::NOT_ENOUGH_REPLICAS), (12, ErrorCode::CONCURRENT_TRANSACTIONS)] {
        let request = producer.produce_request(&sound.topic, 0, producer.batch(1, "early"));
        let answer = cluster().connect(2).call(&request, version).unwrap();
        assert_eq!(answer.responses[0].partition_responses[0].error_code, expected, "version {version}");
    }

    alter(&mut cluster().connect(1), (TOPIC, &short.topic.name), &[(SET, MIN_IN_SYNC, "2")]);
    producer.write(&sound.topic, 0, "second");
    producer.end(COMMIT);
    assert_eq!(reader(&sound.topic, 0).committed(), ["first", "second"]);
}

#[test]
fn an_open_transaction_follows_the_leader_of_its_partition_of_the_log() {
    let _moving = COORDINATORS.write();
    let (topic, mut producer) = (cluster().create_topic(1, 3, &[]), producer(Protocol::V2));
    let log = Str::from("__transaction_state");
    let partition = (&log, home(&producer.id, states(&mut cluster().connect(1), &log).len()));
    let lists = |id, producer: &TestProducer| {
        let request = ListTransactionsRequest { producer_id_filters: vec![producer.current.id], ..Default::default() };
        let answer = cluster().connect(id).call(&request, 0).unwrap();
        (!answer.error_code.is_error()).then_some(answer.transaction_states.len())
    };
    for round in 0..3 {
        producer.write(&topic, 0, &round.to_string());
        let (before, (old, mut connection)) = (producer.describe(), router().find(producer.coordinator()));
        let new = old % 3 + 1;
        await_state(&mut connection, partition, "all to be in sync", |state| state.isr_nodes.len() == 3);
        let epoch = hand_over(cluster(), partition, &[new, old, new % 3 + 1]);
        let describe = DescribeTransactionsRequest { transactional_ids: vec![producer.id.clone()] };
        wait_for("the old coordinator to go", || {
            let code = connection.call(&describe, 0).unwrap().transaction_states[0].error_code;
            (code == ErrorCode::NOT_COORDINATOR).then_some(())
        });
        assert_eq!(connection.call(&producer.end_request(ABORT), 5).unwrap().error_code, ErrorCode::NOT_COORDINATOR);
        assert_eq!(
            connection.call(&producer.init_request(NO_PRODUCER), 5).unwrap().error_code,
            ErrorCode::NOT_COORDINATOR
        );
        assert_eq!(producer.describe(), before);
        assert_eq!([old, new].map(|id| wait_for("a list", || lists(id, &producer))), [0, 1]);
        producer.end(COMMIT);
        assert_eq!(reader(&topic, 0).markers().pop().unwrap().1.coordinator_epoch, epoch);
    }
    assert_eq!(reader(&topic, 0).committed(), ["0", "1", "2"]);
}

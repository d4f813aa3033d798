//! Brokers of the test's own: what survives a restart, and the settings of transactions.

use bobbin_protocol::ErrorCode;
use bobbin_tests::isolation::{TestReader, group_offset};
use bobbin_tests::transactions::Protocol::{Older, V2};
use bobbin_tests::transactions::{ABORT, COMMIT, NO_PRODUCER, TestProducer};
use bobbin_tests::{Node, Router, unique_name, wait_for};

const FEW_PARTITIONS: &[(&str, &str)] =
    &[("transaction.state.log.num.partitions", "3"), ("offsets.topic.num.partitions", "3")];

fn survives(stop: fn(&mut Node), shards_after: &str) {
    let mut node = Node::start(FEW_PARTITIONS);
    let (topic, group) = (node.create_topic(2, &[]), unique_name("group"));
    let mut producers = [Older, V2, V2].map(|protocol| TestProducer::new(Router(node.address()), protocol).started());
    let write = |producer: &mut TestProducer, value| (0..2).for_each(|index| _ = producer.write(&topic, index, value));
    let [older, newer, deciding] = &mut producers;
    write(older, "aborted");
    older.end(ABORT);
    write(newer, "committed");
    newer.send_offset(&group, &topic, 0, 1);
    newer.end(COMMIT);
    write(older, "open");
    older.send_offset(&group, &topic, 0, 2);
    write(newer, "abandoned");
    write(deciding, "decided");
    let (described, undecided) = ([older.describe(), newer.describe()], deciding.clone());
    deciding.decide(COMMIT);

    stop(&mut node);
    node.restart(&[("num.shards", shards_after)]);

    let router = Router(node.address());
    producers.iter_mut().for_each(|producer| producer.router = router);
    let [older, newer, deciding] = &mut producers;
    let readers = [0, 1].map(|partition| TestReader { router, topic: &topic, partition });
    assert_eq!([older.describe(), newer.describe()], described);
    deciding.await_state("CompleteCommit");
    assert_eq!(super::posing(deciding, undecided.current).try_end(COMMIT, 5), Ok(deciding.current));
    assert_eq!(
        readers.map(|reader| (reader.ends().0, reader.committed())),
        [(); 2].map(|()| (4, vec!["committed".into()]))
    );
    let offsets = || [false, true].map(|require_stable| group_offset(&group, readers[0], require_stable));
    assert_eq!(offsets(), [Ok(1), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT)]);

    write(older, "resumed");
    older.end(COMMIT);
    newer.clone().started();
    assert_eq!(newer.try_write(&topic, 0), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    assert_eq!(readers.map(TestReader::committed), [["committed", "open", "decided", "resumed"]; 2]);
    assert_eq!(offsets(), [Ok(2); 2]);
}

#[test]
fn transactions_in_every_state_survive_a_clean_stop() {
    survives(Node::terminate, "2");
}

#[test]
fn transactions_in_every_state_survive_a_kill_and_another_shard_count() {
    survives(Node::kill, "3");
}

#[test]
fn a_transaction_times_out_across_a_restart_and_then_its_id_expires() {
    let mut node = Node::start(FEW_PARTITIONS);
    let (topic, mut producer) = (node.create_topic(1, &[]), TestProducer::new(Router(node.address()), V2));
    producer.timeout_ms = 1500;
    let mut producer = producer.started();
    producer.write(&topic, 0, "too slow");
    node.kill();
    node.restart(&[("transactional.id.expiration.ms", "200")]);
    producer.router = Router(node.address());
    wait_for("the id to expire", || {
        (producer.describe().error_code == ErrorCode::TRANSACTIONAL_ID_NOT_FOUND).then_some(())
    });
    let reader = TestReader { router: producer.router, topic: &topic, partition: 0 };
    assert!(reader.committed().is_empty() && reader.ends().0 >= 2);
    assert_eq!(producer.try_end(COMMIT, 5), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
}

#[test]
fn the_limit_on_timeouts_can_be_raised_and_the_check_of_writes_turned_off() {
    let settings = [("transaction.max.timeout.ms", "3600000"), ("transaction.partition.verification.enable", "false")];
    let node = Node::start(&[FEW_PARTITIONS, &settings].concat());
    let (topic, mut producer) = (node.create_topic(1, &[]), TestProducer::new(Router(node.address()), Older));
    let early = node.connect().call(&producer.init_request(NO_PRODUCER), 5).unwrap();
    assert_eq!(early.error_code, ErrorCode::NOT_COORDINATOR, "nobody has looked for a coordinator yet");
    producer.timeout_ms = 3_600_000;
    assert_eq!(producer.started().try_write(&topic, 0), Ok(0));
}

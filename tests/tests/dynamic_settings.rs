//! Broker settings and log levels that change while the broker runs. Each test has a broker of its own.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_tests::configs::*;
use bobbin_tests::records::{batch_of, fetch, now_ms, produce, produce_batch, records_in};
use bobbin_tests::{Node, TestTopic, wait_for};

const THIS_BROKER: Resource = (BROKER, "1");
const ALL_BROKERS: Resource = (BROKER, "");
const LOGGERS: Resource = (BROKER_LOGGER, "1");

/// Whether both partitions, one on each shard, take a record of this size. They must agree.
fn takes(node: &Node, topic: &TestTopic, value_bytes: usize) -> bool {
    let send = |index| produce_batch(&mut node.connect(), topic, index, batch_of(&[vec![0; value_bytes]])).error_code;
    let [first, second] = [0, 1].map(send);
    assert_eq!(first, second);
    first == ErrorCode::NONE
}

#[test]
fn settings_reach_the_topics_that_inherit_them_and_outlive_the_process() {
    const KEY: &str = "message.max.bytes";
    let mut node = Node::start(&[(KEY, "1000")]);
    let (inheriting, own) = (node.create_topic(2, &[]), node.create_topic(2, &[]));
    alter(&mut node.connect(), (TOPIC, &own.name), &[(SET, "max.message.bytes", "500")]);
    alter(&mut node.connect(), ALL_BROKERS, &[(SET, KEY, "2000")]);
    assert!(takes(&node, &inheriting, 1500) && !takes(&node, &inheriting, 2500));
    alter(&mut node.connect(), THIS_BROKER, &[(SET, KEY, "3000")]);
    // The first start replays the log's entries, and the second reads the snapshot that the first wrote.
    for _ in 0..2 {
        assert!(takes(&node, &inheriting, 2500) && !takes(&node, &own, 700));
        node.kill();
        node.restart(&[]);
    }
    assert!(takes(&node, &inheriting, 2500) && !takes(&node, &own, 700));
    alter(&mut node.connect(), THIS_BROKER, &[(DELETE, KEY, "")]);
    assert!(takes(&node, &inheriting, 1500) && !takes(&node, &inheriting, 2500));
    alter(&mut node.connect(), ALL_BROKERS, &[(DELETE, KEY, "")]);
    assert!(takes(&node, &inheriting, 700) && !takes(&node, &inheriting, 1500));
}

#[test]
fn a_bad_default_is_refused_even_while_the_brokers_own_value_hides_it() {
    let node = Node::start(&[]);
    alter(&mut node.connect(), THIS_BROKER, &[(SET, "log.roll.ms", "1000")]);
    let (_, message) = try_alter(&mut node.connect(), ALL_BROKERS, &[(SET, "log.roll.ms", "0")]).unwrap_err();
    assert!(message.contains("at least 1"), "{message}");
}

#[test]
fn a_shorter_backoff_wakes_the_cleaner() {
    let node = Node::start(&[("log.cleaner.backoff.ms", "3600000")]);
    let topic = node.create_topic(1, &[("internal.segment.bytes", "1500")]);
    let mut connection = node.connect();
    for _ in 0..4 {
        let batch = BatchBuilder::new(Compression::None).push(now_ms(), Some(b"key"), Some(&[7; 1000]), &[]).finish();
        assert_eq!(produce_batch(&mut connection, &topic, 0, batch).error_code, ErrorCode::NONE);
    }
    alter(
        &mut connection,
        ALL_BROKERS,
        &[(SET, "log.cleanup.policy", "compact"), (SET, "log.cleaner.backoff.ms", "50")],
    );
    wait_for("the cleaner", || (records_in(&fetch(&mut connection, &topic, 0, 0)).first()?.offset == 2).then_some(()));
}

#[test]
fn a_logger_has_its_own_level_or_its_parents_until_a_restart() {
    let mut node = Node::start(&[]);
    let (topic, mut connection) = (node.create_topic(1, &[]), node.connect());
    let mut produce_with = |edit| {
        alter(&mut connection, LOGGERS, &[edit]);
        produce(&mut connection, &topic, 0, &["a"]);
    };
    produce_with((SET, "bobbin.storage", "TRACE"));
    produce_with((SET, "bobbin.broker", "TRACE"));
    produce_with((SET, "bobbin.broker.api", "INFO"));
    produce_with((DELETE, "bobbin.broker.api", ""));
    produce_with((DELETE, "bobbin.broker", ""));
    produce_with((SET, "root", "TRACE"));
    shown(&mut connection, LOGGERS, "bobbin.shard.groups", "TRACE");
    node.terminate();
    let log = node.log().to_lowercase();
    let traced: Vec<_> = log.split("the log level of").map(|lines| lines.contains("sent produce")).collect();
    assert_eq!(traced, [false, false, true, false, true, false, true]);
    node.restart(&[]);
    shown(&mut node.connect(), LOGGERS, "root", "INFO");
}

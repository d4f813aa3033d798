//! The transactions in a golden folder, which must look the same on any date.

use bobbin_protocol::batch::ProducerRef;
use bobbin_tests::isolation::TestReader;
use bobbin_tests::transactions::{ABORT, COMMIT, Protocol, TestProducer};
use bobbin_tests::{Node, Router, wait_for};

use crate::{TIMESTAMP, topic};

/// Has committed and aborted transactions, and then one that no coordinator knows and so stays open.
pub const SETTLED: &str = "transactions";

/// Has a transaction that the coordinator aborts as soon as a later broker has loaded it.
pub const ABANDONED: &str = "abandoned";

/// Long enough for the survey that precedes the kill.
const ABANDONED_TIMEOUT_MS: i32 = 5000;

const STRANGER: ProducerRef = ProducerRef { id: 1 << 40, epoch: 0 };

fn producer(node: &Node, protocol: Protocol) -> TestProducer {
    TestProducer::new(Router(node.address()), protocol)
}

pub fn write_ended(node: &Node, protocol: Protocol) {
    let mut producer = producer(node, protocol).started();
    for (value, outcome) in [("aborted", ABORT), ("committed", COMMIT)] {
        producer.write_record(&topic(SETTLED), 0, TIMESTAMP, None, value);
        producer.end(outcome);
    }
}

pub fn write_open(node: &Node) {
    let mut stranger = producer(node, Protocol::Older);
    stranger.adopt(STRANGER);
    let batch = stranger.builder(0).push(TIMESTAMP, None, Some(b"open"), &[]).finish();
    stranger.try_produce(&topic(SETTLED), 0, batch, Protocol::Older.produce_version()).unwrap();

    let mut abandoning = producer(node, Protocol::V2);
    abandoning.timeout_ms = ABANDONED_TIMEOUT_MS;
    abandoning.started().write_record(&topic(ABANDONED), 0, TIMESTAMP, None, "abandoned");
}

pub fn ends(node: &Node, name: &'static str) -> (i64, i64) {
    TestReader { router: Router(node.address()), topic: &topic(name), partition: 0 }.ends()
}

pub fn check(node: &Node) {
    let committed = |name| TestReader { router: Router(node.address()), topic: &topic(name), partition: 0 }.committed();
    assert_eq!(committed(SETTLED), ["committed"; 2]);
    assert_eq!(ends(node, SETTLED), (8, 9));
    wait_for("the abandoned transaction's marker", || (ends(node, ABANDONED) == (2, 2)).then_some(()));
    assert!(committed(ABANDONED).is_empty());
}

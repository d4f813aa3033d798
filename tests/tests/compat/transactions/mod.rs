//! Transactions, in the older protocol (KIP-98) and in version 2 (KIP-890).

mod admin;
mod compaction;
mod endings;
mod fencing;
mod offsets;
mod reads;
mod restart;
mod writes;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::ProducerRef;
use bobbin_tests::isolation::TestReader;
use bobbin_tests::transactions::{Protocol, TestProducer};
use bobbin_tests::{Router, Target, TestTopic};

const NOTHING: [&str; 0] = [];

fn router() -> Router {
    Router(Target::get().address())
}

fn topic(partitions: i32) -> TestTopic {
    Target::get().create_topic(partitions, &[])
}

fn producer(protocol: Protocol) -> TestProducer {
    TestProducer::new(router(), protocol).started()
}

fn reader(topic: &TestTopic, partition: i32) -> TestReader<'_> {
    TestReader { router: router(), topic, partition }
}

fn bumped(producer: ProducerRef, by: i16) -> ProducerRef {
    ProducerRef { epoch: producer.epoch + by, ..producer }
}

/// The refusal of a write outside its transaction, at a version that `knows_abortable` or not. Kafka checks several
/// clients' writes in one request, and words every refusal for the version of the first.
#[track_caller]
fn assert_stray(code: ErrorCode, knows_abortable: bool) {
    let codes = [ErrorCode::INVALID_TXN_STATE, ErrorCode::TRANSACTION_ABORTABLE];
    if !(Target::get().is_kafka() && codes.contains(&code)) {
        assert_eq!(code, codes[usize::from(knows_abortable)]);
    }
}

/// The same transactional id, claiming to be `current`.
fn posing(producer: &TestProducer, current: ProducerRef) -> TestProducer {
    let mut impostor = producer.clone();
    impostor.adopt(current);
    impostor
}

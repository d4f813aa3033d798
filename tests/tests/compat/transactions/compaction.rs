//! Transactions in a compacted topic.

use std::ops::ControlFlow;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{BatchBuilder, Compression, for_each_record};
use bobbin_tests::records::{now_ms, produce_batch};
use bobbin_tests::transactions::Protocol::{Older, V2};
use bobbin_tests::transactions::{ABORT, COMMIT, TestProducer};
use bobbin_tests::{Target, TestTopic, wait_for};

use super::{producer, reader};

/// One partition. Markers bear the broker's time, so its segments roll by timestamps that lie ahead.
struct Table {
    topic: TestTopic,
    time_ms: i64,
}

impl Table {
    fn new(delete_retention_ms: &str) -> Table {
        let configs = [
            ("cleanup.policy", "compact"),
            ("segment.ms", "60000"),
            ("min.cleanable.dirty.ratio", "0"),
            ("delete.retention.ms", delete_retention_ms),
            ("message.timestamp.after.max.ms", "86400000000"),
        ];
        Table { topic: Target::get().create_topic(1, &configs), time_ms: now_ms() }
    }

    fn write(&self, producer: &mut TestProducer, key: &str, value: &str) -> i64 {
        producer.write_record(&self.topic, 0, self.time_ms, Some(key), value)
    }

    fn put(&self, key: &str, value: &str) -> i64 {
        let mut builder = BatchBuilder::new(Compression::None);
        let batch = builder.push(self.time_ms, Some(key.as_bytes()), Some(value.as_bytes()), &[]).finish();
        let answer = produce_batch(&mut Target::get().connect(), &self.topic, 0, batch);
        assert_eq!(answer.error_code, ErrorCode::NONE);
        answer.base_offset
    }

    fn roll(&mut self) {
        self.time_ms += 120_000;
        self.put("roll", "roll");
    }

    /// Of all but the records that roll, whether they are committed or not.
    fn values(&self) -> Vec<String> {
        let mut values = Vec::new();
        for (_, batch) in reader(&self.topic, 0).batches().iter().filter(|(header, _)| !header.is_control()) {
            let walked = for_each_record(batch, usize::MAX, |record| {
                values.push(String::from_utf8(record.value.unwrap().to_vec()).unwrap());
                ControlFlow::Continue(())
            });
            walked.unwrap();
        }
        values.retain(|value| value != "roll");
        values
    }

    fn committed(&self) -> Vec<String> {
        reader(&self.topic, 0).committed().into_iter().filter(|value| value != "roll").collect()
    }

    fn markers(&self) -> Vec<i64> {
        reader(&self.topic, 0).markers().iter().map(|(offset, _)| *offset).collect()
    }

    #[track_caller]
    fn await_values(&self, values: &[&str]) {
        wait_for(&format!("only {values:?} to be left"), || (self.values() == values).then_some(()));
    }

    /// Has the cleaner go over the whole log once more.
    fn clean_again(&mut self) {
        let offset = self.put("roll", "roll");
        self.put("roll", "roll");
        self.roll();
        wait_for("another pass", || {
            let batches = reader(&self.topic, 0).batches();
            batches.iter().all(|(header, _)| header.base_offset.0 != offset || header.record_count == 0).then_some(())
        });
    }
}

#[test]
fn aborted_records_go_and_never_replace_committed_ones() {
    let (mut table, mut producer) = (Table::new("3600000"), producer(V2));
    table.write(&mut producer, "a", "replaced");
    table.write(&mut producer, "b", "b");
    producer.end(COMMIT);
    table.write(&mut producer, "a", "a");
    producer.end(COMMIT);
    table.write(&mut producer, "a", "aborted");
    table.write(&mut producer, "c", "aborted");
    producer.end(ABORT);
    table.roll();
    table.await_values(&["b", "a"]);
    table.clean_again();
    assert_eq!(table.committed(), ["b", "a"]);
    assert_eq!(table.markers(), [2, 4, 7], "markers share keys, and wait for their horizon");
}

#[test]
fn nothing_is_cleaned_from_an_open_transaction_on() {
    let (mut table, mut producer) = (Table::new("3600000"), producer(Older));
    table.put("a", "replaced");
    table.put("a", "before");
    table.roll();
    table.write(&mut producer, "a", "open");
    table.put("b", "behind");
    table.put("b", "b");
    table.roll();
    table.await_values(&["before", "open", "behind", "b"]);
    producer.end(COMMIT);
    table.roll();
    table.await_values(&["open", "b"]);
    assert_eq!(table.committed(), ["open", "b"]);
}

#[test]
fn a_marker_goes_only_after_all_of_its_records() {
    let (mut table, mut producer) = (Table::new("0"), producer(Older));
    for (key, value, outcome) in
        [("a", "kept", COMMIT), ("b", "replaced", COMMIT), ("c", "aborted", ABORT), ("b", "b", COMMIT)]
    {
        table.write(&mut producer, key, value);
        producer.end(outcome);
    }
    wait_for("the markers without records to go", || {
        table.clean_again();
        assert_eq!(table.committed(), ["kept", "b"]);
        (table.markers() == [1, 7]).then_some(())
    });
    table.clean_again();
    assert_eq!((table.markers(), table.values()), (vec![1, 7], table.committed()));
    table.write(&mut producer, "d", "the sequence goes on");
}

#[test]
fn a_producers_last_marker_stays_as_an_empty_batch_and_still_fences() {
    let (mut table, mut producer) = (Table::new("0"), producer(V2));
    table.write(&mut producer, "a", "aborted");
    let zombie = producer.clone();
    producer.end(ABORT);
    wait_for("the marker to be emptied", || {
        table.clean_again();
        table.markers().is_empty().then_some(())
    });
    let (header, _) = reader(&table.topic, 0).batches().remove(0);
    assert_eq!((header.base_offset.0, header.producer(), header.record_count), (1, producer.current, 0));
    assert!(header.is_control());
    let late = zombie.builder(1).push(table.time_ms, Some(b"a"), Some(b"late"), &[]).finish();
    assert_eq!(zombie.try_produce(&table.topic, 0, late, 12), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
}

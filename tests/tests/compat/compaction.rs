//! Compacted topics, as a consumer sees them.

use bobbin_client::Connection;
use bobbin_protocol::batch::{BatchBuilder, BatchHeader, Compression, HEADER_BYTES, batches};
use bobbin_protocol::messages::InitProducerIdRequest;
use bobbin_protocol::{ErrorCode, Offset};
use bobbin_tests::records::{Consumed, fetch, now_ms, produce_batch, records_in};
use bobbin_tests::{Target, TestTopic, wait_for};
use bytes::Bytes;

const HOUR_MS: i64 = 3_600_000;

/// A compacted topic of one partition. Its segments roll by the timestamps of its records, which lie in the past.
struct Table {
    connection: Connection,
    topic: TestTopic,
    timestamp: i64,
}

impl Table {
    fn new(configs: &[(&str, &str)]) -> Table {
        let mut all = vec![("cleanup.policy", "compact"), ("segment.ms", "60000"), ("min.cleanable.dirty.ratio", "0")];
        all.retain(|(name, _)| configs.iter().all(|(given, _)| given != name));
        let topic = Target::get().create_topic(1, &[&all, configs].concat());
        Table { connection: Target::get().connect(), topic, timestamp: now_ms() - 10 * HOUR_MS }
    }

    fn batch(&mut self, builder: &mut BatchBuilder, records: &[(&str, Option<&str>)]) -> Bytes {
        for (key, value) in records {
            self.timestamp += 1;
            builder.push(self.timestamp, Some(key.as_bytes()), value.map(str::as_bytes), &[]);
        }
        builder.finish()
    }

    fn send(&mut self, batch: Bytes) -> i64 {
        let answer = produce_batch(&mut self.connection, &self.topic, 0, batch);
        assert_eq!(answer.error_code, ErrorCode::NONE);
        answer.base_offset
    }

    fn put(&mut self, records: &[(&str, Option<&str>)]) {
        let batch = self.batch(&mut BatchBuilder::new(Compression::None), records);
        self.send(batch);
    }

    /// Starts a new segment with one record.
    fn roll(&mut self, key: &str) {
        self.timestamp += 120_000;
        self.put(&[(key, Some("roll"))]);
    }

    fn read(&mut self) -> (Vec<BatchHeader>, Vec<Consumed>) {
        let (mut headers, mut records) = (Vec::<BatchHeader>::new(), Vec::new());
        loop {
            let next = headers.last().map_or(0, |header| header.last_offset().0 + 1);
            let answer = fetch(&mut self.connection, &self.topic, 0, next);
            assert_eq!((answer.error_code, answer.log_start_offset), (ErrorCode::NONE, 0));
            if next >= answer.high_watermark {
                return (headers, records);
            }
            records.extend(records_in(&answer));
            let bytes = answer.records.unwrap().into_bytes();
            assert!(!bytes.is_empty(), "a consumer is stuck at {next}");
            headers.extend(batches(&bytes).map(|batch| batch.unwrap().0));
        }
    }

    fn await_offsets(&mut self, offsets: &[i64]) -> (Vec<BatchHeader>, Vec<Consumed>) {
        wait_for(&format!("only offsets {offsets:?} to be left"), || {
            Some(self.read()).filter(|(_, records)| records.iter().map(|it| it.offset).eq(offsets.iter().copied()))
        })
    }
}

#[test]
fn the_latest_value_of_each_key_stays_under_every_codec() {
    for codec in Compression::ALL {
        let mut table = Table::new(&[]);
        let records = [("a", Some("1")), ("b", Some("2")), ("a", Some("3")), ("c", Some("4"))];
        let batch = table.batch(&mut BatchBuilder::new(codec), &records);
        table.send(batch);
        table.put(&[("c", Some("5"))]);
        let (_, before) = table.read();
        table.roll("b");
        let (headers, after) = table.await_offsets(&[1, 2, 4, 5]);
        assert_eq!(after[..3], [1, 2, 4].map(|at| before[at].clone()), "the active segment replaces nothing");
        let first = headers[0];
        assert_eq!((first.base_offset, first.last_offset(), first.compression()), (Offset(0), Offset(3), codec));
        assert_eq!((first.base_timestamp, first.max_timestamp), (before[1].timestamp, before[2].timestamp));
    }
}

#[test]
fn a_tombstone_gets_a_delete_horizon_and_keeps_its_timestamp() {
    let mut table = Table::new(&[("delete.retention.ms", "3600000")]);
    table.put(&[("a", Some("1"))]);
    table.put(&[("a", None), ("b", Some("2"))]);
    let (before_ms, (_, before)) = (now_ms(), table.read());
    table.roll("z");
    let (headers, after) = table.await_offsets(&[1, 2, 3]);
    assert_eq!(after[..2], before[1..]);
    assert!((before_ms..=now_ms()).contains(&(headers[0].delete_horizon().unwrap() - HOUR_MS)));
}

#[test]
fn a_tombstone_goes_once_its_horizon_has_passed() {
    let mut table = Table::new(&[("delete.retention.ms", "0")]);
    table.put(&[("a", Some("1")), ("b", Some("2"))]);
    table.put(&[("a", None)]);
    table.roll("y");
    wait_for("the value to go", || (table.read().1[0].offset == 1).then_some(()));
    table.roll("z");
    table.await_offsets(&[1, 3, 4]);
}

#[test]
fn a_producers_last_batch_stays_empty_and_its_retry_is_still_known() {
    let mut table = Table::new(&[]);
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let id = wait_for("a producer id", || {
        Some(table.connection.call(&request, 4).unwrap()).filter(|answer| !answer.error_code.is_error())
    })
    .producer_id;
    let [first, last] = [0, 2].map(|sequence| {
        table.batch(BatchBuilder::new(Compression::Gzip).producer(id, 0, sequence), &[("a", Some("1")); 2])
    });
    table.send(first);
    table.send(last.clone());
    table.put(&[("a", Some("2"))]);
    table.roll("z");
    let empty = table.await_offsets(&[4, 5]).0[0];
    assert_eq!((empty.base_offset, empty.last_offset()), (Offset(2), Offset(3)));
    assert_eq!((empty.producer_id, empty.producer_epoch, empty.base_sequence), (id, 0, 2));
    assert_eq!((empty.size_bytes, empty.record_count, empty.attributes), (HEADER_BYTES, 0, 0));
    assert_eq!((empty.base_timestamp, empty.max_timestamp), (-1, BatchHeader::parse(&last).unwrap().max_timestamp));
    assert_eq!(table.send(last), 2);
}

#[test]
fn records_within_the_minimum_lag_stay() {
    let mut table = Table::new(&[("min.compaction.lag.ms", "3600000")]);
    table.put(&[("a", Some("1")), ("a", Some("2"))]);
    table.timestamp = now_ms() - HOUR_MS / 2;
    table.put(&[("a", Some("3")), ("a", Some("4"))]);
    table.roll("z");
    table.await_offsets(&[1, 2, 3, 4]);
}

#[test]
fn the_maximum_lag_overrides_the_dirty_ratio() {
    let mut table = Table::new(&[("max.compaction.lag.ms", "60000"), ("min.cleanable.dirty.ratio", "1")]);
    table.put(&[("a", Some("1")), ("a", Some("2"))]);
    table.roll("z");
    table.await_offsets(&[1, 2]);
}

#[test]
fn compact_and_delete_does_both() {
    let mut table = Table::new(&[("cleanup.policy", "compact,delete"), ("retention.ms", "3600000")]);
    table.put(&[("old", Some("1"))]);
    table.timestamp = now_ms() - HOUR_MS / 2;
    wait_for("the old segment to go", || {
        (fetch(&mut table.connection, &table.topic, 0, 1).log_start_offset == 1).then_some(())
    });
    table.put(&[("a", Some("1")), ("a", Some("2"))]);
    table.roll("z");
    wait_for("the first value to go", || {
        (records_in(&fetch(&mut table.connection, &table.topic, 0, 1)).first()?.offset == 2).then_some(())
    });
}

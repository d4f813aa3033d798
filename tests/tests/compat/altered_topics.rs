//! A topic's settings take effect when they are altered, with no restart.

use std::collections::HashSet;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{BatchBuilder, BatchHeader, Compression, HEADER_BYTES};
use bobbin_tests::configs::{SET, TOPIC, alter};
use bobbin_tests::records::{batch_of, consume_all, fetch, now_ms, records_in};
use bobbin_tests::{Target, wait_for};
use bytes::Bytes;

use crate::produce::{Partition, batch_sized, timed};

const MINUTE_MS: i64 = 60_000;

/// Alters the topic, and returns once its partition runs by the new settings.
fn set(partition: &mut Partition, pairs: &[(&str, &str)]) {
    let edits: Vec<_> = pairs.iter().map(|&(key, value)| (SET, key, value)).collect();
    alter(&mut partition.connection, (TOPIC, &partition.topic.name), &edits);
    if Target::get().is_kafka() {
        // Kafka answers first. It applies changes in order, so once it leads a later topic, it has applied this one.
        Target::get().create_topic(1, &[]);
    }
}

/// Words in no order, so that an encoder that searches harder finds more.
fn prose() -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    let words = ["warp ", "weft ", "bobbin ", "shuttle ", "loom ", "thread ", "spindle ", "yarn "];
    (0..30_000).flat_map(|_| rng.choice(words).unwrap().bytes()).collect()
}

#[test]
fn compression_type() {
    let mut partition = Partition::new(&[]);
    for (name, codec) in [("zstd", Compression::Zstd), ("lz4", Compression::Lz4), ("producer", Compression::None)] {
        set(&mut partition, &[("compression.type", name)]);
        assert_eq!(BatchHeader::parse(&partition.store(batch_of(&["a"]))).unwrap().compression(), codec);
    }
}

#[test]
fn each_compression_level_changes_the_stored_bytes() {
    let prose = prose();
    // From the loosest to the tightest. Level 9 of lz4 is its fast encoder.
    for (codec, levels) in
        [("gzip", &["1", "4", "9"][..]), ("lz4", &["9", "3", "6", "17"]), ("zstd", &["-5", "3", "15"])]
    {
        let mut partition = Partition::new(&[("compression.type", codec)]);
        let mut store_at = |level: &&str| {
            set(&mut partition, &[(&format!("compression.{codec}.level"), level)]);
            partition.store(batch_of(&[&prose])).slice(HEADER_BYTES..)
        };
        let stored: Vec<Bytes> = levels.iter().map(&mut store_at).collect();
        assert_eq!(stored.iter().collect::<HashSet<_>>().len(), levels.len(), "{codec}");
        assert!(stored[0].len() > stored[levels.len() - 1].len(), "{codec}");
        let records = consume_all(&mut partition.connection, &partition.topic, 0);
        assert_eq!(records.iter().filter(|record| record.value.as_ref() == Some(&prose)).count(), levels.len());
    }
}

#[test]
fn message_timestamp_type() {
    let (mut partition, sent_ms) = (Partition::new(&[]), now_ms() - MINUTE_MS);
    assert_eq!(partition.produce(timed(Compression::None, &[sent_ms])).log_append_time_ms, -1);
    set(&mut partition, &[("message.timestamp.type", "LogAppendTime")]);
    let appended_ms = partition.produce(timed(Compression::None, &[sent_ms])).log_append_time_ms;
    assert!(appended_ms > sent_ms);
    let records = consume_all(&mut partition.connection, &partition.topic, 0);
    assert_eq!(records.iter().map(|record| record.timestamp).collect::<Vec<_>>(), [sent_ms, appended_ms]);
}

#[test]
fn message_timestamp_bounds() {
    for (key, shift_ms) in
        [("message.timestamp.before.max.ms", -MINUTE_MS), ("message.timestamp.after.max.ms", MINUTE_MS)]
    {
        let mut partition = Partition::new(&[]);
        let shifted = |minutes| timed(Compression::None, &[now_ms() + minutes * shift_ms]);
        assert_eq!(partition.produce(shifted(20)).error_code, ErrorCode::NONE);
        set(&mut partition, &[(key, "600000")]);
        assert_eq!(partition.produce(shifted(20)).error_code, ErrorCode::INVALID_TIMESTAMP, "{key}");
        assert_eq!(partition.produce(shifted(5)).error_code, ErrorCode::NONE, "{key}");
    }
}

#[test]
fn max_message_bytes() {
    let mut partition = Partition::new(&[]);
    for (limit, code) in [("999", ErrorCode::MESSAGE_TOO_LARGE), ("1000", ErrorCode::NONE)] {
        set(&mut partition, &[("max.message.bytes", limit)]);
        assert_eq!(partition.produce(batch_sized(1000)).error_code, code);
    }
}

/// Retention drops whole segments, so where it stops shows where they begin.
#[test]
fn segment_bytes_and_retention_bytes() {
    let mut partition = Partition::new(&[]);
    let large = || batch_sized(600_000);
    (0..3).for_each(|_| drop(partition.store(large())));
    set(&mut partition, &[("segment.bytes", "1048576")]);
    (0..3).for_each(|_| drop(partition.store(large())));
    set(&mut partition, &[("retention.bytes", "1000000")]);
    wait_for("all but two segments to go", || {
        (fetch(&mut partition.connection, &partition.topic, 0, 5).log_start_offset == 4).then_some(())
    });
}

/// Kafka sizes an index when it makes the segment, so this one is set from the start.
#[test]
fn a_full_index_closes_its_segment() {
    let mut partition = Partition::new(&[("segment.index.bytes", "40")]);
    (0..8).for_each(|_| drop(partition.store(batch_sized(100_000))));
    set(&mut partition, &[("retention.bytes", "100000")]);
    wait_for("a segment to go", || {
        (fetch(&mut partition.connection, &partition.topic, 0, 8).log_start_offset > 0).then_some(())
    });
}

#[test]
fn cleanup_policy() {
    let mut partition = Partition::new(&[("internal.segment.bytes", "1500"), ("min.cleanable.dirty.ratio", "0")]);
    for _ in 0..4 {
        partition
            .store(BatchBuilder::new(Compression::None).push(now_ms(), Some(b"key"), Some(&[7; 1000]), &[]).finish());
    }
    set(&mut partition, &[("cleanup.policy", "compact")]);
    assert_eq!(partition.produce(batch_of(&["no key"])).error_code, ErrorCode::INVALID_RECORD);
    wait_for("the older values to go", || {
        let records = records_in(&fetch(&mut partition.connection, &partition.topic, 0, 0));
        (records.first()?.offset == 2).then_some(())
    });
    set(&mut partition, &[("cleanup.policy", "delete")]);
    assert_eq!(partition.produce(batch_of(&["no key"])).error_code, ErrorCode::NONE);
}

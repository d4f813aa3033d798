//! Retention by time and by size, as clients see it.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_tests::records::{batch_of, fetch, now_ms, records_in};
use bobbin_tests::wait_for;

use crate::describe_producers::{batch_from, producers_of, state};
use crate::list_offsets::list_request;
use crate::produce::{Partition, batch_sized, timed};

const EARLIEST: i64 = -2;
const HOUR_MS: i64 = 3_600_000;
const ONE_HOUR: (&str, &str) = ("retention.ms", "3600000");
/// The least that Kafka allows. Each of these batches gets a segment of its own.
const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");
const LARGE_BATCH_BYTES: usize = 600_000;

pub fn start_offset(partition: &mut Partition) -> i64 {
    let request = list_request(&partition.topic, &[(0, EARLIEST)]);
    partition.connection.call(&request, 7).unwrap().topics[0].partitions[0].offset
}

#[track_caller]
fn wait_for_start(partition: &mut Partition, expected: i64) {
    wait_for("retention", || (start_offset(partition) >= expected).then_some(()));
    wait_for_a_whole_check();
    assert_eq!(start_offset(partition), expected);
}

/// The check that empties the first of these topics has ended by the time that another empties the second.
fn wait_for_a_whole_check() {
    for _ in 0..2 {
        let mut partition = Partition::new(&[("retention.ms", "0")]);
        partition.store(batch_of(&["value"]));
        wait_for("a retention check", || (start_offset(&mut partition) == 1).then_some(()));
    }
}

fn store_segment(partition: &mut Partition, timestamp: i64) {
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(timestamp, Some(b"key"), Some(&vec![0; LARGE_BATCH_BYTES]), &[]);
    assert_eq!(partition.produce(builder.finish()).error_code, ErrorCode::NONE);
}

#[test]
fn a_quiet_topic_empties_and_goes_on_from_its_end() {
    let (mut partition, old) = (Partition::new(&[ONE_HOUR]), now_ms() - 2 * HOUR_MS);
    assert_eq!(partition.produce(batch_from(7, 0, 0, old)).base_offset, 0);
    wait_for_start(&mut partition, 3);
    assert_eq!(fetch(&mut partition.connection, &partition.topic, 0, 3).high_watermark, 3);
    assert_eq!(fetch(&mut partition.connection, &partition.topic, 0, 2).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!(producers_of(&partition), [state(7, 0, 2, old)]);

    let answer = partition.produce(batch_from(7, 0, 3, now_ms()));
    assert_eq!((answer.base_offset, answer.log_start_offset), (3, 3));
    assert_eq!(records_in(&fetch(&mut partition.connection, &partition.topic, 0, 3)).len(), 3);
}

#[test]
fn a_segment_stays_while_its_largest_timestamp_is_young() {
    let (mut partition, now) = (Partition::new(&[ONE_HOUR]), now_ms());
    partition.store(timed(Compression::None, &[now - 3 * HOUR_MS, now, now - 2 * HOUR_MS]));
    wait_for_start(&mut partition, 0);
}

#[test]
fn a_young_segment_shields_the_old_ones_after_it() {
    let (mut partition, now) = (Partition::new(&[ONE_HOUR, SMALL_SEGMENTS]), now_ms());
    for age_hours in [3, 2, 0, 2, 2] {
        store_segment(&mut partition, now - age_hours * HOUR_MS);
    }
    wait_for_start(&mut partition, 2);
}

#[test]
fn records_without_timestamps_expire_by_when_they_were_written() {
    for (retention_ms, start) in [("3600000", 0), ("1", 1)] {
        let mut partition = Partition::new(&[("retention.ms", retention_ms)]);
        assert_eq!(partition.produce(timed(Compression::None, &[-1])).error_code, ErrorCode::NONE);
        wait_for_start(&mut partition, start);
    }
}

#[test]
fn retention_by_size_keeps_at_least_its_limit() {
    for (retention_bytes, start) in [("1200000", 2), ("1200001", 1), ("1", 3), ("0", 4)] {
        let mut partition = Partition::new(&[("retention.bytes", retention_bytes), SMALL_SEGMENTS]);
        for _ in 0..4 {
            assert_eq!(partition.produce(batch_sized(LARGE_BATCH_BYTES)).error_code, ErrorCode::NONE);
        }
        wait_for_start(&mut partition, start);
    }
}

#[test]
fn only_a_policy_with_delete_expires_records() {
    for (policy, retention_ms, start) in
        [("compact", "1", 0), ("", "1", 0), ("delete", "-1", 0), ("compact,delete", "1", 1)]
    {
        let mut partition = Partition::new(&[("cleanup.policy", policy), ("retention.ms", retention_ms)]);
        store_segment(&mut partition, now_ms() - HOUR_MS);
        wait_for_start(&mut partition, start);
    }
}

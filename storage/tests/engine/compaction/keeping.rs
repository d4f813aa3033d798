//! What a pass keeps, when it runs, and how what is left is read.

use std::ops::ControlFlow;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{self, BatchBuilder, Compression, HEADER_BYTES};
use bobbin_storage::{Compaction, LogError, Retention};

use super::{Case, EAGER, HOUR_MS, latest};
use crate::rig::{EPOCH, for_seeds, headers, request};

#[test]
fn the_latest_record_of_each_key_stays_and_small_segments_merge() {
    for_seeds(3, |seed| {
        let mut case = Case::new(seed, 8192);
        case.fill(300, 20, 50);
        case.clean_all();
        assert_eq!(case.stored(), latest(&case.written));
        assert!(case.rig.files_ending(".log").len() <= 3);
        assert_eq!(case.log.start_offset(), Offset(0));
        case.check_files();

        case.restart();
        case.rig.pause();
        assert_eq!((case.stored(), case.store.stats().compactions), (latest(&case.written), 0));
    });
}

#[test]
fn a_thinned_batch_keeps_its_identity_codec_and_headers() {
    for codec in Compression::ALL {
        let mut case = Case::new(1, 1 << 20);
        let mut builder = BatchBuilder::new(codec);
        builder.producer(7, 2, 40);
        for (timestamp, key) in [(900, "a"), (500, "b"), (600, "c"), (990, "a")] {
            builder.push(timestamp, Some(key.as_bytes()), Some(b"value"), &[("name", Some(b"text"))]);
        }
        case.produce(&builder.finish());
        case.put(&[("a", Some("later"))]);
        case.clean_all();
        assert_eq!(case.stored(), latest(&case.written));
        let bytes = case.rig.read_all(&case.log).unwrap();
        let it = headers(&bytes)[0];
        assert_eq!((it.base_offset, it.last_offset(), it.leader_epoch), (Offset(0), Offset(3), EPOCH));
        assert_eq!((it.producer_id, it.producer_epoch, it.base_sequence), (7, 2, 40));
        assert_eq!((it.compression(), it.record_count, it.max_timestamp), (codec, 2, 600));
        let has_header = |record: batch::Record| {
            assert!(record.headers.eq([(&b"name"[..], Some(&b"text"[..]))]));
            ControlFlow::Continue(())
        };
        batch::for_each_record(&bytes, usize::MAX, has_header).unwrap();
    }
}

#[test]
fn a_live_producers_last_batch_stays_as_a_bare_header() {
    let mut case = Case::new(1, 1 << 20);
    let now_ms = case.now_ms();
    for sequence in 0..2 {
        let mut builder = BatchBuilder::new(Compression::Lz4);
        case.produce(&builder.producer(7, 0, sequence).push(now_ms + 5, Some(b"a"), Some(b"old"), &[]).finish());
    }
    case.put(&[("a", Some("new"))]);
    case.rig.pause();
    case.clean_all();
    let left = headers(&case.rig.read_all(&case.log).unwrap());
    assert_eq!(left.iter().map(|it| (it.base_offset.0, it.record_count)).collect::<Vec<_>>(), [(1, 0), (2, 1)]);
    assert_eq!(
        (left[0].size_bytes, left[0].compression(), left[0].base_sequence),
        (HEADER_BYTES, Compression::None, 1)
    );
    let newest = case.rig.sim.block_on(case.log.max_timestamp(Offset(3))).unwrap();
    assert_eq!(newest.map(|found| found.offset), Some(Offset(2)));
}

#[test]
fn an_expired_producers_bare_header_goes_at_the_next_pass() {
    let mut case = Case::new(1, 1 << 20);
    let (mut builder, now_ms) = (BatchBuilder::new(Compression::None), case.now_ms());
    case.produce(&builder.producer(7, 0, 0).push(now_ms, Some(b"a"), Some(b"old"), &[]).finish());
    let producers_after_a_pass = |case: &mut Case| {
        case.put(&[("a", Some("new"))]);
        case.clean_all();
        headers(&case.rig.read_all(&case.log).unwrap()).iter().map(|it| it.producer_id).collect::<Vec<_>>()
    };
    assert_eq!(producers_after_a_pass(&mut case), [7, -1]);
    case.rig.sim.shift_wall_clock(case.rig.config.producer_expiry_ms);
    case.restart();
    assert_eq!(producers_after_a_pass(&mut case), [-1]);
}

#[test]
fn a_tombstone_stays_until_its_horizon_even_across_a_restart() {
    let mut case = Case::new(1, 1 << 20);
    case.put(&[("a", Some("1")), ("b", Some("2"))]);
    case.put(&[("a", None)]);
    let before_ms = case.now_ms();
    case.clean_all();
    assert_eq!(case.stored(), case.written[1..]);
    let horizon = headers(&case.rig.read_all(&case.log).unwrap())[1].delete_horizon().unwrap();
    assert!((before_ms..case.now_ms()).contains(&(horizon - HOUR_MS)));

    case.restart();
    case.rig.sim.shift_wall_clock(horizon - case.now_ms() - 1500);
    case.rig.pause();
    assert_eq!(case.offsets(), [1, 2]);
    case.rig.pause();
    case.rig.pause();
    assert_eq!((case.offsets(), case.store.stats().compactions), (vec![1], 1));
    let last = headers(&case.rig.sim.block_on(case.log.read(&request(Offset(2), 1000))).unwrap().concat());
    assert_eq!((last[0].record_count, last[0].last_offset()), (0, Offset(2)), "a reader reaches the end");
}

#[test]
fn the_dirty_ratio_and_the_minimum_lag_hold_a_pass_back() {
    let mut case = Case::new(1, 100);
    ["a", "b", "c", "d", "a"].iter().for_each(|key| case.put(&[(key, Some("1"))]));
    case.compact(Compaction { min_lag_ms: HOUR_MS, min_dirty_ratio: 0.4, ..EAGER });
    case.rig.pause();
    assert_eq!(case.store.stats().compactions, 0);
    case.rig.sim.shift_wall_clock(HOUR_MS);
    case.rig.pause();
    assert_eq!((case.store.stats().compactions, case.offsets()), (1, vec![0, 1, 2, 3, 4]), "4 is still active");

    case.compact(Compaction { min_dirty_ratio: 0.4, ..EAGER });
    ["e", "f"].iter().for_each(|key| case.put(&[(key, Some("1"))]));
    case.rig.pause();
    assert_eq!(case.offsets()[0], 0, "two segments of six are dirty");
    case.put(&[("g", Some("1"))]);
    case.rig.pause();
    assert_eq!(case.offsets()[0], 1);
}

#[test]
fn the_maximum_lag_overrides_the_ratio_and_rolls_a_quiet_log() {
    let mut case = Case::new(1, 1 << 20);
    case.compact(Compaction { max_lag_ms: HOUR_MS, min_dirty_ratio: 1.0, ..EAGER });
    case.put(&[("a", Some("1")), ("a", Some("2"))]);
    case.rig.pause();
    assert_eq!(case.offsets(), [0, 1]);
    case.rig.sim.shift_wall_clock(HOUR_MS);
    case.rig.pause();
    assert_eq!(case.offsets(), [1]);
    case.put(&[("b", Some("3"))]);
    case.rig.disk.power_loss();
    case.restart();
    assert_eq!(case.offsets(), [1, 2]);
}

#[test]
fn a_map_that_fills_within_a_batch_still_gets_through() {
    for_seeds(4, |seed| {
        let mut case = Case::new(seed, 2048);
        case.limit_map([0, 100][seed as usize % 2]);
        case.fill(25, 12, 20);
        case.clean_all();
        assert_eq!(case.stored(), latest(&case.written));
        assert!(case.store.stats().compactions > 10);
    });
}

#[test]
fn reads_and_time_lookups_cross_gaps_with_or_without_the_index() {
    let mut case = Case::new(1, 200_000);
    case.fill(300, 400, 600);
    case.clean_all();
    let kept = latest(&case.written);
    for _ in 0..2 {
        for from in (0..case.written.len() as i64).step_by(13) {
            let bytes = case.rig.sim.block_on(case.log.read(&request(Offset(from), 1))).unwrap().concat();
            let skipped = kept.iter().any(|it| (from..headers(&bytes)[0].base_offset.0).contains(&it.offset));
            assert!(headers(&bytes)[0].last_offset() >= Offset(from) && !skipped);
        }
        for timestamp in kept.iter().step_by(40).map(|entry| entry.timestamp) {
            let found = case.rig.sim.block_on(case.log.offset_for_time(timestamp, case.log.end_offset())).unwrap();
            let due = kept.iter().find(|entry| entry.timestamp >= timestamp);
            assert_eq!(found.map(|it| it.offset.0), due.map(|it| it.offset));
        }
        let indexes = case.rig.files_ending(".seek");
        assert!(!indexes.is_empty());
        indexes.iter().for_each(|path| case.rig.disk.flip_bit(path, 100));
        case.restart();
    }
}

#[test]
fn a_wrong_base_offset_is_caught_even_where_it_falls_into_a_gap() {
    for has_index in [true, false] {
        let mut case = Case::new(1, 1 << 20);
        let value = "v".repeat(10_000);
        for number in 0..12 {
            case.put(&[(&number.to_string(), Some(&value))]);
            case.put(&[("again", Some("1"))]);
        }
        case.clean_all();
        let path = case.rig.files_ending(".log").remove(0);
        let second_at = headers(&case.rig.disk.contents(&path))[0].size_bytes as u64;
        // Offset 2 becomes 3, which is as free as 1.
        case.rig.disk.flip_bit(&path, (second_at + 7) * 8);
        if !has_index {
            case.rig.disk.flip_bit(case.rig.files_ending(".seek").remove(0), 100);
        }
        case.restart();
        assert_eq!(headers(&case.rig.disk.contents(&path))[1].base_offset, Offset(3));
        let read = case.rig.sim.block_on(case.log.read(&request(Offset(1), 1)));
        assert!(matches!(read, Err(LogError::Damaged { .. })), "{read:?}");
    }
}

#[test]
fn merging_does_not_keep_old_records_from_retention() {
    let mut case = Case::new(1, 1 << 20);
    case.config.retention = Some(Retention { ms: 3 * HOUR_MS, bytes: -1 });
    for hour in 0..10 {
        case.put(&[(&hour.to_string(), Some("1"))]);
        case.clean_all();
        case.rig.sim.shift_wall_clock(HOUR_MS);
        case.rig.sim.run_for(case.rig.config.retention_check_interval);
    }
    assert_eq!(case.offsets(), [6, 7, 8, 9]);
}

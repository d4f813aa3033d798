use std::ops::ControlFlow;

use bytes::Bytes;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::compression::{Levels, compress};
use super::*;
use crate::{ErrorCode, LeaderEpoch, Offset};

const NOW_MS: i64 = 1_700_000_000_000;
const VERSION: i16 = 13;

#[derive(Clone, Debug, PartialEq)]
struct Owned {
    offset: i64,
    timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<Vec<u8>>)>,
}

fn read(batch: &[u8]) -> Result<Vec<Owned>, BatchError> {
    let mut records = Vec::new();
    for_each_record(batch, 1 << 20, |record| {
        let owned = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
        records.push(Owned {
            offset: record.offset.0,
            timestamp: record.timestamp,
            key: owned(record.key),
            value: owned(record.value),
            headers: record.headers.map(|(key, value)| (String::from_utf8_lossy(key).into(), owned(value))).collect(),
        });
        ControlFlow::Continue(())
    })?;
    Ok(records)
}

fn build(codec: Compression, records: &[Owned]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for record in records {
        let headers: Vec<_> = record.headers.iter().map(|(key, value)| (key.as_str(), value.as_deref())).collect();
        builder.push(record.timestamp, record.key.as_deref(), record.value.as_deref(), &headers);
    }
    builder.finish()
}

/// Keyless records with these timestamps.
fn timed(codec: Compression, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for &timestamp in timestamps {
        builder.push(timestamp, None, Some(&[7; 100]), &[]);
    }
    builder.finish()
}

fn three(codec: Compression) -> Bytes {
    timed(codec, &[NOW_MS - 20, NOW_MS - 10, NOW_MS - 30])
}

fn edited(batch: &[u8], edit: impl FnOnce(&mut BatchHeader, &mut Vec<u8>)) -> Bytes {
    let (mut header, mut bytes) = (BatchHeader::parse(batch).unwrap(), batch.to_vec());
    edit(&mut header, &mut bytes);
    header.seal(&mut bytes);
    bytes.into()
}

/// An uncompressed batch's records, well formed or not, under `codec`.
fn repacked(batch: &[u8], codec: Compression) -> Bytes {
    edited(batch, |header, bytes| {
        let plain = bytes.split_off(HEADER_BYTES);
        compress(codec, Levels::DEFAULT, &plain, bytes);
        header.attributes |= codec as i16;
    })
}

fn refusal(batch: impl Into<Bytes>, rules: &Rules) -> Option<ErrorCode> {
    validate(batch.into(), rules, VERSION, NOW_MS).err().map(|rejection| rejection.code)
}

#[track_caller]
fn accepted(batch: Bytes, rules: &Rules) -> Valid {
    let valid = validate(batch, rules, VERSION, NOW_MS).unwrap();
    assert_eq!(BatchHeader::parse(&valid.bytes), Ok(valid.header));
    assert_eq!(verify_crc(&valid.bytes), Ok(()));
    valid
}

#[test]
fn the_crc_is_castagnolis() {
    assert_eq!(crc32c(b"123456789"), 0xe306_9283);
}

#[test]
fn stamping_keeps_the_crc_and_moves_the_records() {
    let mut batch = three(Compression::None).to_vec();
    stamp(&mut batch[..16], Offset(40), LeaderEpoch(3));
    assert_eq!(verify_crc(&batch), Ok(()));
    let header = BatchHeader::parse(&batch[..HEADER_BYTES]).unwrap();
    assert_eq!((header.last_offset(), header.leader_epoch), (Offset(42), LeaderEpoch(3)));
    assert_eq!(read(&batch).unwrap()[1].offset, 41);
}

#[test]
fn the_last_sequence_wraps_to_zero() {
    let last =
        |base_sequence| BatchHeader { base_sequence, last_offset_delta: 2, ..Default::default() }.last_sequence();
    assert_eq!([-1, 0, i32::MAX - 2, i32::MAX - 1, i32::MAX].map(last), [-1, 2, i32::MAX, 0, 1]);
}

#[test]
fn splitting_ends_at_a_fragment() {
    let batch = three(Compression::None);
    let log = [&batch[..], &batch, &batch[..70]].concat();
    let split: Vec<_> = batches(&log).map(|batch| batch.map(|(_, bytes)| bytes)).collect();
    let fragment = BatchError::Truncated { needed_bytes: batch.len(), present_bytes: 70 };
    assert_eq!(split, [Ok(&batch[..]), Ok(&batch[..]), Err(fragment)]);
}

#[test]
fn a_good_batch_is_not_copied() {
    for codec in Compression::ALL {
        let batch = three(codec);
        for compression in [None, Some(codec)] {
            let valid = accepted(batch.clone(), &Rules { compression, ..Rules::default() });
            assert_eq!(valid.bytes.as_ptr_range(), batch.as_ptr_range());
        }
    }
}

#[test]
fn a_header_that_breaks_a_rule_is_an_invalid_record() {
    let edits: [fn(&mut BatchHeader); 7] = [
        |header| header.base_offset = Offset(1),
        |header| header.last_offset_delta = 1,
        |header| (header.record_count, header.last_offset_delta) = (0, -1),
        |header| (header.record_count, header.last_offset_delta) = (2, 1),
        |header| (header.record_count, header.last_offset_delta) = (i32::MAX, i32::MAX - 1),
        |header| header.attributes |= 0x20,
        |header| header.producer_id = 5,
    ];
    for (codec, edit) in Compression::ALL.into_iter().flat_map(|codec| edits.map(|edit| (codec, edit))) {
        let batch = edited(&three(codec), |header, _| edit(header));
        assert_eq!(refusal(batch, &Rules::default()), Some(ErrorCode::INVALID_RECORD));
    }
}

#[test]
fn there_must_be_exactly_one_whole_batch() {
    let (batch, rules) = (three(Compression::None), Rules::default());
    for length in 0..batch.len() {
        assert_eq!(refusal(batch.slice(..length), &rules), Some(ErrorCode::INVALID_RECORD));
    }
    assert_eq!(refusal(batch.repeat(2), &rules), Some(ErrorCode::INVALID_RECORD));
    assert_eq!(accepted([&batch[..], &batch[..30]].concat().into(), &rules).bytes, batch);
}

#[test]
fn a_flipped_bit_under_the_crc_is_corruption() {
    let batch = three(Compression::None);
    for at in 17..batch.len() {
        let mut damaged = batch.to_vec();
        damaged[at] ^= 0x40;
        assert_eq!(refusal(damaged, &Rules::default()), Some(ErrorCode::CORRUPT_MESSAGE));
    }
}

#[test]
fn size_counts_as_sent_and_after_recompression() {
    let batch = three(Compression::Gzip);
    let exact = Rules { max_batch_bytes: batch.len(), ..Rules::default() };
    assert_eq!(refusal(batch.clone(), &exact), None);
    for rules in [
        Rules { max_batch_bytes: batch.len() - 1, ..exact },
        Rules { compression: Some(Compression::None), ..exact },
        Rules { max_decompressed_bytes: 300, ..exact },
    ] {
        assert_eq!(refusal(batch.clone(), &rules), Some(ErrorCode::MESSAGE_TOO_LARGE));
    }
}

#[test]
fn only_compressed_records_have_a_size_limit_of_their_own() {
    let rules = |max_record_bytes| Rules { max_record_bytes, ..Rules::default() };
    assert_eq!(refusal(three(Compression::Lz4), &rules(107)), None);
    assert_eq!(refusal(three(Compression::Lz4), &rules(106)), Some(ErrorCode::INVALID_RECORD));
    assert_eq!(refusal(three(Compression::None), &rules(106)), None);
}

#[test]
fn untimely_records_are_named() {
    let rules = Rules { timestamp_before_max_ms: 10, timestamp_after_max_ms: 20, ..Rules::default() };
    let batch = timed(Compression::None, &[NOW_MS - 11, NOW_MS - 10, -1, NOW_MS + 20, NOW_MS + 21]);
    let rejection = validate(batch.clone(), &rules, VERSION, NOW_MS).unwrap_err();
    assert_eq!(rejection.code, ErrorCode::INVALID_TIMESTAMP);
    assert_eq!(rejection.record_errors.iter().map(|error| error.0).collect::<Vec<_>>(), [0, 4]);
    assert_eq!(refusal(batch, &Rules { log_append_time: true, ..rules }), None);
    assert_eq!(refusal(timed(Compression::None, &[-1]), &rules), None);
}

#[test]
fn a_refusal_names_a_bounded_number_of_records() {
    let rules = Rules { require_keys: true, ..Rules::default() };
    let rejection = validate(timed(Compression::Zstd, &[NOW_MS; 5000]), &rules, VERSION, NOW_MS).unwrap_err();
    assert_eq!((rejection.code, rejection.record_errors.len()), (ErrorCode::INVALID_RECORD, 1000));
    assert!(rejection.message.unwrap().starts_with("5000 "));
}

#[test]
fn a_false_max_timestamp_or_timestamp_type_is_repaired() {
    for codec in Compression::ALL {
        let edits: [fn(&mut BatchHeader); 2] = [|header| header.max_timestamp = -1, |header| header.attributes |= 0x08];
        for edit in edits {
            assert_eq!(
                accepted(edited(&three(codec), |header, _| edit(header)), &Rules::default()).bytes,
                three(codec)
            );
        }
    }
}

#[test]
fn log_append_time_replaces_every_timestamp() {
    let rules = Rules { log_append_time: true, ..Rules::default() };
    for codec in Compression::ALL {
        let valid = accepted(three(codec), &rules);
        assert!(valid.header.is_log_append_time());
        assert_eq!(read(&valid.bytes).unwrap().iter().map(|record| record.timestamp).collect::<Vec<_>>(), [NOW_MS; 3]);
        assert_eq!(refusal(valid.bytes, &rules), Some(ErrorCode::INVALID_TIMESTAMP));
    }
}

#[test]
fn stray_offsets_are_renumbered() {
    let first_offset_delta_at = HEADER_BYTES + 4;
    let stray = edited(&three(Compression::None), |_, bytes| bytes[first_offset_delta_at] = 18);
    assert_eq!(read(&stray).unwrap()[0].offset, 9);
    for codec in Compression::ALL {
        assert_eq!(accepted(repacked(&stray, codec), &Rules::default()).bytes, three(codec));
    }
}

#[test]
fn recompression_keeps_the_producer_and_honours_the_level() {
    let text: String = (0..5000u32).map(|number| number.pow(2).to_string()).collect();
    let batch =
        BatchBuilder::new(Compression::None).producer(7, 1, 9).push(NOW_MS, None, Some(text.as_bytes()), &[]).finish();
    for codec in [Compression::Gzip, Compression::Zstd] {
        let rules = Rules { compression: Some(codec), ..Rules::default() };
        let fast = accepted(batch.clone(), &Rules { gzip_level: 1, zstd_level: -5, ..rules }).header;
        let tight = accepted(batch.clone(), &Rules { gzip_level: 9, zstd_level: 9, ..rules }).header;
        assert!(tight.size_bytes < fast.size_bytes, "{codec}");
        assert_eq!((tight.producer_id, tight.producer_epoch, tight.base_sequence), (7, 1, 9));
    }
}

fn any_codec() -> impl Strategy<Value = Compression> {
    select(Compression::ALL.as_slice())
}

fn any_records() -> impl Strategy<Value = Vec<Owned>> {
    let bytes = || proptest::option::of(proptest::collection::vec(0..4u8, 0..80));
    let headers =
        proptest::collection::vec((select(["", "trace", "größe"].as_slice()).prop_map(String::from), bytes()), 0..3);
    proptest::collection::vec((0..NOW_MS, bytes(), bytes(), headers), 1..6).prop_map(|records| {
        let numbered = |(offset, (timestamp, key, value, headers))| Owned { offset, timestamp, key, value, headers };
        (0..).zip(records).map(numbered).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn records_survive_any_change_of_codec(records in any_records(), from in any_codec(), to in any_codec()) {
        let valid = accepted(build(from, &records), &Rules { compression: Some(to), ..Rules::default() });
        prop_assert_eq!(valid.header.compression(), to);
        prop_assert_eq!(read(&valid.bytes), Ok(records));
    }

    #[test]
    fn an_independent_codec_reads_our_records(records in any_records()) {
        let mut batch = build(Compression::None, &records);
        let theirs = kafka_protocol::records::RecordBatchDecoder::decode(&mut batch).unwrap().records;
        prop_assert_eq!(theirs.len(), records.len());
        for (theirs, ours) in theirs.iter().zip(&records) {
            prop_assert_eq!((theirs.offset, theirs.timestamp), (ours.offset, ours.timestamp));
            prop_assert_eq!((theirs.key.as_deref(), theirs.value.as_deref()), (ours.key.as_deref(), ours.value.as_deref()));
        }
    }

    /// The CRC is made to fit, so that the damage reaches the codecs and the record parser.
    #[test]
    fn whatever_passes_after_damage_is_readable(
        records in any_records(),
        codec in any_codec(),
        damages in proptest::collection::vec(any::<(Index, u8)>(), 32),
    ) {
        let (plain, packed) = (build(Compression::None, &records), build(codec, &records));
        for (at, byte) in damages {
            let inside = edited(&plain, |_, bytes| bytes[at.index(plain.len())] = byte);
            let mut outside = packed.to_vec();
            outside[at.index(packed.len())] = byte;
            let crc = crc32c(&outside[21..]);
            outside[17..21].copy_from_slice(&crc.to_be_bytes());
            for damaged in [repacked(&inside, codec), outside.into()] {
                let readable = read(&damaged).is_ok();
                let Ok(valid) = validate(damaged, &Rules::default(), VERSION, NOW_MS) else { continue };
                prop_assert!(readable && verify_crc(&valid.bytes).is_ok());
                let records = read(&valid.bytes).unwrap();
                prop_assert!(records.iter().map(|record| record.offset).eq(0..=valid.header.last_offset().0));
                prop_assert!(records.iter().all(|record| record.timestamp <= valid.header.max_timestamp));
            }
        }
    }
}

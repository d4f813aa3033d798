//! Compressed batches, in each framing that clients use, and the topic's say in the codec.

use std::io::Write;

use bobbin_protocol::batch::{BatchBuilder, BatchHeader, Compression, HEADER_BYTES};
use bobbin_protocol::messages::ProduceRequest;
use bobbin_protocol::{ErrorCode, Request};
use bobbin_tests::Target;
use bobbin_tests::records::{batch_of, consume_all, fetch_request, now_ms};
use bytes::Bytes;
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use crate::produce::{Partition, edited, timed};

/// Long enough for several blocks of every codec.
fn text() -> Vec<u8> {
    (0..30_000).flat_map(|number: u32| number.to_string().into_bytes()).collect()
}

fn holding(codec: Compression, value: &[u8]) -> Bytes {
    BatchBuilder::new(codec).push(now_ms(), None, Some(value), &[]).finish()
}

/// An uncompressed batch, with its records put through `pack`.
fn packed(batch: &[u8], codec: Compression, pack: impl FnOnce(&[u8]) -> Vec<u8>) -> Bytes {
    edited(batch, |header, bytes| {
        header.attributes |= codec as i16;
        *bytes = [&batch[..HEADER_BYTES], &pack(&batch[HEADER_BYTES..])].concat();
    })
}

fn lz4(frame: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn raw_snappy(plain: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(plain).unwrap()
}

#[test]
fn a_batch_keeps_its_bytes_unless_the_topic_names_another_codec() {
    let text = text();
    let named = Compression::ALL.map(|codec| (codec.name().replace("none", "uncompressed"), Some(codec)));
    for (setting, wanted) in named.into_iter().chain([("producer".to_owned(), None)]) {
        let mut partition = Partition::new(&[("compression.type", &setting)]);
        for codec in Compression::ALL {
            let sent = holding(codec, &text);
            let stored = partition.store(sent.clone());
            let wanted = wanted.unwrap_or(codec);
            assert_eq!(BatchHeader::parse(&stored).unwrap().compression(), wanted);
            assert!(wanted != codec || stored[16..] == sent[16..], "{codec} was rewritten under {setting}");
        }
        let records = consume_all(&mut partition.connection, &partition.topic, 0);
        assert_eq!(records.iter().filter(|record| record.value.as_ref() == Some(&text)).count(), 5, "{setting}");
    }
}

#[test]
fn every_framing_that_clients_use_is_accepted() {
    let plain = batch_of(&[text()]);
    let frame = || FrameInfo::new().block_size(BlockSize::Max64KB);
    let sized = frame().content_size(Some((plain.len() - HEADER_BYTES) as u64));
    let batches = [
        packed(&plain, Compression::Snappy, raw_snappy),
        packed(&plain, Compression::Lz4, |plain| lz4(sized, plain)),
        packed(&plain, Compression::Lz4, |plain| lz4(frame().block_checksums(true).content_checksum(true), plain)),
        packed(&plain, Compression::Lz4, |plain| lz4(frame().block_size(BlockSize::Max4MB), plain)),
        packed(&plain, Compression::Zstd, |plain| zstd::encode_all(plain, 1).unwrap()),
        packed(&plain, Compression::Zstd, |plain| {
            plain.chunks(50_000).flat_map(|part| zstd::bulk::compress(part, 1).unwrap()).collect()
        }),
    ];
    let mut partition = Partition::new(&[("compression.type", "uncompressed")]);
    for (index, batch) in batches.into_iter().enumerate() {
        assert!(partition.store(batch)[16..] == plain[16..], "framing {index}");
    }
}

#[test]
fn data_that_cannot_be_decompressed_is_an_unknown_server_error() {
    let plain = batch_of(&["a"]);
    let wrong_header_checksum = |plain: &[u8]| {
        let mut frame = lz4(FrameInfo::new(), plain);
        frame[6] ^= 1;
        frame
    };
    let mut batches = vec![
        packed(&plain, Compression::Lz4, |plain| lz4(FrameInfo::new().block_mode(BlockMode::Linked), plain)),
        packed(&plain, Compression::Lz4, wrong_header_checksum),
        edited(&plain, |header, _| header.attributes |= 5),
    ];
    batches.extend(
        Compression::ALL[1..].iter().map(|&codec| packed(&plain, codec, |_| b"\x08not compressed at all".into())),
    );
    let mut partition = Partition::new(&[]);
    for batch in batches {
        assert_eq!(partition.produce(batch.clone()).error_code, ErrorCode::UNKNOWN_SERVER_ERROR, "{batch:?}");
    }
    assert_eq!(partition.produce(plain).base_offset, 0);
}

#[test]
fn compressed_records_are_counted() {
    let mut partition = Partition::new(&[]);
    for codec in Compression::ALL {
        let one_too_few =
            |header: &mut BatchHeader, _: &mut _| (header.record_count, header.last_offset_delta) = (1, 0);
        let answer = partition.produce(edited(&timed(codec, &[1, 2]), one_too_few));
        assert_eq!(answer.error_code, ErrorCode::INVALID_RECORD, "{codec}");
    }
}

#[test]
fn compressed_records_with_stray_offsets_are_renumbered() {
    let first_offset_delta_at = HEADER_BYTES + 3;
    let stray = edited(&batch_of(&["a", "b"]), |_, bytes| bytes[first_offset_delta_at] = 18);
    // Kafka manages this only while it changes the codec.
    let mut partition = Partition::new(&[("compression.type", "gzip")]);
    partition.store(packed(&stray, Compression::Snappy, raw_snappy));
    let records = consume_all(&mut partition.connection, &partition.topic, 0);
    assert_eq!(records.iter().map(|record| record.offset).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn zstd_needs_produce_version_7() {
    let mut partition = Partition::new(&[]);
    for version in ProduceRequest::VERSIONS {
        let expected = if version < 7 { ErrorCode::UNSUPPORTED_COMPRESSION_TYPE } else { ErrorCode::NONE };
        assert_eq!(partition.produce_at(version, holding(Compression::Zstd, b"a")).error_code, expected, "v{version}");
    }
}

#[test]
fn zstd_in_an_old_produce_is_refused_before_a_second_batch_is() {
    let (mut partition, twice) = (Partition::new(&[]), Bytes::from(holding(Compression::Zstd, b"a").repeat(2)));
    assert_eq!(partition.produce_at(6, twice.clone()).error_code, ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
    assert_eq!(partition.produce_at(7, twice).error_code, ErrorCode::INVALID_RECORD);
}

#[test]
fn an_old_fetch_gets_zstd_as_it_is_stored() {
    let mut partition = Partition::new(&[("compression.type", "zstd")]);
    let stored = partition.store(batch_of(&["a"]));
    for version in [4, 9, 10] {
        let mut response = partition.connection.call(&fetch_request(&partition.topic, 0, 0), version).unwrap();
        let answer = response.responses.remove(0).partitions.remove(0);
        assert_eq!((answer.error_code, answer.records.unwrap().into_bytes()), (ErrorCode::NONE, stored.clone()));
    }
}

#[test]
fn the_size_limit_applies_as_sent_and_after_recompression() {
    let batch = holding(Compression::Gzip, &[0; 5000]);
    let limited = |setting| Partition::new(&[("max.message.bytes", "1000"), ("compression.type", setting)]);
    assert_eq!(limited("producer").produce(batch.clone()).error_code, ErrorCode::NONE);
    assert_eq!(limited("uncompressed").produce(batch).error_code, ErrorCode::MESSAGE_TOO_LARGE);
    assert_eq!(limited("gzip").produce(batch_of(&[[0; 5000]])).error_code, ErrorCode::MESSAGE_TOO_LARGE);
}

#[test]
fn a_topic_may_limit_each_decompressed_record() {
    let mut partition = Partition::new(&[("max.decompressed.message.bytes", "1007")]);
    assert_eq!(partition.produce(holding(Compression::Gzip, &[0; 1001])).error_code, ErrorCode::INVALID_RECORD);
    assert_eq!(partition.produce(holding(Compression::None, &[0; 1001])).error_code, ErrorCode::NONE);
    let each_at_the_limit = packed(&batch_of(&[[0; 1000]; 3]), Compression::Snappy, raw_snappy);
    assert_eq!(partition.produce(each_at_the_limit).error_code, ErrorCode::NONE);
}

/// Kafka has no limit on a whole batch, so this is not sent to it.
#[test]
fn a_bomb_costs_only_its_request() {
    if Target::get().is_kafka() {
        return;
    }
    let plain = batch_of(&["a"]);
    let four_gibibytes = |_: &[u8]| zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap().repeat(4096);
    let claims_four_gibibytes = |_: &[u8]| vec![0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0];
    let mut partition = Partition::new(&[]);
    let answer = partition.produce(packed(&plain, Compression::Zstd, four_gibibytes));
    assert_eq!(answer.error_code, ErrorCode::MESSAGE_TOO_LARGE);
    let answer = partition.produce(packed(&plain, Compression::Snappy, claims_four_gibibytes));
    assert_eq!(answer.error_code, ErrorCode::UNKNOWN_SERVER_ERROR);
    assert_eq!(partition.produce(plain).base_offset, 0);
}

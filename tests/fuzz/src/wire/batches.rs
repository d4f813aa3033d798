//! Record batches: validation, the four codecs, recompression and thinning. What a log takes must read back the same.
//!
//! ```text
//! input = rules: u8 | the topic's codec: u8 | level: u8 | sealing: u8 | a batch
//! ```

use std::ops::ControlFlow;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{
    self, BatchBuilder, BatchError, BatchHeader, Compression, Marker, OpenBatch, ProducerRef, Record, Rules,
    ThinnedBatch, Valid,
};

use crate::Target;
use crate::input::Input;

pub const TARGET: Target = Target {
    name: "batches",
    run,
    seeds,
    max_input_bytes: 4 << 10,
    // Several copies of a batch that decompresses to the limit, and the codecs' own state.
    base_memory_bytes: 4 << 20,
    mutations: 4000,
};

const MAX_DECOMPRESSED_BYTES: usize = 128 << 10;
const NOW_MS: i64 = 1_000_000;

/// A digest of a batch's records, whose offsets and times are listed.
#[derive(Debug, Default, PartialEq)]
struct Contents {
    offsets: Vec<Offset>,
    times: Vec<i64>,
    digest: u32,
}

fn run(input: &[u8]) {
    let mut input = Input(input);
    let (rules, is_sealed, mut sent) = (rules(&mut input), input.byte() != 0xff, input.0.to_vec());
    if is_sealed && let Ok(mut header) = BatchHeader::parse(&sent) {
        header.seal(&mut sent);
    }
    // A consumer's view, which nothing has validated.
    for (header, batch) in batch::batches(&sent).flatten() {
        _ = (header.last_offset(), header.last_sequence(), Marker::parse(&header, batch), read(batch));
    }
    if let Ok(valid) = batch::validate(sent.clone().into(), &rules, 13, NOW_MS) {
        check_stored(&sent, &valid, &rules);
    }
}

fn rules(input: &mut Input) -> Rules {
    let (flags, codec, level) = (input.byte(), usize::from(input.byte() % 8), i32::from(input.byte()));
    let is_set = |bit: u8| flags >> bit & 1 == 1;
    Rules {
        max_batch_bytes: if is_set(0) { 200 } else { 1 << 20 },
        max_record_bytes: if is_set(1) { 20 } else { 1 << 20 },
        max_decompressed_bytes: if is_set(2) { 100 } else { MAX_DECOMPRESSED_BYTES },
        require_keys: is_set(3),
        log_append_time: is_set(4),
        timestamp_before_max_ms: if is_set(5) { 1000 } else { i64::MAX },
        timestamp_after_max_ms: if is_set(6) { 1000 } else { i64::MAX },
        compression: Compression::ALL.get(codec).copied(),
        gzip_level: 1 + level % 9,
        lz4_level: 1 + level % 17,
        zstd_level: level % 8 - 3,
    }
}

fn check_stored(sent: &[u8], Valid { bytes, header }: &Valid, rules: &Rules) {
    assert_eq!((BatchHeader::parse(bytes), batch::verify_crc(bytes)), (Ok(*header), Ok(())));
    assert!(header.size_bytes == bytes.len() && bytes.len() <= rules.max_batch_bytes && !header.is_control());
    assert!(rules.compression.is_none_or(|codec| codec == header.compression()));
    assert_eq!(header.is_log_append_time(), rules.log_append_time);

    let claims_append_time = BatchHeader::parse(sent).is_ok_and(|header| header.is_log_append_time());
    let (sent, stored) = (read(sent).expect("it was accepted"), read(bytes).expect("what is stored can be read"));
    assert!(stored.offsets.iter().copied().eq((0..=header.last_offset().0).map(Offset)));
    assert_eq!((stored.offsets.len(), stored.digest), (sent.offsets.len(), sent.digest));
    // As in Kafka, such a claim is dropped, which uncovers the records' own times.
    if rules.log_append_time || !claims_append_time {
        let times: Vec<_> = sent.times.iter().map(|&time| if rules.log_append_time { NOW_MS } else { time }).collect();
        assert_eq!((&stored.times, header.max_timestamp), (&times, times.iter().copied().fold(-1, i64::max)));
    }

    let mut thinned = ThinnedBatch::new(header, header.delete_horizon());
    let open = OpenBatch::new(bytes, usize::MAX).expect("what is stored can be opened");
    open.records().for_each(|record| thinned.push(record.expect("what is stored can be read")));
    assert_eq!(read(&thinned.finish().1), Ok(stored));
}

fn read(batch: &[u8]) -> Result<Contents, BatchError> {
    let mut contents = Contents::default();
    // Numbering its records anew may have made a batch longer.
    batch::for_each_record(batch, 4 * MAX_DECOMPRESSED_BYTES, |Record { offset, timestamp, key, value, headers }| {
        contents.offsets.push(offset);
        contents.times.push(timestamp);
        for field in [key, value].into_iter().chain(headers.flat_map(|(key, value)| [Some(key), value])) {
            contents.digest = contents.digest.rotate_left(5) ^ field.map_or(1, batch::crc32c);
        }
        ControlFlow::Continue(())
    })?;
    Ok(contents)
}

fn seeds() -> Vec<Vec<u8>> {
    let producer = ProducerRef { id: 7, epoch: 1 };
    let mut batches = vec![Marker { producer, coordinator_epoch: 2, is_commit: true }.to_batch(NOW_MS)];
    for codec in Compression::ALL {
        let mut builder = BatchBuilder::new(codec);
        batches.push(builder.push(NOW_MS, Some(b"k"), None, &[]).finish());
        builder.in_transaction(Some(producer)).producer(producer.id, producer.epoch, 5);
        builder.push(NOW_MS, Some(b"key"), Some(&b"value ".repeat(30)), &[("a", Some(b"b")), ("", None)]);
        batches.push(builder.push(NOW_MS - 5000, None, Some(b""), &[]).push(-1, Some(b""), None, &[]).finish());
    }
    let choices = [[0, 7, 0, 0], [0, 0, 0, 0], [0x10, 1, 0, 0], [0x08, 2, 0, 0], [0x60, 3, 0, 0], [0, 4, 0, 0]];
    choices.iter().flat_map(|choices| batches.iter().map(move |batch| [choices, &batch[..]].concat())).collect()
}

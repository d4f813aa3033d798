use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::*;

const CODECS: [Compression; 4] = [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
const LIMIT_BYTES: usize = 16 << 20;

fn packed(codec: Compression, plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    compress(codec, Levels::DEFAULT, plain, &mut packed);
    packed
}

fn unpacked(codec: Compression, packed: &[u8], limit_bytes: usize) -> Result<Vec<u8>, BatchError> {
    with_decompressed(codec, packed, limit_bytes, <[u8]>::to_vec)
}

/// Spans several blocks of every codec, some of which compress and some of which do not.
fn sample() -> Vec<u8> {
    let mut noise = vec![0; 140_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    [b"thread ".repeat(30_000), noise].concat()
}

fn lz4_frame(frame: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn zstd_stream(window_log: u32, plain: &[u8]) -> Vec<u8> {
    let mut encoder = ::zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_malformed(codec: Compression, packed: &[u8]) {
    let result = unpacked(codec, packed, LIMIT_BYTES).map(|plain| plain.len());
    assert!(matches!(result, Err(BatchError::Decompression { .. })), "{codec}: {result:?}");
}

#[test]
fn the_limit_is_exact() {
    let plain = sample();
    for codec in CODECS {
        let packed = packed(codec, &plain);
        assert!(unpacked(codec, &packed, plain.len()) == Ok(plain.clone()), "{codec}");
        for limit_bytes in [0, 1000, plain.len() - 1] {
            assert_eq!(unpacked(codec, &packed, limit_bytes), Err(BatchError::DecompressedTooLarge { limit_bytes }));
        }
    }
}

#[test]
fn a_bomb_allocates_no_more_than_the_limit() {
    let limit_bytes = 3_000_000;
    for codec in CODECS {
        let bomb = packed(codec, &vec![0; 4 * limit_bytes]);
        BUFFER.take();
        assert_eq!(unpacked(codec, &bomb, limit_bytes), Err(BatchError::DecompressedTooLarge { limit_bytes }));
        assert!((1..=limit_bytes).contains(&BUFFER.take().capacity()), "{codec}");
    }
}

#[test]
fn a_large_buffer_is_not_kept() {
    let packed = packed(Compression::Zstd, &vec![0; KEPT_BUFFER_BYTES + 1]);
    assert_eq!(with_decompressed(Compression::Zstd, &packed, LIMIT_BYTES, <[u8]>::len), Ok(KEPT_BUFFER_BYTES + 1));
    assert_eq!(BUFFER.take().capacity(), 0);
}

#[test]
fn data_cut_short_is_malformed() {
    for codec in CODECS {
        let packed = packed(codec, &sample());
        assert_malformed(codec, &packed[..packed.len() - 1]);
        assert_malformed(codec, &packed[..3]);
    }
}

#[test]
fn streams_may_follow_one_another() {
    for codec in [Compression::Gzip, Compression::Snappy, Compression::Zstd] {
        let both = [packed(codec, b"warp "), packed(codec, b"weft")].concat();
        assert_eq!(unpacked(codec, &both, LIMIT_BYTES).unwrap(), b"warp weft", "{codec}");
    }
}

#[test]
fn one_batch_may_be_opened_inside_another() {
    let (outer, inner) = (packed(Compression::Zstd, b"outer"), packed(Compression::Zstd, b"inner"));
    let both = with_decompressed(Compression::Zstd, &outer, LIMIT_BYTES, |outer| {
        [&unpacked(Compression::Zstd, &inner, LIMIT_BYTES).unwrap(), outer].concat()
    });
    assert_eq!(both.unwrap(), b"innerouter");
}

#[test]
fn snappy_may_be_raw() {
    let raw = snap::raw::Encoder::new().compress_vec(&sample()).unwrap();
    assert!(unpacked(Compression::Snappy, &raw, LIMIT_BYTES) == Ok(sample()));
}

#[test]
fn snappy_allocates_nothing_for_a_false_claim() {
    BUFFER.take();
    assert_malformed(Compression::Snappy, &[0xff, 0xff, 0xff, 0x01, 0x00, b'x']);
    assert_eq!(BUFFER.take().capacity(), 0);
}

#[test]
fn lz4_may_have_a_content_size_checksums_and_any_block_size() {
    let plain = sample();
    for size in [BlockSize::Max64KB, BlockSize::Max256KB, BlockSize::Max1MB, BlockSize::Max4MB] {
        let frame = FrameInfo::new().block_size(size).content_size(Some(plain.len() as u64));
        let packed = lz4_frame(frame.block_checksums(true).content_checksum(true), &plain);
        assert!(unpacked(Compression::Lz4, &packed, LIMIT_BYTES) == Ok(plain.clone()));
    }
}

#[test]
fn lz4_refuses_linked_blocks_and_wrong_checksums() {
    assert_malformed(Compression::Lz4, &lz4_frame(FrameInfo::new().block_mode(BlockMode::Linked), b"thread"));
    let good = lz4_frame(FrameInfo::new().block_checksums(true), b"thread");
    let (header_checksum_at, block_checksum_at) = (6, good.len() - 5);
    for at in [header_checksum_at, block_checksum_at] {
        let mut bad = good.clone();
        bad[at] ^= 1;
        assert_malformed(Compression::Lz4, &bad);
    }
}

#[test]
fn zstd_may_omit_its_size() {
    let plain = sample().repeat(5);
    BUFFER.take();
    assert!(unpacked(Compression::Zstd, &zstd_stream(20, &plain), LIMIT_BYTES) == Ok(plain));
}

#[test]
fn zstd_refuses_a_window_that_consumers_would() {
    let mut packed = zstd_stream(20, b"thread");
    packed[5] = (27 - 10) << 3;
    assert_eq!(unpacked(Compression::Zstd, &packed, LIMIT_BYTES).unwrap(), b"thread");
    packed[5] = (28 - 10) << 3;
    assert_malformed(Compression::Zstd, &packed);
}

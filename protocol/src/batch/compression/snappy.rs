//! Snappy: one raw block (librdkafka), or blocks in the framing of the xerial library (Java, kafka-go).

use super::{Failure, Output, take, take_array};

const XERIAL_MAGIC: &[u8; 8] = b"\x82SNAPPY\0";
/// The writer's version and the oldest that can read it, both 1.
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
/// As the Java client writes them.
const BLOCK_BYTES: usize = 32 << 10;
/// Snappy's densest element turns 3 bytes into 64.
const MAX_EXPANSION: usize = 22;

pub(super) fn compress(plain: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(XERIAL_MAGIC);
    out.extend_from_slice(&XERIAL_VERSIONS);
    let mut encoder = snap::raw::Encoder::new();
    let mut packed = vec![0; snap::raw::max_compress_len(plain.len().min(BLOCK_BYTES))];
    for block in plain.chunks(BLOCK_BYTES) {
        let packed_bytes = encoder.compress(block, &mut packed).expect("the buffer fits any block");
        out.extend_from_slice(&(packed_bytes as u32).to_be_bytes());
        out.extend_from_slice(&packed[..packed_bytes]);
    }
}

pub(super) fn decompress(mut packed: &[u8], output: &mut Output) -> Result<(), Failure> {
    if !packed.starts_with(XERIAL_MAGIC) {
        return decompress_block(packed, output);
    }
    while !packed.is_empty() {
        // Streams may follow one another, each with its header.
        if packed.starts_with(XERIAL_MAGIC) {
            take(&mut packed, XERIAL_MAGIC.len())?;
            if i32::from_be_bytes(take_array(&mut packed)?) < 1 {
                return Err(Failure::Malformed("its framing has a version below 1"));
            }
            take(&mut packed, size_of::<i32>())?;
        } else {
            let block_bytes = u32::from_be_bytes(take_array(&mut packed)?) as usize;
            decompress_block(take(&mut packed, block_bytes)?, output)?;
        }
    }
    Ok(())
}

fn decompress_block(block: &[u8], output: &mut Output) -> Result<(), Failure> {
    let damaged = |_| Failure::Malformed("a block is damaged");
    let claimed_bytes = snap::raw::decompress_len(block).map_err(damaged)?;
    if claimed_bytes > block.len().saturating_mul(MAX_EXPANSION) {
        return Err(Failure::Malformed("a block claims more bytes than it can hold"));
    }
    let written_bytes =
        snap::raw::Decoder::new().decompress(block, output.exact_room(claimed_bytes)?).map_err(damaged)?;
    output.advance(written_bytes);
    Ok(())
}

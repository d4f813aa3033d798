//! The LZ4 frame format, within what Java consumers can read: independent blocks and no dictionary.
//!
//! We read the frame ourselves, so that blocks land straight in the output and no buffer is made for each batch.

use lz4_flex::block::{DecompressError, decompress_into};
use twox_hash::XxHash32;

use super::{Failure, Output, take, take_array};

const MAGIC: u32 = 0x184d_2204;
/// Two version bits, one reserved bit and the dictionary bit, and what they must be.
const FIXED_FLAGS: u8 = 0b1100_0011;
const VERSION_1: u8 = 0b0100_0000;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
/// In a block's length: the block is stored as it is.
const STORED_BIT: u32 = 1 << 31;
/// One more byte of a match's length adds 255 bytes of output.
const MAX_EXPANSION: usize = 255;
/// As in Kafka, the default level means the fast encoder, and every other one the high-compression encoder.
pub(super) const FAST_LEVEL: i32 = 9;
/// The size that Java producers use, and how a frame's header spells it.
const BLOCK_BYTES: usize = 64 << 10;
const BLOCK_SIZE_CODE: u8 = 0x40;

pub(super) fn compress(plain: &[u8], level: i32, out: &mut Vec<u8>) {
    let descriptor = [VERSION_1 | INDEPENDENT_BLOCKS, BLOCK_SIZE_CODE];
    out.extend(MAGIC.to_le_bytes());
    out.extend(descriptor);
    out.push(header_checksum(&descriptor));
    for block in plain.chunks(BLOCK_BYTES) {
        let packed = compress_block(block, level);
        let (bytes, flag) = if packed.len() < block.len() { (&packed[..], 0) } else { (block, STORED_BIT) };
        out.extend((bytes.len() as u32 | flag).to_le_bytes());
        out.extend_from_slice(bytes);
    }
    out.extend(0_u32.to_le_bytes());
}

fn compress_block(block: &[u8], level: i32) -> Vec<u8> {
    if level == FAST_LEVEL {
        return lz4_flex::block::compress(block);
    }
    let mode = lz4::block::CompressionMode::HIGHCOMPRESSION(level);
    lz4::block::compress(block, Some(mode), false).expect("a block is far below the encoder's limit")
}

fn header_checksum(descriptor: &[u8]) -> u8 {
    (XxHash32::oneshot(0, descriptor) >> 8) as u8
}

pub(super) fn decompress(mut packed: &[u8], output: &mut Output) -> Result<(), Failure> {
    let (flags, max_block_bytes) = take_frame_header(&mut packed)?;
    loop {
        let length = u32::from_le_bytes(take_array(&mut packed)?);
        let block = take(&mut packed, (length & !STORED_BIT) as usize)?;
        if block.is_empty() {
            break;
        }
        if block.len() > max_block_bytes {
            return Err(Failure::Malformed("a block is larger than its frame allows"));
        }
        if flags & BLOCK_CHECKSUMS != 0 && u32::from_le_bytes(take_array(&mut packed)?) != XxHash32::oneshot(0, block) {
            return Err(Failure::Malformed("a block's checksum is wrong"));
        }
        if length & STORED_BIT == 0 {
            decompress_block(block, max_block_bytes, output)?;
        } else {
            output.exact_room(block.len())?.copy_from_slice(block);
            output.advance(block.len());
        }
    }
    // Kafka does not check this one either: the batch's CRC covers the same bytes.
    if flags & CONTENT_CHECKSUM != 0 {
        take(&mut packed, size_of::<u32>())?;
    }
    Ok(())
}

/// Gives the flags and the largest size of a block.
fn take_frame_header(packed: &mut &[u8]) -> Result<(u8, usize), Failure> {
    if u32::from_le_bytes(take_array(packed)?) != MAGIC {
        return Err(Failure::Malformed("it is not an LZ4 frame"));
    }
    let has_size = packed.first().is_some_and(|flags| flags & CONTENT_SIZE != 0);
    let descriptor = take(packed, if has_size { 2 + size_of::<u64>() } else { 2 })?;
    let (flags, size_code) = (descriptor[0], descriptor[1]);
    if flags & FIXED_FLAGS != VERSION_1 || !matches!(size_code, 0x40 | 0x50 | 0x60 | 0x70) {
        return Err(Failure::Malformed("its frame has an unknown version, flag or block size"));
    }
    if flags & INDEPENDENT_BLOCKS == 0 {
        return Err(Failure::Malformed("its blocks are linked, and consumers read only independent ones"));
    }
    if take_array(packed)? != [header_checksum(descriptor)] {
        return Err(Failure::Malformed("its frame header's checksum is wrong"));
    }
    Ok((flags, 1 << (8 + 2 * (size_code >> 4))))
}

fn decompress_block(block: &[u8], max_block_bytes: usize, output: &mut Output) -> Result<(), Failure> {
    let wanted_bytes = max_block_bytes.min(block.len() * MAX_EXPANSION);
    let at_limit = wanted_bytes > output.allowed_bytes();
    match decompress_into(block, output.room(wanted_bytes)) {
        Ok(written_bytes) => output.advance(written_bytes),
        Err(DecompressError::OutputTooSmall { .. }) if at_limit => return Err(Failure::TooLarge),
        Err(_) => return Err(Failure::Malformed("a block is damaged")),
    }
    Ok(())
}

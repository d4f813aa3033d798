//! Zstandard: one frame, or several in a row.
//!
//! A frame is decoded in one call, with the output as its window: a streaming decoder would allocate whatever window
//! the frame asks for, and copy every byte once more. Frames need not state their size, so one that does not fit is
//! decoded again into more room.

use std::cell::RefCell;

use zstd::zstd_safe::{self, DCtx};

use super::{Failure, Output};

/// The library's `dstSize_tooSmall`, as its functions return it. The number is part of its stable interface.
const OUTPUT_TOO_SMALL: zstd_safe::ErrorCode = 70usize.wrapping_neg();
/// Most batches fit at the first try.
const FIRST_ROOM_BYTES: usize = 1 << 20;
/// Failed tries cost at most a third more than the output.
const ROOM_GROWTH: usize = 4;
/// Describes 128 MiB, the largest window that consumers' streaming decoders take.
const MAX_WINDOW_DESCRIPTOR: u8 = 17 << 3;
/// In the frame header: there is no window descriptor.
const SINGLE_SEGMENT_BIT: u8 = 0x20;

thread_local! {
    static DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub(super) fn compress(plain: &[u8], level: i32, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + zstd_safe::compress_bound(plain.len()), 0);
    let packed_bytes = zstd_safe::compress(&mut out[start..], plain, level).expect("the buffer fits any input");
    out.truncate(start + packed_bytes);
}

pub(super) fn decompress(mut packed: &[u8], output: &mut Output) -> Result<(), Failure> {
    while !packed.is_empty() {
        let frame_bytes = zstd_safe::find_frame_compressed_size(packed).map_err(malformed)?;
        let frame = super::take(&mut packed, frame_bytes)?;
        if let [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] = *frame
            && flags & SINGLE_SEGMENT_BIT == 0
            && window > MAX_WINDOW_DESCRIPTOR
        {
            return Err(Failure::Malformed("its window is larger than consumers accept"));
        }
        DECODER.with_borrow_mut(|decoder| decompress_frame(decoder, frame, output))?;
    }
    Ok(())
}

fn decompress_frame(decoder: &mut DCtx<'_>, frame: &[u8], output: &mut Output) -> Result<(), Failure> {
    let mut room_bytes = output.spare_bytes().max(FIRST_ROOM_BYTES);
    loop {
        match decoder.decompress(output.room(room_bytes), frame) {
            Ok(written_bytes) => {
                output.advance(written_bytes);
                return Ok(());
            }
            Err(OUTPUT_TOO_SMALL) if room_bytes >= output.allowed_bytes() => return Err(Failure::TooLarge),
            Err(OUTPUT_TOO_SMALL) => room_bytes = room_bytes.saturating_mul(ROOM_GROWTH),
            Err(code) => return Err(malformed(code)),
        }
    }
}

fn malformed(code: zstd_safe::ErrorCode) -> Failure {
    Failure::Malformed(zstd_safe::get_error_name(code))
}

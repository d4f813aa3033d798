//! The four codecs, as Kafka's clients frame them.
//!
//! A batch is decompressed whole into a buffer that its thread reuses. The buffer grows with the output, never with a
//! size that the input merely claims, and stops at the caller's limit: that bounds a bomb's memory and its time.

mod gzip;
mod lz4;
mod snappy;
#[cfg(test)]
mod tests;
mod zstd;

use std::cell::Cell;
use std::fmt;

use super::BatchError;

/// A thread keeps its buffer up to this size, which covers all but unusual batches.
const KEPT_BUFFER_BYTES: usize = 8 << 20;

/// A batch's codec, numbered as in its attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    /// In the order of their numbers.
    pub const ALL: [Compression; 5] =
        [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

    pub(super) fn from_id(id: u8) -> Option<Compression> {
        Compression::ALL.get(usize::from(id)).copied()
    }

    /// As a producer's `compression.type` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Compression::None => "none",
            Compression::Gzip => "gzip",
            Compression::Snappy => "snappy",
            Compression::Lz4 => "lz4",
            Compression::Zstd => "zstd",
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Snappy has no levels.
#[derive(Clone, Copy)]
pub(super) struct Levels {
    pub gzip: i32,
    pub lz4: i32,
    pub zstd: i32,
}

impl Levels {
    /// Kafka's defaults. For gzip, -1 leaves the choice to the library.
    pub const DEFAULT: Levels = Levels { gzip: -1, lz4: lz4::FAST_LEVEL, zstd: 3 };
}

/// Appends the compressed form of `plain` to `out`.
pub(super) fn compress(codec: Compression, levels: Levels, plain: &[u8], out: &mut Vec<u8>) {
    match codec {
        Compression::None => out.extend_from_slice(plain),
        Compression::Gzip => gzip::compress(plain, levels.gzip, out),
        Compression::Snappy => snappy::compress(plain, out),
        Compression::Lz4 => lz4::compress(plain, levels.lz4, out),
        Compression::Zstd => zstd::compress(plain, levels.zstd, out),
    }
}

/// Lends `read` the decompressed form of `packed`. The limit does not apply to what was never compressed.
#[inline]
pub(super) fn with_decompressed<T>(
    codec: Compression,
    packed: &[u8],
    limit_bytes: usize,
    read: impl FnOnce(&[u8]) -> T,
) -> Result<T, BatchError> {
    let decompress = match codec {
        Compression::None => return Ok(read(packed)),
        Compression::Gzip => gzip::decompress,
        Compression::Snappy => snappy::decompress,
        Compression::Lz4 => lz4::decompress,
        Compression::Zstd => zstd::decompress,
    };
    let mut output = Output { buffer: BUFFER.take(), filled_bytes: 0, limit_bytes };
    match decompress(packed, &mut output) {
        Ok(()) => Ok(read(&output.buffer[..output.filled_bytes])),
        Err(Failure::TooLarge) => Err(BatchError::DecompressedTooLarge { limit_bytes }),
        Err(Failure::Malformed(reason)) => Err(BatchError::Decompression { codec, reason }),
    }
}

thread_local! {
    /// Taken while in use, so that a reader may open a second batch inside the first.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

enum Failure {
    TooLarge,
    Malformed(&'static str),
}

const CUT_SHORT: Failure = Failure::Malformed("it ends too soon");

/// Where a decoder writes.
struct Output {
    /// Keeps its length between batches, so that it is zeroed only as it grows.
    buffer: Vec<u8>,
    filled_bytes: usize,
    limit_bytes: usize,
}

impl Output {
    fn allowed_bytes(&self) -> usize {
        self.limit_bytes - self.filled_bytes
    }

    /// Room that costs no allocation.
    fn spare_bytes(&self) -> usize {
        self.buffer.len() - self.filled_bytes
    }

    /// The next `wanted_bytes` of output, or as many as the limit allows.
    fn room(&mut self, wanted_bytes: usize) -> &mut [u8] {
        let end = self.filled_bytes + wanted_bytes.min(self.allowed_bytes());
        if end > self.buffer.capacity() {
            let capacity = (2 * self.buffer.capacity()).clamp(end, self.limit_bytes);
            self.buffer.reserve_exact(capacity - self.buffer.len());
        }
        if end > self.buffer.len() {
            self.buffer.resize(end, 0);
        }
        &mut self.buffer[self.filled_bytes..end]
    }

    fn exact_room(&mut self, wanted_bytes: usize) -> Result<&mut [u8], Failure> {
        if wanted_bytes > self.allowed_bytes() { Err(Failure::TooLarge) } else { Ok(self.room(wanted_bytes)) }
    }

    /// Counts bytes that were written into the last room.
    fn advance(&mut self, written_bytes: usize) {
        self.filled_bytes += written_bytes;
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.buffer.capacity() <= KEPT_BUFFER_BYTES {
            BUFFER.set(std::mem::take(&mut self.buffer));
        }
    }
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], Failure> {
    bytes.split_off(..count).ok_or(CUT_SHORT)
}

fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Failure> {
    let (taken, rest) = bytes.split_first_chunk().ok_or(CUT_SHORT)?;
    *bytes = rest;
    Ok(*taken)
}

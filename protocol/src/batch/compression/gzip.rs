//! Gzip: one member, or several in a row.

use std::io::{Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::{Failure, Output};

/// Long enough for the decoder to stay in its fast loop.
const STEP_BYTES: usize = 256 << 10;

pub(super) fn compress(plain: &[u8], level: i32, out: &mut Vec<u8>) {
    let level = u32::try_from(level).map_or(flate2::Compression::default(), |n| flate2::Compression::new(n.min(9)));
    let mut encoder = GzEncoder::new(out, level);
    encoder.write_all(plain).and_then(|()| encoder.try_finish()).expect("writing to memory cannot fail");
}

pub(super) fn decompress(packed: &[u8], output: &mut Output) -> Result<(), Failure> {
    let mut decoder = MultiGzDecoder::new(packed);
    let mut read = |room: &mut [u8]| decoder.read(room).map_err(|_| Failure::Malformed("it is damaged or cut short"));
    while output.allowed_bytes() > 0 {
        match read(output.room(STEP_BYTES))? {
            0 => return Ok(()),
            written_bytes => output.advance(written_bytes),
        }
    }
    if read(&mut [0])? == 0 { Ok(()) } else { Err(Failure::TooLarge) }
}

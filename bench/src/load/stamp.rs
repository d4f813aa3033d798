//! What the generator writes over the start of each value, little-endian:
//!
//! ```text
//! 0 when the record was due u64 | 8 sequence u64 | 16 writer u32
//! ```

use super::clock::Nanos;

pub const STAMP_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub due: Nanos,
    /// Counts this writer's records in this partition, from zero.
    pub sequence: u64,
    /// Names one producer of one run.
    pub writer: u32,
}

impl Stamp {
    #[inline]
    pub fn write(&self, value: &mut [u8]) {
        let stamp = &mut value[..STAMP_BYTES];
        stamp[..8].copy_from_slice(&self.due.to_le_bytes());
        stamp[8..16].copy_from_slice(&self.sequence.to_le_bytes());
        stamp[16..].copy_from_slice(&self.writer.to_le_bytes());
    }

    #[inline]
    pub fn read(value: &[u8]) -> Option<Stamp> {
        let (due, rest) = value.split_first_chunk()?;
        let (sequence, rest) = rest.split_first_chunk()?;
        let writer = u32::from_le_bytes(*rest.first_chunk()?);
        Some(Stamp { due: u64::from_le_bytes(*due), sequence: u64::from_le_bytes(*sequence), writer })
    }
}

//! Memory that direct I/O accepts.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;

/// The alignment of direct I/O. No disk in use has a larger logical block.
pub const BLOCK_BYTES: usize = 4096;

/// A fixed amount of memory that starts on a block boundary. It dereferences to the part that is in use.
pub struct AlignedBuf {
    memory: Box<[u8]>,
    start: usize,
    len: usize,
}

impl AlignedBuf {
    /// An empty buffer, with `capacity` rounded up to whole blocks.
    pub fn with_capacity(capacity: usize) -> AlignedBuf {
        let memory = vec![0; capacity.next_multiple_of(BLOCK_BYTES) + BLOCK_BYTES].into_boxed_slice();
        let start = memory.as_ptr().align_offset(BLOCK_BYTES);
        AlignedBuf { memory, start, len: 0 }
    }

    pub fn capacity(&self) -> usize {
        self.memory.len() - BLOCK_BYTES
    }

    /// Changes how much is in use. Bytes that come into use hold whatever was last written there.
    pub fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity());
        self.len = len;
    }

    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        let at = self.len;
        self.set_len(at + bytes.len());
        self[at..].copy_from_slice(bytes);
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl Deref for AlignedBuf {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..self.start + self.len]
    }
}

impl DerefMut for AlignedBuf {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..self.start + self.len]
    }
}

impl AsRef<[u8]> for AlignedBuf {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

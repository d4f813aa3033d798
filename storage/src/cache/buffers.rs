//! Recycled buffers for whole reads and writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use crossbeam_queue::ArrayQueue;

use crate::env::AlignedBuf;

/// Enough for a few readers that each take one buffer after another.
const SPARE_BUFFERS: usize = 4;

struct Shelf {
    spare: ArrayQueue<AlignedBuf>,
    used_bytes: AtomicUsize,
}

pub(crate) struct Buffers(Arc<Shelf>);

impl Default for Buffers {
    fn default() -> Buffers {
        Buffers(Arc::new(Shelf { spare: ArrayQueue::new(SPARE_BUFFERS), used_bytes: AtomicUsize::new(0) }))
    }
}

impl Buffers {
    /// An empty buffer, and the charge for it.
    pub fn take(&self, capacity: usize) -> (AlignedBuf, Charge) {
        let spare = self.0.spare.pop().filter(|spare| (capacity..=capacity * 2).contains(&spare.capacity()));
        let mut buffer = spare.unwrap_or_else(|| AlignedBuf::with_capacity(capacity));
        buffer.set_len(0);
        let charge = self.charge(buffer.capacity());
        (buffer, charge)
    }

    /// Counts memory that the caller allocates.
    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.used_bytes.fetch_add(bytes, Relaxed);
        Charge { shelf: self.0.clone(), bytes, buffer: None }
    }

    pub fn used_bytes(&self) -> usize {
        self.0.used_bytes.load(Relaxed)
    }

    pub fn free_spares(&self) {
        while self.0.spare.pop().is_some() {}
    }
}

/// Counts a buffer as in use for as long as it lives.
pub(crate) struct Charge {
    shelf: Arc<Shelf>,
    bytes: usize,
    buffer: Option<AlignedBuf>,
}

impl Charge {
    /// The buffer goes back to its pool with the last reference.
    pub fn share(mut self, buffer: AlignedBuf) -> Bytes {
        self.buffer = Some(buffer);
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Charge {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_deref().unwrap_or_default()
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.shelf.used_bytes.fetch_sub(self.bytes, Relaxed);
        if let Some(buffer) = self.buffer.take() {
            self.shelf.spare.force_push(buffer);
        }
    }
}

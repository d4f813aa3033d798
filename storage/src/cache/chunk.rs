//! Aligned, recycled memory that one owner appends to while any thread reads what is already there.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use crossbeam_queue::SegQueue;

use crate::env::BLOCK_BYTES;

/// The smallest lets thousands of slow logs fit; the largest keeps a busy log's reads and writes to a few parts.
const SIZES_BYTES: [usize; 4] = [4 << 10, 16 << 10, 64 << 10, 256 << 10];

const _: () = assert!(SIZES_BYTES[0] == BLOCK_BYTES);

struct Allocation {
    start: NonNull<u8>,
    class: usize,
}

// SAFETY: an allocation is plain memory. `Chunk` alone writes to it, and only to bytes that no `View` covers.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn layout(class: usize) -> Layout {
        Layout::from_size_align(SIZES_BYTES[class], BLOCK_BYTES).expect("a block is a power of two")
    }

    fn new(class: usize) -> Allocation {
        let layout = Allocation::layout(class);
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) });
        Allocation { start: start.unwrap_or_else(|| alloc::handle_alloc_error(layout)), class }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), Allocation::layout(self.class)) }
    }
}

#[derive(Default)]
struct Shelves {
    spare: [SegQueue<Allocation>; SIZES_BYTES.len()],
    used_bytes: AtomicUsize,
    /// Of the chunks that are not spare: those in a cache, and those that a reader holds. One may be both.
    cached_bytes: AtomicUsize,
    lent_bytes: AtomicUsize,
}

/// Goes back to its pool with its last reference, on whichever thread that is.
struct Loan {
    allocation: Option<Allocation>,
    shelves: Arc<Shelves>,
    readers: AtomicUsize,
}

impl Loan {
    fn size_bytes(&self) -> usize {
        SIZES_BYTES[self.allocation().class]
    }

    fn allocation(&self) -> &Allocation {
        self.allocation.as_ref().expect("only dropping takes it")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take() {
            self.shelves.used_bytes.fetch_sub(SIZES_BYTES[allocation.class], Relaxed);
            self.shelves.spare[allocation.class].push(allocation);
        }
    }
}

#[derive(Default)]
pub(crate) struct ChunkPool(Arc<Shelves>);

impl ChunkPool {
    /// The largest chunk that is not above `wanted_bytes`, or else the smallest. Spare chunks of other sizes make way
    /// for it beyond `budget_bytes`.
    pub(super) fn take(&self, wanted_bytes: usize, budget_bytes: usize) -> Chunk {
        let class = SIZES_BYTES.iter().rposition(|&size| size <= wanted_bytes).unwrap_or(0);
        self.0.used_bytes.fetch_add(SIZES_BYTES[class], Relaxed);
        self.0.cached_bytes.fetch_add(SIZES_BYTES[class], Relaxed);
        let allocation = self.0.spare[class].pop().unwrap_or_else(|| {
            self.trim(budget_bytes.saturating_sub(self.used_bytes()));
            Allocation::new(class)
        });
        let loan = Loan { allocation: Some(allocation), shelves: self.0.clone(), readers: AtomicUsize::new(0) };
        Chunk { loan: Arc::new(loan), len: 0 }
    }

    /// Counts chunks that only a reader still holds, too.
    pub fn used_bytes(&self) -> usize {
        self.0.used_bytes.load(Relaxed)
    }

    pub fn cached_bytes(&self) -> usize {
        self.0.cached_bytes.load(Relaxed)
    }

    pub fn lent_bytes(&self) -> usize {
        self.0.lent_bytes.load(Relaxed)
    }

    pub fn spare_bytes(&self) -> usize {
        self.0.spare.iter().zip(SIZES_BYTES).map(|(shelf, size)| shelf.len() * size).sum()
    }

    /// Frees spare chunks until they take no more than `keep_bytes`.
    pub(super) fn trim(&self, keep_bytes: usize) {
        let mut excess_bytes = self.spare_bytes().saturating_sub(keep_bytes);
        for (shelf, size) in self.0.spare.iter().zip(SIZES_BYTES) {
            while excess_bytes > 0 && shelf.pop().is_some() {
                excess_bytes = excess_bytes.saturating_sub(size);
            }
        }
    }
}

pub(super) struct Chunk {
    loan: Arc<Loan>,
    /// Bytes below this are initialised and never change.
    len: usize,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.loan.size_bytes()
    }

    /// Appends as much as fits, and says how much that was.
    pub fn append(&mut self, bytes: &[u8]) -> usize {
        let count = bytes.len().min(self.capacity() - self.len);
        // SAFETY: the target is inside the allocation, and no reference to it exists, since slices end at `len`.
        unsafe { self.loan.allocation().start.as_ptr().add(self.len).copy_from_nonoverlapping(bytes.as_ptr(), count) };
        self.len += count;
        count
    }

    pub fn filled(&self) -> &[u8] {
        // SAFETY: these bytes are initialised and never change.
        unsafe { std::slice::from_raw_parts(self.loan.allocation().start.as_ptr(), self.len) }
    }

    /// For a write to the disk, during which the chunk stays in its cache.
    pub fn share(&self, range: Range<usize>) -> Bytes {
        Bytes::from_owner(self.view(range))
    }

    /// For a reader, who may hold the whole chunk in memory for any length of time.
    pub fn lend(&self, range: Range<usize>) -> Bytes {
        if self.loan.readers.fetch_add(1, Relaxed) == 0 {
            self.loan.shelves.lent_bytes.fetch_add(self.capacity(), Relaxed);
        }
        Bytes::from_owner(Lent(self.view(range)))
    }

    pub fn is_lent(&self) -> bool {
        self.loan.readers.load(Relaxed) > 0
    }

    fn view(&self, range: Range<usize>) -> View {
        assert!(range.start <= range.end && range.end <= self.len);
        View { loan: self.loan.clone(), range }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.loan.shelves.cached_bytes.fetch_sub(self.capacity(), Relaxed);
    }
}

struct Lent(View);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let loan = &self.0.loan;
        if loan.readers.fetch_sub(1, Relaxed) == 1 {
            loan.shelves.lent_bytes.fetch_sub(loan.size_bytes(), Relaxed);
        }
    }
}

struct View {
    loan: Arc<Loan>,
    range: Range<usize>,
}

impl AsRef<[u8]> for View {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `view` checked that the range is filled, and the loan keeps the memory from being used again.
        unsafe {
            std::slice::from_raw_parts(self.loan.allocation().start.as_ptr().add(self.range.start), self.range.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunk_is_charged_until_its_last_reader_lets_go() {
        let pool = ChunkPool::default();
        let mut chunk = pool.take(1, usize::MAX);
        chunk.append(b"first");
        let shared = chunk.share(1..5);
        assert_eq!(chunk.append(&[7; 5000]), BLOCK_BYTES - 5);
        drop(chunk);
        assert_eq!((&shared[..], pool.used_bytes()), (&b"irst"[..], BLOCK_BYTES));
        std::thread::spawn(move || drop(shared)).join().unwrap();
        assert_eq!((pool.used_bytes(), pool.spare_bytes()), (0, BLOCK_BYTES));
    }
}

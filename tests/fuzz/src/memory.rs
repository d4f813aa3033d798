//! An allocator that knows the most that a thread has held. What C libraries allocate does not pass through it.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// Negative once more was freed than allocated since the count began.
    static HELD_BYTES: Cell<isize> = const { Cell::new(0) };
    static PEAK_BYTES: Cell<isize> = const { Cell::new(0) };
}

/// The most that `work` held at once.
pub fn peak_bytes(work: impl FnOnce()) -> usize {
    HELD_BYTES.set(0);
    PEAK_BYTES.set(0);
    work();
    PEAK_BYTES.get().unsigned_abs()
}

fn count(freed_bytes: usize, taken_bytes: usize) {
    HELD_BYTES.set(HELD_BYTES.get().saturating_sub_unsigned(freed_bytes).saturating_add_unsigned(taken_bytes));
    PEAK_BYTES.set(PEAK_BYTES.get().max(HELD_BYTES.get()));
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    // The default would write the zeros, and so fill the machine's memory before the finding is reported.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout.size(), size);
        // SAFETY: the pointer came from `System`, and the caller's promises are passed on.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        // SAFETY: the pointer came from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

//! With direct I/O we are the page cache. This module holds a shard's memory and keeps it within its budget.

mod buffers;
mod chunk;
mod recent;
pub(crate) mod sweep;
mod tail;
mod tally;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub(crate) use buffers::Buffers;
use chunk::ChunkPool;
use recent::Recent;
pub(crate) use tail::{Mark, Tail};
use tally::Tally;

use crate::env::Signal;
use crate::files::SegmentKey;
use crate::log::{Replica, Window, aborts, index};

/// How far behind the producers a reader may be and still hit the cache, until one is seen to need more. Memory that is
/// touched for the first time is far slower than memory that is used again.
const MODEST_KEEP_BYTES: u64 = 32 << 20;

pub(crate) struct Memory {
    pub chunks: ChunkPool,
    /// The tails' lists of their batches.
    marks: Tally,
    pub tail_budget_bytes: usize,
    /// For chunks that readers hold. Those outlast eviction, so they have a share that producers never wait for.
    lent_budget_bytes: usize,
    /// What readers get once that is used up.
    copies: Tally,
    copy_budget_bytes: usize,
    /// Logs that hold chunks.
    pub warm: RefCell<Vec<Rc<Replica>>>,
    /// All bytes ever appended: the clock by which chunks age.
    pub appended_bytes: Cell<u64>,
    keep_bytes: Cell<u64>,
    sweep_at_bytes: Cell<usize>,
    pub sweep_wanted: Signal,
    pub swept: Signal,

    pub cold: Buffers,
    pub cold_budget_bytes: usize,
    /// What was read ahead, by segment.
    pub windows: Recent<SegmentKey, Window>,
    pub indexes: Recent<(SegmentKey, usize), index::file::Page>,
    pub abort_pages: Recent<(SegmentKey, u64), aborts::file::Page>,
}

impl Memory {
    pub fn new(budget_bytes: usize) -> Memory {
        let (cold_budget_bytes, index_budget_bytes) = (budget_bytes / 4, budget_bytes / 16);
        // The shares leave a thirty-second for the journal's buffer.
        let tail_budget_bytes = (budget_bytes / 2).max(1);
        Memory {
            chunks: ChunkPool::default(),
            marks: Tally::default(),
            tail_budget_bytes,
            lent_budget_bytes: budget_bytes / 8,
            copies: Tally::default(),
            copy_budget_bytes: budget_bytes / 32,
            warm: RefCell::default(),
            appended_bytes: Cell::new(0),
            keep_bytes: Cell::new(MODEST_KEEP_BYTES.min(tail_budget_bytes as u64 / 2)),
            sweep_at_bytes: Cell::new(0),
            sweep_wanted: Signal::default(),
            swept: Signal::default(),
            cold: Buffers::default(),
            cold_budget_bytes,
            windows: Recent::new(cold_budget_bytes / 2),
            indexes: Recent::new(index_budget_bytes / 8 * 7),
            abort_pages: Recent::new(index_budget_bytes / 8),
        }
    }

    /// What eviction can free.
    fn tail_bytes(&self) -> usize {
        self.chunks.cached_bytes() + self.marks.bytes()
    }

    pub fn has_room(&self) -> bool {
        self.tail_bytes() < self.tail_budget_bytes
    }

    /// Whether the cache is so full that it gives up what readers may still want.
    pub fn is_tight(&self) -> bool {
        self.tail_bytes() > self.tail_budget_bytes / 4 * 3
    }

    pub fn needs_sweep(&self) -> bool {
        self.tail_bytes() >= self.sweep_at_bytes.get()
    }

    /// Notes that a reader went to the disk for bytes that lie `behind_bytes` before its log's cache.
    pub fn note_miss(&self, behind_bytes: u64) {
        let keep_bytes = self.keep_bytes.get();
        if behind_bytes < keep_bytes {
            self.keep_bytes.set((keep_bytes + keep_bytes / 16).min(self.tail_budget_bytes as u64 / 2));
        }
    }

    /// Forgets misses, by half in about three quarters of a minute if called each second.
    fn relax(&self) {
        let floor_bytes = MODEST_KEEP_BYTES.min(self.tail_budget_bytes as u64 / 2);
        self.keep_bytes.update(|keep_bytes| (keep_bytes - keep_bytes / 64).max(floor_bytes));
    }

    pub fn used_bytes(&self) -> usize {
        let chunk_bytes = self.chunks.used_bytes() + self.chunks.spare_bytes();
        let index_bytes = self.indexes.used_bytes() + self.abort_pages.used_bytes();
        chunk_bytes + self.marks.bytes() + self.copies.bytes() + self.cold.used_bytes() + index_bytes
    }
}

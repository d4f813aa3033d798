//! The task that evicts from the tail cache, and that lets go of what idle logs hold.

use std::cmp::Reverse;
use std::rc::Rc;
use std::time::Duration;

use super::Tail;
use crate::log::writer;
use crate::shared::Shared;

/// A sweep visits every warm log, so it waits until the cache has grown by this much.
const SWEEP_STEP_BYTES: usize = 4 << 20;

const TICK: Duration = Duration::from_secs(1);

/// Writes do not wake this task when they make a chunk evictable, so a full cache is looked at this often.
const FULL_POLL: Duration = Duration::from_millis(2);

/// The step and the poll suit this many warm logs. With more they stretch, so that sweeps take no larger share of a core,
/// and each sweep may start as many more writes.
const LOGS_PER_STEP: usize = 4096;

/// What an idle shard keeps for the next burst.
const IDLE_SPARE_BYTES: usize = 1 << 20;

pub(crate) async fn run(shared: &Rc<Shared>) {
    let (memory, runtime) = (&shared.memory, shared.runtime());
    let mut ager = Ager { next_tick: runtime.now(), next_round: runtime.now(), appended_bytes: 0, idle_before: 0 };
    while !shared.closing.get() {
        ager.tick(shared);
        sweep(shared, ager.idle_before);
        let stretch = stretch(shared);
        let step_bytes = (SWEEP_STEP_BYTES * stretch).min(memory.tail_budget_bytes / 8).max(1);
        let full = !memory.has_room();
        let sweep_at_bytes = (memory.tail_bytes() + step_bytes).min(memory.tail_budget_bytes);
        memory.sweep_at_bytes.set(if full { usize::MAX } else { sweep_at_bytes });
        memory.swept.notify();
        let deadline = if full { runtime.now() + FULL_POLL * stretch as u32 } else { ager.next_tick };
        shared.wait(&memory.sweep_wanted, deadline, || shared.closing.get() || memory.needs_sweep()).await;
    }
}

fn stretch(shared: &Shared) -> usize {
    shared.memory.warm.borrow().len().div_ceil(LOGS_PER_STEP).max(1)
}

/// Does what depends on time rather than on traffic.
struct Ager {
    next_tick: Duration,
    next_round: Duration,
    /// The append clock at the last round, and at the one before it.
    appended_bytes: u64,
    idle_before: u64,
}

impl Ager {
    fn tick(&mut self, shared: &Shared) {
        let (memory, now) = (&shared.memory, shared.runtime().now());
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            memory.relax();
            memory.windows.age();
            memory.cold.free_spares();
            let spare_bytes = memory.chunks.spare_bytes();
            memory.chunks.trim((spare_bytes - spare_bytes / 8).max(IDLE_SPARE_BYTES));
        }
        if now >= self.next_round {
            self.next_round = now + shared.config.checkpoint_interval;
            self.idle_before = std::mem::replace(&mut self.appended_bytes, memory.appended_bytes.get());
            memory.indexes.age();
            memory.abort_pages.age();
            shared.segments.age();
        }
    }
}

fn sweep(shared: &Rc<Shared>, idle_before: u64) {
    let memory = &shared.memory;
    let (clock, keep_bytes) = (memory.appended_bytes.get(), memory.keep_bytes.get());
    evict(shared, clock.saturating_sub(keep_bytes).max(idle_before));
    for younger_bytes in [keep_bytes / 4, 0] {
        if memory.is_tight() {
            evict(shared, clock.saturating_sub(younger_bytes));
        }
    }
    if memory.is_tight() {
        flush_largest(shared, memory.tail_bytes().saturating_sub(memory.tail_budget_bytes / 2));
    }
}

fn evict(shared: &Shared, touched: u64) {
    shared.memory.warm.borrow_mut().retain(|log| {
        let mut state = log.state.borrow_mut();
        if (log.dir.failure().is_some() || state.gone) && log.writing.try_take().is_some() {
            state.tail = Tail::default();
        }
        state.evict(touched);
        state.warm = state.tail.start().is_some();
        state.warm
    });
}

/// Starts the writes after which `wanted_bytes` can be evicted.
fn flush_largest(shared: &Rc<Shared>, mut wanted_bytes: usize) {
    let mut logs = shared.memory.warm.borrow().clone();
    logs.sort_by_cached_key(|log| Reverse(log.state.borrow().tail.capacity_bytes()));
    for log in logs.iter().take(2 * shared.writers.total() * stretch(shared)) {
        if wanted_bytes == 0 {
            break;
        }
        wanted_bytes = wanted_bytes.saturating_sub(log.state.borrow().tail.capacity_bytes());
        writer::flush_soon(log);
    }
}

//! Keeps the cleaner from holding its core, and within its share of the disk.

use std::cell::Cell;
use std::time::Duration;

use crate::error::LogError;
use crate::shared::Shared;

/// About a tenth of a millisecond of hashing.
const SLICE_BYTES: usize = 64 << 10;

/// Any step costs as much as hashing this many bytes, mostly for a miss in the processor's cache.
const STEP_BYTES: usize = 128;

/// A shorter wait is not worth a timer, and is added to the next.
const WAIT_MIN: Duration = Duration::from_millis(5);

pub(super) struct Pace<'a> {
    shared: &'a Shared,
    worked_bytes: Cell<usize>,
    /// The rate allows what was moved so far from this time on.
    paid_at: Cell<Duration>,
}

impl Pace<'_> {
    pub fn new(shared: &Shared) -> Pace<'_> {
        Pace { shared, worked_bytes: Cell::new(0), paid_at: Cell::new(shared.runtime().now()) }
    }

    /// Counts one step over `bytes` in memory. It fails once the cleaner is to stop.
    pub async fn work(&self, bytes: usize) -> Result<(), LogError> {
        self.worked_bytes.update(|worked| worked + bytes + STEP_BYTES);
        if self.worked_bytes.get() >= SLICE_BYTES {
            self.worked_bytes.set(0);
            self.shared.runtime().yield_now().await;
        }
        if self.shared.closing.get() || !self.shared.tunables.get().cleaner.enabled {
            return Err(LogError::Closed);
        }
        Ok(())
    }

    /// Counts bytes that were read or written.
    pub async fn transfer(&self, bytes: usize) -> Result<(), LogError> {
        let (shared, now) = (self.shared, self.shared.runtime().now());
        let rate = || shared.tunables.get().cleaner.max_bytes_per_second.max(1.0);
        let old_rate = rate();
        let cost = Duration::from_secs_f64(bytes as f64 / old_rate);
        self.paid_at.update(|paid_at| paid_at.max(now.saturating_sub(WAIT_MIN)) + cost);
        if self.paid_at.get() > now + WAIT_MIN {
            shared.wait(&shared.retuned, self.paid_at.get(), || shared.closing.get() || rate() != old_rate).await;
            self.paid_at.update(|paid_at| paid_at.min(shared.runtime().now()));
        }
        self.work(bytes).await
    }
}

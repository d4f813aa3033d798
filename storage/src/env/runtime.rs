//! Time, tasks and randomness.

use std::time::Duration;

use super::LocalFuture;

/// How a task shares its core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// A client is waiting.
    Foreground,
    /// Gets a small share of a busy core, and must yield often.
    Background,
}

/// One shard's executor and clocks.
pub trait Runtime {
    /// Time since an arbitrary start that all of a node's shards share. It never goes back.
    fn now(&self) -> Duration;

    /// Milliseconds since the Unix epoch. It may jump either way.
    fn wall_clock_ms(&self) -> i64;

    /// Resolves once [`Runtime::now`] reaches `deadline`. Dropping the future frees its timer.
    fn sleep_until(&self, deadline: Duration) -> LocalFuture<()>;

    /// Runs `task` to its end, starting after the caller next waits. Tasks cannot be cancelled.
    fn spawn(&self, priority: Priority, task: LocalFuture<()>);

    /// Lets other tasks and finished I/O have their turn.
    fn yield_now(&self) -> LocalFuture<()>;

    /// Random bits for ids and jitter, not for secrets.
    fn random(&self) -> u64;

    fn sleep(&self, duration: Duration) -> LocalFuture<()> {
        self.sleep_until(self.now().saturating_add(duration))
    }
}

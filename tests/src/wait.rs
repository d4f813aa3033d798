//! Bounded waiting.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it is sized for a debug build on a crowded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Short beside a broker's start, long enough to leave the CPU to it.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Repeats `attempt` until it gives a value. Panics, naming `what`, after [`PATIENCE`].
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} for {what}");
        sleep(POLL_INTERVAL);
    }
}

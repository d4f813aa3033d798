//! Polling with a time limit.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// For anything that should take a few seconds at most.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// For a broker to start and serve. Kafka can take minutes to recover thousands of partitions on one core.
pub const RECOVERY_PATIENCE: Duration = Duration::from_secs(300);

/// The pause grows with the wait, so that a timed wait is exact to 2% and a long one takes little from the load's CPU.
pub fn wait_until(what: &str, patience: Duration, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !done()? {
        ensure!(start.elapsed() < patience, "gave up waiting for {what} after {patience:?}");
        thread::sleep((start.elapsed() / 50).clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
    Ok(())
}

//! What a broker's process has done so far, and whether it has finished doing it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::compare::{Broker, wait_until};
use crate::host::proc_number;

const PATIENCE: Duration = Duration::from_secs(60);
/// Longer than the journal waits before its closing write.
const QUIET_FOR: Duration = Duration::from_millis(250);

/// Since the process started.
pub struct Totals {
    pub allocations: f64,
    /// Ring enters, and the read and write calls of every thread, which the ring never sees: wake-ups through an
    /// eventfd, lines of the log, and file work on a side thread.
    pub system_calls: f64,
    pub disk_bytes: f64,
}

impl Totals {
    /// Waits first for background writes to end, so that each is counted with the requests that caused it.
    pub fn at_rest(broker: &Broker) -> Result<Totals> {
        let mut written = None;
        wait_until("the broker to stop writing", PATIENCE, || {
            std::thread::sleep(QUIET_FOR);
            wait_until_asleep(broker)?;
            let now = Some(broker.disk_bytes()?);
            Ok(std::mem::replace(&mut written, now) == now)
        })?;
        Totals::now(broker)
    }

    fn now(broker: &Broker) -> Result<Totals> {
        let (counters, path) = (broker.counters()?, format!("/proc/{}/io", broker.pid()?));
        let io = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        let counter = |name| counters.sum(name).with_context(|| format!("the broker has no metric {name}"));
        let calls = |name| proc_number(&io, name).with_context(|| format!("{path} has no {name}"));
        Ok(Totals {
            allocations: counter("bobbin_allocations_total")?,
            system_calls: counter("bobbin_ring_enters_total")? + (calls("syscr")? + calls("syscw")?) as f64,
            disk_bytes: broker.disk_bytes()? as f64,
        })
    }
}

/// A reply does not mean that the broker is done. Whether the next request found it awake or asleep would depend on the
/// scheduler, and changes the number of system calls.
pub fn wait_until_asleep(broker: &Broker) -> Result<()> {
    let threads = format!("/proc/{}/task", broker.pid()?);
    // A thread that has just ended has no file.
    let sleeps = |thread: &Path| fs::read_to_string(thread.join("stat")).ok().is_none_or(|stat| is_asleep(&stat));
    wait_until("the broker to fall asleep", PATIENCE, || {
        Ok(fs::read_dir(&threads)?.flatten().all(|thread| sleeps(&thread.path())))
    })
}

/// The state follows the thread's name, which may itself hold brackets.
fn is_asleep(stat: &str) -> bool {
    stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with(['R', 'D']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_runs_or_waits_for_the_disk_is_not_asleep() {
        assert!(is_asleep("7 (a) R (b) S 1 7"));
        assert!(!["7 (a) S (b) R 1 7", "7 (iou-wrk-6) D 1 7", ""].into_iter().any(is_asleep));
    }
}

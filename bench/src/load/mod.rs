//! The load generator.

use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use anyhow::{Result, bail};

use crate::outcome::{Outcome, Transfer};
use crate::workload::Workload;

/// One run. Start from [`Plan::new`]: `Plan { on_window: Some(&mut read_cpu), ..Plan::new(..) }`.
pub struct Plan<'a> {
    pub bootstrap: &'a str,
    pub workload: &'a Workload,
    pub topics: Topics,
    /// Leaves the topics that the run made. Those that it found are always left.
    pub keep_topics: bool,
    /// When the warm-up starts. `None` is as soon as the topics are served.
    pub start_at: Option<SystemTime>,
    /// Shows progress on standard error.
    pub progress: bool,
    /// Once set, the run cleans up and ends with an error.
    pub stop: &'a AtomicBool,
    /// Once set, the measured window closes early and the run ends as usual.
    pub finish: Option<&'a AtomicBool>,
    /// Called at each edge of the measured window, on the generator's thread: keep it short.
    pub on_window: Option<&'a mut dyn FnMut(Edge)>,
}

pub enum Topics {
    /// Makes `PREFIX-0`, `PREFIX-1` and so on, with the workload's partitions and configs.
    Create { prefix: String },
    /// Uses these as they are, and reads from their present ends.
    Existing(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Start,
    End,
}

impl<'a> Plan<'a> {
    /// A quiet run on new topics with a name of their own, which it deletes afterwards.
    pub fn new(bootstrap: &'a str, workload: &'a Workload, stop: &'a AtomicBool) -> Plan<'a> {
        let topics = Topics::Create { prefix: format!("bobbin-bench-{:08x}", fastrand::u32(..)) };
        Plan {
            bootstrap,
            workload,
            topics,
            keep_topics: false,
            start_at: None,
            progress: false,
            stop,
            finish: None,
            on_window: None,
        }
    }
}

/// Runs on the calling thread. A failed check is in the outcome, not an error.
pub fn run(_plan: Plan) -> Result<Outcome> {
    bail!("not written yet")
}

/// Writes at least `bytes` of values to an existing topic at full load, in `shape`'s records, keys and batches.
pub fn fill(_bootstrap: &str, _topic: &str, _shape: &Workload, _bytes: u64, _stop: &AtomicBool) -> Result<Transfer> {
    bail!("not written yet")
}

/// Reads a topic that [`fill`] or [`run`] wrote, from its start to its present end. A failed check is an error.
pub fn drain(_bootstrap: &str, _topic: &str, _stop: &AtomicBool) -> Result<Transfer> {
    bail!("not written yet")
}

//! One run of a workload on a broker, with what the broker spent on it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};

use super::broker::Broker;
use super::child;
use super::counters::Counters;
use super::launch::owned;
use crate::host::cpu::Ticks;
use crate::load::{self, Edge, Plan, Topics};
use crate::outcome::Outcome;
use crate::report::model::{Metric, Run};
use crate::run::figures_of;
use crate::workload::{Rate, Workload};

/// For the load's functions. Ctrl-C simply ends the comparison: its children and its folder follow by themselves.
pub static NEVER_STOP: AtomicBool = AtomicBool::new(false);

const DISK_WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// The kernel reports idle time in steps of 10 ms, so less busy time than this would be mostly rounding.
const LEAST_BUSY_TIME: Duration = Duration::from_millis(200);
const COUNTED_PER_RECORD: [(Metric, &str); 3] = [
    (Metric::RingEntersPerRecord, "bobbin_ring_enters_total"),
    (Metric::AllocationsPerRecord, "bobbin_allocations_total"),
    (Metric::CrossCoreBytesPerRecord, "bobbin_cross_core_record_bytes_total"),
];

/// The error of a run that has nothing to divide by.
#[derive(Debug)]
pub struct EmptyWindow;

impl fmt::Display for EmptyWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no record was acknowledged in the measured window: raise --seconds or --run-mib")
    }
}

/// Runs the workload on new topics. A record that is lost, doubled or out of order is an error.
pub fn measure(broker: &Broker, workload: &Workload) -> Result<Run> {
    measure_on(broker, workload, Topics::Create { prefix: format!("bench-{:08x}", fastrand::u32(..)) })
}

/// The same on given topics. They stay until the end of the broker's turn.
pub fn measure_on(broker: &Broker, workload: &Workload, topics: Topics) -> Result<Run> {
    let mut workload = workload.clone();
    workload.topic_configs.extend(owned(broker.subject().topic_configs()));
    // Fetching /metrics holds the generator up for a moment, which would show in a fixed rate's tail.
    let with_counters = workload.rate == Rate::Full;
    let mut readings = Vec::new();
    let mut read = |_: Edge| readings.push(Reading::take(broker, with_counters));
    let outcome = within_disk_limit(broker, |finish| {
        let plan = Plan { security: broker.security(), ..Plan::new(broker.bootstrap(), &workload, &NEVER_STOP) };
        load::run(Plan { topics, keep_topics: true, finish: Some(finish), on_window: Some(&mut read), ..plan })
    })?;
    check(&outcome)?;
    let (end, start) = readings.pop().zip(readings.pop()).context("the run had no measured window")?;
    let mut run = end?.since(&start?, outcome.records, outcome.bytes);
    run.figures.extend(figures_of(&outcome));
    Ok(Run { outcome: Some(outcome), ..run })
}

pub fn check(outcome: &Outcome) -> Result<()> {
    let check = outcome.check;
    ensure!(
        check.passed(),
        "THE RECORD CHECK FAILED: {} lost, {} doubled and {} out of order, with {} read",
        check.lost,
        check.doubled,
        check.out_of_order,
        check.checked
    );
    ensure!(outcome.records > 0, EmptyWindow);
    Ok(())
}

/// Raises a flag once the broker has written its share, which bounds both the page cache and the disk space in use.
fn within_disk_limit<T>(broker: &Broker, work: impl FnOnce(&AtomicBool) -> Result<T>) -> Result<T> {
    let (pids, limit): (Vec<_>, _) =
        (broker.pids().collect(), broker.disk_bytes()?.saturating_add(broker.run_limit_bytes));
    let full = AtomicBool::new(false);
    let watch = |ended: Receiver<()>| {
        while ended.recv_timeout(DISK_WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let written: Result<u64> = pids.iter().copied().map(child::disk_bytes).sum();
            full.store(written.is_ok_and(|written| written >= limit), Ordering::Relaxed);
        }
    };
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel();
        scope.spawn(move || watch(ended));
        work(&full)
    })
}

/// What a broker has spent up to one moment.
pub struct Reading {
    cpu_time: Duration,
    disk_bytes: u64,
    /// Of the broker's CPUs, unless the load runs there too.
    own_cpus: Option<Ticks>,
    /// Of the broker's and the load's.
    used_cpus: Ticks,
    counters: Counters,
}

impl Reading {
    pub fn take(broker: &Broker, with_counters: bool) -> Result<Self> {
        let load = broker.placement().load;
        let shared = broker.cpus().contains(&load);
        let used = if shared { broker.cpus().to_vec() } else { [broker.cpus(), &[load]].concat() };
        Ok(Self {
            cpu_time: broker.cpu_time()?,
            disk_bytes: broker.disk_bytes()?,
            own_cpus: if shared { None } else { Some(Ticks::now(broker.cpus())?) },
            used_cpus: Ticks::now(&used)?,
            counters: if with_counters { broker.counters()? } else { Counters::default() },
        })
    }

    /// The cost of `records` with `bytes` of values, which were produced between the two readings.
    pub fn since(&self, earlier: &Self, records: u64, bytes: u64) -> Run {
        let (records, cpu_seconds) = (records as f64, (self.cpu_time - earlier.cpu_time).as_secs_f64());
        let mut run = Run { steal_share: self.used_cpus.steal_share_since(&earlier.used_cpus), ..Run::default() };
        run.figures.extend([
            (Metric::RecordsPerCpuSecond, records / cpu_seconds),
            (Metric::CpuMicrosPerRecord, cpu_seconds * 1e6 / records),
            (Metric::DiskBytesPerByte, (self.disk_bytes - earlier.disk_bytes) as f64 / bytes as f64),
        ]);
        let busy = self.own_cpus.zip(earlier.own_cpus).map(|(now, earlier)| now.busy_since(&earlier));
        let busy = busy.filter(|busy| *busy >= LEAST_BUSY_TIME);
        run.figures.extend(busy.map(|busy| (Metric::RecordsPerCoreSecond, records / busy.as_secs_f64())));
        run.figures.extend(COUNTED_PER_RECORD.into_iter().filter_map(|(metric, name)| {
            Some((metric, (self.counters.sum(name)? - earlier.counters.sum(name)?) / records))
        }));
        run
    }
}

//! The load generator: producers and consumers on one thread, in one event loop.
//!
//! [`run`] is the way in. `session` holds the stages of a run and `traffic` the loop; `producer` and `consumer` are
//! one connection each, and `meter` does the counting. Nothing is retried: a lost connection, a change of leader or
//! any other error ends the run, since its figures would describe the failure and not the workload.

mod check;
mod clients;
mod clock;
mod consumer;
mod lag;
mod link;
mod meter;
mod partitioner;
mod producer;
mod progress;
mod reply;
mod request;
mod schedule;
mod search;
mod session;
mod stamp;
mod tls;
mod traffic;
mod values;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use bobbin_client::Security;
use bobbin_protocol::batch::crc32c;

pub use stamp::STAMP_BYTES;

use self::session::Session;
use crate::admin::{Admin, TopicExists};
use crate::outcome::{LoadHost, Outcome, Transfer};
use crate::workload::{Rate, Workload};

/// One run. Start from [`Plan::new`]: `Plan { on_window: Some(&mut read_cpu), ..Plan::new(..) }`.
pub struct Plan<'a> {
    pub bootstrap: &'a str,
    pub security: Security,
    pub workload: &'a Workload,
    pub topics: Topics,
    /// Leaves the topics that the run made. Those that it found are always left.
    pub keep_topics: bool,
    /// When the warm-up starts. `None` is as soon as the topics are served.
    pub start_at: Option<SystemTime>,
    /// This process's part in a run from several hosts, which needs `start_at` and leaves its topics.
    pub host: Option<LoadHost>,
    /// Shows progress on standard error.
    pub progress: bool,
    /// Never spins, so that another thread can use the CPU between records. Sends are then a little later.
    pub shares_cpu: bool,
    /// Once set, the run cleans up and ends with an error.
    pub stop: &'a AtomicBool,
    /// Once set, the measured window closes early and the run ends as usual.
    pub finish: Option<&'a AtomicBool>,
    /// Called at each edge of the measured window, on the generator's thread: keep it short. A search for a rate
    /// may open several windows, and its outcome is that of the last.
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
    /// A quiet run in plain text, on new topics with a name of their own, which it deletes afterwards.
    pub fn new(bootstrap: &'a str, workload: &'a Workload, stop: &'a AtomicBool) -> Plan<'a> {
        let topics = Topics::Create { prefix: format!("bobbin-bench-{:08x}", fastrand::u32(..)) };
        Plan {
            bootstrap,
            security: Security::default(),
            workload,
            topics,
            keep_topics: false,
            start_at: None,
            host: None,
            progress: false,
            shares_cpu: false,
            stop,
            finish: None,
            on_window: None,
        }
    }
}

/// One set of connections, and what they are to do.
struct Job<'a> {
    workload: &'a Workload,
    topics: &'a [String],
    host: Option<LoadHost>,
    /// The id that the first producer stamps on its records. It tells them from those of other runs.
    first_writer: u32,
    max_records: u64,
    /// Whether consumers read what the topics already hold.
    from_start: bool,
    progress: bool,
    spins: bool,
    stop: &'a AtomicBool,
}

impl<'a> Job<'a> {
    fn new(workload: &'a Workload, topics: &'a [String], stop: &'a AtomicBool) -> Job<'a> {
        let first_writer = fastrand::u32(..);
        Job {
            workload,
            topics,
            host: None,
            first_writer,
            max_records: u64::MAX,
            from_start: false,
            progress: false,
            spins: true,
            stop,
        }
    }

    /// Whether the producer or the partition with this number is this host's.
    fn takes(&self, number: usize) -> bool {
        self.host.is_none_or(|host| number % host.count as usize + 1 == host.number as usize)
    }

    fn check_stop(&self) -> Result<()> {
        check_stop(self.stop)
    }
}

/// Runs on the calling thread. A failed check is in the outcome, not an error.
pub fn run(mut plan: Plan) -> Result<Outcome> {
    plan.workload.validate()?;
    check_hosts(&plan)?;
    let mut admin = Admin::connect_secure(plan.bootstrap, plan.security.clone())?;
    let mut created = Vec::new();
    let outcome =
        prepare_topics(&mut admin, &plan, &mut created).and_then(|topics| measure(&mut admin, &mut plan, &topics));
    // No host knows when the others have finished reading.
    if !plan.keep_topics && plan.host.is_none() {
        while let Some(topic) = created.pop() {
            if let Err(error) = admin.delete_topic(&topic) {
                progress::line(format_args!("warning: {error:#}; topics left behind: {}", created.len() + 1));
                break;
            }
        }
    }
    outcome
}

/// Writes at least `bytes` of values to an existing topic at full load, in `shape`'s records, keys and batches.
pub fn fill(bootstrap: &str, topic: &str, shape: &Workload, bytes: u64, stop: &AtomicBool) -> Result<Transfer> {
    let workload = Workload { rate: Rate::Full, subscriptions: 0, backlog_bytes: 0, ..shape.clone() };
    workload.validate()?;
    let (topics, record_bytes) = ([topic.to_owned()], workload.record_bytes as u64);
    let job = Job { max_records: bytes.div_ceil(record_bytes), ..Job::new(&workload, &topics, stop) };
    let (totals, seconds, _) = Session::connect(&mut Admin::connect(bootstrap)?, &job)?.transfer()?;
    Ok(Transfer { records: totals.acknowledged, bytes: totals.acknowledged * record_bytes, seconds })
}

/// Reads a topic that [`fill`] or [`run`] wrote, from its start to its present end. A failed check is an error.
pub fn drain(bootstrap: &str, topic: &str, stop: &AtomicBool) -> Result<Transfer> {
    let (workload, topics) = (Workload { producers: 0, ..Workload::default() }, [topic.to_owned()]);
    let job = Job { max_records: 0, from_start: true, ..Job::new(&workload, &topics, stop) };
    let (totals, seconds, check) = Session::connect(&mut Admin::connect(bootstrap)?, &job)?.transfer()?;
    ensure!(check.passed(), "topic {topic} failed its check: {check}");
    Ok(Transfer { records: totals.consumed, bytes: totals.consumed_bytes, seconds })
}

fn check_hosts(plan: &Plan) -> Result<()> {
    let searches = matches!(plan.workload.rate, Rate::Sustained { .. });
    ensure!(
        !searches || plan.start_at.is_none(),
        "a search for a rate cannot have a start time or several hosts; fix the rate"
    );
    let Some(host) = plan.host else { return Ok(()) };
    let producers = plan.workload.topics * plan.workload.producers;
    ensure!(plan.start_at.is_some(), "a run from several hosts needs a start time");
    ensure!(host.count <= producers, "{} hosts need a producer each, and the workload has {producers}", host.count);
    Ok(())
}

/// Returns the topics' names. Those that it made are in `created` even if it fails.
fn prepare_topics(admin: &mut Admin, plan: &Plan, created: &mut Vec<String>) -> Result<Vec<String>> {
    let workload = plan.workload;
    let names: Vec<_> = match &plan.topics {
        Topics::Existing(names) => return Ok(names.clone()),
        Topics::Create { prefix } => (0..workload.topics).map(|number| format!("{prefix}-{number}")).collect(),
    };
    for name in &names {
        check_stop(plan.stop)?;
        match admin.create_topic(
            name,
            workload.partitions_per_topic,
            workload.replication_factor,
            &workload.topic_configs,
        ) {
            Ok(()) => created.push(name.clone()),
            Err(error) if plan.host.is_some() && error.is::<TopicExists>() => {}
            Err(error) => return Err(error),
        }
    }
    for name in &names {
        admin.wait_until_served(name)?;
        let found = admin.describe(name)?.partitions.len();
        ensure!(
            found == workload.partitions_per_topic as usize,
            "topic {name} exists with {found} partitions; use another name"
        );
    }
    Ok(names)
}

fn measure(admin: &mut Admin, plan: &mut Plan, topics: &[String]) -> Result<Outcome> {
    let (whole, searches) = (plan.workload, matches!(plan.workload.rate, Rate::Sustained { .. }));
    let mut run_once = |workload: &Workload, counts: bool| {
        let mut job = Job { host: plan.host, progress: plan.progress, ..Job::new(workload, topics, plan.stop) };
        job.spins = !plan.shares_cpu;
        if let (Some(_), Some(start)) = (plan.host, plan.start_at) {
            // All hosts must arrive at the same ids.
            job.first_writer = crc32c(&clock::since_1970(start).to_le_bytes());
        }
        let outcome = Session::connect(admin, &job)?.measure(plan.start_at, plan.finish, &mut |edge| {
            plan.on_window.iter_mut().filter(|_| counts).for_each(|on_window| on_window(edge));
        })?;
        if searches && plan.progress {
            let (rate, p99) = (outcome.records_per_second(), outcome.latencies().quantile_ms(0.99));
            progress::line(format_args!("trial: {rate:.0} records/s, p99 {p99:.2} ms"));
        }
        Ok(outcome)
    };
    match whole.rate {
        Rate::Sustained { p99 } => search::highest_rate(whole, p99, run_once),
        Rate::Fixed(_) | Rate::Full => run_once(whole, true),
    }
}

fn check_stop(stop: &AtomicBool) -> Result<()> {
    ensure!(!stop.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

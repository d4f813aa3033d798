//! Latency while the broker is busy with something else, and while it is not.
//!
//! The measured window opens as the disturbance begins and closes when it ends, so no quiet tail dilutes the p99 of
//! the broker that finishes sooner.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, SystemTime};
use std::{io, panic, thread};

use anyhow::{Context, Result, ensure};
use nix::libc;

use super::{FULL_SPAN, titled};
use crate::compare::bench::Bench;
use crate::compare::broker::Broker;
use crate::compare::claims::versus;
use crate::compare::measure::{NEVER_STOP, check};
use crate::compare::subject::Subject;
use crate::compare::wait::PATIENCE;
use crate::compare::workloads::in_ticks;
use crate::host::cpu::Ticks;
use crate::load::{self, Edge, Plan, Topics};
use crate::report::model::{Against, Claim, Metric, Row, Run, Target};
use crate::run::figures_of;
use crate::workload::Workload;

pub const WORKLOAD: &str = "latency-10k";
const QUIET: &str = "quiet";
pub const MEASURED_TOPIC: &str = "measured";
/// For a disturbance to be scheduled and the generator to connect, before the warm-up.
const SET_UP: Duration = Duration::from_secs(1);
const FULL_BYTES: u64 = 640 << 20;
/// Enough for several of the smallest segments, and for more than a broker keeps of a log's tail.
const LEAST_BYTES: u64 = 64 << 20;

/// How much of a disturbance there is.
#[derive(Clone, Copy)]
pub struct Size {
    /// Of the topic that is deleted, compacted or read.
    pub bytes: u64,
    /// How long it lasts, unless the broker's own speed decides that.
    pub span: Duration,
}

pub trait Disturbance: Sized + Send {
    /// Whether Bobbin is restarted before each turn. Its cache grows after readers have missed it, and cannot be evicted.
    const RESTARTS_BOBBIN: bool = false;

    /// Fills a topic, and leaves the disk with nothing to do.
    fn prepare(broker: &Broker, size: Size) -> Result<Self>;

    /// Has the broker begin by its own clock, so that no change of settings falls in the window.
    fn schedule(&self, _begin: SystemTime) -> Result<()> {
        Ok(())
    }

    /// Runs wholly inside the window, and returns when the disturbance is over. Fails unless it saw it happen.
    fn follow(&mut self) -> Result<()>;

    /// Runs after the window. Gives any figure of the disturbance's own.
    fn conclude(self) -> Result<Option<(Metric, f64)>> {
        Ok(None)
    }
}

/// No disturbance, measured in the same way as the real ones.
pub struct Quiet(Duration);

impl Disturbance for Quiet {
    fn prepare(_: &Broker, size: Size) -> Result<Self> {
        Ok(Self(size.span))
    }

    fn follow(&mut self) -> Result<()> {
        thread::sleep(self.0);
        Ok(())
    }
}

impl Size {
    pub fn of(bench: &Bench) -> Self {
        Self::lasting(bench.seconds(FULL_SPAN))
    }

    fn lasting(span: Duration) -> Self {
        let share = span.div_duration_f64(FULL_SPAN).min(1.0);
        Self { bytes: ((FULL_BYTES as f64 * share) as u64).max(LEAST_BYTES), span }
    }

    pub fn mib(self) -> u64 {
        self.bytes >> 20
    }
}

pub fn quiet(bench: &mut Bench) -> Result<Vec<Row>> {
    let (workload, size) = (in_ticks(bench, WORKLOAD)?, Size::of(bench));
    let about = "10,000 records/s of 1 KiB while nothing else happens: the baseline for retention, compaction and the \
                 backlog.";
    let mut row = Row { workload: Some(workload.clone()), ..titled(QUIET, "Quiet", about) };
    row.claims.push(versus("Quiet", Metric::P99Ms, Subject::Bobbin, &Subject::KAFKA, None));
    Ok(vec![bench.interleave(row, &Subject::DEFAULTS, |broker| run::<Quiet>(broker, &workload, size))])
}

/// Fills in the row's claims on latency, and its runs.
pub fn disturbed<D: Disturbance>(bench: &mut Bench, mut row: Row) -> Result<Vec<Row>> {
    let (workload, size) = (in_ticks(bench, WORKLOAD)?, Size::of(bench));
    row.claims.splice(..0, latency_claims(&row.title));
    row.workload = Some(workload.clone());
    bench.rehearse(&mut row, &Subject::DEFAULTS, |broker| run::<D>(broker, &workload, Size::lasting(size.span / 2)));
    let turn = |broker: &mut Broker| {
        if D::RESTARTS_BOBBIN && !broker.subject().is_kafka() {
            broker.start()?;
        }
        run::<D>(broker, &workload, size)
    };
    Ok(vec![bench.interleave(row, &Subject::DEFAULTS, turn)])
}

fn latency_claims(title: &str) -> [Claim; 2] {
    let third = versus(title, Metric::P99Ms, Subject::Bobbin, &Subject::KAFKA, Some(Target::AtMost(1.0 / 3.0)));
    let own = Claim {
        title: format!("{title}, against quiet"),
        against: Against::Row { row: QUIET.to_owned(), subject: Subject::Bobbin.id() },
        target: Some(Target::AtMost(2.0)),
        ..third.clone()
    };
    [third, own]
}

fn run<D: Disturbance>(broker: &Broker, workload: &Workload, size: Size) -> Result<Run> {
    broker.create_topic(MEASURED_TOPIC, workload.partitions_per_topic, &[])?;
    measure::<D>(broker, workload, size)
}

/// One window, on a broker that has [`MEASURED_TOPIC`].
pub fn measure<D: Disturbance>(broker: &Broker, workload: &Workload, size: Size) -> Result<Run> {
    let mut disturbance = D::prepare(broker, size)?;
    let start_at = SystemTime::now() + SET_UP;
    disturbance.schedule(start_at + workload.warm_up)?;
    let until_over = Workload { duration: size.span + PATIENCE, ..workload.clone() };
    let measured = measure_during(broker, &until_over, start_at, &mut disturbance);
    let figure = disturbance.conclude();
    let mut run = measured?;
    run.figures.extend(figure?);
    Ok(run)
}

fn measure_during(
    broker: &Broker,
    workload: &Workload,
    start_at: SystemTime,
    disturbance: &mut impl Disturbance,
) -> Result<Run> {
    let (cpus, over) = ([broker.cpus(), &[broker.placement().load]].concat(), AtomicBool::new(false));
    let before = Ticks::now(&cpus)?;
    let outcome = thread::scope(|scope| {
        let (tell, edges) = mpsc::channel();
        let follower = scope.spawn(|| {
            let followed = follow_in_window(disturbance, edges);
            over.store(true, Ordering::Relaxed);
            followed
        });
        let outcome = load::run(Plan {
            topics: Topics::Existing(vec![MEASURED_TOPIC.to_owned()]),
            start_at: Some(start_at),
            finish: Some(&over),
            shares_cpu: true,
            on_window: Some(&mut |edge| tell.send(edge).unwrap_or(())),
            ..Plan::new(broker.bootstrap(), workload, &NEVER_STOP)
        });
        drop(tell);
        let followed = follower.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
        outcome.and_then(|outcome| followed.map(|()| outcome))
    })?;
    check(&outcome)?;
    let steal_share = Ticks::now(&cpus)?.steal_share_since(&before);
    Ok(Run { steal_share, figures: figures_of(&outcome).collect(), outcome: Some(outcome), ..Run::default() })
}

fn follow_in_window(disturbance: &mut impl Disturbance, edges: Receiver<Edge>) -> Result<()> {
    run_only_when_idle().context("cannot lower a thread's priority")?;
    edges.recv().context("the measured window never opened")?;
    disturbance.follow()?;
    ensure!(edges.try_recv().is_err(), "the disturbance outlasted the measured window");
    Ok(())
}

/// This thread shares the generator's CPU. Unlike one that is merely nice, it gives way the moment the generator wakes.
#[allow(unsafe_code)]
fn run_only_when_idle() -> io::Result<()> {
    // SAFETY: `sched_param` is plain integers, and the kernel only reads it during the call. Id 0 is this thread.
    let status = unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed()) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Calls its function in place of a disturbance.
    struct Scripted(Box<dyn FnMut() + Send>);

    impl Disturbance for Scripted {
        fn prepare(_: &Broker, _: Size) -> Result<Self> {
            unreachable!("these tests have no broker")
        }

        fn follow(&mut self) -> Result<()> {
            (self.0)();
            Ok(())
        }
    }

    fn follow_through(before: &[Edge], during: &'static [Edge]) -> Result<()> {
        let (tell, edges) = mpsc::channel();
        before.iter().for_each(|edge| tell.send(*edge).unwrap());
        let tell = (!during.is_empty()).then_some(tell);
        let script = move || during.iter().for_each(|edge| tell.as_ref().unwrap().send(*edge).unwrap());
        thread::spawn(|| follow_in_window(&mut Scripted(Box::new(script)), edges)).join().unwrap()
    }

    #[test]
    fn a_disturbance_counts_only_inside_the_window() {
        assert!(follow_through(&[Edge::Start], &[]).is_ok());
        assert!(follow_through(&[], &[]).unwrap_err().to_string().contains("never opened"));
        assert!(follow_through(&[Edge::Start], &[Edge::End]).unwrap_err().to_string().contains("outlasted"));
    }

    #[test]
    fn data_shrinks_with_a_short_run_but_never_grows_with_a_long_one() {
        let mib = |millis| Size::lasting(Duration::from_millis(millis)).mib();
        assert_eq!([mib(1), mib(2_500), mib(5_000), mib(3_600_000)], [64, 320, 640, 640]);
    }
}

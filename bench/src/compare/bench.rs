//! Gives the brokers their turns. Every row is written against [`Bench`].

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use bobbin_tuning::disk;
use clap::ValueEnum;

use super::Arguments;
use super::broker::{Broker, settle};
use super::launch::{Program, owned};
use super::placement::Placement;
use super::programs::{Bobbin, Kafka};
use super::scratch::Scratch;
use super::subject::Subject;
use super::warm::warm;
use crate::host::cpu;
use crate::report::model::{self, Metric, Row, Run};

/// Every long-lived broker gets these, so that deleting files, retention and joining a group take no waiting.
pub const HOUSEKEEPING: &[(&str, &str)] = &[
    ("group.initial.rebalance.delay.ms", "0"),
    ("log.initial.task.delay.ms", "1000"),
    ("log.retention.check.interval.ms", "1000"),
    ("log.segment.delete.delay.ms", "100"),
];
/// Or a controller would fence its brokers for having been frozen.
const LONG_SESSION: (&str, &str) = ("broker.session.timeout.ms", "86400000");

pub struct Bench {
    options: Arguments,
    placement: Placement,
    bobbin: Rc<Bobbin>,
    kafka: Option<Rc<Kafka>>,
    /// By [`Subject::process`]. Each starts at its first turn, and is frozen between turns.
    brokers: BTreeMap<Subject, Broker>,
    /// Why a process could not be started and warmed. Another try would cost minutes in every turn.
    failed_warm_ups: BTreeMap<Subject, String>,
    /// For the report.
    pub(super) notes: Vec<String>,
    // Fields drop in order, and the brokers must be gone before their folder.
    scratch: Scratch,
}

impl Bench {
    /// Pins the calling thread to the load's CPU.
    pub(super) fn new(options: Arguments) -> Result<Self> {
        let bobbin = Rc::new(Bobbin::find(options.bobbin.as_deref())?);
        let scratch = Scratch::create(&options.work_dir)?;
        let placement = Placement::choose(cpu::allowed()?, &disk::interrupt_cpus(scratch.path()), &options.cpus)?;
        let mut bench = Self {
            options,
            placement,
            bobbin,
            kafka: None,
            brokers: BTreeMap::new(),
            failed_warm_ups: BTreeMap::new(),
            notes: Vec::new(),
            scratch,
        };
        if bench.includes_kafka() {
            bench.kafka()?;
        }
        cpu::pin_this_thread(&[bench.placement.load])?;
        Ok(bench)
    }

    /// How long to measure: `--seconds`, or else the row's own choice.
    pub fn seconds(&self, default: Duration) -> Duration {
        self.options.seconds.unwrap_or(default)
    }

    /// The most that one run may write.
    pub fn run_limit_bytes(&self) -> u64 {
        u64::from(self.options.run_mib.get()) << 20
    }

    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// Whether `--subjects` lets it run.
    pub fn includes(&self, subject: Subject) -> bool {
        self.options.subjects.is_empty() || self.options.subjects.contains(&subject)
    }

    pub(super) fn includes_kafka(&self) -> bool {
        Subject::value_variants().iter().any(|subject| subject.is_kafka() && self.includes(*subject))
    }

    pub(super) fn work_dir(&self) -> &Path {
        self.scratch.path()
    }

    pub(super) fn bobbin(&self) -> &Bobbin {
        &self.bobbin
    }

    pub(super) fn kafka(&mut self) -> Result<Rc<Kafka>> {
        let find = || Kafka::find(self.options.java_home.as_deref(), self.options.kafka_libs.as_deref()).map(Rc::new);
        let kafka = self.kafka.clone().map_or_else(find, Ok)?;
        Ok(self.kafka.insert(kafka).clone())
    }

    /// Fills `row` with a run of each included subject in each round, on the long-lived, warmed brokers.
    ///
    /// `turn` need not set a run's subject and round, nor delete its topics. A subject whose turn fails gets no more
    /// turns in this row, and the error becomes the row's failure.
    pub fn interleave(
        &mut self,
        row: Row,
        subjects: &[Subject],
        mut turn: impl FnMut(&mut Broker) -> Result<Run>,
    ) -> Row {
        self.take_turns(row, subjects, |bench, subject| bench.with_warm(subject, &mut turn))
    }

    /// The same, but each turn gets a broker of its own that has never run, with only these settings beyond the
    /// subject's. `turn` calls [`Broker::start`].
    pub fn interleave_fresh(
        &mut self,
        row: Row,
        subjects: &[Subject],
        settings: &[(&str, &str)],
        mut turn: impl FnMut(&mut Broker) -> Result<Run>,
    ) -> Row {
        self.take_turns(row, subjects, |bench, subject| {
            let run = turn(&mut bench.prepare(subject, settings)?);
            settle(bench.work_dir()).and(run)
        })
    }

    /// Gives each included Kafka one unmeasured turn on all CPUs, to compile the paths that only this row takes.
    /// One that fails becomes a note of the row.
    pub fn rehearse(&mut self, row: &mut Row, subjects: &[Subject], mut turn: impl FnMut(&mut Broker) -> Result<Run>) {
        for &subject in subjects {
            if subject.is_kafka() && self.includes(subject) && !self.options.warm_up.is_zero() {
                eprintln!("rehearsing on {}", subject.label());
                if let Err(error) = self.with_warm(subject, |broker| on_all_cpus(broker, &mut turn)) {
                    let note = format!("{} failed its rehearsal, so it may have run cold: {error:#}", subject.label());
                    eprintln!("{note}");
                    row.notes.push(note);
                }
            }
        }
    }

    fn take_turns(
        &mut self,
        mut row: Row,
        subjects: &[Subject],
        mut turn: impl FnMut(&mut Self, Subject) -> Result<Run>,
    ) -> Row {
        let subjects: Vec<_> = subjects.iter().copied().filter(|subject| self.includes(*subject)).collect();
        let mut failures: Vec<(Subject, String)> = Vec::new();
        for (round, subject) in schedule(&subjects, self.options.rounds.get()) {
            if failures.iter().any(|(failed, _)| *failed == subject) {
                continue;
            }
            match turn(self, subject) {
                Ok(run) => {
                    eprintln!("{} {}  {:<23} {}", row.id, round + 1, subject.id(), progress(&run));
                    row.runs.push(Run { subject: subject.id(), round, ..run });
                }
                Err(error) => {
                    eprintln!("{} {}  {:<23} FAILED: {error:#}", row.id, round + 1, subject.id());
                    failures.push((subject, format!("{}: {error:#}", subject.label())));
                }
            }
        }
        let failures = row.failure.take().into_iter().chain(failures.into_iter().map(|(_, failure)| failure));
        Row { failure: failures.reduce(|all, next| format!("{all}\n{next}")), ..row }
    }

    /// A broker that cannot be cleared is dropped, and the next turn starts another.
    fn with_warm<T>(&mut self, subject: Subject, turn: impl FnOnce(&mut Broker) -> Result<T>) -> Result<T> {
        let mut broker = match self.brokers.remove(&subject.process()) {
            Some(broker) => broker,
            None => self.start_warm_unless_failed(subject.process())?,
        };
        broker.subject = subject;
        broker.thaw()?;
        let result = turn(&mut broker);
        match (broker.clear().and_then(|()| broker.freeze()), result) {
            (Ok(()), result) => {
                self.brokers.insert(subject.process(), broker);
                result
            }
            (Err(after), Ok(_)) => Err(after),
            (Err(after), Err(during)) => Err(anyhow::anyhow!("{during:#}; then {after:#}")),
        }
    }

    fn start_warm_unless_failed(&mut self, process: Subject) -> Result<Broker> {
        if let Some(why) = self.failed_warm_ups.get(&process) {
            bail!("it failed to start and warm up earlier: {why}");
        }
        self.start_warm(process).inspect_err(|error| {
            self.failed_warm_ups.insert(process, format!("{error:#}"));
        })
    }

    fn start_warm(&mut self, subject: Subject) -> Result<Broker> {
        let session = (subject.is_kafka() || subject.nodes() > 1).then_some(LONG_SESSION);
        let mut broker = self.prepare(subject, &[HOUSEKEEPING, session.as_slice()].concat())?;
        // Started on its own core, a JVM sizes its pools of threads for that core.
        broker.start()?;
        if subject.is_kafka() {
            // Its compiler threads starve on one busy core.
            let note = on_all_cpus(&mut broker, |broker| warm(broker, self.options.warm_up))?;
            eprintln!("{note}");
            self.notes.push(note);
        }
        eprintln!("{} is pid {} on CPUs {:?}, at {}", subject.id(), broker.pid()?, broker.cpus(), broker.bootstrap());
        Ok(broker)
    }

    fn prepare(&mut self, subject: Subject, settings: &[(&str, &str)]) -> Result<Broker> {
        let (program, settings) = if subject.is_kafka() {
            (Program::Kafka(self.kafka()?), owned(settings))
        } else {
            (Program::Bobbin(self.bobbin.clone()), [owned(settings), self.options.overrides.clone()].concat())
        };
        let mut broker = Broker::prepare(&program, subject, &settings, self.work_dir(), &self.placement)?;
        broker.run_limit_bytes = self.run_limit_bytes();
        Ok(broker)
    }

    pub(super) fn describe(&self, subject: Subject) -> model::Subject {
        let mut settings = owned(&[&subject.settings(), subject.topic_configs()].concat());
        let version = match &self.kafka {
            Some(kafka) if subject.is_kafka() => {
                settings.push(("JVM".to_owned(), subject.jvm_options().join(" ")));
                &kafka.version
            }
            _ => {
                settings.extend_from_slice(&self.options.overrides);
                &self.bobbin.version
            }
        };
        model::Subject { id: subject.id(), label: subject.label().to_owned(), version: version.clone(), settings }
    }
}

fn on_all_cpus<T>(broker: &mut Broker, work: impl FnOnce(&mut Broker) -> Result<T>) -> Result<T> {
    let (own, all) = (broker.cpus().to_vec(), broker.placement().all.clone());
    broker.pin(&all)?;
    let result = work(broker);
    broker.pin(&own).and(result)
}

/// Each round starts further along the list, so that a drift in the machine's speed falls on all subjects alike.
fn schedule<T: Copy>(subjects: &[T], rounds: usize) -> impl Iterator<Item = (usize, T)> {
    let step = (subjects.len() / rounds).max(1);
    (0..rounds).flat_map(move |round| {
        (0..subjects.len()).map(move |place| (round, subjects[(round * step + place) % subjects.len()]))
    })
}

fn progress(run: &Run) -> String {
    const SHORT_NAMES: [(Metric, &str); 12] = [
        (Metric::RecordsPerSecond, "records/s"),
        (Metric::RecordsPerCpuSecond, "per CPU-s"),
        (Metric::RecordsPerCoreSecond, "per core-s"),
        (Metric::P50Ms, "p50"),
        (Metric::P99Ms, "p99"),
        (Metric::P999Ms, "p99.9"),
        (Metric::DiskBytesPerByte, "disk/byte"),
        (Metric::RingEntersPerRecord, "enters"),
        (Metric::AllocationsPerRecord, "allocations"),
        (Metric::AckP99Ms, "ack p99"),
        (Metric::DrainBytesPerSecond, "drain"),
        (Metric::CleanSeconds, "compacted in"),
    ];
    let show = |metric: Metric, name: &str| Some(format!("{name} {}", metric.show(run.figure(metric)?)));
    let mut parts: Vec<_> = SHORT_NAMES.into_iter().filter_map(|(metric, name)| show(metric, name)).collect();
    if parts.is_empty() {
        parts.extend(run.figures.keys().filter_map(|metric| show(*metric, metric.label())));
    }
    parts.push(format!("steal {:.1}%", run.steal_share * 100.0));
    if run.outcome.as_ref().is_some_and(|outcome| outcome.generator.bottleneck) {
        parts.push("generator at its limit".to_owned());
    }
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(subjects: &str, rounds: usize) -> Vec<String> {
        let mut order = vec![String::new(); rounds];
        schedule(&subjects.chars().collect::<Vec<_>>(), rounds).for_each(|(round, subject)| order[round].push(subject));
        order
    }

    #[test]
    fn every_subject_runs_once_a_round_and_in_a_new_place() {
        assert_eq!(order("ab", 3), ["ab", "ba", "ab"]);
        assert_eq!(order("abc", 3), ["abc", "bca", "cab"]);
        assert_eq!(order("abcdef", 3), ["abcdef", "cdefab", "efabcd"]);
        assert_eq!(order("", 2), ["", ""]);
    }
}

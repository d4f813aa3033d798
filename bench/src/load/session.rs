//! Takes traffic through the stages of one run: the warm-up, any backlog, the measured time and the last records.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::clock::{MILLISECOND, Nanos, SECOND, nanos, seconds, since_1970};
use super::link::REQUEST_TIMEOUT;
use super::meter::{SLICE, Totals};
use super::progress::Progress;
use super::traffic::Traffic;
use super::{Edge, Job};
use crate::admin::Admin;
use crate::outcome::{Outcome, Share, Transfer};
use crate::workload::Rate;

/// The longest that a flag set by another thread goes unseen.
const FLAG_INTERVAL: Nanos = 20 * MILLISECOND;
/// How long after the window a record that was due within it may still be sent.
const SEND_GRACE: Nanos = 2 * SECOND;
/// A broker that keeps answering fetches for this long without the missing records has lost them.
const LOST_AFTER: Nanos = REQUEST_TIMEOUT + 5 * SECOND;
/// A host cannot know what the others have yet to write, so it reads until nothing has come for this long.
const OTHER_HOSTS_QUIET: Nanos = SEND_GRACE + SECOND;
/// As in OpenMessaging, a backlog of this many records counts as drained.
const DRAINED_RECORDS: u64 = 1_000;

pub struct Session<'a> {
    job: &'a Job<'a>,
    traffic: Traffic,
    progress: Progress,
    now: Nanos,
    slice_end: Nanos,
}

impl<'a> Session<'a> {
    pub fn connect(admin: &mut Admin, job: &'a Job) -> Result<Session<'a>> {
        let traffic = Traffic::connect(admin, job)?;
        Ok(Session { job, traffic, progress: Progress::new(job.progress), now: 0, slice_end: 0 })
    }

    /// Runs the workload by the clock.
    pub fn measure(
        mut self,
        start_at: Option<SystemTime>,
        finish: Option<&AtomicBool>,
        on_window: &mut dyn FnMut(Edge),
    ) -> Result<Outcome> {
        let workload = self.job.workload;
        let start = self.start(start_at)?;
        self.run_for("warming up", start + nanos(workload.warm_up), None)?;
        on_window(Edge::Start);
        self.now = self.traffic.meter.clock.now();
        self.traffic.meter.open_window(self.now);
        self.slice_end = self.now + SLICE;
        let drain = if workload.backlog_bytes > 0 { Some(self.build_and_drain_backlog()?) } else { None };
        self.run_for("measuring", self.now + nanos(workload.duration), finish)?;
        // A sliver of a slice would show as a dip in the timeline.
        if self.now + SLICE / 2 >= self.slice_end {
            self.traffic.meter.end_slice(self.now);
        }
        self.traffic.meter.close_window(self.now);
        on_window(Edge::End);
        self.settle()?;
        Ok(Outcome { drain, ..self.outcome(start) })
    }

    /// Writes the job's records, and reads to the end. Returns the totals, the time taken and what the check found.
    pub fn transfer(mut self) -> Result<(Totals, f64, crate::outcome::Check)> {
        let (unread, wanted) = (self.traffic.clients.lag.records(), self.job.max_records);
        let start = self.start(None)?;
        self.run_while(Nanos::MAX, |session| session.traffic.meter.totals.sent < wanted)?;
        self.settle()?;
        self.traffic.meter.check.expect(unread);
        Ok((self.traffic.meter.totals, seconds(self.now - start), self.traffic.meter.check))
    }

    fn start(&mut self, start_at: Option<SystemTime>) -> Result<Nanos> {
        let clock = self.traffic.meter.clock;
        let start = start_at.map_or_else(|| clock.now(), since_1970);
        if start_at.is_some() {
            let late = clock.now().saturating_sub(start);
            ensure!(
                late == 0,
                "the clients were ready {:.1} s after the start time; choose a later one",
                seconds(late)
            );
            self.progress.begin("waiting for the start time", clock.now(), Some(start));
        }
        while let Some(left @ 1..) = start.checked_sub(clock.now()) {
            self.job.check_stop()?;
            thread::sleep(Duration::from_nanos(left.min(FLAG_INTERVAL)));
        }
        (self.now, self.slice_end) = (start, start + SLICE);
        self.traffic.resume_consumers(start)?;
        self.traffic.start_producers(start, self.job.workload.rate, nanos(self.job.workload.tick));
        Ok(start)
    }

    fn build_and_drain_backlog(&mut self) -> Result<Transfer> {
        let workload = self.job.workload;
        let hosts = self.job.host.map_or(1, |host| u64::from(host.count));
        let backlog = (workload.backlog_bytes / hosts).div_ceil(workload.record_bytes as u64);
        let lag = |session: &Session| session.traffic.clients.lag.records();
        self.traffic.pause_consumers();
        self.progress.begin("building the backlog", self.now, None);
        let reads = !self.traffic.clients.consumers.is_empty();
        self.run_while(Nanos::MAX, |session| reads && lag(session) < backlog)?;

        let (start, before) = (self.now, self.traffic.meter.totals);
        let tolerated = (backlog as f64 * (1.0 - workload.backlog_drain_ratio)) as u64;
        let drained = tolerated.max(DRAINED_RECORDS.min(backlog / 2));
        let Rate::Fixed(rate) = workload.rate else { unreachable!("a backlog is refused without a fixed rate") };
        let hopeless = 2 * lag(self) + 10 * rate * u64::from(workload.subscriptions);
        self.traffic.resume_consumers(start)?;
        self.progress.begin("draining the backlog", start, None);
        self.run_while(Nanos::MAX, |session| (drained + 1..hopeless).contains(&lag(session)))?;
        ensure!(lag(self) <= drained, "the backlog grows while the consumers read it; lower the rate");
        let after = self.traffic.meter.totals;
        let (records, bytes) = (after.consumed - before.consumed, after.consumed_bytes - before.consumed_bytes);
        Ok(Transfer { records, bytes, seconds: seconds(self.now - start) })
    }

    /// Stops making records, and waits for those that were made to be acknowledged and read.
    fn settle(&mut self) -> Result<()> {
        self.progress.begin("reading the last records", self.now, None);
        self.traffic.horizon = self.now;
        self.run_while(self.now + SEND_GRACE, |session| !session.traffic.is_settled())?;
        self.traffic.give_up_on_unsent(self.now);
        self.run_while(Nanos::MAX, |session| !session.traffic.is_settled())?;
        let quiet = if self.job.host.is_some() { OTHER_HOSTS_QUIET } else { 0 };
        let mut last_read = (self.now, self.traffic.meter.totals.consumed);
        self.run_while(Nanos::MAX, |session| {
            if last_read.1 != session.traffic.meter.totals.consumed {
                last_read = (session.now, session.traffic.meter.totals.consumed);
            }
            session.now - last_read.0 < if session.traffic.consumers_have_caught_up() { quiet } else { LOST_AFTER }
        })
    }

    fn run_for(&mut self, stage: &'static str, end: Nanos, finish: Option<&AtomicBool>) -> Result<()> {
        self.progress.begin(stage, self.now, Some(end));
        self.run_while(end, |_| !finish.is_some_and(|flag| flag.load(Ordering::Relaxed)))
    }

    fn run_while(&mut self, end: Nanos, mut unfinished: impl FnMut(&Session) -> bool) -> Result<()> {
        while self.now < end && unfinished(self) {
            self.job.check_stop()?;
            // Rounded, so that the timer is not set anew at each turn.
            let look_at_flags = (self.now / FLAG_INTERVAL + 1) * FLAG_INTERVAL;
            self.now = self.traffic.turn(self.now, end.min(self.slice_end).min(look_at_flags))?;
            if self.now >= self.slice_end {
                self.traffic.check_timeouts(self.now)?;
            }
            while self.now >= self.slice_end {
                let sample = self.traffic.meter.end_slice(self.slice_end);
                self.progress.show(self.now, &sample, self.traffic.clients.lag.records());
                self.slice_end += SLICE;
            }
        }
        Ok(())
    }

    fn outcome(self, start: Nanos) -> Outcome {
        let workload = self.job.workload;
        let expected = self.traffic.meter.totals.acknowledged * u64::from(workload.subscriptions);
        let (mut outcome, slices) = self.traffic.meter.finish(workload.record_bytes);
        if let Rate::Fixed(rate) = workload.rate {
            outcome.offered_rate = Some(rate);
        }
        match self.job.host {
            None => outcome.check.expect(expected),
            Some(host) => {
                let (topics, start_ms) = (self.job.topics.to_vec(), start / MILLISECOND);
                outcome.share = Some(Share { host, topics, start_ms, expected, slices });
            }
        }
        outcome
    }
}

//! Carries out a plan, a batch at a time, and shows how far it is.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use bobbin_client::Cluster;
use bobbin_protocol::NodeId;
use indicatif::{ProgressBar, ProgressStyle};
use nix::sys::signal::Signal;

use super::layout::Layout;
use super::plan::Move;
use super::survey::Disks;
use super::{reassign, throttle};
use crate::manage::ongoing::Ongoing;
use crate::manage::{Failure, Outcome, Session, text};
use crate::signals;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Moves that copy nothing still make clients look for leaders, so not all are made at the same moment.
const INSTANT_BATCH: usize = 200;
const BAR: &str = "{wide_bar} {bytes} of {total_bytes}, {msg}, {eta} left";

pub struct Mover<'a> {
    session: &'a Session,
    layout: &'a Layout,
    is_throttled: bool,
    signals: Receiver<Signal>,
    bar: ProgressBar,
    /// The nodes that it has said it is waiting for.
    missed: BTreeSet<NodeId>,
}

impl<'a> Mover<'a> {
    /// From here on, Ctrl-C is the mover's to handle.
    pub fn new(session: &'a Session, layout: &'a Layout, is_throttled: bool) -> Result<Mover<'a>, Failure> {
        let (sender, signals) = mpsc::channel();
        signals::watch(move |signal| sender.send(signal).unwrap_or(())).map_err(Failure::Failed)?;
        let bar = if session.is_json() { ProgressBar::hidden() } else { ProgressBar::no_length() };
        bar.set_style(ProgressStyle::with_template(BAR).expect("the template is valid"));
        Ok(Mover { session, layout, is_throttled, signals, bar, missed: BTreeSet::new() })
    }

    /// After a failure or a signal, the copies under way are cancelled, so that the throttle can go.
    pub fn run(mut self, cluster: &mut Cluster, moves: &[Move], batch: usize) -> Outcome {
        let (mut copying, instant): (Vec<_>, Vec<_>) =
            moves.iter().cloned().partition(|it| it.added().next().is_some());
        // A batch takes as long as its slowest, so like sizes go together.
        copying.sort_by_key(|it| Reverse(it.partition.size_bytes));
        self.bar.set_length(copied_bytes(moves));
        let mut done = 0;
        for batch in instant.chunks(INSTANT_BATCH).chain(copying.chunks(batch)) {
            self.bar.set_message(format!("{done} of {}", text::counted(moves.len(), "partition")));
            check_current(cluster, batch).inspect_err(|_| self.bar.finish_and_clear())?;
            if let Err(failure) = self.carry_out(cluster, batch) {
                self.bar.finish_and_clear();
                if let Err(error) = reassign::cancel(cluster, batch) {
                    self.say(format!("Some moves may go on, as they could not be cancelled: {error}"));
                }
                self.say("Stopped. What has moved stays moved; run the command again for the rest.");
                return Err(failure);
            }
            done += batch.len();
            if self.bar.is_hidden() {
                self.say(format!("Moved {done} of {}.", text::counted(moves.len(), "partition")));
            }
        }
        self.bar.finish_and_clear();
        Ok(())
    }

    fn carry_out(&mut self, cluster: &mut Cluster, batch: &[Move]) -> Outcome {
        self.pause(Duration::ZERO)?;
        if self.is_throttled {
            throttle::list(cluster, batch)?;
        }
        reassign::start(cluster, batch)?;
        let (before, mut pause) = (self.bar.position(), FIRST_PAUSE);
        loop {
            let ongoing = Ongoing::list(cluster)?;
            let left: Vec<_> = batch.iter().filter(|it| ongoing.contains(&it.partition.name)).collect();
            if left.is_empty() {
                break;
            }
            self.mention_missing_nodes(cluster, &left)?;
            if !self.bar.is_hidden() {
                let arrived = arrived_bytes(batch, &Disks::read(cluster, self.layout)?);
                self.bar.set_position(before.saturating_add(arrived));
            }
            self.pause(pause)?;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        self.bar.set_position(before.saturating_add(copied_bytes(batch)));
        Ok(reassign::conclude(cluster, batch)?)
    }

    fn mention_missing_nodes(&mut self, cluster: &mut Cluster, left: &[&Move]) -> Outcome {
        let brokers = cluster.metadata_of(&[])?.brokers;
        for node in left.iter().flat_map(|it| it.added()) {
            if brokers.iter().all(|broker| broker.id != node) && self.missed.insert(node) {
                self.say(format!("Waiting for node {node}, which is down. Ctrl-C cancels the copies under way."));
            }
        }
        Ok(())
    }

    /// Fails with the exit code of a shell if a signal has come.
    fn pause(&self, time: Duration) -> Outcome {
        self.signals.recv_timeout(time).map_or(Ok(()), |signal| Err(Failure::Exit(128 + signal as u8)))
    }

    fn say(&self, remark: impl AsRef<str>) {
        self.bar.suspend(|| super::remark(self.session, remark));
    }
}

/// Nothing of this batch has started, so a failure here must cancel nothing.
fn check_current(cluster: &mut Cluster, batch: &[Move]) -> Outcome {
    let Some(name) = reassign::outdated(cluster, batch)? else { return Ok(()) };
    Err(Failure::Failed(format!("the replicas of {name} have changed since the plan was made. Run the command again")))
}

pub fn copied_bytes(moves: &[Move]) -> u64 {
    moves.iter().map(Move::copied_bytes).fold(0, u64::saturating_add)
}

/// A partition that grows meanwhile counts by the part of it that has arrived.
fn arrived_bytes(batch: &[Move], disks: &Disks) -> u64 {
    let arrived = |it: &Move| {
        let name = &it.partition.name;
        let held: f64 = it.added().filter_map(|node| disks.sizes.get(name)?.get(&node)).map(|size| *size as f64).sum();
        held / disks.size(name).max(1) as f64 * it.partition.size_bytes as f64
    };
    batch.iter().map(arrived).sum::<f64>() as u64
}

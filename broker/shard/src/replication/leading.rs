//! A partition that is led here and has followers: the rules' account of each, and how far its stream has come.

use std::rc::{Rc, Weak};
use std::time::Duration;

use bobbin_cluster::replica::{Leader, Span, Verdict, compare};
use bobbin_cluster::{Image, InSyncChange, Standing, Topic};
use bobbin_protocol::{NodeId, Offset};

use super::agenda::Agenda;
use super::connection::Connection;
use super::link::{Lease, Target};
use super::message::{Bounds, News, Offer, Step};
use super::writes::Writes;
use crate::{Partition, Shard};

pub(crate) struct Leading {
    pub(super) rules: Leader,
    pub(super) outlets: Vec<Outlet>,
    pub(super) listing: Listing,
    /// The high watermark has found no records to ride with, and is to be sent by itself.
    pub(super) owes_high_watermark: bool,
    log_start: Offset,
    writes: Writes,
}

/// Puts the partition on the shard's lists, once each.
pub(super) struct Listing {
    pub partition: Weak<Partition>,
    agenda: Rc<Agenda>,
    pub is_due: bool,
    is_watched: bool,
    is_asking: bool,
}

/// The way to one follower.
pub(super) struct Outlet {
    lease: Lease,
    pub offer: Offer,
    is_alive: bool,
    /// The start of its log, as it last said.
    start: Offset,
    /// While the link is connected.
    pub stream: Option<Stream>,
}

/// One partition's part of a connection.
pub(super) struct Stream {
    pub connection: Rc<Connection>,
    pub phase: Phase,
    /// Where the follower's log ends once it has all that was sent.
    pub sent: Offset,
    pub told: Bounds,
    /// It is in [`Connection::blocked`].
    pub is_blocked: bool,
    /// It waits in a lane, or is being served by one.
    pub is_in_lane: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Unoffered,
    /// For the follower's position.
    Waiting,
    /// This is yet to be sent.
    Answering(Step),
    /// A lane is to send the preface, in answer to this round.
    Restarting(u64),
    /// A lane sends its records.
    Behind,
    /// Its records are sent as they are appended.
    Live,
}

impl Listing {
    pub fn make_due(&mut self) {
        if !std::mem::replace(&mut self.is_due, true) {
            self.agenda.due.push_back(self.partition.clone());
        }
    }

    fn watch(&mut self) {
        if !std::mem::replace(&mut self.is_watched, true) {
            self.agenda.watched.push_back(self.partition.clone());
        }
    }

    fn ask(&mut self) {
        if !std::mem::replace(&mut self.is_asking, true) {
            self.agenda.asking.push_back(self.partition.clone());
        }
    }
}

impl Outlet {
    fn node(&self) -> NodeId {
        self.lease.target().node
    }

    fn is_on(&self, connection: &Rc<Connection>) -> bool {
        self.stream.as_ref().is_some_and(|stream| Rc::ptr_eq(&stream.connection, connection))
    }
}

impl Stream {
    fn new(connection: Rc<Connection>) -> Stream {
        let (sent, told, is_blocked, is_in_lane) = Default::default();
        Stream { connection, phase: Phase::Unoffered, sent, told, is_blocked, is_in_lane }
    }

    pub fn is_copying(&self) -> bool {
        matches!(self.phase, Phase::Live | Phase::Behind)
    }
}

impl Leading {
    /// It has no followers, and commits nothing, before [`Leading::follow`].
    pub fn new(shard: &Shard, partition: &Rc<Partition>, epoch_start: Offset) -> Leading {
        let (id, epoch, log) = (partition.id(), partition.leader_epoch(), partition.log());
        let mut rules = Leader::new(id, epoch, shard.node, epoch_start, log.committed_offset());
        rules.handle_durable(log.durable_offset());
        let (agenda, partition) = (shard.replication.agenda.clone(), Rc::downgrade(partition));
        let listing = Listing { partition, agenda, is_due: false, is_watched: false, is_asking: false };
        let (log_start, writes) = (log.start_offset(), Writes::default());
        Leading { rules, outlets: Vec::new(), listing, owes_high_watermark: false, log_start, writes }
    }

    pub fn rules(&self) -> &Leader {
        &self.rules
    }

    /// Takes up the replicas and the in-sync set of a new image.
    pub fn follow(&mut self, shard: &Rc<Shard>, partition: &Partition, image: &Image, topic: &Topic) {
        let state = &topic.partitions[partition.id().index as usize];
        let (is_first, before) = (self.outlets.is_empty(), self.rules.in_sync_count());
        self.rules.follow(image, state, image.min_in_sync(topic, state));
        let after = self.rules.in_sync_count();
        if !is_first && after != before {
            tracing::debug!("{partition} now has {:?} in sync", state.in_sync);
            shard.replication.count(|counts| match after < before {
                true => counts.in_sync_shrinks += 1,
                false => counts.in_sync_expands += 1,
            });
        }
        let mut known = std::mem::take(&mut self.outlets);
        for replica in state.replicas.iter().filter(|replica| replica.node != shard.node) {
            let node_epoch = image.node(replica.node).map_or(0, |node| node.epoch);
            let target = Target { node: replica.node, node_epoch, shard: replica.shard };
            let mut outlet = match known.iter().position(|outlet| outlet.lease.target() == target) {
                Some(at) => known.swap_remove(at),
                None => {
                    let lease = Lease::new(shard, target);
                    let offer = Offer { incarnation: replica.incarnation, image_version: image.version };
                    let stream = lease.connection().map(Stream::new);
                    self.listing.make_due();
                    Outlet { lease, offer, is_alive: false, start: Offset(0), stream }
                }
            };
            outlet.is_alive = !replica.has_failed && image.standing(replica.node) != Standing::Fenced;
            self.outlets.push(outlet);
        }
        self.listing.watch();
        self.act(partition);
        partition.wake_producers();
    }

    pub fn appended(&mut self) {
        self.listing.make_due();
        self.listing.watch();
    }

    /// The log's durable offset or its start has moved.
    pub fn log_moved(&mut self, partition: &Partition, now: Duration) {
        let log = partition.log();
        self.writes.note(log.durable_offset(), now, self.rules.high_watermark());
        self.rules.handle_durable(log.durable_offset());
        self.act(partition);
        if std::mem::replace(&mut self.log_start, log.start_offset()) != self.log_start {
            self.listing.make_due();
            partition.wake();
        }
    }

    /// When the leader's own disk had all below `end`, if that was lately.
    pub fn written_at(&self, end: Offset) -> Option<Duration> {
        self.writes.time_of(end)
    }

    /// Whether every follower that is alive has given up the records before `start`.
    pub fn is_trimmed_to(&self, start: Offset) -> bool {
        self.outlets.iter().all(|outlet| !outlet.is_alive || outlet.start >= start)
    }

    pub(super) fn stream(&mut self, connection: &Rc<Connection>) -> Option<&mut Stream> {
        self.outlets.iter_mut().find(|outlet| outlet.is_on(connection))?.stream.as_mut()
    }

    /// A link has connected, or lost its connection.
    pub(super) fn link_changed(&mut self, partition: &Partition, target: Target) {
        let Some(outlet) = self.outlets.iter_mut().find(|outlet| outlet.lease.target() == target) else { return };
        outlet.stream = outlet.lease.connection().map(Stream::new);
        self.rules.handle_disconnect(target.node);
        self.listing.make_due();
        self.listing.watch();
        self.act(partition);
    }

    pub(super) fn unblock(&mut self, connection: &Rc<Connection>) {
        if let Some(stream) = self.stream(connection) {
            stream.is_blocked = false;
            self.listing.make_due();
        }
    }

    pub(super) fn take_news(&mut self, partition: &Partition, connection: &Rc<Connection>, news: News) {
        let Some(outlet) = self.outlets.iter_mut().find(|outlet| outlet.is_on(connection)) else { return };
        let (node, Some(stream)) = (outlet.node(), &mut outlet.stream) else { return };
        let mut start = outlet.start;
        match news {
            News::Ack { start: told, durable } => {
                start = told;
                self.rules.handle_ack(node, durable.min(stream.sent));
            }
            News::Position { round, span, durable } => {
                start = span.start;
                match answer(partition, stream, round, span) {
                    Verdict::Continue => self.rules.handle_match(node, durable.min(span.end)),
                    Verdict::Truncate { .. } | Verdict::Restart => self.rules.handle_disconnect(node),
                }
                self.listing.make_due();
                self.listing.watch();
            }
            News::Pause => {
                stream.phase = Phase::Waiting;
                self.rules.handle_disconnect(node);
            }
        }
        if std::mem::replace(&mut outlet.start, start) != start {
            partition.wake_producers();
        }
        self.act(partition);
    }

    /// Time has passed. The partition stays on the list of those watched if that still matters.
    pub(super) fn tick(&mut self, partition: &Partition, elapsed: Duration, max_lag: Duration) {
        let end = partition.log().end_offset();
        self.listing.is_watched = false;
        self.rules.handle_tick(elapsed, end, max_lag);
        self.act(partition);
        let high_watermark = self.rules.high_watermark();
        for stream in self.outlets.iter().filter_map(|outlet| outlet.stream.as_ref()) {
            if self.rules.awaited(end).any(|node| node == stream.connection.node) {
                stream.connection.is_awaited.set(true);
            }
            if stream.phase == Phase::Live && stream.told.high_watermark < high_watermark {
                self.owes_high_watermark = true;
                self.listing.make_due();
            }
        }
        if high_watermark < end {
            // Some of them may have run out of time.
            partition.wake_producers();
        }
        if high_watermark < end || !self.rules.is_settled(end) {
            self.listing.watch();
        }
    }

    /// The change to ask for now. The partition stays on the list of those asking until there is none.
    pub(super) fn next_request(&mut self) -> Option<InSyncChange> {
        self.listing.is_asking = false;
        let change = self.rules.pending_change()?.clone();
        self.listing.ask();
        Some(change)
    }

    /// Carries out what the rules have decided.
    fn act(&mut self, partition: &Partition) {
        let high_watermark = self.rules.high_watermark();
        if high_watermark > partition.log().committed_offset() {
            partition.log().set_committed(high_watermark);
            partition.wake();
            self.listing.watch();
            if self.listing.agenda.tells_promptly.get() {
                self.owes_high_watermark = true;
                self.listing.make_due();
            }
        }
        if self.rules.pending_change().is_some() {
            self.listing.ask();
        }
    }
}

/// Compares the follower's log with the leader's, and readies the stream to say what follows.
fn answer(partition: &Partition, stream: &mut Stream, round: u64, span: Span) -> Verdict {
    let log = partition.log();
    let verdict = compare(span, log.start_offset(), |epoch| log.epoch_end(epoch));
    tracing::debug!("node {} has {span:?} of {partition}: {verdict:?}", stream.connection.node);
    (stream.sent, stream.told) = (span.end, Bounds::default());
    stream.phase = match verdict {
        Verdict::Continue => Phase::Answering(Step::Continue { round }),
        Verdict::Truncate { epoch, end } => Phase::Answering(Step::Truncate { round, epoch, end }),
        Verdict::Restart => Phase::Restarting(round),
    };
    verdict
}

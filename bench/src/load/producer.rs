//! One producer's connection to one broker.
//!
//! It takes the share of the producer's rate that its partitions have of the topic, so a slow broker delays only its
//! own records.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};

use super::clock::Nanos;
use super::lag::Lag;
use super::link::Link;
use super::meter::Meter;
use super::partitioner::{Partitioner, Run};
use super::reply;
use super::request::{Encoder, Envelope};
use super::schedule::Schedule;
use crate::workload::Workload;

/// Records that were never sent are counted in this many groups, however many they are.
const UNSENT_GROUPS: u64 = 1_000;

/// Where a connection leads.
pub struct Route {
    pub link: Link,
    pub version: i16,
    /// The topic's position in the run's list.
    pub topic: usize,
    /// Rising.
    pub partitions: Vec<i32>,
}

struct Sent {
    correlation_id: i32,
    at: Nanos,
    first_record: u64,
    records: u64,
    batches: usize,
}

pub struct Producer {
    pub route: Route,
    envelope: Envelope,
    partitioner: Partitioner,
    /// `None` at full load, where a record is due when it is sent.
    schedule: Option<Schedule>,
    /// The next sequence number of each partition.
    sequences: Vec<u64>,
    records_sent: u64,
    next_correlation_id: i32,
    max_in_flight: usize,
    in_flight: VecDeque<Sent>,
    /// The partition and length of each batch in flight. Within a request the partitions rise.
    batches: VecDeque<(i32, u32)>,
    /// Since when there has been room for a request. What a record waits after that is the generator's fault.
    free_since: Nanos,
    runs: Vec<Run>,
}

impl Producer {
    /// `first_slot` is the partition that it starts with.
    pub fn new(route: Route, envelope: Envelope, workload: &Workload, first_slot: usize) -> Producer {
        Producer {
            envelope,
            partitioner: Partitioner::new(workload, route.partitions.len(), first_slot),
            schedule: None,
            sequences: vec![0; route.partitions.len()],
            records_sent: 0,
            next_correlation_id: 0,
            max_in_flight: workload.in_flight as usize,
            in_flight: VecDeque::new(),
            batches: VecDeque::new(),
            free_since: 0,
            runs: Vec::new(),
            route,
        }
    }

    pub fn follow(&mut self, schedule: Schedule) {
        self.schedule = Some(schedule);
    }

    /// When the next request can go, or `None` if that is up to the broker.
    pub fn next_send(&self) -> Option<Nanos> {
        let free = self.in_flight.len() < self.max_in_flight && !self.route.link.is_blocked();
        free.then(|| self.schedule.map_or(self.free_since, |schedule| schedule.due(self.records_sent)))
    }

    /// When the oldest unanswered request was sent.
    pub fn waiting_since(&self) -> Option<Nanos> {
        self.in_flight.front().map(|sent| sent.at)
    }

    /// How many records are due by `time` and not yet sent.
    pub fn overdue(&self, time: Nanos) -> u64 {
        self.schedule.map_or(0, |schedule| schedule.count_due(time).saturating_sub(self.records_sent))
    }

    /// Sends one request, of records that are due by `horizon`. [`next_send`](Self::next_send) must have come.
    pub fn send(&mut self, encoder: &mut Encoder, meter: &mut Meter, now: Nanos, horizon: Nanos) -> Result<()> {
        let (schedule, first_record) = (self.schedule, self.records_sent);
        let waiting = if schedule.is_some() { self.overdue(horizon) } else { u64::MAX };
        let records = self.partitioner.plan(first_record, waiting, &mut self.runs);
        let batches = self.runs.chunk_by(|a, b| a.slot == b.slot);
        let sent = Sent {
            correlation_id: self.next_correlation_id,
            at: now,
            first_record,
            records,
            batches: batches.clone().count(),
        };
        encoder.begin(&self.envelope, sent.correlation_id, sent.batches);
        for runs in batches {
            let (slot, length) = (runs[0].slot, runs.iter().map(|run| run.records).sum());
            let (partition, sequence) = (self.route.partitions[slot], self.sequences[slot]);
            if let Some(schedule) = schedule {
                let records = runs.iter().flat_map(|run| run.first_record..run.first_record + u64::from(run.records));
                encoder.batch(
                    &self.envelope,
                    partition,
                    sequence,
                    length,
                    now,
                    records.map(|record| schedule.due(record)),
                );
            } else {
                encoder.batch(&self.envelope, partition, sequence, length, now, (0..length).map(|_| now));
            }
            self.sequences[slot] += u64::from(length);
            self.batches.push_back((partition, length));
        }
        self.route.link.send(encoder.finish(&self.envelope))?;
        meter.sent(
            records,
            schedule.map(|schedule| now.saturating_sub(schedule.due(first_record).max(self.free_since))),
        );
        self.in_flight.push_back(sent);
        self.records_sent += records;
        self.next_correlation_id = self.next_correlation_id.wrapping_add(1);
        Ok(())
    }

    pub fn handle_event(&mut self, event: &mio::event::Event, meter: &mut Meter, lag: &mut Lag) -> Result<()> {
        let was_free = self.next_send().is_some();
        self.route.link.handle_event(event)?;
        let mut next = self.route.link.receive()?;
        let now = meter.clock.now();
        while let Some(frame) = next {
            let sent = self.in_flight.pop_front().context("a response came that no request asked for")?;
            self.accept(frame, &sent, lag)?;
            match self.schedule {
                Some(schedule) => {
                    (0..sent.records).for_each(|n| meter.acknowledged(schedule.due(sent.first_record + n), now, 1))
                }
                None => meter.acknowledged(sent.at, now, sent.records),
            }
            meter.totals.requests += 1;
            next = self.route.link.receive()?;
        }
        if !was_free {
            self.free_since = now;
        }
        Ok(())
    }

    /// Counts the records due by `horizon` that never went out, with the wait that they have had so far.
    pub fn give_up(&mut self, meter: &mut Meter, now: Nanos, horizon: Nanos) {
        let Some(schedule) = self.schedule else { return };
        let end = self.records_sent + self.overdue(horizon);
        let step = (end - self.records_sent).div_ceil(UNSENT_GROUPS).max(1);
        for first in (self.records_sent..end).step_by(step as usize) {
            let records = step.min(end - first);
            meter.never_sent(schedule.due(first + records - 1), now, records);
        }
        self.records_sent = end;
    }

    fn accept(&mut self, frame: std::ops::Range<usize>, sent: &Sent, lag: &mut Lag) -> Result<()> {
        let batches = &mut self.batches.make_contiguous()[..sent.batches];
        let correlation_id = reply::read(self.route.link.frame(frame), self.route.version, |partition, offset| {
            if let Ok(found) = batches.binary_search_by_key(&partition, |batch| batch.0) {
                let length = std::mem::take(&mut batches[found].1);
                lag.written(self.route.topic, partition, offset.saturating_add(length.into()));
            }
        })?;
        ensure!(correlation_id == sent.correlation_id, "responses came out of order");
        ensure!(self.batches.drain(..sent.batches).all(|batch| batch.1 == 0), "a response leaves out a partition");
        Ok(())
    }
}

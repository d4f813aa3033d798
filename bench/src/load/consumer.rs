//! One consumer's connection to one broker. It fetches as the Java client does with its default settings.

use std::ops::ControlFlow;

use anyhow::{Context, Result, bail, ensure};
use bobbin_protocol::batch::{self, BatchError, BatchHeader};
use bobbin_protocol::messages::fetch_request::{FetchPartition, FetchRequest, FetchTopic};
use bobbin_protocol::messages::fetch_response::FetchResponse;
use bobbin_protocol::{ErrorCode, Reader, Writer, frame};
use bytes::Bytes;

use super::check::{Checker, Writers};
use super::clock::Nanos;
use super::lag::Lag;
use super::link::Link;
use super::meter::Meter;
use super::producer::Route;
use super::reply;
use super::stamp::Stamp;
use crate::admin::{CLIENT_ID, Topic};

const MAX_WAIT_MS: i32 = 500;
const MAX_BYTES: i32 = 50 << 20;
const MAX_PARTITION_BYTES: i32 = 1 << 20;
/// A topic's `compression.type` can make the broker compress what we send.
const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

pub struct Consumer {
    pub link: Link,
    pub topic: usize,
    state: State,
}

struct State {
    version: i16,
    writers: Writers,
    /// The next request. Its list of partitions is rewritten each time.
    request: FetchRequest,
    writer: Writer,
    parts: Vec<Bytes>,
    correlation_id: i32,
    waiting_since: Option<Nanos>,
    /// By rising index.
    partitions: Vec<Position>,
    /// What the last response brought: a place in `partitions`, the offset that was asked for, and batches.
    arrived: Vec<(usize, i64, Bytes)>,
    /// The places in `partitions` whose offsets the broker's session has not heard yet.
    moved: Vec<usize>,
}

struct Position {
    index: i32,
    leader_epoch: i32,
    offset: i64,
    checker: Checker,
}

impl Consumer {
    /// `offsets` holds a starting point for every partition of the topic.
    pub fn new(route: Route, topic: &Topic, offsets: &[i64], writers: Writers, lag: &mut Lag) -> Consumer {
        let partitions = route.partitions.iter().map(|&index| {
            let (leader_epoch, offset) = (topic.partitions[index as usize].leader_epoch, offsets[index as usize]);
            lag.add_reader(route.topic, index, offset);
            Position { index, leader_epoch, offset, checker: Checker::default() }
        });
        let request = FetchRequest {
            max_wait_ms: MAX_WAIT_MS,
            min_bytes: 1,
            max_bytes: MAX_BYTES,
            session_epoch: 0,
            topics: vec![FetchTopic { topic: topic.name.clone(), topic_id: topic.id, partitions: Vec::new() }],
            ..Default::default()
        };
        let state = State {
            version: route.version,
            writers,
            request,
            writer: Writer::default(),
            parts: Vec::new(),
            correlation_id: 0,
            waiting_since: None,
            partitions: partitions.collect(),
            arrived: Vec::new(),
            moved: Vec::new(),
        };
        Consumer { link: route.link, topic: route.topic, state }
    }

    /// Sends a fetch unless one is out.
    pub fn resume(&mut self, now: Nanos) -> Result<()> {
        if self.state.waiting_since.is_none() { self.state.fetch(&mut self.link, now) } else { Ok(()) }
    }

    pub fn waiting_since(&self) -> Option<Nanos> {
        self.state.waiting_since
    }

    pub fn has_caught_up(&self, lag: &Lag) -> bool {
        self.state.partitions.iter().all(|position| position.offset >= lag.end_offset(self.topic, position.index))
    }

    pub fn handle_event(
        &mut self,
        event: &mio::event::Event,
        paused: bool,
        meter: &mut Meter,
        lag: &mut Lag,
    ) -> Result<()> {
        self.link.handle_event(event)?;
        while let Some(at) = self.link.receive()? {
            let (state, now) = (&mut self.state, meter.clock.now());
            self.link.with_frame(at, |link, frame| {
                state.advance(frame, lag)?;
                // The broker works on the next fetch while we check this one.
                if !paused {
                    state.fetch(link, now)?;
                }
                meter.totals.fetches += 1;
                state.check_arrived(meter, now)
            })?;
        }
        Ok(())
    }
}

impl State {
    fn fetch(&mut self, link: &mut Link, now: Nanos) -> Result<()> {
        if self.request.session_id == 0 {
            self.moved.clear();
            self.moved.extend(0..self.partitions.len());
        }
        let listed = &mut self.request.topics[0].partitions;
        listed.clear();
        listed.extend(self.moved.drain(..).map(|place| self.partitions[place].to_fetch()));
        // A request that changes nothing in its session names no topic.
        let unlisted = if listed.is_empty() { self.request.topics.pop() } else { None };
        self.correlation_id = self.correlation_id.wrapping_add(1);
        frame::write_request(&mut self.writer, self.correlation_id, Some(CLIENT_ID), self.version, &self.request);
        self.request.topics.extend(unlisted);
        self.waiting_since = Some(now);
        self.writer.drain_into(&mut self.parts);
        self.parts.drain(..).try_for_each(|part| link.send(&part))
    }

    /// Moves each position past the whole batches that a response holds, and keeps them in `arrived`.
    fn advance(&mut self, frame: Bytes, lag: &mut Lag) -> Result<()> {
        let decoded = frame::read_response::<FetchRequest>(&mut Reader::new(frame), self.version);
        let (correlation_id, response) = decoded.context("a response is malformed")?;
        let awaited = self.waiting_since.take().is_some() && correlation_id == self.correlation_id;
        ensure!(awaited, "a response came that no request asked for");
        self.continue_session(&response)?;
        for data in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            let (index, code) = (data.partition_index, data.error_code);
            ensure!(!code.is_error(), "partition {index} answered {code}{}", reply::advice(code));
            let place = self.partitions.binary_search_by_key(&index, |position| position.index);
            let place = place.ok().with_context(|| format!("partition {index} came, which was not asked for"))?;
            let (position, records) = (&mut self.partitions[place], data.records.unwrap_or_default().into_bytes());
            let asked = position.offset;
            for batch in whole_batches(&records) {
                let (header, _) = batch.with_context(|| format!("partition {index} holds a bad batch"))?;
                position.offset = position.offset.max((header.last_offset() + 1).0);
            }
            if position.offset > asked {
                lag.read(position.offset - asked);
                self.moved.push(place);
                self.arrived.push((place, asked, records));
            }
        }
        Ok(())
    }

    /// A broker may decline to make a session or evict one (KIP-227). The next request then lists everything again.
    fn continue_session(&mut self, response: &FetchResponse) -> Result<()> {
        let session_id = match response.error_code {
            ErrorCode::NONE => response.session_id,
            ErrorCode::FETCH_SESSION_ID_NOT_FOUND | ErrorCode::INVALID_FETCH_SESSION_EPOCH => 0,
            code => bail!("a fetch was answered with {code}"),
        };
        let next_epoch = self.request.session_epoch.checked_add(1).unwrap_or(1);
        self.request.session_id = session_id;
        self.request.session_epoch = if session_id == 0 { 0 } else { next_epoch };
        Ok(())
    }

    fn check_arrived(&mut self, meter: &mut Meter, now: Nanos) -> Result<()> {
        for (place, asked, records) in self.arrived.drain(..) {
            let position = &mut self.partitions[place];
            for (header, batch) in whole_batches(&records).flatten().filter(|(header, _)| !header.is_control()) {
                let checked = position.check(batch, asked, self.writers, meter, now);
                checked.with_context(|| {
                    format!("partition {} is damaged at offset {}", position.index, header.base_offset)
                })?;
            }
        }
        Ok(())
    }
}

impl Position {
    fn to_fetch(&self) -> FetchPartition {
        FetchPartition {
            partition: self.index,
            current_leader_epoch: self.leader_epoch,
            fetch_offset: self.offset,
            partition_max_bytes: MAX_PARTITION_BYTES,
            ..Default::default()
        }
    }

    /// Records that follow one another and were due together are counted as one stretch, which at full load is the
    /// whole batch.
    fn check(
        &mut self,
        batch: &[u8],
        asked: i64,
        writers: Writers,
        meter: &mut Meter,
        now: Nanos,
    ) -> Result<(), BatchError> {
        batch::verify_crc(batch)?;
        let mut count_stretch = |first: Stamp, records: u64, value_bytes: u64| {
            if records > 0 && writers.contains(first.writer) {
                self.checker.read(writers, first.writer, first.sequence, records, &mut meter.check);
                meter.consumed(first.due, now, records, value_bytes);
            }
        };
        let (mut first, mut records, mut value_bytes) = (Stamp { due: 0, sequence: 0, writer: 0 }, 0, 0);
        batch::for_each_record(batch, MAX_DECOMPRESSED_BYTES, |record| {
            let value = record.value.unwrap_or_default();
            if let Some(stamp) = Stamp::read(value).filter(|_| record.offset.0 >= asked) {
                if stamp != (Stamp { sequence: first.sequence.wrapping_add(records), ..first }) {
                    count_stretch(first, records, value_bytes);
                    (first, records, value_bytes) = (stamp, 0, 0);
                }
                records += 1;
                value_bytes += value.len() as u64;
            }
            ControlFlow::Continue(())
        })?;
        count_stretch(first, records, value_bytes);
        Ok(())
    }
}

/// A broker may cut the last batch short at the fetch's limit.
fn whole_batches(records: &[u8]) -> impl Iterator<Item = Result<(BatchHeader, &[u8]), BatchError>> {
    batch::batches(records).filter(|batch| !matches!(batch, Err(BatchError::Truncated { .. })))
}

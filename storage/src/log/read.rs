//! Reads by offset and by time, from the cache or else from the disk.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::batch::{self, HEADER_BYTES, Record};
use bobbin_protocol::{LeaderEpoch, Offset};
use bytes::Bytes;

use super::aborts;
use super::contents::{Contents, NO_TIMESTAMP, Segment};
use super::index::{self, Slot};
use super::reader::{SegmentReader, SegmentView, check_epoch};
use super::records::{DECOMPRESSED_MAX_BYTES, unreadable};
use super::replica::Replica;
use crate::error::LogError;
use crate::transactions::Aborted;

/// Bounds one reply's hold on the core, which checks all of its bytes in one go.
const COLD_READ_MAX_BYTES: usize = 4 << 20;

/// What a reader gets that has come back for more, if the budget has room.
const READ_AHEAD_FACTOR: usize = 4;

/// Readers on other threads cannot wake this one when they free a buffer.
const BUDGET_POLL: Duration = Duration::from_millis(2);

/// The waiter itself may hold what it waits for, so in the end it goes ahead with a single batch.
const BUDGET_PATIENCE: Duration = Duration::from_millis(500);

/// A search by time starts within one index stride of its goal.
const SEARCH_READ_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadRequest {
    /// The first batch is the one that holds this offset.
    pub from: Offset,
    /// No batch reaches this offset.
    pub below: Offset,
    pub max_bytes: usize,
    /// Gives the first batch even if it is over `max_bytes`.
    pub at_least_one: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedOffset {
    pub offset: Offset,
    pub timestamp: i64,
    pub epoch: LeaderEpoch,
}

/// Adds to `parts`. False if it takes the disk.
pub(super) fn cached(log: &Replica, request: &ReadRequest, parts: &mut Vec<Bytes>) -> Result<bool, LogError> {
    let state = log.state.borrow();
    log.check(&state)?;
    if request.from < state.contents.start || request.from > state.contents.end {
        return Err(LogError::OutOfRange);
    }
    if request.from >= request.below.min(state.contents.end) || (request.max_bytes == 0 && !request.at_least_one) {
        return Ok(true);
    }
    // The cache may still have what the cleaner removed.
    if request.from < state.contents.active().base && state.contents.segment_of(request.from).is_cleaned {
        return Ok(false);
    }
    let size_bytes = state.tail.read(request, &log.shared().memory, parts);
    log.shared().count(|stats| stats.cached_read_bytes += size_bytes.unwrap_or(0));
    Ok(size_bytes.is_some())
}

pub(super) async fn read(log: &Rc<Replica>, request: &ReadRequest) -> Result<Vec<Bytes>, LogError> {
    let attempt = async || {
        let mut parts = Vec::new();
        if cached(log, request, &mut parts)? { Ok(parts) } else { cold(log, request).await }
    };
    undisturbed(log, attempt).await
}

pub(super) async fn with_aborted(
    log: &Rc<Replica>,
    request: &ReadRequest,
    end_of: fn(&[Bytes]) -> Option<Offset>,
) -> Result<(Vec<Bytes>, Vec<Aborted>), LogError> {
    undisturbed(log, async || {
        let parts = read(log, request).await?;
        match end_of(&parts) {
            Some(end) => Ok((parts, aborts::within(log, request.from, end).await?)),
            None => Ok((parts, Vec::new())),
        }
    })
    .await
}

/// Stays the same as long as a log loses no offsets and no segments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    cuts: u32,
    start: Offset,
    first_base: Offset,
    swaps: u64,
}

pub(super) fn shape(log: &Replica) -> Result<Shape, LogError> {
    let state = log.state.borrow();
    log.check(&state)?;
    let Contents { cuts, start, ref segments, .. } = state.contents;
    Ok(Shape { cuts, start, first_base: segments[0].base, swaps: state.cleaning.swaps })
}

/// Repeats `attempt` until the log has lost no offsets while it ran: only then does its outcome mean anything.
pub(crate) async fn undisturbed<T>(
    log: &Rc<Replica>,
    attempt: impl AsyncFn() -> Result<T, LogError>,
) -> Result<T, LogError> {
    loop {
        let before = shape(log)?;
        let outcome = attempt().await;
        if shape(log)? == before {
            return outcome.inspect_err(|error| log.fail_if_damaged(error));
        }
    }
}

async fn cold(log: &Replica, request: &ReadRequest) -> Result<Vec<Bytes>, LogError> {
    let memory = &log.shared().memory;
    let (view, cache_start) = {
        let state = log.state.borrow();
        let segment = state.contents.segment_of(request.from);
        (state.view(segment), state.tail.start().filter(|_| !segment.is_cleaned))
    };
    let slot = index::seek(log, &view, |slot| slot.offset <= request.from).await?;
    if let Some(cache_start) = cache_start {
        memory.note_miss(cache_start.saturating_sub(view.origin).saturating_sub(slot.position));
    }
    let Some(mut reader) = reader_within_budget(log, view, slot, request).await else { return Ok(Vec::new()) };
    let start = reader.batch_with(request.from).await?.position;
    while reader.window.covers(reader.at.position, HEADER_BYTES) {
        let Some(header) = reader.header().await? else { break };
        let size_bytes = (reader.at.position - start) as usize + header.size_bytes;
        let fits = size_bytes <= request.max_bytes || (request.at_least_one && reader.at.position == start);
        if !fits || !reader.window.covers(reader.at.position, header.size_bytes) {
            break;
        }
        if reader.at.position > start {
            reader.verify(&header).await?;
        }
        if header.last_offset() >= request.below {
            break;
        }
        check_epoch(&header, &log.state.borrow().contents.epochs).map_err(|problem| reader.damaged(problem))?;
        reader.advance(&header);
    }
    index::confirm_gaps(log, &reader).await?;
    let bytes = reader.window.share(start..reader.at.position);
    log.shared().count(|stats| stats.cold_read_bytes += bytes.len() as u64);
    keep_for_next(log, &view, reader);
    Ok(if bytes.is_empty() { Vec::new() } else { vec![bytes] })
}

/// `None` if there is no memory for a read that may come back empty.
async fn reader_within_budget<'a>(
    log: &'a Replica,
    view: SegmentView,
    slot: Slot,
    request: &ReadRequest,
) -> Option<SegmentReader<'a>> {
    let (memory, runtime) = (&log.shared().memory, log.shared().runtime());
    let least_bytes = view.stride_bytes as usize;
    let wanted_bytes = request.max_bytes.min(COLD_READ_MAX_BYTES).min(memory.cold_budget_bytes / 4) + least_bytes;
    let has_room = |bytes: usize| memory.cold.used_bytes() + bytes <= memory.cold_budget_bytes;
    let earlier = memory.windows.get(&view.key);
    let ahead_bytes = (wanted_bytes * READ_AHEAD_FACTOR).min(COLD_READ_MAX_BYTES).max(wanted_bytes);
    let continues = earlier.as_ref().is_some_and(|window| window.covers(slot.position, 0));
    let left_bytes = view.len.saturating_sub(slot.position).min(wanted_bytes as u64 / 2) as usize;
    if let Some(window) = earlier.filter(|window| window.covers(slot.position, left_bytes)) {
        let mut reader = SegmentReader::new(log, view, slot, wanted_bytes);
        reader.window = window;
        return Some(reader);
    }
    memory.windows.remove(&view.key);
    if continues && has_room(ahead_bytes) && memory.windows.has_room_for(ahead_bytes) {
        return Some(SegmentReader::new(log, view, slot, ahead_bytes));
    }
    let deadline = runtime.now() + BUDGET_PATIENCE;
    while !has_room(wanted_bytes) && memory.cold.used_bytes() > 0 {
        if !request.at_least_one {
            return None;
        }
        if runtime.now() >= deadline {
            return Some(SegmentReader::new(log, view, slot, least_bytes));
        }
        runtime.sleep(BUDGET_POLL).await;
    }
    Some(SegmentReader::new(log, view, slot, wanted_bytes))
}

/// Keeps the window for a reader that goes on from here, unless that would push out another's.
fn keep_for_next(log: &Replica, view: &SegmentView, reader: SegmentReader) {
    let (windows, size_bytes) = (&log.shared().memory.windows, reader.window.bytes.len());
    windows.remove(&view.key);
    if reader.at.position < view.len && windows.has_room_for(size_bytes) {
        windows.insert(view.key, reader.window, size_bytes);
    }
}

/// The first record at or after `timestamp`.
pub(super) async fn first_at(
    log: &Rc<Replica>,
    timestamp: i64,
    below: Offset,
) -> Result<Option<TimedOffset>, LogError> {
    undisturbed(log, async || {
        let mut searched = Offset(i64::MIN);
        while let Some((view, end)) = next_reaching(log, timestamp, searched, below) {
            let slot = index::seek(log, &view, |slot| slot.max_timestamp_before < timestamp).await?;
            let mut found = None;
            let visit = |record: TimedOffset| {
                found = Some(record).filter(|record| record.timestamp >= timestamp);
                if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            scan(log, slot.offset, end.min(below), timestamp, visit).await?;
            if found.is_some() {
                return Ok(found);
            }
            searched = end;
        }
        Ok(None)
    })
    .await
}

/// The first record with the largest timestamp.
pub(super) async fn latest(log: &Rc<Replica>, below: Offset) -> Result<Option<TimedOffset>, LogError> {
    let largest = undisturbed(log, async || {
        let (mut largest, mut searched) = (NO_TIMESTAMP, below);
        while let Some((view, end)) = last_beyond(log, largest, searched) {
            largest = largest.max(largest_in(log, &view, end, below).await?);
            searched = view.key.base;
        }
        Ok(largest)
    });
    match largest.await? {
        NO_TIMESTAMP => Ok(None),
        largest => first_at(log, largest, below).await,
    }
}

async fn largest_in(log: &Rc<Replica>, view: &SegmentView, end: Offset, below: Offset) -> Result<i64, LogError> {
    let (start, of_whole) = {
        let contents = &log.state.borrow().contents;
        (contents.start, contents.segment_of(view.key.base).max_timestamp)
    };
    let slot = match (view.key.base >= start, end <= below) {
        (true, true) => return Ok(of_whole),
        (true, false) => index::seek(log, view, |slot| slot.offset <= below).await?,
        (false, _) => Slot::first(view.key.base),
    };
    let mut largest = slot.max_timestamp_before;
    let visit = |record: TimedOffset| {
        largest = largest.max(record.timestamp);
        ControlFlow::Continue(())
    };
    scan(log, slot.offset, end.min(below), slot.max_timestamp_before, visit).await?;
    Ok(largest)
}

/// The first segment with `timestamp` or a later one that has offsets from `from` on and under `below`, and its end.
fn next_reaching(log: &Replica, timestamp: i64, from: Offset, below: Offset) -> Option<(SegmentView, Offset)> {
    let state = log.state.borrow();
    let first = state.contents.segments.partition_point(|segment| segment.max_timestamp_so_far() < timestamp);
    let mut candidates = overlapping(&state.contents, first, from, below);
    candidates.find(|(segment, _)| segment.max_timestamp >= timestamp).map(|(segment, end)| (state.view(segment), end))
}

/// The last segment with a timestamp after `timestamp` that has offsets under `below`, and its end.
fn last_beyond(log: &Replica, timestamp: i64, below: Offset) -> Option<(SegmentView, Offset)> {
    let state = log.state.borrow();
    let first = state.contents.segments.partition_point(|segment| segment.max_timestamp_so_far() <= timestamp);
    let mut candidates = overlapping(&state.contents, first, state.contents.start, below);
    candidates.rfind(|(segment, _)| segment.max_timestamp > timestamp).map(|(segment, end)| (state.view(segment), end))
}

/// The segments from number `first` on that have readable offsets from `from` on and under `below`, with their ends.
fn overlapping(
    contents: &Contents,
    first: usize,
    from: Offset,
    below: Offset,
) -> impl DoubleEndedIterator<Item = (&Segment, Offset)> {
    let (segments, from) = (&contents.segments, from.max(contents.start));
    let first = first.max(segments[1..].partition_point(|next| next.base <= from));
    let with_end = |at: usize| (&segments[at], segments.get(at + 1).map_or(contents.end, |next| next.base));
    (first..segments.partition_point(|segment| segment.base < below)).map(with_end).filter(move |(_, end)| *end > from)
}

/// Visits the records from `from` to `below`, leaving out batches that lie wholly before `timestamp`.
async fn scan(
    log: &Rc<Replica>,
    from: Offset,
    below: Offset,
    timestamp: i64,
    mut visit: impl FnMut(TimedOffset) -> ControlFlow<()>,
) -> Result<(), LogError> {
    let mut from = from.max(log.state.borrow().contents.start);
    let mut flow = ControlFlow::Continue(());
    while from < below {
        let request = ReadRequest { from, below: Offset(i64::MAX), max_bytes: SEARCH_READ_BYTES, at_least_one: true };
        let bytes = read(log, &request).await?.concat();
        if bytes.is_empty() {
            break;
        }
        for batch in batch::batches(&bytes) {
            let (header, batch) = batch.map_err(unreadable)?;
            let visit = |Record { offset, timestamp, .. }: Record| {
                if (from..below).contains(&offset) {
                    flow = visit(TimedOffset { offset, timestamp, epoch: header.leader_epoch });
                }
                flow
            };
            if header.max_timestamp >= timestamp {
                batch::for_each_record(batch, DECOMPRESSED_MAX_BYTES, visit).map_err(unreadable)?;
            }
            from = header.last_offset() + 1;
            if flow.is_break() || from >= below {
                return Ok(());
            }
        }
        log.shared().runtime().yield_now().await;
    }
    Ok(())
}

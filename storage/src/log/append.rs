//! Adds batches to a log: a producer's, which get their offsets here, and a leader's, which keep theirs.
//!
//! Compaction leaves gaps between a leader's batches. A copy fills each with a batch of no records, so offsets stay
//! dense in the cache, the journal and the extents, and recovery can check every one of them. The copy's own cleaner
//! takes those batches out again.

use std::rc::Rc;

use bobbin_protocol::batch::{self, BatchHeader, HEADER_BYTES, Marker};
use bobbin_protocol::{LeaderEpoch, Offset};

use super::Appended;
use super::contents::Contents;
use super::replica::{Replica, State};
use crate::error::LogError;
use crate::producers::{SequenceError, Verdict};

/// No segment spans more offsets, and each ends with a batch.
const GAP_MAX: i64 = i32::MAX as i64;

pub(super) fn produced(log: &Rc<Replica>, batch: &[u8], epoch: LeaderEpoch) -> Result<Appended, LogError> {
    let state = &mut *log.state.borrow_mut();
    log.check(state)?;
    let mut header = admit(state, batch, epoch)?;
    if let Verdict::Repeat { base_offset, end_offset, timestamp } = state.contents.producers.check(&header)? {
        return Ok(Appended { base_offset, end_offset, max_timestamp: timestamp, repeat: true });
    }
    if header.producer_id >= 0 {
        check_transaction(state, &header, batch)?;
    }
    take_room(log, state, batch.len())?;
    (header.base_offset, header.leader_epoch) = (state.contents.end, epoch);
    push(log, state, &header, batch, log.shared().runtime().wall_clock_ms());
    announce(log, state);
    let (base_offset, max_timestamp) = (header.base_offset, header.max_timestamp);
    Ok(Appended { base_offset, end_offset: state.contents.end, max_timestamp, repeat: false })
}

pub(super) fn copied(log: &Rc<Replica>, batches: &[u8]) -> Result<(), LogError> {
    let state = &mut *log.state.borrow_mut();
    log.check(state)?;
    if state.truncating {
        return Err(LogError::Truncating);
    }
    let batches = without_prefaced(&state.contents, batches);
    if batches.is_empty() {
        return Ok(());
    }
    check_copy(state, batches)?;
    take_room(log, state, batches.len())?;
    let now_ms = log.shared().runtime().wall_clock_ms();
    for (header, batch) in batch::batches(batches).flatten() {
        if header.base_offset < state.contents.end {
            fill(log, state, header.last_offset() + 1, &header, now_ms);
            continue;
        }
        if header.base_offset > state.contents.end {
            fill(log, state, header.base_offset, &header, now_ms);
        }
        if header.is_control() {
            copy_control(log, state, &header, batch, now_ms);
        } else {
            push(log, state, &header, batch, now_ms);
        }
    }
    announce(log, state);
    Ok(())
}

#[inline]
fn check_transaction(state: &mut State, header: &BatchHeader, batch: &[u8]) -> Result<(), LogError> {
    let producer_id = header.producer_id;
    if header.is_control() {
        state.forget_settled_transactions();
        let marker = Marker::parse(header, batch).ok_or(LogError::Invalid("a control batch must be a marker"))?;
        return Ok(state.contents.producers.check_marker(&marker)?);
    }
    match state.contents.transactions.open(producer_id) {
        Some((_, first)) if !header.is_transactional() => {
            Err(SequenceError::InTransaction { producer_id, first }.into())
        }
        _ => Ok(()),
    }
}

/// The leader empties a marker only when it has none of the transaction's records left: each was aborted, or has a
/// successor. If this log still has some, an abort in the marker's place hides them, and lets its own cleaner take them.
#[cold]
fn copy_control(log: &Replica, state: &mut State, header: &BatchHeader, batch: &[u8], now_ms: i64) {
    state.forget_settled_transactions();
    if header.record_count > 0 || state.contents.transactions.open(header.producer_id).is_none() {
        return push(log, state, header, batch, now_ms);
    }
    let abort = Marker { producer: header.producer(), coordinator_epoch: -1, is_commit: false };
    let abort = abort.to_batch(header.max_timestamp);
    let BatchHeader { base_offset, leader_epoch, last_offset_delta, .. } = *header;
    let mut header =
        BatchHeader { base_offset, leader_epoch, last_offset_delta, ..BatchHeader::parse(&abort).expect("it is ours") };
    let mut abort = abort.to_vec();
    header.seal(&mut abort);
    push(log, state, &header, &abort, now_ms);
}

fn admit(state: &State, batch: &[u8], epoch: LeaderEpoch) -> Result<BatchHeader, LogError> {
    let is_one = |header: &BatchHeader| header.size_bytes == batch.len() && header.last_offset_delta >= 0;
    let header = BatchHeader::parse(batch).ok().filter(is_one).ok_or(LogError::Invalid("an append takes one batch"))?;
    if state.truncating {
        return Err(LogError::Truncating);
    }
    if batch.len() as u64 > state.config.segment_bytes {
        return Err(LogError::BatchLargerThanSegment);
    }
    if !state.contents.admits(epoch) {
        return Err(LogError::StaleLeaderEpoch(epoch));
    }
    Ok(header)
}

/// Drops the first batch if it is all that the log has, and came with the preface.
fn without_prefaced<'a>(contents: &Contents, batches: &'a [u8]) -> &'a [u8] {
    let [first, active] = &contents.segments[..] else { return batches };
    let is_held =
        |header: BatchHeader| header.size_bytes as u64 == first.len && header.last_offset() + 1 == active.base;
    let is_prefaced = active.len == 0 && first.base < contents.start && BatchHeader::parse(batches).is_ok_and(is_held);
    batches.get(first.len as usize..).filter(|_| is_prefaced).unwrap_or(batches)
}

fn check_copy(state: &State, batches: &[u8]) -> Result<(), LogError> {
    let (mut end, mut last_epoch) = (state.contents.end, LeaderEpoch::UNKNOWN);
    for batch in batch::batches(batches) {
        let (header, batch) = batch.map_err(|_| LogError::Invalid("a copy takes whole batches"))?;
        batch::verify_crc(batch).map_err(|_| LogError::Invalid("a copied batch fails its CRC"))?;
        if !continues(&header, end) {
            return Err(LogError::Invalid("a copied batch does not continue the log"));
        }
        if header.leader_epoch < last_epoch || !state.contents.admits(header.leader_epoch) {
            return Err(LogError::StaleLeaderEpoch(header.leader_epoch));
        }
        (end, last_epoch) = (header.last_offset() + 1, header.leader_epoch);
    }
    Ok(())
}

/// A leader that was a follower has filled gaps of its own, and this log may end within one.
fn continues(batch: &BatchHeader, end: Offset) -> bool {
    match batch.base_offset - end {
        ..0 => batch.record_count == 0 && batch.last_offset() >= end,
        gap => gap <= GAP_MAX && batch.last_offset_delta >= 0,
    }
}

/// Brings the log's end to `end`. The filler has the time of `next`, so that it rolls no segment that `next` would not.
#[cold]
fn fill(log: &Replica, state: &mut State, end: Offset, next: &BatchHeader, now_ms: i64) {
    let mut header = BatchHeader {
        base_offset: state.contents.end,
        last_offset_delta: i32::try_from(end - state.contents.end - 1).expect("the gap was checked"),
        leader_epoch: next.leader_epoch,
        base_timestamp: next.max_timestamp,
        max_timestamp: next.max_timestamp,
        ..BatchHeader::default()
    };
    let mut filler = [0; HEADER_BYTES];
    header.seal(&mut filler);
    push(log, state, &header, &filler, now_ms);
}

// This and the three below have two callers, and as calls would add 8% to the instructions of an append.
#[inline(always)]
fn take_room(log: &Replica, state: &State, bytes: usize) -> Result<(), LogError> {
    log.dir.room.admit(bytes, state.disk.checkpointed != state.contents.end_position())
}

#[inline(always)]
fn push(log: &Replica, state: &mut State, header: &BatchHeader, batch: &[u8], now_ms: i64) {
    let shared = log.shared();
    if must_roll(state, header, now_ms) {
        state.contents.roll(state.config.index_interval_bytes);
        state.jitter = shared.runtime().random();
    }
    state.push(header, batch, now_ms, &shared.memory);
    shared.count(|stats| {
        stats.appended_batches += 1;
        stats.appended_bytes += batch.len() as u64;
    });
}

/// Tells the journal and the cache that the log has grown.
#[inline(always)]
fn announce(log: &Rc<Replica>, state: &mut State) {
    let memory = &log.shared().memory;
    log.touch(state);
    if !std::mem::replace(&mut state.warm, true) {
        memory.warm.borrow_mut().push(log.clone());
    }
    if memory.needs_sweep() {
        memory.sweep_wanted.notify();
    }
}

/// As in Kafka, a segment's age is measured between the timestamps of its batches.
#[inline(always)]
fn must_roll(state: &State, batch: &BatchHeader, now_ms: i64) -> bool {
    let (active, config) = (state.contents.active(), &state.config);
    let timestamp = if batch.max_timestamp < 0 { now_ms } else { batch.max_timestamp };
    let jitter_max_ms = config.segment_jitter_ms.min(config.segment_ms).max(0);
    let jitter_ms = ((i128::from(jitter_max_ms) * i128::from(state.jitter)) >> 64) as i64;
    let max_age_ms = config.compaction.map_or(i64::MAX, |rules| rules.max_lag_ms).min(config.segment_ms - jitter_ms);
    let is_old = timestamp.saturating_sub(active.first_timestamp) > max_age_ms;
    let len = active.len + batch.size_bytes as u64;
    let is_full = len > config.segment_bytes || active.index.file_bytes_for(len) > config.segment_index_bytes;
    // Kafka's tools take offsets within a segment for 32-bit numbers.
    let is_too_wide = batch.last_offset() - active.base > i64::from(i32::MAX);
    active.len > 0 && (is_old || is_full || is_too_wide)
}

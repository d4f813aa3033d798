//! The rare changes that take records away. Each is durable when it returns.

use std::collections::BTreeMap;
use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_protocol::batch;

use super::aborts;
use super::index::{self, Slot};
use super::preface::Beginning;
use super::read::{self, ReadRequest};
use super::reader::{SegmentReader, SegmentView};
use super::replica::Replica;
use super::reread::Reread;
use super::restart::renew;
use super::writer::Writer;
use crate::error::LogError;
use crate::producers::{Place, Producers};
use crate::retention::removal;
use crate::transactions::Transactions;

/// How much of what is cut is read at a time, in search of its producers.
const SEARCH_READ_BYTES: usize = 256 << 10;

/// Where a log is to end.
struct Cut {
    segment: SegmentView,
    at: Slot,
    /// All that the segment's index had.
    slots: Vec<Slot>,
    /// Of the producers that lose all of their remembered batches.
    resumed: BTreeMap<i64, Place>,
    /// How many entries of the segment's file of aborts stay.
    abort_count: u64,
    /// What the batches just before the cut imply, if it takes a marker.
    reopened: Option<(Transactions, Producers)>,
}

/// Removes the batch that holds `to`, and all after it.
pub(super) async fn truncate(log: &Rc<Replica>, to: Offset) -> Result<(), LogError> {
    let writer = Writer::lock(log).await?;
    {
        let mut state = log.state.borrow_mut();
        log.check(&state)?;
        let end = state.contents.end;
        if to < Offset(0) {
            return Err(LogError::OutOfRange);
        }
        if to >= end {
            // If a crash brings such an epoch back, the next batch replaces it.
            state.contents.epochs.truncate_end(end);
            return Ok(());
        }
    }
    at_rest(log, &writer, async || {
        let changed = match find_cut(log, to).await.inspect_err(|error| log.fail_if_damaged(error))? {
            Some(cut) => make_cut(log, &writer, cut).await,
            None => renew(log, &writer, Beginning::default()).await,
        };
        changed.inspect_err(|error| log.dir.fail(error))
    })
    .await
}

pub(super) async fn restart(log: &Rc<Replica>, beginning: Beginning) -> Result<(), LogError> {
    let writer = Writer::lock(log).await?;
    log.check(&log.state.borrow())?;
    let change = async || renew(log, &writer, beginning).await.inspect_err(|error| log.dir.fail(error));
    at_rest(log, &writer, change).await
}

/// Runs `change` while the log takes no appends, and its folder holds all of it.
async fn at_rest(
    log: &Replica,
    writer: &Writer<'_>,
    change: impl AsyncFnOnce() -> Result<(), LogError>,
) -> Result<(), LogError> {
    {
        let state = &mut *log.state.borrow_mut();
        state.truncating = true;
        state.disk.edited |= state.disk.folder.is_none();
    }
    let outcome = match writer.checkpoint().await.inspect_err(|error| log.dir.fail(error)) {
        Ok(()) => change().await,
        failed => failed,
    };
    log.state.borrow_mut().truncating = false;
    outcome
}

/// `None` if the log would end before its start.
async fn find_cut(log: &Rc<Replica>, to: Offset) -> Result<Option<Cut>, LogError> {
    let (segment, start) = {
        let state = log.state.borrow();
        (state.view(state.contents.segment_of(to)), state.contents.start)
    };
    if to < start {
        return Ok(None);
    }
    let slot = index::seek(log, &segment, |slot| slot.offset <= to).await?;
    let mut reader = SegmentReader::new(log, segment, slot, segment.stride_bytes as usize);
    let at = reader.batch_with(to).await?;
    index::confirm_gaps(log, &reader).await?;
    if at.offset < start {
        return Ok(None);
    }
    let (slots, resumed) = (index::all(log, &segment).await?, places(log, at.offset).await?);
    let abort_count = aborts::count_before(log, segment.key.base, at.offset).await?;
    let reopened = reopened(log, segment.key.base, at.offset).await?;
    Ok(Some(Cut { segment, at, slots, resumed, abort_count, reopened }))
}

/// Reads the transactions again whose markers a cut at `end`, in the segment at `base`, takes away.
async fn reopened(log: &Replica, base: Offset, end: Offset) -> Result<Option<(Transactions, Producers)>, LogError> {
    let (from, forgotten_below) = {
        let state = &mut *log.state.borrow_mut();
        // The fewer ended transactions are left, the less there is to read.
        let (settled, contents) = (state.settled().min(end), &mut state.contents);
        contents.transactions.forget_below(settled);
        let from = contents.transactions.reopened_from(end, contents.segment_of(base).open_from);
        (from, contents.transactions.forgotten_below())
    };
    let Some(from) = from else { return Ok(None) };
    let (mut transactions, mut producers) = (Transactions::default(), Producers::default());
    let (mut batches, now_ms) = (Reread::new(log, from.min(end)).await?, log.shared().runtime().wall_clock_ms());
    while let Some((header, marker)) = batches.next().await?.filter(|(header, _)| header.base_offset < end) {
        if header.is_transactional() {
            producers.record(&header, now_ms);
            transactions.note(&header, marker);
            transactions.forget_below(forgotten_below);
        }
    }
    batches.confirm().await?;
    Ok(Some((transactions, producers)))
}

/// The place at offset `from` of each producer that remembers no batch before it: that of the first which it loses.
/// Those that are not found before a gap are left out, since compaction may have taken that batch.
async fn places(log: &Rc<Replica>, mut from: Offset) -> Result<BTreeMap<i64, Place>, LogError> {
    let (mut sought, mut found) = (log.state.borrow().contents.producers.with_nothing_before(from), BTreeMap::new());
    while !sought.is_empty() && from < log.state.borrow().contents.end {
        let request = ReadRequest { from, below: Offset(i64::MAX), max_bytes: SEARCH_READ_BYTES, at_least_one: true };
        for (header, _) in batch::batches(&read::read(log, &request).await?.concat()).flatten() {
            if header.base_offset != from || (header.record_count == 0 && header.producer_id < 0) {
                return Ok(found);
            }
            if header.base_sequence >= 0 && sought.remove(&header.producer_id).is_some() {
                found
                    .insert(header.producer_id, Place { epoch: header.producer_epoch, sequence: header.base_sequence });
            }
            from = header.last_offset() + 1;
        }
        log.shared().runtime().yield_now().await;
    }
    // An earlier truncation has taken their batches.
    found.append(&mut sought);
    Ok(found)
}

async fn make_cut(log: &Rc<Replica>, writer: &Writer<'_>, cut: Cut) -> Result<(), LogError> {
    let removed = cut_in_memory(log, cut);
    writer.checkpoint().await?;
    for base in removed {
        log.shared().files.remove(&log.segment_path(base)).await?;
        log.remove_indexes(base).await?;
    }
    writer.trim().await
}

/// Gives the base offsets of the segments that go.
fn cut_in_memory(log: &Rc<Replica>, cut: Cut) -> Vec<Offset> {
    let Cut { segment, at, slots, resumed, abort_count, reopened } = cut;
    let (mut state, now_ms) = (log.state.borrow_mut(), log.shared().runtime().wall_clock_ms());
    let contents = &mut state.contents;
    let kept = contents.segments.partition_point(|kept| kept.base <= segment.key.base);
    let removed = contents.segments.drain(kept..).map(|segment| segment.base).collect();
    contents.cuts += 1;
    contents.end = at.offset;
    contents.cleaned = contents.cleaned.min(contents.end);
    contents.committed = contents.committed.min(contents.end);
    contents.producers.truncate(contents.end);
    resumed.into_iter().for_each(|(id, place)| contents.producers.resume(id, place, now_ms));
    if let Some((transactions, earlier)) = &reopened {
        transactions.open_producers().for_each(|id| contents.producers.revert(id, earlier));
    }
    contents.transactions.truncate(contents.end, reopened.map(|(transactions, _)| transactions));
    contents.epochs.truncate_end(contents.end);
    let salt = contents.cuts;
    let active = contents.active_mut();
    (active.len, active.gaps, active.is_cleaned) = (at.position, at.gaps, false);
    active.max_timestamp = at.max_timestamp_before;
    active.index = active.index.cut(slots, active.len, salt);
    active.aborts.iter_mut().for_each(|aborts| aborts.cut(at.offset, abort_count, salt));
    state.reset_positions();
    state.disk.edited = true;
    log.shared().segments.forget(segment.key.life);
    log.report();
    removed
}

pub(super) async fn advance_start(log: &Rc<Replica>, to: Offset) -> Result<(), LogError> {
    {
        let state = &mut *log.state.borrow_mut();
        if to <= state.contents.end {
            state.wanted_start = state.wanted_start.max(to);
        }
    }
    let writer = Writer::lock(log).await?;
    {
        let mut state = log.state.borrow_mut();
        log.check(&state)?;
        // A truncation may have come in between.
        let furthest = Some(std::mem::take(&mut state.wanted_start)).filter(|&wanted| wanted <= state.contents.end);
        if to > state.contents.end {
            return Err(LogError::OutOfRange);
        }
        if to <= state.contents.start {
            return Ok(());
        }
        state.contents.advance_start(to.max(furthest.unwrap_or_default()));
        state.disk.edited = true;
    }
    log.report();
    let on_disk = async {
        writer.checkpoint().await?;
        removal::remove_outlived(log, &writer, None).await
    };
    on_disk.await.inspect_err(|error| log.dir.fail(error))
}

//! The rare changes that take records away. Each is durable when it returns.

use std::rc::Rc;

use bobbin_protocol::Offset;

use super::reader::SegmentReader;
use super::replica::Replica;
use super::writer::Writer;
use super::{folder, index};
use crate::error::LogError;
use crate::journal::Ending;
use crate::retention::removal;
use crate::retention::shrink::shrink;

/// Removes the batch that holds `to`, and all after it.
pub(super) async fn truncate(log: &Rc<Replica>, to: Offset) -> Result<(), LogError> {
    let writer = Writer::lock(log).await?;
    {
        let mut state = log.state.borrow_mut();
        log.check(&state)?;
        if to < state.contents.start {
            return Err(LogError::OutOfRange);
        }
        if to >= state.contents.end {
            return Ok(());
        }
        state.truncating = true;
    }
    let outcome = cut(log, &writer, to).await;
    log.state.borrow_mut().truncating = false;
    outcome
}

async fn cut(log: &Rc<Replica>, writer: &Writer<'_>, to: Offset) -> Result<(), LogError> {
    writer.checkpoint().await.inspect_err(|error| log.dir.fail(error))?;
    let removed = cut_in_memory(log, to).await.inspect_err(|error| log.fail_if_damaged(error))?;
    let on_disk = async {
        writer.checkpoint().await?;
        for base in removed {
            log.shared().files.remove(&log.segment_path(base)).await?;
            log.shared().files.remove(&log.index_path(base)).await?;
        }
        writer.trim().await
    };
    on_disk.await.inspect_err(|error| log.dir.fail(error))
}

/// Gives the base offsets of the segments that go.
async fn cut_in_memory(log: &Rc<Replica>, to: Offset) -> Result<Vec<Offset>, LogError> {
    let view = {
        let state = log.state.borrow();
        state.view(state.contents.segment_of(to))
    };
    let slot = index::seek(log, &view, |slot| slot.offset <= to).await?;
    let mut reader = SegmentReader::new(log, view, slot, view.stride_bytes as usize);
    let first_cut = reader.batch_with(to).await?;
    index::confirm_gaps(log, &reader).await?;
    let slots = index::all(log, &view).await?;

    let mut state = log.state.borrow_mut();
    let contents = &mut state.contents;
    let kept = contents.segments.partition_point(|segment| segment.base <= view.key.base);
    let removed = contents.segments.drain(kept..).map(|segment| segment.base).collect();
    contents.cuts += 1;
    contents.end = first_cut.offset;
    contents.start = contents.start.min(contents.end);
    contents.cleaned = contents.cleaned.min(contents.end);
    contents.producers.truncate(contents.end);
    contents.epochs.truncate_end(contents.end);
    let salt = contents.cuts;
    let active = contents.active_mut();
    (active.len, active.gaps, active.is_cleaned) = (first_cut.position, first_cut.gaps, false);
    active.max_timestamp = first_cut.max_timestamp_before;
    active.index = active.index.cut(slots, active.len, salt);
    state.reset_positions();
    state.disk.edited = true;
    log.shared().segments.forget(view.key.life);
    log.report();
    Ok(removed)
}

pub(super) async fn advance_start(log: &Rc<Replica>, to: Offset) -> Result<(), LogError> {
    let writer = Writer::lock(log).await?;
    {
        let mut state = log.state.borrow_mut();
        log.check(&state)?;
        if to > state.contents.end {
            return Err(LogError::OutOfRange);
        }
        if to <= state.contents.start {
            return Ok(());
        }
        state.contents.start = to;
        state.contents.epochs.truncate_start(to);
        state.disk.edited = true;
    }
    log.report();
    let on_disk = async {
        writer.checkpoint().await?;
        removal::remove_outlived(log, &writer, None).await
    };
    on_disk.await.inspect_err(|error| log.dir.fail(error))
}

/// Tells the journal first, since replay would otherwise make the log again from its entries.
pub(super) async fn delete(log: &Rc<Replica>) -> Result<(), LogError> {
    let (shared, dir) = (log.shared(), &log.dir);
    {
        let mut state = log.state.borrow_mut();
        if state.journal.is_known() {
            state.journal.ending = Ending::Wanted;
            log.touch(&mut state);
        }
    }
    let is_waiting = || matches!(log.state.borrow().journal.ending, Ending::Wanted | Ending::InFlight);
    dir.changed.until(|| (!is_waiting() || dir.is_stopping()).then_some(())).await;
    dir.check()?;
    if is_waiting() {
        return Err(LogError::Closed);
    }
    if dir.room.is_stalled() {
        remove_finished_segments(log).await?;
    }
    let writer = Writer::lock(log).await?;
    let (folder, life) = {
        let mut state = log.state.borrow_mut();
        state.gone = true;
        (state.disk.folder.clone(), state.contents.life)
    };
    shared.segments.forget(life);
    let deleted = match folder {
        Some(path) => {
            Some(folder::discard(&shared.files, &dir.root, &path).await.inspect_err(|error| dir.fail(error))?)
        }
        None => None,
    };
    drop(writer);
    log.state.borrow_mut().tail = Default::default();
    shared.logs.borrow_mut().remove(&log.identity.key);
    dir.log_count.update(|count| count - 1);
    let Some(deleted) = deleted else { return Ok(()) };
    for entry in shared.files.list(&deleted).await? {
        shrink(dir, &deleted.join(entry.name), entry.len).await;
    }
    let _permit = shared.writers.take().await;
    shared.files.remove_folder(&deleted).await
}

/// Frees a deleted log's space without its lock, which a write may hold that waits for just that space.
async fn remove_finished_segments(log: &Replica) -> Result<(), LogError> {
    let bases: Vec<_> = {
        let state = log.state.borrow();
        log.shared().segments.forget(state.contents.life);
        let finished = state.contents.segments.iter().filter(|segment| segment.origin < state.disk.open_origin);
        finished.map(|segment| segment.base).collect()
    };
    for base in bases {
        log.shared().files.remove(&log.segment_path(base)).await?;
    }
    Ok(())
}

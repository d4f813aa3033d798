//! The two ways in which a log leaves its store before the store closes.

use std::rc::Rc;

use super::folder;
use super::replica::Replica;
use super::writer::Writer;
use crate::error::LogError;
use crate::journal::Ending;
use crate::journal::format::Kind;
use crate::moving;
use crate::retention::shrink::shrink;

/// Tells the journal last, once the files have everything. From then on recovery leaves the log to whichever journal
/// names it next, so no two shards ever replay into one folder.
pub(super) async fn release(log: &Rc<Replica>) -> Result<(), LogError> {
    moving::cancel(log).await;
    let writer = Writer::lock(log).await?;
    writer.finish().await.inspect_err(|error| log.dir.fail(error))?;
    log.state.borrow_mut().gone = true;
    drop(writer);
    tell_journal(log, Kind::Release).await?;
    forget(log);
    Ok(())
}

/// Tells the journal first, since replay would otherwise make the log again from its entries.
pub(super) async fn delete(log: &Rc<Replica>) -> Result<(), LogError> {
    let (shared, dir) = (log.shared(), &log.dir);
    tell_journal(log, Kind::Drop).await?;
    if dir.room.is_stalled() {
        remove_finished_segments(log).await?;
    }
    shared.turn_for_chore().await;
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
    forget(log);
    let Some(deleted) = deleted else { return Ok(()) };
    for entry in shared.files.list(&deleted).await? {
        shrink(dir, &deleted.join(entry.name), entry.len).await;
    }
    shared.turn_for_chore().await;
    let _permit = shared.writers.take().await;
    shared.files.remove_folder(&deleted).await
}

/// Makes a last entry durable, if the journal has any for the log.
async fn tell_journal(log: &Rc<Replica>, kind: Kind) -> Result<(), LogError> {
    let dir = &log.dir;
    {
        let mut state = log.state.borrow_mut();
        if state.journal.is_known() {
            state.journal.ending = Ending::Wanted(kind);
            log.touch(&mut state);
        }
    }
    let is_waiting = || matches!(log.state.borrow().journal.ending, Ending::Wanted(_) | Ending::InFlight);
    dir.changed.until(|| (!is_waiting() || dir.is_stopping()).then_some(())).await;
    dir.check()?;
    if is_waiting() { Err(LogError::Closed) } else { Ok(()) }
}

fn forget(log: &Replica) {
    let (shared, mut state) = (log.shared(), log.state.borrow_mut());
    state.tail = Default::default();
    shared.segments.forget(state.contents.life);
    shared.logs.borrow_mut().remove(&log.identity.key);
    log.dir.log_count.update(|count| count - 1);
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

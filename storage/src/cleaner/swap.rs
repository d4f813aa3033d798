//! Puts a finished draft in the place of the segments that it was made from.
//!
//! | after a crash before | the next start finds | and |
//! |---|---|---|
//! | the checkpoint | a draft that the checkpoint does not name | removes it |
//! | the rename | a draft that it names | renames it |
//! | the removals | segments that it does not name | removes them |

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::Offset;

use super::draft::Draft;
use super::pass::Source;
use crate::error::LogError;
use crate::log::Replica;
use crate::log::writer::Writer;
use crate::retention::{shrink, trash};

pub(super) async fn discard(log: &Rc<Replica>, draft: Draft<'_>) {
    let path = draft.file.path.clone();
    drop(draft);
    if let Ok(_lock) = Writer::lock(log).await {
        remove_draft(log, &path).await;
    }
}

async fn remove_draft(log: &Replica, path: &Path) {
    if let Err(error) = log.shared().files.remove(path).await {
        tracing::warn!("a file stays until the next start: {error}");
    }
}

/// No key occurs twice before `mapped_end` in `draft` and the segments before it.
pub(super) async fn commit(
    log: &Rc<Replica>,
    draft: Draft<'_>,
    sources: &[Source],
    mapped_end: Offset,
) -> Result<(), LogError> {
    let (writer, path) = (Writer::lock(log).await?, draft.file.path.clone());
    let fail = |error: &LogError| log.dir.fail(error);
    log.shared().files.sync_dir(&log.folder()).await.inspect_err(fail)?;
    if exchange(log, draft, sources, mapped_end).is_none() {
        remove_draft(log, &path).await;
        return Err(LogError::Closed);
    }
    writer.checkpoint().await.inspect_err(fail)?;
    tidy(log, &path, sources).await.inspect_err(fail)
}

/// Counts `source` as cleaned, as it stands. A later checkpoint stores that.
pub(super) fn keep(log: &Replica, source: &Source, mapped_end: Offset) -> Result<(), LogError> {
    let contents = &mut log.state.borrow_mut().contents;
    if contents.key(source.view.key.base) != source.view.key {
        return Err(LogError::Closed);
    }
    contents.cleaned = contents.cleaned.max(mapped_end.min(source.end));
    Ok(())
}

/// `None` if the log no longer has all of `sources`, is no longer compacted, or is being moved.
fn exchange(log: &Replica, draft: Draft<'_>, sources: &[Source], mapped_end: Offset) -> Option<()> {
    let (state, base) = (&mut *log.state.borrow_mut(), draft.segment.base);
    log.check(state).ok().and(state.config.compaction).filter(|_| log.dir.transit().is_none())?;
    let contents = &mut state.contents;
    let at = contents.segments.binary_search_by_key(&base, |segment| segment.base).ok()?;
    // Segments go only from the front, or by a truncation. That changes every key, and so does a move.
    if contents.key(base) != sources[0].view.key {
        return None;
    }
    contents.segments.splice(at..at + sources.len(), [draft.segment]);
    contents.carry_timestamps();
    contents.cleaned = contents.cleaned.max(mapped_end.min(contents.segments[at + 1].base));
    contents.largest_batch_bytes = contents.largest_batch_bytes.max(draft.largest_batch_bytes);
    state.cleaning.renaming = Some((contents.key(base), draft.file));
    state.cleaning.swaps += 1;
    state.disk.edited = true;
    Some(())
}

async fn tidy(log: &Replica, draft_path: &Path, sources: &[Source]) -> Result<(), LogError> {
    let (shared, files) = (log.shared(), &log.shared().files);
    // Whoever lets go of a file last frees its blocks, and that should not be the shard's thread.
    shared.segments.forget(log.state.borrow().contents.life);
    for view in sources.iter().map(|source| &source.view).filter(|view| shrink::is_worthwhile(&log.dir, view.len)) {
        trash::put_for(log, &log.segment_path(view.key.base), view.len, Duration::ZERO).await;
    }
    if log.state.borrow().contents.segment_of(sources[0].view.key.base).aborts.is_none() {
        files.remove(&log.aborts_path(sources[0].view.key.base)).await?;
    }
    files.rename(draft_path, &log.segment_path(sources[0].view.key.base)).await?;
    log.state.borrow_mut().cleaning.renaming = None;
    for merged in &sources[1..] {
        files.remove(&log.segment_path(merged.view.key.base)).await?;
        log.remove_indexes(merged.view.key.base).await?;
    }
    // A truncation may make this the active segment, which recovery opens by its proper name.
    files.sync_dir(&log.folder()).await
}

//! Puts a new beginning in the place of all that a log holds. One checkpoint decides it.
//!
//! | after a crash before | the next start finds | and |
//! |---|---|---|
//! | that checkpoint | the old log, and perhaps a draft that it does not name | removes the draft |
//! | the removals | the new log, and segments that it does not name | removes those |
//! | the rename | a draft that it names | renames it |
//!
//! A first batch goes into a draft, as the cleaner's segments do, because its segment may need an old one's name.

use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::batch::Marker;

use super::contents::Segment;
use super::folder;
use super::index::Slot;
use super::preface::Beginning;
use super::replica::Replica;
use super::writer::Writer;
use crate::env::Open;
use crate::error::LogError;
use crate::files::{Handle, padded};
use crate::pacer;
use crate::retention::trash;

/// The log must have a folder and be checkpointed, and take no appends. A failure leaves its files in doubt.
pub(super) async fn renew(log: &Rc<Replica>, writer: &Writer<'_>, mut beginning: Beginning) -> Result<(), LogError> {
    let (shared, base) = (log.shared(), beginning.base());
    let draft = write_draft(log, &mut beginning).await?;
    let draft_path = draft.as_ref().map(|(_, file)| file.path.clone());
    let old = exchange(log, beginning, draft);
    writer.checkpoint().await?;

    shared.segments.forget(log.state.borrow().contents.life);
    for segment in old {
        trash::put_for(log, &log.segment_path(segment.base), segment.file_len, Duration::ZERO).await;
        // The checkpoint has written the draft's indexes already.
        if draft_path.is_none() || segment.base != base {
            log.remove_indexes(segment.base).await?;
        }
    }
    if let Some(path) = draft_path {
        shared.files.rename(&path, &log.segment_path(base)).await?;
        log.state.borrow_mut().cleaning.renaming = None;
    }
    shared.files.sync_dir(&log.folder()).await
}

/// A durable segment of the first batch, if there is one. The batch takes effect on the transactions of `beginning`.
async fn write_draft(log: &Replica, beginning: &mut Beginning) -> Result<Option<(Segment, Handle)>, LogError> {
    let Some((header, batch)) = &beginning.first else { return Ok(None) };
    let (shared, base) = (log.shared(), beginning.base());
    let mut segment = {
        let (state, edition) = (log.state.borrow(), shared.runtime().random().max(1));
        let origin = state.contents.next_origin();
        Segment::cleaned(base, origin, edition, header.max_timestamp, state.config.index_interval_bytes)
    };
    segment.add(Slot::first(base), header);
    segment.open_from = beginning.transactions.stable_below(base);
    if let Some(entry) = beginning.transactions.note(header, Marker::parse(header, batch)) {
        segment.add_abort(entry);
    }
    (segment.file_len, segment.appended_ms) = (segment.len, shared.runtime().wall_clock_ms());
    let path = log.folder().join(folder::draft_name(base, segment.edition));
    let file = shared.files.open(&path, Open::OrCreate, shared.segment_caching()).await?;
    pacer::write(&log.dir, &file, 0, vec![padded(batch)]).await?;
    file.set_len(segment.len).await?;
    file.sync().await?;
    shared.files.sync_dir(&log.folder()).await?;
    Ok(Some((segment, file)))
}

/// Gives the segments that go.
fn exchange(log: &Rc<Replica>, beginning: Beginning, draft: Option<(Segment, Handle)>) -> Vec<Segment> {
    let state = &mut *log.state.borrow_mut();
    let (contents, base) = (&mut state.contents, beginning.base());
    contents.cuts += 1;
    contents.end = beginning.end();
    (contents.start, contents.cleaned, contents.committed) = (beginning.start, beginning.start, beginning.start);
    (contents.producers, contents.epochs) = (beginning.producers, beginning.epochs);
    contents.transactions = beginning.transactions;
    contents.roll(state.config.index_interval_bytes);
    let old = contents.segments.drain(..contents.segments.len() - 1).collect();
    if let Some((segment, file)) = draft {
        contents.largest_batch_bytes = contents.largest_batch_bytes.max(segment.len);
        contents.segments.insert(0, segment);
        state.cleaning.renaming = Some((contents.key(base), file));
    }
    contents.carry_timestamps();
    state.reset_positions();
    // Nothing of the new log counts as durable before its checkpoint.
    state.durable = Default::default();
    state.disk.edited = true;
    log.report();
    old
}

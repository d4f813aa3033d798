//! Takes a log's oldest segments out of it.
//!
//! | a crash comes | the next start finds |
//! |---|---|
//! | before the checkpoint | the old checkpoint and every file that it names |
//! | after it | files that no checkpoint names, and removes them |
//!
//! Positions go on counting from the log's first segment ever. So the journal's entries for removed segments lie before
//! the checkpoint's end, and replay skips them like any others that it covers.

use std::rc::Rc;

use super::{rules, trash};
use crate::config::Retention;
use crate::error::LogError;
use crate::log::writer::Writer;
use crate::log::{Replica, Segment, State};

/// Removes the segments that lie before the log's start or break `retention`. That is durable when this returns.
pub(crate) async fn remove_outlived(
    log: &Rc<Replica>,
    writer: &Writer<'_>,
    retention: Option<Retention>,
) -> Result<(), LogError> {
    let (outlived, checkpointed) = count(log, retention);
    if checkpointed < outlived {
        writer.checkpoint().await?;
    }
    let (_, checkpointed) = count(log, retention);
    if checkpointed == 0 {
        return Ok(());
    }
    let removed = take_front(&mut log.state.borrow_mut(), checkpointed);
    log.report();
    writer.checkpoint().await?;

    let (life, start) = {
        let contents = &log.state.borrow().contents;
        (contents.life, contents.start)
    };
    let size_bytes: u64 = removed.iter().map(|segment| segment.len).sum();
    tracing::info!(
        "removed {checkpointed} segments of {size_bytes} bytes from {:?}, which starts at {start}",
        log.folder()
    );
    log.shared().count(|stats| {
        stats.removed_segments += removed.len() as u64;
        stats.removed_bytes += size_bytes;
    });
    // Whoever lets go of a file last frees its blocks. That must be the unlink, which runs off the shard's thread.
    log.shared().segments.forget(life);
    for segment in removed {
        trash::put(log, &log.segment_path(segment.base), segment.file_len).await;
        for path in log.index_paths(segment.base) {
            trash::remove(log.shared(), &path).await;
        }
    }
    Ok(())
}

/// How many segments should go, and how many of those the last checkpoint covers. Until the next is durable, replay
/// starts from that one, and could not bridge a gap after it.
fn count(log: &Replica, retention: Option<Retention>) -> (usize, usize) {
    let state = log.state.borrow();
    if log.check(&state).is_err() {
        return (0, 0);
    }
    let outlived = rules::outlived(&state.contents, retention, state.settled(), log.shared().runtime().wall_clock_ms());
    let segments = &state.contents.segments[..outlived];
    (outlived, segments.partition_point(|segment| segment.end() <= state.disk.checkpointed))
}

fn take_front(state: &mut State, count: usize) -> Vec<Segment> {
    let contents = &mut state.contents;
    if count == contents.segments.len() {
        contents.roll(state.config.index_interval_bytes);
    }
    let removed = contents.segments.drain(..count).collect();
    contents.carry_timestamps();
    let Segment { base, origin, .. } = contents.segments[0];
    contents.advance_start(base);
    state.disk.open_origin = state.disk.open_origin.max(origin);
    state.disk.written = state.disk.written.max(origin);
    state.disk.edited = true;
    removed
}

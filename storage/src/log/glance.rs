//! Tells from batches' headers what a consumer at some offset would get next.
//!
//! Unlike a read, this counts as no hit or miss of the cache, and takes no reader's place in the read-ahead.

use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchHeader, HEADER_BYTES};

use super::read::{ReadRequest, undisturbed};
use super::reader::SegmentReader;
use super::replica::Replica;
use super::{aborts, index};
use crate::error::LogError;
use crate::transactions::Aborted;

/// Of one look at the cache. Each producer that was in a transaction may have left a marker.
const CACHED_BATCHES_MAX: usize = 64;

/// Where a glance ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Glance {
    /// Up to here, there are only markers, aborted records and the gaps that compaction leaves.
    pub offset: Offset,
    /// Whether the batch there has records for every consumer. If not, a further glance may find some.
    pub has_records: bool,
    /// The largest in the last batch that was looked at. Negative if its producer gave none.
    pub timestamp: i64,
}

pub(super) fn cached(log: &Replica, from: Offset) -> Option<Glance> {
    check(log, from).ok()?;
    let glance = first_shown(from, cached_headers(log, from), &[])?;
    (!aborts::may_overlap(&log.state.borrow().contents, from, glance.offset + 1)).then_some(glance)
}

pub(super) async fn anywhere(log: &Rc<Replica>, from: Offset) -> Result<Glance, LogError> {
    undisturbed(log, async || {
        check(log, from)?;
        let mut headers: Vec<_> = cached_headers(log, from).collect();
        if headers.is_empty() {
            headers = stored_headers(log, from).await?;
        }
        let end = headers.last().map_or(from, |last| last.last_offset() + 1);
        let aborted = aborts::within(log, from, end).await?;
        first_shown(from, headers, &aborted).ok_or(LogError::OutOfRange)
    })
    .await
}

fn check(log: &Replica, from: Offset) -> Result<(), LogError> {
    let state = log.state.borrow();
    log.check(&state)?;
    if (state.contents.start..state.contents.end).contains(&from) { Ok(()) } else { Err(LogError::OutOfRange) }
}

/// `None` if there are no headers.
fn first_shown(from: Offset, headers: impl IntoIterator<Item = BatchHeader>, aborted: &[Aborted]) -> Option<Glance> {
    let mut passed = None;
    for header in headers {
        let holds = |it: &Aborted| {
            it.producer_id == header.producer_id && (it.first..it.marker).contains(&header.last_offset())
        };
        let is_aborted = header.is_transactional() && aborted.iter().any(holds);
        let timestamp = header.max_timestamp;
        if header.record_count > 0 && !header.is_control() && !is_aborted {
            return Some(Glance { offset: header.base_offset.max(from), has_records: true, timestamp });
        }
        passed = Some(Glance { offset: header.last_offset() + 1, has_records: false, timestamp });
    }
    passed
}

fn cached_headers(log: &Replica, mut from: Offset) -> impl Iterator<Item = BatchHeader> {
    let next = move || {
        let state = log.state.borrow();
        // The cache may still have what the cleaner removed.
        if from < state.contents.active().base && state.contents.segment_of(from).is_cleaned {
            return None;
        }
        let request = ReadRequest { from, below: state.contents.end, max_bytes: 0, at_least_one: true };
        let mut parts = Vec::new();
        state.tail.read(&request, &log.shared().memory, &mut parts)?;
        let head: Vec<u8> = parts.iter().flatten().take(HEADER_BYTES).copied().collect();
        BatchHeader::parse(&head).ok().inspect(|header| from = header.last_offset() + 1)
    };
    std::iter::from_fn(next).take(CACHED_BATCHES_MAX)
}

/// That of the batch with `from`, and those of the batches that the same read has brought in.
async fn stored_headers(log: &Replica, from: Offset) -> Result<Vec<BatchHeader>, LogError> {
    let view = {
        let state = log.state.borrow();
        state.view(state.contents.segment_of(from))
    };
    let slot = index::seek(log, &view, |slot| slot.offset <= from).await?;
    let mut reader = SegmentReader::new(log, view, slot, view.stride_bytes as usize);
    reader.batch_with(from).await?;
    let mut headers = Vec::new();
    while reader.window.covers(reader.at.position, HEADER_BYTES)
        && let Some(header) = reader.header().await?
        && reader.window.covers(reader.at.position, header.size_bytes)
    {
        reader.verify(&header).await?;
        reader.advance(&header);
        headers.push(header);
    }
    Ok(headers)
}

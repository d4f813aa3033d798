//! Goes through the batches in a log's files, across segments, for the state that they imply.

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchHeader, Marker};

use super::index::{self, Slot};
use super::read::{Shape, shape};
use super::reader::SegmentReader;
use super::replica::Replica;
use crate::error::LogError;

const READ_BYTES: usize = 256 << 10;

/// Unlike a consumer's reads, it also sees what the first segment holds before the log's start.
pub(super) struct Reread<'a> {
    log: &'a Replica,
    shape: Shape,
    reader: SegmentReader<'a>,
}

impl<'a> Reread<'a> {
    /// It begins at `from` or a little before; or with the first segment, if that begins later.
    pub async fn new(log: &'a Replica, from: Offset) -> Result<Reread<'a>, LogError> {
        let shape = shape(log)?;
        let view = {
            let state = log.state.borrow();
            state.view(state.contents.segment_of(from))
        };
        let slot = index::seek(log, &view, |slot| slot.offset <= from).await?;
        Ok(Reread { log, shape, reader: SegmentReader::new(log, view, slot, READ_BYTES) })
    }

    /// The next batch and the marker in it. Nothing that they imply may be stored before [`Reread::confirm`].
    pub async fn next(&mut self) -> Result<Option<(BatchHeader, Option<Marker>)>, LogError> {
        loop {
            if let Some(header) = self.reader.header().await? {
                self.reader.verify(&header).await?;
                let marker = Marker::parse(&header, self.reader.bytes(&header));
                self.reader.advance(&header);
                return Ok(Some((header, marker)));
            }
            self.confirm().await?;
            let state = self.log.state.borrow();
            let (segments, base) = (&state.contents.segments, self.reader.view.key.base);
            let Some(next) = segments.get(segments.partition_point(|it| it.base <= base)) else { return Ok(None) };
            self.reader = SegmentReader::new(self.log, state.view(next), Slot::first(next.base), READ_BYTES);
        }
    }

    /// Checks the offsets so far. Gives [`LogError::Closed`] if segments have changed under it.
    pub async fn confirm(&self) -> Result<(), LogError> {
        index::confirm_gaps(self.log, &self.reader).await?;
        if shape(self.log)? == self.shape { Ok(()) } else { Err(LogError::Closed) }
    }

    pub fn damaged(&self, problem: &str) -> LogError {
        self.reader.damaged(problem)
    }
}

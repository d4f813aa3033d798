//! Tells a pass which batches belong to aborted transactions, with a bounded part of the index in memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::BatchHeader;

use crate::error::LogError;
use crate::log::{Replica, aborts, undisturbed};

/// No more transactions than this start within what is loaded at a time.
const LOADED_OFFSETS: i64 = 16 << 10;

#[derive(Default)]
pub(super) struct Outcomes {
    loaded: Range<Offset>,
    /// The first offset of each aborted transaction there, by its producer id and marker.
    firsts: BTreeMap<(i64, Offset), Offset>,
}

impl Outcomes {
    /// `batch` lies before the last stable offset.
    pub async fn is_aborted(&mut self, log: &Rc<Replica>, batch: &BatchHeader) -> Result<bool, LogError> {
        if !batch.is_transactional() || batch.is_control() {
            return Ok(false);
        }
        let (producer_id, offset) = (batch.producer_id, batch.base_offset);
        if !self.loaded.contains(&offset) {
            let below = offset + LOADED_OFFSETS;
            let aborted = undisturbed(log, async || aborts::within(log, offset, below).await).await?;
            self.firsts = aborted.into_iter().map(|it| ((it.producer_id, it.marker), it.first)).collect();
            self.loaded = offset..below;
        }
        let next = self.firsts.range((producer_id, offset)..).next();
        Ok(next.is_some_and(|(&(id, _), &first)| id == producer_id && first <= offset))
    }
}

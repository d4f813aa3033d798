//! Decides what is left of one batch.

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchHeader, Record, ThinnedBatch};
use bytes::Bytes;

use super::map::OffsetMap;
use super::pace::Pace;
use crate::error::LogError;
use crate::log::records::{open, unreadable};

pub(super) fn has_expired(batch: &BatchHeader, now_ms: i64) -> bool {
    batch.delete_horizon().is_some_and(|at| at <= now_ms)
}

/// What its transaction makes of a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// Records that are committed, or in no transaction.
    Live,
    Aborted,
    /// A marker of which some records are left.
    Needed,
    /// A marker of which none are.
    Spent,
}

pub(super) struct Sieve {
    pub map: OffsetMap,
    /// The map knows every dirty record before this, and the records from here on all stay.
    pub end: Offset,
    pub now_ms: i64,
    pub delete_retention_ms: i64,
}

pub(super) struct Sifted {
    pub header: BatchHeader,
    pub bytes: Bytes,
    /// When its tombstones or its marker go, if that is settled.
    pub horizon: Option<i64>,
}

impl Sieve {
    /// The batch may come back without records.
    pub async fn sift(
        &self,
        header: BatchHeader,
        bytes: Bytes,
        standing: Standing,
        pace: &Pace<'_>,
    ) -> Result<Sifted, LogError> {
        if standing == Standing::Needed || header.base_offset >= self.end {
            return Ok(Sifted { header, bytes, horizon: None });
        }
        let batch = open(&bytes)?;
        let (mut verdicts, mut is_timed) = (Vec::new(), false);
        for record in batch.records() {
            let record = record.map_err(unreadable)?;
            let stays = self.keeps(&header, &record, standing);
            is_timed |= stays && (record.value.is_none() || standing == Standing::Spent);
            verdicts.push(stays);
            pace.work(record.key.map_or(0, <[u8]>::len)).await?;
        }
        // A tombstone's time runs only once the values before it are gone, and a marker's once its records are.
        let horizon = (is_timed && header.last_offset() < self.end)
            .then(|| header.delete_horizon().unwrap_or(self.now_ms.saturating_add(self.delete_retention_ms)));
        if !verdicts.contains(&false) && (horizon.is_none() || horizon == header.delete_horizon()) {
            return Ok(Sifted { header, bytes, horizon });
        }
        let mut thinned = ThinnedBatch::new(&header, horizon);
        for (record, stays) in batch.records().zip(verdicts) {
            let record = record.map_err(unreadable)?;
            pace.work(record.value.filter(|_| stays).map_or(0, <[u8]>::len)).await?;
            if stays {
                thinned.push(record);
            }
        }
        let (header, bytes) = thinned.finish();
        Ok(Sifted { header, bytes: bytes.into(), horizon })
    }

    fn keeps(&self, batch: &BatchHeader, record: &Record, standing: Standing) -> bool {
        match standing {
            Standing::Live => {}
            Standing::Aborted => return false,
            // A marker never goes by its key.
            Standing::Needed | Standing::Spent => return !has_expired(batch, self.now_ms),
        }
        if record.offset >= self.end {
            return true;
        }
        // Records without a key date from before the log was compacted. Kafka drops them too.
        let Some(key) = record.key else { return false };
        let is_old_tombstone = record.value.is_none() && has_expired(batch, self.now_ms);
        !is_old_tombstone && self.map.get(key).is_none_or(|latest| latest <= record.offset)
    }
}

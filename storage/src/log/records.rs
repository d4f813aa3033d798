//! Looks inside a stored batch, as only a search by time and the cleaner do.

use bobbin_protocol::batch::{BatchError, OpenBatch};

use crate::error::LogError;

/// Stored batches passed the limit in force when they were produced; this only stops the absurd.
pub(super) const DECOMPRESSED_MAX_BYTES: usize = 1 << 30;

pub(crate) fn open(batch: &[u8]) -> Result<OpenBatch<'_>, LogError> {
    OpenBatch::new(batch, DECOMPRESSED_MAX_BYTES).map_err(unreadable)
}

pub(crate) fn unreadable(_: BatchError) -> LogError {
    LogError::Invalid("a stored batch has records that cannot be decoded")
}

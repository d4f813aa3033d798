//! A file that holds nothing but disk space, for the day that another process takes all the rest.
//!
//! It is given up a piece at a time, each just before a write that needs it, so that little is lost to that process.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use crate::env::{Caching, Open};
use crate::error::LogError;
use crate::files::{Files, block_start};
use crate::journal::{self, Name};
use crate::permits::Permits;

/// Segments may not have this last part. It is for what a deletion or a restart writes.
pub(super) const LAST_BYTES: u64 = 1 << 20;

/// Its size while little waits in the cache.
pub(super) const BASE_BYTES: u64 = 2 * LAST_BYTES;

/// A file system needs blocks of its own to record a write.
const SLACK_BYTES: u64 = 64 << 10;

pub(super) struct Ballast {
    path: PathBuf,
    /// As it was when last opened.
    len: Cell<u64>,
    turn: Permits,
}

impl Ballast {
    pub fn new(root: &Path, shard: u16) -> Ballast {
        Ballast { path: journal::folder(root).join(Name::Ballast.of(shard)), len: Cell::new(0), turn: Permits::new(1) }
    }

    pub fn len(&self) -> u64 {
        self.len.get()
    }

    /// Grows towards `wanted_len` by at most `spare_bytes`, and says by how much.
    pub async fn grow(&self, files: &Files, wanted_len: u64, spare_bytes: u64) -> Result<u64, LogError> {
        let _turn = self.turn.take().await;
        let file = files.open(&self.path, Open::OrCreate, Caching::Buffered).await?;
        let before = file.size().await?;
        let len = block_start(wanted_len.min(before + spare_bytes)).max(before);
        self.len.set(before);
        if len > before {
            file.allocate(len).await?;
            self.len.set(len);
        }
        Ok(len - before)
    }

    /// Frees room for a write of `bytes`, but keeps `kept_len`. Says whether it freed any.
    pub async fn release(&self, files: &Files, bytes: u64, kept_len: u64) -> Result<bool, LogError> {
        let _turn = self.turn.take().await;
        let file = files.open(&self.path, Open::Existing, Caching::Buffered).await?;
        let before = file.size().await?;
        let len = block_start(before.saturating_sub(bytes + SLACK_BYTES)).max(kept_len);
        if len < before {
            file.set_len(len).await?;
            self.len.set(len);
            // Freed blocks may not be given out again until the file system has recorded that they are free.
            file.sync().await?;
        }
        Ok(len < before)
    }
}

//! Keeps a data folder from running out of space, and gets it through when that happens anyway.
//!
//! | free space | clients' batches | the broker's own records | writes |
//! |---|---|---|---|
//! | above the reserve | taken | taken | go on |
//! | within the reserve | refused | taken, down to half of it | go on |
//! | none: another process took it | refused | a few more are taken | use up the [`ballast`], then wait ([`patient`]) |
//!
//! Shards take no lock. Each measures the disk for itself ([`watch`]), and spends only its own share of what is spare.

mod ballast;
mod patient;
pub(crate) mod watch;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use ballast::Ballast;
pub(crate) use patient::PatientDisk;

use crate::env::{Signal, Space};
use crate::error::LogError;

/// What a log's checkpoint takes beyond its records: a folder, the file, its draft, an index and a part of a block.
const LOG_OVERHEAD_BYTES: u64 = 24 << 10;

/// What the broker's own records may add after the disk has filled, however full it is. The ballast covers it.
const GRACE_BYTES: i64 = 256 << 10;

/// How many of a node's shards find each data folder full, so that only the first and the last say so.
#[derive(Clone, Debug)]
pub struct FullFolders(Arc<[AtomicU16]>);

impl FullFolders {
    pub fn new(folder_count: usize) -> FullFolders {
        FullFolders((0..folder_count).map(|_| AtomicU16::new(0)).collect())
    }

    /// Counts one shard's change of mind, and says whether that changes the node's.
    fn change(&self, folder: usize, is_full: bool) -> bool {
        self.0.get(folder).is_none_or(|count| match is_full {
            true => count.fetch_add(1, Ordering::Relaxed) == 0,
            false => count.fetch_sub(1, Ordering::Relaxed) == 1,
        })
    }
}

/// One shard's account of the space in one data folder.
pub(crate) struct Room {
    root: PathBuf,
    ballast: Ballast,
    is_full: Cell<bool>,
    space: Cell<Option<Space>>,
    /// Everything that was ever charged. The limits below are readings of this clock.
    spent_bytes: Cell<i64>,
    measure_at_bytes: Cell<i64>,
    client_limit_bytes: Cell<i64>,
    own_limit_bytes: Cell<i64>,
    measure_wanted: Signal,
    /// Operations that found the disk full and have yet to succeed.
    stalled: Cell<usize>,
    is_patient: Cell<bool>,
}

impl Room {
    /// It sets no limit until it is first measured.
    pub fn new(root: &Path, shard: u16) -> Room {
        Room {
            root: root.to_owned(),
            ballast: Ballast::new(root, shard),
            is_full: Cell::new(false),
            space: Cell::new(None),
            spent_bytes: Cell::new(0),
            measure_at_bytes: Cell::new(i64::MAX),
            client_limit_bytes: Cell::new(i64::MAX),
            own_limit_bytes: Cell::new(i64::MAX),
            measure_wanted: Signal::default(),
            stalled: Cell::new(0),
            is_patient: Cell::new(true),
        }
    }

    pub fn is_full(&self) -> bool {
        self.is_full.get()
    }

    /// As it was last measured.
    pub fn space(&self) -> Option<Space> {
        self.space.get()
    }

    /// Whether some operation waits for space.
    pub fn is_stalled(&self) -> bool {
        self.stalled.get() > 0
    }

    /// What this shard may still add before the reserve.
    pub fn spare_bytes(&self) -> u64 {
        self.client_limit_bytes.get().saturating_sub(self.spent_bytes.get()).max(0) as u64
    }

    pub fn check_for_clients(&self) -> Result<(), LogError> {
        if self.spare_bytes() > 0 { Ok(()) } else { Err(self.full()) }
    }

    /// Charges for an append, unless even the broker's own records have to be refused.
    #[inline]
    pub fn admit(&self, bytes: usize, is_log_busy: bool) -> Result<(), LogError> {
        if self.spent_bytes.get() >= self.own_limit_bytes.get() {
            return Err(self.full());
        }
        self.charge(bytes as u64 + if is_log_busy { 0 } else { LOG_OVERHEAD_BYTES });
        Ok(())
    }

    /// Charges for space that is only nice to have, if that leaves as much again.
    pub fn take_spare(&self, bytes: u64) -> bool {
        let is_spare = self.has_spare(bytes);
        if is_spare {
            self.charge(bytes);
        }
        is_spare
    }

    /// False throughout recovery, when the only free space may be what the ballast has given up.
    pub fn is_measured(&self) -> bool {
        self.own_limit_bytes.get() != i64::MAX
    }

    pub fn has_spare(&self, bytes: u64) -> bool {
        self.spare_bytes() / 2 >= bytes
    }

    /// From now on an operation that finds no space, and no ballast, fails.
    pub fn stop_waiting(&self) {
        self.is_patient.set(false);
    }

    pub fn wake(&self) {
        self.measure_wanted.notify();
    }

    fn charge(&self, bytes: u64) {
        let before = self.spent_bytes.replace(self.spent_bytes.get() + bytes as i64);
        if before < self.measure_at_bytes.get() && self.wants_measuring() {
            self.wake();
        }
    }

    fn wants_measuring(&self) -> bool {
        self.spent_bytes.get() >= self.measure_at_bytes.get()
    }

    /// Refuses clients until the next measurement, and asks for that.
    fn ran_out(&self) {
        self.client_limit_bytes.set(self.spent_bytes.get());
        if !self.is_full() {
            self.measure_at_bytes.set(self.spent_bytes.get());
            self.wake();
        }
    }

    fn full(&self) -> LogError {
        LogError::Full { dir: self.root.clone() }
    }
}

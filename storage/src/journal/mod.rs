//! One shard's journal in one data folder: a redo log that makes any number of logs durable with one write.
//!
//! Four tasks share a [`Journal`]. [`commit`] writes to it; [`upkeep`] syncs it, lengthens it, and frees its files.

mod commit;
mod control;
pub(crate) mod format;
mod ring;
mod upkeep;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

pub(crate) use control::Control;
pub(crate) use ring::FILE_MAX_BYTES;
use ring::{Ring, RingFile};

use crate::config::Durability;
use crate::dir::Dir;
use crate::env::{Caching, Priority};
use crate::error::LogError;
use crate::files::Handle;
use crate::log::Replica;
use crate::permits::Permits;
use crate::shared::Shared;

/// Leaves room for a block and a thousand leader epochs.
pub(crate) const EXTENT_PAYLOAD_MAX_BYTES: usize = 16 << 10;

/// Ends the name of a journal file that recovery has kept for a damaged partition.
pub(crate) const KEPT: &str = ".kept";

/// The folder of all shards' journals. No partition's folder can have this name, which ends in no number.
pub(crate) fn folder(root: &Path) -> PathBuf {
    root.join("journal")
}

/// The files in [`folder`]. Each name starts with the number of a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    Writes(u32),
    /// Space that is given up when the disk is full.
    Ballast,
}

impl Name {
    pub fn of(self, shard: u16) -> String {
        match self {
            Name::Writes(number) => format!("{shard}.{number}.journal"),
            Name::Ballast => format!("{shard}.ballast"),
        }
    }

    pub fn parse(name: &str) -> Option<(u16, Name)> {
        let (shard, rest) = name.split_once('.')?;
        let kind = match rest {
            "ballast" => Name::Ballast,
            _ => Name::Writes(rest.strip_suffix(".journal")?.parse().ok()?),
        };
        Some((shard.parse().ok()?, kind))
    }
}

pub(crate) fn caching(shared: &Shared) -> Caching {
    match shared.config.durability {
        Durability::Fsync => shared.segment_caching(),
        Durability::PageCache => Caching::Buffered,
    }
}

/// A log's dealings with its journal.
#[derive(Default)]
pub(crate) struct Standing {
    /// The position up to which the journal has taken the log's bytes, or vouches for them.
    pub logged: u64,
    /// It is in [`Dir::touched`].
    pub touched: bool,
    pub bulk: Bulk,
    pub ending: Ending,
    /// The journal takes none of its bytes while it is handed to another data folder.
    pub held: bool,
    /// Of the last write with an entry for it.
    last_sequence: u64,
    /// It is in [`Journal::pins`].
    pinned: bool,
    was_named: bool,
    /// Records since the last sync that `flush.messages` forced.
    unflushed_records: i64,
}

impl Standing {
    pub fn restart_at(&mut self, position: u64) {
        (self.logged, self.bulk) = (position, Bulk::Off);
    }

    /// Starts afresh with another data folder's journal, and gives the log's last sequence in the old one.
    pub fn change_journal(&mut self, position: u64) -> u64 {
        let fresh = Standing { logged: position, was_named: self.was_named, ..Standing::default() };
        std::mem::replace(self, fresh).last_sequence
    }

    /// Whether the journal has an entry for the log. It takes no more once the log is leaving.
    pub fn is_known(&self) -> bool {
        self.was_named
    }
}

/// Bytes on their way straight to the segments. The log's later bytes wait, so that no hole can open.
#[derive(Default)]
pub(crate) enum Bulk {
    #[default]
    Off,
    Wanted,
    Synced(Extent),
}

pub(crate) struct Extent {
    pub origin: u64,
    pub position: u64,
    pub payload: Vec<u8>,
}

/// How far a log's last entry has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    None,
    Wanted(format::Kind),
    InFlight,
    Durable,
}

/// Keeps the writes from `sequence` on until `log` has had a checkpoint.
struct Pin {
    sequence: u64,
    since: Duration,
    log: Rc<Replica>,
}

/// What is written but may not be durable. With [`Durability::Fsync`] only the sequence numbers change.
#[derive(Default)]
struct Syncing {
    written: u64,
    synced: u64,
    files: Vec<Handle>,
    bytes: u64,
    /// When the sync task is to act, if it has anything to do.
    due: Option<Duration>,
    /// The last write with entries, unless a later one states that it is synced.
    unvouched: Option<u64>,
    closing_write_wanted: bool,
}

pub(crate) struct Journal {
    dir: Rc<Dir>,
    generation: u64,
    ring: RefCell<Ring>,
    /// As the control file has it.
    first_sequence: Cell<u64>,
    control_turn: Permits,
    /// Oldest first.
    pins: RefCell<VecDeque<Pin>>,
    syncing: RefCell<Syncing>,
    /// Of two syncs at once, only one might hear of an error.
    sync_turn: Permits,
    /// What a restart would read back from segments, roughly.
    extent_bytes: Cell<u64>,
}

impl Journal {
    /// Starts a new generation. Recovery must have dealt with the last.
    pub async fn open(dir: Rc<Dir>) -> Result<Rc<Journal>, LogError> {
        let (files, shard) = (&dir.shared.files, dir.shared.config.shard.0);
        match Control::read(files, &dir.root, shard).await? {
            None => Control::mark_clean(files, &dir.root, shard).await?,
            Some(control) if control.is_clean() => {}
            Some(_) => return Err(LogError::Invalid("its journal has not been recovered")),
        }
        let journal = Rc::new(Journal {
            generation: dir.shared.runtime().random(),
            ring: RefCell::new(Ring::open(&dir).await?),
            first_sequence: Cell::new(ring::FIRST_SEQUENCE),
            control_turn: Permits::new(1),
            pins: RefCell::default(),
            syncing: RefCell::default(),
            sync_turn: Permits::new(1),
            extent_bytes: Cell::new(0),
            dir,
        });
        journal.write_control(ring::FIRST_SEQUENCE, None).await?;
        journal.spawn(Priority::Foreground, commit::run(journal.clone()));
        journal.spawn(Priority::Foreground, upkeep::keep_synced(journal.clone()));
        journal.spawn(Priority::Background, upkeep::keep_growing(journal.clone()));
        journal.spawn(Priority::Background, upkeep::keep_checkpointing(journal.clone()));
        Ok(journal)
    }

    fn spawn(&self, priority: Priority, task: impl Future<Output = Result<(), LogError>> + 'static) {
        let dir = self.dir.clone();
        self.dir.shared.spawn(priority, async move { task.await.unwrap_or_else(|error| dir.fail(&error)) });
    }

    fn syncs_each_write(&self) -> bool {
        self.dir.shared.config.durability == Durability::Fsync
    }

    fn has_many_extents(&self) -> bool {
        self.extent_bytes.get() > self.dir.shared.config.journal_bytes
    }

    /// Stops counting the writes before `needed`, and takes a new file into the ring once the control file lists it.
    async fn write_control(&self, needed: u64, new_file: Option<RingFile>) -> Result<(), LogError> {
        let _turn = self.control_turn.take().await;
        let (shared, first_sequence) = (&self.dir.shared, self.first_sequence.get().max(needed));
        let files = self.ring.borrow().files().chain(new_file).collect();
        let control = Control { generation: self.generation, first_sequence, files };
        control.write(&shared.files, &self.dir.root, shared.config.shard.0).await?;
        self.first_sequence.set(first_sequence);
        if let Some(file) = new_file {
            self.ring.borrow_mut().add(file);
        }
        Ok(())
    }

    /// Makes every finished write durable.
    async fn sync(&self) -> Result<(), LogError> {
        let _turn = self.sync_turn.take().await;
        self.dir.check()?;
        let (files, written, bytes) = {
            let mut syncing = self.syncing.borrow_mut();
            (std::mem::take(&mut syncing.files), syncing.written, syncing.bytes)
        };
        for file in files {
            let (shared, began) = (&self.dir.shared, self.dir.shared.runtime().now());
            file.sync().await.inspect_err(|error| self.dir.fail(error))?;
            shared.count(|stats| stats.journal_sync_times.add(shared.runtime().now() - began));
        }
        let mut syncing = self.syncing.borrow_mut();
        syncing.synced = syncing.synced.max(written);
        syncing.bytes -= bytes;
        self.dir.changed.notify();
        Ok(())
    }

    /// Leaves nothing to replay. Its tasks must have ended, and every log must have had a checkpoint.
    pub async fn retire(&self) -> Result<(), LogError> {
        self.dir.check()?;
        self.pins.borrow_mut().clear();
        self.syncing.borrow_mut().files.clear();
        Control::mark_clean(&self.dir.shared.files, &self.dir.root, self.dir.shared.config.shard.0).await
    }

    /// Whether a restart would ignore the write with this sequence.
    pub fn has_released(&self, sequence: u64) -> bool {
        self.first_sequence.get() > sequence
    }

    /// Its size, and the part that a restart would replay.
    pub fn sizes_bytes(&self) -> (u64, u64) {
        let ring = self.ring.borrow();
        (ring.total_bytes(), ring.live_bytes())
    }
}

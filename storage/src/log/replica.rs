//! One open log: its contents, and how far each of them has travelled towards the disk.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{self, BatchHeader};

use super::contents::{Contents, Segment};
use super::folder::{self, Identity};
use super::reader::SegmentView;
use crate::cache::{Mark, Memory, Tail};
use crate::cleaner::Cleaning;
use crate::config::LogConfig;
use crate::dir::Dir;
use crate::env::Open;
use crate::error::LogError;
use crate::files::{Handle, SegmentKey};
use crate::journal::Standing;
use crate::moving::Place;
use crate::permits::Permits;
use crate::shared::Shared;

/// The part of a batch that holds its offset and epoch.
const STAMP_BYTES: usize = 16;

pub(crate) struct Replica {
    pub dir: Place,
    pub identity: Identity,
    /// Never borrowed across an `await`.
    pub state: RefCell<State>,
    /// Held by whoever changes the log's files.
    pub writing: Permits,
    /// It is in [`Shared::moved`].
    pub reported: Cell<bool>,
    /// It had no folder when it was opened.
    pub is_new: bool,
}

pub(crate) struct State {
    pub contents: Contents,
    pub config: LogConfig,
    /// The share of `segment.jitter.ms` by which the active segment rolls early, in 2^-64ths.
    pub jitter: u64,
    /// Differs from log to log, so that those that fill at the same rate do not all write at the same moment.
    pub stagger: u32,
    pub tail: Tail,
    /// It is in [`Memory::warm`].
    pub warm: bool,
    pub durable: Offset,
    pub journal: Standing,
    pub disk: OnDisk,
    pub cleaning: Cleaning,
    pub damage: Option<LogError>,
    pub truncating: bool,
    /// The furthest start that a caller waits for.
    pub wanted_start: Offset,
    /// It is being deleted or released.
    pub leaving: bool,
    /// Its folder is no longer its own.
    pub gone: bool,
}

/// How much of a log its own files hold.
#[derive(Default)]
pub(crate) struct OnDisk {
    /// `None` before the first checkpoint.
    pub folder: Option<PathBuf>,
    /// The position up to which segment files can be read.
    pub written: u64,
    /// Segments before the one with this origin are synced and have their exact length.
    pub open_origin: u64,
    pub unsynced_bytes: bool,
    pub unsynced_names: bool,
    /// The end of the log in the last checkpoint.
    pub checkpointed: u64,
    pub checkpointed_offset: Offset,
    /// The high watermark in the last checkpoint.
    pub committed: Offset,
    /// A checkpoint is due even if nothing was appended.
    pub edited: bool,
    pub writer_running: bool,
    pub flush_wanted: bool,
}

impl State {
    /// Appends a batch under the offset and epoch in `header`.
    pub fn push(&mut self, header: &BatchHeader, batch: &[u8], now_ms: i64, memory: &Memory) {
        let (head, rest) = batch.split_first_chunk::<STAMP_BYTES>().expect("its header was parsed");
        let mut head = *head;
        batch::stamp(&mut head, header.base_offset, header.leader_epoch);
        let position = self.contents.end_position();
        self.contents.add(header, batch, now_ms);
        let (end_offset, end_position) = (self.contents.end, self.contents.end_position());
        self.tail.push(
            Mark { base_offset: header.base_offset, end_offset, position, end_position },
            [&head, rest],
            memory,
        );
    }

    #[inline]
    pub fn committed(&self) -> Offset {
        if self.config.is_replicated { self.contents.committed.max(self.contents.start) } else { self.durable }
    }

    /// The records below this are there to stay, so retention and compaction may act on them.
    pub fn settled(&self) -> Offset {
        self.committed().min(self.durable)
    }

    /// Lets go of the ended transactions that hold nothing back any more. Recovery must not: it knows no settings.
    pub fn forget_settled_transactions(&mut self) {
        let settled = self.settled();
        self.contents.transactions.forget_below(settled);
    }

    /// Takes the files to hold everything, as they do after loading.
    pub fn reset_positions(&mut self) {
        let end = self.contents.end_position();
        self.tail = Tail::default();
        self.durable = self.contents.end;
        self.journal.restart_at(end);
        self.disk.written = end;
        self.disk.open_origin = self.contents.active().origin;
    }

    /// The offset after the last batch that ends by `position`, which is not before the cache.
    pub fn offset_by(&self, position: u64) -> Offset {
        self.tail.first_beyond(position).map_or(self.contents.end, |mark| mark.base_offset)
    }

    /// The start of the first batch that does not end by `position`, which is not before the cache.
    fn boundary_by(&self, position: u64) -> u64 {
        self.tail.first_beyond(position).map_or(self.contents.end_position(), |mark| mark.position)
    }

    /// Drops old chunks. A batch leaves the cache only when the disk has all of it, and the journal needs none of it.
    pub fn evict(&mut self, touched: u64) {
        if self.disk.folder.is_some() && self.tail.may_evict(self.disk.written, touched) {
            self.tail.evict(self.boundary_by(self.disk.written.min(self.journal.logged)), touched);
        }
    }

    pub fn view(&self, segment: &Segment) -> SegmentView {
        let written_len = self.boundary_by(self.disk.written).saturating_sub(segment.origin);
        SegmentView {
            key: self.contents.key(segment.base),
            origin: segment.origin,
            len: if segment.is_cleaned { segment.len } else { written_len.min(segment.len) },
            gaps: segment.gaps,
            largest_batch_bytes: self.contents.largest_batch_bytes,
            stride_bytes: segment.index.stride_bytes,
            salt: segment.index.salt,
        }
    }
}

impl Replica {
    /// `folder` holds a checkpoint of `contents`; a new log has none.
    pub fn new(
        dir: Rc<Dir>,
        identity: Identity,
        config: LogConfig,
        contents: Contents,
        folder: Option<PathBuf>,
    ) -> Rc<Replica> {
        let (checkpointed, checkpointed_offset, committed) =
            (contents.end_position(), contents.end, contents.committed);
        let is_new = folder.is_none();
        let mut state = State {
            contents,
            config,
            jitter: dir.shared.runtime().random(),
            stagger: identity.checksum(),
            tail: Tail::default(),
            warm: false,
            durable: checkpointed_offset,
            journal: Standing::default(),
            disk: OnDisk { folder, checkpointed, checkpointed_offset, committed, ..OnDisk::default() },
            cleaning: Cleaning::default(),
            damage: None,
            truncating: false,
            wanted_start: Offset(0),
            leaving: false,
            gone: false,
        };
        state.reset_positions();
        let (state, writing) = (RefCell::new(state), Permits::new(1));
        Rc::new(Replica { dir: Place::new(dir), identity, state, writing, reported: Cell::new(false), is_new })
    }

    pub fn shared(&self) -> &Rc<Shared> {
        &self.dir.shared
    }

    pub fn failure(&self, state: &State) -> Option<LogError> {
        state.damage.as_ref().or(self.dir.failure()).cloned()
    }

    /// Fails unless the log is in service.
    #[inline]
    pub fn check(&self, state: &State) -> Result<(), LogError> {
        if state.leaving || self.shared().closing.get() {
            return Err(LogError::Closed);
        }
        self.failure(state).map_or(Ok(()), Err)
    }

    /// Takes this log alone offline if `error` says that it is damaged. What it has acknowledged is still written out.
    pub fn fail_if_damaged(self: &Rc<Self>, error: &LogError) {
        let mut state = self.state.borrow_mut();
        if matches!(error, LogError::Damaged { .. }) && state.damage.is_none() {
            tracing::error!("the partition in {:?} is offline: {error}", self.identity.home(&self.dir.root));
            state.damage = Some(error.clone());
            self.report();
        }
    }

    /// Has [`crate::Store::progress`] name this log.
    pub fn report(self: &Rc<Self>) {
        if !self.reported.replace(true) {
            let mut moved = self.shared().moved.borrow_mut();
            moved.push(self.clone());
            if moved.len() == 1 {
                self.shared().moved_signal.notify();
            }
        }
    }

    pub fn advance_durable(self: &Rc<Self>, state: &mut State, offset: Offset) {
        if offset > state.durable {
            state.durable = offset;
            self.report();
        }
    }

    /// Has the next journal write look at this log.
    #[inline]
    pub fn touch(self: &Rc<Self>, state: &mut State) {
        if !std::mem::replace(&mut state.journal.touched, true) {
            let mut touched = self.dir.touched.borrow_mut();
            touched.push_back(self.clone());
            if touched.len() == 1 {
                self.dir.commit_wanted.notify();
            }
        }
    }

    /// Where its files are, or are being made.
    pub fn folder(&self) -> PathBuf {
        self.state.borrow().disk.folder.clone().unwrap_or_else(|| self.identity.aside(&self.dir.root))
    }

    pub fn segment_path(&self, base: Offset) -> PathBuf {
        self.folder().join(folder::file_name(base, folder::SEGMENT))
    }

    pub fn index_path(&self, base: Offset) -> PathBuf {
        self.folder().join(folder::file_name(base, folder::INDEX))
    }

    pub fn aborts_path(&self, base: Offset) -> PathBuf {
        self.folder().join(folder::file_name(base, folder::ABORTS))
    }

    /// The files beside a segment that can be made again from it. Neither need exist.
    pub fn index_paths(&self, base: Offset) -> [PathBuf; 2] {
        [self.index_path(base), self.aborts_path(base)]
    }

    pub async fn remove_indexes(&self, base: Offset) -> Result<(), LogError> {
        for path in self.index_paths(base) {
            self.shared().files.remove(&path).await?;
        }
        Ok(())
    }

    pub async fn segment_file(&self, key: SegmentKey, open: Open) -> Result<Handle, LogError> {
        if let Some((_, file)) = self.state.borrow().cleaning.renaming.as_ref().filter(|(renamed, _)| *renamed == key) {
            return Ok(file.clone());
        }
        let shared = self.shared();
        loop {
            let (moves, how) = (self.dir.moves(), (open, shared.segment_caching()));
            let opened = shared.segments.get(key, &shared.files, || self.segment_path(key.base), how).await;
            if opened.is_ok() || !self.dir.has_moved_since(moves).await {
                return opened;
            }
        }
    }
}

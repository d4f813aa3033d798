//! Brings the copy in transit up to date with a log's files, one piece at a time.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bobbin_protocol::Offset;

use super::place::Transit;
use crate::env::{AlignedBuf, Caching, Open, Written};
use crate::error::{Doing, LogError};
use crate::files::{BLOCK, Files, Handle, SegmentKey, block_start};
use crate::log::writer::Writer;
use crate::log::{Contents, Replica};
use crate::pacer;
use crate::space::watch::reserve_bytes;

/// The log's writer waits while one piece is read.
const PIECE_BYTES: u64 = 1 << 20;

/// While this stays the same, a segment's file only grows.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    key: SegmentKey,
    origin: u64,
    salt: u32,
}

/// A segment, as far as its file is to be copied.
#[derive(Clone, Copy)]
struct Wanted {
    version: Version,
    len: u64,
    /// No more will be added, so the copy gets its exact length and its indexes.
    is_final: bool,
    next_base: Offset,
}

/// The segments of `contents`, whose files are written up to the position `written`.
fn wanted(contents: &Contents, written: u64) -> impl Iterator<Item = Wanted> {
    contents.segments.iter().enumerate().map(move |(at, segment)| {
        let next = contents.segments.get(at + 1);
        let is_final = written == u64::MAX || next.is_some() && segment.end() <= written;
        let whole_blocks = block_start(written.saturating_sub(segment.origin).min(segment.len));
        Wanted {
            version: Version { key: contents.key(segment.base), origin: segment.origin, salt: segment.index.salt },
            len: if is_final { segment.len } else { whole_blocks },
            is_final,
            next_base: next.map_or(segment.base, |next| next.base),
        }
    })
}

/// What the copy has of a segment. Its bytes are synced.
struct Copied {
    wanted: Wanted,
    /// Of the segment and of its indexes.
    paths: [PathBuf; 3],
}

pub(super) struct Copier {
    pub log: Rc<Replica>,
    pub transit: Rc<Transit>,
    pub folder: PathBuf,
    copied: BTreeMap<Offset, Copied>,
}

impl Copier {
    /// `folder` is empty.
    pub fn new(log: Rc<Replica>, transit: Rc<Transit>, folder: PathBuf) -> Copier {
        Copier { log, transit, folder, copied: BTreeMap::new() }
    }

    /// Not those that wait for space: a full target ends the move.
    fn plain_files(&self) -> &Files {
        &self.log.shared().plain_files
    }

    /// Fails if the move should not go on.
    pub fn check(&self) -> Result<(), LogError> {
        self.log.check(&self.log.state.borrow())?;
        if self.transit.cancelled.get() { Err(LogError::Closed) } else { self.transit.target.check() }
    }

    /// Copies what the log's files hold now, while the log goes on changing. Gives the bytes that this took.
    pub async fn pass(&mut self) -> Result<u64, LogError> {
        let segments = {
            let state = self.log.state.borrow();
            wanted(&state.contents, state.disk.written).collect()
        };
        self.copy_all(segments, None).await
    }

    /// Makes the copy's segments exactly those of `checkpoint`, which the log's files hold while `writer` lives.
    pub async fn finish(&mut self, checkpoint: &Contents, writer: &Writer<'_>) -> Result<(), LogError> {
        self.copy_all(wanted(checkpoint, u64::MAX).collect(), Some(writer)).await.map(drop)
    }

    async fn copy_all(&mut self, segments: Vec<Wanted>, writer: Option<&Writer<'_>>) -> Result<u64, LogError> {
        self.drop_outdated(&segments).await?;
        let kept_bytes = self.copied.values().map(|copied| copied.wanted.len).sum();
        let due_bytes = segments.iter().map(|segment| segment.len).sum::<u64>().saturating_sub(kept_bytes);
        self.transit.copied_bytes.set(kept_bytes);
        self.check_room(due_bytes).await?;
        for segment in segments {
            let had = self.copied.get(&segment.version.key.base).map(|copied| copied.wanted);
            if segment.len > 0 && had.is_none_or(|had| (had.len, had.is_final) != (segment.len, segment.is_final)) {
                self.copy_segment(segment, had.map_or(0, |had| had.len), writer).await?;
            }
            let reached = if segment.is_final { segment.next_base } else { segment.version.key.base };
            self.transit.copied_offset.update(|offset| offset.max(reached));
        }
        Ok(due_bytes)
    }

    /// Removes what retention, compaction or a truncation has since taken from the log.
    async fn drop_outdated(&mut self, segments: &[Wanted]) -> Result<(), LogError> {
        let is_current = |base: Offset, had: &Wanted| {
            let at = segments.binary_search_by_key(&base, |segment| segment.version.key.base);
            at.is_ok_and(|at| segments[at].version == had.version && segments[at].len >= had.len)
        };
        let outdated: Vec<_> = self.copied.extract_if(.., |&base, copied| !is_current(base, &copied.wanted)).collect();
        for path in outdated.iter().flat_map(|(_, copied)| &copied.paths) {
            self.plain_files().remove(path).await?;
        }
        Ok(())
    }

    /// The second reserve is for the partitions that are there, whose produces a move must never get refused.
    async fn check_room(&self, bytes: u64) -> Result<(), LogError> {
        let root = &self.transit.target.root;
        let space = self.plain_files().0.disk.space(root).await.doing("measure", root)?;
        let has_room = space.free_bytes >= bytes + 2 * reserve_bytes(space.total_bytes);
        if has_room { Ok(()) } else { Err(ErrorKind::StorageFull.into()).doing("copy into", root) }
    }

    async fn copy_segment(
        &mut self,
        segment: Wanted,
        had_bytes: u64,
        writer: Option<&Writer<'_>>,
    ) -> Result<(), LogError> {
        let base = segment.version.key.base;
        let in_copy = |path: PathBuf| self.folder.join(path.file_name().expect("it is in the log's folder"));
        let [index, aborts] = self.log.index_paths(base);
        let paths = [self.log.segment_path(base), index, aborts].map(in_copy);
        let file = self.plain_files().open(&paths[0], Open::OrCreate, self.log.shared().segment_caching()).await?;
        let mut position = block_start(had_bytes);
        while position < segment.len {
            let len = (segment.len - position).min(PIECE_BYTES);
            if !self.copy_piece(segment.version, position, len, &file, writer).await? {
                drop(file);
                self.copied.remove(&base);
                for path in &paths {
                    self.plain_files().remove(path).await?;
                }
                return Ok(());
            }
            position += len;
        }
        if segment.is_final {
            file.set_len(segment.len).await?;
            for (from, to) in self.log.index_paths(base).iter().zip(&paths[1..]) {
                self.copy_index(from, to).await?;
            }
        }
        file.sync().await?;
        self.copied.insert(base, Copied { wanted: segment, paths });
        Ok(())
    }

    /// False if the log no longer has this version of the segment.
    async fn copy_piece(
        &self,
        version: Version,
        position: u64,
        len: u64,
        to: &Handle,
        writer: Option<&Writer<'_>>,
    ) -> Result<bool, LogError> {
        self.check()?;
        let lock = if writer.is_none() { Some(Writer::lock(&self.log).await?) } else { None };
        if lock.is_some() && !self.has(version) {
            return Ok(false);
        }
        let padded_len = len.next_multiple_of(BLOCK) as usize;
        let from = self.log.segment_file(version.key, Open::Existing).await?;
        let buffer = AlignedBuf::with_capacity(padded_len);
        let mut piece = pacer::read(&self.log.dir, &from, position, padded_len, buffer).await?;
        drop(lock);
        if (piece.len() as u64) < len {
            return Err(LogError::damaged(&from.path, position + piece.len() as u64, "it ends early"));
        }
        piece.set_len(padded_len);
        self.check_room(len).await?;
        pacer::write(&self.transit.target, to, position, vec![piece.freeze()]).await?;
        self.transit.copied_bytes.update(|bytes| bytes + len);
        self.log.shared().runtime().yield_now().await;
        Ok(true)
    }

    fn has(&self, version: Version) -> bool {
        let contents = &self.log.state.borrow().contents;
        let segment = contents.segment_of(version.key.base);
        version == Version { key: contents.key(segment.base), origin: segment.origin, salt: segment.index.salt }
    }

    /// Whatever is missing or stale in an index is made again when a read needs it.
    async fn copy_index(&self, from: &Path, to: &Path) -> Result<(), LogError> {
        let Ok(from) = self.plain_files().open(from, Open::Existing, Caching::Buffered).await else { return Ok(()) };
        let to = self.plain_files().open(to, Open::OrCreate, Caching::Buffered).await?;
        let len = from.size().await.unwrap_or(0);
        for position in (0..len).step_by(PIECE_BYTES as usize) {
            let piece_bytes = (len - position).min(PIECE_BYTES) as usize;
            let Ok(piece) = from.read(position, piece_bytes, AlignedBuf::with_capacity(piece_bytes)).await else {
                break;
            };
            to.write(position, vec![piece.freeze()], Written::ToKernel).await?;
        }
        Ok(())
    }
}

//! A segment as recovery would leave it: its file, with the journal's entries and copies of blocks laid over it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bobbin_protocol::Offset;
use bobbin_protocol::batch::HEADER_BYTES;

use super::journals::Piece;
use crate::env::{AlignedBuf, Caching, Open};
use crate::error::LogError;
use crate::files::{Files, Handle};

pub(super) const READ_BYTES: u64 = 1 << 20;

/// Positions here count from the start of the segment.
#[derive(Default)]
pub(super) struct Source {
    pub base: Offset,
    pub origin: Option<u64>,
    pub path: PathBuf,
    /// `None` if there is no such file.
    pub file_len: Option<u64>,
    /// `None` if the checkpoint does not have it.
    pub checkpointed_len: Option<u64>,
    /// A checkpoint or an extent says that the file has this much.
    pub synced_len: u64,
    /// Some record of the log says that the segment has this much.
    pub len: u64,
    /// The record of how much more it has may be lost, so the file is searched to its end.
    pub is_open_ended: bool,
    /// Compaction may have left gaps before its batches.
    pub is_sparse: bool,
    pub blocks: Vec<Block>,
    /// In order, and none overlaps another.
    pub patches: Vec<Patch>,
}

/// The copy of a last block.
pub(super) struct Block {
    pub position: u64,
    pub bytes: Vec<u8>,
    pub is_intact: bool,
}

/// Bytes that a journal file has.
pub(super) struct Patch {
    pub range: Range<u64>,
    /// `range` ends where its payload does.
    pub piece: Piece,
}

impl Patch {
    fn in_file(&self, position: u64) -> u64 {
        self.piece.payload.end - (self.range.end - position)
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl Source {
    pub fn searched_len(&self) -> u64 {
        if self.is_open_ended { self.len.max(self.file_len.unwrap_or(0)) } else { self.len }
    }

    pub fn is_short(&self) -> bool {
        self.file_len.unwrap_or(0) < self.synced_len
    }

    pub fn patches_in(&self, range: Range<u64>) -> impl Iterator<Item = &Patch> {
        let first = self.patches.partition_point(|patch| patch.range.end <= range.start);
        self.patches[first..].iter().take_while(move |patch| patch.range.start < range.end)
    }

    /// The first position from `from` on at which a header would not be all zeros for lack of any bytes.
    pub fn past_hole(&self, from: u64) -> u64 {
        let patch = self.patches_in(from..u64::MAX).next().map(|patch| patch.range.clone());
        let stored = self.blocks.iter().map(Block::range).chain(patch).chain(self.file_len.map(|len| 0..len));
        let next = stored.filter(|range| range.end > from).map(|range| range.start).min();
        from.max(next.unwrap_or(self.searched_len()).saturating_sub(HEADER_BYTES as u64))
    }

    /// Whether any of `range` comes from a journal entry that fails its checksum.
    pub fn is_suspect(&self, range: Range<u64>) -> bool {
        let bad_blocks = self.blocks.iter().filter(|block| !block.is_intact);
        bad_blocks.map(Block::range).any(|block| !overlap(&block, &range).is_empty())
            || self.patches_in(range).any(|patch| !patch.piece.is_intact)
    }

    /// Whether sound journal entries give all of `range`.
    pub fn is_journaled(&self, range: Range<u64>) -> bool {
        let sound = self.patches_in(range.clone()).filter(|patch| patch.piece.is_intact);
        let parts = sound.map(|patch| overlap(&patch.range, &range));
        parts.map(|part| part.end - part.start).sum::<u64>() == range.end - range.start
    }

    /// The file and the byte that `position` comes from.
    pub fn locate(&self, position: u64) -> (&Path, u64) {
        let patch = self.patches_in(position..position + 1).next();
        patch.map_or((&self.path, position), |patch| (&patch.piece.file, patch.in_file(position)))
    }
}

impl Block {
    fn range(&self) -> Range<u64> {
        self.position..self.position + self.bytes.len() as u64
    }
}

/// Reads a [`Source`]. Bytes that are nowhere read as zeros.
pub(super) struct Reader<'a> {
    files: &'a Files,
    source: &'a Source,
    /// The segment's file, and the journal file last used.
    open: [Option<Handle>; 2],
    window_start: u64,
    window: Vec<u8>,
}

impl<'a> Reader<'a> {
    pub fn new(files: &'a Files, source: &'a Source) -> Reader<'a> {
        Reader { files, source, open: [None, None], window_start: 0, window: Vec::new() }
    }

    pub async fn get(&mut self, range: Range<u64>) -> Result<&[u8], LogError> {
        if range.start < self.window_start || range.end > self.window_start + self.window.len() as u64 {
            let ahead = (range.start + READ_BYTES).min(self.source.searched_len());
            self.fill(range.start..range.end.max(ahead)).await?;
        }
        Ok(&self.window[(range.start - self.window_start) as usize..(range.end - self.window_start) as usize])
    }

    async fn fill(&mut self, range: Range<u64>) -> Result<(), LogError> {
        let source = self.source;
        (self.window_start, self.window) = (range.start, vec![0; (range.end - range.start) as usize]);
        self.load(0, &source.path, range.start, overlap(&range, &(0..source.file_len.unwrap_or(0)))).await?;
        for block in &source.blocks {
            let part = overlap(&block.range(), &range);
            if !part.is_empty() {
                let bytes = &block.bytes[(part.start - block.position) as usize..(part.end - block.position) as usize];
                self.put(part.start, bytes);
            }
        }
        for patch in source.patches_in(range.clone()) {
            let part = overlap(&patch.range, &range);
            self.load(1, &patch.piece.file, patch.in_file(part.start), part).await?;
        }
        Ok(())
    }

    /// Fills `part` of the window from byte `from` of a file.
    async fn load(&mut self, slot: usize, path: &Path, from: u64, part: Range<u64>) -> Result<(), LogError> {
        if part.is_empty() {
            return Ok(());
        }
        let file = match self.open[slot].take().filter(|file| *file.path == *path) {
            Some(file) => file,
            None => self.files.open(path, Open::Existing, Caching::Buffered).await?,
        };
        let len = (part.end - part.start) as usize;
        self.put(part.start, &file.read(from, len, AlignedBuf::with_capacity(len)).await?);
        self.open[slot] = Some(file);
        Ok(())
    }

    fn put(&mut self, position: u64, bytes: &[u8]) {
        self.window[(position - self.window_start) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

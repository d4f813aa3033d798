//! The journal's files. They are written once with zeros and then used again and again, because a durable write into
//! blocks that the file already has needs no change to the file system's own records.

use std::collections::VecDeque;
use std::path::PathBuf;

use super::{Name, caching, folder};
use crate::dir::Dir;
use crate::env::{AlignedBuf, Open};
use crate::error::{Doing, LogError};
use crate::files::{BLOCK, Files, UNFINISHED, block_start};
use crate::pacer;

pub(super) const FIRST_SEQUENCE: u64 = 1;

/// The first file is made while the node starts.
const FIRST_FILE_BYTES: u64 = 1 << 20;
pub(super) const FILE_MIN_BYTES: u64 = 64 << 10;
/// Recovery holds one file in memory at a time.
pub(crate) const FILE_MAX_BYTES: u64 = 16 << 20;

/// Space is freed a file at a time, so a full journal has at least this many.
const FILES_MIN: u64 = 8;

/// A checkpoint costs the same however little a log has changed, so the journal grows with the number of busy logs.
const BYTES_PER_BUSY_LOG: u64 = 2 << 20;
const TARGET_MIN_BYTES: u64 = 64 << 20;

/// All journals together take at most one part in this many of their file system.
const DISK_SHARE: u64 = 8;

/// A new file is filled this much at a time.
const ZEROS_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) struct RingFile {
    pub number: u32,
    pub len: u64,
}

impl RingFile {
    pub fn path(&self, dir: &Dir) -> PathBuf {
        folder(&dir.root).join(Name::Writes(self.number).of(dir.shared.config.shard.0))
    }

    /// Its name appears only when it is whole.
    pub async fn create(&self, dir: &Dir, files: &Files) -> Result<(), LogError> {
        let folder = folder(&dir.root);
        let draft = folder.join(format!("{}.{UNFINISHED}", dir.shared.config.shard));
        let mut zeros = AlignedBuf::with_capacity(ZEROS_BYTES as usize);
        zeros.set_len(ZEROS_BYTES as usize);
        let zeros = zeros.freeze();
        files.remove(&draft).await?;
        let file = files.open(&draft, Open::OrCreate, caching(&dir.shared)).await?;
        let filled = async {
            for position in (0..self.len).step_by(ZEROS_BYTES as usize) {
                let piece = zeros.slice(..(self.len - position).min(ZEROS_BYTES) as usize);
                pacer::write(dir, &file, position, vec![piece]).await?;
            }
            file.sync().await
        };
        if let Err(error) = filled.await {
            return files.remove(&draft).await.and(Err(error));
        }
        drop(file);
        files.rename(&draft, &self.path(dir)).await?;
        files.sync_dir(&folder).await
    }
}

pub(super) struct Ring {
    /// Files whose writes count, oldest first, each with its first sequence.
    live: VecDeque<(RingFile, u64)>,
    /// How much of the last live file is written. `None` once it takes no more.
    filling_bytes: Option<u64>,
    free: VecDeque<RingFile>,
    next_number: u32,
    /// What it may grow to as things stand, and at most.
    target_bytes: u64,
    max_bytes: u64,
}

impl Ring {
    /// Takes over the files of an earlier start, or makes the first.
    pub async fn open(dir: &Dir) -> Result<Ring, LogError> {
        let (files, config, folder) = (&dir.shared.files, &dir.shared.config, folder(&dir.root));
        files.create_dir(&folder).await?;
        files.sync_dir(&dir.root).await?;
        let space = files.0.disk.space(&dir.root).await.doing("measure", &dir.root)?;
        let share_bytes = space.total_bytes / DISK_SHARE / u64::from(config.shard_count.max(1));
        let max_bytes = config.journal_bytes.min(share_bytes).max(FILES_MIN * FILE_MIN_BYTES);
        let mut ring = Ring {
            live: VecDeque::new(),
            filling_bytes: None,
            free: VecDeque::new(),
            next_number: 0,
            target_bytes: TARGET_MIN_BYTES.min(max_bytes),
            max_bytes,
        };
        for entry in files.list(&folder).await? {
            let Some((shard, Name::Writes(number))) = Name::parse(&entry.name) else { continue };
            let is_usable = (FILE_MIN_BYTES..=ring.file_max_bytes()).contains(&entry.len) && entry.len % BLOCK == 0;
            if shard == config.shard.0 && is_usable && ring.total_bytes() < max_bytes {
                ring.add(RingFile { number, len: entry.len });
            } else if shard == config.shard.0 {
                files.remove(&folder.join(entry.name)).await?;
            }
        }
        if ring.free.is_empty() {
            let first = ring.next_file();
            first.create(dir, files).await?;
            ring.add(first);
        } else {
            // A killed process may have left a file whose name is not yet durable.
            files.sync_dir(&folder).await?;
        }
        Ok(ring)
    }

    pub fn files(&self) -> impl Iterator<Item = RingFile> {
        self.live.iter().map(|&(file, _)| file).chain(self.free.iter().copied())
    }

    pub fn total_bytes(&self) -> u64 {
        self.live.iter().map(|(file, _)| file.len).sum::<u64>() + self.free_bytes()
    }

    fn free_bytes(&self) -> u64 {
        self.free.iter().map(|file| file.len).sum()
    }

    pub fn live_bytes(&self) -> u64 {
        self.live.iter().take(self.full_files()).map(|(file, _)| file.len).sum::<u64>()
            + self.filling_bytes.unwrap_or(0)
    }

    fn full_files(&self) -> usize {
        self.live.len() - usize::from(self.filling_bytes.is_some())
    }

    /// How much of the size that it may have is live, from 0 to 1.
    pub fn fullness(&self) -> f64 {
        self.live_bytes() as f64 / self.target_bytes.max(self.total_bytes()) as f64
    }

    pub fn has_free_file(&self) -> bool {
        !self.free.is_empty()
    }

    /// Starts to fill a free file.
    pub fn begin_file(&mut self, first_sequence: u64) -> Option<RingFile> {
        let file = self.free.pop_front()?;
        self.live.push_back((file, first_sequence));
        self.filling_bytes = Some(0);
        Some(file)
    }

    /// `None` ends the file.
    pub fn set_filled(&mut self, bytes: Option<u64>) {
        self.filling_bytes = bytes;
    }

    pub fn note_busy_logs(&mut self, count: usize) {
        self.target_bytes = self.target_bytes.max(count as u64 * BYTES_PER_BUSY_LOG).min(self.max_bytes);
    }

    pub fn wants_to_grow(&self) -> bool {
        let total_bytes = self.total_bytes();
        total_bytes + FILE_MIN_BYTES <= self.target_bytes && self.free_bytes() < total_bytes / 2
    }

    /// Gives the limit for [`Ring::resume_growing`].
    pub fn stop_growing(&mut self) -> u64 {
        self.target_bytes = self.total_bytes();
        std::mem::replace(&mut self.max_bytes, self.target_bytes)
    }

    pub fn resume_growing(&mut self, max_bytes: u64) {
        (self.target_bytes, self.max_bytes) = (TARGET_MIN_BYTES.min(max_bytes), max_bytes);
    }

    fn file_max_bytes(&self) -> u64 {
        (self.max_bytes / FILES_MIN).clamp(FILE_MIN_BYTES, FILE_MAX_BYTES)
    }

    pub fn next_file(&self) -> RingFile {
        let total_bytes = self.total_bytes();
        let len = total_bytes.max(FIRST_FILE_BYTES).min(self.file_max_bytes()).min(self.target_bytes - total_bytes);
        RingFile { number: self.next_number, len: block_start(len) }
    }

    pub fn add(&mut self, file: RingFile) {
        self.next_number = self.next_number.max(file.number.saturating_add(1));
        self.free.push_back(file);
    }

    /// The sequence that follows each full file, oldest first. `next_sequence` is that of the next write.
    pub fn full_file_ends(&self, next_sequence: u64) -> impl Iterator<Item = u64> {
        self.live.iter().skip(1).map(|&(_, first)| first).chain([next_sequence]).take(self.full_files())
    }

    pub fn release_oldest(&mut self, count: usize) {
        self.free.extend(self.live.drain(..count).map(|(file, _)| file));
    }
}

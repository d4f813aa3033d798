//! Finds every journal entry that can still be read, also beyond a break in the chain.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Doubt, Finding};
use crate::env::{BLOCK_BYTES, DirEntry};
use crate::error::LogError;
use crate::files::Files;
use crate::journal::format::{Entry, Kind, Link, Write};
use crate::journal::{self, Control, Name};
use crate::log::Identity;

/// One shard's journal of one run.
#[derive(Default)]
pub(super) struct Journal {
    pub root: PathBuf,
    pub shard: u16,
    /// Recovery has put it aside, and it counts only for the logs that recovery took offline.
    pub is_kept: bool,
    pub paths: Vec<PathBuf>,
    /// Damage that takes the data folder offline.
    pub findings: Vec<Finding>,
    /// By life.
    pub trails: BTreeMap<u64, Trail>,
    /// Writes may be missing.
    pub has_holes: bool,
}

/// What a journal has about one log.
#[derive(Default)]
pub(super) struct Trail {
    pub identity: Option<Identity>,
    pub is_dropped: bool,
    bad_name: Option<Piece>,
    pub data: Vec<Piece>,
    /// The last one, which covers the others, with its payload.
    pub extent: Option<(Piece, Vec<u8>)>,
}

/// An entry, and where its payload is.
#[derive(Clone)]
pub(super) struct Piece {
    pub entry: Entry,
    pub file: Rc<Path>,
    pub payload: Range<u64>,
    pub is_intact: bool,
}

pub(super) const BAD_PAYLOAD: &str = "a journal entry's checksum is wrong";

impl Piece {
    /// The position in the log up to which it holds bytes, or vouches for them.
    pub fn end(&self) -> u64 {
        let len = if self.entry.kind == Kind::Data { self.payload.end - self.payload.start } else { 0 };
        self.entry.position.saturating_add(len)
    }
}

impl Trail {
    /// The latest cut, and how far the log had got since.
    pub fn reach(&self) -> (u32, u64) {
        let pieces = self.data.last().into_iter().chain(self.extent.as_ref().map(|(piece, _)| piece));
        pieces.map(|piece| (piece.entry.cuts, piece.end())).max().unwrap_or_default()
    }
}

struct Seen {
    link: Link,
    crc: u32,
    file: Rc<Path>,
    bytes: Range<u64>,
    /// Each with its payload, unless it is data.
    pieces: Vec<(Piece, Vec<u8>)>,
}

/// The journals that the next start would replay.
pub(super) async fn live(files: &Files, root: &Path) -> Result<Vec<Journal>, LogError> {
    let entries = files.list(&journal::folder(root)).await?;
    let mut shards: BTreeSet<_> = entries.iter().filter_map(shard_of).collect();
    shards.extend(files.list(root).await?.iter().filter_map(|entry| Control::shard_of(&entry.name)));
    let (mut journals, departed) = (Vec::new(), crate::moving::departed(files, root).await?);
    for shard in shards {
        let own: Vec<_> = entries.iter().filter(|entry| shard_of(entry) == Some(shard)).collect();
        let paths = own.iter().map(|entry| journal::folder(root).join(&entry.name)).collect();
        let mut journal = Journal { root: root.to_owned(), shard, paths, ..Journal::default() };
        journal.read_live(files, &own).await?;
        journal.trails.retain(|life, trail| departed.get(life).is_none_or(|&cuts| trail.reach().0 > cuts));
        journals.push(journal);
    }
    Ok(journals)
}

fn shard_of(entry: &DirEntry) -> Option<u16> {
    Name::parse(&entry.name).filter(|(_, name)| matches!(name, Name::Writes(_))).map(|(shard, _)| shard)
}

/// The journals that recovery has kept as `<shard>.<n>.<generation>.kept`.
pub(super) async fn kept(files: &Files, root: &Path) -> Result<Vec<Journal>, LogError> {
    let mut by_generation: BTreeMap<u64, Vec<PathBuf>> = BTreeMap::new();
    for entry in files.list(&journal::folder(root)).await? {
        let generation = entry.name.strip_suffix(journal::KEPT).and_then(|stem| stem.rsplit('.').next());
        if let Some(generation) = generation.and_then(|text| u64::from_str_radix(text, 16).ok()) {
            by_generation.entry(generation).or_default().push(journal::folder(root).join(entry.name));
        }
    }
    let mut journals = Vec::new();
    for (generation, paths) in by_generation {
        let mut journal = Journal { root: root.to_owned(), is_kept: true, ..Journal::default() };
        journal.follow(find_writes(files, &paths, Some(generation), 0).await?, None);
        journals.push(journal);
    }
    Ok(journals)
}

impl Journal {
    pub fn is_broken(&self) -> bool {
        !self.findings.is_empty()
    }

    pub fn control_path(&self) -> PathBuf {
        self.root.join(Control::name(self.shard))
    }

    /// What it holds for logs that cannot be told, given the sorted `lives` that have a folder or a name.
    pub fn nameless(&self, lives: &[u64]) -> Vec<Finding> {
        let is_nameless = |(life, trail): &(&u64, &Trail)| {
            trail.identity.is_none() && !trail.is_dropped && lives.binary_search(life).is_err()
        };
        let bytes = |trail: &Trail| trail.data.iter().map(|piece| piece.end() - piece.entry.position).sum();
        let doubt = |(_, trail)| Finding::Unbounded(Doubt::Owner { dir: self.root.clone(), bytes: bytes(trail) });
        self.trails.iter().filter(is_nameless).map(doubt).collect()
    }

    async fn read_live(&mut self, files: &Files, own: &[&DirEntry]) -> Result<(), LogError> {
        let control = match Control::read(files, &self.root, self.shard).await {
            Ok(Some(control)) => Ok(control),
            Ok(None) => Err("the file is missing".to_owned()),
            Err(LogError::Damaged { problem, .. }) if problem != crate::codec::NEWER => Err(problem),
            Err(error) => return Err(error),
        };
        match control {
            Ok(control) => {
                let paths = self.listed(&control, own);
                let seen = find_writes(files, &paths, Some(control.generation), control.first_sequence).await?;
                self.follow(seen, Some(control.first_sequence));
            }
            Err(problem) => {
                self.lose(&self.control_path(), 0, problem);
                self.follow(find_writes(files, &self.paths, None, 0).await?, None);
            }
        }
        let unnamed = self.trails.values().filter(|trail| trail.identity.is_none());
        let bad_names = unnamed.filter_map(|trail| trail.bad_name.as_ref());
        self.findings.extend(bad_names.map(|name| Finding::damaged(None, &name.file, name.payload.start, BAD_PAYLOAD)));
        if self.has_holes {
            self.findings.push(Finding::Unbounded(Doubt::Journal { dir: self.root.clone(), shard: self.shard }));
        }
        Ok(())
    }

    /// Those of the control file's files that are there.
    fn listed(&mut self, control: &Control, own: &[&DirEntry]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for file in &control.files {
            let name = Name::Writes(file.number).of(self.shard);
            let path = journal::folder(&self.root).join(&name);
            let Some(entry) = own.iter().find(|entry| entry.name == name) else {
                self.lose(&path, 0, "the file is missing");
                continue;
            };
            if entry.len < file.len {
                self.lose(&path, entry.len, "it ends early");
            }
            paths.push(path);
        }
        paths
    }

    fn lose(&mut self, file: &Path, position: u64, problem: impl ToString) {
        self.findings.push(Finding::damaged(None, file, position, problem));
        self.has_holes = true;
    }

    /// Takes all synced writes, and those after them up to a torn one. Without `first_sequence`, nobody knows which
    /// should be there.
    fn follow(&mut self, seen: Vec<Seen>, first_sequence: Option<u64>) {
        let synced = seen.iter().map(|write| write.link.synced).max().unwrap_or(0);
        let mut last: Option<Seen> = None;
        for mut write in seen {
            let sequence = write.link.sequence;
            let due = last.as_ref().map(|last| last.link.sequence.saturating_add(1)).or(first_sequence);
            let due = due.unwrap_or(sequence);
            let is_chained = last.as_ref().is_none_or(|last| last.crc == write.link.previous_crc);
            if sequence != due || !is_chained {
                if due > synced {
                    return;
                }
                let before = last.as_ref().filter(|last| last.file == write.file || write.bytes.start == 0);
                let (file, position) = before.map_or((&write.file, 0), |last| (&last.file, last.bytes.end));
                if first_sequence.is_some() {
                    self.lose(file, position, format!("journal write {due} was synced, but is unreadable or missing"));
                }
            }
            let is_torn = write.pieces.iter().any(|(piece, _)| !piece.is_intact) || sequence > due.max(synced + 1);
            if sequence > synced && is_torn {
                return;
            }
            std::mem::take(&mut write.pieces).into_iter().for_each(|(piece, payload)| self.add(piece, payload));
            last = Some(write);
        }
    }

    fn add(&mut self, piece: Piece, payload: Vec<u8>) {
        let trail = self.trails.entry(piece.entry.life).or_default();
        match piece.entry.kind {
            Kind::Name if piece.is_intact => trail.identity = Identity::decode(&payload),
            Kind::Name => trail.bad_name = Some(piece),
            Kind::Data => trail.data.push(piece),
            Kind::Extent => trail.extent = Some((piece, payload)),
            Kind::Drop => trail.is_dropped = true,
            Kind::Release => drop(self.trails.remove(&piece.entry.life)),
        }
    }
}

/// In order of sequence. Without a `generation`, it is that of the first write found: each run starts by writing over
/// the start of its first file.
async fn find_writes(
    files: &Files,
    paths: &[PathBuf],
    mut generation: Option<u64>,
    first_sequence: u64,
) -> Result<Vec<Seen>, LogError> {
    let mut seen = Vec::new();
    for path in paths {
        let (bytes, file, mut start) = (files.read_whole(path).await?, Rc::<Path>::from(&**path), 0);
        while start < bytes.len() {
            let counts = |it: &Link| generation.is_none_or(|own| own == it.generation) && it.sequence >= first_sequence;
            let Some(write) = Write::parse(&bytes[start..], counts) else {
                start += BLOCK_BYTES;
                continue;
            };
            generation = Some(write.link.generation);
            let pieces = write.entries.iter().map(|stored| {
                let range = start + stored.payload.start..start + stored.payload.end;
                let (entry, payload) = (stored.entry, range.start as u64..range.end as u64);
                let copy = if entry.kind == Kind::Data { Vec::new() } else { bytes[range].to_vec() };
                (Piece { entry, file: file.clone(), payload, is_intact: stored.is_intact }, copy)
            });
            let (pieces, range) = (pieces.collect(), start as u64..(start + write.size_bytes) as u64);
            seen.push(Seen { link: write.link, crc: write.crc, file: file.clone(), bytes: range, pieces });
            start += write.size_bytes;
        }
    }
    seen.sort_by_key(|write| write.link.sequence);
    Ok(seen)
}

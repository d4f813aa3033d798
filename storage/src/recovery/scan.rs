//! Finds the chain of writes in a journal's files, and tells a torn tail from damage.
//!
//! Every block of every file is looked at: what shows a bad write to be damage is a later one, wherever that is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::env::{AlignedBuf, BLOCK_BYTES, Open};
use crate::error::LogError;
use crate::files::BLOCK;
use crate::journal::format::{Entry, Kind, Link, Write};
use crate::journal::{self, Control, FILE_MAX_BYTES};
use crate::log::Identity;
use crate::shared::Shared;

/// The writes that count, in order.
#[derive(Default)]
pub(super) struct Chain {
    pub parts: Vec<Part>,
    /// By life.
    pub logs: BTreeMap<u64, Summary>,
}

/// A stretch of a file that writes of the chain fill, in their order.
pub(super) struct Part {
    pub path: PathBuf,
    pub start: usize,
    pub end: usize,
}

/// What has to be known about a log before its bytes are replayed.
#[derive(Default)]
pub(super) struct Summary {
    /// It has a name entry, readable or not.
    is_named: bool,
    pub identity: Option<Identity>,
    pub is_dropped: bool,
    /// The highest count among its entries other than data.
    pub cuts: u32,
    /// Earlier ones are covered by it.
    pub last_extent: Option<Found>,
}

/// An entry other than data.
pub(super) struct Found {
    pub entry: Entry,
    /// `Err` if it is damaged.
    pub payload: Result<Vec<u8>, LogError>,
}

struct Seen {
    link: Link,
    crc: u32,
    file: usize,
    start: usize,
    end: usize,
    is_intact: bool,
    others: Vec<Found>,
}

/// Reads up to `len` bytes from the start of a journal file.
pub(super) async fn read(shared: &Shared, path: &Path, len: u64, spare: AlignedBuf) -> Result<AlignedBuf, LogError> {
    let file = shared.files.open(path, Open::Existing, journal::caching(shared)).await?;
    let len = file.size().await?.min(len).next_multiple_of(BLOCK) as usize;
    file.read(0, len, if spare.capacity() >= len { spare } else { AlignedBuf::with_capacity(len) }).await
}

pub(super) fn bad_payload(path: &Path, position: usize) -> LogError {
    LogError::damaged(path, position as u64, "a journal entry's checksum is wrong")
}

pub(super) async fn scan(
    shared: &Shared,
    control: &Control,
    control_path: &Path,
    paths: Vec<PathBuf>,
) -> Result<Chain, LogError> {
    let (mut seen, mut bytes) = (Vec::new(), AlignedBuf::with_capacity(0));
    for (file, path) in paths.iter().enumerate() {
        bytes = read(shared, path, FILE_MAX_BYTES, bytes).await?;
        find_writes(&bytes, control, (file, path), &mut seen);
    }
    seen.sort_by_key(|write| write.link.sequence);
    let synced = seen.iter().map(|write| write.link.synced).max().unwrap_or(0);
    let sound = count_sound(&seen, control, synced);
    let next_sequence = control.first_sequence + sound as u64;
    if let Some(later) = seen.get(sound) {
        // A bad write lies just before the next good one, or else just after the last.
        let (path, position) = match sound.checked_sub(1).map(|last| &seen[last]) {
            _ if later.link.sequence == next_sequence => (&*paths[later.file], later.start),
            Some(last) if last.file == later.file || later.start == 0 => (&*paths[last.file], last.end),
            None if later.start == 0 => (control_path, 0),
            None => (&*paths[later.file], later.start - BLOCK_BYTES),
            Some(_) => (&*paths[later.file], 0),
        };
        if next_sequence <= synced {
            let problem = format!("journal write {next_sequence} was synced, but is unreadable or missing");
            return Err(LogError::damaged(path, position as u64, problem));
        }
        tracing::warn!(
            "cutting the journal's torn tail at byte {position} of {path:?}; none of it was known to be synced"
        );
    }
    seen.truncate(sound);
    Ok(summarise(seen, &paths))
}

fn find_writes(bytes: &[u8], control: &Control, (file, path): (usize, &Path), seen: &mut Vec<Seen>) {
    let counts = |link: &Link| link.generation == control.generation && link.sequence >= control.first_sequence;
    let mut start = 0;
    while start < bytes.len() {
        let Some(write) = Write::parse(&bytes[start..], counts) else {
            start += BLOCK_BYTES;
            continue;
        };
        let others = write.entries.iter().filter(|stored| stored.entry.kind != Kind::Data).map(|stored| {
            let payload = stored.is_intact.then(|| bytes[start..][stored.payload.clone()].to_vec());
            Found {
                entry: stored.entry,
                payload: payload.ok_or_else(|| bad_payload(path, start + stored.payload.start)),
            }
        });
        let (others, is_intact) = (others.collect(), write.entries.iter().all(|stored| stored.is_intact));
        let end = start + write.size_bytes;
        seen.push(Seen { link: write.link, crc: write.crc, file, start, end, is_intact, others });
        start = end;
    }
}

/// How many writes form an unbroken chain. One with a bad payload belongs to it only if it was synced.
fn count_sound(seen: &[Seen], control: &Control, synced: u64) -> usize {
    let is_sound = |at: usize| {
        let write = &seen[at];
        let follows = at.checked_sub(1).is_none_or(|last| seen[last].crc == write.link.previous_crc);
        follows
            && write.link.sequence - control.first_sequence == at as u64
            && (write.is_intact || write.link.sequence <= synced)
    };
    (0..seen.len()).take_while(|&at| is_sound(at)).count()
}

fn summarise(sound: Vec<Seen>, paths: &[PathBuf]) -> Chain {
    let mut chain = Chain::default();
    for write in sound {
        match chain.parts.last_mut() {
            Some(part) if part.end == write.start && part.path == paths[write.file] => part.end = write.end,
            _ => chain.parts.push(Part { path: paths[write.file].clone(), start: write.start, end: write.end }),
        }
        for found in write.others {
            let log = chain.logs.entry(found.entry.life).or_default();
            log.is_named |= found.entry.kind == Kind::Name;
            log.cuts = log.cuts.max(found.entry.cuts);
            match (found.entry.kind, &found.payload) {
                (Kind::Name, Ok(name)) if log.identity.is_none() => log.identity = Identity::decode(name),
                (Kind::Extent, _) => log.last_extent = Some(found),
                (Kind::Drop, _) => log.is_dropped = true,
                (Kind::Release, _) => *log = Summary::default(),
                _ => {}
            }
        }
    }
    // A name goes out of the chain only once a checkpoint covers the entries that it stood for.
    chain.logs.retain(|_, log| log.is_named);
    chain
}

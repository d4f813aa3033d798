//! Inputs that are aimed at a check in the engine, so that every run of the seeded test reaches it.

use std::path::Path;

use bobbin_storage::env::BLOCK_BYTES;

use super::history::HISTORY;
use super::{CHECKPOINT_FILES, JOURNAL_FILES, REPAIR, SEGMENT_FILES, START};
use crate::disk::checksums;
use crate::disk::edit::{self, Aim, Mode};
use crate::disk::folder::has_ending;

/// The first file with this ending, after the crash.
fn aim(endings: &'static [&str], ending: &str) -> (Aim<'static>, &'static [u8]) {
    let folder = &HISTORY[0].folder;
    let (path, file) = folder.0.iter().find(|(path, _)| has_ending(path, &[ending])).unwrap();
    (Aim { folder, endings, path: Path::new(path) }, &file.bytes)
}

pub fn journal() -> Vec<Vec<u8>> {
    let (aim, bytes) = aim(JOURNAL_FILES, ".journal");
    let (writes, mut inputs) = (checksums::journal_writes(bytes), edit::seeds());
    // Sound writes in each other's places must be replayed in their own order, and all of them.
    for pair in writes.windows(2).filter(|pair| pair[1] - pair[0] == BLOCK_BYTES) {
        inputs.extend([START, REPAIR].map(|sequel| edit::input(Mode::Damage, sequel, &[aim.swap(pair[0], pair[1])])));
    }
    let last = writes[writes.len() - 2];
    let (entry, payload) = checksums::journal_entries(bytes, last).pop().unwrap();
    let (synced, position, last_offset_delta) = (last + 32, entry + 24, payload.start + 23);
    for (at, value) in [(synced, u64::MAX), (position, u64::MAX), (position, 1 << 50), (last_offset_delta, 0xff)] {
        inputs.extend([START, REPAIR].map(|sequel| edit::input(Mode::Forgery, sequel, &[aim.set(at, value)])));
    }
    inputs
}

pub fn segment() -> Vec<Vec<u8>> {
    let ((index, _), (segment, _)) = (aim(SEGMENT_FILES, ".seek"), aim(SEGMENT_FILES, ".log"));
    let edits = [index.set(16, u64::MAX), segment.set(23, 0xff)];
    edit::seeds().into_iter().chain(edits.map(|edit| edit::input(Mode::Forgery, START, &[edit]))).collect()
}

pub fn checkpoint() -> Vec<Vec<u8>> {
    let ((aim, _), mut inputs) = (aim(CHECKPOINT_FILES, ".checkpoint"), edit::seeds());
    let (cuts, start, end, base) = (16, 20, 28, 64);
    for (at, value) in [(cuts, u32::MAX.into()), (start, u64::MAX), (end, 1 << 61), (end, 0), (base, 1 << 63)] {
        inputs.extend([START, REPAIR].map(|sequel| edit::input(Mode::Forgery, sequel, &[aim.set(at, value)])));
    }
    inputs
}

//! Finds the structures in a file, and makes their checksums fit whatever they now hold.
//!
//! This knows the layouts by itself. [`assert_known`] notices if one changes.

use std::collections::BTreeMap;
use std::ops::Range;

use bobbin_protocol::batch::{self, BatchHeader, crc32c};
use bobbin_storage::env::BLOCK_BYTES;

use super::folder::{File, Folder};

const JOURNAL_HEADER_BYTES: usize = 48;
const JOURNAL_ENTRY_BYTES: usize = 40;
const FRAME_HEADER_BYTES: usize = 44;
const INDEX_HEADER_BYTES: usize = 8;

/// A landmark's edits reach this far, so a file without other structure has one at every such step.
pub const REACH_BYTES: usize = 64;

pub fn find_batches(bytes: &[u8]) -> Vec<usize> {
    let is_batch = |rest: &[u8]| {
        let whole = || rest.get(..BatchHeader::parse(rest).ok()?.size_bytes);
        rest.get(16) == Some(&2) && whole().is_some_and(|batch| batch::verify_crc(batch).is_ok())
    };
    (0..bytes.len()).filter(|&at| is_batch(&bytes[at..])).collect()
}

pub fn find_structures(bytes: &[u8]) -> Vec<usize> {
    let mut found = Vec::new();
    for start in journal_writes(bytes) {
        found.push(start);
        found.extend(journal_entries(bytes, start).into_iter().flat_map(|(entry, payload)| [entry, payload.start]));
    }
    for start in frames(bytes) {
        found.extend((start..start + FRAME_HEADER_BYTES + u32_at(bytes, start + 28)).step_by(REACH_BYTES));
    }
    if found.is_empty() {
        found.extend((0..bytes.len().clamp(1, 16 * REACH_BYTES)).step_by(REACH_BYTES));
    }
    found
}

pub fn journal_writes(bytes: &[u8]) -> Vec<usize> {
    blocks_with(bytes, 4, b"BBJW", JOURNAL_HEADER_BYTES)
}

/// Those of the metadata log.
pub fn frames(bytes: &[u8]) -> Vec<usize> {
    blocks_with(bytes, 0, b"BOBBINMD", FRAME_HEADER_BYTES)
}

fn blocks_with(bytes: &[u8], magic_at: usize, magic: &[u8], header_bytes: usize) -> Vec<usize> {
    let has_magic = |header: &[u8]| header[magic_at..].starts_with(magic);
    (0..bytes.len())
        .step_by(BLOCK_BYTES)
        .filter(|&at| bytes.get(at..at + header_bytes).is_some_and(has_magic))
        .collect()
}

fn journal_table(bytes: &[u8], start: usize) -> Range<usize> {
    let first = start + JOURNAL_HEADER_BYTES + u32_at(bytes, start + 40);
    let table = first..first + u32_at(bytes, start + 44) * JOURNAL_ENTRY_BYTES;
    if table.end <= bytes.len() { table } else { 0..0 }
}

/// Where each entry of a write is, and its payload.
pub fn journal_entries(bytes: &[u8], start: usize) -> Vec<(usize, Range<usize>)> {
    let mut payload = 0..start + JOURNAL_HEADER_BYTES;
    let next = |entry| {
        payload = payload.end..payload.end + u32_at(bytes, entry + 32);
        (payload.end <= bytes.len()).then(|| (entry, payload.clone()))
    };
    journal_table(bytes, start).step_by(JOURNAL_ENTRY_BYTES).map_while(next).collect()
}

pub fn renew(folder: &mut Folder) {
    let mut renewed_writes = BTreeMap::new();
    for file in folder.0.values_mut() {
        // A journal's writes chain from one file to the next.
        if file.is_edited() || !(renewed_writes.is_empty() || journal_writes(&file.bytes).is_empty()) {
            file.bytes = renewed(file, &mut renewed_writes).into();
        }
    }
}

/// Otherwise forgeries would be plain damage, and get no further than that.
pub fn assert_known(folder: &Folder) {
    for (path, file) in &folder.0 {
        assert!(renewed(file, &mut BTreeMap::new()) == file.bytes, "{path:?} has other checksums than we compute");
    }
}

fn renewed(file: &File, renewed_writes: &mut BTreeMap<usize, u32>) -> Vec<u8> {
    let mut bytes = file.bytes.to_vec();
    renew_batches(&mut bytes, &file.batches);
    renew_journal(&mut bytes, renewed_writes);
    renew_frames(&mut bytes);
    renew_by_magic(&mut bytes, file);
    bytes
}

fn renew_batches(bytes: &mut [u8], starts: &[usize]) {
    for &start in starts {
        let header = bytes.get(start..).and_then(|rest| BatchHeader::parse(rest).ok());
        if let Some(batch) = header.and_then(|header| bytes[start..].get_mut(..header.size_bytes)) {
            let crc = crc32c(&batch[21..]);
            batch[17..21].copy_from_slice(&crc.to_be_bytes());
        }
    }
}

/// `renewed` maps the old checksums of earlier writes to their new ones.
fn renew_journal(bytes: &mut [u8], renewed: &mut BTreeMap<usize, u32>) {
    for start in journal_writes(bytes) {
        for (entry, payload) in journal_entries(bytes, start) {
            put_crc(bytes, payload, entry + 36);
        }
        if let Some(&previous) = renewed.get(&u32_at(bytes, start + 12)) {
            put_u32(bytes, start + 12, previous);
        }
        let crc =
            crc32c(&[&bytes[start + 4..start + JOURNAL_HEADER_BYTES], &bytes[journal_table(bytes, start)]].concat());
        renewed.insert(u32_at(bytes, start), crc);
        put_u32(bytes, start, crc);
    }
}

fn renew_frames(bytes: &mut [u8]) {
    for start in frames(bytes) {
        let payload = start + FRAME_HEADER_BYTES;
        put_crc(bytes, payload..bytes.len().min(payload + u32_at(bytes, start + 28)), start + 36);
        put_crc(bytes, start..start + 40, start + 40);
    }
}

fn renew_by_magic(bytes: &mut [u8], file: &File) {
    match file.original.first_chunk() {
        Some(b"BBIX") => renew_index(bytes, &file.original, 32, 60),
        Some(b"BBAB") => renew_index(bytes, &file.original, 36, 68),
        Some(b"BBJC" | b"BBCP" | b"BBDM" | b"BBPF") if bytes.len() >= 4 => {
            put_crc(bytes, 0..bytes.len() - 4, bytes.len() - 4);
        }
        _ => {}
    }
}

/// An entry's checksum also covers bytes that the file does not hold. A CRC is linear, so those cancel out.
fn renew_index(bytes: &mut [u8], original: &[u8], entry_bytes: usize, checked_bytes: usize) {
    let field_bytes = entry_bytes - 4;
    let own_part = |entry: &[u8]| crc32c(&[&entry[..field_bytes], &vec![0; checked_bytes - field_bytes]].concat());
    let entries = bytes.get_mut(INDEX_HEADER_BYTES..).unwrap_or_default().chunks_exact_mut(entry_bytes);
    for (new, old) in entries.zip(original[INDEX_HEADER_BYTES..].chunks_exact(entry_bytes)) {
        put_u32(new, field_bytes, u32_at(old, field_bytes) as u32 ^ own_part(old) ^ own_part(new));
    }
}

fn u32_at(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize
}

fn put_u32(bytes: &mut [u8], at: usize, value: u32) {
    bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
}

fn put_crc(bytes: &mut [u8], checked: Range<usize>, at: usize) {
    put_u32(bytes, at, crc32c(&bytes[checked]));
}

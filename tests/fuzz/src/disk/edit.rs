//! Changes to a folder, each of a fixed length, so that a mutation of one spares the others.
//!
//! ```text
//! edit = kind | file | landmark | distance from it | style | value u64
//! ```

use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::checksums::{self, REACH_BYTES};
use super::folder::{Folder, has_ending};

const EDIT_BYTES: usize = 13;
const EDITS_MAX: usize = 6;

/// The choices that come before the edits.
const CHOICE_BYTES: usize = 4;

pub const INPUT_MAX_BYTES: usize = CHOICE_BYTES + EDITS_MAX * EDIT_BYTES;

const SECTOR_BYTES: usize = 512;

/// What a file or its folder may be renamed to, with `{}` for its name and `#` for a number.
const NAMES: &[&str] = &[
    "#.log",
    "#.seek",
    "#.0000000000000001.cleaned",
    "{}.mended",
    "{}.completed",
    "{}.tmp",
    "{}.#.kept",
    "0.#.journal",
    "#.0.journal",
    "journal.#.control",
    "topic-#",
    "AQEBAQEBAQEBAQEBAQEBAQ.#.1.checkpoint",
    "AQEBAQEBAQEBAQEBAQEBAQ.#.1.aside",
    "0000000000000001.AQEBAQEBAQEBAQEBAQEBAQ.#.1.future",
    "0000000000000001.0000000000000002.#.departed",
    "0000000000000001.deleted",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Damage,
    Forgery,
}

/// One input.
pub struct Plan<'a> {
    pub mode: Mode,
    /// Which of its folders a target starts from.
    pub folder: usize,
    /// What a target does with the edited folder.
    pub sequel: u8,
    /// For the simulation.
    pub seed: u64,
    edits: &'a [[u8; EDIT_BYTES]],
}

impl Plan<'_> {
    pub fn new(input: &[u8]) -> Plan<'_> {
        let (&[mode, folder, sequel, seed], edits) = input.split_first_chunk().unwrap_or((&[0; CHOICE_BYTES], &[]));
        let mode = if mode % 2 == 0 { Mode::Damage } else { Mode::Forgery };
        Plan { mode, folder: folder.into(), sequel, seed: seed.into(), edits: edits.as_chunks().0 }
    }

    /// Most edits go to files with one of these `endings`, and the rest to any, since faults come together.
    pub fn apply(&self, original: &Folder, endings: &[&str]) -> Folder {
        let mut folder = original.clone();
        for &[kind, file, landmark, distance, style, ref value @ ..] in self.edits.iter().take(EDITS_MAX) {
            let paths: Vec<_> = folder.0.keys().filter(|path| file >= 224 || has_ending(path, endings)).collect();
            let Some(&path) = paths.get(usize::from(file) % paths.len().max(1)) else { continue };
            let landmarks = &folder.0[path].landmarks;
            let at = landmarks[usize::from(landmark) % landmarks.len()] + distance_bytes(distance);
            Edit { path: path.clone(), at, style, value: u64::from_le_bytes(*value) }.apply(
                kind,
                self.mode,
                &mut folder,
            );
        }
        if self.mode == Mode::Forgery {
            checksums::renew(&mut folder);
        }
        folder
    }
}

/// Half of all distances are aligned, as most fields are.
fn distance_bytes(choice: u8) -> usize {
    if choice < 128 { usize::from(choice) % (REACH_BYTES + 16) } else { usize::from(choice) * 4 % REACH_BYTES }
}

/// Inputs with no edit, and with one or two at random.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(0);
    let whole = (0..6).map(|choice| vec![choice % 2, choice / 2, choice, 0]);
    let edited = (0..14).map(|n| (0..CHOICE_BYTES + (1 + n % 2) * EDIT_BYTES).map(|_| rng.u8(..)).collect());
    whole.chain(edited).collect()
}

/// Starts from a target's first folder.
pub fn input(mode: Mode, sequel: u8, edits: &[Vec<u8>]) -> Vec<u8> {
    [&[mode as u8, 0, sequel, 0], &edits.concat()[..]].concat()
}

/// Encodes edits to one file.
pub struct Aim<'a> {
    pub folder: &'a Folder,
    pub endings: &'a [&'a str],
    pub path: &'a Path,
}

impl Aim<'_> {
    /// Of two blocks.
    pub fn swap(&self, at: usize, other: usize) -> Vec<u8> {
        self.encode(5, at, 2, other as u64)
    }

    /// Of eight bytes, or of one if that holds `value` and it is not zero.
    pub fn set(&self, at: usize, value: u64) -> Vec<u8> {
        self.encode(31, at, if (1..=0xff).contains(&value) { 0x77 } else { 0x70 }, value)
    }

    fn encode(&self, kind: u8, at: usize, style: u8, value: u64) -> Vec<u8> {
        let mut paths = self.folder.0.keys().filter(|path| has_ending(path, self.endings));
        let (file, landmarks) =
            (paths.position(|path| path == self.path).unwrap(), &self.folder.0[self.path].landmarks);
        let landmark = landmarks.partition_point(|&landmark| landmark <= at) - 1;
        [&[kind, file as u8, landmark as u8, (at - landmarks[landmark]) as u8, style], &value.to_le_bytes()[..]]
            .concat()
    }
}

struct Edit {
    path: PathBuf,
    at: usize,
    style: u8,
    value: u64,
}

impl Edit {
    fn apply(&self, kind: u8, mode: Mode, folder: &mut Folder) {
        // A forgery is mostly a field with another value. Names have no checksums, so only a forgery changes them.
        match (mode, kind % 32) {
            (_, 0) => drop(folder.0.remove(&self.path)),
            (_, 1) => self.swap_files(folder),
            (Mode::Forgery, 2) => self.rename(&self.path, folder),
            (Mode::Forgery, 3) => self.rename(self.path.parent().unwrap(), folder),
            (Mode::Forgery, 12..) | (Mode::Damage, 28..) => self.change(folder, |bytes| self.set_field(bytes)),
            (_, kind) => self.change(folder, |bytes| self.spoil(kind, bytes)),
        }
    }

    fn change(&self, folder: &mut Folder, change: impl FnOnce(&mut Vec<u8>)) {
        let file = folder.0.get_mut(&self.path).unwrap();
        let mut bytes = file.bytes.to_vec();
        change(&mut bytes);
        file.bytes = bytes.into();
    }

    fn spoil(&self, kind: u8, bytes: &mut Vec<u8>) {
        let Some(last) = bytes.len().checked_sub(1) else { return };
        let (at, unit_bytes) = (self.at.min(last), SECTOR_BYTES << (self.style % 4 / 2 * 3));
        let unit = |at: usize| at - at % unit_bytes..(last + 1).min(at - at % unit_bytes + unit_bytes);
        let (here, there) = (unit(at), unit(self.value as usize % bytes.len()));
        let (len, few) = (here.len().min(there.len()), 1 + usize::from(self.style / 4 % 8));
        match kind % 8 {
            0 => bytes[at] ^= 1 << (self.style % 8),
            1 => bytes[self.value as usize % (last + 1)] ^= 1 << (self.style % 8),
            2 => bytes.truncate(if self.style.is_multiple_of(2) { at } else { here.start }),
            3 => bytes[here.start..if self.style.is_multiple_of(2) { here.end } else { last + 1 }].fill(0),
            4 => bytes.copy_within(there.start..there.start + len, here.start),
            5 => (0..len).for_each(|n| bytes.swap(here.start + n, there.start + n)),
            6 => drop(bytes.splice(at..at, self.value.to_le_bytes().into_iter().take(few))),
            _ => drop(bytes.drain(at..(last + 1).min(at + few))),
        }
    }

    fn set_field(&self, bytes: &mut [u8]) {
        let (width, is_big_endian) = ([8, 4, 8, 4, 8, 4, 2, 1][usize::from(self.style % 8)], self.style & 8 != 0);
        let at = self.at % bytes.len().max(1);
        let Some(field) = bytes.get_mut(at..at + width) else { return };
        if is_big_endian {
            field.reverse();
        }
        let old = field.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
        field.copy_from_slice(&self.number(old, width).to_le_bytes()[..width]);
        if is_big_endian {
            field.reverse();
        }
    }

    /// Near the old one, near an end of its range, or any.
    fn number(&self, old: u64, width: usize) -> u64 {
        let (sign_bit, step) = (1 << (width * 8 - 1), i64::from(self.value as i8 % 4));
        match self.style / 16 % 8 {
            0 => old.wrapping_add_signed(step),
            1 => old.wrapping_add_signed(step * 4096),
            2 => old ^ 1 << (self.value % (width as u64 * 8)),
            3 => step.cast_unsigned(),
            4 => u64::wrapping_add_signed(sign_bit, step - 1),
            5 => u64::wrapping_add_signed(sign_bit / 2, step - 1),
            6 => self.value % 256,
            _ => self.value,
        }
    }

    /// Only within one folder. Nothing but its place says which partition a file belongs to.
    fn swap_files(&self, folder: &mut Folder) {
        let mut neighbours: Vec<_> =
            folder.0.iter_mut().filter(|(path, _)| path.parent() == self.path.parent()).collect();
        let own = neighbours.iter().position(|(path, _)| **path == self.path).unwrap();
        let other = self.value as usize % neighbours.len();
        if let Ok([(_, own), (_, other)]) = neighbours.get_disjoint_mut([own, other]) {
            std::mem::swap(&mut own.bytes, &mut other.bytes);
        }
    }

    fn rename(&self, from: &Path, folder: &mut Folder) {
        let Some(name) = from.file_name().filter(|_| from.components().count() > 2) else { return };
        let name = NAMES[self.at % NAMES.len()].replace("{}", &name.to_string_lossy());
        let (number, digits) = (self.number(0, 8).cast_signed(), if name.starts_with("#.") { 20 } else { 0 });
        let to = from.with_file_name(name.replace('#', &format!("{number:0digits$}")));
        if name.len() < 200 && !folder.0.keys().any(|path| path.starts_with(&to)) {
            let moved: Vec<_> = folder.0.extract_if(.., |path, _| path.starts_with(from)).collect();
            let renamed = |path: &Path| to.iter().chain(path.strip_prefix(from).unwrap()).collect();
            folder.0.extend(moved.into_iter().map(|(path, file)| (renamed(&path), file)));
        }
    }
}

//! One file's bytes: what a reader sees, what is durable, and what a power loss may make of the difference.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;

use crate::env::BLOCK_BYTES;

/// The unit in which a disk tears a write.
const SECTOR_BYTES: usize = 512;
const BLOCK: u64 = BLOCK_BYTES as u64;
static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

/// `None` is a block of zeros, so reserved and zero-filled files take no memory.
type Block = Option<Rc<[u8; BLOCK_BYTES]>>;

fn bytes_of(block: &Block) -> &[u8; BLOCK_BYTES] {
    block.as_deref().unwrap_or(&ZEROS)
}

fn edit(block: &mut Block) -> &mut [u8; BLOCK_BYTES] {
    Rc::make_mut(block.get_or_insert_with(|| Rc::new(ZEROS)))
}

/// Splits a range of a file at block boundaries: the block, the place in the block, the place in the range.
fn pieces(position: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = position + done as u64;
        let within = (at % BLOCK) as usize;
        let size = (BLOCK_BYTES - within).min(len - done);
        done += size;
        (size > 0).then(|| (at / BLOCK, within..within + size, done - size..done))
    })
}

/// One state of a file. All bytes past `len` are zero.
#[derive(Clone, Default)]
struct Image {
    len: u64,
    blocks: BTreeMap<u64, Rc<[u8; BLOCK_BYTES]>>,
}

impl Image {
    fn get(&self, index: u64) -> Block {
        self.blocks.get(&index).cloned()
    }

    fn set(&mut self, index: u64, block: Block) {
        match block {
            Some(bytes) => self.blocks.insert(index, bytes),
            None => self.blocks.remove(&index),
        };
    }

    fn set_len(&mut self, len: u64) {
        self.len = len;
        self.blocks.split_off(&len.div_ceil(BLOCK));
        let tail = (len % BLOCK) as usize;
        if let Some(last) = self.blocks.get_mut(&(len / BLOCK))
            && last[tail..] != ZEROS[tail..]
        {
            Rc::make_mut(last)[tail..].copy_from_slice(&ZEROS[tail..]);
        }
    }
}

/// An unsynced change of length.
#[derive(Clone, Copy)]
enum Resize {
    Grow(u64),
    Cut(u64),
}

#[derive(Default)]
pub(super) struct Contents {
    visible: Image,
    durable: Image,
    /// Each state that a block has been in since it was last synced, oldest first.
    unsynced: BTreeMap<u64, Vec<Block>>,
    /// File systems journal these, so some first few of them survive.
    resizes: Vec<Resize>,
}

impl Contents {
    pub fn len(&self) -> u64 {
        self.visible.len
    }

    pub fn read(&self, position: u64, into: &mut [u8]) {
        for (index, in_block, in_range) in pieces(position, into.len()) {
            into[in_range].copy_from_slice(&bytes_of(&self.visible.get(index))[in_block]);
        }
    }

    pub fn write(&mut self, position: u64, bytes: &[u8]) {
        for (index, in_block, in_range) in pieces(position, bytes.len()) {
            let mut block = self.visible.get(index);
            if bytes_of(&block)[in_block.clone()] != bytes[in_range.clone()] {
                edit(&mut block)[in_block].copy_from_slice(&bytes[in_range]);
                self.visible.set(index, block.clone());
            }
            self.unsynced.entry(index).or_default().push(block);
        }
        let end = position + bytes.len() as u64;
        if !bytes.is_empty() && end > self.len() {
            self.set_len(end);
        }
    }

    pub fn set_len(&mut self, len: u64) {
        if len < self.len() {
            self.unsynced.split_off(&len.div_ceil(BLOCK));
            for version in self.unsynced.get_mut(&(len / BLOCK)).into_iter().flatten() {
                edit(version)[(len % BLOCK) as usize..].fill(0);
            }
            self.resizes.push(Resize::Cut(len));
        } else {
            self.resizes.push(Resize::Grow(len));
        }
        self.visible.set_len(len);
    }

    pub fn sync(&mut self) {
        self.keep_resizes(self.resizes.len());
        for index in mem::take(&mut self.unsynced).into_keys() {
            self.durable.set(index, self.visible.get(index));
        }
    }

    /// Makes the blocks under one write durable, with no more of the length than it takes to read them back.
    pub fn sync_range(&mut self, position: u64, len: usize) {
        if let Some(last_cut) = self.resizes.iter().rposition(|resize| matches!(resize, Resize::Cut(_))) {
            self.keep_resizes(last_cut + 1);
        }
        for (index, ..) in pieces(position, len) {
            self.unsynced.remove(&index);
            self.durable.set(index, self.visible.get(index));
        }
        let durable_len = self.durable.len.max((position + len as u64).min(self.len()));
        self.durable.len = durable_len;
        self.resizes.retain(|resize| matches!(resize, Resize::Grow(len) if *len > durable_len));
    }

    /// As Linux does when a sync fails: the pages stay readable, count as clean, and never reach the disk.
    pub fn forget_unsynced(&mut self) {
        self.unsynced.clear();
    }

    pub fn flip_bit(&mut self, bit: u64) {
        let (index, byte, mask) = (bit / 8 / BLOCK, (bit / 8 % BLOCK) as usize, 1 << (bit % 8));
        for image in [&mut self.visible, &mut self.durable].into_iter().filter(|image| bit / 8 < image.len) {
            let mut block = image.get(index);
            edit(&mut block)[byte] ^= mask;
            image.set(index, block);
        }
        self.unsynced.get_mut(&index).into_iter().flatten().for_each(|version| edit(version)[byte] ^= mask);
    }

    pub fn power_loss(&mut self, rng: &mut Rng) {
        // With one fixed chance, a large write would never survive whole, nor with a single flaw.
        let survival_percent = [0, 50, 90, 100][rng.usize(..4)];
        let all = self.resizes.len();
        self.keep_resizes(if rng.bool() { all } else { rng.usize(..=all) });
        self.resizes.clear();
        for (index, versions) in mem::take(&mut self.unsynced) {
            let block = if rng.u8(..100) < survival_percent {
                self.visible.get(index)
            } else if survival_percent == 0 {
                continue;
            } else {
                mangle(self.durable.get(index), &versions, rng)
            };
            self.durable.set(index, block);
        }
        self.durable.set_len(self.durable.len);
        self.visible = self.durable.clone();
    }

    fn keep_resizes(&mut self, count: usize) {
        for resize in self.resizes.drain(..count) {
            match resize {
                Resize::Grow(len) => self.durable.len = self.durable.len.max(len),
                Resize::Cut(len) => self.durable.set_len(len),
            }
        }
    }
}

/// What is left of a block that was being overwritten.
fn mangle(old: Block, versions: &[Block], rng: &mut Rng) -> Block {
    let mut block = old;
    match rng.u8(..4) {
        0 => {}
        1 => block = versions[rng.usize(..versions.len())].clone(),
        outcome => {
            for start in (0..BLOCK_BYTES).step_by(SECTOR_BYTES) {
                let sector = start..start + SECTOR_BYTES;
                if outcome == 3 && rng.u8(..4) == 0 {
                    rng.fill(&mut edit(&mut block)[sector]);
                } else if rng.bool() {
                    let version = bytes_of(&versions[rng.usize(..versions.len())]);
                    edit(&mut block)[sector.clone()].copy_from_slice(&version[sector]);
                }
            }
        }
    }
    block
}

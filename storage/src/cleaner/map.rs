//! The latest offset of each key, in a fixed amount of memory.
//!
//! Only a key's hash is stored. Two keys with one hash would lose a record, so the hash has 128 bits and a secret key
//! that is new for each map: a client cannot aim for a collision.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::io;

use bobbin_protocol::Offset;
use memmap2::MmapMut;

/// The hash, and one more than the offset's distance from the map's base. All zeros when free.
type Entry = [u8; HASH_BYTES + size_of::<u32>()];
const HASH_BYTES: usize = 16;

pub(super) const PAGE_BYTES: usize = 4096;

pub(super) struct OffsetMap {
    secret: RandomState,
    base: Offset,
    /// Straight from the kernel. An allocator may clear this much in one go, which holds the core for many milliseconds.
    memory: MmapMut,
    free_count: usize,
}

impl OffsetMap {
    /// For offsets from `base` to `end`. It takes at least one key, however small `max_bytes` is.
    pub fn new(base: Offset, end: Offset, max_bytes: usize) -> io::Result<OffsetMap> {
        let ample_count = usize::try_from(end - base).unwrap_or(0).saturating_mul(2);
        let count = ample_count.min(max_bytes / size_of::<Entry>()).max(2);
        let memory = MmapMut::map_anon(count * size_of::<Entry>())?;
        // Linear probing slows down sharply beyond four fifths.
        Ok(OffsetMap { secret: RandomState::new(), base, memory, free_count: count * 4 / 5 })
    }

    pub fn size_bytes(&self) -> usize {
        self.memory.len()
    }

    /// Each step has the kernel provide one page of a new map. Otherwise the first keys would each wait for one.
    pub fn touch_pages(&mut self) -> impl Iterator<Item = ()> {
        self.memory.chunks_mut(PAGE_BYTES).map(|page| page[0] = std::hint::black_box(0))
    }

    /// Offsets come in rising order. False if this one does not fit.
    pub fn put(&mut self, key: &[u8], offset: Offset) -> bool {
        let Ok(distance) = u32::try_from(offset - self.base + 1) else { return false };
        let (at, hash) = self.find(key);
        if distance_in(&self.entries()[at]) == 0 {
            let Some(free_count) = self.free_count.checked_sub(1) else { return false };
            self.free_count = free_count;
        }
        let entry: &mut Entry = &mut self.memory.as_chunks_mut().0[at];
        entry[..HASH_BYTES].copy_from_slice(&hash);
        entry[HASH_BYTES..].copy_from_slice(&distance.to_ne_bytes());
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        let distance = distance_in(&self.entries()[self.find(key).0]).checked_sub(1)?;
        Some(self.base + i64::from(distance))
    }

    fn entries(&self) -> &[Entry] {
        self.memory.as_chunks().0
    }

    /// The entry that the key has or would get, and its hash.
    fn find(&self, key: &[u8]) -> (usize, [u8; HASH_BYTES]) {
        let mut hasher = self.secret.build_hasher();
        hasher.write(key);
        let [low, high] = [0, 1].map(|half| {
            let mut hasher = hasher.clone();
            hasher.write_u8(half);
            u128::from(hasher.finish())
        });
        let (entries, hash) = (self.entries(), (high << 64 | low).to_ne_bytes());
        let mut at = ((low * entries.len() as u128) >> 64) as usize;
        while distance_in(&entries[at]) != 0 && entries[at][..HASH_BYTES] != hash {
            at = if at + 1 == entries.len() { 0 } else { at + 1 };
        }
        (at, hash)
    }
}

fn distance_in(&[.., a, b, c, d]: &Entry) -> u32 {
    u32::from_ne_bytes([a, b, c, d])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_refuses_new_keys_and_still_updates_known_ones() {
        let mut map = OffsetMap::new(Offset(100), Offset(10_000), 2000).unwrap();
        let taken = (0..1000_i64).take_while(|n| map.put(&n.to_le_bytes(), Offset(100 + n))).count();
        assert_eq!((taken, map.size_bytes()), (80, 2000));
        assert!(map.put(&7_i64.to_le_bytes(), Offset(500)));
        let found = [0_i64, 7, 79, 80].map(|n| map.get(&n.to_le_bytes()));
        assert_eq!(found, [Some(Offset(100)), Some(Offset(500)), Some(Offset(179)), None]);
    }

    #[test]
    fn the_smallest_map_takes_a_key_but_no_offset_beyond_its_reach() {
        let mut map = OffsetMap::new(Offset(0), Offset(i64::MAX), 0).unwrap();
        assert!(map.put(b"", Offset(0)));
        assert!(!map.put(b"", Offset(1 << 32)));
        assert_eq!((map.get(b""), map.get(b"other")), (Some(Offset(0)), None));
    }
}

//! The latest offset of each key, in a fixed amount of memory.
//!
//! Only a key's hash is stored. Two keys with one hash would lose a record, so the hash has 128 bits and a secret key
//! that is new for each map: a client cannot aim for a collision.

use std::hash::{BuildHasher, Hasher, RandomState};

use bobbin_protocol::Offset;

/// The hash, and one more than the offset's distance from the map's base. All zeros when free, so that the pages of a
/// new map cost nothing until they are used.
type Entry = [u32; 5];

pub(super) struct OffsetMap {
    secret: RandomState,
    base: Offset,
    entries: Vec<Entry>,
    free_count: usize,
}

impl OffsetMap {
    /// For offsets from `base` to `end`. It takes at least one key, however small `max_bytes` is.
    pub fn new(base: Offset, end: Offset, max_bytes: usize) -> OffsetMap {
        let ample_count = usize::try_from(end - base).unwrap_or(0).saturating_mul(2);
        let count = ample_count.min(max_bytes / size_of::<Entry>()).max(2);
        // Linear probing slows down sharply beyond four fifths.
        OffsetMap { secret: RandomState::new(), base, entries: vec![[0; 5]; count], free_count: count * 4 / 5 }
    }

    pub fn size_bytes(&self) -> usize {
        size_of_val(&self.entries[..])
    }

    /// Offsets come in rising order. False if this one does not fit.
    pub fn put(&mut self, key: &[u8], offset: Offset) -> bool {
        let Ok(distance) = u32::try_from(offset - self.base + 1) else { return false };
        let (at, [a, b, c, d]) = self.find(key);
        if self.entries[at][4] == 0 {
            let Some(free_count) = self.free_count.checked_sub(1) else { return false };
            self.free_count = free_count;
        }
        self.entries[at] = [a, b, c, d, distance];
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        let distance = self.entries[self.find(key).0][4].checked_sub(1)?;
        Some(self.base + i64::from(distance))
    }

    /// The entry that the key has or would get, and its hash.
    fn find(&self, key: &[u8]) -> (usize, [u32; 4]) {
        let mut hasher = self.secret.build_hasher();
        hasher.write(key);
        let [low, high] = [0, 1].map(|half| {
            let mut hasher = hasher.clone();
            hasher.write_u8(half);
            hasher.finish()
        });
        let hash = [low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32];
        let mut at = ((u128::from(low) * self.entries.len() as u128) >> 64) as usize;
        while self.entries[at][4] != 0 && self.entries[at][..4] != hash {
            at = if at + 1 == self.entries.len() { 0 } else { at + 1 };
        }
        (at, hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_refuses_new_keys_and_still_updates_known_ones() {
        let mut map = OffsetMap::new(Offset(100), Offset(10_000), 2000);
        let taken = (0..1000_i64).take_while(|n| map.put(&n.to_le_bytes(), Offset(100 + n))).count();
        assert_eq!((taken, map.size_bytes()), (80, 2000));
        assert!(map.put(&7_i64.to_le_bytes(), Offset(500)));
        let found = [0_i64, 7, 79, 80].map(|n| map.get(&n.to_le_bytes()));
        assert_eq!(found, [Some(Offset(100)), Some(Offset(500)), Some(Offset(179)), None]);
    }

    #[test]
    fn the_smallest_map_takes_a_key_but_no_offset_beyond_its_reach() {
        let mut map = OffsetMap::new(Offset(0), Offset(i64::MAX), 0);
        assert!(map.put(b"", Offset(0)));
        assert!(!map.put(b"", Offset(1 << 32)));
        assert_eq!((map.get(b""), map.get(b"other")), (Some(Offset(0)), None));
    }
}

//! A small cache with a budget in bytes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

/// Finding the oldest takes a look at all. So one part in so many goes at once, which keeps the cost per insertion small.
const EVICTED_SHARE: usize = 16;

struct Kept<V> {
    value: V,
    bytes: usize,
    last_use: u64,
}

/// Drops what was used longest ago. The newest value stays even if it alone is over the budget.
pub(crate) struct Recent<K, V> {
    budget_bytes: usize,
    used_bytes: Cell<usize>,
    uses: Cell<u64>,
    uses_at_last_aging: Cell<u64>,
    kept: RefCell<BTreeMap<K, Kept<V>>>,
}

impl<K: Ord + Copy, V: Clone> Recent<K, V> {
    pub fn new(budget_bytes: usize) -> Self {
        let (uses, uses_at_last_aging) = (Cell::new(0), Cell::new(0));
        Recent { budget_bytes, used_bytes: Cell::new(0), uses, uses_at_last_aging, kept: RefCell::default() }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let mut all = self.kept.borrow_mut();
        let kept = all.get_mut(key)?;
        kept.last_use = self.next_use();
        Some(kept.value.clone())
    }

    pub fn insert(&self, key: K, value: V, bytes: usize) {
        self.remove(&key);
        if !self.has_room_for(bytes) {
            self.make_room(bytes + self.budget_bytes / EVICTED_SHARE);
        }
        self.used_bytes.update(|used| used + bytes);
        self.kept.borrow_mut().insert(key, Kept { value, bytes, last_use: self.next_use() });
    }

    pub fn remove(&self, key: &K) {
        if let Some(kept) = self.kept.borrow_mut().remove(key) {
            self.used_bytes.update(|used| used - kept.bytes);
        }
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used_bytes.get() + bytes <= self.budget_bytes
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.get()
    }

    /// Drops what nobody has used since the last call.
    pub fn age(&self) {
        let before = self.uses_at_last_aging.replace(self.uses.get());
        let mut all = self.kept.borrow_mut();
        all.retain(|_, kept| kept.last_use > before);
        self.used_bytes.set(all.values().map(|kept| kept.bytes).sum());
    }

    fn make_room(&self, bytes: usize) {
        let mut by_age: Vec<_> = self.kept.borrow().iter().map(|(&key, kept)| (kept.last_use, key)).collect();
        by_age.sort_unstable_by_key(|&(last_use, _)| last_use);
        by_age.iter().take_while(|_| !self.has_room_for(bytes)).for_each(|(_, key)| self.remove(key));
    }

    fn next_use(&self) -> u64 {
        self.uses.update(|uses| uses + 1);
        self.uses.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_its_oldest_many_at_a_time() {
        let (cache, mut evictions) = (Recent::new(1600), 0);
        for key in 0..3200 {
            evictions += u32::from(!cache.has_room_for(1));
            cache.insert(key, (), 1);
            assert!(cache.get(&0).is_some() && cache.used_bytes() <= 1600);
        }
        assert_eq!(evictions, 16);
        assert!((1..1600).all(|key| cache.get(&key).is_none()) && (1700..3200).all(|key| cache.get(&key).is_some()));
    }
}

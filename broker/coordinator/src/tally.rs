//! Counts that keep an event from having to look at every member of a group.

use std::borrow::Borrow;
use std::collections::BTreeMap;

/// How many times each key has been added and not yet removed.
pub(crate) struct Tally<K>(BTreeMap<K, usize>);

impl<K> Default for Tally<K> {
    fn default() -> Tally<K> {
        Tally(BTreeMap::new())
    }
}

impl<K: Ord + Clone> Tally<K> {
    pub fn add<'a>(&mut self, keys: impl IntoIterator<Item = &'a K>)
    where
        K: 'a,
    {
        for key in keys {
            *self.0.entry(key.clone()).or_default() += 1;
        }
    }

    pub fn remove<'a>(&mut self, keys: impl IntoIterator<Item = &'a K>)
    where
        K: 'a,
    {
        for key in keys {
            match self.0.get_mut(key) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.0.remove(key)),
            }
        }
    }

    pub fn count<Q: Ord + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.0.get(key).copied().unwrap_or(0)
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &K> {
        self.0.keys()
    }
}

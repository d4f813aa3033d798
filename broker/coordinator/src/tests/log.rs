//! The log that the tests keep, and its cleaner.

use crate::{Replay, Written};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Entry {
    Record { key: Vec<u8>, value: Option<Vec<u8>>, producer: Option<i64> },
    Marker { producer: i64, is_commit: bool },
}

impl Entry {
    pub fn of(record: &Written) -> Entry {
        let producer = record.transaction.map(|producer| producer.id);
        Entry::Record { key: record.key.to_vec(), value: record.value.map(<[u8]>::to_vec), producer }
    }

    pub fn record(&self) -> Option<(&[u8], Option<&[u8]>)> {
        match self {
            Entry::Record { key, value, .. } => Some((key, value.as_deref())),
            Entry::Marker { .. } => None,
        }
    }

    pub fn replay(&self, replay: &mut Replay) {
        match self {
            Entry::Record { key, value, producer: None } => replay.apply(Some(key), value.as_deref()).unwrap(),
            Entry::Record { key, value, producer: Some(producer) } => {
                replay.apply_in_transaction(*producer, Some(key), value.as_deref()).unwrap();
            }
            Entry::Marker { producer, is_commit } => replay.end_transaction(*producer, *is_commit),
        }
    }
}

/// Whether the entry at `at` counts, or `None` while its transaction is open.
pub(super) fn counts(log: &[Entry], at: usize) -> Option<bool> {
    let Entry::Record { producer: Some(writer), .. } = log[at] else { return Some(true) };
    log[at..].iter().find_map(|entry| match *entry {
        Entry::Marker { producer, is_commit } if producer == writer => Some(is_commit),
        _ => None,
    })
}

/// The log once the cleaner has come to `cleaned`, or to the first open transaction.
pub(super) fn compacted(log: &[Entry], cleaned: usize, keeps_tombstones: bool) -> Vec<Entry> {
    let cleaned = (0..cleaned).find(|&at| counts(log, at).is_none()).unwrap_or(cleaned);
    let mut later_keys = std::collections::BTreeSet::new();
    let kept = (0..cleaned).rev().filter(|&at| {
        let Some((key, value)) = log[at].record() else { return true };
        counts(log, at) == Some(true) && later_keys.insert(key) && (keeps_tombstones || value.is_some())
    });
    let kept: Vec<_> = kept.collect();
    kept.into_iter().rev().chain(cleaned..log.len()).map(|at| log[at].clone()).collect()
}

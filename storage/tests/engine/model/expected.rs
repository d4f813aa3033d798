//! The model: a list of batches, and the reasons for which a log may lack some of them. It knows nothing of segments.

use std::collections::BTreeSet;

use bobbin_protocol::{LeaderEpoch, Offset};
use bobbin_storage::LogConfig;

/// More than a batch's header and a record's framing take, also after the cleaner has encoded them again.
const FRAMING_MAX_BYTES: usize = 120;

/// The key of records that a leader's compaction has taken before the log could copy them.
pub const WITHHELD: u8 = u8::MAX;

/// The keys that stand for markers.
pub const COMMIT: u8 = u8::MAX - 1;
pub const ABORT: u8 = u8::MAX - 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    pub epoch: LeaderEpoch,
    pub timestamp: i64,
    pub key: u8,
    pub value: Option<Vec<u8>>,
    /// The producer whose transaction it belongs to, or ends.
    pub transaction: Option<i64>,
}

impl Record {
    pub fn is_marker(&self) -> bool {
        [COMMIT, ABORT].contains(&self.key)
    }
}

/// How and where it was settled whether a record counts: by its marker, or at once.
#[derive(Clone, Copy)]
struct Outcome {
    at: Offset,
    is_commit: bool,
}

struct Entry {
    record: Record,
    batch_end: Offset,
    appended_ms: i64,
    /// The next record with its key.
    successor: Option<Offset>,
    outcome: Option<Outcome>,
    /// Its successor may have displaced it, or a marker aborted it, before being truncated.
    is_excused: bool,
}

/// One life of one partition.
#[derive(Default)]
pub struct Expected {
    pub config: LogConfig,
    /// It has transactional producers in place of an idempotent one.
    pub has_transactions: bool,
    /// One for each offset from 0.
    entries: Vec<Entry>,
    /// What was acknowledged, and must survive a crash.
    pub promised_end: Offset,
    pub promised_start: Offset,
    /// The furthest that a request or retention has had reason to move the start.
    pub allowed_start: Offset,
    /// The furthest that the high watermark of a replicated log may be.
    pub allowed_committed: Offset,
    /// The least end of a truncation under way. If the start is beyond it, that may empty the log.
    emptying_below: Option<Offset>,
}

impl Expected {
    pub fn new(config: LogConfig, has_transactions: bool) -> Expected {
        Expected { config, has_transactions, ..Expected::default() }
    }

    pub fn end(&self) -> Offset {
        Offset(self.entries.len() as i64)
    }

    pub fn append(&mut self, batch: Vec<Record>, now_ms: i64) {
        let batch_end = self.end() + batch.len() as i64;
        for record in batch {
            let outcome = Outcome { at: record.offset, is_commit: record.key != ABORT };
            if record.is_marker() {
                let is_ended = |it: &&mut Entry| it.outcome.is_none() && it.record.transaction == record.transaction;
                self.entries.iter_mut().filter(is_ended).for_each(|entry| entry.outcome = Some(outcome));
            } else if let Some(earlier) = self.entries.iter_mut().rfind(|earlier| earlier.record.key == record.key) {
                earlier.successor = Some(record.offset);
            }
            let is_excused = record.key == WITHHELD;
            let outcome = Some(outcome).filter(|_| record.transaction.is_none() || record.is_marker());
            self.entries.push(Entry { record, batch_end, appended_ms: now_ms, successor: None, outcome, is_excused });
        }
    }

    /// Whether the log never had a record from `offset` on.
    pub fn is_withheld_from(&self, offset: Offset) -> bool {
        self.entries.get(offset.0 as usize..).is_some_and(|rest| rest.iter().all(|it| it.record.key == WITHHELD))
    }

    pub fn epoch_before(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.entries[..offset.0 as usize].last().map(|entry| entry.record.epoch)
    }

    fn is_committed(&self, offset: Offset) -> bool {
        !self.config.is_replicated || offset < self.allowed_committed
    }

    /// The outcomes of the later records with its key that count.
    fn displacements(&self, entry: &Entry) -> impl Iterator<Item = Outcome> {
        let next = |entry: &Entry| entry.successor.map(|next| &self.entries[next.0 as usize]);
        std::iter::successors(next(entry), move |it| next(it)).filter_map(|it| it.outcome).filter(|it| it.is_commit)
    }

    /// To be called before a truncation starts. Gives the least end that it can leave, which in a compacted log may be
    /// before the gap that `to` is in.
    pub fn begin_truncation(&mut self, to: Offset) -> Offset {
        let is_compacted = self.config.compaction.is_some();
        let is_there = |entry: &Entry| {
            !is_compacted || (entry.record.offset >= self.allowed_start && !self.may_be_cleaned(entry, i64::MAX))
        };
        let last_kept = self.entries.iter().rfind(|entry| entry.batch_end <= to && is_there(entry));
        let least_end = last_kept.map_or(Offset(0), |entry| entry.batch_end);
        for at in 0..self.entries.len() {
            let entry = &self.entries[at];
            // What could be cleaned stays so, even though the loss of its marker makes it undecided again.
            let may_be_gone = entry.record.transaction.is_some() && self.may_be_cleaned(entry, i64::MAX);
            let own = entry.outcome.filter(|_| may_be_gone);
            let is_excused = self.displacements(entry).chain(own).any(|outcome| outcome.at >= least_end);
            self.entries[at].is_excused |= is_excused;
        }
        self.promised_end = self.promised_end.min(least_end);
        self.emptying_below = Some(least_end);
        least_end
    }

    /// Takes over the end that a truncation or a crash has left.
    pub fn cut(&mut self, end: Offset, now_ms: i64) {
        self.apply_retention(now_ms);
        let may_be_empty = self.emptying_below.take().is_some_and(|least_end| least_end < self.allowed_start);
        assert!(
            (self.promised_end..=self.end()).contains(&end) || (may_be_empty && end == Offset(0)),
            "it ends at {end}, and {} was promised",
            self.promised_end
        );
        self.entries.truncate(end.0 as usize);
        assert_eq!(self.entries.last().map_or(Offset(0), |last| last.batch_end), end, "it ends inside a batch");
        for entry in &mut self.entries {
            entry.successor = entry.successor.filter(|&next| next < end);
            entry.outcome = entry.outcome.filter(|outcome| outcome.at < end);
        }
        self.promised_end = end;
        self.promised_start = self.promised_start.min(end);
        self.allowed_start = self.allowed_start.min(end);
        self.allowed_committed = self.allowed_committed.min(end);
    }

    pub fn check_start(&mut self, start: Offset, now_ms: i64) {
        self.apply_retention(now_ms);
        let allowed = self.promised_start..=self.allowed_start;
        assert!(allowed.contains(&start), "it starts at {start}, outside {allowed:?}");
    }

    fn apply_retention(&mut self, now_ms: i64) {
        let Some(retention) = self.config.retention else { return };
        if retention.bytes >= 0 {
            let mut kept_bytes = 0;
            let is_enough = |entry: &&Entry| {
                kept_bytes += entry.record.value.as_ref().map_or(0, Vec::len) + FRAMING_MAX_BYTES;
                kept_bytes as i64 >= retention.bytes
            };
            let first_kept = self.entries.iter().rev().find(is_enough).map_or(Offset(0), |entry| entry.record.offset);
            let limit = if self.config.is_replicated { self.allowed_committed } else { first_kept };
            self.allowed_start = self.allowed_start.max(first_kept.min(limit));
        }
        let is_expired = |entry: &Entry| retention.ms >= 0 && now_ms - entry.record.timestamp > retention.ms;
        let rest =
            self.entries[self.allowed_start.0 as usize..].iter().filter(|it| self.is_committed(it.record.offset));
        let count = rest.take_while(|entry| is_expired(entry) || self.may_be_cleaned(entry, now_ms)).count();
        self.allowed_start = self.allowed_start + count as i64;
    }

    fn may_be_cleaned(&self, entry: &Entry, now_ms: i64) -> bool {
        self.config.compaction.is_some_and(|compaction| {
            let Some(outcome) = entry.outcome.filter(|it| self.is_committed(it.at)) else { return entry.is_excused };
            // A marker counts as a tombstone here.
            let is_old_tombstone =
                entry.record.value.is_none() && now_ms - entry.appended_ms >= compaction.delete_retention_ms;
            let is_aborted = !outcome.is_commit && !entry.record.is_marker();
            let is_displaced = || self.displacements(entry).any(|next| self.is_committed(next.at));
            entry.is_excused || is_old_tombstone || is_aborted || is_displaced()
        })
    }

    /// Checks what a consumer got between two offsets, reading from `began_ms` to `now_ms`.
    pub fn check_records(&self, found: &[Record], (from, to): (Offset, Offset), (began_ms, now_ms): (i64, i64)) {
        // Only a consumer that is quicker than `delete.retention.ms` is sure to see the tombstones that it needs.
        let was_quick = self.config.compaction.is_some_and(|it| now_ms - began_ms < it.delete_retention_ms);
        let (mut found, mut keys_seen) = (found.iter().peekable(), BTreeSet::new());
        for entry @ Entry { record, .. } in &self.entries[from.0 as usize..to.0 as usize] {
            let counts = entry.outcome.is_some_and(|outcome| outcome.is_commit);
            if let Some(stored) = found.next_if(|stored| stored.offset == record.offset) {
                assert!(stored == record, "the record at {} differs", record.offset);
                keys_seen.extend((counts && record.value.is_some()).then_some(record.key));
                continue;
            }
            assert!(self.may_be_cleaned(entry, now_ms), "the record at {} is missing", record.offset);
            let was_last_word = counts && self.displacements(entry).next().is_none() && !entry.is_excused;
            let is_revived = was_quick && was_last_word && keys_seen.contains(&record.key);
            assert!(!is_revived, "the tombstone at {} went before the value that it deletes", record.offset);
        }
        assert_eq!(found.next().map(|stored| stored.offset), None, "a record is unknown or out of order");
    }

    /// Of the records `found` below the last stable offset, a consumer must be `shown` exactly those that count.
    pub fn check_shown(&self, found: &[Record], shown: &[Record]) {
        let counts = |record: &&Record| {
            let outcome = self.entries[record.offset.0 as usize].outcome;
            !record.is_marker() && outcome.expect("an open transaction is stable").is_commit
        };
        let offsets: Vec<_> = shown.iter().map(|record| record.offset).collect();
        assert_eq!(offsets, found.iter().filter(counts).map(|record| record.offset).collect::<Vec<_>>());
    }

    /// Of the records of `producers` with no marker under `below`: the first, and the first that must still be there.
    pub fn first_undecided(&self, producers: &[i64], below: Offset) -> (Option<Offset>, Option<Offset>) {
        let is_own = |entry: &&Entry| entry.record.transaction.is_some_and(|id| producers.contains(&id));
        let is_undecided = |entry: &&Entry| !entry.record.is_marker() && entry.outcome.is_none_or(|it| it.at >= below);
        let undecided = || self.entries.iter().filter(is_own).filter(is_undecided);
        let is_there = |it: &&Entry| it.record.offset >= self.allowed_start && !self.may_be_cleaned(it, i64::MAX);
        (undecided().next().map(|it| it.record.offset), undecided().find(is_there).map(|it| it.record.offset))
    }

    /// In a log that is not compacted, the first offset from `start` on whose timestamp is at least `timestamp`.
    pub fn offset_for_time(&self, timestamp: i64, start: Offset) -> Option<Offset> {
        let mut records = self.entries[start.0 as usize..].iter().map(|entry| &entry.record);
        records.find(|record| record.timestamp >= timestamp).map(|record| record.offset)
    }
}

//! Which transactions hold back a log's last stable offset (KIP-98). No I/O.
//!
//! A producer's first transactional batch with records opens one, and its next marker ends it. All of this follows from
//! the batches alone. The encoded form, little-endian, is empty for a log that never had a transaction, and is part of a
//! checkpoint or a preface:
//!
//! ```text
//! forgotten below i64 | open count u32
//! for each open one, by rising producer id:  producer id i64, epoch i16, first offset i64
//! for each ended one, oldest first:          first offset i64, marker offset i64
//! ```

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchHeader, Marker};
use bytes::BufMut;

use crate::codec::Fields;

/// A transaction whose records a `read_committed` consumer must skip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aborted {
    pub producer_id: i64,
    /// None of its records that the log still has lies before this.
    pub first: Offset,
    pub marker: Offset,
}

/// What the index has for each abort marker. One that ended no records has its own offset as `first`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Abort {
    pub transaction: Aborted,
    /// No transaction with a later marker starts before this, so a search can stop here.
    pub stable: Offset,
}

impl Abort {
    pub fn has_records(&self) -> bool {
        self.transaction.first < self.transaction.marker
    }

    pub fn overlaps(&self, from: Offset, below: Offset) -> bool {
        self.has_records() && self.transaction.marker >= from && self.transaction.first < below
    }
}

/// Takes no memory until the log has its first transaction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Transactions(Option<Box<Table>>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Table {
    /// By producer id: the epoch of its latest batch, and its first offset.
    open: BTreeMap<i64, (i16, Offset)>,
    /// The first offsets of `open`.
    firsts: BTreeSet<Offset>,
    /// Those whose markers may not be committed yet. Both offsets rise: one that lies within a later one is left out,
    /// since that holds the log back further and for longer.
    ended: VecDeque<Ended>,
    /// No marker that has been taken from the front of `ended` lies here or later.
    forgotten_below: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ended {
    first: Offset,
    marker: Offset,
}

impl Table {
    fn join(&mut self, producer_id: i64, epoch: i16, offset: Offset) {
        let (latest_epoch, first) = self.open.entry(producer_id).or_insert((epoch, offset));
        *latest_epoch = epoch;
        self.firsts.insert(*first);
    }

    /// Gives its first offset, if it was open.
    fn end(&mut self, producer_id: i64, marker: Offset) -> Option<Offset> {
        let (_, first) = self.open.remove(&producer_id)?;
        self.firsts.remove(&first);
        self.ended.truncate(self.ended.partition_point(|earlier| earlier.first < first));
        self.ended.push_back(Ended { first, marker });
        Some(first)
    }

    fn decode(mut fields: Fields) -> Option<Table> {
        let mut table = Table { forgotten_below: Offset(fields.i64()?), ..Table::default() };
        let count = fields.u32()? as usize;
        for _ in 0..count {
            table.join(fields.i64()?, i16::from_le_bytes(fields.array()?), Offset(fields.i64()?));
        }
        while !fields.0.is_empty() {
            table.ended.push_back(Ended { first: Offset(fields.i64()?), marker: Offset(fields.i64()?) });
        }
        let is_sorted = table.ended.iter().is_sorted_by(|a, b| a.first < b.first && a.marker < b.marker);
        (is_sorted && table.firsts.len() == count).then_some(table)
    }
}

impl Transactions {
    /// Notes the log's next batch, and the `marker` in it. Gives what the index must have for it.
    ///
    /// A batch that compaction has emptied opens nothing, since its marker may be gone.
    pub fn note(&mut self, batch: &BatchHeader, marker: Option<Marker>) -> Option<Abort> {
        let (producer_id, offset) = (batch.producer_id, batch.base_offset);
        if !batch.is_transactional() || producer_id < 0 || batch.record_count <= 0 {
            return None;
        }
        let table = self.0.get_or_insert_default();
        if !batch.is_control() {
            table.join(producer_id, batch.producer_epoch, offset);
        }
        let is_commit = marker?.is_commit;
        let first = table.end(producer_id, offset).unwrap_or(offset);
        let stable = table.firsts.first().copied().unwrap_or(offset + 1);
        (!is_commit).then_some(Abort { transaction: Aborted { producer_id, first, marker: offset }, stable })
    }

    /// The epoch and the first offset of the transaction that has no marker yet.
    #[inline]
    pub fn open(&self, producer_id: i64) -> Option<(i16, Offset)> {
        self.0.as_ref()?.open.get(&producer_id).copied()
    }

    pub fn open_producers(&self) -> impl Iterator<Item = i64> {
        self.0.iter().flat_map(|table| table.open.keys().copied())
    }

    /// Every transaction that starts before the result has its marker before `limit`. That is `limit` at most.
    #[inline]
    pub fn stable_below(&self, limit: Offset) -> Offset {
        let Some(table) = &self.0 else { return limit };
        let ended = table.ended.get(table.ended.partition_point(|ended| ended.marker < limit));
        let open = table.firsts.first().copied().unwrap_or(limit);
        ended.map_or(limit, |ended| ended.first).min(open).min(limit)
    }

    /// Lets go of the transactions whose markers lie before `committed`.
    pub fn forget_below(&mut self, committed: Offset) {
        let Some(table) = &mut self.0 else { return };
        let count = table.ended.partition_point(|ended| ended.marker < committed);
        let last = table.ended.drain(..count).next_back();
        if let Some(last) = last {
            table.forgotten_below = table.forgotten_below.max(last.marker + 1);
            table.ended.shrink_to(table.ended.len() * 2 + 8);
        }
    }

    pub fn forgotten_below(&self) -> Offset {
        self.0.as_ref().map_or(Offset(0), |table| table.forgotten_below)
    }

    /// From where the log must be read again to find the transactions that a cut at `end` reopens, if it reopens any.
    /// None that is open at `end` starts before `earliest`.
    pub fn reopened_from(&self, end: Offset, earliest: Offset) -> Option<Offset> {
        let table = self.0.as_ref()?;
        if table.forgotten_below > end {
            return Some(earliest);
        }
        table.ended.back().filter(|last| last.marker >= end).and(table.ended.front()).map(|oldest| oldest.first)
    }

    /// Goes back to `end`. `reread` is the outcome of what [`Transactions::reopened_from`] asked for.
    pub fn truncate(&mut self, end: Offset, reread: Option<Transactions>) {
        let Some(table) = &mut self.0 else { return };
        table.open.retain(|_, (_, first)| *first < end);
        table.firsts.retain(|first| *first < end);
        table.forgotten_below = table.forgotten_below.min(end);
        if let Some(reread) = reread.map(|reread| reread.0.unwrap_or_default()) {
            reread.open.into_iter().for_each(|(producer_id, (epoch, first))| table.join(producer_id, epoch, first));
            table.ended = reread.ended;
        }
    }

    /// Those that began before `end` and are still open, for a log that goes on from there.
    pub fn open_before(&self, end: Offset) -> Transactions {
        let mut kept = Transactions::default();
        for (&producer_id, &(epoch, first)) in self.0.iter().flat_map(|table| &table.open) {
            if first < end {
                kept.0.get_or_insert_default().join(producer_id, epoch, first);
            }
        }
        kept
    }

    /// Appends the encoded form, which does not state its own length.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Some(table) = &self.0 else { return };
        out.put_i64_le(table.forgotten_below.0);
        out.put_u32_le(table.open.len() as u32);
        for (&producer_id, &(epoch, first)) in &table.open {
            out.put_i64_le(producer_id);
            out.put_i16_le(epoch);
            out.put_i64_le(first.0);
        }
        for ended in &table.ended {
            out.put_i64_le(ended.first.0);
            out.put_i64_le(ended.marker.0);
        }
    }

    pub fn decode(bytes: &[u8]) -> Option<Transactions> {
        Some(Transactions(if bytes.is_empty() { None } else { Some(Box::new(Table::decode(Fields(bytes))?)) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One batch for each letter: a small one is that producer's record, and a capital its abort marker.
    fn after(script: &str) -> (Transactions, Vec<Abort>) {
        let (mut transactions, mut aborts) = (Transactions::default(), Vec::new());
        for (offset, letter) in (0..).zip(script.bytes()) {
            let (producer_id, is_marker) = (letter.to_ascii_lowercase().into(), letter.is_ascii_uppercase());
            let (base_offset, attributes) = (Offset(offset), if is_marker { 0x30 } else { 0x10 });
            let batch = BatchHeader { base_offset, attributes, producer_id, record_count: 1, ..Default::default() };
            let marker =
                is_marker.then(|| Marker { producer: batch.producer(), coordinator_epoch: 0, is_commit: false });
            aborts.extend(transactions.note(&batch, marker));
        }
        (transactions, aborts)
    }

    #[test]
    fn a_transaction_holds_the_log_back_until_its_marker_is_committed() {
        let (transactions, _) = after("abcBAdCe");
        let stable: Vec<_> = (0..=8).map(|limit| transactions.stable_below(Offset(limit)).0).collect();
        assert_eq!(stable, [0, 0, 0, 0, 0, 2, 2, 5, 5]);
    }

    #[test]
    fn every_abort_marker_has_an_entry() {
        let entries =
            after("abBBA").1.into_iter().map(|it| (it.transaction.first.0, it.transaction.marker.0, it.stable.0));
        assert_eq!(entries.collect::<Vec<_>>(), [(1, 2, 0), (3, 3, 0), (0, 4, 5)]);
    }

    #[test]
    fn only_whole_and_ordered_state_decodes() {
        let (mut transactions, mut bytes) = (after("aAbBcCde").0, Vec::new());
        transactions.forget_below(Offset(2));
        transactions.encode(&mut bytes);
        assert_eq!(Transactions::decode(&bytes), Some(transactions));
        assert_eq!(Transactions::decode(&bytes[..bytes.len() - 1]), None);
        assert_eq!(Transactions::decode(&[&bytes, &bytes[bytes.len() - 16..]].concat()), None);
    }
}

//! One open log beside its model: the things that can be done to both, each with its check.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::ControlFlow;

use bobbin_protocol::batch::{self, BatchBuilder, Compression, Marker, ProducerRef};
use bobbin_protocol::{LeaderEpoch, Offset};
use bobbin_storage::env::Env;
use bobbin_storage::{Log, LogError};
use fastrand::Rng;

use super::expected::{ABORT, COMMIT, Expected, Record, WITHHELD};
use crate::rig;

const KEYS: u8 = 12;
const PRODUCER_ID: i64 = 7;
const TRANSACTIONAL_IDS: [i64; 3] = [1, 2, 3];

pub struct Subject<'a> {
    pub env: &'a Env,
    pub log: Log,
    pub expected: &'a RefCell<Expected>,
    pub rng: Rng,
}

impl Subject<'_> {
    fn now_ms(&self) -> i64 {
        self.env.runtime.wall_clock_ms()
    }

    fn some_offset(&mut self) -> Offset {
        Offset(self.rng.i64(self.log.start_offset().0..=self.log.end_offset().0))
    }

    /// Holds a log that has just been opened to all that was promised before.
    pub async fn check_opened(&mut self) {
        self.expected.borrow_mut().cut(self.log.end_offset(), self.now_ms());
        let start = self.log.start_offset();
        self.check_bounds();
        self.expected.borrow_mut().promised_start = start;
        self.read(start, usize::MAX).await;
    }

    pub fn check_bounds(&self) {
        let mut expected = self.expected.borrow_mut();
        assert_eq!(self.log.end_offset(), expected.end());
        assert_eq!(self.log.failure(), None);
        expected.check_start(self.log.start_offset(), self.now_ms());
        assert_eq!(self.log.last_epoch(), expected.epoch_before(expected.end()));
        assert!(!expected.config.is_replicated || self.log.committed_offset() <= expected.allowed_committed);
        assert!(self.due_offset().is_none_or(|due| expected.is_withheld_from(due)), "the producer has lost its place");
        if expected.has_transactions {
            self.check_transactions(&expected);
        }
    }

    /// A log may have forgotten a transaction of which it has no record left, but no other.
    fn check_transactions(&self, expected: &Expected) {
        let (committed, stable) = (self.log.committed_offset(), self.log.last_stable_offset());
        let (least, most) = expected.first_undecided(&TRANSACTIONAL_IDS, committed);
        let [least, most] = [least, most].map(|it| it.unwrap_or(committed).max(self.log.start_offset()).min(committed));
        assert!((least..=most).contains(&stable), "it is stable below {stable}, outside {least}..={most}");
        for id in TRANSACTIONAL_IDS {
            let never = Offset(i64::MAX);
            let (least, most) = expected.first_undecided(&[id], never);
            let first = self.log.open_transaction(id).map_or(never, |(_, first)| first);
            let allowed = least.unwrap_or(never)..=most.unwrap_or(never);
            assert!(allowed.contains(&first), "{id} is open since {first}, outside {allowed:?}");
        }
    }

    /// Sequences are offsets here, so the producer's state says where its last batch ends.
    fn due_offset(&self) -> Option<Offset> {
        let due = self.log.producers(|id, producer| (id, Offset(i64::from(producer.last_sequence()) + 1))).pop();
        due.filter(|&(id, _)| id == PRODUCER_ID).map(|(_, due)| due)
    }

    fn producer(&self, id: i64) -> ProducerRef {
        ProducerRef { id, epoch: self.log.producer_epoch(id).unwrap_or(0) }
    }

    fn end_transaction(&mut self, id: i64, epoch: LeaderEpoch) {
        let (offset, timestamp, is_commit) = (self.log.end_offset(), self.now_ms(), self.rng.bool());
        let producer = ProducerRef { id, epoch: self.producer(id).epoch + self.rng.i16(0..=1) };
        let batch = Marker { producer, coordinator_epoch: 0, is_commit }.to_batch(timestamp);
        match self.rng.bool() {
            true => self.log.append_copy(&rig::stamped(&batch, offset.0, epoch.0)).unwrap(),
            false => assert_eq!(self.log.append(&batch, epoch).unwrap().base_offset, offset),
        }
        let key = if is_commit { COMMIT } else { ABORT };
        let marker = Record { offset, epoch, timestamp, key, value: None, transaction: Some(id) };
        self.expected.borrow_mut().append(vec![marker], timestamp);
    }

    pub fn end_all_transactions(&mut self, epoch: LeaderEpoch) {
        if self.expected.borrow().has_transactions {
            TRANSACTIONAL_IDS.into_iter().for_each(|id| self.end_transaction(id, epoch));
        }
    }

    pub fn append(&mut self, epoch: LeaderEpoch) {
        let has_transactions = self.expected.borrow().has_transactions;
        let transaction = TRANSACTIONAL_IDS.get(self.rng.usize(..4)).copied().filter(|_| has_transactions);
        match transaction {
            // Each producer has transactions of another length.
            Some(id) if self.rng.i64(0..=id * id) == 0 => self.end_transaction(id, epoch),
            _ => self.append_records(epoch, transaction),
        }
    }

    fn append_records(&mut self, epoch: LeaderEpoch, transaction: Option<i64>) {
        let has_gap = self.expected.borrow().config.compaction.is_some() && self.rng.u8(..8) == 0;
        let gap = if has_gap { self.rng.i64(1..5) } else { 0 };
        let (base, now_ms) = (self.log.end_offset() + gap, self.now_ms());
        let largest_bytes = (self.expected.borrow().config.segment_bytes as usize / 4).min(100_000);
        let largest_bytes = [30, 1500, largest_bytes][self.rng.usize(..3)];
        let records: Vec<_> = (0..self.rng.i64(1..=3))
            .map(|delta| Record {
                offset: base + delta,
                epoch,
                timestamp: now_ms - self.rng.i64(-50..200),
                key: self.rng.u8(..KEYS),
                value: (self.rng.u8(..6) > 0)
                    .then(|| self.rng.u64(..).to_le_bytes().repeat(self.rng.usize(..largest_bytes / 8))),
                transaction,
            })
            .collect();
        let mut builder = BatchBuilder::new(if self.rng.u8(..8) == 0 { Compression::Lz4 } else { Compression::None });
        for record in &records {
            builder.push(record.timestamp, Some(&[record.key]), record.value.as_deref(), &[]);
        }
        let batch = match self.expected.borrow().has_transactions {
            true => builder.in_transaction(transaction.map(|id| self.producer(id))).finish(),
            false => builder.producer(PRODUCER_ID, 0, base.0 as i32).finish(),
        };
        if gap > 0 || self.rng.bool() || self.due_offset().is_some_and(|due| due != base) {
            self.log.append_copy(&rig::stamped(&batch, base.0, epoch.0)).unwrap();
        } else {
            let appended = self.log.append(&batch, epoch).unwrap();
            assert_eq!((appended.base_offset, appended.repeat), (base, false));
        }
        let withheld = Record { offset: base, epoch, timestamp: 0, key: WITHHELD, value: None, transaction: None };
        let withheld = (-gap..0).map(|at| Record { offset: base + at, ..withheld.clone() });
        self.expected.borrow_mut().append(withheld.collect(), now_ms);
        self.expected.borrow_mut().append(records, now_ms);
    }

    pub fn commit(&self, offset: Offset) {
        self.log.set_committed(offset);
        let mut expected = self.expected.borrow_mut();
        expected.allowed_committed = expected.allowed_committed.max(offset);
    }

    /// Retention may take the offset first.
    pub async fn truncate(&mut self) {
        let to = self.some_offset();
        self.expected.borrow_mut().begin_truncation(to);
        self.log.truncate(to).await.unwrap();
        assert!(self.log.end_offset() <= to);
        self.note_end();
    }

    /// From its own preface, which leaves a log one batch at most.
    pub async fn restart(&mut self) {
        let preface = self.log.preface().await.unwrap();
        self.expected.borrow_mut().begin_truncation(preface.start);
        self.log.restart(&preface).await.unwrap();
        assert!(self.log.start_offset() >= preface.start);
        self.note_end();
    }

    fn note_end(&self) {
        let mut expected = self.expected.borrow_mut();
        if self.log.end_offset() < expected.end() {
            expected.cut(self.log.end_offset(), self.now_ms());
        }
    }

    pub async fn release(&mut self) {
        self.log.release().await.unwrap();
        assert_eq!(self.log.durable_offset(), self.expected.borrow().end());
    }

    pub async fn advance_start(&mut self) {
        let to = self.some_offset();
        let allowed_start = self.expected.borrow().allowed_start;
        self.expected.borrow_mut().allowed_start = allowed_start.max(to);
        self.commit(to);
        let moves = to > self.log.start_offset();
        self.log.advance_start(to).await.unwrap();
        if moves {
            self.expected.borrow_mut().promised_start = to;
        }
    }

    pub async fn read_somewhere(&mut self) {
        let (from, reads) = (self.some_offset(), self.rng.usize(1..4));
        self.read(from, reads).await;
    }

    /// Reads on from `from`, until the log ends, retention overtakes the reader or it has asked `reads` times.
    async fn read(&mut self, from: Offset, reads: usize) -> Vec<Record> {
        let (mut found, mut next, began_ms) = (Vec::new(), from, self.now_ms());
        for _ in 0..reads {
            let stable = self.log.last_stable_offset();
            let (bytes, aborted) = match rig::fetch(&self.log, rig::request(next, self.rng.usize(..100_000))).await {
                Err(LogError::OutOfRange) if next < self.log.start_offset() => break,
                fetched => fetched.unwrap(),
            };
            let Some(last) = rig::headers(&bytes).pop() else {
                next = self.log.end_offset();
                break;
            };
            assert!(last.last_offset() >= next, "a read at {next} makes no progress");
            let [stored, shown] = [&bytes, &rig::visible(&bytes, &aborted)].map(|bytes| {
                decode(bytes).into_iter().filter(|record| (next..stable).contains(&record.offset)).collect::<Vec<_>>()
            });
            self.expected.borrow().check_shown(&stored, &shown);
            found.extend(decode(&bytes).into_iter().filter(|record| record.offset >= next));
            next = last.last_offset() + 1;
        }
        self.expected.borrow().check_records(&found, (from, next), (began_ms, self.now_ms()));
        found
    }

    pub async fn look_up_time(&mut self) {
        let (timestamp, start) = (self.now_ms() - self.rng.i64(0..1000), self.log.start_offset());
        let found = self.log.offset_for_time(timestamp, self.log.end_offset()).await.unwrap();
        assert!(found.is_none_or(|found| found.timestamp >= timestamp && found.offset >= start));
        let expected = self.expected.borrow();
        if expected.config.compaction.is_none() && self.log.start_offset() == start {
            assert_eq!(found.map(|found| found.offset), expected.offset_for_time(timestamp, start));
        }
    }

    /// After a long quiet, all that may go must have gone.
    pub async fn check_settled(&mut self) {
        self.check_bounds();
        let config = self.expected.borrow().config;
        let found = self.read(self.log.start_offset(), usize::MAX).await;
        if let Some(retention) = config.retention {
            assert!(retention.ms < 0 || found.is_empty(), "{} records have outlived their time", found.len());
            let limit_bytes = retention.bytes + config.segment_bytes as i64;
            assert!(retention.bytes < 0 || (self.log.size_bytes() as i64) < limit_bytes, "it is too large");
        }
        let mut unended = BTreeSet::new();
        for record in &found {
            _ = if record.is_marker() {
                unended.remove(&record.transaction)
            } else {
                unended.insert(record.transaction)
            };
        }
        assert_eq!(unended.into_iter().flatten().next(), None, "a marker went before its records");
        if config.compaction.is_some_and(|compaction| compaction.max_lag_ms < i64::MAX) {
            let records: Vec<_> = found.into_iter().filter(|record| !record.is_marker()).collect();
            let keys: BTreeSet<_> = records.iter().map(|record| record.key).collect();
            assert_eq!(keys.len(), records.len(), "a key is there twice");
            // Nothing that was aborted is left.
            self.expected.borrow().check_shown(&records, &records);
        }
    }
}

fn decode(bytes: &[u8]) -> Vec<Record> {
    let mut records = Vec::new();
    for (header, batch) in batch::batches(bytes).map(Result::unwrap) {
        batch::verify_crc(batch).unwrap();
        let walked = batch::for_each_record(batch, 1 << 20, |record| {
            let (key, value) = match Marker::parse(&header, batch) {
                Some(marker) => (if marker.is_commit { COMMIT } else { ABORT }, None),
                None => (record.key.unwrap()[0], record.value.map(<[u8]>::to_vec)),
            };
            records.push(Record {
                offset: record.offset,
                epoch: header.leader_epoch,
                timestamp: record.timestamp,
                key,
                value,
                transaction: header.is_transactional().then_some(header.producer_id),
            });
            ControlFlow::Continue(())
        });
        walked.unwrap();
    }
    records
}

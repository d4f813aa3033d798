//! Detects repeated and out-of-order batches from idempotent producers (KIP-98). No I/O.
//!
//! The encoded form, little-endian, is part of a checkpoint, which gives it a version and a checksum:
//!
//! ```text
//! for each producer, by rising id:  id i64, epoch i16, coordinator epoch i32, last write ms i64, batch count u8, first sequence i32
//!   for each batch, oldest first:   base offset i64, timestamp i64, base sequence i32, last offset delta i32
//! ```

use std::collections::BTreeMap;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchHeader, Marker};
use bytes::{Buf, BufMut};
use foldhash::HashMap;
use smallvec::SmallVec;

/// Clients keep at most five requests in flight, so an older batch is never retried.
const REMEMBERED_BATCHES: usize = 5;
const NO_EPOCH: i16 = -1;

/// What to do with a batch that is not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Append,
    /// Already in the log: answer with what it got the first time. `end_offset` is exclusive.
    Repeat {
        base_offset: Offset,
        end_offset: Offset,
        timestamp: i64,
    },
}

/// Why a producer's batch may not be appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    #[error("producer {producer_id} sent sequence {received}, but {expected} comes next")]
    OutOfOrder { producer_id: i64, expected: i32, received: i32 },
    #[error("producer {producer_id} sent epoch {received}, but has already written with epoch {current}")]
    StaleEpoch { producer_id: i64, current: i16, received: i16 },
    #[error("a marker for producer {producer_id} has coordinator epoch {received}, but an earlier one had {current}")]
    StaleCoordinator { producer_id: i64, current: i32, received: i32 },
    #[error("producer {producer_id} sent a batch outside its transaction, which is open since offset {first}")]
    InTransaction { producer_id: i64, first: Offset },
}

/// The idempotent producers of one log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Producers {
    /// Seeded at random, since clients choose the ids. Nothing may depend on its order.
    by_id: HashMap<i64, Producer>,
}

/// What a log remembers of one producer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Producer {
    pub epoch: i16,
    /// The highest that a marker for it has had, or -1.
    pub coordinator_epoch: i32,
    /// By the broker's clock, so that a producer of old records does not expire while it is active.
    pub last_write_ms: i64,
    /// The sequence that is due while it has no batches. Only a truncation makes it other than 0.
    first_sequence: i32,
    /// Of this epoch only, oldest first.
    batches: SmallVec<[Remembered; REMEMBERED_BATCHES]>,
}

impl Default for Producer {
    fn default() -> Producer {
        Producer { epoch: 0, coordinator_epoch: -1, last_write_ms: 0, first_sequence: 0, batches: SmallVec::new() }
    }
}

/// What a producer's next batch must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub epoch: i16,
    pub sequence: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Remembered {
    base_offset: Offset,
    timestamp: i64,
    base_sequence: i32,
    last_offset_delta: i32,
}

impl Remembered {
    fn end_offset(&self) -> Offset {
        self.base_offset + (i64::from(self.last_offset_delta) + 1)
    }

    fn decode(bytes: &mut &[u8]) -> Option<Remembered> {
        let batch = Remembered {
            base_offset: Offset(bytes.try_get_i64_le().ok()?),
            timestamp: bytes.try_get_i64_le().ok()?,
            base_sequence: bytes.try_get_i32_le().ok()?,
            last_offset_delta: bytes.try_get_i32_le().ok()?,
        };
        (batch.base_offset >= Offset(0) && batch.base_sequence >= 0 && batch.last_offset_delta >= 0).then_some(batch)
    }
}

impl Producer {
    /// -1 if it has written no records in this epoch.
    pub fn last_sequence(&self) -> i32 {
        let last_of = |batch: &Remembered| batch.base_sequence.wrapping_add(batch.last_offset_delta) & i32::MAX;
        self.batches.last().map_or(self.first_sequence - 1, last_of)
    }

    /// The max timestamp of its last batch, or -1.
    pub fn last_timestamp(&self) -> i64 {
        self.batches.last().map_or(-1, |last| last.timestamp)
    }

    /// Sequence 2^31 - 1 is followed by 0.
    fn next_sequence(&self) -> i32 {
        self.last_sequence().wrapping_add(1) & i32::MAX
    }

    /// The earliest place that is known of it, unless that is sure to lie before `end`.
    fn place_after(&self, end: Offset) -> Option<Place> {
        let sequence = match self.batches.first() {
            Some(first) => (first.end_offset() > end).then_some(first.base_sequence),
            None => Some(self.first_sequence).filter(|&sequence| sequence > 0),
        };
        Some(Place { epoch: self.epoch, sequence: sequence? })
    }

    fn repeat_of(&self, batch: &BatchHeader) -> Option<Verdict> {
        let sequences = (batch.base_sequence, batch.last_offset_delta);
        let first = self.batches.iter().find(|known| (known.base_sequence, known.last_offset_delta) == sequences)?;
        Some(Verdict::Repeat {
            base_offset: first.base_offset,
            end_offset: first.end_offset(),
            timestamp: first.timestamp,
        })
    }

    fn decode(bytes: &mut &[u8]) -> Option<Producer> {
        let epoch = bytes.try_get_i16_le().ok()?;
        let coordinator_epoch = bytes.try_get_i32_le().ok()?;
        let last_write_ms = bytes.try_get_i64_le().ok()?;
        let count = bytes.try_get_u8().ok().filter(|&count| usize::from(count) <= REMEMBERED_BATCHES)?;
        let first_sequence = bytes.try_get_i32_le().ok().filter(|&sequence| sequence >= 0)?;
        let batches = (0..count).map(|_| Remembered::decode(bytes)).collect::<Option<_>>()?;
        Some(Producer { epoch, coordinator_epoch, last_write_ms, first_sequence, batches })
    }
}

impl Producers {
    /// Judges a validated batch, and changes nothing.
    pub fn check(&self, batch: &BatchHeader) -> Result<Verdict, SequenceError> {
        let producer_id = batch.producer_id;
        // An unknown producer may start anywhere: its earlier batches may have expired.
        let Some(producer) = self.by_id.get(&producer_id) else {
            return Ok(Verdict::Append);
        };
        if batch.producer_epoch < producer.epoch {
            let (current, received) = (producer.epoch, batch.producer_epoch);
            return Err(SequenceError::StaleEpoch { producer_id, current, received });
        }
        let same_epoch = batch.producer_epoch == producer.epoch;
        if same_epoch && let Some(repeat) = producer.repeat_of(batch) {
            return Ok(repeat);
        }
        let expected = if same_epoch { producer.next_sequence() } else { 0 };
        // A coordinator's batches have an epoch but no sequence. Kafka holds a producer that has no epoch to no order.
        if batch.base_sequence == expected || batch.base_sequence < 0 || producer.epoch == NO_EPOCH {
            Ok(Verdict::Append)
        } else {
            Err(SequenceError::OutOfOrder { producer_id, expected, received: batch.base_sequence })
        }
    }

    /// Refuses a marker from a coordinator that has been replaced.
    pub fn check_marker(&self, marker: &Marker) -> Result<(), SequenceError> {
        let (producer_id, received) = (marker.producer.id, marker.coordinator_epoch);
        match self.get(producer_id).map(|producer| producer.coordinator_epoch) {
            Some(current) if current > received => {
                Err(SequenceError::StaleCoordinator { producer_id, current, received })
            }
            _ => Ok(()),
        }
    }

    /// To be called after [`Producers::record`] of the marker's batch.
    pub fn record_marker(&mut self, marker: &Marker) {
        if let Some(producer) = self.by_id.get_mut(&marker.producer.id) {
            producer.coordinator_epoch = producer.coordinator_epoch.max(marker.coordinator_epoch);
        }
    }

    /// Notes a batch that has entered the log, stamped with its offset.
    pub fn record(&mut self, batch: &BatchHeader, now_ms: i64) {
        if batch.producer_id < 0 {
            return;
        }
        let producer = self.by_id.entry(batch.producer_id).or_default();
        if producer.epoch != batch.producer_epoch {
            (producer.epoch, producer.first_sequence) = (batch.producer_epoch, 0);
            producer.batches.clear();
        }
        producer.last_write_ms = now_ms;
        if batch.base_sequence < 0 {
            return;
        }
        if producer.batches.len() == REMEMBERED_BATCHES {
            producer.batches.remove(0);
        }
        let BatchHeader { base_offset, max_timestamp: timestamp, base_sequence, last_offset_delta, .. } = *batch;
        producer.batches.push(Remembered { base_offset, timestamp, base_sequence, last_offset_delta });
    }

    /// Forgets producers that have not written for `expiry_ms` and are not needed, and says how many.
    pub fn expire(&mut self, now_ms: i64, expiry_ms: i64, is_needed: impl Fn(i64) -> bool) -> usize {
        let before = self.by_id.len();
        self.by_id.retain(|&id, producer| now_ms.saturating_sub(producer.last_write_ms) < expiry_ms || is_needed(id));
        self.by_id.shrink_to(self.by_id.len() * 2);
        before - self.by_id.len()
    }

    /// The producers that [`Producers::truncate`] would forget, each with the earliest place that is known of it.
    pub fn with_nothing_before(&self, end: Offset) -> BTreeMap<i64, Place> {
        self.by_id.iter().filter_map(|(&id, producer)| Some((id, producer.place_after(end)?))).collect()
    }

    /// Holds a forgotten producer to going on from `place`.
    pub fn resume(&mut self, id: i64, place: Place, now_ms: i64) {
        let (epoch, first_sequence) = (place.epoch, place.sequence.max(0));
        self.by_id.insert(id, Producer { epoch, last_write_ms: now_ms, first_sequence, ..Producer::default() });
    }

    /// Puts a producer back as it was in an `earlier` epoch, for a truncation that takes the marker which ended that.
    pub fn revert(&mut self, id: i64, earlier: &Producers) {
        let Some(earlier) = earlier.get(id) else { return };
        let producer = self.by_id.entry(id).or_insert_with(|| earlier.clone());
        if producer.epoch != earlier.epoch {
            *producer = Producer { coordinator_epoch: producer.coordinator_epoch, ..earlier.clone() };
        }
    }

    /// Forgets batches that reach `end` or beyond, and producers whose place only the log can then tell.
    ///
    /// Batches that those had pushed out do not come back. They were acknowledged before, so no client retries them.
    pub fn truncate(&mut self, end: Offset) {
        self.by_id.retain(|_, producer| {
            let keeps_place = producer.place_after(end).is_none();
            producer.batches.retain(|batch| batch.end_offset() <= end);
            keeps_place
        });
    }

    /// Whether `batch` is the last of a producer that has not expired.
    pub fn ends_with(&self, batch: &BatchHeader) -> bool {
        let last = self.by_id.get(&batch.producer_id).and_then(|producer| producer.batches.last());
        last.is_some_and(|last| last.base_offset == batch.base_offset)
    }

    pub fn get(&self, id: i64) -> Option<&Producer> {
        self.by_id.get(&id)
    }

    /// By rising producer id.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (i64, &Producer)> {
        let mut all: Vec<_> = self.by_id.iter().map(|(&id, producer)| (id, producer)).collect();
        all.sort_unstable_by_key(|(id, _)| *id);
        all.into_iter()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Appends the encoded form, which does not state its own length.
    pub fn encode(&self, out: &mut Vec<u8>) {
        for (id, producer) in self.iter() {
            out.put_i64_le(id);
            out.put_i16_le(producer.epoch);
            out.put_i32_le(producer.coordinator_epoch);
            out.put_i64_le(producer.last_write_ms);
            out.put_u8(producer.batches.len() as u8);
            out.put_i32_le(producer.first_sequence);
            for batch in &producer.batches {
                out.put_i64_le(batch.base_offset.0);
                out.put_i64_le(batch.timestamp);
                out.put_i32_le(batch.base_sequence);
                out.put_i32_le(batch.last_offset_delta);
            }
        }
    }

    /// `None` unless `bytes` is exactly something that [`Producers::encode`] writes.
    pub fn decode(mut bytes: &[u8]) -> Option<Producers> {
        let mut by_id = HashMap::default();
        let mut previous_id = -1;
        while !bytes.is_empty() {
            let id = bytes.try_get_i64_le().ok().filter(|&id| id > previous_id)?;
            by_id.insert(id, Producer::decode(&mut bytes)?);
            previous_id = id;
        }
        Some(Producers { by_id })
    }
}

#[cfg(test)]
mod tests;

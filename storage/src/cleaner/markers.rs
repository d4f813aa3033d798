//! Finds the markers of which not even a header need stay.
//!
//! A follower that was away may hold records of a transaction whose marker has since been cleaned. It would count them
//! with that producer's next transaction, or wait for ever. So a marker leaves its header behind, which tells such a
//! follower that those records are gone. Of a producer's headers with no records between them, the last is enough.

use std::collections::BTreeMap;

use bobbin_protocol::batch::BatchHeader;

use super::sieve::has_expired;

/// Is shown the batches of one segment in order, and knows them by their numbers in it.
#[derive(Default)]
pub(super) struct Succession {
    /// A bit for each batch.
    is_succeeded: Vec<u64>,
    count: usize,
    /// By producer id: its last marker, if no records have followed.
    last_markers: BTreeMap<i64, usize>,
}

impl Succession {
    /// `is_due` says whether the pass goes as far as this batch.
    pub fn add(&mut self, batch: &BatchHeader, is_due: bool, now_ms: i64) {
        let number = self.count;
        self.count += 1;
        if !batch.is_control() {
            if batch.record_count > 0 {
                self.last_markers.remove(&batch.producer_id);
            }
            return;
        }
        let becomes_header = batch.record_count == 0 || (is_due && has_expired(batch, now_ms));
        if let Some(earlier) = self.last_markers.insert(batch.producer_id, number).filter(|_| becomes_header) {
            self.is_succeeded.resize(number / 64 + 1, 0);
            self.is_succeeded[earlier / 64] |= 1 << (earlier % 64);
        }
    }

    /// Whether the producer's next batch with any meaning is a marker that will be a bare header after this pass.
    pub fn is_succeeded(&self, number: usize) -> bool {
        self.is_succeeded.get(number / 64).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }
}

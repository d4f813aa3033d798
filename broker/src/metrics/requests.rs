//! Times and errors of requests, by API.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use bobbin_protocol::{ApiKey, ErrorCode};
use bobbin_storage::Latencies;

use super::stages::{Stage, Timing};

/// By key. An API takes memory from its first request.
#[derive(Clone, Debug)]
pub struct Requests(RefCell<Vec<Option<Box<Tally>>>>);

/// Of one API.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    /// Until the answer.
    pub durations: Latencies,
    pub stages: [Latencies; Stage::COUNT],
    /// How many replies held each code.
    pub errors: BTreeMap<i16, u64>,
}

impl Default for Requests {
    fn default() -> Requests {
        Requests(vec![None; ApiKey::COUNT].into())
    }
}

impl Requests {
    pub fn answered(&self, timing: &Timing, errors: &[ErrorCode]) {
        self.update(timing.api, |tally| {
            tally.durations.add(timing.total());
            Stage::before_answer(timing.api).iter().for_each(|&stage| tally.stages[stage as usize].add(timing[stage]));
            errors.iter().for_each(|error| *tally.errors.entry(error.0).or_default() += 1);
        });
    }

    pub(super) fn sent(&self, api: ApiKey, took: Duration) {
        self.update(api, |tally| tally.stages[Stage::Send as usize].add(took));
    }

    /// Visits the APIs that have been used.
    pub(super) fn for_each(&self, mut visit: impl FnMut(ApiKey, &Tally)) {
        for (api, tally) in ApiKey::all().zip(&*self.0.borrow()) {
            tally.iter().for_each(|tally| visit(api, tally));
        }
    }

    /// Ignores a key that Kafka does not have, so that a client cannot invent labels.
    fn update(&self, api: ApiKey, change: impl FnOnce(&mut Tally)) {
        if let Some(tally) = self.0.borrow_mut().get_mut(usize::from(api.0.cast_unsigned())) {
            change(tally.get_or_insert_default());
        }
    }
}

impl Tally {
    pub fn merge(&mut self, other: &Tally) {
        self.durations.merge(&other.durations);
        self.stages.iter_mut().zip(&other.stages).for_each(|(own, other)| own.merge(other));
        other.errors.iter().for_each(|(code, count)| *self.errors.entry(*code).or_default() += count);
    }
}

/// Whether the error costs a producer its transaction. Those that only make a client try again do not.
pub(super) fn fails_transaction(api: ApiKey, error: ErrorCode) -> bool {
    const TRANSACTIONAL: [ApiKey; 6] = [
        ApiKey::PRODUCE,
        ApiKey::INIT_PRODUCER_ID,
        ApiKey::ADD_PARTITIONS_TO_TXN,
        ApiKey::ADD_OFFSETS_TO_TXN,
        ApiKey::TXN_OFFSET_COMMIT,
        ApiKey::END_TXN,
    ];
    const FATAL: [ErrorCode; 7] = [
        ErrorCode::PRODUCER_FENCED,
        ErrorCode::INVALID_PRODUCER_EPOCH,
        ErrorCode::INVALID_PRODUCER_ID_MAPPING,
        ErrorCode::INVALID_TXN_STATE,
        ErrorCode::INVALID_TRANSACTION_TIMEOUT,
        ErrorCode::TRANSACTION_ABORTABLE,
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ];
    TRANSACTIONAL.contains(&api) && FATAL.contains(&error)
}

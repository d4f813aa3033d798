//! What is known of one transactional id, and the steps from each state to the next.

use std::collections::BTreeSet;

use bobbin_protocol::Str;
use bobbin_protocol::batch::ProducerRef;

/// The last epoch that a client is given. The one above it is kept for the marker that ends its last transaction.
pub(super) const LAST_EPOCH: i16 = i16::MAX - 1;

/// Kafka's names of states, in the order of their numbers in the log. Nothing here is ever in the last two.
pub const STATE_NAMES: &[&str] = &[
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Empty,
    Ongoing,
    Ending { is_commit: bool },
    Ended { is_commit: bool },
}

impl Phase {
    const BY_NUMBER: [Phase; 6] = [
        Phase::Empty,
        Phase::Ongoing,
        Phase::Ending { is_commit: true },
        Phase::Ending { is_commit: false },
        Phase::Ended { is_commit: true },
        Phase::Ended { is_commit: false },
    ];

    pub fn numbered(number: i8) -> Option<Phase> {
        Phase::BY_NUMBER.get(usize::try_from(number).ok()?).copied()
    }

    pub fn number(self) -> i8 {
        Phase::BY_NUMBER.iter().position(|&phase| phase == self).expect("every phase is listed") as i8
    }

    pub fn name(self) -> &'static str {
        STATE_NAMES[self.number() as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Transaction {
    pub phase: Phase,
    pub producer: ProducerRef,
    /// Who the producer was before its last bump, if it may repeat the request that caused that.
    pub predecessor: Option<ProducerRef>,
    /// While the transaction that uses up the epochs is ending: the id that follows.
    pub next_producer_id: Option<i64>,
    pub timeout_ms: i32,
    pub partitions: BTreeSet<(Str, i32)>,
    pub start_ms: i64,
    pub updated_ms: i64,
    /// Whether the last step was one of version 2, in which an ending bumps the epoch.
    pub is_v2: bool,
}

impl Transaction {
    pub fn empty(producer: ProducerRef, predecessor: Option<ProducerRef>, timeout_ms: i32, now_ms: i64) -> Transaction {
        Transaction {
            phase: Phase::Empty,
            producer,
            predecessor,
            next_producer_id: None,
            timeout_ms,
            partitions: BTreeSet::new(),
            start_ms: -1,
            updated_ms: now_ms,
            is_v2: false,
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.producer.epoch >= LAST_EPOCH
    }

    pub fn next_epoch(&self) -> ProducerRef {
        ProducerRef { epoch: self.producer.epoch.saturating_add(1), ..self.producer }
    }

    /// Who the producer is once the transaction has ended.
    pub fn successor(&self) -> ProducerRef {
        self.next_producer_id.map_or(self.producer, |id| ProducerRef { id, epoch: 0 })
    }

    pub fn adding(&self, partitions: &[(Str, i32)], is_v2: bool, now_ms: i64) -> Transaction {
        let start_ms = if self.phase == Phase::Ongoing { self.start_ms } else { now_ms };
        let mut next = Transaction { phase: Phase::Ongoing, start_ms, updated_ms: now_ms, is_v2, ..self.clone() };
        // A request's names would keep its whole frame alive.
        next.partitions.extend(partitions.iter().map(|(topic, index)| (Str::copy_from(topic), *index)));
        next
    }

    /// Decides the outcome under the same epoch, as the older protocol does.
    pub fn ending(&self, is_commit: bool, now_ms: i64) -> Transaction {
        let start_ms = if self.phase == Phase::Ongoing { self.start_ms } else { now_ms };
        Transaction { phase: Phase::Ending { is_commit }, start_ms, updated_ms: now_ms, is_v2: false, ..self.clone() }
    }

    /// Decides the outcome under the next epoch, so that the markers shut out any write that is still on its way.
    pub fn ending_with_bump(&self, is_commit: bool, next_producer_id: Option<i64>, now_ms: i64) -> Transaction {
        let (producer, predecessor) = (self.next_epoch(), Some(self.producer));
        Transaction { producer, predecessor, next_producer_id, is_v2: true, ..self.ending(is_commit, now_ms) }
    }

    /// `None` unless it is ending.
    pub fn ended(&self, now_ms: i64) -> Option<Transaction> {
        let Phase::Ending { is_commit } = self.phase else { return None };
        let idle = Transaction::empty(self.successor(), self.predecessor, self.timeout_ms, now_ms);
        Some(Transaction { phase: Phase::Ended { is_commit }, start_ms: self.start_ms, is_v2: self.is_v2, ..idle })
    }
}

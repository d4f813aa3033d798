//! Keeps a transactional write from landing behind its transaction's marker (KIP-890).
//!
//! Such a write would open a transaction that no coordinator knows of, and hold the last stable offset for ever. So a
//! write takes a [`Permit`] when it arrives, a marker revokes the permits of the transaction that it ends, and the
//! permit is checked in the turn that the write is appended.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::{ErrorCode, PartitionId, Str};
use bobbin_storage::env::Signal;
use bobbin_storage::{LogError, SequenceError};

use crate::{Partition, PartitionError};

/// Of one producer in one partition. Clients keep at most five writes in flight.
pub(super) const MAX_PERMITS: usize = 64;
/// Past this, a producer that is forgotten may have to abort one transaction.
const MAX_DEFERRED: usize = 4096;

/// Which protocol a client speaks, as the version of its request shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Old,
    /// The older protocol, from a client that knows `TRANSACTION_ABORTABLE`.
    Abortable,
    V2,
}

impl Dialect {
    pub fn of_produce(version: i16) -> Dialect {
        match version {
            ..=10 => Dialect::Old,
            11 => Dialect::Abortable,
            12.. => Dialect::V2,
        }
    }

    pub fn of_offset_commit(version: i16) -> Dialect {
        match version {
            ..=3 => Dialect::Old,
            4 => Dialect::Abortable,
            5.. => Dialect::V2,
        }
    }

    /// A coordinator's refusal as a writer expects it.
    pub fn lower(self, code: ErrorCode) -> ErrorCode {
        match code {
            ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
            ErrorCode::TRANSACTION_ABORTABLE if self == Dialect::Old => ErrorCode::INVALID_TXN_STATE,
            _ => code,
        }
    }

    /// The same for a Produce, where clients retry only a few codes.
    pub fn produce_error(self, code: ErrorCode) -> PartitionError {
        match self.lower(code) {
            ErrorCode::CONCURRENT_TRANSACTIONS if self == Dialect::V2 => PartitionError::Transaction(code, None),
            code if is_passing(code) => {
                let message = format!("The transaction's coordinator could not confirm the write: {code}");
                PartitionError::Transaction(ErrorCode::NOT_ENOUGH_REPLICAS, Some(message.into()))
            }
            code @ (ErrorCode::INVALID_TXN_STATE | ErrorCode::TRANSACTION_ABORTABLE) => {
                PartitionError::Transaction(code, Some(Str::from("The partition is not in an open transaction.")))
            }
            code => PartitionError::Transaction(code, None),
        }
    }
}

fn is_passing(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::CONCURRENT_TRANSACTIONS
            | ErrorCode::NETWORK_EXCEPTION
            | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
            | ErrorCode::COORDINATOR_NOT_AVAILABLE
            | ErrorCode::NOT_COORDINATOR
    )
}

/// One producer's permits for one partition, oldest first.
type Line = Vec<Weak<Permit>>;

/// One shard's permits. They are bounded by the credits that their requests hold.
#[derive(Default)]
pub(super) struct Permits {
    /// By partition and producer id.
    live: RefCell<BTreeMap<(PartitionId, i64), Line>>,
    /// The lowest sequence that a producer which is new to a partition was told to send again. The log would take any
    /// as its first, and then refuse that one.
    deferred: RefCell<BTreeMap<(PartitionId, ProducerRef), i32>>,
}

/// One write's claim to be part of its producer's open transaction.
pub(crate) struct Permit {
    permits: Rc<Permits>,
    pub(super) partition: Rc<Partition>,
    pub(super) producer: ProducerRef,
    pub(super) dialect: Dialect,
    is_revoked: Cell<bool>,
    /// Its write has been refused, or has taken its place in the partition.
    has_passed: Cell<bool>,
    passed: Signal,
}

impl Permits {
    /// Also gives the permit of the producer's previous write to the partition, if that has yet to pass.
    pub fn issue(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        producer: ProducerRef,
        dialect: Dialect,
    ) -> Result<(Rc<Permit>, Option<Rc<Permit>>), ErrorCode> {
        if self.live.borrow().get(&(partition.id(), producer.id)).is_some_and(|line| line.len() >= MAX_PERMITS) {
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        let (permits, partition, (is_revoked, has_passed, passed)) =
            (self.clone(), partition.clone(), Default::default());
        let permit = Rc::new(Permit { permits, partition, producer, dialect, is_revoked, has_passed, passed });
        let mut live = self.live.borrow_mut();
        let line = live.entry(permit.key()).or_default();
        let ahead = line.last().and_then(Weak::upgrade).filter(|ahead| !ahead.has_passed.get());
        line.push(Rc::downgrade(&permit));
        Ok((permit, ahead))
    }

    /// A marker has ended the producer's transaction of `epoch`. A write of the next one may have been waiting for that.
    pub fn revoke(&self, partition: PartitionId, producer_id: i64, epoch: i16) {
        let live = self.live.borrow();
        let permits = live.get(&(partition, producer_id)).into_iter().flatten().filter_map(Weak::upgrade);
        permits.filter(|permit| permit.producer.epoch <= epoch).for_each(|permit| permit.is_revoked.set(true));
    }
}

impl Permit {
    /// Whether the batch may be appended now.
    pub fn check_batch(&self, sequence: i32) -> Result<(), PartitionError> {
        self.check().map_err(|code| self.dialect.produce_error(code))?;
        if self.partition.log().producer_epoch(self.producer.id).is_some() {
            return Ok(());
        }
        let (mut deferred, key) = (self.permits.deferred.borrow_mut(), (self.partition.id(), self.producer));
        let first = if self.dialect == Dialect::V2 { Some(0) } else { deferred.get(&key).copied() };
        if let Some(expected) = first.filter(|first| sequence > *first) {
            let error = SequenceError::OutOfOrder { producer_id: self.producer.id, expected, received: sequence };
            return Err(LogError::Sequence(error).into());
        }
        deferred.remove(&key);
        Ok(())
    }

    /// Fails if the partition has seen the end of the transaction.
    pub(super) fn check(&self) -> Result<(), ErrorCode> {
        if self.partition.log().producer_epoch(self.producer.id).is_some_and(|epoch| epoch > self.producer.epoch) {
            return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
        }
        match (self.is_revoked.get(), self.dialect) {
            (false, _) => Ok(()),
            // The marker left the epoch as it was, so it may be the previous transaction's. A retry finds out.
            (true, Dialect::V2) => Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            (true, Dialect::Old | Dialect::Abortable) => Err(ErrorCode::INVALID_TXN_STATE),
        }
    }

    /// Whether the partition itself shows that the transaction is open.
    pub(super) fn is_in_open_transaction(&self) -> bool {
        self.partition.log().open_transaction(self.producer.id).is_some_and(|(epoch, _)| epoch == self.producer.epoch)
    }

    /// The error for a batch that the coordinator has not vouched for.
    pub(super) fn refuse_batch(&self, sequence: i32, code: ErrorCode) -> PartitionError {
        let is_new = self.partition.log().producer_epoch(self.producer.id).is_none();
        if is_new && is_passing(code) && self.dialect != Dialect::V2 {
            let mut deferred = self.permits.deferred.borrow_mut();
            if deferred.len() >= MAX_DEFERRED {
                deferred.pop_first();
            }
            let lowest = deferred.entry((self.partition.id(), self.producer)).or_insert(sequence);
            *lowest = sequence.min(*lowest);
        }
        self.dialect.produce_error(code)
    }

    /// Lets the producer's next write go ahead.
    pub(super) fn pass(&self) {
        self.has_passed.set(true);
        self.passed.notify();
    }

    pub(super) async fn passed(&self) {
        self.passed.until(|| self.has_passed.get().then_some(())).await;
    }

    fn key(&self) -> (PartitionId, i64) {
        (self.partition.id(), self.producer.id)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut live = self.permits.live.borrow_mut();
        let line = live.get_mut(&self.key()).expect("a permit is listed until it is dropped");
        line.retain(|permit| permit.strong_count() > 0);
        if line.is_empty() {
            live.remove(&self.key());
        }
    }
}

//! Holds a transaction's first write to a partition until its coordinator has said that a marker will follow.
//!
//! In version 2 the question also adds the partition to the transaction. A write that waits holds back only its own
//! producer's later writes to the same partition.

use std::collections::BTreeSet;
use std::rc::Rc;

use bobbin_cluster::Image;
use bobbin_protocol::batch::{BatchHeader, ProducerRef};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Str};
use bobbin_settings::keys;
use bobbin_storage::env::Priority;
use bytes::Bytes;
use futures_channel::oneshot;

use super::calls::{self, Call, Inclusion, Leader, Reply};
use super::home_of;
use super::permit::{Dialect, Permit};
use crate::partitions::{Admission, Origin, Outcome, admit};
use crate::waiting::either;
use crate::{Partition, Shard};

/// The batches of one Produce request that names a transactional id, on one shard.
pub(crate) struct Clearance {
    shard: Rc<Shard>,
    id: Str,
    origin: Origin,
    /// That of the first transactional batch. A transactional id has only one.
    producer: Option<ProducerRef>,
    /// They share a call to the coordinator.
    waiting: Vec<Waiting>,
}

struct Waiting {
    permit: Rc<Permit>,
    sequence: i32,
    records: Bytes,
    outcome: oneshot::Sender<Outcome>,
}

impl Clearance {
    pub fn new(shard: &Rc<Shard>, id: Str, origin: Origin) -> Clearance {
        Clearance { shard: shard.clone(), id, origin, producer: None, waiting: Vec::new() }
    }

    /// As [`admit`]. Call [`Clearance::start`] after the last.
    pub fn admit(&mut self, partition: &Rc<Partition>, records: Bytes) -> Admission {
        let Some(header) = BatchHeader::parse(&records).ok().filter(BatchHeader::is_transactional) else {
            return admit(&self.shard, partition, records, self.origin, None);
        };
        let (producer, dialect) = (header.producer(), Dialect::of_produce(self.origin.version));
        let issued = match *self.producer.get_or_insert(producer) == producer {
            true => self.shard.transactions.permits.issue(partition, producer, dialect),
            false => Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING),
        };
        let (permit, ahead) = match issued {
            Ok(issued) => issued,
            Err(code) => return Admission::Decided(Err(dialect.produce_error(code))),
        };
        if ahead.is_none() && !needs_coordinator(&self.shard, &permit) {
            permit.pass();
            return admit(&self.shard, partition, records, self.origin, Some(permit));
        }
        let (outcome, receiver) = oneshot::channel();
        let batch = Waiting { permit, sequence: header.base_sequence, records, outcome };
        if ahead.is_none() {
            self.waiting.push(batch);
        } else {
            Clearance { waiting: vec![batch], ..Clearance::new(&self.shard, self.id.clone(), self.origin) }
                .spawn(ahead);
        }
        Admission::Queued(receiver)
    }

    /// Asks about the batches that wait, if any do.
    pub fn start(self) {
        if !self.waiting.is_empty() {
            self.spawn(None);
        }
    }

    fn spawn(self, ahead: Option<Rc<Permit>>) {
        self.shard.env.runtime.clone().spawn(Priority::Foreground, Box::pin(self.run(ahead)));
    }

    async fn run(self, ahead: Option<Rc<Permit>>) {
        let Clearance { shard, id, origin, waiting, .. } = self;
        if let Some(ahead) = ahead {
            ahead.passed().await;
        }
        let word = ask(&shard, id, waiting.iter().map(|batch| &*batch.permit)).await;
        let settle = |Waiting { permit, sequence, records, outcome }| {
            permit.pass();
            let admission = match word.judge(&permit) {
                Ok(()) => admit(&shard, &permit.partition.clone(), records, origin, Some(permit)),
                Err(code) => Admission::Decided(Err(permit.refuse_batch(sequence, code))),
            };
            admission.forward(outcome)
        };
        for forwarded in waiting.into_iter().map(settle).collect::<Vec<_>>() {
            forwarded.await;
        }
    }
}

/// Resolves when the producer's offsets may be written to `partition`, which holds only until the caller next waits.
pub(crate) async fn clear_offsets(
    shard: &Rc<Shard>,
    partition: &Rc<Partition>,
    id: &Str,
    producer: ProducerRef,
    version: i16,
) -> Result<(), ErrorCode> {
    let (permit, _) = shard.transactions.permits.issue(partition, producer, Dialect::of_offset_commit(version))?;
    let word = ask(shard, id.clone(), std::iter::once(&*permit)).await;
    // The client is speaking to a group's coordinator, and takes a partition's codes for fatal.
    partition.health().map_err(|_| ErrorCode::NOT_COORDINATOR)?;
    word.judge(&permit).map_err(|code| match code {
        // Older clients do not retry the first, and retry the second without looking for their coordinator again.
        ErrorCode::NETWORK_EXCEPTION => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        _ => permit.dialect.lower(code),
    })
}

fn needs_coordinator(shard: &Shard, permit: &Permit) -> bool {
    let is_checked = || {
        let is_required = permit.dialect == Dialect::V2 || permit.producer.id < 0;
        is_required || shard.settings.get(&keys::TRANSACTION_PARTITION_VERIFICATION_ENABLE)
    };
    !permit.is_in_open_transaction() && permit.check().is_ok() && is_checked()
}

/// What a coordinator has said about some partitions.
enum Word {
    Unneeded,
    Included { missing: BTreeSet<(Str, i32)>, coordinator_epoch: LeaderEpoch },
    Refused(ErrorCode),
}

impl Word {
    fn judge(&self, permit: &Permit) -> Result<(), ErrorCode> {
        let partition = &permit.partition;
        partition.health().map_err(|error| error.code())?;
        match self {
            Word::Unneeded => permit.check(),
            Word::Refused(code) => Err(*code),
            Word::Included { missing, coordinator_epoch } => {
                // A coordinator that does not know of its successor takes for open what that one has ended.
                if partition.log().coordinator_epoch(permit.producer.id) > Some(coordinator_epoch.0) {
                    return Err(ErrorCode::NOT_COORDINATOR);
                }
                if missing.contains(&(partition.topic_name().clone(), partition.id().index)) {
                    return Err(ErrorCode::TRANSACTION_ABORTABLE);
                }
                permit.check()
            }
        }
    }
}

/// Asks about permits of one producer, unless none of them needs it.
async fn ask(shard: &Rc<Shard>, id: Str, permits: impl Iterator<Item = &Permit> + Clone) -> Word {
    let Some(first) = permits.clone().find(|permit| needs_coordinator(shard, permit)) else { return Word::Unneeded };
    let find = |image: &Image| home_of(image, &id).and_then(Leader::of);
    let Some(coordinator) = find(&shard.metadata.image()) else {
        return Word::Refused(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    };
    let inclusion = Inclusion {
        id: id.clone(),
        producer: first.producer,
        partitions: permits.map(|permit| (permit.partition.topic_name().clone(), permit.partition.id())).collect(),
        adds: first.dialect == Dialect::V2,
        image_version: shard.partitions.image().version,
    };
    let replaced = async {
        shard.metadata.until(|image| find(image) != Some(coordinator)).await;
        Reply::Refused(ErrorCode::NOT_COORDINATOR)
    };
    match either(calls::call(shard, coordinator, Call::Include(inclusion)), replaced).await {
        Reply::Included { missing, coordinator_epoch } => {
            Word::Included { missing: missing.into_iter().collect(), coordinator_epoch }
        }
        Reply::Refused(code) => Word::Refused(code),
        Reply::Committed | Reply::Uncommitted(_) => Word::Refused(ErrorCode::UNKNOWN_SERVER_ERROR),
    }
}

//! Takes one request's batches to the shards that own their partitions, and waits until they are safe.

use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::{Offset, Str};
use bobbin_storage::Appended;
use bytes::Bytes;
use futures_util::future::Either;
use smallvec::SmallVec;

use crate::partitions::{Admission, Origin, admit};
use crate::peers::{by_shard, in_order};
use crate::transactions::Clearance;
use crate::{Partition, PartitionError, Route, Shard};

/// How many faulty records one reply names. Each takes far more room there than in a compressed batch.
const MAX_RECORD_ERRORS: usize = 1000;

/// One partition's part of a Produce request, as the client sent it.
pub struct Batch {
    pub route: Route,
    pub records: Bytes,
}

/// What a Produce request asks for all of its batches.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub version: i16,
    /// `acks=-1`: a batch is answered once it is committed. Otherwise the leader's own write is enough.
    pub wait_for_all: bool,
    /// Bounds the wait for followers, and no other.
    pub timeout: Duration,
}

/// What became of a batch.
pub struct Receipt {
    pub log_start: Option<Offset>,
    pub stored: Result<Stored, PartitionError>,
    /// If it waited for followers: when the leader's own disk had it.
    pub written_at: Option<Duration>,
}

pub struct Stored {
    pub base_offset: Offset,
    /// The time that replaced the records' own, on a topic that asks for that.
    pub log_append_time: Option<i64>,
}

/// A list that needs no allocation for a request with one partition.
pub type Few<T> = SmallVec<[T; 1]>;

/// Starts appending `batches` behind those of every earlier call on this shard. They are appended even if the future is
/// dropped. It resolves, in their order, once all may be acknowledged.
pub fn start(
    shard: &Rc<Shard>,
    batches: Few<Batch>,
    terms: Terms,
    transactional_id: Option<Str>,
) -> impl Future<Output = Few<Receipt>> + use<> {
    let Terms { version, wait_for_all, timeout } = terms;
    let origin = Origin { version, wait_for_all, max_record_errors: MAX_RECORD_ERRORS.div_ceil(batches.len().max(1)) };
    if batches.iter().all(|batch| batch.route.shard == shard.id) {
        return Either::Left(start_here(shard, batches, origin, timeout, transactional_id));
    }
    batches.iter().for_each(|batch| shard.peers.note_records(batch.route.shard, batch.records.len()));
    let owners: Vec<_> = batches.iter().map(|batch| batch.route.shard).collect();
    let calls: Vec<_> = by_shard(batches.into_iter().map(|batch| (batch.route.shard, batch)))
        .into_iter()
        .map(|(to, batches)| {
            let id = transactional_id.clone();
            (to, shard.peers.call(to, move |owner| start_here(&owner, batches.into(), origin, timeout, id)))
        })
        .collect();
    Either::Right(Box::pin(async move {
        let mut answers = Vec::with_capacity(calls.len());
        for (from, call) in calls {
            answers.push((from, call.await));
        }
        in_order(owners.into_iter(), answers).collect()
    }))
}

fn start_here(
    shard: &Rc<Shard>,
    batches: Few<Batch>,
    origin: Origin,
    timeout: Duration,
    transactional_id: Option<Str>,
) -> impl Future<Output = Few<Receipt>> + use<> {
    let mut clearance = transactional_id.map(|id| Clearance::new(shard, id, origin));
    let admit = |batch: Batch| {
        let partition = shard.partitions.at(batch.route)?;
        let admission = match &mut clearance {
            None => admit(shard, &partition, batch.records, origin, None),
            Some(clearance) => clearance.admit(&partition, batch.records),
        };
        Ok((partition, admission))
    };
    let admitted: Few<Result<_, PartitionError>> = batches.into_iter().map(admit).collect();
    if let Some(clearance) = clearance {
        clearance.start();
    }
    let has_followers = || admitted.iter().flatten().any(|(partition, _)| partition.leading().is_some());
    let deadline = (origin.wait_for_all && has_followers()).then(|| (shard.clone(), shard.env.runtime.now() + timeout));
    async move {
        let is_late = || deadline.as_ref().is_some_and(|(shard, deadline)| shard.replication.is_past(*deadline));
        let mut receipts = Few::with_capacity(admitted.len());
        for admitted in admitted {
            receipts.push(match admitted {
                Ok((partition, admission)) => settle(&partition, admission, origin.wait_for_all, is_late).await,
                Err(error) => Receipt { log_start: None, stored: Err(error), written_at: None },
            });
        }
        receipts
    }
}

/// A repeated batch has its original's offsets, so it waits for the original to be safe.
async fn settle(
    partition: &Partition,
    admission: Admission,
    wait_for_all: bool,
    is_late: impl Fn() -> bool,
) -> Receipt {
    let (stored, written_at) = match admission.outcome().await {
        Ok(appended) => {
            let safe = partition.stored(appended.end_offset, wait_for_all, is_late).await;
            let leading = partition.leading().filter(|_| wait_for_all);
            (safe.map(|()| stored(partition, appended)), leading.and_then(|it| it.written_at(appended.end_offset)))
        }
        Err(error) => (Err(error), None),
    };
    Receipt { log_start: Some(partition.log().start_offset()), stored, written_at }
}

fn stored(partition: &Partition, appended: Appended) -> Stored {
    // Kafka answers a repeat with the original's time, whatever kind of time the topic keeps.
    let show_time = appended.repeat || partition.settings().log_append_time;
    Stored { base_offset: appended.base_offset, log_append_time: show_time.then_some(appended.max_timestamp) }
}

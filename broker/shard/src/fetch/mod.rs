//! Reads many partitions for one Fetch request, across shards, and waits for records when there are too few.
//!
//! Every owning shard reads its share as if the whole byte limit were its own. Records are shared by reference, so
//! that costs little, and one round trip is enough; the limit is applied exactly when the shares are put back in order.

mod owner;
mod parked;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_protocol::{LeaderEpoch, Offset, ShardId};
use bobbin_storage::Aborted;
use bobbin_storage::env::LocalFuture;
use bytes::Bytes;
use futures_util::future::{Either, join_all, select};
use futures_util::stream::{FuturesUnordered, StreamExt};

pub(crate) use parked::Parked;

use crate::batches;
use crate::peers::{by_shard, in_order};
use crate::{PartitionError, Route, Shard};

/// What a consumer wants from one partition.
#[derive(Clone, Copy, Debug)]
pub struct Want {
    /// To the leader or to a follower. Either serves what it knows to be committed.
    pub route: Route,
    pub offset: Offset,
    /// The epoch of the record before `offset`, by which the consumer asks whether its history is ours (KIP-595).
    pub last_epoch: LeaderEpoch,
    pub max_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The first partition with records may exceed this, and its own limit, by one batch.
    pub max_bytes: usize,
    pub min_bytes: usize,
    pub max_wait: Duration,
    /// Reads end at the last stable offset, and name the aborted transactions among their records.
    pub is_read_committed: bool,
}

/// What one partition had.
#[derive(Debug)]
pub struct Found {
    pub log_start: Offset,
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    /// Whole batches. One batch may span parts.
    pub records: Vec<Bytes>,
    /// Those that overlap the records, if the read is of committed ones.
    pub aborted: Vec<Aborted>,
    /// Where the consumer's history and ours part: the last epoch that we share, and its end.
    pub diverges_at: Option<(LeaderEpoch, Offset)>,
    /// The id of the broker that the consumer is to read from instead (KIP-392).
    pub nearer_broker: Option<i32>,
    /// Zero if the records came from the tail cache.
    pub disk_time: Duration,
}

pub type Answer = Result<Found, PartitionError>;

impl Found {
    pub fn size_bytes(&self) -> usize {
        self.records.iter().map(Bytes::len).sum()
    }

    /// The offset below which the consumer may read.
    fn readable_end(&self, limits: Limits) -> Offset {
        if limits.is_read_committed { self.last_stable_offset } else { self.high_watermark }
    }

    /// Keeps as many whole batches as fit in `max_bytes`.
    fn truncate(&mut self, max_bytes: usize) {
        batches::truncate(&mut self.records, max_bytes);
        if !self.aborted.is_empty() {
            let end = batches::end_offset(&self.records);
            self.aborted.retain(|aborted| end.is_some_and(|end| aborted.first < end));
        }
    }
}

/// One owning shard's part of the request.
struct Share {
    owner: ShardId,
    wants: Arc<[Want]>,
    answers: Vec<Answer>,
}

/// Answers each of `wants`, in order. Earlier ones come first when the byte limit is short.
pub async fn read(shard: &Rc<Shard>, wants: &[Want], limits: Limits) -> Vec<Answer> {
    read_timed(shard, wants, limits).await.0
}

/// As [`read`], with how long it waited for records to come.
pub async fn read_timed(shard: &Rc<Shard>, wants: &[Want], limits: Limits) -> (Vec<Answer>, Duration) {
    let shares =
        by_shard(wants.iter().map(|want| (want.route.shard, *want))).into_iter().map(|(owner, wants)| async move {
            let wants: Arc<[Want]> = wants.into();
            let asked = wants.clone();
            let answers = shard.peers.call(owner, move |there| owner::read(there, asked, limits)).await;
            Share { owner, wants, answers }
        });
    let (mut shares, mut parked) = (join_all(shares).await, Duration::ZERO);
    if !limits.max_wait.is_zero() && !is_enough(&shares, limits) {
        let since = shard.env.runtime.now();
        wait(shard, &mut shares, limits, since.saturating_add(limits.max_wait)).await;
        parked = shard.env.runtime.now() - since;
    }
    let answers = merge(wants, shares, limits.max_bytes);
    for (want, answer) in wants.iter().zip(&answers) {
        let size_bytes = answer.as_ref().map_or(0, Found::size_bytes);
        shard.peers.note_records(want.route.shard, size_bytes);
        shard.partitions.note_fetched(size_bytes);
    }
    (answers, parked)
}

/// Reads each share again whenever one of its partitions changes, until there is enough or time is up.
async fn wait(shard: &Rc<Shard>, shares: &mut [Share], limits: Limits, deadline: Duration) {
    let mut timeout = shard.env.runtime.sleep_until(deadline);
    let watch = |at: usize, share: &Share| -> LocalFuture<(usize, Vec<Answer>)> {
        let seen = share.answers.iter().map(|answer| answer.as_ref().ok().map(parked::Seen::of)).collect();
        let changed = parked::read_after_change(shard, share.owner, share.wants.clone(), seen, limits);
        Box::pin(async move { (at, changed.await) })
    };
    let mut watches: FuturesUnordered<_> = shares.iter().enumerate().map(|(at, share)| watch(at, share)).collect();
    while let Either::Left((Some((at, answers)), _)) = select(watches.next(), &mut timeout).await {
        shares[at].answers = answers;
        if is_enough(shares, limits) {
            return;
        }
        watches.push(watch(at, &shares[at]));
    }
}

fn is_enough(shares: &[Share], limits: Limits) -> bool {
    let answers = || shares.iter().flat_map(|share| share.wants.iter().zip(&share.answers));
    let mut bytes = 0;
    for (_, answer) in answers() {
        match answer {
            Ok(found) if found.diverges_at.is_none() => bytes += found.size_bytes(),
            Ok(_) | Err(_) => return true,
        }
    }
    let min_bytes = limits.min_bytes.min(limits.max_bytes);
    // Kafka fills a partition's limit to the byte. We stop at a whole batch, which must not leave a consumer whose
    // minimum is near that limit waiting beside a backlog.
    let on_offer = |(want, answer): (&Want, &Answer)| match answer {
        Ok(found) if batches::end_offset(&found.records).unwrap_or(want.offset) < found.readable_end(limits) => {
            want.max_bytes.max(found.size_bytes())
        }
        Ok(found) => found.size_bytes(),
        Err(_) => 0,
    };
    bytes >= min_bytes || (bytes > 0 && answers().map(on_offer).sum::<usize>() >= min_bytes)
}

fn merge(wants: &[Want], mut shares: Vec<Share>, max_bytes: usize) -> Vec<Answer> {
    if let [only] = shares.as_mut_slice() {
        return std::mem::take(&mut only.answers);
    }
    let shares = shares.into_iter().map(|share| (share.owner, share.answers));
    let answers = in_order(wants.iter().map(|want| want.route.shard), shares);
    let mut taken_bytes = 0;
    let next = |(want, answer): (&Want, Answer)| {
        let mut found = answer?;
        if taken_bytes > 0 {
            found.truncate(want.max_bytes.min(max_bytes.saturating_sub(taken_bytes)));
        }
        taken_bytes += found.size_bytes();
        Ok(found)
    };
    wants.iter().zip(answers).map(next).collect()
}

//! Reads partitions from given offsets, as a consumer outside any group.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;

use bobbin_protocol::batch::{self, BatchError, BatchHeader, Marker, Record};
use bobbin_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use bobbin_protocol::messages::fetch_response::{AbortedTransaction, PartitionData};
use bobbin_protocol::messages::{FetchRequest, FetchResponse};
use bobbin_protocol::{ErrorCode, NodeId, Offset};

use crate::cluster::by_topic;
use crate::{Cluster, Error, TopicPartition};

/// A round ends when its slowest leader answers, so an idle one delays another's records by up to this.
const IDLE_WAIT_MS: i32 = 100;
/// Version 13 names topics by their ids.
const LAST_FETCH_VERSION: i16 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Uncommitted = 0,
    /// Passes over aborted records, and stops at an open transaction.
    Committed = 1,
}

pub struct Reader {
    isolation: Isolation,
    fetch_bytes: i32,
    decompressed_bytes: usize,
    /// The partitions that have more to give.
    cursors: BTreeMap<TopicPartition, Cursor>,
    /// Kept until a partition is in trouble.
    leaders: Option<Leaders>,
    is_idle: bool,
    rounds: usize,
}

#[derive(Clone, Copy)]
struct Cursor {
    next: Offset,
    until: Option<Offset>,
}

type Leaders = BTreeMap<NodeId, Vec<TopicPartition>>;
type Visit<'a> = dyn FnMut(&TopicPartition, Record<'_>) -> ControlFlow<()> + 'a;

impl Reader {
    pub fn new(isolation: Isolation) -> Reader {
        let (cursors, leaders) = Default::default();
        Reader {
            isolation,
            fetch_bytes: 4 << 20,
            decompressed_bytes: 1 << 30,
            cursors,
            leaders,
            is_idle: false,
            rounds: 0,
        }
    }

    /// Limits what one leader sends at a time, though it always sends one whole batch; and one batch once decompressed.
    pub fn limit_bytes(&mut self, fetch_bytes: usize, decompressed_bytes: usize) -> &mut Reader {
        (self.fetch_bytes, self.decompressed_bytes) = (fetch_bytes.try_into().unwrap_or(i32::MAX), decompressed_bytes);
        self
    }

    /// Reads from `from` up to but not including `until`, or for ever.
    pub fn add(&mut self, partition: TopicPartition, from: Offset, until: Option<Offset>) -> &mut Reader {
        let cursor = Cursor { next: from, until };
        if !cursor.is_finished() {
            self.cursors.insert(partition, cursor);
            self.leaders = None;
        }
        self
    }

    pub fn is_finished(&self) -> bool {
        self.cursors.is_empty()
    }

    /// Fetches once from each leader. Each record is visited once, in its partition's order, even across a `Break`.
    ///
    /// A partition that is in passing trouble is an error only once the others have nothing to give.
    pub fn poll(
        &mut self,
        cluster: &mut Cluster,
        mut visit: impl FnMut(&TopicPartition, Record<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let outcome = cluster.retry(|cluster| self.round(cluster, &mut visit));
        self.cursors.retain(|_, cursor| !cursor.is_finished());
        outcome
    }

    fn round(&mut self, cluster: &mut Cluster, visit: &mut Visit<'_>) -> Result<(), Error> {
        let mut leaders = self.leaders.take().map_or_else(|| cluster.by_leader(self.cursors.keys()), Ok)?;
        leaders.retain(|_, led| {
            led.retain(|partition| self.cursors.contains_key(partition));
            !led.is_empty()
        });
        let led: HashSet<_> = leaders.values().flatten().collect();
        let leaderless = self.cursors.keys().find(|partition| !led.contains(partition));
        let mut trouble = leaderless.map(|partition| why_leaderless(cluster, partition));
        let requests = leaders.iter().map(|(leader, led)| (*leader, self.request(led)));
        let responses = cluster.call_each(requests, 0..=LAST_FETCH_VERSION);
        (self.rounds, self.is_idle) = (self.rounds.wrapping_add(1), true);
        for (_, response) in responses {
            match response.and_then(|response| self.take(response, visit)) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => return Ok(()),
                Err(error) if error.is_transient() => trouble = trouble.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        self.leaders = trouble.is_none().then_some(leaders);
        // An end that was there and is no longer must not keep the caller waiting for ever.
        let unreached = self.cursors.iter().find(|(_, cursor)| cursor.until.is_some());
        let trouble = trouble.or(unreached.map(|(name, _)| Error::refused(name, ErrorCode::OFFSET_NOT_AVAILABLE)));
        trouble.filter(|error| self.is_idle || !error.is_transient()).map_or(Ok(()), Err)
    }

    fn request(&self, partitions: &[TopicPartition]) -> FetchRequest {
        // A leader fills its response in this order, so each partition gets its turn at the front.
        let (back, front) = partitions.split_at(self.rounds % partitions.len());
        let wanted = |partition: &TopicPartition| FetchPartition {
            partition: partition.index,
            fetch_offset: self.cursors[partition].next.0,
            partition_max_bytes: self.fetch_bytes,
            ..Default::default()
        };
        let topics = by_topic(front.iter().chain(back).map(|partition| (partition, wanted(partition))));
        let topic = |(topic, partitions)| FetchTopic { topic, partitions, ..Default::default() };
        FetchRequest {
            max_wait_ms: if self.is_idle { IDLE_WAIT_MS } else { 0 },
            min_bytes: 1,
            max_bytes: self.fetch_bytes,
            isolation_level: self.isolation as i8,
            topics: topics.into_iter().map(topic).collect(),
            ..Default::default()
        }
    }

    fn take(&mut self, response: FetchResponse, visit: &mut Visit<'_>) -> Result<ControlFlow<()>, Error> {
        Error::check("the fetch", response.error_code, None)?;
        let mut outcome = Ok(ControlFlow::Continue(()));
        for topic in response.responses {
            for data in topic.partitions {
                let partition = TopicPartition::new(&topic.topic, data.partition_index);
                let Some(cursor) = self.cursors.get_mut(&partition) else { continue };
                if let Err(error) = Error::check_leader(&partition, data.error_code, None) {
                    outcome = outcome.and(Err(error));
                    continue;
                }
                let before = cursor.next;
                let flow = cursor.read(data, self.decompressed_bytes, &mut |record| visit(&partition, record));
                self.is_idle &= cursor.next == before;
                if flow.map_err(|error| Error::Unreadable { partition, offset: cursor.next, error })?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        outcome
    }
}

fn why_leaderless(cluster: &mut Cluster, partition: &TopicPartition) -> Error {
    match cluster.topic(&partition.topic).map(|topic| topic.partition(partition.index).is_some()) {
        Ok(true) => Error::refused(partition, ErrorCode::LEADER_NOT_AVAILABLE),
        Ok(false) => Error::refused(partition, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        Err(error) => error,
    }
}

impl Cursor {
    fn is_finished(&self) -> bool {
        self.until.is_some_and(|until| self.next >= until)
    }

    fn read(
        &mut self,
        data: PartitionData,
        limit_bytes: usize,
        visit: &mut dyn FnMut(Record<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, BatchError> {
        let mut aborted = Aborted::new(data.aborted_transactions.unwrap_or_default());
        let bytes = data.records.unwrap_or_default().into_bytes();
        for next in batch::batches(&bytes) {
            let (header, batch) = match next {
                // Kafka cuts a response at its byte limit, wherever that falls.
                Err(BatchError::Truncated { .. }) => break,
                _ if self.is_finished() => break,
                next => next?,
            };
            batch::verify_crc(batch)?;
            if !aborted.hides(&header, batch) && self.read_batch(batch, limit_bytes, visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            self.next = self.next.max(header.last_offset() + 1);
        }
        Ok(ControlFlow::Continue(()))
    }

    fn read_batch(
        &mut self,
        batch: &[u8],
        limit_bytes: usize,
        visit: &mut dyn FnMut(Record<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, BatchError> {
        let mut flow = ControlFlow::Continue(());
        batch::for_each_record(batch, limit_bytes, |record| {
            if record.offset >= self.next && self.until.is_none_or(|until| record.offset < until) {
                self.next = record.offset + 1;
                flow = visit(record);
            }
            flow
        })?;
        Ok(flow)
    }
}

/// Follows the aborted transactions of one response (KIP-98).
struct Aborted {
    /// Those that have not begun yet, the latest first.
    ahead: Vec<AbortedTransaction>,
    open_producers: HashSet<i64>,
}

impl Aborted {
    fn new(mut ahead: Vec<AbortedTransaction>) -> Aborted {
        ahead.sort_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
        Aborted { ahead, open_producers: HashSet::new() }
    }

    /// Whether the next batch is a marker, or part of an aborted transaction.
    fn hides(&mut self, header: &BatchHeader, batch: &[u8]) -> bool {
        while let Some(begun) = self.ahead.pop_if(|next| next.first_offset <= header.last_offset().0) {
            self.open_producers.insert(begun.producer_id);
        }
        if Marker::parse(header, batch).is_some_and(|marker| !marker.is_commit) {
            self.open_producers.remove(&header.producer_id);
        }
        header.is_control() || (header.is_transactional() && self.open_producers.contains(&header.producer_id))
    }
}

#[cfg(test)]
mod tests;

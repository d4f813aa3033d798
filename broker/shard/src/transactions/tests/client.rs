//! What a transactional producer does, without the sockets.

use std::cell::Cell;

use bobbin_coordinator::transactions::{Answer, Request};
use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::TxnOffsetCommitRequest;
use bobbin_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use bobbin_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use bobbin_storage::env::Priority;
use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::future::join_all;

use super::*;
use crate::produce::{self, Batch, Terms};
use crate::waiting::within;
use crate::{groups, transactions};

pub const TIMEOUT: Duration = Duration::from_secs(120);
const GROUP: &str = "readers";

pub struct Producer<'a> {
    rig: &'a Rig,
    id: &'static str,
    pub is_v2: bool,
    pub current: Cell<ProducerRef>,
    /// The next for each partition.
    sequences: [Cell<i32>; 3],
}

impl Rig {
    pub fn producer(&self, id: &'static str, is_v2: bool) -> Producer<'_> {
        let current = Cell::new(ProducerRef { id: -1, epoch: -1 });
        let producer = Producer { rig: self, id, is_v2, current, sequences: Default::default() };
        let init = || Request::Init { timeout_ms: TIMEOUT.as_millis() as i32, current: None };
        self.run(producer.submit(init)).unwrap();
        producer
    }

    /// Starts `request` at once on the leader of a partition, so that it dies with that node.
    fn ask<T: 'static, F: Future<Output = Result<T, ErrorCode>> + 'static>(
        &self,
        (topic, index): (&str, i32),
        request: impl FnOnce(Rc<Shard>, Route) -> F,
    ) -> bobbin_storage::env::LocalFuture<Result<T, ErrorCode>> {
        let (sender, receiver) = oneshot::channel();
        if let Some((shard, route)) = self.leader(topic, index) {
            let reply = request(shard.clone(), route);
            shard.env.runtime.spawn(Priority::Foreground, Box::pin(async move { drop(sender.send(reply.await)) }));
        }
        let env = self.admin().env.clone();
        Box::pin(async move {
            let reply = within(&env, 10 * SECOND, receiver).await;
            reply.and_then(Result::ok).unwrap_or(Err(ErrorCode::NETWORK_EXCEPTION))
        })
    }

    async fn retrying<T, F: Future<Output = Result<T, ErrorCode>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, ErrorCode> {
        let deadline = self.sim.now() + 60 * SECOND;
        loop {
            match attempt().await {
                Err(
                    ErrorCode::NETWORK_EXCEPTION
                    | ErrorCode::NOT_LEADER_OR_FOLLOWER
                    | ErrorCode::NOT_ENOUGH_REPLICAS
                    | ErrorCode::NOT_COORDINATOR
                    | ErrorCode::COORDINATOR_NOT_AVAILABLE
                    | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
                    | ErrorCode::CONCURRENT_TRANSACTIONS,
                ) if self.sim.now() < deadline => self.sleep(SECOND / 10).await,
                outcome => return outcome,
            }
        }
    }

    /// The group's offset for partition 0.
    pub fn offset(&self, require_stable: bool) -> Result<i64, ErrorCode> {
        let fetch = move |shard: Rc<Shard>, _| async move {
            let topic =
                OffsetFetchRequestTopics { name: TOPIC.into(), partition_indexes: vec![0], ..Default::default() };
            let request =
                OffsetFetchRequestGroup { group_id: GROUP.into(), topics: Some(vec![topic]), ..Default::default() };
            let found = groups::fetch_offsets(&shard, request, 9, require_stable).await?.remove(0).partitions.remove(0);
            if found.error_code.is_error() { Err(found.error_code) } else { Ok(found.committed_offset) }
        };
        self.run(self.retrying(|| self.ask((OFFSETS_TOPIC, 0), fetch)))
    }

    /// Starts at once, and is not retried.
    pub fn send(
        &self,
        index: i32,
        records: Bytes,
        version: i16,
        id: Option<&'static str>,
    ) -> impl Future<Output = Result<(), ErrorCode>> + use<> {
        self.ask((TOPIC, index), move |shard, route| {
            let terms = Terms { version, wait_for_all: true, timeout: 30 * SECOND };
            let receipts = produce::start(&shard, [Batch { route, records }].into(), terms, id.map(Str::from));
            async move { receipts.await.remove(0).stored.map(drop).map_err(|error| error.code()) }
        })
    }
}

impl Producer<'_> {
    /// One record, whose key is `number`.
    pub fn batch(&self, sequence: i32, number: i32) -> Bytes {
        let (mut builder, producer) = (BatchBuilder::new(Compression::None), self.current.get());
        builder.in_transaction(Some(producer));
        builder.producer(producer.id, producer.epoch, sequence);
        builder.push(0, Some(&number.to_be_bytes()), None, &[]).finish()
    }

    /// Starts at once, and is not retried.
    pub fn send(&self, index: i32, sequence: i32, number: i32) -> impl Future<Output = Result<(), ErrorCode>> + use<> {
        self.rig.send(index, self.batch(sequence, number), if self.is_v2 { 12 } else { 11 }, Some(self.id))
    }

    /// Only the older protocol does this.
    pub async fn add(&self, partitions: Vec<(Str, i32)>) -> Result<(), ErrorCode> {
        if self.is_v2 {
            return Ok(());
        }
        self.submit(|| Request::Add { producer: self.current.get(), partitions: partitions.clone(), is_v2: false })
            .await
    }

    /// Writes `number` to each partition of the topic.
    pub async fn write(&self, number: i32) -> Result<(), ErrorCode> {
        self.add(named(TOPIC, 0..3)).await?;
        let write = |index: i32| {
            let sequence = self.sequences[index as usize].replace(self.sequences[index as usize].get() + 1);
            self.rig.retrying(move || self.send(index, sequence, number))
        };
        join_all((0..3).map(write)).await.into_iter().collect()
    }

    pub async fn commit_offset(&self, offset: i64) -> Result<(), ErrorCode> {
        let (id, producer, version) = (self.id, self.current.get(), if self.is_v2 { 5 } else { 4 });
        let commit = move |shard: Rc<Shard>, _| async move {
            let partition = TxnOffsetCommitRequestPartition { committed_offset: offset, ..Default::default() };
            let request = TxnOffsetCommitRequest {
                transactional_id: id.into(),
                group_id: GROUP.into(),
                producer_id: producer.id,
                producer_epoch: producer.epoch,
                topics: vec![TxnOffsetCommitRequestTopic {
                    name: TOPIC.into(),
                    partitions: vec![partition],
                    ..Default::default()
                }],
                ..Default::default()
            };
            let code = groups::commit_in_transaction(&shard, request, version).await.topics[0].partitions[0].error_code;
            assert_ne!(code, ErrorCode::NOT_LEADER_OR_FOLLOWER, "no client retries an offset commit after this");
            if code.is_error() { Err(code) } else { Ok(()) }
        };
        self.rig.retrying(|| self.rig.ask((OFFSETS_TOPIC, 0), commit)).await
    }

    /// Writes `number` to each partition, and as the group's offset.
    pub async fn write_with_offset(&self, number: i32) -> Result<(), ErrorCode> {
        self.write(number).await?;
        self.add(named(OFFSETS_TOPIC, [0])).await?;
        self.commit_offset(number.into()).await
    }

    pub async fn end(&self, is_commit: bool) -> Result<(), ErrorCode> {
        self.submit(|| Request::End { producer: self.current.get(), is_commit, is_v2: self.is_v2 }).await
    }

    pub async fn transact(&self, number: i32, is_commit: bool) -> Result<(), ErrorCode> {
        self.write_with_offset(number).await?;
        self.end(is_commit).await
    }

    async fn submit(&self, request: impl Fn() -> Request) -> Result<(), ErrorCode> {
        let attempt = || {
            let (id, request) = (self.id, request());
            self.rig.ask((TRANSACTIONS_TOPIC, 0), move |shard, _| async move {
                match transactions::submit(&shard, id.into(), request).await {
                    Answer::Producer(producer) => Ok(Some(producer)),
                    Answer::Included { .. } => Ok(None),
                    Answer::Refused(code) => Err(code),
                }
            })
        };
        if let Some(next) = self.rig.retrying(attempt).await?.filter(|next| *next != self.current.get()) {
            self.current.set(next);
            self.sequences.iter().for_each(|sequence| sequence.set(0));
        }
        Ok(())
    }
}

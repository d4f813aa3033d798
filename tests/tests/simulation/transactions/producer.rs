//! A transactional producer of either protocol. It repeats each request until it succeeds or is refused for good.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::OFFSETS_TOPIC;
use bobbin_coordinator::transactions::{Answer, Request};
use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::TxnOffsetCommitRequest;
use bobbin_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use bobbin_protocol::{ErrorCode, PartitionId, Str};
use bobbin_shard::produce::Terms;
use bobbin_shard::{Shard, groups};
use bytes::Bytes;
use futures_util::future::join_all;

use super::{Number, Owner};
use crate::connection::{BACKOFF, Reply};
use crate::coordinators::{Answered, ask_about_group, ask_about_transaction, succeeded};
use crate::ledger::Ledger;
use crate::producer::{ALL, fill, loses_reply, send, to_leader};
use crate::world::World;

/// The first version of Produce whose writes add their own partitions (KIP-890).
const FIRST_OF_V2: i16 = 12;
/// TxnOffsetCommit's versions lie this far below those of Produce that mean the same.
const OFFSET_COMMIT_LAG: i16 = 7;

/// The most that a hasty abort follows its writes by: about a round of replication.
const HASTE: Duration = Duration::from_millis(3);

const REFUSALS_FOR_GOOD: [ErrorCode; 5] = [
    ErrorCode::INVALID_PRODUCER_EPOCH,
    ErrorCode::INVALID_PRODUCER_ID_MAPPING,
    ErrorCode::INVALID_TXN_STATE,
    ErrorCode::PRODUCER_FENCED,
    ErrorCode::TRANSACTION_ABORTABLE,
];

pub struct Producer {
    world: Rc<World>,
    /// A zombie has none, as nothing is due to it.
    name: Option<String>,
    serial: u64,
    pub owner: Rc<Owner>,
    pub timeout: Duration,
    ledgers: Vec<Rc<Ledger>>,
    /// Of Produce.
    version: i16,
    me: ProducerRef,
    sequences: BTreeMap<PartitionId, i32>,
}

/// What a transaction writes to one partition.
struct Share {
    ledger: Rc<Ledger>,
    unacknowledged: VecDeque<Bytes>,
    /// In the older protocol, a partition takes any sequence from a producer that it does not know.
    is_first_alone: bool,
}

impl Producer {
    /// Fences whoever had the id before.
    pub async fn start(
        world: &Rc<World>,
        name: &str,
        owner: &Rc<Owner>,
        ledgers: &[Rc<Ledger>],
    ) -> Result<Producer, ErrorCode> {
        let mut producer = Producer {
            world: world.clone(),
            name: Some(name.to_owned()),
            serial: world.serial(),
            owner: owner.clone(),
            timeout: Duration::from_millis(world.pick([300, 1000, 2500]).unwrap_or_default()),
            ledgers: ledgers.to_vec(),
            version: world.pick([10, 11, 12, 12]).unwrap_or_default(),
            me: ProducerRef { id: -1, epoch: -1 },
            sequences: BTreeMap::new(),
        };
        producer.init(None).await.map(|()| producer)
    }

    /// Gives up whatever is open, under a new epoch (KIP-360).
    pub async fn start_afresh(&mut self) -> Result<(), ErrorCode> {
        self.init(Some(self.me)).await
    }

    /// Writes to some partitions, and perhaps an offset.
    pub async fn write(&mut self, number: Number) -> Result<(), ErrorCode> {
        let (mut shares, has_offset) = self.plan(number).await?;
        let this = &*self;
        let deliveries = shares.iter_mut().map(|share| this.deliver(share));
        join_all(deliveries).await.into_iter().collect::<Result<(), _>>()?;
        if has_offset {
            let epoch = self.retry(async || self.finally(self.send_offset(number)?).await).await?.epochs.into_inner().1;
            self.owner.offset_taken(number, epoch);
        }
        Ok(())
    }

    pub async fn end(&mut self, number: Number, is_commit: bool) -> Result<(), ErrorCode> {
        let request = self.ending(number, is_commit);
        let answer = self.retry(async || self.finally(self.send(&request)?).await).await?;
        let verb = if is_commit { "commit" } else { "abort" };
        self.world.outcomes.learn(number, is_commit, format_args!("the {verb} was acknowledged"));
        self.world.history.count(match (is_commit, self.is_v2()) {
            (true, true) => "commits in version 2",
            (true, false) => "commits in the older protocol",
            (false, _) => "aborts",
        });
        self.report(Ok(()));
        self.go_on_as(answer);
        Ok(())
    }

    /// Has its writes race the markers, from ahead or from behind.
    pub async fn abort_hastily(&mut self, number: Number) -> Result<(), ErrorCode> {
        let (shares, has_offset) = self.plan(number).await?;
        if self.world.one_in(2) {
            drop(self.send(&self.ending(number, false)));
            self.world.sleep_up_to(4 * HASTE).await;
        }
        shares.iter().for_each(|share| drop(self.send_share(share)));
        drop(has_offset.then(|| self.send_offset(number)));
        self.world.sleep_up_to(HASTE).await;
        self.end(number, false).await?;
        // Only a new epoch keeps those writes out of the next transaction.
        if self.is_v2() { Ok(()) } else { Err(ErrorCode::REQUEST_TIMED_OUT) }
    }

    pub fn crash(self, number: Number) {
        drop(self.world.one_in(2).then(|| self.send(&self.ending(number, true))));
        self.world.history.count("abandoned transactions");
    }

    /// Carries on after a pause, deaf to all errors.
    pub async fn linger(mut self, number: Number, pause: Duration) {
        self.name = None;
        self.world.sleep(pause).await;
        let is_refused = self.write(number).await.is_err() | self.end(number, true).await.is_err();
        self.world.history.add("refused zombies", is_refused.into());
    }

    fn is_v2(&self) -> bool {
        self.version >= FIRST_OF_V2
    }

    async fn init(&mut self, current: Option<ProducerRef>) -> Result<(), ErrorCode> {
        let request = Request::Init { timeout_ms: self.timeout.as_millis() as i32, current };
        let answer = self.retry(async || self.send(&request)?.in_time(&self.world).await).await?;
        self.go_on_as(answer);
        Ok(())
    }

    fn go_on_as(&mut self, answer: Answer) {
        let Answer::Producer(producer) = answer else { panic!("{} got {answer:?}, not its epoch", self.owner.id) };
        self.owner.give(&self.world, producer, self.serial);
        if std::mem::replace(&mut self.me, producer) != producer {
            self.sequences.clear();
        }
    }

    /// Chooses the batches, and whether there is an offset. In the older protocol, it adds their partitions.
    async fn plan(&mut self, number: Number) -> Result<(Vec<Share>, bool), ErrorCode> {
        let mut ledgers = self.ledgers.clone();
        self.world.rng().shuffle(&mut ledgers);
        ledgers.truncate(self.world.rng().usize(1..=ledgers.len()));
        let has_offset = self.world.one_in(2);
        tracing::trace!("{} writes {number} as {:?}, in version {}", self.owner.id, self.me, self.version);
        if !self.is_v2() {
            let mut partitions: Vec<_> = ledgers.iter().map(|ledger| (ledger.topic.clone(), ledger.id.index)).collect();
            partitions.extend(has_offset.then(|| (Str::from(OFFSETS_TOPIC), 0)));
            let request = Request::Add { producer: self.me, partitions, is_v2: false };
            self.retry(async || self.send(&request)?.in_time(&self.world).await).await?;
        }
        Ok((ledgers.into_iter().map(|ledger| self.build(ledger, number)).collect(), has_offset))
    }

    fn build(&mut self, ledger: Rc<Ledger>, number: Number) -> Share {
        let is_v2 = self.is_v2();
        let (sequence, mut next) = (self.sequences.entry(ledger.id).or_default(), ledger.new_writer());
        let (first, mut unacknowledged) = (*sequence, VecDeque::new());
        for _ in 0..self.world.rng().u8(1..=2) {
            let mut builder = BatchBuilder::new(Compression::None);
            builder.in_transaction(Some(self.me)).producer(self.me.id, self.me.epoch, *sequence);
            unacknowledged.push_back(fill(&self.world, builder, &mut next, Some(number)));
            *sequence = first + next.number as i32;
        }
        Share { ledger, unacknowledged, is_first_alone: first == 0 && !is_v2 }
    }

    async fn deliver(&self, share: &mut Share) -> Result<(), ErrorCode> {
        self.retry(async || {
            while !share.unacknowledged.is_empty() {
                for reply in self.send_share(share)? {
                    reply.in_time(&self.world).await?;
                    loses_reply(&self.world)?;
                    share.unacknowledged.pop_front();
                    share.is_first_alone = false;
                }
            }
            Ok(())
        })
        .await
    }

    fn send_share(&self, share: &Share) -> Result<Vec<Reply<()>>, ErrorCode> {
        let (connection, terms) = (to_leader(&self.world, &share.ledger)?, Terms { version: self.version, ..ALL });
        let batches = share.unacknowledged.iter().take(if share.is_first_alone { 1 } else { usize::MAX });
        let id = Some(&self.owner.id);
        Ok(batches.map(|batch| send(&self.world, &share.ledger, &connection, batch.clone(), terms, id)).collect())
    }

    fn send_offset(&self, number: Number) -> Result<Reply<Answered<()>>, ErrorCode> {
        let partitions = vec![TxnOffsetCommitRequestPartition { committed_offset: number.0, ..Default::default() }];
        let topic = TxnOffsetCommitRequestTopic { name: self.owner.topic.clone(), partitions, ..Default::default() };
        let request = TxnOffsetCommitRequest {
            transactional_id: self.owner.id.clone(),
            group_id: self.owner.id.clone(),
            producer_id: self.me.id,
            producer_epoch: self.me.epoch,
            topics: vec![topic],
            ..Default::default()
        };
        let version = self.version - OFFSET_COMMIT_LAG;
        ask_about_group(&self.world, &self.owner.id, async move |shard: &Shard| {
            succeeded(groups::commit_in_transaction(shard, request, version).await.topics[0].partitions[0].error_code)
        })
    }

    fn ending(&self, number: Number, is_commit: bool) -> Request {
        if self.owner.has_fenced(self.me) {
            self.world.outcomes.learn(number, false, "a successor had fenced its producer");
        } else if is_commit {
            self.world.outcomes.allow_commit(number);
        }
        Request::End { producer: self.me, is_commit, is_v2: self.is_v2() }
    }

    fn send(&self, request: &Request) -> Result<Reply<Answer>, ErrorCode> {
        ask_about_transaction(&self.world, &self.owner.id, request.clone())
    }

    /// For a request with no sequence. In the older protocol, a late copy would count for the next transaction, and
    /// that would be no fault of the cluster's.
    async fn finally<T>(&self, reply: Reply<T>) -> Result<T, ErrorCode> {
        if self.is_v2() { reply.in_time(&self.world).await } else { reply.however_late().await }
    }

    async fn retry<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T, ErrorCode>) -> Result<T, ErrorCode> {
        loop {
            let code = match attempt().await.and_then(|answer| loses_reply(&self.world).map(|()| answer)) {
                Ok(answer) => return Ok(answer),
                Err(code) => code,
            };
            self.report(Err(code));
            if REFUSALS_FOR_GOOD.contains(&code) {
                return Err(code);
            }
            self.world.sleep_up_to(BACKOFF).await;
        }
    }

    fn report(&self, outcome: Result<(), ErrorCode>) {
        self.name.iter().for_each(|name| self.world.report(name, &outcome));
    }
}

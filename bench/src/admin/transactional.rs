//! A blocking producer of transactions, by version 2 of the protocol (KIP-890).

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bobbin_protocol::Str;
use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use bobbin_protocol::messages::{EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest, ProduceRequest};

use super::{ANSWERED_WITHIN, Admin, Node, REQUEST_TIMEOUT_MS, SERVED_WITHIN, Topic, accepted, address, retry};

const TRANSACTION_KEY: i8 = 1;
const TRANSACTION_TIMEOUT_MS: i32 = 60_000;
const FIRST_END_VERSION_WITH_BUMP: i16 = 5;

pub struct TransactionalProducer {
    id: Str,
    producer: ProducerRef,
    coordinator: Node,
    topic: Topic,
    /// Each with the partitions that it leads.
    leaders: Vec<(Node, Vec<i32>)>,
}

impl TransactionalProducer {
    /// The topic's name is also the transactional id.
    pub fn new(admin: &mut Admin, topic: &str) -> Result<Self> {
        let (id, topic) = (Str::copy_from(topic), admin.describe(topic)?);
        let (coordinator, producer) = retry(SERVED_WITHIN, || init(admin, &id)).context("cannot begin transactions")?;
        ensure!(coordinator.version::<EndTxnRequest>()? >= FIRST_END_VERSION_WITH_BUMP, "the broker lacks KIP-890");
        let leaders = topic.by_leader(|_| true).into_iter().map(|(leader, led)| Ok((admin.open(leader)?, led)));
        let leaders = leaders.collect::<Result<_>>()?;
        Ok(Self { id, producer, coordinator, topic, leaders })
    }

    /// Writes `value` to every partition, commits, and gives the offsets that the records got.
    pub fn transact(&mut self, value: &[u8]) -> Result<Vec<i64>> {
        let now_ms = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64;
        let mut batch = BatchBuilder::new(Compression::None);
        // Each transaction has an epoch of its own, and so starts at sequence 0.
        batch.in_transaction(Some(self.producer)).producer(self.producer.id, self.producer.epoch, 0);
        let batch = batch.push(now_ms, None, Some(value), &[]).finish();
        let offsets = retry(ANSWERED_WITHIN, || self.produce(&batch))?;
        self.producer = retry(ANSWERED_WITHIN, || self.commit())?;
        Ok(offsets)
    }

    /// A leader that has the batch already answers as it did the first time.
    fn produce(&mut self, batch: &bytes::Bytes) -> Result<Vec<i64>> {
        for (leader, led) in &mut self.leaders {
            let data = |&index| PartitionProduceData { index, records: Some(batch.clone().into()) };
            let (name, partition_data) = (self.topic.name.clone(), led.iter().map(data).collect());
            leader.send(&ProduceRequest {
                transactional_id: Some(self.id.clone()),
                acks: -1,
                timeout_ms: REQUEST_TIMEOUT_MS,
                topic_data: vec![TopicProduceData { name, topic_id: self.topic.id, partition_data }],
            })?;
        }
        let responses = self.leaders.iter_mut().map(|(leader, _)| leader.receive::<ProduceRequest>());
        let topics = responses.collect::<Result<Vec<_>>>()?.into_iter().flat_map(|response| response.responses);
        let answers = topics.flat_map(|topic| topic.partition_responses);
        answers.map(|answer| accepted(answer.error_code, None).map(|()| answer.base_offset)).collect()
    }

    fn commit(&mut self) -> Result<ProducerRef> {
        let ProducerRef { id: producer_id, epoch: producer_epoch } = self.producer;
        let request = EndTxnRequest { transactional_id: self.id.clone(), producer_id, producer_epoch, committed: true };
        let response = self.coordinator.call(&request)?;
        accepted(response.error_code, None)?;
        Ok(ProducerRef { id: response.producer_id, epoch: response.producer_epoch })
    }
}

fn init(admin: &mut Admin, id: &Str) -> Result<(Node, ProducerRef)> {
    let find =
        FindCoordinatorRequest { key_type: TRANSACTION_KEY, coordinator_keys: vec![id.clone()], ..Default::default() };
    let found = admin.call(&admin.bootstrap.clone(), &find)?.coordinators.pop().context("the answer is empty")?;
    accepted(found.error_code, found.error_message.as_deref())?;
    let mut coordinator = admin.open(&address(&found.host, found.port))?;
    let response = coordinator.call(&InitProducerIdRequest {
        transactional_id: Some(id.clone()),
        transaction_timeout_ms: TRANSACTION_TIMEOUT_MS,
        ..Default::default()
    })?;
    accepted(response.error_code, None)?;
    Ok((coordinator, ProducerRef { id: response.producer_id, epoch: response.producer_epoch }))
}

//! Counts what a real broker spends on a fixed series of requests.
//!
//! A step is a produce and then a fetch of the same records. Each request is sent only once the broker is asleep, so
//! nothing is ever batched by luck, and the counts do not depend on how fast either side runs.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bobbin_client::Connection;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use bobbin_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use bobbin_protocol::messages::{FetchRequest, InitProducerIdRequest, ProduceRequest};
use bobbin_protocol::{ErrorCode, Request, Str};
use bytes::Bytes;

use super::process::{Totals, wait_until_asleep};
use crate::compare::{Broker, Site};
use crate::report::model::{Metric, Row, Run};
use crate::workload::Workload;

pub const ROW_PREFIX: &str = "lock-step/";

/// Timers and stalls only ever add to a count, so the lesser of two fresh brokers is taken.
const ROUNDS: usize = 2;
const WARM_UP_STEPS: u32 = 10;
/// The last versions that take a topic by its name.
const PRODUCE_VERSION: i16 = 12;
const FETCH_VERSION: i16 = 12;
const INIT_PRODUCER_ID_VERSION: i16 = 4;

#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    /// Each request has a batch for every one.
    partitions: u32,
    records_per_batch: u32,
    record_bytes: usize,
    /// Few enough to end long before a checkpoint falls due by the clock, on a busy machine too.
    steps: u32,
}

const SHAPES: [Shape; 4] = [
    Shape { name: "small", partitions: 1, records_per_batch: 1, record_bytes: 100, steps: 200 },
    Shape { name: "batched", partitions: 1, records_per_batch: 150, record_bytes: 100, steps: 200 },
    Shape { name: "wide", partitions: 16, records_per_batch: 1, record_bytes: 1024, steps: 200 },
    Shape { name: "bulk", partitions: 2, records_per_batch: 128, record_bytes: 1024, steps: 100 },
];

/// A new journal fills its files with zeros as it grows, which a broker in service no longer does.
const GROW_JOURNAL: Shape =
    Shape { name: "grow", partitions: 1, records_per_batch: 1, record_bytes: 100_000, steps: 200 };

pub fn records_per_step(workload: &Workload) -> f64 {
    (f64::from(workload.batches_per_request) * f64::from(workload.records_per_batch)).max(1.0)
}

pub fn count(site: &Site, program: &Path, subject: &str) -> Result<Vec<Row>> {
    let row = |shape: Shape| {
        let (id, mut run) = (format!("{ROW_PREFIX}{}", shape.name), Run { subject: subject.into(), ..Run::default() });
        for _ in 0..ROUNDS {
            for (metric, count) in round(&site.start(program)?, shape).with_context(|| format!("cannot count {id}"))? {
                run.figures.entry(metric).and_modify(|least| *least = least.min(count)).or_insert(count);
            }
        }
        let title = format!("{}, in lock step", shape.name);
        Ok(Row { id, title, workload: Some(shape.workload()), runs: vec![run], ..Row::default() })
    };
    SHAPES.into_iter().map(row).collect()
}

fn round(broker: &Broker, shape: Shape) -> Result<[(Metric, f64); 3]> {
    Client::new(broker, GROW_JOURNAL)?.fill()?;
    let mut client = Client::new(broker, shape)?;
    client.take_steps(WARM_UP_STEPS)?;
    let before = Totals::at_rest(broker)?;
    client.take_steps(shape.steps)?;
    let after = Totals::at_rest(broker)?;
    let records = f64::from(shape.steps) * records_per_step(&shape.workload());
    let disk_bytes = (after.disk_bytes - before.disk_bytes) / records;
    ensure!(
        disk_bytes >= shape.record_bytes as f64,
        "fewer bytes reached a disk than were produced, as on a tmpfs: give a --work-dir on a disk"
    );
    Ok([
        (Metric::AllocationsPerRecord, (after.allocations - before.allocations) / records),
        (Metric::SystemCallsPerRecord, (after.system_calls - before.system_calls) / records),
        (Metric::DiskBytesPerRecord, disk_bytes),
    ])
}

impl Shape {
    fn workload(self) -> Workload {
        Workload {
            name: self.name.to_owned(),
            partitions_per_topic: self.partitions,
            batches_per_request: self.partitions,
            records_per_batch: self.records_per_batch,
            record_bytes: self.record_bytes,
            in_flight: 1,
            ..Workload::default()
        }
    }
}

/// An idempotent producer and a consumer of one new topic.
struct Client<'a> {
    broker: &'a Broker,
    connection: Connection,
    shape: Shape,
    topic: Str,
    producer: (i64, i16),
    /// Of every partition. It is also the next sequence number.
    end_offset: i32,
}

impl<'a> Client<'a> {
    fn new(broker: &'a Broker, shape: Shape) -> Result<Client<'a>> {
        broker.create_topic(shape.name, shape.partitions, &[])?;
        let mut connection = Connection::connect(broker.bootstrap())?;
        let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        let reply = connection.call(&request, INIT_PRODUCER_ID_VERSION)?;
        ensure!(reply.error_code == ErrorCode::NONE, "the broker gave no producer id: {:?}", reply.error_code);
        let producer = (reply.producer_id, reply.producer_epoch);
        Ok(Client { broker, connection, shape, topic: shape.name.into(), producer, end_offset: 0 })
    }

    fn take_steps(&mut self, steps: u32) -> Result<()> {
        for _ in 0..steps {
            let batch = self.batch();
            self.produce(&batch)?;
            self.fetch(batch.len())?;
            self.end_offset += self.shape.records_per_batch.cast_signed();
        }
        Ok(())
    }

    fn fill(&mut self) -> Result<()> {
        for _ in 0..self.shape.steps {
            self.produce(&self.batch())?;
            self.end_offset += self.shape.records_per_batch.cast_signed();
        }
        Ok(())
    }

    /// Its records have no timestamp, so they have no age for retention to act on.
    fn batch(&self) -> Bytes {
        let (mut builder, value) = (BatchBuilder::new(Compression::None), vec![b'v'; self.shape.record_bytes]);
        builder.producer(self.producer.0, self.producer.1, self.end_offset);
        for _ in 0..self.shape.records_per_batch {
            builder.push(-1, None, Some(&value), &[]);
        }
        builder.finish()
    }

    fn produce(&mut self, batch: &Bytes) -> Result<()> {
        let partition = |index| PartitionProduceData { index, records: Some(batch.clone().into()) };
        let partition_data = (0..self.shape.partitions.cast_signed()).map(partition).collect();
        let topic_data = vec![TopicProduceData { name: self.topic.clone(), partition_data, ..Default::default() }];
        let request = ProduceRequest { transactional_id: None, acks: -1, timeout_ms: 30_000, topic_data };
        let reply = self.call(&request, PRODUCE_VERSION)?;
        let answers = reply.responses.iter().flat_map(|topic| &topic.partition_responses);
        let expected = (ErrorCode::NONE, self.end_offset.into());
        let stored = answers.filter(|answer| (answer.error_code, answer.base_offset) == expected).count();
        ensure!(stored == self.shape.partitions as usize, "a produce failed: {reply:?}");
        Ok(())
    }

    fn fetch(&mut self, batch_bytes: usize) -> Result<()> {
        let from =
            FetchPartition { fetch_offset: self.end_offset.into(), partition_max_bytes: 1 << 20, ..Default::default() };
        let partitions =
            (0..self.shape.partitions.cast_signed()).map(|partition| FetchPartition { partition, ..from.clone() });
        let topics =
            vec![FetchTopic { topic: self.topic.clone(), partitions: partitions.collect(), ..Default::default() }];
        let reply =
            self.call(&FetchRequest { max_wait_ms: 500, min_bytes: 1, topics, ..Default::default() }, FETCH_VERSION)?;
        let answers = reply.responses.iter().flat_map(|topic| &topic.partitions);
        let whole = answers.filter_map(|answer| answer.records.as_ref()).filter(|records| records.len() == batch_bytes);
        ensure!(whole.count() == self.shape.partitions as usize, "a fetch missed records: {reply:?}");
        Ok(())
    }

    fn call<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response> {
        wait_until_asleep(self.broker)?;
        Ok(self.connection.call(request, version)?)
    }
}

//! Requests for the first partition of a topic, in halves, so that many can be in flight.

use anyhow::{Context, Result, ensure};
use bobbin_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use bobbin_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use bobbin_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use bobbin_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use bobbin_protocol::messages::{DeleteRecordsRequest, FetchRequest, ListOffsetsRequest, ProduceRequest};
use bobbin_protocol::{ErrorCode, batch};
use bytes::Bytes;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::admin::{Node, Topic};
use crate::compare::{Broker, PATIENCE};

const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;

pub fn connect(broker: &Broker) -> Result<Node> {
    Node::connect(broker.bootstrap(), &broker.security())
}

/// Raises this process's limit on open files as far as it may. A broker gives half of the same limit to connections.
pub fn allow_connections(count: u32) -> Result<()> {
    let ((_, most), needed) = (getrlimit(Resource::RLIMIT_NOFILE)?, 2 * u64::from(count));
    ensure!(needed <= most, "this takes {needed} open files, and `ulimit -Hn` is {most}; raise it, or lower --size");
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}

pub fn create_topic(broker: &Broker, name: &str, partitions: u32, configs: &[(&str, &str)]) -> Result<Topic> {
    broker.create_topic(name, partitions, configs)?;
    broker.admin()?.describe(name)
}

pub fn accepted(what: &str, code: ErrorCode) -> Result<()> {
    ensure!(!code.is_error(), "{what} was answered with {code}");
    Ok(())
}

pub fn send_produce(node: &mut Node, topic: &Topic, batch: Bytes) -> Result<()> {
    let partition_data = vec![PartitionProduceData { index: 0, records: Some(batch.into()) }];
    let topic_data = vec![TopicProduceData { name: topic.name.clone(), topic_id: topic.id, partition_data }];
    node.send(&ProduceRequest { acks: -1, timeout_ms: TIMEOUT_MS, topic_data, ..Default::default() })
}

/// The batch's offset.
pub fn produced(node: &mut Node) -> Result<i64> {
    let topics = node.receive::<ProduceRequest>()?.responses;
    let answer = topics.first().and_then(|topic| topic.partition_responses.first()).context("the answer is empty")?;
    accepted("a produce", answer.error_code).map(|()| answer.base_offset)
}

/// Asks for the one batch that holds `offset`, and waits for it if need be.
pub fn send_fetch(node: &mut Node, topic: &Topic, offset: i64) -> Result<()> {
    let partitions = vec![FetchPartition { fetch_offset: offset, partition_max_bytes: 1, ..Default::default() }];
    let topics = vec![FetchTopic { topic: topic.name.clone(), topic_id: topic.id, partitions }];
    node.send(&FetchRequest { max_wait_ms: TIMEOUT_MS, min_bytes: 1, topics, ..Default::default() })
}

/// Fails unless the answer begins with the batch that holds `offset`.
pub fn fetched(node: &mut Node, offset: i64) -> Result<()> {
    let topics = node.receive::<FetchRequest>()?.responses;
    let answer = topics.into_iter().flat_map(|topic| topic.partitions).next().context("the answer is empty")?;
    accepted("a fetch", answer.error_code)?;
    let bytes = answer.records.unwrap_or_default().into_bytes();
    let (first, _) = batch::batches(&bytes).next().with_context(|| format!("a fetch of {offset} gave nothing"))??;
    let offsets = first.base_offset.0..=first.last_offset().0;
    ensure!(offsets.contains(&offset), "a fetch of offset {offset} gave {offsets:?}");
    Ok(())
}

/// `timestamp` may be one of the protocol's special values.
pub fn list_offset(node: &mut Node, topic: &Topic, timestamp: i64) -> Result<i64> {
    let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: topic.name.clone(), partitions }];
    let request = ListOffsetsRequest { replica_id: -1, topics, timeout_ms: TIMEOUT_MS, ..Default::default() };
    let topics = node.call(&request)?.topics;
    let answer = topics.first().and_then(|topic| topic.partitions.first()).context("the answer is empty")?;
    accepted("a search by time", answer.error_code).map(|()| answer.offset)
}

pub fn delete_records(node: &mut Node, topic: &Topic, offset: i64) -> Result<()> {
    let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset }];
    let topics = vec![DeleteRecordsTopic { name: topic.name.clone(), partitions }];
    let topics = node.call(&DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS })?.topics;
    let answer = topics.first().and_then(|topic| topic.partitions.first()).context("the answer is empty")?;
    accepted("a deletion of records", answer.error_code)
}

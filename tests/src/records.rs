//! Producing and fetching in one line, for tests that are about something else.

use std::ops::ControlFlow;
use std::time::{SystemTime, UNIX_EPOCH};

use bobbin_client::Connection;
use bobbin_protocol::batch::{BatchBuilder, Compression, batches, for_each_record, verify_crc};
use bobbin_protocol::messages::fetch_request::{FetchPartition, FetchRequest, FetchTopic};
use bobbin_protocol::messages::fetch_response::PartitionData;
use bobbin_protocol::messages::produce_request::{PartitionProduceData, ProduceRequest, TopicProduceData};
use bobbin_protocol::messages::produce_response::PartitionProduceResponse;
use bobbin_protocol::{ErrorCode, Offset};
use bytes::Bytes;

use crate::topic::TestTopic;
use crate::wait::PATIENCE;

pub const PRODUCE_VERSION: i16 = 12;
pub const FETCH_VERSION: i16 = 12;

/// What clients ask for by default.
const PARTITION_FETCH_BYTES: i32 = 1 << 20;
/// More than any test puts in one batch.
const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

/// A record as a consumer sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consumed {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("a clock past 1970").as_millis() as i64
}

/// An uncompressed batch of records without keys, stamped with the present time.
pub fn batch_of(values: &[impl AsRef<[u8]>]) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    for value in values {
        builder.push(now_ms(), None, Some(value.as_ref()), &[]);
    }
    builder.finish()
}

/// With `acks=all`. It has the topic's name and its id, so it is good at any version.
pub fn produce_request(topic: &TestTopic, partition: i32, batch: Bytes) -> ProduceRequest {
    let partition_data = vec![PartitionProduceData { index: partition, records: Some(batch.into()) }];
    let topic_data = vec![TopicProduceData { name: topic.name.clone(), topic_id: topic.id, partition_data }];
    ProduceRequest { acks: -1, timeout_ms: PATIENCE.as_millis() as i32, topic_data, ..Default::default() }
}

/// Returns the partition's answer, whether it is an error or not.
pub fn produce_batch(
    connection: &mut Connection,
    topic: &TestTopic,
    partition: i32,
    batch: Bytes,
) -> PartitionProduceResponse {
    let mut response = connection.call(&produce_request(topic, partition, batch), PRODUCE_VERSION).expect("Produce");
    response.responses.remove(0).partition_responses.remove(0)
}

/// Appends one batch, which must be accepted, and returns its base offset.
#[track_caller]
pub fn produce(connection: &mut Connection, topic: &TestTopic, partition: i32, values: &[impl AsRef<[u8]>]) -> i64 {
    let answer = produce_batch(connection, topic, partition, batch_of(values));
    assert_eq!(answer.error_code, ErrorCode::NONE, "producing to {}-{partition}", topic.name);
    answer.base_offset
}

/// Without a session and without waiting. It has the topic's name and its id, so it is good at any version.
pub fn fetch_request(topic: &TestTopic, partition: i32, fetch_offset: i64) -> FetchRequest {
    let wanted =
        FetchPartition { partition, fetch_offset, partition_max_bytes: PARTITION_FETCH_BYTES, ..Default::default() };
    let topics = vec![FetchTopic { topic: topic.name.clone(), topic_id: topic.id, partitions: vec![wanted] }];
    FetchRequest { topics, ..Default::default() }
}

/// Returns the partition's answer, whether it is an error or not.
pub fn fetch(connection: &mut Connection, topic: &TestTopic, partition: i32, offset: i64) -> PartitionData {
    let mut response = connection.call(&fetch_request(topic, partition, offset), FETCH_VERSION).expect("Fetch");
    response.responses.remove(0).partitions.remove(0)
}

/// The records in a fetch's answer, with checksums verified. Kafka may cut the last batch short: that one is left out.
pub fn records_in(answer: &PartitionData) -> Vec<Consumed> {
    let bytes = answer.records.clone().map(|records| records.into_bytes()).unwrap_or_default();
    let mut consumed = Vec::new();
    for (_, batch) in batches(&bytes).map_while(Result::ok) {
        verify_crc(batch).expect("a fetched batch's checksum");
        let walked = for_each_record(batch, MAX_DECOMPRESSED_BYTES, |record| {
            let Offset(offset) = record.offset;
            let (key, value) = (record.key.map(<[u8]>::to_vec), record.value.map(<[u8]>::to_vec));
            consumed.push(Consumed { offset, timestamp: record.timestamp, key, value });
            ControlFlow::Continue(())
        });
        walked.expect("a fetched batch's records");
    }
    consumed
}

/// Every record from offset 0 to the high watermark.
#[track_caller]
pub fn consume_all(connection: &mut Connection, topic: &TestTopic, partition: i32) -> Vec<Consumed> {
    let mut consumed: Vec<Consumed> = Vec::new();
    loop {
        let next = consumed.last().map_or(0, |record| record.offset + 1);
        let answer = fetch(connection, topic, partition, next);
        assert_eq!(answer.error_code, ErrorCode::NONE, "fetching {}-{partition} at {next}", topic.name);
        if next >= answer.high_watermark {
            return consumed;
        }
        let records = records_in(&answer);
        assert_eq!(records.first().map(|record| record.offset), Some(next), "in {}-{partition}", topic.name);
        consumed.extend(records);
    }
}

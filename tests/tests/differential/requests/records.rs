//! Requests that write and read records.

use std::ops::ControlFlow;

use bobbin_protocol::batch::{BatchBuilder, BatchHeader, Compression, batches, for_each_record, verify_crc};
use bobbin_protocol::messages::describe_producers_request::TopicRequest;
use bobbin_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use bobbin_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use bobbin_protocol::messages::*;
use bobbin_protocol::{LeaderEpoch, Offset, Records, Str};
use bobbin_tests::records::batch_of;
use bytes::Bytes;

use super::{Draw, HOUR_MS, Named, logs};
use crate::broker::TIMEOUT_MS;
use crate::pair::Exchange;
use crate::value::Value;

const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
/// Neither broker checks that it gave an id out, so both can be sent the same.
const PRODUCER_IDS: [i64; 2] = [1 << 40, 1 << 41];
/// More than any log here holds.
const PLENTY_BYTES: i32 = 1 << 24;
/// Well over the lower `max.message.bytes` that is drawn, whichever broker compresses it.
const LARGE_VALUE_BYTES: usize = 3000;
const FIRST_VERSION_WITH_ZSTD: i16 = 7;

pub fn init_producer_id(draw: &mut Draw) -> Exchange {
    let (producer_id, producer_epoch) = draw.pick(&[(-1, -1), (-1, -1), (PRODUCER_IDS[0], 0), (-1, 0), (5, -1)]);
    let transactional_id = draw.mostly(None, &[Some(Str::default())]);
    draw.send(InitProducerIdRequest { transactional_id, producer_id, producer_epoch, ..Default::default() })
}

pub fn produce(draw: &mut Draw) -> Exchange {
    let usual = draw.pick(&[-1, 1]);
    let (acks, version) = (draw.mostly(usual, &[0, 0, 2, -2]), draw.version::<ProduceRequest>());
    let mut headers = Vec::new();
    let topics = draw.indexes();
    let is_alone = topics.iter().map(|topic| topic.partitions.len()).sum::<usize>() == 1;
    let mut partition = |topic: &Str, index| {
        let exists = draw.pair.topics.get(topic).is_some_and(|&(_, count)| (0..count).contains(&index));
        let records = match batch(draw, topic, index) {
            // Of two faults, the brokers may name different ones.
            _ if !(-1..=1).contains(&acks) => batch_of(&["sound"]),
            batch if version < FIRST_VERSION_WITH_ZSTD && is_zstd(&batch) => batch,
            batch if draw.chance(12) => spoil(draw, &batch, is_alone && exists),
            batch => batch,
        };
        headers.push(BatchHeader::parse(&records).map_or_else(Value::atom, |header| Value::of(&header)));
        PartitionProduceData { index, records: Some(records.into()) }
    };
    let topic = |Named { name, id, partitions }: Named<i32>| {
        let partition_data = partitions.into_iter().map(|index| partition(&name, index)).collect();
        TopicProduceData { name, topic_id: id, partition_data }
    };
    let topic_data = topics.into_iter().map(topic).collect();
    let request = ProduceRequest { transactional_id: None, acks, timeout_ms: TIMEOUT_MS, topic_data };
    let exchange = draw.pair.send_with(&request, version, |broker, request| {
        if acks != 0 {
            return Ok(Value::of(&broker.connection.call(request, version)?));
        }
        // The only answer is whether the connection stays open.
        broker.connection.send_unanswered(request, version)?;
        broker.connection.call(&ApiVersionsRequest::default(), 0).map(|_| Value::atom("an open connection"))
    });
    Exchange { request: format!("{}\n  batches: {}", exchange.request, Value::List(headers)), ..exchange }
}

fn is_zstd(batch: &[u8]) -> bool {
    BatchHeader::parse(batch).is_ok_and(|header| header.compression() == Compression::Zstd)
}

fn batch(draw: &mut Draw, topic: &Str, partition: i32) -> Bytes {
    let mut builder = BatchBuilder::new(draw.pick(&CODECS));
    let mut count = draw.rng.i32(1..4);
    if draw.chance(50) {
        // All of one size, so that a step back in the sequence repeats a batch.
        count = draw.mostly(2, &[1]);
        let id = draw.pick(&PRODUCER_IDS);
        let (epoch, next) = producer_state(draw, topic, partition, id);
        let usual = draw.pick(&[(epoch, next), (epoch, next), (epoch, next), (epoch, next.saturating_sub(2).max(0))]);
        let back = next.saturating_sub(2 * draw.rng.i32(2..8)).max(0);
        let odd = [(epoch, back), (epoch, next.wrapping_add(1)), (epoch + 1, 0), (epoch + 1, next), (epoch - 1, next)];
        let (epoch, sequence) = if draw.chance(75) { usual } else { draw.pick(&odd) };
        // Kafka takes a batch without an epoch, but cannot recompress it.
        let epoch = epoch.max(if draw.pair.recompresses { 0 } else { -1 });
        builder.producer(id, epoch, draw.mostly(sequence, &[-1, i32::MAX]));
    }
    for _ in 0..count {
        let usual = draw.timestamp();
        let timestamp = if draw.chance(97) { usual } else { draw.pick(&[-1, usual + 5 * HOUR_MS]) };
        let key = draw.mostly(Some(&b"key"[..]), &[None, Some(b"")]);
        let length = if draw.chance(97) { draw.rng.usize(..20) } else { LARGE_VALUE_BYTES };
        let value: Vec<u8> = (0..length).map(|_| draw.rng.u8(..)).collect();
        let headers = [("name", Some(&b"value"[..])), ("", None)];
        builder.push(timestamp, key, draw.mostly(Some(&value), &[None]), &headers[..draw.pick(&[0, 0, 1, 2])]);
    }
    builder.finish()
}

/// The producer's epoch and next sequence, as Kafka has them.
fn producer_state(draw: &mut Draw, topic: &Str, partition: i32, id: i64) -> (i16, i32) {
    let topics = vec![TopicRequest { name: topic.clone(), partition_indexes: vec![partition] }];
    let answer = draw.pair.kafka.ask(&DescribeProducersRequest { topics }, 0);
    let state = answer.topics[0].partitions[0].active_producers.iter().find(|state| state.producer_id == id);
    state.map_or((0, 0), |state| (state.producer_epoch as i16, state.last_sequence.checked_add(1).unwrap_or(0)))
}

/// Makes one thing wrong, or odd. For an unknown magic Kafka refuses the whole request, so that needs a batch alone.
fn spoil(draw: &mut Draw, batch: &[u8], is_alone: bool) -> Bytes {
    const MAGIC_AT: usize = 16;
    const CRC_AT: usize = 17;
    const LOG_APPEND_TIME: i16 = 0x08;
    const CONTROL: i16 = 0x20;
    let (mut bytes, mut header) = (batch.to_vec(), BatchHeader::parse(batch).expect("a batch just built"));
    if draw.chance(60) {
        match draw.rng.u8(..9) {
            0 => header.base_offset = Offset(5),
            1 => header.leader_epoch = LeaderEpoch(7),
            2 => header.attributes |= CONTROL,
            3 => header.attributes |= LOG_APPEND_TIME,
            4 => header.record_count = draw.pick(&[0, -1, header.record_count + 1]),
            5 => header.last_offset_delta += draw.pick(&[1, -1]),
            6 => header.max_timestamp = -1,
            7 => header.max_timestamp += 100,
            _ => (header.record_count, header.last_offset_delta) = (header.record_count + 1, header.record_count),
        }
        header.seal(&mut bytes);
        return bytes.into();
    }
    match draw.rng.u8(..6) {
        0 => bytes[CRC_AT] ^= 1,
        1 if is_alone => bytes[MAGIC_AT] = draw.pick(&[3, 0xff]),
        2 => bytes.truncate(draw.pick(&[0, 5, 20, batch.len() - 1])),
        3 => bytes.extend_from_slice(batch),
        4 => bytes.extend_from_slice(&batch[..draw.pick(&[3, 30])]),
        _ => *bytes.last_mut().expect("a batch is not empty") ^= 1,
    }
    bytes.into()
}

pub fn fetch(draw: &mut Draw) -> Exchange {
    let topics = draw.partitions(|draw, topic, partition| {
        // Where a limit falls depends on the size of each batch.
        let tight_bytes = if draw.pair.recompresses { 1 } else { draw.rng.i32(60..500) };
        FetchPartition {
            partition,
            current_leader_epoch: draw.leader_epoch(),
            fetch_offset: logs::offset(draw, topic, partition),
            last_fetched_epoch: draw.mostly(-1, &[0, 0, 1]),
            partition_max_bytes: draw.pick(&[PLENTY_BYTES, PLENTY_BYTES, tight_bytes, tight_bytes, 0]),
            ..Default::default()
        }
    });
    let topic = |Named { name, id, partitions }| FetchTopic { topic: name, topic_id: id, partitions };
    let (session_id, session_epoch) = draw.mostly((0, -1), &[(12345, 1), (12345, -1), (0, 3)]);
    let request = FetchRequest {
        max_wait_ms: draw.mostly(0, &[5, -1]),
        min_bytes: draw.pick(&[0, 1, PLENTY_BYTES]),
        max_bytes: draw.mostly(i32::MAX, &[0, 1]),
        isolation_level: draw.pick(&[0, 1]),
        session_id,
        session_epoch,
        topics: topics.into_iter().map(topic).collect(),
        ..Default::default()
    };
    let version = draw.version::<FetchRequest>();
    draw.pair.send_with(&request, version, |broker, request| Ok(opened(broker.connection.call(request, version)?)))
}

/// The response with its batches and their records spelled out, where `Debug` gives only their size.
fn opened(response: FetchResponse) -> Value {
    let mut tree = Value::of(&response);
    for (topic, branch) in response.responses.into_iter().zip(tree.field("responses").items()) {
        for (partition, leaf) in topic.partitions.into_iter().zip(branch.field("partitions").items()) {
            if let Some(bytes) = partition.records.map(Records::into_bytes) {
                // Kafka cuts the last batch short at a limit, and clients skip that part.
                let whole = batches(&bytes).map_while(Result::ok);
                *leaf.field("records") =
                    Value::List(whole.map(|(header, batch)| opened_batch(header, batch)).collect());
            }
        }
    }
    tree
}

fn opened_batch(header: BatchHeader, batch: &[u8]) -> Value {
    let mut records = Vec::new();
    let walk = for_each_record(batch, PLENTY_BYTES as usize, |record| {
        records.push(Value::of(&record));
        ControlFlow::Continue(())
    });
    // A checksum covers clock times, so only its truth can be compared.
    let mut header = Value::of(&header);
    *header.field("crc") = Value::of(&verify_crc(batch).is_ok());
    let fields = [("header", header), ("is_readable", Value::of(&walk.is_ok())), ("records", Value::List(records))];
    Value::Struct("Batch".to_owned(), fields.map(|(name, value)| (name.to_owned(), value)).into())
}

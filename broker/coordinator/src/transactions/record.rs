//! The records of `__transaction_state`, byte for byte as Kafka has them.
//!
//! The key is type 0 and the transactional id. The value, of version 0 or 1, is the id's whole state; null forgets it.

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::transaction_log_value::PartitionsSchema;
use bobbin_protocol::messages::{TransactionLogKey, TransactionLogValue};
use bobbin_protocol::{Message, Reader, Str, Writer};
use bytes::{BufMut, Bytes};

use super::transaction::{LAST_EPOCH, Phase, Transaction};
use crate::records::RecordError;

const KEY_TYPE: i16 = TransactionLogKey::RECORD_TYPE;
const VALUE_VERSION: i16 = 1;
const TRANSACTION_VERSION_2: i16 = 2;

pub(super) fn put_key(out: &mut Vec<u8>, id: &Str) {
    put(out, KEY_TYPE, &TransactionLogKey { transactional_id: id.clone() });
}

pub(super) fn put_value(out: &mut Vec<u8>, transaction: &Transaction) {
    let mut topics: Vec<PartitionsSchema> = Vec::new();
    for (topic, index) in &transaction.partitions {
        match topics.last_mut() {
            Some(last) if last.topic == *topic => last.partition_ids.push(*index),
            _ => topics.push(PartitionsSchema { topic: topic.clone(), partition_ids: vec![*index] }),
        }
    }
    let Transaction { phase, producer, predecessor, next_producer_id, .. } = *transaction;
    let value = TransactionLogValue {
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        previous_producer_id: predecessor.map(|it| it.id).filter(|&id| id != producer.id).unwrap_or(-1),
        next_producer_id: next_producer_id.unwrap_or(-1),
        next_producer_epoch: if next_producer_id.is_some() { 0 } else { -1 },
        client_transaction_version: if transaction.is_v2 { TRANSACTION_VERSION_2 } else { 0 },
        transaction_timeout_ms: transaction.timeout_ms,
        transaction_status: phase.number(),
        transaction_partitions: (phase != Phase::Empty).then_some(topics),
        transaction_last_update_timestamp_ms: transaction.updated_ms,
        transaction_start_timestamp_ms: transaction.start_ms,
    };
    put(out, VALUE_VERSION, &value);
}

fn put(out: &mut Vec<u8>, version: i16, message: &impl Message) {
    let mut writer = Writer::default();
    message.encode(&mut writer, version);
    out.put_i16(version);
    out.put_slice(&writer.into_bytes());
}

pub(super) fn parse_key(bytes: &[u8]) -> Result<Str, RecordError> {
    let unknown = |kind| (kind != KEY_TYPE).then_some(RecordError::UnknownType(kind));
    parse(bytes, unknown).map(|key: TransactionLogKey| key.transactional_id)
}

pub(super) fn parse_value(bytes: &[u8]) -> Result<Transaction, RecordError> {
    let unknown = |version| (!(0..=VALUE_VERSION).contains(&version)).then_some(RecordError::UnknownVersion(version));
    let value: TransactionLogValue = parse(bytes, unknown)?;
    let topics = value.transaction_partitions.iter().flatten();
    Ok(Transaction {
        phase: Phase::numbered(value.transaction_status).ok_or(RecordError::Malformed)?,
        producer: ProducerRef { id: value.producer_id, epoch: value.producer_epoch },
        predecessor: predecessor(&value),
        next_producer_id: Some(value.next_producer_id).filter(|&id| id >= 0),
        timeout_ms: value.transaction_timeout_ms,
        partitions: topics.flat_map(|it| it.partition_ids.iter().map(|&index| (it.topic.clone(), index))).collect(),
        start_ms: value.transaction_start_timestamp_ms,
        updated_ms: value.transaction_last_update_timestamp_ms,
        is_v2: value.client_transaction_version >= TRANSACTION_VERSION_2,
    })
}

/// The format has no field for the previous epoch, but a change of id or an ending of version 2 implies it.
fn predecessor(value: &TransactionLogValue) -> Option<ProducerRef> {
    let (id, epoch, previous_id) = (value.producer_id, value.producer_epoch, value.previous_producer_id);
    if epoch == 0 && previous_id >= 0 && previous_id != id {
        return Some(ProducerRef { id: previous_id, epoch: LAST_EPOCH });
    }
    let has_ended = matches!(Phase::numbered(value.transaction_status)?, Phase::Ending { .. } | Phase::Ended { .. });
    let was_bumped = has_ended && value.client_transaction_version >= TRANSACTION_VERSION_2 && epoch > 0;
    was_bumped.then(|| ProducerRef { id, epoch: epoch - 1 })
}

/// Decodes from a copy, so that nothing keeps the log's buffers alive.
fn parse<M: Message>(bytes: &[u8], refuse: impl Fn(i16) -> Option<RecordError>) -> Result<M, RecordError> {
    let (version, rest) = bytes.split_first_chunk().ok_or(RecordError::Malformed)?;
    let version = i16::from_be_bytes(*version);
    refuse(version).map_or(Ok(()), Err)?;
    M::decode(&mut Reader::new(Bytes::copy_from_slice(rest)), version).map_err(|_| RecordError::Malformed)
}

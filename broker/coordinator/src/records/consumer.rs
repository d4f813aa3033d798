//! The keys of a consumer group's records, and the frame around their values.

use bobbin_protocol::messages::{
    ConsumerGroupCurrentMemberAssignmentValue, ConsumerGroupMemberMetadataValue, ConsumerGroupMetadataValue,
    ConsumerGroupTargetAssignmentMemberValue, ConsumerGroupTargetAssignmentMetadataValue,
};
use bobbin_protocol::{Message, Reader, Str, Writer};
use bytes::{BufMut, Bytes};

use super::RecordError;
use super::fields::{Fields, put_string};

const EPOCH_KEY: i16 = ConsumerGroupMetadataValue::RECORD_TYPE;
const PROFILE_KEY: i16 = ConsumerGroupMemberMetadataValue::RECORD_TYPE;
const TARGET_EPOCH_KEY: i16 = ConsumerGroupTargetAssignmentMetadataValue::RECORD_TYPE;
const TARGET_KEY: i16 = ConsumerGroupTargetAssignmentMemberValue::RECORD_TYPE;
const HOLDING_KEY: i16 = ConsumerGroupCurrentMemberAssignmentValue::RECORD_TYPE;
const VALUE_VERSION: i16 = 0;

/// Which part of a consumer group a record holds. `M` is a member's id.
#[derive(Clone, Copy)]
pub(crate) enum ConsumerKey<M> {
    /// Kafka's ConsumerGroupMetadata.
    Epoch,
    /// ConsumerGroupTargetAssignmentMetadata.
    TargetEpoch,
    /// ConsumerGroupMemberMetadata.
    Profile(M),
    /// ConsumerGroupTargetAssignmentMember.
    Target(M),
    /// ConsumerGroupCurrentMemberAssignment.
    Holding(M),
}

impl ConsumerKey<Str> {
    /// Reads the group's name and the rest of a key, after its type.
    pub(super) fn parse(key_type: i16, mut fields: Fields) -> Result<(Str, ConsumerKey<Str>), RecordError> {
        Ok(match key_type {
            EPOCH_KEY => (fields.string()?, ConsumerKey::Epoch),
            TARGET_EPOCH_KEY => (fields.string()?, ConsumerKey::TargetEpoch),
            PROFILE_KEY => (fields.string()?, ConsumerKey::Profile(fields.string()?)),
            TARGET_KEY => (fields.string()?, ConsumerKey::Target(fields.string()?)),
            HOLDING_KEY => (fields.string()?, ConsumerKey::Holding(fields.string()?)),
            other => return Err(RecordError::UnknownType(other)),
        })
    }
}

impl ConsumerKey<&str> {
    pub fn put(self, out: &mut Vec<u8>, group: &str) {
        let (key_type, member) = match self {
            ConsumerKey::Epoch => (EPOCH_KEY, None),
            ConsumerKey::TargetEpoch => (TARGET_EPOCH_KEY, None),
            ConsumerKey::Profile(member) => (PROFILE_KEY, Some(member)),
            ConsumerKey::Target(member) => (TARGET_KEY, Some(member)),
            ConsumerKey::Holding(member) => (HOLDING_KEY, Some(member)),
        };
        out.put_i16(key_type);
        put_string(out, group);
        member.into_iter().for_each(|member| put_string(out, member));
    }
}

pub(crate) fn encode(value: &impl Message) -> Bytes {
    let mut writer = Writer::default();
    writer.i16(VALUE_VERSION);
    value.encode(&mut writer, VALUE_VERSION);
    writer.into_bytes()
}

/// What it returns shares a copy of `bytes`, so that nothing keeps the log's buffers alive.
pub(crate) fn decode<M: Message>(bytes: &[u8]) -> Result<M, RecordError> {
    let mut reader = Reader::new(Bytes::copy_from_slice(bytes));
    match reader.i16().map_err(|_| RecordError::Malformed)? {
        VALUE_VERSION => M::decode(&mut reader, VALUE_VERSION).map_err(|_| RecordError::Malformed),
        other => Err(RecordError::UnknownVersion(other)),
    }
}

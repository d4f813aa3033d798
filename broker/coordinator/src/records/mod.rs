//! The records of `__consumer_offsets`, byte for byte as Kafka has them.
//!
//! A key starts with its type and a value with its version, each an int16. A null value deletes its key.
//!
//! | key type | key                     | value versions read | written                                   |
//! |----------|-------------------------|---------------------|-------------------------------------------|
//! | 0, 1     | group, topic, partition | 0-4                 | 4; or 1, the only one with an expiry time |
//! | 2        | group                   | 0-4                 | 3                                         |
//! | 3, 6     | group                   | 0                   | 0                                         |
//! | 5, 7, 8  | group, member           | 0                   | 0                                         |
//!
//! Every commit encodes an offset, so offsets are written straight into the outbox and allocate nothing.

mod consumer;
mod fields;

use bobbin_protocol::messages::{GroupMetadataKey, OffsetCommitKey};
use bobbin_protocol::{LeaderEpoch, Offset, Str, TopicId, Uuid};
use bytes::{BufMut, Bytes};

pub(crate) use consumer::{ConsumerKey, decode, encode};
use fields::{Fields, put_bytes, put_flexible_string, put_nullable_string, put_string};

/// A stored string has an int16 length.
pub(crate) const MAX_STRING_BYTES: usize = i16::MAX as usize;

const LEGACY_OFFSET_KEY: i16 = 0;
const OFFSET_KEY: i16 = OffsetCommitKey::RECORD_TYPE;
const GROUP_KEY: i16 = GroupMetadataKey::RECORD_TYPE;
/// The newest version of both values, and the first flexible one.
const FLEXIBLE_VERSION: i16 = 4;
const TOPIC_ID_TAG: u8 = 0;

/// Why a record of `__consumer_offsets` could not be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("its key or value is malformed")]
    Malformed,
    #[error("its key has type {0}, which this release does not know")]
    UnknownType(i16),
    #[error("its value has version {0}, which this release does not know")]
    UnknownVersion(i16),
}

pub(crate) enum Key {
    Offset { group: Str, topic: Str, partition: i32 },
    Group(Str),
    Consumer { group: Str, key: ConsumerKey<Str> },
}

impl Key {
    pub fn parse(bytes: &[u8]) -> Result<Key, RecordError> {
        let mut fields = Fields::new(bytes);
        match fields.i16()? {
            LEGACY_OFFSET_KEY | OFFSET_KEY => {
                Ok(Key::Offset { group: fields.string()?, topic: fields.string()?, partition: fields.i32()? })
            }
            GROUP_KEY => Ok(Key::Group(fields.string()?)),
            other => ConsumerKey::parse(other, fields).map(|(group, key)| Key::Consumer { group, key }),
        }
    }
}

pub(crate) fn put_offset_key(out: &mut Vec<u8>, group: &str, topic: &str, partition: i32) {
    out.put_i16(OFFSET_KEY);
    put_string(out, group);
    put_string(out, topic);
    out.put_i32(partition);
}

pub(crate) fn put_group_key(out: &mut Vec<u8>, group: &str) {
    out.put_i16(GROUP_KEY);
    put_string(out, group);
}

fn open_value(bytes: &[u8]) -> Result<(i16, Fields<'_>), RecordError> {
    let mut fields = Fields::new(bytes);
    let version = fields.i16()?;
    if !(0..=FLEXIBLE_VERSION).contains(&version) {
        return Err(RecordError::UnknownVersion(version));
    }
    fields.flexible = version == FLEXIBLE_VERSION;
    Ok((version, fields))
}

/// A committed offset.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OffsetRecord {
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub metadata: Str,
    pub committed_at_ms: i64,
    /// Set by the retention time of OffsetCommit 2-4.
    pub expires_at_ms: Option<i64>,
    /// The life of the topic that the offset belongs to, where the record says.
    pub topic_id: Option<TopicId>,
}

impl OffsetRecord {
    pub fn parse(bytes: &[u8]) -> Result<OffsetRecord, RecordError> {
        let (version, mut fields) = open_value(bytes)?;
        let mut record = OffsetRecord {
            offset: Offset(fields.i64()?),
            leader_epoch: if version >= 3 { LeaderEpoch(fields.i32()?) } else { LeaderEpoch::UNKNOWN },
            metadata: fields.string()?,
            committed_at_ms: fields.i64()?,
            expires_at_ms: if version == 1 { Some(fields.i64()?).filter(|&at| at != -1) } else { None },
            topic_id: None,
        };
        fields.tagged(|tag, bytes| {
            if tag == usize::from(TOPIC_ID_TAG) {
                record.topic_id = bytes.try_into().ok().map(Uuid).filter(|&id| id != Uuid::ZERO).map(TopicId);
            }
        })?;
        Ok(record)
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        match self.expires_at_ms {
            Some(expires_at_ms) => self.put_expiring(out, expires_at_ms),
            None => self.put_flexible(out),
        }
    }

    fn put_expiring(&self, out: &mut Vec<u8>, expires_at_ms: i64) {
        out.put_i16(1);
        out.put_i64(self.offset.0);
        put_string(out, &self.metadata);
        out.put_i64(self.committed_at_ms);
        out.put_i64(expires_at_ms);
    }

    fn put_flexible(&self, out: &mut Vec<u8>) {
        out.put_i16(FLEXIBLE_VERSION);
        out.put_i64(self.offset.0);
        out.put_i32(self.leader_epoch.0);
        put_flexible_string(out, &self.metadata);
        out.put_i64(self.committed_at_ms);
        out.put_u8(u8::from(self.topic_id.is_some()));
        if let Some(TopicId(Uuid(id))) = &self.topic_id {
            out.put_slice(&[TOPIC_ID_TAG, id.len() as u8]);
            out.put_slice(id);
        }
    }
}

/// A classic group at the end of a rebalance.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GroupRecord {
    pub protocol_type: Str,
    pub generation: i32,
    pub protocol: Option<Str>,
    pub leader: Option<Str>,
    pub state_since_ms: i64,
    pub members: Vec<MemberRecord>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MemberRecord {
    pub id: Str,
    pub instance_id: Option<Str>,
    pub client_id: Str,
    pub client_host: Str,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    pub subscription: Bytes,
    pub assignment: Bytes,
}

impl GroupRecord {
    pub fn parse(bytes: &[u8]) -> Result<GroupRecord, RecordError> {
        let (version, mut fields) = open_value(bytes)?;
        Ok(GroupRecord {
            protocol_type: fields.string()?,
            generation: fields.i32()?,
            protocol: fields.nullable_string()?,
            leader: fields.nullable_string()?,
            state_since_ms: if version >= 2 { fields.i64()? } else { -1 },
            members: (0..fields.length()?)
                .map(|_| MemberRecord::parse(&mut fields, version))
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        out.put_i16(3);
        put_string(out, &self.protocol_type);
        out.put_i32(self.generation);
        put_nullable_string(out, self.protocol.as_deref());
        put_nullable_string(out, self.leader.as_deref());
        out.put_i64(self.state_since_ms);
        out.put_i32(self.members.len() as i32);
        self.members.iter().for_each(|member| member.put(out));
    }
}

impl MemberRecord {
    fn parse(fields: &mut Fields, version: i16) -> Result<MemberRecord, RecordError> {
        let record = MemberRecord {
            id: fields.string()?,
            instance_id: if version >= 3 { fields.nullable_string()? } else { None },
            client_id: fields.string()?,
            client_host: fields.string()?,
            rebalance_timeout_ms: if version >= 1 { fields.i32()? } else { -1 },
            session_timeout_ms: fields.i32()?,
            subscription: fields.bytes()?,
            assignment: fields.bytes()?,
        };
        fields.tagged(|_, _| ())?;
        Ok(record)
    }

    fn put(&self, out: &mut Vec<u8>) {
        put_string(out, &self.id);
        put_nullable_string(out, self.instance_id.as_deref());
        put_string(out, &self.client_id);
        put_string(out, &self.client_host);
        out.put_i32(self.rebalance_timeout_ms);
        out.put_i32(self.session_timeout_ms);
        put_bytes(out, &self.subscription);
        put_bytes(out, &self.assignment);
    }
}

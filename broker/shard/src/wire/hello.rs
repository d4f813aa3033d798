//! The first request and response between two nodes, framed as Kafka's are.
//!
//! ```text
//! hello    = size: i32 | key: i16 | 0: i16 | 0: i32 | -1: i16 | oldest version: u16 | newest version: u16 |
//!            identity | expected node, or -1: i32 | purpose: u8 | from shard: u16 | to shard: u16
//! answer   = size: i32 | 0: i32 | 0: u8 | version: u16 | identity
//!          | size: i32 | 0: i32 | 1 if it may pass, 2 if it will not: u8 | reason: text
//! identity = cluster id: text | node: i32 | folder id: 16 bytes | run id: u64
//! text     = length: u16 | UTF-8
//! ```
//!
//! Every release must be able to read these, so they are not rkyv's. A later one may add fields at the end.

use std::ops::RangeInclusive;

use bobbin_protocol::{NodeId, ShardId, Uuid};
use bytes::{Buf, BufMut, Bytes};

use super::{Identity, Purpose};

/// The versions of all messages between nodes that this release speaks. Two nodes use the newest that both do.
pub(super) const VERSIONS: RangeInclusive<u16> = 1..=1;

/// A node's request to turn a connection into a channel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello {
    pub(super) versions: RangeInclusive<u16>,
    pub(super) from: Identity,
    pub(super) expected: Option<NodeId>,
    pub(super) purpose: Purpose,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Welcome { version: u16, from: Identity },
    Declined { is_fatal: bool, reason: String },
}

impl Hello {
    /// "BB", far above Kafka's API keys.
    pub const KEY: i16 = 0x4242;
    /// For a hello and for its answer, without the size.
    pub const MAX_BYTES: usize = 4000;

    /// Reads a request without its size. `None` if it is no hello.
    pub fn parse(mut request: &[u8]) -> Option<Hello> {
        let bytes = &mut request;
        let (key, _version, _correlation_id, client_id_length) = (
            bytes.try_get_i16().ok()?,
            bytes.try_get_i16().ok()?,
            bytes.try_get_i32().ok()?,
            bytes.try_get_i16().ok()?,
        );
        if key != Hello::KEY || client_id_length != -1 {
            return None;
        }
        let versions = bytes.try_get_u16().ok()?..=bytes.try_get_u16().ok()?;
        let (from, expected) = (take_identity(bytes)?, bytes.try_get_i32().ok()?);
        let purpose = match (bytes.try_get_u8().ok()?, bytes.try_get_u16().ok()?, bytes.try_get_u16().ok()?) {
            (0, ..) => Purpose::Quorum,
            (1, ..) => Purpose::Session,
            (2, from, to) => Purpose::Replication { from: ShardId(from), to: ShardId(to) },
            (3, from, to) => Purpose::Transactions { from: ShardId(from), to: ShardId(to) },
            (4, _, to) => Purpose::Lag { to: ShardId(to) },
            _ => return None,
        };
        Some(Hello { versions, from, expected: (expected >= 0).then_some(NodeId(expected)), purpose })
    }

    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// Where the channel belongs. The node may have no such shard.
    pub fn shard(&self) -> ShardId {
        match self.purpose {
            Purpose::Quorum | Purpose::Session => ShardId::FIRST,
            Purpose::Replication { to, .. } | Purpose::Transactions { to, .. } | Purpose::Lag { to } => to,
        }
    }

    pub(super) fn frame(&self) -> Bytes {
        let (purpose, from) = match self.purpose {
            Purpose::Quorum => (0, ShardId::FIRST),
            Purpose::Session => (1, ShardId::FIRST),
            Purpose::Replication { from, .. } => (2, from),
            Purpose::Transactions { from, .. } => (3, from),
            Purpose::Lag { .. } => (4, ShardId::FIRST),
        };
        framed(|out| {
            out.put_i16(Hello::KEY);
            out.put_i16(0);
            out.put_i32(0);
            out.put_i16(-1);
            out.put_u16(*self.versions.start());
            out.put_u16(*self.versions.end());
            put_identity(out, &self.from);
            out.put_i32(self.expected.map_or(-1, |node| node.0));
            out.put_u8(purpose);
            out.put_u16(from.0);
            out.put_u16(self.shard().0);
        })
    }
}

impl Answer {
    pub fn parse(mut response: &[u8]) -> Option<Answer> {
        let bytes = &mut response;
        match (bytes.try_get_i32().ok()?, bytes.try_get_u8().ok()?) {
            (0, 0) => Some(Answer::Welcome { version: bytes.try_get_u16().ok()?, from: take_identity(bytes)? }),
            (0, kind @ (1 | 2)) => Some(Answer::Declined { is_fatal: kind == 2, reason: take_text(bytes)? }),
            _ => None,
        }
    }

    pub fn frame(&self) -> Bytes {
        framed(|out| {
            out.put_i32(0);
            match self {
                Answer::Welcome { version, from } => {
                    out.put_u8(0);
                    out.put_u16(*version);
                    put_identity(out, from);
                }
                Answer::Declined { is_fatal, reason } => {
                    out.put_u8(1 + u8::from(*is_fatal));
                    put_text(out, reason);
                }
            }
        })
    }
}

fn framed(write: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut body = Vec::new();
    write(&mut body);
    [&(body.len() as u32).to_be_bytes()[..], &body].concat().into()
}

fn put_identity(out: &mut Vec<u8>, identity: &Identity) {
    put_text(out, &identity.cluster_id);
    out.put_i32(identity.node.0);
    out.put_slice(&identity.folder_id.0);
    out.put_u64(identity.run_id);
}

fn take_identity(bytes: &mut &[u8]) -> Option<Identity> {
    Some(Identity {
        cluster_id: take_text(bytes)?,
        node: NodeId(bytes.try_get_i32().ok().filter(|id| *id >= 0)?),
        folder_id: Uuid(bytes.try_get_u128().ok()?.to_be_bytes()),
        run_id: bytes.try_get_u64().ok()?,
    })
}

/// Cuts it short if need be, so that the frame stays within its limit.
fn put_text(out: &mut Vec<u8>, text: &str) {
    let text = &text[..text.floor_char_boundary(Hello::MAX_BYTES / 2)];
    out.put_u16(text.len() as u16);
    out.put_slice(text.as_bytes());
}

/// It ends up in logs, so it must be one line.
fn take_text(bytes: &mut &[u8]) -> Option<String> {
    let length = bytes.try_get_u16().ok()?;
    let text = str::from_utf8(bytes.split_off(..usize::from(length))?).ok()?;
    (!text.contains(char::is_control)).then(|| text.to_owned())
}

//! How stored values become bytes.
//!
//! ```text
//! item = kind: u8 | version: u8 | length: u32, little-endian | rkyv archive
//! ```
//!
//! rkyv has no schema evolution, so each kind is a struct of its own with a version of its own. A new kind, or a new
//! version of one, leaves the bytes of the others as they are.

use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::Error;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};

/// Stored bytes that this release cannot use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("a record of kind {kind} and version {version} is unknown here; a newer release may have written it")]
    Unknown { kind: u8, version: u8 },
    #[error("a record is malformed")]
    Malformed,
    #[error("the records contradict each other: {0}")]
    Inconsistent(&'static str),
}

/// Says which struct an item holds: its kind and its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tag(pub u8, pub u8);

/// Every tag that was ever stored. None may be used for another layout.
impl Tag {
    pub const FOUND: Tag = Tag(1, 1);
    pub const NODE: Tag = Tag(2, 1);
    pub const TOPIC: Tag = Tag(3, 1);
    pub const PARTITIONS: Tag = Tag(4, 1);
    pub const REMOVE_TOPIC: Tag = Tag(5, 1);
    pub const PRODUCER_IDS: Tag = Tag(6, 1);
    pub const FIRST_COUNT: Tag = Tag(7, 1);
    pub const TOPIC_CONFIGS: Tag = Tag(8, 1);
    pub const NODE_CONFIGS: Tag = Tag(9, 1);
    pub const REMOVE_NODE: Tag = Tag(10, 1);
    pub const NODE_EPOCH: Tag = Tag(11, 1);
    pub const ORIGIN: Tag = Tag(12, 1);
    pub const GROUP_CONFIGS: Tag = Tag(13, 1);
    pub const ACL: Tag = Tag(14, 1);
    pub const REMOVE_ACL: Tag = Tag(15, 1);
    pub const SCRAM: Tag = Tag(16, 1);
    pub const SCRAM_SEEDED: Tag = Tag(17, 1);
    pub const QUOTAS: Tag = Tag(18, 1);

    pub const SNAPSHOT: Tag = Tag(128, 1);
    pub const HARD_STATE: Tag = Tag(129, 1);
    pub const ENTRY: Tag = Tag(130, 1);
    pub const MEMBERS: Tag = Tag(131, 1);

    pub fn unknown(self) -> FormatError {
        FormatError::Unknown { kind: self.0, version: self.1 }
    }
}

/// Appends `value` as one item.
pub(crate) fn put<T>(out: &mut Vec<u8>, tag: Tag, value: &T)
where
    T: for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, Error>>,
{
    let archive = rkyv::to_bytes::<Error>(value).expect("plain data always serializes");
    let length = u32::try_from(archive.len()).expect("an item is no larger than the requests behind it");
    out.extend_from_slice(&[tag.0, tag.1]);
    out.extend_from_slice(&length.to_le_bytes());
    out.extend_from_slice(&archive);
}

/// An item that has been found but not yet checked.
pub(crate) struct Item<'a> {
    pub tag: Tag,
    archive: &'a [u8],
}

impl<'a> Item<'a> {
    /// Takes the first item off `bytes`.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Item<'a>, FormatError> {
        let (&[kind, version, length @ ..], rest) = bytes.split_first_chunk::<6>().ok_or(FormatError::Malformed)?;
        let (archive, rest) =
            rest.split_at_checked(u32::from_le_bytes(length) as usize).ok_or(FormatError::Malformed)?;
        *bytes = rest;
        Ok(Item { tag: Tag(kind, version), archive })
    }

    /// Validates the archive and reads it.
    pub fn read<T>(&self) -> Result<T, FormatError>
    where
        T: Archive,
        T::Archived: for<'b> CheckBytes<HighValidator<'b, Error>> + Deserialize<T, HighDeserializer<Error>>,
    {
        let mut aligned = AlignedVec::<16>::with_capacity(self.archive.len());
        aligned.extend_from_slice(self.archive);
        rkyv::from_bytes::<T, Error>(&aligned).map_err(|_| FormatError::Malformed)
    }
}

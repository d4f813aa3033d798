//! Turns messages into bytes and back.
//!
//! [`Reader`] and [`Writer`] know the primitive encodings, `field` says which Rust type uses which, and `schema`
//! expands a generated list of fields into a struct that uses them.

mod field;
mod reader;
mod schema;
mod writer;

use std::ops::RangeInclusive;

pub(crate) use field::{Field, Format, Nullable};
pub use reader::{DecodeError, Reader};
pub(crate) use schema::{choose, message, modules, role, structure, throttle_time};
pub use writer::Writer;

use crate::ApiKey;

/// A request, a response, or a record that Kafka defines by a schema.
///
/// Neither method checks that `version` is one that Kafka serves; a newer one reads as the newest.
pub trait Message: Default {
    /// Fields that `version` lacks get their defaults. As in Kafka, bytes after the message are left unread.
    fn decode(reader: &mut Reader, version: i16) -> Result<Self, DecodeError>;

    /// Cannot fail: fields that `version` lacks are skipped, `None` is written as empty where `version` allows no
    /// null, and a string of more than 32,767 bytes is cut at a character.
    fn encode(&self, writer: &mut Writer, version: i16);

    /// Where a response tells its client how long to hold back (KIP-219), if it has such a field.
    fn throttle_time_ms(&mut self) -> Option<&mut i32> {
        None
    }
}

pub trait Request: Message {
    const KEY: ApiKey;
    /// The stable versions that Kafka 4.4.0 serves.
    const VERSIONS: RangeInclusive<i16>;
    type Response: Message;
}

/// Kafka holds strings to an int16 length even where the length travels as a varint.
const MAX_STRING_BYTES: usize = i16::MAX as usize;

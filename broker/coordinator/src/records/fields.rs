//! The field types of stored records, in their plain and flexible forms.

use bobbin_protocol::Str;
use bytes::{BufMut, Bytes};

use super::{MAX_STRING_BYTES, RecordError};

/// Reads fields, copying what it returns so that nothing keeps the log's buffers alive.
pub(super) struct Fields<'a> {
    rest: &'a [u8],
    pub flexible: bool,
}

impl<'a> Fields<'a> {
    pub fn new(bytes: &'a [u8]) -> Fields<'a> {
        Fields { rest: bytes, flexible: false }
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], RecordError> {
        self.rest.split_off(..length).ok_or(RecordError::Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], RecordError> {
        self.take(N)?.try_into().map_err(|_| RecordError::Malformed)
    }

    pub fn i16(&mut self) -> Result<i16, RecordError> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, RecordError> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, RecordError> {
        self.array().map(i64::from_be_bytes)
    }

    fn varint(&mut self) -> Result<usize, RecordError> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(RecordError::Malformed)
    }

    /// The length of an array or a byte string.
    pub fn length(&mut self) -> Result<usize, RecordError> {
        let length = if self.flexible { self.varint()?.checked_sub(1) } else { usize::try_from(self.i32()?).ok() };
        length.ok_or(RecordError::Malformed)
    }

    pub fn nullable_string(&mut self) -> Result<Option<Str>, RecordError> {
        let length = if self.flexible { self.varint()?.checked_sub(1) } else { usize::try_from(self.i16()?).ok() };
        let Some(length) = length else { return Ok(None) };
        let text = str::from_utf8(self.take(length)?).map_err(|_| RecordError::Malformed)?;
        Ok(Some(Str::copy_from(text)))
    }

    pub fn string(&mut self) -> Result<Str, RecordError> {
        self.nullable_string()?.ok_or(RecordError::Malformed)
    }

    pub fn bytes(&mut self) -> Result<Bytes, RecordError> {
        let length = self.length()?;
        self.take(length).map(Bytes::copy_from_slice)
    }

    /// Reads the tagged fields that end a flexible structure.
    pub fn tagged(&mut self, mut each: impl FnMut(usize, &[u8])) -> Result<(), RecordError> {
        let count = if self.flexible { self.varint()? } else { 0 };
        for _ in 0..count {
            let (tag, length) = (self.varint()?, self.varint()?);
            each(tag, self.take(length)?);
        }
        Ok(())
    }
}

pub(super) fn put_string(out: &mut Vec<u8>, text: &str) {
    let text = &text[..text.floor_char_boundary(MAX_STRING_BYTES)];
    out.put_i16(text.len() as i16);
    out.put_slice(text.as_bytes());
}

pub(super) fn put_nullable_string(out: &mut Vec<u8>, text: Option<&str>) {
    match text {
        Some(text) => put_string(out, text),
        None => out.put_i16(-1),
    }
}

pub(super) fn put_flexible_string(out: &mut Vec<u8>, text: &str) {
    let mut length = text.len() + 1;
    while length >= 0x80 {
        out.put_u8(length as u8 | 0x80);
        length >>= 7;
    }
    out.put_u8(length as u8);
    out.put_slice(text.as_bytes());
}

pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_i32(bytes.len() as i32);
    out.put_slice(bytes);
}

//! The records inside a batch. Each is, in varints but for one byte of unused attributes:
//!
//! ```text
//! length, attributes, timestamp delta, offset delta, key, value, header count, (header key, header value)...
//! ```
//!
//! A key or a value is a length and that many bytes; a negative length is null.

use std::ops::ControlFlow;

use super::header::first_batch;
use super::{BatchError, BatchHeader, HEADER_BYTES, compression, varint};
use crate::Offset;

/// One record, borrowed from its batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

/// A record's headers, as keys and values. Keys are meant to be UTF-8, but Kafka does not check that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Headers<'a> {
    left: usize,
    bytes: &'a [u8],
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        Some((take_nullable(&mut self.bytes)??, take_nullable(&mut self.bytes)?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Headers<'_> {}

/// Visits the records of the batch that `batch` starts with, as a consumer sees them. It does not check the CRC.
///
/// The records before a malformed one are visited before the error is returned.
pub fn for_each_record(
    batch: &[u8],
    max_decompressed_bytes: usize,
    mut visit: impl FnMut(Record<'_>) -> ControlFlow<()>,
) -> Result<(), BatchError> {
    let (header, batch) = first_batch(batch)?;
    compression::with_decompressed(header.compression(), &batch[HEADER_BYTES..], max_decompressed_bytes, |records| {
        walk_as_consumed(&header, records, |_, record| visit(record))
    })?
}

/// As [`walk`], but every record of a batch that is marked LogAppendTime has the batch's time.
pub(super) fn walk_as_consumed<'a>(
    header: &BatchHeader,
    records: &'a [u8],
    mut visit: impl FnMut(i32, Record<'a>) -> ControlFlow<()>,
) -> Result<(), BatchError> {
    let append_time = header.is_log_append_time().then_some(header.max_timestamp);
    walk(header, records, |index, record| {
        visit(index, Record { timestamp: append_time.unwrap_or(record.timestamp), ..record })
    })
}

/// Visits decompressed `records` by index, each with the timestamp that its producer gave it.
#[inline(always)]
pub(super) fn walk<'a>(
    header: &BatchHeader,
    mut records: &'a [u8],
    mut visit: impl FnMut(i32, Record<'a>) -> ControlFlow<()>,
) -> Result<(), BatchError> {
    for index in 0..header.record_count {
        let Some(record) = take_record(header, &mut records) else {
            return Err(BatchError::Record { index });
        };
        if visit(index, record).is_break() {
            return Ok(());
        }
    }
    if records.is_empty() && header.record_count >= 0 {
        Ok(())
    } else {
        Err(BatchError::RecordCount(header.record_count))
    }
}

/// The length that each of the decompressed `records` states, up to the first malformed one.
pub(super) fn record_sizes(mut records: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || Some(take_nullable(&mut records)??.len()))
}

#[inline(always)]
pub(super) fn take_record<'a>(header: &BatchHeader, records: &mut &'a [u8]) -> Option<Record<'a>> {
    let (_attributes, mut body) = take_nullable(records)??.split_first()?;
    let timestamp = header.base_timestamp.wrapping_add(varint::take_i64(&mut body)?);
    let offset = Offset(header.base_offset.0.wrapping_add(varint::take_i32(&mut body)?.into()));
    let key = take_nullable(&mut body)?;
    let value = take_nullable(&mut body)?;
    let count = usize::try_from(varint::take_i32(&mut body)?).ok()?;
    let headers = Headers { left: count, bytes: body };
    let mut checked = headers.clone();
    for _ in 0..count {
        checked.next()?;
    }
    checked.bytes.is_empty().then_some(Record { offset, timestamp, key, value, headers })
}

/// The outer `None` is malformed input, the inner one is null.
#[inline(always)]
fn take_nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let Ok(length) = usize::try_from(varint::take_i32(bytes)?) else {
        return Some(None);
    };
    let (taken, rest) = bytes.split_at_checked(length)?;
    *bytes = rest;
    Some(Some(taken))
}

/// Appends one record to `out`.
pub(super) fn put_record<'h>(
    out: &mut Vec<u8>,
    timestamp_delta: i64,
    offset_delta: i32,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: impl ExactSizeIterator<Item = (&'h [u8], Option<&'h [u8]>)> + Clone,
) {
    let numbers = [timestamp_delta, offset_delta.into(), headers.len() as i64];
    let body_bytes = 1
        + numbers.into_iter().map(varint::size_bytes).sum::<usize>()
        + nullable_bytes(key)
        + nullable_bytes(value)
        + headers.clone().map(|(key, value)| nullable_bytes(Some(key)) + nullable_bytes(value)).sum::<usize>();
    varint::put(out, body_bytes as i64);
    out.reserve(body_bytes);
    out.push(0);
    varint::put(out, timestamp_delta);
    varint::put(out, offset_delta.into());
    put_nullable(out, key);
    put_nullable(out, value);
    varint::put(out, headers.len() as i64);
    for (key, value) in headers {
        put_nullable(out, Some(key));
        put_nullable(out, value);
    }
}

fn nullable_bytes(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| varint::size_bytes(bytes.len() as i64) + bytes.len())
}

fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    varint::put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

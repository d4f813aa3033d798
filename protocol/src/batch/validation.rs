//! What a produce request's records must satisfy to enter a log, in the order and with the codes that Kafka uses.
//!
//! A batch that passes and needs no change, which is nearly every one, is read once for its CRC and once for its
//! records' framing, and nothing is allocated.
//!
//! We differ from Kafka in three ways. A batch's decompressed size has a limit. A refusal names at most
//! [`MAX_RECORD_ERRORS`] records. Records with stray offsets are renumbered in any batch, where Kafka leaves
//! uncompressed ones as they are.

use std::ops::{ControlFlow, RangeInclusive};

use bytes::Bytes;

use super::compression::{self, Levels};
use super::header::{COMPRESSION_BITS, LOG_APPEND_TIME_BIT, MAGIC, MAGIC_AT, PREFIX_BYTES};
use super::record::{put_record, record_sizes, walk, walk_as_consumed};
use super::{BatchError, BatchHeader, Compression, HEADER_BYTES, Record};
use crate::{ErrorCode, Offset};

/// A record error is some twenty times the size of the smallest record, so listing all would multiply a request.
const MAX_RECORD_ERRORS: usize = 1000;
/// Older clients cannot read zstd back (KIP-110).
const FIRST_ZSTD_PRODUCE_VERSION: i16 = 7;
/// The length of an empty message in the oldest format. Below it, Kafka calls the bytes corrupt.
const MIN_LENGTH_BYTES: i32 = 14;
const NO_TIMESTAMP: i64 = -1;

/// A topic's demands on what is produced to it. The default is Kafka's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// `max.message.bytes`: applies to the batch as sent, and again after recompression.
    pub max_batch_bytes: usize,
    /// `max.decompressed.message.bytes`: applies to each record of a compressed batch.
    pub max_record_bytes: usize,
    /// Bounds the memory and the time that one compressed batch may cost. Kafka has no such setting.
    pub max_decompressed_bytes: usize,
    /// The topic is compacted.
    pub require_keys: bool,
    /// `message.timestamp.type` is `LogAppendTime`.
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// `compression.type`; `None` keeps the producer's.
    pub compression: Option<Compression>,
    pub gzip_level: i32,
    pub lz4_level: i32,
    pub zstd_level: i32,
}

impl Default for Rules {
    fn default() -> Rules {
        Rules {
            max_batch_bytes: (1 << 20) + PREFIX_BYTES,
            max_record_bytes: i32::MAX as usize - 8,
            // The most that Kafka's default request size lets a client send uncompressed.
            max_decompressed_bytes: 100 << 20,
            require_keys: false,
            log_append_time: false,
            timestamp_before_max_ms: i64::MAX,
            timestamp_after_max_ms: 60 * 60 * 1000,
            compression: None,
            gzip_level: Levels::DEFAULT.gzip,
            lz4_level: Levels::DEFAULT.lz4,
            zstd_level: Levels::DEFAULT.zstd,
        }
    }
}

/// One batch, ready to be stamped and appended.
#[derive(Clone, Debug)]
pub struct Valid {
    /// The request's own memory, unless the batch had to change.
    pub bytes: Bytes,
    pub header: BatchHeader,
}

/// The error fields of one partition in a produce response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub code: ErrorCode,
    pub message: Option<String>,
    /// The records at fault, by their index in the batch (KIP-467).
    pub record_errors: Vec<(i32, String)>,
}

impl Rejection {
    #[cold]
    fn new(code: ErrorCode, message: impl Into<String>) -> Rejection {
        Rejection { code, message: Some(message.into()), record_errors: Vec::new() }
    }

    fn invalid(message: impl Into<String>) -> Rejection {
        Rejection::new(ErrorCode::INVALID_RECORD, message)
    }
}

impl From<BatchError> for Rejection {
    fn from(error: BatchError) -> Rejection {
        let code = match error {
            BatchError::Truncated { .. } | BatchError::Length(_) | BatchError::Crc { .. } => ErrorCode::CORRUPT_MESSAGE,
            BatchError::Magic(_) | BatchError::Record { .. } | BatchError::RecordCount(_) => ErrorCode::INVALID_RECORD,
            BatchError::UnknownCompression(_) | BatchError::Decompression { .. } => ErrorCode::UNKNOWN_SERVER_ERROR,
            // Clients answer this code by splitting the batch, which is the cure.
            BatchError::DecompressedTooLarge { .. } => ErrorCode::MESSAGE_TOO_LARGE,
        };
        Rejection::new(code, format!("The records were refused: {error}."))
    }
}

/// Checks one partition's `records` from a produce request: all that Kafka checks, short of producer state.
///
/// The result has a true max timestamp, the topic's timestamp type and the topic's codec.
pub fn validate(mut records: Bytes, rules: &Rules, produce_version: i16, now_ms: i64) -> Result<Valid, Rejection> {
    records.truncate(only_batch_bytes(&records, produce_version)?);
    let sent = BatchHeader::parse(&records)?;
    check_envelope(&sent, rules)?;
    sent.check_crc(&records)?;
    check_header(&sent)?;
    let packed = &records[HEADER_BYTES..];
    let rewritten =
        compression::with_decompressed(sent.compression(), packed, rules.max_decompressed_bytes, |plain| {
            check_record_sizes(&sent, plain, rules)?;
            let survey = Survey::of(&sent, plain, rules, now_ms)?;
            rewrite(&sent, &survey, packed, plain, rules, now_ms)
        })??;
    Ok(rewritten.unwrap_or(Valid { bytes: records, header: sent }))
}

/// The size of the one whole batch in `records`. A fragment after it is dropped, as Kafka drops it.
fn only_batch_bytes(records: &[u8], produce_version: i16) -> Result<usize, Rejection> {
    let Some(size_bytes) = whole_batch_bytes(records)? else {
        return Err(Rejection::invalid("A produce request must have at least one whole record batch per partition."));
    };
    let magic = records[MAGIC_AT].cast_signed();
    if magic != MAGIC {
        return Err(BatchError::Magic(magic).into());
    }
    check_codec(records, produce_version)?;
    if whole_batch_bytes(&records[size_bytes..])?.is_some() {
        return Err(Rejection::invalid("A produce request must have exactly one record batch per partition."));
    }
    Ok(size_bytes)
}

/// The size of the batch, of any format, that `bytes` starts with, if it is all there.
fn whole_batch_bytes(bytes: &[u8]) -> Result<Option<usize>, Rejection> {
    let Some(&[.., a, b, c, d]) = bytes.first_chunk::<PREFIX_BYTES>() else {
        return Ok(None);
    };
    let length = i32::from_be_bytes([a, b, c, d]);
    if length < MIN_LENGTH_BYTES {
        return Err(BatchError::Length(length).into());
    }
    if let Some(magic) = bytes.get(MAGIC_AT).filter(|&&magic| magic > MAGIC.cast_unsigned()) {
        return Err(Rejection::new(ErrorCode::CORRUPT_MESSAGE, format!("No record format has magic {magic}.")));
    }
    Ok(Some(PREFIX_BYTES + length as usize).filter(|&size_bytes| size_bytes <= bytes.len()))
}

fn check_codec(records: &[u8], produce_version: i16) -> Result<(), Rejection> {
    let is_zstd = || BatchHeader::parse(records).is_ok_and(|header| header.compression() == Compression::Zstd);
    if produce_version < FIRST_ZSTD_PRODUCE_VERSION && is_zstd() {
        let message = format!("Produce version {produce_version} cannot carry zstd; use version 7 or later.");
        return Err(Rejection::new(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, message));
    }
    Ok(())
}

/// The checks that come before the CRC's.
fn check_envelope(header: &BatchHeader, rules: &Rules) -> Result<(), Rejection> {
    if header.base_offset != Offset(0) {
        return Err(Rejection::invalid(format!("The batch's base offset must be 0, not {}.", header.base_offset)));
    }
    check_size(header.size_bytes, rules)
}

fn check_size(size_bytes: usize, rules: &Rules) -> Result<(), Rejection> {
    if size_bytes <= rules.max_batch_bytes {
        return Ok(());
    }
    let message = format!("The batch takes {size_bytes} bytes, and max.message.bytes is {}.", rules.max_batch_bytes);
    Err(Rejection::new(ErrorCode::MESSAGE_TOO_LARGE, message))
}

fn check_header(header: &BatchHeader) -> Result<(), Rejection> {
    let BatchHeader { record_count, last_offset_delta, producer_id, base_sequence, .. } = *header;
    if record_count <= 0 || last_offset_delta != record_count - 1 {
        let message = format!("The batch states {record_count} records, at offsets 0 to {last_offset_delta}.");
        return Err(Rejection::invalid(message));
    }
    if header.is_control() {
        return Err(Rejection::invalid("Clients may not write control records."));
    }
    if producer_id >= 0 && base_sequence < 0 {
        return Err(Rejection::invalid(format!("Producer {producer_id} sent the invalid sequence {base_sequence}.")));
    }
    Ok(())
}

fn check_record_sizes(header: &BatchHeader, plain: &[u8], rules: &Rules) -> Result<(), Rejection> {
    let limit_bytes = rules.max_record_bytes;
    if header.compression() == Compression::None || plain.len() <= limit_bytes {
        return Ok(());
    }
    match record_sizes(plain).find(|&size_bytes| size_bytes > limit_bytes) {
        None => Ok(()),
        Some(size_bytes) => Err(Rejection::invalid(format!(
            "A record decompresses to {size_bytes} bytes, and max.decompressed.message.bytes is {limit_bytes}."
        ))),
    }
}

/// What one pass over acceptable records found.
struct Survey {
    max_timestamp: i64,
    /// Each record's offset is its index.
    numbered_in_order: bool,
}

impl Survey {
    fn of(header: &BatchHeader, plain: &[u8], rules: &Rules, now_ms: i64) -> Result<Survey, Rejection> {
        let mut survey = Survey { max_timestamp: NO_TIMESTAMP, numbered_in_order: true };
        let (mut min_timestamp, mut all_keyed) = (i64::MAX, true);
        // The hot loop only gathers extremes. Should they look wrong, a second pass finds the records at fault.
        walk(header, plain, |index, record| {
            survey.max_timestamp = survey.max_timestamp.max(record.timestamp);
            survey.numbered_in_order &= record.offset.0 == i64::from(index);
            min_timestamp = min_timestamp.min(record.timestamp);
            all_keyed &= record.key.is_some();
            ControlFlow::Continue(())
        })?;
        if header.is_log_append_time() {
            survey.max_timestamp = header.max_timestamp.max(NO_TIMESTAMP);
        }
        let window = timestamp_window(rules, now_ms);
        let timely = window.contains(&min_timestamp) && window.contains(&survey.max_timestamp);
        if !timely || header.is_log_append_time() || (rules.require_keys && !all_keyed) {
            check_each_record(header, plain, rules, &window)?;
        }
        Ok(survey)
    }
}

fn timestamp_window(rules: &Rules, now_ms: i64) -> RangeInclusive<i64> {
    if rules.log_append_time {
        return i64::MIN..=i64::MAX;
    }
    now_ms.saturating_sub(rules.timestamp_before_max_ms)..=now_ms.saturating_add(rules.timestamp_after_max_ms)
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    NoKey,
    Untimely,
    ClaimsAppendTime,
}

impl Fault {
    fn of(record: &Record<'_>, header: &BatchHeader, rules: &Rules, window: &RangeInclusive<i64>) -> Option<Fault> {
        if rules.require_keys && record.key.is_none() {
            Some(Fault::NoKey)
        } else if !rules.log_append_time && record.timestamp != NO_TIMESTAMP {
            (!window.contains(&record.timestamp)).then_some(Fault::Untimely)
        } else {
            header.is_log_append_time().then_some(Fault::ClaimsAppendTime)
        }
    }

    fn describe(self, record: &Record<'_>, window: &RangeInclusive<i64>) -> String {
        match self {
            Fault::NoKey => "Compacted topic cannot accept message without key.".to_owned(),
            Fault::Untimely => {
                let (timestamp, earliest, latest) = (record.timestamp, window.start(), window.end());
                format!("Timestamp {timestamp} is out of range: the topic accepts [{earliest}, {latest}].")
            }
            Fault::ClaimsAppendTime => "A producer may not set the timestamp type to LogAppendTime.".to_owned(),
        }
    }
}

#[cold]
fn check_each_record(
    header: &BatchHeader,
    plain: &[u8],
    rules: &Rules,
    window: &RangeInclusive<i64>,
) -> Result<(), Rejection> {
    let (mut record_errors, mut faults, mut code) = (Vec::new(), 0, ErrorCode::INVALID_RECORD);
    walk_as_consumed(header, plain, |index, record| {
        if let Some(fault) = Fault::of(&record, header, rules, window) {
            faults += 1;
            if fault != Fault::NoKey {
                code = ErrorCode::INVALID_TIMESTAMP;
            }
            if record_errors.len() < MAX_RECORD_ERRORS {
                record_errors.push((index, fault.describe(&record, window)));
            }
        }
        ControlFlow::Continue(())
    })?;
    let Some((index, first)) = record_errors.first() else {
        return Ok(());
    };
    let message = format!("{faults} of the batch's records were rejected, starting with record {index}: {first}");
    Err(Rejection { code, message: Some(message), record_errors })
}

/// The batch as the log must hold it, unless that is how it was sent.
fn rewrite(
    sent: &BatchHeader,
    survey: &Survey,
    packed: &[u8],
    plain: &[u8],
    rules: &Rules,
    now_ms: i64,
) -> Result<Option<Valid>, Rejection> {
    let codec = rules.compression.unwrap_or(sent.compression());
    let (time_bit, max_timestamp) =
        if rules.log_append_time { (LOG_APPEND_TIME_BIT, now_ms) } else { (0, survey.max_timestamp) };
    let attributes = sent.attributes & !(COMPRESSION_BITS | LOG_APPEND_TIME_BIT) | codec as i16 | time_bit;
    if survey.numbered_in_order && attributes == sent.attributes && max_timestamp == sent.max_timestamp {
        return Ok(None);
    }
    let levels = Levels { gzip: rules.gzip_level, lz4: rules.lz4_level, zstd: rules.zstd_level };
    let mut bytes = Vec::with_capacity(sent.size_bytes);
    bytes.resize(HEADER_BYTES, 0);
    let mut header = BatchHeader { attributes, max_timestamp, ..*sent };
    // Kafka builds a batch for another codec from the records as a consumer sees them.
    if sent.is_log_append_time() && codec != sent.compression() {
        header.base_timestamp = sent.max_timestamp;
        let renumbered = renumber(&BatchHeader { base_timestamp: sent.max_timestamp, ..*sent }, plain)?;
        compression::compress(codec, levels, &renumbered, &mut bytes);
    } else if !survey.numbered_in_order {
        compression::compress(codec, levels, &renumber(sent, plain)?, &mut bytes);
    } else if codec != sent.compression() {
        compression::compress(codec, levels, plain, &mut bytes);
    } else {
        bytes.extend_from_slice(packed);
    }
    check_size(bytes.len(), rules)?;
    header.seal(&mut bytes);
    Ok(Some(Valid { bytes: bytes.into(), header }))
}

fn renumber(header: &BatchHeader, plain: &[u8]) -> Result<Vec<u8>, BatchError> {
    let mut renumbered = Vec::with_capacity(plain.len());
    walk_as_consumed(header, plain, |index, record| {
        let timestamp_delta = record.timestamp.wrapping_sub(header.base_timestamp);
        put_record(&mut renumbered, timestamp_delta, index, record.key, record.value, record.headers);
        ControlFlow::Continue(())
    })?;
    Ok(renumbered)
}

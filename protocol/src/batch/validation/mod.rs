//! What a produce request's records must satisfy to enter a log, in the order and with the codes that Kafka uses.
//!
//! A batch that passes and needs no change, which is nearly every one, is read once for its CRC and once for its
//! records' framing, and nothing is allocated.
//!
//! We differ from Kafka in three ways. A batch's decompressed size has a limit. A refusal names at most
//! 1,000 records. Records with stray offsets are renumbered in any batch, where Kafka leaves
//! uncompressed ones as they are.

mod rewrite;
mod rules;
mod survey;

use bytes::Bytes;

use self::rewrite::rewrite;
pub use self::rules::Rules;
use self::survey::Survey;
use super::header::{MAGIC, MAGIC_AT, PREFIX_BYTES};
use super::record::record_sizes;
use super::{BatchError, BatchHeader, Compression, HEADER_BYTES, compression};
use crate::{ErrorCode, Offset};

/// Older clients cannot read zstd back (KIP-110).
const FIRST_ZSTD_PRODUCE_VERSION: i16 = 7;
/// The length of an empty message in the oldest format. Below it, Kafka calls the bytes corrupt.
const MIN_LENGTH_BYTES: i32 = 14;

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

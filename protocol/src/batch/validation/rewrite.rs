//! Gives an accepted batch the topic's codec and timestamp type, a true max timestamp, and offsets in order.

use std::ops::ControlFlow;

use super::{Rejection, Rules, Survey, Valid, check_size};
use crate::batch::compression::{self, Levels};
use crate::batch::header::{COMPRESSION_BITS, LOG_APPEND_TIME_BIT};
use crate::batch::record::{put_record, walk_as_consumed};
use crate::batch::{BatchError, BatchHeader, HEADER_BYTES};

/// The batch as the log must hold it, unless that is how it was sent.
pub(super) fn rewrite(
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

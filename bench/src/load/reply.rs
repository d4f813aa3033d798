//! Reads Produce responses without allocating, since the smallest workload gets one for every record.

use anyhow::{Context, Result, bail};
use bobbin_protocol::messages::produce_request::ProduceRequest;
use bobbin_protocol::{ApiKey, ErrorCode, Reader, frame};
use bytes::{Buf, Bytes};

const FIRST_WITH_LOG_START: i16 = 5;
const FIRST_WITH_RECORD_ERRORS: i16 = 8;
const FIRST_WITH_TOPIC_ID: i16 = 13;

/// Gives `accept` each partition and the offset of its batch, and returns the correlation id.
pub fn read(frame: &[u8], version: i16, mut accept: impl FnMut(i32, i64)) -> Result<i32> {
    let mut cursor = Cursor { rest: frame, flexible: ApiKey::PRODUCE.is_flexible(version) };
    match cursor.plain_success(version, &mut accept) {
        Some(correlation_id) => Ok(correlation_id),
        None => explain(frame, version),
    }
}

/// What to tell a person whose run a partition's error has ended.
pub fn advice(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH | ErrorCode::UNKNOWN_LEADER_EPOCH => {
            "; the partition's leader changed, so run again once the cluster is steady"
        }
        ErrorCode::MESSAGE_TOO_LARGE => "; use smaller batches, or raise the topic's max.message.bytes",
        ErrorCode::OFFSET_OUT_OF_RANGE => {
            "; records were removed before they were read, so check the topic's retention"
        }
        _ => "",
    }
}

#[cold]
fn explain(frame: &[u8], version: i16) -> Result<i32> {
    let mut reader = Reader::new(Bytes::copy_from_slice(frame));
    let (_, response) =
        frame::read_response::<ProduceRequest>(&mut reader, version).context("a response is malformed")?;
    let mut partitions = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    let refused = partitions.find(|partition| partition.error_code.is_error());
    let refused = refused.context("a response blames records but states no error")?;
    let message = refused.error_message.as_ref().map(|text| format!(" ({})", text.escape_debug())).unwrap_or_default();
    bail!("partition {} answered {}{message}{}", refused.index, refused.error_code, advice(refused.error_code))
}

struct Cursor<'a> {
    rest: &'a [u8],
    flexible: bool,
}

impl Cursor<'_> {
    /// `None` for an error of any kind.
    fn plain_success(&mut self, version: i16, accept: &mut impl FnMut(i32, i64)) -> Option<i32> {
        let correlation_id = self.rest.try_get_i32().ok()?;
        self.skip_tags()?;
        for _ in 0..self.count()? {
            if version >= FIRST_WITH_TOPIC_ID {
                self.skip(16)?
            } else {
                self.skip_string()?
            }
            for _ in 0..self.count()? {
                let index = self.rest.try_get_i32().ok()?;
                self.rest.try_get_i16().ok().filter(|&code| code == 0)?;
                accept(index, self.rest.try_get_i64().ok()?);
                self.skip(if version >= FIRST_WITH_LOG_START { 16 } else { 8 })?;
                if version >= FIRST_WITH_RECORD_ERRORS {
                    self.count().filter(|&errors| errors == 0)?;
                    self.skip_string()?;
                }
                self.skip_tags()?;
            }
            self.skip_tags()?;
        }
        Some(correlation_id)
    }

    /// Null counts as empty.
    fn count(&mut self) -> Option<usize> {
        Some(if self.flexible {
            self.varint()?.saturating_sub(1)
        } else {
            self.rest.try_get_i32().ok()?.max(0) as usize
        })
    }

    fn skip_string(&mut self) -> Option<()> {
        let length = if self.flexible { self.count()? } else { self.rest.try_get_i16().ok()?.max(0) as usize };
        self.skip(length)
    }

    fn skip_tags(&mut self) -> Option<()> {
        for _ in 0..if self.flexible { self.varint()? } else { 0 } {
            let (_tag, size_bytes) = (self.varint()?, self.varint()?);
            self.skip(size_bytes)?;
        }
        Some(())
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.rest.try_get_u8().ok()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn skip(&mut self, size_bytes: usize) -> Option<()> {
        self.rest.split_off(..size_bytes).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use bobbin_protocol::messages::produce_response::{
        PartitionProduceResponse, ProduceResponse, TopicProduceResponse,
    };
    use bobbin_protocol::{Request, Writer};

    use super::*;

    fn response(version: i16, error_code: ErrorCode) -> Bytes {
        let first = PartitionProduceResponse { index: 4, base_offset: 10, ..Default::default() };
        let second = PartitionProduceResponse { index: 2, base_offset: 20, error_code, ..Default::default() };
        let topic =
            TopicProduceResponse { name: "t".into(), partition_responses: vec![first, second], ..Default::default() };
        let (mut writer, response) =
            (Writer::default(), ProduceResponse { responses: vec![topic], ..Default::default() });
        frame::write_response::<ProduceRequest>(&mut writer, 7, version, &response);
        writer.into_bytes().slice(frame::SIZE_PREFIX_BYTES..)
    }

    #[test]
    fn every_version_gives_its_offsets_or_a_reason() {
        for version in ProduceRequest::VERSIONS {
            let (frame, mut offsets) = (response(version, ErrorCode::NONE), Vec::new());
            assert_eq!(read(&frame, version, |index, offset| offsets.push((index, offset))).unwrap(), 7);
            assert_eq!(offsets, [(4, 10), (2, 20)]);
            assert!((0..frame.len() - 5).all(|cut| read(&frame[..cut], version, |_, _| ()).is_err()));
            let error = read(&response(version, ErrorCode::NOT_LEADER_OR_FOLLOWER), version, |_, _| ()).unwrap_err();
            assert!(error.to_string().contains("leader changed"), "{error}");
        }
    }
}

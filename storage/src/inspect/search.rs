//! Tells a segment's sound batches from other bytes, and finds the next one after damage.

use std::ops::Range;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{self, BatchHeader, HEADER_BYTES};

use super::source::{Reader, Source};
use super::walk::STAMP_BYTES;
use crate::error::LogError;
use crate::files::Files;

pub(super) const HEADER: u64 = HEADER_BYTES as u64;
const MAGIC: u8 = 2;

/// Where no checkpoint states the largest batch, this bounds the read that a damaged length can cause.
const BATCH_MAX_BYTES: u64 = 256 << 20;

/// Much less than a reader holds, so that a search seldom makes it read again.
const SEARCH_BYTES: u64 = 4 << 10;

/// Far beyond any log's end, and far from overflow.
const OFFSET_MAX: Offset = Offset(1 << 62);

/// The position and the offset at which one batch ends and the next begins.
type Boundary = (u64, Offset);

pub(super) struct Search<'a> {
    source: &'a Source,
    reader: Reader<'a>,
    /// The base offset of the next segment.
    next_base: Option<Offset>,
    largest_batch_bytes: u64,
}

impl<'a> Search<'a> {
    pub fn new(files: &'a Files, source: &'a Source, next_base: Option<Offset>, largest_batch_bytes: u64) -> Self {
        Search { source, reader: Reader::new(files, source), next_base, largest_batch_bytes }
    }

    pub async fn bytes(&mut self, range: Range<u64>) -> Result<&[u8], LogError> {
        self.reader.get(range).await
    }

    pub async fn header_at(&mut self, position: u64) -> Result<Result<BatchHeader, String>, LogError> {
        if position + HEADER > self.source.searched_len() {
            return Ok(Err("it ends within a batch".to_owned()));
        }
        Ok(BatchHeader::parse(self.reader.get(position..position + HEADER).await?).map_err(|error| error.to_string()))
    }

    /// The batch there, if it passes its CRC.
    pub async fn batch_at(&mut self, position: u64) -> Result<Result<BatchHeader, String>, LogError> {
        let header = match self.header_at(position).await? {
            Ok(header) => header,
            bad => return Ok(bad),
        };
        let (size_bytes, room_bytes) = (header.size_bytes as u64, self.source.searched_len() - position);
        if size_bytes > room_bytes.min(self.largest_batch_bytes.max(BATCH_MAX_BYTES)) {
            return Ok(Err("the batch's length is impossible".to_owned()));
        }
        let checked = batch::verify_crc(self.reader.get(position..position + size_bytes).await?);
        Ok(checked.map(|()| header).map_err(|error| error.to_string()))
    }

    /// Whether a batch can have these offsets somewhere from `due` on.
    pub fn fits(&self, header: &BatchHeader, due: Offset) -> bool {
        (due..OFFSET_MAX).contains(&header.base_offset)
            && header.last_offset_delta >= 0
            && self.next_base.is_none_or(|next| header.last_offset() < next)
    }

    /// Where the batch at `bad` says that it ends, if its fields agree with each other.
    pub async fn claim(&mut self, bad: u64, due: Offset) -> Result<Option<Boundary>, LogError> {
        let header = self.header_at(bad).await?;
        let is_credible = |header: &BatchHeader| {
            self.fits(header, due)
                && (self.source.is_sparse
                    || (header.base_offset == due
                        && i64::from(header.record_count) == i64::from(header.last_offset_delta) + 1))
        };
        let header = header.ok().filter(is_credible);
        Ok(header.map(|header| (bad + header.size_bytes as u64, header.last_offset() + 1)))
    }

    /// Where the first sound batch after the one at `bad` begins.
    pub async fn resume(
        &mut self,
        bad: u64,
        due: Offset,
        claim: Option<Boundary>,
    ) -> Result<Option<Boundary>, LogError> {
        if let Some((position, offset)) = claim
            && self
                .batch_at(position)
                .await?
                .is_ok_and(|header| header.base_offset == offset && self.fits(&header, due))
        {
            return Ok(claim);
        }
        let (mut from, len) = (bad + 1, self.source.searched_len());
        while from + HEADER <= len {
            let bytes = self.reader.get(from..len.min(from + SEARCH_BYTES)).await?;
            let is_candidate = |head: &[u8]| head[STAMP_BYTES as usize] == MAGIC;
            let Some(skipped) = bytes.windows(HEADER_BYTES).position(is_candidate) else {
                from = self.source.past_hole(from + bytes.len() as u64 + 1 - HEADER);
                continue;
            };
            from += skipped as u64;
            if let Some(offset) = self.continuation_at(from, due, claim).await? {
                return Ok(Some((from, offset)));
            }
            from += 1;
        }
        Ok(None)
    }

    /// A record's value may itself be a batch, so a CRC is not enough: something around it has to agree.
    async fn continuation_at(
        &mut self,
        at: u64,
        due: Offset,
        claim: Option<Boundary>,
    ) -> Result<Option<Offset>, LogError> {
        let Some(header) = self.header_at(at).await?.ok().filter(|header| self.fits(header, due)) else {
            return Ok(None);
        };
        let (end, after) = (at + header.size_bytes as u64, header.last_offset() + 1);
        let is_sparse = self.source.is_sparse;
        let goes_on = |next: BatchHeader| next.base_offset == after || (is_sparse && next.base_offset > after);
        let is_confirmed = claim.is_some_and(|(position, offset)| position == at || offset == header.base_offset)
            || end == self.source.len
            || self.header_at(end).await?.is_ok_and(goes_on);
        Ok((is_confirmed && self.batch_at(at).await?.is_ok()).then_some(header.base_offset))
    }
}

//! What a follower needs in place of the records before its leader's start. No I/O but the read of one batch.
//!
//! ```text
//! start i64 | producers, sized | open transactions, sized | epochs, sized | a batch or nothing, sized
//! ```
//!
//! The batch is there if the start is not its first offset. So a follower's log always ends where one of the leader's
//! batches does, and any later leader can go on from there.

use std::rc::Rc;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{self, BatchHeader};
use bytes::{BufMut, Bytes};

use super::read::{self, ReadRequest};
use super::reader::check_epoch;
use super::replica::Replica;
use crate::codec::{self, Fields, Magic};
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::producers::Producers;
use crate::transactions::Transactions;

const MAGIC: Magic = *b"BBPF";

/// Far beyond any log's end, and far from overflow.
const START_MAX: Offset = Offset(1 << 62);

/// The state of a log at its start, from [`super::Log::preface`] for [`super::Log::restart`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preface {
    pub start: Offset,
    /// Opaque, with a version and a checksum.
    pub bytes: Bytes,
}

/// A preface that has passed its checks. The default is that of a log that never had a record.
#[derive(Default)]
pub(super) struct Beginning {
    pub start: Offset,
    pub producers: Producers,
    /// Those from before the start that are still open. The others are found again in the batches that follow.
    pub transactions: Transactions,
    pub epochs: Epochs,
    pub first: Option<(BatchHeader, Bytes)>,
}

impl Beginning {
    pub async fn of(log: &Rc<Replica>) -> Result<Beginning, LogError> {
        loop {
            let (start, cuts) = shape(log);
            let request = ReadRequest { from: start, below: Offset(i64::MAX), max_bytes: 0, at_least_one: true };
            let parts = read::read(log, &request).await;
            if shape(log) != (start, cuts) {
                continue;
            }
            let batch = Bytes::from(parts?.concat());
            let header = BatchHeader::parse(&batch).ok().filter(|header| header.base_offset != start && start.0 > 0);
            let contents = &log.state.borrow().contents;
            let (producers, epochs) = (contents.producers.clone(), contents.epochs.clone());
            let (transactions, first) = (contents.transactions.clone(), header.zip(Some(batch)));
            return Ok(Beginning { start, producers, transactions, epochs, first }.without_later_state());
        }
    }

    pub fn end(&self) -> Offset {
        self.first.as_ref().map_or(self.start, |(header, _)| header.last_offset() + 1)
    }

    /// Where the segment of the first batch begins. That is before the start even if a gap lies there, so that no
    /// truncation can leave the log ending within what was once a batch.
    pub fn base(&self) -> Offset {
        self.first.as_ref().map_or(self.start, |(header, _)| header.base_offset.min(self.start + -1))
    }

    /// The batches that follow bring back what this takes away.
    fn without_later_state(mut self) -> Beginning {
        let end = self.end();
        self.producers.truncate(end);
        self.transactions = self.transactions.open_before(self.start);
        self.epochs.truncate_end(end);
        self
    }

    pub fn encode(&self) -> Preface {
        let bytes = codec::seal(MAGIC, |out| {
            out.put_i64_le(self.start.0);
            codec::put_sized(out, |out| self.producers.encode(out));
            codec::put_sized(out, |out| self.transactions.encode(out));
            codec::put_sized(out, |out| self.epochs.encode(out));
            codec::put_sized(out, |out| self.first.iter().for_each(|(_, batch)| out.put_slice(batch)));
        });
        Preface { start: self.start, bytes: bytes.into() }
    }

    pub fn decode(preface: &Preface) -> Result<Beginning, LogError> {
        let decode = |fields: &mut Fields| {
            let start = Offset(fields.i64()?);
            let producers = Producers::decode(fields.sized()?)?;
            let (transactions, epochs) = (Transactions::decode(fields.sized()?)?, Epochs::decode(fields.sized()?)?);
            let first = match fields.sized()? {
                [] => None,
                batch => Some((BatchHeader::parse(batch).ok()?, preface.bytes.slice_ref(batch))),
            };
            Some(Beginning { start, producers, transactions, epochs, first }.without_later_state())
        };
        let beginning = codec::unseal(MAGIC, &preface.bytes, decode).ok();
        let is_sound = |beginning: &Beginning| beginning.start == preface.start && beginning.is_sound();
        beginning.filter(is_sound).ok_or(LogError::Invalid("the leader's preface makes no sense"))
    }

    fn is_sound(&self) -> bool {
        let fits = |(header, batch): &(BatchHeader, Bytes)| {
            header.size_bytes == batch.len()
                && batch::verify_crc(batch).is_ok()
                && header.last_offset_delta >= 0
                && header.last_offset() >= self.start
                && header.base_offset - self.base() <= i64::from(i32::MAX)
                && check_epoch(header, &self.epochs).is_ok()
        };
        self.base() >= Offset(0) && self.start < START_MAX && self.first.as_ref().is_none_or(fits)
    }
}

fn shape(log: &Replica) -> (Offset, u32) {
    let contents = &log.state.borrow().contents;
    (contents.start, contents.cuts)
}

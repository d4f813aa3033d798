//! Record batches in Kafka's format 2: the unit that clients send, the log stores and consumers receive.
//!
//! [`BatchHeader`] reads a batch without opening it, [`for_each_record`] opens it, [`BatchBuilder`] makes one, and
//! [`validate`] decides whether a client's batch may enter a log. The older formats are recognised only to be refused.

mod builder;
mod compression;
mod header;
mod marker;
mod record;
#[cfg(test)]
mod tests;
mod thinning;
mod validation;
mod varint;

pub use builder::BatchBuilder;
pub use compression::Compression;
pub use header::{BatchHeader, HEADER_BYTES, batches, crc32c, stamp, verify_crc};
pub use marker::{Marker, ProducerRef};
pub use record::{Headers, Record, for_each_record};
pub use thinning::{OpenBatch, ThinnedBatch};
pub use validation::{Rejection, Rules, Valid, validate};

/// Why some bytes are not a readable batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch needs {needed_bytes} bytes, but only {present_bytes} are there")]
    Truncated { needed_bytes: usize, present_bytes: usize },
    #[error("the batch states a length of {0}, which is too short for its header")]
    Length(i32),
    #[error("the batch has magic {0}, and only magic 2 is supported")]
    Magic(i8),
    #[error("the batch names compression codec {0}, which does not exist")]
    UnknownCompression(u8),
    #[error("the batch states CRC {stated:#010x}, but its bytes give {computed:#010x}")]
    Crc { stated: u32, computed: u32 },
    #[error("the batch's {codec} data cannot be decompressed: {reason}")]
    Decompression { codec: Compression, reason: &'static str },
    #[error("the batch decompresses to more than {limit_bytes} bytes")]
    DecompressedTooLarge { limit_bytes: usize },
    #[error("record {index} of the batch is malformed or missing")]
    Record { index: i32 },
    #[error("the batch states {0} records, and holds bytes beyond them")]
    RecordCount(i32),
}

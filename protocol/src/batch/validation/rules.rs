//! The topic settings that validation goes by.

use crate::batch::Compression;
use crate::batch::compression::Levels;
use crate::batch::header::PREFIX_BYTES;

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

//! What a store counts.

use crate::Latencies;

/// Totals since the start, and then levels at the time of asking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoreStats {
    pub appended_batches: u64,
    pub appended_bytes: u64,
    pub journal_writes: u64,
    pub journal_written_bytes: u64,
    pub journal_write_times: Latencies,
    /// Only in page-cache mode, since otherwise each write is its own sync.
    pub journal_sync_times: Latencies,
    pub segment_written_bytes: u64,
    /// Appended bytes that went straight to their segments.
    pub bulk_bytes: u64,
    pub checkpoints: u64,
    pub cached_read_bytes: u64,
    pub cold_read_bytes: u64,
    /// Passes of the cleaner that ran to their end.
    pub compactions: u64,
    pub failed_compactions: u64,
    pub compaction_read_bytes: u64,
    pub compaction_written_bytes: u64,
    /// Passes of retention over all logs.
    pub retention_checks: u64,
    /// By retention, or because the log's start passed them.
    pub removed_segments: u64,
    pub removed_bytes: u64,
    pub expired_producers: u64,

    pub logs: u64,
    pub offline_dirs: u64,
    pub full_dirs: u64,
    pub open_files: u64,
    /// Tail cache, cold reads and loaded indexes, with what readers still hold.
    pub memory_bytes: u64,
    pub journal_size_bytes: u64,
    /// The part of the journals that a restart would replay.
    pub journal_live_bytes: u64,
    /// Files of removed segments that wait for their delay.
    pub trash_bytes: u64,
}

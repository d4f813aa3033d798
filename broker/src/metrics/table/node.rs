//! How this node's cores, memory and disks are used.

use super::{Metric, table};
use crate::metrics::process;

pub(super) const SHARDS: &[Metric] = table! {
    busy_seconds: Counter [shard] |it| it.reactor.usage.busy,
        "Time in which the shard neither slept nor polled for work. Its rate is the shard's utilisation.";
    idle_seconds: Counter [shard] |it| it.reactor.usage.idle, "Time that the shard has spent in the kernel, waiting for work.";
    cpu_seconds: Counter [shard] |it| it.cpu_time, "CPU time of the shard's thread, with the kernel's part and busy polling.";
    stalls: Counter [shard] |it| it.reactor.usage.stalls,
        "Times that the shard went 10 ms or more without a look at its sockets, because of a long task or a lost CPU.";
    stalled_seconds: Counter [shard] |it| it.reactor.usage.stalled, "The sum of those stalls.";
    ring_enters: Counter [shard] |it| it.reactor.enters, "Calls of io_uring_enter, which carries the shard's socket and disk I/O.";
    allocations: Counter [shard] |it| it.allocations, "Heap allocations and reallocations on the shard's thread.";
    cross_core_record_bytes: Counter [shard] |it| it.crossed_bytes,
        "Record bytes that the shard's clients have produced to, or fetched from, other shards.";
    resident_memory_bytes: Gauge [] |_it| process::resident_bytes().unwrap_or(0), "Memory that the process has in RAM.";
};

pub(super) const STORAGE: &[Metric] = table! {
    disk_size_bytes: Gauge [dir] |it| it.by_dir(|space| space.total_bytes), "The size of an online data folder's file system.";
    disk_free_bytes: Gauge [dir] |it| it.by_dir(|space| space.free_bytes),
        "The room in it. It is measured every second under load, and every 30 s otherwise.";
    log_bytes: Gauge [shard] |it| it.census.log_bytes, "Bytes of batches in the shard's logs.";
    offline_log_dirs: Gauge [shard] |it| it.store.offline_dirs, "Data folders that are missing, or have failed on the shard.";
    full_log_dirs: Gauge [shard] |it| it.store.full_dirs, "Data folders in which the shard refuses produces for lack of space.";
    appended_batches: Counter [shard] |it| it.store.appended_batches, "Record batches appended.";
    appended_bytes: Counter [shard] |it| it.store.appended_bytes, "Bytes of record batches appended.";
    bulk_bytes: Counter [shard] |it| it.store.bulk_bytes, "Appended bytes that skipped the journal, and were written once.";
    journal_writes: Counter [shard] |it| it.store.journal_writes, "Writes to the journal. Each commits a group of batches.";
    journal_write_seconds: Histogram [shard] |it| it.store.journal_write_times,
        "How long each takes. With log.durability=fsync, that is until it is durable.";
    journal_sync_seconds: Histogram [shard] |it| it.store.journal_sync_times,
        "How long a sync of the journal takes, with log.durability=page-cache.";
    journal_written_bytes: Counter [shard] |it| it.store.journal_written_bytes, "Bytes written to the journal.";
    journal_size_bytes: Gauge [shard] |it| it.store.journal_size_bytes, "Disk space that the journal takes.";
    journal_live_bytes: Gauge [shard] |it| it.store.journal_live_bytes, "The part of the journal that a restart would replay.";
    segment_written_bytes: Counter [shard] |it| it.store.segment_written_bytes, "Bytes written to segments.";
    checkpoints: Counter [shard] |it| it.store.checkpoints, "Checkpoints written.";
    retention_checks: Counter [shard] |it| it.store.retention_checks, "Passes of retention over all partitions.";
    retention_removed_segments: Counter [shard] |it| it.store.removed_segments, "Segments removed by time, by size or by log start.";
    retention_removed_bytes: Counter [shard] |it| it.store.removed_bytes, "Bytes in those segments.";
    deleted_file_bytes: Gauge [shard] |it| it.store.trash_bytes, "Disk space in files that wait out file.delete.delay.ms.";
    expired_producers: Counter [shard] |it| it.store.expired_producers, "Idempotent producers that a partition has forgotten.";
    cached_read_bytes: Counter [shard] |it| it.store.cached_read_bytes, "Record bytes read from the tail cache: its hits.";
    cold_read_bytes: Counter [shard] |it| it.store.cold_read_bytes, "Record bytes read from disk: its misses.";
    compactions: Counter [shard] |it| it.store.compactions, "Passes of compaction over one partition.";
    failed_compactions: Counter [shard] |it| it.store.failed_compactions, "Passes given up after an error, such as a full disk.";
    compaction_read_bytes: Counter [shard] |it| it.store.compaction_read_bytes, "Bytes that compaction has read.";
    compaction_written_bytes: Counter [shard] |it| it.store.compaction_written_bytes, "Bytes that compaction has written.";
    storage_memory_bytes: Gauge [shard] |it| it.store.memory_bytes, "Memory in caches, read buffers and indexes.";
    storage_open_files: Gauge [shard] |it| it.store.open_files, "Files that storage has open.";
};

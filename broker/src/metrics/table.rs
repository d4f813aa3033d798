//! Every metric: its name without the `bobbin_` prefix, how it is read, and what it means.

use std::time::Duration;

use super::Snapshot;

pub(super) struct Metric {
    pub name: &'static str,
    pub reading: Reading,
    pub help: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Reading {
    /// A counter for each shard.
    Total(fn(&Snapshot) -> u64),
    /// A counter of seconds for each shard.
    Time(fn(&Snapshot) -> Duration),
    /// A gauge for each shard.
    Level(fn(&Snapshot) -> u64),
    /// One gauge for the node, from its first shard.
    NodeLevel(fn(&Snapshot) -> u64),
    /// A counter for each API, over all shards.
    Requests,
    /// A histogram for each API, over all shards.
    Latency,
}

macro_rules! metrics {
    ($($name:ident: $reading:expr, $help:literal;)*) => {
        pub(super) const METRICS: &[Metric] = {
            use Reading::*;
            &[$(Metric { name: stringify!($name), reading: $reading, help: $help }),*]
        };
    };
}

metrics! {
    requests: Requests, "Requests handled.";
    request_duration_seconds: Latency, "From reading a request to having its answer, with any wait for data or disk.";
    connections_opened: Total(|it| it.counters.connections_opened.get()), "New connections that the shard has taken on.";
    connections: Level(|it| it.counters.connections()), "Open connections of clients.";
    connection_moves: Total(|it| it.counters.connections_moved_in.get()),
        "Connections that have moved to the shard, because it owns nearly all of their records.";
    connections_refused: Total(|it| it.counters.connections_refused.get()),
        "New connections closed because their address had too many, or made them too fast.";
    accept_paused_seconds: Time(|it| Duration::from_micros(it.counters.accept_paused_us.get())),
        "Time for which the shard's ports took no connection, at max.connections or max.connection.creation.rate.";
    throttles: Total(|it| it.counters.throttles.get()), "Times that a quota kept a connection from being read.";
    throttled_seconds: Time(|it| Duration::from_micros(it.counters.throttled_us.get())), "The sum of those pauses.";
    received_bytes: Total(|it| it.counters.received_bytes.get()), "Bytes read from clients.";
    sent_bytes: Total(|it| it.counters.sent_bytes.get()), "Bytes sent to clients.";
    zero_copy_sends: Total(|it| it.reactor.zero_copy.sends), "Sends that lent their bytes to the kernel (SENDMSG_ZC).";
    zero_copy_sent_bytes: Total(|it| it.reactor.zero_copy.sent_bytes), "Bytes in those sends.";
    zero_copy_fallbacks: Total(|it| it.reactor.zero_copy.fallbacks),
        "Connections that went back to plain sends, because the kernel copied anyway or has no zero copy.";
    zero_copy_over_limit: Total(|it| it.reactor.zero_copy.over_limit),
        "Large sends that were copied, for lack of locked memory or because the connection had 4 MiB on loan.";
    ring_enters: Total(|it| it.reactor.enters), "Calls of io_uring_enter, which carries the shard's socket and disk I/O.";
    idle_seconds: Time(|it| it.reactor.idle), "Time that the shard has spent in the kernel, waiting for work.";
    allocations: Total(|it| it.allocations), "Heap allocations and reallocations on the shard's thread.";
    cross_core_record_bytes: Total(|it| it.crossed_bytes),
        "Record bytes that the shard's clients have produced to, or fetched from, other shards.";
    peer_connections: Level(|it| it.peers.connections_opened.get() - it.peers.connections_closed.get()),
        "Open connections with other nodes.";
    peer_received_bytes: Total(|it| it.peers.received_bytes.get()), "Bytes read from other nodes, metadata included.";
    peer_sent_bytes: Total(|it| it.peers.sent_bytes.get()), "Bytes sent to other nodes, metadata included.";
    active_controller: NodeLevel(|it| it.cluster.is_active_controller.into()),
        "1 on the node that leads the controllers. The sum over a cluster should be 1.";
    metadata_version: NodeLevel(|it| it.cluster.metadata_version),
        "Rises with each change of metadata that the node has taken up. One that stays behind the others is cut off.";
    active_brokers: NodeLevel(|it| it.cluster.active_brokers as u64), "Brokers that clients are told of.";
    fenced_brokers: NodeLevel(|it| it.cluster.fenced_brokers as u64), "Registered brokers that are down or cut off.";
    leaderless_partitions: NodeLevel(|it| it.cluster.leaderless_partitions as u64),
        "Partitions of the whole cluster that have no leader.";
    partitions: Level(|it| it.replication.leaders as u64), "Partitions that the shard leads.";
    replicas: Level(|it| it.replication.replicas as u64), "Partitions that the shard leads or follows.";
    under_replicated_partitions: Level(|it| it.replication.under_replicated as u64),
        "Partitions that the shard leads, with a replica out of sync.";
    under_min_insync_partitions: Level(|it| it.replication.under_min_in_sync as u64),
        "Those of them with fewer in sync than min.insync.replicas, which refuse acks=all.";
    in_sync_shrinks: Total(|it| it.replication.in_sync_shrinks), "Times that an in-sync set lost a member.";
    in_sync_expands: Total(|it| it.replication.in_sync_expands), "Times that an in-sync set gained one.";
    replication_sent_bytes: Total(|it| it.replication.sent_bytes), "Record bytes sent to followers.";
    replication_received_bytes: Total(|it| it.replication.received_bytes), "Record bytes received from leaders.";
    offline_partitions: Level(|it| it.offline_partitions as u64), "Partitions whose log is damaged or has failed.";
    offline_log_dirs: Level(|it| it.store.offline_dirs), "Data folders that are missing, or have failed on the shard.";
    full_log_dirs: Level(|it| it.store.full_dirs), "Data folders in which the shard refuses produces for lack of space.";
    appended_batches: Total(|it| it.store.appended_batches), "Record batches appended.";
    appended_bytes: Total(|it| it.store.appended_bytes), "Bytes of record batches appended.";
    bulk_bytes: Total(|it| it.store.bulk_bytes), "Appended bytes that skipped the journal, and were written once.";
    journal_writes: Total(|it| it.store.journal_writes), "Writes to the journal. Each commits a group of batches.";
    journal_written_bytes: Total(|it| it.store.journal_written_bytes), "Bytes written to the journal.";
    journal_size_bytes: Level(|it| it.store.journal_size_bytes), "Disk space that the journal takes.";
    journal_live_bytes: Level(|it| it.store.journal_live_bytes), "The part of the journal that a restart would replay.";
    segment_written_bytes: Total(|it| it.store.segment_written_bytes), "Bytes written to segments.";
    checkpoints: Total(|it| it.store.checkpoints), "Checkpoints written.";
    retention_checks: Total(|it| it.store.retention_checks), "Passes of retention over all partitions.";
    retention_removed_segments: Total(|it| it.store.removed_segments), "Segments removed by time, by size or by log start.";
    retention_removed_bytes: Total(|it| it.store.removed_bytes), "Bytes in those segments.";
    deleted_file_bytes: Level(|it| it.store.trash_bytes), "Disk space in files that wait out file.delete.delay.ms.";
    expired_producers: Total(|it| it.store.expired_producers), "Idempotent producers that a partition has forgotten.";
    cached_read_bytes: Total(|it| it.store.cached_read_bytes), "Record bytes read from memory.";
    cold_read_bytes: Total(|it| it.store.cold_read_bytes), "Record bytes read from disk.";
    compactions: Total(|it| it.store.compactions), "Passes of compaction over one partition.";
    failed_compactions: Total(|it| it.store.failed_compactions), "Passes given up after an error, such as a full disk.";
    compaction_read_bytes: Total(|it| it.store.compaction_read_bytes), "Bytes that compaction has read.";
    compaction_written_bytes: Total(|it| it.store.compaction_written_bytes), "Bytes that compaction has written.";
    storage_memory_bytes: Level(|it| it.store.memory_bytes), "Memory in caches, read buffers and indexes.";
    storage_open_files: Level(|it| it.store.open_files), "Files that storage has open.";
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    use super::*;

    fn row(Metric { name, reading, help }: &Metric) -> String {
        let (suffix, kind, label) = match reading {
            Reading::Total(_) | Reading::Time(_) => ("_total", "counter", "`shard`"),
            Reading::Level(_) => ("", "gauge", "`shard`"),
            Reading::NodeLevel(_) => ("", "gauge", "none"),
            Reading::Requests => ("_total", "counter", "`api`"),
            Reading::Latency => ("", "histogram", "`api`"),
        };
        format!("| `bobbin_{name}{suffix}` | {kind} | {label} | {help} |\n")
    }

    #[test]
    fn the_reference_page_is_current() {
        const HEAD: &str = "| metric | type | label | meaning |\n|---|---|---|---|\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/metrics.md");
        let page = fs::read_to_string(path).unwrap();
        let current = [page.split_once(HEAD).unwrap().0, HEAD, &METRICS.iter().map(row).collect::<String>()].concat();
        if env::var_os("BOBBIN_REWRITE_DOCS").is_some() {
            return fs::write(path, current).unwrap();
        }
        assert!(page == current, "docs/metrics.md is stale: run this test with BOBBIN_REWRITE_DOCS=1");
    }
}

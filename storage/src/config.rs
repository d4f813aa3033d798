//! What a caller chooses about a store and about each log.

use std::path::PathBuf;
use std::time::Duration;

use bobbin_protocol::{PartitionId, ShardId};

/// What an acknowledged record survives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Power loss.
    Fsync,
    /// The death of the process. The journal is synced in the background.
    PageCache,
}

/// One shard's share of a node's storage.
#[derive(Clone, Debug)]
pub struct StoreConfig {
    /// `log.dirs`. Each must exist.
    pub dirs: Vec<PathBuf>,
    pub shard: ShardId,
    pub shard_count: u16,
    pub durability: Durability,
    /// For this shard's caches and buffers, taken on demand.
    pub memory_bytes: usize,
    pub max_open_files: usize,
    pub producer_expiry_ms: i64,
    /// False where the file system refuses `O_DIRECT`.
    pub direct_io: bool,
    /// The most that this shard's journal takes in each of `dirs`. It also bounds the work of a restart.
    pub journal_bytes: u64,
    /// A log is checkpointed about this long after a change, and gives up its buffers once idle for as long.
    pub checkpoint_interval: Duration,
}

impl StoreConfig {
    pub fn new(dirs: Vec<PathBuf>, shard: ShardId, shard_count: u16) -> StoreConfig {
        StoreConfig {
            dirs,
            shard,
            shard_count,
            durability: Durability::Fsync,
            memory_bytes: 256 << 20,
            max_open_files: 512,
            producer_expiry_ms: 24 * 60 * 60 * 1000,
            direct_io: true,
            journal_bytes: 512 << 20,
            checkpoint_interval: Duration::from_secs(30),
        }
    }
}

/// The topic settings that storage acts on. The defaults are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogConfig {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    /// Values under 32 KiB count as 32 KiB: a smaller direct read is hardly faster.
    pub index_interval_bytes: u32,
    /// With [`Durability::PageCache`], every so many records wait for a sync.
    pub flush_messages: i64,
    /// With [`Durability::PageCache`], a sync starts no later than this after a write.
    pub flush_ms: i64,
}

impl Default for LogConfig {
    fn default() -> LogConfig {
        LogConfig {
            segment_bytes: 1 << 30,
            segment_ms: 7 * 24 * 60 * 60 * 1000,
            segment_jitter_ms: 0,
            index_interval_bytes: 4096,
            flush_messages: i64::MAX,
            flush_ms: i64::MAX,
        }
    }
}

/// Which log to open.
#[derive(Clone, Debug)]
pub struct LogSpec {
    pub id: PartitionId,
    /// Tells apart the replicas of one partition that this node has held over time.
    pub incarnation: u64,
    pub topic_name: String,
    pub config: LogConfig,
}

//! Partition logs behind a shared journal.
//!
//! Each shard has one [`Store`]. An append is copied once into the log's tail cache, made durable by the next write of
//! the shard's journal, and reaches the log's own segment files later, in large pieces. A checkpoint then frees the
//! journal. `docs/storage.md` gives the files and the recovery cases.
//!
//! This crate never touches a file, a clock or a thread except through [`env`], never serves bytes that fail their
//! checks, and retries no failed write but one that found the disk full. Read [`Store`] and [`Log`] first.

mod cache;
mod cleaner;
mod codec;
mod config;
mod dir;
mod dirs;
pub mod env;
pub mod epochs;
mod error;
mod files;
pub mod inspect;
mod journal;
mod latencies;
mod log;
mod moving;
mod pacer;
mod permits;
pub mod producers;
mod recovery;
mod retention;
mod shared;
mod shelf;
pub mod sim;
mod space;
mod stats;
mod store;
mod transactions;
mod usage;

pub use config::{CleanerConfig, Compaction, Durability, LogConfig, LogSpec, OfflineDir, Retention, StoreConfig};
pub use error::{LogError, StoreError};
pub use latencies::Latencies;
pub use log::{Appended, Glance, Log, Preface, ReadRequest, TimedOffset};
pub use producers::SequenceError;
pub use recovery::recover;
pub use space::FullFolders;
pub use stats::StoreStats;
pub use store::Store;
pub use transactions::Aborted;
pub use usage::{DirUsage, LogUsage};

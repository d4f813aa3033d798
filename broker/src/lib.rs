//! A Kafka broker on pinned cores: reactors, listeners, request handlers and the admin listener.
//!
//! This is the only crate that touches sockets, files and threads. What a request means for a partition or a group is
//! decided in `bobbin-shard`, and errors become Kafka's codes on their way out.
//!
//! Read [`Server`] first, then `net/connection.rs`, `api/mod.rs` and `api/dispatch.rs`.

mod admin;
mod api;
mod data_dir;
mod events;
mod host;
mod inspection;
mod log_levels;
mod metrics;
mod net;
mod quota;
mod reactor;
mod security;
mod server;

pub use inspection::{Inspection, recover_quorum};
pub use log_levels::{LogLevels, logger_name};
pub use metrics::CountingAllocator;
pub use server::{Server, StartError, Stop};

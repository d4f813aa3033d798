//! Partition logs behind a shared journal.

pub mod env;
pub mod epochs;
pub mod producers;
pub mod sim;

mod api;
mod config;
#[allow(dead_code)]
mod error;
mod stats;

pub use api::*;
pub use config::{Durability, LogConfig, LogSpec, StoreConfig};
pub use error::{LogError, StoreError};
pub use producers::SequenceError;
pub use stats::StoreStats;

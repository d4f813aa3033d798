//! The disk under a folder: what it is, and how quickly it makes a write durable.
//!
//! This always looks at the real machine, and changes none of its settings.

mod device;
mod probe;

pub use device::{describe, file_system, interrupt_cpus, is_memory};
pub use probe::{Probe, STALL, SyncedWrites};

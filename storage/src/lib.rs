//! Partition logs behind a shared journal.

pub mod env;
pub mod epochs;
pub mod producers;
pub mod sim;

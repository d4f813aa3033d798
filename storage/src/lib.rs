//! Partition logs behind a shared journal.

pub mod env;
pub mod sim;

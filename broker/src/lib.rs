//! Reactors, listeners and request handlers.

pub mod admin;
#[allow(dead_code, unused_imports)]
mod api;
pub mod data_dir;
pub mod host;
pub mod metrics;
pub mod reactor;

//! Reactors, listeners and request handlers.

pub mod admin;
pub mod data_dir;
pub mod reactor;

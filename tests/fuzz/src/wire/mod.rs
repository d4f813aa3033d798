//! Targets for what arrives over the network, or from an operator.

pub mod batches;
pub mod peers;
pub mod requests;
pub mod sasl;
pub mod settings;
pub mod stores;

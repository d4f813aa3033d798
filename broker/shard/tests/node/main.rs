//! A whole node's shards on a simulated disk and clock.

mod client;
mod fetches;
mod power_loss;
mod settings;

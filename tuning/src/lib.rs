//! Checks and tunes a Linux host for a broker.
//!
//! [`survey`] compares a host with what a [`Goal`] wants, and only reads. [`apply`] sets what differs, and [`undo`] puts
//! it back. Nothing that they set outlives a boot, and they print nothing.
//!
//! Read [`SETTINGS`] first, and then [`Host`]: it is their only way to a machine, so with a [`Tree`] they have none to
//! this one.

mod apply;
mod cpus;
pub mod disk;
mod error;
mod export;
mod finding;
mod host;
mod interrupts;
mod knob;
mod nic;
mod saved;
mod settings;
mod survey;
#[cfg(test)]
mod tests;
mod undo;

pub use apply::apply;
pub use cpus::list as spell_ranges;
pub use error::Error;
pub use export::{script, sysctl_file};
pub use finding::{Finding, Line, Status, Subject};
pub use host::{Host, Live, Tree};
pub use settings::{SETTINGS, Setting};
pub use survey::{Goal, Profile, Scope, survey};
pub use undo::undo;

//! All that the tuner can see or change, behind one trait.
//!
//! [`Live`] is this machine, and the only code in the tuner that makes an ioctl, starts a program or names an absolute
//! path. [`Tree`] is a folder that stands for a machine, and has none of those means.

mod ethtool;
mod files;
mod live;
mod tree;

use std::collections::BTreeMap;
use std::io;

pub(crate) use files::Files;
pub use live::Live;
use serde::{Deserialize, Serialize};
pub use tree::Tree;

/// A group of a NIC's parameters, which its driver reads and sets as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Channels,
    Rings,
    Coalescing,
}

/// By the names that the `ethtool` program gives them. A limit is its parameter's name after `max-`.
pub type Parameters = BTreeMap<String, u32>;

/// A machine to tune: [`Live`] or [`Tree`].
pub trait Host {
    fn files(&self) -> &Files;
    /// Writes a file of sysfs or procfs.
    fn write(&self, path: &str, value: &str) -> io::Result<()>;

    fn parameters(&self, nic: &str, block: Block) -> io::Result<Parameters>;
    /// Parameters that are not named keep their values.
    fn set_parameters(&self, nic: &str, block: Block, changes: &Parameters) -> io::Result<()>;
    /// The receive queue for each bucket of the flow hash.
    fn rss_table(&self, nic: &str) -> io::Result<Vec<u32>>;
    /// An empty table asks for the driver's own, which follows the number of queues.
    fn set_rss_table(&self, nic: &str, table: &[u32]) -> io::Result<()>;

    fn irqbalance_runs(&self) -> bool;
    fn set_irqbalance(&self, runs: bool) -> io::Result<()>;

    /// Whether this process may make a ring.
    fn try_io_uring(&self) -> io::Result<()>;
    /// Names the boot and the network namespace, since saved values mean nothing in another.
    fn identity(&self) -> io::Result<String>;
    fn is_live(&self) -> bool;
}

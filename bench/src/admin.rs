//! A blocking connection to a cluster.

use anyhow::{Result, bail};

pub struct Admin;

impl Admin {
    /// `bootstrap` is one or more `host:port`, with commas between them.
    pub fn connect(_bootstrap: &str) -> Result<Admin> {
        bail!("not written yet")
    }

    /// A `replication_factor` of -1 leaves it to the cluster.
    pub fn create_topic(
        &mut self,
        _name: &str,
        _partitions: u32,
        _replication_factor: i16,
        _configs: &[(String, String)],
    ) -> Result<()> {
        bail!("not written yet")
    }

    pub fn delete_topic(&mut self, _name: &str) -> Result<()> {
        bail!("not written yet")
    }

    /// Returns once the leader of every partition answers ListOffsets for it.
    pub fn wait_until_served(&mut self, _topic: &str) -> Result<()> {
        bail!("not written yet")
    }

    /// The first offset and the end offset of each partition, in order.
    pub fn offsets(&mut self, _topic: &str) -> Result<Vec<std::ops::Range<i64>>> {
        bail!("not written yet")
    }
}

//! Empty files by which a repair names the replicas that lack records now. Their logs look sound, so nothing else tells.
//!
//! Each is `<data folder>/<topic id>.<partition>.<incarnation>.holes`.

use std::path::{Path, PathBuf};

use bobbin_protocol::PartitionId;

use crate::env::{Caching, Env, Open};
use crate::error::LogError;
use crate::files::Files;
use crate::log::ReplicaKey;

const EXTENSION: &str = "holes";

/// The mark of a replica in which a repair has given up records, or may have.
pub struct HoleMark {
    pub id: PartitionId,
    pub incarnation: u64,
    root: PathBuf,
}

impl HoleMark {
    /// The mark is durable once this returns.
    pub(super) async fn add(files: &Files, root: &Path, key: ReplicaKey) -> Result<(), LogError> {
        files.open(&root.join(key.name(EXTENSION)), Open::OrCreate, Caching::Buffered).await?.sync().await?;
        files.sync_dir(root).await
    }

    pub async fn find(env: &Env, root: &Path) -> Result<Vec<HoleMark>, LogError> {
        let entries = Files(env.clone()).list(root).await?;
        let keys = entries.iter().filter_map(|entry| ReplicaKey::parse(&entry.name, EXTENSION));
        Ok(keys.map(|ReplicaKey { id, incarnation }| HoleMark { id, incarnation, root: root.to_owned() }).collect())
    }

    pub async fn remove(self, env: &Env) -> Result<(), LogError> {
        let (files, key) = (Files(env.clone()), ReplicaKey { id: self.id, incarnation: self.incarnation });
        files.remove(&self.root.join(key.name(EXTENSION))).await?;
        files.sync_dir(&self.root).await
    }
}

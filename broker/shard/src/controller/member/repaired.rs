//! An empty file by which a repair tells the next start that a data folder's replicas may have given up records.
//!
//! It lies in the repaired folder, since the metadata folder need not be among those that a repair is given.
//! Beside it, a [`HoleMark`] names each replica that is known to have.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bobbin_storage::env::{Caching, Env, Open};
use bobbin_storage::inspect::HoleMark;

use crate::{Shard, partitions, replication};

const FILE_NAME: &str = "repaired";

/// The data folders that have been marked as repaired.
#[derive(Default)]
pub struct RepairMarks(Vec<PathBuf>);

impl RepairMarks {
    /// Marks `folders` durably, and gives the marks that are new.
    pub async fn add(env: &Env, folders: &[PathBuf]) -> io::Result<RepairMarks> {
        let RepairMarks(old) = RepairMarks::find(env, folders).await;
        for folder in folders {
            let mark = async {
                env.disk.open(&folder.join(FILE_NAME), Open::OrCreate, Caching::Buffered).await?.sync().await?;
                env.disk.sync_dir(folder).await
            };
            mark.await.map_err(|error| io::Error::new(error.kind(), format!("cannot write in {folder:?}: {error}")))?;
        }
        Ok(RepairMarks(folders.iter().filter(|folder| !old.contains(folder)).cloned().collect()))
    }

    /// A folder that cannot be read is offline, and its mark waits for its return.
    pub(super) async fn find(env: &Env, folders: &[PathBuf]) -> RepairMarks {
        let mut marked = Vec::new();
        for folder in folders {
            if env.disk.open(&folder.join(FILE_NAME), Open::Existing, Caching::Buffered).await.is_ok() {
                marked.push(folder.clone());
            }
        }
        RepairMarks(marked)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A mark that stays only makes the next start more careful.
    pub async fn remove(self, env: &Env) {
        for folder in self.0 {
            if let Err(error) = unmark(env, &folder).await {
                tracing::warn!("cannot remove {:?}: {error}", folder.join(FILE_NAME));
            }
        }
    }
}

/// Hands the knowledge of replicas with holes over to the controller, which has each copied afresh once another leads.
pub(super) async fn report_holes(first: &Rc<Shard>) {
    let mut marks = Vec::new();
    for folder in first.settings.log_dirs() {
        // A folder that cannot be read is offline, and its marks wait for its return.
        marks.extend(HoleMark::find(&first.env, &folder).await.unwrap_or_default());
    }
    let replicas: Vec<_> = marks.iter().map(|mark| (mark.id, mark.incarnation)).collect();
    replication::report_repairs(first, &replicas).await;
    for mark in marks {
        let image = first.controller.member.latest.borrow().clone();
        partitions::set_aside_if_replaced(first, &image, mark.id, mark.incarnation).await;
        if let Err(error) = mark.remove(&first.env).await {
            tracing::warn!("the next start may copy a repaired replica afresh without need: {error}");
        }
    }
}

async fn unmark(env: &Env, folder: &Path) -> io::Result<()> {
    env.disk.remove_file(&folder.join(FILE_NAME)).await?;
    env.disk.sync_dir(folder).await
}

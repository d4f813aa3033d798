//! An empty file by which a repair tells the next start that a data folder's replicas may have given up records.
//!
//! It lies in the repaired folder, since the metadata folder need not be among those that a repair is given.
//! Beside it, a [`HoleMark`] names each replica that is known to have.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bobbin_cluster::{Image, Replica};
use bobbin_storage::env::{Caching, Env, Open, Priority};
use bobbin_storage::inspect::HoleMark;

use crate::lifecycle::StartError;
use crate::{Shard, partitions, replication};

const FILE_NAME: &str = "repaired";

/// The data folders that have been marked as repaired.
#[derive(Default)]
pub struct RepairMarks(Vec<PathBuf>);

impl RepairMarks {
    /// Marks `folders` durably, and gives the marks that are new.
    pub async fn add(env: &Env, folders: &[PathBuf]) -> io::Result<RepairMarks> {
        let mut new = Vec::new();
        for folder in folders {
            let mark = async {
                if !is_marked(env, folder).await? {
                    new.push(folder.clone());
                }
                env.disk.open(&folder.join(FILE_NAME), Open::OrCreate, Caching::Buffered).await?.sync().await?;
                env.disk.sync_dir(folder).await
            };
            mark.await.map_err(|error| io::Error::new(error.kind(), format!("cannot write in {folder:?}: {error}")))?;
        }
        Ok(RepairMarks(new))
    }

    pub(super) async fn find(first: &Shard) -> Result<RepairMarks, StartError> {
        let mut marked = Vec::new();
        for folder in first.settings.log_dirs() {
            match is_marked(&first.env, &folder).await {
                Ok(is_marked) => marked.extend(is_marked.then_some(folder)),
                Err(error) => excuse_if_offline(first, folder, error).await?,
            }
        }
        Ok(RepairMarks(marked))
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
pub(super) async fn report_holes(first: &Rc<Shard>) -> Result<(), StartError> {
    let mut marks = Vec::new();
    for folder in first.settings.log_dirs() {
        match HoleMark::find(&first.env, &folder).await {
            Ok(found) => marks.extend(found),
            Err(error) => excuse_if_offline(first, folder, error).await?,
        }
    }
    let replicas: Vec<_> = marks.iter().map(|mark| (mark.id, mark.incarnation)).collect();
    replication::report_repairs(first, &replicas).await;
    for mark in marks {
        let image = first.controller.member.latest.borrow().clone();
        if marked_replica(first, &image, &mark).is_some_and(|replica| replica.is_repaired) {
            partitions::note_repaired(first, mark.id, mark.incarnation);
            first.env.runtime.spawn(Priority::Foreground, Box::pin(remove_once_elected(first.clone(), mark)));
        } else {
            partitions::set_aside_if_replaced(first, &image, mark.id, mark.incarnation).await;
            remove_hole_mark(first, mark).await;
        }
    }
    Ok(())
}

/// If the replica is replaced instead, its mark stays: this run may end before the copy is set aside, and only the mark
/// tells the next start that it is no stray.
async fn remove_once_elected(first: Rc<Shard>, mark: HoleMark) {
    let member = &first.controller.member;
    let verdict = || match marked_replica(&first, &member.latest.borrow(), &mark) {
        Some(replica) if !replica.is_repaired => Some(true),
        Some(_) if !member.is_stopped.get() => None,
        _ => Some(false),
    };
    if member.changed.until(verdict).await {
        remove_hole_mark(&first, mark).await;
    }
}

fn marked_replica<'a>(first: &Shard, image: &'a Image, mark: &HoleMark) -> Option<&'a Replica> {
    image.partition(mark.id)?.replica_on(first.node).filter(|replica| replica.incarnation == mark.incarnation)
}

async fn remove_hole_mark(first: &Shard, mark: HoleMark) {
    if let Err(error) = mark.remove(&first.env).await {
        tracing::warn!("the next start may copy a repaired replica afresh without need: {error}");
    }
}

/// The marks in an offline folder wait for its return. One that is in use would serve replicas with holes as whole ones.
async fn excuse_if_offline(first: &Shard, folder: PathBuf, cause: impl Display) -> Result<(), StartError> {
    let root = folder.clone();
    let is_offline = move |shard: Rc<Shard>| async move {
        shard.partitions.store().is_some_and(|store| store.usage().iter().any(|dir| dir.root == root && dir.is_offline))
    };
    if first.peers.everywhere(is_offline).await.contains(&false) {
        return Err(StartError::RepairMarks { folder, cause: cause.to_string() });
    }
    Ok(())
}

async fn is_marked(env: &Env, folder: &Path) -> io::Result<bool> {
    match env.disk.open(&folder.join(FILE_NAME), Open::Existing, Caching::Buffered).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        opened => opened.map(|_| true),
    }
}

async fn unmark(env: &Env, folder: &Path) -> io::Result<()> {
    env.disk.remove_file(&folder.join(FILE_NAME)).await?;
    env.disk.sync_dir(folder).await
}

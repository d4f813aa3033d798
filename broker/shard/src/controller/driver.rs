//! Joins the controller and the quorum, which do no I/O, to the file that makes their decisions last.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bobbin_cluster::{Controller, Image, Node, Quorum, Voter};
use bobbin_protocol::NodeId;
use bobbin_storage::env::Env;

use super::Founding;
use super::error::{Fault, StartError};
use super::log::{self, LogFile};

/// After any error it must be dropped: the disk's state is unknown, and the controller is ahead of it.
pub(super) struct Driver {
    pub controller: Controller,
    env: Env,
    dir: PathBuf,
    log: LogFile,
    quorum: Quorum,
    /// Reflects committed entries only.
    image: Arc<Image>,
}

impl Driver {
    /// Recovers the log or founds one, and commits this start of the node.
    pub async fn start(
        env: &Env,
        node: NodeId,
        founding: Founding,
        log_dirs: &[PathBuf],
    ) -> Result<Driver, StartError> {
        let path = log::path_in(&founding.dir);
        let me = Voter { node, folder_id: founding.folder_id };
        let started = async {
            let mut driver = Driver::open(env, me, founding.dir, log_dirs).await?;
            driver.controller.found(&founding.cluster_id).map_err(Fault::OtherCluster)?;
            let Founding { folder_id, endpoints, rack, shard_count, .. } = founding;
            driver.controller.register(Node { id: node, epoch: 0, folder_id, endpoints, rack, shard_count });
            driver.commit().await?;
            driver.snapshot_if_due().await?;
            Ok(driver)
        };
        started.await.map_err(|fault| StartError { path, fault })
    }

    async fn open(env: &Env, me: Voter, dir: PathBuf, log_dirs: &[PathBuf]) -> Result<Driver, Fault> {
        let (mut quorum, image) = match log::recover(env, &dir).await? {
            Some(stored) => Quorum::restore(me, &stored)?,
            None => match find_partition(env, log_dirs).await? {
                Some(partition) => return Err(Fault::Missing { partition }),
                None => Quorum::found(me),
            },
        };
        // Writing it afresh drops any torn tail, and makes durable what may have been read only from the page cache.
        let log = LogFile::replace(env, &dir, &quorum.checkpoint(&image)).await?;
        let controller = Controller::new(Image::default());
        let mut driver = Driver { controller, env: env.clone(), dir, log, quorum, image: Arc::new(image) };
        driver.settle().await?;
        driver.controller = Controller::new(Image::clone(&driver.image));
        Ok(driver)
    }

    /// Writes nothing unless the cluster is new.
    pub async fn seed_min_insync_replicas(&mut self, count: i32) -> Result<(), StartError> {
        self.controller.seed_min_insync_replicas(count);
        self.commit().await.map(drop).map_err(|fault| StartError { path: self.path(), fault })
    }

    pub fn image(&self) -> Arc<Image> {
        self.image.clone()
    }

    pub fn path(&self) -> PathBuf {
        log::path_in(&self.dir)
    }

    /// Makes the controller's decisions so far one committed entry. Says whether there were any.
    pub async fn commit(&mut self) -> Result<bool, Fault> {
        let change = self.controller.take_change();
        if change.is_empty() {
            return Ok(false);
        }
        let index = self.quorum.propose(change)?;
        self.settle().await?;
        assert_eq!(self.image.version, index, "a sole voter commits what it has stored");
        Ok(true)
    }

    /// Does the quorum's work until there is none.
    async fn settle(&mut self) -> Result<(), Fault> {
        while let Some(mut step) = self.quorum.step() {
            for entry in &step.committed {
                Arc::make_mut(&mut self.image).apply(entry)?;
            }
            if let Some(update) = step.persist.take() {
                self.log.append(update).await?;
            }
            self.quorum.finish(step);
        }
        Ok(())
    }

    pub async fn snapshot_if_due(&mut self) -> Result<(), Fault> {
        if self.log.wants_snapshot() {
            self.log = LogFile::replace(&self.env, &self.dir, &self.quorum.checkpoint(&self.image)).await?;
        }
        Ok(())
    }
}

/// A folder that holds a segment. Folders of topics that the metadata lacks are deleted at start, so a lost metadata
/// log must never pass for a new cluster.
async fn find_partition(env: &Env, log_dirs: &[PathBuf]) -> io::Result<Option<PathBuf>> {
    let is_partition = |name: &str| name.rsplit_once('-').is_some_and(|(_, index)| index.parse::<u32>().is_ok());
    for dir in log_dirs {
        // Storage takes a folder that cannot be listed offline, and deletes nothing in it.
        let Ok(entries) = env.disk.list(dir).await else { continue };
        for entry in entries.iter().filter(|entry| entry.is_dir && is_partition(&entry.name)) {
            let folder = dir.join(&entry.name);
            if env.disk.list(&folder).await?.iter().any(|file| file.name.ends_with(".log") && file.len > 0) {
                return Ok(Some(folder));
            }
        }
    }
    Ok(None)
}

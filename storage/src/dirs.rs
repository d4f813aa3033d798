//! A shard's data folders: which of them has a log, and which gets a new one.

use std::path::PathBuf;
use std::rc::Rc;

use crate::dir::Dir;
use crate::error::{LogError, StoreError};
use crate::journal::Journal;
use crate::log::{Identity, folder};
use crate::shared::Shared;
use crate::space;

/// Never none. A data folder that was offline from the start has no journal.
pub(crate) struct Dirs(Vec<(Rc<Dir>, Option<Rc<Journal>>)>);

impl Dirs {
    /// Starts a journal in each data folder. It fails only if none is usable.
    pub async fn open(shared: &Rc<Shared>) -> Result<Dirs, StoreError> {
        let mut dirs = Vec::new();
        let offline = shared.config.offline_dirs.iter().map(|offline| &offline.path);
        for root in shared.config.dirs.iter().chain(offline.filter(|path| !shared.config.dirs.contains(path))) {
            let dir = Dir::new(shared.clone(), root.clone());
            let journal = open_journal(&dir).await.inspect_err(|error| dir.fail(error)).ok();
            dirs.push((dir, journal));
        }
        if dirs.iter().all(|(_, journal)| journal.is_none()) {
            let (first, _) = dirs.first().ok_or(StoreError::NoDirs)?;
            first.check().map_err(|cause| StoreError::Dir { dir: first.root.clone(), cause })?;
        }
        Ok(Dirs(dirs))
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Rc<Dir>> {
        self.0.iter().map(|(dir, _)| dir)
    }

    pub fn online(&self) -> impl Iterator<Item = &Rc<Dir>> {
        self.all().filter(|dir| dir.failure().is_none())
    }

    pub fn with_journals(&self) -> &[(Rc<Dir>, Option<Rc<Journal>>)] {
        &self.0
    }

    /// Fails rather than say that there is no such log, if it may be in a data folder that cannot be searched.
    pub async fn find(&self, identity: &Identity) -> Result<Option<(&Rc<Dir>, folder::Found)>, LogError> {
        let (mut copies, mut doubt) = (Vec::new(), Ok(None));
        for (dir, journal) in &self.0 {
            if journal.is_none() {
                doubt = dir.check().map(|()| None);
                continue;
            }
            match folder::find(&dir.shared.files, &dir.root, identity).await {
                Ok(Some(found)) => copies.push((dir, found)),
                Ok(None) => {}
                Err(error) => doubt = Err(error),
            }
        }
        if let [(_, first), (_, second), ..] = &copies[..] {
            let problem = format!("{:?} is another copy of this partition, and one must be moved away", second.path);
            return Err(LogError::damaged(&first.path, 0, problem));
        }
        copies.pop().map_or(doubt, |(dir, found)| dir.check().map(|()| Some((dir, found))))
    }

    /// Where a new log goes. If there is a choice, it passes over a disk that has failed or filled unnoticed.
    pub async fn place(&self, identity: &Identity) -> Result<&Rc<Dir>, LogError> {
        let mut without_space = Vec::new();
        loop {
            let dir = self.emptiest(&without_space)?;
            if self.0.len() == 1 || dir.room.is_full() || without_space.contains(&&dir.root) {
                return Ok(dir);
            }
            // Logs that are placed meanwhile have to see this one.
            dir.log_count.update(|count| count + 1);
            let created = dir.shared.plain_files.create_dir(&identity.aside(&dir.root)).await;
            dir.log_count.update(|count| count - 1);
            match created {
                Ok(()) => return Ok(dir),
                Err(error) if error.is_lack_of_space() => without_space.push(&dir.root),
                Err(error) => dir.fail(&error),
            }
        }
    }

    fn emptiest(&self, without_space: &[&PathBuf]) -> Result<&Rc<Dir>, LogError> {
        // Shards break ties differently, so that their first logs spread too.
        let (dirs, shard) = (&self.0, self.0[0].0.shared.config.shard.index());
        let rotated = dirs.iter().cycle().skip(shard).take(dirs.len()).map(|(dir, _)| dir);
        let is_full = |dir: &Dir| dir.room.is_full() || without_space.contains(&&dir.root);
        let best = rotated
            .min_by_key(|dir| (dir.failure().is_some(), is_full(dir), dir.log_count.get()))
            .expect("a store has a data folder");
        best.check().map(|()| best)
    }
}

async fn open_journal(dir: &Rc<Dir>) -> Result<Rc<Journal>, LogError> {
    if let Some(offline) = dir.shared.config.offline_dirs.iter().find(|offline| offline.path == dir.root) {
        return Err(LogError::Offline { dir: offline.path.clone(), reason: offline.reason.clone() });
    }
    let journal = Journal::open(dir.clone()).await?;
    space::watch::start(dir).await?;
    Ok(journal)
}

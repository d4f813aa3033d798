//! Empties the journals of the last run into segments and checkpoints. It can be interrupted at any step.
//!
//! | case | what is found | outcome |
//! |---|---|---|
//! | clean stop | a control file that lists no files | nothing to do |
//! | lost file | a listed file is missing or short, or there are files and no control file | the data folder goes offline |
//! | whole chain | every write is sound | replayed |
//! | torn tail | a bad write that none states as synced | it and all later ones are cut, and that is logged |
//! | damaged payload | a bad payload in a write stated as synced | that log goes offline, unless a checkpoint or an extent covers it |
//! | broken chain | a bad header or table there, or a bad control file | the data folder goes offline |
//! | torn segment block | the last block differs from its copy | restored |
//! | unvouched bytes | segment bytes or files beyond what entries vouch for | ignored, and later removed |
//! | half a batch | the last entry ends within a batch | dropped: it was never acknowledged |
//! | new log | entries from position 0, and no folder | the folder is made |
//! | truncated log | entries from before the checkpoint's last cut | skipped |
//! | deleted log | a drop entry | its entries are skipped, and its folder is removed |
//! | released log | a release entry | its earlier entries are skipped, and its folder is left to another journal |
//! | moved log | a departure with its life | its entries from before the move are skipped |
//! | damaged log | a bad checkpoint, extent or segment length, or a gap | that log goes offline |

mod replay;
mod scan;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures_util::future::join_all;

use crate::config::{OfflineDir, StoreConfig};
use crate::dir::Dir;
use crate::env::{DirEntry, Env, Open};
use crate::error::{LogError, StoreError};
use crate::journal::{self, Control, Name};
use crate::shared::Shared;

/// Deals with this shard's share of the journals that any number of shards left behind. Every shard must have finished
/// this before any calls [`crate::Store::open`].
///
/// A data folder that cannot be recovered is left as it is. That is an error if it is the only one. Otherwise it is
/// returned, and every shard must get it in [`StoreConfig::offline_dirs`].
pub async fn recover(env: &Env, config: &StoreConfig) -> Result<Vec<OfflineDir>, StoreError> {
    let shared = Shared::new(env.clone(), config.clone());
    let online = config.dirs.iter().filter(|root| config.offline_dirs.iter().all(|offline| offline.path != **root));
    let outcomes = join_all(online.map(async |root| (root.clone(), recover_dir(&shared, root).await))).await;
    let failures = outcomes.into_iter().filter_map(|(path, outcome)| Some((path, outcome.err()?)));
    let offline = |(path, cause): (PathBuf, LogError)| match config.dirs.len() {
        1 => Err(StoreError::Dir { dir: path, cause }),
        _ => Ok(OfflineDir { path, reason: cause.to_string() }),
    };
    failures.map(offline).collect()
}

async fn recover_dir(shared: &Rc<Shared>, root: &Path) -> Result<(), LogError> {
    let (files, config, folder) = (&shared.files, &shared.config, journal::folder(root));
    let entries = files.list(&folder).await?;
    let mut shards: BTreeSet<_> = entries.iter().filter_map(|entry| Some(Name::parse(&entry.name)?.0)).collect();
    shards.extend(files.list(root).await?.iter().filter_map(|entry| Control::shard_of(&entry.name)));
    for shard in shards.into_iter().filter(|shard| shard % config.shard_count.max(1) == config.shard.0) {
        let dir = Dir::new(shared.clone(), root.to_owned());
        let outcome = OldJournal { dir, shard, entries: &entries }.recover().await;
        shared.moved.borrow_mut().clear();
        outcome?;
    }
    Ok(())
}

/// What one shard of the last run left in one data folder.
struct OldJournal<'a> {
    dir: Rc<Dir>,
    shard: u16,
    entries: &'a [DirEntry],
}

impl OldJournal<'_> {
    fn files(&self, is_wanted: impl Fn(Name) -> bool) -> impl Iterator<Item = &DirEntry> {
        let is_own =
            move |entry: &&DirEntry| Name::parse(&entry.name).is_some_and(|(s, n)| s == self.shard && is_wanted(n));
        self.entries.iter().filter(is_own)
    }

    fn control_path(&self) -> PathBuf {
        self.dir.root.join(Control::name(self.shard))
    }

    async fn recover(&self) -> Result<(), LogError> {
        let (shared, root) = (&self.dir.shared, &self.dir.root);
        let is_retired = self.shard >= shared.config.shard_count;
        // First, since the replay may need the space.
        for entry in self.files(|name| is_retired && name == Name::Ballast) {
            shared.files.remove(&journal::folder(root).join(&entry.name)).await?;
        }
        match Control::read(&shared.files, root, self.shard).await? {
            Some(control) if !control.is_clean() => self.replay(&control).await?,
            None if self.files(|name| name != Name::Ballast).next().is_some() => {
                return Err(LogError::damaged(&self.control_path(), 0, "the file is missing"));
            }
            _ => {}
        }
        if is_retired { self.remove().await } else { Ok(()) }
    }

    /// Each step is durable before the next, so that a crash leaves nothing that looks like a loss.
    async fn remove(&self) -> Result<(), LogError> {
        let (files, folder) = (&self.dir.shared.files, journal::folder(&self.dir.root));
        files.create_dir(&folder).await?;
        files.sync_dir(&self.dir.root).await?;
        for entry in self.files(|name| name != Name::Ballast) {
            files.remove(&folder.join(&entry.name)).await?;
        }
        files.sync_dir(&folder).await?;
        files.remove(&self.control_path()).await
    }

    /// Where a file that the control file lists is, if it is whole.
    fn find(&self, number: u32, len: u64) -> Result<PathBuf, LogError> {
        let path = journal::folder(&self.dir.root).join(Name::Writes(number).of(self.shard));
        match self.files(|name| name == Name::Writes(number)).next() {
            None => Err(LogError::damaged(&path, 0, "the file is missing")),
            Some(entry) if entry.len < len => Err(LogError::damaged(&path, entry.len, "it ends early")),
            Some(_) => Ok(path),
        }
    }

    async fn replay(&self, control: &Control) -> Result<(), LogError> {
        let files = &self.dir.shared.files;
        let paths = control.files.iter().map(|file| self.find(file.number, file.len)).collect::<Result<_, _>>()?;
        let mut chain = scan::scan(&self.dir.shared, control, &self.control_path(), paths).await?;
        // A killed process may have left writes that can be seen but are not yet durable. Were a drop entry lost after
        // replay had removed its log, the entries before it would look like damage.
        for part in &chain.parts {
            files.open(&part.path, Open::Existing, journal::caching(&self.dir.shared)).await?.sync().await?;
        }
        let departed = crate::moving::departed(files, &self.dir.root).await?;
        chain.logs.retain(|life, log| departed.get(life).is_none_or(|&cuts| log.cuts > cuts));
        let found_damage = replay::replay(&self.dir, &chain).await?;
        Control::mark_clean(files, &self.dir.root, self.shard).await?;
        // What the journal holds for a damaged log may be all there is of it.
        for path in chain.parts.iter().filter(|_| found_damage).map(|part| &part.path).collect::<BTreeSet<_>>() {
            let kept = path.with_extension(format!("{:016x}{}", control.generation, journal::KEPT));
            tracing::warn!("keeping {path:?} as {kept:?}, since it has entries for a damaged partition");
            files.rename(path, &kept).await?;
        }
        Ok(())
    }
}

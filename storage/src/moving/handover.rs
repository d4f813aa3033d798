//! The last step of a move, which puts the copy in force.
//!
//! Appends go on into the cache meanwhile, but no journal takes them, so they are not acknowledged until it is over.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Dirs;
use super::copy::Copier;
use super::marks::Departure;
use crate::dir::Dir;
use crate::error::LogError;
use crate::log::writer::Writer;
use crate::log::{Contents, Identity, Replica, folder};

/// What a log leaves behind in its old data folder.
pub(super) struct Left {
    pub folder: PathBuf,
    /// The last write of the journal there that can have an entry for the log.
    pub last_sequence: u64,
}

pub(super) enum Failure {
    /// The log is where it was, and the copy may go.
    Abandoned(LogError),
    /// A data folder failed at the deciding step, and the log is offline. The next start finds out where it is.
    Undecided(LogError),
}

pub(super) async fn run(copier: &mut Copier, ticket: u64, dirs: &Dirs) -> Result<Left, Failure> {
    let log = copier.log.clone();
    let writer = Writer::lock(&log).await.map_err(Failure::Abandoned)?;
    log.state.borrow_mut().journal.held = true;
    let outcome = match complete_copy(copier, &writer).await {
        Ok(contents) => commit(copier, ticket, &contents, dirs).await.map_err(Failure::Undecided),
        Err(error) => Err(Failure::Abandoned(error)),
    };
    log.dir.renaming.set(false);
    log.dir.changed.notify();
    let mut state = log.state.borrow_mut();
    state.journal.held = false;
    log.touch(&mut state);
    outcome
}

/// Makes the copy a whole and durable log with all that any journal has been given. Gives its contents.
async fn complete_copy(copier: &mut Copier, writer: &Writer<'_>) -> Result<Contents, LogError> {
    let log = copier.log.clone();
    let (files, name) = (&log.shared().plain_files, log.identity.checkpoint_name());
    copier.check()?;
    writer.checkpoint().await.inspect_err(|error| log.dir.fail(error))?;
    let path = log.folder().join(&name);
    let file = files.read_whole(&path).await?;
    let (mut contents, last_block) = Contents::decode(&file).map_err(|problem| LogError::damaged(&path, 0, problem))?;
    copier.finish(&contents, writer).await?;
    // Counting a move as a cut keeps old journal entries void even if the log comes back to their data folder.
    contents.cuts += 1;
    files.sync_dir(&copier.folder).await?;
    files.replace(&copier.folder, &name, contents.snapshot().into_checkpoint(last_block)).await?;
    copier.check()?;
    Ok(contents)
}

async fn commit(copier: &Copier, ticket: u64, contents: &Contents, dirs: &Dirs) -> Result<Left, LogError> {
    let (log, target) = (&copier.log, &copier.transit.target);
    let (files, source) = (&log.shared().files, &*log.dir);
    let departed = source.root.join(Departure { ticket, life: contents.life, cuts: contents.cuts - 1 }.name());
    log.dir.renaming.set(true);
    let depart = async {
        files.rename(&log.folder(), &departed).await?;
        files.sync_dir(&source.root).await
    };
    depart.await.inspect_err(|error| source.fail(error))?;
    let arrived = arrive(target, &copier.folder, &log.identity).await;
    log.dir.switch(target, dirs.iter().map(|(dir, _)| dir.clone()));
    let last_sequence = rebind(log, source, arrived.clone().unwrap_or_else(|_| copier.folder.clone()), contents);
    arrived.inspect_err(|error| target.fail(error)).inspect_err(|_| log.report())?;
    Ok(Left { folder: departed, last_sequence })
}

/// Gives a copy whose source has departed the name of a log's folder, durably.
pub(super) async fn arrive(target: &Dir, copy: &Path, identity: &Identity) -> Result<PathBuf, LogError> {
    let files = &target.shared.files;
    files.rename(copy, &identity.aside(&target.root)).await?;
    folder::settle(files, &target.root, identity).await
}

/// Has the log carry on from `checkpoint` in `folder`, and gives its last sequence in the journal that it leaves.
fn rebind(log: &Rc<Replica>, source: &Dir, folder: PathBuf, checkpoint: &Contents) -> u64 {
    let state = &mut *log.state.borrow_mut();
    state.contents.cuts = checkpoint.cuts;
    state.disk.folder = Some(folder);
    if let Some(segment) = state.contents.segment_mut(checkpoint.active().base) {
        segment.file_len = checkpoint.active().len;
    }
    log.shared().segments.forget(checkpoint.life);
    source.touched.borrow_mut().retain(|other| !Rc::ptr_eq(other, log));
    source.log_count.update(|count| count - 1);
    log.dir.log_count.update(|count| count + 1);
    // A deletion may be waiting for the old journal.
    source.changed.notify();
    state.journal.change_journal(checkpoint.end_position())
}

//! Stores a repaired log, and puts what was damaged in `<data folder>/damaged/`.
//!
//! | step | after a crash |
//! |---|---|
//! | 1. Drafts of the segments that change | nothing has changed, and the next repair starts afresh |
//! | 2. A damage note, so that no broker opens the log | the same, but the log is offline |
//! | 3. The draft of the checkpoint | the next repair goes on from step 4 |
//! | 4. Each draft takes its file's place, the checkpoint's last | the same |
//! | 5. The note goes | the next repair finds only the note, and removes it |

use std::path::Path;

use bobbin_protocol::batch::{self, HEADER_BYTES};

use super::Finding;
use super::journals::Journal;
use super::partition::{Part, Plan, Subject};
use super::source::{READ_BYTES, Reader};
use super::walk::{STAMP_BYTES, Step};
use crate::env::{AlignedBuf, Caching, Open, Written};
use crate::error::LogError;
use crate::files::{Files, block_start};
use crate::journal::{self, Control};
use crate::log::{Identity, folder};
use crate::shelf::Shelf;

/// End the name of a draft whose file is damaged and kept, and of one whose file has nothing that the draft lacks.
const MENDED: &str = ".mended";
const COMPLETED: &str = ".completed";

pub(super) const INTERRUPTED: &str = "a repair was interrupted";

/// Whether an earlier repair got as far as step 3.
pub(super) fn is_unfinished(subject: &Subject) -> bool {
    subject.identity.as_ref().is_some_and(|identity| subject.entry(&(identity.checkpoint_name() + MENDED)).is_some())
}

pub(super) struct Mender {
    files: Files,
    shelf: Shelf,
}

impl Mender {
    pub fn new(files: Files) -> Mender {
        Mender { shelf: Shelf::new(files.clone()), files }
    }

    pub async fn mend(&self, it: &Subject, identity: &Identity, plan: Plan) -> Result<Vec<Finding>, LogError> {
        let mut kept = Vec::new();
        for path in &plan.bad_journal_files {
            kept.push(self.copy(path, &self.shelf.folder(&it.root, &it.name).await?).await?);
        }
        kept.extend(self.store(it, identity, plan).await?);
        Ok(kept)
    }

    async fn store(&self, it: &Subject, identity: &Identity, plan: Plan) -> Result<Vec<Finding>, LogError> {
        let files = &self.files;
        // A folder without a checkpoint under its aside name counts for nothing, so it needs no drafts.
        if it.entries.is_empty() {
            files.create_dir(&it.folder).await?;
            let checkpoint = self.write_segments(&plan, |_| "").await?;
            files.sync_dir(&it.folder).await?;
            files.replace(&it.folder, &identity.checkpoint_name(), checkpoint).await?;
            return folder::settle(files, &it.root, identity).await.map(|_| Vec::new());
        }
        self.remove_drafts(&it.folder).await?;
        let checkpoint = match self.write_segments(&plan, |part| if part.is_damaged { MENDED } else { COMPLETED }).await
        {
            Ok(checkpoint) => checkpoint,
            // The disk may well be full.
            Err(error) => return self.remove_drafts(&it.folder).await.and(Err(error)),
        };
        files.sync_dir(&it.folder).await?;
        if !it.is_noted() {
            folder::note_damage(files, &it.folder, &LogError::damaged(&it.folder, 0, INTERRUPTED)).await?;
        }
        files.replace(&it.folder, &(identity.checkpoint_name() + MENDED), checkpoint).await?;
        self.finish(it).await
    }

    /// Steps 4 and 5.
    pub async fn finish(&self, it: &Subject) -> Result<Vec<Finding>, LogError> {
        let (files, mut kept) = (&self.files, Vec::new());
        // A killed repair may have left a draft that can be seen but is not yet durable.
        files.sync_dir(&it.folder).await?;
        let entries = files.list(&it.folder).await?;
        let mut drafts: Vec<_> = entries.iter().filter_map(|it| Some((&it.name, drafted(&it.name)?))).collect();
        drafts.sort_by_key(|(_, name)| !is_segment(name));
        for (draft, name) in drafts {
            let path = it.folder.join(name);
            if draft.ends_with(MENDED) && entries.iter().any(|entry| entry.name == name) {
                let shelf = self.shelf.folder(&it.root, &it.name).await?;
                // A folder is known by its checkpoint, and so is never without one.
                kept.push(if is_segment(name) {
                    self.keep(&path, &shelf).await?
                } else {
                    self.copy(&path, &shelf).await?
                });
            }
            files.rename(&it.folder.join(draft), &path).await?;
            files.sync_dir(&it.folder).await?;
        }
        files.remove(&it.folder.join(folder::DAMAGE_NOTE)).await?;
        files.sync_dir(&it.folder).await.map(|()| kept)
    }

    /// Empties a journal whose entries the logs now hold.
    pub async fn retire(&self, root: &Path, journal: &Journal) -> Result<Vec<Finding>, LogError> {
        let (shelf, mut kept) = (self.shelf.folder(root, "journal").await?, Vec::new());
        match self.copy(&journal.control_path(), &shelf).await {
            Err(error) if error.is_not_found() => {}
            copied => kept.push(copied?),
        }
        Control::mark_clean(&self.files, root, journal.shard).await?;
        for path in &journal.paths {
            kept.push(self.keep(path, &shelf).await?);
        }
        self.files.create_dir(&journal::folder(root)).await.map(|()| kept)
    }

    async fn remove_drafts(&self, folder: &Path) -> Result<(), LogError> {
        for entry in self.files.list(folder).await?.iter().filter(|entry| drafted(&entry.name).is_some()) {
            self.files.remove(&folder.join(&entry.name)).await?;
        }
        Ok(())
    }

    /// Makes each segment durable, in its own file or in a draft. Gives the checkpoint for them.
    async fn write_segments(&self, plan: &Plan, suffix: impl Fn(&Part) -> &'static str) -> Result<Vec<u8>, LogError> {
        let mut last_block = Vec::new();
        for (part, segment) in plan.parts.iter().zip(&plan.contents.segments) {
            let (source, is_active) = (&part.source, segment.base == plan.contents.active().base);
            let is_as_closed = source.blocks.is_empty() && source.file_len == Some(segment.len);
            let tail = if is_active { block_start(segment.len) } else { segment.len }..segment.len;
            if part.is_damaged || !source.patches.is_empty() || !(is_active || is_as_closed) {
                let mut path = source.path.clone().into_os_string();
                path.push(suffix(part));
                last_block = self.write_segment(part, path.as_ref(), tail.start).await?;
                continue;
            }
            if source.checkpointed_len != Some(segment.len) && source.file_len.is_some() {
                self.files.open(&source.path, Open::Existing, Caching::Buffered).await?.sync().await?;
            }
            if is_active {
                last_block = Reader::new(&self.files, source).get(tail).await?.to_vec();
            }
        }
        Ok(plan.contents.snapshot().into_checkpoint(&last_block))
    }

    /// Gives what it wrote from `tail_start` on.
    async fn write_segment(&self, part: &Part, path: &Path, tail_start: u64) -> Result<Vec<u8>, LogError> {
        let file = self.files.open(path, Open::OrCreate, Caching::Buffered).await?;
        file.set_len(0).await?;
        let (mut reader, mut len) = (Reader::new(&self.files, &part.source), 0);
        let mut append = async |bytes: Vec<u8>| {
            let position = len;
            len += bytes.len() as u64;
            file.write(position, vec![bytes.into()], Written::ToKernel).await
        };
        for step in &part.walked.steps {
            match *step {
                Step::Copy(ref range) => {
                    for start in range.clone().step_by(READ_BYTES as usize) {
                        append(reader.get(start..range.end.min(start + READ_BYTES)).await?.to_vec()).await?;
                    }
                }
                Step::Restamp { position, offset, epoch } => {
                    let mut bytes = reader.get(position..position + STAMP_BYTES).await?.to_vec();
                    batch::stamp(&mut bytes, offset, epoch);
                    append(bytes).await?;
                }
                Step::Marker(ref bytes) => append(bytes.clone()).await?,
                Step::Filler(mut header) => {
                    let mut bytes = vec![0; HEADER_BYTES];
                    header.seal(&mut bytes);
                    append(bytes).await?;
                }
            }
        }
        file.sync().await?;
        let tail_bytes = (len - tail_start) as usize;
        Ok(file.read(tail_start, tail_bytes, AlignedBuf::with_capacity(tail_bytes)).await?.to_vec())
    }

    async fn keep(&self, from: &Path, shelf: &Path) -> Result<Finding, LogError> {
        let to = self.free_name(from, shelf).await?;
        // A killed broker may have left bytes that can be seen but are not yet durable.
        self.files.open(from, Open::Existing, Caching::Buffered).await?.sync().await?;
        self.files.rename(from, &shelf.join(&to)).await?;
        self.files.sync_dir(shelf).await?;
        self.files.sync_dir(from.parent().unwrap_or(shelf)).await?;
        Ok(Finding::Kept { from: from.to_owned(), to: shelf.join(to) })
    }

    async fn copy(&self, from: &Path, shelf: &Path) -> Result<Finding, LogError> {
        let to = self.free_name(from, shelf).await?;
        self.files.replace(shelf, &to, self.files.read_whole(from).await?.to_vec()).await?;
        Ok(Finding::Kept { from: from.to_owned(), to: shelf.join(to) })
    }

    /// One run may finish an earlier repair of a file, and then repair it again.
    async fn free_name(&self, from: &Path, shelf: &Path) -> Result<String, LogError> {
        let taken = self.files.list(shelf).await?;
        let mut name = from.file_name().unwrap_or_default().to_string_lossy().into_owned();
        while taken.iter().any(|entry| entry.name == name) {
            name.push_str(".again");
        }
        Ok(name)
    }
}

/// The name of the file that `name` is a draft of.
fn drafted(name: &str) -> Option<&str> {
    name.strip_suffix(MENDED).or(name.strip_suffix(COMPLETED))
}

fn is_segment(name: &str) -> bool {
    !name.ends_with(".checkpoint")
}

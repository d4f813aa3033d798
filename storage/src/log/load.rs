//! Brings a log up from its checkpoint. No segment is scanned, so the time does not depend on their size.

use std::rc::Rc;

use super::contents::{Contents, Segment};
use super::folder::{self, Found, Identity};
use super::replica::Replica;
use crate::codec;
use crate::config::LogConfig;
use crate::dir::Dir;
use crate::env::{AlignedBuf, BLOCK_BYTES, Open, Written};
use crate::error::LogError;
use crate::files::{SegmentKey, UNFINISHED, block_start, padded};
use crate::retention::{self, trash};

/// A log as its checkpoint has it, and the bytes of its last block.
pub(crate) async fn from_checkpoint(
    dir: &Rc<Dir>,
    identity: Identity,
    config: LogConfig,
    found: &Found,
) -> Result<(Rc<Replica>, Vec<u8>), LogError> {
    let files = &dir.shared.files;
    if found.entries.iter().any(|entry| entry.name == folder::DAMAGE_NOTE) {
        return Err(folder::noted_damage(files, &found.path.join(folder::DAMAGE_NOTE)).await);
    }
    let path = found.path.join(identity.checkpoint_name());
    let file = files.read_whole(&path).await?;
    let decoded = Contents::decode(&file);
    if let Err(codec::NEWER) = decoded {
        // As damage, it would get a note, or be set aside and copied afresh.
        let error = LogError::Offline { dir: dir.root.clone(), reason: format!("{path:?}: {}", codec::NEWER) };
        dir.fail(&error);
        return Err(error);
    }
    let (mut contents, last_block) = decoded.map_err(|problem| LogError::damaged(&path, 0, problem))?;
    check_lengths(&mut contents, found)?;
    Ok((Replica::new(dir.clone(), identity, config, contents, Some(found.path.clone())), last_block.to_vec()))
}

fn check_lengths(contents: &mut Contents, found: &Found) -> Result<(), LogError> {
    let active_base = contents.active().base;
    for segment in &mut contents.segments {
        let name = folder::file_name(segment.base, folder::SEGMENT);
        let find = |name: &String| found.entries.binary_search_by(|entry| entry.name.cmp(name)).ok();
        let draft = segment.is_cleaned.then(|| folder::draft_name(segment.base, segment.edition));
        let entry = draft.as_ref().and_then(find).or_else(|| find(&name));
        segment.file_len = entry.map_or(0, |at| found.entries[at].len);
        let needed_len = if segment.base == active_base { block_start(segment.len) } else { segment.len };
        if segment.file_len < needed_len {
            let problem = format!("the file is missing or ends early, and should have {} bytes", segment.len);
            return Err(LogError::damaged(&found.path.join(name), segment.file_len, problem));
        }
    }
    Ok(())
}

/// Opens a log for service. Recovery has emptied the journals, so the checkpoint is the whole truth.
pub(crate) async fn open(
    dir: &Rc<Dir>,
    identity: Identity,
    config: LogConfig,
    mut found: Found,
) -> Result<Rc<Replica>, LogError> {
    let files = &dir.shared.files;
    // A killed process may have left a checkpoint that can be seen but is not yet durable.
    files.sync_dir(&found.path).await?;
    if found.path != identity.home(&dir.root) {
        found.path = folder::settle(files, &dir.root, &identity).await?;
    }
    let (log, last_block) = from_checkpoint(dir, identity, config, &found).await?;
    for entry in &found.entries {
        let is_unknown = |base| log.state.borrow_mut().contents.segment_mut(base).is_none();
        let is_leftover = entry.name.ends_with(UNFINISHED) || entry.name.ends_with(trash::SUFFIX);
        if is_leftover || folder::base_of(&entry.name).is_some_and(is_unknown) {
            files.remove(&found.path.join(&entry.name)).await?;
        }
    }
    settle_drafts(&log, &found).await?;
    restore_active_block(&log, &last_block).await?;
    retention::expire_producers(&log);
    Ok(log)
}

/// Finishes the cleaner's swap if the checkpoint has it, and removes any other draft.
async fn settle_drafts(log: &Replica, found: &Found) -> Result<(), LogError> {
    let files = &log.shared().files;
    for entry in found.entries.iter().filter(|entry| entry.name.ends_with(folder::DRAFT)) {
        let is_it = |segment: &&Segment| folder::draft_name(segment.base, segment.edition) == entry.name;
        let base = log.state.borrow().contents.segments.iter().find(is_it).map(|segment| segment.base);
        match base {
            Some(base) => files.rename(&found.path.join(&entry.name), &log.segment_path(base)).await?,
            None => files.remove(&found.path.join(&entry.name)).await?,
        }
        files.sync_dir(&found.path).await?;
    }
    Ok(())
}

pub(crate) async fn restore_active_block(log: &Replica, last_block: &[u8]) -> Result<(), LogError> {
    let (key, len) = {
        let contents = &log.state.borrow().contents;
        (contents.key(contents.active().base), contents.active().len)
    };
    restore_block(log, key, len, last_block).await
}

/// Makes the block in which a segment of `len` bytes ends start with `last_block` again, if a torn write has spoilt it.
pub(crate) async fn restore_block(log: &Replica, key: SegmentKey, len: u64, last_block: &[u8]) -> Result<(), LogError> {
    if last_block.is_empty() {
        return Ok(());
    }
    let file = log.segment_file(key, Open::OrCreate).await?;
    let position = block_start(len);
    if !file.read(position, BLOCK_BYTES, AlignedBuf::with_capacity(BLOCK_BYTES)).await?.starts_with(last_block) {
        tracing::debug!("restoring the block at byte {position} of {:?} from its copy", file.path);
        file.write(position, vec![padded(last_block)], Written::ToKernel).await?;
    }
    // Whoever wrote this block last may not have lived to sync it.
    let mut state = log.state.borrow_mut();
    state.disk.unsynced_bytes = true;
    state.disk.unsynced_names |= position == 0;
    Ok(())
}

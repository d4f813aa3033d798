//! Applies a chain of journal writes to the logs that it names, and checkpoints them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bobbin_protocol::batch::{BatchHeader, HEADER_BYTES};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::scan::{self, Chain, Found, Summary};
use crate::codec::Fields;
use crate::config::LogConfig;
use crate::dir::Dir;
use crate::env::{AlignedBuf, Open};
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::files::{BLOCK, block_start};
use crate::journal::format::{Entry, Kind, Write};
use crate::log::{Contents, Identity, Replica, SegmentReader, SegmentView, Slot, check_epoch, folder, load, writer};

const EXTENT_READ_BYTES: usize = 512 << 10;

/// Says whether any log was found damaged.
pub(super) async fn replay(dir: &Rc<Dir>, chain: &Chain) -> Result<bool, LogError> {
    let (shared, at_once) = (&dir.shared, dir.shared.writers.total());
    // A deleted log's folder must be out of the way before a new log can take its name.
    let dropped = stream::iter(chain.logs.iter().filter(|(_, summary)| summary.is_dropped)).map(Ok);
    dropped.try_for_each_concurrent(at_once, |(&life, summary)| remove_dropped(dir, life, summary)).await?;
    let prepared = stream::iter(chain.logs.iter().filter(|(_, summary)| !summary.is_dropped))
        .map(async |(&life, summary)| Ok::<_, LogError>((life, prepare(dir, life, summary).await?)));
    let mut logs: BTreeMap<u64, Target> = prepared.buffer_unordered(at_once).try_collect().await?;

    let mut bytes = AlignedBuf::with_capacity(0);
    for part in &chain.parts {
        bytes = scan::read(shared, &part.path, part.end as u64, bytes).await?;
        let mut start = part.start;
        while start < part.end {
            let write = bytes.get(start..).and_then(|rest| Write::parse(rest, |_| true));
            let write = write.ok_or_else(|| LogError::damaged(&part.path, start as u64, "it reads differently now"))?;
            for stored in write.entries.iter().filter(|stored| stored.entry.kind == Kind::Data) {
                if let Some(target) = logs.get_mut(&stored.entry.life) {
                    let payload = &bytes[start..][stored.payload.clone()];
                    target.feed(&stored.entry, payload, stored.is_intact, (&part.path, start + stored.payload.start));
                }
            }
            start += write.size_bytes;
            if !shared.memory.has_room() {
                checkpoint_all(&logs, at_once).await?;
            }
        }
    }
    checkpoint_all(&logs, at_once).await?;
    for target in logs.values() {
        target.note_damage(dir).await?;
    }
    // A killed process may have left folders whose names are not yet durable.
    shared.files.sync_dir(&dir.root).await?;
    if !logs.is_empty() {
        tracing::info!("replayed the journal of {} partitions in {:?}", logs.len(), dir.root);
    }
    Ok(logs.values().any(|target| target.damage.is_some()))
}

async fn checkpoint_all(logs: &BTreeMap<u64, Target>, at_once: usize) -> Result<(), LogError> {
    let checkpoint = async |log: &Rc<Replica>| {
        writer::checkpoint(log).await?;
        log.state.borrow_mut().reset_positions();
        Ok(())
    };
    let loaded = logs.values().filter_map(|target| target.log.as_ref());
    stream::iter(loaded).map(Ok).try_for_each_concurrent(at_once, checkpoint).await
}

fn identity(dir: &Dir, summary: &Summary) -> Result<Identity, LogError> {
    let unnamed = || LogError::damaged(&crate::journal::folder(&dir.root), 0, "entries name no partition");
    summary.identity.clone().ok_or_else(unnamed)
}

async fn remove_dropped(dir: &Rc<Dir>, life: u64, summary: &Summary) -> Result<(), LogError> {
    let (files, identity) = (&dir.shared.files, identity(dir, summary)?);
    let Ok(Some(found)) = folder::find(files, &dir.root, &identity).await else { return Ok(()) };
    // The same replica may have been made again since.
    let loaded = load::from_checkpoint(dir, identity, LogConfig::default(), &found).await;
    if loaded.is_ok_and(|(log, _)| log.state.borrow().contents.life == life) {
        files.remove_folder(&folder::discard(files, &dir.root, &found.path).await?).await?;
    }
    Ok(())
}

/// A log that is being replayed.
struct Target {
    /// `None` if damage keeps it from being loaded.
    log: Option<Rc<Replica>>,
    folder: PathBuf,
    /// The start of a batch whose other bytes are in later entries.
    partial: Vec<u8>,
    damage: Option<LogError>,
}

/// Loads a log as of its checkpoint or, if that is later, its last extent.
async fn prepare(dir: &Rc<Dir>, life: u64, summary: &Summary) -> Result<Target, LogError> {
    let identity = identity(dir, summary)?;
    let mut target = Target { log: None, folder: identity.home(&dir.root), partial: Vec::new(), damage: None };
    match target.load(dir, identity, life, summary).await {
        Err(damage @ LogError::Damaged { .. }) => target.damage = Some(damage),
        loaded => target.log = Some(loaded?),
    }
    Ok(target)
}

impl Target {
    async fn load(
        &mut self,
        dir: &Rc<Dir>,
        identity: Identity,
        life: u64,
        summary: &Summary,
    ) -> Result<Rc<Replica>, LogError> {
        let config = LogConfig::default();
        let Some(found) = folder::find(&dir.shared.files, &dir.root, &identity).await? else {
            if summary.last_extent.is_some() {
                self.damage = Some(LogError::damaged(&self.folder, 0, "the folder is missing"));
            }
            let log = Replica::new(dir.clone(), identity, config, Contents::new(life, 0), None);
            log.state.borrow_mut().disk.edited = true;
            return Ok(log);
        };
        self.folder.clone_from(&found.path);
        // A killed process may have left a checkpoint that can be seen but is not yet durable.
        dir.shared.files.sync_dir(&found.path).await?;
        let (log, last_block) = load::from_checkpoint(dir, identity, config, &found).await?;
        let (known_life, cuts, end) = {
            let contents = &log.state.borrow().contents;
            (contents.life, contents.cuts, contents.end_position())
        };
        if known_life != life {
            let path = found.path.join(log.identity.checkpoint_name());
            return Err(LogError::damaged(&path, 0, "the journal continues another copy of this partition"));
        }
        match summary.last_extent.as_ref().filter(|found| found.entry.cuts == cuts && found.entry.position > end) {
            Some(extent) => catch_up(&log, extent).await?,
            None => load::restore_active_block(&log, &last_block).await?,
        }
        Ok(log)
    }

    fn feed(&mut self, entry: &Entry, payload: &[u8], is_intact: bool, (path, position): (&Path, usize)) {
        let Some(log) = self.log.as_ref().filter(|_| self.damage.is_none()) else { return };
        let (cuts, held) = {
            let contents = &log.state.borrow().contents;
            (contents.cuts, contents.end_position() + self.partial.len() as u64)
        };
        if entry.cuts < cuts || (entry.cuts == cuts && entry.position.saturating_add(payload.len() as u64) <= held) {
            return;
        }
        self.damage = if is_intact {
            let applied = apply(log, &mut self.partial, entry, payload);
            applied.err().map(|problem| LogError::damaged(path, position as u64, problem))
        } else {
            Some(scan::bad_payload(path, position))
        };
    }

    async fn note_damage(&self, dir: &Dir) -> Result<(), LogError> {
        let Some(damage) = &self.damage else { return Ok(()) };
        let path = self.log.as_ref().map_or(self.folder.clone(), |log| log.folder());
        tracing::error!("the partition in {path:?} is offline: {damage}");
        folder::note_damage(&dir.shared.files, &path, damage).await
    }
}

/// Appends the whole batches that `payload` adds to the log.
fn apply(log: &Replica, partial: &mut Vec<u8>, entry: &Entry, payload: &[u8]) -> Result<(), &'static str> {
    const GAP: &str = "the entry does not continue the partition's checkpoint";
    let (state, shared) = (&mut *log.state.borrow_mut(), log.shared());
    let active = state.contents.active();
    if entry.origin != active.origin && active.len > 0 && partial.is_empty() {
        if entry.origin != active.end().next_multiple_of(BLOCK) {
            return Err(GAP);
        }
        state.contents.roll(active.index.stride_bytes);
        state.disk.edited = true;
    }
    let held = state.contents.end_position() + partial.len() as u64;
    if entry.cuts != state.contents.cuts || entry.origin != state.contents.active().origin || entry.position > held {
        return Err(GAP);
    }
    partial.extend_from_slice(payload.get((held - entry.position) as usize..).ok_or(GAP)?);
    let (mut rest, now_ms) = (&partial[..], shared.runtime().wall_clock_ms());
    while rest.len() >= HEADER_BYTES {
        let continues =
            |header: &BatchHeader| header.base_offset == state.contents.end && header.last_offset_delta >= 0;
        let header = BatchHeader::parse(rest).ok().filter(continues).ok_or(GAP)?;
        let Some(batch) = rest.split_off(..header.size_bytes) else { break };
        state.push(&header, batch, now_ms, &shared.memory);
    }
    *partial = rest.to_vec();
    Ok(())
}

/// Reads back the batches between a log's checkpoint and an extent, for the state that they imply.
async fn catch_up(log: &Replica, extent: &Found) -> Result<(), LogError> {
    let nonsense = || LogError::damaged(&log.folder(), 0, "the journal's extent does not fit the segments");
    let mut payload = Fields(extent.payload.as_ref().map_err(LogError::clone)?);
    let largest_batch_bytes = payload.u64().ok_or_else(nonsense)?;
    let epochs = payload.sized().and_then(Epochs::decode).ok_or_else(nonsense)?;
    loop {
        let (mut view, at) = {
            let state = log.state.borrow();
            let active = state.contents.active();
            (state.view(active), state.contents.next_slot())
        };
        let is_last = view.origin == extent.entry.origin;
        if is_last {
            view.len = extent.entry.position - view.origin;
            if view.len < at.position || payload.0.len() as u64 != view.len % BLOCK {
                return Err(nonsense());
            }
            check_synced(log, &view).await?;
            load::restore_block(log, view.key, view.len, payload.0).await?;
        } else {
            view.len = match log.segment_file(view.key, Open::Existing).await {
                Err(error) if error.is_not_found() => return Err(nonsense()),
                opened => opened?.size().await?,
            };
        }
        read_back(log, SegmentView { largest_batch_bytes, ..view }, at, &epochs).await?;
        let mut state = log.state.borrow_mut();
        if is_last {
            state.reset_positions();
            return Ok(());
        }
        if view.len == 0 || state.contents.end_position() > extent.entry.origin {
            drop(state);
            return Err(nonsense());
        }
        state.contents.roll(view.stride_bytes);
    }
}

/// Fails unless the file has the whole blocks of `view`, so that nothing is written or read far beyond its end.
async fn check_synced(log: &Replica, view: &SegmentView) -> Result<(), LogError> {
    let file_len = match log.segment_file(view.key, Open::Existing).await {
        Err(error) if error.is_not_found() => 0,
        opened => opened?.size().await?,
    };
    if file_len < block_start(view.len) {
        let problem = format!("the file is missing or ends early, and should have {} bytes", view.len);
        return Err(LogError::damaged(&log.segment_path(view.key.base), file_len, problem));
    }
    Ok(())
}

async fn read_back(log: &Replica, view: SegmentView, at: Slot, epochs: &Epochs) -> Result<(), LogError> {
    let now_ms = log.shared().runtime().wall_clock_ms();
    let mut reader = SegmentReader::new(log, view, at, EXTENT_READ_BYTES);
    while let Some(header) = reader.header().await? {
        reader.verify(&header).await?;
        check_epoch(&header, epochs).map_err(|problem| reader.damaged(problem))?;
        log.state.borrow_mut().contents.add(&header, reader.bytes(&header), now_ms);
        reader.advance(&header);
    }
    Ok(())
}

//! The names of a log's folder and files.
//!
//! Shards share a data folder and take no lock, yet a topic can be made again on one shard while another still deletes
//! its last life. So a folder is made under a name that only its replica can have, and moved to `<topic>-<partition>`
//! once it holds a checkpoint. The move fails while that name is taken, and the log then stays aside until it is next
//! opened. Only a folder's owner ever removes it, but for strays at the start.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bobbin_protocol::{MAX_TOPIC_NAME_BYTES, Offset, PartitionId, TopicId};
use bytes::BufMut;

use crate::codec::{self, Fields, Magic};
use crate::env::DirEntry;
use crate::error::LogError;
use crate::files::Files;

pub(crate) const SEGMENT: &str = "log";
/// Not `index` or `timeindex`, which Kafka's tools would read as their own.
pub(super) const INDEX: &str = "seek";
/// Not `txnindex`, for the same reason.
pub(crate) const ABORTS: &str = "aborts";
/// A segment that the cleaner has written, and that does not have its proper name yet.
pub(super) const DRAFT: &str = "cleaned";
const CHECKPOINT: &str = "checkpoint";
const ASIDE: &str = "aside";
const DELETED: &str = "deleted";

/// Keeps a log offline once the journal that showed its damage is gone.
pub(crate) const DAMAGE_NOTE: &str = "damaged";
const DAMAGE_MAGIC: Magic = *b"BBDM";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReplicaKey {
    pub id: PartitionId,
    pub incarnation: u64,
}

impl ReplicaKey {
    pub fn name(&self, extension: &str) -> String {
        format!("{}.{}.{}.{extension}", self.id.topic, self.id.index, self.incarnation)
    }

    pub fn checkpoint_name(&self) -> String {
        self.name(CHECKPOINT)
    }

    pub fn is_aside_name(&self, name: &str) -> bool {
        ReplicaKey::parse(name, ASIDE) == Some(*self)
    }

    pub fn parse(name: &str, extension: &str) -> Option<ReplicaKey> {
        let mut parts = name.split('.');
        let id = PartitionId { topic: TopicId(parts.next()?.parse().ok()?), index: parts.next()?.parse().ok()? };
        let key = ReplicaKey { id, incarnation: parts.next()?.parse().ok()? };
        parts.eq([extension]).then_some(key)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub key: ReplicaKey,
    topic_name: String,
}

impl Identity {
    /// `None` for a name that Kafka allows no topic, and that might not be one component of a path.
    pub fn new(key: ReplicaKey, topic_name: String) -> Option<Identity> {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        ((1..=MAX_TOPIC_NAME_BYTES).contains(&topic_name.len()) && topic_name.bytes().all(is_legal))
            .then_some(Identity { key, topic_name })
    }

    pub fn home(&self, root: &Path) -> PathBuf {
        root.join(format!("{}-{}", self.topic_name, self.key.id.index))
    }

    pub fn aside(&self, root: &Path) -> PathBuf {
        root.join(self.key.name(ASIDE))
    }

    /// Of the topic's name and the partition's number, so it is the same in every run.
    pub fn checksum(&self) -> u32 {
        bobbin_protocol::batch::crc32c(format!("{}-{}", self.topic_name, self.key.id.index).as_bytes())
    }

    pub fn checkpoint_name(&self) -> String {
        self.key.checkpoint_name()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_slice(&self.key.id.topic.0.0);
        out.put_i32_le(self.key.id.index);
        out.put_u64_le(self.key.incarnation);
        codec::put_sized(out, |out| out.put_slice(self.topic_name.as_bytes()));
    }

    pub fn decode(bytes: &[u8]) -> Option<Identity> {
        let mut fields = Fields(bytes);
        let topic = TopicId(bobbin_protocol::Uuid(fields.array()?));
        let id = PartitionId { topic, index: fields.u32()?.cast_signed() };
        Identity::new(ReplicaKey { id, incarnation: fields.u64()? }, fields.text()?.to_owned())
    }
}

pub(crate) fn file_name(base: Offset, extension: &str) -> String {
    format!("{:020}.{extension}", base.0)
}

pub(crate) fn draft_name(base: Offset, edition: u64) -> String {
    file_name(base, &format!("{edition:016x}.{DRAFT}"))
}

/// The base offset in the name of a segment or an index.
pub(crate) fn base_of(name: &str) -> Option<Offset> {
    let (stem, _) = name.split_once('.').filter(|(_, extension)| [SEGMENT, INDEX, ABORTS].contains(extension))?;
    stem.parse().ok().map(Offset)
}

/// A log's folder as it is on disk.
pub(crate) struct Found {
    pub path: PathBuf,
    pub entries: Vec<DirEntry>,
}

pub(crate) async fn find(files: &Files, root: &Path, identity: &Identity) -> Result<Option<Found>, LogError> {
    let home = identity.home(root);
    let mut is_orphaned = false;
    for path in [home.clone(), identity.aside(root)] {
        let entries = files.list(&path).await?;
        if owner(&entries) == Some(identity.key) {
            return Ok(Some(Found { path, entries }));
        }
        is_orphaned |= path == home && lacks_checkpoint(&entries);
    }
    // The first look may have caught another life's folder in the middle of its removal.
    if is_orphaned && lacks_checkpoint(&files.list(&home).await?) {
        return Err(LogError::damaged(&home.join(identity.checkpoint_name()), 0, "the file is missing"));
    }
    Ok(None)
}

/// Every name of ours has one of these marks; `lost+found`, which we may not even list, has neither.
pub(crate) fn may_be_log(entry: &DirEntry) -> bool {
    entry.is_dir && entry.name.contains(['-', '.']) && !crate::moving::is_mark(&entry.name)
}

pub(crate) fn lacks_checkpoint(entries: &[DirEntry]) -> bool {
    owner(entries).is_none() && entries.iter().any(|entry| base_of(&entry.name).is_some())
}

pub(crate) fn owner(entries: &[DirEntry]) -> Option<ReplicaKey> {
    entries.iter().find_map(|entry| ReplicaKey::parse(&entry.name, CHECKPOINT))
}

/// Moves a folder home if that name is free, makes its name durable either way, and says where it is.
pub(crate) async fn settle(files: &Files, root: &Path, identity: &Identity) -> Result<PathBuf, LogError> {
    let (aside, home) = (identity.aside(root), identity.home(root));
    let path = match files.rename(&aside, &home).await {
        Ok(()) => home,
        Err(LogError::Io { kind: ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists, .. }) => aside,
        Err(error) => return Err(error),
    };
    files.sync_dir(root).await?;
    Ok(path)
}

/// Makes a folder vanish in one durable step, and gives the name under which its files wait for removal.
pub(crate) async fn discard(files: &Files, root: &Path, folder: &Path) -> Result<PathBuf, LogError> {
    let deleted = root.join(format!("{:016x}.{DELETED}", files.0.runtime.random()));
    files.rename(folder, &deleted).await?;
    files.sync_dir(root).await?;
    Ok(deleted)
}

/// Removes the folder `name` if it is ours and no log that is kept needs it.
pub(crate) async fn remove_if_stray(
    files: &Files,
    root: &Path,
    name: &str,
    keep: &impl Fn(ReplicaKey) -> bool,
) -> Result<(), LogError> {
    let path = root.join(name);
    if name.strip_suffix(DELETED).is_some_and(|stem| stem.len() == 17 && stem.ends_with('.')) {
        return files.remove_folder(&path).await;
    }
    let is_stray = match owner(&files.list(&path).await?) {
        Some(key) => !keep(key),
        None => ReplicaKey::parse(name, ASIDE).is_some(),
    };
    if is_stray {
        tracing::info!("removing {path:?}, which belongs to no partition");
        files.remove_folder(&discard(files, root, &path).await?).await?;
    }
    Ok(())
}

pub(crate) async fn note_damage(files: &Files, folder: &Path, damage: &LogError) -> Result<(), LogError> {
    let LogError::Damaged { file, position, problem } = damage else { return Err(damage.clone()) };
    let note = codec::seal(DAMAGE_MAGIC, |out| {
        codec::put_sized(out, |out| out.put_slice(file.to_string_lossy().as_bytes()));
        out.put_u64_le(*position);
        codec::put_sized(out, |out| out.put_slice(problem.as_bytes()));
    });
    files.replace(folder, DAMAGE_NOTE, note).await
}

/// The error that the note at `path` records.
pub(crate) async fn noted_damage(files: &Files, path: &Path) -> LogError {
    let decode = |note: &mut Fields| Some(LogError::damaged(Path::new(note.text()?), note.u64()?, note.text()?));
    match files.read_whole(path).await {
        Ok(note) => codec::unseal(DAMAGE_MAGIC, &note, decode).unwrap_or_else(|why| LogError::damaged(path, 0, why)),
        Err(error) => error,
    }
}

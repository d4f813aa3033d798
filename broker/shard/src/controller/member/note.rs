//! Files of one line in `metadata.log.dir`, by which a broker tells its next run something.
//!
//! ```text
//! line = "BOBBINNT ", version, " ", text, " ", CRC-32C in hex of all before that space, "\n"
//! ```

use std::io;
use std::path::{Path, PathBuf};

use bobbin_protocol::batch::crc32c;
use bobbin_storage::Store;
use bobbin_storage::env::{AlignedBuf, Caching, Env, Open, Written};

use crate::Shard;

const MAGIC: &str = "BOBBINNT";
const VERSION: &str = "1";

/// Room for the ids of over two thousand data folders.
const MAX_BYTES: usize = 64 << 10;

/// Holds the name of the file.
#[derive(Clone, Copy)]
pub(super) struct Note(pub &'static str);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Content {
    Absent,
    Text(String),
    Unreadable,
}

impl Content {
    pub fn is_absent_or(&self, holds: impl FnOnce(&str) -> bool) -> bool {
        match self {
            Content::Absent => true,
            Content::Text(text) => holds(text),
            Content::Unreadable => false,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum NoteError {
    #[error("cannot update {path:?}: {error}. Check the disk's health, free space and permissions")]
    Update { path: PathBuf, error: io::Error },
    #[error("cannot read {0:?}: a newer release wrote it. Run that release")]
    Newer(PathBuf),
}

impl Note {
    pub fn path(self, shard: &Shard) -> PathBuf {
        shard.settings.metadata_log_dir().join(self.0)
    }

    pub async fn read(self, shard: &Shard) -> Result<Content, NoteError> {
        self.read_in(&shard.env, &shard.settings.metadata_log_dir()).await
    }

    pub async fn read_in(self, env: &Env, dir: &Path) -> Result<Content, NoteError> {
        let read = async {
            let file = env.disk.open(&dir.join(self.0), Open::Existing, Caching::Buffered).await?;
            file.read_at(0, MAX_BYTES, AlignedBuf::with_capacity(MAX_BYTES)).await
        };
        match read.await {
            Ok(bytes) => match parse(&bytes) {
                Some((VERSION, text)) => Ok(Content::Text(text.to_owned())),
                Some(_) => Err(NoteError::Newer(dir.join(self.0))),
                None => Ok(Content::Unreadable),
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Content::Absent),
            Err(_) => Ok(Content::Unreadable),
        }
    }

    pub async fn write(self, shard: &Shard, text: &str) -> Result<(), NoteError> {
        // A node must be able to start on a full disk, in order to make room.
        let disk = &shard.partitions.store().map_or(&shard.env, Store::patient_env).disk;
        let write = async {
            let (file, line) =
                (disk.open(&self.path(shard), Open::OrCreate, Caching::Buffered).await?, line(VERSION, text));
            let length = line.len() as u64;
            file.write_at(0, vec![line.into()], Written::ToKernel).await?;
            file.set_len(length).await?;
            file.sync().await
        };
        self.conclude(shard, write.await).await
    }

    /// Writes nothing if `found` already says so.
    pub async fn update(self, shard: &Shard, found: &Content, text: &str) -> Result<(), NoteError> {
        if matches!(found, Content::Text(known) if known == text) { Ok(()) } else { self.write(shard, text).await }
    }

    pub async fn remove(self, shard: &Shard) -> Result<(), NoteError> {
        self.conclude(shard, shard.env.disk.remove_file(&self.path(shard)).await).await
    }

    async fn conclude(self, shard: &Shard, change: io::Result<()>) -> Result<(), NoteError> {
        let failed = |error| NoteError::Update { path: self.path(shard), error };
        change.map_err(failed)?;
        shard.env.disk.sync_dir(&shard.settings.metadata_log_dir()).await.map_err(failed)
    }
}

fn line(version: &str, text: &str) -> String {
    let checked = format!("{MAGIC} {version} {text}");
    format!("{checked} {:08x}\n", crc32c(checked.as_bytes()))
}

/// The version and the text.
fn parse(bytes: &[u8]) -> Option<(&str, &str)> {
    let (checked, _) = str::from_utf8(bytes).ok()?.rsplit_once(' ')?;
    let (version, text) = checked.split_once(' ')?.1.split_once(' ')?;
    (line(version, text).as_bytes() == bytes).then_some((version, text))
}

#[cfg(test)]
mod tests {
    use bobbin_settings::BrokerSettings;
    use bobbin_storage::sim::Sim;

    use super::*;
    use crate::lifecycle;
    use crate::sim::SimNode;

    #[test]
    fn a_torn_or_damaged_note_is_never_misread() {
        let whole = line(VERSION, "0a1b 2c").into_bytes();
        assert_eq!(parse(&whole), Some((VERSION, "0a1b 2c")));
        assert!((0..whole.len()).all(|length| parse(&whole[..length]).is_none()));
        for bit in 0..whole.len() * 8 {
            let mut damaged = whole.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(parse(&damaged), None);
        }
    }

    #[test]
    fn a_newer_note_stops_the_start_and_stays() {
        for name in ["unsynced", "registered.folders", "cluster.origin"] {
            let sim = Sim::new(1);
            let disk = sim.disk();
            let start =
                || SimNode::start(&sim, &disk, BrokerSettings::from_pairs(&[("log.dirs", "/data")]).unwrap(), 1);
            let first = start().unwrap().shards[0].clone();
            sim.block_on(lifecycle::stop(&first));
            let (path, newer) = (Note(name).path(&first), line("2", &"x".repeat(100)));
            let file = sim.block_on(first.env.disk.open(&path, Open::OrCreate, Caching::Buffered)).unwrap();
            sim.block_on(file.write_at(0, vec![newer.clone().into()], Written::Durably)).unwrap();

            let error = start().err().unwrap().to_string();
            assert!(error.contains(name) && error.contains("a newer release"), "{error}");
            assert_eq!(disk.contents(&path), newer.as_bytes());
        }
    }
}

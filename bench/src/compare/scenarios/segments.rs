//! A topic's segment files, which both brokers keep as `<topic>-<partition>/<base offset>.log`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

/// A segment as it was when it was listed.
pub struct Segment {
    path: PathBuf,
    pub bytes: u64,
}

impl Segment {
    /// `None` once it has left the log.
    pub fn bytes_now(&self) -> Option<u64> {
        fs::metadata(&self.path).ok().map(|metadata| metadata.len())
    }

    /// Both brokers rename a segment first, and free its space only later.
    pub fn is_unlinked(&self) -> bool {
        !self.path.exists() && !self.path.with_extension("log.deleted").exists()
    }

    /// Takes it out of the page cache. Only pages that are on the disk can go, so sync it first.
    pub fn evict(&self) -> Result<()> {
        let evict = |file| Ok(posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?);
        File::open(&self.path).and_then(evict).with_context(|| format!("cannot evict {}", self.path.display()))
    }
}

pub fn all(data: &Path, topic: &str, partitions: u32) -> Result<Vec<Segment>> {
    Ok(by_partition(data, topic, partitions)?.into_iter().flatten().collect())
}

/// All but each partition's active one.
pub fn closed(data: &Path, topic: &str, partitions: u32) -> Result<Vec<Segment>> {
    let mut closed = Vec::new();
    for mut segments in by_partition(data, topic, partitions)? {
        segments.pop();
        ensure!(!segments.is_empty(), "a partition of {topic} has no closed segment in {}", data.display());
        closed.append(&mut segments);
    }
    Ok(closed)
}

fn by_partition(data: &Path, topic: &str, partitions: u32) -> Result<Vec<Vec<Segment>>> {
    let folders = (0..partitions).map(|partition| data.join(format!("{topic}-{partition}")));
    folders.map(|folder| list(&folder).with_context(|| format!("cannot list {}", folder.display()))).collect()
}

/// Oldest first.
fn list(folder: &Path) -> Result<Vec<Segment>> {
    let mut segments = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "log") {
            segments.push(Segment { bytes: fs::metadata(&path)?.len(), path });
        }
    }
    segments.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(segments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_segment_has_left_the_log_but_is_not_yet_unlinked() {
        let data = tempfile::tempdir().unwrap();
        let folder = data.path().join("t-0");
        fs::create_dir(&folder).unwrap();
        for (name, contents) in [("10.log", "active"), ("00.log", "old"), ("00.index", "")] {
            fs::write(folder.join(name), contents).unwrap();
        }
        let [segment] = &closed(data.path(), "t", 1).unwrap()[..] else { panic!("one segment is closed") };
        assert_eq!((segment.bytes, segment.bytes_now(), segment.is_unlinked()), (3, Some(3), false));

        fs::rename(folder.join("00.log"), folder.join("00.log.deleted")).unwrap();
        assert_eq!((segment.bytes_now(), segment.is_unlinked()), (None, false));
        assert!(closed(data.path(), "t", 1).is_err());

        fs::remove_file(folder.join("00.log.deleted")).unwrap();
        assert!(segment.is_unlinked());
    }
}

//! Files in memory, which go to and from a simulated disk.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bobbin_storage::env::{Caching, Open, Written};
use bobbin_storage::sim::{Sim, SimDisk};
use bytes::Bytes;

use super::checksums;

#[derive(Clone, Default)]
pub struct Folder(pub BTreeMap<PathBuf, File>);

#[derive(Clone)]
pub struct File {
    pub bytes: Bytes,
    /// As the product wrote it.
    pub original: Bytes,
    /// Where its batches begin.
    pub batches: Vec<usize>,
    /// Where any of its structures begin. Edits go near these, since most other bytes are values or padding.
    pub landmarks: Vec<usize>,
}

impl File {
    pub fn new(bytes: impl Into<Bytes>) -> File {
        let bytes = bytes.into();
        let batches = checksums::find_batches(&bytes);
        let mut landmarks = [&batches[..], &checksums::find_structures(&bytes)].concat();
        landmarks.sort_unstable();
        File { original: bytes.clone(), bytes, batches, landmarks }
    }

    pub fn is_edited(&self) -> bool {
        self.bytes.as_ptr_range() != self.original.as_ptr_range() && self.bytes != self.original
    }
}

impl Folder {
    /// Leaves out the ballast, which is large and never read.
    pub fn read(disk: &SimDisk) -> Folder {
        let paths = disk.files().into_iter().filter(|path| !has_ending(path, &[".ballast"]));
        Folder(paths.map(|path| (path.clone(), File::new(disk.contents(path)))).collect())
    }

    pub fn add(&mut self, path: impl Into<PathBuf>, bytes: impl Into<Bytes>) {
        self.0.insert(path.into(), File::new(bytes));
    }

    pub fn get(&self, path: impl AsRef<Path>) -> Option<&Bytes> {
        self.0.get(path.as_ref()).map(|file| &file.bytes)
    }

    /// A new disk with these files, and with the folder `root` even if that has none.
    pub fn to_disk(&self, sim: &Sim, root: &str) -> SimDisk {
        let disk = sim.disk();
        let mount = sim.process(&disk).env().disk;
        let folders = self.0.keys().flat_map(|path| path.ancestors().skip(1)).chain([Path::new(root)]);
        let folders: BTreeSet<_> = folders.filter(|path| path.parent().is_some()).collect();
        sim.block_on(async {
            for folder in folders {
                mount.create_dir(folder).await.unwrap();
            }
            for (path, File { bytes, .. }) in &self.0 {
                let file = mount.open(path, Open::OrCreate, Caching::Buffered).await.unwrap();
                file.write_at(0, vec![bytes.clone()], Written::ToKernel).await.unwrap();
            }
        });
        disk
    }
}

pub fn has_ending(path: &Path, endings: &[&str]) -> bool {
    endings.iter().any(|ending| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()))
}

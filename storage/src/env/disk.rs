//! The one way to a disk.
//!
//! An operation starts no later than its future's first poll. Dropping the future abandons the result, not the
//! operation. Operations in flight together may take effect in any order. One that needs a descriptor waits until
//! there is one.

use std::io;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;

use super::{AlignedBuf, LocalFuture};

/// What opening does about a file that is, or is not, there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    Existing,
    /// Makes an empty file if there is none. Its name is durable once its folder is synced.
    OrCreate,
    /// The same for secrets: whatever the umask, only its owner can read a file that this makes.
    OrCreatePrivate,
}

/// Whether a file's bytes pass through the kernel's page cache. One file is never open both ways at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// `O_DIRECT`: positions, lengths and addresses are multiples of [`super::BLOCK_BYTES`].
    Direct,
    Buffered,
}

/// What a finished write survives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// The death of the process.
    ToKernel,
    /// Power loss. This says nothing about other writes to the file.
    Durably,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
    pub len: u64,
}

/// The size of a file system, and how much of it we may still use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

/// A tree of folders and files. A change of names is durable once [`Disk::sync_dir`] of the parent has finished.
pub trait Disk {
    /// Opens for reading and writing. The file closes with its last reference.
    fn open(&self, path: &Path, open: Open, caching: Caching) -> LocalFuture<io::Result<Rc<dyn File>>>;

    /// Makes one folder; it is no error if it is there.
    fn create_dir(&self, path: &Path) -> LocalFuture<io::Result<()>>;

    /// The folder's entries, sorted by name.
    fn list(&self, path: &Path) -> LocalFuture<io::Result<Vec<DirEntry>>>;

    /// Moves a file or folder in one step, replacing any file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> LocalFuture<io::Result<()>>;

    fn remove_file(&self, path: &Path) -> LocalFuture<io::Result<()>>;

    /// Removes an empty folder.
    fn remove_dir(&self, path: &Path) -> LocalFuture<io::Result<()>>;

    fn sync_dir(&self, path: &Path) -> LocalFuture<io::Result<()>>;

    fn space(&self, path: &Path) -> LocalFuture<io::Result<Space>>;
}

/// An open file.
pub trait File {
    /// Appends `len` bytes to `buffer`, or fewer where the file ends.
    fn read_at(&self, position: u64, len: usize, buffer: AlignedBuf) -> LocalFuture<io::Result<AlignedBuf>>;

    /// Writes all of `parts`, one after another. After an error, any of the bytes may have been written.
    fn write_at(&self, position: u64, parts: Vec<Bytes>, written: Written) -> LocalFuture<io::Result<()>>;

    /// Makes the length and every finished write durable. After an error they may be lost for good, whatever a second
    /// call says.
    fn sync(&self) -> LocalFuture<io::Result<()>>;

    /// Reserves disk blocks up to `len`, lengthening the file with zeros if it is shorter.
    fn allocate(&self, len: u64) -> LocalFuture<io::Result<()>>;

    fn set_len(&self, len: u64) -> LocalFuture<io::Result<()>>;

    fn size(&self) -> LocalFuture<io::Result<u64>>;

    /// How many hard links it has.
    fn names(&self) -> LocalFuture<io::Result<u32>>;
}

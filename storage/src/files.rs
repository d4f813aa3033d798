//! Disk operations whose errors name their file, and the bound on open files.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bobbin_protocol::Offset;
use bytes::Bytes;

use crate::env::{AlignedBuf, BLOCK_BYTES, Caching, DirEntry, Env, File, Open, Written};
use crate::error::{Doing, LogError};

pub(crate) const BLOCK: u64 = BLOCK_BYTES as u64;

/// Ends the name of a file that is not yet whole.
pub(crate) const UNFINISHED: &str = "tmp";

/// No checkpoint or index comes near this, so a longer file is not ours.
const WHOLE_FILE_MAX_BYTES: u64 = 1 << 30;

pub(crate) fn block_start(position: u64) -> u64 {
    position - position % BLOCK
}

/// `bytes`, with zeros up to the end of their block.
pub(crate) fn padded(bytes: &[u8]) -> Bytes {
    let mut block = AlignedBuf::with_capacity(bytes.len());
    block.extend_from_slice(bytes);
    block.set_len(block.capacity());
    block.freeze()
}

/// An open file that knows its name.
#[derive(Clone)]
pub(crate) struct Handle {
    file: Rc<dyn File>,
    pub path: Rc<Path>,
}

impl Handle {
    pub async fn read(&self, position: u64, len: usize, mut buffer: AlignedBuf) -> Result<AlignedBuf, LogError> {
        buffer.set_len(0);
        self.read_more(position, len, buffer).await
    }

    /// Keeps what `buffer` holds, and reads behind it.
    pub async fn read_more(&self, position: u64, len: usize, buffer: AlignedBuf) -> Result<AlignedBuf, LogError> {
        self.file.read_at(position, len, buffer).await.doing("read", &self.path)
    }

    pub async fn write(&self, position: u64, parts: Vec<Bytes>, written: Written) -> Result<(), LogError> {
        self.file.write_at(position, parts, written).await.doing("write", &self.path)
    }

    pub async fn sync(&self) -> Result<(), LogError> {
        self.file.sync().await.doing("sync", &self.path)
    }

    pub async fn allocate(&self, len: u64) -> Result<(), LogError> {
        self.file.allocate(len).await.doing("reserve space for", &self.path)
    }

    pub async fn set_len(&self, len: u64) -> Result<(), LogError> {
        self.file.set_len(len).await.doing("set the length of", &self.path)
    }

    pub async fn size(&self) -> Result<u64, LogError> {
        self.file.size().await.doing("find the length of", &self.path)
    }

    pub async fn names(&self) -> Result<u32, LogError> {
        self.file.names().await.doing("count the links to", &self.path)
    }
}

#[derive(Clone)]
pub(crate) struct Files(pub Env);

impl Files {
    pub async fn open(&self, path: &Path, open: Open, caching: Caching) -> Result<Handle, LogError> {
        Ok(Handle { file: self.0.disk.open(path, open, caching).await.doing("open", path)?, path: path.into() })
    }

    /// A folder that is not there counts as empty.
    pub async fn list(&self, path: &Path) -> Result<Vec<DirEntry>, LogError> {
        match self.0.disk.list(path).await.doing("list", path) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            listed => listed,
        }
    }

    pub async fn create_dir(&self, path: &Path) -> Result<(), LogError> {
        self.0.disk.create_dir(path).await.doing("create", path)
    }

    pub async fn sync_dir(&self, path: &Path) -> Result<(), LogError> {
        self.0.disk.sync_dir(path).await.doing("sync", path)
    }

    pub async fn rename(&self, from: &Path, to: &Path) -> Result<(), LogError> {
        self.0.disk.rename(from, to).await.doing("rename", from)
    }

    /// It is no error if the file is not there.
    pub async fn remove(&self, path: &Path) -> Result<(), LogError> {
        match self.0.disk.remove_file(path).await.doing("remove", path) {
            Err(error) if error.is_not_found() => Ok(()),
            removed => removed,
        }
    }

    /// Removes a folder of files.
    pub async fn remove_folder(&self, path: &Path) -> Result<(), LogError> {
        for entry in self.list(path).await? {
            self.remove(&path.join(entry.name)).await?;
        }
        self.0.disk.remove_dir(path).await.doing("remove", path)
    }

    pub async fn read_whole(&self, path: &Path) -> Result<AlignedBuf, LogError> {
        let file = self.open(path, Open::Existing, Caching::Buffered).await?;
        let len = file.size().await?;
        if len > WHOLE_FILE_MAX_BYTES {
            return Err(LogError::damaged(path, WHOLE_FILE_MAX_BYTES, "the file is far too long"));
        }
        file.read(0, len as usize, AlignedBuf::with_capacity(len as usize)).await
    }

    /// After a crash the file has its old contents or the new. Once this returns, it has the new.
    pub async fn replace(&self, folder: &Path, name: &str, contents: Vec<u8>) -> Result<(), LogError> {
        let draft = folder.join(format!("{name}.{UNFINISHED}"));
        let file = self.open(&draft, Open::OrCreate, Caching::Buffered).await?;
        if file.size().await? > 0 {
            file.set_len(0).await?;
        }
        file.write(0, vec![contents.into()], Written::ToKernel).await?;
        file.sync().await?;
        drop(file);
        self.rename(&draft, &folder.join(name)).await?;
        self.sync_dir(folder).await
    }
}

/// Names a segment file. Truncation and compaction change the key, so that what is cached of the old file is never
/// found again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentKey {
    pub life: u64,
    pub cuts: u32,
    pub base: Offset,
    pub edition: u64,
}

/// Segment files that were used lately.
pub(crate) struct OpenSegments {
    capacity: usize,
    uses: Cell<u64>,
    uses_at_last_aging: Cell<u64>,
    open: RefCell<BTreeMap<SegmentKey, (Handle, u64)>>,
}

impl OpenSegments {
    pub fn new(capacity: usize) -> OpenSegments {
        OpenSegments { capacity, uses: Cell::new(0), uses_at_last_aging: Cell::new(0), open: RefCell::default() }
    }

    pub async fn get(
        &self,
        key: SegmentKey,
        files: &Files,
        path: impl FnOnce() -> PathBuf,
        (open, caching): (Open, Caching),
    ) -> Result<Handle, LogError> {
        self.uses.update(|uses| uses + 1);
        if let Some((handle, used)) = self.open.borrow_mut().get_mut(&key) {
            *used = self.uses.get();
            return Ok(handle.clone());
        }
        let handle = files.open(&path(), open, caching).await?;
        let mut all = self.open.borrow_mut();
        if all.len() >= self.capacity {
            // Closing the older half at once keeps the cost per open constant.
            let recent = self.uses.get().saturating_sub(self.capacity as u64 / 2);
            all.retain(|_, (_, used)| *used > recent);
        }
        if all.len() < self.capacity {
            all.insert(key, (handle.clone(), self.uses.get()));
        }
        Ok(handle)
    }

    /// Closes the files of one log, without a look at those of others.
    pub fn forget(&self, life: u64) {
        let first = SegmentKey { life, cuts: 0, base: Offset(i64::MIN), edition: 0 };
        let last = SegmentKey { life, cuts: u32::MAX, base: Offset(i64::MAX), edition: u64::MAX };
        self.open.borrow_mut().extract_if(first..=last, |_, _| true).for_each(drop);
    }

    /// Closes the files that nobody has used since the last call.
    pub fn age(&self) {
        let before = self.uses_at_last_aging.replace(self.uses.get());
        self.open.borrow_mut().retain(|_, (_, used)| *used > before);
    }

    pub fn clear(&self) {
        self.open.borrow_mut().clear();
    }

    pub fn len(&self) -> usize {
        self.open.borrow().len()
    }
}

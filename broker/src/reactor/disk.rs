//! The real disk, on the shard's ring.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Once;
use std::task::{Context, Poll};
use std::time::Duration;

use bobbin_storage::env::{
    AlignedBuf, BLOCK_BYTES, Caching, DirEntry, Disk, File, LocalFuture, Open, Priority, Runtime, Space, Written,
};
use bytes::Bytes;
use io_uring::types::FsyncFlags;
use nix::sys::statvfs::statvfs;

use super::driver::Driver;
use super::syscalls::{self, Descriptor};

/// Nothing announces a free descriptor, so a waiter looks this often.
const DESCRIPTOR_POLL: Duration = Duration::from_millis(50);

pub(super) struct RingDisk {
    driver: Rc<Driver>,
}

impl RingDisk {
    pub fn new(driver: Rc<Driver>) -> RingDisk {
        RingDisk { driver }
    }

    fn on_path<T: 'static>(
        &self,
        path: &Path,
        operation: impl AsyncFnOnce(&Rc<Driver>, &Path) -> T + 'static,
    ) -> LocalFuture<T> {
        let (driver, path) = (self.driver.clone(), path.to_owned());
        Unstoppable::boxed(&self.driver, async move { operation(&driver, &path).await })
    }

    fn on_side_thread<T: Send + 'static>(
        &self,
        path: &Path,
        job: fn(&Path) -> io::Result<T>,
    ) -> LocalFuture<io::Result<T>> {
        let (driver, path) = (self.driver.clone(), path.to_owned());
        Box::pin(async move {
            let attempt = || {
                let path = path.clone();
                driver.side_thread.run(move || job(&path))
            };
            with_descriptor(&*driver, attempt).await
        })
    }
}

impl Disk for RingDisk {
    fn open(&self, path: &Path, open: Open, caching: Caching) -> LocalFuture<io::Result<Rc<dyn File>>> {
        self.on_path(path, async move |driver, path| {
            let descriptor = open_file(driver, path, open, caching).await?;
            Ok(Rc::new(RingFile { driver: driver.clone(), descriptor, caching }) as Rc<dyn File>)
        })
    }

    fn create_dir(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.on_path(path, async |driver, path| match syscalls::mkdir(&driver.ring, path).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                open_path(driver, path, libc::O_PATH | libc::O_DIRECTORY).await.map(drop).or(Err(error))
            }
            result => result,
        })
    }

    fn list(&self, path: &Path) -> LocalFuture<io::Result<Vec<DirEntry>>> {
        self.on_side_thread(path, list)
    }

    fn rename(&self, from: &Path, to: &Path) -> LocalFuture<io::Result<()>> {
        let to = to.to_owned();
        self.on_path(from, async move |driver, from| syscalls::rename(&driver.ring, from, &to).await)
    }

    fn remove_file(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.on_path(path, async |driver, path| syscalls::unlink(&driver.ring, path, 0).await)
    }

    fn remove_dir(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.on_path(path, async |driver, path| syscalls::unlink(&driver.ring, path, libc::AT_REMOVEDIR).await)
    }

    fn sync_dir(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.on_path(path, async |driver, path| {
            // What `Path::parent` gives for a bare name.
            let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
            let dir = open_path(driver, path, libc::O_RDONLY | libc::O_DIRECTORY).await?;
            syscalls::fsync(&driver.ring, &dir, FsyncFlags::empty()).await
        })
    }

    fn space(&self, path: &Path) -> LocalFuture<io::Result<Space>> {
        self.on_side_thread(path, |path| {
            let status = statvfs(path)?;
            let bytes = |blocks: u64| blocks.saturating_mul(status.fragment_size());
            Ok(Space { total_bytes: bytes(status.blocks()), free_bytes: bytes(status.blocks_available()) })
        })
    }
}

/// Repeats `attempt` while descriptors are used up. A flood of connections can do that, which says nothing about the
/// disk, and callers take any error for a failed disk.
async fn with_descriptor<T, F>(runtime: &dyn Runtime, mut attempt: impl FnMut() -> F) -> io::Result<T>
where
    F: Future<Output = io::Result<T>>,
{
    static WARNING: Once = Once::new();
    loop {
        match attempt().await {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                WARNING.call_once(|| {
                    tracing::warn!("storage waits for a file descriptor: {error}; raise `ulimit -n`");
                })
            }
            result => return result,
        }
        runtime.sleep(DESCRIPTOR_POLL).await;
    }
}

async fn open_path(driver: &Driver, path: &Path, flags: i32) -> io::Result<Rc<Descriptor>> {
    with_descriptor(driver, || syscalls::open(&driver.ring, path, flags)).await
}

async fn open_file(driver: &Driver, path: &Path, open: Open, caching: Caching) -> io::Result<Rc<Descriptor>> {
    static WARNING: Once = Once::new();
    if open == Open::OrCreatePrivate {
        create_private(driver, path).await?;
    }
    let flags = libc::O_RDWR | if open == Open::OrCreate { libc::O_CREAT } else { 0 };
    if caching == Caching::Direct {
        match open_path(driver, path, flags | libc::O_DIRECT).await {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => WARNING.call_once(|| {
                tracing::warn!(
                    ?path,
                    "the file system refuses direct I/O, so the page cache is used; XFS and ext4 are faster"
                );
            }),
            result => return result,
        }
    }
    open_path(driver, path, flags).await
}

/// The file is private from its first moment, since a reader that opened it before a `chmod` would keep its access.
async fn create_private(driver: &Driver, path: &Path) -> io::Result<()> {
    let attempt = || {
        let path = path.to_owned();
        driver.side_thread.run(move || fs::File::options().append(true).create(true).mode(0o600).open(path).map(drop))
    };
    with_descriptor(driver, attempt).await
}

fn list(path: &Path) -> io::Result<Vec<DirEntry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let (is_dir, len) = match fs::metadata(entry.path()) {
            Ok(status) if status.is_dir() => (true, 0),
            Ok(status) => (false, status.len()),
            // Another shard has just removed it.
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => return Err(error),
        };
        entries.push(DirEntry { name: entry.file_name().to_string_lossy().into_owned(), is_dir, len });
    }
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

#[derive(Clone)]
struct RingFile {
    driver: Rc<Driver>,
    descriptor: Rc<Descriptor>,
    caching: Caching,
}

impl RingFile {
    async fn read(self, position: u64, len: usize, mut buffer: AlignedBuf) -> io::Result<AlignedBuf> {
        let kept = buffer.len();
        let mut filled = kept;
        buffer.set_len(kept + len);
        while filled < buffer.len() {
            let (result, at);
            at = position + (filled - kept) as u64;
            (result, buffer) = syscalls::read(&self.driver.ring, &self.descriptor, at, buffer, filled).await;
            let read = result?;
            filled += read;
            // Direct I/O cannot go on from within a block, and stops there only at the end of the file.
            if read == 0 || (self.caching == Caching::Direct && !filled.is_multiple_of(BLOCK_BYTES)) {
                break;
            }
        }
        buffer.set_len(filled);
        Ok(buffer)
    }

    async fn write(self, mut position: u64, mut parts: Vec<Bytes>, written: Written) -> io::Result<()> {
        syscalls::consume(&mut parts, 0);
        while !parts.is_empty() {
            let result;
            if self.caching == Caching::Buffered && written == Written::ToKernel {
                // A copy into the page cache takes microseconds, and the ring would hand it to a worker thread.
                result = syscalls::write_now(&self.descriptor, position, &parts);
            } else {
                (result, parts) = syscalls::write(&self.driver.ring, &self.descriptor, position, parts, written).await;
            }
            let len = result.and_then(|len| if len == 0 { Err(ErrorKind::WriteZero.into()) } else { Ok(len) })?;
            syscalls::consume(&mut parts, len);
            position += len as u64;
        }
        Ok(())
    }

    async fn reserve(self, len: u64) -> io::Result<()> {
        if len == 0 {
            return Ok(());
        }
        match syscalls::fallocate(&self.driver.ring, &self.descriptor, len).await {
            // The file system cannot reserve blocks, but the file can still have its length.
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
                if self.size().await? < len {
                    self.resize(len).await
                } else {
                    Ok(())
                }
            }
            result => result,
        }
    }

    async fn resize(self, len: u64) -> io::Result<()> {
        if syscalls::has_ftruncate(&self.driver.ring) {
            return syscalls::ftruncate(&self.driver.ring, &self.descriptor, len).await;
        }
        let file = with_descriptor(&*self.driver, || std::future::ready(self.descriptor.duplicate())).await?;
        self.driver.side_thread.run(move || file.set_len(len)).await
    }
}

impl File for RingFile {
    fn read_at(&self, position: u64, len: usize, buffer: AlignedBuf) -> LocalFuture<io::Result<AlignedBuf>> {
        Box::pin(self.clone().read(position, len, buffer))
    }

    fn write_at(&self, position: u64, parts: Vec<Bytes>, written: Written) -> LocalFuture<io::Result<()>> {
        Unstoppable::boxed(&self.driver, self.clone().write(position, parts, written))
    }

    fn sync(&self) -> LocalFuture<io::Result<()>> {
        let file = self.clone();
        Box::pin(async move { syscalls::fsync(&file.driver.ring, &file.descriptor, FsyncFlags::DATASYNC).await })
    }

    fn allocate(&self, len: u64) -> LocalFuture<io::Result<()>> {
        Unstoppable::boxed(&self.driver, self.clone().reserve(len))
    }

    fn set_len(&self, len: u64) -> LocalFuture<io::Result<()>> {
        Box::pin(self.clone().resize(len))
    }

    fn size(&self) -> LocalFuture<io::Result<u64>> {
        let file = self.clone();
        Box::pin(async move { Ok(syscalls::status(&file.driver.ring, &file.descriptor).await?.stx_size) })
    }

    fn names(&self) -> LocalFuture<io::Result<u32>> {
        let file = self.clone();
        Box::pin(async move { Ok(syscalls::status(&file.driver.ring, &file.descriptor).await?.stx_nlink) })
    }
}

/// An operation of several steps. If it is dropped midway, a task of its own takes the remaining ones.
struct Unstoppable<T: 'static> {
    driver: Rc<Driver>,
    steps: Option<LocalFuture<T>>,
    midway: bool,
}

impl<T> Unstoppable<T> {
    fn boxed(driver: &Rc<Driver>, steps: impl Future<Output = T> + 'static) -> LocalFuture<T> {
        Box::pin(Unstoppable { driver: driver.clone(), steps: Some(Box::pin(steps)), midway: false })
    }
}

impl<T> Future for Unstoppable<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let poll = self.steps.as_mut().expect("present until dropped").as_mut().poll(cx);
        self.midway = poll.is_pending();
        poll
    }
}

impl<T> Drop for Unstoppable<T> {
    fn drop(&mut self) {
        if let Some(steps) = self.steps.take().filter(|_| self.midway) {
            self.driver.spawn(Priority::Foreground, Box::pin(async { drop(steps.await) }));
        }
    }
}

#[cfg(test)]
mod tests {
    use bobbin_storage::sim::Sim;

    use super::*;

    #[test]
    fn only_a_lack_of_descriptors_is_waited_out() {
        let sim = Sim::new(0);
        let process = sim.process(&sim.disk());
        let mut codes = [libc::EMFILE, libc::ENFILE].repeat(1000).into_iter().chain([libc::EIO]);
        let attempt = || std::future::ready(codes.next().map(io::Error::from_raw_os_error).map_or(Ok(()), Err));
        let outcome = sim.block_on(with_descriptor(&*process.env().runtime, attempt));
        assert_eq!(outcome.unwrap_err().raw_os_error(), Some(libc::EIO));
        assert!(sim.now() >= DESCRIPTOR_POLL * 2000);
    }
}

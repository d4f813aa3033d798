//! The real disk, on the shard's ring.

mod file;
mod unstoppable;

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Once;
use std::time::Duration;

use bobbin_storage::env::{Caching, DirEntry, Disk, File, LocalFuture, Open, Runtime, Space};
use io_uring::types::FsyncFlags;
use nix::sys::statvfs::statvfs;

use self::file::RingFile;
use self::unstoppable::Unstoppable;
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

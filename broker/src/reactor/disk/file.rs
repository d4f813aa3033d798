//! An open file. Its reads and writes go on until they are whole, however the kernel cuts them short.

use std::io::{self, ErrorKind};
use std::rc::Rc;

use bobbin_storage::env::{AlignedBuf, BLOCK_BYTES, Caching, File, LocalFuture, Written};
use bytes::Bytes;
use io_uring::types::FsyncFlags;

use super::unstoppable::Unstoppable;
use super::with_descriptor;
use crate::reactor::driver::Driver;
use crate::reactor::syscalls::{self, Descriptor};

#[derive(Clone)]
pub(super) struct RingFile {
    pub driver: Rc<Driver>,
    pub descriptor: Rc<Descriptor>,
    pub caching: Caching,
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

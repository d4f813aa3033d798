//! The operations on files and folders.

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::{fs, io, mem};

use bobbin_storage::env::{AlignedBuf, Written};
use bytes::Bytes;
use io_uring::opcode;
use io_uring::squeue::Entry;
use io_uring::types::{Fd, FsyncFlags};

use super::{Gather, MAX_PARTS, MAX_READ_BYTES};
use crate::reactor::ring::{Kind, Ring};

const CURRENT_DIR: Fd = Fd(libc::AT_FDCWD);

/// As Kafka's files and folders: the umask decides.
const FILE_MODE: libc::mode_t = 0o666;
const DIR_MODE: libc::mode_t = 0o777;

/// An open file or folder.
pub struct Descriptor {
    /// Absent only while dropping.
    file: Option<fs::File>,
    ring: Weak<Ring>,
}

impl Descriptor {
    /// A second descriptor, for another thread.
    pub fn duplicate(&self) -> io::Result<fs::File> {
        self.file().try_clone()
    }

    fn file(&self) -> &fs::File {
        self.file.as_ref().expect("present until dropped")
    }

    fn fd(&self) -> Fd {
        Fd(self.file().as_raw_fd())
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if let Some((file, ring)) = self.file.take().zip(self.ring.upgrade()) {
            ring.close(file.into());
        }
    }
}

pub async fn open(ring: &Rc<Ring>, path: &Path, flags: i32) -> io::Result<Rc<Descriptor>> {
    let path = c_path(path)?;
    let entry = opcode::OpenAt::new(CURRENT_DIR, path.as_ptr()).flags(flags | libc::O_CLOEXEC).mode(FILE_MODE).build();
    // SAFETY: the path is on the heap, and the result is a descriptor that is ours alone.
    let file = unsafe { fs::File::from_raw_fd(ring.perform(Kind::OPEN, entry, path).await.0? as RawFd) };
    Ok(Rc::new(Descriptor { file: Some(file), ring: Rc::downgrade(ring) }))
}

pub async fn mkdir(ring: &Ring, path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    let entry = opcode::MkDirAt::new(CURRENT_DIR, path.as_ptr()).mode(DIR_MODE).build();
    // SAFETY: the path is on the heap.
    unsafe { ring.perform(Kind::FILE, entry, path) }.await.0.map(drop)
}

pub async fn rename(ring: &Ring, from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (c_path(from)?, c_path(to)?);
    let entry = opcode::RenameAt::new(CURRENT_DIR, from.as_ptr(), CURRENT_DIR, to.as_ptr()).build();
    // SAFETY: the paths are on the heap.
    unsafe { ring.perform(Kind::FILE, entry, (from, to)) }.await.0.map(drop)
}

pub async fn unlink(ring: &Ring, path: &Path, flags: i32) -> io::Result<()> {
    let path = c_path(path)?;
    let entry = opcode::UnlinkAt::new(CURRENT_DIR, path.as_ptr()).flags(flags).build();
    // SAFETY: the path is on the heap.
    unsafe { ring.perform(Kind::FILE, entry, path) }.await.0.map(drop)
}

/// Reads into `buffer[skip..]`.
pub async fn read(
    ring: &Ring,
    file: &Rc<Descriptor>,
    position: u64,
    mut buffer: AlignedBuf,
    skip: usize,
) -> (io::Result<usize>, AlignedBuf) {
    let into = &mut buffer[skip..];
    let len = into.len().min(MAX_READ_BYTES) as u32;
    let entry = opcode::Read::new(file.fd(), into.as_mut_ptr(), len).offset(position).build();
    // SAFETY: the buffer's memory is on the heap.
    let (result, (_, buffer)) = unsafe { ring.perform(Kind::FILE, entry, (file.clone(), buffer)) }.await;
    (result, buffer)
}

pub async fn write(
    ring: &Ring,
    file: &Rc<Descriptor>,
    position: u64,
    parts: Vec<Bytes>,
    written: Written,
) -> (io::Result<usize>, Vec<Bytes>) {
    let mut gather = Gather::default();
    gather.aim_at(&parts);
    let flags = if written == Written::Durably { libc::RWF_DSYNC } else { 0 };
    let write = opcode::Writev::new(file.fd(), gather.vectors.as_ptr(), gather.vectors.len() as u32);
    let entry = write.offset(position).rw_flags(flags).build();
    // SAFETY: the vectors and the bytes are on the heap.
    let (result, (_, parts, _)) = unsafe { ring.perform(Kind::FILE, entry, (file.clone(), parts, gather)) }.await;
    (result, parts)
}

/// Writes on this thread, without the ring.
pub fn write_now(file: &Descriptor, position: u64, parts: &[Bytes]) -> io::Result<usize> {
    let parts: smallvec::SmallVec<[_; 16]> =
        parts.iter().filter(|part| !part.is_empty()).take(MAX_PARTS).map(|part| io::IoSlice::new(part)).collect();
    // SAFETY: an `IoSlice` is an `iovec`, and the call is over before the borrows are.
    let len = unsafe { libc::pwritev(file.fd().0, parts.as_ptr().cast(), parts.len() as i32, position as libc::off_t) };
    usize::try_from(len).map_err(|_| io::Error::last_os_error())
}

pub async fn fsync(ring: &Ring, file: &Rc<Descriptor>, flags: FsyncFlags) -> io::Result<()> {
    // SAFETY: the entry refers only to the file.
    unsafe { on_file(ring, file, opcode::Fsync::new(file.fd()).flags(flags).build()) }.await
}

pub async fn fallocate(ring: &Ring, file: &Rc<Descriptor>, len: u64) -> io::Result<()> {
    // SAFETY: the entry refers only to the file.
    unsafe { on_file(ring, file, opcode::Fallocate::new(file.fd(), len).build()) }.await
}

/// Linux has this from 6.9 on.
pub fn has_ftruncate(ring: &Ring) -> bool {
    ring.supports(opcode::Ftruncate::CODE)
}

pub async fn ftruncate(ring: &Ring, file: &Rc<Descriptor>, len: u64) -> io::Result<()> {
    // SAFETY: the entry refers only to the file.
    unsafe { on_file(ring, file, opcode::Ftruncate::new(file.fd(), len).build()) }.await
}

pub async fn status(ring: &Ring, file: &Rc<Descriptor>) -> io::Result<Box<libc::statx>> {
    // SAFETY: a `statx` is only integers.
    let mut status: Box<libc::statx> = Box::new(unsafe { mem::zeroed() });
    let statx = opcode::Statx::new(file.fd(), c"".as_ptr(), (&raw mut *status).cast());
    let entry = statx.flags(libc::AT_EMPTY_PATH).mask(libc::STATX_SIZE | libc::STATX_NLINK).build();
    // SAFETY: the path is static and the status is on the heap.
    let (result, (_, status)) = unsafe { ring.perform(Kind::FILE, entry, (file.clone(), status)) }.await;
    result.map(|_| status)
}

/// # Safety
///
/// `entry` must refer to nothing but `file`.
async unsafe fn on_file(ring: &Ring, file: &Rc<Descriptor>, entry: Entry) -> io::Result<()> {
    // SAFETY: as the caller promises.
    unsafe { ring.perform(Kind::FILE, entry, file.clone()) }.await.0.map(drop)
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

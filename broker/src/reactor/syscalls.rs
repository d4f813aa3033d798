//! Each operation that we give the kernel, behind a safe function that owns what the kernel touches.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs;
use std::io;
use std::mem;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::rc::{Rc, Weak};

use bobbin_storage::env::{AlignedBuf, Written};
use bytes::{Buf, Bytes, BytesMut};
use io_uring::opcode;
use io_uring::squeue::Entry;
use io_uring::types::{Fd, FsyncFlags};
use socket2::{SockAddr, Socket};

use super::loans::Loan;
use super::ring::{Kind, Ring};

/// Linux's `IOV_MAX`.
const MAX_PARTS: usize = 1024;

/// The most that one read asks for: whole blocks, and within the ring's 32-bit lengths.
const MAX_READ_BYTES: usize = 1 << 30;

/// `IORING_SEND_ZC_REPORT_USAGE`: the notification says whether the kernel copied after all.
const REPORT_COPIES: u16 = 1 << 3;

const CURRENT_DIR: Fd = Fd(libc::AT_FDCWD);

/// As Kafka's files and folders: the umask decides.
const FILE_MODE: libc::mode_t = 0o666;
const DIR_MODE: libc::mode_t = 0o777;

/// An open file or folder.
pub(super) struct Descriptor {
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

/// The kernel's view of a list of parts. A socket keeps one, so that a send allocates nothing.
pub(super) struct Gather {
    header: libc::msghdr,
    vectors: Vec<libc::iovec>,
}

impl Default for Gather {
    fn default() -> Gather {
        // SAFETY: a `msghdr` is integers and pointers, and all zeros is an empty one.
        Gather { header: unsafe { mem::zeroed() }, vectors: Vec::new() }
    }
}

impl Gather {
    /// Points at as many of `parts` as one call takes.
    fn aim_at(&mut self, parts: &[Bytes]) {
        let vector = |part: &Bytes| libc::iovec { iov_base: part.as_ptr().cast_mut().cast(), iov_len: part.len() };
        self.vectors.clear();
        self.vectors.extend(parts.iter().filter(|part| !part.is_empty()).take(MAX_PARTS).map(vector));
        self.header.msg_iov = self.vectors.as_mut_ptr();
        self.header.msg_iovlen = self.vectors.len() as _;
    }
}

/// Removes the first `len` bytes from `parts`, and any empty parts after them.
pub fn consume(parts: &mut Vec<Bytes>, mut len: usize) {
    let mut whole = 0;
    for part in parts.iter_mut() {
        if part.len() > len {
            part.advance(len);
            break;
        }
        len -= part.len();
        whole += 1;
    }
    parts.drain(..whole);
}

pub(super) fn eventfd() -> io::Result<OwnedFd> {
    // SAFETY: it takes no pointer, and a descriptor that it returns is ours alone.
    unsafe {
        match libc::eventfd(0, libc::EFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            fd => Ok(OwnedFd::from_raw_fd(fd)),
        }
    }
}

pub(super) async fn accept(ring: &Ring, listener: Rc<TcpListener>) -> io::Result<TcpStream> {
    let accept = opcode::Accept::new(Fd(listener.as_raw_fd()), ptr::null_mut(), ptr::null_mut());
    let entry = accept.flags(libc::SOCK_CLOEXEC).build();
    // SAFETY: the entry refers only to the listener, and its result is a descriptor that is ours alone.
    unsafe { ring.perform(Kind::ACCEPT, entry, listener).await.0.map(|fd| TcpStream::from_raw_fd(fd as RawFd)) }
}

pub(super) async fn connect(ring: &Ring, socket: Socket, to: SocketAddr) -> io::Result<TcpStream> {
    let address = Box::new(SockAddr::from(to));
    let entry = opcode::Connect::new(Fd(socket.as_raw_fd()), address.as_ptr().cast(), address.len()).build();
    // SAFETY: the address is on the heap.
    let (result, (socket, _)) = unsafe { ring.perform(Kind::SOCKET, entry, (socket, address)) }.await;
    result.map(|_| socket.into())
}

pub(super) async fn recv(ring: &Ring, stream: Rc<TcpStream>, mut buffer: BytesMut) -> (io::Result<usize>, BytesMut) {
    let spare = buffer.spare_capacity_mut();
    let len = spare.len().min(MAX_READ_BYTES) as u32;
    let entry = opcode::Recv::new(Fd(stream.as_raw_fd()), spare.as_mut_ptr().cast(), len).build();
    // SAFETY: the spare capacity is on the heap and belongs to this buffer alone.
    let (result, (_, mut buffer)) = unsafe { ring.perform(Kind::SOCKET, entry, (stream, buffer)) }.await;
    if let Ok(received) = result {
        // SAFETY: the kernel has filled that much of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + received) };
    }
    (result, buffer)
}

pub(super) async fn send(
    ring: &Ring,
    stream: Rc<TcpStream>,
    parts: Vec<Bytes>,
    mut gather: Box<Gather>,
) -> (io::Result<usize>, Vec<Bytes>, Box<Gather>) {
    let fd = Fd(stream.as_raw_fd());
    let entry = match &parts[..] {
        [only] if let Ok(len) = i32::try_from(only.len()) => {
            opcode::Send::new(fd, only.as_ptr(), len as u32).flags(libc::MSG_NOSIGNAL).build()
        }
        _ => {
            gather.aim_at(&parts);
            opcode::SendMsg::new(fd, &raw const gather.header).flags(libc::MSG_NOSIGNAL as u32).build()
        }
    };
    // SAFETY: the header, the vectors and the bytes are all on the heap.
    let (result, (_, parts, gather)) = unsafe { ring.perform(Kind::SOCKET, entry, (stream, parts, gather)) }.await;
    (result, parts, gather)
}

/// Sends some of `buffer[range]`.
pub(super) async fn send_range(
    ring: &Ring,
    stream: Rc<TcpStream>,
    buffer: Vec<u8>,
    range: Range<usize>,
) -> (io::Result<usize>, Vec<u8>) {
    let (bytes, fd) = (&buffer[range], Fd(stream.as_raw_fd()));
    let len = bytes.len().min(MAX_READ_BYTES) as u32;
    let entry = opcode::Send::new(fd, bytes.as_ptr(), len).flags(libc::MSG_NOSIGNAL).build();
    // SAFETY: the bytes are on the heap.
    let (result, (_, buffer)) = unsafe { ring.perform(Kind::SOCKET, entry, (stream, buffer)) }.await;
    (result, buffer)
}

pub(super) async fn send_zero_copy(
    ring: &Ring,
    stream: Rc<TcpStream>,
    loan: Loan,
    mut gather: Box<Gather>,
) -> (io::Result<usize>, Box<Gather>) {
    gather.aim_at(loan.parts());
    let send = opcode::SendMsgZc::new(Fd(stream.as_raw_fd()), &raw const gather.header);
    let entry = send.ioprio(REPORT_COPIES).flags(libc::MSG_NOSIGNAL as u32).build();
    // SAFETY: the header and the vectors are on the heap, and point at the loan's bytes.
    let (result, (_, gather)) = unsafe { ring.lend(entry, (stream, gather), loan) }.await;
    (result, gather)
}

/// Resolves at the ring's next turn.
pub(super) async fn nop(ring: &Ring) {
    // SAFETY: the entry refers to nothing.
    unsafe { ring.perform(Kind::FILE, opcode::Nop::new().build(), ()) }.await.0.ok();
}

/// Whether the connection's packets come through a receive queue that the kernel can poll. Loopback has none.
pub(super) fn has_napi_id(stream: &TcpStream) -> bool {
    let (mut id, mut len) = (0u32, size_of::<u32>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `len` bytes to `id`.
    let code = unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_INCOMING_NAPI_ID,
            (&raw mut id).cast(),
            &mut len,
        )
    };
    code == 0 && id != 0
}

/// How many bytes must be waiting for the stream to count as readable.
pub(super) fn set_low_watermark(stream: &TcpStream, bytes: i32) -> io::Result<()> {
    let (value, len) = ((&raw const bytes).cast(), size_of::<i32>() as libc::socklen_t);
    // SAFETY: the kernel reads `len` bytes of `value`.
    let code = unsafe { libc::setsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, len) };
    if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub(super) async fn poll(ring: &Ring, stream: Rc<TcpStream>, events: i16) -> io::Result<usize> {
    let entry = opcode::PollAdd::new(Fd(stream.as_raw_fd()), events as u32).build();
    // SAFETY: the entry refers only to the stream.
    unsafe { ring.perform(Kind::SOCKET, entry, stream) }.await.0
}

pub(super) async fn open(ring: &Rc<Ring>, path: &Path, flags: i32) -> io::Result<Rc<Descriptor>> {
    let path = c_path(path)?;
    let entry = opcode::OpenAt::new(CURRENT_DIR, path.as_ptr()).flags(flags | libc::O_CLOEXEC).mode(FILE_MODE).build();
    // SAFETY: the path is on the heap, and the result is a descriptor that is ours alone.
    let file = unsafe { fs::File::from_raw_fd(ring.perform(Kind::OPEN, entry, path).await.0? as RawFd) };
    Ok(Rc::new(Descriptor { file: Some(file), ring: Rc::downgrade(ring) }))
}

pub(super) async fn mkdir(ring: &Ring, path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    let entry = opcode::MkDirAt::new(CURRENT_DIR, path.as_ptr()).mode(DIR_MODE).build();
    // SAFETY: the path is on the heap.
    unsafe { ring.perform(Kind::FILE, entry, path) }.await.0.map(drop)
}

pub(super) async fn rename(ring: &Ring, from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (c_path(from)?, c_path(to)?);
    let entry = opcode::RenameAt::new(CURRENT_DIR, from.as_ptr(), CURRENT_DIR, to.as_ptr()).build();
    // SAFETY: the paths are on the heap.
    unsafe { ring.perform(Kind::FILE, entry, (from, to)) }.await.0.map(drop)
}

pub(super) async fn unlink(ring: &Ring, path: &Path, flags: i32) -> io::Result<()> {
    let path = c_path(path)?;
    let entry = opcode::UnlinkAt::new(CURRENT_DIR, path.as_ptr()).flags(flags).build();
    // SAFETY: the path is on the heap.
    unsafe { ring.perform(Kind::FILE, entry, path) }.await.0.map(drop)
}

/// Reads into `buffer[skip..]`.
pub(super) async fn read(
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

pub(super) async fn write(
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
pub(super) fn write_now(file: &Descriptor, position: u64, parts: &[Bytes]) -> io::Result<usize> {
    let parts: smallvec::SmallVec<[_; 16]> =
        parts.iter().filter(|part| !part.is_empty()).take(MAX_PARTS).map(|part| io::IoSlice::new(part)).collect();
    // SAFETY: an `IoSlice` is an `iovec`, and the call is over before the borrows are.
    let len = unsafe { libc::pwritev(file.fd().0, parts.as_ptr().cast(), parts.len() as i32, position as libc::off_t) };
    usize::try_from(len).map_err(|_| io::Error::last_os_error())
}

pub(super) async fn fsync(ring: &Ring, file: &Rc<Descriptor>, flags: FsyncFlags) -> io::Result<()> {
    // SAFETY: the entry refers only to the file.
    unsafe { on_file(ring, file, opcode::Fsync::new(file.fd()).flags(flags).build()) }.await
}

pub(super) async fn fallocate(ring: &Ring, file: &Rc<Descriptor>, len: u64) -> io::Result<()> {
    // SAFETY: the entry refers only to the file.
    unsafe { on_file(ring, file, opcode::Fallocate::new(file.fd(), len).build()) }.await
}

/// Linux has this from 6.9 on.
pub(super) fn has_ftruncate(ring: &Ring) -> bool {
    ring.supports(opcode::Ftruncate::CODE)
}

pub(super) async fn ftruncate(ring: &Ring, file: &Rc<Descriptor>, len: u64) -> io::Result<()> {
    // SAFETY: the entry refers only to the file.
    unsafe { on_file(ring, file, opcode::Ftruncate::new(file.fd(), len).build()) }.await
}

pub(super) async fn status(ring: &Ring, file: &Rc<Descriptor>) -> io::Result<Box<libc::statx>> {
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

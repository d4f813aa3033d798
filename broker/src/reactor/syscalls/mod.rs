//! Each operation that we give the kernel, behind a safe function that owns what the kernel touches.

#![allow(unsafe_code)]

mod files;
mod sockets;

use std::os::fd::{FromRawFd, OwnedFd};
use std::{io, mem};

use bytes::{Buf, Bytes};
use io_uring::opcode;

pub(super) use self::files::*;
pub(super) use self::sockets::*;
use super::ring::{Kind, Ring};

/// Linux's `IOV_MAX`.
const MAX_PARTS: usize = 1024;

/// The most that one read asks for: whole blocks, and within the ring's 32-bit lengths.
const MAX_READ_BYTES: usize = 1 << 30;

/// The kernel's view of a list of parts. A socket keeps one, so that a send allocates nothing.
pub struct Gather {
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

/// Resolves at the ring's next turn.
pub(super) async fn nop(ring: &Ring) {
    // SAFETY: the entry refers to nothing.
    unsafe { ring.perform(Kind::FILE, opcode::Nop::new().build(), ()) }.await.0.ok();
}

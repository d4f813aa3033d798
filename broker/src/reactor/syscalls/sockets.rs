//! The operations on sockets.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::rc::Rc;
use std::{io, ptr};

use bytes::{Bytes, BytesMut};
use io_uring::opcode;
use io_uring::types::Fd;
use socket2::{SockAddr, Socket};

use super::{Gather, MAX_READ_BYTES};
use crate::reactor::loans::Loan;
use crate::reactor::ring::{Kind, Ring};

/// `IORING_SEND_ZC_REPORT_USAGE`: the notification says whether the kernel copied after all.
const REPORT_COPIES: u16 = 1 << 3;

pub async fn accept(ring: &Ring, listener: Rc<TcpListener>) -> io::Result<TcpStream> {
    let accept = opcode::Accept::new(Fd(listener.as_raw_fd()), ptr::null_mut(), ptr::null_mut());
    let entry = accept.flags(libc::SOCK_CLOEXEC).build();
    // SAFETY: the entry refers only to the listener, and its result is a descriptor that is ours alone.
    unsafe { ring.perform(Kind::ACCEPT, entry, listener).await.0.map(|fd| TcpStream::from_raw_fd(fd as RawFd)) }
}

pub async fn connect(ring: &Ring, socket: Socket, to: SocketAddr) -> io::Result<TcpStream> {
    let address = Box::new(SockAddr::from(to));
    let entry = opcode::Connect::new(Fd(socket.as_raw_fd()), address.as_ptr().cast(), address.len()).build();
    // SAFETY: the address is on the heap.
    let (result, (socket, _)) = unsafe { ring.perform(Kind::SOCKET, entry, (socket, address)) }.await;
    result.map(|_| socket.into())
}

pub async fn recv(ring: &Ring, stream: Rc<TcpStream>, mut buffer: BytesMut) -> (io::Result<usize>, BytesMut) {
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

pub async fn send(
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
pub async fn send_range(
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

pub async fn send_zero_copy(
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

/// Whether the connection's packets come through a receive queue that the kernel can poll. Loopback has none.
pub fn has_napi_id(stream: &TcpStream) -> bool {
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
pub fn set_low_watermark(stream: &TcpStream, bytes: i32) -> io::Result<()> {
    let (value, len) = ((&raw const bytes).cast(), size_of::<i32>() as libc::socklen_t);
    // SAFETY: the kernel reads `len` bytes of `value`.
    let code = unsafe { libc::setsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, len) };
    if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub async fn poll(ring: &Ring, stream: Rc<TcpStream>, events: i16) -> io::Result<usize> {
    let entry = opcode::PollAdd::new(Fd(stream.as_raw_fd()), events as u32).build();
    // SAFETY: the entry refers only to the stream.
    unsafe { ring.perform(Kind::SOCKET, entry, stream) }.await.0
}

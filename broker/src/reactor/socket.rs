//! TCP on the shard's ring.
//!
//! Any of these futures may be dropped midway. Its buffer goes with it, as do any bytes that it had received, and an
//! unknown part of a send may have gone out. So drop a receive or a send only to end the connection.

use std::cell::Cell;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use socket2::{Domain, SockRef, Type};

use super::busy_poll::BusyPoll;
use super::loans::{Lender, Loan};
use super::ring::Ring;
use super::syscalls::{self, Gather};

/// Room that a full buffer is given, because a receive of no bytes looks like the end of the stream.
const MIN_GROWTH_BYTES: usize = 4096;

/// The kernel enlarges a socket's buffer to hold what is awaited. This is the clients' default limit on a request.
const MAX_AWAITED_BYTES: usize = 1 << 20;

/// A listening socket.
pub struct Listener {
    ring: Rc<Ring>,
    listener: Rc<TcpListener>,
}

impl Listener {
    pub(super) fn new(ring: Rc<Ring>, listener: TcpListener) -> Listener {
        // Some kernels answer `EAGAIN` on a non-blocking socket instead of waiting.
        listener.set_nonblocking(false).ok();
        Listener { ring, listener: Rc::new(listener) }
    }

    /// The next connection, which any shard may take over.
    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        loop {
            match syscalls::accept(&self.ring, self.listener.clone()).await {
                Ok(stream) if let Ok(address) = stream.peer_addr() => return Ok((stream, address)),
                Err(error) if error.kind() != io::ErrorKind::ConnectionAborted => return Err(error),
                // The client has already gone.
                _ => {}
            }
        }
    }
}

pub(super) async fn connect(ring: &Ring, to: SocketAddr) -> io::Result<TcpStream> {
    let socket = socket2::Socket::new(Domain::for_address(to), Type::STREAM, None)?;
    let stream = syscalls::connect(ring, socket, to).await?;
    // With nobody on a port of this host, the kernel may choose that very port, and connect the socket to itself.
    if stream.local_addr()? == to {
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(stream)
}

/// A connection. One receive and one send may be in flight at a time. It closes when it is dropped.
pub struct Socket {
    ring: Rc<Ring>,
    stream: Rc<TcpStream>,
    gather: Cell<Option<Box<Gather>>>,
    lender: Rc<Lender>,
    /// Present if the kernel can poll the NIC queue that this connection comes through.
    busy_poll: Option<Rc<BusyPoll>>,
}

impl Socket {
    pub(super) fn new(ring: Rc<Ring>, busy_poll: &Rc<BusyPoll>, stream: TcpStream) -> Socket {
        // These fail only on a broken connection, which its first operation reports.
        stream.set_nonblocking(false).and_then(|()| stream.set_nodelay(true)).ok();
        let busy_poll = (busy_poll.polls_napi() && syscalls::has_napi_id(&stream)).then(|| busy_poll.clone());
        Socket { ring, stream: Rc::new(stream), gather: Cell::new(None), lender: Rc::default(), busy_poll }
    }

    /// Appends what has arrived to `buffer`, within its spare capacity. No bytes means the end of the stream.
    pub async fn recv(&self, mut buffer: BytesMut) -> (io::Result<usize>, BytesMut) {
        if buffer.len() == buffer.capacity() {
            buffer.reserve(MIN_GROWTH_BYTES);
        }
        if let Some(busy_poll) = &self.busy_poll {
            busy_poll.hear_nic();
        }
        syscalls::recv(&self.ring, self.stream.clone(), buffer).await
    }

    /// Resolves when `bytes` wait in the kernel, or as many as it will hold, or the stream has ended.
    pub async fn arrival_of(&self, bytes: usize) -> io::Result<()> {
        syscalls::set_low_watermark(&self.stream, bytes.min(MAX_AWAITED_BYTES) as i32)?;
        syscalls::poll(&self.ring, self.stream.clone(), libc::POLLIN).await?;
        syscalls::set_low_watermark(&self.stream, 1)
    }

    /// Sends as much of `parts` as the kernel takes at once, and returns the rest. Large parts are lent, not copied.
    pub async fn send(&self, mut parts: Vec<Bytes>) -> (io::Result<usize>, Vec<Bytes>) {
        if let Some(loan) = self.ring.loans.offer(&self.lender, &parts)
            && let Some(result) = self.send_zero_copy(loan).await
        {
            return (result.inspect(|sent| syscalls::consume(&mut parts, *sent)), parts);
        }
        let gather = self.gather.take().unwrap_or_default();
        let (result, mut parts, gather) = syscalls::send(&self.ring, self.stream.clone(), parts, gather).await;
        self.gather.set(Some(gather));
        if let Ok(sent) = result {
            syscalls::consume(&mut parts, sent);
        }
        (result, parts)
    }

    /// `None` if nothing was sent, and a plain send should be tried.
    async fn send_zero_copy(&self, loan: Loan) -> Option<io::Result<usize>> {
        let gather = self.gather.take().unwrap_or_default();
        let (result, gather) = syscalls::send_zero_copy(&self.ring, self.stream.clone(), loan, gather).await;
        self.gather.set(Some(gather));
        let refused = result.as_ref().is_err_and(|error| self.ring.loans.refused(&self.lender, error.raw_os_error()));
        (!refused).then_some(result)
    }

    /// Sends the first `count` bytes of `buffer`. They are copied, so the buffer can be filled again at once.
    pub async fn send_whole(&self, count: usize, mut buffer: Vec<u8>) -> (io::Result<()>, Vec<u8>) {
        let mut sent_bytes = 0;
        while sent_bytes < count {
            let sent;
            (sent, buffer) = syscalls::send_range(&self.ring, self.stream.clone(), buffer, sent_bytes..count).await;
            match sent {
                Ok(bytes) => sent_bytes += bytes,
                Err(error) => return (Err(error), buffer),
            }
        }
        (Ok(()), buffer)
    }

    /// Sends what the kernel takes of `bytes` without waiting, for a connection that is about to end either way.
    pub fn send_if_room(&self, bytes: &[u8]) {
        self.options().send_with_flags(bytes, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL).ok();
    }

    /// For setting the kernel's options.
    pub fn options(&self) -> SockRef<'_> {
        SockRef::from(&*self.stream)
    }

    /// Bytes of ours that the kernel holds until the peer acknowledges them.
    pub fn lent_bytes(&self) -> usize {
        self.lender.lent_bytes()
    }

    /// Resolves when no bytes are lent, which a peer that does not read can put off for ever.
    pub async fn all_repaid(&self) {
        self.lender.all_repaid().await;
    }

    /// Gives the connection up, open, once operations that were dropped have let go of it. No bytes may be lent.
    pub async fn into_stream(self) -> TcpStream {
        assert_eq!(self.lent_bytes(), 0, "only this ring hears when its loans end");
        let (ring, mut stream) = (self.ring.clone(), self.stream.clone());
        drop(self);
        loop {
            stream = match Rc::try_unwrap(stream) {
                Ok(stream) => return stream,
                Err(shared) => shared,
            };
            syscalls::nop(&ring).await;
        }
    }

    /// Ends the connection both ways, and with it every pending operation. Bytes already sent still go out.
    pub fn shutdown(&self) {
        // It fails only if the connection has already ended.
        self.stream.shutdown(Shutdown::Both).ok();
    }

    /// A way to do the same from elsewhere on this shard. It does nothing once the socket has closed or moved.
    pub fn breaker(&self) -> impl FnOnce() + use<> {
        let stream = Rc::downgrade(&self.stream);
        move || drop(stream.upgrade().map(|stream| stream.shutdown(Shutdown::Both)))
    }

    /// Resolves when the peer will send no more, even if some of its bytes are still unread.
    pub async fn hangup(&self) {
        // A socket that cannot be watched is as good as closed.
        syscalls::poll(&self.ring, self.stream.clone(), libc::POLLRDHUP).await.ok();
    }
}

impl Drop for Socket {
    /// A closed socket goes on sending for minutes. A reset makes the kernel give back what it was lent at once.
    fn drop(&mut self) {
        if self.lent_bytes() > 0 {
            SockRef::from(&*self.stream).set_linger(Some(Duration::ZERO)).ok();
        }
    }
}

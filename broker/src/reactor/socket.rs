//! TCP on the shard's ring.
//!
//! Any of these futures may be dropped midway. Its buffer goes with it, as do any bytes that it had received, and an
//! unknown part of a send may have gone out. So drop a receive or a send only to end the connection.

use std::cell::Cell;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;

use bytes::{Bytes, BytesMut};

use super::ring::Ring;
use super::syscalls::{self, Gather};

/// Room that a full buffer is given, because a receive of no bytes looks like the end of the stream.
const MIN_GROWTH_BYTES: usize = 4096;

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

/// A connection. One receive and one send may be in flight at a time. It closes when it is dropped.
pub struct Socket {
    ring: Rc<Ring>,
    stream: Rc<TcpStream>,
    gather: Cell<Option<Box<Gather>>>,
}

impl Socket {
    pub(super) fn new(ring: Rc<Ring>, stream: TcpStream) -> Socket {
        // These fail only on a broken connection, which its first operation reports.
        stream.set_nonblocking(false).and_then(|()| stream.set_nodelay(true)).ok();
        Socket { ring, stream: Rc::new(stream), gather: Cell::new(None) }
    }

    /// Appends what has arrived to `buffer`, within its spare capacity. No bytes means the end of the stream.
    pub async fn recv(&self, mut buffer: BytesMut) -> (io::Result<usize>, BytesMut) {
        if buffer.len() == buffer.capacity() {
            buffer.reserve(MIN_GROWTH_BYTES);
        }
        syscalls::recv(&self.ring, self.stream.clone(), buffer).await
    }

    /// Sends as much of `parts` as the kernel takes at once, and returns the rest.
    pub async fn send(&self, parts: Vec<Bytes>) -> (io::Result<usize>, Vec<Bytes>) {
        let gather = self.gather.take().unwrap_or_default();
        let (result, mut parts, gather) = syscalls::send(&self.ring, self.stream.clone(), parts, gather).await;
        self.gather.set(Some(gather));
        if let Ok(sent) = result {
            syscalls::consume(&mut parts, sent);
        }
        (result, parts)
    }

    /// Ends the connection both ways, and with it every pending operation. Bytes already sent still go out.
    pub fn shutdown(&self) {
        // It fails only if the connection has already ended.
        self.stream.shutdown(Shutdown::Both).ok();
    }

    /// Resolves when the peer will send no more, even if some of its bytes are still unread.
    pub async fn hangup(&self) {
        // A socket that cannot be watched is as good as closed.
        syscalls::poll_hangup(&self.ring, self.stream.clone()).await.ok();
    }
}

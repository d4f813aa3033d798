//! A non-blocking connection to a broker, which sends and receives whole frames.

use std::io::{ErrorKind, Read, Write};
use std::mem;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use bobbin_protocol::frame::SIZE_PREFIX_BYTES;
use bytes::{Bytes, BytesMut};
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use super::clock::{Nanos, SECOND};
use super::tls::{self, Tls};
use crate::admin::Node;

/// The default of `request.timeout.ms` in Kafka's clients.
pub const REQUEST_TIMEOUT: Nanos = 30 * SECOND;
/// Well above the 50 MiB that a fetch asks for.
const MAX_FRAME_BYTES: usize = 256 << 20;
const FIRST_INBOX_BYTES: usize = 4 << 10;

pub struct Link {
    stream: TcpStream,
    tls: Option<Tls>,
    address: String,
    /// All of it is initialised. `unread` is the part that has arrived and not been handed out.
    inbox: BytesMut,
    unread: Range<usize>,
    /// What the socket had no room for.
    unsent: Vec<u8>,
    /// False from a short read until the next event, which saves the read that would only say "try again".
    readable: bool,
    closed: bool,
}

impl Link {
    pub fn new(node: Node, registry: &Registry, token: Token) -> Result<Link> {
        let address = node.address().to_owned();
        let (stream, session) = node.into_parts();
        stream.set_nonblocking(true)?;
        let mut stream = TcpStream::from_std(stream);
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        let (tls, inbox) = (session.map(Tls::new), BytesMut::zeroed(FIRST_INBOX_BYTES));
        Ok(Link { stream, tls, address, inbox, unread: 0..0, unsent: Vec::new(), readable: false, closed: false })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn handle_event(&mut self, event: &mio::event::Event) -> Result<()> {
        self.closed |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.closed;
        if event.is_writable() && self.is_blocked() {
            self.flush()?;
        }
        Ok(())
    }

    /// Whether part of the last frame is still waiting for room in the socket.
    pub fn is_blocked(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// One system call, unless the socket is full.
    pub fn send(&mut self, frame: &[u8]) -> Result<()> {
        let was_blocked = self.is_blocked();
        if let Some(tls) = &mut self.tls {
            tls.seal(frame, &mut self.unsent)?;
            return if was_blocked { Ok(()) } else { self.flush() };
        }
        let sent_bytes = if was_blocked { 0 } else { write_some(&self.stream, frame)? };
        self.unsent.extend_from_slice(&frame[sent_bytes..]);
        Ok(())
    }

    /// Where the next frame is, less its size. It stays there until the next call.
    pub fn receive(&mut self) -> Result<Option<Range<usize>>> {
        loop {
            let needed_bytes = self.needed_bytes()?;
            if self.unread.len() >= needed_bytes {
                let start = self.unread.start;
                self.unread.start += needed_bytes;
                return Ok(Some(start + SIZE_PREFIX_BYTES..self.unread.start));
            }
            if !self.readable {
                return Ok(None);
            }
            self.read()?;
        }
    }

    pub fn frame(&self, at: Range<usize>) -> &[u8] {
        &self.inbox[at]
    }

    /// Lends a frame as the shared memory that the codec wants, and takes the memory back for the next one.
    pub fn with_frame<T>(&mut self, at: Range<usize>, borrower: impl FnOnce(&mut Link, Bytes) -> T) -> T {
        let inbox = mem::take(&mut self.inbox).freeze();
        let result = borrower(self, inbox.slice(at));
        self.inbox = inbox.into();
        result
    }

    fn flush(&mut self) -> Result<()> {
        let sent_bytes = write_some(&self.stream, &self.unsent)?;
        self.unsent.drain(..sent_bytes);
        Ok(())
    }

    fn needed_bytes(&self) -> Result<usize> {
        let Some(prefix) = self.inbox[self.unread.clone()].first_chunk() else { return Ok(SIZE_PREFIX_BYTES) };
        let size_bytes = u32::from_be_bytes(*prefix) as usize;
        ensure!(size_bytes <= MAX_FRAME_BYTES, "a response claims to be {size_bytes} bytes long");
        Ok(SIZE_PREFIX_BYTES + size_bytes)
    }

    fn read(&mut self) -> Result<()> {
        if self.unread.start > 0 {
            self.inbox.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        // Memory grows with the bytes that arrive, not with the size that a frame claims.
        let headroom = if self.tls.is_some() { tls::HEADROOM_BYTES } else { 0 };
        while self.unread.end + 2 * headroom >= self.inbox.len() {
            self.inbox.resize(self.inbox.len() * 2, 0);
        }
        let room = &mut self.inbox[self.unread.end..];
        match self.stream.read(&mut room[headroom..]) {
            Ok(0) => bail!("the connection was closed; the broker's log may say why"),
            Ok(count) => {
                self.readable = headroom + count == room.len() || self.closed;
                self.unread.end += self.tls.as_mut().map_or(Ok(count), |tls| tls.open(room, count))?;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.readable = false,
            Err(error) => return Err(error).context("the connection was lost"),
        }
        Ok(())
    }
}

fn write_some(mut stream: &TcpStream, bytes: &[u8]) -> Result<usize> {
    match stream.write(bytes) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        result => result.context("the connection was lost"),
    }
}

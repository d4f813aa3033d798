//! A connection's bytes, in the clear or through TLS.

use std::cell::OnceCell;
use std::io;
use std::net::TcpStream;
use std::rc::Rc;

use bytes::{Bytes, BytesMut};

use super::tls::{Session, Supplies, Tls};
use crate::reactor::Socket;

/// One receive and one send may be in flight at a time. Drop either only to end the connection.
pub(super) struct Link {
    pub socket: Socket,
    tls: OnceCell<Box<Tls>>,
}

impl Link {
    /// `session` is that of a handshake which is over, on this shard or another.
    pub fn new(socket: Socket, session: Option<Box<Session>>, supplies: &Rc<Supplies>) -> Link {
        let link = Link { socket, tls: OnceCell::new() };
        session.into_iter().for_each(|session| link.encrypt(session, supplies));
        link
    }

    /// All bytes go through `session` from now on.
    pub fn encrypt(&self, session: Box<Session>, supplies: &Rc<Supplies>) {
        let is_first = self.tls.set(Box::new(Tls::new(session, supplies.clone()))).is_ok();
        assert!(is_first, "a connection has one handshake");
    }

    /// What the TLS session takes in memory, if there is one.
    pub fn session_bytes(&self) -> Option<usize> {
        self.tls.get().map(|tls| tls.size_bytes())
    }

    /// Appends what has arrived to `buffer`, within its spare capacity. No bytes means the end of the stream.
    #[inline]
    pub async fn recv(&self, buffer: BytesMut) -> (io::Result<usize>, BytesMut) {
        match self.tls.get() {
            None => self.socket.recv(buffer).await,
            Some(tls) => tls.recv(&self.socket, buffer).await,
        }
    }

    /// Resolves when about `bytes` can be received without waiting for the peer, or as many as the kernel will hold.
    pub async fn arrival_of(&self, bytes: usize) -> io::Result<()> {
        match bytes.saturating_sub(self.tls.get().map_or(0, |tls| tls.buffered_bytes())) {
            0 => Ok(()),
            missing_bytes => self.socket.arrival_of(missing_bytes).await,
        }
    }

    /// Sends some of `parts`, and returns the rest.
    #[inline]
    pub async fn send(&self, parts: Vec<Bytes>) -> (io::Result<usize>, Vec<Bytes>) {
        match self.tls.get() {
            None => self.socket.send(parts).await,
            Some(tls) => tls.send(&self.socket, parts).await,
        }
    }

    pub async fn send_all(&self, bytes: Bytes) -> io::Result<()> {
        let mut parts = vec![bytes];
        while !parts.is_empty() {
            let sent;
            (sent, parts) = self.send(parts).await;
            sent?;
        }
        Ok(())
    }

    /// Ends the connection both ways. Bytes already sent still go out.
    pub fn shutdown(&self) {
        if let Some(tls) = self.tls.get() {
            tls.take_leave(&self.socket);
        }
        self.socket.shutdown();
    }

    /// Gives the connection up, open, for another shard to take.
    pub async fn into_parts(self) -> (TcpStream, Option<Box<Session>>) {
        (self.socket.into_stream().await, self.tls.into_inner().map(|tls| tls.into_session()))
    }
}

//! Both ends of a handshake. The shard moves the bytes, and the workers do the arithmetic.
//!
//! An error of the kind `PermissionDenied` means that one end refused the other.

use std::io;
use std::net::Shutdown;
use std::time::Duration;

use bobbin_security::tls::{Client, Server};
use bobbin_shard::waiting::within;
use bobbin_storage::env::Env;
use bytes::BytesMut;

use super::{Session, Supplies, gather};
use crate::reactor::Socket;
use crate::security::{Lane, Security};

/// Room beyond the record that is awaited. It holds a whole flight, as a rule.
const FLIGHT_BYTES: usize = 4 << 10;
/// A handshake has about a dozen records, and each round takes a worker's time.
const MAX_ROUNDS: usize = 100;
/// How long a peer that is refused has to read why.
const LINGER: Duration = Duration::from_secs(1);

pub(in crate::net) struct Handshake<'a> {
    pub socket: &'a Socket,
    pub security: &'a Security,
    pub lane: Lane,
    pub supplies: &'a Supplies,
    pub env: &'a Env,
}

impl Handshake<'_> {
    pub async fn accept(self, server: &Server) -> io::Result<Box<Session>> {
        self.complete(Session::server(server.config())?).await
    }

    pub async fn dial(self, client: &Client, host: &str) -> io::Result<Box<Session>> {
        let (config, name) = (client.config(), client.server_name(host)?);
        self.complete(self.security.offload(self.lane, move || Session::client(config, name)).await??).await
    }

    async fn complete(&self, mut session: Box<Session>) -> io::Result<Box<Session>> {
        for _ in 0..MAX_ROUNDS {
            self.send(session.take_owed()).await?;
            if !session.is_handshaking() {
                return Ok(session);
            }
            let room_bytes = session.wanted_bytes() + FLIGHT_BYTES;
            // The session keeps a copy of any whole records.
            let held_bytes = room_bytes + session.wanted_bytes();
            session = self.supplies.loiter(held_bytes, self.round(session, room_bytes)).await??;
        }
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "the handshake comes in too many pieces"))
    }

    async fn round(&self, mut session: Box<Session>, room_bytes: usize) -> io::Result<Box<Session>> {
        let mut buffer = BytesMut::with_capacity(room_bytes);
        let mark = session.lay_out(&mut buffer);
        let (is_open, mut buffer) = gather(self.socket, buffer, mark).await;
        if !is_open? {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection ended during the TLS handshake"));
        }
        let work = move || {
            let opened = session.open(&mut buffer, mark);
            // The first request may have come with the end of the handshake.
            session.unread.extend_from_slice(&buffer);
            (session, opened)
        };
        let (mut session, opened) = self.security.offload(self.lane, work).await?;
        if opened.is_err() {
            within(self.env, LINGER, self.turn_away(session.last_words())).await;
        }
        opened.map(|()| session)
    }

    /// Closing a socket with bytes unread resets it, and the peer would see that in place of the alert.
    async fn turn_away(&self, alert: Vec<u8>) -> io::Result<()> {
        self.send(alert).await?;
        self.socket.options().shutdown(Shutdown::Write)?;
        while self.socket.recv(BytesMut::new()).await.0? > 0 {}
        Ok(())
    }

    async fn send(&self, records: Vec<u8>) -> io::Result<()> {
        self.socket.send_whole(records.len(), records).await.0
    }
}

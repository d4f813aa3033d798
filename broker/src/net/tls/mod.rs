//! TLS on the ring, for clients and between nodes.
//!
//! Records are received straight into the caller's buffer, and their plaintext takes their place there. Replies are
//! sealed from the cached parts into a shared buffer. So TLS adds no operation on the ring to a small request, and no
//! buffer to an idle connection.

mod handshake;
mod session;
mod supplies;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use bytes::{Buf, Bytes, BytesMut};

pub(super) use handshake::Handshake;
use session::{MAX_PLAIN_BYTES, Mark, OVERHEAD_BYTES};
pub(super) use session::{STATE_BYTES, Session};
use supplies::LARGE_BYTES;
pub(super) use supplies::Supplies;

use super::crowd::Rent;
use crate::reactor::{Socket, consume};

/// Holds any record that a peer is likely to send.
pub(super) const RECORD_BYTES: usize = MAX_PLAIN_BYTES + OVERHEAD_BYTES;

/// A connection after its handshake, on the shard that serves it.
pub(super) struct Tls {
    session: RefCell<Box<Session>>,
    supplies: Rc<Supplies>,
    /// For the session's unread plaintext.
    rent: Cell<Option<Rent>>,
    /// Part of a record may have gone out, so nothing else can follow.
    is_sending: Cell<bool>,
}

impl Tls {
    pub fn new(session: Box<Session>, supplies: Rc<Supplies>) -> Tls {
        Tls { session: RefCell::new(session), supplies, rent: Cell::new(None), is_sending: Cell::new(false) }
    }

    pub fn into_session(self) -> Box<Session> {
        self.session.into_inner()
    }

    pub fn size_bytes(&self) -> usize {
        self.session.borrow().size_bytes()
    }

    /// What it has taken from the socket and not yet handed out.
    pub fn buffered_bytes(&self) -> usize {
        self.session.borrow().buffered_bytes()
    }

    /// As [`Socket::recv`].
    pub async fn recv(&self, socket: &Socket, mut buffer: BytesMut) -> (io::Result<usize>, BytesMut) {
        buffer.reserve(1);
        let start = buffer.len();
        loop {
            self.hand_out_unread(&mut buffer);
            if buffer.len() > start || self.session.borrow().has_ended {
                return (Ok(buffer.len() - start), buffer);
            }
            let wanted_bytes = self.session.borrow().wanted_bytes();
            let outcome;
            if wanted_bytes <= buffer.capacity() - start {
                (outcome, buffer) = self.receive_into(socket, buffer).await;
            } else {
                outcome = Box::pin(self.receive_aside(socket, wanted_bytes.max(RECORD_BYTES))).await;
            }
            if let Err(error) = outcome {
                return (Err(error), buffer);
            }
        }
    }

    fn hand_out_unread(&self, buffer: &mut BytesMut) {
        let unread = &mut self.session.borrow_mut().unread;
        if !unread.is_empty() {
            let count = unread.len().min(buffer.capacity() - buffer.len());
            buffer.extend_from_slice(&unread[..count]);
            unread.advance(count);
            if unread.is_empty() {
                *unread = BytesMut::new();
                self.rent.set(None);
            }
        }
    }

    async fn receive_into(&self, socket: &Socket, mut buffer: BytesMut) -> (io::Result<()>, BytesMut) {
        let (start, mark) = (buffer.len(), self.session.borrow_mut().lay_out(&mut buffer));
        let (is_open, mut buffer) = gather(socket, buffer, mark).await;
        let mut session = self.session.borrow_mut();
        if let Ok(true) = is_open {
            return (session.open(&mut buffer, mark), buffer);
        }
        // A stream that is cut short needs no alarm: whoever frames it sees whether a message is unfinished.
        session.has_ended = true;
        buffer.truncate(start);
        (is_open.map(drop), buffer)
    }

    /// For a record that is larger than the room that the caller has.
    async fn receive_aside(&self, socket: &Socket, room_bytes: usize) -> io::Result<()> {
        let receiving = self.receive_into(socket, BytesMut::with_capacity(room_bytes));
        let (outcome, plain) = self.supplies.loiter(room_bytes, receiving).await?;
        if !plain.is_empty() {
            self.rent.set(self.supplies.rent(room_bytes));
            self.session.borrow_mut().unread = plain;
        }
        outcome
    }

    /// As [`Socket::send`]. It counts plaintext.
    pub async fn send(&self, socket: &Socket, mut parts: Vec<Bytes>) -> (io::Result<usize>, Vec<Bytes>) {
        let mut envelope = self.supplies.envelope(offered_bytes(&parts));
        let (plain_bytes, sealed_bytes) = match self.seal(&parts, &mut envelope.bytes) {
            Ok(counts) => counts,
            Err(error) => return (Err(error), parts),
        };
        consume(&mut parts, plain_bytes);
        self.is_sending.set(true);
        let sent;
        (sent, envelope.bytes) = socket.send_whole(sealed_bytes, envelope.bytes).await;
        self.is_sending.set(sent.is_err());
        self.supplies.recycle(envelope);
        (sent.map(|()| plain_bytes), parts)
    }

    /// Fills `into` with records. Returns how much of `parts` is in them, and their own size.
    fn seal(&self, parts: &[Bytes], into: &mut Vec<u8>) -> io::Result<(usize, usize)> {
        let (mut session, mut staging) = (self.session.borrow_mut(), self.supplies.staging.borrow_mut());
        let (mut plain, mut plain_bytes) = (Plaintext { current: &[], later: parts }, 0);
        let owed = session.take_owed();
        let mut sealed_bytes = owed.len();
        if !owed.is_empty() {
            into.splice(..0, owed);
        }
        loop {
            let room_bytes = (into.len() - sealed_bytes).saturating_sub(OVERHEAD_BYTES).min(MAX_PLAIN_BYTES);
            // A scrap of room at the end is not worth a record, unless that is the last.
            let record = plain.take(room_bytes, &mut staging);
            let is_scrap = record.len() < MAX_PLAIN_BYTES && plain_bytes > 0 && !plain.is_empty();
            if record.is_empty() || is_scrap {
                return Ok((plain_bytes, sealed_bytes));
            }
            sealed_bytes += session.seal(record, &mut into[sealed_bytes..])?;
            plain_bytes += record.len();
        }
    }

    /// Tells the peer that the connection ends, if the socket takes that at once.
    pub fn take_leave(&self, socket: &Socket) {
        let words = self.session.borrow_mut().last_words();
        if !words.is_empty() && !self.is_sending.get() {
            socket.send_if_room(&words);
        }
    }
}

/// Receives until the awaited record is whole or proves too large for `buffer`. False if the stream ends first.
async fn gather(socket: &Socket, mut buffer: BytesMut, mark: Mark) -> (io::Result<bool>, BytesMut) {
    loop {
        let received;
        (received, buffer) = socket.recv(buffer).await;
        if !matches!(received, Ok(1..)) || !mark.wants_more(&buffer) {
            return (received.map(|count| count > 0), buffer);
        }
    }
}

/// The size of `parts`, as far as it matters to one send.
fn offered_bytes(parts: &[Bytes]) -> usize {
    let below_limit = |sum: usize, part: &Bytes| Some(sum + part.len()).filter(|sum| *sum < LARGE_BYTES);
    parts.iter().try_fold(0, below_limit).unwrap_or(LARGE_BYTES)
}

/// Cuts parts into the contents of records.
struct Plaintext<'a> {
    current: &'a [u8],
    later: &'a [Bytes],
}

impl<'a> Plaintext<'a> {
    fn is_empty(&self) -> bool {
        self.current.is_empty() && self.later.is_empty()
    }

    /// Up to `max_bytes`. They are copied to `staging` only if they span parts.
    fn take<'b>(&mut self, max_bytes: usize, staging: &'b mut Vec<u8>) -> &'b [u8]
    where
        'a: 'b,
    {
        let first = self.piece(max_bytes);
        if first.len() == max_bytes || self.is_empty() {
            return first;
        }
        staging.clear();
        staging.extend_from_slice(first);
        while staging.len() < max_bytes && !self.is_empty() {
            staging.extend_from_slice(self.piece(max_bytes - staging.len()));
        }
        staging
    }

    fn piece(&mut self, max_bytes: usize) -> &'a [u8] {
        if self.current.is_empty() {
            self.current = self.later.split_off_first().map_or(&[], |part| part);
        }
        let piece;
        (piece, self.current) = self.current.split_at(max_bytes.min(self.current.len()));
        piece
    }
}

//! One end of a TLS connection, without I/O: records in and plaintext out, and the other way round.
//!
//! rustls makes and checks every record. This drives its unbuffered interface, so that the caller's buffers are the only
//! ones, and a connection that is idle has none.

use std::io;
use std::mem;
use std::sync::Arc;

use bytes::BytesMut;
use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, EncodeTlsData, UnbufferedStatus};
use rustls::{ClientConfig, CommonState, ServerConfig};

const HEADER_BYTES: usize = 5;
pub(super) const MAX_PLAIN_BYTES: usize = 16 << 10;
/// More than a record adds to its plaintext, with the key updates that may go before it.
pub(super) const OVERHEAD_BYTES: usize = 128;
/// The fragments of a handshake message wait until it is whole. Java takes messages of up to 32 KiB.
const MAX_HELD_BYTES: usize = 96 << 10;
/// What rustls keeps of an open connection besides certificates: its state, key schedules and two expanded keys.
pub(in crate::net) const STATE_BYTES: usize = 4 << 10;

pub(in crate::net) struct Session {
    end: End,
    /// Received, and not yet used: the start of a record, and now and then whole ones with fragments of a message.
    held: Vec<u8>,
    /// Plaintext that nobody has had room for yet.
    pub(super) unread: BytesMut,
    /// Records of TLS itself, which must go out before any that is sealed later.
    owed: Vec<u8>,
    /// The peer will send no more.
    pub(super) has_ended: bool,
    /// rustls must not be asked again.
    is_over: bool,
}

enum End {
    Server(UnbufferedServerConnection),
    Client(UnbufferedClientConnection),
}

/// Where records begin in a buffer that they are being received into.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    first: usize,
    /// The first one that was not whole before.
    awaited: usize,
}

impl Mark {
    /// Whether to receive more before opening: the record is not whole, and there is room for the rest of it.
    pub fn wants_more(self, buffer: &BytesMut) -> bool {
        (buffer.len() + 1..=buffer.capacity()).contains(&(self.awaited + record_bytes(&buffer[self.awaited..])))
    }
}

impl Session {
    pub(super) fn server(config: Arc<ServerConfig>) -> io::Result<Box<Session>> {
        Ok(Session::new(End::Server(UnbufferedServerConnection::new(config).map_err(refused)?)))
    }

    /// It owes its hello at once.
    pub(super) fn client(config: Arc<ClientConfig>, server: ServerName<'static>) -> io::Result<Box<Session>> {
        let mut session = Session::new(End::Client(UnbufferedClientConnection::new(config, server).map_err(refused)?));
        session.collect_owed();
        Ok(session)
    }

    fn new(end: End) -> Box<Session> {
        let (held, unread, owed) = Default::default();
        Box::new(Session { end, held, unread, owed, has_ended: false, is_over: false })
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.end.state().is_handshaking()
    }

    pub fn peer_certificates(&self) -> Option<&[CertificateDer<'static>]> {
        self.end.state().peer_certificates()
    }

    pub(super) fn size_bytes(&self) -> usize {
        STATE_BYTES + self.peer_certificates().unwrap_or_default().iter().map(|one| one.len()).sum::<usize>()
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.unread.len() + self.held.len()
    }

    /// The room that a buffer needs for the next record to become whole in it.
    pub(super) fn wanted_bytes(&self) -> usize {
        let whole_bytes = whole_bytes(&self.held);
        (whole_bytes + record_bytes(&self.held[whole_bytes..])).max(self.held.len() + 1)
    }

    /// Puts what is held at the end of `buffer`, for more to be received behind it.
    pub(super) fn lay_out(&mut self, buffer: &mut BytesMut) -> Mark {
        let (first, whole_bytes) = (buffer.len(), whole_bytes(&self.held));
        buffer.extend_from_slice(&self.held);
        // rustls looks for its fragments whenever it is asked anything, also to seal.
        self.held = self.held[..whole_bytes].to_vec();
        Mark { first, awaited: first + whole_bytes }
    }

    /// Replaces the records from `mark` on by their plaintext, and holds on to what is left over.
    pub(super) fn open(&mut self, buffer: &mut BytesMut, mark: Mark) -> io::Result<()> {
        let opened = self.open_in_place(&mut buffer[mark.first..]);
        buffer.truncate(mark.first + opened.as_ref().map_or(0, |plain_bytes| *plain_bytes));
        if opened.is_err() && !mem::replace(&mut self.is_over, true) {
            self.collect_owed();
        }
        opened.map(drop)
    }

    fn open_in_place(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.check_not_over()?;
        let (mut plain_bytes, mut used_bytes) = (0, 0);
        loop {
            let (behind, records) = bytes.split_at_mut(used_bytes);
            let (discard, step) = self.end.step(records, Wish::Open(&mut behind[plain_bytes..]), &mut self.owed)?;
            used_bytes += discard;
            match step {
                Step::Wrote(count) => plain_bytes += count,
                // The plaintext goes where its record was, which is behind us in the next round.
                Step::Cramped if discard > 0 => {}
                Step::Cramped => return Err(refused("a record's plaintext is longer than the record")),
                Step::PeerClosed => self.has_ended = true,
                Step::Blocked => break,
            }
        }
        if bytes.len() - used_bytes > MAX_HELD_BYTES && !self.has_ended {
            return Err(refused(format!("a handshake message takes over {MAX_HELD_BYTES} bytes")));
        }
        self.held = if self.has_ended { Vec::new() } else { bytes[used_bytes..].to_vec() };
        Ok(plain_bytes)
    }

    /// Writes one record. `plain` has at most [`MAX_PLAIN_BYTES`], and `into` has [`OVERHEAD_BYTES`] more.
    pub(super) fn seal(&mut self, plain: &[u8], into: &mut [u8]) -> io::Result<usize> {
        self.check_not_over()?;
        let sealed = match self.end.step(&mut self.held, Wish::Seal(plain, into), &mut self.owed) {
            Ok((_, Step::Wrote(count))) if count > 0 => Ok(count),
            Ok(_) => Err(io::ErrorKind::BrokenPipe.into()),
            Err(error) => Err(error),
        };
        self.is_over = sealed.is_err();
        sealed
    }

    pub(super) fn take_owed(&mut self) -> Vec<u8> {
        mem::take(&mut self.owed)
    }

    /// The alert that says why the connection ends, or else that it ends in good order.
    pub(super) fn last_words(&mut self) -> Vec<u8> {
        let mut notice = [0; OVERHEAD_BYTES];
        if !mem::replace(&mut self.is_over, true)
            && let Ok((_, Step::Wrote(count))) = self.end.step(&mut self.held, Wish::Close(&mut notice), &mut self.owed)
        {
            self.owed.extend_from_slice(&notice[..count]);
        }
        self.take_owed()
    }

    /// rustls gives out what it has queued before it looks at any input, so this is safe after an error.
    fn collect_owed(&mut self) {
        while self.end.state().wants_write() && self.end.step(&mut [], Wish::Open(&mut []), &mut self.owed).is_ok() {}
    }

    fn check_not_over(&self) -> io::Result<()> {
        if self.is_over { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }
}

/// What to do if rustls is ready for it. The last of each is where the result goes.
enum Wish<'a> {
    Open(&'a mut [u8]),
    Seal(&'a [u8], &'a mut [u8]),
    Close(&'a mut [u8]),
}

enum Step {
    /// This many bytes of the result, which may be none so far.
    Wrote(usize),
    Cramped,
    PeerClosed,
    /// Nothing happens until more records come.
    Blocked,
}

impl End {
    fn state(&self) -> &CommonState {
        match self {
            End::Server(connection) => connection,
            End::Client(connection) => connection,
        }
    }

    /// Also returns how many bytes of `records` rustls is done with.
    fn step(&mut self, records: &mut [u8], wish: Wish, owed: &mut Vec<u8>) -> io::Result<(usize, Step)> {
        match self {
            End::Server(connection) => act(connection.process_tls_records(records), wish, owed),
            End::Client(connection) => act(connection.process_tls_records(records), wish, owed),
        }
    }
}

fn act<Side>(status: UnbufferedStatus<Side>, wish: Wish, owed: &mut Vec<u8>) -> io::Result<(usize, Step)> {
    let step = match (status.state.map_err(refused)?, wish) {
        (ConnectionState::ReadTraffic(traffic), Wish::Open(into))
            if traffic.peek_len().is_some_and(|count| count.get() > into.len()) =>
        {
            Step::Cramped
        }
        (ConnectionState::ReadTraffic(mut traffic), Wish::Open(into)) => {
            let plain = traffic.next_record().transpose().map_err(refused)?.map_or(&[][..], |record| record.payload);
            into[..plain.len()].copy_from_slice(plain);
            Step::Wrote(plain.len())
        }
        (ConnectionState::WriteTraffic(mut traffic), Wish::Seal(plain, into)) => {
            Step::Wrote(traffic.encrypt(plain, into).map_err(io::Error::other)?)
        }
        (ConnectionState::WriteTraffic(mut traffic), Wish::Close(into)) => {
            Step::Wrote(traffic.queue_close_notify(into).map_err(io::Error::other)?)
        }
        (ConnectionState::EncodeTlsData(record), _) => {
            append(record, owed)?;
            Step::Wrote(0)
        }
        (ConnectionState::TransmitTlsData(transmission), _) => {
            transmission.done();
            Step::Wrote(0)
        }
        (ConnectionState::PeerClosed, _) => Step::PeerClosed,
        _ => Step::Blocked,
    };
    Ok((status.discard, step))
}

fn append<Side>(mut record: EncodeTlsData<Side>, owed: &mut Vec<u8>) -> io::Result<()> {
    let start = owed.len();
    if let Err(EncodeError::InsufficientSize(lack)) = record.encode(&mut []) {
        owed.resize(start + lack.required_size, 0);
        record.encode(&mut owed[start..]).map_err(io::Error::other)?;
    }
    Ok(())
}

/// The size of the record that `bytes` begin with, as far as they tell. What is no record ends at once, to be refused.
fn record_bytes(bytes: &[u8]) -> usize {
    match bytes {
        &[20..=23, 3, _, high, low, ..] => HEADER_BYTES + usize::from(u16::from_be_bytes([high, low])),
        _ => HEADER_BYTES,
    }
}

/// The size of the whole records that `bytes` begin with.
fn whole_bytes(bytes: &[u8]) -> usize {
    let mut rest = bytes;
    while let Some(behind) = rest.get(record_bytes(rest)..) {
        rest = behind;
    }
    bytes.len() - rest.len()
}

/// One end does not accept what the other sent, as opposed to a failure of the network.
fn refused(why: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

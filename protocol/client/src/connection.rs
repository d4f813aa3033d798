//! One socket to one broker.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use bobbin_protocol::{Reader, Request, Writer, frame};
use bobbin_security::tls;
use bytes::{Buf, Bytes, BytesMut};
use rustls::ClientConnection;

use crate::{ClientError, Failure, Security};

/// The default of `request.timeout.ms` in Kafka's clients.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Above any real response, and below what the first bytes of a TLS or HTTP reply spell.
const MAX_RESPONSE_BYTES: usize = 256 << 20;
/// Memory grows with the bytes that arrive, not with the size that a frame claims.
const READ_BYTES: usize = 64 << 10;

/// A connection. [`call`](Self::call) is one round trip; to pipeline, [`send`](Self::send) several requests and then
/// [`receive`](Self::receive) their responses in the same order.
#[derive(Debug)]
pub struct Connection {
    stream: TcpStream,
    tls: Option<Box<ClientConnection>>,
    address: String,
    client_id: Option<String>,
    timeout: Duration,
    next_correlation_id: i32,
    awaited: VecDeque<i32>,
    received: BytesMut,
}

impl Connection {
    pub fn connect(address: impl ToSocketAddrs + Display) -> Result<Connection, ClientError> {
        Connection::connect_timeout(address, DEFAULT_TIMEOUT)
    }

    /// `timeout` limits the attempt on each address that the name has, and then each send and each receive.
    pub fn connect_timeout(
        address: impl ToSocketAddrs + Display,
        timeout: Duration,
    ) -> Result<Connection, ClientError> {
        let stream = open(&address, timeout)
            .map_err(|error| ClientError { address: address.to_string(), failure: Failure::Connect(error) })?;
        Ok(Connection {
            stream,
            tls: None,
            address: address.to_string(),
            client_id: Some("bobbin".to_owned()),
            timeout,
            next_correlation_id: 0,
            awaited: VecDeque::new(),
            received: BytesMut::new(),
        })
    }

    /// Connects, shakes hands and logs in. The broker's certificate must be for the host in `address`.
    ///
    /// In TLS 1.3 a broker judges the client's certificate last, so its refusal may be the error of the first call.
    pub fn connect_secure(
        address: impl ToSocketAddrs + Display,
        security: &Security,
    ) -> Result<Connection, ClientError> {
        Connection::connect(address)?.secure(security)
    }

    /// The same for a connection that has sent nothing yet, within its own time limit.
    pub fn secure(mut self, security: &Security) -> Result<Connection, ClientError> {
        if let Some(tls) = &security.tls {
            self.tls = Some(Box::new(self.shake_hands(tls).map_err(|error| self.io_error(error))?));
        }
        security.log_in(&mut self)?;
        Ok(self)
    }

    /// What the handshake agreed on, and the broker's certificates.
    pub fn tls(&self) -> Option<&ClientConnection> {
        self.tls.as_deref()
    }

    /// Limits each later send and receive. A receive that times out loses nothing and may be tried again.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    pub fn set_client_id(&mut self, client_id: Option<&str>) {
        self.client_id = client_id.map(str::to_owned);
    }

    /// The socket, for its addresses or to shut down one half.
    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }

    /// The socket and its TLS session, for a caller that does its own I/O from here on. No response may be outstanding.
    pub fn into_parts(self) -> (TcpStream, Option<Box<ClientConnection>>) {
        (self.stream, self.tls)
    }

    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response, ClientError> {
        self.send(request, version)?;
        self.receive::<R>(version)
    }

    /// Returns the request's correlation id.
    pub fn send<R: Request>(&mut self, request: &R, version: i16) -> Result<i32, ClientError> {
        let correlation_id = self.send_unanswered(request, version)?;
        self.awaited.push_back(correlation_id);
        Ok(correlation_id)
    }

    /// Sends a request that gets no response: a Produce with `acks=0`.
    pub fn send_unanswered<R: Request>(&mut self, request: &R, version: i16) -> Result<i32, ClientError> {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.wrapping_add(1);
        let (mut writer, mut parts) = (Writer::default(), Vec::new());
        frame::write_request(&mut writer, correlation_id, self.client_id.as_deref(), version, request);
        writer.drain_into(&mut parts);
        let mut slices: Vec<_> = parts.iter().map(|part| IoSlice::new(part)).collect();
        self.write(&mut slices).map_err(|error| self.io_error(error))?;
        Ok(correlation_id)
    }

    /// Sends exactly these bytes, with no size or header added. TLS still applies.
    pub fn send_raw(&mut self, bytes: &[u8]) -> Result<(), ClientError> {
        self.write(&mut [IoSlice::new(bytes)]).map_err(|error| self.io_error(error))
    }

    /// The response to the oldest request that [`send`](Self::send) has outstanding, or if there is none, the next one.
    pub fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response, ClientError> {
        let (api, expected) = (R::KEY, self.awaited.front().copied());
        let mut reader = Reader::new(self.receive_raw()?);
        let failure = match (frame::read_response::<R>(&mut reader, version), expected) {
            (Err(error), _) => Failure::Malformed { api, version, error },
            (Ok((found, _)), Some(expected)) if found != expected => Failure::OutOfOrder { expected, found },
            (Ok((_, response)), _) if reader.remaining() == 0 => return Ok(response),
            (Ok(_), _) => Failure::TrailingBytes { api, version, extra_bytes: reader.remaining() },
        };
        Err(self.error(failure))
    }

    /// The next frame, less its size.
    pub fn receive_raw(&mut self) -> Result<Bytes, ClientError> {
        let start = Instant::now();
        self.fill(frame::SIZE_PREFIX_BYTES, start).map_err(|error| self.io_error(error))?;
        let claimed = self.received.as_ref().get_i32();
        let size_bytes = usize::try_from(claimed).ok().filter(|&size| size <= MAX_RESPONSE_BYTES);
        let size_bytes = size_bytes.ok_or_else(|| self.error(Failure::FrameSize(claimed)))?;
        self.fill(frame::SIZE_PREFIX_BYTES + size_bytes, start).map_err(|error| self.io_error(error))?;
        self.awaited.pop_front();
        self.received.advance(frame::SIZE_PREFIX_BYTES);
        Ok(self.received.split_to(size_bytes).freeze())
    }

    fn shake_hands(&mut self, tls: &tls::Client) -> io::Result<ClientConnection> {
        let host = self.address.rsplit_once(':').map_or(&*self.address, |(host, _)| host).trim_matches(['[', ']']);
        let mut session = ClientConnection::new(tls.config(), tls.server_name(host)?).map_err(io::Error::other)?;
        self.stream.set_read_timeout(Some(self.timeout))?;
        self.stream.set_write_timeout(Some(self.timeout))?;
        while session.is_handshaking() || session.wants_write() {
            session.complete_io(&mut self.stream)?;
        }
        Ok(session)
    }

    fn fill(&mut self, wanted_bytes: usize, start: Instant) -> io::Result<()> {
        while self.received.len() < wanted_bytes {
            self.stream.set_read_timeout(Some(self.time_left(start)?))?;
            let mut chunk = [0; READ_BYTES];
            let read = match &mut self.tls {
                Some(tls) => rustls::Stream::new(&mut **tls, &mut self.stream).read(&mut chunk),
                None => self.stream.read(&mut chunk),
            };
            match read {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.received.extend_from_slice(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn write(&mut self, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
        let start = Instant::now();
        while !slices.is_empty() {
            self.stream.set_write_timeout(Some(self.time_left(start)?))?;
            let written = match &mut self.tls {
                Some(tls) => write_encrypted(tls, &mut self.stream, slices),
                None => self.stream.write_vectored(slices),
            };
            match written {
                Ok(count) => IoSlice::advance_slices(&mut slices, count),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The limit covers a whole frame, or a peer that trickles bytes could hold the caller for ever.
    fn time_left(&self, start: Instant) -> io::Result<Duration> {
        let left = self.timeout.saturating_sub(start.elapsed());
        if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
    }

    fn io_error(&self, error: io::Error) -> ClientError {
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            return self.error(Failure::Tls(error.clone()));
        }
        self.error(match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Failure::Closed,
            ErrorKind::TimedOut | ErrorKind::WouldBlock => Failure::TimedOut(self.timeout),
            _ => Failure::Io(error),
        })
    }

    pub(crate) fn error(&self, failure: Failure) -> ClientError {
        ClientError { address: self.address.clone(), failure }
    }
}

fn write_encrypted(tls: &mut ClientConnection, stream: &mut TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    let taken = tls.writer().write_vectored(slices)?;
    while tls.wants_write() {
        match tls.write_tls(stream) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
    Ok(taken)
}

fn open(address: &impl ToSocketAddrs, timeout: Duration) -> io::Result<TcpStream> {
    let mut last_error = io::Error::new(ErrorKind::NotFound, "the name has no address");
    for address in address.to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

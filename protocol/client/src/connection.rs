//! One socket to one broker.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use bobbin_protocol::{Reader, Request, Writer, frame};
use bytes::{Buf, Bytes, BytesMut};

use crate::{ClientError, Failure};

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
            address: address.to_string(),
            client_id: Some("bobbin".to_owned()),
            timeout,
            next_correlation_id: 0,
            awaited: VecDeque::new(),
            received: BytesMut::new(),
        })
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

    /// Sends exactly these bytes, with no size or header added.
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

    fn fill(&mut self, wanted_bytes: usize, start: Instant) -> io::Result<()> {
        while self.received.len() < wanted_bytes {
            self.stream.set_read_timeout(Some(self.time_left(start)?))?;
            let mut chunk = [0; READ_BYTES];
            match self.stream.read(&mut chunk) {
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
            match self.stream.write_vectored(slices) {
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
        self.error(match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Failure::Closed,
            ErrorKind::TimedOut | ErrorKind::WouldBlock => Failure::TimedOut(self.timeout),
            _ => Failure::Io(error),
        })
    }

    fn error(&self, failure: Failure) -> ClientError {
        ClientError { address: self.address.clone(), failure }
    }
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

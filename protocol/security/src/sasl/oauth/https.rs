//! Runs ureq over a [`tls::Client`], so that a provider is trusted by the same stores and rules as a broker.

use std::fmt;
use std::io::{Read, Write};

use rustls::{ClientConnection, StreamOwned};
use ureq::Error;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use crate::tls;

pub(super) struct Secure(pub tls::Client);

pub(super) struct Secured {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl<Tcp: Transport> Connector<Tcp> for Secure {
    type Out = Secured;

    fn connect(&self, details: &ConnectionDetails, tcp: Option<Tcp>) -> Result<Option<Secured>, Error> {
        let (Some(tcp), Some(host)) = (tcp, details.uri.host()) else { return Ok(None) };
        let name = self.0.server_name(host.trim_matches(['[', ']']))?;
        let connection = ClientConnection::new(self.0.config(), name).map_err(std::io::Error::other)?;
        let socket = TransportAdapter::new(Box::new(tcp) as Box<dyn Transport>, details.current_time.clone());
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Secured { stream: StreamOwned::new(connection, socket), buffers }))
    }
}

/// The handshake takes place in the first write.
impl Transport for Secured {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, bytes: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(&self.buffers.output()[..bytes])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.stream.sock.set_timeout(timeout);
        let bytes = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(bytes);
        Ok(bytes > 0)
    }

    /// Requests are minutes apart, so no connection is used twice.
    fn is_open(&mut self) -> bool {
        false
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl fmt::Debug for Secure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secure")
    }
}

impl fmt::Debug for Secured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secured")
    }
}

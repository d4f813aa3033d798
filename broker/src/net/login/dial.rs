//! The client's side of a login, for a node that connects to another.
//!
//! It is done once. The hello that follows turns the connection into a channel, which has no session to renew.

use std::io;

use bobbin_protocol::frame::{self, SIZE_PREFIX_BYTES};
use bobbin_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use bobbin_protocol::{ErrorCode, Reader, Request, Writer};
use bobbin_security::sasl;
use bobbin_shard::wire::Stream;
use bytes::{Buf, Bytes, BytesMut};

use crate::security::{Lane, Security};

const CLIENT_ID: &str = "bobbin-node";
/// Only clients' tokens can be large. A server's hold a nonce and a salt, or an error.
const MAX_REPLY_BYTES: usize = 16 << 10;

/// A refusal is `PermissionDenied`, with the other node's reason. The caller bounds the time.
pub(in crate::net) async fn dial(stream: &dyn Stream, security: &Security, client: &sasl::Client) -> io::Result<()> {
    let mechanism = client.mechanism().name();
    let refused = |why: &str| {
        let message = format!("the login with {mechanism} failed: {}", why.escape_debug());
        io::Error::new(io::ErrorKind::PermissionDenied, message)
    };
    let handshake = call(stream, &SaslHandshakeRequest { mechanism: mechanism.into() }).await?;
    match handshake.error_code {
        ErrorCode::NONE => {}
        ErrorCode::ILLEGAL_SASL_STATE => return Err(refused("the listener there has no SASL")),
        _ => {
            let offered: Vec<&str> = handshake.mechanisms.iter().map(|name| &**name).collect();
            return Err(refused(&format!("the listener there has only {}", offered.join(", "))));
        }
    }
    let (mut exchange, mut challenge) = (client.begin(), Bytes::new());
    loop {
        let token;
        (token, exchange) = security.offload(Lane::OwnLogin, move || (exchange.step(&challenge), exchange)).await?;
        let Some(token) = token.map_err(|why| refused(&why))? else { return Ok(()) };
        let response = call(stream, &SaslAuthenticateRequest { auth_bytes: token.into() }).await?;
        if response.error_code != ErrorCode::NONE {
            return Err(refused(response.error_message.as_deref().unwrap_or_default()));
        }
        challenge = response.auth_bytes;
    }
}

/// Every release has version 1 of both requests.
async fn call<R: Request>(stream: &dyn Stream, request: &R) -> io::Result<R::Response> {
    const VERSION: i16 = 1;
    let mut writer = Writer::default();
    frame::write_request(&mut writer, 0, Some(CLIENT_ID), VERSION, request);
    let mut parts = vec![writer.into_bytes()];
    while !parts.is_empty() {
        let sent;
        (sent, parts) = stream.send(parts).await;
        sent?;
    }
    let decoded = frame::read_response::<R>(&mut Reader::new(read_reply(stream).await?), VERSION);
    decoded.map(|(_, response)| response).map_err(|_| garbled())
}

/// Nothing may follow a reply, since nothing else was asked.
async fn read_reply(stream: &dyn Stream) -> io::Result<Bytes> {
    let mut buffer = BytesMut::with_capacity(SIZE_PREFIX_BYTES + MAX_REPLY_BYTES);
    loop {
        let received;
        (received, buffer) = stream.recv(buffer).await;
        if received? == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection during the login"));
        }
        let Some(size_bytes) = buffer.first_chunk().map(|size| u32::from_be_bytes(*size) as usize) else { continue };
        if size_bytes > MAX_REPLY_BYTES || buffer.len() > SIZE_PREFIX_BYTES + size_bytes {
            return Err(garbled());
        }
        if buffer.len() == SIZE_PREFIX_BYTES + size_bytes {
            buffer.advance(SIZE_PREFIX_BYTES);
            return Ok(buffer.freeze());
        }
    }
}

fn garbled() -> io::Error {
    let message = "its answer to the login is malformed. Check that both nodes give the listener the same protocol";
    io::Error::new(io::ErrorKind::InvalidData, message)
}

//! Frames: a size, a header and a message.
//!
//! ```text
//! request:  size int32 | key int16 | version int16 | correlation id int32 | client id | tags, if flexible | body
//! response: size int32 | correlation id int32 | tags, if flexible | body
//! ```
//!
//! The functions that write include the size. Those that read start after it, since the caller needs the size to
//! collect the frame.

use crate::{ApiKey, DecodeError, ErrorCode, Message, Reader, Request, Str, Writer};

/// The width of the size that starts a frame. The size does not count itself.
pub const SIZE_PREFIX_BYTES: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RequestHeader {
    pub api_key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: Option<Str>,
}

impl RequestHeader {
    /// Leaves `reader` at the body. An unknown key or version is not an error here: the caller decides on the answer.
    pub fn decode(reader: &mut Reader) -> Result<RequestHeader, DecodeError> {
        let (api_key, version, correlation_id) = (ApiKey(reader.i16()?), reader.i16()?, reader.i32()?);
        // Never compact, so that any broker can read this far into any request.
        let client_id = reader.string(false)?;
        if api_key.is_flexible(version) {
            let tags = skip_tagged_fields(reader);
            // What follows the client id in a version from the future is anyone's guess.
            if version <= *api_key.versions().end() {
                tags?;
            }
        }
        Ok(RequestHeader { api_key, version, correlation_id, client_id })
    }
}

pub fn write_response<R: Request>(writer: &mut Writer, correlation_id: i32, version: i16, response: &R::Response) {
    writer.frame(|writer| {
        writer.i32(correlation_id);
        if response_header_has_tags(R::KEY, version) {
            writer.varint(0);
        }
        response.encode(writer, version);
    });
}

pub fn write_request<R: Request>(
    writer: &mut Writer,
    correlation_id: i32,
    client_id: Option<&str>,
    version: i16,
    request: &R,
) {
    writer.frame(|writer| {
        writer.i16(R::KEY.0);
        writer.i16(version);
        writer.i32(correlation_id);
        writer.string(client_id, false);
        if R::KEY.is_flexible(version) {
            writer.varint(0);
        }
        request.encode(writer, version);
    });
}

/// A SASL token after a handshake of version 0, which has no header.
pub fn write_bare(writer: &mut Writer, token: &[u8]) {
    writer.frame(|writer| writer.raw(token));
}

/// The correlation id and the response, for a request that was sent at `version`.
pub fn read_response<R: Request>(reader: &mut Reader, version: i16) -> Result<(i32, R::Response), DecodeError> {
    let correlation_id = reader.i32()?;
    if response_header_has_tags(R::KEY, version) {
        skip_tagged_fields(reader)?;
    }
    // A broker refuses a version of ApiVersions in version 0, the one that every client can read (KIP-511).
    let refused = R::KEY == ApiKey::API_VERSIONS && ErrorCode(reader.clone().i16()?) == ErrorCode::UNSUPPORTED_VERSION;
    Ok((correlation_id, R::Response::decode(reader, if refused { 0 } else { version })?))
}

/// ApiVersions never has them: a client reads that response before it knows what the broker speaks.
fn response_header_has_tags(key: ApiKey, version: i16) -> bool {
    key != ApiKey::API_VERSIONS && key.is_flexible(version)
}

fn skip_tagged_fields(reader: &mut Reader) -> Result<(), DecodeError> {
    reader.tagged_fields(|_, _| Ok(false))
}

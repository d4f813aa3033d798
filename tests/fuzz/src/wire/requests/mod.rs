//! Requests as the broker reads them, and responses as our client does. What decodes must encode and decode again.
//!
//! ```text
//! input = 0, a request without its size  |  1, key: u8, version: u8, a response without its size
//! ```

mod apis;
mod oddities;

use bobbin_protocol::frame::{self, RequestHeader, SIZE_PREFIX_BYTES};
use bobbin_protocol::{ApiKey, DecodeError, Message, Reader, Request, Writer};
use bytes::Bytes;

pub use apis::Api;
pub(crate) use apis::{message, modules};
pub use oddities::Oddities;

use crate::Target;
use crate::input::Input;

pub const TARGET: Target = Target {
    name: "requests",
    run,
    seeds,
    max_input_bytes: MAX_INPUT_BYTES,
    // The least that a decoder may spend, for two decoded copies.
    base_memory_bytes: 2 << 20,
    mutations: 20_000,
};

const MAX_INPUT_BYTES: usize = 8 << 10;
/// As the broker sets it.
const MAX_ELEMENTS: usize = 250_000;

fn run(input: &[u8]) {
    let mut input = Input(input);
    if input.byte() == 0 {
        let mut reader = Reader::new(Bytes::copy_from_slice(input.0)).with_max_elements(MAX_ELEMENTS);
        let Ok(RequestHeader { api_key, version, .. }) = RequestHeader::decode(&mut reader) else { return };
        _ = Api::serving(api_key, version).map(|api| (api.check_request)(&mut reader, version));
    } else {
        let (key, version) = (ApiKey(input.byte().into()), input.byte().into());
        let mut reader = Reader::new(Bytes::copy_from_slice(input.0));
        _ = Api::serving(key, version).map(|api| (api.check_response)(&mut reader, version));
    }
}

fn check_request<R: Request>(reader: &mut Reader, version: i16) -> Result<(), DecodeError> {
    R::decode(reader, version).map(|request| check_round_trip(&request, version))
}

fn check_response<R: Request>(reader: &mut Reader, version: i16) -> Result<(), DecodeError> {
    frame::read_response::<R>(reader, version).map(|(_, response)| check_round_trip(&response, version))
}

/// Bytes are compared, since a float that is not a number equals nothing.
fn check_round_trip<M: Message>(message: &M, version: i16) {
    let encode = |message: &M| {
        let mut writer = Writer::default();
        message.encode(&mut writer, version);
        writer.into_bytes()
    };
    let mut reader = Reader::new(encode(message));
    let again = M::decode(&mut reader, version).expect("what we encode decodes");
    assert_eq!((encode(&again), reader.remaining()), (encode(message), 0));
}

fn seeds() -> Vec<Vec<u8>> {
    let (mut oddities, mut seeds) = (Oddities::new(0), Vec::new());
    for api in Api::all() {
        for version in api.key.versions() {
            let (request, response) = (api.request(&mut oddities, version), (api.response)(&mut oddities, version));
            seeds.push([&[0], &request[SIZE_PREFIX_BYTES..]].concat());
            seeds.push([&[1, api.key.0 as u8, version as u8], &response[SIZE_PREFIX_BYTES..]].concat());
        }
    }
    seeds.retain(|seed| seed.len() <= MAX_INPUT_BYTES);
    seeds
}

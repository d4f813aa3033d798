//! A connection that knows which versions its broker speaks.

use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::time::Duration;

use bobbin_protocol::messages::ApiVersionsRequest;
use bobbin_protocol::messages::api_versions_response::ApiVersion;
use bobbin_protocol::{Request, Str};

use super::{Error, Options};
use crate::Connection;

/// Every Kafka since 2.4 has it.
const API_VERSIONS_VERSION: i16 = 3;

pub(super) struct Link {
    pub connection: Connection,
    address: String,
    offered: Vec<ApiVersion>,
}

impl Link {
    pub fn open(address: &str, options: &Options, timeout: Duration) -> Result<Link, Error> {
        let mut connection = Connection::connect_timeout(address, timeout)?;
        connection.set_client_id(Some(&options.client_id));
        let mut connection = connection.secure(&options.security)?;
        let request = ApiVersionsRequest {
            client_software_name: Str::from_static("bobbin"),
            client_software_version: Str::from_static(env!("CARGO_PKG_VERSION")),
            ..Default::default()
        };
        let response = connection.call(&request, API_VERSIONS_VERSION)?;
        Error::check(format_args!("broker {address}"), response.error_code, None)?;
        Ok(Link { connection, address: address.to_owned(), offered: response.api_keys })
    }

    /// The newest of `wanted` that both ends have.
    pub fn version<R: Request>(&self, wanted: &RangeInclusive<i16>) -> Result<i16, Error> {
        let common = self.offered.iter().find(|api| api.api_key == R::KEY.0).and_then(|api| {
            let newest = api.max_version.min(*wanted.end()).min(*R::VERSIONS.end());
            (newest >= api.min_version.max(*wanted.start()).max(*R::VERSIONS.start())).then_some(newest)
        });
        common.ok_or_else(|| Error::Unsupported { address: self.address.clone(), api: R::KEY })
    }

    /// A broker sends nothing unasked, so an idle socket is readable only once it has been closed.
    pub fn is_open(&self) -> bool {
        let stream = self.connection.stream();
        let peeked = stream.set_nonblocking(true).and_then(|()| stream.peek(&mut [0]));
        stream.set_nonblocking(false).is_ok() && peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

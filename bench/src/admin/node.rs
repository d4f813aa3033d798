//! A connection to one broker that knows which versions the broker speaks.

use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use bobbin_client::{Connection, Security};
use bobbin_protocol::messages::api_versions_request::ApiVersionsRequest;
use bobbin_protocol::messages::api_versions_response::ApiVersion;
use bobbin_protocol::{ApiKey, ErrorCode, Request};
use rustls::ClientConnection;

pub const CLIENT_ID: &str = "bobbin-bench";

pub struct Node {
    connection: Connection,
    address: String,
    versions: Vec<ApiVersion>,
}

impl Node {
    pub fn connect(address: &str, security: &Security) -> Result<Node> {
        let mut connection = Connection::connect_secure(address, security)?;
        connection.set_client_id(Some(CLIENT_ID));
        let request = ApiVersionsRequest {
            client_software_name: CLIENT_ID.into(),
            client_software_version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        };
        let mut response = connection.call(&request, *ApiVersionsRequest::VERSIONS.end())?;
        if response.error_code == ErrorCode::UNSUPPORTED_VERSION {
            // The refusal says which versions would do (KIP-511).
            let offered = response.api_keys.iter().find(|api| api.api_key == ApiKey::API_VERSIONS.0);
            response = connection.call(&request, offered.map_or(0, |api| api.max_version))?;
        }
        ensure!(!response.error_code.is_error(), "broker {address} answered ApiVersions with {}", response.error_code);
        Ok(Node { connection, address: address.to_owned(), versions: response.api_keys })
    }

    /// The newest version that both sides speak.
    pub fn version<R: Request>(&self) -> Result<i16> {
        let theirs = self.versions.iter().find(|api| api.api_key == R::KEY.0);
        let common = theirs.and_then(|api| {
            let newest = api.max_version.min(*R::VERSIONS.end());
            (newest >= api.min_version.max(*R::VERSIONS.start())).then_some(newest)
        });
        common.with_context(|| format!("broker {} serves none of {} versions {:?}", self.address, R::KEY, R::VERSIONS))
    }

    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        let version = self.version::<R>()?;
        Ok(self.connection.call(request, version)?)
    }

    /// Half of a call, so that several brokers can work at once.
    pub fn send<R: Request>(&mut self, request: &R) -> Result<()> {
        self.connection.send(request, self.version::<R>()?)?;
        Ok(())
    }

    pub fn receive<R: Request>(&mut self) -> Result<R::Response> {
        Ok(self.connection.receive::<R>(self.version::<R>()?)?)
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn into_parts(self) -> (TcpStream, Option<Box<ClientConnection>>) {
        self.connection.into_parts()
    }
}

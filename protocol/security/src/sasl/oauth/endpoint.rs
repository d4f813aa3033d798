//! Where keys or tokens come from: a `file:`, `http:` or `https:` URL.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ureq::Agent;
use ureq::http::{Response, Uri};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use super::{https, setting};
use crate::sasl::jaas;
use crate::sasl::server::quoted;
use crate::{ConfigError, Properties, tls};

/// Large providers publish some 20 KB of keys.
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// Kafka waits for ever unless told otherwise.
const DEFAULT_TIMEOUT_MS: u32 = 10_000;

pub(super) enum Endpoint {
    File(PathBuf),
    Web(Web),
}

pub(super) struct Web {
    uri: Uri,
    agent: Agent,
}

impl Endpoint {
    /// The URL under `key`, if it is set. As in Kafka, TLS follows the `ssl.*` among the JAAS `options`.
    pub(super) fn new(
        key: &'static str,
        settings: &Properties,
        options: &Properties,
    ) -> Result<Option<Endpoint>, ConfigError> {
        let Some(url) = settings.text(key) else { return Ok(None) };
        if let Some(path) = url.strip_prefix("file:") {
            let path = path.strip_prefix("//localhost").or_else(|| path.strip_prefix("//")).unwrap_or(path);
            return Ok(Some(Endpoint::File(path.into())));
        }
        let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or_else(|| ConfigError::new(key, "expected a URL that starts with https:, http: or file:"))?;
        Ok(Some(Endpoint::Web(Web::new(uri, settings, options)?)))
    }

    pub(super) fn read(&self) -> Result<Vec<u8>, String> {
        match self {
            Endpoint::File(path) => read_file(path).map_err(|error| format!("cannot read {self}: {error}")),
            Endpoint::Web(web) => web.body(web.agent.get(&web.uri).call()),
        }
    }
}

impl Web {
    fn new(uri: Uri, settings: &Properties, options: &Properties) -> Result<Web, ConfigError> {
        let timeout = |key| setting(settings, key, DEFAULT_TIMEOUT_MS).map(|ms| Duration::from_millis(ms.into()));
        let (connect, read) = (timeout("sasl.login.connect.timeout.ms")?, timeout("sasl.login.read.timeout.ms")?);
        let secure = uri.scheme_str() == Some("https");
        let config = Agent::config_builder()
            .proxy(None)
            .https_only(secure)
            .http_status_as_error(false)
            .max_idle_connections(0)
            .accept("application/json")
            .timeout_connect(Some(connect).filter(|limit| !limit.is_zero()))
            .timeout_global(Some(connect + read).filter(|_| !read.is_zero()))
            .build();
        let agent = if secure {
            let tls = tls::Client::new(options).map_err(|error| ConfigError::new(jaas::KEY, error.to_string()))?;
            Agent::with_parts(
                config,
                ().chain(TcpConnector::default()).chain(https::Secure(tls)),
                DefaultResolver::default(),
            )
        } else {
            Agent::with_parts(config, TcpConnector::default(), DefaultResolver::default())
        };
        Ok(Web { uri, agent })
    }

    pub(super) fn post_form(&self, authorization: &str, form: &str) -> Result<Vec<u8>, String> {
        let request = self.agent.post(&self.uri).header("Authorization", authorization);
        self.body(request.content_type("application/x-www-form-urlencoded").send(form))
    }

    fn body(&self, response: Result<Response<ureq::Body>, ureq::Error>) -> Result<Vec<u8>, String> {
        let (head, body) = response.map_err(|error| format!("cannot reach {self}: {error}"))?.into_parts();
        let body = read_bounded(body.into_reader()).map_err(|error| format!("cannot read {self}: {error}"))?;
        if head.status.is_success() {
            return Ok(body);
        }
        // Only OAuth's error code is shown, since the rest may echo what we sent.
        let json: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let code = json["error"].as_str().map(|code| format!(": {}", quoted(code))).unwrap_or_default();
        Err(format!("{self} answered {}{code}", head.status))
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for its writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read_bounded(std::fs::File::open(path)?)
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(MAX_ANSWER_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_ANSWER_BYTES {
        return Err(io::Error::other(format!("it is longer than {MAX_ANSWER_BYTES} bytes")));
    }
    Ok(bytes)
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Endpoint::File(path) => path.display().fmt(f),
            Endpoint::Web(web) => web.fmt(f),
        }
    }
}

/// Without the user and the query, where a secret may be.
impl fmt::Display for Web {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        write!(f, "{}://{}{}", self.uri.scheme_str().unwrap_or_default(), host.unwrap_or_default(), self.uri.path())
    }
}

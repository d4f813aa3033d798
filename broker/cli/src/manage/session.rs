//! The flags that every command takes: where the cluster is, how to log in, and how to print.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bobbin_client::{ClientError, Cluster, Error, Options, Security};
use bobbin_security::Properties;
use serde::Serialize;

use super::failure::EXIT_CODES;
use super::output::{self, Page};
use super::{Failure, Outcome, text};

const DEFAULT_BOOTSTRAP: &str = "localhost:9092";
/// Room for a long chain of certificates in PEM.
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output", after_help = EXIT_CODES)]
pub struct Session {
    /// Brokers to try, between commas [default: the file's bootstrap.servers, or localhost:9092]
    #[arg(short, long, global = true, env = "BOBBIN_BOOTSTRAP_SERVER", value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,

    /// A Kafka client's properties, for TLS and SASL
    #[arg(long, global = true, env = "BOBBIN_COMMAND_CONFIG", value_name = "FILE")]
    command_config: Option<PathBuf>,

    /// How long to keep trying each step
    #[arg(long, global = true, default_value = "30s", value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Duration,

    /// Use JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
}

impl Session {
    pub fn connect(&self) -> Result<Cluster, Failure> {
        self.connect_as(None)
    }

    /// A `client_id` wins over the file's.
    pub fn connect_as(&self, client_id: Option<&str>) -> Result<Cluster, Failure> {
        let file = self.command_config.as_deref();
        let in_file = |problem| Failure::Usage(format!("{}: {problem}", file.unwrap_or(Path::new("")).display()));
        let properties = file.map(read_properties).transpose().map_err(in_file)?.unwrap_or_default();
        let security = Security::from_properties(&properties).map_err(|error| in_file(error.to_string()))?;
        let servers = self.bootstrap_server.as_deref().or(properties.text("bootstrap.servers"));
        let bootstrap = servers.unwrap_or(DEFAULT_BOOTSTRAP).split(',').map(address).collect::<Result<_, _>>()?;
        let client_id = client_id.or(properties.text("client.id")).unwrap_or("bobbin").to_owned();
        let connected = Cluster::connect(Options { bootstrap, security, timeout: self.timeout, client_id });
        if matches!(&connected, Err(Error::Connection(error)) if may_be_mismatch(error)) && !self.json {
            self.note("hint: the listener may need other TLS or SASL settings; give them with --command-config");
        }
        Ok(connected?)
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Prints `value` as one line of JSON, or else what `write` puts on the page.
    ///
    /// A reader that has gone away is no error: it must not stop a change halfway.
    pub fn show(&self, value: &impl Serialize, write: impl FnOnce(&mut Page)) -> Outcome {
        let text = if self.json {
            output::json(value) + "\n"
        } else {
            let mut page = Page::default();
            write(&mut page);
            page.into_text()
        };
        output::written(io::stdout().write_all(text.as_bytes()))
    }

    /// A remark for a person, on stderr.
    pub fn note(&self, remark: impl AsRef<str>) {
        let _ = writeln!(io::stderr(), "{}", text::printable(remark.as_ref()));
    }
}

/// Whether this is how a listener with another `security.protocol` answers.
fn may_be_mismatch(error: &ClientError) -> bool {
    error.is_closed() || matches!(error.failure, bobbin_client::Failure::FrameSize(_))
}

/// The file may be a pipe, so that a password need never be on a disk.
fn read_properties(path: &Path) -> Result<Properties, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read it: {error}"))? as u64 > MAX_FILE_BYTES {
        return Err("it is too large to be a properties file".to_owned());
    }
    let properties = bobbin_settings::parse_properties(&bytes).map_err(|error| error.to_string())?;
    Ok(properties.into_iter().map(|property| (property.key, property.value)).collect())
}

/// As Kafka's clients do, this passes over a listener's name in front.
fn address(server: &str) -> Result<String, Failure> {
    let address = server.rsplit("://").next().unwrap_or(server).trim();
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(address.to_owned()),
        _ => Err(Failure::Usage(format!("the bootstrap server '{server}' is not HOST:PORT, as localhost:9092 is"))),
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = text::parse_duration(text)?;
    if timeout.is_zero() { Err("it must be more than zero".to_owned()) } else { Ok(timeout) }
}

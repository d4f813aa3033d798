//! Handshakes in memory, with stores that openssl and keytool have just made.

mod keytool;
mod names;
mod settings;
mod stores;
mod trust;

use std::fs;
use std::process::Command;

use rustls::{ClientConnection, Connection, Error, ServerConnection};
use tempfile::TempDir;

use super::{Authority, Client, Issued, Server};
use crate::Properties;

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

/// A folder in which to run the tools.
struct Workshop(TempDir);

impl Workshop {
    /// It has a root, `ca`.
    fn new() -> Workshop {
        let workshop = Workshop(tempfile::tempdir().unwrap());
        workshop.write("empty.cnf", "");
        workshop.issue("ca", "/CN=ca", None, "basicConstraints=CA:TRUE");
        workshop
    }

    /// Words are split at spaces.
    fn run(&self, program: &str, arguments: &str) {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        let output = command.env("OPENSSL_CONF", "empty.cnf").env("LC_ALL", "C.UTF-8").output();
        let output = output.unwrap_or_else(|error| panic!("these tests need {program}: {error}"));
        assert!(output.status.success(), "{program} {arguments}: {output:?}");
    }

    fn openssl(&self, arguments: &str) {
        self.run("openssl", arguments);
    }

    /// Makes `NAME.key` and `NAME.crt`. With no extensions, OpenSSL before 3.2 writes version 1.
    fn issue(&self, name: &str, subject: &str, issuer: Option<&str>, extensions: &str) {
        self.openssl(&format!("req -new {NEW_KEY} -subj {subject} -keyout {name}.key -out {name}.csr"));
        self.sign(name, issuer, extensions);
    }

    fn sign(&self, name: &str, issuer: Option<&str>, extensions: &str) {
        self.write("extensions", extensions);
        let signer = issuer.map_or(format!("-signkey {name}.key"), |ca| format!("-CA {ca}.crt -CAkey {ca}.key"));
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        self.openssl(&format!("x509 -req -in {name}.csr {signer} {extensions} -out {name}.crt"));
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The first one's key, and the certificates of all.
    fn chain(&self, names: &[&str]) -> Issued {
        let chain_pem = names.iter().map(|name| self.read(&format!("{name}.crt"))).collect();
        Issued { key_pem: self.read(&format!("{}.key", names[0])), chain_pem }
    }

    fn key_store(&self, name: &str, password: &str) -> Properties {
        Properties::from_iter([("ssl.keystore.location", &*self.path(name)), ("ssl.keystore.password", password)])
    }

    fn trust_store(&self, name: &str, password: &str) -> Properties {
        Properties::from_iter([("ssl.truststore.location", &*self.path(name)), ("ssl.truststore.password", password)])
    }
}

fn holding(issued: &Issued) -> Properties {
    Properties::from_iter([
        ("ssl.keystore.key", &issued.key_pem),
        ("ssl.keystore.certificate.chain", &issued.chain_pem),
    ])
}

fn trusting(pem: &str) -> Properties {
    Properties::from_iter([("ssl.truststore.certificates", pem)])
}

fn with<'a>(mut properties: Properties, more: impl IntoIterator<Item = (&'a str, &'a str)>) -> Properties {
    more.into_iter().for_each(|(key, value)| properties.set(key, value));
    properties
}

fn refusal(server: &Properties) -> String {
    Server::new(server).err().expect("the settings are refused").to_string()
}

/// Gives the server's end, and whom it takes the client for.
fn shake_hands(server: &Properties, client: &Properties, host: &str) -> Result<(Connection, String), Error> {
    let (server, client) = (Server::new(server).unwrap(), Client::new(client).unwrap());
    let mut dialler = Connection::from(ClientConnection::new(client.config(), client.server_name(host).unwrap())?);
    let mut listener = Connection::from(ServerConnection::new(server.config())?);
    while dialler.is_handshaking() || listener.is_handshaking() {
        deliver(&mut dialler, &mut listener)?;
        deliver(&mut listener, &mut dialler)?;
    }
    let principal = server.principal(listener.peer_certificates()).map_err(Error::General)?;
    Ok((listener, principal.name().to_owned()))
}

fn deliver(from: &mut Connection, to: &mut Connection) -> Result<(), Error> {
    while from.wants_write() {
        let mut bytes = Vec::new();
        from.write_tls(&mut bytes).unwrap();
        let mut unread = bytes.as_slice();
        while !unread.is_empty() {
            to.read_tls(&mut unread).unwrap();
            to.process_new_packets()?;
        }
    }
    Ok(())
}

/// Whom a server with the trust store takes a client with the key store for. Both versions of TLS must agree.
fn admit(keys: &Properties, trust: &Properties) -> Result<String, Error> {
    let authority = Authority::new("servers");
    let server = with(holding(&authority.issue("broker", &["localhost"])), trust.iter());
    let client = with(trusting(&authority.pem()), keys.iter());
    let [old, new] = ["TLSv1.2", "TLSv1.3"].map(|version| {
        let server = with(server.clone(), [("ssl.client.auth", "required"), ("ssl.enabled.protocols", version)]);
        shake_hands(&server, &client, "localhost").map(|(_, name)| name)
    });
    assert_eq!(old.as_ref().ok(), new.as_ref().ok());
    new
}

//! Settings for brokers and clients that use TLS and SASL, all trusting one authority that this process makes.

use std::net::SocketAddr;
use std::sync::LazyLock;

use bobbin_client::{ClientError, Connection, Security};
use bobbin_security::tls::{Authority, Issued};
use bobbin_security::{Properties, Protocol};

use crate::wait::PATIENCE;

/// The super user, which nodes are too.
pub const ADMIN: &str = "admin";
/// All who can log in with PLAIN.
pub const USERS: [&str; 5] = [ADMIN, "alice", "bob", "carol", "dave"];
/// The name of a secured [`crate::Node`]'s one listener.
pub(crate) const LISTENER: &str = "CLIENT";
/// The override that turns ACLs on.
pub const AUTHORIZER: (&str, &str) =
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
/// What a broker's certificate must be for.
pub const HOSTS: &[&str] = &["localhost", "127.0.0.1"];

const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";

pub fn authority() -> &'static Authority {
    static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new("Bobbin tests"));
    &AUTHORITY
}

pub fn password(user: &str) -> String {
    format!("{user}-secret")
}

/// A client's settings. It proves to be `user` by a certificate over `SSL`, and by PLAIN over the two SASL protocols.
pub fn client(protocol: Protocol, user: &str) -> Properties {
    let mut properties = Properties::from_iter([("security.protocol", protocol.name())]);
    if protocol.has_tls() {
        trust(&mut properties);
    }
    if protocol == Protocol::Ssl {
        set_keystore(&mut properties, &authority().issue(user, &[]));
    }
    if protocol.has_sasl() {
        set_login(&mut properties, "PLAIN", user, &password(user));
    }
    properties
}

/// For a client or a broker.
pub fn set_keystore(properties: &mut Properties, issued: &Issued) {
    properties.set("ssl.keystore.type", "PEM");
    properties.set("ssl.keystore.key", &issued.key_pem);
    properties.set("ssl.keystore.certificate.chain", &issued.chain_pem);
}

/// For a client, with PLAIN or either SCRAM.
pub fn set_login(properties: &mut Properties, mechanism: &str, user: &str, password: &str) {
    let module = if mechanism == "PLAIN" { PLAIN_MODULE } else { SCRAM_MODULE };
    properties.set("sasl.mechanism", mechanism);
    properties.set("sasl.jaas.config", format!(r#"{module} required username="{user}" password="{password}";"#));
}

pub fn try_connect(address: SocketAddr, properties: &Properties) -> Result<Connection, ClientError> {
    Connection::connect_timeout(address, PATIENCE)?.secure(&load(properties))
}

#[track_caller]
pub fn load(properties: &Properties) -> Security {
    Security::from_properties(properties).unwrap_or_else(|error| panic!("a client's settings: {error}"))
}

/// Settings under which each of `listeners` speaks `protocol`, with PLAIN and both SCRAMs, and nodes are [`ADMIN`].
pub(crate) fn broker(protocol: Protocol, listeners: &[&str]) -> Properties {
    let map: Vec<_> = listeners.iter().map(|name| format!("{name}:{}", protocol.name())).collect();
    let mut properties = Properties::default();
    properties.set("listener.security.protocol.map", map.join(","));
    properties.set("inter.broker.listener.name", listeners[0]);
    properties.set("super.users", format!("User:{ADMIN}"));
    if protocol.has_tls() {
        trust(&mut properties);
        set_keystore(&mut properties, &authority().issue(ADMIN, HOSTS));
    }
    if protocol == Protocol::Ssl {
        properties.set("ssl.client.auth", "required");
        properties.set("ssl.principal.mapping.rules", "RULE:^CN=([^,]*).*$/$1/,DEFAULT");
    }
    if protocol.has_sasl() {
        properties.set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512");
        properties.set("sasl.mechanism.inter.broker.protocol", "PLAIN");
        properties.set("sasl.mechanism.controller.protocol", "PLAIN");
        listeners.iter().for_each(|name| set_modules(&mut properties, &name.to_lowercase()));
    }
    properties
}

fn set_modules(properties: &mut Properties, listener: &str) {
    let own = format!(r#"required username="{ADMIN}" password="{}""#, password(ADMIN));
    let users = USERS.map(|user| format!(r#"user_{user}="{}""#, password(user))).join(" ");
    properties
        .set(format!("listener.name.{listener}.plain.sasl.jaas.config"), format!("{PLAIN_MODULE} {own} {users};"));
    for scram in ["scram-sha-256", "scram-sha-512"] {
        properties.set(format!("listener.name.{listener}.{scram}.sasl.jaas.config"), format!("{SCRAM_MODULE} {own};"));
    }
}

fn trust(properties: &mut Properties) {
    properties.set("ssl.truststore.type", "PEM");
    properties.set("ssl.truststore.certificates", authority().pem());
}

#[track_caller]
pub(crate) fn connect_as(address: SocketAddr, protocol: Protocol, user: &str) -> Connection {
    try_connect(address, &client(protocol, user)).unwrap_or_else(|error| panic!("cannot connect as {user}: {error}"))
}

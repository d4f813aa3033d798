//! Whether new stores may take the place of a listener's old ones while the node runs.

use std::error::Error;
use std::net::Ipv4Addr;

use bobbin_security::{ConfigError, Properties, tls};
use bobbin_settings::{ListenerSettings, SettingsError, keys};
use rustls::{ClientConnection, Connection, ServerConnection};

use super::gate::Door;

const KEYSTORE: &str = "ssl.keystore.location";

/// TLS 1.2 takes two, and the server's verdict on the client's certificate comes within them.
const ROUND_TRIPS: usize = 3;

/// The subject is the node's principal, and the alternative names are how clients know it, so both must stay. A node
/// that could talk to its like must still be able to.
pub(super) fn check(listener: ListenerSettings, old: &Door, new: &Door) -> Result<(), SettingsError> {
    let (Some(was), Some(is)) = (old.tls_server(), new.tls_server()) else { return Ok(()) };
    let lost = was.alternative_names().iter().find(|name| !is.alternative_names().contains(name));
    let problem = if was.subject() != is.subject() && !listener.get(&keys::SSL_ALLOW_DN_CHANGES) {
        let (was, is) = (was.subject(), is.subject());
        format!("the subject would change from {was:?} to {is:?}. That needs ssl.allow.dn.changes, or a restart")
    } else if let Some(name) = lost.filter(|_| !listener.get(&keys::SSL_ALLOW_SAN_CHANGES)) {
        format!("the new certificate lacks the name {name:?}. That needs ssl.allow.san.changes, or a restart")
    } else if let Some(why) = fault_between_nodes(new).filter(|_| fault_between_nodes(old).is_none()) {
        format!("two nodes with these stores could not connect: {why}. Add a new authority to the trust stores first")
    } else {
        return Ok(());
    };
    Err(listener.blame(ConfigError::new(KEYSTORE, problem)))
}

/// Why a handshake between the door's two ends fails, if it has both and it does.
pub(super) fn fault_between_nodes(door: &Door) -> Option<String> {
    let stores = door.pass.as_ref().and(door.inputs.stores.as_ref())?;
    shake_hands(door.tls_server()?, stores.properties.clone()).err().map(|error| error.to_string())
}

/// In memory. Which host another node will ask for is not known here.
fn shake_hands(server: &tls::Server, mut properties: Properties) -> Result<(), Box<dyn Error>> {
    properties.set("ssl.endpoint.identification.algorithm", "");
    let client = ClientConnection::new(tls::Client::new(&properties)?.config(), Ipv4Addr::LOCALHOST.into())?;
    let (mut client, mut server) = (client.into(), ServerConnection::new(server.config())?.into());
    for _ in 0..ROUND_TRIPS {
        deliver(&mut client, &mut server)?;
        deliver(&mut server, &mut client)?;
    }
    Ok(())
}

fn deliver(from: &mut Connection, to: &mut Connection) -> Result<(), Box<dyn Error>> {
    let mut bytes = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut bytes)?;
    }
    let mut unread = &bytes[..];
    while !unread.is_empty() && to.read_tls(&mut unread)? > 0 {
        to.process_new_packets()?;
    }
    Ok(())
}

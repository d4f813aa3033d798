//! A new connection's way in: TLS, the login, and then its first request, which tells a node from a client.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{CLUSTER_NAME, Operation, ResourceType};
use bobbin_protocol::ApiKey;
use bobbin_security::{Principal, tls};
use bobbin_shard::controller;
use bobbin_shard::waiting::within;
use bobbin_shard::wire::Hello;

use super::connection::Closed;
use super::crowd::Place;
use super::frames::{FIRST_WINDOW_BYTES, Frames};
use super::link::Link;
use super::peers::{Admits, Caller};
use super::tls::{Handshake, STATE_BYTES};
use super::{Network, login};
use crate::api::Client;
use crate::security::access::Subject;
use crate::security::{Gate, audit};

/// What a connection always has: its task, its first receive buffer, and one for replies.
const CONNECTION_BYTES: usize = (10 << 10) + FIRST_WINDOW_BYTES;
/// How long a connection may keep a place that is reserved for nodes without showing that it is one.
const NODES_ONLY_TIMEOUT: Duration = Duration::from_secs(5);

/// What the listener knows of a connection that has yet to send anything.
pub(super) struct Newcomer {
    pub admits: Admits,
    /// The listener is full.
    pub is_for_nodes_only: bool,
}

/// The memory of an open connection, beyond its requests and any larger receive buffer.
fn size_bytes(link: &Link) -> usize {
    CONNECTION_BYTES + link.session_bytes().unwrap_or(0)
}

pub(super) fn settle<'a>(network: &'a Network, link: &Link) -> Place<'a> {
    network.crowd.settle(size_bytes(link), network.now(), link.socket.breaker())
}

/// Resolves when a client's first request begins to arrive, and there is room for it. A node leaves by [`Closed::Switching`].
pub(super) async fn enter(
    network: &Network,
    link: &Link,
    frames: &mut Frames<'_>,
    client: &Rc<Client>,
    newcomer: Newcomer,
) -> Result<(), Closed> {
    let gate = network.security.gate(&client.listener.name);
    let held_bytes = CONNECTION_BYTES + gate.tls.as_ref().map_or(0, |_| STATE_BYTES);
    let introduction = network.crowd.loiter(held_bytes, Box::pin(introduce(network, link, frames, client, &gate)));
    let hello = if newcomer.is_for_nodes_only {
        let hello =
            within(&network.shard.env, NODES_ONLY_TIMEOUT, introduction).await.ok_or(Closed::ListenerFull)???;
        Some(hello.ok_or(Closed::ListenerFull)?)
    } else {
        introduction.await??
    };
    if let Some(hello) = hello {
        let unfit = unfit_principal(network, client).await;
        return Err(Closed::Switching(Box::new(Caller { hello, unfit })));
    }
    if newcomer.admits == Admits::Replication {
        network.client_buffers.apply_to(&link.socket.options())?;
    }
    if network.crowd.make_room(size_bytes(link), network.now()) { Ok(()) } else { Err(Closed::NoMemory) }
}

/// Only the first request after the login can be a hello.
async fn introduce(
    network: &Network,
    link: &Link,
    frames: &mut Frames<'_>,
    client: &Rc<Client>,
    gate: &Gate,
) -> Result<Option<Hello>, Closed> {
    if gate.protocol.has_tls() || gate.protocol.has_sasl() {
        let authentication = Box::pin(async {
            if let Some(server) = &gate.tls {
                shake_hands(network, link, client, server, gate).await?;
            }
            login::log_in(network, link, frames, client, gate).await
        });
        within(&network.shard.env, gate.login_timeout, authentication).await.ok_or(Closed::SlowLogin)??;
    }
    Ok(if frames.is_at_hello().await? { Some(frames.hello().await?) } else { None })
}

/// With SASL, the login says who the client is, whatever its certificate does.
async fn shake_hands(
    network: &Network,
    link: &Link,
    client: &Client,
    server: &tls::Server,
    gate: &Gate,
) -> io::Result<()> {
    let (security, supplies, env) = (&*network.security, &network.supplies, &network.shard.env);
    let handshake = Handshake { socket: &link.socket, security, supplies, env, lane: security.lane(client) };
    let session = match handshake.accept(server).await {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(refuse(client, error.to_string())),
        // One that merely ends is a health check, as a rule, and not worth a line of the audit log.
        outcome => outcome?,
    };
    let principal = (!gate.protocol.has_sasl()).then(|| server.principal(session.peer_certificates()));
    link.encrypt(session, supplies);
    if let Some(principal) = principal {
        client.principal.replace(principal.map_err(|why| refuse(client, why))?);
    }
    Ok(())
}

fn refuse(client: &Client, why: String) -> io::Error {
    audit::failed_login(&client.listener.name, client.address, "TLS", &why);
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

/// The principal of a connection that says hello, if it lacks the right to act as a node.
async fn unfit_principal(network: &Network, client: &Client) -> Option<Principal> {
    let authorizer = client.listener.authorizer.as_ref()?;
    let (image, principal) = (controller::newest_image(&network.shard).await, client.principal.borrow().clone());
    let (address, operation, kind) = (client.address.ip(), Operation::ClusterAction, ResourceType::Cluster);
    if authorizer.allows(&image, Subject { principal: &principal, address }, operation, kind, CLUSTER_NAME) {
        return None;
    }
    audit::denied(&principal, address, ApiKey(Hello::KEY), operation, kind, CLUSTER_NAME);
    Some(principal)
}

//! Takes a connection from one shard to another.
//!
//! The reader decides between two requests, so no receive is in flight, and reads no more. The connection leaves when
//! every request that it had started is answered and the answer sent. What arrives meanwhile waits in the socket.

use std::rc::Rc;

use bobbin_protocol::ShardId;
use bobbin_security::Principal;
use bytes::BytesMut;

use super::connection::Arrival;
use super::frames::Frames;
use super::peers::Caller;
use super::tls::Session;
use super::{Accepted, Login, Network};
use crate::api::{Client, Sessions};

/// What a connection has on its shard, besides its socket and TLS session, when no request is in flight.
pub(super) struct Luggage {
    unread: BytesMut,
    principal: Principal,
    login: Login,
    fetch_sessions: Sessions,
    traffic_scale: u64,
}

impl Luggage {
    pub fn pack(client: &Client, frames: Frames) -> Box<Luggage> {
        Box::new(Luggage {
            unread: frames.into_unread(),
            principal: client.principal.borrow().clone(),
            login: client.login.take(),
            fetch_sessions: client.fetch_sessions.take(),
            traffic_scale: client.traffic.scale(),
        })
    }

    pub fn unpack(self, client: &mut Client, frames: &mut Frames) {
        frames.resume(self.unread);
        client.principal = self.principal.into();
        client.login = self.login;
        client.fetch_sessions = self.fetch_sessions;
        client.traffic.resume(self.traffic_scale);
    }
}

pub(super) enum Cargo {
    Client(Box<Luggage>),
    /// The hello has yet to be answered, by the shard that it asks for.
    Node(Box<Caller>),
}

/// A connection between two shards. If the node stops meanwhile, it is dropped, which closes it.
pub(crate) struct Migrant {
    pub(super) accepted: Accepted,
    pub(super) session: Option<Box<Session>>,
    pub(super) cargo: Cargo,
}

impl Migrant {
    pub fn destination(&self) -> ShardId {
        self.accepted.shard()
    }

    pub fn arrive(self, network: &Rc<Network>) {
        match self.cargo {
            Cargo::Client(luggage) => {
                network.counters.connections_moved_in.add(1);
                network.host(self.accepted, self.session, Arrival::Moved(luggage));
            }
            Cargo::Node(caller) => {
                let Accepted { stream, listener, admits, .. } = self.accepted;
                let stream = network.peers.adopt(stream, self.session);
                caller.answer(&network.shard, stream, &listener.name, admits);
            }
        }
    }
}
